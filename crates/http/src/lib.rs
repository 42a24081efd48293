//! Blocking HTTP that can be bounded and cancelled, and that keeps secrets out of its errors.
//!
//! A [`Client`] sends a [`Request`] with [`RequestOptions`]. [`Client::send`] returns the whole [`Response`], and
//! [`Client::open_stream`] a [`ResponseStream`]. Any status is a response; an [`Error`] means that there was none.
//! [`download_file`] saves a verified file. A [`Secret`] holds a credential, and a [`Redactor`] removes it from a
//! response.

mod download;
mod error;
mod exchange;
mod message;
mod route;
mod secret;
mod system_proxy;
#[cfg(feature = "testing")]
pub mod testing;

use std::sync::OnceLock;
use std::time::{Duration, Instant};

pub use ureq::http::Method;
pub use url::Url;

pub use crate::download::{
    DownloadError, DownloadRequest, DownloadRouteError, Verification, Verifier, VerifierError, compute_sha256,
    download_file, throttle_progress,
};
pub use crate::error::Error;
pub use crate::exchange::ResponseStream;
pub use crate::message::{Request, Response, ResponseHead};
use crate::route::Routes;
pub use crate::route::is_loopback;
pub use crate::secret::{Redactor, Secret, serialize_as_null};

const MAX_REDIRECTS: usize = 10;

/// An HTTP client with a connection pool. The default client reads the proxy variables at its first request.
#[derive(Default)]
pub struct Client {
    routes: OnceLock<Routes>,
}

/// The limits and redirect policy of one request.
#[derive(Clone, Copy)]
pub struct RequestOptions<'a> {
    /// The time limit for the whole exchange, including redirects and the body.
    pub timeout: Duration,
    /// The maximum size of the body after decompression.
    pub max_bytes: u64,
    pub redirect_policy: RedirectPolicy,
    /// Polled while the request waits. It is a closure so that a caller can add conditions, such as an idle timeout.
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// Selects the redirects to follow. A redirect that is not followed is returned as the response.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RedirectPolicy {
    None,
    /// Follows redirects that keep the scheme, host and port.
    SameOrigin,
    /// Follows any redirect except from HTTPS to HTTP, but never forwards the request's headers or body.
    AnyOrigin,
}

impl Client {
    /// Creates a client that reads the proxy variables from `get_variable` instead of the environment.
    pub fn with_variables(get_variable: &dyn Fn(&str) -> Option<String>) -> Client {
        Client { routes: Routes::new(get_variable).into() }
    }

    /// Sends `request` and reads the whole response body into memory.
    pub fn send(&self, request: &Request, options: &RequestOptions) -> Result<Response, Error> {
        let mut body = BodyBuffer::default();
        let head = self.open_stream(request, options)?.copy_to(&mut body, &mut |_| {})?;
        Ok(Response { head, body: body.0 })
    }

    /// Sends `request`, and returns as soon as the status and headers have arrived.
    pub fn open_stream<'a>(
        &self,
        request: &Request,
        options: &RequestOptions<'a>,
    ) -> Result<ResponseStream<'a>, Error> {
        let routes = self.routes.get_or_init(|| Routes::new(&|name| std::env::var(name).ok()));
        let started_at = Instant::now();
        let mut request = request.clone();
        for _ in 0..=MAX_REDIRECTS {
            let url =
                Url::parse(&request.url).ok().filter(is_http_url).ok_or(Error::InvalidRequest("the URL".into()))?;
            let stream = ResponseStream::start(routes.select_agent(&url)?, &request, url, started_at, *options)?;
            match options.redirect_policy.build_redirect_request(&request, &stream.head) {
                Some(next) => request = next,
                None => return Ok(stream),
            }
        }
        Err(Error::TooManyRedirects)
    }
}

/// A buffer that reports allocation failure as an error, where a plain `Vec` would abort the process.
#[derive(Default)]
struct BodyBuffer(Vec<u8>);

impl std::io::Write for BodyBuffer {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0.try_reserve(bytes.len())?;
        self.0.write(bytes)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

impl RedirectPolicy {
    /// Returns the request that follows the redirect in `head`, or `None` if there is none that this policy allows.
    fn build_redirect_request(self, request: &Request, head: &ResponseHead) -> Option<Request> {
        let url = head.url.join(head.get_header("location")?).ok().filter(is_http_url)?;
        let mut next = Request { url: url.to_string(), ..request.clone() };
        match head.status {
            301..=303 if request.method != Method::HEAD => (next.method, next.body) = (Method::GET, Vec::new()),
            301..=303 | 307 | 308 => {}
            _ => return None,
        }
        let is_downgrade = head.url.scheme() == "https" && url.scheme() == "http";
        match self {
            RedirectPolicy::SameOrigin if url.origin() == head.url.origin() => Some(next),
            RedirectPolicy::AnyOrigin if !is_downgrade && next.body.is_empty() => {
                Some(Request { headers: Vec::new(), ..next })
            }
            _ => None,
        }
    }
}

fn is_http_url(url: &Url) -> bool {
    matches!(url.scheme(), "http" | "https")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn https_to_http_redirect_is_not_followed() {
        let follow_redirect = |location: &str| {
            let url = Url::parse("https://a.invalid/").unwrap();
            let head = ResponseHead { status: 302, url, headers: vec![("location".into(), location.into())] };
            RedirectPolicy::AnyOrigin.build_redirect_request(&Request::get("https://a.invalid/"), &head)
        };
        assert!(follow_redirect("https://b.invalid/").is_some());
        assert!(follow_redirect("http://a.invalid/").is_none());
    }
}
