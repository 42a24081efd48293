//! Transports MCP messages as lines on standard input and output.
//!
//! rmcp's own transport hands every read and write to a pool thread, and drops a request that it cannot parse, which
//! leaves the client waiting. Models do produce such requests, for example with an unpaired surrogate.

use std::io::{self, BufRead, Read, Write};
use std::thread;

use rmcp::RoleServer;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc;

const MAX_MESSAGE_BYTES: u64 = 64 << 20;
/// A parsed value takes up to a hundred times the bytes of its text.
const MAX_JSON_VALUES: usize = 100_000;

pub struct StdioTransport(mpsc::UnboundedReceiver<RxJsonRpcMessage<RoleServer>>);

impl StdioTransport {
    pub fn open() -> io::Result<StdioTransport> {
        let (sender, receiver) = mpsc::unbounded_channel();
        thread::Builder::new().spawn(move || read_messages(&sender))?;
        Ok(StdioTransport(receiver))
    }
}

impl Transport<RoleServer> for StdioTransport {
    type Error = io::Error;

    fn send(&mut self, message: TxJsonRpcMessage<RoleServer>) -> impl Future<Output = io::Result<()>> + Send + 'static {
        std::future::ready(write_message(&message))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        self.0.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The reason why a line is not accepted as a message.
#[derive(Debug, thiserror::Error)]
enum ParseError {
    #[error("its size is over the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)]
    TooLarge,
    #[error("it has more than {MAX_JSON_VALUES} values")]
    TooManyValues,
    #[error(transparent)]
    InvalidJson(#[from] serde_json::Error),
}

/// Sends each message on standard input to `sender`, and answers each invalid request with a parse error.
fn read_messages(sender: &mpsc::UnboundedSender<RxJsonRpcMessage<RoleServer>>) -> io::Result<()> {
    let mut stdin = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        let line_bytes = stdin.by_ref().take(MAX_MESSAGE_BYTES).read_until(b'\n', &mut line)? as u64;
        if line_bytes == 0 {
            return Ok(());
        }
        if line_bytes == MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
            stdin.skip_until(b'\n')?;
            write_parse_error(parse_leading_id(&line), &ParseError::TooLarge)?;
            continue;
        }
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        if line.is_empty() {
            continue;
        }
        match parse_message(line) {
            Ok(message) => sender.send(message).map_err(|_| io::ErrorKind::BrokenPipe)?,
            Err(error) => match serde_json::from_slice(line) {
                // A notification gets no reply.
                Ok(MessageHeader { id: None }) => {}
                header => write_parse_error(header.ok().and_then(|header| header.id), &error)?,
            },
        }
    }
}

fn parse_message(line: &[u8]) -> Result<RxJsonRpcMessage<RoleServer>, ParseError> {
    if line.len() > MAX_JSON_VALUES && estimate_value_count(line) > MAX_JSON_VALUES {
        return Err(ParseError::TooManyValues);
    }
    Ok(serde_json::from_slice(line)?)
}

/// The id of a message. Parsing it skips the other members without checking their escapes or their depth.
#[derive(Deserialize)]
struct MessageHeader {
    id: Option<Value>,
}

/// Returns the id in the truncated message `line`, if it precedes `params`.
fn parse_leading_id(line: &[u8]) -> Option<Value> {
    let start = String::from_utf8_lossy(&line[..line.len().min(1000)]);
    let members = start.split_once("\"params\"")?.0.trim_end().strip_suffix(',')?;
    serde_json::from_str::<MessageHeader>(&format!("{members}}}")).ok()?.id
}

/// Estimates the number of values in `json` from the commas and brackets outside strings.
fn estimate_value_count(json: &[u8]) -> usize {
    let mut count = 1;
    let mut in_string = false;
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match byte {
            b'"' => in_string = !in_string,
            b'\\' => _ = bytes.next(),
            b',' | b'[' | b'{' if !in_string => count += 1,
            _ => {}
        }
    }
    count
}

fn write_parse_error(id: Option<Value>, reason: &ParseError) -> io::Result<()> {
    let error = json!({ "code": -32700, "message": format!("cannot read the request: {reason}") });
    write_message(&json!({ "jsonrpc": "2.0", "id": id, "error": error }))
}

fn write_message(message: &impl Serialize) -> io::Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    let mut stdout = io::stdout().lock();
    stdout.write_all(&line).and_then(|()| stdout.flush())
}
