//! Runs one command and waits for its exit.

use std::io::{self, Read};
use std::process::ExitStatus;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::platform::ProcessGroup;
use crate::{OutputLog, Script};

const POLL_INTERVAL: Duration = Duration::from_millis(25);
/// The time that bash's children get to exit after it, as the `tee` in `> >(tee log)` needs.
const CHILD_EXIT_TIMEOUT: Duration = Duration::from_millis(150);

/// A started command. Dropping it terminates its processes.
pub struct RunningCommand {
    group: ProcessGroup,
    events: Receiver<ProcessEvent>,
    /// This becomes `None` when the command has ended. Later output is read and discarded, so that its writer gets no
    /// SIGPIPE.
    log: Arc<Mutex<Option<OutputLog>>>,
}

enum ProcessEvent {
    Exited(io::Result<ExitStatus>),
    OutputClosed,
}

/// How a command ended. A job stores this as `end.json`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CommandOutcome {
    pub exit_code: Option<i32>,
    pub signal: Option<String>,
    /// Whether the caller terminated the command.
    pub was_stopped: bool,
    /// Whether orphans were still running after bash had exited, and were terminated.
    #[serde(rename = "endedStrays")]
    pub has_terminated_orphans: bool,
    /// Whether a process that has detached itself still has the output open.
    pub left_daemon: bool,
    /// The processes that are still running: those that left the session, and any that could not be signalled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub survivors: Vec<Process>,
}

/// A process that a command left running.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: i32,
    /// The start of its command line.
    pub command: String,
}

impl Process {
    /// Describes the process `pid`, whose `arguments` are separated by NULs.
    pub fn new(pid: i32, arguments: &[u8]) -> Process {
        const MAX_COMMAND_BYTES: usize = 80;
        let mut command = String::from_utf8_lossy(arguments).replace(char::is_control, " ").trim().to_owned();
        if command.len() > MAX_COMMAND_BYTES {
            command.replace_range(command.floor_char_boundary(MAX_COMMAND_BYTES).., "…");
        }
        Process { pid, command }
    }
}

/// Starts `script`. Its standard output and standard error go to `log`, in the order in which they were written.
pub fn spawn_script(script: &Script, log: OutputLog) -> io::Result<RunningCommand> {
    let (mut output, writer) = io::pipe()?;
    let (mut child, group) = ProcessGroup::spawn(script.build_command(), writer)?;
    let (close_sender, events) = mpsc::channel();
    let exit_sender = close_sender.clone();
    let log = Arc::new(Mutex::new(Some(log)));
    let running = RunningCommand { group, events, log: log.clone() };
    thread::Builder::new().spawn(move || exit_sender.send(ProcessEvent::Exited(child.wait())))?;
    thread::Builder::new().spawn(move || {
        let mut buffer = vec![0; 64 << 10];
        loop {
            match output.read(&mut buffer) {
                Ok(len @ 1..) => {
                    if let Some(log) = &mut *log.lock() {
                        log.append(&buffer[..len]);
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                _ => return close_sender.send(ProcessEvent::OutputClosed),
            }
        }
    })?;
    Ok(running)
}

impl RunningCommand {
    /// Waits for the command to exit. Polls `should_stop` every `POLL_INTERVAL`, and terminates the command if it
    /// returns true.
    pub fn wait(mut self, mut should_stop: impl FnMut(&mut OutputLog) -> bool) -> (CommandOutcome, OutputLog) {
        let mut outcome = CommandOutcome::default();
        let mut is_closed = false;
        let status = loop {
            match self.events.recv_timeout(POLL_INTERVAL) {
                Ok(ProcessEvent::Exited(status)) => break status.ok(),
                Ok(ProcessEvent::OutputClosed) => is_closed = true,
                Err(_) if !outcome.was_stopped && self.log.lock().as_mut().is_some_and(&mut should_stop) => {
                    outcome.was_stopped = true;
                    self.group.terminate(true);
                }
                Err(_) => {}
            }
        };
        if self.group.may_have_descendants() {
            outcome.has_terminated_orphans = self.terminate_orphans();
            outcome.survivors = self.group.list_survivors();
        }
        outcome.left_daemon = !is_closed && self.events.recv_timeout(CHILD_EXIT_TIMEOUT).is_err();
        if !outcome.was_stopped {
            outcome.exit_code = status.and_then(|status| status.code());
        }
        outcome.signal = status.and_then(crate::platform::get_signal_name);
        self.group.release();
        let mut log = self.log.lock().take().expect("only `wait` takes the log");
        log.finish();
        (outcome, log)
    }

    /// Waits up to `CHILD_EXIT_TIMEOUT` for the rest of the group to exit. Returns whether it had to be terminated.
    fn terminate_orphans(&self) -> bool {
        let exited_at = Instant::now();
        while self.group.is_alive() {
            if exited_at.elapsed() > CHILD_EXIT_TIMEOUT {
                self.group.terminate(false);
                return true;
            }
            thread::sleep(Duration::from_millis(2).max(exited_at.elapsed() / 4));
        }
        false
    }
}
