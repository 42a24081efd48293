//! Clients that cannot reach the service, and services that are started in a sandbox.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;
use std::time::SystemTime;
use std::{fs, ptr};

use serde_json::json;

use crate::repo::{CommandOutput, Engine, Repo, wait_until};

/// Returns a quiver command in which the system call `number` fails with `EPERM`.
#[allow(unsafe_code)]
fn create_filtered_command(repo: &Repo, number: libc::c_long, arguments: &[&str]) -> Command {
    let instruction = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, 1, number as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        instruction(libc::BPF_RET | libc::BPF_K, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let install_filter = move || {
        let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
        rustix::thread::set_no_new_privs(true)?;
        // SAFETY: `program` points to `len` instructions, and both outlive the call.
        let result = unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, ptr::from_ref(&program)) };
        if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    };
    let mut command = repo.create_quiver_command(arguments);
    // SAFETY: `install_filter` makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(install_filter) };
    command
}

fn run_without_connect(repo: &Repo, arguments: &[&str]) -> CommandOutput {
    CommandOutput::from_command(&mut create_filtered_command(repo, libc::SYS_connect, arguments))
}

fn create_repo() -> Repo {
    let repo = Repo::new(&[("a.txt", "needle\n")]);
    repo.configure_find(&[&repo.root], "");
    repo
}

fn find_run_file(repo: &Repo, extension: &str) -> PathBuf {
    let mut paths = fs::read_dir(repo.base_directory.join("quiver/run")).unwrap().map(|entry| entry.unwrap().path());
    paths.find(|path| path.extension() == Some(extension.as_ref())).unwrap()
}

/// Requires that the searches of `run` succeed and spawn nothing, and that its other commands report `cause`.
#[track_caller]
fn assert_unreachable(run: impl Fn(&[&str]) -> CommandOutput, cause: &str) {
    for [command, pattern] in [["grep", "needle"], ["glob", "*.txt"], ["find", "a.txt"]] {
        let output = run(&[command, pattern, "--debug"]);
        assert!(output.stdout.contains("a.txt") && !output.stderr.contains("spawned"), "{output:?}");
    }
    for (command, exit_code) in [("status", 0), ("doctor", 1), ("index", 2)] {
        let output = run(&[command, "--debug"]);
        let text = output.stdout + &output.stderr;
        assert!(text.contains("unreachable") && text.contains(cause), "{command}: {text}");
        assert!(output.exit_code == exit_code && !text.contains("spawned"), "{command}: {text}");
    }
    let status = run(&["status", "--json"]).parse_json();
    assert!(status["pid"].is_null() && status["unreachable"].as_str().unwrap().contains(cause), "{status}");
}

#[test]
fn client_that_may_not_connect_starts_no_service() {
    let repo = create_repo();
    let mut engine = Engine::start(&mut create_filtered_command(&repo, libc::SYS_connect, &["mcp", "--structured"]));
    assert_eq!(engine.call_tool("grep", json!({ "pattern": "needle" })).get_match_locations(), ["a.txt:1"]);
    assert_eq!(engine.call_tool("everything_search", json!({ "query": "a.txt" })).structured_content["total"], 1);
    assert!(!repo.base_directory.join("quiver/run").exists());
    assert_unreachable(|arguments| run_without_connect(&repo, arguments), "not permitted");
    assert_eq!(run_without_connect(&repo, &["stop"]).stdout, "The service is not running.\n");
}

#[test]
fn client_that_may_not_connect_reports_a_running_service_as_unreachable() {
    let repo = create_repo();
    repo.build_index();
    assert_unreachable(|arguments| run_without_connect(&repo, arguments), "not permitted");
    let output = run_without_connect(&repo, &["stop"]);
    assert!(output.exit_code == 2 && output.stderr.contains("unreachable"), "{output:?}");
    assert_eq!(repo.get_status()["unreachable"], json!(null));
}

#[test]
fn service_whose_socket_is_hidden_is_unreachable() {
    let repo = create_repo();
    repo.build_index();
    fs::File::open(find_run_file(&repo, "lock")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
    // A sandbox hides a socket by mounting a file over it. The service exits only if nothing is at the path.
    let socket_path = find_run_file(&repo, "sock");
    let [saved_socket, replacement] = ["saved", "replacement"].map(|name| repo.base_directory.join(name));
    fs::hard_link(&socket_path, &saved_socket).unwrap();
    fs::write(&replacement, "").unwrap();
    fs::rename(replacement, &socket_path).unwrap();

    assert_unreachable(|arguments| repo.run_quiver(arguments), "hidden");
    let output = repo.run_quiver(&["stop"]);
    fs::rename(saved_socket, socket_path).unwrap();
    assert!(output.exit_code == 2 && output.stderr.contains("hidden"), "{output:?}");
}

#[test]
fn client_does_not_wait_for_a_service_that_may_not_listen() {
    let repo = create_repo();
    let output =
        CommandOutput::from_command(&mut create_filtered_command(&repo, libc::SYS_bind, &["index", "--debug"]));
    assert!(output.exit_code == 2 && output.stderr.contains("did not start"), "{output:?}");
    // A client that waits for the whole timeout spawns 20.
    assert!(output.stderr.matches("spawned").count() < 15, "{output:?}");
}

#[test]
fn client_outside_a_sandbox_replaces_a_service_inside_it_and_is_never_replaced() {
    if rustix::thread::no_new_privs().unwrap() {
        // The test harness would capture and hide the output of `eprintln!`.
        return writeln!(io::stderr(), "not tested: the test itself runs in a sandbox").unwrap();
    }
    let repo = Repo::new(&[("a", "needle\n"), ("b", "needle\n"), ("../sandbox/git/ignore", "a\n")]);
    let run_in_sandbox = |arguments: &[&str]| {
        let mut command = create_filtered_command(&repo, libc::SYS_ptrace, arguments);
        CommandOutput::from_command(command.env("XDG_CONFIG_HOME", repo.base_directory.join("sandbox")))
    };
    assert_eq!(run_in_sandbox(&["index"]).exit_code, 0);
    let sandboxed_pid = repo.get_status()["pid"].clone();
    wait_until(|| {
        let output = repo.run_quiver(&["grep", "--debug", "needle"]);
        assert_eq!(output.stdout, "a:1:needle\nb:1:needle\n");
        output.stderr.contains("using the index")
    });
    let pid = repo.get_status()["pid"].clone();
    assert_ne!(pid, sandboxed_pid);
    assert_eq!(run_in_sandbox(&["grep", "needle"]).stdout, "b:1:needle\n");
    assert_eq!(repo.get_status()["pid"], pid);
}

#[test]
fn client_in_another_pid_namespace_reaches_the_service() {
    let repo = create_repo();
    let run_in_namespace = |arguments: &[&str]| {
        repo.create_command("unshare").args(["--map-current-user", "--pid", "--fork"]).args(arguments).output()
    };
    if !run_in_namespace(&["true"]).is_ok_and(|output| output.status.success()) {
        return writeln!(io::stderr(), "not tested: a pid namespace needs unshare and user namespaces").unwrap();
    }
    repo.build_index();
    let output = run_in_namespace(&[env!("CARGO_BIN_EXE_quiver"), "status"]).unwrap();
    assert!(output.stdout.starts_with(b"The service is running"), "{output:?}");
}
