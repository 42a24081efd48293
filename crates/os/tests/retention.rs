//! `prune_directory` applies each limit, and deletes only the entries that pass the ownership test.

use std::fs::{self, File};
use std::path::Path;
use std::time::{Duration, SystemTime};

use quiver_os::{Inventory, Retention, get_file_name, prune_directory};

const HOUR: Duration = Duration::from_secs(3600);
const DELETE_ALL: Retention = Retention { max_count: 0, ..Retention::UNLIMITED };

fn is_owned(path: &Path) -> bool {
    get_file_name(path).starts_with("own")
}

fn list_names(directory: &Path) -> Vec<String> {
    let entries = directory.read_dir().unwrap();
    let mut names: Vec<String> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn each_limit_deletes_the_oldest_unprotected_entries() {
    for retention in [
        Retention { max_age: HOUR * 3 / 2, ..Retention::UNLIMITED },
        Retention { max_bytes: 29, ..Retention::UNLIMITED },
        Retention { max_count: 2, ..Retention::UNLIMITED },
    ] {
        let directory = tempfile::tempdir().unwrap();
        for (name, age_hours) in [("own1", 1), ("own2", 2), ("own3", 3), ("own4", 4), ("user", 5)] {
            let file = File::create(directory.path().join(name)).unwrap();
            file.set_len(10).unwrap();
            file.set_modified(SystemTime::now() - HOUR * age_hours).unwrap();
        }
        let remaining_bytes = prune_directory(directory.path(), retention, is_owned, |path| path.ends_with("own4"));
        assert_eq!(list_names(directory.path()), ["own1", "own4", "user"], "{retention:?}");
        assert_eq!(remaining_bytes, 20);
    }
}

#[test]
fn foreign_file_in_owned_directory_is_not_deleted() {
    let directory = tempfile::tempdir().unwrap();
    let root = directory.path();
    for path in ["own-a/own", "own-b/own", "own-b/user", "user/own"] {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), "text").unwrap();
    }
    let mut foreign = Inventory::scan(root, is_owned).foreign;
    foreign.sort();
    assert_eq!(foreign, [root.join("own-b/user"), root.join("user")]);

    assert_eq!(prune_directory(root, DELETE_ALL, is_owned, |_| false), 0);
    assert_eq!(list_names(root), ["own-b", "user"]);
    assert_eq!(list_names(&root.join("own-b")), ["user"]);
    assert_eq!(list_names(&root.join("user")), ["own"]);
}

#[cfg(unix)]
#[test]
fn symbolic_link_is_neither_followed_nor_deleted() {
    let directory = tempfile::tempdir().unwrap();
    let target = tempfile::tempdir().unwrap();
    fs::write(target.path().join("own"), "text").unwrap();
    std::os::unix::fs::symlink(target.path(), directory.path().join("own-link")).unwrap();
    prune_directory(directory.path(), DELETE_ALL, is_owned, |_| false);
    assert_eq!(list_names(directory.path()), ["own-link"]);
    assert_eq!(list_names(target.path()), ["own"]);
}
