//! Random identifiers, and the tests that recognize them in file names.

const RANDOM_DIGIT_COUNT: usize = 7;

/// Returns `prefix` followed by seven random base-36 digits, such as `j4k2x9qa`.
pub fn generate_id(prefix: char) -> String {
    let mut id = String::from(prefix);
    id.extend(std::iter::repeat_with(|| fastrand::digit(36)).take(RANDOM_DIGIT_COUNT));
    id
}

/// Returns whether `text` has the form of [`generate_id`]. So does a word such as `journals`, so this alone does not
/// prove that quiver created a file.
pub fn is_id(text: &str, prefix: char) -> bool {
    text.strip_prefix(prefix).is_some_and(|digits| {
        digits.len() == RANDOM_DIGIT_COUNT && digits.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'z'))
    })
}

/// Returns 16 random hexadecimal digits, for an identifier that nobody has to type.
pub fn generate_hex_id() -> String {
    format!("{:016x}", fastrand::u64(..))
}

/// Returns whether `text` is exactly `digit_count` lowercase hexadecimal digits.
pub fn is_hex(text: &str, digit_count: usize) -> bool {
    text.len() == digit_count && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
