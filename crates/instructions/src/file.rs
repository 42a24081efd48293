//! Describes one instruction file, and reads it if it can be trusted.

use std::fs::Metadata;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::platform;

#[derive(Clone, Debug)]
pub struct InstructionFile {
    pub path: PathBuf,
    /// The path relative to the project root if the file is inside it, else relative to `~`, else absolute.
    pub display_path: String,
    pub layer: Layer,
    /// The number of directories between the working directory and the file.
    pub distance: usize,
    pub size_bytes: u64,
    pub content: Result<String, SkipReason>,
}

impl InstructionFile {
    /// Returns whether the file is skipped only because another file is loaded in its place.
    pub(crate) fn is_duplicate(&self) -> bool {
        matches!(self.content, Err(SkipReason::Duplicate { .. }))
    }
}

/// The scan that found a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layer {
    Cwd,
    Project,
    Parents,
    Global,
    /// The file is below the working directory, in a directory where the agent has read or changed a file.
    Nested,
}

impl Layer {
    /// Returns the value of the public `source` field.
    pub fn as_str(self) -> &'static str {
        match self {
            Layer::Cwd => "cwd",
            Layer::Project => "project",
            Layer::Parents => "parents",
            Layer::Global => "global",
            Layer::Nested => "nested",
        }
    }
}

/// The reason why a file is not loaded. Each message completes "PATH: not loaded, since".
///
/// Sessions store a digest of the message, so a change of wording makes them report the file once more.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SkipReason {
    #[error("{original_path} stands for it")]
    Duplicate { original_path: String },
    #[error("it is a broken link")]
    BrokenLink,
    #[error("it links out of its project, to a file that is not Markdown")]
    UntrustedLinkTarget,
    #[error("another user owns it")]
    ForeignOwner,
    #[error("anyone may write to its directory")]
    WorldWritableDirectory,
    #[error("it cannot be read: {0}")]
    Unreadable(Arc<io::Error>),
    #[error("it is over maxSourceBytes ({max_source_bytes})")]
    TooLarge { max_source_bytes: u64 },
    #[error("it is not text")]
    Binary,
    #[error("it does not fit maxBytes")]
    OverBudget,
}

/// The conditions under which [`read_instruction_file`] loads a file.
pub(crate) struct ReadPolicy<'a> {
    /// A symbolic link may leave this directory only for a Markdown file.
    pub trusted_directory: &'a Path,
    /// This is set for a file above the project, in a directory that the user has not chosen to work in.
    pub checks_ownership: bool,
    pub max_source_bytes: u64,
}

/// Returns the trimmed text of `path` with LF line ends. `link_metadata` is its metadata without following a link.
pub(crate) fn read_instruction_file(
    path: &Path,
    link_metadata: &Metadata,
    policy: &ReadPolicy<'_>,
) -> Result<String, SkipReason> {
    let to_skip_reason = |error| SkipReason::Unreadable(Arc::new(error));
    let target =
        if link_metadata.is_symlink() { resolve_link(path, policy.trusted_directory)? } else { path.to_owned() };
    let (file, metadata) = quiver_os::open_file(&target).map_err(to_skip_reason)?;
    if policy.checks_ownership {
        platform::check_ownership(path.parent().unwrap_or(path), [link_metadata, &metadata])?;
    }
    let max_source_bytes = policy.max_source_bytes;
    if metadata.len() > max_source_bytes {
        return Err(SkipReason::TooLarge { max_source_bytes });
    }
    let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(max_source_bytes).read_to_end(&mut bytes).map_err(to_skip_reason)?;
    let text = quiver_text::decode_bytes(&bytes);
    if text.contains('\0') {
        return Err(SkipReason::Binary);
    }
    Ok(text.trim().replace("\r\n", "\n"))
}

/// Returns the target of `link` if it is Markdown or is inside `trusted_directory`. Without this restriction, a cloned
/// repository could put any of the user's files into the prompt.
fn resolve_link(link: &Path, trusted_directory: &Path) -> Result<PathBuf, SkipReason> {
    let target = quiver_os::canonicalize_path(link).map_err(|_| SkipReason::BrokenLink)?;
    let extension = target.extension().unwrap_or_default();
    let is_markdown = ["md", "markdown", "mdc"].iter().any(|markdown| extension.eq_ignore_ascii_case(markdown));
    if !is_markdown && !target.starts_with(trusted_directory) {
        return Err(SkipReason::UntrustedLinkTarget);
    }
    Ok(target)
}
