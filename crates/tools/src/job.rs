//! The `ops_job` tool.

use std::thread;
use std::time::{Duration, Instant};

use quiver_shell::{Job, JobState, JobStore};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::bash::{OVERWRITTEN_TEXT_NOTE, get_exit_notes};
use crate::bounded::BoundedWriter;
use crate::normalize::timeout::{Timeout, deserialize_number};
use crate::notes::{self, escape_control_characters};
use crate::{AccessMode, CallContext, Config, Tool, ToolError, ToolReply, ToolState};

const DEFAULT_WAIT_MS: u64 = 30_000;
const POLL_INTERVAL: Duration = Duration::from_millis(20);
const MAX_LISTED_JOBS: usize = 80;
/// A list truncates each command to this length.
const MAX_COMMAND_BYTES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobTool {
    action: JobAction,
    job_id: Option<String>,
    /// Default 30000
    wait_ms: Option<u64>,
    #[serde(default, deserialize_with = "deserialize_number")]
    timeout: Option<f64>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum JobAction {
    #[serde(alias = "wait", alias = "read", alias = "status")]
    Output,
    List,
    #[serde(alias = "stop", alias = "cancel")]
    Kill,
}

#[derive(Serialize, JsonSchema)]
pub struct JobOutput {
    jobs: Vec<JobSummary>,
    #[serde(skip_serializing_if = "Option::is_none")]
    output: Option<String>,
    /// The bytes printed up to the end of `output`.
    #[serde(skip_serializing_if = "Option::is_none")]
    position: Option<u64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobSummary {
    job_id: String,
    command: String,
    state: JobStatus,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit_code: Option<i32>,
    /// Whether it ended while its owner was away.
    #[serde(skip_serializing_if = "Option::is_none")]
    unseen: Option<bool>,
    #[serde(skip)]
    pub notes: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum JobStatus {
    Running,
    Exited,
    Killed,
    Lost,
}

impl Tool for JobTool {
    const NAME: &str = "ops_job";
    const DESCRIPTION: &str = "Wait for a background job's new output, list jobs, or kill one.";
    const MIN_MODE: AccessMode = AccessMode::FullAccess;

    type Output = JobOutput;

    fn is_enabled(config: &Config) -> bool {
        config.ops.enable_shell_tools
    }

    fn run(self, tool_state: &ToolState, call: &CallContext) -> Result<ToolReply<JobOutput>, ToolError> {
        let wait = self.resolve_wait()?.clamp_to_config(call);
        let is_in_session = |job: &Job| job.record.session == call.session;
        let Some(id) = &self.job_id else {
            if self.action != JobAction::List {
                return Err(ToolError::new("the argument `jobId` is required for that action"));
            }
            return Ok(list_jobs(tool_state.get_job_store().list_jobs().into_iter().filter(is_in_session), call));
        };
        let job = tool_state.get_job_store().find_job(id.trim()).filter(is_in_session);
        let job =
            job.ok_or_else(|| ToolError::invalid_argument("jobId", "this session has no such job. Use action: list"))?;
        if self.action == JobAction::List {
            return Ok(list_jobs([job].into_iter(), call));
        }
        if self.action == JobAction::Kill && !JobStore::kill_jobs(std::slice::from_ref(&job)) {
            return Err(ToolError::new(format_args!(
                "the job {} was asked to terminate, but is still running",
                job.id
            )));
        }
        wait_for_output(&job, wait, call)
            .map_err(|error| ToolError::new(format_args!("cannot read the job's log: {error}")))
    }
}

impl JobTool {
    /// Returns the longest wait for output. `list` and `kill` never wait for any.
    fn resolve_wait(&self) -> Result<Timeout, ToolError> {
        let wait_ms = self.wait_ms.map(|milliseconds| Timeout::from_millis("waitMs", milliseconds));
        let timeout = self.timeout.map(Timeout::from_unitless).transpose()?;
        let wait = Timeout::select_one(wait_ms.into_iter().chain(timeout))?;
        Ok(wait.unwrap_or(Timeout::from_millis("waitMs", DEFAULT_WAIT_MS)))
    }
}

/// Returns the reply that lists `jobs`, the running ones first.
fn list_jobs(jobs: impl Iterator<Item = Job>, call: &CallContext) -> ToolReply<JobOutput> {
    let mut jobs: Vec<JobSummary> = jobs.map(|job| JobSummary::from_job(&job)).collect();
    jobs.sort_by_key(|job| job.state != JobStatus::Running);
    let job_count = jobs.len();
    let format_note = |listed_count: usize| format!("Only {listed_count} of {job_count} jobs are shown");
    let mut writer = BoundedWriter::new(call.config.search.reply_max_bytes.get());
    writer.reserve(notes::format_notes(&[format_note(job_count)]));
    let listed_count = writer.write_page(jobs.iter().take(MAX_LISTED_JOBS).map(|job| format!("{job}\n")));
    jobs.truncate(listed_count);
    let mut notes = Vec::new();
    if listed_count < job_count {
        notes.push(format_note(listed_count));
    }
    let lines = writer.into_string();
    let mut text = lines.strip_suffix('\n').unwrap_or("No jobs").to_owned();
    notes::append_notes(&mut text, &notes);
    ToolReply::new(JobOutput { jobs, output: None, position: None, notes }, text)
}

/// Blocks until `job` has more than `known_bytes` of output, has ended, or `timeout` has expired.
fn poll_until_output(job: &Job, known_bytes: u64, timeout: Duration, call: &CallContext) -> std::io::Result<()> {
    let started_at = Instant::now();
    while started_at.elapsed() < timeout && job.is_running() && call.cancellation.check().is_ok() {
        let has_new_output = job.read_output(known_bytes)?.1 > known_bytes;
        job.send_heartbeat();
        // This also sleeps after the first new byte, to collect the rest of its burst.
        thread::sleep(POLL_INTERVAL);
        if has_new_output {
            break;
        }
    }
    call.cancellation.check().map_err(std::io::Error::other)
}

/// Returns the unread output of `job`, as soon as there is any or the job has ended.
fn wait_for_output(job: &Job, wait: Timeout, call: &CallContext) -> std::io::Result<ToolReply<JobOutput>> {
    let host_position = call.host.log_position;
    let start_offset = host_position.and_then(|host| host.start_offset).unwrap_or_else(|| job.get_read_offset());
    let known_bytes = host_position.map_or(0, |host| host.known_bytes).max(start_offset);
    poll_until_output(job, known_bytes, wait.duration, call)?;
    // The state is read before the output, so that the output of an ended job is complete.
    let mut summary = JobSummary::from_job(job);
    let (output, end_offset) = job.read_output(start_offset)?;
    let mut notes = std::mem::take(&mut summary.notes);
    let status = format!("\n[{}]", summary.format_status());
    let log_note = format!("The log is {}", job.get_log_path().display());
    let truncation_note = format!("Line numbers start at this part. {log_note}");

    let mut writer = BoundedWriter::new(call.config.search.reply_max_bytes.get());
    writer.reserve(&status);
    let possible_notes = [notes.as_slice(), &[OVERWRITTEN_TEXT_NOTE.into(), truncation_note.clone()]].concat();
    writer.reserve(notes::format_notes(&possible_notes));
    let rendered =
        quiver_shell::render_continuation(output, writer.remaining_bytes(), || job.read_earlier_output(start_offset))?;
    _ = job.set_read_offset(if host_position.is_some() { start_offset } else { end_offset });

    if rendered.has_overwritten_text {
        notes.push(OVERWRITTEN_TEXT_NOTE.into());
    }
    if rendered.is_truncated {
        notes.push(truncation_note);
    } else if rendered.has_overwritten_text {
        notes.push(log_note);
    }
    // A host that tracks the position polls again by itself, and would show these notes as output.
    if host_position.is_none() && end_offset == start_offset && summary.state == JobStatus::Running {
        notes.extend(wait.explanations);
    }
    let mut text = format!("{}{status}", if rendered.text.is_empty() { "(no new output)" } else { &rendered.text });
    notes::append_notes(&mut text, &notes);
    let value = JobOutput { jobs: vec![summary], output: Some(rendered.text), position: Some(end_offset), notes };
    Ok(ToolReply::new(value, text))
}

/// Starts a thread that sends heartbeats to the running jobs of `session` until this process exits.
pub fn spawn_heartbeat_thread(jobs: JobStore, session: String, config: &Config) {
    let interval = Duration::from_millis(config.ops.job_absence_ms.get() / 4).min(Duration::from_secs(30));
    thread::spawn(move || {
        loop {
            for job in jobs.list_jobs() {
                if job.record.session == session && job.is_running() {
                    job.send_heartbeat();
                }
            }
            thread::sleep(interval);
        }
    });
}

impl JobSummary {
    /// Reads the current state of `job`.
    pub fn from_job(job: &Job) -> JobSummary {
        let mut notes = Vec::new();
        let mut exit_code = None;
        let state = match job.read_state() {
            JobState::Running => JobStatus::Running,
            JobState::Ended(outcome) => {
                exit_code = outcome.exit_code;
                if !outcome.was_stopped
                    && let Some(signal) = &outcome.signal
                {
                    notes.push(format!("It got {signal}"));
                }
                notes.extend(get_exit_notes(&outcome));
                if exit_code.is_some() { JobStatus::Exited } else { JobStatus::Killed }
            }
            JobState::Lost => {
                notes.push("Its supervisor was killed, or the machine went down".into());
                JobStatus::Lost
            }
        };
        if job.was_abandoned() {
            notes.push("It was ended because its session stayed away".into());
        }
        let unseen = job.has_ended_since_heartbeat().then_some(true);
        JobSummary { job_id: job.id.clone(), command: job.record.command.clone(), state, exit_code, unseen, notes }
    }

    fn format_status(&self) -> String {
        match (self.state, self.exit_code) {
            (_, Some(code)) => format!("exit code: {code}"),
            (JobStatus::Running, _) => "running".into(),
            (JobStatus::Lost, _) => "lost".into(),
            _ => "killed".into(),
        }
    }
}

impl std::fmt::Display for JobSummary {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let command = escape_control_characters(&self.command);
        let prefix = &command[..command.floor_char_boundary(MAX_COMMAND_BYTES)];
        let ellipsis = if prefix.len() < command.len() { "…" } else { "" };
        write!(f, "{} [{}] {prefix}{ellipsis}", self.job_id, self.format_status())
    }
}
