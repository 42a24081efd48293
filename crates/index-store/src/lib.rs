//! The content index as it is stored, for the service that writes it and for a client that has no service.
//!
//! All worktrees of a repository share one directory of segments, whose documents are identified by content. Each
//! worktree has a [`Manifest`] there, which maps versions of its files to their [`DocumentId`]s. [`IndexHits`] turns the
//! documents of files into candidates, and a [`StoredIndex`] does all of that from the files alone, without writing.

mod document_id;
mod hits;
mod location;
mod manifest;
mod stored_index;

pub use document_id::DocumentId;
pub use hits::IndexHits;
pub use location::IndexLocation;
pub use manifest::{Manifest, ManifestEntry, ManifestHeader, SegmentReference, VersionKey, hash_directory_path};
pub use stored_index::StoredIndex;
