//! Bitmaps as slices of words.

#[inline]
pub(crate) fn get_bit(words: &[u64], bit_index: usize) -> bool {
    words[bit_index / 64] >> (bit_index % 64) & 1 == 1
}

pub(crate) fn set_bit(words: &mut [u64], bit_index: usize) {
    words[bit_index / 64] |= 1 << (bit_index % 64);
}

pub(crate) fn iter_set_bits(words: &[u64]) -> impl Iterator<Item = usize> {
    words.iter().enumerate().flat_map(|(index, &word)| {
        std::iter::successors(Some(word), |word| Some(word & word.wrapping_sub(1)))
            .take_while(|&word| word != 0)
            .map(move |word| index * 64 + word.trailing_zeros() as usize)
    })
}

/// Intersects `words` with `other`, and returns whether any bit remains set.
pub(crate) fn intersect_bitmaps(words: &mut [u64], other: &[u64]) -> bool {
    words.iter_mut().zip(other).fold(0, |remaining, (word, other)| {
        *word &= other;
        remaining | *word
    }) != 0
}

pub(crate) fn count_set_bits(words: &[u64]) -> usize {
    words.iter().map(|word| word.count_ones() as usize).sum()
}
