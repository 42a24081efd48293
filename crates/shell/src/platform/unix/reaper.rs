//! A helper process that terminates the running commands when the engine exits, even by SIGKILL.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, PipeWriter, Write};
use std::os::fd::AsFd;
use std::process::Command;
use std::{env, thread};

use parking_lot::Mutex;
use rustix::process::Pid;

use super::spawn::{Child, spawn_session};

/// Reads a line for each command that starts (`MARKER SESSION`) or ends (`MARKER`), and terminates the commands that are
/// still running at the end of its input. The program must call this when it is run as `PROGRAM reap`.
pub fn run_reaper() {
    let mut sessions: HashMap<String, Option<Pid>> = HashMap::new();
    for line in io::stdin().lines().map_while(Result::ok) {
        match line.split_once(' ') {
            Some((marker, session)) => {
                sessions.insert(marker.to_owned(), session.parse().ok().filter(|&id| id > 1).and_then(Pid::from_raw))
            }
            None => sessions.remove(&line),
        };
    }
    thread::scope(|scope| {
        for (marker, &session) in &sessions {
            scope.spawn(move || super::terminate_processes(session, Some(marker)));
        }
    });
}

/// Sends `line` to the reaper, and starts one first if none is running.
pub(super) fn notify_reaper(line: &str) {
    static REAPER: Mutex<Option<(Child, PipeWriter)>> = Mutex::new(None);
    let mut reaper = REAPER.lock();
    if reaper.as_mut().is_some_and(|(_, input)| input.write_all(line.as_bytes()).is_ok()) {
        return;
    }
    if let Some((mut exited, _)) = reaper.take() {
        _ = exited.wait();
    }
    *reaper = start_reaper().ok();
    if let Some((_, input)) = &mut *reaper {
        _ = input.write_all(line.as_bytes());
    }
}

/// Spawns the reaper, and returns it with the write end of its pipe. The reaper has its own session and no variables,
/// so it survives a command that this process is itself part of.
fn start_reaper() -> io::Result<(Child, PipeWriter)> {
    // An upgrade may have replaced the executable file.
    let program = if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { env::current_exe()? };
    let mut command = Command::new(program);
    command.arg("reap").current_dir("/");
    for (name, _) in env::vars_os() {
        command.env_remove(name);
    }
    let (reader, writer) = io::pipe()?;
    let null = File::options().write(true).open("/dev/null")?;
    let child = spawn_session(&command, "quiver".as_ref(), [reader.as_fd(), null.as_fd(), null.as_fd()])?;
    Ok((child, writer))
}
