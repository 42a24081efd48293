//! Reading parts of files, and changing files without losing a byte.
//!
//! [`read_lines`] returns an [`Excerpt`] of a file of any size. A [`Replacement`] plans a [`FileChange`] for each file
//! that it matches. The [`Journal`] applies a list of changes atomically, within a [`WriteAccess`], and undoes them.

mod access;
mod error;
mod hex;
mod journal;
mod lines;
mod platform;
mod replace;

pub use access::{AccessError, WriteAccess};
pub use error::{Error, FileError};
pub use hex::read_hex;
pub use journal::{FileChange, Journal, Recovery, Rollback, UndoRecord, WriteLock, is_journal_file};
pub use lines::{Excerpt, ExcerptLine, LineWindow, read_lines};
pub use replace::{Edit, EditPiece, EditedFile, Replacement, ReplacementPlan, TextFile, is_hidden_below};
