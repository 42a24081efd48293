//! `quiver resolve`.

use anyhow::Result;
use clap::Args;
use quiver_tools::{StringList, replace};

use super::replace::run_and_report;
use super::{ExitStatus, FormatArgs, IndexingArgs, create_tool_context};
use crate::UserPaths;

#[derive(Args)]
pub struct ResolveArgs {
    /// conflict://N, or conflict://* for all. `quiver read conflict://` lists them
    url: String,
    /// @ours, @theirs, @base, @both or the text
    #[arg(allow_hyphen_values = true)]
    replacement: String,
    /// Resolve only in the files that match this glob
    #[arg(short = 'g', long, value_name = "GLOB")]
    include: Vec<String>,
    /// Skip the files that match this glob
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// Change nothing if there are more conflicts than this
    #[arg(long, value_name = "N")]
    max_replacements: Option<u64>,
    /// The encoding of files without a BOM, instead of a guess
    #[arg(short = 'E', long, value_name = "LABEL")]
    encoding: Option<String>,
    /// Show the change without making it
    #[arg(short = 'n', long)]
    dry_run: bool,
    #[command(flatten)]
    format: FormatArgs,
}

impl ResolveArgs {
    pub fn run(self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let (tool_state, call) = create_tool_context(user_paths, &IndexingArgs { no_index: true })?;
        let path = Some(if self.url.contains("://") { self.url } else { format!("conflict://{}", self.url) });
        let replace = replace::ReplaceTool {
            path,
            replacement: Some(self.replacement),
            include: Some(StringList(self.include)),
            exclude: Some(StringList(self.exclude)),
            max_replacements: self.max_replacements,
            encoding: self.encoding,
            dry_run: self.dry_run,
            ..Default::default()
        };
        run_and_report(&replace, &tool_state, &call, &self.format)
    }
}
