//! The crawl policy of a whole volume.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::{ActiveListing, CrawlRegion, Volume};
use crate::crawl::CrawlPolicy;
use crate::crawl::listing::{self, RawEntry};
use crate::tree::{ClassifiedEntry, EntryFlags};
use crate::{Coverage, DirectoryId, EntryMetadata, Tree};

pub(super) struct VolumeCrawlPolicy<'v, M> {
    pub volume: &'v Volume<M>,
    pub coverage: Arc<Coverage>,
    pub region: CrawlRegion,
}

impl<M: EntryMetadata + 'static> CrawlPolicy<M> for VolumeCrawlPolicy<'_, M> {
    const USES_IGNORE_FILES: bool = false;
    const REPORTS_MISSING_ROOT: bool = true;

    fn should_enter(&self, tree_path: &[u8], _flags: EntryFlags) -> bool {
        let Some(home) = &self.volume.home else { return true };
        match self.region {
            CrawlRegion::All => true,
            CrawlRegion::Home => is_within(tree_path, &home.tree_path) || is_within(&home.tree_path, tree_path),
            CrawlRegion::OutsideHome => !is_within(tree_path, &home.tree_path),
        }
    }

    fn begin_io<'a>(&'a self, directory: &'a Path) -> Option<impl Sized> {
        let active_listings = &self.volume.active_listings;
        let mut listings = active_listings.lock();
        let started_at = Instant::now();
        if listings.iter().any(|listing| listing.is_blocked_at(started_at) && listing.path == directory) {
            tracing::debug!(path = ?directory, "skipping a directory whose previous listing is still blocked");
            return None;
        }
        listings.push(ActiveListing { path: directory.to_owned(), started_at });
        Some(ListingGuard { active_listings, directory, started_at })
    }

    fn create_exclusion_filter<'a>(&'a self, directory: &'a Path) -> impl Fn(&[u8]) -> bool {
        let mount_names = self.coverage.list_skipped_mount_names(directory);
        move |name| mount_names.contains(&name) || self.coverage.is_name_excluded(directory, name)
    }

    fn is_low_priority(&self, directory: &Path, _is_ignored: bool) -> bool {
        self.volume.home.as_ref().is_none_or(|home| !directory.starts_with(&home.absolute_path))
    }

    fn list_directory(&self, directory: &Path, is_excluded: impl Fn(&[u8]) -> bool) -> io::Result<Vec<RawEntry<M>>> {
        listing::list_directory(directory, self.volume.needs_metadata, is_excluded)
    }

    /// An unwatched directory is listed again when its own metadata changes.
    fn is_listing_stale(&self, tree: &Tree<M>, parent: DirectoryId, subdirectory: &ClassifiedEntry<M>) -> bool {
        let Some(id) = tree.find_child(parent, &subdirectory.name) else { return false };
        if tree.get_metadata(id).is_same_version(&subdirectory.metadata) {
            return false;
        }
        let mut directories = Vec::from_iter(tree.get_entry(id).directory_id());
        self.volume.retain_unwatched(&mut directories);
        !directories.is_empty()
    }
}

/// Removes its entry from `active_listings` when dropped.
struct ListingGuard<'a> {
    active_listings: &'a Mutex<Vec<ActiveListing>>,
    directory: &'a Path,
    started_at: Instant,
}

impl Drop for ListingGuard<'_> {
    fn drop(&mut self) {
        let mut listings = self.active_listings.lock();
        let index = listings.iter().position(|listing| {
            listing.started_at == self.started_at && listing.path.as_os_str() == self.directory.as_os_str()
        });
        if let Some(index) = index {
            listings.swap_remove(index);
        }
    }
}

/// Returns whether the tree path `path` is `directory` or one of its descendants.
fn is_within(path: &[u8], directory: &[u8]) -> bool {
    directory.is_empty() || path.strip_prefix(directory).is_some_and(|rest| rest.is_empty() || rest.starts_with(b"/"))
}
