//! Selects the files that a query covers.

mod path;

use std::path::Path;

use bstr::{BString, ByteSlice};
use ignore::Match;
use ignore::overrides::{Override, OverrideBuilder};
use ignore::types::{Types, TypesBuilder};
use serde::{Deserialize, Serialize};

use crate::globs::{self, GlobMatcher, MAX_BRACES, MAX_PATTERN_BYTES, MAX_TOTAL_BYTES, MIN_BYTES_PER_GLOB};
use crate::tree::{EntryFlags, ListingState};
use crate::{DirectoryId, Entry, EntryId, EntryKind, EntryMetadata, PathSample, SkippedPaths, Tree};

/// The caller's specification of the files to select under a start directory.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Selection {
    /// If there are any, a file must match one of these globs.
    pub include: Vec<String>,
    /// The globs of the files and directories to skip.
    pub exclude: Vec<String>,
    /// The globs of ripgrep's `-g`, which also take precedence over ignore files.
    pub overrides: Vec<String>,
    pub types: Vec<String>,
    pub excluded_types: Vec<String>,
    /// Whether a hidden file of a selected type is included, as in ripgrep.
    pub types_include_hidden: bool,
    pub include_hidden: bool,
    pub include_ignored: bool,
    pub skip_vcs: bool,
    /// The path from the caller's root to the directory that it named, ending in `/`. Globs may be anchored at either.
    pub anchor: String,
    /// The path from `anchor` to the start of the walk, if `include` has been rewritten to start in a subdirectory.
    pub base: String,
}

#[derive(Debug, thiserror::Error)]
pub enum SelectionError {
    #[error("the glob `{pattern}` is invalid: {reason}. Put a backslash before a character to match it as it is")]
    InvalidGlob { pattern: String, reason: String },
    #[error("the glob `{start}…` is over the limit of {MAX_PATTERN_BYTES} bytes or {MAX_BRACES} braces. Split it up")]
    GlobTooLong { start: String },
    #[error(
        "the globs are too large to compile. Use fewer or simpler ones: {} at most, in {} KiB",
        MAX_TOTAL_BYTES / MIN_BYTES_PER_GLOB,
        MAX_TOTAL_BYTES >> 10
    )]
    TooManyGlobs,
    #[error("unknown file type `{name}`")]
    UnknownType { name: String, known_types: Vec<String> },
}

/// A compiled [`Selection`].
pub struct FileFilter {
    selection: Selection,
    include: GlobMatcher,
    exclude: GlobMatcher,
    overrides: Override,
    types: Types,
    /// Whether any of `include`, `exclude`, `overrides` and `types` is non-empty.
    has_patterns: bool,
}

/// A file that a walk has selected.
pub struct SelectedFile<'a> {
    pub id: EntryId,
    pub entry: &'a Entry,
    /// The path of the parent directory, which is empty or ends in `/`.
    pub directory_path: &'a [u8],
    pub name: &'a [u8],
    /// Whether the file, or a directory that the walk entered to reach it, is ignored.
    pub ignored: bool,
}

/// A directory that the walk selected, but whose entries are not in the tree.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UnlistedDirectory {
    /// The path is empty or ends in `/`.
    pub path: BString,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WalkSummary {
    pub skipped_paths: SkippedPaths,
    pub unlisted_directories: Vec<UnlistedDirectory>,
}

#[derive(PartialEq)]
enum FilterDecision {
    Include,
    /// The selection excludes the entry, so it is not reported as skipped.
    Exclude,
    Ignored,
    Hidden,
}

impl FileFilter {
    pub fn new(selection: &Selection) -> Result<FileFilter, SelectionError> {
        FileFilter::check_size_limits(
            selection.include.iter().chain(&selection.exclude).chain(&selection.overrides).map(String::as_str),
        )?;
        // `tests/` includes everything in that directory, and as an exclusion it prunes the directory itself.
        let include: Vec<String> = selection
            .include
            .iter()
            .map(|glob| if glob.ends_with('/') { format!("{glob}**") } else { glob.clone() })
            .collect();
        let exclude = selection.exclude.iter().map(|glob| glob.trim_end_matches('/'));
        let mut overrides = OverrideBuilder::new("");
        for glob in &selection.overrides {
            overrides.add(glob).map_err(|error| SelectionError::InvalidGlob {
                pattern: glob.clone(),
                reason: format_glob_error(error),
            })?;
        }
        let include =
            GlobMatcher::new(include.iter().map(String::as_str), &format!("{}{}", selection.anchor, selection.base))?;
        let exclude = GlobMatcher::new(exclude, &selection.anchor)?;
        let overrides = overrides.build().map_err(|_| SelectionError::TooManyGlobs)?;
        let types = build_type_matcher(selection)?;
        let has_patterns = !(include.is_empty() && exclude.is_empty() && overrides.is_empty() && types.is_empty());
        Ok(FileFilter { selection: selection.clone(), include, exclude, overrides, types, has_patterns })
    }

    /// Checks the combined size of `globs`, for a caller that splits them across several filters.
    pub fn check_size_limits<'g>(globs: impl IntoIterator<Item = &'g str>) -> Result<(), SelectionError> {
        globs::check_size_limits(globs)
    }

    /// Returns whether `directory` is too deep for a workspace crawl. Git's rules are resolved recursively over
    /// ancestors.
    pub fn is_too_deep(directory: &Path) -> bool {
        const MAX_DEPTH: usize = 256;
        directory.as_os_str().len() > MAX_DEPTH && directory.components().count() > MAX_DEPTH
    }

    pub fn selection(&self) -> &Selection {
        &self.selection
    }

    /// Returns whether a walk can enter an ignored directory.
    pub fn can_enter_ignored(&self) -> bool {
        self.selection.include_ignored || self.overrides.num_whitelists() > 0
    }

    /// Returns whether the filter has globs or types, which cost more per file than an index lookup.
    pub fn has_patterns(&self) -> bool {
        self.has_patterns
    }

    /// Returns whether an exclusion matches one of the directories in [`Selection::base`], which the walk does not
    /// visit.
    pub fn is_base_excluded(&self) -> bool {
        let Selection { anchor, base, .. } = &self.selection;
        base.match_indices('/').map(|(end, _)| &base[..end]).any(|path| {
            let name = path.rsplit('/').next().unwrap_or_default();
            self.exclude.is_match(name.as_bytes(), || [anchor, path].concat().into())
        })
    }

    /// Calls `on_file`, in path order, for each selected file under `start` that satisfies `is_candidate`. `prefix` is
    /// the path of `start`. `is_candidate` is tested first, because an index rejects a file faster than a glob does.
    pub fn walk_tree<M: EntryMetadata>(
        &self,
        tree: &Tree<M>,
        start: DirectoryId,
        prefix: &[u8],
        is_candidate: impl Fn(&Entry) -> bool,
        mut on_file: impl FnMut(SelectedFile<'_>),
    ) -> WalkSummary {
        let mut summary = WalkSummary::default();
        if tree.get_directory(start).state != ListingState::Listed {
            summary.unlisted_directories.push(UnlistedDirectory { path: prefix.into() });
        }
        let mut directory = prefix.to_vec();
        let mut scratch = Vec::new();
        let mut stack = vec![(tree.get_child_range(start), directory.len(), false)];
        'directories: while let Some((mut remaining_ids, directory_len, is_parent_ignored)) = stack.pop() {
            directory.truncate(directory_len);
            // Nearly every entry is a plain file that the index rejects, so this search dominates the cost of a walk.
            while let Some(offset) = tree
                .get_entries(remaining_ids.clone())
                .iter()
                .position(|entry| !is_plain_file(entry) || is_candidate(entry))
            {
                let id = EntryId(remaining_ids.start + offset as u32);
                remaining_ids.start = id.0 + 1;
                let entry = tree.get_entry(id);
                let name = tree.get_name(entry);
                let ignored = is_parent_ignored || entry.flags.intersects(EntryFlags::IGNORED);
                let mut record_skip = |sample: &mut PathSample, reason: &str| {
                    record_skipped_entry(sample, reason, &directory, name, entry.kind, &mut scratch);
                };
                match (self.classify_entry(&directory, name, entry.kind, entry.flags), entry.directory_id()) {
                    (FilterDecision::Exclude, _) => log_skip(&directory, name, "excluded by the filter"),
                    _ if entry.kind == EntryKind::Special => log_skip(&directory, name, "special file"),
                    (FilterDecision::Ignored | FilterDecision::Hidden, _) if is_vcs_directory(name) => {
                        log_skip(&directory, name, "version control")
                    }
                    (FilterDecision::Ignored, _) => record_skip(&mut summary.skipped_paths.ignored, "ignored"),
                    (FilterDecision::Hidden, _) => record_skip(&mut summary.skipped_paths.hidden, "hidden"),
                    (FilterDecision::Include, _) if entry.kind == EntryKind::Symlink => {
                        record_skip(&mut summary.skipped_paths.symlinks, "symbolic link");
                    }
                    (FilterDecision::Include, None) if entry.kind == EntryKind::File && is_candidate(entry) => {
                        on_file(SelectedFile { id, entry, directory_path: &directory, name, ignored });
                    }
                    (FilterDecision::Include, None) => {}
                    (FilterDecision::Include, Some(subdirectory)) => {
                        directory.extend_from_slice(name);
                        directory.push(b'/');
                        if tree.get_directory(subdirectory).state != ListingState::Listed {
                            summary.unlisted_directories.push(UnlistedDirectory { path: directory.as_slice().into() });
                        }
                        stack.push((remaining_ids, directory_len, is_parent_ignored));
                        stack.push((tree.get_child_range(subdirectory), directory.len(), ignored));
                        continue 'directories;
                    }
                }
            }
        }
        summary
    }

    pub(crate) fn should_enter(&self, path: &[u8], flags: EntryFlags) -> bool {
        let (directory, name) = path.split_at(path.rfind_byte(b'/').map_or(0, |slash| slash + 1));
        self.classify_entry(directory, name, EntryKind::Directory, flags) == FilterDecision::Include
    }

    #[inline]
    fn classify_entry(&self, directory: &[u8], name: &[u8], kind: EntryKind, flags: EntryFlags) -> FilterDecision {
        let pattern_match = if self.has_patterns { self.match_patterns(directory, name, kind) } else { Match::None };
        match pattern_match {
            _ if self.selection.skip_vcs && flags.intersects(EntryFlags::HIDDEN) && is_vcs_directory(name) => {
                FilterDecision::Exclude
            }
            Match::Ignore(_) => FilterDecision::Exclude,
            Match::Whitelist(OverrideLevel::IgnoredAndHidden) => FilterDecision::Include,
            _ if flags.intersects(EntryFlags::IGNORED) && !self.selection.include_ignored => FilterDecision::Ignored,
            Match::Whitelist(OverrideLevel::HiddenOnly) => FilterDecision::Include,
            // With `include_ignored`, the `!` rules of ignore files do not apply either.
            _ if flags.intersects(EntryFlags::WHITELISTED) && !self.selection.include_ignored => {
                FilterDecision::Include
            }
            _ if flags.intersects(EntryFlags::HIDDEN) && !self.selection.include_hidden => FilterDecision::Hidden,
            _ => FilterDecision::Include,
        }
    }

    #[inline]
    fn match_patterns(&self, directory: &[u8], name: &[u8], kind: EntryKind) -> Match<OverrideLevel> {
        let build_path =
            || [self.selection.anchor.as_bytes(), self.selection.base.as_bytes(), directory, name].concat();
        let is_included = self.include.is_empty()
            || match kind {
                EntryKind::Directory => self.include.can_match_below(memchr::memchr_iter(b'/', directory).count() + 1),
                _ => self.include.is_match(name, build_path),
            };
        if !is_included || self.exclude.is_match(name, build_path) {
            return Match::Ignore(OverrideLevel::IgnoredAndHidden);
        }
        if !self.overrides.is_empty()
            && let override_match @ (Match::Ignore(_) | Match::Whitelist(_)) =
                self.overrides.matched(build_path().to_path_lossy(), kind == EntryKind::Directory)
        {
            return override_match.map(|_| OverrideLevel::IgnoredAndHidden);
        }
        if self.types.is_empty() {
            return Match::None;
        }
        match self.types.matched(name.to_path_lossy(), kind == EntryKind::Directory) {
            Match::Whitelist(_) if !self.selection.types_include_hidden => Match::None,
            type_match => type_match.map(|_| OverrideLevel::HiddenOnly),
        }
    }
}

/// Returns whether `entry` is a regular file that is neither ignored nor hidden.
#[inline]
fn is_plain_file(entry: &Entry) -> bool {
    entry.kind == EntryKind::File && !entry.flags.intersects(EntryFlags::IGNORED | EntryFlags::HIDDEN)
}

/// Adds the entry `name` of `directory` to `sample` and logs `reason`. `scratch` is a reusable buffer for the path.
fn record_skipped_entry(
    sample: &mut PathSample,
    reason: &str,
    directory: &[u8],
    name: &[u8],
    kind: EntryKind,
    scratch: &mut Vec<u8>,
) {
    log_skip(directory, name, reason);
    scratch.clear();
    scratch.extend_from_slice(directory);
    scratch.extend_from_slice(name);
    if kind == EntryKind::Directory {
        scratch.push(b'/');
    }
    sample.add(scratch);
}

/// Logs why the entry `name` of `directory` is skipped. The path is built only if debug logging is enabled.
#[inline]
fn log_skip(directory: &[u8], name: &[u8], reason: &str) {
    tracing::debug!(path = ?BString::from([directory, name].concat()), reason, "skipping");
}

/// The reasons for skipping a file that a matching pattern overrides.
enum OverrideLevel {
    IgnoredAndHidden,
    HiddenOnly,
}

/// Returns whether the last component of `path` is the metadata directory of a version control system.
pub(crate) fn is_vcs_directory(path: &[u8]) -> bool {
    matches!(path.rsplit(|&byte| byte == b'/').next(), Some(b".git" | b".svn" | b".hg" | b".bzr" | b".jj" | b".sl"))
}

fn build_type_matcher(selection: &Selection) -> Result<Types, SelectionError> {
    if selection.types.is_empty() && selection.excluded_types.is_empty() {
        return Ok(Types::empty());
    }
    let mut builder = TypesBuilder::new();
    builder.add_defaults();
    for name in &selection.types {
        builder.select(name);
    }
    for name in &selection.excluded_types {
        builder.negate(name);
    }
    builder.build().map_err(|error| SelectionError::UnknownType {
        name: if let ignore::Error::UnrecognizedFileType(name) = error { name } else { error.to_string() },
        known_types: builder.definitions().iter().map(|definition| definition.name().to_owned()).collect(),
    })
}

fn format_glob_error(error: ignore::Error) -> String {
    if let ignore::Error::Glob { err, .. } = error { err } else { error.to_string() }
}
