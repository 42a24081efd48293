//! Determines which ignore files apply in a directory, and their precedence.
//!
//! The precedence is ripgrep's. The `ignore` crate parses and matches the files, but its walker cannot report what it
//! skipped or enter an ignored directory, and its `IncrementalIgnore` is not designed for whole trees or several
//! threads.

use std::env;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder, gitconfig_excludes_path};
use quiver_os::{FileFingerprint, FileStat};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::EntryKind;
use crate::globs::MAX_PATTERN_BYTES;

/// The names of the entries that affect a directory's rules.
pub(crate) const RULE_ENTRY_NAMES: [&str; 5] = [".rgignore", ".ignore", ".gitignore", ".git", ".jj"];
/// The index of `.gitignore` in [`RULE_ENTRY_NAMES`], and of the layer that holds all of git's ignore files.
const GIT_LAYER: usize = 2;

/// The size limit for one ignore file. A compiled line takes from 2 to 10 KB of memory.
const MAX_FILE_BYTES: usize = 2 << 20;
const MAX_LINES: usize = 50_000;
/// The pattern bytes per matcher. The `ignore` crate fails on a set that compiles to over 10 MiB.
const MAX_BYTES_PER_MATCHER: usize = 32 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IgnoreMatch {
    None,
    Ignored,
    Whitelisted,
}

/// The rules for the entries of one directory.
#[derive(Clone, Default)]
pub(crate) struct IgnoreRules {
    /// The matchers of `.rgignore`, `.ignore` and git's files. An earlier layer takes precedence, and within it a later
    /// file.
    layers: [Vec<Arc<Gitignore>>; 3],
    in_repository: bool,
    /// Whether an ignore file is unreadable or exceeds a limit. Nothing under it is searched, because the files that it
    /// ignores may be secret.
    pub exceeds_limits: bool,
    /// Whether ignored files are selected too, so that `exceeds_limits` is no reason to skip a directory.
    pub is_optional: bool,
    /// A hash that is equal for equal rules.
    pub digest: u64,
}

impl IgnoreRules {
    /// Loads the rules that `root` inherits from its ancestors, and appends the files consulted to `dependencies`.
    pub fn load_from_ancestors(root: &Path, dependencies: &mut Vec<RuleFileDependency>) -> Arc<IgnoreRules> {
        let ancestors: Vec<&Path> = root.ancestors().skip(1).collect();
        ancestors.into_iter().rev().fold(Arc::default(), |rules, directory| {
            let entry_kinds = RULE_ENTRY_NAMES.map(|name| {
                let dependency = RuleFileDependency::new(directory.join(name));
                let kind = dependency.fingerprint.map(|_| EntryKind::File);
                dependencies.push(dependency);
                kind
            });
            rules.enter_directory(directory, entry_kinds, dependencies)
        })
    }

    /// Returns the rules inside `directory`. `entry_kinds` has the kind of each of its [`RULE_ENTRY_NAMES`] that
    /// exists. Each file consulted that is not a regular entry of `directory` is appended to `dependencies`.
    pub fn enter_directory(
        self: &Arc<Self>,
        directory: &Path,
        entry_kinds: [Option<EntryKind>; 5],
        dependencies: &mut Vec<RuleFileDependency>,
    ) -> Arc<IgnoreRules> {
        if entry_kinds == [None; 5] {
            return self.clone();
        }
        let mut rules = IgnoreRules::clone(self);
        let [.., dot_git, dot_jj] = entry_kinds;
        let track_path = |entry: &Path| dependencies.push(RuleFileDependency::new(entry.to_owned()));
        // As in ripgrep, even an empty `.git` directory enables git's ignore files. It must not reset those of an
        // enclosing repository, which would expose the files that they ignore.
        if dot_jj.is_some()
            || dot_git.is_some() && (!rules.in_repository || quiver_git::detect_work_tree_root(directory, track_path))
        {
            rules.in_repository = true;
            rules.layers[GIT_LAYER].clear();
            rules.digest = xxh3_64_with_seed(directory.as_os_str().as_encoded_bytes(), rules.digest);
            dependencies.extend(list_git_config_files().into_iter().map(RuleFileDependency::new));
            let exclude =
                resolve_git_common_directory(&directory.join(".git"), dependencies).join("info").join("exclude");
            for file in gitconfig_excludes_path().into_iter().chain([exclude]) {
                dependencies.push(RuleFileDependency::new(file.clone()));
                rules.add_ignore_file(GIT_LAYER, directory, &file);
            }
        }
        for layer in 0..GIT_LAYER + usize::from(rules.in_repository) {
            let Some(kind) = entry_kinds[layer] else { continue };
            let file = directory.join(RULE_ENTRY_NAMES[layer]);
            if kind == EntryKind::Symlink {
                dependencies.push(RuleFileDependency::new(file.clone()));
            }
            rules.add_ignore_file(layer, directory, &file);
        }
        Arc::new(rules)
    }

    pub fn is_empty(&self) -> bool {
        self.layers.iter().all(Vec::is_empty)
    }

    pub fn match_path(&self, path: &Path, is_directory: bool) -> IgnoreMatch {
        let mut files = self.layers.iter().flat_map(|layer| layer.iter().rev());
        let first_match = files.find_map(|file| match file.matched(path, is_directory) {
            Match::None => None,
            Match::Ignore(_) => Some(IgnoreMatch::Ignored),
            Match::Whitelist(_) => Some(IgnoreMatch::Whitelisted),
        });
        first_match.unwrap_or(IgnoreMatch::None)
    }

    fn mark_limits_exceeded(&mut self, file: &Path) {
        tracing::debug!(path = ?file, "the ignore file is unreadable or exceeds a size limit");
        self.exceeds_limits = true;
        self.digest = !self.digest;
    }

    fn add_ignore_file(&mut self, layer: usize, directory: &Path, file: &Path) {
        let text = match read_rule_file(file) {
            Ok(text) => text,
            Err(error) if error.kind() != io::ErrorKind::NotFound && file.is_file() => {
                return self.mark_limits_exceeded(file);
            }
            Err(_) => return,
        };
        let is_too_long = |(index, line): (usize, &str)| {
            index == MAX_LINES || line.len() > MAX_PATTERN_BYTES && !line.starts_with('#')
        };
        if text.len() > MAX_FILE_BYTES || text.lines().enumerate().any(is_too_long) {
            return self.mark_limits_exceeded(file);
        }
        let mut lines = text.lines().peekable();
        let initial_matcher_count = self.layers[layer].len();
        // A later matcher takes precedence, as a later line does.
        while lines.peek().is_some() {
            let mut builder = GitignoreBuilder::new(directory);
            let mut byte_count = 0;
            while byte_count < MAX_BYTES_PER_MATCHER
                && let Some(line) = lines.next()
            {
                byte_count += line.len();
                // As in git, a line that is not a valid pattern is skipped.
                _ = builder.add_line(None, line);
            }
            match builder.build() {
                Ok(matcher) if matcher.is_empty() => {}
                Ok(matcher) => self.layers[layer].push(Arc::new(matcher)),
                // Dropping these rules would expose what they ignore.
                Err(_) => return self.mark_limits_exceeded(file),
            }
        }
        if self.layers[layer].len() > initial_matcher_count {
            let path_digest = xxh3_64_with_seed(file.as_os_str().as_encoded_bytes(), self.digest);
            self.digest = xxh3_64_with_seed(text.as_bytes(), path_digest);
        }
    }
}

/// Returns whether the rules ignore `directory` by way of its contents, as `dist/*` or its own `*` does.
///
/// An allow-list also ignores any new file, but it is about the whole project and not about this directory. So this is
/// false for the top of a repository, for a directory that a `!` rule matches or whose subdirectories one would match,
/// and for one with an entry that is not ignored, apart from placeholders such as `.gitkeep`.
pub fn are_all_entries_ignored(directory: &Path) -> bool {
    const PLACEHOLDER_NAMES: [&str; 5] = [".gitignore", ".ignore", ".rgignore", ".gitkeep", ".keep"];
    if quiver_git::is_work_tree_root(directory) || directory.join(".jj").exists() {
        return false;
    }
    let new_entry = directory.join("any name");
    let rules = IgnoreRules::load_from_ancestors(&new_entry, &mut Vec::new());
    let is_ignored = |path: &Path, is_directory| rules.match_path(path, is_directory) == IgnoreMatch::Ignored;
    if !is_ignored(&new_entry, false) || !is_ignored(&new_entry, true) {
        return false;
    }
    if IgnoreRules::load_from_ancestors(directory, &mut Vec::new()).match_path(directory, true)
        == IgnoreMatch::Whitelisted
    {
        return false;
    }
    let Ok(entries) = directory.read_dir() else { return false };
    entries.flatten().all(|entry| {
        let is_directory = entry.file_type().is_ok_and(|kind| kind.is_dir());
        is_ignored(&entry.path(), is_directory) || PLACEHOLDER_NAMES.iter().any(|name| entry.file_name() == *name)
    })
}

/// The fingerprint of a file, taken before rules were read from it.
pub(crate) struct RuleFileDependency {
    path: PathBuf,
    fingerprint: Option<FileFingerprint>,
    is_older_than_clock_tick: bool,
}

impl RuleFileDependency {
    fn new(path: PathBuf) -> RuleFileDependency {
        let metadata = path.metadata().ok();
        // For a directory such as `.git`, only its existence matters.
        let stat = metadata
            .map(|metadata| if metadata.is_file() { FileStat::from_metadata(&metadata) } else { FileStat::default() });
        RuleFileDependency {
            path,
            fingerprint: stat.map(|stat| stat.compute_fingerprint()),
            is_older_than_clock_tick: stat.is_none_or(|stat| stat.is_older_than_clock_tick()),
        }
    }

    pub fn is_stale(&self) -> bool {
        !self.is_older_than_clock_tick || RuleFileDependency::new(self.path.clone()).fingerprint != self.fingerprint
    }
}

/// Returns the config files that can set the global ignore file. They depend on this process's environment.
pub(crate) fn list_git_config_files() -> Vec<PathBuf> {
    let read_path_variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let home = env::home_dir();
    let config = read_path_variable("XDG_CONFIG_HOME").or_else(|| Some(home.as_ref()?.join(".config")));
    let files = [
        read_path_variable("GIT_CONFIG_GLOBAL"),
        home.map(|home| home.join(".gitconfig")),
        config.map(|config| config.join("git").join("config")),
        read_path_variable("GIT_CONFIG_SYSTEM").or_else(|| Some("/etc/gitconfig".into())),
    ];
    files.into_iter().flatten().collect()
}

/// Follows a `.git` file, as worktrees and submodules have, to the directory that holds `info/exclude`.
fn resolve_git_common_directory(dot_git: &Path, dependencies: &mut Vec<RuleFileDependency>) -> PathBuf {
    let mut follow_pointer_file = |file: PathBuf, prefix: &str| {
        dependencies.push(RuleFileDependency::new(file.clone()));
        Some(file.parent()?.join(read_rule_file(&file).ok()?.strip_prefix(prefix)?.trim()))
    };
    let Some(git_directory) = follow_pointer_file(dot_git.to_owned(), "gitdir:") else { return dot_git.to_owned() };
    follow_pointer_file(git_directory.join("commondir"), "").unwrap_or(git_directory)
}

/// Reads and decodes `path`. The read limit is high enough to detect text over [`MAX_FILE_BYTES`], even in UTF-16.
fn read_rule_file(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::new();
    quiver_os::open_file(path)?.0.take(MAX_FILE_BYTES as u64 * 2 + 8).read_to_end(&mut bytes)?;
    Ok(quiver_text::decode_bytes(&bytes))
}
