//! Replacements and their journal, on real files.

mod encodings;
mod faults;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bstr::BString;
use quiver_files::{Error, FileChange, Journal, Replacement, WriteAccess};
use quiver_os::CancellationToken;
use quiver_search::{CandidateFinder, PatternOptions, Root, Scope};
use quiver_text::Encoding;
use quiver_tree::Selection;

/// A directory with a `tree` to change and its `records`.
struct Fixture {
    base_directory: PathBuf,
    _temp_directory: Option<tempfile::TempDir>,
}

impl Fixture {
    fn new() -> Fixture {
        let directory = tempfile::tempdir().unwrap();
        let fixture = Fixture {
            base_directory: quiver_os::canonicalize_path(directory.path()).unwrap(),
            _temp_directory: Some(directory),
        };
        fs::create_dir(fixture.get_tree_path()).unwrap();
        fixture
    }

    fn get_tree_path(&self) -> PathBuf {
        self.base_directory.join("tree")
    }

    fn write_file(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.get_tree_path().join(path).parent().unwrap()).unwrap();
        fs::write(self.get_tree_path().join(path), bytes).unwrap();
    }

    fn create_journal(&self) -> Journal<'static> {
        Journal {
            directory: self.base_directory.join("records"),
            access: WriteAccess::WithinRoot(self.get_tree_path()),
            is_cancelled: &|| false,
        }
    }

    fn plan_changes(
        &self,
        path: &str,
        pattern: &str,
        replacement: &str,
        encoding: Option<&'static Encoding>,
    ) -> Result<Vec<FileChange>, Error> {
        let scope = Scope::new(&Root::new(&self.get_tree_path())?, Path::new(path))?;
        let replacement =
            Replacement::new(pattern, replacement, PatternOptions::default(), scope, Selection::default(), encoding)?;
        let plan = replacement.build_plan(&CandidateFinder::new(None), 1000, &CancellationToken::default())?;
        Ok(plan.files.into_iter().map(|(_, edited)| edited.change).collect())
    }

    /// Reads every file of the tree, including temporary files.
    fn read_files(&self) -> BTreeMap<String, BString> {
        let mut files = BTreeMap::new();
        let mut directories = vec![self.get_tree_path()];
        while let Some(directory) = directories.pop() {
            for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
                let name = path.strip_prefix(self.get_tree_path()).unwrap().to_str().unwrap().replace('\\', "/");
                if path.is_dir() {
                    directories.push(path)
                } else {
                    _ = files.insert(name, fs::read(path).unwrap().into())
                }
            }
        }
        files
    }

    fn count_records(&self) -> usize {
        let entries = fs::read_dir(self.create_journal().directory).into_iter().flatten();
        entries.filter(|entry| entry.as_ref().unwrap().path().extension().unwrap() != "lock").count()
    }

    /// Recovers the interrupted changes under `root`, and returns the notes about them.
    fn recover_changes(&self, root: &Path) -> Vec<String> {
        let recoveries = self.create_journal().recover_interrupted_changes(root, root);
        recoveries.iter().filter(|recovery| recovery.should_report()).map(ToString::to_string).collect()
    }
}

fn commit_changes(journal: &Journal<'_>, changes: &[FileChange]) -> Result<String, Error> {
    journal.commit_changes(&Vec::from_iter(changes))
}

#[cfg(target_os = "linux")]
#[test]
fn replace_preserves_extended_attributes_and_non_unicode_name() {
    let fixture = Fixture::new();
    let path = fixture.get_tree_path().join(<std::ffi::OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(b"caf\xe9"));
    fs::write(&path, "old").unwrap();
    // Not every filesystem supports extended attributes.
    let label = xattr::set(&path, "user.label", b"kept").ok().map(|()| b"kept".to_vec());
    let read_state = || (fs::read_to_string(&path).unwrap(), xattr::get(&path, "user.label").ok().flatten());
    let id =
        commit_changes(&fixture.create_journal(), &fixture.plan_changes(".", "old", "new", None).unwrap()).unwrap();
    assert_eq!(read_state(), ("new".into(), label.clone()));
    fixture.create_journal().undo_change(&id).unwrap();
    assert_eq!(read_state(), ("old".into(), label));
}
