//! Finds a file in a guessed encoding among those that the index ruled out.

use std::io;
use std::path::Path;

use bstr::BString;
use quiver_content_index::MAX_FILE_BYTES;
use quiver_os::CancellationToken;
use quiver_text::{ContentClass, EncodingInfo, ReadOptions, UTF_8};

use crate::{
    CandidateFiles, CandidateFinder, GrepQuery, MatchCertainty, Pattern, PatternOptions, SearchError, SearchOptions,
};

impl CandidateFinder {
    /// Returns the smallest display path of a file in a guessed encoding in the indexed scopes of `candidates`, if the
    /// matches of `query` depend on such a guess. It costs a second index query, and nothing for an ASCII pattern.
    pub fn find_guessed_path(
        &self,
        query: &GrepQuery,
        candidates: &CandidateFiles<'_>,
        cancellation: &CancellationToken,
    ) -> Result<Option<BString>, SearchError> {
        if !query.depends_on_encoding_guess() || candidates.indexed_scopes.is_empty() {
            return Ok(None);
        }
        let non_ascii_query = GrepQuery {
            pattern: Pattern::new(&[r"[^\x00-\x7F]"], PatternOptions::default())?,
            scopes: candidates.indexed_scopes.iter().copied().cloned().collect(),
            selection: query.selection.clone(),
            options: SearchOptions::default(),
            definition_pattern: None,
        };
        let non_ascii_files = self.find_all_candidates(&non_ascii_query, cancellation)?;
        let mut files = non_ascii_files.to_vec();
        // Only UTF-8 files have spans.
        files.retain(|file| !file.has_spans());
        files.sort_by_cached_key(|file| file.get_display_path_parts().concat());
        for file in files {
            cancellation.check()?;
            // An unreadable file is a candidate of `query` too, whose search reports it.
            if has_guessed_encoding(&file.get_absolute_path()).unwrap_or(false) {
                return Ok(Some(file.get_display_path_parts().concat().into()));
            }
        }
        Ok(None)
    }
}

impl GrepQuery {
    /// Returns whether a wrong guess of a file's encoding would change the matches.
    pub fn depends_on_encoding_guess(&self) -> bool {
        self.pattern.has_non_ascii_text && self.options.encoding.is_none()
    }

    /// Returns the certainty of the matches in a file. `has_legacy_encoding` says that it is not UTF-8 and has no BOM.
    pub(crate) fn get_match_certainty(&self, has_legacy_encoding: bool) -> MatchCertainty {
        if !has_legacy_encoding || self.options.encoding.is_some() {
            MatchCertainty::Certain
        } else if self.depends_on_encoding_guess() {
            MatchCertainty::GuessedEncoding
        } else {
            MatchCertainty::GuessedText
        }
    }
}

/// Returns whether `encoding_info`, which was detected without a forced encoding, is a guess.
pub(crate) fn is_guess(encoding_info: EncodingInfo) -> bool {
    encoding_info.content_class == ContentClass::Text && encoding_info.bom_len == 0 && encoding_info.encoding != UTF_8
}

/// Returns false without reading a file that is too large to be indexed, since the index cannot rule it out.
fn has_guessed_encoding(path: &Path) -> io::Result<bool> {
    let (mut file, metadata) = quiver_os::open_file(path)?;
    if metadata.len() > MAX_FILE_BYTES.into() {
        return Ok(false);
    }
    let ((), encoding_info) = quiver_text::read_text(&mut file, ReadOptions::default(), &mut Vec::new(), |_| Ok(()))?;
    Ok(is_guess(encoding_info))
}
