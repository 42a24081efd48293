//! The `ops_bash` tool.

use std::path::Path;
use std::time::{Duration, Instant};

use quiver_shell::{CommandOutcome, OutputLog, RenderedOutput, Script, Shell};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bounded::BoundedWriter;
use crate::normalize::timeout::{Timeout, deserialize_number};
use crate::{
    AccessMode, CallContext, Config, Tool, ToolError, ToolReply, ToolState, normalize, notes, saved_results, shells,
};

const DEFAULT_TIMEOUT_MS: u64 = 120_000;
/// The size limit of one argument on Linux, and of one environment variable on Windows.
const MAX_COMMAND_BYTES: usize = if cfg!(windows) { 32_000 } else { 128_000 };

/// The conventional estimate, which converts `max_output_tokens` to bytes.
const BYTES_PER_TOKEN: usize = 4;
/// The note for output in which [`RenderedOutput::has_overwritten_text`] is set.
pub const OVERWRITTEN_TEXT_NOTE: &str =
    r"Carriage returns overwrote text, and each line shows its last state. To see it all, pipe through tr '\r' '\n'";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BashTool {
    pub command: String,
    pub workdir: Option<String>,
    /// Default 120000
    pub timeout_ms: Option<u64>,
    /// Start a job and return at once
    #[serde(default)]
    pub background: bool,
    #[serde(default, deserialize_with = "deserialize_number")]
    timeout: Option<f64>,
    #[serde(default, rename = "timeout_seconds", deserialize_with = "deserialize_number")]
    timeout_seconds: Option<f64>,
    #[serde(rename = "max_output_tokens")]
    max_output_tokens: Option<usize>,
    #[serde(rename = "yield_time_ms")]
    yield_time_ms: Option<u64>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BashOutput {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<String>,
    pub timed_out: bool,
    pub output: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    log_path: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

impl Tool for BashTool {
    const NAME: &str = "ops_bash";
    const DESCRIPTION: &str =
        "Run a command in a fresh bash, with no stdin. Long output is cut to its head, errors and tail.";
    const MIN_MODE: AccessMode = AccessMode::FullAccess;

    type Output = BashOutput;

    fn is_enabled(config: &Config) -> bool {
        config.ops.enable_shell_tools && config.ops.publish_bash_tool
    }

    fn run(self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<BashOutput>, ToolError> {
        if self.background {
            return self.start_job(tool_state, call);
        }
        let timeout = self.resolve_timeout()?.unwrap_or(Timeout::from_millis("timeoutMs", DEFAULT_TIMEOUT_MS));
        let max_reply_bytes = call.config.search.reply_max_bytes.get();
        self.run_foreground(&timeout.clamp_to_config(call), max_reply_bytes, tool_state, call)
    }
}

impl BashTool {
    pub fn new(command: String, workdir: Option<String>, timeout_ms: Option<u64>, background: bool) -> BashTool {
        BashTool { command, workdir, timeout_ms, background, ..BashTool::default() }
    }

    /// Runs the command with no default timeout and no reply budget, for the command line.
    pub fn run_unbounded(
        &self,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<ToolReply<BashOutput>, ToolError> {
        if self.background {
            return self.start_job(tool_state, call);
        }
        let timeout = self.resolve_timeout()?.unwrap_or(Timeout::from_millis("timeoutMs", u64::MAX));
        self.run_foreground(&timeout, usize::MAX, tool_state, call)
    }

    /// Returns the timeout that the arguments give. Zero means absent.
    fn resolve_timeout(&self) -> Result<Option<Timeout>, ToolError> {
        let timeouts = [
            self.timeout_ms.map(|milliseconds| Timeout::from_millis("timeoutMs", milliseconds)),
            self.timeout.map(Timeout::from_unitless).transpose()?,
            self.timeout_seconds.map(|seconds| Timeout::from_seconds("timeout_seconds", seconds)).transpose()?,
        ];
        Timeout::select_one(timeouts.into_iter().flatten().filter(|timeout| !timeout.duration.is_zero()))
    }

    fn start_job(&self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<BashOutput>, ToolError> {
        let timeout = self.resolve_timeout()?;
        let script = self.build_script(tool_state, call)?;
        call.cancellation.check().map_err(ToolError::new)?;
        let bash = script.bash.clone();
        let mut notes = Vec::from_iter(describe_removed_variables(&script));
        if let Some(Timeout { argument, .. }) = timeout {
            notes.push(format!("`{argument}` does not apply to a job, which runs until it exits or is killed"));
        }
        let heartbeat_timeout = Duration::from_millis(call.config.ops.job_absence_ms.get());
        let job = quiver_os::get_current_executable()
            .and_then(|executable| quiver_os::get_stable_executable(&executable, &tool_state.state_directory))
            .and_then(|program| {
                tool_state.get_job_store().start_job(&program, script, &call.session, heartbeat_timeout)
            })
            .map_err(|error| ToolError::new(format_args!("cannot start a job in {}: {error}", bash.display())))?;
        let log_path = job.get_log_path().to_string_lossy().into_owned();
        let mut text = format!("Started job {}. Its output goes to {log_path}", job.id);
        notes::append_notes(&mut text, &notes);
        Ok(ToolReply::new(
            BashOutput { job_id: Some(job.id), log_path: Some(log_path), notes, ..BashOutput::default() },
            text,
        ))
    }

    fn run_foreground(
        &self,
        timeout: &Timeout,
        max_reply_bytes: usize,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<ToolReply<BashOutput>, ToolError> {
        let script = self.build_script(tool_state, call)?;
        call.cancellation.check().map_err(ToolError::new)?;
        let state_directory = tool_state.state_directory.clone();
        let running = quiver_shell::spawn_script(
            &script,
            OutputLog::new(move || saved_results::create_result_file(&state_directory, "output", ".log")),
        )
        .map_err(|error| ToolError::new(format_args!("cannot start {}: {error}", script.bash.display())))?;
        let started_at = Instant::now();
        let (outcome, mut log) =
            running.wait(|_| call.cancellation.check().is_err() || started_at.elapsed() > timeout.duration);
        call.cancellation.check().map_err(ToolError::new)?;

        let mut notes = get_exit_notes(&outcome);
        notes.extend(describe_removed_variables(&script));
        if self.yield_time_ms.is_some_and(|limit| started_at.elapsed() > Duration::from_millis(limit)) {
            notes.push("The command outlasted `yield_time_ms`. Only background: true returns before it exits".into());
        }
        let status = format_status(&outcome, timeout);
        let (output, log_path) = self
            .render_log(&mut log, &status, &mut notes, max_reply_bytes)
            .map_err(|error| ToolError::new(format_args!("the command ran, but its log cannot be read: {error}")))?;
        let mut text = format!("{}{status}", if output.is_empty() { "(no output)" } else { &output });
        notes::append_notes(&mut text, &notes);
        let CommandOutcome { exit_code, signal, was_stopped: timed_out, .. } = outcome;
        Ok(ToolReply::new(BashOutput { exit_code, signal, timed_out, output, log_path, job_id: None, notes }, text))
    }

    /// Renders `log` so that it fits in `max_reply_bytes` together with `status` and `notes`. If output is lost, this
    /// adds notes about that, and also returns the path of the log file.
    fn render_log(
        &self,
        log: &mut OutputLog,
        status: &str,
        notes: &mut Vec<String>,
        max_reply_bytes: usize,
    ) -> std::io::Result<(String, Option<String>)> {
        let token_limit = match self.max_output_tokens {
            Some(token_count @ 1..) => token_count.saturating_mul(BYTES_PER_TOKEN),
            _ => usize::MAX,
        };
        let get_output_limit = |log: &OutputLog| {
            let possible_notes = [notes.as_slice(), &[OVERWRITTEN_TEXT_NOTE.into(), describe_log(log)]].concat();
            let mut writer = BoundedWriter::new(max_reply_bytes);
            writer.reserve(status);
            writer.reserve(notes::format_notes(&possible_notes));
            writer.remaining_bytes().min(token_limit)
        };
        let mut rendered = quiver_shell::render_output(log.open_reader()?, get_output_limit(log))?;
        let RenderedOutput { is_truncated, has_overwritten_text, .. } = rendered;
        if !is_truncated && !has_overwritten_text && !log.is_truncated() {
            return Ok((rendered.text, None));
        }
        let log_path = log.spill_to_file().map(|path| path.to_string_lossy().into_owned());
        // The path is new, and can lower the limit, only if the output was small enough to be held in memory.
        let output_limit = get_output_limit(log);
        if rendered.text.len() > output_limit {
            rendered = quiver_shell::render_output(log.open_reader()?, output_limit)?;
        }
        if has_overwritten_text {
            notes.push(OVERWRITTEN_TEXT_NOTE.into());
        }
        notes.push(describe_log(log));
        Ok((rendered.text, log_path))
    }

    fn check_command(&self) -> Result<(), ToolError> {
        if self.command.trim().is_empty() {
            return Err(ToolError::invalid_argument("command", "it is empty"));
        }
        if self.command.contains('\0') {
            return Err(create_nul_error());
        }
        if self.command.len() > MAX_COMMAND_BYTES {
            let problem = format_args!("it is over {MAX_COMMAND_BYTES} bytes. Put it in a file, and run that");
            return Err(ToolError::invalid_argument("command", problem));
        }
        Ok(())
    }

    fn build_script(&self, tool_state: &ToolState, call: &CallContext) -> Result<Script, ToolError> {
        self.check_command()?;
        let workdir = normalize::normalize_path_argument(self.workdir.as_deref().unwrap_or_default(), call);
        let workdir = call.root.to_absolute_path(Path::new(&quiver_shell::to_native_path(&workdir)));
        if !workdir.is_dir() {
            return Err(ToolError::invalid_argument(
                "workdir",
                format_args!("there is no directory {}", workdir.display()),
            ));
        }
        let secrets = list_secret_variables();
        let bash = shells::require_shell(Shell::Bash, tool_state, call)?
            .ok_or_else(|| ToolError::new(shells::describe_missing_shell(Shell::Bash)))?;
        Ok(Script { bash, command: self.command.clone(), workdir, secrets })
    }
}

/// Returns the names of this process's variables that hold a model's or a search provider's credentials.
fn list_secret_variables() -> Vec<String> {
    let is_secret = |name: &String| {
        quiver_shell::is_model_credential(name)
            || quiver_web::list_secret_variables().any(|key| key.eq_ignore_ascii_case(name))
    };
    std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(is_secret).collect()
}

/// Returns a note if the command mentions a variable that was removed, since it would fail without a visible cause.
fn describe_removed_variables(script: &Script) -> Option<String> {
    let names: Vec<&str> =
        script.secrets.iter().map(String::as_str).filter(|name| script.command.contains(name)).collect();
    (!names.is_empty()).then(|| format!("API keys are removed from the command's environment: {}", names.join(", ")))
}

/// Returns the status line with a leading newline, or an empty string after a successful exit.
fn format_status(outcome: &CommandOutcome, timeout: &Timeout) -> String {
    if outcome.was_stopped {
        let explanations: String = timeout.explanations.iter().flat_map(|clause| [clause, "; "]).collect();
        let advice = "for a long command, set background: true";
        return format!("\n[timed out after {} ms; {explanations}{advice}]", timeout.duration.as_millis());
    }
    match (&outcome.signal, outcome.exit_code) {
        (Some(signal), _) => format!("\n[signal: {signal}]"),
        (None, Some(code)) if code != 0 => format!("\n[exit code: {code}]"),
        _ => String::new(),
    }
}

/// Returns the note that says where the omitted output is.
fn describe_log(log: &OutputLog) -> String {
    let Some(path) = log.path().map(Path::display) else {
        return "Some output is not shown, and no log file could be created".into();
    };
    if !log.is_truncated() {
        return format!("The whole output is in {path}");
    }
    let size = notes::format_size(log.total_bytes());
    format!("Of {size} of output, the start, the error lines and the end are in {path}")
}

fn create_nul_error() -> ToolError {
    ToolError::invalid_argument("command", r"it holds a NUL. Write one with printf '\0'")
}

/// Returns a command line that bash splits into exactly `words`. Fails if a word contains a NUL.
pub fn quote_words(words: &[String]) -> Result<String, ToolError> {
    const RESERVED_WORDS: &str =
        "case coproc do done elif else esac fi for function if in select then time until while";
    let line = shlex::try_join(words.iter().map(String::as_str)).map_err(|_| create_nul_error())?;
    // `shlex` leaves a plain word unquoted, but the first word must name a program even if it is `time`.
    let is_reserved = words.first().is_some_and(|first| RESERVED_WORDS.split(' ').any(|word| word == first));
    Ok(if is_reserved { format!("\\{line}") } else { line })
}

/// Returns the notes about the processes that the command left running.
pub(crate) fn get_exit_notes(outcome: &CommandOutcome) -> Vec<String> {
    const MAX_LISTED_PROCESSES: usize = 8;
    let mut notes = Vec::new();
    if outcome.has_terminated_orphans {
        let advice = "To keep one, run it with background: true and without &";
        notes.push(format!("The command left processes running, and they were ended. {advice}"));
    }
    if !outcome.survivors.is_empty() {
        let listed = outcome.survivors.iter().take(MAX_LISTED_PROCESSES);
        let mut names: Vec<String> =
            listed.map(|process| format!("pid {} ({})", process.pid, process.command)).collect();
        if outcome.survivors.len() > MAX_LISTED_PROCESSES {
            names.push(format!("{} more", outcome.survivors.len() - MAX_LISTED_PROCESSES));
        }
        notes.push(format!("Still running, detached from the command: {}", names.join(", ")));
    }
    if outcome.left_daemon {
        notes.push("A process that detached itself is still running, and its output is dropped".into());
    }
    notes
}
