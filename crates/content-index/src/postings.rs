//! The compressed list of the blocks that hold one trigram.
//!
//! A list is a bitmap of blocks without its zero words. Each remaining word starts with a LEB128 number: the count of
//! zero words before it, shifted left, with the low bit set if the word has several bits. The index of a single bit
//! follows as one byte. Otherwise one byte says which bytes of the word are not zero, and those bytes follow.

use std::hint::select_unpredictable;

/// This exceeds the size of the encoding of one word.
pub(crate) const MAX_ENCODED_BYTES: usize = 16;

/// Encodes `word`, which is not zero and follows `skipped_count` zero words, and returns the length of the encoding.
///
/// Half of all words have a single bit, so a branch on that would be mispredicted.
#[inline]
pub(crate) fn encode_word(word: u64, skipped_count: u32, output: &mut [u8; MAX_ENCODED_BYTES]) -> usize {
    let has_single_bit = word & (word - 1) == 0;
    let mut descriptor_index = 0;
    let mut header = skipped_count << 1 | u32::from(!has_single_bit);
    while header >= 0x80 {
        output[descriptor_index] = header as u8 | 0x80;
        header >>= 7;
        descriptor_index += 1;
    }
    output[descriptor_index] = header as u8;
    descriptor_index += 1;
    let mut len = descriptor_index + 1;
    let mut byte_bitmap = 0;
    for (index, byte) in word.to_le_bytes().into_iter().enumerate() {
        output[len % MAX_ENCODED_BYTES] = byte;
        len += usize::from(byte != 0);
        byte_bitmap |= u8::from(byte != 0) << index;
    }
    output[descriptor_index] = select_unpredictable(has_single_bit, word.trailing_zeros() as u8, byte_bitmap);
    len - usize::from(has_single_bit)
}

/// Sets the bits of `list` in `bitmap`. Returns `None` if `list` is malformed or too long for `bitmap`.
pub(crate) fn decode_list(mut list: &[u8], bitmap: &mut [u64]) -> Option<()> {
    let mut word_index = 0;
    while let Some(&first_byte) = list.split_off_first() {
        let mut header = usize::from(first_byte & 0x7F);
        let mut last_byte = first_byte;
        let mut shift = 0;
        while last_byte >= 0x80 {
            last_byte = *list.split_off_first()?;
            shift += 7;
            header |= usize::from(last_byte & 0x7F).checked_shl(shift)?;
        }
        word_index += header >> 1;
        let word = bitmap.get_mut(word_index)?;
        word_index += 1;
        let mut descriptor = *list.split_off_first()?;
        if header & 1 == 0 {
            *word |= 1 << (descriptor % 64);
            continue;
        }
        while descriptor != 0 {
            *word |= u64::from(*list.split_off_first()?) << (8 * descriptor.trailing_zeros());
            descriptor &= descriptor - 1;
        }
    }
    Some(())
}
