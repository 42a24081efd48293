//! A bash command and its non-interactive environment.

use std::path::PathBuf;
use std::process::Command;

use serde::{Deserialize, Serialize};

const NONINTERACTIVE_ENVIRONMENT: [(&str, &str); 19] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("CLICOLOR", "0"),
    ("FORCE_COLOR", "0"),
    ("CARGO_TERM_COLOR", "never"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GH_PAGER", "cat"),
    ("MANPAGER", "cat"),
    ("EDITOR", "true"),
    ("VISUAL", "true"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("GCM_INTERACTIVE", "never"),
    ("GH_PROMPT_DISABLED", "1"),
    ("SSH_ASKPASS_REQUIRE", "never"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PYTHONUNBUFFERED", "1"),
    ("PYTHONIOENCODING", "utf-8"),
];

/// A command for bash. It is serialized for a supervisor that may be a newer executable, so the field names are fixed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    pub bash: PathBuf,
    pub command: String,
    pub workdir: PathBuf,
    /// The variables that the command must not see.
    pub secrets: Vec<String>,
}

impl Script {
    pub(crate) fn build_command(&self) -> Command {
        let mut command = Command::new(&self.bash);
        command.current_dir(&self.workdir).envs(NONINTERACTIVE_ENVIRONMENT).env_remove("CLICOLOR_FORCE");
        for name in &self.secrets {
            command.env_remove(name);
        }
        if cfg!(windows) {
            // MSYS splits a command line by rules of its own, which no quoting survives.
            command
                .env("QUIVER_SCRIPT", rewrite_nul_redirections(&self.command))
                .args(["-c", "eval \"$QUIVER_SCRIPT\""]);
        } else {
            command.args(["-c", "--", &self.command]);
        }
        command
    }
}

/// Rewrites cmd's `>nul` to `>/dev/null`. Git Bash would create a file of that name, which Windows can hardly delete.
fn rewrite_nul_redirections(command: &str) -> String {
    let redirection = regex::Regex::new(r#"(?s:'[^']*'|"(?:\\.|[^"\\])*")|(>[ \t]*)(?i:nul)($|[ \t\n;&|)])"#);
    let replace = |captures: &regex::Captures<'_>| match captures.get(1) {
        Some(operator) => format!("{}/dev/null{}", operator.as_str(), &captures[2]),
        None => captures[0].to_owned(),
    };
    // The body of a here-document is not shell syntax.
    let (head, here_document) = command
        .find("<<")
        .and_then(|offset| Some(command.split_at(offset + command[offset..].find('\n')?)))
        .unwrap_or((command, ""));
    redirection.expect("the pattern is valid").replace_all(head, replace).into_owned() + here_document
}

/// Converts a Git Bash path such as `/d/x` to `D:\x` on Windows. Returns any other `path` unchanged.
pub fn to_native_path(path: &str) -> String {
    match path.as_bytes() {
        [b'/', drive] | [b'/', drive, b'/', ..] if cfg!(windows) && drive.is_ascii_alphabetic() => {
            format!("{}:\\{}", drive.to_ascii_uppercase() as char, path.get(3..).unwrap_or("").replace('/', "\\"))
        }
        _ => path.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_redirection_to_nul_is_rewritten() {
        assert_eq!(rewrite_nul_redirections("a 2>nul; b > NUL"), "a 2>/dev/null; b > /dev/null");
        for command in ["echo 'a >nul b'", r#"echo "\" >nul ""#, "a >nul.txt", "cat <<E >x.cmd\na >nul\nE"] {
            assert_eq!(rewrite_nul_redirections(command), command);
        }
        assert_eq!(to_native_path("/d/x/y"), if cfg!(windows) { r"D:\x\y" } else { "/d/x/y" });
    }
}
