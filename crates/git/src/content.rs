//! Compares a file's contents with a stored blob, in constant memory.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Seek},
    path::Path,
};

use bstr::ByteSlice;
use gix_attributes::StateRef;
use gix_hash::{Hasher, Kind, ObjectId};

use crate::config::Config;

/// The conversion that git applies to a file's bytes before it stores them.
#[derive(Clone, Copy, PartialEq)]
pub enum Conversion {
    None,
    /// CRLF becomes LF.
    Text,
    /// CRLF becomes LF, unless the file looks binary or was stored with CRLF.
    AutoText,
    Lfs,
    /// A conversion that this crate does not implement.
    Opaque,
}

impl Conversion {
    pub const ATTRIBUTES: [&str; 6] = ["text", "crlf", "eol", "filter", "ident", "working-tree-encoding"];

    pub fn from_attributes([text, crlf, eol, filter, ident, encoding]: [StateRef<'_>; 6], config: &Config) -> Self {
        match filter.as_bstr() {
            Some(name) if name == "lfs" => return Self::Lfs,
            Some(name) if config.has_clean_filter(name) => return Self::Opaque,
            _ if ident == StateRef::Set || encoding.as_bstr().is_some() => return Self::Opaque,
            _ => {}
        }
        let has_value = |state: StateRef<'_>, expected: &str| state.as_bstr().is_some_and(|value| value == expected);
        let parse_text_attribute = |state: StateRef<'_>| match state {
            StateRef::Unset => Some(Self::None),
            _ if state == StateRef::Set || has_value(state, "input") => Some(Self::Text),
            _ => has_value(state, "auto").then_some(Self::AutoText),
        };
        match parse_text_attribute(text).or(parse_text_attribute(crlf)) {
            Some(conversion) => conversion,
            None if has_value(eol, "lf") || has_value(eol, "crlf") => Self::Text,
            None if config.auto_crlf => Self::AutoText,
            None => Self::None,
        }
    }
}

/// Returns whether adding the file at `path` would store the blob `id`, or `None` if that depends on an opaque
/// `conversion`.
pub fn matches_blob(path: &Path, id: ObjectId, conversion: Conversion) -> io::Result<Option<bool>> {
    let file = File::open(path)?;
    let size = file.metadata()?.len();
    let mut file = ContentReader(BufReader::with_capacity(64 << 10, file));

    let mut has_cr = false;
    let mut hasher = create_blob_hasher(id.kind(), size);
    file.for_each_chunk(|chunk| {
        has_cr = has_cr || chunk.find_byte(b'\r').is_some();
        hasher.update(chunk);
    })?;
    let is_identical = finalize_hash(hasher)? == id;

    Ok(Some(match conversion {
        Conversion::Text if has_cr => file.matches_after_crlf_conversion(id, conversion)?,
        // Git keeps CRLF if the stored blob has it, and then only identical bytes match.
        Conversion::AutoText if has_cr => is_identical || file.matches_after_crlf_conversion(id, conversion)?,
        Conversion::Lfs => is_identical || file.matches_lfs_pointer(id, size)?,
        Conversion::Opaque if !is_identical => return Ok(None),
        _ => is_identical,
    }))
}

struct ContentReader(BufReader<File>);

impl ContentReader {
    fn matches_after_crlf_conversion(&mut self, id: ObjectId, conversion: Conversion) -> io::Result<bool> {
        // A blob's hash input starts with its length, so this takes two passes.
        let mut statistics = TextStatistics::default();
        self.for_each_lf_chunk(|chunk| statistics.add_chunk(chunk))?;
        if conversion == Conversion::AutoText && statistics.is_binary() {
            return Ok(false);
        }
        let mut hasher = create_blob_hasher(id.kind(), statistics.size);
        self.for_each_lf_chunk(|chunk| hasher.update(chunk))?;
        Ok(finalize_hash(hasher)? == id)
    }

    /// Returns whether the blob `id` is the LFS pointer for this file, which depends only on its contents and `size`.
    fn matches_lfs_pointer(&mut self, id: ObjectId, size: u64) -> io::Result<bool> {
        let mut hasher = gix_hash::hasher(Kind::Sha256);
        self.for_each_chunk(|chunk| hasher.update(chunk))?;
        let digest = finalize_hash(hasher)?;
        let pointer = format!("version https://git-lfs.github.com/spec/v1\noid sha256:{digest}\nsize {size}\n");
        let mut hasher = create_blob_hasher(id.kind(), pointer.len() as u64);
        hasher.update(pointer.as_bytes());
        Ok(finalize_hash(hasher)? == id)
    }

    fn for_each_chunk(&mut self, mut sink: impl FnMut(&[u8])) -> io::Result<()> {
        self.0.rewind()?;
        loop {
            let chunk = self.0.fill_buf()?;
            let length = chunk.len();
            if length == 0 {
                return Ok(());
            }
            sink(chunk);
            self.0.consume(length);
        }
    }

    fn for_each_lf_chunk(&mut self, mut sink: impl FnMut(&[u8])) -> io::Result<()> {
        let mut has_pending_cr = false;
        self.for_each_chunk(|chunk| {
            if has_pending_cr && !chunk.starts_with(b"\n") {
                sink(b"\r");
            }
            has_pending_cr = chunk.ends_with(b"\r");
            sink(&chunk[..chunk.len() - usize::from(has_pending_cr)].replace("\r\n", "\n"));
        })?;
        if has_pending_cr {
            sink(b"\r");
        }
        Ok(())
    }
}

/// The counts from which git decides whether a file is text, taken after CRLF is converted to LF.
#[derive(Default)]
struct TextStatistics {
    size: u64,
    printable_count: u64,
    control_count: u64,
    has_nul_or_cr: bool,
    ends_with_ctrl_z: bool,
}

impl TextStatistics {
    fn add_chunk(&mut self, chunk: &[u8]) {
        self.size += chunk.len() as u64;
        for &byte in chunk {
            self.ends_with_ctrl_z = byte == 0x1a;
            match byte {
                b'\n' => {}
                0 | b'\r' => self.has_nul_or_cr = true,
                0x08 | b'\t' | 0x0c | 0x1b | 0x20..=0x7e | 0x80.. => self.printable_count += 1,
                _ => self.control_count += 1,
            }
        }
    }

    fn is_binary(&self) -> bool {
        self.has_nul_or_cr || self.printable_count / 128 < self.control_count - u64::from(self.ends_with_ctrl_z)
    }
}

fn create_blob_hasher(kind: Kind, size: u64) -> Hasher {
    let mut hasher = gix_hash::hasher(kind);
    hasher.update(&gix_object::encode::loose_header(gix_object::Kind::Blob, size));
    hasher
}

fn finalize_hash(hasher: Hasher) -> io::Result<ObjectId> {
    hasher.try_finalize().map_err(io::Error::other)
}
