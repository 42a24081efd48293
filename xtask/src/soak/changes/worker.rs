//! One client that changes its own counter in every file of a directory.

use std::process::Stdio;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{DIRECTORIES, Fixture, list_files, writers};
use crate::bench::mcp;
use crate::soak::processes;

pub struct Worker<'a> {
    index: usize,
    fixture: &'a Fixture<'a>,
    /// If this is `None`, the worker uses the CLI.
    mcp_client: Option<mcp::McpClient>,
    /// The value of this worker's counter in each directory.
    counter_values: [u64; DIRECTORIES.len()],
    last_value: u64,
    rng: Rng,
}

impl<'a> Worker<'a> {
    /// Makes random changes until `is_finished`, and returns the final value of its counter in each directory.
    pub fn run(
        index: usize,
        fixture: &'a Fixture<'a>,
        rng: Rng,
        is_finished: impl Fn() -> bool,
    ) -> Result<[u64; DIRECTORIES.len()]> {
        let mcp_client =
            index.is_multiple_of(2).then(|| fixture.engine.start_mcp_client(&["--structured"])).transpose()?;
        let mut worker = Worker { index, fixture, mcp_client, counter_values: Default::default(), last_value: 0, rng };
        while !is_finished() {
            let directory_index = worker.rng.usize(..DIRECTORIES.len());
            match worker.rng.u8(..20) {
                0 => worker.interrupt_replace(0, Signal::KILL)?,
                1..=3 => {
                    let signal = [Signal::INT, Signal::TERM, Signal::HUP][worker.rng.usize(..3)];
                    worker.interrupt_replace(directory_index, signal)?;
                }
                4..=7 => worker.replace_in_saved_file()?,
                _ => worker.replace_and_maybe_undo(directory_index)?,
            }
            let values = worker.read_counter_values(directory_index)?;
            let expected = worker.counter_values[directory_index];
            ensure!(values.iter().all(|&value| value == expected), "the counters are {values:?}, not {expected}");
        }
        Ok(worker.counter_values)
    }

    fn replace_and_maybe_undo(&mut self, directory_index: usize) -> Result<()> {
        let (pattern, replacement) = self.prepare_edit(directory_index);
        let reply = self.run_replace(&pattern, &replacement, DIRECTORIES[directory_index]);
        // Without an external writer, a replace has no reason to fail.
        let reply = if directory_index == 0 { Some(reply?) } else { self.accept_refusal(reply)? };
        let Some(reply) = reply else { return Ok(()) };
        self.fixture.counts.changes.fetch_add(1, Relaxed);
        let id = reply["undo"].as_str().with_context(|| format!("no undo id in {reply}"))?;
        if self.rng.u8(..3) == 0 {
            let undo_result = self.call_replace_tool(json!({ "undo": id }), &["undo", "--json", id]);
            if self.accept_refusal(undo_result)?.is_some() {
                self.fixture.counts.undos.fetch_add(1, Relaxed);
                return Ok(());
            }
        }
        self.counter_values[directory_index] = self.last_value;
        Ok(())
    }

    fn replace_in_saved_file(&mut self) -> Result<()> {
        self.last_value += 1;
        let reply = self.run_replace(r"stamp=\d+", &format!("stamp={}", self.last_value), writers::SAVED_FILE);
        if self.accept_refusal(reply)?.is_some_and(|reply| reply["undo"].is_string()) {
            self.fixture.counts.changes.fetch_add(1, Relaxed);
        }
        Ok(())
    }

    /// Signals a replace at a random time after its first temporary file, or anyone else's, has appeared.
    fn interrupt_replace(&mut self, directory_index: usize, signal: Signal) -> Result<()> {
        let directory = DIRECTORIES[directory_index];
        let (pattern, replacement) = self.prepare_edit(directory_index);
        let mut command = self.fixture.engine.create_command();
        command.args(["replace", "--no-index", &pattern, &replacement, directory]);
        let mut child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let started_at = Instant::now();
        while child.try_wait()?.is_none() {
            ensure!(started_at.elapsed() < Duration::from_mins(1), "a replace hangs");
            if fs::read_dir(self.fixture.root.join(directory))?.count() > super::FILES_PER_DIRECTORY {
                thread::sleep(Duration::from_micros(self.rng.u64(..8000)));
                processes::send_signal(child.id(), signal);
                break;
            }
            thread::sleep(Duration::from_micros(500));
        }
        let output = child.wait_with_output()?;
        let message = String::from_utf8_lossy(&output.stderr);
        if signal == Signal::KILL {
            self.fixture.counts.kills.fetch_add(1, Relaxed);
            // Every replace first recovers an interrupted change.
            self.run_replace("absent", "", directory)?;
        } else if message.contains("interrupted.") {
            self.fixture.counts.deferred_signals.fetch_add(1, Relaxed);
        }
        let is_applied = self.read_counter_values(directory_index)?[0] == self.last_value;
        let claims_change = output.status.success() || message.contains("The change was made");
        ensure!(is_applied || !claims_change, "a change that was reported is missing: {message}");
        ensure!(
            !is_applied || !message.contains("Nothing was changed"),
            "a change was applied, but reported as not applied: {message}"
        );
        if is_applied {
            self.counter_values[directory_index] = self.last_value;
        }
        Ok(())
    }

    /// Returns the pattern and the replacement that set this worker's counter to a new `last_value`.
    fn prepare_edit(&mut self, directory_index: usize) -> (String, String) {
        self.last_value += 1;
        let format_counter = |value| format!("worker{}={value};", self.index);
        (format_counter(self.counter_values[directory_index]), format_counter(self.last_value))
    }

    fn run_replace(&mut self, pattern: &str, replacement: &str, path: &str) -> Result<Value> {
        let arguments = json!({ "pattern": pattern, "replacement": replacement, "path": path });
        self.call_replace_tool(arguments, &["replace", "--json", pattern, replacement, path])
    }

    fn call_replace_tool(&mut self, tool_arguments: Value, command_line: &[&str]) -> Result<Value> {
        match &mut self.mcp_client {
            Some(server) => server.call_for_structured_content("ops_replace", tool_arguments),
            None => Ok(serde_json::from_str(&self.fixture.engine.run_cli(command_line)?.text)?),
        }
    }

    /// Turns a refusal because of another writer into `None`. Any other error stays an error.
    fn accept_refusal(&self, result: Result<Value>) -> Result<Option<Value>> {
        const REFUSAL_MESSAGES: [&str; 3] = ["changed while", "open for writing", "edited or removed since"];
        match result {
            Err(error) if REFUSAL_MESSAGES.iter().any(|reason| format!("{error:#}").contains(reason)) => {
                self.fixture.counts.refusals.fetch_add(1, Relaxed);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    /// Returns this worker's counter in each file of a directory.
    fn read_counter_values(&self, directory_index: usize) -> Result<Vec<u64>> {
        let prefix = format!("worker{}=", self.index);
        let mut values = Vec::new();
        for path in list_files(self.fixture.root, DIRECTORIES[directory_index]) {
            let text = fs::read_to_string(&path)?;
            let value = text.lines().find_map(|line| line.strip_prefix(&prefix)?.strip_suffix(';')?.parse().ok());
            values.push(value.with_context(|| format!("{path:?} has no counter {prefix}"))?);
        }
        Ok(values)
    }
}
