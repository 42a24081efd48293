//! Selects the executable from which a long-lived process is started.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

use parking_lot::Mutex;

use crate::{FileStat, Retention, get_file_name, is_hex};

/// The name of the directory that holds the copies.
pub const EXECUTABLE_COPY_DIRECTORY: &str = "quiver-bin";

/// Returns a path that runs this executable. On Linux it works even after an upgrade has replaced or deleted the file.
pub fn get_current_executable() -> io::Result<PathBuf> {
    let path = env::current_exe()?;
    Ok(if cfg!(target_os = "linux") && !path.exists() { "/proc/self/exe".into() } else { path })
}

/// Returns the path from which to start `program` as a service or a job supervisor.
///
/// Windows cannot replace a running executable, so there the result is a copy under `directory`.
pub fn get_stable_executable(program: &Path, directory: &Path) -> io::Result<PathBuf> {
    if cfg!(windows) {
        return ensure_versioned_copy(program, &directory.join(EXECUTABLE_COPY_DIRECTORY));
    }
    if program.exists() { Ok(program.to_owned()) } else { get_current_executable() }
}

fn ensure_versioned_copy(program: &Path, directory: &Path) -> io::Result<PathBuf> {
    if program.starts_with(directory) {
        return Ok(program.to_owned());
    }
    let fingerprint = FileStat::from_metadata(&program.metadata()?).compute_fingerprint().0;
    let copy = directory.join(format!("quiver-{}-{fingerprint:016x}.exe", env!("CARGO_PKG_VERSION")));
    // The threads of a process share the name of the temporary file.
    static COPY_LOCK: Mutex<()> = Mutex::new(());
    let _guard = COPY_LOCK.lock();
    if !copy.exists() {
        crate::create_private_directory(directory)?;
        // A copy that is running cannot be deleted, and a recent temporary file is another process's.
        crate::prune_directory(
            directory,
            Retention { max_count: 0, ..Retention::UNLIMITED },
            is_executable_copy,
            is_recently_created,
        );
        let temp_extension = format!("{}.draft", std::process::id());
        let mut source = fs::File::open(program)?;
        let result = crate::write_atomically(&copy, &temp_extension, |file| io::copy(&mut source, file).map(drop));
        // Another process may have created and started the same copy meanwhile.
        if !copy.exists() {
            result?;
        }
    }
    Ok(copy)
}

/// Returns true unless `path` was created over an hour ago. A copy's mtime may be that of its original.
fn is_recently_created(path: &Path) -> bool {
    let created = path.metadata().and_then(|metadata| metadata.created());
    !created.is_ok_and(|created| created.elapsed().is_ok_and(|age| age.as_secs() > 3600))
}

/// Returns whether `path` is a copy of the program, `quiver-VERSION-FINGERPRINT.exe`, or the temporary file of one.
pub fn is_executable_copy(path: &Path) -> bool {
    let parts = get_file_name(path).strip_prefix("quiver-").and_then(|name| name.rsplit_once('-')?.1.split_once('.'));
    let Some((fingerprint, extension)) = parts else { return false };
    let is_temporary = extension.strip_suffix(".draft").is_some_and(|process_id| process_id.parse::<u32>().is_ok());
    is_hex(fingerprint, 16) && (extension == "exe" || is_temporary) && path.is_file()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn executable_copy_name_requires_fingerprint() {
        let directory = tempfile::tempdir().unwrap();
        for (name, expected) in [
            ("quiver-0.1.0-0123456789abcdef.exe", true),
            ("quiver-0.2.0-rc.1-0123456789abcdef.4242.draft", true),
            ("quiver-0.1.0-0123456789abcdef.exe.bak", false),
            ("quiver-0.1.0-backup.exe", false),
            ("quiver.exe", false),
        ] {
            let path = directory.path().join(name);
            fs::write(&path, "").unwrap();
            assert_eq!(is_executable_copy(&path), expected, "{name}");
        }
    }
}
