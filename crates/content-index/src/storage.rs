//! Gives verified access to the sections of a segment file.

use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::ops::Range;

use bytemuck::Pod;
use memmap2::Mmap;

use crate::layout::{MAGIC, PAGE_BYTES, Section, SegmentHeader, SegmentLayout, compute_page_checksum};

pub(crate) struct SegmentStorage {
    source: Source,
    pub layout: SegmentLayout,
}

enum Source {
    /// Every page has been verified.
    Mapped(Mmap),
    /// Each access reads and verifies its pages.
    Unmapped(File),
}

pub(crate) fn create_corruption_error() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "the index segment is truncated or corrupt")
}

impl SegmentStorage {
    /// Maps `file` and verifies all of it.
    pub fn map(file: &File) -> io::Result<SegmentStorage> {
        let layout = read_layout(file)?;
        // SAFETY: segments are written once, under a temporary name, in a private directory, and never modified. An
        // external overwrite is formally undefined behaviour, though every bit pattern is valid for the types read and
        // all indexing is checked. Truncation raises SIGBUS. Only the service maps segments, and clients treat that
        // like any other exit.
        #[allow(unsafe_code)]
        let mmap = unsafe { Mmap::map(file)? };
        if mmap.len() != layout.get_file_len() {
            return Err(create_corruption_error());
        }
        let (body, checksums) = mmap.split_at(layout.body_len);
        verify_pages(0, body, checksums)?;
        Ok(SegmentStorage { source: Source::Mapped(mmap), layout })
    }

    /// Verifies only the header of `file`.
    pub fn open_unmapped(file: File) -> io::Result<SegmentStorage> {
        let layout = read_layout(&file)?;
        read_verified_bytes(&file, &layout, 0..size_of::<SegmentHeader>())?;
        Ok(SegmentStorage { source: Source::Unmapped(file), layout })
    }

    pub fn is_mapped(&self) -> bool {
        matches!(self.source, Source::Mapped(_))
    }

    #[inline]
    pub fn read_elements<T: Pod>(&self, section: Section<T>, elements: Range<usize>) -> io::Result<Cow<'_, [T]>> {
        let range = section.to_byte_range(elements).ok_or_else(create_corruption_error)?;
        match &self.source {
            Source::Mapped(mmap) => Ok(Cow::Borrowed(bytemuck::cast_slice(&mmap[range]))),
            Source::Unmapped(file) => {
                let bytes = read_verified_bytes(file, &self.layout, range.clone())?;
                Ok(Cow::Owned(bytemuck::pod_collect_to_vec(&bytes[range.start % PAGE_BYTES..][..range.len()])))
            }
        }
    }

    #[inline]
    pub fn read_section<T: Pod>(&self, section: Section<T>) -> io::Result<Cow<'_, [T]>> {
        self.read_elements(section, 0..section.len)
    }
}

/// Reads the header of `file`, and checks it against the file's size.
fn read_layout(file: &File) -> io::Result<SegmentLayout> {
    let header: SegmentHeader = bytemuck::pod_read_unaligned(&read_bytes(file, 0..size_of::<SegmentHeader>())?);
    let layout = SegmentLayout::new(&header);
    if header.magic != MAGIC || file.metadata()?.len() != layout.get_file_len() as u64 {
        return Err(create_corruption_error());
    }
    Ok(layout)
}

/// Returns the pages of `file` that hold `range`.
fn read_verified_bytes(file: &File, layout: &SegmentLayout, range: Range<usize>) -> io::Result<Vec<u8>> {
    let pages = range.start / PAGE_BYTES..range.end.div_ceil(PAGE_BYTES);
    let bytes = read_bytes(file, pages.start * PAGE_BYTES..layout.body_len.min(pages.end * PAGE_BYTES))?;
    verify_pages(pages.start, &bytes, &read_bytes(file, layout.get_checksum_range(pages.clone()))?)?;
    Ok(bytes)
}

fn read_bytes(file: &File, range: Range<usize>) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; range.len()];
    if quiver_os::read_at(file, &mut bytes, range.start as u64)? != range.len() {
        return Err(create_corruption_error());
    }
    Ok(bytes)
}

fn verify_pages(first_page_index: usize, bytes: &[u8], checksums: &[u8]) -> io::Result<()> {
    let pages = (first_page_index..).zip(bytes.chunks(PAGE_BYTES));
    let actual_checksums = pages.map(|(page_index, page)| compute_page_checksum(page_index, page));
    if actual_checksums.eq(checksums.as_chunks().0.iter().copied()) { Ok(()) } else { Err(create_corruption_error()) }
}
