//! The ordering of results, and top-k selection.

use std::cmp::Ordering;

use bstr::ByteSlice;
use quiver_tree::{EntryId, Tree};
use serde::{Deserialize, Serialize};

use crate::evaluate::TreeEvaluator;
use crate::summary::{EntryMask, iter_entry_ids};
use crate::{CompactMetadata, NameHit, NumericField};

/// The order of results. Entries without the key come last in both directions. Ties are ordered by directory, then by
/// name.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SortSpec {
    pub key: SortKey,
    pub descending: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum SortKey {
    #[default]
    Name,
    Path,
    Extension,
    Size,
    Modified,
    Created,
    Accessed,
}

impl SortKey {
    /// Returns a number that orders entry `id` by this key, or `None` if the tree does not store the key.
    ///
    /// For a text key the number covers only the first eight bytes.
    #[inline]
    pub(crate) fn get_stored_value(self, tree: &Tree<CompactMetadata>, id: EntryId) -> Option<u64> {
        match self {
            SortKey::Name | SortKey::Extension => {
                let text = self.get_sort_text(tree.get_name(tree.get_entry(id)));
                if self == SortKey::Extension && (text.is_empty() || tree.get_entry(id).directory_id().is_some()) {
                    return None;
                }
                let prefix = text
                    .first_chunk()
                    .copied()
                    .unwrap_or_else(|| std::array::from_fn(|index| text.get(index).copied().unwrap_or(0)));
                Some(u64::from_be_bytes(prefix.map(|byte: u8| byte.to_ascii_lowercase())) >> 1)
            }
            SortKey::Size => tree.get_metadata(id).get_size(|| tree.get_absolute_path(id)),
            SortKey::Modified => tree.get_metadata(id).modified().map(|date| date as u64),
            SortKey::Created => tree.get_metadata(id).created().map(|date| date as u64),
            SortKey::Path | SortKey::Accessed => None,
        }
    }

    /// Returns the part of `name` that this key compares.
    #[inline]
    fn get_sort_text(self, name: &[u8]) -> &[u8] {
        match self {
            SortKey::Name => name,
            SortKey::Extension => name.rfind_byte(b'.').map_or(b"", |dot| &name[dot + 1..]),
            _ => b"",
        }
    }
}

impl SortSpec {
    /// Maps `value` to a number whose ascending order is the order of results.
    #[inline]
    fn compute_sort_value(self, value: Option<u64>) -> u64 {
        value.map_or(u64::MAX, |value| if self.descending { u64::MAX - 1 - value.min(u64::MAX - 1) } else { value })
    }

    /// Orders two entries that have the same `sort_value`.
    #[inline]
    fn break_tie<'n>(
        self,
        sort_value: u64,
        names: impl Fn() -> [&'n [u8]; 2],
        by_path: impl FnOnce() -> Ordering,
    ) -> Ordering {
        let apply_direction = |order: Ordering| if self.descending { order.reverse() } else { order };
        match self.key {
            SortKey::Path => apply_direction(by_path()),
            SortKey::Extension if sort_value == self.compute_sort_value(None) => by_path(),
            SortKey::Name | SortKey::Extension => {
                let [a, b] = names().map(|name| self.key.get_sort_text(name));
                let lowercase = |text: &'n [u8]| text.iter().map(u8::to_ascii_lowercase);
                if a == b { by_path() } else { apply_direction(lowercase(a).cmp(lowercase(b))).then_with(by_path) }
            }
            _ => by_path(),
        }
    }

    /// Orders hits from different trees.
    pub(crate) fn compare_hits(self, a: &NameHit, b: &NameHit) -> Ordering {
        let (directory_a, name_a) = a.split_directory_and_name();
        let (directory_b, name_b) = b.split_directory_and_name();
        let by_path = || quiver_tree::compare_tree_paths(directory_a, directory_b).then(name_a.cmp(name_b));
        let by_value = if self.key == SortKey::Path { Ordering::Equal } else { a.sort_value.cmp(&b.sort_value) };
        by_value.then_with(|| self.break_tie(a.sort_value, || [name_a, name_b], by_path))
    }
}

/// An entry and its value from [`SortSpec::compute_sort_value`].
#[derive(Clone, Copy)]
pub(crate) struct RankedEntry {
    pub sort_value: u64,
    pub id: EntryId,
}

/// Collects the first `limit` entries in sort order.
pub(crate) struct TopK<'p> {
    evaluator: &'p TreeEvaluator<'p>,
    sort: SortSpec,
    limit: usize,
    entries: Vec<RankedEntry>,
    /// No entry that sorts after this one can be among the first `limit`.
    cutoff: Option<RankedEntry>,
}

impl<'p> TopK<'p> {
    pub fn new(evaluator: &'p TreeEvaluator<'p>, sort: SortSpec, limit: usize) -> Self {
        TopK { evaluator, sort, limit, entries: Vec::new(), cutoff: None }
    }

    /// Considers the entries of `block` that are in `mask`.
    pub fn add_block(&mut self, block: usize, mask: EntryMask) {
        let TreeEvaluator { tree, summary } = *self.evaluator;
        let best_value = self.sort.compute_sort_value(Some(
            summary.blocks[block].get_bounds(self.sort.key)[usize::from(self.sort.descending)],
        ));
        if self.limit == 0 || self.cutoff.is_some_and(|cutoff| cutoff.sort_value < best_value && best_value < u64::MAX)
        {
            return;
        }
        for id in iter_entry_ids(block, mask) {
            let value = match self.sort.key {
                SortKey::Path => Some(summary.directory_ranks[tree.get_entry(id).parent().index()].into()),
                SortKey::Accessed => {
                    self.evaluator.get_numeric_value(NumericField::Accessed, id).map(|date| date as u64)
                }
                key => key.get_stored_value(tree, id),
            };
            let entry = RankedEntry { sort_value: self.sort.compute_sort_value(value), id };
            if self.cutoff.is_none_or(|cutoff| {
                entry.sort_value < cutoff.sort_value
                    || entry.sort_value == cutoff.sort_value && self.compare_entries(entry, cutoff).is_lt()
            }) {
                self.entries.push(entry);
            }
        }
        if self.entries.len() / 2 >= self.limit {
            self.truncate_to_limit();
        }
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.entries.extend(other.entries);
        self
    }

    /// Returns the collected entries in sort order.
    pub fn into_sorted_entries(mut self) -> Vec<RankedEntry> {
        self.truncate_to_limit();
        let mut entries = std::mem::take(&mut self.entries);
        entries.sort_unstable_by(|&a, &b| self.compare_entries(a, b));
        entries
    }

    fn truncate_to_limit(&mut self) {
        if self.entries.len() > self.limit {
            let mut entries = std::mem::take(&mut self.entries);
            self.cutoff = Some(*entries.select_nth_unstable_by(self.limit, |&a, &b| self.compare_entries(a, b)).1);
            entries.truncate(self.limit);
            self.entries = entries;
        }
    }

    #[inline]
    fn compare_entries(&self, a: RankedEntry, b: RankedEntry) -> Ordering {
        let TreeEvaluator { tree, summary } = *self.evaluator;
        // Within a directory, ids are in the order of the names.
        let position = |id: EntryId| (summary.directory_ranks[tree.get_entry(id).parent().index()], id);
        let names = || [a.id, b.id].map(|id| tree.get_name(tree.get_entry(id)));
        let by_path = || position(a.id).cmp(&position(b.id));
        a.sort_value.cmp(&b.sort_value).then_with(|| self.sort.break_tie(a.sort_value, names, by_path))
    }
}
