//! Case folding, diacritic stripping and Unicode normalization of names and patterns.

use bstr::ByteSlice;
use unicode_normalization::UnicodeNormalization;

/// The distinctions that folding preserves. Text is always normalized to NFC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FoldOptions {
    pub preserve_case: bool,
    pub preserve_diacritics: bool,
}

impl FoldOptions {
    /// Appends the folded form of `text` to `output`. Invalid UTF-8 becomes U+FFFD, as it does in displayed paths.
    #[inline]
    pub fn append_folded(self, text: &[u8], output: &mut Vec<u8>) {
        if !text.is_ascii() {
            self.append_folded_unicode(text, output);
        } else if self.preserve_case {
            output.extend_from_slice(text);
        } else {
            output.extend(text.iter().map(u8::to_ascii_lowercase));
        }
    }

    pub fn fold_text(self, text: &str) -> String {
        let mut folded = Vec::new();
        self.append_folded(text.as_bytes(), &mut folded);
        String::from_utf8(folded).expect("folding writes whole characters")
    }

    fn append_folded_unicode(self, text: &[u8], output: &mut Vec<u8>) {
        let mut push = |c: char| output.extend_from_slice(c.encode_utf8(&mut [0; 4]).as_bytes());
        // Chinese names need no normalization, and the Unicode tables cost ten times as much as this check.
        if text.chars().all(|c| c.is_ascii() || ('\u{4e00}'..='\u{9fff}').contains(&c)) {
            for c in text.chars() {
                push(if self.preserve_case { c } else { c.to_ascii_lowercase() });
            }
            return;
        }
        let stripped =
            text.chars().nfd().filter_map(|c| if self.preserve_diacritics { Some(c) } else { strip_diacritic(c) });
        for c in stripped.map(|c| if self.preserve_case { c } else { fold_case(c) }).nfc() {
            push(c);
        }
    }
}

/// Removes only Latin, Greek and Cyrillic diacritics. In Japanese, Thai or Hindi, a combining mark changes the word.
/// A no-break space, which macOS puts in the name of a screenshot, becomes a space.
fn strip_diacritic(c: char) -> Option<char> {
    Some(match c {
        '\u{300}'..='\u{36f}' => return None,
        '\u{a0}' | '\u{202f}' => ' ',
        'ø' => 'o',
        'Ø' => 'O',
        'ł' => 'l',
        'Ł' => 'L',
        'đ' => 'd',
        'Đ' => 'D',
        c => c,
    })
}

/// Lowercases the uppercase form of `c`, so that `ς` matches `σ`. The result is one character, so that `?` matches it.
fn fold_case(c: char) -> char {
    fn get_single_char_or(mut mapped: impl ExactSizeIterator<Item = char>, c: char) -> char {
        if mapped.len() == 1 { mapped.next().unwrap_or(c) } else { c }
    }
    let uppercase = get_single_char_or(c.to_uppercase(), c);
    get_single_char_or(uppercase.to_lowercase(), uppercase)
}
