//! The byte counts from which a file is classified as UTF-8, legacy text or binary.

use crate::{ContentClass, Encoding};

/// A file with a NUL is binary if it has more NULs and invalid bytes than this. It is a count and not a ratio, so that
/// the result does not depend on how much of the file has been read.
const MAX_NUL_OR_INVALID_BYTES: u64 = 64;

/// Running counts over a stream.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ByteStatistics {
    nul_count: u64,
    /// Bytes in well-formed multi-byte characters.
    valid_multibyte_count: u64,
    invalid_count: u64,
    /// Those of the malformed bytes that have ASCII on both sides, such as a pasted windows-1252 quote.
    isolated_invalid_count: u64,
}

impl ByteStatistics {
    /// Adds `bytes` to the counts and returns how many were analyzed. Unless `is_eof`, an incomplete last character is
    /// left out.
    pub(crate) fn analyze_bytes(&mut self, bytes: &[u8], is_eof: bool) -> usize {
        let rest = &bytes[find_ascii_prefix_len(bytes)..];
        self.nul_count += memchr::memchr_iter(0, rest).count() as u64;
        let valid_len = Encoding::utf8_valid_up_to(rest);
        self.valid_multibyte_count += count_non_ascii(&rest[..valid_len]);

        let mut chunks = rest[valid_len..].utf8_chunks().peekable();
        let mut offset = bytes.len() - rest.len() + valid_len;
        while let Some(chunk) = chunks.next() {
            self.valid_multibyte_count += count_non_ascii(chunk.valid().as_bytes());
            if !is_eof && chunks.peek().is_none() {
                return bytes.len() - chunk.invalid().len();
            }
            self.invalid_count += chunk.invalid().len() as u64;
            offset += chunk.valid().len();
            let is_ascii = |offset: usize| bytes.get(offset).is_none_or(u8::is_ascii);
            self.isolated_invalid_count +=
                u64::from(chunk.invalid().len() == 1 && is_ascii(offset.wrapping_sub(1)) && is_ascii(offset + 1));
            offset += chunk.invalid().len();
        }
        bytes.len()
    }

    /// Returns whether the stream is UTF-8 with at most a few errors. About one byte in four of double-byte text is
    /// valid UTF-8 by chance, whereas nearly all of corrupted UTF-8 is. Western text has isolated invalid bytes, and
    /// almost never a valid multi-byte character.
    pub(crate) fn is_utf8(&self) -> bool {
        self.valid_multibyte_count >= 4 * self.invalid_count
            || self.valid_multibyte_count > 0
                && self.isolated_invalid_count == self.invalid_count
                && self.isolated_invalid_count <= 4 * self.valid_multibyte_count
    }

    pub(crate) fn classify_content(&self) -> ContentClass {
        match self.nul_count {
            0 => ContentClass::Text,
            nul_count if nul_count + self.invalid_count <= MAX_NUL_OR_INVALID_BYTES => ContentClass::TextWithNul,
            _ => ContentClass::Binary,
        }
    }
}

/// Returns the length of a prefix of `bytes` that is ASCII without NUL. Most files need only this vectorized pass.
fn find_ascii_prefix_len(bytes: &[u8]) -> usize {
    const STEP_BYTES: usize = 512;
    let is_plain =
        |chunk: &&[u8]| chunk.iter().fold(0, |combined, &byte| combined | byte | byte.wrapping_sub(1)) < 0x80;
    (bytes.chunks(STEP_BYTES).take_while(is_plain).count() * STEP_BYTES).min(bytes.len())
}

fn count_non_ascii(bytes: &[u8]) -> u64 {
    bytes.chunks(128).map(|chunk| u64::from(chunk.iter().map(|byte| byte >> 7).sum::<u8>())).sum()
}
