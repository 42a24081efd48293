//! `quiver setup` and `quiver uninstall`.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use clap::{Args, Subcommand};
use quiver_os::{EXECUTABLE_COPY_DIRECTORY, Inventory};
use quiver_shell::{InstalledShells, Shell};
use quiver_tools::doctor::quote_shell_word;
use quiver_tools::notes::format_size;
use quiver_tools::shells;
use serde_json::json;

use super::{IndexingArgs, create_tool_context};
use crate::UserPaths;

#[derive(Subcommand)]
pub enum SetupCommand {
    /// Print the command that registers quiver with Claude Code
    Claude,
    /// Print the command that registers quiver with Codex
    Codex,
    /// Print the entry for a project's .cursor/mcp.json
    Cursor,
    /// On Windows, download Git Bash and PowerShell 7 if they are missing
    Shells,
}

#[derive(Args)]
pub struct UninstallArgs {
    /// Delete the data without asking
    #[arg(short, long)]
    yes: bool,
}

impl SetupCommand {
    pub fn run(self, paths: &UserPaths) -> Result<()> {
        let program = std::env::current_exe()?.to_string_lossy().into_owned();
        // PowerShell drops a bare `--` from the arguments of a script, and npm installs both programs as scripts.
        let separator = if cfg!(windows) { "'--'" } else { "--" };
        let text = match self {
            SetupCommand::Shells => return install_shells(paths),
            SetupCommand::Claude => {
                format!("claude mcp add --scope user quiver {separator} {} mcp", quote_shell_word(&program))
            }
            SetupCommand::Codex => format!("codex mcp add quiver {separator} {} mcp", quote_shell_word(&program)),
            SetupCommand::Cursor => {
                let arguments = ["mcp", "--root", "${workspaceFolder}"];
                let server = json!({ "type": "stdio", "command": program, "args": arguments });
                format!("{:#}", json!({ "mcpServers": { "quiver": server } }))
            }
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }
}

/// Installs each missing shell. The failure of one does not prevent the installation of the other.
fn install_shells(paths: &UserPaths) -> Result<()> {
    let (tool_state, call) = create_tool_context(paths, &IndexingArgs { no_index: true })?;
    let install_shell = |shell| {
        let line = match shells::find_or_install_shell(shell, &tool_state, &call)? {
            Some(path) => format!("{shell}: {}", path.display()),
            None if shell == Shell::Bash => bail!(shells::describe_missing_shell(shell)),
            None => shells::describe_missing_shell(shell),
        };
        Ok(writeln!(io::stdout(), "{line}")?)
    };
    Shell::ALL.map(install_shell).into_iter().collect()
}

impl UninstallArgs {
    pub fn run(self, paths: &UserPaths) -> Result<()> {
        super::service::stop_services_and_jobs(paths)?;
        let locations = scan_data_locations(paths);
        let mut stdout = io::stdout().lock();
        let mut has_data = false;
        for (path, inventory) in locations.iter().filter(|(_, inventory)| !inventory.owned.is_empty()) {
            let byte_count = inventory.owned.iter().map(|entry| entry.byte_count).sum();
            writeln!(stdout, "{:>12}  {}", format_size(byte_count), path.display())?;
            has_data = true;
        }
        if has_data && !self.yes && !confirm_deletion()? {
            return Ok(writeln!(stdout, "Nothing was deleted. To delete these without being asked, add --yes.")?);
        }
        for (path, inventory) in &locations {
            for entry in &inventory.owned {
                entry.delete()?;
            }
            // Each of these succeeds only on an empty directory.
            for directory in path.ancestors().take(2).filter(|directory| !directory.is_symlink()) {
                _ = fs::remove_dir(directory);
            }
        }

        let mut kept_paths: Vec<&PathBuf> = locations.values().flat_map(|inventory| &inventory.foreign).collect();
        kept_paths.sort();
        if kept_paths.is_empty() {
            write!(stdout, "quiver has no data left. ")?;
        } else {
            writeln!(stdout, "These were kept, because nothing proves that quiver created them:")?;
            for path in kept_paths {
                writeln!(stdout, "  {}", path.display())?;
            }
        }
        let command = "cargo uninstall quiver, or dsh plugin --profile PROFILE remove dsh-quiver";
        Ok(writeln!(stdout, "To remove the program, run {command}.")?)
    }
}

/// Divides the contents of each path that quiver writes to, since `QUIVER_HOME` may also hold a user's files.
fn scan_data_locations(paths: &UserPaths) -> BTreeMap<PathBuf, Inventory> {
    let shells = InstalledShells::read(&paths.state_directory.join("shells"));
    let mut locations = BTreeMap::from([(paths.config_path.clone(), scan_config_file(paths))]);
    let mut scan = |directory: PathBuf, is_owned: &dyn Fn(&Path) -> bool| {
        let inventory = Inventory::scan(&directory, is_owned);
        locations.insert(directory, inventory);
    };
    scan(paths.cache_directory.join("index"), &quiver_protocol::is_index_entry);
    scan(paths.cache_directory.join("run"), &quiver_protocol::is_run_file);
    scan(paths.cache_directory.join(EXECUTABLE_COPY_DIRECTORY), &quiver_os::is_executable_copy);
    scan(paths.state_directory.join(EXECUTABLE_COPY_DIRECTORY), &quiver_os::is_executable_copy);
    scan(paths.state_directory.join("saved"), &quiver_tools::is_saved_file);
    scan(paths.state_directory.join("undo"), &quiver_files::is_journal_file);
    scan(paths.state_directory.join("conflicts"), &quiver_tools::is_conflict_state_file);
    scan(paths.state_directory.join("jobs"), &quiver_shell::is_job_entry);
    scan(paths.state_directory.join("shells"), &|path| shells.contains(path));
    scan(paths.state_directory.join("everything"), &quiver_everything::is_installed_file);
    locations
}

/// Returns an inventory of the configuration file alone. `config.toml` is a common name, so the file counts as quiver's
/// only if it is a valid configuration.
fn scan_config_file(paths: &UserPaths) -> Inventory {
    let directory = paths.config_path.parent().unwrap_or(&paths.config_path);
    let mut inventory = Inventory::scan(directory, |path| path == paths.config_path && paths.load_config().is_ok());
    inventory.foreign.retain(|path| *path == paths.config_path);
    inventory
}

fn confirm_deletion() -> io::Result<bool> {
    let mut answer = String::new();
    write!(io::stderr(), "Delete quiver's files in these, including undo records and job logs? [y/N] ")?;
    io::stdin().read_line(&mut answer)?;
    if !io::stdin().is_terminal() {
        writeln!(io::stderr())?;
    }
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}
