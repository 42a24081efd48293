use std::io::Write;
use std::time::Duration;

use quiver_http::testing::{MockResponse, MockServer};
use quiver_http::{Client, Error, RedirectPolicy, Request, RequestOptions};

const OPTIONS: RequestOptions = RequestOptions {
    timeout: Duration::from_secs(60),
    max_bytes: 1 << 20,
    redirect_policy: RedirectPolicy::None,
    is_cancelled: &|| false,
};

fn fetch_body(server: &MockServer, options: RequestOptions) -> Result<Vec<u8>, Error> {
    Ok(Client::default().send(&Request::get(server.get_url()), &options)?.body)
}

#[test]
fn any_status_is_a_response_and_connection_is_reused() {
    let server = MockServer::start(|request| MockResponse::new(418, request.body.clone()));
    let client = Client::default();
    for body in ["one", "two"] {
        let response = client.send(&Request::post(server.get_url(), body), &OPTIONS).unwrap();
        assert_eq!((response.head.status, &*response.body), (418, body.as_bytes()));
    }
    assert_eq!(server.count_connections(), 1);
}

#[test]
fn max_bytes_counts_decompressed_bytes() {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    gzip.write_all(&[b'x'; 5000]).unwrap();
    let body = gzip.finish().unwrap();
    let server =
        MockServer::start(move |_| MockResponse::new(200, body.clone()).with_header("content-encoding", "gzip"));
    assert_eq!(fetch_body(&server, RequestOptions { max_bytes: 5000, ..OPTIONS }).unwrap(), [b'x'; 5000]);
    assert!(matches!(fetch_body(&server, RequestOptions { max_bytes: 4999, ..OPTIONS }), Err(Error::TooLarge { .. })));
    assert!(matches!(
        fetch_body(&MockServer::start(|_| MockResponse::InfiniteBody), OPTIONS),
        Err(Error::TooLarge { .. })
    ));
}

#[test]
fn unresponsive_server_times_out_or_is_cancelled() {
    let server = MockServer::start(|_| MockResponse::Hang);
    assert!(matches!(
        fetch_body(&server, RequestOptions { is_cancelled: &|| !server.get_requests().is_empty(), ..OPTIONS }),
        Err(Error::Cancelled)
    ));
    assert!(matches!(
        fetch_body(&server, RequestOptions { timeout: Duration::from_millis(50), ..OPTIONS }),
        Err(Error::Timeout { .. })
    ));
}

#[test]
fn body_streams_with_progress_and_truncated_body_is_an_error() {
    let server = MockServer::start(|_| MockResponse::new(200, vec![7; 300_000]));
    let mut file = Vec::new();
    let mut totals = Vec::new();
    let stream = Client::default().open_stream(&Request::get(server.get_url()), &OPTIONS).unwrap();
    stream.copy_to(&mut file, &mut |total| totals.push(total)).unwrap();
    assert!(file == vec![7; 300_000] && totals.len() > 1 && totals.last() == Some(&300_000));
    let truncating_server =
        MockServer::start(|_| MockResponse::Raw(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\nabc".into()));
    assert!(matches!(fetch_body(&truncating_server, OPTIONS), Err(Error::MalformedResponse { .. })));
}

#[test]
fn redirects_follow_the_policy() {
    let other = MockServer::start(|_| MockResponse::new(200, ""));
    let other_url = other.get_url();
    let server = MockServer::start(move |request| {
        MockResponse::new(302, "")
            .with_header("location", if request.get_target() == "/" { "/next" } else { &other_url })
    });
    let request = Request::get(server.get_url()).with_header("x-key", "secret");
    let send = |redirect_policy| {
        Client::default().send(&request, &RequestOptions { redirect_policy, ..OPTIONS }).unwrap().head
    };
    assert_eq!(send(RedirectPolicy::None).url.path(), "/");
    assert_eq!(send(RedirectPolicy::SameOrigin).url.path(), "/next");
    assert_eq!(server.get_requests()[2].get_header("x-key"), Some("secret"));
    assert!(other.get_requests().is_empty());
    assert_eq!(send(RedirectPolicy::AnyOrigin).status, 200);
    assert_eq!(other.get_requests()[0].get_header("x-key"), None);
}

#[test]
fn errors_are_classified_and_contain_no_secret() {
    let server = MockServer::start(|_| MockResponse::new(200, ""));
    let proxy = MockServer::start(|_| MockResponse::new(403, "secret"));
    let client = Client::with_variables(&|name| (name == "HTTPS_PROXY").then(|| proxy.get_url()));
    let expect_error = |url: &str, key: &str| {
        let request = Request::get(format!("https://me:secret@{url}/?key=secret")).with_header("x-key", key);
        let error = client.send(&request, &OPTIONS).unwrap_err();
        assert!(!format!("{request:?} {error} {error:?}").contains("secret"));
        error
    };
    let address = server.get_url().replace("http://", "");
    assert!(matches!(expect_error(&address, "secret"), Error::Tls { .. }));
    assert!(matches!(expect_error(&address, "secret\n"), Error::InvalidRequest(_)));
    assert!(proxy.get_requests().is_empty());
    assert!(matches!(expect_error("behind-proxy.invalid", "secret"), Error::Unreachable { .. }));
    assert_eq!(proxy.get_requests()[0].url, "behind-proxy.invalid:443");
}
