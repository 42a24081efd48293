//! Resolves the `[instructions]` table, whose unset keys inherit from the instruction-scan plugin's settings file.

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::{Deserialize, Serialize};

const DEFAULT_GLOBAL_DIRECTORY: &str = "~/.dsh";
const INHERITED_SETTINGS_FILE: &str = "dsh-instruction-scan.json";
const MAX_INHERITED_BYTES: u64 = 1 << 20;

/// The settings as the user wrote them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Settings {
    scan_cwd: Option<bool>,
    scan_project: Option<bool>,
    scan_parents: Option<bool>,
    scan_global: Option<bool>,
    instruction_file_candidates: Option<Vec<String>>,
    local_instruction_file_candidates: Option<Vec<String>>,
    project_root_markers: Option<Vec<String>>,
    #[serde(rename = "dshHome")]
    global_directory: Option<PathBuf>,
    max_bytes: Option<usize>,
    max_source_bytes: Option<u64>,
}

/// The settings with inherited values and defaults applied.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ResolvedSettings {
    pub(crate) scan_cwd: bool,
    pub(crate) scan_project: bool,
    pub(crate) scan_parents: bool,
    pub(crate) scan_global: bool,
    pub(crate) instruction_file_candidates: Vec<String>,
    pub(crate) local_instruction_file_candidates: Vec<String>,
    pub(crate) project_root_markers: Vec<String>,
    #[serde(rename = "dshHome")]
    pub global_directory: PathBuf,
    pub max_bytes: usize,
    pub(crate) max_source_bytes: u64,
}

/// An invalid value in the `[instructions]` table.
#[derive(Debug, thiserror::Error)]
pub enum InvalidSetting {
    #[error("`scanProject` and `scanParents` exclude each other. Set one of them to true")]
    ConflictingScans,
    #[error("each entry must be a file name without a directory")]
    InvalidFileName { key: &'static str, entry_index: usize },
}

impl InvalidSetting {
    /// Returns the key that has the invalid value.
    pub fn get_key(&self) -> &'static str {
        match self {
            InvalidSetting::ConflictingScans => "scanParents",
            InvalidSetting::InvalidFileName { key, .. } => key,
        }
    }
}

/// An error in the settings file of the instruction-scan plugin.
#[derive(Debug, thiserror::Error)]
pub enum InheritedSettingsError {
    #[error("{path} is over the limit of {} MiB. Fix or delete it", MAX_INHERITED_BYTES >> 20)]
    TooLarge { path: PathBuf },
    #[error("{path} is invalid: {error}")]
    InvalidJson { path: PathBuf, error: serde_json::Error },
    #[error("{path} sets both `scanProject` and `scanParents`, which exclude each other")]
    ConflictingScans { path: PathBuf },
}

impl Settings {
    /// Validates these settings, into which the table `last_layer` has just been merged. If that table enables
    /// `scanProject` or `scanParents`, the other one is disabled.
    pub fn normalize_and_validate(&mut self, last_layer: &serde_json::Value) -> Result<(), InvalidSetting> {
        match ["scanProject", "scanParents"].map(|key| last_layer[key] == true) {
            [true, true] => return Err(InvalidSetting::ConflictingScans),
            [true, false] => self.scan_parents = Some(false),
            [false, true] => self.scan_project = Some(false),
            [false, false] => {}
        }
        let lists = [
            ("instructionFileCandidates", &self.instruction_file_candidates),
            ("localInstructionFileCandidates", &self.local_instruction_file_candidates),
            ("projectRootMarkers", &self.project_root_markers),
        ];
        for (key, names) in lists {
            if let Some(entry_index) = names.iter().flatten().position(|name| !is_file_name(name)) {
                return Err(InvalidSetting::InvalidFileName { key, entry_index });
            }
        }
        Ok(())
    }

    /// Fills each unset key from the inherited settings file, or else with its default.
    ///
    /// The directory of that file is the first of `dshHome`, `host_directory`, `$DSH_HOME` and `~/.dsh` that is set.
    pub fn resolve(&self, host_directory: Option<&Path>) -> Result<ResolvedSettings, InheritedSettingsError> {
        let environment_directory = env::var_os("DSH_HOME").filter(|value| !value.is_empty()).map(PathBuf::from);
        let directory = self.global_directory.as_deref().or(host_directory).or(environment_directory.as_deref());
        let mut global_directory = expand_home_path(directory.unwrap_or(Path::new(DEFAULT_GLOBAL_DIRECTORY)));
        let inherited_path = global_directory.join(INHERITED_SETTINGS_FILE);
        let inherited = read_inherited_settings(&inherited_path)?;

        let scan_project = self.scan_project.or(inherited.scan_project).unwrap_or(false);
        let scan_parents = self.scan_parents.or(inherited.scan_parents).unwrap_or(!scan_project);
        if scan_project && scan_parents {
            return Err(InheritedSettingsError::ConflictingScans { path: inherited_path });
        }
        // instruction-scan wrote the default into its file even when DSH used another directory.
        if self.global_directory.is_none()
            && let Some(directory) = &inherited.global_directory
            && directory != Path::new(DEFAULT_GLOBAL_DIRECTORY)
        {
            global_directory = expand_home_path(directory);
        }
        Ok(ResolvedSettings {
            scan_cwd: self.scan_cwd.or(inherited.scan_cwd).unwrap_or(true),
            scan_project,
            scan_parents,
            scan_global: self.scan_global.or(inherited.scan_global).unwrap_or(true),
            instruction_file_candidates: resolve_file_names(
                self.instruction_file_candidates.clone().or(inherited.instruction_file_candidates),
                &["AGENTS.md", "CLAUDE.md"],
            ),
            local_instruction_file_candidates: resolve_file_names(
                self.local_instruction_file_candidates.clone().or(inherited.local_instruction_file_candidates),
                &["AGENTS.local.md", "CLAUDE.local.md"],
            ),
            project_root_markers: resolve_file_names(
                self.project_root_markers.clone().or(inherited.project_root_markers),
                &[".git"],
            ),
            global_directory,
            max_bytes: self.max_bytes.or(inherited.max_bytes).unwrap_or(64 << 10),
            max_source_bytes: self.max_source_bytes.or(inherited.max_source_bytes).unwrap_or(1 << 20),
        })
    }
}

/// Parses the settings file at `path`. A missing or unreadable file sets no key.
fn read_inherited_settings(path: &Path) -> Result<Settings, InheritedSettingsError> {
    let Some(metadata) = path.metadata().ok().filter(fs::Metadata::is_file) else { return Ok(Settings::default()) };
    if metadata.len() > MAX_INHERITED_BYTES {
        return Err(InheritedSettingsError::TooLarge { path: path.to_owned() });
    }
    let Ok(bytes) = fs::read(path) else { return Ok(Settings::default()) };
    serde_json::from_str(&quiver_text::decode_bytes(&bytes))
        .map_err(|error| InheritedSettingsError::InvalidJson { path: path.to_owned(), error })
}

/// Returns the valid file names in `names`, or `default_names` if `names` is unset.
fn resolve_file_names(names: Option<Vec<String>>, default_names: &[&str]) -> Vec<String> {
    match names {
        Some(names) => names.into_iter().filter(|name| is_file_name(name)).collect(),
        None => default_names.iter().map(|&name| name.to_owned()).collect(),
    }
}

fn is_file_name(name: &str) -> bool {
    !["", ".", ".."].contains(&name.trim()) && !name.contains(['/', '\\', '\0'])
}

/// Expands `~` in `path`. Any other relative path also starts at the home directory, and never in a workspace.
fn expand_home_path(path: &Path) -> PathBuf {
    env::home_dir().unwrap_or_default().join(path.strip_prefix("~").unwrap_or(path))
}
