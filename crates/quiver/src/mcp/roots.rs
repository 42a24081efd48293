//! Determines the root for relative paths when neither `--root` nor a host sets one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use quiver_search::Root;
use quiver_tools::ToolError;
use rmcp::{Peer, RoleServer};

use super::McpServer;

/// If a client with the roots capability does not list them within this time, the root is the working directory.
const ROOTS_TIMEOUT: Duration = Duration::from_secs(3);

impl McpServer {
    pub(super) async fn get_default_root(&self, peer: &Peer<RoleServer>) -> Result<Root, ToolError> {
        let mut cached_root = self.root.lock().await;
        if let Some(root) = &*cached_root {
            return Ok(root.clone());
        }
        let root =
            request_client_root(peer).await.map_or_else(|| Root::new(Path::new(".")), Ok).map_err(ToolError::new)?;
        if !self.options.host {
            self.prewarm_index(root.clone());
        }
        Ok(cached_root.insert(root).clone())
    }

    pub(super) fn prewarm_index(&self, root: Root) {
        let tool_state = self.tool_state.clone();
        tokio::task::spawn_blocking(move || tool_state.candidate_finder.start_background_indexing(&root));
    }
}

/// Returns the first of the client's roots that is a local directory.
// The newest protocol deprecates roots, but most clients have no other way to report the project directory.
#[allow(deprecated)]
async fn request_client_root(peer: &Peer<RoleServer>) -> Option<Root> {
    peer.peer_info()?.capabilities.roots.as_ref()?;
    let roots = tokio::time::timeout(ROOTS_TIMEOUT, peer.list_roots()).await.ok()?.ok()?.roots;
    roots.iter().find_map(|root| Root::new(&parse_root_uri(&root.uri)?).ok())
}

/// Converts a `file:` URI to a path. It also accepts an absolute path, which Cursor sends.
fn parse_root_uri(uri: &str) -> Option<PathBuf> {
    if Path::new(uri).is_absolute() {
        return Some(PathBuf::from(uri));
    }
    url::Url::parse(uri).ok()?.to_file_path().ok()
}
