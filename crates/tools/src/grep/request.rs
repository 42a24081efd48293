//! Validates the arguments of `grep` and converts them to a search request.

use quiver_search::{
    BinaryMode, CaseMode, CompiledGrep, DefinitionMode, GrepRequest, OverlapPolicy, PatternOptions, Scope,
    SearchOptions,
};
use quiver_text::UTF_8;
use quiver_tree::{Selection, escape_path};

use super::{GrepTool, OutputMode};
use crate::arguments::parse_encoding;
use crate::error::convert_search_error;
use crate::{CallContext, ToolError, ToolState, normalize, resource};

const MAX_CONTEXT_LINES: usize = 100;
const MAX_PATHS: usize = 32;

impl GrepTool {
    /// Returns the compiled search, and any notes about `path`.
    pub(super) fn compile_search(
        &self,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<(CompiledGrep, Vec<String>), ToolError> {
        self.validate_arguments()?;
        let (mut scopes, mut notes) = self.resolve_scopes(tool_state, call)?;
        let encoding = self.encoding.as_deref().map(parse_encoding).transpose()?;
        if scopes.iter().any(Scope::is_text) && encoding.is_some_and(|encoding| encoding != UTF_8) {
            return Err(ToolError::invalid_argument("encoding", "the text of a URL is already decoded. Leave it out"));
        }
        let selection = self.build_selection(call);
        notes.extend(self.remove_rejected_files(&mut scopes, &selection, call)?);

        let request = GrepRequest {
            patterns: std::slice::from_ref(&self.pattern),
            pattern_options: PatternOptions {
                case: if self.ignore_case { CaseMode::Insensitive } else { CaseMode::Sensitive },
                literal: self.literal,
                word: self.word,
                whole_line: false,
                multiline: self.multiline,
            },
            definition_mode: match self.output {
                OutputMode::Definitions => DefinitionMode::WithFallback,
                _ => DefinitionMode::Off,
            },
            scopes,
            overlap_policy: OverlapPolicy::Reject,
            selection,
            options: SearchOptions {
                before_context: self.get_before_context(),
                after_context: self.get_after_context(),
                encoding,
                binary_mode: BinaryMode::Explicit,
                ..SearchOptions::default()
            },
        };
        let mut grep = request.compile().map_err(|error| convert_search_error(error, call))?;
        if self.ignored.is_none() {
            grep.enable_ignored_contents(&call.root);
        }
        Ok((grep, notes))
    }

    fn validate_arguments(&self) -> Result<(), ToolError> {
        if self.pattern.is_empty() {
            return Err(ToolError::invalid_argument("pattern", "it is empty. To list files, use glob"));
        }
        let context_lines = self.get_before_context().max(self.get_after_context());
        if context_lines > MAX_CONTEXT_LINES {
            let problem = format!("{context_lines} lines is too many. It can be {MAX_CONTEXT_LINES} at most");
            return Err(ToolError::invalid_argument("context", problem));
        }
        if self.multiline && self.output == OutputMode::Definitions {
            return Err(ToolError::invalid_argument(
                "multiline",
                "with output: definitions, `pattern` matches one name",
            ));
        }
        let path_count = self.get_paths().len();
        if path_count > MAX_PATHS {
            let problem =
                format!("{path_count} paths is too many. Give {MAX_PATHS} at most, or a directory and `include`");
            return Err(ToolError::invalid_argument("path", problem));
        }
        Ok(())
    }

    /// Returns the scopes of each distinct entry of `path`, and any notes about them.
    fn resolve_scopes(
        &self,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<(Vec<Scope>, Vec<String>), ToolError> {
        let paths = self.get_paths();
        let mut scopes = Vec::new();
        let mut notes = Vec::new();
        for (index, path) in paths.iter().enumerate() {
            if !paths[..index].contains(path) {
                let (path_scopes, path_notes) = resource::resolve_scopes(path, tool_state, call)?;
                scopes.extend(path_scopes);
                notes.extend(path_notes);
            }
        }
        Ok((scopes, notes))
    }

    fn build_selection(&self, call: &CallContext) -> Selection {
        let build_for_path = |path: &str| {
            normalize::build_selection(&call.root, path.as_ref(), self.include.as_ref(), self.exclude.as_ref())
        };
        let paths = self.get_paths();
        let mut selection = build_for_path(paths[0]);
        // A name in `include` may be a directory under only one of the paths.
        for glob in paths[1..].iter().flat_map(|path| build_for_path(path).include) {
            if !selection.include.contains(&glob) {
                selection.include.push(glob);
            }
        }
        selection.include_hidden = self.hidden;
        selection.include_ignored = self.ignored == Some(true);
        let type_names = self.types.iter().flat_map(|types| &types.0).flat_map(|names| names.split([',', '|', ' ']));
        selection.types = type_names.filter(|name| !name.is_empty()).map(normalize_type_name).collect();
        selection
    }

    /// Applies `include`, `exclude` and `type` to the files that `path` names, and returns a note on those removed.
    fn remove_rejected_files(
        &self,
        scopes: &mut Vec<Scope>,
        selection: &Selection,
        call: &CallContext,
    ) -> Result<Option<String>, ToolError> {
        let filters = [("`include`", &self.include), ("`exclude`", &self.exclude), ("`type`", &self.types)];
        let names: Vec<&str> = filters.iter().filter(|(_, value)| value.is_some()).map(|&(name, _)| name).collect();
        if names.is_empty() {
            return Ok(None);
        }
        let names = names.join(" or ");
        if scopes.iter().any(Scope::is_text) {
            return Err(ToolError::new(format_args!("{names} selects files on disk, and cannot be used with a URL")));
        }
        let mut rejected_paths = Vec::new();
        for scope in std::mem::take(scopes) {
            if scope.is_rejected_file(selection).map_err(|error| convert_search_error(error, call))? {
                rejected_paths.push(escape_path(&call.root.to_display_path(scope.path())));
            } else {
                scopes.push(scope);
            }
        }
        if rejected_paths.is_empty() {
            return Ok(None);
        }
        let message = format!("{names} leaves out {}, which `path` names", rejected_paths.join(", "));
        if scopes.is_empty() { Err(ToolError::new(message)) } else { Ok(Some(message)) }
    }
}

/// Returns ripgrep's name for a file type that `type_name` gives by its usual extension or its full name.
fn normalize_type_name(type_name: &str) -> String {
    let name = type_name.trim_start_matches(['*', '.']).to_lowercase();
    match name.as_str() {
        "rs" => "rust".to_owned(),
        "javascript" | "jsx" => "js".to_owned(),
        "tsx" => "ts".to_owned(),
        "c++" => "cpp".to_owned(),
        "golang" => "go".to_owned(),
        "yml" => "yaml".to_owned(),
        _ => name,
    }
}
