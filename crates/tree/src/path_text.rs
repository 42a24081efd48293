//! Converts the bytes of a path to text that identifies it.

use std::borrow::Cow;
use std::fmt::Write;

/// Returns `path` unchanged if it is UTF-8, and otherwise as [`escape_path`] does.
pub fn format_path(path: &[u8]) -> Cow<'_, str> {
    str::from_utf8(path).map_or_else(|_| escape_path(path).into(), Cow::Borrowed)
}

/// Returns `path` with each control character as an escape such as `\n`, and each byte that is not UTF-8 as `\xE9`.
pub fn escape_path(path: &[u8]) -> String {
    let mut text = String::with_capacity(path.len());
    for chunk in path.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                text.extend(character.escape_default());
            } else {
                text.push(character);
            }
        }
        for byte in chunk.invalid() {
            _ = write!(text, r"\x{byte:02X}");
        }
    }
    text
}
