//! Pairs staged deletions with staged additions.

use std::{
    cmp::Reverse,
    collections::{HashMap, VecDeque},
    hash::{BuildHasher, RandomState},
};

use bstr::{BString, ByteSlice};

use crate::{objects::ObjectDatabase, staged::UnpairedFile};

/// Above either limit only exact renames are detected. `A` and `R` are both dirty, so the letter justifies no delay.
const MAX_SIMILARITY_FILES: usize = 64;
const MAX_SIMILARITY_BYTES: u64 = 2 << 20;

/// Removes the renames from `deleted` and `added`, and returns their new paths.
pub fn extract_renames(
    deleted: &mut Vec<UnpairedFile>,
    added: &mut Vec<UnpairedFile>,
    objects: &mut ObjectDatabase,
) -> Vec<BString> {
    // Git breaks ties in path order.
    deleted.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    added.sort_unstable_by(|a, b| a.0.cmp(&b.0));
    let mut renamed = extract_pairs(find_exact_renames(deleted, added), deleted, added);
    if let Some(pairs) = find_similar_renames(deleted, added, objects) {
        renamed.extend(extract_pairs(pairs, deleted, added));
    }
    renamed
}

/// Removes `pairs` from the lists and returns their new paths. Each pair is an index into `deleted` and one into
/// `added`, with the best pair first. A file is part of at most one rename.
fn extract_pairs(
    pairs: Vec<(usize, usize)>,
    deleted: &mut Vec<UnpairedFile>,
    added: &mut Vec<UnpairedFile>,
) -> Vec<BString> {
    let mut is_source = vec![false; deleted.len()];
    let mut is_target = vec![false; added.len()];
    for (source_index, target_index) in pairs {
        if !is_source[source_index] && !is_target[target_index] {
            is_source[source_index] = true;
            is_target[target_index] = true;
        }
    }
    let mut is_source = is_source.into_iter();
    let mut is_target = is_target.into_iter();
    deleted.retain(|_| is_source.next() == Some(false));
    added.extract_if(.., |_| is_target.next() == Some(true)).map(|(path, _)| path).collect()
}

fn find_exact_renames(deleted: &[UnpairedFile], added: &[UnpairedFile]) -> Vec<(usize, usize)> {
    let mut sources: HashMap<_, VecDeque<usize>> = HashMap::new();
    for (source_index, (_, version)) in deleted.iter().enumerate() {
        sources.entry((version.id, version.is_regular())).or_default().push_back(source_index);
    }
    let find_pair = |(target_index, (_, version)): (usize, &UnpairedFile)| {
        Some((sources.get_mut(&(version.id, version.is_regular()))?.pop_front()?, target_index))
    };
    added.iter().enumerate().filter_map(find_pair).collect()
}

/// Returns the similar pairs, best first. As in git, at least half of the larger file must consist of shared chunks.
fn find_similar_renames(
    deleted: &[UnpairedFile],
    added: &[UnpairedFile],
    objects: &mut ObjectDatabase,
) -> Option<Vec<(usize, usize)>> {
    if deleted.is_empty() || added.is_empty() || deleted.len() + added.len() > MAX_SIMILARITY_FILES {
        return None;
    }
    let hasher = RandomState::new();
    let mut remaining_bytes = MAX_SIMILARITY_BYTES;
    let mut build_histograms = |files: &[UnpairedFile]| -> Option<Vec<(usize, ChunkHistogram)>> {
        let regular = files.iter().enumerate().filter(|(_, (_, version))| version.is_regular());
        regular
            .map(|(index, (_, version))| {
                remaining_bytes = remaining_bytes.checked_sub(objects.get_object_size(&version.id)?)?;
                Some((index, ChunkHistogram::from_blob(objects.read_blob(&version.id)?, &hasher)))
            })
            .collect()
    };
    let sources = build_histograms(deleted)?;
    let targets = build_histograms(added)?;
    let mut scored = Vec::new();
    for (target_index, target) in &targets {
        for (source_index, source) in &sources {
            let permille = source.count_shared_bytes(target) * 1000 / source.size.max(target.size).max(1);
            if permille >= 500 {
                let has_same_name =
                    deleted[*source_index].0.rsplit_str("/").next() == added[*target_index].0.rsplit_str("/").next();
                scored.push((Reverse((permille, has_same_name)), *source_index, *target_index));
            }
        }
    }
    scored.sort_by_key(|(score, ..)| *score);
    Some(scored.into_iter().map(|(_, source_index, target_index)| (source_index, target_index)).collect())
}

/// A file as a multiset of lines, with long lines split into chunks of 64 bytes.
struct ChunkHistogram {
    size: usize,
    bytes_by_hash: HashMap<u64, usize>,
}

impl ChunkHistogram {
    fn from_blob(blob: &[u8], hasher: &RandomState) -> Self {
        let is_binary = blob[..blob.len().min(8000)].contains(&0);
        let text = if is_binary { blob.to_vec() } else { blob.replace("\r\n", "\n") };
        let mut bytes_by_hash = HashMap::new();
        for chunk in text.lines_with_terminator().flat_map(|line| line.chunks(64)) {
            *bytes_by_hash.entry(hasher.hash_one(chunk)).or_default() += chunk.len();
        }
        Self { size: blob.len(), bytes_by_hash }
    }

    fn count_shared_bytes(&self, other: &Self) -> usize {
        self.bytes_by_hash.iter().filter_map(|(hash, bytes)| Some(bytes.min(other.bytes_by_hash.get(hash)?))).sum()
    }
}
