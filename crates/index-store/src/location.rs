//! The paths of a workspace's stored index.

use std::path::{Path, PathBuf};

use quiver_protocol::Endpoint;

pub struct IndexLocation {
    /// The directory of the segments, which the other worktrees of the repository share.
    pub directory: PathBuf,
    pub manifest_path: PathBuf,
}

impl IndexLocation {
    /// Returns the location of the index of the workspace at `root`, whether or not it exists.
    pub fn new(endpoint: &Endpoint, root: &Path) -> IndexLocation {
        let common_directory =
            quiver_git::find_common_directory(root).and_then(|path| quiver_os::canonicalize_path(&path).ok());
        let directory = endpoint.get_content_index_directory(common_directory.as_deref().unwrap_or(root));
        IndexLocation { manifest_path: directory.join(quiver_protocol::format_manifest_name(root)), directory }
    }
}
