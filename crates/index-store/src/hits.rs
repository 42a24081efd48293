//! Turns the hits of a query into candidates.

use quiver_content_index::{DocumentKind, FileSpan, SegmentHits};

use crate::DocumentId;

/// The hits of one query in all segments of a workspace.
pub struct IndexHits<'s> {
    by_slot: Vec<Option<SegmentHits<'s>>>,
    /// This has one bit for each tag, so that rejecting a file takes a single load.
    tag_bitmap: Vec<u64>,
}

impl<'s> IndexHits<'s> {
    /// Combines the hits of each slot. Every file in a slot without hits is a candidate, to be read whole.
    pub fn new(by_slot: Vec<Option<SegmentHits<'s>>>) -> IndexHits<'s> {
        let get_first_word = |slot| DocumentId { slot, document_index: 0 }.to_tag() as usize / 64;
        let mut tag_bitmap = vec![u64::MAX; get_first_word(by_slot.len())];
        for (slot, hits) in by_slot.iter().enumerate() {
            let bitmap = hits.as_ref().map_or(&[][..], SegmentHits::document_bitmap);
            tag_bitmap[get_first_word(slot)..][..bitmap.len()].copy_from_slice(bitmap);
        }
        IndexHits { by_slot, tag_bitmap }
    }

    /// Returns whether the file with `tag` may match. A file that is not indexed always may.
    #[inline]
    pub fn may_match(&self, tag: u32) -> bool {
        self.tag_bitmap[tag as usize / 64] >> (tag % 64) & 1 == 1
    }

    /// Returns whether the file with `tag` is known to be binary.
    #[inline]
    pub fn is_binary(&self, tag: u32) -> bool {
        self.find_document(tag, DocumentKind::Binary).is_some()
    }

    /// Appends to `spans` the ranges of the file with `tag` that may match, or nothing if it must be searched whole.
    #[inline]
    pub fn append_spans(&self, tag: u32, spans: &mut Vec<FileSpan>) {
        if let Some((hits, document_index)) = self.find_document(tag, DocumentKind::BlockAddressable) {
            hits.append_spans(document_index, spans);
        }
    }

    /// Returns the segment's hits and the index of the document of `tag`, if that is a hit and has `kind`.
    #[inline]
    fn find_document(&self, tag: u32, kind: DocumentKind) -> Option<(&SegmentHits<'s>, u32)> {
        let DocumentId { slot, document_index } = DocumentId::from_tag(tag)?;
        let hits = self.by_slot[slot].as_ref()?;
        (hits.get_document(document_index)?.kind() == kind).then_some((hits, document_index))
    }
}
