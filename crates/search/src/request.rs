//! Compiles a grep request and runs it with its fallbacks. The `grep` tool and `quiver grep` both start here.

use quiver_os::CancellationToken;
use quiver_tree::Selection;

use crate::page::search_page;
use crate::{
    CandidateFinder, CursorState, GrepQuery, PageRequest, PageResult, Pattern, PatternOptions, Root, Scope,
    SearchError, SearchOptions,
};

/// A content search as an interface describes it, before any pattern is compiled.
pub struct GrepRequest<'a> {
    /// A line matches if any of these patterns does.
    pub patterns: &'a [String],
    pub pattern_options: PatternOptions,
    pub definition_mode: DefinitionMode,
    pub scopes: Vec<Scope>,
    pub overlap_policy: OverlapPolicy,
    pub selection: Selection,
    pub options: SearchOptions,
}

/// Selects whether the patterns match lines or the names of definitions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DefinitionMode {
    Off,
    /// Only definitions match. This suits output that cannot label a line as a plain match, such as a count.
    Strict,
    /// If no definition matches, the search is repeated for plain matches. The parser can miss a definition, and an
    /// empty result would suggest that the name does not exist.
    WithFallback,
}

/// Selects what happens if one scope contains another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OverlapPolicy {
    /// Compilation fails. Paging identifies a file by its path, so no file may occur twice.
    Reject,
    /// A file is searched once for each scope that contains it, as in ripgrep.
    SearchEach,
}

impl GrepRequest<'_> {
    /// Parses the patterns and validates the scopes.
    pub fn compile(self) -> Result<CompiledGrep, SearchError> {
        let (pattern, definition_pattern) = self.compile_patterns()?;
        if self.overlap_policy == OverlapPolicy::Reject {
            check_scopes_are_disjoint(&self.scopes)?;
        }
        let GrepRequest { scopes, selection, options, definition_mode, .. } = self;
        let query = GrepQuery { pattern, scopes, selection, options, definition_pattern };
        Ok(CompiledGrep { query, definition_mode, ignored_contents_root: None })
    }

    /// Returns the pattern for lines and, in a search for definitions, the pattern for names.
    fn compile_patterns(&self) -> Result<(Pattern, Option<Pattern>), SearchError> {
        let mut options = self.pattern_options;
        let mut patterns = self.patterns;
        let regexes: Vec<String>;
        // A literal cannot express an optional CR, so each of its line terminators matches both LF and CRLF.
        if options.literal && options.multiline && patterns.iter().any(|literal| literal.contains('\n')) {
            let to_regex =
                |literal: &String| regex_syntax::escape(&literal.replace("\r\n", "\n")).replace('\n', r"\r?\n");
            regexes = patterns.iter().map(to_regex).collect();
            patterns = &regexes;
            options.literal = false;
        }
        if self.definition_mode == DefinitionMode::Off {
            return Ok((Pattern::new(patterns, options)?, None));
        }
        let (line_pattern, name_pattern) = Pattern::for_definitions(patterns, options)?;
        Ok((line_pattern, Some(name_pattern)))
    }
}

fn check_scopes_are_disjoint(scopes: &[Scope]) -> Result<(), SearchError> {
    let mut disk_scopes: Vec<&Scope> = scopes.iter().filter(|scope| !scope.is_text()).collect();
    // Paths compare by component, so a directory sorts immediately before its descendants.
    disk_scopes.sort_by_key(|scope| scope.path());
    let format_path = |scope: &Scope| {
        if scope.display_prefix.is_empty() { ".".to_owned() } else { scope.display_prefix.to_string() }
    };
    for [outer, inner] in disk_scopes.array_windows() {
        if inner.path().starts_with(outer.path()) {
            return Err(SearchError::OverlappingScopes { outer: format_path(outer), inner: format_path(inner) });
        }
    }
    Ok(())
}

/// A query together with the fallbacks that apply if it finds nothing.
///
/// A fallback changes the query permanently, so [`query`](Self::query) always describes the latest result.
pub struct CompiledGrep {
    query: GrepQuery,
    definition_mode: DefinitionMode,
    ignored_contents_root: Option<Root>,
}

impl CompiledGrep {
    pub fn query(&self) -> &GrepQuery {
        &self.query
    }

    /// Makes [`search_page`](Self::search_page) search a scope whose entries are all ignored, such as `.venv`, unless
    /// that scope is `root` or one of its ancestors.
    pub fn enable_ignored_contents(&mut self, root: &Root) {
        self.ignored_contents_root = Some(root.clone());
    }

    /// Calls `search` with the query. If `has_match` rejects the result and the mode is
    /// [`DefinitionMode::WithFallback`], calls it again with the query for plain matches.
    pub fn search_with_fallback<T, E>(
        &mut self,
        mut search: impl FnMut(&GrepQuery) -> Result<T, E>,
        has_match: impl FnOnce(&T) -> bool,
    ) -> Result<T, E> {
        let result = search(&self.query)?;
        if self.apply_definition_fallback(has_match(&result)) { search(&self.query) } else { Ok(result) }
    }

    /// Returns the page that follows `cursor`. Later pages search for definitions only if the first page did.
    pub fn search_page(
        &mut self,
        finder: &CandidateFinder,
        request: PageRequest,
        cursor: &CursorState,
        cancellation: &CancellationToken,
    ) -> Result<PageResult, SearchError> {
        if !cursor.is_first_page() && !cursor.has_definition_pattern {
            self.query.definition_pattern = None;
        }
        let search = |query: &GrepQuery| search_page(finder, query, request, cursor, cancellation);
        let mut result = search(&self.query)?;
        if self.include_ignored_contents(&result) {
            result = search(&self.query)?;
        }
        if cursor.is_first_page() && self.apply_definition_fallback(!result.files.is_empty()) {
            result = search(&self.query)?;
        }
        Ok(result)
    }

    /// Switches the query to plain matches if the fallback applies, and returns whether the query changed.
    fn apply_definition_fallback(&mut self, has_match: bool) -> bool {
        if has_match || self.definition_mode != DefinitionMode::WithFallback {
            return false;
        }
        self.query.definition_pattern.take().is_some()
    }

    /// Includes the contents of each scope whose entries are all ignored, and returns whether there is such a scope.
    fn include_ignored_contents(&mut self, result: &PageResult) -> bool {
        let Some(root) = &self.ignored_contents_root else { return false };
        // The check reads ignore files, so it runs only if `result` shows that a scope may have been skipped entirely.
        let may_have_empty_scope = result.files.is_empty() || self.query.scopes.len() > 1;
        if result.omitted_files.skipped_paths.ignored.count == 0 || !may_have_empty_scope {
            return false;
        }
        let mut is_changed = false;
        for scope in &mut self.query.scopes {
            is_changed |= scope.include_ignored_contents(root);
        }
        is_changed
    }
}
