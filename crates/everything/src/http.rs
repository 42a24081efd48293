//! The HTTP channel, which queries Everything's server on loopback.

use std::net::{Ipv4Addr, TcpStream};
use std::time::Duration;

use quiver_http::{Client, RedirectPolicy, Request, RequestOptions, Secret, Url};
use quiver_os::CancellationToken;
use serde_json::Value;

use crate::{Channel, Error, Hit, SearchRequest, SearchResponse, Settings};

const MAX_RESPONSE_BYTES: u64 = 1 << 30;

pub(crate) fn search(
    client: &Client,
    port: u16,
    settings: &Settings,
    search: &SearchRequest,
    cancellation: &CancellationToken,
) -> Result<SearchResponse, Error> {
    if !is_listening(port) {
        return Err(Error::Unreachable(port));
    }
    let options = RequestOptions {
        timeout: settings.timeout,
        max_bytes: MAX_RESPONSE_BYTES,
        redirect_policy: RedirectPolicy::None,
        is_cancelled: &|| cancellation.check().is_err(),
    };
    let response = client.send(&build_request(port, settings, search), &options).map_err(|error| match error {
        quiver_http::Error::Cancelled => Error::Cancelled,
        quiver_http::Error::Timeout { .. } => Error::TimedOut(settings.timeout),
        quiver_http::Error::Unreachable { .. } => Error::Unreachable(port),
        _ => Error::UnexpectedResponse(port),
    })?;
    match response.head.status {
        200 => parse_response(&response.body, search.limit).ok_or(Error::UnexpectedResponse(port)),
        401 => Err(Error::AuthenticationFailed),
        _ => Err(Error::UnexpectedResponse(port)),
    }
}

/// Returns whether `port` accepts a connection within 150 ms. Windows retries a refused connection for two seconds,
/// while a loopback listener accepts at once.
pub(crate) fn is_listening(port: u16) -> bool {
    TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), Duration::from_millis(150)).is_ok()
}

fn build_request(port: u16, settings: &Settings, search: &SearchRequest) -> Request {
    let format_flag = |is_on| if is_on { "1" } else { "0" };
    let [offset, count] = search.format_offset_and_count();
    let sort = if search.limit == 0 { "name".into() } else { search.get_sort_key().replace('-', "_") };
    // The sort is always sent, because the servers of 1.4 and 1.5 have different defaults.
    let pairs = [
        ("search", &*search.format_search_text()),
        ("json", "1"),
        ("offset", &offset),
        ("count", &count),
        ("case", format_flag(search.is_case_sensitive)),
        ("wholeword", format_flag(search.is_whole_word)),
        ("sort", &sort),
        ("ascending", format_flag(!search.is_descending)),
        ("path_column", "1"),
        ("size_column", "1"),
        ("date_modified_column", "1"),
    ];
    let url = Url::parse_with_params(&format!("http://127.0.0.1:{port}/"), pairs).expect("any port makes a valid URL");
    let request = Request::get(url);
    if settings.http_username.is_empty() && settings.http_password.expose().is_empty() {
        return request;
    }
    request.with_header("authorization", Secret::encode_basic_login(&settings.http_username, &settings.http_password))
}

fn parse_response(body: &[u8], limit: usize) -> Option<SearchResponse> {
    let reply: Value = serde_json::from_str(&String::from_utf8_lossy(body)).ok()?;
    let parse_hit = |row: &Value| {
        let parent = row["path"].as_str().unwrap_or_default();
        let name = row["name"].as_str()?;
        let path = if parent.is_empty() { name.into() } else { format!(r"{}\{name}", parent.trim_end_matches('\\')) };
        Some(Hit::new(&path, row["type"] == "folder", row))
    };
    let hits = reply["results"].as_array()?.iter().take(limit).map(parse_hit).collect::<Option<_>>()?;
    let total_count = reply["totalResults"].as_u64()?;
    Some(SearchResponse { hits, total_count, is_total_exact: true, channel: Channel::Http, notes: Vec::new() })
}
