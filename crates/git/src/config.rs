//! Reads the git settings that affect a file's status.

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
};

use bstr::{BStr, BString, ByteSlice};
use gix_config::{
    File, Source,
    file::{Metadata, includes, init},
    path::interpolate,
};
use gix_glob::pattern::Case;
use gix_ref::FullName;

use crate::{
    remotes::{self, Remote},
    repository_files::{FileDependencies, GitDirectories},
};

/// The locations of the system and user git configuration.
pub struct UserConfigPaths {
    /// The files in order of increasing precedence.
    config_files: Vec<(Source, PathBuf)>,
    home_directory: Option<PathBuf>,
    /// The directory that holds the default `ignore` and `attributes` files.
    xdg_directory: Option<PathBuf>,
}

impl UserConfigPaths {
    /// Locates the files as git does, reading the environment from `get_variable`.
    pub fn locate(get_variable: &dyn Fn(&str) -> Option<OsString>) -> Self {
        let get_path = |name: &str| get_variable(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let home_directory = get_path("HOME").or_else(env::home_dir);
        let xdg_directory = get_path("XDG_CONFIG_HOME")
            .or_else(|| Some(home_directory.as_ref()?.join(".config")))
            .map(|xdg_directory| xdg_directory.join("git"));
        let mut config_files = Vec::new();
        if !get_variable("GIT_CONFIG_NOSYSTEM")
            .is_some_and(|value| gix_config::Boolean::try_from(value).is_ok_and(|flag| flag.0))
        {
            let system = get_path("GIT_CONFIG_SYSTEM").or_else(|| find_system_config(&get_variable("PATH")?));
            config_files.extend(system.map(|path| (Source::System, path)));
        }
        if let Some(global) = get_variable("GIT_CONFIG_GLOBAL") {
            config_files.push((Source::User, global.into()));
        } else {
            config_files
                .extend(xdg_directory.as_ref().map(|xdg_directory| (Source::Git, xdg_directory.join("config"))));
            config_files.extend(
                home_directory.as_ref().map(|home_directory| (Source::User, home_directory.join(".gitconfig"))),
            );
        }
        Self { config_files, home_directory, xdg_directory }
    }
}

/// Returns the system config, in which Git for Windows enables `core.autocrlf`. gix would run git to find it. Its `etc`
/// directory is one or two levels above git's, for `/usr/bin`, Homebrew, `Git\cmd` and `Git\mingw64\bin` alike.
fn find_system_config(search_path: &OsString) -> Option<PathBuf> {
    let program = format!("git{}", env::consts::EXE_SUFFIX);
    let git = quiver_os::find_executable(&program, env::split_paths(search_path))?;
    git.ancestors().skip(2).take(2).map(|prefix| prefix.join("etc").join("gitconfig")).find(|path| path.is_file())
}

/// The storage format of a repository, which only its own config file defines.
pub struct RepositoryFormat {
    pub hash_kind: gix_hash::Kind,
    pub uses_reftable: bool,
    /// The directories that hold refs. `extensions.refStorage` can move them out of the git directory.
    pub ref_directories: GitDirectories,
    uses_worktree_config: bool,
}

impl RepositoryFormat {
    pub fn read(directories: &GitDirectories, dependencies: &mut FileDependencies) -> Option<Self> {
        let mut bytes = dependencies.read_tracked(directories.common_directory.join("config")).unwrap_or_default();
        let file = File::from_bytes_owned(&mut bytes, Metadata::from(Source::Local), Default::default()).ok()?;
        let hash_kind = match file.string("extensions.objectFormat") {
            Some(name) => str::from_utf8(&name).ok()?.parse().ok()?,
            None => gix_hash::Kind::Sha1,
        };
        let ref_storage = file.string("extensions.refStorage").unwrap_or_default();
        let (ref_format, ref_directories) = match ref_storage.split_once_str("://") {
            Some((name, path)) => (name, directories.relocate(path.to_path().ok()?)),
            None => (ref_storage.as_bytes(), directories.clone()),
        };
        Some(Self {
            hash_kind,
            uses_reftable: ref_format == b"reftable",
            ref_directories,
            uses_worktree_config: get_boolean(&file, "extensions.worktreeConfig").unwrap_or(false),
        })
    }
}

pub struct Config {
    pub file_mode: bool,
    pub symlinks: bool,
    pub case: Case,
    pub precompose_unicode: bool,
    pub auto_crlf: bool,
    pub trust_ctime: bool,
    pub check_stat: bool,
    pub detects_renames: bool,
    /// Whether git clears the skip-worktree bit of a file that exists on disk, as it does in a sparse checkout.
    pub checks_skipped_files: bool,
    pub excludes_file: Option<PathBuf>,
    pub attributes_file: Option<PathBuf>,
    pub shows_untracked_files: bool,
    pub uses_replace_refs: bool,
    pub remotes: Vec<Remote>,
    /// The names of the filters that define a `clean` or `process` command.
    clean_filters: Vec<BString>,
}

impl Config {
    /// Reads the merged config for the work tree at `root`. Returns `None` if it is invalid or the repository is bare.
    pub fn read(
        root: &Path,
        directories: &GitDirectories,
        format: &RepositoryFormat,
        branch: Option<&FullName>,
        user_paths: &UserConfigPaths,
        dependencies: &mut FileDependencies,
    ) -> Option<Self> {
        let mut paths = user_paths.config_files.clone();
        paths.push((Source::Local, directories.common_directory.join("config")));
        if format.uses_worktree_config {
            paths.push((Source::Worktree, directories.git_directory.join("config.worktree")));
        }
        paths.retain(|(_, path)| dependencies.track_path(path.clone()).is_file());

        let context = interpolate::Context { home_dir: user_paths.home_directory.as_deref(), ..Default::default() };
        let conditions = includes::conditional::Context {
            git_dir: Some(&directories.git_directory),
            current_dir: None,
            branch_name: branch.map(FullName::as_ref),
            hostname: Some(&includes::conditional::hostname),
        };
        let options = init::Options {
            includes: includes::Options::follow(context, conditions),
            lossy: true,
            ignore_io_errors: true,
        };
        let files = paths.into_iter().map(|(source, path)| Metadata::from(source).at(path));
        let file = File::from_paths_metadata(files, options).ok()?.unwrap_or_default();
        for included in file.sections().filter_map(|section| section.meta().path.clone()) {
            dependencies.track_path(included);
        }

        let get_flag = |key: &str| get_boolean(&file, key);
        let has_value = |key: &str, expected: &str| {
            file.string(key).is_some_and(|value| value.eq_ignore_ascii_case(expected.as_bytes()))
        };
        let get_rules_path = |key: &str, default: &str| match file.path(key) {
            Some(path) => Some(root.join(path.interpolate(context).ok()?)),
            None => Some(user_paths.xdg_directory.as_ref()?.join(default)),
        };
        if get_flag("core.bare") == Some(true) && directories.git_directory == directories.common_directory {
            return None;
        }
        let filters = file.sections_by_name("filter").into_iter().flatten();
        Some(Self {
            remotes: remotes::read_remotes(&file),
            shows_untracked_files: get_flag("status.showUntrackedFiles").unwrap_or(true),
            uses_replace_refs: get_flag("core.useReplaceRefs").unwrap_or(true),
            file_mode: cfg!(unix) && get_flag("core.fileMode").unwrap_or(true),
            symlinks: get_flag("core.symlinks").unwrap_or(true),
            case: if get_flag("core.ignoreCase") == Some(true) { Case::Fold } else { Case::Sensitive },
            precompose_unicode: cfg!(target_os = "macos") && get_flag("core.precomposeUnicode") == Some(true),
            auto_crlf: has_value("core.autocrlf", "input") || get_flag("core.autocrlf") == Some(true),
            trust_ctime: get_flag("core.trustCtime").unwrap_or(true),
            check_stat: !has_value("core.checkStat", "minimal"),
            detects_renames: get_flag("status.renames").or_else(|| get_flag("diff.renames")).unwrap_or(true),
            checks_skipped_files: get_flag("core.sparseCheckout") == Some(true)
                && get_flag("sparse.expectFilesOutsideOfPatterns") != Some(true),
            excludes_file: get_rules_path("core.excludesFile", "ignore"),
            attributes_file: get_rules_path("core.attributesFile", "attributes"),
            clean_filters: filters
                .filter(|filter| filter.value("clean").is_some() || filter.value("process").is_some())
                .filter_map(|filter| filter.header().subsection_name().map(BStr::to_owned))
                .collect(),
        })
    }

    pub fn has_clean_filter(&self, name: &BStr) -> bool {
        self.clean_filters.iter().any(|filter| filter == name)
    }
}

fn get_boolean(file: &File, key: &str) -> Option<bool> {
    file.boolean(key).ok().flatten()
}
