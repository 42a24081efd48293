//! Resolves `path`, `include` and `exclude` for a write. An argument that can select two sets of files is refused.

use std::collections::HashSet;
use std::path::Path;

use bstr::BString;
use quiver_search::{BinaryMode, GrepQuery, Pattern, PatternOptions, Scope, SearchError, SearchOptions};
use quiver_tree::{FileFilter, Selection, escape_glob, escape_path};

use super::ReplaceTool;
use crate::arguments::StringList;
use crate::error::convert_search_error;
use crate::notes::{escape_control_characters, format_count};
use crate::{CallContext, ToolError, ToolState, normalize, paths, resource};

/// One meaning of a glob argument, as globs that each have one meaning. A leading `!` excludes.
type Interpretation = Vec<String>;

/// The glob that a glob naming the directory in `path` resolves to.
const WHOLE_DIRECTORY_GLOB: &str = "/**";

impl ReplaceTool {
    /// Resolves the spelling of `path`, unless it is a URL.
    pub(super) fn normalize_path(&mut self, call: &CallContext) -> Result<(), ToolError> {
        if let Some(path) = &mut self.path
            && resource::parse_scheme(path).is_none()
        {
            *path = resolve_path(path, call)?;
        }
        Ok(())
    }

    /// Moves the wildcard part of a `path` such as `src/*.js` to `include`.
    pub(super) fn split_glob_path(&mut self, call: &CallContext) -> Result<(), ToolError> {
        let Some((directory, glob)) = self.path.as_ref().and_then(|path| normalize::split_glob_path(path, call)) else {
            return Ok(());
        };
        if self.include.is_some() {
            return Err(ToolError::invalid_argument(
                "path",
                "it is a glob, and so is `include`. Give a directory as `path`",
            ));
        }
        if normalize::split_list(&glob).is_some() {
            return Err(ToolError::invalid_argument(
                "path",
                "it is a list of globs. Give a directory, and them as `include`",
            ));
        }
        // As in a shell, `*.js` stays in its directory.
        self.include = Some(StringList(vec![format!("./{}", glob.trim_start_matches("./"))]));
        self.path = Some(if directory.is_empty() { ".".to_owned() } else { directory });
        Ok(())
    }

    /// Returns the files that `include` and `exclude` select under `path`.
    pub(super) fn build_selection(
        &self,
        path: &Path,
        tool_state: &ToolState,
        call: &CallContext,
    ) -> Result<Selection, ToolError> {
        let absolute_path = call.root.to_absolute_path(path);
        if absolute_path.is_dir() {
            let selection = self.resolve_globs(path, tool_state, call)?;
            if selection.exclude.iter().any(|glob| glob == WHOLE_DIRECTORY_GLOB) {
                return Err(ToolError::new(
                    "Nothing was changed: `exclude` or a ! glob leaves out the whole directory in `path`",
                ));
            }
            return Ok(selection);
        }
        self.check_file_is_selected(&absolute_path, tool_state, call)?;
        Ok(build_base_selection())
    }

    /// Refuses globs that leave out the file that `path` names. They may start at the root or at the file's directory.
    fn check_file_is_selected(&self, path: &Path, tool_state: &ToolState, call: &CallContext) -> Result<(), ToolError> {
        let Some(parent) = path.parent().and_then(|parent| quiver_os::canonicalize_path(parent).ok()) else {
            return Ok(());
        };
        let path = parent.join(path.file_name().unwrap_or_default());
        let mut is_included = false;
        for directory in [parent.as_path(), call.root.path()] {
            let Ok(relative_path) = path.strip_prefix(directory) else { continue };
            let relative_path = relative_path.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
            let is_selected = |selection: &Selection| {
                FileFilter::new(selection)
                    .map(|filter| filter.is_file_selected(relative_path.as_bytes()))
                    .map_err(ToolError::new)
            };
            let selection = self.resolve_globs(directory, tool_state, call)?;
            if !is_selected(&Selection { include: Vec::new(), ..selection.clone() })? {
                return Err(ToolError::new("Nothing was changed: `exclude` or a ! glob leaves out the file in `path`"));
            }
            is_included |= is_selected(&selection)?;
        }
        if !is_included {
            return Err(ToolError::invalid_argument("include", "it does not match the file in `path`. Omit it"));
        }
        Ok(())
    }

    /// Resolves `include` and `exclude` against the directory `path`.
    fn resolve_globs(&self, path: &Path, tool_state: &ToolState, call: &CallContext) -> Result<Selection, ToolError> {
        let mut selection = build_base_selection();
        for (argument_name, argument) in [("include", &self.include), ("exclude", &self.exclude)] {
            let Some(StringList(raw_value)) = argument.as_ref().filter(|globs| !globs.0.is_empty()) else { continue };
            FileFilter::check_size_limits(raw_value.iter().map(String::as_str))
                .map_err(|error| convert_search_error(error.into(), call))?;
            let scope = Scope::new(&call.root, path).map_err(|error| convert_search_error(error, call))?;
            let resolver = GlobResolver { argument_name, path, scope, tool_state, call };
            for glob in raw_value {
                for glob in resolver.resolve_glob(glob)? {
                    match glob.strip_prefix('!') {
                        Some(excluded) => selection.exclude.push(excluded.to_owned()),
                        None if argument_name == "exclude" => selection.exclude.push(glob),
                        None => selection.include.push(glob),
                    }
                }
            }
        }
        Ok(selection)
    }
}

/// Returns `raw_value` without a shell's quoting or another platform's separators, unless that is a guess.
fn resolve_path(raw_value: &str, call: &CallContext) -> Result<String, ToolError> {
    let path = normalize::normalize_path_argument(raw_value, call);
    if path == raw_value {
        return Ok(path);
    }
    if raw_value.trim_start_matches([' ', '"', '\'', '`']).starts_with('\\') && path.starts_with('/') {
        let problem = format!(
            "`{}` does not exist. To change `{}`, give that",
            escape_control_characters(raw_value),
            escape_control_characters(&path)
        );
        return Err(ToolError::invalid_argument("path", problem));
    }
    let with_separators = normalize::normalize_path_argument(&raw_value.replace('\\', "/"), call);
    if call.root.to_absolute_path(with_separators.as_ref()) != call.root.to_absolute_path(path.as_ref())
        && paths::path_exists(&with_separators, call)
    {
        let problem = format!(
            "it can mean `{}` or `{}`. Give one",
            escape_control_characters(&path),
            escape_control_characters(&with_separators)
        );
        return Err(ToolError::invalid_argument("path", problem));
    }
    Ok(path)
}

fn build_base_selection() -> Selection {
    Selection { include_hidden: true, skip_vcs: true, ..Selection::default() }
}

/// Resolves the globs of the argument `argument_name` against the files under `path`.
struct GlobResolver<'a> {
    argument_name: &'static str,
    path: &'a Path,
    scope: Scope,
    tool_state: &'a ToolState,
    call: &'a CallContext,
}

impl GlobResolver<'_> {
    fn resolve_glob(&self, glob: &str) -> Result<Interpretation, ToolError> {
        let is_exclusion = self.argument_name == "exclude" || glob.starts_with('!');
        // An exclusion that silently matches nothing widens the change, so any separator may make it a list.
        let separated: Vec<String> =
            glob.split([';', '|', ' ']).filter(|part| !part.is_empty()).map(From::from).collect();
        let list = match normalize::split_list(glob) {
            None if is_exclusion && separated != [glob] && !glob.contains(['{', '[']) => Some(separated),
            list => list,
        };
        let mut interpretations = vec![self.resolve_single_glob(glob)?];
        if let Some(parts) = list {
            if glob.starts_with('!') && !parts.iter().all(|part| part.starts_with('!')) {
                return Err(self.build_error(glob, "can negate its first glob or all of them. Give a list"));
            }
            let parts = parts.iter().map(|part| self.resolve_single_glob(part)).collect::<Result<Vec<_>, _>>()?;
            interpretations.insert(0, parts.concat());
        }
        if let Some(literal) = normalize::escape_existing_path(&self.call.root, self.path, glob) {
            interpretations.push(self.resolve_spelling(&literal)?);
        }
        self.select_interpretation(glob, interpretations)
    }

    /// Resolves a `glob` that is not a list. Spaces around an alternative count only if some file has them.
    fn resolve_single_glob(&self, glob: &str) -> Result<Interpretation, ToolError> {
        let verbatim = self.resolve_spelling(glob)?;
        let Some(trimmed) = normalize::trim_alternatives(glob) else { return Ok(verbatim) };
        let trimmed = self.resolve_spelling(&trimmed)?;
        if let (Ok(verbatim_files), Ok(trimmed_files)) = (self.list_files(&verbatim), self.list_files(&trimmed))
            && HashSet::<&BString>::from_iter(&verbatim_files).is_subset(&HashSet::from_iter(&trimmed_files))
        {
            return Ok(trimmed);
        }
        self.select_interpretation(glob, vec![verbatim, trimmed])
    }

    /// Resolves the separators, the anchor, the groups and the Unicode forms of `raw_value`.
    fn resolve_spelling(&self, raw_value: &str) -> Result<Interpretation, ToolError> {
        let (negation, glob) = raw_value.split_at(usize::from(raw_value.starts_with('!')));
        if self.argument_name == "exclude" && !negation.is_empty() {
            return Err(self.build_error(raw_value, "negates an exclusion. Give the files to change as `include`"));
        }
        let mut spellings = vec![glob.to_owned()];
        spellings.extend(normalize::convert_windows_separators(glob));
        spellings.extend(normalize::escape_byte_escapes(glob));
        let is_inclusion = self.argument_name == "include" && negation.is_empty();
        let mut anchored_globs = Vec::new();
        for spelling in spellings {
            for anchored in self.list_anchored_variants(&spelling)? {
                let literal_path = self.scope.path().join(anchored.trim_start_matches('/'));
                if is_inclusion && self.call.root.to_absolute_path(&literal_path).is_dir() {
                    anchored_globs.push(format!("/{}/**", anchored.trim_matches('/')).replace("//", "/"));
                }
                anchored_globs.push(anchored);
            }
        }
        let mut interpretations = Vec::new();
        for reading in anchored_globs.iter().flat_map(|glob| normalize::list_group_readings(glob)) {
            interpretations.push(vec![format!("{negation}{reading}")]);
            interpretations
                .extend(normalize::add_unicode_forms(&reading).map(|glob| vec![format!("{negation}{glob}")]));
        }
        self.select_interpretation(raw_value, interpretations)
    }

    /// Returns the possible interpretations of `glob`. It is relative to `path`, or to the root if it begins with
    /// `path`. A leading `/` anchors it at `path`.
    fn list_anchored_variants(&self, glob: &str) -> Result<Vec<String>, ToolError> {
        let directory = self.call.root.to_absolute_path(self.path);
        let relative = glob.trim_start_matches("./");
        let mut variants = Vec::new();
        if let Some(rest) = strip_directory(glob, &directory) {
            variants.push(format!("/{rest}"));
        } else if strip_directory(glob, self.call.root.path()).is_some() {
            return Err(self.build_error(glob, "is absolute and does not start with `path`. Make it relative"));
        }
        let root_relative_directory = directory.strip_prefix(self.call.root.path()).ok();
        if root_relative_directory == Some(Path::new(relative)) {
            variants.push(WHOLE_DIRECTORY_GLOB.to_owned());
        }
        match root_relative_directory.and_then(|prefix| strip_directory(relative, prefix)) {
            Some("") => variants.push(format!("/{relative}")),
            Some(rest) => variants.extend([format!("/{rest}"), format!("/{relative}")]),
            None if relative.len() < glob.len() => variants.push(format!("/{relative}")),
            None => variants.push(glob.to_owned()),
        }
        Ok(variants)
    }

    /// Returns the interpretation that matches files, or the first valid one if none does.
    fn select_interpretation(
        &self,
        glob: &str,
        mut candidates: Vec<Interpretation>,
    ) -> Result<Interpretation, ToolError> {
        if candidates.len() == 1 {
            return Ok(candidates.remove(0));
        }
        let mut valid: Vec<(Interpretation, Vec<BString>)> = Vec::new();
        for candidate in &candidates {
            match self.list_files(candidate) {
                Ok(files) if valid.iter().any(|(_, other)| *other == files) => {}
                Ok(files) => valid.push((candidate.clone(), files)),
                Err(SearchError::Selection(_)) => {}
                Err(error) => return Err(convert_search_error(error, self.call)),
            }
        }
        if valid.iter().any(|(_, files)| !files.is_empty()) {
            valid.retain(|(_, files)| !files.is_empty());
        }
        if valid.len() <= 1 {
            // If all are invalid, the search reports why.
            return Ok(valid.pop().map_or_else(|| candidates.remove(0), |(interpretation, _)| interpretation));
        }
        let mut problem = "is ambiguous. It can mean:".to_owned();
        for (interpretation, files) in &valid {
            let count = format_count(files.len() as u64, "file", "files");
            problem += &format!(
                "\n`{}` ({count}, such as {})",
                escape_control_characters(&interpretation.join("` and `")),
                escape_path(&files[0])
            );
        }
        problem += "\nGive a glob that has one meaning (a backslash escapes, {a,b} chooses), or a narrower `path`";
        Err(self.build_error(glob, &problem))
    }

    /// Lists the files that an interpretation includes or excludes, without reading them.
    fn list_files(&self, interpretation: &Interpretation) -> Result<Vec<BString>, SearchError> {
        let mut include = Vec::new();
        for glob in interpretation {
            let positive = glob.trim_start_matches('!');
            if self.argument_name == "exclude" || glob.starts_with('!') {
                // An excluded directory takes its contents with it.
                let name = positive.trim_end_matches('/');
                include.push(format!("{}{name}/**", if name.contains('/') { "" } else { "**/" }));
            }
            include.push(positive.to_owned());
        }
        let query = GrepQuery {
            pattern: Pattern::new(&["^"], PatternOptions::default())?,
            scopes: vec![self.scope.clone()],
            selection: Selection { include, ..build_base_selection() },
            options: SearchOptions { binary_mode: BinaryMode::All, ..SearchOptions::default() },
            definition_pattern: None,
        };
        let files = self.tool_state.candidate_finder.find_all_candidates(&query, &self.call.create_timeout_token())?;
        Ok(files.to_vec().iter().map(|file| file.get_display_path_parts().concat().into()).collect())
    }

    fn build_error(&self, glob: &str, problem: &str) -> ToolError {
        ToolError::invalid_argument(self.argument_name, format_args!("`{}` {problem}", escape_control_characters(glob)))
    }
}

/// Returns what follows `directory` and a slash at the start of `glob`.
fn strip_directory<'g>(glob: &'g str, directory: &Path) -> Option<&'g str> {
    let prefix = directory.to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/");
    if prefix.is_empty() {
        return None;
    }
    let prefix = prefix.trim_end_matches('/');
    glob.strip_prefix(prefix).or(glob.strip_prefix(&escape_glob(prefix)))?.strip_prefix('/')
}
