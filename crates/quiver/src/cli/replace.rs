//! `quiver replace`.

use anyhow::{Context, Result};
use clap::Args;
use quiver_tools::{CallContext, StringList, ToolState, replace};

use super::{ExitStatus, FormatArgs, IndexingArgs, create_path_parser, create_tool_context};
use crate::UserPaths;

#[derive(Args)]
pub struct ReplaceArgs {
    /// A regex
    pattern: String,
    /// May use $1, ${name} and $$
    #[arg(allow_hyphen_values = true)]
    replacement: String,
    /// A file or directory
    #[arg(default_value = ".", value_parser = create_path_parser())]
    path: String,
    /// Change only the files that match this glob
    #[arg(short = 'g', long, value_name = "GLOB", value_parser = create_path_parser())]
    include: Vec<String>,
    /// Leave alone what matches this glob
    #[arg(long, value_name = "GLOB", value_parser = create_path_parser())]
    exclude: Vec<String>,
    /// Take the pattern and the replacement as they are
    #[arg(short = 'F', long, alias = "fixed-strings")]
    literal: bool,
    /// Take the pattern as a regex, even if it also occurs as plain text
    #[arg(long, conflicts_with = "literal")]
    regex: bool,
    /// Ignore case
    #[arg(short, long)]
    ignore_case: bool,
    /// Let classes such as \s match line ends
    #[arg(short = 'U', long)]
    multiline: bool,
    /// Change nothing if there are more matches than this [default: 1000]
    #[arg(long, value_name = "N")]
    max_replacements: Option<u64>,
    /// Show the change without making it
    #[arg(short = 'n', long)]
    dry_run: bool,
    /// The encoding of files without a BOM, instead of a guess
    #[arg(short = 'E', long, value_name = "LABEL")]
    encoding: Option<String>,
    #[command(flatten)]
    indexing: IndexingArgs,
    #[command(flatten)]
    format: FormatArgs,
}

impl ReplaceArgs {
    pub fn run(self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let (tool_state, call) = create_tool_context(user_paths, &self.indexing)?;
        let ReplaceArgs { literal, ignore_case, multiline, max_replacements, dry_run, encoding, .. } = self;
        let replace = replace::ReplaceTool {
            pattern: Some(self.pattern).filter(|pattern| !pattern.is_empty()),
            replacement: Some(self.replacement),
            path: Some(self.path),
            include: Some(StringList(self.include)),
            exclude: Some(StringList(self.exclude)),
            undo: None,
            literal: (literal || self.regex).then_some(literal),
            ignore_case,
            multiline,
            max_replacements,
            dry_run,
            encoding,
        };
        run_and_report(&replace, &tool_state, &call, &self.format)
    }
}

/// Runs `replace` with no reply limit and prints its result. If printing fails, the error says what was changed.
pub(super) fn run_and_report(
    replace: &replace::ReplaceTool,
    tool_state: &ToolState,
    call: &CallContext,
    format: &FormatArgs,
) -> Result<ExitStatus> {
    let reply = replace.run_with_output_limit(usize::MAX, tool_state, call)?;
    format.print_result(&reply.value, &reply.text).with_context(|| match (&reply.value.undo, &replace.undo) {
        (Some(id), _) => format!("the change was made (`quiver undo {id}` reverts it), but its report was not written"),
        (None, Some(id)) => format!("the change {id} was undone, but the report was not written"),
        (None, None) => "nothing was changed, and the report was not written".to_owned(),
    })?;
    Ok((reply.value.total > 0).into())
}
