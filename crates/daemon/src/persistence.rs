//! Converts between the tags of a workspace's tree and its manifest.

use quiver_index_store::{Manifest, ManifestEntry, ManifestHeader, SegmentReference, VersionKey, hash_directory_path};
use quiver_protocol::messages::WirePath;
use quiver_tree::{DirectoryId, EntryId, Tree};

use crate::error::IndexError;
use crate::store::SegmentStore;
use crate::workspace::Workspace;
use crate::workspace_state::{FileState, WorkspaceState};

/// Returns the stored manifest of `workspace`, and those of its segments that are valid.
pub(crate) fn load_manifest(workspace: &Workspace) -> Option<(Manifest, SegmentStore)> {
    workspace.context.endpoint.get_verified_index_root()?;
    let manifest = Manifest::read(&workspace.index_location.manifest_path).ok()?;
    let files = workspace.segment_pool.list_segments();
    let find_file =
        |reference: &SegmentReference| files.iter().find(|file| file.get_name() == reference.file_name).cloned();
    let slots = manifest.header.segments.iter().map(|reference| find_file(reference.as_ref()?)).collect();
    Some((manifest, SegmentStore { slots }))
}

/// Tags each file of `state` whose current version is in `manifest`, and returns whether there was any. `store` has the
/// segments of `manifest`.
pub(crate) fn restore_tags(state: &mut WorkspaceState, manifest: &Manifest, store: SegmentStore) -> bool {
    let tree = state.watched_tree.tree_mut();
    let mut has_tags = false;
    for (id, key) in compute_version_keys(tree, |_| true) {
        if let Some((document_id, is_provisional)) = manifest.find_document(key)
            && store.slots[document_id.slot].is_some()
        {
            tree.set_tag(id, document_id.to_tag());
            tree.get_metadata_mut(id).is_provisional = is_provisional;
            has_tags = true;
        }
    }
    state.store = store;
    has_tags
}

/// Writes the manifest of `workspace` if its documents have changed, and deletes the segments that this leaves unused.
pub(crate) fn save_manifest_if_outdated(workspace: &Workspace) -> Result<(), IndexError> {
    let mut state = workspace.lock_state()?;
    if !std::mem::take(&mut state.is_manifest_outdated) {
        return Ok(());
    }
    let usage = state.compute_segment_usage();
    let mut segments = Vec::new();
    for (file, usage) in state.store.slots.iter().zip(usage) {
        segments.push(
            file.as_ref()
                .map(|file| SegmentReference { file_name: file.get_name().to_owned(), used_bytes: usage.byte_count }),
        );
    }
    let tree = &*state.watched_tree.tree_mut();
    let to_entry = |(id, key): (EntryId, VersionKey)| ManifestEntry {
        key,
        tag: tree.get_entry(id).tag(),
        is_provisional: tree.get_metadata(id).is_provisional.into(),
    };
    let entries = compute_version_keys(tree, |tag| tag != 0).into_iter().map(to_entry).collect();
    drop(state);

    let location = &workspace.index_location;
    let manifest = Manifest::new(ManifestHeader { root: WirePath::new(&workspace.root), segments }, entries);
    let write_manifest = || {
        workspace.context.endpoint.ensure_index_root()?;
        quiver_os::create_private_directory(&location.directory)?;
        manifest.write(&location.manifest_path)
    };
    if let Err(source) = write_manifest() {
        workspace.lock_state()?.is_manifest_outdated = true;
        return Err(IndexError::Write { directory: location.directory.clone(), source });
    }
    workspace.segment_pool.delete_unused_files();
    Ok(())
}

/// Returns the key of each file of `tree` whose tag satisfies `predicate`.
fn compute_version_keys(tree: &Tree<FileState>, predicate: impl Fn(u32) -> bool) -> Vec<(EntryId, VersionKey)> {
    let mut directory = DirectoryId::ROOT;
    let mut directory_hash = hash_directory_path(b"");
    let mut keys = Vec::new();
    for id in tree.iter_files().filter(|&id| predicate(tree.get_entry(id).tag())) {
        let entry = tree.get_entry(id);
        // The entries of a directory are adjacent.
        if entry.parent() != directory {
            directory = entry.parent();
            directory_hash = hash_directory_path(&tree.get_directory_path(DirectoryId::ROOT, directory));
        }
        keys.push((id, VersionKey::new(directory_hash, tree.get_name(entry), tree.get_metadata(id).fingerprint)));
    }
    keys
}
