//! Finds the names of a block that contain a substring, without copying or lowercasing them.

use crate::extensions::ExtensionKey;
use crate::summary::EntryMask;

/// The number of offsets that are tested at once. The loops over a chunk have no branches, so that they vectorize.
const CHUNK_BYTES: usize = u64::BITS as usize;
/// The bit in which the two cases of an ASCII letter differ.
const CASE_BIT: u8 = 0x20;

/// A folded, non-empty substring of a name. A NUL stands for the start or the end of the name.
pub(crate) struct Needle {
    text: Box<[u8]>,
    /// This is present if the needle matches exactly the names that have one extension.
    pub extension: Option<ExtensionKey>,
}

impl Needle {
    pub fn new(text: &[u8]) -> Needle {
        let extension = text.strip_prefix(b".").and_then(|text| ExtensionKey::new(text.strip_suffix(b"\0")?));
        Needle { text: text.into(), extension }
    }

    /// Returns the mask of the NUL-terminated `names` that contain this needle, ignoring ASCII case.
    ///
    /// Counting NULs identifies the name that an occurrence is in, without reading any entry.
    pub fn find_names(&self, names: &[u8]) -> EntryMask {
        // No NUL precedes the first name.
        let mut mask = EntryMask::from(self.text.strip_prefix(b"\0").is_some_and(|rest| has_prefix(names, rest)));
        // The last NUL starts no name, so no occurrence starts there.
        let offset_count = (names.len() + 1).saturating_sub(self.text.len().max(2));
        let Some(last_start) = offset_count.checked_sub(CHUNK_BYTES) else {
            for offset in (0..offset_count).filter(|&offset| has_prefix(&names[offset..], &self.text)) {
                mask |= 1 << count_nuls(&names[..=offset]);
            }
            return mask;
        };
        let probes = [0, self.text.len() / 2, self.text.len() - 1].map(|index| (index, self.text[index]));
        let is_fully_probed = self.text.len() <= probes.len();
        let mut counted_length = 0;
        let mut nul_count = 0;
        for chunk_index in 0..offset_count.div_ceil(CHUNK_BYTES) {
            // The last chunk overlaps the previous one.
            let start = (chunk_index * CHUNK_BYTES).min(last_start);
            let mut candidates = probe_chunk(&names[start..], probes);
            if candidates == 0 {
                continue;
            }
            nul_count += count_nuls(&names[counted_length..start]);
            counted_length = start;
            let nul_bits = pack_flags(&get_chunk(names, start).map(|byte| u8::from(byte == 0)));
            while candidates != 0 {
                let offset = candidates.trailing_zeros();
                candidates &= candidates - 1;
                if is_fully_probed || has_prefix(&names[start + offset as usize..], &self.text) {
                    mask |= 1 << (nul_count + (nul_bits << (u64::BITS - 1 - offset)).count_ones());
                    // Skip to the NUL that ends this name.
                    let later_nuls = nul_bits & !1 << offset;
                    candidates &= later_nuls | later_nuls.wrapping_neg();
                }
            }
        }
        mask
    }
}

/// Returns a bitset of the first `CHUNK_BYTES` offsets of `text` at which every probe, an index and a byte, matches.
#[inline]
fn probe_chunk(text: &[u8], probes: [(usize, u8); 3]) -> u64 {
    let mut flags = [1; CHUNK_BYTES];
    for (index, expected) in probes {
        let case_bit = if expected.is_ascii_lowercase() { CASE_BIT } else { 0 };
        for (flag, byte) in flags.iter_mut().zip(get_chunk(text, index)) {
            *flag &= u8::from(byte | case_bit == expected);
        }
    }
    if flags.iter().fold(0, |any, flag| any | flag) == 0 { 0 } else { pack_flags(&flags) }
}

/// Converts bytes that are 0 or 1 to the bits of one word.
#[inline]
fn pack_flags(flags: &[u8; CHUNK_BYTES]) -> u64 {
    /// Multiplying by this moves the low bit of byte `n` to bit `56 + n`.
    const GATHER_MULTIPLIER: u64 = 0x0102_0408_1020_4080;
    let words = flags.as_chunks::<8>().0.iter();
    words.rfold(0, |bits, word| bits << 8 | u64::from_le_bytes(*word).wrapping_mul(GATHER_MULTIPLIER) >> 56)
}

#[inline]
fn count_nuls(text: &[u8]) -> u32 {
    let count = |chunk: &[u8]| u32::from(chunk.iter().map(|&byte| u8::from(byte == 0)).sum::<u8>());
    let (chunks, remainder) = text.as_chunks::<CHUNK_BYTES>();
    chunks.iter().map(|chunk| count(chunk)).sum::<u32>() + count(remainder)
}

#[inline]
fn get_chunk(text: &[u8], start: usize) -> &[u8; CHUNK_BYTES] {
    text[start..].first_chunk().expect("a chunk ends within the names")
}

#[inline]
fn has_prefix(text: &[u8], lowercase_prefix: &[u8]) -> bool {
    text.len() >= lowercase_prefix.len()
        && text.iter().zip(lowercase_prefix).all(|(byte, expected)| byte.to_ascii_lowercase() == *expected)
}

#[cfg(test)]
mod tests {
    use bstr::ByteSlice;

    use super::*;

    #[test]
    fn find_names_matches_substring_search_at_every_block_length() {
        // Space and NUL, and `@` and the backtick, differ only in `CASE_BIT`.
        const ALPHABET: &[u8] = b"aAbB. @`";
        let mut rng = fastrand::Rng::with_seed(1);
        for round in 0..2000 {
            let mut generate_text = |max_length: usize| -> Vec<u8> {
                (0..rng.usize(1..=max_length)).map(|_| ALPHABET[rng.usize(..ALPHABET.len())]).collect()
            };
            let max_length = if round % 7 == 0 { 90 } else { 6 };
            let names: Vec<Vec<u8>> = (0..=round % 128).map(|_| generate_text(max_length)).collect();
            let subjects: Vec<Vec<u8>> =
                names.iter().map(|name| [b"\0", &name.to_ascii_lowercase()[..], b"\0"].concat()).collect();
            let subject = &subjects[rng.usize(..subjects.len())];
            let start = rng.usize(..subject.len());
            let text = &subject[start..rng.usize(start + 1..=subject.len())];

            let expected =
                subjects.iter().rfold(0, |mask, subject| mask << 1 | EntryMask::from(subject.contains_str(text)));
            let block = [names.join(&0), vec![0]].concat();
            assert_eq!(Needle::new(text).find_names(&block), expected, "{:?} in {:?}", text.as_bstr(), block.as_bstr());
        }
    }
}
