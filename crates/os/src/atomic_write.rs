//! Atomic replacement of quiver's own state files.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::thread;
use std::time::Duration;

use tempfile::TempPath;

const MAX_RENAME_ATTEMPTS: usize = 50;
const RENAME_RETRY_DELAY: Duration = Duration::from_millis(10);

/// Creates or replaces `path` with what `write_content` writes, so that a reader never sees a partial file.
///
/// The content first goes to a private file, `path` with `temp_extension`, which is deleted on failure. That name is
/// not random, so an ownership test can recognize the file that a killed process left, and the next write reuses it.
/// Concurrent writers must hold a lock or use different extensions. For durability, `write_content` syncs the file.
pub fn write_atomically(
    path: &Path,
    temp_extension: &str,
    write_content: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let temp_path = TempPath::try_from_path(path.with_extension(temp_extension))?;
    let mut file = crate::get_private_open_options().write(true).create(true).truncate(true).open(&temp_path)?;
    write_content(&mut file)?;
    drop(file);
    rename_temp_file(temp_path, path)
}

/// Renames the file at `temp_path` to `path`, replacing any file there. On failure, `temp_path` is deleted.
///
/// On Windows the rename fails while a reader or a virus scanner has either file open, so it is retried for 0.5 s.
pub fn rename_temp_file(temp_path: TempPath, path: &Path) -> io::Result<()> {
    match temp_path.persist(path) {
        // `MoveFileEx` cannot replace a file that is open. `fs::rename` can on NTFS, if the reader shares deletion.
        Err(error) if cfg!(windows) => retry_while_in_use(|| fs::rename(&error.path, path)),
        result => Ok(result?),
    }
}

/// Calls `rename` until it does not fail with one of Windows's errors for an open file, or the attempts are used up.
fn retry_while_in_use(mut rename: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    const ERROR_ACCESS_DENIED: i32 = 5;
    const ERROR_SHARING_VIOLATION: i32 = 32;
    for _ in 1..MAX_RENAME_ATTEMPTS {
        match rename() {
            Err(error) if matches!(error.raw_os_error(), Some(ERROR_ACCESS_DENIED | ERROR_SHARING_VIOLATION)) => {
                thread::sleep(RENAME_RETRY_DELAY);
            }
            result => return result,
        }
    }
    rename()
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn rename_is_retried_only_while_the_file_is_in_use() {
        let mut error_codes = vec![5, 32];
        retry_while_in_use(|| error_codes.pop().map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code))))
            .unwrap();
        for (code, expected_count) in [(2, 1), (5, MAX_RENAME_ATTEMPTS)] {
            let mut attempt_count = 0;
            let result = retry_while_in_use(|| {
                attempt_count += 1;
                Err(io::Error::from_raw_os_error(code))
            });
            assert_eq!(result.unwrap_err().raw_os_error(), Some(code));
            assert_eq!(attempt_count, expected_count);
        }
    }

    #[test]
    fn failed_write_keeps_old_content_and_leaves_no_temporary_file() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("state.json");
        fs::write(path.with_extension("tmp"), "left by a killed process").unwrap();
        write_atomically(&path, "tmp", |file| file.write_all(b"old")).unwrap();
        write_atomically(&path, "tmp", |file| file.write_all(b"new").and(Err(io::ErrorKind::StorageFull.into())))
            .unwrap_err();
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(directory.path().read_dir().unwrap().count(), 1);
    }
}
