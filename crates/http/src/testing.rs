//! A loopback HTTP server for tests.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;

use crate::message::find_header;
use crate::{Request, Secret, Url};

/// A server that handles each connection on its own thread, until it is dropped.
pub struct MockServer {
    address: SocketAddr,
    state: Arc<MockServerState>,
}

#[derive(Default)]
struct MockServerState {
    requests: Mutex<Vec<Request>>,
    connections: Mutex<Vec<TcpStream>>,
    is_closed: AtomicBool,
}

/// The action that a [`MockServer`] takes for a request.
pub enum MockResponse {
    Complete {
        status: u16,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    },
    /// Never sends a response.
    Hang,
    /// Sends status 200 and a body that never ends.
    InfiniteBody,
    /// Sends these bytes and closes the connection.
    Raw(Vec<u8>),
}

impl MockServer {
    /// Starts a server on a free loopback port that calls `handler` for each request.
    pub fn start(handler: impl Fn(&Request) -> MockResponse + Send + Sync + 'static) -> MockServer {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let server = MockServer { address, state: Arc::default() };
        let state = server.state.clone();
        let handler = Arc::new(handler);
        thread::spawn(move || {
            for stream in listener.incoming().flatten().take_while(|_| !state.is_closed.load(Ordering::SeqCst)) {
                state.connections.lock().unwrap().push(stream.try_clone().unwrap());
                let state = state.clone();
                let handler = handler.clone();
                thread::spawn(move || {
                    _ = handle_connection(&stream, address, &state, &*handler);
                    _ = stream.shutdown(Shutdown::Both);
                });
            }
        });
        server
    }

    /// Returns the server's origin, without a trailing slash.
    pub fn get_url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Returns the requests received so far, in order.
    pub fn get_requests(&self) -> Vec<Request> {
        self.state.requests.lock().unwrap().clone()
    }

    /// Returns the number of connections accepted so far.
    pub fn count_connections(&self) -> usize {
        self.state.connections.lock().unwrap().len()
    }
}

impl Drop for MockServer {
    fn drop(&mut self) {
        self.state.is_closed.store(true, Ordering::SeqCst);
        // This connection unblocks the accept loop.
        _ = TcpStream::connect(self.address);
        for stream in self.state.connections.lock().unwrap().iter() {
            _ = stream.shutdown(Shutdown::Both);
        }
    }
}

impl MockResponse {
    pub fn new(status: u16, body: impl Into<Vec<u8>>) -> MockResponse {
        MockResponse::Complete { status, headers: Vec::new(), body: body.into() }
    }

    pub fn with_header(mut self, name: &str, value: impl Into<String>) -> MockResponse {
        if let MockResponse::Complete { headers, .. } = &mut self {
            headers.push((name.into(), value.into()));
        }
        self
    }
}

impl Request {
    /// Returns the value of the header `name`.
    pub fn get_header(&self, name: &str) -> Option<&str> {
        find_header(&self.headers, name).map(Secret::expose)
    }

    /// Returns the path and query of the URL.
    pub fn get_target(&self) -> String {
        Url::parse(&self.url).unwrap()[url::Position::BeforePath..].into()
    }
}

fn handle_connection(
    mut stream: &TcpStream,
    address: SocketAddr,
    state: &MockServerState,
    handler: &dyn Fn(&Request) -> MockResponse,
) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    // Input that does not start with an HTTP method, such as a TLS handshake, would block the line reader forever.
    while reader.fill_buf()?.first().is_some_and(u8::is_ascii_uppercase) {
        let Some(request) = read_request(&mut reader, address) else { break };
        state.requests.lock().unwrap().push(request.clone());
        match handler(&request) {
            MockResponse::Complete { status, headers, body } => {
                let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                let head = format!("HTTP/1.1 {status} Reply\r\n{headers}content-length: {}\r\n\r\n", body.len());
                stream.write_all(&[head.as_bytes(), &body].concat())?;
            }
            MockResponse::Hang => return io::copy(&mut reader, &mut io::sink()).map(drop),
            MockResponse::InfiniteBody => {
                return io::copy(&mut b"HTTP/1.1 200 OK\r\n\r\n".chain(io::repeat(b'x')), &mut stream).map(drop);
            }
            MockResponse::Raw(bytes) => return stream.write_all(&bytes),
        }
    }
    stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n")
}

fn read_request(reader: &mut impl BufRead, address: SocketAddr) -> Option<Request> {
    let mut lines = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let request_line = lines.next()?;
    let mut words = request_line.split(' ');
    let method = words.next()?.parse().ok()?;
    let target = words.next()?;
    // A request to a proxy has an absolute URL or a CONNECT authority as its target.
    let url = if target.starts_with('/') { format!("http://{address}{target}") } else { target.into() };
    let headers = lines.filter_map(|line| line.split_once(':').map(|(name, value)| (name.into(), value.trim().into())));
    let mut request = Request { method, url, headers: headers.collect(), body: Vec::new() };
    request.body = vec![0; request.get_header("content-length").unwrap_or("0").parse().ok()?];
    reader.read_exact(&mut request.body).ok()?;
    Some(request)
}
