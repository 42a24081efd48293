//! A table with one element for each trigram.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use crate::gram::TRIGRAM_COUNT;

/// A zeroed table in a mapping of its own. Each build creates a few, and glibc would keep their megabytes after it.
pub(crate) struct TrigramTable<T>(MmapMut, PhantomData<T>);

impl<T: Pod> Default for TrigramTable<T> {
    fn default() -> TrigramTable<T> {
        let layout = std::alloc::Layout::new::<[T; TRIGRAM_COUNT]>();
        let mapping = MmapMut::map_anon(layout.size()).unwrap_or_else(|_| std::alloc::handle_alloc_error(layout));
        TrigramTable(mapping, PhantomData)
    }
}

impl<T: Pod> Deref for TrigramTable<T> {
    type Target = [T; TRIGRAM_COUNT];

    #[inline]
    fn deref(&self) -> &Self::Target {
        bytemuck::from_bytes(&self.0)
    }
}

impl<T: Pod> DerefMut for TrigramTable<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Self::Target {
        bytemuck::from_bytes_mut(&mut self.0)
    }
}
