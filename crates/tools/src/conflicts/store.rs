//! Stores each worktree's conflict numbers in the state directory, where every process finds them.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use quiver_os::Retention;
use xxhash_rust::xxh3::xxh3_128;

use super::id_registry::{ConflictFingerprint, ConflictIdRegistry};

const LOCK_FILE_NAME: &str = "numbers.lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
/// Only age is limited, because evicting the registry of a merge in progress would restart its numbers.
const RETENTION: Retention = Retention { max_age: Duration::from_hours(90 * 24), ..Retention::UNLIMITED };

/// The directory that holds one [`ConflictIdRegistry`] for each worktree.
pub(super) struct ConflictIdStore {
    pub directory: PathBuf,
}

/// The result of [`ConflictIdStore::assign_numbers`].
pub(super) struct Numbering {
    /// One number for each fingerprint, in the same order.
    pub numbers: Vec<u64>,
    /// The highest number that has been stored for the worktree.
    pub last_number: u64,
    /// Says why some conflicts have a content number instead of a stored one.
    pub note: Option<String>,
}

impl ConflictIdStore {
    /// Returns the number of each conflict in `worktree`, and stores the new ones.
    ///
    /// A number that cannot be stored is never returned, because another process could assign it to another block.
    /// Such a conflict gets its [`ConflictFingerprint::get_content_number`], which every process computes alike.
    pub fn assign_numbers(&self, worktree: &Path, head: &str, fingerprints: &[ConflictFingerprint]) -> Numbering {
        let path = self.get_registry_path(worktree);
        if fingerprints.is_empty() {
            let last_number = load_registry(&path).map_or(0, |registry| registry.last_number);
            return Numbering { numbers: Vec::new(), last_number, note: None };
        }
        let lock = self.acquire_lock();
        let (stored, load_error) = match load_registry(&path) {
            Ok(registry) => (registry, None),
            Err(error) => (ConflictIdRegistry::default(), Some(error)),
        };
        let mut registry = stored.clone();
        let mut numbers = registry.assign_numbers(head, fingerprints);
        let result = match load_error {
            Some(error) => Err(error),
            None if registry == stored => Ok(()),
            None => lock.and_then(|_lock| self.save_registry(&path, &registry)),
        };
        let Err(error) = result else {
            return Numbering { numbers, last_number: registry.last_number, note: None };
        };
        let mut note = None;
        for (number, fingerprint) in numbers.iter_mut().zip(fingerprints) {
            if *number > stored.last_number {
                *number = fingerprint.get_content_number();
                note.get_or_insert_with(|| {
                    let path = path.display();
                    format!("Cannot store numbers in {path}: {error}. A 12-digit number holds until its file changes")
                });
            }
        }
        Numbering { numbers, last_number: stored.last_number, note }
    }

    /// Returns the numbers that are stored for `worktree`, or none if they are unreadable.
    pub fn load_numbers(&self, worktree: &Path) -> ConflictIdRegistry {
        load_registry(&self.get_registry_path(worktree)).unwrap_or_default()
    }

    fn get_registry_path(&self, worktree: &Path) -> PathBuf {
        self.directory.join(format!("{:032x}.json", xxh3_128(worktree.as_os_str().as_encoded_bytes())))
    }

    /// Takes the lock that serializes changes to the registries. Dropping the file releases it.
    fn acquire_lock(&self) -> io::Result<File> {
        quiver_os::create_private_directory(&self.directory)?;
        let file =
            File::options().write(true).create(true).truncate(false).open(self.directory.join(LOCK_FILE_NAME))?;
        if !quiver_os::try_lock_file(&file, LOCK_TIMEOUT)? {
            return Err(io::Error::other(format!("another process holds {LOCK_FILE_NAME}")));
        }
        Ok(file)
    }

    /// Replaces the file at `path` atomically. The caller holds the lock, so the temporary name can be fixed.
    fn save_registry(&self, path: &Path, registry: &ConflictIdRegistry) -> io::Result<()> {
        if !path.exists() {
            let is_lock = |path: &Path| path.ends_with(LOCK_FILE_NAME);
            quiver_os::prune_directory(&self.directory, RETENTION, is_conflict_state_file, is_lock);
        }
        quiver_os::write_atomically(path, "tmp", |file| {
            file.write_all(&serde_json::to_vec(registry)?)?;
            file.sync_all()
        })
    }
}

/// Returns an empty registry if `path` does not exist. A damaged file or another version is an error, and is kept.
fn load_registry(path: &Path) -> io::Result<ConflictIdRegistry> {
    match fs::read(path) {
        Ok(bytes) => match serde_json::from_slice::<ConflictIdRegistry>(&bytes) {
            Ok(registry) if registry.version == ConflictIdRegistry::VERSION => Ok(registry),
            _ => Err(io::Error::other("the file is damaged or has another format version, and can be deleted")),
        },
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(ConflictIdRegistry::default()),
        Err(error) => Err(error),
    }
}

/// Returns whether `path` has the name of a file that quiver creates in the `conflicts` state directory.
pub fn is_conflict_state_file(path: &Path) -> bool {
    let name = quiver_os::get_file_name(path);
    let key = name.strip_suffix(".json").or(name.strip_suffix(".tmp"));
    key.is_some_and(|key| quiver_os::is_hex(key, 32)) || name == LOCK_FILE_NAME && quiver_os::is_empty_file(path)
}
