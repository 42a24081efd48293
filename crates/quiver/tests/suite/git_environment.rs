//! Clients whose git environment differs from that of the service.

use std::path::Path;

use crate::repo::{CommandOutput, Repo, wait_until};

/// Searches with `variable` set to `value`, and returns the matching files and whether the service answered.
fn search_with_variable(repo: &Repo, variable: &str, value: &Path) -> (String, bool) {
    let mut result = None;
    wait_until(|| {
        let mut command = repo.create_quiver_command(&["grep", "--debug", "-l", "needle"]);
        let output = CommandOutput::from_command(command.env(variable, value));
        result = Some((output.stdout, output.stderr.contains("using the index")));
        !output.stderr.contains("Timeout")
    });
    result.unwrap()
}

#[test]
fn service_answers_unless_the_global_ignore_file_differs() {
    let repo = Repo::create_indexed(&[
        ("a", "needle\n"),
        ("b", "needle\n"),
        ("../home/.gitconfig", "[core]\n\texcludesFile = ~/ignore-a\n"),
        ("../home/ignore-a", "a\n"),
        ("../home/ignore-b", "b\n"),
        ("../unrelated", "[user]\n\tname = other\n"),
        ("../same", "[core]\nexcludesfile=\"~/ignore-a\"\n"),
        ("../different", "[core]\nexcludesfile = ~/ignore-b\n"),
    ]);
    let search = |variable, name: &str| search_with_variable(&repo, variable, &repo.base_directory.join(name));
    for variable in ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_NOSYSTEM", "XDG_CONFIG_HOME"] {
        for name in ["/dev/null", "missing", "unrelated", "same"] {
            assert_eq!(search(variable, name), ("b\n".into(), true), "{variable}={name}");
        }
    }
    assert_eq!(search("GIT_CONFIG_SYSTEM", "different"), ("b\n".into(), true));
    assert_eq!(search("GIT_CONFIG_GLOBAL", "different"), ("a\n".into(), false));
}

#[test]
fn service_answers_if_neither_default_ignore_file_exists() {
    let repo = Repo::create_indexed(&[("a", "needle\n"), ("b", "needle\n")]);
    let search = || search_with_variable(&repo, "XDG_CONFIG_HOME", &repo.base_directory.join("other"));
    assert_eq!(search(), ("a\nb\n".into(), true));
    repo.write_file("../other/git/ignore", "a\n");
    assert_eq!(search(), ("b\n".into(), false));
}
