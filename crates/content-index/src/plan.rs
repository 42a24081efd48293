//! Derives from a regex the grams that its matches must contain.

use std::io;

use regex_syntax::hir::{Class, Hir, HirKind};
use serde::{Deserialize, Serialize};

use crate::gram::{self, NON_ASCII_ROW, QUADGRAM_BYTES, SUFFIX_COUNT};

/// A condition that every match of a regex meets.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum QueryPlan {
    MatchAll,
    Grams(LineGrams),
    And(Vec<QueryPlan>),
    Or(Vec<QueryPlan>),
}

/// Grams that all lie on one line, and therefore in one block.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineGrams {
    pub(crate) bloom_rows: Vec<u16>,
    pub(crate) trigram_sets: Vec<TrigramSet>,
}

/// Trigrams with one bigram, of which a block must hold at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TrigramSet {
    pub bigram: u16,
    pub first_suffix: u8,
    pub last_suffix: u8,
}

impl QueryPlan {
    pub fn new(regex: &Hir) -> QueryPlan {
        let mut extractor = LiteralExtractor { literals: vec![Vec::new()], plans: Vec::new() };
        extractor.visit_regex(regex);
        extractor.flush_literals();
        QueryPlan::all_of(extractor.plans)
    }

    pub fn any_of(plans: impl IntoIterator<Item = QueryPlan>) -> QueryPlan {
        let mut plans: Vec<QueryPlan> = plans.into_iter().collect();
        plans.dedup();
        match plans.len() {
            _ if plans.contains(&QueryPlan::MatchAll) => QueryPlan::MatchAll,
            1 => plans.remove(0),
            _ => QueryPlan::Or(plans),
        }
    }

    fn all_of(mut plans: Vec<QueryPlan>) -> QueryPlan {
        plans.retain(|plan| *plan != QueryPlan::MatchAll);
        match plans.len() {
            0 => QueryPlan::MatchAll,
            1 => plans.remove(0),
            _ => {
                // Bloom filter rows are the cheapest to read, and often leave no block for the other plans.
                plans.sort_by_key(|plan| !matches!(plan, QueryPlan::Grams(grams) if !grams.bloom_rows.is_empty()));
                QueryPlan::And(plans)
            }
        }
    }

    /// Clears the `bits` that cannot satisfy the plan, and returns whether any remain. `filter_by_grams` does so for
    /// one leaf.
    pub(crate) fn filter_bitmap(
        &self,
        bits: &mut [u64],
        filter_by_grams: &mut impl FnMut(&LineGrams, &mut [u64]) -> io::Result<bool>,
    ) -> io::Result<bool> {
        match self {
            QueryPlan::MatchAll => Ok(true),
            QueryPlan::Grams(grams) => filter_by_grams(grams, bits),
            QueryPlan::And(plans) => {
                for plan in plans {
                    if !plan.filter_bitmap(bits, filter_by_grams)? {
                        return Ok(false);
                    }
                }
                Ok(true)
            }
            QueryPlan::Or(plans) => {
                let allowed = bits.to_vec();
                let mut branch = bits.to_vec();
                bits.fill(0);
                for plan in plans {
                    branch.copy_from_slice(&allowed);
                    if plan.filter_bitmap(&mut branch, filter_by_grams)? {
                        for (word, branch) in bits.iter_mut().zip(&branch) {
                            *word |= branch;
                        }
                    }
                }
                Ok(bits.iter().any(|&word| word != 0))
            }
        }
    }
}

/// With more alternative literals than this, reading their rows costs more than the blocks that they exclude.
const MAX_LITERALS: usize = 16;
/// The grams of a longer literal are sampled, because this many already make false positives negligible.
const MAX_GRAMS: usize = 24;

/// One byte of a literal. A case-insensitive letter is a single value, so ignoring case does not multiply the literals.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum LiteralByte {
    Exact(u8),
    CaseInsensitive(u8),
}

impl LiteralByte {
    /// Returns the byte, in lower case if it is case-insensitive.
    fn get_byte(self) -> u8 {
        let (LiteralByte::Exact(byte) | LiteralByte::CaseInsensitive(byte)) = self;
        byte
    }
}

type LiteralSet = Vec<Vec<LiteralByte>>;

/// Traverses a concatenation, tracking every literal that can end at the current position.
struct LiteralExtractor {
    literals: LiteralSet,
    /// The plans of the literals that have been flushed.
    plans: Vec<QueryPlan>,
}

impl LiteralExtractor {
    fn visit_regex(&mut self, regex: &Hir) {
        match regex.kind() {
            HirKind::Capture(group) => self.visit_regex(&group.sub),
            HirKind::Concat(parts) => {
                for part in parts {
                    self.visit_regex(part);
                }
            }
            _ if let Some(next) = expand_literals(regex) => self.append_literals(&next),
            HirKind::Repetition(repeat) if repeat.min > 0 => {
                // The first repetition is adjacent to the preceding text, and the last to the following text.
                let Some(repeated) = expand_literals(&repeat.sub) else {
                    self.visit_regex(&repeat.sub);
                    return self.flush_literals();
                };
                let repeat_count = repeat.min.min(QUADGRAM_BYTES as u32);
                for _ in 0..repeat_count {
                    self.append_literals(&repeated);
                }
                self.flush_literals();
                for _ in 0..repeat_count {
                    self.append_literals(&repeated);
                }
            }
            HirKind::Alternation(branches) => {
                self.flush_literals();
                self.plans.push(QueryPlan::any_of(branches.iter().map(QueryPlan::new)));
            }
            HirKind::Class(class @ Class::Unicode(_)) if class.minimum_len() > Some(1) => {
                self.flush_literals();
                self.plans
                    .push(QueryPlan::Grams(LineGrams { bloom_rows: vec![NON_ASCII_ROW], trigram_sets: Vec::new() }));
            }
            _ => self.flush_literals(),
        }
    }

    fn append_literals(&mut self, next: &LiteralSet) {
        if self.literals.len() * next.len() > MAX_LITERALS {
            // The new literals start with the suffixes of the old ones, to keep the grams that span the boundary.
            let get_suffix =
                |literal: &Vec<LiteralByte>| literal[literal.len().saturating_sub(QUADGRAM_BYTES - 1)..].to_vec();
            let suffixes = deduplicate_literals(self.literals.iter().map(get_suffix).collect());
            self.flush_literals();
            if suffixes.len() * next.len() <= MAX_LITERALS {
                self.literals = suffixes;
            }
        }
        self.literals = compute_cross_product(std::mem::take(&mut self.literals), next);
    }

    fn flush_literals(&mut self) {
        let literals = std::mem::replace(&mut self.literals, vec![Vec::new()]);
        self.plans.push(QueryPlan::any_of(literals.iter().map(|literal| build_literal_plan(literal))));
    }
}

/// Returns every string that `regex` can match, or `None` if there are more than [`MAX_LITERALS`].
fn expand_literals(regex: &Hir) -> Option<LiteralSet> {
    let literals = match regex.kind() {
        HirKind::Empty | HirKind::Look(_) => vec![Vec::new()],
        HirKind::Literal(literal) => vec![literal.0.iter().copied().map(LiteralByte::Exact).collect()],
        HirKind::Class(class) => expand_class(class)?,
        HirKind::Capture(group) => expand_literals(&group.sub)?,
        HirKind::Repetition(repeat) if (repeat.min, repeat.max) == (0, Some(1)) => {
            [expand_literals(&repeat.sub)?, vec![Vec::new()]].concat()
        }
        HirKind::Repetition(_) => return None,
        HirKind::Alternation(branches) if branches.len() > MAX_LITERALS => return None,
        HirKind::Alternation(branches) => branches.iter().map(expand_literals).collect::<Option<Vec<_>>>()?.concat(),
        HirKind::Concat(parts) => parts.iter().try_fold(vec![Vec::new()], |prefixes, part| {
            Some(compute_cross_product(prefixes, &expand_literals(part)?))
                .filter(|literals| literals.len() <= MAX_LITERALS)
        })?,
    };
    Some(literals).filter(|literals| literals.len() <= MAX_LITERALS)
}

fn expand_class(class: &Class) -> Option<LiteralSet> {
    let members: Vec<Vec<u8>> = match class {
        Class::Unicode(class) => (class.iter().flat_map(|range| range.start()..=range.end()))
            .map(|member| member.to_string().into_bytes())
            .take(MAX_LITERALS + 1)
            .collect(),
        Class::Bytes(class) => {
            class.iter().flat_map(|range| range.start()..=range.end()).map(|byte| vec![byte]).collect()
        }
    };
    if members.len() > MAX_LITERALS {
        return None;
    }
    let to_literal_byte = |&byte: &u8| {
        if byte.is_ascii_alphabetic() && members.contains(&vec![byte ^ 0x20]) {
            LiteralByte::CaseInsensitive(byte.to_ascii_lowercase())
        } else {
            LiteralByte::Exact(byte)
        }
    };
    Some(deduplicate_literals(members.iter().map(|member| member.iter().map(to_literal_byte).collect()).collect()))
}

fn compute_cross_product(mut heads: LiteralSet, tails: &LiteralSet) -> LiteralSet {
    if let [tail] = &tails[..] {
        for head in &mut heads {
            head.extend(tail);
        }
        return heads;
    }
    heads.iter().flat_map(|head| tails.iter().map(move |tail| [&head[..], tail].concat())).collect()
}

fn deduplicate_literals(mut literals: LiteralSet) -> LiteralSet {
    literals.sort();
    literals.dedup();
    literals
}

/// Returns a plan that requires each line of `literal` separately, because a block can end at any line end.
fn build_literal_plan(literal: &[LiteralByte]) -> QueryPlan {
    let lines = literal.split(|&symbol| symbol == LiteralByte::Exact(b'\n'));
    let grams = lines.map(extract_line_grams).filter(|grams| *grams != LineGrams::default());
    QueryPlan::all_of(grams.map(QueryPlan::Grams).collect())
}

fn extract_line_grams(line: &[LiteralByte]) -> LineGrams {
    let mut grams = LineGrams::default();
    if !line.iter().all(|symbol| symbol.get_byte().is_ascii()) {
        grams.bloom_rows.push(NON_ASCII_ROW);
    }
    let step = line.len().div_ceil(MAX_GRAMS).max(1);
    for window in line.array_windows::<QUADGRAM_BYTES>().step_by(step) {
        let hash = gram::hash_quadgram(gram::to_window(window.map(LiteralByte::get_byte)));
        grams.bloom_rows.push(gram::to_bloom_row(hash));
    }
    grams.trigram_sets.extend(line.array_windows().step_by(step).map(|&window| to_trigram_set(window)));
    if let &[first, second] = line {
        let any_suffix = to_trigram_set([first, second, second]);
        grams.trigram_sets.push(TrigramSet { first_suffix: 0, last_suffix: SUFFIX_COUNT as u8 - 1, ..any_suffix });
    }
    grams.bloom_rows.sort_unstable();
    grams.bloom_rows.dedup();
    grams.trigram_sets.sort_unstable();
    grams.trigram_sets.dedup();
    grams
}

/// Returns the trigrams that `window` can match. Case changes only the last bit of an id, so they are adjacent.
fn to_trigram_set(window: [LiteralByte; 3]) -> TrigramSet {
    let compute_id = |[a, b, c]: [u8; 3]| gram::compute_trigram_id(gram::to_window([a, b, c, c])) as usize;
    let first_id = compute_id(window.map(LiteralByte::get_byte));
    let last_id = compute_id(window.map(|symbol| match symbol {
        LiteralByte::Exact(byte) => byte,
        LiteralByte::CaseInsensitive(byte) => byte.to_ascii_uppercase(),
    }));
    TrigramSet {
        bigram: (first_id / SUFFIX_COUNT) as u16,
        first_suffix: (first_id % SUFFIX_COUNT) as u8,
        last_suffix: (last_id % SUFFIX_COUNT) as u8,
    }
}
