//! The notes that point out a likely mistake in the arguments of `grep`.

use quiver_search::GrepQuery;

use super::{GrepPage, GrepTool, pattern};
use crate::{CallContext, ToolState, globs};

impl GrepTool {
    /// Returns the notes on arguments that are valid but probably unintended, whatever the result.
    pub(super) fn describe_suspicious_arguments(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if !self.literal
            && let Some(problem) = pattern::describe_empty_alternative(&self.pattern)
        {
            notes.push(format!("The pattern {problem}. To match the text as it is, set literal: true"));
        }
        let has_context = self.context > 0 || self.before.max(self.after) > Some(0);
        if has_context && !self.output.has_lines() {
            notes.push("`context` applies only to output that has lines".into());
        }
        notes
    }

    /// Returns the possible reasons that `query` matched nothing although the text exists.
    pub(super) fn describe_empty_result(
        &self,
        page: &GrepPage,
        query: &GrepQuery,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Vec<String> {
        let mut notes: Vec<String> = self.list_no_match_hints(page).into_iter().map(str::to_owned).collect();
        if let [path] = self.get_paths()[..] {
            let include = self.include.as_ref();
            notes.extend(globs::describe_unmatched_include(&query.selection, include, path.as_ref(), tool_state, call));
        } else {
            notes.extend(self.describe_linked_include(query, call));
        }
        notes
    }

    /// Returns a note if `include` leads through a symbolic link under one of the paths.
    pub(super) fn describe_linked_include(&self, query: &GrepQuery, call: &CallContext) -> Option<String> {
        let include = &query.selection.include;
        self.get_paths().into_iter().find_map(|path| globs::describe_linked_include(include, path.as_ref(), call))
    }

    fn list_no_match_hints(&self, page: &GrepPage) -> Vec<&'static str> {
        let mut hints = Vec::new();
        if !self.literal {
            hints.extend(pattern::get_pattern_hint(&self.pattern));
            let has_lf = self.pattern.contains(r"\n") || self.pattern.contains('\n');
            let has_cr = self.pattern.contains(r"\r") || self.pattern.contains('\r');
            if self.multiline && has_lf && !has_cr {
                hints.push(r"In a file with CRLF line ends, a line end is \r?\n");
            }
        }
        // A few characters in a legacy encoding can be valid UTF-8 by chance, and then nothing is guessed.
        if self.encoding.is_none() && !self.pattern.is_ascii() && !page.has_guessed_encoding() {
            hints.push(
                "A legacy encoding can be misjudged from only a few characters. If such files are here, set encoding, e.g. gbk",
            );
        }
        hints
    }
}
