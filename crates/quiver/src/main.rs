//! The `quiver` binary: a command line and an MCP server over the catalogue of tools.
//!
//! [`cli::Cli`] holds the parsed arguments, and [`UserPaths`] locates this user's settings and files. Only this crate
//! depends on clap and MCP.

mod cli;
mod diagnostics;
mod dsh;
mod incidents;
mod logging;
mod mcp;
mod user_paths;

use std::io;
use std::process::ExitCode;

use crate::user_paths::UserPaths;

fn main() -> ExitCode {
    match cli::Cli::parse_or_exit().run() {
        Ok(cli::ExitStatus::Success) => ExitCode::SUCCESS,
        Ok(cli::ExitStatus::NoResults) => ExitCode::from(1),
        Ok(cli::ExitStatus::Code(status)) => ExitCode::from(status),
        // The reader closed the pipe early, as `head` does.
        Err(error)
            if error.downcast_ref().is_some_and(|error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            cli::print_warning(format_args!("{error:#}"));
            ExitCode::from(2)
        }
    }
}
