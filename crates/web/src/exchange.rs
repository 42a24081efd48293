//! Request building, sending with retries, and response parsing, shared by all providers.

use std::thread;
use std::time::{Duration, Instant};

use jiff::civil::Date;
use quiver_http::{Client, RedirectPolicy, Request, RequestOptions, Response, Secret, Url};
use serde_json::{Value, json};

use crate::error::ProviderError;
use crate::health::HealthTracker;
use crate::query::Dialect;
use crate::source::{ProviderResponse, Source, iter_json_array};
use crate::{AttemptOutcome, Query, Recency, Route};

const MAX_RESPONSE_BYTES: u64 = 4 << 20;
/// If a provider asks for a longer delay, the next provider is tried instead.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(2);
const MAX_RETRIES: usize = 2;

/// The inputs of a provider's search function.
#[derive(Clone, Copy)]
pub(crate) struct ProviderContext<'a> {
    pub route: &'a Route,
    pub query: &'a Query,
    /// This is `None` if the query has date directives.
    pub recency: Option<Recency>,
    /// The number of results to request, at most 20.
    pub result_count: usize,
    pub client: &'a Client,
    pub health: &'a HealthTracker,
    pub deadline: Instant,
    pub is_cancelled: &'a (dyn Fn() -> bool + Sync),
}

pub(crate) type ProviderResult = Result<ProviderResponse, ProviderError>;

impl ProviderContext<'_> {
    pub fn format_query(&self, dialect: Dialect) -> String {
        self.query.format_for_dialect(dialect)
    }

    pub fn get_key(&self) -> Secret {
        self.route.key.clone().unwrap_or_default()
    }

    /// Returns the earliest publication date to accept, from `after:` or else from the recency.
    pub fn get_start_date(&self) -> Option<Date> {
        self.query.after.or(self.recency.map(Recency::get_start_date))
    }

    /// Appends `path` to the configured base URL, or else to `origin`. If the base already ends with a prefix of
    /// `path`, as `https://gateway/v1` may, that prefix is not repeated. The base's query is kept.
    pub fn build_url(&self, origin: &str, path: &str) -> String {
        let base = self.route.base_url.as_ref().map_or(origin, Secret::expose);
        let (base, query) = base.split_once('?').unwrap_or((base, ""));
        let base = base.trim_end_matches('/');
        let base_path = Url::parse(base).map(|url| url.path().to_owned()).unwrap_or_default();
        let segment_ends = path.match_indices('/').map(|(index, _)| index).chain([path.len()]);
        let overlap = segment_ends.filter(|&end| base_path.ends_with(&path[..end])).max().unwrap_or(0);
        append_query(format!("{base}{}", &path[overlap..]), query)
    }

    pub fn build_bearer_header(&self) -> (&'static str, Secret) {
        ("authorization", self.get_key().to_bearer())
    }

    /// Sends `request` and returns the response, whatever its status. A short rate limit is retried after its delay.
    pub fn send_with_retries(
        &self,
        request: &Request,
        redirect_policy: RedirectPolicy,
    ) -> Result<Response, ProviderError> {
        let mut retry_count = 0;
        loop {
            let started_at = Instant::now();
            let timeout = self.deadline.saturating_duration_since(started_at);
            let mut response = self.client.send(
                request,
                &RequestOptions {
                    timeout,
                    max_bytes: MAX_RESPONSE_BYTES,
                    redirect_policy,
                    is_cancelled: self.is_cancelled,
                },
            )?;
            let status = response.head.status;
            let elapsed = started_at.elapsed();
            tracing::debug!(provider = self.route.id(), status, ?elapsed, "web provider responded");
            self.route.create_redactor().redact_body(&mut response.body);
            match self.get_retry_delay(&response) {
                Some(delay) if retry_count < MAX_RETRIES => {
                    retry_count += 1;
                    self.wait_until(self.health.record_rate_limit(self.route).max(Instant::now() + delay))?;
                }
                _ => return Ok(response),
            }
        }
    }

    /// Returns the delay before a retry, if `response` is a rate limit that ends within [`MAX_RETRY_DELAY`].
    fn get_retry_delay(&self, response: &Response) -> Option<Duration> {
        if response.head.status != 429 {
            return None;
        }
        let error = ProviderError::from_response(response);
        let has_per_second_limit = self.route.provider.is_throttled && self.route.key.is_some();
        let delay = error.retry_after.or(has_per_second_limit.then_some(Duration::ZERO))?;
        (error.outcome == AttemptOutcome::RateLimited && delay <= MAX_RETRY_DELAY).then_some(delay)
    }

    /// Sends `request`, and returns an error unless the status is 2xx.
    pub fn send_checked(&self, request: &Request) -> Result<Response, ProviderError> {
        match self.send_with_retries(request, RedirectPolicy::SameOrigin)? {
            // Without a key, HTTP 403 is a block and not an authentication failure.
            response if response.head.status == 403 && self.route.key.is_none() => {
                Err(ProviderError { outcome: AttemptOutcome::Blocked, ..ProviderError::from_response(&response) })
            }
            response => require_success(response),
        }
    }

    pub fn fetch_json(&self, request: &Request) -> Result<Value, ProviderError> {
        parse_json(&self.send_checked(request)?)
    }

    /// Calls the tool `name` of an MCP server. `build_request` wraps a JSON-RPC message in a request to that server.
    pub fn call_mcp_tool(
        &self,
        build_request: impl Fn(Value) -> Request,
        name: &str,
        arguments: Value,
    ) -> Result<Value, ProviderError> {
        let call = json!({
            "jsonrpc": "2.0",
            "id": 2,
            "method": "tools/call",
            "params": { "name": name, "arguments": arguments },
        });
        let mut messages =
            parse_events(&self.send_checked(&add_headers(build_request(call), [ACCEPT_EVENT_STREAM_HEADER]))?);
        let reply_index = messages
            .iter()
            .position(|message| ["result", "error", "success"].iter().any(|key| message.get(key).is_some()));
        let mut reply = messages.swap_remove(reply_index.ok_or_else(ProviderError::from_unknown_format)?);
        match reply.get_mut("result").map(Value::take) {
            Some(result) if result["isError"] == true => {
                Err(ProviderError::from_json(None, &result["content"][0]["text"]))
            }
            Some(result) => Ok(result),
            None => Err(ProviderError::from_json(None, &reply)),
        }
    }

    /// Sleeps until `time`. Fails if the attempt is cancelled or `time` is past its deadline.
    pub fn wait_until(&self, time: Instant) -> Result<(), ProviderError> {
        while Instant::now() < time {
            if (self.is_cancelled)() || time > self.deadline {
                return Err(ProviderError::new(
                    AttemptOutcome::RateLimited,
                    "the rate limit allows no request before the deadline",
                )
                .into_query_specific());
            }
            thread::sleep(Duration::from_millis(10));
        }
        Ok(())
    }
}

pub(crate) const ACCEPT_EVENT_STREAM_HEADER: (&str, &str) = ("accept", "application/json, text/event-stream");

/// Builds a GET request for `url` with those of `parameters` whose value is not empty.
pub(crate) fn build_get_request(url: String, parameters: &[(&str, &str)]) -> Request {
    let nonempty_pairs = parameters.iter().filter(|(_, value)| !value.is_empty());
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(nonempty_pairs).finish();
    Request::get(append_query(url, &query))
}

/// Appends the encoded `query` to `url`, after any query that `url` already has.
pub(crate) fn append_query(url: String, query: &str) -> String {
    if query.is_empty() {
        return url;
    }
    let separator = if url.contains('?') { '&' } else { '?' };
    format!("{url}{separator}{query}")
}

/// Builds a POST request with `body`, omitting members that are null, or empty arrays or objects.
pub(crate) fn build_json_request(url: String, mut body: Value) -> Request {
    fn remove_empty_members(value: &mut Value) {
        for element in value.as_array_mut().into_iter().flatten() {
            remove_empty_members(element);
        }
        let Some(members) = value.as_object_mut() else { return };
        members.retain(|_, member| {
            // An object that was empty from the start is significant, as in `"googleSearch": {}`.
            let was_empty = *member == json!({});
            remove_empty_members(member);
            was_empty || ![Value::Null, json!([]), json!({})].contains(member)
        });
    }
    remove_empty_members(&mut body);
    add_headers(Request::post(url, body.to_string()), [("content-type", "application/json")])
}

pub(crate) fn build_form_request<K: AsRef<str>, V: AsRef<str>>(url: String, fields: &[(K, V)]) -> Request {
    let body = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
    add_headers(Request::post(url, body), [("content-type", "application/x-www-form-urlencoded")])
}

pub(crate) fn add_headers<V: Into<Secret>>(
    mut request: Request,
    headers: impl IntoIterator<Item = (&'static str, V)>,
) -> Request {
    request.headers.extend(headers.into_iter().map(|(name, value)| (name.into(), value.into())));
    request
}

pub(crate) fn require_success(response: Response) -> Result<Response, ProviderError> {
    if (200..300).contains(&response.head.status) { Ok(response) } else { Err(ProviderError::from_response(&response)) }
}

pub(crate) fn parse_json(response: &Response) -> Result<Value, ProviderError> {
    serde_json::from_slice(&response.body).map_err(|_| ProviderError::from_unknown_format())
}

/// Returns the JSON values in `response`, which is a stream of server-sent events or a plain JSON body.
pub(crate) fn parse_events(response: &Response) -> Vec<Value> {
    if let Ok(body) = parse_json(response) {
        return if let Value::Array(events) = body { events } else { vec![body] };
    }
    let text = String::from_utf8_lossy(&response.body).replace("\r\n", "\n");
    let extract_data =
        |event: &str| event.lines().filter_map(|line| line.strip_prefix("data:")).collect::<Vec<_>>().join("\n");
    text.split("\n\n").filter_map(|event| serde_json::from_str(&extract_data(event)).ok()).collect()
}

/// Parses the array `list` with [`Source::from_json`]. Any other JSON value is an unknown format.
pub(crate) fn parse_results(list: &Value, snippet_keys: &[&str], date_keys: &[&str]) -> ProviderResult {
    list.is_array()
        .then(|| iter_json_array(list).filter_map(|item| Source::from_json(item, snippet_keys, date_keys)).collect())
        .ok_or_else(ProviderError::from_unknown_format)
}

pub(crate) fn to_string_or_empty(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}
