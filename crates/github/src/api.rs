//! Requests to one repository's endpoints, with ETag revalidation, pagination and error classification.

use std::sync::Arc;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use quiver_http::{Redactor, RedirectPolicy, Request, RequestOptions, Response, ResponseHead, Url};
use quiver_os::CancellationToken;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::api_server::ApiServer;
use crate::cache::{CacheKey, CachedResponse};
use crate::resource_url::Repository;
use crate::{Client, Error};

const JSON_MEDIA_TYPE: &str = "application/vnd.github+json";
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RESPONSE_BYTES: u64 = 32 << 20;
pub const PAGE_SIZE: usize = 100;
/// GitHub itself lists no more than 3,000 files of a pull request.
const MAX_PAGES: usize = 30;

pub struct RepositoryApi<'a> {
    pub client: &'a Client,
    pub server: ApiServer,
    pub repository: Repository,
    /// The `pr://` or `issue://` URL being fetched, for error messages.
    pub requested_url: &'a str,
    pub cancellation: &'a CancellationToken,
}

pub struct PaginatedList<T> {
    pub items: Vec<T>,
    /// Whether more pages may exist.
    pub is_truncated: bool,
}

impl RepositoryApi<'_> {
    pub fn build_endpoint_url(&self, path: &str) -> Url {
        let Repository { owner, name, .. } = &self.repository;
        let mut url = self.server.api_url.clone();
        url.set_path(&format!("{}/repos/{owner}/{name}/{path}", self.server.api_url.path().trim_end_matches('/')));
        url
    }

    pub fn fetch_json<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        serde_json::from_slice(&self.fetch_with_cache(&self.build_endpoint_url(path), JSON_MEDIA_TYPE)?.0.body)
            .map_err(|_| Error::MalformedResponse)
    }

    pub fn fetch_diff(&self, path: &str) -> Result<String, Error> {
        Ok(String::from_utf8_lossy(
            &self.fetch_with_cache(&self.build_endpoint_url(path), "application/vnd.github.diff")?.0.body,
        )
        .into())
    }

    /// Fetches every item of the list at `path`. `pointer` is the JSON pointer to the list in each page.
    pub fn fetch_all_pages<T: DeserializeOwned>(&self, path: &str, pointer: &str) -> Result<PaginatedList<T>, Error> {
        self.fetch_pages(self.build_endpoint_url(path), pointer, MAX_PAGES, |_| false)
    }

    /// Fetches pages from `first_url` until the list ends, `has_enough_items` returns true or `max_pages` are read.
    pub fn fetch_pages<T: DeserializeOwned>(
        &self,
        mut first_url: Url,
        pointer: &str,
        max_pages: usize,
        has_enough_items: impl Fn(&[T]) -> bool,
    ) -> Result<PaginatedList<T>, Error> {
        first_url.query_pairs_mut().append_pair("per_page", &PAGE_SIZE.to_string());
        let mut items = Vec::new();
        let mut url = first_url.clone();
        for page in 1..=max_pages {
            let (response, is_cached) = self.fetch_with_cache(&url, JSON_MEDIA_TYPE)?;
            let list = serde_json::from_slice(&response.body)
                .ok()
                .and_then(|mut body: Value| body.pointer_mut(pointer).map(Value::take));
            let list: Vec<T> =
                list.and_then(|list| serde_json::from_value(list).ok()).ok_or(Error::MalformedResponse)?;
            let is_full = list.len() == PAGE_SIZE;
            items.extend(list);
            url = match &response.next_page_url {
                Some(next) => url.join(next).map_err(|_| Error::MalformedResponse)?,
                // An ETag covers only the body, so a full last page may now have a next page.
                None if is_cached && is_full => {
                    first_url.clone().query_pairs_mut().append_pair("page", &(page + 1).to_string()).finish().clone()
                }
                None => return Ok(PaginatedList { items, is_truncated: false }),
            };
            if has_enough_items(&items) {
                break;
            }
        }
        Ok(PaginatedList { items, is_truncated: true })
    }

    /// Returns the response for `url`, and whether it came from the cache after revalidation.
    fn fetch_with_cache(&self, url: &Url, accept: &'static str) -> Result<(Arc<CachedResponse>, bool), Error> {
        if url.origin() != self.server.api_url.origin() {
            return Err(Error::CrossOrigin);
        }
        let key = CacheKey {
            url: url.to_string(),
            accept,
            token: self.server.token.as_ref().map(|token| token.secret.clone()),
        };
        let cached = self.client.cache.lock().get(&key);
        let mut request = Request::get(&key.url).with_header("accept", accept);
        if let Some(version) = self.server.get_api_version() {
            request = request.with_header("x-github-api-version", version);
        }
        if let Some(token) = &key.token {
            request = request.with_header("authorization", token.to_bearer());
        }
        if let Some(etag) = cached.as_ref().and_then(|response| response.etag.as_ref()) {
            request = request.with_header("if-none-match", etag);
        }
        let Response { head, mut body } = self.send_request(&request, url)?;
        self.create_redactor().redact_body(&mut body);
        let response = match (head.status, cached) {
            (304, Some(response)) => response,
            (200, _) => Arc::new(CachedResponse {
                etag: head.get_header("etag").map(Into::into),
                next_page_url: parse_next_page_url(&head),
                body,
            }),
            _ => return Err(self.classify_error_response(&head, &body)),
        };
        self.client.cache.lock().insert(key, response.clone());
        Ok((response, head.status == 304))
    }

    /// Sends `request`, and logs the host of `url`, the status and the elapsed time.
    fn send_request(&self, request: &Request, url: &Url) -> Result<Response, quiver_http::Error> {
        let options = RequestOptions {
            timeout: REQUEST_TIMEOUT,
            max_bytes: MAX_RESPONSE_BYTES,
            redirect_policy: RedirectPolicy::SameOrigin,
            is_cancelled: &|| self.cancellation.check().is_err(),
        };
        let started_at = Instant::now();
        let result = self.client.http.send(request, &options);
        let host = url.host_str();
        let elapsed = started_at.elapsed();
        match &result {
            Ok(response) => tracing::debug!(host, status = response.head.status, ?elapsed, "GitHub responded"),
            Err(error) => tracing::debug!(host, %error, ?elapsed, "GitHub request failed"),
        }
        result
    }

    fn create_redactor(&self) -> Redactor {
        let mut redactor = Redactor::new("[token]");
        if let Some(token) = &self.server.token {
            redactor.add_credential(&token.secret);
        }
        redactor
    }

    fn classify_error_response(&self, head: &ResponseHead, body: &[u8]) -> Error {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let message = self.create_redactor().redact_message(body["message"].as_str().unwrap_or("no reason was given"));
        let message: String = message.chars().take(300).map(|c| if c.is_control() { ' ' } else { c }).collect();
        let login_hint = self.server.format_login_hint();
        if let Some(retry_time) = describe_retry_time(head, &message) {
            let hint = if self.server.token.is_some() {
                String::new()
            } else {
                format!(" A token raises the limit. {login_hint}")
            };
            return Error::RateLimited { retry_time, hint };
        }
        match (head.status, &self.server.token) {
            (301..=303 | 307 | 308, _) => Error::CrossOrigin,
            (401, Some(token)) => Error::InvalidToken(token.source),
            (401, None) => Error::TokenRequired(login_hint),
            (404, token) => {
                let hint = match token {
                    Some(token) => {
                        format!("Check the URL, and that the token from {} may read the repository.", token.source)
                    }
                    None => format!("Check the URL. A private repository needs a token. {login_hint}"),
                };
                Error::NotFound { url: self.requested_url.into(), repository: self.repository.to_string(), hint }
            }
            (status, _) => Error::HttpStatus { status, message },
        }
    }
}

/// Returns a phrase for the time to retry, if `head` and `message` indicate a rate limit.
fn describe_retry_time(head: &ResponseHead, message: &str) -> Option<String> {
    if !matches!(head.status, 403 | 429) {
        return None;
    }
    let parse_header = |name| head.get_header(name)?.parse::<i64>().ok();
    if let Some(seconds) = parse_header("retry-after") {
        return Some(format!("in {seconds} seconds"));
    }
    let reset = parse_header("x-ratelimit-reset").and_then(|second| Timestamp::from_second(second).ok());
    if let Some(reset) = reset
        && parse_header("x-ratelimit-remaining") == Some(0)
    {
        return Some(format!("when it resets at {reset}"));
    }
    (head.status == 429 || message.contains("rate limit")).then(|| "in a minute".into())
}

fn parse_next_page_url(head: &ResponseHead) -> Option<String> {
    let mut links = head.get_header("link")?.split('<').filter_map(|link| link.split_once('>'));
    links.find(|(_, parameters)| parameters.contains(r#"rel="next""#)).map(|(url, _)| url.into())
}

/// Runs `first` on this thread and `second` on another, and returns both results.
pub fn run_concurrently<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    std::thread::scope(|scope| {
        let second = scope.spawn(second);
        (first(), second.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
