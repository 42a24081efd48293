//! Decoded text whose offsets map back to the source bytes, so that an edit preserves all other bytes.

use std::borrow::Cow;

use encoding_rs::{DecoderResult, UTF_8, UTF_16BE, UTF_16LE};

use crate::{Encoding, EncodingInfo};

pub struct OffsetMappedText<'b> {
    /// The decoded text. Invalid bytes are preserved in a UTF-8 file, and become U+FFFD in any other encoding.
    pub text: Cow<'b, [u8]>,
    /// Whether some bytes are malformed in a legacy encoding, or decode to C1 control characters.
    pub has_decoding_errors: bool,
    /// Whether lines end in a bare CR, which `text` has as LF.
    pub is_cr_terminated: bool,
    bytes: &'b [u8],
    encoding_info: EncodingInfo,
    normalizes_crlf: bool,
}

/// A run of source bytes and its decoded text.
struct DecodedUnit {
    len: usize,
    /// The UTF-8 buffer and its length, or `None` if the text equals the bytes. One Big5 code can yield two characters.
    text: Option<([u8; 8], usize)>,
}

impl<'b> OffsetMappedText<'b> {
    /// Decodes `bytes`. With `normalizes_crlf`, each CRLF becomes LF, as does each CR in a file without LF. Returns
    /// `None` for a stateful encoding, whose bytes cannot be spliced.
    pub fn new(bytes: &'b [u8], encoding_info: EncodingInfo, normalizes_crlf: bool) -> Option<OffsetMappedText<'b>> {
        let encoding = encoding_info.encoding;
        if !encoding.is_ascii_compatible() && !is_utf16(encoding) {
            return None;
        }
        let text = bytes[encoding_info.bom_len..].into();
        let mut mapped = OffsetMappedText {
            text,
            has_decoding_errors: false,
            is_cr_terminated: false,
            bytes,
            encoding_info,
            normalizes_crlf,
        };
        mapped.decode_units();
        if normalizes_crlf && memchr::memchr(b'\n', &mapped.text).is_none() && mapped.text.contains(&b'\r') {
            // One byte replaces one byte, so every offset stays valid.
            mapped.text = mapped.text.iter().map(|&byte| if byte == b'\r' { b'\n' } else { byte }).collect();
            mapped.is_cr_terminated = true;
        }
        Some(mapped)
    }

    /// Replaces `text` with the decoded units, unless it equals the bytes.
    fn decode_units(&mut self) {
        let bytes = self.bytes;
        if self
            .iter_units()
            .next()
            .is_none_or(|(source_offset, unit)| unit.text.is_none() && source_offset + unit.len == bytes.len())
        {
            return;
        }
        let mut text = Vec::with_capacity(bytes.len());
        let mut has_errors = false;
        for (source_offset, unit) in self.iter_units() {
            let decoded =
                unit.text.as_ref().map_or(&bytes[source_offset..source_offset + unit.len], |(text, len)| &text[..*len]);
            has_errors |= unit.text.is_some() && matches!(decoded, b"\xef\xbf\xbd" | [0xc2, 0x80..=0x9f]);
            text.extend_from_slice(decoded);
        }
        self.text = text.into();
        self.has_decoding_errors = has_errors;
    }

    /// Maps the ascending text `offsets` to source offsets. An offset inside a character maps to `None`.
    pub fn map_to_source_offsets(&self, offsets: &[usize]) -> Vec<Option<usize>> {
        let mut units = self.iter_units().peekable();
        let mut start = 0;
        let text_len = |unit: &DecodedUnit| unit.text.map_or(unit.len, |(_, len)| len);
        let mut map_offset = |&offset: &usize| {
            while let Some((_, unit)) = units.next_if(|(_, unit)| start + text_len(unit) <= offset) {
                start += text_len(&unit);
            }
            match units.peek() {
                Some((source_offset, unit)) => {
                    (unit.text.is_none() || offset == start).then_some(source_offset + offset - start)
                }
                None => Some(self.bytes.len()),
            }
        };
        offsets.iter().map(&mut map_offset).collect()
    }

    /// Returns each decoded unit with its offset in the source bytes.
    fn iter_units(&self) -> impl Iterator<Item = (usize, DecodedUnit)> {
        let mut source_offset = self.encoding_info.bom_len;
        let crlf = encode_text("\r\n", self.encoding_info.encoding).expect("every encoding has line ends");
        let finder = memchr::memmem::Finder::new(&crlf).into_owned();
        std::iter::from_fn(move || {
            let rest = Some(&self.bytes[source_offset..]).filter(|rest| !rest.is_empty())?;
            let verbatim_len = match self.encoding_info.encoding {
                encoding if encoding == UTF_8 => {
                    self.normalizes_crlf.then(|| finder.find(rest)).flatten().unwrap_or(rest.len())
                }
                encoding if is_utf16(encoding) => 0,
                _ => rest.iter().position(|&byte| !byte.is_ascii() || byte == b'\r').unwrap_or(rest.len()),
            };
            let unit = match verbatim_len {
                0 if self.normalizes_crlf && rest.starts_with(&crlf) => {
                    DecodedUnit { len: crlf.len(), text: Some(([b'\n'; 8], 1)) }
                }
                0 => decode_character(rest, self.encoding_info.encoding),
                len => DecodedUnit { len, text: None },
            };
            source_offset += unit.len;
            Some((source_offset - unit.len, unit))
        })
    }
}

/// Decodes the shortest prefix of `bytes` that is a character or a malformed sequence.
fn decode_character(bytes: &[u8], encoding: &'static Encoding) -> DecodedUnit {
    let mut decoder = encoding.new_decoder_without_bom_handling();
    let mut output = [0; 16];
    let replacement_unit = |len| DecodedUnit { len, text: Some((*b"\xef\xbf\xbd\0\0\0\0\0", 3)) };
    for len in 1..=bytes.len() {
        match decoder.decode_to_utf8_without_replacement(&bytes[len - 1..len], &mut output, len == bytes.len()) {
            (DecoderResult::Malformed(malformed_len, _), ..) => return replacement_unit(malformed_len.into()),
            (.., 0) => {}
            (.., written) => return DecodedUnit { len, text: output.first_chunk().map(|&text| (text, written)) },
        }
    }
    replacement_unit(bytes.len())
}

/// Encodes `text`, or returns the first character that `encoding` cannot represent.
pub fn encode_text(text: &str, encoding: &'static Encoding) -> Result<Vec<u8>, char> {
    if is_utf16(encoding) {
        let bytes = if encoding == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        return Ok(text.encode_utf16().flat_map(bytes).collect());
    }
    // The round trip rejects a similar-looking substitute, which Shift_JIS writes for the yen sign.
    let encode_losslessly = |text: &str| {
        Some(encoding.encode(text).0.into_owned()).filter(|bytes| encoding.decode_without_bom_handling(bytes).0 == text)
    };
    encode_losslessly(text)
        .ok_or_else(|| text.chars().find(|c| encode_losslessly(&c.to_string()).is_none()).unwrap_or('\u{fffd}'))
}

fn is_utf16(encoding: &'static Encoding) -> bool {
    encoding == UTF_16LE || encoding == UTF_16BE
}
