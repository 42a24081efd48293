//! One loaded repository, and the status of a file in it.

use std::{
    path::{Path, PathBuf},
    sync::OnceLock,
};

use bstr::{BStr, ByteSlice};
use gix_glob::pattern::Case;
use gix_hash::ObjectId;
use gix_index::{
    Entry, State,
    entry::{Flags, Mode, Stat, stat},
    fs::Metadata,
};

use crate::{
    ConflictStage, StatusCode,
    config::{Config, RepositoryFormat, UserConfigPaths},
    content::{self, Conversion},
    directory::{self, DirectoryContext},
    head::{self, Head},
    objects::{FileVersion, ObjectDatabase},
    repository_files::{FileDependencies, GitDirectories},
    staged::StagedChanges,
};

pub struct Repository {
    pub config: Config,
    /// The rules of `core.excludesFile` and `info/exclude`.
    pub excludes: gix_ignore::Search,
    pub user_attributes: Vec<u8>,
    pub info_attributes: Vec<u8>,
    pub head_commit: Option<ObjectId>,
    index: State,
    /// The positions of the index entries, sorted case-insensitively by path.
    case_folded_order: OnceLock<Vec<usize>>,
    head_tree: ObjectId,
    staged_changes: StagedChanges,
    objects_directory: PathBuf,
}

impl Repository {
    pub fn load(root: &Path, user_paths: &UserConfigPaths, dependencies: &mut FileDependencies) -> Option<Self> {
        let directories = GitDirectories::discover(root, dependencies)?;
        let format = RepositoryFormat::read(&directories, dependencies)?;
        let head = Head::read(&format, dependencies)?;
        let config = Config::read(root, &directories, &format, head.branch.as_ref(), user_paths, dependencies)?;
        let mut index =
            read_index(&dependencies.track_path(directories.git_directory.join("index")), format.hash_kind)?;

        // This directory is tracked because `git init` creates it last.
        let objects_directory = dependencies.track_path(directories.common_directory.join("objects"));
        let mut database = ObjectDatabase::open(&objects_directory, format.hash_kind)?;
        let head_tree = match head.commit {
            Some(commit) if config.uses_replace_refs => {
                database.get_commit_tree_id(&head::apply_replace_refs(commit, &format, dependencies))?
            }
            Some(commit) => database.get_commit_tree_id(&commit)?,
            None => ObjectId::empty_tree(format.hash_kind),
        };
        let staged_changes =
            StagedChanges::compare_with_head(&index, head_tree, &mut database, config.detects_renames)?;
        index.remove_tree();

        let mut read =
            |path: Option<PathBuf>| path.and_then(|path| dependencies.read_tracked(path)).unwrap_or_default();
        let info = |name: &str| Some(directories.common_directory.join("info").join(name));
        Some(Self {
            excludes: directory::parse_ignore_rules([read(config.excludes_file.clone()), read(info("exclude"))]),
            user_attributes: read(config.attributes_file.clone()),
            info_attributes: read(info("attributes")),
            config,
            head_commit: head.commit,
            index,
            case_folded_order: OnceLock::new(),
            head_tree,
            staged_changes,
            objects_directory,
        })
    }

    pub fn get_status(&self, directory: &DirectoryContext, file: &Path) -> Option<StatusCode> {
        let name = file.file_name().filter(|name| *name != ".git")?;
        let path = directory.get_git_path(name, &self.config);
        let path = path.as_bstr();
        let get_unstaged_letter = |version, stat, flags| {
            self.get_unstaged_letter(file, version, stat, flags, || directory.get_conversion(path, self))
        };
        let code = match self.find_index_entries(path) {
            [entry] if entry.stage_raw() == 0 => [
                self.staged_changes.get_status_letter(entry.path(&self.index)),
                get_unstaged_letter(entry.into(), entry.stat, entry.flags)?,
            ],
            [] => match self.find_sparse_file(path) {
                Some((version, staged)) => {
                    [staged, get_unstaged_letter(version, Stat::default(), Flags::SKIP_WORKTREE)?]
                }
                None if !self.config.shows_untracked_files || directory.is_path_ignored(path, false, self) => {
                    [self.staged_changes.get_status_letter(path), b' ']
                }
                None => *b"??",
            },
            stages => get_conflict_status(stages),
        };
        (code != *b"  ").then_some(StatusCode(code))
    }

    /// Returns each path that is in conflict and that `is_selected` accepts, with its three stages.
    pub fn list_unmerged_paths(&self, is_selected: impl Fn(&BStr) -> bool) -> Vec<(&BStr, [Option<ConflictStage>; 3])> {
        const MAX_STAGE_BYTES: u64 = 64 << 20;
        let entries: Vec<&Entry> = self.index.entries().iter().filter(|entry| entry.stage_raw() != 0).collect();
        if entries.is_empty() {
            return Vec::new();
        }
        let mut objects = ObjectDatabase::open(&self.objects_directory, self.index.object_hash());
        let mut read_content = |entry: &Entry| {
            let objects = objects.as_mut()?;
            if !FileVersion::from(entry).is_regular() || objects.get_object_size(&entry.id)? > MAX_STAGE_BYTES {
                return None;
            }
            objects.read_blob(&entry.id).map(<[u8]>::to_vec)
        };
        let mut unmerged_paths = Vec::new();
        for file_entries in entries.chunk_by(|a, b| a.path(&self.index) == b.path(&self.index)) {
            let path = file_entries[0].path(&self.index);
            if !is_selected(path) {
                continue;
            }
            let stages = [1, 2, 3].map(|stage| {
                let entry = file_entries.iter().find(|entry| entry.stage_raw() == stage)?;
                Some(ConflictStage { object_id: entry.id.as_bytes().to_vec(), content: read_content(entry) })
            });
            unmerged_paths.push((path, stages));
        }
        unmerged_paths
    }

    pub fn is_tracked(&self, path: &BStr) -> bool {
        !self.find_index_entries(path).is_empty() || self.find_sparse_file(path).is_some()
    }

    pub fn is_submodule(&self, path: &BStr) -> bool {
        self.find_index_entries(path).iter().any(|entry| entry.mode.is_submodule())
    }

    /// Returns the second status letter, which compares `file` with its index entry, or `None` if `file` is missing.
    fn get_unstaged_letter(
        &self,
        file: &Path,
        version: FileVersion,
        recorded: Stat,
        flags: Flags,
        conversion: impl FnOnce() -> Conversion,
    ) -> Option<u8> {
        let config = &self.config;
        if flags.contains(Flags::ASSUME_VALID) || flags.contains(Flags::SKIP_WORKTREE) && !config.checks_skipped_files {
            return Some(b' ');
        }
        if flags.contains(Flags::INTENT_TO_ADD) {
            return Some(b'A');
        }
        // With `core.symlinks` off, git checks out a symlink as a file that holds its target.
        if !version.is_regular() && (version.mode != Mode::SYMLINK || config.symlinks) {
            return Some(b'T');
        }
        let metadata = Metadata::from_path_no_follow(file).ok().filter(Metadata::is_file)?;
        let is_executable = version.mode == Mode::FILE_EXECUTABLE;
        if config.file_mode && version.is_regular() && metadata.is_executable() != is_executable {
            return Some(b'M');
        }

        let current = Stat::from_fs(&metadata).unwrap_or_default();
        let options = stat::Options {
            trust_ctime: config.trust_ctime,
            check_stat: config.check_stat,
            // Some writers of the index keep whole seconds only.
            use_nsec: recorded.mtime.nsecs != 0,
            use_stdev: false,
        };
        // Git records a size of zero to force a comparison of the contents.
        let size_is_known = recorded.size != 0 || version.id.is_empty_blob();
        if size_is_known && recorded.matches(&current, options) && !recorded.is_racy(self.index.timestamp(), options) {
            return Some(b' ');
        }
        // As in git, a different size means modified, even if only line endings changed.
        if recorded.size != 0 && recorded.size != current.size {
            return Some(b'M');
        }
        let is_unchanged = match content::matches_blob(file, version.id, conversion()) {
            Ok(Some(is_unchanged)) => is_unchanged,
            Ok(None) => size_is_known && recorded.mtime == current.mtime,
            Err(_) => false,
        };
        Some(if is_unchanged { b' ' } else { b'M' })
    }

    /// Returns the index entries for `path`: at most one, or up to three in a conflict.
    fn find_index_entries(&self, path: &BStr) -> &[Entry] {
        let entries = self.index.entries();
        let find_exact = |path: &BStr| {
            let rest = &entries[entries.partition_point(|entry| entry.path(&self.index) < path)..];
            &rest[..rest.iter().take_while(|entry| entry.path(&self.index) == path).count()]
        };
        let exact_matches = find_exact(path);
        if !exact_matches.is_empty() || self.config.case == Case::Sensitive {
            return exact_matches;
        }
        let get_path = |position: usize| entries[position].path(&self.index);
        let compare =
            |a: &BStr, b: &BStr| a.iter().map(u8::to_ascii_lowercase).cmp(b.iter().map(u8::to_ascii_lowercase));
        let folded = self.case_folded_order.get_or_init(|| {
            let mut order: Vec<usize> = (0..entries.len()).collect();
            order.sort_by(|&a, &b| compare(get_path(a), get_path(b)));
            order
        });
        folded
            .binary_search_by(|&position| compare(get_path(position), path))
            .map_or(&[], |position| find_exact(get_path(folded[position])))
    }

    /// Returns the version and staged letter of `path`, if it is in a directory that a sparse index holds as one entry.
    /// Such a file is seldom on disk, so its trees are read on demand.
    fn find_sparse_file(&self, path: &BStr) -> Option<(FileVersion, u8)> {
        if !self.index.is_sparse() {
            return None;
        }
        let entries = self.index.entries();
        let before = entries[..entries.partition_point(|entry| entry.path(&self.index) < path)].last();
        let directory = before.filter(|entry| entry.mode.is_sparse())?;
        let relative_path = path.strip_prefix(directory.path(&self.index).as_bytes())?;
        let mut objects = ObjectDatabase::open(&self.objects_directory, self.index.object_hash())?;
        let version = objects.find_file(directory.id, relative_path.as_bstr())?;
        Some((version, version.get_status_letter(objects.find_file(self.head_tree, path))))
    }
}

fn read_index(path: &Path, hash: gix_hash::Kind) -> Option<State> {
    if !path.exists() {
        return Some(State::new(hash));
    }
    // As in git, the checksum is skipped, because verifying it costs more than the rest of the load.
    let skip_checksum = true;
    let options = gix_index::decode::Options { thread_limit: Some(1), ..Default::default() };
    path.is_file().then(|| gix_index::File::at(path, hash, skip_checksum, options).ok())?.map(State::from)
}

fn get_conflict_status(stages: &[Entry]) -> [u8; 2] {
    let [base, ours, theirs] = [1, 2, 3].map(|stage| stages.iter().any(|entry| entry.stage_raw() == stage));
    *match (base, ours, theirs) {
        (true, false, false) => b"DD",
        (false, true, false) => b"AU",
        (true, true, false) => b"UD",
        (false, false, true) => b"UA",
        (true, false, true) => b"DU",
        (false, true, true) => b"AA",
        _ => b"UU",
    }
}
