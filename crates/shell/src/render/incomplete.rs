//! Finds the end of a growing output that cannot be rendered until more bytes arrive.

use std::sync::LazyLock;

use bstr::ByteSlice;
use regex::bytes::Regex;

/// The maximum length of an incomplete suffix.
pub(crate) const MAX_SUFFIX_BYTES: usize = 4096;

static INCOMPLETE_ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\x1b(?:\[[0-?]*[ -/]*|[\]PX^_][^\x07\x1b]*\x1b?|[ -/]*)$").expect("the pattern is valid")
});

/// Returns the length of the suffix of `output` that is an incomplete escape sequence or UTF-8 character. Character
/// boundaries in a code page are unknown, so there the suffix is the last line from its first non-ASCII byte on.
pub(crate) fn measure_incomplete_suffix(output: &[u8]) -> usize {
    let window = &output[output.len().saturating_sub(MAX_SUFFIX_BYTES)..];
    let line = match window.rfind_byte(b'\n') {
        Some(newline) => &window[newline + 1..],
        // The window itself may start inside a character.
        None if window.len() == MAX_SUFFIX_BYTES => {
            &window[window.iter().take(3).take_while(|&&byte| byte & 0xC0 == 0x80).count()..]
        }
        None => window,
    };
    let character_start = match str::from_utf8(line) {
        Ok(_) => line.len(),
        Err(error) if error.error_len().is_none() => error.valid_up_to(),
        Err(_) => line.find_non_ascii_byte().unwrap_or(0),
    };
    let escape = INCOMPLETE_ESCAPE.find(&line[..character_start]);
    line.len() - escape.map_or(character_start, |escape| escape.start())
}
