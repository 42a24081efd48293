//! Defines the `[search]`, `[find]` and `[ops]` tables and their defaults. `docs/config.md` describes each key.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use quiver_http::{Secret, serialize_as_null};
use quiver_text::Hint;
use quiver_tree::{Coverage, DiskIndexConfig};
use serde::{Deserialize, Serialize};

use crate::Message;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct SearchConfig {
    pub grep_max_matches: NonZero<usize>,
    pub grep_max_line_bytes: NonZero<usize>,
    pub grep_git_rank: bool,
    pub glob_max_results: NonZero<usize>,
    pub sample_over_cap_glob_results: bool,
    pub search_meta_max_bytes: NonZero<usize>,
    pub reply_max_bytes: NonZero<usize>,
    pub timeout_ms: NonZero<u64>,
    #[serde(serialize_with = "serialize_as_null")]
    pub github_api_url: Option<Secret>,
    legacy_encoding: Option<String>,
}

impl Default for SearchConfig {
    fn default() -> Self {
        SearchConfig {
            grep_max_matches: const { NonZero::new(50).unwrap() },
            grep_max_line_bytes: const { NonZero::new(2000).unwrap() },
            grep_git_rank: true,
            glob_max_results: const { NonZero::new(100).unwrap() },
            sample_over_cap_glob_results: false,
            search_meta_max_bytes: const { NonZero::new(64 << 10).unwrap() },
            reply_max_bytes: const { NonZero::new(32 << 10).unwrap() },
            timeout_ms: const { NonZero::new(30_000).unwrap() },
            github_api_url: None,
            legacy_encoding: None,
        }
    }
}

impl SearchConfig {
    /// Returns the decoder's hint that `legacyEncoding` sets, if it is set.
    pub fn get_encoding_hint(&self) -> Result<Option<Hint>, Message> {
        let Some(label) = &self.legacy_encoding else { return Ok(None) };
        let expected = "expected a WHATWG label such as gbk, shift_jis or windows-1251, or utf-8 for no preference";
        let problem = Message::new("value:unknown-encoding", expected);
        Hint::from_label(label).map(Some).ok_or_else(|| problem.into_invalid_setting("search.legacyEncoding", None))
    }
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct FindConfig {
    pub max_results: NonZero<usize>,
    pub timeout_ms: NonZero<u64>,
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) exclude: Vec<String>,
    max_watches: Option<usize>,
    pub(crate) backend: Backend,
    pub(crate) es_path: Option<PathBuf>,
    pub(crate) everything_path: Option<PathBuf>,
    pub(crate) install_dir: Option<PathBuf>,
    pub(crate) auto_start: bool,
    pub(crate) auto_install: bool,
    pub(crate) http_auto_enable: bool,
    pub(crate) http_port: Option<u16>,
    pub(crate) http_username: String,
    #[serde(serialize_with = "serialize_as_null")]
    pub(crate) http_password: Secret,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Backend {
    Auto,
    Index,
    Everything,
}

impl Default for FindConfig {
    fn default() -> Self {
        FindConfig {
            max_results: const { NonZero::new(100).unwrap() },
            timeout_ms: const { NonZero::new(8000).unwrap() },
            roots: Vec::new(),
            exclude: Vec::new(),
            max_watches: None,
            backend: Backend::Auto,
            es_path: None,
            everything_path: None,
            install_dir: None,
            auto_start: true,
            auto_install: true,
            http_auto_enable: false,
            http_port: None,
            http_username: String::new(),
            http_password: Secret::default(),
        }
    }
}

impl FindConfig {
    pub fn to_disk_index_config(&self) -> DiskIndexConfig {
        DiskIndexConfig { roots: self.roots.clone(), exclude: self.exclude.clone(), max_watches: self.max_watches }
    }

    /// Fails for a relative program path, which would let any open repository supply the program.
    pub(super) fn check_executable_paths(&self) -> Result<(), Message> {
        let paths =
            [("esPath", &self.es_path), ("everythingPath", &self.everything_path), ("installDir", &self.install_dir)];
        for (key, path) in paths {
            if let Some(path) = path
                && !path.has_root()
                && !path.to_str().is_some_and(quiver_everything::is_windows_path)
            {
                let problem = Message::new("value:relative-path", "it must be an absolute path");
                return Err(problem.into_invalid_setting(&format!("find.{key}"), None));
            }
        }
        Ok(())
    }

    /// Fails for a relative path in `roots` or an invalid glob in `exclude`.
    pub(super) fn check_coverage(&self) -> Result<(), Message> {
        if let Some(index) = self.roots.iter().position(|root| !root.is_absolute() && !root.starts_with("~")) {
            let text = format!("{} is not an absolute path", self.roots[index].display());
            return Err(Message::new("value:relative-path", text).into_invalid_setting("find.roots", Some(index)));
        }
        let compile_globs = |patterns: &[String]| {
            Coverage::new(&DiskIndexConfig { exclude: patterns.to_vec(), ..DiskIndexConfig::default() }, &[])
        };
        compile_globs(&self.exclude).map(drop).map_err(|error| {
            let index = self.exclude.chunks(1).position(|pattern| compile_globs(pattern).is_err());
            Message::new("value:invalid-glob", error).into_invalid_setting("find.exclude", index)
        })
    }

    /// Fails for an entry of `roots` that is not a directory, unless it is in `accepted_roots`.
    ///
    /// Loading the config does not check this, because a root may be on a drive that is not always mounted.
    pub fn check_roots_exist(&self, accepted_roots: &[PathBuf]) -> Result<(), Message> {
        let is_directory = |root: &Path| match (root.strip_prefix("~"), std::env::home_dir()) {
            (Ok(relative_path), Some(home)) => home.join(relative_path).is_dir(),
            _ => root.is_dir(),
        };
        for (index, root) in self.roots.iter().enumerate() {
            if !accepted_roots.contains(root) && !is_directory(root) {
                let text = format!("there is no directory {}", root.display());
                let problem = Message::new("value:missing-directory", text).with_path(root);
                return Err(problem.into_invalid_setting("find.roots", Some(index)));
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct OpsConfig {
    pub enable_shell_tools: bool,
    pub publish_bash_tool: bool,
    pub prompt_policy: bool,
    pub extra_guidance: String,
    pub tool_call_timeout_ms: NonZero<u64>,
    pub job_absence_ms: NonZero<u64>,
    shell_policy: ShellPolicy,
    denied_host_tools: Vec<String>,
    pub bash_path: Option<PathBuf>,
    pub auto_install: bool,
    // Only the plugin uses these two keys, before it starts this process. They are accepted and reported here.
    binary_path: Option<PathBuf>,
    required: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum ShellPolicy {
    Advise,
    DenyHostShell,
}

impl Default for OpsConfig {
    fn default() -> Self {
        OpsConfig {
            enable_shell_tools: true,
            publish_bash_tool: true,
            prompt_policy: true,
            extra_guidance: String::new(),
            tool_call_timeout_ms: const { NonZero::new(300_000).unwrap() },
            job_absence_ms: const { NonZero::new(3_600_000).unwrap() },
            shell_policy: ShellPolicy::Advise,
            denied_host_tools: ["pwsh", "bash", "pwsh_persistent"].map(str::to_owned).into(),
            bash_path: None,
            auto_install: true,
            binary_path: None,
            required: false,
        }
    }
}

impl OpsConfig {
    /// Returns the names of the host's own tools that the host should hide.
    pub fn get_denied_tools(&self) -> &[String] {
        if self.shell_policy == ShellPolicy::DenyHostShell { &self.denied_host_tools } else { &[] }
    }
}
