//! The outcomes of an attempt, and the classification of provider errors.

use std::fmt;
use std::time::Duration;

use quiver_http::Response;
use serde_json::Value;

use crate::source::truncate_to_single_line;

/// These are whole phrases: "insufficient permissions" is about a key, and an error may quote a query about credit.
const OUT_OF_CREDIT_PHRASES: [&str; 10] = [
    "insufficient quota",
    "insufficient balance",
    "insufficient credit",
    "insufficient funds",
    "credit balance",
    "credits exhausted",
    "credits exceeded",
    "out of credit",
    "quota limited",
    "usage limit",
];

/// The way in which an attempt ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttemptOutcome {
    Answered,
    Empty,
    Blocked,
    RateLimited,
    OutOfCredit,
    Unauthorized,
    LayoutChanged,
    TimedOut,
    /// The connection failed, the server had an error, or it rejected the request.
    Failed,
}

impl fmt::Display for AttemptOutcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            AttemptOutcome::Answered => "answered",
            AttemptOutcome::Empty => "empty",
            AttemptOutcome::Blocked => "blocked",
            AttemptOutcome::RateLimited => "rate-limited",
            AttemptOutcome::OutOfCredit => "out-of-credit",
            AttemptOutcome::Unauthorized => "unauthorised",
            AttemptOutcome::LayoutChanged => "layout-changed",
            AttemptOutcome::TimedOut => "timed-out",
            AttemptOutcome::Failed => "failed",
        })
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ProviderError {
    pub outcome: AttemptOutcome,
    /// This may quote the provider's response, and so a key. It is redacted before it is reported.
    pub detail: String,
    pub retry_after: Option<Duration>,
    /// Whether the error was caused by this query, in which case the provider gets no cooldown.
    pub is_query_specific: bool,
}

impl ProviderError {
    pub fn new(outcome: AttemptOutcome, detail: impl Into<String>) -> ProviderError {
        ProviderError { outcome, detail: detail.into(), retry_after: None, is_query_specific: false }
    }

    pub fn into_query_specific(self) -> ProviderError {
        ProviderError { is_query_specific: true, ..self }
    }

    pub fn from_unknown_format() -> ProviderError {
        ProviderError::new(AttemptOutcome::LayoutChanged, "the response has an unknown format")
    }

    pub fn from_response(response: &Response) -> ProviderError {
        let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
        let header_seconds = response.head.get_header("retry-after").and_then(parse_retry_after);
        let delay_seconds = header_seconds.or(body["error"]["retry_after_seconds"].as_f64());
        ProviderError {
            retry_after: delay_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
            ..ProviderError::from_json(Some(response.head.status), &body)
        }
    }

    /// Classifies the JSON body `error` by `status` and the vendor's error code, and only then by its message, because
    /// the message of a rate limit may mention a quota.
    pub fn from_json(status: Option<u16>, error: &Value) -> ProviderError {
        let find_string = |pointers: &[&str]| {
            pointers.iter().find_map(|pointer| error.pointer(pointer)?.as_str()).unwrap_or_default()
        };
        let message = find_string(&[
            "/error/message",
            "/error/detail",
            "/error/0/message",
            "/errors/0/message",
            "/detail/error",
            "/error",
            "/message",
            "/detail",
            "/msg",
            "",
        ]);
        let code =
            find_string(&["/error/code", "/error/type", "/error/status", "/error/0/code", "/error_code", "/code"]);
        let normalized_text = format!("{code} {message}").to_lowercase().replace('_', " ");
        let numeric_codes = ["/code", "/error/code"].map(|pointer| error.pointer(pointer).and_then(Value::as_i64));
        let contains_any = |phrases: &[&str]| phrases.iter().any(|phrase| normalized_text.contains(phrase));
        let embedded_status = numeric_codes
            .into_iter()
            .flatten()
            .find_map(|number| u16::try_from(number.unsigned_abs()).ok().filter(|number| (400..600).contains(number)));
        let status = status.or(embedded_status);
        let outcome = match status {
            _ if code == "RATE_LIMITED" => AttemptOutcome::RateLimited,
            Some(402 | 432 | 433) => AttemptOutcome::OutOfCredit,
            _ if contains_any(&OUT_OF_CREDIT_PHRASES) => AttemptOutcome::OutOfCredit,
            Some(429) => AttemptOutcome::RateLimited,
            Some(401 | 403) => AttemptOutcome::Unauthorized,
            // The rate limit message of a keyless route also recommends an API key, so this test comes first.
            _ if contains_any(&["rate limit", "too many requests", "error -429"]) => AttemptOutcome::RateLimited,
            _ if contains_any(&["token invalid", "api key", "authori", "authenticat", "error -401"]) => {
                AttemptOutcome::Unauthorized
            }
            Some(408 | 504) => AttemptOutcome::TimedOut,
            _ => AttemptOutcome::Failed,
        };
        let mut parts = Vec::from_iter(status.map(|status| format!("HTTP {status}")));
        // An authentication error often quotes part of the key.
        if outcome != AttemptOutcome::Unauthorized {
            parts.extend(truncate_to_single_line(message, 2000).or(truncate_to_single_line(code, 80)));
        }
        let detail = parts.join(": ");
        ProviderError {
            is_query_specific: outcome == AttemptOutcome::Failed
                && matches!(status, None | Some(400 | 413 | 414 | 422)),
            ..ProviderError::new(outcome, detail)
        }
    }
}

/// Returns the delay in seconds that the `Retry-After` header `value` gives as a number or as a date.
fn parse_retry_after(value: &str) -> Option<f64> {
    if let Ok(seconds) = value.trim().parse() {
        return Some(seconds);
    }
    let retry_at = jiff::fmt::rfc2822::parse(value).ok()?.timestamp();
    Some((retry_at.as_second() - jiff::Timestamp::now().as_second()).max(0) as f64)
}

impl From<quiver_http::Error> for ProviderError {
    fn from(error: quiver_http::Error) -> ProviderError {
        match error {
            quiver_http::Error::Timeout { .. } | quiver_http::Error::Cancelled => {
                ProviderError::new(AttemptOutcome::TimedOut, "")
            }
            error => ProviderError::new(AttemptOutcome::Failed, error.to_string()),
        }
    }
}
