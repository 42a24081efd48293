//! A temporary project with its own quiver home, and an MCP client for it.

use std::cell::{Cell, OnceCell, RefCell};
use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};

/// The client abandons a query to the service after this long, and scans instead.
const SERVICE_QUERY_TIMEOUT: Duration = Duration::from_secs(2);
/// After such a timeout the client keeps scanning for 10 seconds. This adds a margin.
const SERVICE_BACKOFF: Duration = Duration::from_secs(12);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(300);
const WAIT_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Repo {
    /// The parent of the project root, `HOME` and `QUIVER_HOME`.
    pub base_directory: PathBuf,
    pub root: PathBuf,
    indexed_engine: OnceCell<RefCell<Engine>>,
    scanning_engine: OnceCell<RefCell<Engine>>,
    /// When the last call to `indexed_engine` that took longer than [`SERVICE_QUERY_TIMEOUT`] returned.
    last_slow_call_at: Cell<Option<Instant>>,
    _temp_directory: tempfile::TempDir,
}

impl Repo {
    /// Creates `files` in a repository that has no HEAD, so that results have no git status.
    pub fn new(files: &[(&str, &str)]) -> Repo {
        let directory = tempfile::tempdir().unwrap();
        let base_directory = quiver_os::canonicalize_path(directory.path()).unwrap();
        let repo = Repo {
            root: base_directory.join("project"),
            base_directory,
            indexed_engine: OnceCell::new(),
            scanning_engine: OnceCell::new(),
            last_slow_call_at: Cell::new(None),
            _temp_directory: directory,
        };
        for directory in ["project/.git/objects", "home", "quiver"] {
            fs::create_dir_all(repo.base_directory.join(directory)).unwrap();
        }
        for (path, text) in files {
            repo.write_file(path, text);
        }
        repo
    }

    pub fn create_indexed(files: &[(&str, &str)]) -> Repo {
        let repo = Repo::new(files);
        repo.build_index();
        repo
    }

    /// Creates a git repository with `files` committed and indexed.
    pub fn create_committed(files: &[(&str, &str)]) -> Repo {
        let repo = Repo::new(files);
        repo.run_git("init -q -b main");
        repo.commit_all();
        repo.build_index();
        repo
    }

    /// Creates `files` in the only root of the whole-disk index. `settings` are additional lines for `[find]`.
    pub fn create_disk(files: &[(&str, &str)], settings: &str) -> Repo {
        let repo = Repo::new(files);
        fs::remove_dir_all(repo.get_path(".git")).unwrap();
        repo.configure_find(&[&repo.root], settings);
        repo
    }

    pub fn configure_find(&self, roots: &[&Path], settings: &str) {
        self.write_config(format!("[find]\nroots = {}\n{settings}\n", json!(roots)));
    }

    pub fn build_disk_index(&self) {
        let output = self.run_quiver(&["index", "--disk"]);
        assert_eq!(output.exit_code, 0, "{}", output.stderr);
    }

    pub fn build_index(&self) {
        let output = self.run_quiver(&["index"]);
        assert_eq!(output.exit_code, 0, "{}", output.stderr);
    }

    pub fn get_path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn write_file(&self, path: &str, bytes: impl AsRef<[u8]>) {
        fs::create_dir_all(self.get_path(path).parent().unwrap()).unwrap();
        fs::write(self.get_path(path), bytes).unwrap();
    }

    pub fn rename_path(&self, from: &str, to: &str) {
        fs::rename(self.get_path(from), self.get_path(to)).unwrap();
    }

    pub fn set_modified(&self, path: &str, seconds: u64) {
        let file = fs::File::options().write(true).open(self.get_path(path)).unwrap();
        file.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    }

    pub fn write_config(&self, toml: impl AsRef<[u8]>) {
        fs::write(self.base_directory.join("quiver/config.toml"), toml).unwrap();
    }

    pub fn run_git(&self, arguments: &str) {
        let identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"];
        let output = self.create_command("git").args(identity).args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "git {arguments}: {}", String::from_utf8_lossy(&output.stderr));
    }

    pub fn commit_all(&self) {
        self.run_git("add -A");
        self.run_git("commit -q --allow-empty -m change");
    }

    pub fn create_command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command
            .current_dir(&self.root)
            .env("QUIVER_HOME", self.base_directory.join("quiver"))
            .env("GIT_CONFIG_NOSYSTEM", "1");
        command.env("HOME", self.base_directory.join("home")).env("USERPROFILE", self.base_directory.join("home"));
        command.env("TZ", "UTC");
        for variable in ["XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "CLICOLOR_FORCE", "DSH_HOME", "WSL_DISTRO_NAME"] {
            command.env_remove(variable);
        }
        command
    }

    pub fn create_quiver_command(&self, arguments: &[&str]) -> Command {
        let mut command = self.create_command(env!("CARGO_BIN_EXE_quiver"));
        command.args(arguments);
        command
    }

    pub fn run_quiver(&self, arguments: &[&str]) -> CommandOutput {
        CommandOutput::from_command(&mut self.create_quiver_command(arguments))
    }

    pub fn get_status(&self) -> Value {
        self.run_quiver(&["status", "--json"]).parse_json()
    }

    /// Calls `tool` in an engine that uses the index if the service has one.
    pub fn call_tool(&self, tool: &str, arguments: Value) -> ToolResponse {
        let start_engine = || Engine::start(&mut self.create_quiver_command(&["mcp", "--structured"])).into();
        let engine = self.indexed_engine.get_or_init(start_engine);
        let started_at = Instant::now();
        let response = engine.borrow_mut().call_tool(tool, arguments);
        if started_at.elapsed() >= SERVICE_QUERY_TIMEOUT {
            self.last_slow_call_at.set(Some(Instant::now()));
        }
        response
    }

    pub fn call_tool_without_index(&self, tool: &str, arguments: Value) -> ToolResponse {
        let start_engine =
            || Engine::start(&mut self.create_quiver_command(&["mcp", "--structured", "--no-index"])).into();
        self.scanning_engine.get_or_init(start_engine).borrow_mut().call_tool(tool, arguments)
    }

    /// Calls `tool`, and requires that it succeeded and that the index answered.
    ///
    /// On a loaded machine a query to the service can time out, after which the client scans for a while. The call is
    /// repeated only in that case, so `arguments` must not change any file.
    #[track_caller]
    pub fn call_tool_with_index(&self, tool: &str, arguments: Value) -> ToolResponse {
        let deadline = Instant::now() + WAIT_TIMEOUT;
        loop {
            let response = self.call_tool(tool, arguments.clone());
            assert!(!response.is_error, "{tool} failed for {arguments}: {}", response.text);
            if self.is_answered_by_index(tool, &response) {
                return response;
            }
            let is_backing_off = self.last_slow_call_at.get().is_some_and(|time| time.elapsed() < SERVICE_BACKOFF);
            assert!(is_backing_off && Instant::now() < deadline, "the index did not answer {tool} for {arguments}");
            std::thread::sleep(Duration::from_millis(250));
        }
    }

    /// Only `grep` and `glob` report their source. For another tool, this checks that its index is serving queries.
    fn is_answered_by_index(&self, tool: &str, response: &ToolResponse) -> bool {
        match tool {
            "grep" | "glob" => response.structured_content["source"] == "index",
            "everything_search" => self.get_status()["disk"]["state"] == "ready",
            _ => self.call_tool("glob", json!({ "pattern": "*", "limit": 1 })).structured_content["source"] == "index",
        }
    }

    /// Requires that `tool` succeeds with the same response from the index as from a scan, and returns the former.
    #[track_caller]
    pub fn assert_index_matches_scan(&self, tool: &str, arguments: Value) -> ToolResponse {
        let indexed = self.call_tool_with_index(tool, arguments.clone());
        let scanned = self.call_tool_without_index(tool, arguments.clone());
        assert_eq!(
            indexed.normalize_for_comparison(),
            scanned.normalize_for_comparison(),
            "the index and the scan differ for {arguments}"
        );
        if matches!(tool, "grep" | "glob") {
            assert_eq!(scanned.structured_content["source"], "scan", "`--no-index` did not scan for {arguments}");
        }
        indexed
    }

    /// Requires that `tool` fails with the same error with and without the index, and returns the response.
    #[track_caller]
    pub fn assert_index_and_scan_fail(&self, tool: &str, arguments: Value) -> ToolResponse {
        let indexed = self.call_tool(tool, arguments.clone());
        let scanned = self.call_tool_without_index(tool, arguments.clone());
        assert_eq!(indexed.expect_error(), scanned.expect_error(), "the errors differ for {arguments}");
        indexed
    }

    /// Returns the `path:line` of each match of `pattern`, on which the index and a scan must agree.
    #[track_caller]
    pub fn get_match_locations(&self, pattern: &str) -> Vec<String> {
        self.assert_index_matches_scan("grep", json!({ "pattern": pattern })).get_match_locations()
    }
}

impl Drop for Repo {
    fn drop(&mut self) {
        self.indexed_engine.take();
        self.scanning_engine.take();
        _ = self.create_quiver_command(&["stop"]).current_dir(&self.base_directory).output();
        // On Windows this holds a copy of the program, which is too large to leave if the rest cannot be deleted.
        _ = fs::remove_dir_all(self.base_directory.join("quiver"));
    }
}

#[derive(Debug)]
pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl CommandOutput {
    pub fn from_command(command: &mut Command) -> CommandOutput {
        let output = command.output().unwrap();
        let decode = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        CommandOutput {
            exit_code: output.status.code().unwrap(),
            stdout: decode(&output.stdout),
            stderr: decode(&output.stderr),
        }
    }

    #[track_caller]
    pub fn parse_json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("{self:?}"))
    }
}

pub struct Engine {
    child: Child,
    /// Filled by a thread, because a read from a pipe has no timeout.
    response_lines: Receiver<String>,
    next_id: u64,
}

impl Engine {
    pub fn start(command: &mut Command) -> Engine {
        Engine::with_capabilities(command, json!({}))
    }

    pub fn with_capabilities(command: &mut Command, capabilities: Value) -> Engine {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, response_lines) = mpsc::channel();
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        let mut engine = Engine { child, response_lines, next_id: 0 };
        let client = json!({ "name": "test", "version": "1" });
        engine.send_request(
            "initialize",
            json!({ "protocolVersion": "2025-06-18", "capabilities": capabilities, "clientInfo": client }),
        );
        engine.send_message(json!({ "method": "notifications/initialized" }));
        engine
    }

    pub fn send_message(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_line(&message.to_string());
    }

    pub fn send_line(&mut self, line: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    #[track_caller]
    pub fn receive_message(&mut self) -> Value {
        match self.response_lines.recv_timeout(RESPONSE_TIMEOUT) {
            Ok(line) => serde_json::from_str(&line).unwrap_or_else(|error| panic!("invalid JSON ({error}): {line}")),
            Err(error) => {
                // Otherwise `drop` would wait for an engine that hangs.
                _ = self.child.kill();
                panic!("the engine exited or sent no message within {RESPONSE_TIMEOUT:?}: {error}")
            }
        }
    }

    pub fn send_request(&mut self, method: &str, params: Value) -> Value {
        self.next_id += 1;
        self.send_message(json!({ "id": self.next_id, "method": method, "params": params }));
        loop {
            let message = self.receive_message();
            if message["id"] == self.next_id {
                return message;
            }
        }
    }

    pub fn call_tool(&mut self, tool: &str, arguments: Value) -> ToolResponse {
        self.call_tool_with_meta(tool, arguments, json!({}))
    }

    pub fn call_tool_with_meta(&mut self, tool: &str, arguments: Value, meta: Value) -> ToolResponse {
        let reply = self.send_request("tools/call", json!({ "name": tool, "arguments": arguments, "_meta": meta }));
        let result = &reply["result"];
        ToolResponse {
            text: result["content"][0]["text"].as_str().unwrap_or_else(|| panic!("{reply}")).to_owned(),
            structured_content: result["structuredContent"].clone(),
            meta: result["_meta"].clone(),
            is_error: result["isError"] == true,
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.child.stdin.take();
        _ = self.child.wait();
    }
}

#[derive(Debug)]
pub struct ToolResponse {
    pub text: String,
    pub structured_content: Value,
    pub meta: Value,
    pub is_error: bool,
}

impl ToolResponse {
    #[track_caller]
    pub fn get_match_locations(&self) -> Vec<String> {
        let matches = self.structured_content["matches"].as_array().unwrap_or_else(|| panic!("{}", self.text));
        matches
            .iter()
            .map(|line_match| format!("{}:{}", line_match["path"].as_str().unwrap(), line_match["lineNumber"]))
            .collect()
    }

    #[track_caller]
    pub fn get_paths(&self) -> Vec<String> {
        serde_json::from_value(self.structured_content["paths"].clone()).unwrap_or_else(|_| panic!("{}", self.text))
    }

    #[track_caller]
    pub fn expect_error(&self) -> &str {
        assert!(self.is_error, "{}", self.text);
        &self.text
    }

    /// Returns the text with its random cursor replaced by a constant.
    pub fn get_normalized_text(&self) -> String {
        self.structured_content["cursor"]
            .as_str()
            .map_or(self.text.clone(), |cursor| self.text.replace(cursor, "c4k2x9qa"))
    }

    pub fn normalize_for_comparison(&self) -> (String, Value) {
        let mut value = self.structured_content.clone();
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|key, _| key != "source" && key != "cursor");
        }
        (self.get_normalized_text(), value)
    }
}

/// Polls `condition` until it holds, and panics after [`WAIT_TIMEOUT`].
#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + WAIT_TIMEOUT;
    while !condition() {
        assert!(
            Instant::now() < deadline,
            "timed out after {WAIT_TIMEOUT:?} waiting for the condition at {}",
            std::panic::Location::caller()
        );
        std::thread::sleep(Duration::from_millis(20));
    }
}
