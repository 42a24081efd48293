//! Identifies what a file is when it is not searchable text.

use std::fmt;
use std::io::{self, Read, Seek};
use std::path::Path;

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use infer::MatcherType;

/// Enough to reach the third entry of most Office files, whose name identifies the format.
const HEADER_BYTES: usize = 8 << 10;

/// The reason why a file is not searchable text. It displays as a noun phrase that can follow "The file is".
///
/// It is for messages only, and never changes how a file is decoded.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BinaryKind {
    /// An archive or a compressed file.
    Archive { format: &'static str, mime_type: &'static str },
    /// An Office, OpenDocument or EPUB file. `name` includes its indefinite article.
    Document { name: &'static str },
    /// Any other format with a signature, such as an image or an executable.
    Other { mime_type: &'static str },
    /// UTF-32 with a BOM. No decoder is available for it.
    Utf32,
    /// Probably UTF-16 of this byte order, without a BOM. It is readable if the caller names the encoding.
    Utf16WithoutBom(&'static Encoding),
}

impl BinaryKind {
    /// Identifies the file at `path` from the result of [`read_header`]. Returns `None` if nothing is recognized.
    ///
    /// Some signatures are two letters, so [`BinaryKind::Other`] is reliable only for a file that has a NUL.
    pub fn from_header(header: &[u8], path: &Path) -> Option<BinaryKind> {
        if header.starts_with(b"\xff\xfe\0\0") || header.starts_with(b"\0\0\xfe\xff") {
            return Some(BinaryKind::Utf32);
        }
        if Encoding::for_bom(header).is_some() {
            return None;
        }
        identify_format(header, path).or_else(|| identify_utf16(header).map(BinaryKind::Utf16WithoutBom))
    }

    /// Returns a sentence, without its period, that says how to get the file's text, if there is a way.
    pub fn get_advice(&self) -> Option<&'static str> {
        match self {
            BinaryKind::Archive { .. } => Some("Extract it first"),
            BinaryKind::Document { .. } => Some("Convert it to text or PDF first"),
            BinaryKind::Other { .. } => None,
            BinaryKind::Utf32 => Some("Convert it first, e.g. with iconv -f UTF-32 -t UTF-8"),
            BinaryKind::Utf16WithoutBom(encoding) if *encoding == UTF_16BE => Some("Set encoding: utf-16be"),
            BinaryKind::Utf16WithoutBom(_) => Some("Set encoding: utf-16le"),
        }
    }
}

impl fmt::Display for BinaryKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            BinaryKind::Archive { format, mime_type } => write!(formatter, "a .{format} archive, {mime_type}"),
            BinaryKind::Document { name } => formatter.write_str(name),
            BinaryKind::Other { mime_type } => formatter.write_str(mime_type),
            BinaryKind::Utf32 => formatter.write_str("UTF-32 text"),
            BinaryKind::Utf16WithoutBom(encoding) => write!(formatter, "probably {} without a BOM", encoding.name()),
        }
    }
}

/// Returns enough of the start of `source` to identify its format. It rewinds `source` before and after reading.
pub fn read_header(source: &mut (impl Read + Seek)) -> io::Result<Vec<u8>> {
    let mut header = Vec::with_capacity(HEADER_BYTES);
    source.rewind()?;
    source.by_ref().take(HEADER_BYTES as u64).read_to_end(&mut header)?;
    source.rewind()?;
    Ok(header)
}

fn identify_format(header: &[u8], path: &Path) -> Option<BinaryKind> {
    let file_type = infer::get(header).filter(|file_type| file_type.matcher_type() != MatcherType::Text)?;
    let format = file_type.extension();
    let mime_type = file_type.mime_type();
    if format == "zip" || file_type.matcher_type() == MatcherType::Doc || format == "epub" {
        // Writers order a container's entries differently, and all legacy Office formats share one signature.
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
        if let Some(name) = get_document_name(&extension).or_else(|| get_document_name(format)) {
            let is_unconfirmed = format == "doc" && get_document_name(&extension).is_none();
            return Some(BinaryKind::Document { name: if is_unconfirmed { "an OLE compound file" } else { name } });
        }
    }
    Some(match format {
        "zip" | "tar" | "rar" | "gz" | "bz2" | "bz3" | "7z" | "xz" | "cab" | "deb" | "Z" | "lz" | "rpm" | "zst"
        | "lz4" => BinaryKind::Archive { format, mime_type },
        _ => BinaryKind::Other { mime_type },
    })
}

fn get_document_name(extension: &str) -> Option<&'static str> {
    match extension {
        "doc" | "docx" | "docm" | "dotx" => Some("a Word document"),
        "xls" | "xlsx" | "xlsm" | "xlsb" => Some("an Excel workbook"),
        "ppt" | "pptx" | "pptm" => Some("a PowerPoint presentation"),
        "odt" | "ods" | "odp" => Some("an OpenDocument file"),
        "epub" => Some("an EPUB book"),
        _ => None,
    }
}

/// Returns the byte order in which `header` is plausible as UTF-16 text, if there is one.
fn identify_utf16(header: &[u8]) -> Option<&'static Encoding> {
    let is_utf8 = str::from_utf8(header).map_or_else(|error| error.error_len().is_none(), |_| true);
    let score_byte_order = |encoding: &'static Encoding| {
        let (text, _) = encoding.decode_without_bom_handling(header);
        // A full header may end inside a surrogate pair.
        let text = if header.len() == HEADER_BYTES { text.trim_end_matches('\u{fffd}') } else { &text };
        let is_invalid =
            |c: char| ('\u{fffd}'..='\u{ffff}').contains(&c) || c.is_control() && !"\t\n\r\x0c\x1b".contains(c);
        if text.contains(is_invalid) {
            return None;
        }
        // The high byte of a character below U+0900 is a control code that 8-bit text does not contain. A zero
        // low byte is more likely to be the high byte of a small integer.
        let low_count = text.chars().filter(|&c| c < '\u{900}' && c as u8 != 0).count();
        let is_mostly_low = low_count >= 2 && low_count * 2 > text.chars().count();
        let has_ascii_unit = text.contains(|c: char| c.is_ascii());
        (is_mostly_low || has_ascii_unit && !is_utf8 && text.contains(['\n', ' '])).then_some((low_count, encoding))
    };
    let candidates = [UTF_16BE, UTF_16LE].into_iter().filter_map(score_byte_order);
    candidates.max_by_key(|(low_count, _)| *low_count).map(|(_, encoding)| encoding)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe_file(bytes: &[u8], name: &str) -> Option<String> {
        let header = read_header(&mut io::Cursor::new(bytes)).unwrap();
        BinaryKind::from_header(&header, Path::new(name)).map(|kind| kind.to_string())
    }

    #[test]
    fn formats_are_named() {
        let zip = [&b"PK\x03\x04"[..], &[0; 100]].concat();
        let word = [&zip[..30], b"word/document.xml"].concat();
        let ole = [&b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"[..], &[0; 600]].concat();
        for (bytes, name, expected) in [
            (&zip[..], "a.jar", "a .zip archive, application/zip"),
            (&zip, "a.XLSX", "an Excel workbook"),
            (&word, "download", "a Word document"),
            (&ole, "a.ppt", "a PowerPoint presentation"),
            (&ole, "Thumbs.db", "an OLE compound file"),
            (b"\x1f\x8b\x08\0\0\0", "a.docx", "a .gz archive, application/gzip"),
            (b"\x89PNG\r\n\x1a\n\0\0", "a", "image/png"),
            (b"\xff\xfe\0\0a\0\0\0", "a", "UTF-32 text"),
            (b"\0\0\xfe\xff\0\0\0a", "a", "UTF-32 text"),
        ] {
            assert_eq!(describe_file(bytes, name).as_deref(), Some(expected));
        }
    }

    #[test]
    fn utf16_without_bom_is_identified_with_its_byte_order() {
        let long_text = format!("a{}", " 😀 ".repeat(4000));
        for text in
            ["hi", "one line\r\n", "Привет", "<?xml version?>", "初始化数据库连接\n", &long_text, &long_text[1..]]
        {
            for encoding in [UTF_16LE, UTF_16BE] {
                let expected = format!("probably {} without a BOM", encoding.name());
                assert_eq!(describe_file(&crate::encode_text(text, encoding).unwrap(), "a"), Some(expected), "{text}");
            }
        }
    }

    #[test]
    fn other_content_is_not_identified() {
        let inputs: [&[u8]; 8] =
            [b"", b"plain text", b"a.js\0b.js\0", b"text\n\0", b"a\0", &[0; 64], b"\x01\0\x02\0", b"\xff\xfea\0b\0"];
        for bytes in inputs {
            assert_eq!(describe_file(bytes, "a.docx"), None, "{bytes:?}");
        }
    }
}
