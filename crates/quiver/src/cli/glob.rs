//! `quiver glob`: prints the paths that match globs.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use clap::Args;
use quiver_search::ReturnedPaths;
use quiver_tools::StringList;
use quiver_tools::glob::{GlobOutput, GlobSort, GlobTool};
use quiver_tools::notes::{self, SkipHints};

use super::{ExitStatus, FormatArgs, IndexingArgs, create_path_parser, create_tool_context, print_json, print_warning};
use crate::UserPaths;

const SKIP_HINTS: SkipHints = SkipHints { ignored: "leave out --skip-ignored", ..super::SKIP_HINTS };

#[derive(Args)]
pub struct GlobArgs {
    /// A glob such as 'src/**/*.rs'. Without a slash it matches a name at any depth; with a leading ! it excludes.
    /// A last one that names a directory is taken as --path
    #[arg(required = true, value_name = "PATTERN", value_parser = create_path_parser())]
    patterns: Vec<String>,
    /// The directory to list
    #[arg(long, value_parser = create_path_parser())]
    path: Option<String>,
    /// `modified` puts the newest first and ignored files last
    #[arg(long, default_value = "modified", value_parser = ["modified", "path"])]
    sort: String,
    /// Exclude the files that ignore rules match
    #[arg(long)]
    skip_ignored: bool,
    /// Print only the first N paths
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
    /// End each path with a NUL instead of a newline
    #[arg(short = '0', long)]
    null: bool,
    #[command(flatten)]
    indexing: IndexingArgs,
    #[command(flatten)]
    format: FormatArgs,
}

impl GlobArgs {
    pub fn run(mut self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let (tool_state, call) = create_tool_context(user_paths, &self.indexing)?;
        if self.path.is_none() && self.patterns.len() > 1 {
            self.path = self.patterns.pop_if(|pattern| call.root.to_absolute_path(pattern.as_ref()).is_dir());
        }
        let tool = GlobTool {
            pattern: StringList(self.patterns),
            path: self.path,
            sort: if self.sort == "path" { GlobSort::Path } else { GlobSort::Modified },
            ignored: Some(!self.skip_ignored),
            limit: None,
            cursor: None,
        };
        let limit = self.limit.unwrap_or(usize::MAX);
        let result = tool.list_paths(&tool_state, &call, limit, &ReturnedPaths::default(), &call.cancellation)?;
        let suggestion = if result.total_count == 0 { tool.suggest_pattern(&tool_state, &call) } else { None };
        if self.format.json {
            let mut output = GlobOutput::new(&result, &SKIP_HINTS);
            output.notes.extend(suggestion);
            print_json(&output)?;
        } else {
            let mut stdout = BufWriter::new(io::stdout().lock());
            for path in &result.paths {
                stdout.write_all(path)?;
                stdout.write_all(if self.null { b"\0" } else { b"\n" })?;
            }
            stdout.flush()?;
            let notes = notes::describe_skipped_paths(&result.skipped_paths, result.total_count == 0, &SKIP_HINTS);
            for note in notes.into_iter().chain(suggestion) {
                print_warning(note);
            }
        }
        if result.skipped_paths.unreadable.count > 0 {
            return Ok(ExitStatus::ERROR);
        }
        Ok((result.total_count > 0).into())
    }
}
