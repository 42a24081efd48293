//! Masks the two kinds of macro invocation that make the C grammar fail to recognize a whole function.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

/// Matches an attribute with arguments before a function's name, as in `static __printf(1, 2) int log(`, and all but
/// the first argument of a macro that is a function's header, as in `SYSCALL_DEFINE1(close, int, fd) {`.
static UNPARSABLE_MACRO_REGEX: LazyLock<Regex> = LazyLock::new(|| {
    let attribute = r"(?:\w+[ \t]+)*(__\w+\([\w, ]*\))\s+[\w\s*]+[\s*]\w+\(";
    let header = r"[A-Z_][A-Z0-9_]+\(\w+(,[^(){};]*)\)\s*\{";
    Regex::new(&format!("(?m-u)^(?:{attribute}|{header})")).expect("the pattern is valid")
});

/// Returns `text` with those macros replaced by spaces within `ranges`, which preserves all offsets and line numbers.
pub(crate) fn mask_macros<'t>(text: &'t [u8], ranges: &[Range<usize>]) -> Cow<'t, [u8]> {
    let mut masked = Cow::Borrowed(text);
    for range in ranges {
        for captures in UNPARSABLE_MACRO_REGEX.captures_iter(&text[range.clone()]) {
            let Some(group) = captures.get(1).or(captures.get(2)) else { continue };
            for byte in &mut masked.to_mut()[range.clone()][group.range()] {
                if *byte != b'\n' {
                    *byte = b' ';
                }
            }
        }
    }
    masked
}
