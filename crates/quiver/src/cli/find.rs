//! The `quiver find` command.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use clap::Args;
use quiver_tools::find::{self, ResultRow};

use super::{ExitStatus, FormatArgs, IndexingArgs, create_path_parser, create_tool_context, print_json, print_warning};
use crate::UserPaths;

#[derive(Args)]
pub struct FindArgs {
    /// In Everything's language, such as: report ext:pdf dm:thisweek
    #[arg(required = true)]
    query: Vec<String>,
    /// Search only under this directory
    #[arg(long, value_name = "DIR", value_parser = create_path_parser())]
    path: Option<String>,
    /// Print only the first N results
    #[arg(short = 'n', long, alias = "max-results", value_name = "N")]
    limit: Option<usize>,
    /// Skip the first N results
    #[arg(long, value_name = "N")]
    offset: Option<u32>,
    /// name, path, extension, size, date-modified, date-created or date-accessed, which may end in -ascending or
    /// -descending
    #[arg(long, value_name = "KEY")]
    sort: Option<String>,
    /// The query is one regex, for the full path
    #[arg(short, long)]
    regex: bool,
    /// Respect case
    #[arg(short = 's', long, alias = "case-sensitive")]
    match_case: bool,
    /// Match whole words
    #[arg(short, long)]
    whole_word: bool,
    /// Find only directories
    #[arg(long)]
    folders_only: bool,
    /// Find only files
    #[arg(long)]
    files_only: bool,
    /// Print only the number of results
    #[arg(short, long, alias = "count-only")]
    count: bool,
    /// Add each result's size and date
    #[arg(short, long)]
    long: bool,
    /// Add the creation date too
    #[arg(long)]
    date_created: bool,
    /// End each result with a NUL instead of a newline
    #[arg(short = '0', long)]
    null: bool,
    #[command(flatten)]
    indexing: IndexingArgs,
    #[command(flatten)]
    format: FormatArgs,
}

impl FindArgs {
    pub fn run(self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let (tool_state, call) = create_tool_context(user_paths, &self.indexing)?;
        let FindArgs { path, sort, regex, match_case, whole_word, folders_only, files_only, date_created, .. } = self;
        let tool = find::FindTool {
            query: self.query.join(" "),
            offset: self.offset.map(i64::from),
            count_only: self.count,
            path,
            sort,
            regex,
            match_case,
            whole_word,
            folders_only,
            files_only,
            date_created,
            ..find::FindTool::default()
        };
        let result = tool.search_names(&tool_state, &call, self.limit.unwrap_or(usize::MAX))?;
        let exit_status = (result.total > 0).into();
        if self.format.json {
            print_json(&tool.build_output(result))?;
            return Ok(exit_status);
        }
        let mut stdout = BufWriter::new(io::stdout().lock());
        if self.count {
            writeln!(stdout, "{}", result.total)?;
        }
        for hit in &result.hits {
            if self.long || date_created {
                write!(stdout, "{}", ResultRow::new(hit, date_created))?;
            } else {
                stdout.write_all(hit.path.as_os_str().as_encoded_bytes())?;
            }
            stdout.write_all(if self.null { b"\0" } else { b"\n" })?;
        }
        stdout.flush()?;
        for note in &result.notes {
            print_warning(note);
        }
        Ok(exit_status)
    }
}
