//! Recognizes binary files that are too short to be classified by their byte counts.

use std::io::{self, Read, Seek};
use std::path::Path;

use crate::{BinaryKind, ContentClass, read_header};

/// Returns [`ContentClass::Binary`] for a `source` with only a few NULs whose format does not store text as UTF-8, such
/// as one line of UTF-16. Otherwise it returns `content_class`. It reads `source` only for
/// [`ContentClass::TextWithNul`].
pub fn refine_content_class(source: &mut (impl Read + Seek), content_class: ContentClass) -> io::Result<ContentClass> {
    if content_class != ContentClass::TextWithNul {
        return Ok(content_class);
    }
    Ok(match BinaryKind::from_header(&read_header(source)?, Path::new("")) {
        // Text can start with a two-letter signature by chance.
        None | Some(BinaryKind::Other { .. }) => content_class,
        Some(_) => ContentClass::Binary,
    })
}
