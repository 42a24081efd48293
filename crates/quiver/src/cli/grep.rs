//! `quiver grep`: parses ripgrep's flags into a search request.

mod output;

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, anyhow, bail};
use clap::{ArgAction, Args};
use quiver_search::{
    BinaryMode, CaseMode, CompiledGrep, CursorState, DefinitionMode, GrepRequest, OverlapPolicy, PathErrorReason,
    PatternHints, PatternOptions, Scope, SearchError, SearchOptions,
};
use quiver_tools::grep::{GrepPage, OutputMode};
use quiver_tools::{CallContext, ToolState, resource};
use quiver_tree::Selection;

use super::{ExitStatus, FormatArgs, IndexingArgs, SKIP_HINTS, create_tool_context, print_json, print_warning};
use crate::UserPaths;

#[derive(Args)]
#[command(args_override_self = true, override_usage = "quiver grep [OPTIONS] PATTERN [PATH]...")]
pub struct GrepArgs {
    /// A regex (unless -e gives one), then the files and directories to search; - is standard input
    #[arg(value_name = "PATTERN and PATHS", required_unless_present = "regexp")]
    operands: Vec<OsString>,
    /// A pattern; a line matches if any of them does
    #[arg(short = 'e', long, value_name = "PATTERN", allow_hyphen_values = true)]
    regexp: Vec<String>,
    /// Ignore case
    #[arg(short, long, overrides_with_all = ["smart_case", "case_sensitive"])]
    ignore_case: bool,
    /// Ignore case unless the pattern has an uppercase letter
    #[arg(short = 'S', long, overrides_with = "case_sensitive")]
    smart_case: bool,
    /// Respect case (the default)
    #[arg(short = 's', long)]
    case_sensitive: bool,
    /// Treat patterns as literal text
    #[arg(short = 'F', long)]
    fixed_strings: bool,
    /// Match whole words only
    #[arg(short, long, overrides_with = "line_regexp")]
    word_regexp: bool,
    /// Match whole lines only
    #[arg(short = 'x', long)]
    line_regexp: bool,
    /// Let a match span lines
    #[arg(short = 'U', long)]
    multiline: bool,
    /// Select the lines that do not match
    #[arg(short = 'v', long)]
    invert_match: bool,
    /// Select only the lines that define a name which the pattern matches
    #[arg(long, conflicts_with_all = ["invert_match", "multiline", "only_matching"])]
    definitions: bool,
    /// Select at most N matching lines from each file
    #[arg(short, long, value_name = "N")]
    max_count: Option<u64>,

    /// Search only what matches this glob, ignored or not; ! excludes
    #[arg(short, long, help_heading = "Files")]
    glob: Vec<String>,
    /// Search only files of this type, such as rust or py
    #[arg(short = 't', long = "type", value_name = "TYPE", help_heading = "Files")]
    types: Vec<String>,
    /// Exclude files of this type
    #[arg(short = 'T', long, value_name = "TYPE", help_heading = "Files")]
    type_not: Vec<String>,
    /// Search hidden files and directories too
    #[arg(short = '.', long, help_heading = "Files")]
    hidden: bool,
    /// Search ignored files and directories too
    #[arg(long, help_heading = "Files")]
    no_ignore: bool,
    /// Once: --no-ignore. Twice: --hidden too. Three times: --text too
    #[arg(short, long, action = ArgAction::Count, help_heading = "Files")]
    unrestricted: u8,
    /// Search binary files as text
    #[arg(short = 'a', long, help_heading = "Files")]
    text: bool,
    /// Read files that have no BOM in this encoding, instead of guessing
    #[arg(short = 'E', long, help_heading = "Files")]
    encoding: Option<String>,

    /// Print only the paths of the files that match
    #[arg(short = 'l', long, overrides_with = "count", help_heading = "Output")]
    files_with_matches: bool,
    /// Print each matching file's number of matching lines
    #[arg(short, long, help_heading = "Output")]
    count: bool,
    /// Print each match instead of its line
    #[arg(short, long, conflicts_with = "json", help_heading = "Output")]
    only_matching: bool,
    /// Print nothing, and stop at the first match
    #[arg(short, long, conflicts_with = "json", help_heading = "Output")]
    quiet: bool,
    /// Print N lines after each match
    #[arg(short = 'A', long, value_name = "N", help_heading = "Output")]
    after_context: Option<u32>,
    /// Print N lines before each match
    #[arg(short = 'B', long, value_name = "N", help_heading = "Output")]
    before_context: Option<u32>,
    /// Print N lines before and after each match
    #[arg(short = 'C', long, value_name = "N", help_heading = "Output")]
    context: Option<u32>,
    /// Print line numbers (the default)
    #[arg(short = 'n', long, overrides_with = "no_line_number", help_heading = "Output")]
    line_number: bool,
    /// Print no line numbers
    #[arg(short = 'N', long, help_heading = "Output")]
    no_line_number: bool,
    /// Print paths (the default)
    #[arg(short = 'H', long, overrides_with = "no_filename", help_heading = "Output")]
    with_filename: bool,
    /// Print no paths
    #[arg(short = 'I', long, help_heading = "Output")]
    no_filename: bool,
    /// End each path with a NUL
    #[arg(short = '0', long, help_heading = "Output")]
    null: bool,
    /// When to use colour
    #[arg(long, value_name = "WHEN", default_value = "auto", help_heading = "Output")]
    color: clap::ColorChoice,
    /// Accepted for ripgrep compatibility; quiver always behaves this way
    #[arg(long = "crlf", alias = "no-heading", hide = true)]
    _no_op_flags: bool,
    #[command(flatten)]
    format: FormatArgs,
    #[command(flatten, next_help_heading = "Files")]
    indexing: IndexingArgs,
}

/// The facts about a completed search that determine the exit status.
struct SearchStatus {
    has_match: bool,
    /// Whether a file or directory could not be read.
    has_error: bool,
}

impl GrepArgs {
    pub fn run(mut self, user_paths: &UserPaths) -> Result<ExitStatus> {
        if self.regexp.is_empty() {
            let Ok(pattern) = self.operands.remove(0).into_string() else {
                bail!(r"the pattern is not UTF-8. Write such a byte as (?-u:\xFF)");
            };
            self.regexp.push(pattern);
        }
        if !self.fixed_strings
            && let Some(problem) =
                self.regexp.iter().find_map(|pattern| quiver_tools::describe_empty_alternative(pattern))
        {
            print_warning(format_args!("the pattern {problem}. To match the text as it is, use -F"));
        }
        let (tool_state, call) = create_tool_context(user_paths, &self.indexing)?;
        // As in ripgrep, an invalid path among several fails the run only after the others have been searched.
        let has_invalid_path = self.remove_invalid_paths(&call);
        if has_invalid_path && self.operands.is_empty() {
            return Ok(ExitStatus::ERROR);
        }
        let SearchStatus { has_match, has_error } = self.run_search(&tool_state, &call)?;
        if (has_error || has_invalid_path) && !(self.quiet && has_match) {
            return Ok(ExitStatus::ERROR);
        }
        Ok(has_match.into())
    }

    /// If there are several path operands, reports and removes those that cannot be searched. Returns whether it did.
    fn remove_invalid_paths(&mut self, call: &CallContext) -> bool {
        let operand_count = self.operands.len();
        if operand_count > 1 {
            self.operands.retain(|path| {
                path == "-"
                    || parse_url_operand(path).is_some()
                    || check_path_operand(path.as_ref(), call).map_err(print_warning).is_ok()
            });
        }
        self.operands.len() < operand_count
    }

    fn run_search(&self, tool_state: &ToolState, call: &CallContext) -> Result<SearchStatus> {
        if self.definitions && self.should_read_stdin() {
            bail!("--definitions cannot search standard input, since a file's name gives its language");
        }
        if self.format.json && self.should_read_stdin() {
            bail!("--json cannot search standard input");
        }
        let mut grep = self.build_request(tool_state, call)?.compile().map_err(to_cli_error)?;
        if !self.quiet
            && let Some(note) = self.describe_linked_glob(&grep.query().selection.overrides, call)
        {
            print_warning(note);
        }
        if self.format.json {
            return self.print_json_result(&mut grep, tool_state, call);
        }
        let summary = grep
            .search_with_fallback(|query| self.print_results(query, tool_state, call), |summary| summary.has_match)?;
        Ok(self.report_summary(summary, grep.query()))
    }

    fn print_json_result(
        &self,
        grep: &mut CompiledGrep,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<SearchStatus> {
        let output_mode = if !self.should_print_lines() {
            OutputMode::Count
        } else if self.definitions {
            OutputMode::Definitions
        } else {
            OutputMode::Content
        };
        let request = output_mode.to_unlimited_request(call.config.search.grep_git_rank);
        let cursor_state = CursorState::default();
        let result = grep
            .search_page(&tool_state.candidate_finder, request, &cursor_state, &call.cancellation)
            .map_err(to_cli_error)?;
        let has_error = result.omitted_files.skipped_paths.unreadable.count > 0;
        let output = GrepPage::new(result, grep.query(), output_mode, &cursor_state, &SKIP_HINTS).into_output();
        print_json(&output)?;
        Ok(SearchStatus { has_match: output.total > 0, has_error })
    }

    /// Returns a note if one of the `-g` readings `globs` leads through a symbolic link that no operand names.
    fn describe_linked_glob(&self, globs: &[String], call: &CallContext) -> Option<String> {
        let describe_operand = |path: &OsString| quiver_tools::describe_linked_include(globs, path.as_ref(), call);
        if self.operands.is_empty() {
            return describe_operand(&OsString::new());
        }
        self.operands.iter().find_map(describe_operand)
    }

    fn should_print_lines(&self) -> bool {
        !(self.quiet || self.files_with_matches || self.count)
    }

    fn should_read_stdin(&self) -> bool {
        self.operands.iter().any(|path| path == "-")
    }

    fn build_request(&self, tool_state: &ToolState, call: &CallContext) -> Result<GrepRequest<'_>> {
        let case = if self.ignore_case {
            CaseMode::Insensitive
        } else if self.smart_case {
            CaseMode::Smart
        } else {
            CaseMode::Sensitive
        };
        let definition_mode = if !self.definitions {
            DefinitionMode::Off
        } else if self.should_print_lines() {
            DefinitionMode::WithFallback
        } else {
            DefinitionMode::Strict
        };
        let stops_at_first_match = self.quiet || self.files_with_matches && !self.format.json;
        Ok(GrepRequest {
            patterns: &self.regexp,
            pattern_options: PatternOptions {
                case,
                literal: self.fixed_strings,
                word: self.word_regexp,
                whole_line: self.line_regexp,
                multiline: self.multiline,
            },
            definition_mode,
            scopes: self.resolve_scopes(tool_state, call)?,
            overlap_policy: OverlapPolicy::SearchEach,
            selection: Selection {
                overrides: quiver_tools::expand_override_globs(&call.root, &self.glob),
                types: self.types.clone(),
                excluded_types: self.type_not.clone(),
                types_include_hidden: true,
                include_hidden: self.hidden || self.unrestricted >= 2,
                include_ignored: self.no_ignore || self.unrestricted >= 1,
                ..Selection::default()
            },
            options: SearchOptions {
                before_context: self.before_context.or(self.context).unwrap_or(0) as usize,
                after_context: self.after_context.or(self.context).unwrap_or(0) as usize,
                invert_match: self.invert_match,
                max_count: if stops_at_first_match { Some(self.max_count.unwrap_or(1).min(1)) } else { self.max_count },
                encoding: self.encoding.as_deref().map(quiver_tools::parse_encoding).transpose()?,
                binary_mode: if self.text || self.unrestricted >= 3 { BinaryMode::All } else { BinaryMode::None },
            },
        })
    }

    /// Returns the scopes of the path operands other than `-`, or the current directory if there is no operand.
    fn resolve_scopes(&self, tool_state: &ToolState, call: &CallContext) -> Result<Vec<Scope>> {
        let default_operands = [OsString::new()];
        let operands = if self.operands.is_empty() { &default_operands[..] } else { &self.operands };
        let mut scopes = Vec::new();
        for operand in operands.iter().filter(|operand| *operand != "-") {
            if let Some(url) = parse_url_operand(operand) {
                let (url_scopes, notes) = resource::resolve_scopes(url, tool_state, call)?;
                scopes.extend(url_scopes);
                for note in notes {
                    print_warning(note);
                }
            } else {
                let path = Path::new(operand);
                let scope = Scope::new(&call.root, path)?;
                scopes.push(if self.format.json { scope } else { scope.with_display_prefix(path) });
            }
        }
        Ok(scopes)
    }
}

/// Fails unless `path` is a regular file or a directory that can be listed.
fn check_path_operand(path: &Path, call: &CallContext) -> Result<(), SearchError> {
    let scope = Scope::new(&call.root, path)?;
    if scope.path().is_dir()
        && let Err(error) = std::fs::read_dir(scope.path())
    {
        return Err(SearchError::Path { path: path.display().to_string(), reason: PathErrorReason::Unreadable(error) });
    }
    Ok(())
}

fn parse_url_operand(operand: &OsStr) -> Option<&str> {
    operand.to_str().filter(|operand| resource::parse_scheme(operand).is_some())
}

fn to_cli_error(error: SearchError) -> anyhow::Error {
    const PATTERN_HINTS: PatternHints = PatternHints {
        literal: "use -F",
        multiline: "use -U",
        look_around: r"Use \b, or match the text around it too",
    };
    match error.describe_pattern_error(&PATTERN_HINTS) {
        Some(message) => anyhow!("invalid pattern: {message}"),
        None => error.into(),
    }
}
