//! The identifier of a document among the segments of one workspace.

/// A document of a segment. It is packed into the tag of a tree entry, where zero means no document.
#[derive(Clone, Copy)]
pub struct DocumentId {
    pub slot: usize,
    pub document_index: u32,
}

impl DocumentId {
    const DOCUMENT_INDEX_BITS: u32 = 14;
    pub const MAX_DOCUMENTS_PER_SEGMENT: usize = 1 << Self::DOCUMENT_INDEX_BITS;

    #[inline]
    pub fn from_tag(tag: u32) -> Option<DocumentId> {
        Some(DocumentId {
            slot: (tag >> Self::DOCUMENT_INDEX_BITS).checked_sub(1)? as usize,
            document_index: tag % (1 << Self::DOCUMENT_INDEX_BITS),
        })
    }

    pub fn to_tag(self) -> u32 {
        (self.slot as u32 + 1) << Self::DOCUMENT_INDEX_BITS | self.document_index
    }
}
