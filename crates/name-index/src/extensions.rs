//! The commonest extensions of a block, which answer `*.ext` without reading its names.

use std::cmp::Reverse;
use std::num::NonZeroU32;

use bstr::ByteSlice;

use crate::summary::EntryMask;

/// With this many extensions, a table takes one byte per entry.
const MAX_EXTENSIONS: usize = 6;

/// A folded extension of one to four bytes, without its dot.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct ExtensionKey(NonZeroU32);

/// The entries of one block that have each of its commonest extensions.
#[derive(Clone, Copy, Default)]
pub(crate) struct ExtensionTable {
    keys: [Option<ExtensionKey>; MAX_EXTENSIONS],
    masks: [EntryMask; MAX_EXTENSIONS],
    /// Whether `keys` has every extension of the block that an [`ExtensionKey`] can hold.
    is_complete: bool,
}

impl ExtensionKey {
    /// Returns `None` if `extension` is empty, is too long, or contains a dot or a NUL.
    #[inline]
    pub fn new(extension: &[u8]) -> Option<ExtensionKey> {
        if extension.len() > size_of::<u32>() || extension.iter().any(|byte| matches!(byte, b'.' | 0)) {
            return None;
        }
        NonZeroU32::new(extension.iter().fold(0, |key, &byte| key << 8 | u32::from(byte))).map(ExtensionKey)
    }
}

impl ExtensionTable {
    /// Builds the table of a block from its folded, NUL-terminated `names`.
    pub fn new(names: &[u8]) -> ExtensionTable {
        let mut extensions: Vec<(ExtensionKey, EntryMask)> = Vec::new();
        for (index, name) in names.split_str(b"\0").enumerate() {
            let dot = name.iter().rposition(|&byte| byte == b'.');
            let Some(key) = dot.and_then(|dot| ExtensionKey::new(&name[dot + 1..])) else { continue };
            match extensions.iter_mut().find(|(other_key, _)| *other_key == key) {
                Some((_, mask)) => *mask |= 1 << index,
                None => extensions.push((key, 1 << index)),
            }
        }
        extensions.sort_by_key(|(_, mask)| Reverse(mask.count_ones()));
        let mut table = ExtensionTable { is_complete: extensions.len() <= MAX_EXTENSIONS, ..ExtensionTable::default() };
        for (slot, (key, mask)) in extensions.into_iter().take(MAX_EXTENSIONS).enumerate() {
            table.keys[slot] = Some(key);
            table.masks[slot] = mask;
        }
        table
    }

    /// Returns the entries whose extension is `key`, or `None` if only their names can tell.
    #[inline]
    pub fn get_mask(&self, key: ExtensionKey) -> Option<EntryMask> {
        let slot = self.keys.iter().position(|&stored| stored == Some(key));
        slot.map(|slot| self.masks[slot]).or(self.is_complete.then_some(0))
    }
}
