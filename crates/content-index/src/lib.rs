//! Decides which blocks of which files can match a regex.
//!
//! A [`SegmentBuilder`] splits files into blocks of whole lines, and writes an immutable [`Segment`] with the exact list
//! of the blocks that hold each trigram and a Bloom filter of each block's quadgrams. A [`QueryPlan`] is the AND/OR tree
//! of grams that every match must contain, and a segment evaluates it to [`SegmentHits`]. Hits can be false positives,
//! but there are no false negatives.

mod bits;
mod builder;
mod content;
mod gram;
mod inverter;
mod layout;
mod plan;
mod postings;
mod segment;
mod storage;
mod trigram_table;
mod window_filter;

pub use builder::SegmentBuilder;
pub use content::{FileContent, MAX_FILE_BYTES};
pub use layout::{Document, DocumentKind};
pub use plan::{LineGrams, QueryPlan};
pub use segment::{FileSpan, MatchScope, Segment, SegmentHits};
