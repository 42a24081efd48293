//! Requests and responses as plain data. Their `Debug` output omits anything that could be a secret.

use std::fmt;

use crate::{Method, Secret, Url};

#[derive(Clone, PartialEq, Eq)]
pub struct Request {
    pub method: Method,
    pub url: String,
    pub headers: Vec<(String, Secret)>,
    pub body: Vec<u8>,
}

pub struct Response {
    pub head: ResponseHead,
    pub body: Vec<u8>,
}

pub struct ResponseHead {
    pub status: u16,
    /// The URL that returned the response, after any redirects.
    pub url: Url,
    pub headers: Vec<(String, String)>,
}

impl Request {
    pub fn get(url: impl Into<String>) -> Request {
        Request { method: Method::GET, url: url.into(), headers: Vec::new(), body: Vec::new() }
    }

    pub fn post(url: impl Into<String>, body: impl Into<Vec<u8>>) -> Request {
        Request { method: Method::POST, body: body.into(), ..Request::get(url) }
    }

    pub fn with_header(mut self, name: impl Into<String>, value: impl Into<Secret>) -> Request {
        self.headers.push((name.into(), value.into()));
        self
    }
}

impl ResponseHead {
    /// Returns the value of the first header called `name`, ignoring case.
    pub fn get_header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name).map(String::as_str)
    }
}

pub(crate) fn find_header<'a, V>(headers: &'a [(String, V)], name: &str) -> Option<&'a V> {
    headers.iter().find(|(other, _)| other.eq_ignore_ascii_case(name)).map(|(_, value)| value)
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let url = Url::parse(&self.url).ok().filter(crate::is_http_url);
        let url = url.map_or("(invalid URL)".into(), |url| url.origin().ascii_serialization());
        let names: Vec<&String> = self.headers.iter().map(|(name, _)| name).collect();
        write!(f, "{} {url} {names:?} ({} bytes)", self.method, self.body.len())
    }
}

impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "HTTP {} ({} bytes)", self.head.status, self.body.len())
    }
}
