//! Maps text to the identifiers of its grams. The builder and the query plan must agree on every function here.
//!
//! A byte is first reduced to a symbol: a 6-bit class that ignores case, and a flag for upper case. Three symbols
//! identify a trigram exactly, and four are hashed to a row of the Bloom filter.

/// The length of the grams in the Bloom filter, which are the longest in the index.
pub(crate) const QUADGRAM_BYTES: usize = 4;

/// The number of Bloom filter bits of a block. A typical block sets a third of them.
pub(crate) const BLOOM_ROW_COUNT: usize = 3 << 10;

/// The Bloom filter row that is reserved for the blocks with a byte outside ASCII. A search for even one accented
/// letter therefore skips all other blocks.
pub(crate) const NON_ASCII_ROW: u16 = 0;

/// A trigram's id is its bigram, which is the classes of its first two bytes, followed by its suffix.
pub(crate) const BIGRAM_COUNT: usize = 1 << (2 * CLASS_BITS);
/// A suffix is the class of the third byte, followed by whether any of the three symbols has the flag.
pub(crate) const SUFFIX_COUNT: usize = 1 << (CLASS_BITS + 1);
pub(crate) const TRIGRAM_COUNT: usize = BIGRAM_COUNT * SUFFIX_COUNT;

const CLASS_BITS: u32 = 6;
const CLASS_MASK: u8 = (1 << CLASS_BITS) - 1;
/// Upper-case letters have this flag, so that `PM_RESUME` skips the blocks that hold only `pm_resume`. So do the bytes
/// after `z`, which keeps them apart from the far more frequent lower-case text.
const FLAG: u8 = 1 << CLASS_BITS;

/// Four consecutive symbols, the first in the lowest byte.
pub(crate) type Window = u32;

/// Returns the symbol of `byte`. This is arithmetic and not a table, so that the compiler vectorizes it.
///
/// ASCII has exactly 64 characters from the space to `_`. The lower-case letters take the classes of the upper-case
/// ones, `` `{|}~ `` those of `@[\]^`, and all control characters that of `@`.
#[inline]
pub(crate) fn to_symbol(byte: u8) -> u8 {
    let class_mask = match byte {
        ..0x20 => 0,
        0x40..0x80 => CLASS_MASK >> 1,
        _ => CLASS_MASK,
    };
    let has_flag = byte.is_ascii_uppercase() | (byte > b'z');
    byte & class_mask | if has_flag { FLAG } else { 0 }
}

pub(crate) fn to_window(bytes: [u8; QUADGRAM_BYTES]) -> Window {
    Window::from_le_bytes(bytes.map(to_symbol))
}

/// Returns the id of the trigram that is the first three symbols of `window`.
#[inline]
pub(crate) fn compute_trigram_id(window: Window) -> u32 {
    let get_class = |index: u32| window >> (8 * index) & u32::from(CLASS_MASK);
    let has_flag = window & Window::from_le_bytes([FLAG, FLAG, FLAG, 0]) != 0;
    ((get_class(0) << CLASS_BITS | get_class(1)) << CLASS_BITS | get_class(2)) << 1 | u32::from(has_flag)
}

/// Returns the Bloom filter row of `window` in any case, without regard to [`NON_ASCII_ROW`].
#[inline]
pub(crate) fn hash_quadgram(window: Window) -> u16 {
    let classes = window & Window::from_le_bytes([CLASS_MASK; QUADGRAM_BYTES]);
    (((classes.wrapping_mul(0x9E37_79B1) >> 16) * BLOOM_ROW_COUNT as u32) >> 16) as u16
}

/// Returns the row that stores the quadgrams with `hash`. Those of the reserved row share the next one.
pub(crate) fn to_bloom_row(hash: u16) -> u16 {
    if hash == NON_ASCII_ROW { hash + 1 } else { hash }
}
