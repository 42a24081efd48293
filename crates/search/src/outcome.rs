//! The outcome of searching one file, and the tally of the files that gave no lines.

use std::io;

use bstr::BString;
use quiver_os::FileFingerprint;
use quiver_text::BinaryKind;
use quiver_tree::{PathSample, SkippedPaths};

/// The number of files whose format is named. Further ones count as skipped binary files.
const MAX_UNSUPPORTED_FILES: usize = 5;

#[derive(Debug)]
pub enum SearchOutcome {
    /// The file is text. The first fields are the number of matching lines and the version of the file that was read.
    Text(u64, FileFingerprint, MatchCertainty),
    /// The file is binary and contains a match.
    BinaryMatch,
    /// The file is binary and was not searched.
    SkippedBinary,
    /// The file was named, and its bytes contain no match, but its format does not store text as those bytes.
    UnsupportedFormat(BinaryKind),
    Unreadable(io::Error),
}

/// Says whether the matches in a text file depend on a guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatchCertainty {
    Certain,
    /// The matches are certain, but the file's encoding was guessed, so its text outside ASCII may be wrong.
    GuessedText,
    /// The pattern has text outside ASCII, and the file's encoding was guessed.
    GuessedEncoding,
}

impl SearchOutcome {
    /// Returns whether the file is text in a guessed encoding.
    pub fn is_encoding_guessed(&self) -> bool {
        matches!(self, SearchOutcome::Text(.., MatchCertainty::GuessedText | MatchCertainty::GuessedEncoding))
    }

    /// Returns the outcome for text whose encoding is not a guess.
    pub(crate) fn from_match_count(match_count: u64, fingerprint: FileFingerprint) -> SearchOutcome {
        SearchOutcome::Text(match_count, fingerprint, MatchCertainty::Certain)
    }
}

/// The files whose lines are absent from a result although they may match.
#[derive(Clone, Debug, Default)]
pub struct OmittedFiles {
    pub skipped_paths: SkippedPaths,
    pub binary_matches: PathSample,
    pub unsupported_files: Vec<(BString, BinaryKind)>,
    /// The smallest display path of a file with [`MatchCertainty::GuessedEncoding`]. There is no count, because with
    /// an index most such files are never read.
    pub guessed_path: Option<BString>,
}

impl OmittedFiles {
    /// Starts a tally with the `skipped_paths` of the directory walk.
    pub fn new(skipped_paths: SkippedPaths) -> OmittedFiles {
        OmittedFiles { skipped_paths, ..OmittedFiles::default() }
    }

    /// Counts a file unless its `outcome` is text with certain matches. `path_parts` concatenate to the display path.
    pub fn record_outcome(&mut self, outcome: &SearchOutcome, path_parts: [&[u8]; 2]) {
        match outcome {
            SearchOutcome::Text(.., MatchCertainty::Certain | MatchCertainty::GuessedText) => {}
            SearchOutcome::Text(.., MatchCertainty::GuessedEncoding) => {
                self.add_guessed_path(Some(path_parts.concat().into()));
            }
            SearchOutcome::BinaryMatch => self.binary_matches.add(&path_parts.concat()),
            SearchOutcome::SkippedBinary => self.skipped_paths.binary.add(&path_parts.concat()),
            SearchOutcome::UnsupportedFormat(kind) => self.add_unsupported_file(path_parts.concat().into(), *kind),
            SearchOutcome::Unreadable(_) => self.skipped_paths.unreadable.add(&path_parts.concat()),
        }
    }

    pub fn merge(&mut self, other: &OmittedFiles) {
        self.skipped_paths.merge(b"", &other.skipped_paths);
        self.binary_matches.merge(b"", &other.binary_matches);
        self.add_guessed_path(other.guessed_path.clone());
        for (path, kind) in &other.unsupported_files {
            self.add_unsupported_file(path.clone(), *kind);
        }
    }

    /// Sets `guessed_path` to `path` if that is smaller.
    pub fn add_guessed_path(&mut self, path: Option<BString>) {
        self.guessed_path = self.guessed_path.take().into_iter().chain(path).min();
    }

    fn add_unsupported_file(&mut self, path: BString, kind: BinaryKind) {
        if self.unsupported_files.len() < MAX_UNSUPPORTED_FILES {
            self.unsupported_files.push((path, kind));
        } else {
            self.skipped_paths.binary.add(&path);
        }
    }
}
