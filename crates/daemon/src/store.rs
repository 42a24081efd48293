//! The segments that one workspace uses.

use std::sync::Arc;

use quiver_index_store::DocumentId;

use crate::segment_file::SegmentFile;

/// The segments in use, each in the slot that its documents' tags name.
#[derive(Default)]
pub(crate) struct SegmentStore {
    pub slots: Vec<Option<Arc<SegmentFile>>>,
}

impl SegmentStore {
    /// Returns the slot of `file`, which takes a free one if it is not in use yet.
    pub fn insert(&mut self, file: &Arc<SegmentFile>) -> usize {
        if let Some((slot, _)) = self.iter().find(|(_, other)| Arc::ptr_eq(other, file)) {
            return slot;
        }
        let slot = self.slots.iter().position(Option::is_none).unwrap_or(self.slots.len());
        self.slots.resize_with(self.slots.len().max(slot + 1), || None);
        self.slots[slot] = Some(file.clone());
        slot
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Arc<SegmentFile>)> {
        self.slots.iter().enumerate().filter_map(|(slot, file)| Some((slot, file.as_ref()?)))
    }

    pub fn get_segment_file(&self, id: DocumentId) -> &SegmentFile {
        self.slots[id.slot].as_ref().expect("a tag names a segment in use")
    }
}
