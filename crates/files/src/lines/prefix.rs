//! Finds the prefix of a very large file that contains a range of lines.

use std::fs::File;
use std::io::{self, Read, Seek};

use quiver_os::CancellationToken;
use quiver_text::{Encoding, UTF_8};

use super::LineWindow;

/// It is even, so that no UTF-16 code unit spans two blocks.
const BLOCK_BYTES: u64 = 64 << 10;
/// The selected lines may span this much whatever the caller's budget, because long lines are truncated.
const MIN_WINDOW_BYTES: u64 = 8 << 20;

/// Returns the offset after the last line of `window` that the caller can use, whose `offset` must not be negative.
///
/// The offset is inside a line only if that line is the first of `window` and exceeds `window.max_bytes`, or if the
/// prefix has a NUL and is therefore binary.
pub(super) fn find_window_end(
    mut file: &File,
    encoding: Option<&'static Encoding>,
    window: LineWindow,
    cancellation: &CancellationToken,
) -> io::Result<u64> {
    let bom_encoding = Encoding::for_bom(&quiver_text::read_header(&mut file)?).map(|(encoding, _)| encoding);
    let terminator = quiver_text::encode_text("\n", bom_encoding.or(encoding).unwrap_or(UTF_8)).unwrap_or(vec![b'\n']);
    // A byte of output takes at most four bytes of any encoding.
    let max_window_bytes = (window.max_bytes as u64).saturating_mul(4).max(MIN_WINDOW_BYTES);
    let skipped_line_count = window.offset.max(1) as u64 - 1;
    let mut line_count = 0;
    let mut window_start = 0;
    let mut last_line_end = 0;
    let mut block = Vec::new();
    loop {
        cancellation.check().map_err(io::Error::other)?;
        let block_start = file.stream_position()?;
        block.clear();
        let block_end = block_start + file.take(BLOCK_BYTES).read_to_end(&mut block)? as u64;
        for index in memchr::memchr_iter(b'\n', &block) {
            let unit_start = index - index % terminator.len();
            if !block[unit_start..].starts_with(&terminator) {
                continue;
            }
            line_count += 1;
            last_line_end = block_start + (unit_start + terminator.len()) as u64;
            if line_count <= skipped_line_count {
                window_start = last_line_end;
            } else if line_count - skipped_line_count >= window.limit {
                return Ok(last_line_end);
            }
        }
        let has_nul = || block.chunks_exact(terminator.len()).any(|unit| unit.iter().all(|&byte| byte == 0));
        if block_end == block_start || encoding.is_none() && block.contains(&0) && has_nul() {
            return Ok(block_end);
        }
        if line_count >= skipped_line_count && block_end - window_start > max_window_bytes {
            return Ok(if last_line_end > window_start { last_line_end } else { block_end });
        }
    }
}
