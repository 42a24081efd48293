//! `quiver index`, `status` and `stop`.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use clap::Args;
use indicatif::{HumanCount, ProgressBar, ProgressStyle};
use quiver_protocol::{Client, DiskStatus, IndexPhase, WorkspaceStatus};
use quiver_search::Root;
use quiver_shell::{Job, JobStore};
use quiver_tools::notes::format_size;
use serde::Serialize;

use super::FormatArgs;
use crate::UserPaths;
use crate::incidents::{Incidents, format_incident};

#[derive(Args)]
pub struct IndexArgs {
    /// The directory. If it lies in a git repository, all of that is indexed
    #[arg(default_value = ".")]
    path: PathBuf,
    /// Index the names on the whole disk instead, for `quiver find`
    #[arg(long, conflicts_with = "path")]
    disk: bool,
    #[command(flatten)]
    format: FormatArgs,
}

impl IndexArgs {
    pub fn run(self, paths: &UserPaths) -> Result<()> {
        if self.disk {
            return index_disk(paths, &self.format);
        }
        let root = Root::new(&self.path)?;
        let directory = root.find_workspace().unwrap_or(root.path());
        let client = paths.create_client();
        let get_status =
            || client.get_status()?.workspaces.into_iter().find(|status| status.root == directory.to_string_lossy());
        let bar = ProgressBar::new(0).with_style(ProgressStyle::with_template("indexing {wide_bar} {percent}%")?);
        let initial_read_bytes = get_status().map_or(0, |status| status.read_bytes);
        let update_bar = || {
            let status = get_status().unwrap_or_default();
            bar.set_position(status.read_bytes.saturating_sub(initial_read_bytes));
            bar.set_length(bar.position() + status.pending_bytes);
        };
        run_with_progress(&bar, update_bar, || client.index_and_wait(Some(directory)))
            .with_context(|| format!("cannot index {}", directory.display()))?;

        let status = get_status().context("the service has stopped")?;
        Ok(self.format.print_result(&status, format_workspace_status(&status))?)
    }
}

fn index_disk(paths: &UserPaths, format: &FormatArgs) -> Result<()> {
    // The service reads the same file, but cannot report the details of an error in it.
    paths.load_config()?;
    let client = paths.create_client();
    let get_status = || client.get_status()?.disk;
    let bar = ProgressBar::no_length()
        .with_style(ProgressStyle::with_template("{spinner} {human_pos} files and directories")?);
    let update_bar = || bar.set_position(get_status().map_or(0, |status| status.entries));
    run_with_progress(&bar, update_bar, || client.index_and_wait(None)).context("cannot index the disk")?;
    let status = get_status().context("the service has stopped")?;
    Ok(format.print_result(&status, format_disk_status(&status))?)
}

/// Runs `work`, and calls `update_bar` periodically in the meantime if `bar` is visible.
fn run_with_progress<T>(bar: &ProgressBar, update_bar: impl Fn() + Sync, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let progress_thread = scope.spawn(|| {
            while !bar.is_hidden() && !bar.is_finished() {
                update_bar();
                thread::park_timeout(Duration::from_millis(100));
            }
        });
        let result = work();
        bar.finish_and_clear();
        progress_thread.thread().unpark();
        result
    })
}

/// The value of `quiver status --json`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct StatusReport {
    pid: Option<u32>,
    /// The reason why this process gets no response from a service that may be running.
    unreachable: Option<String>,
    workspaces: Vec<WorkspaceStatus>,
    disk: Option<DiskStatus>,
    log_file: String,
    #[serde(flatten)]
    incidents: Incidents,
}

pub fn print_status(paths: &UserPaths, format: &FormatArgs) -> io::Result<()> {
    let endpoint = paths.get_endpoint();
    let result = paths.create_client().try_get_status();
    let unreachable = result.as_ref().err().map(|error| error.cause.to_string());
    let (pid, workspaces, disk) = match result {
        Ok(Some(status)) => (Some(status.pid), status.workspaces, status.disk),
        _ => Default::default(),
    };
    let log_file = endpoint.get_log_path().to_string_lossy().into_owned();
    let report = StatusReport { pid, unreachable, workspaces, disk, log_file, incidents: Incidents::load(&endpoint) };
    format.print_result(&report, format_status_report(&report))
}

fn format_status_report(report: &StatusReport) -> String {
    let mut lines = vec![match (report.pid, &report.unreachable) {
        (Some(pid), _) => format!("The service is running as process {pid}."),
        (None, Some(cause)) => {
            format!("The service is unreachable: {cause}. grep uses the stored index, if there is one.")
        }
        (None, None) => "The service is not running.".to_owned(),
    }];
    lines.extend(report.workspaces.iter().map(format_workspace_status));
    lines.extend(report.disk.iter().map(format_disk_status));
    let Incidents { last_scan, last_index_error, last_panic } = &report.incidents;
    for (label, incident) in [("scan", last_scan), ("index error", last_index_error), ("panic", last_panic)] {
        if let Some(incident) = incident {
            lines.push(format!("Last {label}, {}", format_incident(incident)));
        }
    }
    lines.push(format!("Log: {}", report.log_file));
    lines.join("\n")
}

/// Ends every job, and stops the service of every release.
pub fn stop_services_and_jobs(paths: &UserPaths) -> io::Result<()> {
    // The jobs are ended first, since one may be about to start a service.
    let running_jobs: Vec<Job> =
        paths.create_tool_state(None).get_job_store().list_jobs().into_iter().filter(Job::is_running).collect();
    let have_jobs_ended = JobStore::kill_jobs(&running_jobs);
    // Every service is stopped before the first error is returned.
    let endpoints = paths.get_endpoint().list_release_endpoints();
    let results: Vec<_> = endpoints.into_iter().map(|endpoint| Client::new(endpoint, None).stop_service()).collect();
    let mut was_running = false;
    for result in results {
        was_running |= result?;
    }
    // A `run` directory that this process may not read lists no endpoint.
    if !was_running
        && let Err(error) = fs::read_dir(paths.cache_directory.join("run"))
        && error.kind() == io::ErrorKind::PermissionDenied
    {
        paths.create_client().try_get_status().map_err(io::Error::other)?;
    }
    if !have_jobs_ended {
        return Err(io::Error::other("not every job has ended"));
    }
    if !running_jobs.is_empty() {
        writeln!(io::stdout(), "{} job(s) have been ended.", running_jobs.len())?;
    }
    writeln!(io::stdout(), "{}", if was_running { "The service has stopped." } else { "The service is not running." })
}

fn format_workspace_status(status: &WorkspaceStatus) -> String {
    let state = match status.state {
        IndexPhase::Crawling => "listing files".to_owned(),
        IndexPhase::Indexing => format!("indexing, {} to go", format_size(status.pending_bytes)),
        IndexPhase::TooLarge => "too large to index, so it is scanned".to_owned(),
        IndexPhase::Ready => {
            let text = format_size(status.text_bytes);
            let index = format_size(status.index_bytes);
            format!("{} files, {text} of text, {index} of index", HumanCount(status.files))
        }
    };
    format!("{}: {state}", status.root)
}

fn format_disk_status(status: &DiskStatus) -> String {
    let state = match status.state {
        IndexPhase::Ready => format!("{} of memory", format_size(status.bytes)),
        IndexPhase::Indexing => "being brought up to date".to_owned(),
        _ => "so far".to_owned(),
    };
    format!("Names under {}: {} files and directories, {state}", status.roots.join(", "), HumanCount(status.entries))
}
