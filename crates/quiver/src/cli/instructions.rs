//! `quiver instructions`.

use std::io::{self, Write};

use anyhow::Result;
use clap::Args;
use quiver_tools::instructions::InstructionsTool;

use super::{ExitStatus, FormatArgs, IndexingArgs, create_tool_context, print_json, print_warning};
use crate::UserPaths;

#[derive(Args)]
pub struct InstructionsArgs {
    /// [default: this directory]
    #[arg(value_name = "DIR")]
    directory: Option<String>,
    /// Print the text that the model would get
    #[arg(long)]
    text: bool,
    #[command(flatten)]
    format: FormatArgs,
}

impl InstructionsArgs {
    pub fn run(self, user_paths: &UserPaths) -> Result<ExitStatus> {
        let (_, call) = create_tool_context(user_paths, &IndexingArgs { no_index: true })?;
        let reply = InstructionsTool { path: self.directory }.run_with_output_limit(usize::MAX, &call)?;
        let output = &reply.value;
        let mut stdout = io::stdout().lock();
        if self.format.json {
            print_json(output)?;
        } else if self.text || output.files.is_empty() && output.skipped_files.is_empty() {
            writeln!(stdout, "{}", reply.text)?;
        } else {
            for file in &output.files {
                writeln!(stdout, "{:>2} {:7} {:>7} B  {}", file.rank, file.source, file.bytes, file.display_path)?;
            }
            for file in &output.skipped_files {
                writeln!(stdout, "not loaded: {}, since {}", file.display_path, file.reason)?;
            }
            for note in &output.notes {
                print_warning(note);
            }
        }
        Ok((!output.files.is_empty()).into())
    }
}
