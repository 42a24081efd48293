//! Resolves the paths of a search: where it starts, how results are displayed and which workspace is indexed.

use std::env;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use bstr::BString;
use quiver_os::canonicalize_path;
use quiver_tree::{FileFilter, Selection, to_tree_path};

use crate::path_lookup::resolve_equivalent_names;
use crate::{PathErrorReason, SearchError};

/// The base directory of relative paths.
#[derive(Clone, Debug)]
pub struct Root(PathBuf);

impl Root {
    pub fn new(path: &Path) -> Result<Root, SearchError> {
        let canonical_path = canonicalize_path(path).map_err(|error| SearchError::from_path_error(path, error))?;
        if !canonical_path.is_dir() {
            return Err(SearchError::Path { path: path.display().to_string(), reason: PathErrorReason::NotDirectory });
        }
        Ok(Root(canonical_path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Returns whether this is the home directory, one of its ancestors or a filesystem root, none of which is a project.
    pub fn is_home_or_ancestor(&self) -> bool {
        is_home_or_ancestor(&self.0)
    }

    /// Returns the directory to index for this root: the enclosing repository, or else the root if it is indexable.
    pub fn find_workspace(&self) -> Option<&Path> {
        find_repository_root(&self.0).or(Some(self.path()).filter(|root| is_indexable(root)))
    }

    /// Resolves `path` against the root. A leading `~` is the home directory unless the root has an entry of that name.
    ///
    /// A name that does not exist becomes the only entry that is equivalent to it, such as its other normal form.
    pub fn to_absolute_path(&self, path: &Path) -> PathBuf {
        if let Ok(relative_path) = path.strip_prefix("~")
            && !self.0.join("~").exists()
            && let Some(home_directory) = env::home_dir()
        {
            return resolve_equivalent_names(home_directory.join(relative_path).components().collect());
        }
        resolve_equivalent_names(self.0.join(path).components().collect())
    }

    /// Returns `path` for display. A path under the root becomes relative, with `/` as its separator.
    pub fn to_display_path(&self, path: &Path) -> BString {
        to_tree_path(&self.0, path).unwrap_or_else(|| path.as_os_str().as_encoded_bytes().to_vec()).into()
    }

    /// Returns [`Self::to_display_path`] as text that a path argument accepts, even if `path` is not UTF-8.
    pub fn format_display_path(&self, path: &Path) -> String {
        quiver_tree::format_path(&self.to_display_path(path)).into_owned()
    }
}

/// A file or directory to search.
#[derive(Clone, Debug)]
pub struct Scope {
    /// The canonical path, with symbolic links resolved.
    pub(crate) path: PathBuf,
    pub(crate) is_file: bool,
    pub(crate) workspace: Option<PathBuf>,
    /// The prefix of every result's display path: a file's whole path, or a directory's path and a separator.
    pub(crate) display_prefix: BString,
    glob_anchor: String,
    /// Whether ignored files are searched in this scope regardless of the selection.
    includes_ignored: bool,
    /// The content, if the scope is in-memory text instead of a path on disk.
    pub(crate) text: Option<Arc<str>>,
}

impl Scope {
    /// Resolves `input_path`, which must be a regular file or a directory, against `root`.
    pub fn new(root: &Root, input_path: &Path) -> Result<Scope, SearchError> {
        let absolute_path = root.to_absolute_path(input_path);
        let metadata = absolute_path.metadata().map_err(|error| SearchError::from_path_error(input_path, error))?;
        if !metadata.is_file() && !metadata.is_dir() {
            return Err(SearchError::Path {
                path: input_path.display().to_string(),
                reason: PathErrorReason::SpecialFile,
            });
        }
        let path = if absolute_path == root.0 { Ok(absolute_path.clone()) } else { canonicalize_path(&absolute_path) };
        let path = path.map_err(|error| SearchError::from_path_error(input_path, error))?;

        // A path through a symbolic link is displayed unresolved, unless it contains `..` or enters the root from outside.
        let is_direct = !absolute_path.components().any(|component| component == Component::ParentDir);
        let display_path = if is_direct && (absolute_path.starts_with(&root.0) || !path.starts_with(&root.0)) {
            &absolute_path
        } else {
            &path
        };
        let display_prefix = if metadata.is_file() {
            root.to_display_path(display_path)
        } else {
            append_separator(root.to_display_path(display_path))
        };
        let glob_anchor = if display_path.starts_with(&root.0) { display_prefix.to_string() } else { String::new() };
        // Searching a single file does not start an index.
        let workspace = if metadata.is_dir() {
            let root_workspace = root.find_workspace().filter(|workspace| path.starts_with(workspace));
            root_workspace.or_else(|| find_repository_root(&path)).map(Path::to_owned)
        } else {
            None
        };
        Ok(Scope {
            path,
            is_file: metadata.is_file(),
            workspace,
            display_prefix,
            glob_anchor,
            includes_ignored: false,
            text: None,
        })
    }

    /// Creates a scope that searches `text` as a file called `name`.
    pub fn from_text(name: &str, text: String) -> Scope {
        Scope {
            path: PathBuf::new(),
            is_file: true,
            workspace: None,
            display_prefix: name.into(),
            glob_anchor: String::new(),
            includes_ignored: false,
            text: Some(text.into()),
        }
    }

    /// Makes display paths start with `prefix` verbatim, as ripgrep does with a path operand.
    pub fn with_display_prefix(self, prefix: &Path) -> Scope {
        let prefix = BString::from(prefix.as_os_str().as_encoded_bytes());
        Scope { display_prefix: if self.is_file { prefix } else { append_separator(prefix) }, ..self }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns whether this is text that is not on disk, such as the content of a URL.
    pub fn is_text(&self) -> bool {
        self.text.is_some()
    }

    /// Includes ignored files if every entry of this directory is ignored, as in `.venv`, and returns whether it did.
    /// Naming such a directory is equivalent to naming an ignored one. This never applies to `root` or its ancestors.
    pub(crate) fn include_ignored_contents(&mut self, root: &Root) -> bool {
        self.includes_ignored =
            !self.is_file && !root.0.starts_with(&self.path) && quiver_tree::are_all_entries_ignored(&self.path);
        self.includes_ignored
    }

    /// Returns whether this is a file on disk that the globs or types of `selection` reject. Globs start at the root.
    /// A symbolic link is matched by its own name.
    pub fn is_rejected_file(&self, selection: &Selection) -> Result<bool, SearchError> {
        if !self.is_file || self.is_text() {
            return Ok(false);
        }
        let separator = self.display_prefix.iter().rposition(|&byte| std::path::is_separator(byte.into()));
        let (directory, name) = self.display_prefix.split_at(separator.map_or(0, |index| index + 1));
        Ok(!FileFilter::new(selection)?.selects_named_file(directory, name))
    }

    /// Returns `selection` with its globs anchored at this scope.
    pub(crate) fn anchor_selection(&self, selection: &Selection) -> Selection {
        let include_ignored = selection.include_ignored || self.includes_ignored;
        Selection { anchor: self.glob_anchor.clone(), include_ignored, ..selection.clone() }
    }
}

fn append_separator(mut directory: BString) -> BString {
    if directory.last().is_some_and(|&last| !std::path::is_separator(last.into())) {
        directory.push(b'/');
    }
    directory
}

fn find_repository_root(path: &Path) -> Option<&Path> {
    quiver_git::find_work_tree_root(path).filter(|work_tree_root| is_indexable(work_tree_root))
}

/// Returns whether `directory` may be indexed. Kernel pseudo-files change without a change of their fingerprints.
fn is_indexable(directory: &Path) -> bool {
    !is_home_or_ancestor(directory)
        && !directory.starts_with("/proc")
        && !directory.starts_with("/sys")
        && directory != Path::new("/dev")
}

fn is_home_or_ancestor(directory: &Path) -> bool {
    directory.parent().is_none()
        || env::home_dir()
            .and_then(|home_directory| canonicalize_path(&home_directory).ok())
            .is_some_and(|home_directory| home_directory.starts_with(directory))
}
