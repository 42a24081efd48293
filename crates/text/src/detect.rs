//! Guesses the legacy encoding of bytes that are not UTF-8.

use std::io::{self, Read, Seek};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};

use crate::{ChunkReader, Encoding, Hint, ReadOptions, hint};

const SAMPLE_BYTES: usize = 8 << 10;

/// A chardetng detector that has been fed a sample of one file.
pub(crate) struct Detector(EncodingDetector);

impl Detector {
    pub(crate) fn new(source: &mut (impl Read + Seek), buffer: &mut Vec<u8>) -> io::Result<Detector> {
        let sample = read_sample(source, buffer)?;
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        // Ending the stream rules out encodings in which the last character is unfinished, as a cut sample's may be.
        detector.feed(&sample, sample.len() < SAMPLE_BYTES);
        Ok(Detector(detector))
    }

    pub(crate) fn guess_encoding(&self, hint: Hint) -> &'static Encoding {
        self.0.guess(hint.region.map(str::as_bytes), Utf8Detection::Deny)
    }

    /// Returns each encoding other than `guessed` that some other hint leads to.
    pub(crate) fn list_alternatives(&self, guessed: &'static Encoding) -> Vec<&'static Encoding> {
        let mut alternatives = Vec::new();
        for encoding in hint::list_hints().map(|hint| self.guess_encoding(hint)) {
            if encoding != guessed && !alternatives.contains(&encoding) {
                alternatives.push(encoding);
            }
        }
        alternatives
    }
}

/// Returns a sample of the non-ASCII lines of `source`. chardetng processes only a few megabytes per second and ignores
/// ASCII.
fn read_sample(source: &mut (impl Read + Seek), buffer: &mut Vec<u8>) -> io::Result<Vec<u8>> {
    const ASCII_CONTEXT_BYTES: usize = 16;

    source.rewind()?;
    let mut chunks = ChunkReader::new(source, ReadOptions::default(), buffer);
    let mut sample = Vec::new();
    while sample.len() < SAMPLE_BYTES
        && let Some(chunk) = chunks.next_chunk()?
    {
        for line in chunk.split_inclusive(|&byte| byte == b'\n').filter(|line| !line.is_ascii()) {
            let line = &line[Encoding::ascii_valid_up_to(line).saturating_sub(ASCII_CONTEXT_BYTES)..];
            sample.extend(&line[..line.len().min(SAMPLE_BYTES - sample.len())]);
        }
    }
    Ok(sample)
}
