//! One file that a change replaces, and the temporary file beside it.

use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use cap_std::fs::{Dir, OpenOptions};

use super::Journal;
use crate::access::AccessChecker;
use crate::platform::{self, ReplaceMethod};

/// How long another program may keep a file open for writing before quiver stops waiting for it.
const WRITER_TIMEOUT: Duration = Duration::from_millis(500);

pub(super) struct TargetFile<'a> {
    directory: Dir,
    pub path: &'a Path,
    /// Its name derives from the id of the change, so that recovery can find it.
    pub temp_path: PathBuf,
}

/// A version of `path` that another program wrote during a change, and that could not be merged into the file.
#[derive(Debug)]
pub struct PreservedVersion {
    path: PathBuf,
    copy_path: PathBuf,
}

impl fmt::Display for PreservedVersion {
    fn fmt(&self, output: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = self.path.display();
        write!(output, "Another program's concurrent version of {path} is kept as {}", self.copy_path.display())
    }
}

impl<'a> TargetFile<'a> {
    pub fn open(checker: &AccessChecker<'_>, id: &str, path: &'a Path) -> io::Result<TargetFile<'a>> {
        let name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let temp_name = quiver_tree::format_temp_file_name(id, xxhash_rust::xxh3::xxh3_64(name));
        Ok(TargetFile {
            directory: checker.open_parent_directory(path)?,
            path,
            temp_path: path.with_file_name(temp_name),
        })
    }

    /// Writes and syncs the temporary file, with the attributes of the file at `path`.
    pub fn write_temp_file(&self, content: &[u8]) -> io::Result<()> {
        let (original, metadata) = quiver_os::open_file(self.path)?;
        let mut temp_file = platform::create_temp_file(&self.directory, &self.temp_path, &original, self.path)?;
        temp_file.write_all(content)?;
        platform::copy_attributes(&original, &metadata, &temp_file)?;
        temp_file.sync_all()
    }

    /// Moves the temporary file to `path`. `current` is the file that is there now.
    pub fn swap_in_temp_file(&self, current: File) -> io::Result<ReplaceMethod> {
        platform::replace_file(&self.directory, &self.temp_path, self.path, current)
    }

    /// Succeeds if there is no temporary file.
    pub fn remove_temp_file(&self) -> io::Result<()> {
        match platform::remove_file(&self.directory, &self.temp_path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Renames the temporary file, which holds another program's data, to a name that quiver never deletes.
    pub fn preserve_temp_file(&self) -> io::Result<PreservedVersion> {
        let copy_path = self.path.with_file_name(format!(".quiver-kept-{}", quiver_os::generate_hex_id()));
        platform::rename_file(&self.directory, &self.temp_path, &copy_path)?;
        Ok(PreservedVersion { path: self.path.to_owned(), copy_path })
    }

    pub fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let name = self.path.file_name().unwrap_or_default();
        let mut file = self.directory.open_with(name, OpenOptions::new().append(true))?;
        file.write_all(bytes)?;
        file.sync_data()
    }
}

/// Opens `path` once no program has it open for writing, whose later writes a replacement would lose.
pub(super) fn open_without_writers(path: &Path) -> io::Result<File> {
    let started_at = Instant::now();
    loop {
        if let Some(file) = platform::try_open_without_writers(path)? {
            return Ok(file);
        }
        if started_at.elapsed() > WRITER_TIMEOUT {
            return Err(io::Error::new(io::ErrorKind::ResourceBusy, "another program has the file open for writing"));
        }
        thread::sleep(Duration::from_millis(1));
    }
}

/// Reads all of `file`, which must be within the size limit of a change.
pub(super) fn read_content(file: &File) -> io::Result<(Vec<u8>, Metadata)> {
    let metadata = file.metadata()?;
    if metadata.len() > Journal::MAX_CHANGE_BYTES {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut content = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(Journal::MAX_CHANGE_BYTES).read_to_end(&mut content)?;
    Ok((content, metadata))
}
