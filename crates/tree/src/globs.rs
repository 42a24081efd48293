//! Sets of glob patterns with `.gitignore` semantics: a pattern without a slash matches a name at any depth.

use bstr::ByteSlice;
use globset::{Glob, GlobBuilder, GlobSet, GlobSetBuilder};
use memchr::memmem::Finder;

use crate::{SelectionError, escape_path};

const METACHARACTERS: [char; 7] = ['*', '?', '[', ']', '{', '}', '\\'];
pub(crate) const MAX_PATTERN_BYTES: usize = 8 << 10;
pub(crate) const MAX_BRACES: usize = 128;
/// The limit for all the globs of one call. Compiling takes about 150 bytes of memory per byte of pattern.
pub(crate) const MAX_TOTAL_BYTES: usize = 256 << 10;
/// The minimum size that a glob counts towards [`MAX_TOTAL_BYTES`].
pub(crate) const MIN_BYTES_PER_GLOB: usize = 64;

/// Rejects `patterns` that would be too expensive to compile, without compiling them.
pub(crate) fn check_size_limits<'p>(patterns: impl IntoIterator<Item = &'p str>) -> Result<(), SelectionError> {
    let mut total_bytes = 0;
    for pattern in patterns {
        if pattern.len() > MAX_PATTERN_BYTES || pattern.matches('{').count() > MAX_BRACES {
            return Err(SelectionError::GlobTooLong { start: pattern.chars().take(40).collect() });
        }
        total_bytes +=
            expand_braces(pattern).iter().map(|pattern| pattern.len().max(MIN_BYTES_PER_GLOB)).sum::<usize>();
        if total_bytes > MAX_TOTAL_BYTES {
            return Err(SelectionError::TooManyGlobs);
        }
    }
    Ok(())
}

/// Fails if `pattern` is too large or is not a valid glob. It parses `pattern` without compiling it.
pub fn check_glob(pattern: &str) -> Result<(), SelectionError> {
    check_size_limits([pattern])?;
    parse_glob(pattern, pattern).map(drop)
}

/// Parses `glob`, which is derived from the pattern `original` that an error names.
fn parse_glob(glob: &str, original: &str) -> Result<Glob, SelectionError> {
    let result = GlobBuilder::new(glob).literal_separator(true).backslash_escape(true).empty_alternates(true).build();
    result.map_err(|error| SelectionError::InvalidGlob {
        pattern: original.chars().take(200).collect(),
        reason: error.kind().to_string(),
    })
}

/// Returns the glob that matches exactly `text`.
pub fn escape_glob(text: &str) -> String {
    let mut glob = String::with_capacity(text.len());
    for character in text.chars() {
        if METACHARACTERS.contains(&character) || character == '!' && glob.is_empty() {
            glob.push('\\');
        }
        glob.push(character);
    }
    glob
}

/// Splits `pattern` into its unescaped literal directory prefix and the remainder: `src/**/*.rs` gives `src` and
/// `/**/*.rs`. Starting at the prefix shortens the walk, and follows any symbolic link in the prefix.
pub fn split_glob_base(pattern: &str) -> (String, &str) {
    let mut literal = String::new();
    let mut base_length = 0;
    let mut remainder = pattern;
    let mut characters = pattern.char_indices();
    while let Some((index, character)) = characters.next() {
        match character {
            '\\' => literal.extend(characters.next().map(|(_, escaped)| escaped)),
            '/' => {
                base_length = literal.len().max(1);
                remainder = &pattern[index..];
                literal.push('/');
            }
            _ if METACHARACTERS.contains(&character) => break,
            _ => literal.push(character),
        }
    }
    literal.truncate(base_length);
    (literal, remainder)
}

#[derive(Default)]
pub(crate) struct GlobMatcher {
    /// Patterns that are a literal name, or `*` and a literal suffix, need only a byte comparison.
    literal_names: Vec<Vec<u8>>,
    suffixes: Vec<Vec<u8>>,
    name_globs: GlobSet,
    path_globs: GlobSet,
    /// A prefilter: a name that matches either set contains one of these. Matching a set costs ten times as much.
    needles: Vec<Finder<'static>>,
    /// The maximum number of components in a matching path.
    max_depth: usize,
    /// Whether a pattern has a literal backslash or U+FFFD, and so can denote a name by its escaped or lossy rendering.
    matches_renderings: bool,
    /// The length of the anchor, with which every path starts.
    anchor_length: usize,
}

impl GlobMatcher {
    /// Compiles `patterns`, which are relative to the directory `anchor`, to match paths relative to the caller's root.
    /// A pattern that starts with `anchor` is also matched from the root, because callers write both forms.
    pub fn new<'p>(patterns: impl IntoIterator<Item = &'p str>, anchor: &str) -> Result<GlobMatcher, SelectionError> {
        let mut matcher = GlobMatcher { anchor_length: anchor.len(), ..GlobMatcher::default() };
        let escaped_anchor = escape_glob(anchor);
        let mut name_set = GlobSetBuilder::new();
        let mut path_set = GlobSetBuilder::new();
        for original in patterns {
            matcher.matches_renderings |= original.contains(r"\\") || original.contains(char::REPLACEMENT_CHARACTER);
            let relative = original.trim_start_matches("./");
            let from_root = if anchor.is_empty() {
                None
            } else {
                relative.strip_prefix(anchor).or(relative.strip_prefix(&escaped_anchor))
            };
            let variants = [original.to_owned()].into_iter().chain(from_root.map(|rest| format!("/{rest}")));
            for pattern in variants.flat_map(|pattern| expand_braces(&pattern)) {
                let anchored = pattern.strip_prefix("./").or(pattern.strip_prefix('/'));
                let path = anchored.unwrap_or(&pattern);
                let name =
                    path.strip_prefix("**/").or(anchored.is_none().then_some(path)).filter(|name| !name.contains('/'));
                let depth = if name.is_some() || path.contains("**") { usize::MAX } else { path.split('/').count() };
                matcher.max_depth = matcher.max_depth.max(depth);
                match name.map(|name| (name, name.strip_prefix('*'))) {
                    Some((name, _)) if !name.contains(METACHARACTERS) => matcher.literal_names.push(name.into()),
                    Some((_, Some(suffix))) if !suffix.contains(METACHARACTERS) => matcher.suffixes.push(suffix.into()),
                    _ => {
                        let start = if name.is_some() || path.starts_with("**/") { "" } else { &escaped_anchor };
                        let set = if name.is_some() { &mut name_set } else { &mut path_set };
                        set.add(parse_glob(&[start, name.unwrap_or(path)].concat(), original)?);
                        matcher.needles.push(Finder::new(extract_required_literal(path)).into_owned());
                    }
                }
            }
        }
        let build_set = |set: GlobSetBuilder| set.build().map_err(|_| SelectionError::TooManyGlobs);
        Ok(GlobMatcher { name_globs: build_set(name_set)?, path_globs: build_set(path_set)?, ..matcher })
    }

    pub fn is_empty(&self) -> bool {
        self.max_depth == 0
    }

    /// Returns whether any path inside a directory with `depth` components can match.
    pub fn can_match_below(&self, depth: usize) -> bool {
        depth < self.max_depth
    }

    #[inline]
    pub fn is_match(&self, name: &[u8], build_path: impl Fn() -> Vec<u8>) -> bool {
        self.matches_bytes(name, &build_path) || self.matches_renderings && self.matches_rendering(name, &build_path())
    }

    /// Returns whether a pattern matches the text that replies show for `path`.
    #[cold]
    fn matches_rendering(&self, name: &[u8], path: &[u8]) -> bool {
        let (anchor, relative_path) = path.split_at(self.anchor_length.min(path.len()));
        let renderers: [fn(&[u8]) -> String; 2] = [escape_path, |bytes| bytes.to_str_lossy().into_owned()];
        renderers.into_iter().any(|render| {
            self.matches_bytes(render(name).as_bytes(), || [anchor, render(relative_path).as_bytes()].concat())
        })
    }

    #[inline]
    fn matches_bytes(&self, name: &[u8], build_path: impl FnOnce() -> Vec<u8>) -> bool {
        let is_match = |set: &GlobSet, text: &[u8]| set.is_match_candidate(&globset::Candidate::from_bytes(text));
        self.suffixes.iter().any(|suffix| suffix.iter().rev().eq(name.iter().rev().take(suffix.len())))
            || self.literal_names.iter().any(|literal| literal == name)
            || self.needles.iter().any(|needle| needle.find(name).is_some())
                && (!self.name_globs.is_empty() && is_match(&self.name_globs, name)
                    || !self.path_globs.is_empty() && is_match(&self.path_globs, &build_path()))
    }
}

/// Expands `*.{c,h}` to `*.c` and `*.h`. A `pattern` with several groups, a class or an escape is returned unchanged.
fn expand_braces(pattern: &str) -> Vec<String> {
    let parts = pattern.split_once('{').and_then(|(head, rest)| Some((head, rest.split_once('}')?)));
    let is_small_enough = |(head, (alternatives, tail)): &(&str, (&str, &str))| {
        alternatives.split(',').count() * (head.len() + tail.len()) <= MAX_PATTERN_BYTES
    };
    match parts.filter(is_small_enough) {
        Some((head, (alternatives, tail))) if pattern.matches('{').count() == 1 && !pattern.contains(['[', '\\']) => {
            // A slash anywhere anchors the whole pattern, so it must anchor each alternative.
            let anchor = if alternatives.contains('/') && !pattern.starts_with(['/', '.']) { "/" } else { "" };
            alternatives.split(',').map(|alternative| format!("{anchor}{head}{alternative}{tail}")).collect()
        }
        _ => vec![pattern.to_owned()],
    }
}

/// Returns a substring of the last component of every path that `pattern` matches. It may be empty.
fn extract_required_literal(pattern: &str) -> &[u8] {
    let after_groups = pattern.rsplit(['}', ']', '\\']).next().unwrap_or_default();
    let (before_groups, groups) = pattern.split_at(pattern.find(['{', '[', '\\']).unwrap_or(0));
    let before_groups = if groups.contains('/') || groups.contains("**") { "" } else { before_groups };
    let names = [before_groups, after_groups].map(|part| part.rsplit('/').next().unwrap_or_default());
    names.into_iter().flat_map(|name| name.split(['*', '?'])).max_by_key(|run| run.len()).unwrap_or_default().as_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_match(pattern: &str, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap();
        GlobMatcher::new([pattern], "").unwrap().is_match(name.as_bytes(), || path.into())
    }

    #[test]
    fn fast_paths_match_globset_results() {
        let patterns = "* *.c a.c **/a.c **/*.{c,h} a?c *a* b/* /a.c b/** **/b/*.c {a,b}.{c,h} [ab].c a\\*c ./b/a.c *.[ch] \
                        {b/a.c,b.h} */*/* ** b/**/a.c {*.c,*.h} b/a{.c,.h}{c,*} b{/a,/b}.[ch] b/{**,x}[c]";
        for pattern in patterns.split_whitespace() {
            let reference = match pattern.strip_prefix("./").or(pattern.strip_prefix('/')) {
                None if !pattern.contains('/') => format!("**/{pattern}"),
                anchored => anchored.unwrap_or(pattern).to_owned(),
            };
            let reference =
                GlobBuilder::new(&reference).literal_separator(true).backslash_escape(true).build().unwrap();
            for path in ["a.c", "b.h", "b/a.c", "b/b.h", "x/b/a.c", "b/x/a.c", "a*c", ".c", "c", "a.cc"] {
                assert_eq!(is_match(pattern, path), reference.compile_matcher().is_match(path), "{pattern} on {path}");
            }
        }
    }

    #[test]
    fn split_glob_base_returns_literal_directory_prefix() {
        assert_eq!(split_glob_base("src/a/**/*.rs"), ("src/a".into(), "/**/*.rs"));
        assert_eq!(split_glob_base("src/a*/b"), ("src".into(), "/a*/b"));
        assert_eq!(split_glob_base(r"app/\[id\]/\[a\].ts"), ("app/[id]".into(), r"/\[a\].ts"));
        assert_eq!(split_glob_base("/*.rs"), ("/".into(), "/*.rs"));
        assert_eq!(split_glob_base("*.rs"), ("".into(), "*.rs"));
    }

    #[test]
    fn empty_alternative_matches_beside_another_group() {
        assert!(is_match("a{,.test}.{c,h}", "a.c"));
    }
}
