//! The compiled form of a query.

use std::ops::Range;

use crate::NumericField;
use crate::matcher::TextMatcher;
use crate::needle::Needle;
use crate::summary::{BLOCKS_PER_GROUP, EntryMask};

/// A [`QueryNode`](crate::QueryNode) compiled for one tree.
pub(crate) enum Predicate {
    All(Vec<Predicate>),
    Any(Vec<Predicate>),
    Not(Box<Predicate>),
    Directory,
    /// Matches a precomputed set of entries, stored as one mask for each block.
    EntrySet(Vec<EntryMask>),
    /// Matches names that contain a needle. The bitset has the blocks whose signatures allow a match.
    Needle(Needle, Vec<u64>),
    Name(TextMatcher),
    Path(TextMatcher),
    Numeric(NumericField, Option<Range<i64>>),
    Attributes(u16),
}

impl Predicate {
    /// Returns the conjunction of `predicates`, cheapest first so that the others see fewer entries.
    pub fn all_of(predicates: Vec<Predicate>) -> Predicate {
        let flat = predicates
            .into_iter()
            .flat_map(|predicate| if let Predicate::All(inner) = predicate { inner } else { vec![predicate] });
        let mut predicates: Vec<Predicate> = flat.collect();
        predicates.sort_by_cached_key(Predicate::estimate_cost);
        Predicate::All(predicates)
    }

    /// Returns a bitset of the blocks in `group` that can contain a match.
    pub fn get_candidate_blocks(&self, group: usize) -> u64 {
        match self {
            Predicate::All(predicates) => {
                predicates.iter().fold(u64::MAX, |all, predicate| all & predicate.get_candidate_blocks(group))
            }
            Predicate::Any(predicates) => {
                predicates.iter().fold(0, |any, predicate| any | predicate.get_candidate_blocks(group))
            }
            Predicate::Needle(_, blocks) => blocks[group],
            Predicate::EntrySet(set) => set[group * BLOCKS_PER_GROUP..]
                .iter()
                .take(BLOCKS_PER_GROUP)
                .rfold(0, |bits, &mask| bits << 1 | u64::from(mask != 0)),
            _ => u64::MAX,
        }
    }

    /// Returns whether evaluation starts by reading the names of every candidate block.
    pub fn needs_block_names(&self) -> bool {
        match self {
            Predicate::All(predicates) | Predicate::Any(predicates) => {
                predicates.iter().any(Predicate::needs_block_names)
            }
            predicate => matches!(predicate, Predicate::Needle(needle, _) if needle.extension.is_none()),
        }
    }

    fn estimate_cost(&self) -> u32 {
        match self {
            Predicate::All(predicates) | Predicate::Any(predicates) => {
                predicates.iter().map(Predicate::estimate_cost).max().unwrap_or(0)
            }
            Predicate::Not(predicate) => predicate.estimate_cost(),
            Predicate::Directory | Predicate::EntrySet(_) => 0,
            Predicate::Needle(needle, _) => needle.extension.is_none().into(),
            Predicate::Numeric(NumericField::Accessed | NumericField::Changed, _) => 5,
            Predicate::Numeric(..) | Predicate::Attributes(_) => 2,
            Predicate::Name(_) => 3,
            Predicate::Path(_) => 4,
        }
    }
}
