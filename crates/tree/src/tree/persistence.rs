//! Saves and loads a tree. Ignore rules are not stored.

use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

use super::{EntryMetadata, ListingState, Tree};
use crate::ignore_rules::IgnoreRules;

impl<M: EntryMetadata + Serialize + DeserializeOwned> Tree<M> {
    pub fn save(&self, file: &mut impl Write) -> io::Result<()> {
        let mut writer = BufWriter::with_capacity(64 << 10, ChecksumWriter(file, Xxh3Default::new()));
        let fields = (
            bstr::BStr::new(&self.names),
            &self.entries,
            &self.metadata,
            &self.directories,
            &self.free_directory_ids,
            self.tombstone_count,
        );
        postcard::serialize_with_flavor(&fields, WriterFlavor(&mut writer)).map_err(io::Error::other)?;
        let ChecksumWriter(file, digest) = writer.into_inner().map_err(io::IntoInnerError::into_error)?;
        file.write_all(&digest.digest().to_le_bytes())
    }

    /// Loads a tree that [`Tree::save`] wrote. Returns `None` if `bytes` are truncated or corrupt.
    pub fn load(root: &Path, bytes: &[u8]) -> Option<Tree<M>> {
        let (bytes, _) =
            bytes.split_last_chunk().filter(|(bytes, checksum)| xxh3_64(bytes).to_le_bytes() == **checksum)?;
        let (names, entries, metadata, directories, free_directory_ids, tombstone_count): (&[u8], _, _, _, _, _) =
            postcard::from_bytes(bytes).ok()?;
        let mut tree = Tree {
            names: names.to_vec(),
            entries,
            metadata,
            directories,
            free_directory_ids,
            tombstone_count,
            ..Tree::new(root)
        };
        let empty_rules: Arc<IgnoreRules> = Arc::default();
        for directory in &mut tree.directories {
            if directory.state != ListingState::Deleted {
                directory.rules = Some(empty_rules.clone());
            }
        }
        tree.block_revisions = vec![0; tree.entries.len().div_ceil(super::ENTRIES_PER_BLOCK)];
        tree.shrink_to_fit();
        Some(tree)
    }
}

/// Streams postcard's output to a writer, so that saving a tree does not hold a second copy of it in memory.
struct WriterFlavor<W>(W);

impl<W: Write> postcard::ser_flavors::Flavor for WriterFlavor<W> {
    type Output = ();
    type PushError = io::Error;
    type FinalizeError = io::Error;

    fn try_extend(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.write_all(bytes)
    }

    fn try_push(&mut self, byte: u8) -> io::Result<()> {
        self.0.write_all(&[byte])
    }

    fn finalize(mut self) -> io::Result<()> {
        self.0.flush()
    }
}

struct ChecksumWriter<W>(W, Xxh3Default);

impl<W: Write> Write for ChecksumWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&written| self.1.update(&bytes[..written]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
