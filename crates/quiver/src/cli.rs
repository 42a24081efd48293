//! The command line.

mod doctor;
mod find;
mod glob;
mod grep;
mod instructions;
mod printer;
mod read;
mod replace;
mod resolve;
mod run;
mod service;
mod setup;
mod undo;
mod web;

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::builder::{OsStringValueParser, TypedValueParser};
use clap::error::ContextKind;
use clap::{Args, CommandFactory, Parser, Subcommand};
use quiver_os::CancellationToken;
use quiver_search::Root;
use quiver_tools::notes::SkipHints;
use quiver_tools::{AccessMode, CallContext, ToolState};
use serde::Serialize;

use crate::{UserPaths, logging, mcp};

/// Indexed search that is never stale, for coding agents and for you.
///
/// The exit status is 0 if something was found, 1 if nothing was, and 2 after an error.
#[derive(Parser)]
#[command(name = "quiver", version, max_term_width = 100)]
pub struct Cli {
    /// Log to standard error, such as why a search scans
    #[arg(long, global = true, display_order = 900)]
    debug: bool,
    #[command(subcommand)]
    command: Command,
}

// Only the arguments of the invoked subcommand are built, which shortens every start.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Search file contents, with ripgrep's flags
    Grep(grep::GrepArgs),
    /// List the files whose paths match globs, newest first
    Glob(glob::GlobArgs),
    /// Find files and directories anywhere on this machine, by name, size or date
    Find(find::FindArgs),
    /// Print files or ranges of lines: text in any encoding, PDF or hex
    Read(read::ReadArgs),
    /// Replace a pattern in a file or across a tree, all or nothing
    Replace(replace::ReplaceArgs),
    /// Resolve a merge conflict
    Resolve(resolve::ResolveArgs),
    /// Undo a replacement
    Undo(undo::UndoArgs),
    /// Run a command as an agent's would be run, and exit with its status
    Run(run::RunArgs),
    /// List, read or kill the background jobs of every session
    Jobs(run::JobsArgs),
    /// Search the web
    Web(web::WebArgs),
    /// Show which instruction files a directory loads, and why any does not
    Instructions(instructions::InstructionsArgs),
    /// Build the index of a directory now, and wait for it
    Index(service::IndexArgs),
    /// Show the service and its indexes
    Status(FormatArgs),
    /// Stop the service, and end every job
    Stop,
    /// Check the machine and the settings
    Doctor(FormatArgs),
    /// Set quiver up for a client
    #[command(subcommand)]
    Setup(setup::SetupCommand),
    /// Stop everything, and delete quiver's data
    Uninstall(setup::UninstallArgs),
    /// Serve the tools over MCP on standard input and output
    Mcp(mcp::McpArgs),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Run the service; clients do this themselves
    #[command(hide = true)]
    Service { root: Option<PathBuf> },
    /// Extract a PDF's text, in a separate process that isolates crashes
    #[command(hide = true)]
    PdfWorker,
    /// Run one background job
    #[command(hide = true)]
    Supervise,
    /// End the commands of an engine that has been killed
    #[command(hide = true)]
    Reap,
}

#[derive(Args)]
pub struct FormatArgs {
    /// Print the result as one JSON value
    #[arg(long)]
    json: bool,
}

impl FormatArgs {
    fn print_result(&self, value: &impl Serialize, text: impl Display) -> io::Result<()> {
        if self.json { print_json(value) } else { writeln!(io::stdout(), "{text}") }
    }
}

#[derive(Args)]
struct IndexingArgs {
    /// Scan, without starting or using the service
    #[arg(long)]
    no_index: bool,
}

pub enum ExitStatus {
    Success,
    NoResults,
    /// The exit code of a command that quiver ran.
    Code(u8),
}

impl ExitStatus {
    /// The status after an error that has already been reported.
    const ERROR: ExitStatus = ExitStatus::Code(2);
}

impl From<bool> for ExitStatus {
    fn from(has_results: bool) -> ExitStatus {
        if has_results { ExitStatus::Success } else { ExitStatus::NoResults }
    }
}

const SKIP_HINTS: SkipHints = SkipHints {
    ignored: "use --no-ignore",
    hidden: "use --hidden",
    linked: "name one as a path",
    binary: "use --text",
};

impl Cli {
    /// Parses the arguments of this process, and exits if they are invalid. An error suggests only a close flag.
    pub fn parse_or_exit() -> Cli {
        Cli::try_parse().unwrap_or_else(|mut error| {
            if let Some(flag) = error.get(ContextKind::InvalidArg)
                && let Some(suggestion) = error.get(ContextKind::SuggestedArg)
                && quiver_tools::find_closest_name(&flag.to_string(), [&*suggestion.to_string()]).is_none()
            {
                error.remove(ContextKind::SuggestedArg);
                // The usage line includes the suggested flag.
                error.remove(ContextKind::Usage);
            }
            error.exit()
        })
    }

    pub fn run(self) -> Result<ExitStatus> {
        if self.debug && !matches!(self.command, Command::Service { .. }) {
            logging::log_to_stderr();
        }
        if let Command::Reap = self.command {
            quiver_shell::run_reaper();
            return Ok(ExitStatus::Success);
        }
        let paths = UserPaths::from_environment()?;
        tracing::debug!(version = env!("CARGO_PKG_VERSION"), config = ?paths.config_path, "started");
        match self.command {
            Command::Grep(grep) => return grep.run(&paths),
            Command::Glob(glob) => return glob.run(&paths),
            Command::Find(find) => return find.run(&paths),
            Command::Read(read) => return read.run(&paths),
            Command::Replace(replace) => return replace.run(&paths),
            Command::Resolve(resolve) => return resolve.run(&paths),
            Command::Undo(undo) => return undo.run(&paths),
            Command::PdfWorker => quiver_pdf::run_worker()?,
            Command::Run(run) => return run.run(&paths),
            Command::Jobs(jobs) => return jobs.run(&paths),
            Command::Supervise => {
                // SAFETY: this process has only parsed its arguments, so it has no open file and no other thread.
                #[allow(unsafe_code)]
                unsafe {
                    quiver_os::detach_process();
                }
                quiver_shell::run_supervisor()?;
            }
            Command::Reap => unreachable!("the reaper runs before the paths are resolved"),
            Command::Web(web) => return web.run(&paths),
            Command::Doctor(format) => return doctor::run(&paths, &format),
            Command::Instructions(instructions) => return instructions.run(&paths),
            Command::Index(index) => index.run(&paths)?,
            Command::Status(format) => service::print_status(&paths, &format)?,
            Command::Setup(setup) => setup.run(&paths)?,
            Command::Uninstall(uninstall) => uninstall.run(&paths)?,
            Command::Stop => service::stop_services_and_jobs(&paths)?,
            Command::Mcp(options) => mcp::run_server(&paths, options)?,
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Cli::command(), "quiver", &mut script);
                io::stdout().write_all(&script)?;
            }
            Command::Service { root } => {
                // SAFETY: this process has only parsed its arguments, so it has no open file and no other thread.
                #[allow(unsafe_code)]
                unsafe {
                    quiver_os::detach_process();
                }
                let endpoint = paths.get_endpoint();
                logging::log_to_service_file(&endpoint, self.debug);
                quiver_daemon::run_service(&endpoint, root.as_deref(), Box::new(paths.into_disk_config_loader()))?;
            }
        }
        Ok(ExitStatus::Success)
    }
}

/// Returns a parser for a path or glob that need not be UTF-8. Other bytes become the escapes that the tools accept.
fn create_path_parser() -> impl TypedValueParser<Value = String> {
    OsStringValueParser::new().map(|path| quiver_tree::format_path(path.as_encoded_bytes()).into_owned())
}

/// Creates the state and context of a tool call from the command line, which has full access and no timeout.
fn create_tool_context(paths: &UserPaths, indexing: &IndexingArgs) -> Result<(ToolState, CallContext)> {
    let (mut config, notices) = paths.load_config()?;
    for notice in notices {
        print_warning(notice);
    }
    // The user can interrupt a command.
    config.search.timeout_ms = std::num::NonZero::<u32>::MAX.into();
    let root = Root::new(Path::new("."))?;
    let call = CallContext {
        root,
        mode: AccessMode::FullAccess,
        session: String::new(),
        config: Arc::new(config),
        cancellation: CancellationToken::default(),
        host: Default::default(),
    };
    Ok((paths.create_tool_state((!indexing.no_index).then(|| paths.create_client())), call))
}

fn print_json(value: &impl Serialize) -> io::Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    serde_json::to_writer(&mut stdout, value)?;
    writeln!(stdout)?;
    stdout.flush()
}

pub fn print_warning(message: impl Display) {
    _ = writeln!(io::stderr(), "quiver: {message}");
}
