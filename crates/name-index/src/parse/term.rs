//! Parses one term: optional modifiers followed by a function, a group or text.

use super::{MAX_REGEXES, ParseOptions, ParseResult, Parser, create_syntax_error, is_word_terminator};
use crate::matcher::TextMatcher;
use crate::{QueryNode, TextPattern, TextSyntax};

/// The matching options in effect for a term.
#[derive(Clone, Copy, Default)]
pub(super) struct Modifiers {
    pub match_case: bool,
    pub match_diacritics: bool,
    pub whole_word: bool,
    pub regex: bool,
    pub at_start: bool,
    pub at_end: bool,
    /// `match_path` and `wildcards` are inferred from the text when they are `None`.
    pub match_path: Option<bool>,
    pub wildcards: Option<bool>,
    pub directory_filter: Option<bool>,
}

impl Modifiers {
    pub fn from_options(options: &ParseOptions) -> Modifiers {
        Modifiers { match_case: options.match_case, whole_word: options.whole_word, ..Modifiers::default() }
    }

    /// Applies the modifier `name`, and returns false if there is no such modifier.
    fn apply_modifier(&mut self, name: &str) -> bool {
        let (is_enabled, name) = name.strip_prefix("no").map_or((true, name), |name| (false, name));
        match name {
            "case" => self.match_case = is_enabled,
            "diacritics" => self.match_diacritics = is_enabled,
            "file" | "files" | "fileonly" => self.directory_filter = is_enabled.then_some(false),
            "folder" | "folders" | "folderonly" => self.directory_filter = is_enabled.then_some(true),
            "path" => self.match_path = Some(is_enabled),
            "name" => self.match_path = Some(!is_enabled),
            "regex" => self.regex = is_enabled,
            "wildcards" => self.wildcards = Some(is_enabled),
            "wfn" | "wholefilename" | "exact" => (self.at_start, self.at_end) = (is_enabled, is_enabled),
            "ww" | "wholeword" => self.whole_word = is_enabled,
            "startwith" => self.at_start = is_enabled,
            "endwith" => self.at_end = is_enabled,
            // In Everything these trade correctness for speed. Here the fast comparison is already correct.
            "ascii" | "utf8" => {}
            _ => return false,
        }
        true
    }
}

/// Restricts `node` to directories if `directory_filter` is `Some(true)`, and to files if it is `Some(false)`.
pub(super) fn apply_kind_filter(node: QueryNode, directory_filter: Option<bool>) -> QueryNode {
    let Some(directory_filter) = directory_filter else { return node };
    QueryNode::All(vec![if directory_filter { QueryNode::Directory } else { QueryNode::match_files() }, node])
}

impl Parser<'_> {
    pub(super) fn parse_term(&mut self, mut modifiers: Modifiers) -> ParseResult {
        while let Some(name) = self.peek_function_name().filter(|name| modifiers.apply_modifier(name)) {
            self.position += name.len() + 1;
        }
        if self.peek() == Some('<') {
            // The filter applies to the whole group. Otherwise `file:<!a>` would match every directory.
            return Ok(apply_kind_filter(
                self.parse_group(Modifiers { directory_filter: None, ..modifiers })?,
                modifiers.directory_filter,
            ));
        }
        self.increment_term_count()?;
        let start = self.position;
        let name = self.peek_function_name();
        if let Some(name) = &name {
            self.position += name.len() + 1;
            if let Some(node) = self.parse_function(name, start, modifiers)? {
                return Ok(apply_kind_filter(node, modifiers.directory_filter));
            }
            self.position = start;
        }
        let word = self.parse_word();
        if let Some(name) = name.filter(|name| name.len() > 1 && word.to_lowercase().starts_with(&format!("{name}:"))) {
            self.add_hint(format!("`{name}:` is not a function, so it was matched as text"));
        }
        if ["AND", "OR", "NOT"].contains(&&*word) {
            self.add_hint(format!("{word} was matched as text. A space is AND, | is OR and ! is NOT"));
        }
        Ok(apply_kind_filter(self.build_text_node(&word, start, modifiers)?, modifiers.directory_filter))
    }

    pub(super) fn parse_regex_query(&mut self, pattern: &str, modifiers: Modifiers) -> ParseResult {
        if pattern.starts_with('^') {
            self.add_hint(
                "With the regex option, ^ is the start of the full path. For the name, write regex:^… without it",
            );
        }
        self.build_text_node(pattern, 0, Modifiers { regex: true, match_path: Some(true), ..modifiers })
    }

    /// Returns the lowercased name before a colon, if the term starts with one.
    fn peek_function_name(&self) -> Option<String> {
        let rest = &self.chars[self.position..];
        let name_length = rest.iter().position(|c| !c.is_ascii_alphanumeric() && !"-+".contains(*c))?;
        (name_length > 0 && rest[name_length] == ':')
            .then(|| rest[..name_length].iter().map(char::to_ascii_lowercase).collect())
    }

    pub(super) fn build_text_node(&mut self, pattern: &str, position: usize, modifiers: Modifiers) -> ParseResult {
        Ok(if pattern.is_empty() {
            QueryNode::MATCH_ALL
        } else {
            QueryNode::Text(self.build_text_pattern(pattern, position, modifiers)?)
        })
    }

    pub(super) fn build_text_pattern(
        &mut self,
        pattern: &str,
        position: usize,
        modifiers: Modifiers,
    ) -> ParseResult<TextPattern> {
        let Modifiers { match_case, match_diacritics, whole_word, at_start, at_end, .. } = modifiers;
        let (pattern, syntax, looks_like_path) = if modifiers.regex {
            let pattern = normalize_regex_separators(pattern);
            let looks_like_path = pattern.replace("[^/]", "").contains('/');
            (pattern, TextSyntax::Regex, looks_like_path)
        } else {
            let pattern = self.normalize_path(pattern);
            let wildcards = modifiers.wildcards.unwrap_or_else(|| pattern.contains(['*', '?']));
            let looks_like_path = pattern.contains('/') || has_drive(&pattern);
            (pattern, if wildcards { TextSyntax::Wildcards } else { TextSyntax::Literal }, looks_like_path)
        };
        let match_path = modifiers.match_path.unwrap_or(looks_like_path);
        if syntax == TextSyntax::Wildcards
            && let Some(hint) = get_wildcard_hint(&pattern, match_path)
        {
            self.add_hint(hint);
        }
        let text =
            TextPattern { pattern, syntax, match_path, match_case, match_diacritics, at_start, at_end, whole_word };
        if syntax == TextSyntax::Regex {
            self.regex_count += 1;
            if self.regex_count > MAX_REGEXES {
                return Err(create_syntax_error(
                    position,
                    format!("a query can hold {MAX_REGEXES} regexes at most. Join some into one"),
                ));
            }
            let may_be_truncated = self.peek().is_some_and(is_word_terminator) && !self.options.regex;
            let advice = if may_be_truncated { ". Put a regex in quotes if it holds a space, |, < or >" } else { "" };
            TextMatcher::check_syntax(&text)
                .map_err(|error| create_syntax_error(position, format!("{error}{advice}")))?;
        }
        Ok(text)
    }

    /// Returns `text` with `/` separators and with `~/` expanded.
    pub(super) fn normalize_path(&self, text: &str) -> String {
        let text = text.replace('\\', "/");
        let home_relative = text.strip_prefix("~/").zip(self.options.home_directory.as_ref());
        home_relative.map_or(text.clone(), |(rest, home)| format!("{}/{rest}", home.display()).replace('\\', "/"))
    }
}

/// Returns the explanation of a likely mistake in the wildcard `pattern`, if there is one.
fn get_wildcard_hint(pattern: &str, match_path: bool) -> Option<&'static str> {
    if match_path && !pattern.starts_with('*') && !is_absolute(pattern) {
        return Some("Wildcards match the whole path, so start the term with *");
    }
    if pattern.contains(['{', '[']) {
        return Some("The only wildcards are * and ?. For several extensions, write ext:a;b");
    }
    let is_unanchored = pattern.starts_with('*') && pattern.ends_with('*');
    let is_extension = pattern.starts_with("*.");
    (!match_path && !is_unanchored && !is_extension)
        .then_some("Wildcards match the whole name, so *a* finds what a* does not")
}

/// Replaces each escaped backslash in `regex`, which is a Windows path separator, with `/`.
fn normalize_regex_separators(regex: &str) -> String {
    regex.replace(r"\\", "/")
}

fn has_drive(text: &str) -> bool {
    matches!(text.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic())
}

pub(super) fn is_absolute(text: &str) -> bool {
    text.starts_with('/') || has_drive(text)
}
