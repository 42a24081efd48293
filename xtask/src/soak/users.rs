//! Verifies that two unprivileged users cannot access each other's services.
//!
//! The first user has an unassigned uid, so its fallback directory for long socket paths belongs to the soak test too.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use super::faults;
use crate::bench::timing;

const NOBODY_UID: u32 = 65534;
const UNASSIGNED_UID_BASE: u32 = 2_000_000_000;

pub fn verify_user_isolation(binary: &Path, directory: &Path) -> Result<()> {
    let first = User {
        uid: UNASSIGNED_UID_BASE + std::process::id(),
        binary,
        home: directory.join("first"),
        root: directory.join("tree"),
    };
    let second = User { uid: NOBODY_UID, home: directory.join("second"), root: directory.join("other"), ..first };
    // The home directories are world-writable, like a QUIVER_HOME that two users share.
    let long_path_user = User { home: directory.join("long".repeat(30)), ..first.clone() };
    for path in [directory, &first.home, &second.home, &long_path_user.home, &first.root, &second.root] {
        fs::create_dir(path)?;
        set_mode(path, 0o1777)?;
    }
    fs::write(first.root.join("a"), "needle\n")?;
    set_mode(&first.root.join("a"), 0o644)?;
    if chown(&second.root, Some(first.uid), None).is_err() || second.run_quiver(&["--version"]).is_err() {
        println!("SKIPPED: the second user, which takes root and a temporary directory that other users can reach");
        return Ok(());
    }
    let fallback_directory = PathBuf::from(format!("/tmp/quiver-{}", first.uid));
    ensure!(
        fallback_directory.symlink_metadata().is_err(),
        "{} exists, and is not this soak's",
        fallback_directory.display()
    );

    let run_checks = || {
        second.build_index()?;
        for (first, socket_directory) in [(&first, &first.home.join("run")), (&long_path_user, &fallback_directory)] {
            first.build_index()?;
            let socket = find_socket(socket_directory)?;
            verify_access_denied(first, &second, &socket).context("the second user gained access")?;
            first.run_quiver(&["stop"])?;
            verify_foreign_socket_rejected(first, &second, &socket).context("another user's socket was trusted")?;
        }
        verify_foreign_index_rejected(&first, &second).context("another user's index directory was trusted")
    };
    let result = run_checks();
    for user in [&first, &long_path_user, &second] {
        _ = user.run_quiver(&["stop"]);
    }
    _ = fs::remove_dir_all(fallback_directory);
    result.inspect(|()| println!("second user: cannot connect or read, and its files are not trusted"))
}

fn verify_access_denied(first: &User<'_>, second: &User<'_>, socket: &Path) -> Result<()> {
    let service_pid = first.get_status()?["pid"].take();
    let second_in_first_home = User { home: first.home.clone(), ..second.clone() };
    for (file, _) in
        ["index", "run"].into_iter().flat_map(|directory| faults::list_files_with_sizes(&first.home.join(directory)))
    {
        let read = second_in_first_home.run_quiver(&["read", &file.to_string_lossy()])?;
        let output_text = String::from_utf8_lossy(&[read.stdout, read.stderr].concat()).to_lowercase();
        ensure!(
            !read.status.success() && output_text.contains("permission denied"),
            "reading {}: {output_text}",
            file.display()
        );
    }
    ensure!(second_in_first_home.get_status()?["pid"].is_null(), "the second user sees the first user's service");

    // Access must fail even if the socket is world-accessible and the second user's socket path is a symlink to it.
    let second_socket = find_socket(&second.home.join("run"))?;
    let backup_path = second_socket.with_extension("aside");
    set_mode(socket, 0o777)?;
    set_mode(socket.parent().context("a socket is in a directory")?, 0o755)?;
    fs::rename(&second_socket, &backup_path)?;
    second.run_program("ln", &[Path::new("-s"), socket, &second_socket])?;
    let reported_pid = second.get_status()?["pid"].take();
    fs::rename(&backup_path, &second_socket)?;
    ensure!(reported_pid != service_pid, "the second user reaches the first user's service through a link");

    second_in_first_home.run_quiver(&["stop"])?;
    ensure!(
        !service_pid.is_null() && first.get_status()?["pid"] == service_pid,
        "the second user stopped the first user's service"
    );
    Ok(())
}

/// Links `socket` to the second user's running service, and verifies that the first user does not connect to it.
fn verify_foreign_socket_rejected(first: &User<'_>, second: &User<'_>, socket: &Path) -> Result<()> {
    let directory = socket.parent().context("a socket is in a directory")?;
    let second_socket = find_socket(&second.home.join("run"))?;
    fs::remove_dir_all(directory)?;
    second.run_program("mkdir", &[Path::new("-m777"), directory])?;
    second.run_program("ln", &[Path::new("-s"), &second_socket, socket])?;
    set_mode(&second_socket, 0o777)?;
    set_mode(&second.home.join("run"), 0o755)?;

    // The source of this search says nothing, since the first user still has a stored index.
    first.run_grep()?;
    let status = first.get_status()?;
    ensure!(status["pid"].is_null() && status["unreachable"].is_string(), "the first user's status is {status}");
    let workspaces = second.get_status()?["workspaces"].to_string();
    ensure!(!workspaces.contains(&*first.root.to_string_lossy()), "the second's service was asked: {workspaces}");
    first.verify_indexing_refused()?;
    let created_files = faults::list_files_with_sizes(directory);
    ensure!(created_files.is_empty(), "the first user made {created_files:?}");
    Ok(fs::remove_dir_all(directory)?)
}

/// Verifies that the first user rejects an index directory of the second, whose segments could hide matches.
fn verify_foreign_index_rejected(first: &User<'_>, second: &User<'_>) -> Result<()> {
    let directory = first.home.join("index");
    fs::remove_dir_all(&directory)?;
    second.run_program("mkdir", &[Path::new("-m777"), &directory])?;
    first.verify_indexing_refused()?;
    first.run_grep()?;
    ensure!(
        fs::read_dir(&directory)?.count() == 0 && directory.metadata()?.uid() == second.uid,
        "the first user used the second user's index directory"
    );
    Ok(())
}

#[derive(Clone)]
struct User<'a> {
    uid: u32,
    binary: &'a Path,
    home: PathBuf,
    root: PathBuf,
}

impl User<'_> {
    fn build_index(&self) -> Result<()> {
        timing::time_command(self.create_command(self.binary).arg("index")).map(drop)
    }

    fn verify_indexing_refused(&self) -> Result<()> {
        let output_text = String::from_utf8(self.run_quiver(&["index"])?.stderr)?;
        ensure!(
            output_text.contains("belongs to another user"),
            "`quiver index` does not name the cause: {output_text:?}"
        );
        Ok(())
    }

    fn run_grep(&self) -> Result<Value> {
        let value = self.run_quiver_json(&["grep", "--json", "needle"])?;
        ensure!(value["total"] == 1, "wrong result: {value}");
        Ok(value)
    }

    fn get_status(&self) -> Result<Value> {
        self.run_quiver_json(&["status", "--json"])
    }

    fn run_quiver_json(&self, arguments: &[&str]) -> Result<Value> {
        Ok(serde_json::from_str(&timing::time_command(self.create_command(self.binary).args(arguments))?.text)?)
    }

    fn run_quiver(&self, arguments: &[&str]) -> Result<Output> {
        Ok(self.create_command(self.binary).args(arguments).output()?)
    }

    fn run_program(&self, program: &str, arguments: &[&Path]) -> Result<()> {
        let status = self.create_command(Path::new(program)).args(arguments).status()?;
        ensure!(status.success(), "{program} {arguments:?} ended with {status}");
        Ok(())
    }

    fn create_command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.uid(self.uid).gid(self.uid).current_dir(&self.root).env_clear().env("PATH", "/usr/bin:/bin");
        command.env("HOME", &self.home).env("QUIVER_HOME", &self.home);
        command
    }
}

fn find_socket(directory: &Path) -> Result<PathBuf> {
    let mut paths = fs::read_dir(directory)?.flatten().map(|entry| entry.path());
    paths.find(|path| path.extension() == Some("sock".as_ref())).with_context(|| format!("no socket in {directory:?}"))
}

fn set_mode(path: &Path, mode: u32) -> Result<()> {
    Ok(fs::set_permissions(path, Permissions::from_mode(mode))?)
}
