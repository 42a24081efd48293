//! Splices edits to a file's text into its bytes.

use std::collections::HashSet;
use std::io::{self, Cursor, Read, Seek};
use std::ops::Range;
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use quiver_os::{FileFingerprint, FileStat};
use quiver_text::{ContentClass, Encoding, EncodingInfo, Hint, OffsetMappedText, ReadOptions, UTF_8};

use super::diff;
use crate::{Error, FileChange, FileError};

pub(crate) const MAX_FILE_BYTES: u64 = 256 << 20;
/// With fewer bytes outside ASCII than this, a legacy encoding is often misjudged.
const MIN_NON_ASCII_BYTES: usize = 32;

/// A text file, read whole.
pub struct TextFile {
    path: PathBuf,
    bytes: Vec<u8>,
    fingerprint: FileFingerprint,
    encoding_info: EncodingInfo,
    is_encoding_guessed: bool,
}

/// The replacement of one range of the decoded text.
pub struct Edit<'t> {
    pub range: Range<usize>,
    pub pieces: Vec<EditPiece<'t>>,
}

pub enum EditPiece<'t> {
    Inserted(&'t str),
    /// A range of the old text, whose source bytes are copied without re-encoding.
    Copied(Range<usize>),
}

impl EditPiece<'_> {
    fn get_byte_count(&self) -> u64 {
        match self {
            EditPiece::Inserted(text) => text.len() as u64,
            EditPiece::Copied(range) => range.len() as u64,
        }
    }
}

pub struct EditedFile {
    pub change: FileChange,
    pub edit_count: u64,
    /// The hunks of a unified diff without context.
    pub diff: String,
}

impl TextFile {
    /// Reads `path`, or returns `None` if it is binary. Unless `is_explicit`, which means that the caller named this
    /// file, `encoding` is not applied to a file that is clearly UTF-8.
    pub fn open(path: &Path, encoding: Option<&'static Encoding>, is_explicit: bool) -> io::Result<Option<TextFile>> {
        let (mut file, metadata) = quiver_os::open_file(path)?;
        // A large file is nearly always binary, which shows in its first few bytes.
        if metadata.len() > 1 << 20 && detect_encoding(&mut file, encoding)?.content_class != ContentClass::Text {
            return Ok(None);
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, FileError::TooLarge));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        file.rewind()?;
        file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        let mut encoding_info = detect_encoding(&mut Cursor::new(&bytes), None)?;
        let is_clearly_utf8 = |encoding: &'static Encoding| {
            encoding_info.encoding == UTF_8
                && encoding_info.content_class == ContentClass::Text
                && !(bytes.is_ascii() && encoding.is_ascii_compatible())
        };
        if encoding.is_some_and(|encoding| is_explicit || !is_clearly_utf8(encoding)) {
            encoding_info = detect_encoding(&mut Cursor::new(&bytes), encoding)?;
        }
        let is_encoding_guessed = encoding.is_none() && encoding_info.bom_len == 0 && encoding_info.encoding != UTF_8;
        let text = TextFile {
            path: path.to_owned(),
            bytes,
            fingerprint: FileStat::from_metadata(&metadata).compute_fingerprint(),
            encoding_info,
            is_encoding_guessed,
        };
        Ok((encoding_info.content_class == ContentClass::Text).then_some(text))
    }

    /// Decodes the file, with a map back to its bytes. With `normalizes_crlf`, each CRLF becomes `\n`.
    pub fn decode_with_offsets(&self, normalizes_crlf: bool) -> Result<OffsetMappedText<'_>, Error> {
        OffsetMappedText::new(&self.bytes, self.encoding_info, normalizes_crlf)
            .ok_or_else(|| self.create_error(FileError::UnsupportedEncoding(self.encoding_info.encoding)))
    }

    /// Applies `edits`, which must be in ascending order. With `adapts_line_terminators`, an inserted `\n` is written
    /// as the terminator of the line that it is inserted into.
    pub fn apply_edits(
        &self,
        mapped: &OffsetMappedText<'_>,
        edits: &[Edit<'_>],
        adapts_line_terminators: bool,
    ) -> Result<EditedFile, Error> {
        self.apply_matches(mapped, edits, adapts_line_terminators, "")
    }

    /// Applies `edits` that are matches of `pattern`, which can confirm a guessed encoding.
    pub(super) fn apply_matches(
        &self,
        mapped: &OffsetMappedText<'_>,
        edits: &[Edit<'_>],
        adapts_line_terminators: bool,
        pattern: &str,
    ) -> Result<EditedFile, Error> {
        let text = &*mapped.text;
        self.check_result_size(edits)?;
        let adds_lines = adapts_line_terminators && iter_inserted_text(edits).any(|new| new.contains('\n'));
        let line_ends: Vec<usize> = if adds_lines { memchr::memchr_iter(b'\n', text).collect() } else { Vec::new() };
        let find_line_end = |edit: &Edit<'_>| {
            line_ends.get(line_ends.partition_point(|&end| end < edit.range.start)).or(line_ends.last()).copied()
        };
        let mut offsets = Vec::new();
        for edit in edits {
            for piece in &edit.pieces {
                if let EditPiece::Copied(range) = piece {
                    offsets.extend([range.start, range.end]);
                }
            }
            offsets.extend([edit.range.start, edit.range.end]);
            if let Some(end) = find_line_end(edit) {
                offsets.extend([end, end + 1]);
            }
        }
        offsets.sort_unstable();
        offsets.dedup();
        let source_offsets: Option<Vec<usize>> = mapped.map_to_source_offsets(&offsets).into_iter().collect();
        let source_offsets = source_offsets.ok_or_else(|| self.create_error(FileError::SplitCharacter))?;
        let to_source_offset =
            |offset: usize| source_offsets[offsets.binary_search(&offset).expect("every offset was located")];
        self.check_guessed_encoding(mapped, edits, &source_offsets, pattern)?;

        let line_feed_len = self.encode_text("\n")?.len();
        let mut after = Vec::with_capacity(self.bytes.len() + 64);
        let mut copied_end = 0;
        for edit in edits {
            after.extend_from_slice(&self.bytes[copied_end..to_source_offset(edit.range.start)]);
            copied_end = to_source_offset(edit.range.end);
            let is_crlf = find_line_end(edit)
                .is_some_and(|end| to_source_offset(end + 1) - to_source_offset(end) > line_feed_len);
            let terminator = if is_crlf { "\r\n" } else { "\r" };
            for piece in &edit.pieces {
                match piece {
                    EditPiece::Copied(range) => {
                        after.extend_from_slice(&self.bytes[to_source_offset(range.start)..to_source_offset(range.end)])
                    }
                    EditPiece::Inserted(new) if is_crlf || adapts_line_terminators && mapped.is_cr_terminated => {
                        after.extend(self.encode_text(&new.replace("\r\n", "\n").replace('\n', terminator))?)
                    }
                    EditPiece::Inserted(new) => after.extend(self.encode_text(new)?),
                }
            }
        }
        after.extend_from_slice(&self.bytes[copied_end..]);
        let change =
            FileChange { path: self.path.clone(), before: self.bytes.clone(), after, fingerprint: self.fingerprint };
        Ok(EditedFile { change, edit_count: edits.len() as u64, diff: diff::format_hunks(text, edits) })
    }

    /// Fails if `edits` would grow the file past `MAX_FILE_BYTES`, before any memory is allocated for the result.
    fn check_result_size(&self, edits: &[Edit<'_>]) -> Result<(), Error> {
        let added_bytes: u64 = edits.iter().flat_map(|edit| &edit.pieces).map(EditPiece::get_byte_count).sum();
        let removed_bytes: u64 = edits.iter().map(|edit| edit.range.len() as u64).sum();
        if self.bytes.len() as u64 + added_bytes > MAX_FILE_BYTES + removed_bytes {
            return Err(self.create_error(FileError::ResultTooLarge));
        }
        Ok(())
    }

    /// Fails if the result of `edits` depends on an unconfirmed guess of the encoding. ASCII is the same in every
    /// candidate encoding, but any other character would be corrupted by a wrong guess.
    fn check_guessed_encoding(
        &self,
        mapped: &OffsetMappedText<'_>,
        edits: &[Edit<'_>],
        source_offsets: &[usize],
        pattern: &str,
    ) -> Result<(), Error> {
        let is_locale_encoding =
            || Hint::get_current().encoding == Some(self.encoding_info.encoding) && !mapped.has_decoding_errors;
        if !self.is_encoding_guessed || is_locale_encoding() {
            return Ok(());
        }
        let has_weak_evidence = || {
            mapped.has_decoding_errors
                || self.bytes.iter().filter(|byte| !byte.is_ascii()).count() < MIN_NON_ASCII_BYTES
        };
        // In GBK, Big5 and Shift_JIS, the second byte of a character may look like a letter or a backslash.
        let may_split_character = |&offset: &usize| {
            self.encoding_info.encoding.is_single_byte()
                && matches!(self.bytes[offset.saturating_sub(1)..], [0x81..=0xFE, 0x40..=0x7E, ..] if offset > 0)
        };
        let depends_on_guess = iter_inserted_text(edits).any(|new| !new.is_ascii())
            || source_offsets.iter().any(may_split_character) && has_weak_evidence();
        if depends_on_guess && !is_guess_confirmed(mapped, edits, pattern) {
            return Err(self.create_error(FileError::UncertainEncoding(self.encoding_info.encoding)));
        }
        Ok(())
    }

    fn encode_text(&self, text: &str) -> Result<Vec<u8>, Error> {
        let encoding = self.encoding_info.encoding;
        quiver_text::encode_text(text, encoding)
            .map_err(|character| self.create_error(FileError::Unencodable { encoding, character }))
    }

    fn create_error(&self, error: FileError) -> Error {
        Error::from_path(&self.path, error)
    }
}

fn detect_encoding(source: &mut (impl Read + Seek), encoding: Option<&'static Encoding>) -> io::Result<EncodingInfo> {
    let options = ReadOptions { encoding, ..ReadOptions::default() };
    let ((), encoding_info) = quiver_text::read_text(source, options, &mut Vec::new(), |_| Ok(()))?;
    Ok(encoding_info)
}

fn iter_inserted_text<'e>(edits: &'e [Edit<'_>]) -> impl Iterator<Item = &'e str> {
    edits
        .iter()
        .flat_map(|edit| &edit.pieces)
        .filter_map(|piece| if let EditPiece::Inserted(new) = piece { Some(*new) } else { None })
}

/// Returns whether a match contains a non-ASCII character that `pattern` spells out. What a wildcard matches proves
/// nothing, since it matches wrongly decoded text as well.
fn is_guess_confirmed(mapped: &OffsetMappedText<'_>, edits: &[Edit<'_>], pattern: &str) -> bool {
    let characters: HashSet<char> =
        pattern.chars().flat_map(char::to_lowercase).filter(|&c| !c.is_ascii() && c != '\u{fffd}').collect();
    let matched = edits.iter().flat_map(|edit| mapped.text[edit.range.clone()].chars());
    matched.flat_map(char::to_lowercase).any(|c| characters.contains(&c))
}
