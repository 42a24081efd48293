//! Chooses the shells, and installs a missing one.

use std::io::{self, Write};
use std::path::PathBuf;

use quiver_shell::Shell;

use crate::doctor::{self, Diagnostic, DiagnosticLevel};
use crate::{CallContext, Message, ToolError, ToolState, notes};

/// Returns the configured executable for `shell`, or else the system's, or else the one that quiver installed.
pub fn find_shell(shell: Shell, tool_state: &ToolState, call: &CallContext) -> Result<Option<PathBuf>, ToolError> {
    Ok(locate_shell(shell, tool_state, call)?)
}

/// Works like [`find_shell`], with a translatable error.
fn locate_shell(shell: Shell, tool_state: &ToolState, call: &CallContext) -> Result<Option<PathBuf>, Message> {
    let (Shell::Bash, Some(path)) = (shell, &call.config.ops.bash_path) else {
        return Ok(shell.find_executable(&get_install_directory(tool_state)));
    };
    if !path.is_absolute() || !path.is_file() {
        let text = format!("{} is not the absolute path of a program", path.display());
        return Err(Message::new("value:not-a-program", text)
            .with_path(path)
            .into_invalid_setting("ops.bashPath", None));
    }
    Ok(Some(path.clone()))
}

/// Works like [`find_shell`], but installs a missing shell if `[ops] autoInstall` is on.
pub fn require_shell(shell: Shell, tool_state: &ToolState, call: &CallContext) -> Result<Option<PathBuf>, ToolError> {
    if call.config.ops.auto_install {
        find_or_install_shell(shell, tool_state, call)
    } else {
        find_shell(shell, tool_state, call)
    }
}

/// Returns the executable for `shell`, and installs it if it is missing. Returns `None` if it is missing and this
/// platform has no pinned archive.
pub fn find_or_install_shell(
    shell: Shell,
    tool_state: &ToolState,
    call: &CallContext,
) -> Result<Option<PathBuf>, ToolError> {
    let found = find_shell(shell, tool_state, call)?;
    let (None, Some(archive)) = (&found, shell.get_archive()) else { return Ok(found) };
    let size = notes::format_size(archive.size_bytes);
    let report_progress = quiver_http::throttle_progress(|percent| {
        _ = writeln!(io::stderr(), "quiver: downloading {shell}, {percent}% of {size}")
    });
    let progress = |bytes, total| report_progress(bytes, Some(total));
    archive.install(&get_install_directory(tool_state), &progress, &call.cancellation).map(Some).map_err(|error| {
        ToolError::new(format_args!(
            "cannot install {shell}: {error}. Install it yourself, or run: {}",
            format_setup_command()
        ))
    })
}

/// Returns a message that says that `shell` is missing, and how to install it.
pub fn describe_missing_shell(shell: Shell) -> String {
    match shell {
        _ if shell.get_archive().is_some() => format!("no {shell} is installed. Run: {}", format_setup_command()),
        Shell::Bash => "no bash is installed. Install one, or set `[ops] bashPath`".into(),
        Shell::PowerShell => format!("no {shell} is installed. Only Windows needs it"),
    }
}

/// Returns the `doctor` diagnostic for `shell`.
pub(crate) fn check_shell(shell: Shell, tool_state: &ToolState, call: &CallContext) -> Diagnostic {
    let ops = &call.config.ops;
    let is_needed = shell == Shell::Bash && ops.enable_shell_tools && ops.publish_bash_tool;
    let missing_level = if is_needed { DiagnosticLevel::Problem } else { DiagnosticLevel::Off };
    let (level, message, remedy) = match locate_shell(shell, tool_state, call) {
        Ok(Some(path)) => (DiagnosticLevel::Ok, Message::new("shell:found", path.display()).with_path(&path), None),
        Ok(None) if shell.get_archive().is_none() => {
            let code = if shell == Shell::Bash { "shell:missing-bash" } else { "shell:windows-only" };
            (missing_level, Message::new(code, describe_missing_shell(shell)), None)
        }
        Ok(None) if ops.auto_install => (
            DiagnosticLevel::Off,
            Message::new("shell:installed-on-demand", "not installed; the first command that needs it downloads it"),
            Some(format_setup_command()),
        ),
        Ok(None) => (
            missing_level,
            Message::new("shell:auto-install-off", "not installed, and `[ops] autoInstall` is off"),
            Some(format_setup_command()),
        ),
        Err(error) => (missing_level, error, None),
    };
    Diagnostic { remedy, ..Diagnostic::new(shell.to_string(), level, message) }
}

fn get_install_directory(tool_state: &ToolState) -> PathBuf {
    tool_state.state_directory.join("shells")
}

fn format_setup_command() -> String {
    doctor::format_quiver_command("setup shells")
}
