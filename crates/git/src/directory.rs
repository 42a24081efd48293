//! The state that all files of a directory share: the repository, the ignore rules and the attributes.
//!
//! Each is loaded on first use, so the status of a clean tracked file reads no `.gitignore` or `.gitattributes`.

use std::{
    ffi::OsStr,
    iter,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use bstr::{BStr, BString, ByteSlice};
use gix_attributes::search::{MetadataCollection, Outcome};

use crate::{
    config::{Config, UserConfigPaths},
    content::Conversion,
    repository::Repository,
    repository_files::{self, FileDependencies},
};

/// A directory that contains `.git`, and its lazily loaded repository.
pub struct WorkTree {
    pub root: PathBuf,
    user_config_paths: Arc<UserConfigPaths>,
    /// The dependencies are kept even if loading failed, so that a repair is detected.
    loaded_repository: OnceLock<(Option<Repository>, FileDependencies)>,
}

impl WorkTree {
    pub fn new(root: &Path, user_config_paths: Arc<UserConfigPaths>) -> Self {
        Self { root: root.to_owned(), user_config_paths, loaded_repository: OnceLock::new() }
    }

    pub fn is_stale(&self) -> bool {
        self.loaded_repository.get().is_some_and(|(_, dependencies)| dependencies.has_changed())
    }

    fn get_repository(&self) -> Option<&Repository> {
        let load = || {
            let mut dependencies = FileDependencies::default();
            (Repository::load(&self.root, &self.user_config_paths, &mut dependencies), dependencies)
        };
        self.loaded_repository.get_or_init(load).0.as_ref()
    }
}

/// The git state of one directory. The default value is a directory outside any work tree.
#[derive(Default)]
pub struct DirectoryContext {
    work_tree: Option<Arc<WorkTree>>,
    /// This is `None` at the root of the work tree.
    parent: Option<Arc<DirectoryContext>>,
    path: PathBuf,
    /// The path relative to the root in git's format, with a trailing slash unless it is empty.
    git_prefix: OnceLock<BString>,
    is_excluded: OnceLock<bool>,
    ignore_rules: OnceLock<gix_ignore::Search>,
    attributes: OnceLock<Arc<AttributeRules>>,
}

impl DirectoryContext {
    pub fn from_work_tree(work_tree: Arc<WorkTree>) -> Self {
        Self { path: work_tree.root.clone(), work_tree: Some(work_tree), ..Self::default() }
    }

    pub fn from_parent(parent: Arc<DirectoryContext>, path: &Path) -> Option<Self> {
        if path.ends_with(".git") {
            return None;
        }
        let work_tree = parent.work_tree.clone()?;
        Some(Self { work_tree: Some(work_tree), parent: Some(parent), path: path.to_owned(), ..Self::default() })
    }

    pub fn is_work_tree_root(&self) -> bool {
        self.work_tree.is_some() && self.parent.is_none()
    }

    pub fn is_in_work_tree(&self, work_tree: &Arc<WorkTree>) -> bool {
        self.work_tree.as_ref().is_some_and(|current| Arc::ptr_eq(current, work_tree))
    }

    pub fn get_repository(&self) -> Option<&Repository> {
        self.work_tree.as_ref()?.get_repository()
    }

    /// Returns the index path of the entry `name` in this directory.
    pub fn get_git_path(&self, name: &OsStr, config: &Config) -> BString {
        let prefix = self.get_git_prefix(config).as_slice();
        match name.to_str() {
            Some(name) if config.precompose_unicode => {
                [prefix, gix_utils::str::precompose(name.into()).as_bytes()].concat().into()
            }
            _ => [prefix, name.as_encoded_bytes()].concat().into(),
        }
    }

    fn get_git_prefix(&self, config: &Config) -> &BString {
        self.git_prefix.get_or_init(|| {
            let Some((parent, name)) = self.parent.as_ref().zip(self.path.file_name()) else {
                return BString::default();
            };
            let mut prefix = parent.get_git_path(name, config);
            prefix.push(b'/');
            prefix
        })
    }

    /// Iterates over this directory and its ancestors, up to the root of the work tree.
    fn iter_ancestors(&self) -> impl Iterator<Item = &DirectoryContext> {
        iter::successors(Some(self), |directory| directory.parent.as_deref())
    }

    /// Returns whether git ignores the untracked `path` in this directory.
    pub fn is_path_ignored(&self, path: &BStr, is_directory: bool, repository: &Repository) -> bool {
        if self.is_excluded(repository) {
            return true;
        }
        let config = &repository.config;
        let directory_rules = self
            .iter_ancestors()
            .map(|directory| (directory.get_ignore_rules(), &path[directory.get_git_prefix(config).len()..]));
        directory_rules
            .chain([(&repository.excludes, path)])
            .find_map(|(rules, path)| rules.pattern_matching_relative_path(path, Some(is_directory), config.case))
            .is_some_and(|rule| !rule.pattern.is_negative())
    }

    /// Returns whether git skips this directory, because it is ignored or is a submodule that is not checked out.
    fn is_excluded(&self, repository: &Repository) -> bool {
        *self.is_excluded.get_or_init(|| {
            self.parent.as_ref().is_some_and(|parent| {
                let prefix = self.get_git_prefix(&repository.config);
                let path = prefix[..prefix.len().saturating_sub(1)].as_bstr();
                repository.is_submodule(path) || parent.is_path_ignored(path, true, repository)
            })
        })
    }

    fn get_ignore_rules(&self) -> &gix_ignore::Search {
        self.ignore_rules
            .get_or_init(|| parse_ignore_rules(repository_files::read_rule_file(&self.path.join(".gitignore"))))
    }

    /// Returns the conversion that git would apply to `path` in this directory before storing it.
    pub fn get_conversion(&self, path: &BStr, repository: &Repository) -> Conversion {
        self.with_attribute_states(path, repository, Conversion::ATTRIBUTES, |states| {
            Conversion::from_attributes(states, &repository.config)
        })
    }

    pub fn get_marker_size(&self, path: &BStr, repository: &Repository) -> Option<usize> {
        self.with_attribute_states(path, repository, ["conflict-marker-size"], |[size]| {
            size.as_bstr()?.to_str().ok()?.parse().ok()
        })
    }

    fn with_attribute_states<const N: usize, T>(
        &self,
        path: &BStr,
        repository: &Repository,
        attribute_names: [&str; N],
        consume: impl FnOnce([gix_attributes::StateRef<'_>; N]) -> T,
    ) -> T {
        let AttributeRules { rules, names, .. } = &**self.get_attributes(repository);
        let mut outcome = Outcome::default();
        outcome.initialize_with_selection(names, attribute_names);
        rules.pattern_matching_relative_path(path, repository.config.case, Some(false), &mut outcome);
        let mut states = attribute_names.map(|_| gix_attributes::StateRef::Unspecified);
        for (state, attribute_match) in states.iter_mut().zip(outcome.iter_selected()) {
            *state = attribute_match.assignment.state;
        }
        consume(states)
    }

    fn get_attributes(&self, repository: &Repository) -> &Arc<AttributeRules> {
        self.attributes.get_or_init(|| {
            let rule_file = repository_files::read_rule_file(&self.path.join(".gitattributes"));
            let mut attributes = match &self.parent {
                Some(parent) if rule_file.is_none() => return parent.get_attributes(repository).clone(),
                Some(parent) => {
                    // `info/attributes` has the highest precedence, so it is removed here and appended again below.
                    let mut inherited = AttributeRules::clone(parent.get_attributes(repository));
                    inherited.rules.pop_pattern_list();
                    inherited
                }
                None => {
                    let mut global = AttributeRules::default();
                    global.add_rules(b"[attr]binary -diff -merge -text", b"");
                    global.add_rules(&repository.user_attributes, b"");
                    global
                }
            };
            attributes.add_rules(&rule_file.unwrap_or_default(), self.get_git_prefix(&repository.config));
            attributes.add_rules(&repository.info_attributes, b"");
            Arc::new(attributes)
        })
    }
}

/// Parses the ignore `files`, which are in order of increasing precedence.
pub fn parse_ignore_rules(files: impl IntoIterator<Item = Vec<u8>>) -> gix_ignore::Search {
    let parse_list = |bytes: Vec<u8>| {
        gix_glob::search::pattern::List::from_bytes(&bytes, PathBuf::new(), None, Default::default()).ok()
    };
    gix_ignore::Search { patterns: files.into_iter().filter_map(parse_list).collect() }
}

#[derive(Clone, Default)]
struct AttributeRules {
    rules: gix_attributes::Search,
    names: MetadataCollection,
}

impl AttributeRules {
    /// Adds the rules in `bytes` for paths under `prefix`, above the existing rules. Only the root may define macros.
    fn add_rules(&mut self, bytes: &[u8], prefix: &[u8]) {
        let source = prefix.to_path_lossy().join(".gitattributes");
        // It fails only for a source that is not below the root, and every relative path is below the empty one.
        let parser = gix_attributes::search::Attributes;
        if let Ok(parse_list) = gix_glob::search::pattern::List::from_bytes(bytes, source, Some(Path::new("")), parser)
        {
            self.rules.add_pattern_list(parse_list, &mut self.names, prefix.is_empty());
        }
    }
}
