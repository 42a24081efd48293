//! The `quiver read` command.

use std::io::{self, BufWriter, Write};

use anyhow::{Result, ensure};
use clap::Args;
use quiver_tools::read::{self, ReadRequest, ReadView};

use super::{ExitStatus, FormatArgs, IndexingArgs, create_path_parser, create_tool_context, print_json, print_warning};
use crate::UserPaths;

#[derive(Args)]
pub struct ReadArgs {
    #[arg(required = true, value_name = "PATH", value_parser = create_path_parser())]
    paths: Vec<String>,
    /// The first line; -N for the last N
    #[arg(long, allow_negative_numbers = true, value_name = "LINE")]
    offset: Option<i64>,
    /// The number of lines
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u64>,
    /// The encoding of files without a BOM, instead of a guess
    #[arg(short = 'E', long, value_name = "LABEL")]
    encoding: Option<String>,
    /// A PDF's pages or a notebook's cells, such as 3 or 1-5
    #[arg(long, value_name = "RANGE")]
    pages: Option<String>,
    /// Show the bytes, 16 to a line
    #[arg(long)]
    hex: bool,
    /// Show a notebook's raw lines instead of its cells
    #[arg(long, conflicts_with_all = ["hex", "outline"])]
    text: bool,
    /// List a source file's definitions, with their signatures and lines
    #[arg(long, conflicts_with = "hex")]
    outline: bool,
    /// Show the definition of NAME or Type.method; PATH may be a directory
    #[arg(long, value_name = "NAME", conflicts_with_all = ["hex", "outline", "pages"])]
    symbol: Option<String>,
    #[command(flatten)]
    indexing: IndexingArgs,
    #[command(flatten)]
    format: FormatArgs,
}

impl ReadArgs {
    pub fn run(self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let (tool_state, call) = create_tool_context(user_paths, &self.indexing)?;
        let ReadArgs { offset, limit, encoding, pages, symbol, .. } = self;
        let view = self.hex.then_some(ReadView::Hex).or(self.outline.then_some(ReadView::Outline));
        let view = view.or(self.text.then_some(ReadView::Text));
        let template = ReadRequest { path: String::new(), offset, limit, encoding, pages, view, symbol };
        let files: Vec<ReadRequest> = self
            .paths
            .into_iter()
            .map(|path| ReadRequest { path, ..template.clone() }.normalize_path_and_range(&call))
            .collect();
        if self.format.json {
            let output = read::ReadTool { files }.run_with_output_limit(usize::MAX, &tool_state, &call).value;
            print_json(&output)?;
            ensure!(!output.has_errors(), "not every file could be read");
            return Ok(ExitStatus::Success);
        }

        let mut stdout = BufWriter::new(io::stdout().lock());
        let mut failures = Vec::new();
        for request in &files {
            let mut opened = match request.open(&tool_state, &call, usize::MAX, usize::MAX) {
                Ok(opened) => opened,
                Err(error) => {
                    failures.push(format!("{}: {error}", request.path));
                    continue;
                }
            };
            writeln!(stdout, "{}", opened.format_heading(opened.count_selected_lines(request)))?;
            let mut misread_note = None;
            for line_number in opened.excerpt.first_line.. {
                let Some(line) = opened.excerpt.lines.next() else { break };
                let line = line?;
                write!(stdout, "{}", opened.format_row(line_number, &line))?;
                misread_note = misread_note.or_else(|| opened.describe_misread_line(line_number, &line));
            }
            stdout.flush()?;
            for note in opened.notes.iter().chain(&misread_note) {
                print_warning(format_args!("{}: {note}", opened.display_path));
            }
        }
        ensure!(failures.is_empty(), "{}", failures.join("\nquiver: "));
        Ok(ExitStatus::Success)
    }
}
