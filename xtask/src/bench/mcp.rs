//! A minimal MCP client for timing tool calls. It sends one request at a time over a child's stdio.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::timing::{self, TimedOutput};

pub struct McpClient {
    server: Child,
    request_writer: ChildStdin,
    response_reader: BufReader<ChildStdout>,
    last_id: u64,
}

impl McpClient {
    /// Spawns `command` and completes the MCP handshake.
    pub fn start(command: &mut Command) -> Result<McpClient> {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let request_writer = server.stdin.take().expect("stdin is piped");
        let response_reader = BufReader::with_capacity(1 << 16, server.stdout.take().expect("stdout is piped"));
        let mut client = McpClient { server, request_writer, response_reader, last_id: 0 };
        let client_info = json!({"name": "quiver-bench", "version": env!("CARGO_PKG_VERSION")});
        client.send_request(
            "initialize",
            json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client_info}),
        )?;
        let initialized = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
        client.request_writer.write_all(format!("{initialized}\n").as_bytes())?;
        Ok(client)
    }

    /// Calls a tool, and returns the text that a model would read.
    pub fn call_for_text(&mut self, tool: &str, arguments: Value) -> Result<TimedOutput> {
        let (elapsed_ms, result) = self.call_tool(tool, arguments)?;
        let text = result["content"][0]["text"].as_str().with_context(|| format!("no text in {result}"))?;
        Ok(TimedOutput { elapsed_ms, text: text.to_owned() })
    }

    /// Calls a tool of a server started with `--structured`, and returns its value.
    pub fn call_for_structured_content(&mut self, tool: &str, arguments: Value) -> Result<Value> {
        Ok(self.call_tool(tool, arguments)?.1["structuredContent"].take())
    }

    pub fn get_peak_memory(&self) -> Result<u64> {
        super::engine::read_process_memory(self.server.id(), "VmHWM:")
    }

    fn call_tool(&mut self, tool: &str, arguments: Value) -> Result<(f64, Value)> {
        let (elapsed_ms, result) = self.send_request("tools/call", json!({"name": tool, "arguments": arguments}))?;
        ensure!(result["isError"] != true, "{tool} {arguments} failed: {}", result["content"]);
        Ok((elapsed_ms, result))
    }

    /// Returns the time from the request's first byte to the response's last, and the result. JSON is serialized and
    /// parsed outside that interval, since xtask is an unoptimised build.
    fn send_request(&mut self, method: &str, params: Value) -> Result<(f64, Value)> {
        self.last_id += 1;
        let request =
            format!("{}\n", json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        let mut line = Vec::with_capacity(1 << 16);
        let start = Instant::now();
        self.request_writer.write_all(request.as_bytes()).context("the MCP server stopped reading")?;
        loop {
            self.response_reader.read_until(b'\n', &mut line)?;
            let elapsed_ms = timing::get_elapsed_ms(start);
            ensure!(!line.is_empty(), "the MCP server ended without answering {method}");
            let mut message: Value = serde_json::from_slice(&line).context("the MCP server wrote invalid JSON")?;
            if message["id"] == self.last_id && message.get("method").is_none() {
                ensure!(message.get("error").is_none(), "{method} failed: {}", message["error"]);
                return Ok((elapsed_ms, message["result"].take()));
            }
            line.clear();
        }
    }
}

impl Drop for McpClient {
    fn drop(&mut self) {
        // Both calls fail only if the server has already exited.
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}
