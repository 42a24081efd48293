//! Runs shell commands, and terminates the processes that they leave running.
//!
//! [`spawn_script`] runs a [`Script`] as a process group, and collects its output in an [`OutputLog`].
//! [`render_output`] turns that into text for a model. [`JobStore`] runs a script under a supervisor, which outlives
//! the caller. A [`Shell`] is found on the machine, or installed from its pinned [`ShellArchive`].

mod find;
mod install;
mod jobs;
mod log;
mod platform;
mod render;
mod run;
mod script;
mod secrets;

pub use find::Shell;
pub use install::{InstalledShells, ShellArchive};
pub use jobs::{Job, JobState, JobStore, is_job_entry, run_supervisor};
pub use log::OutputLog;
pub use platform::run_reaper;
pub use render::{RenderedOutput, render_continuation, render_output};
pub use run::{CommandOutcome, Process, RunningCommand, spawn_script};
pub use script::{Script, to_native_path};
pub use secrets::is_model_credential;
