//! Downloads a file, which appears at its destination only when it is complete and verified.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::route::Routes;
use crate::system_proxy::{get_system_proxy, parse_system_proxy};
use crate::{Client, Error, RedirectPolicy, Request, RequestOptions, Url};

const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(3600);
/// A blocked route often drops packets without closing the connection.
const IDLE_TIMEOUT: Duration = Duration::from_secs(20);

/// The parameters of [`download_file`].
pub struct DownloadRequest<'a> {
    pub url: &'a str,
    pub max_bytes: u64,
    pub verification: Verification<'a>,
    /// Looks up the proxy variables.
    pub get_variable: &'a dyn Fn(&str) -> Option<String>,
    /// Receives the number of bytes downloaded, and the total if the server sent one. Each route restarts from zero.
    pub on_progress: &'a dyn Fn(u64, Option<u64>),
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// A function that accepts or rejects the downloaded file at a path.
pub type Verifier<'a> = &'a dyn Fn(&Path) -> Result<(), VerifierError>;

/// The reason that a [`Verifier`] rejected a file.
pub type VerifierError = Box<dyn std::error::Error + Send + Sync>;

/// The check that a download must pass.
#[derive(Clone, Copy)]
pub enum Verification<'a> {
    /// The file must have this SHA-256 hash, in hexadecimal.
    Sha256(&'a str),
    /// The verifier must accept the file. It receives a closed temporary file whose name ends with the final name.
    Custom(Verifier<'a>),
}

/// An error from [`download_file`].
#[derive(Debug, thiserror::Error)]
pub enum DownloadError {
    #[error("the download was cancelled")]
    Cancelled,
    #[error("cannot save the download: {0}")]
    Io(#[from] io::Error),
    /// Holds the name of each route and its error.
    #[error("the download failed {}", .0.iter().map(|(route, error)| format!("{route}: {error}")).collect::<Vec<_>>().join("; "))]
    AllRoutesFailed(Vec<(&'static str, DownloadRouteError)>),
}

/// A download error that might not occur on another route.
#[derive(Debug, thiserror::Error)]
pub enum DownloadRouteError {
    #[error("the server answered HTTP {0}")]
    HttpStatus(u16),
    #[error("no data arrived for {IDLE_TIMEOUT:?}")]
    IdleTimeout,
    #[error(transparent)]
    Transport(Error),
    #[error("the file's SHA-256 is {actual}, not the pinned {expected}")]
    HashMismatch { actual: String, expected: String },
    #[error("the file cannot be read back ({0})")]
    Unreadable(io::Error),
    #[error(transparent)]
    Rejected(VerifierError),
}

/// Downloads to `destination`, which is unchanged on failure. It tries a direct connection, then the proxy variables,
/// then the Windows system proxy.
pub fn download_file(download: &DownloadRequest, destination: &Path) -> Result<(), DownloadError> {
    download.try_routes(list_routes(download.url, download.get_variable, get_system_proxy()), destination)
}

/// Returns a [`DownloadRequest::on_progress`] callback that passes the percentage to `report` at every 10%.
/// One line per call then suits both a terminal and a client's log.
pub fn throttle_progress(report: impl Fn(u64)) -> impl Fn(u64, Option<u64>) {
    let reported = Cell::new(None);
    move |bytes, total| {
        let tenths = total.and_then(|total| (bytes * 10).checked_div(total)).unwrap_or(0);
        if reported.replace(Some(tenths)) != Some(tenths) {
            report(tenths * 10);
        }
    }
}

impl DownloadRequest<'_> {
    fn try_routes(&self, routes: Vec<(&'static str, Client)>, destination: &Path) -> Result<(), DownloadError> {
        let directory = destination.parent().unwrap_or(Path::new("."));
        std::fs::create_dir_all(directory)?;
        let mut failures = Vec::new();
        for (route, client) in routes {
            let mut file =
                tempfile::Builder::new().suffix(destination.file_name().unwrap_or_default()).tempfile_in(directory)?;
            let fetch_result = self.fetch_to_file(&client, file.as_file_mut())?;
            let path = file.into_temp_path();
            // A content filter's block page also has status 200, so the next route is tried if verification fails.
            match fetch_result.and_then(|()| self.verification.verify_file(&path)) {
                Ok(()) => return Ok(quiver_os::rename_temp_file(path, destination)?),
                Err(error) => failures.push((route, error)),
            }
        }
        Err(DownloadError::AllRoutesFailed(failures))
    }

    /// Writes the response body to `file`. The outer error ends the download; the inner one affects only this route.
    fn fetch_to_file(&self, client: &Client, file: &mut File) -> Result<Result<(), DownloadRouteError>, DownloadError> {
        let last_data_at = Cell::new(Instant::now());
        let is_cancelled = &|| (self.is_cancelled)() || last_data_at.get().elapsed() > IDLE_TIMEOUT;
        let options = RequestOptions {
            timeout: DOWNLOAD_TIMEOUT,
            max_bytes: self.max_bytes,
            redirect_policy: RedirectPolicy::AnyOrigin,
            is_cancelled,
        };
        let status = client.open_stream(&Request::get(self.url), &options).and_then(|stream| {
            if stream.head.status != 200 {
                return Ok(stream.head.status);
            }
            let total = stream.head.get_header("content-length").and_then(|length| length.parse().ok());
            let progress = &mut |bytes| {
                (self.on_progress)(bytes, total);
                last_data_at.set(Instant::now());
            };
            Ok(stream.copy_to(file, progress)?.status)
        });
        Ok(match status {
            Ok(200) => Ok(file.sync_all()?),
            Ok(status) => Err(DownloadRouteError::HttpStatus(status)),
            Err(Error::Io(error)) => return Err(error.into()),
            Err(Error::Cancelled) if (self.is_cancelled)() => return Err(DownloadError::Cancelled),
            Err(Error::Cancelled) => Err(DownloadRouteError::IdleTimeout),
            Err(error) => Err(DownloadRouteError::Transport(error)),
        })
    }
}

impl Verification<'_> {
    fn verify_file(self, path: &Path) -> Result<(), DownloadRouteError> {
        match self {
            Verification::Custom(verifier) => verifier(path).map_err(DownloadRouteError::Rejected),
            Verification::Sha256(expected) => match File::open(path).and_then(compute_sha256) {
                Ok(actual) if actual.eq_ignore_ascii_case(expected) => Ok(()),
                Ok(actual) => Err(DownloadRouteError::HashMismatch { actual, expected: expected.to_owned() }),
                Err(error) => Err(DownloadRouteError::Unreadable(error)),
            },
        }
    }
}

/// Returns the SHA-256 hash of the contents of `reader`, in lowercase hexadecimal.
pub fn compute_sha256(mut reader: impl Read) -> io::Result<String> {
    let mut digest = ring::digest::Context::new(&ring::digest::SHA256);
    let mut buffer = vec![0; 64 << 10];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(digest.finish().as_ref().iter().map(|byte| format!("{byte:02x}")).collect()),
            count => digest.update(&buffer[..count]),
        }
    }
}

/// Returns the name and client of the direct route, and of each proxy that applies to `url`.
fn list_routes(
    url: &str,
    get_variable: &dyn Fn(&str) -> Option<String>,
    system_proxy: Option<String>,
) -> Vec<(&'static str, Client)> {
    let mut routes = vec![("directly", Client::with_variables(&|_| None))];
    let Ok(url) = Url::parse(url) else { return routes };
    let system_proxy = system_proxy.and_then(|setting| parse_system_proxy(&setting, url.scheme()));
    let proxy_routes = [
        ("by the proxy variables", Routes::new(get_variable)),
        ("by the system proxy", Routes::new(&|name| if name == "ALL_PROXY" { system_proxy.clone() } else { None })),
    ];
    for (name, proxy_route) in proxy_routes {
        // A malformed proxy is kept, so that the error names it.
        if !proxy_route.select_agent(&url).is_ok_and(|agent| agent.config().proxy().is_none()) {
            routes.push((name, Client { routes: proxy_route.into() }));
        }
    }
    routes
}

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use super::*;
    use crate::testing::{MockResponse, MockServer};

    const ABC_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    fn create_abc_request(url: &str) -> DownloadRequest<'_> {
        let verification = Verification::Sha256(ABC_SHA256);
        DownloadRequest {
            url,
            max_bytes: 100,
            verification,
            get_variable: &|_| None,
            on_progress: &|_, _| {},
            is_cancelled: &|| false,
        }
    }

    #[test]
    fn routes_are_tried_until_hash_matches() {
        let replies = Mutex::new(vec![
            MockResponse::new(200, "abc"),
            MockResponse::new(200, "blocked"),
            MockResponse::new(403, ""),
        ]);
        let server = MockServer::start(move |_| replies.lock().unwrap().pop().unwrap());
        let url = server.get_url();
        let directory = tempfile::tempdir().unwrap();
        let last_progress = Cell::new((0, None));
        let routes = ["a", "b", "c", "d"].map(|name| (name, Client::with_variables(&|_| None)));
        let download = DownloadRequest {
            on_progress: &|bytes, total| last_progress.set((bytes, total)),
            ..create_abc_request(&url)
        };
        download.try_routes(routes.into(), &directory.path().join("file")).unwrap();
        assert_eq!(std::fs::read(directory.path().join("file")).unwrap(), b"abc");
        assert_eq!((last_progress.get(), server.get_requests().len()), ((3, Some(3)), 3));
        assert_eq!(directory.path().read_dir().unwrap().count(), 1);
    }

    #[test]
    fn failed_download_reports_reason_and_leaves_no_file() {
        let server = MockServer::start(|request| match &*request.get_target() {
            "/wrong" => MockResponse::new(200, "abd"),
            "/endless" => MockResponse::InfiniteBody,
            "/short" => MockResponse::Raw(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nabc".into()),
            "/right" => MockResponse::new(200, "abc"),
            _ => MockResponse::new(404, "abc"),
        });
        let directory = tempfile::tempdir().unwrap();
        let [wrong, endless, short, gone, right] =
            ["wrong", "endless", "short", "gone", "right"].map(|name| format!("{}/{name}", server.get_url()));
        for (case, reason) in [
            (create_abc_request(&wrong), "not the pinned"),
            (create_abc_request(&endless), "larger than 100"),
            (create_abc_request(&short), "truncated"),
            (create_abc_request(&gone), "HTTP 404"),
            (
                DownloadRequest {
                    verification: Verification::Custom(&|_| Err("unsigned".into())),
                    ..create_abc_request(&right)
                },
                "directly: unsigned",
            ),
            (DownloadRequest { is_cancelled: &|| true, ..create_abc_request(&right) }, "cancelled"),
        ] {
            let error = download_file(&case, &directory.path().join("file")).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
            assert_eq!(directory.path().read_dir().unwrap().count(), 0);
        }
    }

    #[test]
    fn route_order_is_direct_then_proxy_variables_then_system_proxy() {
        let url = Url::parse("https://a.invalid/").unwrap();
        let list_proxy_ports = |https_proxy: Option<&str>, system_proxy: Option<&str>| -> Vec<Option<u16>> {
            let get_variable = |name: &str| if name == "HTTPS_PROXY" { https_proxy.map(String::from) } else { None };
            let port = |client: Client| Some(client.routes.get()?.select_agent(&url).ok()?.config().proxy()?.port());
            list_routes(url.as_str(), &get_variable, system_proxy.map(String::from))
                .into_iter()
                .map(|route| port(route.1))
                .collect()
        };
        assert_eq!(list_proxy_ports(None, None), [None]);
        assert_eq!(list_proxy_ports(Some("127.0.0.1:1"), Some("127.0.0.1:2")), [None, Some(1), Some(2)]);
        assert_eq!(list_proxy_ports(None, Some("http=127.0.0.1:3;https=127.0.0.1:4")), [None, Some(4)]);
        assert_eq!(list_proxy_ports(None, Some("ftp=127.0.0.1:5;socks=127.0.0.1:6")), [None, Some(6)]);
        assert_eq!(list_proxy_ports(None, Some("ftp=127.0.0.1:5")), [None]);
    }
}
