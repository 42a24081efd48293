//! Turns a file's bytes into UTF-8 text.
//!
//! [`read_text`] is the only function that detects an encoding: the BOM, else UTF-8 (a few invalid bytes do not change
//! that), else chardetng's guess under the process's [`Hint`]. A NUL anywhere in the result means binary. It passes the
//! text to its caller through a [`ChunkReader`] and returns the [`EncodingInfo`]. [`OffsetMappedText`] and
//! [`encode_text`] map text back to bytes. [`BinaryKind`] says what a file is when it is not text.

mod binary;
mod chunks;
mod detect;
mod hint;
mod offset_map;
mod platform;
mod refine;
mod statistics;

use std::io::{self, Cursor, Read, Seek, SeekFrom};

pub use binary::{BinaryKind, read_header};
pub use chunks::ChunkReader;
use detect::Detector;
pub use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
pub use hint::Hint;
pub use offset_map::{OffsetMappedText, encode_text};
pub use refine::refine_content_class;

/// Passes the text of `source`, which must be positioned at its start, to `consume`.
///
/// The encoding is certain only after the last byte, and nearly every file is UTF-8. So `consume` first runs on the raw
/// bytes, and runs again on decoded text if they are not UTF-8. It must reset its state on each run. `buffer` is
/// scratch space to reuse between files.
pub fn read_text<T>(
    source: &mut (impl Read + Seek),
    options: ReadOptions,
    buffer: &mut Vec<u8>,
    consume: impl FnMut(&mut ChunkReader<'_>) -> io::Result<T>,
) -> io::Result<(T, EncodingInfo)> {
    read_with_guess(source, options, buffer, consume, |detector| detector.guess_encoding(Hint::get_current()))
}

/// Reads as [`read_text`] does without a hint, and also returns the encodings that other hints would select.
///
/// An index that is shared between processes must hold the text in each of them. Nothing else in the [`EncodingInfo`]
/// depends on the hint.
pub fn read_with_alternatives(
    source: &mut (impl Read + Seek),
    options: ReadOptions,
    buffer: &mut Vec<u8>,
    consume: impl FnMut(&mut ChunkReader<'_>) -> io::Result<()>,
) -> io::Result<(EncodingInfo, Vec<&'static Encoding>)> {
    let mut alternatives = Vec::new();
    let ((), encoding_info) = read_with_guess(source, options, buffer, consume, |detector| {
        let encoding = detector.guess_encoding(Hint::default());
        alternatives = detector.list_alternatives(encoding);
        encoding
    })?;
    Ok((encoding_info, alternatives))
}

fn read_with_guess<T>(
    source: &mut (impl Read + Seek),
    options: ReadOptions,
    buffer: &mut Vec<u8>,
    mut consume: impl FnMut(&mut ChunkReader<'_>) -> io::Result<T>,
    guess_encoding: impl FnOnce(&Detector) -> &'static Encoding,
) -> io::Result<(T, EncodingInfo)> {
    let forced_encoding = options.encoding.filter(|&encoding| encoding != UTF_8);
    let mut raw = ChunkReader::new(source, options, buffer);
    let (encoding, bom_len) = match (Encoding::for_bom(raw.peek_prefix()?), forced_encoding) {
        (Some(bom), _) => bom,
        (None, Some(encoding)) => (encoding, 0),
        (None, None) => {
            let value = consume(&mut raw)?;
            let statistics = raw.finish()?;
            if options.encoding.is_some() || statistics.classify_content() != ContentClass::Text || statistics.is_utf8()
            {
                return Ok((
                    value,
                    EncodingInfo { encoding: UTF_8, bom_len: 0, content_class: statistics.classify_content() },
                ));
            }
            (guess_encoding(&Detector::new(source, buffer)?), 0)
        }
    };

    source.seek(SeekFrom::Start(bom_len as u64))?;
    let mut decoded = create_decoding_reader(source, encoding);
    let mut chunks = ChunkReader::new(&mut decoded, ReadOptions { len: None, ..options }, buffer);
    let value = consume(&mut chunks)?;
    Ok((value, EncodingInfo { encoding, bom_len, content_class: chunks.finish()?.classify_content() }))
}

/// Returns a reader that decodes `source` from `encoding` to UTF-8. `source` must be positioned after any BOM.
pub fn create_decoding_reader<R: Read>(source: R, encoding: &'static Encoding) -> impl Read + use<R> {
    let transcode = Some(encoding).filter(|&encoding| encoding != UTF_8);
    DecodeReaderBytesBuilder::new().encoding(transcode).bom_sniffing(false).build(source)
}

/// Decodes the `bytes` of a small file. Invalid bytes become U+FFFD.
pub fn decode_bytes(bytes: &[u8]) -> String {
    let options = ReadOptions { len: Some(bytes.len() as u64), read_binary: true, ..ReadOptions::default() };
    let read_all = |chunks: &mut ChunkReader<'_>| Ok(String::from_utf8_lossy(chunks.read_remaining()?).into_owned());
    read_text(&mut Cursor::new(bytes), options, &mut Vec::new(), read_all).expect("memory is always readable").0
}

/// The options of [`read_text`].
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadOptions {
    /// The encoding of a file without a BOM, instead of a guess.
    pub encoding: Option<&'static Encoding>,
    /// The size of the source. It saves the last, empty read of every file.
    pub len: Option<u64>,
    /// Whether to read a [`ContentClass::Binary`] file to its end instead of stopping when it is detected.
    pub read_binary: bool,
}

/// The detected encoding and content class of a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EncodingInfo {
    pub encoding: &'static Encoding,
    /// The length of the byte order mark, which is not part of the text.
    pub bom_len: usize,
    pub content_class: ContentClass,
}

impl EncodingInfo {
    /// Returns whether the text equals the file's bytes, so that their offsets are the same.
    pub fn is_utf8_without_bom(&self) -> bool {
        self.encoding == UTF_8 && self.bom_len == 0
    }
}

/// Text, or one of two kinds of binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContentClass {
    Text,
    /// The file is text apart from a few NULs. It counts as binary, but a match in it is reported.
    TextWithNul,
    /// The file has a NUL, and too many NULs or invalid bytes to be text.
    Binary,
}

#[cfg(test)]
mod tests {
    use encoding_rs::{BIG5, EUC_KR, GBK, SHIFT_JIS, UTF_16BE, WINDOWS_1251, WINDOWS_1252};

    use super::*;

    fn detect_encoding(bytes: &[u8]) -> EncodingInfo {
        read_text(&mut Cursor::new(bytes), ReadOptions::default(), &mut Vec::new(), |_| Ok(())).unwrap().1
    }

    fn decode_in_locale(bytes: &[u8], locale: &str) -> String {
        let hint = Hint::from_locale(locale).unwrap_or_default();
        let read_text =
            |chunks: &mut ChunkReader<'_>| Ok(String::from_utf8_lossy(chunks.read_remaining()?).into_owned());
        let guess_encoding = |detector: &Detector| detector.guess_encoding(hint);
        read_with_guess(&mut Cursor::new(bytes), ReadOptions::default(), &mut Vec::new(), read_text, guess_encoding)
            .unwrap()
            .0
    }

    #[test]
    fn legacy_encodings_are_decoded() {
        for (encoding, text) in [
            (GBK, "// 初始化数据库连接，失败时返回错误\nint a;\n"),
            (BIG5, "// 這是一個測試檔案，請不要刪除\n"),
            (SHIFT_JIS, "// これは日本語のコメントです\n"),
            (EUC_KR, "// 데이터베이스 연결을 초기화합니다\n"),
            (WINDOWS_1252, "un café, s'il vous plaît\n"),
            (WINDOWS_1252, "café"),
        ] {
            assert_eq!(decode_in_locale(&encoding.encode(text).0, "C"), text);
        }
    }

    #[test]
    fn short_comment_is_decoded_in_its_own_locale() {
        for (locale, encoding, words) in [
            ("zh_CN.UTF-8", GBK, "测试 返回 初始化 配置 删除 中文 日志 注释 入口 鉴权"),
            // Three of the four bytes of each are well-formed UTF-8.
            ("zh_CN.UTF-8", GBK, "版本 算法 查看"),
            ("ja_JP.UTF-8", SHIFT_JIS, "設定を読み込む 設定"),
            ("ko_KR.UTF-8", EUC_KR, "테스트입니다 설정"),
            ("ru_RU.UTF-8", WINDOWS_1251, "Привет счетчик"),
            ("pt_BR.UTF-8", WINDOWS_1252, "configuração"),
        ] {
            for word in words.split(' ') {
                let text = format!("int a; // {word}\n");
                assert_eq!(decode_in_locale(&encoding.encode(&text).0, locale), text);
            }
        }
    }

    #[test]
    fn encoding_is_detected_from_last_line_of_long_file() {
        let text = "plain line\n".repeat(50_000) + "初始化数据库连接，失败时返回错误\n";
        assert!(decode_bytes(&GBK.encode(&text).0) == text);
    }

    #[test]
    fn bom_selects_encoding_and_is_stripped() {
        assert_eq!(decode_bytes(b"\xef\xbb\xbfa=1\n"), "a=1\n");
        assert_eq!(decode_bytes(b"\xff\xfea\0\n\0"), "a\n");
        assert_eq!(
            detect_encoding(b"\xfe\xff\0a"),
            EncodingInfo { encoding: UTF_16BE, bom_len: 2, content_class: ContentClass::Text }
        );
    }

    #[test]
    fn utf8_with_few_invalid_bytes_is_decoded_as_utf8() {
        assert_eq!(decode_bytes(&["你好".as_bytes(), b"\xff\n"].concat()), "你好\u{fffd}\n");
        assert_eq!(decode_bytes(b"caf\xc3\xa9 \x93a\x94\n"), "café \u{fffd}a\u{fffd}\n");
    }

    #[test]
    fn character_split_across_reads_is_valid_utf8() {
        let text = "a".repeat((64 << 10) - 1) + "你";
        assert!(detect_encoding(text.as_bytes()).is_utf8_without_bom());
    }

    #[test]
    fn nul_at_any_offset_classifies_file_as_binary() {
        let late_nul = ["text\n".repeat(100_000).as_bytes(), b"\0"].concat();
        assert_eq!(detect_encoding(&late_nul).content_class, ContentClass::TextWithNul);
        assert_eq!(detect_encoding(b"\xff\xfea\0\0\0").content_class, ContentClass::TextWithNul);
        assert_eq!(detect_encoding(&[0; 500]).content_class, ContentClass::Binary);
    }

    #[test]
    fn reading_stops_early_for_binary_file() {
        let mut source = Cursor::new(vec![0; 10 << 20]);
        read_text(&mut source, ReadOptions::default(), &mut Vec::new(), |chunks| {
            chunks.read_remaining().map(<[u8]>::len)
        })
        .unwrap();
        assert!(source.position() < 1 << 20);
    }
}
