//! Commands that outlive the process that started them.
//!
//! A job is a directory and a supervisor process. Other processes only read and write files in that directory and never
//! send a signal, so a reused process id is harmless. Later releases must read what this one writes.
//!
//! | File | Written by | Meaning |
//! |---|---|---|
//! | `job.json` | the starting process | The [`JobRecord`] |
//! | `alive` | the supervisor | Locked while the supervisor runs |
//! | `output.log`, `end.json` | the supervisor | The [`OutputLog`](crate::OutputLog) and the [`CommandOutcome`] |
//! | `output.tail`, `output.errors` | the supervisor | The end and the error lines of a log over its size limit. Optional |
//! | `seen` | the owning session | Its read offset. The mtime is its last heartbeat |
//! | `kill` | any process | A request to terminate the job |
//! | `abandoned` | the supervisor | The heartbeat timed out |

mod supervisor;

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use quiver_os::{Retention, get_file_name, is_id};
use serde::{Deserialize, Serialize};
pub use supervisor::run_supervisor;

use crate::{CommandOutcome, Script};

const MAX_RUNNING_JOBS: usize = 64;
/// The limits on the jobs that have ended.
const RETENTION: Retention =
    Retention { max_age: Duration::from_secs(7 * 24 * 60 * 60), max_bytes: 1 << 30, max_count: 200 };
const ID_PREFIX: char = 'j';
const START_LOCK_NAME: &str = "start.lock";
/// The amount of output before a poll that takes part in guessing its code page.
const MAX_EARLIER_OUTPUT_BYTES: u64 = 1 << 20;
/// The width that the number in `seen` is padded to.
const OFFSET_WIDTH: usize = 20;
/// Every file that is written in a job's directory.
const FILE_NAMES: [&str; 12] = [
    "job.json",
    "job.draft",
    "alive",
    "output.log",
    "output.tail",
    "output.errors",
    "output.draft",
    "end.json",
    "end.draft",
    "seen",
    "kill",
    "abandoned",
];

/// The directory that holds one user's jobs.
#[derive(Clone)]
pub struct JobStore {
    pub directory: PathBuf,
}

/// A running or ended job.
pub struct Job {
    pub id: String,
    pub record: JobRecord,
    directory: PathBuf,
}

/// The content of `job.json`.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobRecord {
    version: u32,
    pub session: String,
    pub command: String,
    /// The start time, in milliseconds since the Unix epoch.
    pub started: u64,
}

pub enum JobState {
    Running,
    Ended(CommandOutcome),
    /// Its supervisor was killed, or the machine went down.
    Lost,
}

/// The JSON that a supervisor reads from its standard input. The supervisor may be a newer executable, so the field
/// names are fixed.
#[derive(Serialize, Deserialize)]
struct JobSpec {
    script: Script,
    #[serde(rename = "folder")]
    directory: PathBuf,
    #[serde(rename = "absence")]
    heartbeat_timeout: Duration,
}

impl JobStore {
    /// Starts `script` as a job of `session`. The job is terminated after `heartbeat_timeout` without a heartbeat. When
    /// it is run as `PROGRAM supervise`, `program` must call [`run_supervisor`].
    pub fn start_job(
        &self,
        program: &Path,
        script: Script,
        session: &str,
        heartbeat_timeout: Duration,
    ) -> io::Result<Job> {
        quiver_os::create_private_directory(&self.directory)?;
        // Starts are serialized, because a job is not counted until it has started.
        let start_lock =
            File::options().write(true).create(true).truncate(false).open(self.directory.join(START_LOCK_NAME))?;
        start_lock.lock()?;
        if self.prune_jobs() >= MAX_RUNNING_JOBS {
            return Err(io::Error::other(format!("{MAX_RUNNING_JOBS} jobs are running already. Kill some first")));
        }
        let id = self.generate_unused_id();
        let started = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let record = JobRecord { version: 1, session: session.to_owned(), command: script.command.clone(), started };
        let job = Job { directory: self.directory.join(&id), id, record };
        let spec = JobSpec { script, directory: job.directory.clone(), heartbeat_timeout };
        // A supervisor terminates its command when its directory is deleted. This call created every file in it.
        job.launch_supervisor(program, &spec).inspect_err(|_| _ = fs::remove_dir_all(&job.directory))?;
        Ok(job)
    }

    /// Returns the jobs of every session, the newest first.
    pub fn list_jobs(&self) -> Vec<Job> {
        let names = fs::read_dir(&self.directory).into_iter().flatten().flatten().map(|entry| entry.file_name());
        let mut jobs: Vec<Job> = names.filter_map(|name| self.find_job(name.to_str()?)).collect();
        jobs.sort_by_key(|job| std::cmp::Reverse(job.record.started));
        jobs
    }

    /// Returns the job `id`, which may be any text that a user gave.
    pub fn find_job(&self, id: &str) -> Option<Job> {
        let directory = id.bytes().all(|byte| byte.is_ascii_alphanumeric()).then(|| self.directory.join(id))?;
        Some(Job { id: id.to_owned(), record: read_record(&directory)?, directory })
    }

    /// Requests the termination of all `jobs` at once, and returns whether all have ended within `KILL_TIMEOUT`.
    pub fn kill_jobs(jobs: &[Job]) -> bool {
        const KILL_TIMEOUT: Duration = Duration::from_secs(10);
        for job in jobs.iter().filter(|job| job.is_running()) {
            // An empty file can be created even on a full disk.
            _ = File::create(job.directory.join("kill"));
        }
        let started_at = Instant::now();
        while jobs.iter().any(Job::is_running) && started_at.elapsed() < KILL_TIMEOUT {
            thread::sleep(Duration::from_millis(5));
        }
        !jobs.iter().any(Job::is_running)
    }

    /// Deletes the ended jobs that exceed [`RETENTION`], and returns how many are running.
    fn prune_jobs(&self) -> usize {
        // A running job and the lock file count toward no limit.
        let is_ended_job =
            |path: &Path| !path.ends_with(START_LOCK_NAME) && !is_job_running(path) && is_job_entry(path);
        quiver_os::prune_directory(&self.directory, RETENTION, is_ended_job, |_| false);
        self.list_jobs().into_iter().filter(Job::is_running).count()
    }

    fn generate_unused_id(&self) -> String {
        loop {
            let id = quiver_os::generate_id(ID_PREFIX);
            if self.directory.join(&id).symlink_metadata().is_err() {
                return id;
            }
        }
    }
}

/// Returns whether `path` is a job's directory, one of that job's own files, or the lock file beside the jobs.
pub fn is_job_entry(path: &Path) -> bool {
    let name = get_file_name(path);
    if path.is_dir() {
        return is_id(name, ID_PREFIX) && (read_record(path).is_some() || has_offset_file(path));
    }
    if path.parent().is_some_and(|directory| is_id(get_file_name(directory), ID_PREFIX)) {
        return FILE_NAMES.contains(&name);
    }
    name == START_LOCK_NAME && quiver_os::is_empty_file(path)
}

fn read_record(directory: &Path) -> Option<JobRecord> {
    serde_json::from_slice(&fs::read(directory.join("job.json")).ok()?).ok()
}

/// Recognizes a job whose starter was killed before it wrote the record. `seen` is the first file written.
fn has_offset_file(directory: &Path) -> bool {
    let text = fs::read_to_string(directory.join("seen")).unwrap_or_default();
    text.len() == OFFSET_WIDTH && text.trim_start().parse::<u64>().is_ok()
}

fn is_job_running(directory: &Path) -> bool {
    File::open(directory.join("alive"))
        .is_ok_and(|alive| matches!(alive.try_lock_shared(), Err(fs::TryLockError::WouldBlock)))
}

impl Job {
    /// Creates the job's directory, starts its supervisor, and writes `job.json` once the command is running.
    fn launch_supervisor(&self, program: &Path, spec: &JobSpec) -> io::Result<()> {
        quiver_os::create_private_directory(&self.directory)?;
        self.set_read_offset(0)?;
        let mut command = Command::new(program);
        for name in &spec.script.secrets {
            command.env_remove(name);
        }
        command.arg("supervise").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = quiver_os::spawn_detached(&mut command)?;
        let stdin = child.stdin.take().expect("stdin is piped");
        let stdout = child.stdout.take().expect("stdout is piped");
        thread::Builder::new().spawn(move || child.wait())?;
        serde_json::to_writer(io::BufWriter::new(stdin), spec)?;
        match BufReader::new(stdout).lines().next().transpose()? {
            Some(line) if line.is_empty() => write_json_atomically(&self.directory.join("job.json"), &self.record),
            Some(message) => Err(io::Error::other(message)),
            None => Err(io::Error::other("the job's supervisor did not start")),
        }
    }

    /// Returns whether the job is running, and otherwise how it ended.
    pub fn read_state(&self) -> JobState {
        if self.is_running() {
            return JobState::Running;
        }
        let outcome =
            fs::read(self.directory.join("end.json")).ok().and_then(|json| serde_json::from_slice(&json).ok());
        outcome.map_or(JobState::Lost, JobState::Ended)
    }

    pub fn is_running(&self) -> bool {
        is_job_running(&self.directory)
    }

    /// Returns whether the job ended after its session's last heartbeat.
    pub fn has_ended_since_heartbeat(&self) -> bool {
        self.get_modified_time("end.json") > self.get_modified_time("seen")
    }

    /// Returns whether the job was terminated because its session's heartbeat timed out.
    pub fn was_abandoned(&self) -> bool {
        self.directory.join("abandoned").exists()
    }

    pub fn get_log_path(&self) -> PathBuf {
        self.directory.join("output.log")
    }

    /// Returns the output from `offset` on, and the offset of its end.
    pub fn read_output(&self, offset: u64) -> io::Result<(impl Read + use<>, u64)> {
        crate::log::read_from_offset(&self.get_log_path(), offset, self.is_running())
    }

    /// Returns the lines in the last `MAX_EARLIER_OUTPUT_BYTES` before `offset`, or nothing if the log is unreadable.
    pub fn read_earlier_output(&self, offset: u64) -> Vec<u8> {
        let start_offset = offset.saturating_sub(MAX_EARLIER_OUTPUT_BYTES);
        let mut bytes = Vec::new();
        if let Ok((output, _)) = self.read_output(start_offset) {
            _ = output.take(offset - start_offset).read_to_end(&mut bytes);
        }
        if start_offset > 0 {
            // The first line may start inside a character.
            bytes.drain(..bytes.iter().position(|&byte| byte == b'\n').unwrap_or(bytes.len()));
        }
        bytes
    }

    pub fn get_read_offset(&self) -> u64 {
        fs::read_to_string(self.directory.join("seen")).ok().and_then(|bytes| bytes.trim().parse().ok()).unwrap_or(0)
    }

    /// Stores `offset` in place and at a fixed width, so that a reader never sees a partial number.
    pub fn set_read_offset(&self, offset: u64) -> io::Result<()> {
        File::options()
            .write(true)
            .create(true)
            .truncate(false)
            .open(self.directory.join("seen"))?
            .write_all(format!("{offset:OFFSET_WIDTH$}").as_bytes())
    }

    /// Resets the supervisor's heartbeat timeout.
    pub fn send_heartbeat(&self) {
        _ = File::options()
            .write(true)
            .open(self.directory.join("seen"))
            .and_then(|seen| seen.set_modified(SystemTime::now()));
    }

    fn get_modified_time(&self, name: &str) -> Option<SystemTime> {
        self.directory.join(name).metadata().ok()?.modified().ok()
    }
}

fn write_json_atomically(path: &Path, value: &impl Serialize) -> io::Result<()> {
    quiver_os::write_atomically(path, "draft", |file| file.write_all(&serde_json::to_vec(value)?))
}
