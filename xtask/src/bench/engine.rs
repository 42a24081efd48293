//! Runs the quiver binary under test, with its own `QUIVER_HOME` and service.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;
use tempfile::TempDir;

use super::mcp::McpClient;
use super::timing::{self, TimedOutput};

/// A quiver installation. Dropping it stops the service and deletes the index.
pub struct Engine {
    binary: PathBuf,
    root: PathBuf,
    home: TempDir,
    /// The process whose mount namespace the commands run in.
    namespace_pid: Option<u32>,
}

#[derive(Deserialize)]
pub struct ServiceStatus {
    pid: Option<u32>,
    pub workspaces: Vec<WorkspaceStatus>,
    pub disk: Option<DiskStatus>,
}

#[derive(Deserialize)]
pub struct DiskStatus {
    pub entries: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceStatus {
    pub text_bytes: u64,
    pub index_bytes: u64,
}

impl Engine {
    /// Creates an engine without an index of `root`.
    pub fn new(binary: &Path, root: &Path) -> Result<Engine> {
        Ok(Engine { binary: binary.to_owned(), root: root.to_owned(), home: tempfile::tempdir()?, namespace_pid: None })
    }

    /// Creates an engine with a complete index of `root`.
    pub fn create_indexed(binary: &Path, root: &Path) -> Result<Engine> {
        let engine = Engine::new(binary, root)?;
        engine.build_index()?;
        Ok(engine)
    }

    /// Builds the content index, verifies that grep uses it, and returns the build time in milliseconds.
    pub fn build_index(&self) -> Result<f64> {
        let elapsed_ms = self.run_cli(&["index"])?.elapsed_ms;
        let probe = self
            .start_mcp_client(&["--structured"])?
            .call_for_structured_content("grep", json!({"pattern": "is_the_index_in_use"}))?;
        ensure!(probe["source"] == "index", "grep does not use the index after `quiver index`: {probe}");
        Ok(elapsed_ms)
    }

    /// Restricts the disk index to `root`, and appends `extra_toml` to the `[find]` table.
    pub fn configure_disk_index(&self, root: &Path, extra_toml: &str) -> Result<()> {
        Ok(std::fs::write(
            self.home().join("config.toml"),
            format!("[find]\nroots = [{}]\n{extra_toml}\n", json!(root)),
        )?)
    }

    /// Calls [`Engine::configure_disk_index`], and then builds that index.
    pub fn build_disk_index(&self, root: &Path, extra_toml: &str) -> Result<()> {
        self.configure_disk_index(root, extra_toml)?;
        self.run_cli(&["index", "--disk"]).map(drop)
    }

    /// Stops the service and deletes its indexes.
    pub fn delete_indexes(&self) -> Result<()> {
        self.run_cli(&["stop"])?;
        Ok(xshell::Shell::new()?.remove_path(self.home().join("index"))?)
    }

    pub fn with_mount_namespace(mut self, pid: u32) -> Engine {
        self.namespace_pid = Some(pid);
        self
    }

    /// Makes later commands run in `root`, with the same service and cache.
    pub fn set_root(&mut self, root: &Path) {
        self.root = root.to_owned();
    }

    /// Stops the service and keeps any other from starting, by putting a file in place of the directory of its socket.
    pub fn disable_service(&self) -> Result<()> {
        self.run_cli(&["stop"])?;
        let run_directory = self.home().join("run");
        std::fs::remove_dir_all(&run_directory)?;
        Ok(std::fs::write(run_directory, "")?)
    }

    /// Returns an engine that has the settings and the stored index of this one, but cannot reach or start a service.
    #[cfg(target_os = "linux")]
    pub fn create_isolated(&self) -> Result<Engine> {
        let engine = Engine::new(&self.binary, &self.root)?;
        std::os::unix::fs::symlink(self.home().join("index"), engine.home().join("index"))?;
        std::fs::copy(self.home().join("config.toml"), engine.home().join("config.toml"))?;
        std::fs::write(engine.home().join("run"), "")?;
        Ok(engine)
    }

    /// Returns the total size of the stored index files in bytes.
    pub fn measure_index_bytes(&self) -> Result<u64> {
        let mut total_bytes = 0;
        for directory in self.home().join("index").read_dir()? {
            for file in directory?.path().read_dir()? {
                total_bytes += file?.metadata()?.len();
            }
        }
        Ok(total_bytes)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn home(&self) -> &Path {
        self.home.path()
    }

    pub fn run_cli(&self, arguments: &[&str]) -> Result<TimedOutput> {
        timing::time_command(self.create_command().args(arguments))
    }

    pub fn start_mcp_client(&self, flags: &[&str]) -> Result<McpClient> {
        McpClient::start(self.create_command().args(["mcp", "--root"]).arg(&self.root).args(flags))
    }

    pub fn get_status(&self) -> Result<ServiceStatus> {
        serde_json::from_str(&self.run_cli(&["status", "--json"])?.text).context("cannot read `quiver status --json`")
    }

    pub fn is_service_running(&self) -> Result<bool> {
        Ok(self.get_status()?.pid.is_some())
    }

    /// Returns the service's anonymous memory in bytes, which excludes the memory-mapped index. Linux only.
    pub fn get_anonymous_memory(&self) -> Result<u64> {
        read_process_memory(self.get_status()?.pid.context("no service is running")?, "RssAnon:")
    }

    /// Returns the CPU time that the service has used. Linux only.
    pub fn get_cpu_seconds(&self) -> Result<f64> {
        const TICKS_PER_SECOND: f64 = 100.0;
        let stat = self.read_service_proc_file("stat")?;
        let ticks = stat.split(' ').skip(13).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
        Ok(ticks / TICKS_PER_SECOND)
    }

    fn read_service_proc_file(&self, file: &str) -> Result<String> {
        let path = format!("/proc/{}/{file}", self.get_status()?.pid.context("no service is running")?);
        std::fs::read_to_string(&path).with_context(|| format!("cannot read {path}"))
    }

    pub fn create_command(&self) -> Command {
        let mut command = Command::new(self.namespace_pid.map_or(&*self.binary, |_| Path::new("nsenter")));
        if let Some(pid) = self.namespace_pid {
            command.args(["--mount", "--wd=.", "--target", &pid.to_string()]).arg(&self.binary);
        }
        command.current_dir(&self.root).env("QUIVER_HOME", self.home());
        command
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        if let Err(error) = self.run_cli(&["stop"]) {
            eprintln!("the service may still be running: {error:#}");
        }
    }
}

/// Returns `field` of `/proc/PID/status`, in bytes.
pub fn read_process_memory(pid: u32, field: &str) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status"))
        .with_context(|| format!("cannot read /proc/{pid}/status"))?;
    let kib = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(kib.with_context(|| format!("/proc/{pid}/status has no {field}"))?.trim().parse::<u64>()? * 1024)
}
