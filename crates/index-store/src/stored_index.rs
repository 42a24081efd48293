//! Narrows the files of a walk with a stored index, in a process that has no service.

use std::io;
use std::path::{Path, PathBuf};

use quiver_content_index::{MatchScope, QueryPlan, Segment};
use quiver_os::{CancellationToken, DirectoryHandle, FileFingerprint};
use quiver_protocol::{Candidate, Candidates, Endpoint};
use rayon::prelude::*;

use crate::{DocumentId, IndexHits, IndexLocation, Manifest, VersionKey, hash_directory_path};

/// The index of the workspace around one directory. It writes nothing and maps nothing, so it works in a read-only
/// sandbox, and a concurrent service cannot disturb it.
pub struct StoredIndex {
    /// The directory that is searched.
    scope_path: PathBuf,
    /// The path of that directory from the workspace root, which is empty or ends in `/`.
    scope_prefix: Vec<u8>,
    index_directory: PathBuf,
    manifest: Manifest,
}

/// The current version of a file, and the tag of its document or zero.
#[derive(Clone, Copy, Default)]
struct FileVersion {
    fingerprint: FileFingerprint,
    tag: u32,
}

impl StoredIndex {
    /// Opens the index of the nearest workspace that contains the canonical directory `scope_path`, if there is one.
    pub fn open(endpoint: &Endpoint, scope_path: &Path) -> Option<StoredIndex> {
        endpoint.get_verified_index_root()?;
        scope_path.ancestors().find_map(|root| {
            let location = IndexLocation::new(endpoint, root);
            let manifest = Manifest::read(&location.manifest_path).ok()?;
            let mut scope_prefix = quiver_tree::to_tree_path(root, scope_path)?;
            if !scope_prefix.is_empty() {
                scope_prefix.push(b'/');
            }
            let scope_path = scope_path.to_owned();
            Some(StoredIndex { scope_path, scope_prefix, index_directory: location.directory, manifest })
        })
    }

    /// Removes from `candidates` each unchanged file that cannot match `plan`, and gives spans to the other unchanged
    /// files. Returns whether the index holds any of the files.
    pub fn narrow_candidates(
        &self,
        candidates: &mut Candidates,
        plan: &QueryPlan,
        match_scope: MatchScope,
        cancellation: &CancellationToken,
    ) -> bool {
        let versions = self.read_file_versions(candidates, cancellation);
        let segments = self.open_segments(&versions);
        let find_hits = |segment| Segment::find_hits(segment, plan, match_scope).inspect_err(log_segment_error).ok();
        let hits_by_slot: Vec<_> = segments.par_iter().map(|segment| find_hits(segment.as_ref()?)).collect();
        if hits_by_slot.iter().all(Option::is_none) {
            return false;
        }
        let hits = IndexHits::new(hits_by_slot);
        let walked = std::mem::take(candidates);
        candidates.walk_summary = walked.walk_summary.clone();
        for (file, FileVersion { fingerprint, tag }) in walked.files.iter().zip(versions) {
            let path = walked.get_path(file);
            if !hits.may_match(tag) {
                continue;
            }
            if hits.is_binary(tag) {
                candidates.walk_summary.skipped_paths.binary.add(path);
            } else {
                candidates.push([path, b""], fingerprint, file.git_status, |spans| hits.append_spans(tag, spans));
            }
        }
        true
    }

    /// Returns the version of each of `candidates`. After a cancellation, the remaining files count as not indexed.
    fn read_file_versions(&self, candidates: &Candidates, cancellation: &CancellationToken) -> Vec<FileVersion> {
        const FILES_PER_TASK: usize = 256;
        let mut versions = vec![FileVersion::default(); candidates.files.len()];
        let tasks = candidates.files.par_chunks(FILES_PER_TASK).zip(versions.par_chunks_mut(FILES_PER_TASK));
        tasks.for_each(|(files, versions)| {
            if cancellation.check().is_ok() {
                self.read_task_versions(candidates, files, versions);
            }
        });
        versions
    }

    /// Stores the version of each of `files` in `versions`. Each directory is resolved once for its files.
    fn read_task_versions(&self, candidates: &Candidates, files: &[Candidate], versions: &mut [FileVersion]) {
        let mut current_directory = None;
        for (file, version) in files.iter().zip(versions) {
            let path = candidates.get_path(file);
            let (directory_path, name) =
                path.split_at(path.iter().rposition(|&byte| byte == b'/').map_or(0, |n| n + 1));
            current_directory.take_if(|&mut (path, _, _)| path != directory_path);
            let (_, directory_hash, handle) = current_directory.get_or_insert_with(|| {
                let hash = hash_directory_path(&[&self.scope_prefix, directory_path].concat());
                let handle = DirectoryHandle::new(&quiver_tree::join_tree_path(&self.scope_path, directory_path));
                (directory_path, hash, handle.ok())
            });
            let Some(stat) = handle.as_ref().and_then(|handle| handle.stat_file(name).ok()) else { continue };
            version.fingerprint = stat.compute_fingerprint();
            if let Some((id, _)) =
                self.manifest.find_document(VersionKey::new(*directory_hash, name, version.fingerprint))
            {
                version.tag = id.to_tag();
            }
        }
    }

    /// Returns the segment in each slot that holds one of `versions`, unless it cannot be opened.
    fn open_segments(&self, versions: &[FileVersion]) -> Vec<Option<Segment>> {
        let references = &self.manifest.header.segments;
        let mut is_used = vec![false; references.len()];
        for id in versions.iter().filter_map(|version| DocumentId::from_tag(version.tag)) {
            is_used[id.slot] = true;
        }
        let open_segment = |slot: usize| {
            let path = self.index_directory.join(&references[slot].as_ref()?.file_name);
            let segment = quiver_os::open_file(&path).and_then(|(file, _)| Segment::open_unmapped(file));
            segment.inspect_err(log_segment_error).ok()
        };
        (0..references.len()).map(|slot| if is_used[slot] { open_segment(slot) } else { None }).collect()
    }
}

fn log_segment_error(error: &io::Error) {
    tracing::debug!(%error, "reading the files of a stored segment that is unusable");
}
