//! The `instructions` tool.

use std::path::{Path, PathBuf};

pub use quiver_instructions::ReportedFile;
use quiver_instructions::{InstructionFile, ResolvedSettings};
use quiver_search::Root;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::error::convert_search_error;
use crate::{CallContext, Message, Tool, ToolError, ToolReply, ToolState};

#[derive(Deserialize, JsonSchema)]
pub struct InstructionsTool {
    /// Directory
    pub path: Option<String>,
}

#[derive(Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct InstructionsOutput {
    pub files: Vec<LoadedInstructionFile>,
    #[serde(rename = "leftOut", skip_serializing_if = "Vec::is_empty")]
    pub skipped_files: Vec<SkippedInstructionFile>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LoadedInstructionFile {
    absolute_path: String,
    pub display_path: String,
    pub source: &'static str,
    pub rank: usize,
    pub bytes: u64,
    content: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SkippedInstructionFile {
    absolute_path: String,
    pub display_path: String,
    pub reason: String,
    /// This is `reason` in its translatable form.
    #[serde(skip)]
    pub reason_message: Message,
}

impl Tool for InstructionsTool {
    const NAME: &str = "instructions";
    const DESCRIPTION: &str = "Get the AGENTS.md and CLAUDE.md files that apply in a directory.";

    type Output = InstructionsOutput;

    fn run(self, _: &ToolState, call: &CallContext) -> Result<ToolReply<InstructionsOutput>, ToolError> {
        self.run_with_output_limit(call.config.search.reply_max_bytes.get(), call)
    }
}

impl InstructionsTool {
    /// Lists the instruction files for `path`, within the smaller of `max_bytes` and `[instructions] maxBytes`.
    pub fn run_with_output_limit(
        &self,
        max_bytes: usize,
        call: &CallContext,
    ) -> Result<ToolReply<InstructionsOutput>, ToolError> {
        let settings = resolve_settings(call)?;
        let max_bytes = max_bytes.min(settings.max_bytes);
        let mut path = call.root.to_absolute_path(Path::new(self.path.as_deref().unwrap_or_default()));
        if path.is_file() {
            path.pop();
        }
        let directory = Root::new(&path).map_err(|error| convert_search_error(error, call))?;
        let files = quiver_instructions::discover_files(directory.path(), &[], &settings);
        let message = quiver_instructions::build_message(files.clone(), &[], max_bytes);
        let text = if message.text.is_empty() { "No instruction files apply there".into() } else { message.text };
        Ok(ToolReply::new(InstructionsOutput::from_files(files, max_bytes), text))
    }
}

impl InstructionsOutput {
    fn from_files(mut files: Vec<InstructionFile>, max_bytes: usize) -> InstructionsOutput {
        let mut output = InstructionsOutput::default();
        for note in quiver_instructions::truncate_to_budget(&mut files, max_bytes) {
            output.notes.push(format!("{}: {}", note.display_path, note.text));
        }
        for InstructionFile { path, display_path, layer, distance, size_bytes, content } in files {
            let absolute_path = path.to_string_lossy().into_owned();
            match content {
                Ok(content) => output.files.push(LoadedInstructionFile {
                    absolute_path,
                    display_path,
                    source: layer.as_str(),
                    rank: distance,
                    bytes: size_bytes,
                    content,
                }),
                Err(reason) => output.skipped_files.push(SkippedInstructionFile {
                    absolute_path,
                    display_path,
                    reason: reason.to_string(),
                    reason_message: Message::from(&reason),
                }),
            }
        }
        output
    }
}

/// Returns the `[instructions]` settings for `call`, with their defaults and inherited values applied.
pub fn resolve_settings(call: &CallContext) -> Result<ResolvedSettings, Message> {
    call.config.instructions.resolve(call.host.global_instructions_directory.as_deref()).map_err(Message::from)
}

/// Returns the message that updates a model which has received `reported_files` and has read or changed
/// `touched_paths`. The reply's value lists the files that the message reports.
pub fn build_update(
    reported_files: &[ReportedFile],
    touched_paths: &[PathBuf],
    call: &CallContext,
) -> Result<ToolReply<Vec<ReportedFile>>, ToolError> {
    let settings = resolve_settings(call)?;
    let canonicalize_parent = |path: &PathBuf| {
        let parent = quiver_os::canonicalize_path(call.root.to_absolute_path(path).parent()?).ok()?;
        Some(parent.join(path.file_name()?))
    };
    // Reported files come first, so that a copy found later is the duplicate. A global file adds no directory.
    let mut paths: Vec<PathBuf> = reported_files.iter().map(|file| PathBuf::from(&file.path)).collect();
    paths.retain(|path| path.parent() != Some(&settings.global_directory));
    paths.extend(touched_paths.iter().filter_map(canonicalize_parent));
    let files = quiver_instructions::discover_files(call.root.path(), &paths, &settings);
    let message = quiver_instructions::build_message(files, reported_files, settings.max_bytes);
    Ok(ToolReply::new(message.changes, message.text))
}
