//! The `web_search` tool.

use std::fmt::{self, Display, Write};
use std::time::Duration;

use quiver_web::{Attempt, AttemptOutcome, Query, SearchRequest, SearchResponse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bounded::BoundedWriter;
use crate::notes::{self, escape_control_characters};
use crate::{CallContext, Tool, ToolError, ToolReply, ToolState, format_name_suggestion};

const DEFAULT_LIMIT: usize = 8;
const MAX_RESULTS: usize = 20;

#[derive(Deserialize, JsonSchema)]
pub struct WebSearchTool {
    pub query: String,
    pub recency: Option<quiver_web::Recency>,
    /// Default 8
    pub limit: Option<usize>,
    pub provider: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct WebSearchOutput {
    provider: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    answer: Option<String>,
    sources: Vec<WebSource>,
    attempts: Vec<ProviderAttempt>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct WebSource {
    url: String,
    title: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    snippet: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    published_at: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct ProviderAttempt {
    provider: String,
    outcome: String,
}

impl Tool for WebSearchTool {
    const NAME: &str = "web_search";
    const DESCRIPTION: &str = "Search the web. Understands site:, before:, after:, inurl:, intitle:, filetype:, lang:, \
        \"phrases\", OR and -exclusions.";

    type Output = WebSearchOutput;

    fn list_credential_variables() -> Vec<&'static str> {
        quiver_web::list_secret_variables().collect()
    }

    fn run(self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<WebSearchOutput>, ToolError> {
        let request = self.build_request(call)?;
        let response = tool_state.web.search(&request, &call.cancellation);
        call.cancellation.check().map_err(ToolError::new)?;
        let mut output = WebSearchOutput::from_response(response)?;
        if request.recency.is_some() && request.query.has_date_range() {
            output.notes.push("The dates in `query` override `recency`".to_owned());
        }
        let text = output.truncate_and_render(call.config.search.reply_max_bytes.get());
        Ok(ToolReply::new(output, text))
    }
}

impl WebSearchTool {
    fn build_request(self, call: &CallContext) -> Result<SearchRequest, ToolError> {
        let query = Query::parse(&self.query).map_err(|error| ToolError::invalid_argument("query", error))?;
        let provider_id = self.provider.map(|id| id.trim().to_lowercase()).filter(|id| id != "auto");
        if let Some(id) = &provider_id
            && !quiver_web::list_provider_ids().any(|known_id| known_id == id)
        {
            return Err(ToolError::invalid_argument("provider", describe_unknown_provider(id)));
        }
        let settings = &call.config.web;
        let chain =
            settings.build_chain(provider_id.as_deref(), &|name| call.get_variable(name)).map_err(ToolError::new)?;
        let limit = self.limit.filter(|&limit| limit > 0).unwrap_or(DEFAULT_LIMIT).min(MAX_RESULTS);
        let timeout = Duration::from_millis(settings.timeout_ms.get().min(call.config.ops.tool_call_timeout_ms.get()));
        Ok(SearchRequest { query, recency: self.recency, limit, chain, timeout })
    }
}

impl WebSearchOutput {
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty() && self.answer.is_none()
    }

    /// Converts `response`. Fails if no provider answered.
    fn from_response(response: SearchResponse) -> Result<WebSearchOutput, ToolError> {
        let SearchResponse { provider, answer, sources, attempts, mut notes } = response;
        let is_failure =
            |attempt: &&Attempt| Some(attempt.provider) != provider && attempt.outcome != AttemptOutcome::Answered;
        let failures = attempts.iter().filter(is_failure).map(describe_attempt).collect::<Vec<_>>().join("; ");
        let Some(provider) = provider else {
            let reasons: Vec<String> =
                [failures].into_iter().chain(notes).filter(|reason| !reason.is_empty()).collect();
            return Err(ToolError::new(format_args!("no provider answered: {}", reasons.join(". "))));
        };
        if !failures.is_empty() {
            notes.insert(0, format!("Also tried: {failures}"));
        }
        let sources = sources.into_iter().map(|source| WebSource {
            url: source.url.into(),
            title: source.title,
            snippet: source.snippet,
            published_at: source.published.map(|date| date.to_string()),
        });
        let attempts = attempts
            .iter()
            .map(|attempt| ProviderAttempt { provider: attempt.provider.into(), outcome: attempt.outcome.to_string() });
        Ok(WebSearchOutput {
            provider: provider.into(),
            answer,
            sources: sources.collect(),
            attempts: attempts.collect(),
            notes,
        })
    }

    /// Limits the answer to a third of `max_bytes`, drops the sources after the first that do not fit, and returns the text.
    fn truncate_and_render(&mut self, max_bytes: usize) -> String {
        if let Some(answer) = &mut self.answer {
            answer.truncate(answer.floor_char_boundary(max_bytes / 3));
        }
        let mut writer = BoundedWriter::new(max_bytes);
        writer.reserve(self.render_header());
        writer.reserve(notes::format_notes(&self.notes));
        let source_count =
            writer.write_page(self.sources.iter().zip(1..).map(|(source, number)| source.format_entry(number)));
        self.sources.truncate(source_count);
        format!("{}{}{}", self.render_header(), writer.into_string(), notes::format_notes(&self.notes))
    }

    /// Returns the result count, the provider and its answer.
    fn render_header(&self) -> String {
        let count = match self.sources.len() {
            0 => "No results".to_owned(),
            source_count => notes::format_count(source_count as u64, "result", "results"),
        };
        let mut header = format!("{count} from {}", self.provider);
        if let Some(answer) = &self.answer {
            _ = write!(header, "\n\n{}", answer.lines().map(escape_control_characters).collect::<Vec<_>>().join("\n"));
        }
        header
    }
}

impl WebSource {
    fn format_entry(&self, number: usize) -> impl Display {
        fmt::from_fn(move |formatter| {
            write!(formatter, "\n\n[{number}] ")?;
            if self.title != self.url {
                writeln!(formatter, "{}", self.title)?;
            }
            formatter.write_str(&self.url)?;
            if let Some(date) = &self.published_at {
                write!(formatter, " ({date})")?;
            }
            if let Some(snippet) = &self.snippet {
                write!(formatter, "\n{snippet}")?;
            }
            Ok(())
        })
    }
}

fn describe_attempt(attempt: &Attempt) -> String {
    match &*attempt.detail {
        "" => format!("{} {}", attempt.provider, attempt.outcome),
        detail => format!("{} {} ({detail})", attempt.provider, attempt.outcome),
    }
}

/// Returns the error text for the unknown provider `id`. It does not quote `id`, which may be a misplaced key.
pub(crate) fn describe_unknown_provider(id: &str) -> String {
    let suggestion = format_name_suggestion(id, quiver_web::list_provider_ids());
    let id_list = quiver_web::list_provider_ids().collect::<Vec<_>>().join(", ");
    format!("there is no such provider.{suggestion} The providers are: {id_list}")
}
