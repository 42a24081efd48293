//! The `source` field of a search tool's output.

use quiver_search::CandidateSource;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum ResultSource {
    Index,
    Scan,
}

impl From<CandidateSource> for ResultSource {
    fn from(source: CandidateSource) -> ResultSource {
        match source {
            CandidateSource::Index => ResultSource::Index,
            CandidateSource::Scan => ResultSource::Scan,
        }
    }
}
