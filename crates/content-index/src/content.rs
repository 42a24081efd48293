//! Reads a file into memory and identifies it by its bytes.

use std::io::{self, Cursor, Read};

use quiver_text::{ContentClass, ReadOptions};
use xxhash_rust::xxh3::xxh3_64_with_seed;

/// The size limit for an indexed file. A file is indexed in memory, so larger files are scanned instead.
pub const MAX_FILE_BYTES: u32 = 256 << 20;

/// A file is read no further if its first bytes, up to this many, show that it is binary.
const BINARY_PREFIX_BYTES: usize = 128 << 10;

/// The bytes of a file. The key and the grams come from this one copy, so that a concurrent write cannot associate a key
/// with the grams of other content.
pub struct FileContent<'b> {
    /// A hash of the content, which is equal for files that can share a document.
    pub key: u64,
    pub(crate) size: u32,
    /// The whole file, or a prefix if it is binary.
    pub(crate) bytes: &'b [u8],
}

impl<'b> FileContent<'b> {
    /// Reads `file`, which has `size` bytes, at most [`MAX_FILE_BYTES`]. `buffer` can be reused between files.
    pub fn read(file: &mut impl Read, size: u32, buffer: &'b mut Vec<u8>) -> io::Result<FileContent<'b>> {
        let mut len = BINARY_PREFIX_BYTES.min(size as usize);
        buffer.resize(buffer.len().max(len), 0);
        file.read_exact(&mut buffer[..len])?;
        if len < size as usize && !is_binary_prefix(&buffer[..len]) {
            buffer.try_reserve_exact((size as usize).saturating_sub(buffer.len()))?;
            buffer.resize(buffer.len().max(size as usize), 0);
            file.read_exact(&mut buffer[len..size as usize])?;
            len = size as usize;
        }
        let bytes = &buffer[..len];
        Ok(FileContent { key: xxh3_64_with_seed(bytes, size.into()), size, bytes })
    }
}

/// Returns whether a search of any file that starts with `prefix` would classify it as binary and stop reading.
fn is_binary_prefix(prefix: &[u8]) -> bool {
    if memchr::memchr(0, prefix).is_none() {
        return false;
    }
    let mut source = Cursor::new(prefix);
    let result = quiver_text::read_text(&mut source, ReadOptions::default(), &mut Vec::new(), |_| Ok(()));
    result.is_ok_and(|((), info)| info.content_class == ContentClass::Binary) && source.position() < prefix.len() as u64
}
