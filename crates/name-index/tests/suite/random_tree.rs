//! Random trees on disk, and random changes to them.

use std::fs::{self, File, FileTimes};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;

use crate::choose_random;

/// The timestamp of 2020-01-01T00:00:00Z. File times are within the following three days.
pub const EPOCH: i64 = 1_577_836_800;
pub const SIZES: [i64; 10] = [0, 0, 1, 7, 1023, 1024, 1025, 2048, 10_240, 10_241];
pub const EXTENSIONS: [&str; 8] = ["txt", "TXT", "rs", "tar.gz", "exe", "Bat", "é", "c"];
#[rustfmt::skip]
const NAME_FRAGMENTS: [&str; 24] = [
    "a", "b", "ab", "A", "src", "Src", "lib", "report", "Reporting", "café", "cafe\u{301}", "CAFÉ", "cafe", "ñ", "Ж", "ж",
    "文件", "報告", "a b", ".a", "-", "_", "12", "!",
];

/// The characters that names may contain.
#[derive(Clone, Copy, PartialEq)]
pub enum Alphabet {
    Ascii,
    Unicode,
}

/// Adds about `count` entries under `root`.
pub fn create_random_tree(rng: &mut Rng, alphabet: Alphabet, root: &Path, count: usize) {
    let mut directories = vec![root.to_owned()];
    for _ in 0..count {
        // The root gets many entries, so that one directory spans blocks.
        let directory = if rng.u8(..3) == 0 { root.to_owned() } else { choose_random(rng, &directories) };
        let path = directory.join(generate_name(rng, alphabet));
        if create_random_entry(rng, &path) {
            directories.push(path);
        }
    }
}

/// Changes `path` or its directory, and returns the paths that differ.
pub fn apply_random_change(rng: &mut Rng, alphabet: Alphabet, path: &Path) -> Vec<PathBuf> {
    let sibling = path.with_file_name(generate_name(rng, alphabet));
    let Ok(metadata) = path.symlink_metadata() else { return Vec::new() };
    let is_sibling_absent = sibling.symlink_metadata().is_err();
    match rng.u8(..4) {
        0 if metadata.is_dir() => fs::remove_dir_all(path).unwrap(),
        0 => fs::remove_file(path).unwrap(),
        1 if is_sibling_absent => fs::rename(path, &sibling).unwrap(),
        2 if metadata.is_file() && !metadata.permissions().readonly() => write_random_file(rng, path),
        _ if create_random_entry(rng, &sibling) => create_random_tree(rng, alphabet, &sibling, 5),
        _ => {}
    }
    vec![path.to_owned(), sibling]
}

fn generate_name(rng: &mut Rng, alphabet: Alphabet) -> String {
    let stem: String = (0..rng.usize(1..4)).map(|_| choose_random(rng, &NAME_FRAGMENTS)).collect();
    let name = if rng.bool() { stem } else { format!("{stem}.{}", choose_random(rng, &EXTENSIONS)) };
    if alphabet == Alphabet::Ascii { name.replace(|c: char| !c.is_ascii(), "x") } else { name }
}

/// Creates a random entry at `path` unless one exists, and returns whether it created a directory.
fn create_random_entry(rng: &mut Rng, path: &Path) -> bool {
    match rng.u8(..16) {
        _ if path.symlink_metadata().is_ok() => {}
        0..3 => return fs::create_dir(path).is_ok(),
        #[cfg(unix)]
        3 => std::os::unix::fs::symlink(choose_random(rng, &["..", "nowhere"]), path).unwrap(),
        _ => write_random_file(rng, path),
    }
    false
}

fn write_random_file(rng: &mut Rng, path: &Path) {
    let file = File::create(path).unwrap();
    file.set_len(if rng.u8(..8) == 0 { rng.u64(..20_000) } else { choose_random(rng, &SIZES) as u64 }).unwrap();
    let mut generate_time = || UNIX_EPOCH + Duration::from_secs(EPOCH as u64 + rng.u64(..72) * 3600 - rng.u64(..2));
    file.set_times(FileTimes::new().set_modified(generate_time()).set_accessed(generate_time())).unwrap();
    #[cfg(unix)]
    if rng.u8(..10) == 0 {
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o444)).unwrap();
    }
}
