//! One unmerged file: its current text, its conflict blocks, and its merge base.

use std::sync::{Arc, OnceLock};

use bstr::ByteSlice;
use quiver_files::TextFile;
use quiver_git::{BaseRegion, ConflictBlock, ConflictStage, UnmergedFile};
use quiver_text::Encoding;

use super::Side;
use crate::CallContext;

pub(super) struct ConflictedFile {
    pub unmerged: Arc<UnmergedFile>,
    pub display_path: String,
    /// The current file, and its text with LF line terminators. This is `None` unless both sides are text.
    pub content: Option<(TextFile, Vec<u8>)>,
    pub blocks: Vec<ConflictBlock>,
    decoder: StageDecoder,
    /// The text of the base stage and the region of each block in it, which are computed on first use.
    base: OnceLock<Option<(String, Vec<BaseRegion>)>>,
}

/// The base of a block in which git wrote none, as git's index has it.
pub(super) struct IndexBase<'a> {
    pub text: &'a str,
    /// See [`BaseRegion::is_exact`].
    pub is_exact: bool,
}

/// Decodes a stage as [`TextFile::open`] decodes the file for the same arguments.
struct StageDecoder {
    encoding: Option<&'static Encoding>,
    is_explicit: bool,
}

impl ConflictedFile {
    /// Reads the file and finds its blocks. `encoding` and `is_explicit` have the meaning of [`TextFile::open`].
    pub fn read(
        unmerged: Arc<UnmergedFile>,
        encoding: Option<&'static Encoding>,
        is_explicit: bool,
        call: &CallContext,
    ) -> ConflictedFile {
        let decoder = StageDecoder { encoding, is_explicit };
        let decode_side = |side: Side| decoder.decode(unmerged.stages[side as usize].as_ref()?);
        // A file that each side renamed differently is merged under both names, with markers that are one longer.
        let is_renamed = matches!(unmerged.stages, [None, Some(_), None] | [None, None, Some(_)]);
        let read_content = || {
            let versions = if is_renamed {
                decode_side(Side::Ours).or(decode_side(Side::Theirs)).map(|_| Default::default())?
            } else {
                [decode_side(Side::Ours)?, decode_side(Side::Theirs)?]
            };
            if unmerged.path.is_symlink() {
                return None;
            }
            let text = TextFile::open(&unmerged.path, encoding, is_explicit).ok()??;
            let lines = text.decode_with_offsets(true).ok()?.text.into_owned();
            let marker_size = unmerged.marker_size + usize::from(is_renamed);
            let blocks =
                quiver_git::find_conflict_blocks(&lines, marker_size, versions.each_ref().map(String::as_bytes));
            (!is_renamed || !blocks.is_empty()).then_some(((text, lines), blocks))
        };
        let (content, blocks) = read_content().unzip();
        ConflictedFile {
            display_path: call.root.format_display_path(&unmerged.path),
            unmerged,
            content,
            blocks: blocks.unwrap_or_default(),
            decoder,
            base: OnceLock::new(),
        }
    }

    pub fn get_normalized_text(&self) -> &[u8] {
        self.content.as_ref().map_or(b"", |(_, lines)| lines)
    }

    /// Returns the lines of the base stage for the block at `block_index`, or `None` if that stage is not text.
    pub fn find_index_base(&self, block_index: usize) -> Option<IndexBase<'_>> {
        let compute_regions = || {
            let base = self.decoder.decode(self.unmerged.stages[Side::Base as usize].as_ref()?)?;
            let regions = quiver_git::find_base_regions(self.get_normalized_text(), &self.blocks, base.as_bytes());
            Some((base, regions))
        };
        let (base, regions) = self.base.get_or_init(compute_regions).as_ref()?;
        let region = regions.get(block_index)?;
        Some(IndexBase { text: &base[region.byte_range.clone()], is_exact: region.is_exact })
    }
}

impl StageDecoder {
    /// Returns the text of `stage` with LF line terminators, or `None` if it is not text.
    fn decode(&self, stage: &ConflictStage) -> Option<String> {
        let bytes = stage.content.as_ref().filter(|bytes| !bytes.contains(&0))?;
        let text = match self.encoding {
            Some(encoding) if self.is_explicit || !bytes.is_utf8() => encoding.decode(bytes).0.into_owned(),
            _ => quiver_text::decode_bytes(bytes),
        };
        Some(text.replace("\r\n", "\n"))
    }
}
