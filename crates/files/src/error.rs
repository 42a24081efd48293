//! The reasons for which a change is not made.

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fmt, io};

use quiver_os::Interruption;
use quiver_text::Encoding;

use crate::replace::{MAX_FILE_BYTES, MAX_PIECES};
use crate::{AccessError, Journal, Rollback};

/// Why a change was not made. Only [`Error::Unfinished`] can leave files changed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Interrupted(#[from] Interruption),
    /// The pattern is invalid, or the search for matching files failed.
    #[error(transparent)]
    Search(#[from] quiver_search::SearchError),
    /// The replacement refers to a capture group that does not exist.
    #[error("the pattern has no group `{0}`. For a dollar sign write $$, or set literal")]
    UnknownGroup(String),
    /// These files prevent the change. The message names the first three.
    #[error("{}", format_file_errors(.0))]
    Files(Vec<(PathBuf, FileError)>),
    #[error(
        "the files to change, before and after, come to over {} MiB. Change fewer at a time",
        Journal::MAX_CHANGE_BYTES >> 20
    )]
    ChangeTooLarge,
    #[error("another replace or undo of the same files was still running after {} ms. Try again", .0.as_millis())]
    LockTimeout(Duration),
    #[error("there is no such change. It may have been undone already, or have expired")]
    UnknownUndoId,
    #[error("cannot read {}: {error}", .path.display())]
    ReadRecord { path: PathBuf, error: io::Error },
    #[error("cannot record the originals in {}: {error}", .directory.display())]
    WriteRecord { directory: PathBuf, error: io::Error },
    /// The change failed with `cause`, and `rollback` could not restore everything.
    #[error("{cause}. {rollback}")]
    Unfinished { cause: Box<Error>, rollback: Box<Rollback> },
}

/// Why one file cannot be changed. Each message follows the file's path, which is its subject.
#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Io(io::Error),
    #[error(transparent)]
    Access(#[from] AccessError),
    #[error("it has several hard links, and the others would keep the old text")]
    HardLinked,
    #[error("it is read-only")]
    ReadOnly,
    #[error("the file changed while the replacement was being made. Try again")]
    ConcurrentWrite,
    #[error("it has been edited or removed since")]
    EditedSinceChange,
    #[error("it is binary. If it is text after all, set encoding")]
    Binary,
    #[error("it is {0}{advice}", advice = .0.get_advice().map(|advice| format!(". {advice}")).unwrap_or_default())]
    UnsupportedFormat(quiver_text::BinaryKind),
    #[error("it is over the limit of {} MiB. Exclude it", MAX_FILE_BYTES >> 20)]
    TooLarge,
    #[error("it would grow past the limit of {} MiB. Shorten the replacement", MAX_FILE_BYTES >> 20)]
    ResultTooLarge,
    #[error(
        "{match_count} matches x {part_count} parts in `replacement` is over {MAX_PIECES}, the per-file limit. \
         Narrow the pattern"
    )]
    TooManyPieces { match_count: u64, part_count: usize },
    #[error(transparent)]
    Matcher(#[from] grep_matcher::NoError),
    #[error("a match ends inside a character")]
    SplitCharacter,
    #[error("{} cannot be edited in place", .0.name())]
    UnsupportedEncoding(&'static Encoding),
    #[error("its encoding was detected as {} with low confidence. Set encoding", .0.name())]
    UncertainEncoding(&'static Encoding),
    #[error("it is in {}, which has no `{character}`", .encoding.name())]
    Unencodable { encoding: &'static Encoding, character: char },
}

impl Error {
    pub(crate) fn from_path(path: &Path, error: impl Into<FileError>) -> Error {
        Error::Files(vec![(path.to_owned(), error.into())])
    }
}

impl From<io::Error> for FileError {
    /// Unwraps a `FileError` that a function returning [`io::Result`] has wrapped.
    fn from(error: io::Error) -> FileError {
        error.downcast().unwrap_or_else(FileError::Io)
    }
}

fn format_file_errors(files: &[(PathBuf, FileError)]) -> impl fmt::Display {
    let messages = files.iter().take(3).map(|(path, error)| format!("{}: {error}", path.display()));
    messages.collect::<Vec<_>>().join("; ")
}
