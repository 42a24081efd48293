//! Looks up one ref in git's reftable format, which gix does not read.
//!
//! Refs come first in a table, sorted, and HEAD and `refs/heads` sort before remotes and tags. So a scan from the
//! start ends early, and the table's index is not needed.

use std::{cmp::Ordering, path::Path};

use bstr::{BStr, ByteSlice};
use gix_hash::{Kind, ObjectId};
use gix_ref::Target;

use crate::repository_files::{self, FileDependencies};

/// Returns the target of the ref `name`, `Some(None)` if it does not exist, or `None` if a table is corrupt.
pub fn find_ref(
    directory: &Path,
    name: &BStr,
    hash: Kind,
    dependencies: &mut FileDependencies,
) -> Option<Option<Target>> {
    for table in dependencies.read_tracked(directory.join("tables.list"))?.lines().rev() {
        match scan_table(&repository_files::read_regular_file(&directory.join(table.to_path().ok()?))?, name, hash)? {
            RefLookup::Absent => {}
            RefLookup::Deleted => break,
            RefLookup::Present(target) => return Some(Some(target)),
        }
    }
    Some(None)
}

enum RefLookup {
    Absent,
    Deleted,
    Present(Target),
}

fn scan_table(table: &[u8], ref_name: &[u8], hash: Kind) -> Option<RefLookup> {
    let mut header_length = match table.strip_prefix(b"REFT")?.first()? {
        1 => 24,
        2 => 28,
        _ => return None,
    };
    // The first block's length counts the table's header.
    let mut rest = table;
    let mut name = Vec::new();
    while let [b'r', a, b, c, ..] = *rest.get(header_length..)? {
        let block = rest.split_off(..u32::from_be_bytes([0, a, b, c]) as usize)?;
        let (block, restarts) = block.split_last_chunk()?;
        let end = block.len().checked_sub(3 * usize::from(u16::from_be_bytes(*restarts)))?;
        let mut records = block.get(header_length + 4..end)?;
        while !records.is_empty() {
            name.truncate(read_varint(&mut records)?);
            let suffix_and_type = read_varint(&mut records)?;
            name.extend_from_slice(records.split_off(..suffix_and_type >> 3)?);
            let _update_index = read_varint(&mut records)?;
            let kind = suffix_and_type & 7;
            let length = match kind {
                // `kind` is the number of object ids: none for a deletion, and two for a tag and its commit.
                0..=2 => kind * hash.len_in_bytes(),
                3 => read_varint(&mut records)?,
                _ => return None,
            };
            let value = records.split_off(..length)?;
            return Some(match (name.as_slice().cmp(ref_name), kind) {
                (Ordering::Less, _) => continue,
                (Ordering::Greater, _) => RefLookup::Absent,
                (Ordering::Equal, 0) => RefLookup::Deleted,
                (Ordering::Equal, 3) => RefLookup::Present(Target::Symbolic(value.as_bstr().try_into().ok()?)),
                (Ordering::Equal, _) => {
                    RefLookup::Present(Target::Object(ObjectId::try_from(&value[..hash.len_in_bytes()]).ok()?))
                }
            });
        }
        header_length = 0;
        rest = &rest[rest.iter().position(|&padding| padding != 0)?..];
    }
    Some(RefLookup::Absent)
}

fn read_varint(bytes: &mut &[u8]) -> Option<usize> {
    let mut value = 0usize;
    loop {
        let byte = *bytes.split_off_first()?;
        value |= usize::from(byte & 0x7f);
        if byte < 0x80 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(128)?;
    }
}
