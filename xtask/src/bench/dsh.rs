//! The real DSH, driven by the scripted model of `e2e/drive.mjs`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use xshell::{Shell, cmd};

use super::engine::Engine;
use super::timing::TimedOutput;
use crate::{package, programs};

const DSH: &str = "node_modules/.bin/dsh";

/// A DSH installation with its own home directory, whose working directory is `root`.
pub struct Dsh<'a> {
    sh: &'a Shell,
    root: &'a Path,
    /// The plugin's engine. It is dropped before `home`, which holds its binary.
    engine: Option<Engine>,
    home: TempDir,
    mode: &'static str,
}

#[derive(Deserialize)]
struct DriverReport {
    ok: bool,
    results: Vec<ToolCallResult>,
    messages: Vec<Value>,
    stderr: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ToolCallResult {
    content: Option<String>,
    latency_ms: f64,
}

impl<'a> Dsh<'a> {
    pub fn create_stock(sh: &'a Shell, root: &'a Path) -> Result<Dsh<'a>> {
        programs::install_node_packages(sh)?;
        Ok(Dsh { sh, root, engine: None, home: tempfile::tempdir()?, mode: "workspace-write" })
    }

    /// Installs the packed plugin, and indexes `root` with the plugin's copy of `binary`.
    pub fn with_plugin(sh: &'a Shell, root: &'a Path, binary: &Path) -> Result<Dsh<'a>> {
        let home = tempfile::tempdir()?;
        let tarball = package::pack_plugin(sh, binary, home.path())?;
        let dsh = sh.current_dir().join(DSH);
        cmd!(sh, "{dsh} plugin --profile headless add --offline {tarball}")
            .env("DSH_HOME", home.path())
            .env("DSH_TELEMETRY_DISABLED", "1")
            .run()?;
        let plugin = home.path().join("profiles/headless/node_modules/dsh-quiver");
        let installed_binary = plugin.join(package::get_bundled_binary_path(sh)?);
        Ok(Dsh {
            sh,
            root,
            engine: Some(Engine::create_indexed(&installed_binary, root)?),
            home,
            mode: "workspace-write",
        })
    }

    pub fn get_engine(&self) -> Result<&Engine> {
        self.engine.as_ref().context("stock DSH has no engine")
    }

    pub fn with_full_access(self) -> Self {
        Dsh { mode: "danger-full-access", ..self }
    }

    /// Runs `steps` and returns the reply to each call. A step is a `{name, arguments}` call or an array of calls.
    ///
    /// Each time runs from the model's reply to its next request, so it includes DSH's overhead for the step, and all
    /// calls of one step have the same time.
    pub fn call_tools(&self, steps: &[Value]) -> Result<Vec<TimedOutput>> {
        Ok(self.run_conversation(steps)?.0)
    }

    /// Returns the same replies as [`Dsh::call_tools`], and the text of each message in the last request.
    pub fn run_conversation(&self, steps: &[Value]) -> Result<(Vec<TimedOutput>, Vec<String>)> {
        let root = self.root;
        let home = self.home.path();
        let script = serde_json::to_string(steps)?;
        let call_count: usize = steps.iter().map(|step| step.as_array().map_or(1, Vec::len)).sum();
        let json = cmd!(self.sh, "node e2e/drive.mjs --dsh {DSH} --home {home} --cwd {root} --timeout 300 {script}")
            .args(["--mode", self.mode])
            .envs(self.engine.as_ref().map(|engine| ("QUIVER_HOME", engine.home())))
            .ignore_status()
            .read()?;
        let report: DriverReport = serde_json::from_str(&json).context("cannot read the DSH driver's report")?;
        ensure!(report.ok && report.results.len() == call_count, "DSH did not finish its script: {}", report.stderr);
        let to_timed_output =
            |call: ToolCallResult| TimedOutput { elapsed_ms: call.latency_ms, text: call.content.unwrap_or_default() };
        let texts = report.messages.iter().filter_map(|message| message["content"].as_str()).map(str::to_owned);
        Ok((report.results.into_iter().map(to_timed_output).collect(), texts.collect()))
    }
}
