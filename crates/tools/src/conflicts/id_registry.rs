//! Keeps each conflict's number while other conflicts are resolved and its file is edited.
//!
//! A block is identified by its file, the file's three stages in git's index, and its text. Duplicates, which are
//! blocks that agree in all of these, are distinguished by their [`BlockLocation`]. A block that could be either of two
//! known ones gets a new number, so an old number means its own block or none.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use bstr::ByteSlice;
use quiver_git::{ConflictBlock, UnmergedFile};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

/// Each block keeps its first location, which returns when the merge is restarted, and its most recent ones.
const MAX_LOCATIONS: usize = 6;
const CONTEXT_LINE_COUNT: usize = 3;
/// Content numbers have 12 digits, which no counter reaches.
const FIRST_CONTENT_NUMBER: u64 = 100_000_000_000;

/// The numbers assigned in one worktree. A number is never assigned twice, not even in a later merge.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ConflictIdRegistry {
    pub version: u32,
    pub last_number: u64,
    /// The commit that is being merged into. Git moves it only when the merge or the rebase step has ended.
    head: String,
    /// The duplicates of each [`ConflictFingerprint::identity`], in ascending order of number.
    blocks: BTreeMap<u64, Vec<RegistryEntry>>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct RegistryEntry {
    number: u64,
    /// Lets one conflict be found without reading the other files. If it is zero, they are all read.
    #[serde(default)]
    path_hash: PathHash,
    /// Entries that were numbered in one call have the same batch, and their numbers follow the order of the file.
    batch: u64,
    locations: Vec<BlockLocation>,
}

/// The hash of a file's absolute path.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PathHash(u64);

/// The hashes that identify one conflict.
pub(super) struct ConflictFingerprint {
    path_hash: PathHash,
    /// The hash of the path, the ids of the stages and the block's text.
    identity: u64,
    location: BlockLocation,
}

/// The hashes of all the text before a block, all the text after it, and the nearest lines on both sides.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct BlockLocation {
    prefix: u64,
    suffix: u64,
    context: u64,
}

/// The registry entry that one current block matches, judged by its location.
#[derive(Clone, Copy, PartialEq)]
enum EntryMatch {
    Unknown,
    /// The block matches only the entry with this index.
    Unique(usize),
    Ambiguous,
}

impl Default for ConflictIdRegistry {
    fn default() -> ConflictIdRegistry {
        ConflictIdRegistry {
            version: ConflictIdRegistry::VERSION,
            last_number: 0,
            head: String::new(),
            blocks: BTreeMap::new(),
        }
    }
}

impl ConflictIdRegistry {
    pub const VERSION: u32 = 1;

    /// Returns the file of the conflict `number`, if it was numbered during the merge into `head`.
    pub fn find_file(&self, head: &str, number: u64) -> Option<PathHash> {
        let entry = self.blocks.values().flatten().find(|entry| entry.number == number)?;
        (self.head == head).then_some(entry.path_hash)
    }

    /// Returns whether a conflict in the file `path_hash` was numbered during the merge into `head`.
    pub fn contains_file(&self, head: &str, path_hash: PathHash) -> bool {
        self.head == head && self.blocks.values().flatten().any(|entry| entry.path_hash == path_hash)
    }

    /// Returns a number for each of `fingerprints`, which cover whole files in listing order, and records their locations.
    pub fn assign_numbers(&mut self, head: &str, fingerprints: &[ConflictFingerprint]) -> Vec<u64> {
        if self.head != head {
            self.head = head.to_owned();
            self.blocks.clear();
        }
        let mut duplicates: HashMap<u64, Vec<usize>> = HashMap::new();
        for (index, fingerprint) in fingerprints.iter().enumerate() {
            duplicates.entry(fingerprint.identity).or_default().push(index);
        }
        let mut entry_matches = vec![EntryMatch::Unknown; fingerprints.len()];
        for (identity, indexes) in duplicates {
            let Some(entries) = self.blocks.get(&identity) else { continue };
            let locations: Vec<BlockLocation> = indexes.iter().map(|&index| fingerprints[index].location).collect();
            for (index, entry_match) in indexes.into_iter().zip(match_duplicates(entries, &locations)) {
                entry_matches[index] = entry_match;
            }
        }

        let batch = self.last_number;
        let mut numbers = Vec::with_capacity(fingerprints.len());
        for (fingerprint, entry_match) in fingerprints.iter().zip(entry_matches) {
            let entries = self.blocks.entry(fingerprint.identity).or_default();
            if let EntryMatch::Unique(index) = entry_match {
                entries[index].record_location(fingerprint.location);
                numbers.push(entries[index].number);
            } else {
                self.last_number += 1;
                entries.push(RegistryEntry {
                    number: self.last_number,
                    path_hash: fingerprint.path_hash,
                    batch,
                    locations: vec![fingerprint.location],
                });
                numbers.push(self.last_number);
            }
        }
        numbers
    }
}

impl PathHash {
    pub fn new(path: &Path) -> PathHash {
        PathHash(xxh3_64(path.as_os_str().as_encoded_bytes()))
    }
}

impl RegistryEntry {
    fn record_location(&mut self, location: BlockLocation) {
        if self.locations.contains(&location) {
            return;
        }
        if self.locations.len() >= MAX_LOCATIONS {
            self.locations.remove(1);
        }
        self.locations.push(location);
    }
}

/// Matches the duplicates that are now at `locations`, in file order, to `entries`, by the strongest evidence first.
fn match_duplicates(entries: &[RegistryEntry], locations: &[BlockLocation]) -> Vec<EntryMatch> {
    // A location is recorded for a second entry only after a block was renumbered, so the later entry is current.
    let mut by_location = HashMap::new();
    for (index, entry) in entries.iter().enumerate() {
        by_location.extend(entry.locations.iter().map(|known| ((known.prefix, known.suffix), index)));
    }
    let find_exact = |location: &BlockLocation| by_location.get(&(location.prefix, location.suffix)).copied();
    let mut entry_matches: Vec<EntryMatch> =
        locations.iter().map(|location| find_exact(location).map_or(EntryMatch::Unknown, EntryMatch::Unique)).collect();

    // One edit leaves every other block its whole prefix or its whole suffix.
    match_by_keys(entries, locations, &mut entry_matches, |location| [location.prefix, location.suffix]);
    match_by_keys(entries, locations, &mut entry_matches, |location| [location.context]);

    // If no duplicate has been added or removed, their order identifies them.
    let is_complete = entries.len() == locations.len() && entries.iter().all(|entry| entry.batch == entries[0].batch);
    let is_in_order = |(index, entry_match): (usize, &EntryMatch)| match *entry_match {
        EntryMatch::Unique(entry_index) => entry_index == index,
        EntryMatch::Unknown | EntryMatch::Ambiguous => true,
    };
    if is_complete && entry_matches.iter().enumerate().all(is_in_order) {
        return (0..entries.len()).map(EntryMatch::Unique).collect();
    }
    entry_matches
}

/// Recognizes each unknown block that shares a key with exactly one entry, unless another block claims that entry.
fn match_by_keys<const N: usize>(
    entries: &[RegistryEntry],
    locations: &[BlockLocation],
    entry_matches: &mut [EntryMatch],
    get_keys: impl Fn(&BlockLocation) -> [u64; N],
) {
    let mut by_key: HashMap<u64, EntryMatch> = HashMap::new();
    for (index, entry) in entries.iter().enumerate() {
        for key in entry.locations.iter().flat_map(&get_keys) {
            let known = by_key.entry(key).or_insert(EntryMatch::Unknown);
            *known = known.combine(EntryMatch::Unique(index));
        }
    }
    let unknown_indexes: Vec<usize> =
        (0..locations.len()).filter(|&index| entry_matches[index] == EntryMatch::Unknown).collect();
    for &index in &unknown_indexes {
        let matches = get_keys(&locations[index]).into_iter().filter_map(|key| by_key.get(&key).copied());
        entry_matches[index] = matches.fold(EntryMatch::Unknown, EntryMatch::combine);
    }
    let mut claim_counts = vec![0_usize; entries.len()];
    for entry_match in entry_matches.iter() {
        if let EntryMatch::Unique(entry_index) = *entry_match {
            claim_counts[entry_index] += 1;
        }
    }
    for index in unknown_indexes {
        if matches!(entry_matches[index], EntryMatch::Unique(entry_index) if claim_counts[entry_index] > 1) {
            entry_matches[index] = EntryMatch::Ambiguous;
        }
    }
}

impl EntryMatch {
    fn combine(self, other: EntryMatch) -> EntryMatch {
        if self == EntryMatch::Unknown || self == other { other } else { EntryMatch::Ambiguous }
    }
}

impl ConflictFingerprint {
    /// Returns the fingerprint of a conflict that has no markers.
    pub fn from_file(unmerged: &UnmergedFile) -> ConflictFingerprint {
        ConflictFingerprint {
            path_hash: PathHash::new(&unmerged.path),
            identity: hash_file(unmerged),
            location: BlockLocation::default(),
        }
    }

    /// Returns the fingerprint of each of `blocks`, in time linear in the length of `text`.
    pub fn from_blocks(unmerged: &UnmergedFile, text: &[u8], blocks: &[ConflictBlock]) -> Vec<ConflictFingerprint> {
        let path_hash = PathHash::new(&unmerged.path);
        let file_hash = hash_file(unmerged);
        let mut fingerprints = Vec::with_capacity(blocks.len());
        // The seeds differ so that a prefix and a suffix with the same text have different hashes.
        let mut prefix = 1;
        let mut suffix = 2;
        let mut start = 0;
        for ConflictBlock { byte_range, .. } in blocks {
            prefix = xxh3_64_with_seed(&text[start..byte_range.start], prefix);
            start = byte_range.start;
            let before = text[..byte_range.start].lines().rev().take(CONTEXT_LINE_COUNT);
            let after = text[byte_range.end..].lines().take(CONTEXT_LINE_COUNT);
            let context = before.chain([&b"\n"[..]]).chain(after).fold(0, |seed, line| xxh3_64_with_seed(line, seed));
            let identity = xxh3_64_with_seed(&text[byte_range.clone()], file_hash);
            fingerprints.push(ConflictFingerprint {
                path_hash,
                identity,
                location: BlockLocation { prefix, suffix: 0, context },
            });
        }
        let mut end = text.len();
        for (fingerprint, ConflictBlock { byte_range, .. }) in fingerprints.iter_mut().zip(blocks).rev() {
            suffix = xxh3_64_with_seed(&text[byte_range.end..end], suffix);
            end = byte_range.end;
            fingerprint.location.suffix = suffix;
        }
        fingerprints
    }

    /// Returns a number that needs no stored state, and that means this block only while its file is unchanged.
    pub fn get_content_number(&self) -> u64 {
        let parts = [self.identity, self.location.prefix, self.location.suffix].map(u64::to_le_bytes);
        FIRST_CONTENT_NUMBER + xxh3_64(parts.as_flattened()) % (9 * FIRST_CONTENT_NUMBER)
    }
}

/// Returns whether `number` is in the range of [`ConflictFingerprint::get_content_number`].
pub(super) fn is_content_number(number: u64) -> bool {
    (FIRST_CONTENT_NUMBER..10 * FIRST_CONTENT_NUMBER).contains(&number)
}

/// Hashes the path and the stages. The stages distinguish merges that have the same HEAD, such as two stash pops.
fn hash_file(unmerged: &UnmergedFile) -> u64 {
    let ids = unmerged.stages.iter().map(|stage| stage.as_ref().map_or(&[][..], |stage| &stage.object_id));
    ids.fold(PathHash::new(&unmerged.path).0, |seed, id| xxh3_64_with_seed(id, seed))
}
