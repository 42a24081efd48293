//! One request and its response.
//!
//! A DNS lookup or a socket read cannot be interrupted, so both run on a worker thread while the caller polls for
//! cancellation. An abandoned thread ends at its next chunk or at the deadline.

use std::io::{Read, Write};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};

use ureq::http::{self, HeaderName, HeaderValue};
use ureq::{Agent, AsSendBody};

use crate::{Error, Method, Request, RequestOptions, ResponseHead, Url};

const POLL_INTERVAL: Duration = Duration::from_millis(20);
const CHUNK_BYTES: usize = 64 << 10;

/// A response whose body is still to be read. Dropping it abandons the body.
pub struct ResponseStream<'a> {
    pub head: ResponseHead,
    events: EventReceiver<'a>,
}

struct EventReceiver<'a> {
    receiver: Receiver<Result<ResponseEvent, ureq::Error>>,
    host: String,
    started_at: Instant,
    options: RequestOptions<'a>,
}

enum ResponseEvent {
    Head(ResponseHead),
    Chunk(Vec<u8>),
    End,
}

type EventSender = SyncSender<Result<ResponseEvent, ureq::Error>>;

impl<'a> ResponseStream<'a> {
    /// Copies the body to `writer`, and passes the number of bytes written so far to `progress` after each chunk.
    pub fn copy_to(self, writer: &mut dyn Write, progress: &mut dyn FnMut(u64)) -> Result<ResponseHead, Error> {
        let limit = self.events.options.max_bytes;
        let mut total = 0;
        while let ResponseEvent::Chunk(chunk) = self.events.receive_event()? {
            total += chunk.len() as u64;
            if total > limit {
                return Err(Error::TooLarge { limit });
            }
            writer.write_all(&chunk).map_err(Error::Io)?;
            progress(total);
        }
        Ok(self.head)
    }

    /// Sends `request` to `url` on a worker thread, and waits for the response head.
    pub(crate) fn start(
        agent: &Agent,
        request: &Request,
        url: Url,
        started_at: Instant,
        options: RequestOptions<'a>,
    ) -> Result<ResponseStream<'a>, Error> {
        let (sender, receiver) = mpsc::sync_channel(4);
        let events = EventReceiver { receiver, host: url.host_str().unwrap_or_default().into(), started_at, options };
        let timeout = events.get_remaining_time()?;
        let agent = agent.clone();
        let request = build_request(request, &url)?;
        let work = move || {
            // Some servers reject a GET that declares a body, even an empty one.
            let outcome = if request.body().is_empty() && matches!(*request.method(), Method::GET | Method::HEAD) {
                execute_request(&agent, request.map(drop), url, timeout, &sender)
            } else {
                execute_request(&agent, request, url, timeout, &sender)
            };
            _ = sender.send(outcome.map(|()| ResponseEvent::End));
        };
        std::thread::Builder::new().name("http".into()).spawn(work).map_err(Error::Io)?;
        match events.receive_event()? {
            ResponseEvent::Head(head) => Ok(ResponseStream { head, events }),
            _ => Err(Error::MalformedResponse { host: events.host }),
        }
    }
}

impl EventReceiver<'_> {
    fn receive_event(&self) -> Result<ResponseEvent, Error> {
        loop {
            match self.receiver.recv_timeout(self.get_remaining_time()?.min(POLL_INTERVAL)) {
                Ok(event) => return event.map_err(|error| Error::from_ureq(error, &self.host, self.options.timeout)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    return Err(Error::MalformedResponse { host: self.host.clone() });
                }
            }
        }
    }

    fn get_remaining_time(&self) -> Result<Duration, Error> {
        if (self.options.is_cancelled)() {
            return Err(Error::Cancelled);
        }
        let timeout = self.options.timeout;
        timeout
            .checked_sub(self.started_at.elapsed())
            .ok_or_else(|| Error::Timeout { host: self.host.clone(), timeout })
    }
}

fn build_request(request: &Request, url: &Url) -> Result<http::Request<Vec<u8>>, Error> {
    let mut builder = http::Request::builder().method(request.method.clone()).uri(url.as_str());
    for (name, value) in &request.headers {
        let name = HeaderName::try_from(name).map_err(|_| Error::InvalidRequest("a header's name".into()))?;
        let mut value =
            HeaderValue::try_from(value.expose()).map_err(|_| Error::InvalidRequest(format!("the {name} header")))?;
        value.set_sensitive(true);
        builder = builder.header(name, value);
    }
    builder.body(request.body.clone()).map_err(|_| Error::InvalidRequest("the URL".into()))
}

fn execute_request(
    agent: &Agent,
    request: http::Request<impl AsSendBody>,
    url: Url,
    timeout: Duration,
    sender: &EventSender,
) -> Result<(), ureq::Error> {
    let request = agent.configure_request(request).timeout_global(Some(timeout)).build();
    let (parts, body) = agent.run(request)?.into_parts();
    let headers =
        parts.headers.iter().map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
    let mut event =
        ResponseEvent::Head(ResponseHead { status: parts.status.as_u16(), url, headers: headers.collect() });
    let mut reader = body.into_reader();
    let mut buffer = vec![0; CHUNK_BYTES];
    while sender.send(Ok(event)).is_ok() {
        match reader.read(&mut buffer)? {
            0 => break,
            count => event = ResponseEvent::Chunk(buffer[..count].to_vec()),
        }
    }
    Ok(())
}
