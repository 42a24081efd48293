//! Hex dumps for binary files.

use std::fmt::Write;
use std::fs::File;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use crate::{Excerpt, ExcerptLine, LineWindow};

const ROW_BYTES: u64 = 16;

/// Returns a hex dump of `file`, which is `len` bytes long. `window` selects rows of 16 bytes as if they were lines.
pub fn read_hex(mut file: File, len: u64, window: LineWindow) -> io::Result<Excerpt> {
    let total_lines = len.div_ceil(ROW_BYTES);
    let first_line = window.get_first_line(total_lines);
    file.seek(SeekFrom::Start((first_line - 1).min(total_lines) * ROW_BYTES))?;
    let mut file = BufReader::new(file);
    let read_row = move |row_number: u64| {
        let mut bytes = Vec::new();
        file.by_ref().take(ROW_BYTES).read_to_end(&mut bytes)?;
        Ok(ExcerptLine::new(format_row((row_number - 1) * ROW_BYTES, &bytes)))
    };
    let rows = (first_line..=total_lines).take(window.limit.try_into().unwrap_or(usize::MAX));
    Ok(Excerpt { lines: Box::new(rows.map(read_row)), first_line, total_lines, is_total_exact: true })
}

fn format_row(offset: u64, bytes: &[u8]) -> String {
    let mut hex = String::new();
    let mut ascii = String::new();
    for &byte in bytes {
        _ = write!(hex, "{byte:02x} ");
        ascii.push(if byte.is_ascii_graphic() || byte == b' ' { char::from(byte) } else { '.' });
    }
    format!("{offset:08x}  {hex:48} {ascii}")
}
