//! The reasons for which a `conflict://` URL cannot be read or resolved.

use std::path::PathBuf;

/// An error about a `conflict://` URL. Each message is one line.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ConflictError {
    #[error("the forms are conflict://, conflict://N, and conflict://N/ours, /theirs or /base")]
    InvalidUrl,
    #[error("{} is not in a git repository", .0.display())]
    NotInRepository(PathBuf),
    #[error("the git repository at {} cannot be read", .0.display())]
    UnreadableRepository(PathBuf),
    /// The repository has no conflict blocks. The note, if any, says why git still reports unmerged files.
    #[error("{}", .note.as_deref().unwrap_or("the repository has no conflicts"))]
    NoConflicts { note: Option<String> },
    #[error("there is no conflict {0}. Read conflict:// for the list")]
    UnknownNumber(u64),
    #[error(
        "conflict {0} has been resolved or edited since it was numbered, or its merge has ended. \
         Read conflict:// for those that are left"
    )]
    StaleNumber(u64),
    #[error("several blocks have the text of conflict {0}. Edit the file instead")]
    DuplicateBlocks(u64),
    #[error("more than one line of conflict {0} could be its separator. Use the whole block")]
    AmbiguousSeparator(u64),
    #[error("conflict {0} has no base: git's index has no earlier version of its file as text")]
    MissingBase(u64),
    #[error(
        "the base of conflict {0} also covers changed lines next to the block, so it cannot replace the block alone. \
         Read conflict://{0}/base, and give the text"
    )]
    InexactBase(u64),
    #[error("that side has no such file: it was {conflict_kind}")]
    MissingSide { conflict_kind: String },
    #[error("that side is not text, or is over 64 MiB")]
    BinarySide,
}
