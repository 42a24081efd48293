//! `quiver run` and `quiver jobs`.

use std::io::{self, Write};

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use quiver_shell::JobStore;
use quiver_tools::bash::{BashTool, OVERWRITTEN_TEXT_NOTE, quote_words};
use quiver_tools::job::JobSummary;
use serde_json::json;

use super::{ExitStatus, FormatArgs, IndexingArgs, create_tool_context, print_json, print_warning};
use crate::UserPaths;

#[derive(Args)]
pub struct RunArgs {
    /// A bash script, or a program and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
    /// The directory to run it in
    #[arg(short = 'C', long, value_name = "DIR")]
    workdir: Option<String>,
    /// End it after this long, with status 124
    #[arg(long, value_name = "MS", conflicts_with = "background")]
    timeout_ms: Option<u64>,
    /// Start it as a job, and print the job's id
    #[arg(short, long)]
    background: bool,
    /// The session that the job belongs to
    #[arg(long, value_name = "ID", default_value = "cli")]
    session: String,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Args)]
pub struct JobsArgs {
    #[command(subcommand)]
    action: Option<JobsAction>,
    #[command(flatten)]
    format: FormatArgs,
}

#[derive(Subcommand)]
enum JobsAction {
    /// Print all of a job's output so far
    Output { id: String },
    /// End jobs, with everything that they started
    Kill {
        #[arg(required_unless_present = "all", conflicts_with = "all")]
        ids: Vec<String>,
        /// Every job of every session
        #[arg(long)]
        all: bool,
    },
}

impl RunArgs {
    pub fn run(mut self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let (tool_state, mut call) = create_tool_context(user_paths, &IndexingArgs { no_index: true })?;
        call.session = self.session;
        // The caller's shell has split several words already, and bash must not read them again.
        let command = if self.command.len() == 1 { self.command.remove(0) } else { quote_words(&self.command)? };
        let bash = BashTool::new(command, self.workdir, self.timeout_ms, self.background);
        let value = bash.run_unbounded(&tool_state, &call)?.value;
        if self.format.json {
            print_json(&value)?;
        } else {
            let text = value.job_id.as_ref().unwrap_or(&value.output);
            if !text.is_empty() {
                writeln!(io::stdout(), "{text}")?;
            }
            let signal = value.signal.as_ref().map(|signal| format!("the command got {signal}"));
            let cause = value.timed_out.then(|| "timed out".to_owned()).or(signal);
            for warning in value.notes.iter().chain(&cause) {
                print_warning(warning);
            }
        }
        Ok(ExitStatus::Code(match value.exit_code {
            _ if self.background => 0,
            _ if value.timed_out => 124,
            code => code.and_then(|code| code.try_into().ok()).unwrap_or(u8::MAX),
        }))
    }
}

impl JobsArgs {
    pub fn run(self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let jobs = user_paths.create_tool_state(None).get_job_store();
        let find_job = |id: &String| jobs.find_job(id).with_context(|| format!("there is no job {id}"));
        let listed_jobs = match self.action {
            None => jobs.list_jobs(),
            Some(JobsAction::Output { id }) => {
                let job = find_job(&id)?;
                job.send_heartbeat();
                let mut summary = JobSummary::from_job(&job);
                let rendered = quiver_shell::render_output(job.read_output(0)?.0, usize::MAX)?;
                if rendered.has_overwritten_text {
                    summary.notes.push(format!("{OVERWRITTEN_TEXT_NOTE}. The log is {}", job.get_log_path().display()));
                }
                self.format.print_result(&json!({ "jobs": [summary], "output": rendered.text }), &rendered.text)?;
                for note in &summary.notes {
                    print_warning(note);
                }
                return Ok(ExitStatus::Success);
            }
            Some(JobsAction::Kill { ids, all }) => {
                let selected_jobs = if all {
                    jobs.list_jobs().into_iter().filter(|job| job.is_running()).collect()
                } else {
                    ids.iter().map(find_job).collect::<Result<Vec<_>>>()?
                };
                ensure!(
                    JobStore::kill_jobs(&selected_jobs),
                    "some jobs were asked to terminate, but are still running"
                );
                selected_jobs
            }
        };
        if self.format.json {
            print_json(&json!({ "jobs": listed_jobs.iter().map(JobSummary::from_job).collect::<Vec<_>>() }))?;
        } else {
            for job in &listed_jobs {
                writeln!(io::stdout(), "{}  (session {})", JobSummary::from_job(job), job.record.session)?;
            }
        }
        Ok(ExitStatus::Success)
    }
}
