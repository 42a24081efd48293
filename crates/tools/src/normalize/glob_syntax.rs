//! Rewrites the text of one glob. Nothing here reads the filesystem.

use quiver_search::NO_BREAK_SPACES;
use quiver_tree::check_glob;
use unicode_normalization::UnicodeNormalization;

/// With more groups than this, [`list_group_readings`] does not enumerate their combinations.
const MAX_COMBINED_GROUPS: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
enum TokenKind {
    /// Literal text without a space.
    Word,
    Space,
    /// A character class, or braces without a comma. Either can also be part of a name: `[id]`, `{{project}}`.
    Group,
    /// A wildcard, a separator, an escape, or the punctuation of an alternation.
    Punctuation,
}

/// Returns a glob in which each group of `glob` matches both as glob syntax and as literal text.
pub(super) fn merge_group_readings(glob: &str) -> String {
    let mut merged = String::new();
    for (text, literal) in pair_with_literal_readings(glob) {
        match literal {
            None => merged += text,
            Some(literal) if check_glob(text).is_err() => merged += &literal,
            Some(literal) => merged += &format!("{{{literal},{text}}}"),
        }
    }
    merged
}

/// Returns `glob` with each combination of its groups as literal text, starting with `glob` itself.
pub(crate) fn list_group_readings(glob: &str) -> Vec<String> {
    let tokens = pair_with_literal_readings(glob);
    if tokens.iter().filter(|(_, literal)| literal.is_some()).count() > MAX_COMBINED_GROUPS {
        return vec![
            glob.to_owned(),
            tokens.iter().map(|(text, literal)| literal.as_deref().unwrap_or(text)).collect(),
        ];
    }
    let mut readings = vec![String::new()];
    for (text, literal) in &tokens {
        let suffixes = [Some(*text), literal.as_deref()].into_iter().flatten();
        readings = suffixes.flat_map(|suffix| readings.iter().map(move |prefix| format!("{prefix}{suffix}"))).collect();
    }
    readings
}

/// Returns the text of each token of `glob`, and for a group also the glob that matches it as literal text.
fn pair_with_literal_readings(glob: &str) -> Vec<(&str, Option<String>)> {
    let mut pairs = Vec::new();
    let mut starts_component = true;
    for (kind, text) in tokenize_glob(glob) {
        let mut literal = None;
        if kind == TokenKind::Group {
            let escaped = quiver_tree::escape_glob(text).replace(',', r"\,");
            // `[*]/page.tsx` selects every dynamic route, whereas `a[*]` is a way to escape the star.
            literal = Some(if starts_component { escaped.replace(r"\*", "*") } else { escaped });
        }
        pairs.push((text, literal));
        starts_component = text == "/";
    }
    pairs
}

/// Returns whether `name` has no wildcard and no alternation, so that only its groups keep it from being literal.
pub(super) fn is_name_with_groups(name: &str) -> bool {
    !name.contains(['*', '?', '\\']) && !tokenize_glob(name).any(|(_, text)| text == "{")
}

/// Returns a glob that also matches the NFC and NFD forms of `glob`, and a no-break space for a space. Returns `None`
/// if that is `glob` itself, or is not valid.
pub(crate) fn add_unicode_forms(glob: &str) -> Option<String> {
    let mut expanded = String::new();
    for (kind, text) in tokenize_glob(glob) {
        let mut forms = vec![text.to_owned()];
        match kind {
            TokenKind::Word if !text.is_ascii() => forms.extend([text.nfc().collect(), text.nfd().collect()]),
            TokenKind::Space => forms.extend(NO_BREAK_SPACES.into_iter().chain([' ']).map(String::from)),
            _ => {}
        }
        forms.sort_unstable();
        forms.dedup();
        expanded += &if forms.len() == 1 { forms.remove(0) } else { format!("{{{}}}", forms.join(",")) };
    }
    (expanded != glob && check_glob(&expanded).is_ok()).then_some(expanded)
}

/// Returns `glob` without the spaces around its alternatives, as in `*.{ts, tsx}`, if it has any.
pub(crate) fn trim_alternatives(glob: &str) -> Option<String> {
    let mut kept: Vec<&str> = Vec::new();
    let mut depth = 0usize;
    for (_, text) in tokenize_glob(glob) {
        if depth > 0 && text == " " && matches!(kept.last(), Some(&("{" | ","))) {
            continue;
        }
        if depth > 0 && matches!(text, "," | "}") {
            while kept.pop_if(|last| *last == " ").is_some() {}
        }
        match text {
            "{" => depth += 1,
            "}" => depth = depth.saturating_sub(1),
            _ => {}
        }
        kept.push(text);
    }
    Some(kept.concat()).filter(|trimmed| trimmed != glob)
}

/// Returns a glob that matches the literal text of `glob` in either ASCII case.
pub(crate) fn ignore_glob_case(glob: &str) -> String {
    let mut result = String::new();
    for (kind, text) in tokenize_glob(glob) {
        for character in text.chars() {
            if kind == TokenKind::Word && character.is_ascii_alphabetic() {
                result.extend(['[', character.to_ascii_lowercase(), character.to_ascii_uppercase(), ']']);
            } else {
                result.push(character);
            }
        }
    }
    result
}

/// Splits `glob` into tokens, which concatenate to `glob`.
fn tokenize_glob(glob: &str) -> impl Iterator<Item = (TokenKind, &str)> {
    let is_space = |character: char| character == ' ' || NO_BREAK_SPACES.contains(&character);
    let ends_word = move |character: char| is_space(character) || r"*?[]{}\/,".contains(character);
    let mut rest = glob;
    std::iter::from_fn(move || {
        let mut characters = rest.chars();
        let first = characters.next()?;
        let group_length = match first {
            '[' => measure_class(rest),
            '{' => measure_braces_without_comma(rest),
            _ => None,
        };
        let (kind, length) = match group_length {
            Some(length) => (TokenKind::Group, length),
            None if first == '\\' => (TokenKind::Punctuation, 1 + characters.next().map_or(0, char::len_utf8)),
            None if is_space(first) => (TokenKind::Space, first.len_utf8()),
            None if ends_word(first) => (TokenKind::Punctuation, 1),
            None => (TokenKind::Word, rest.find(ends_word).unwrap_or(rest.len())),
        };
        let (text, tail) = rest.split_at(length);
        rest = tail;
        Some((kind, text))
    })
}

/// Returns the length of the class at the start of `text`, including the second `]` of `[[...slug]]`.
fn measure_class(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    // The first member of a class can be `]`.
    let search_start = if matches!(bytes.get(1), Some(b'!' | b'^')) { 3 } else { 2 };
    let length = search_start + bytes.get(search_start..)?.iter().position(|&byte| byte == b']')? + 1;
    Some(length + usize::from(text.starts_with("[[") && bytes.get(length) == Some(&b']')))
}

/// Returns the length of the balanced braces at the start of `text`, unless they contain other glob punctuation.
fn measure_braces_without_comma(text: &str) -> Option<usize> {
    let mut depth = 0;
    for (index, byte) in text.bytes().enumerate() {
        match byte {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(index + 1),
            b'}' => depth -= 1,
            b',' | b'/' | b'\\' | b'[' => return None,
            _ => {}
        }
    }
    None
}
