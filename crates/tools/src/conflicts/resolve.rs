//! Plans the edits that resolve conflicts.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use quiver_files::{Edit, EditPiece, EditedFile, ReplacementPlan};
use quiver_text::Encoding;
use quiver_tree::FileFilter;

use super::listing::ConflictLister;
use super::{Conflict, ConflictAddress, ConflictError, ConflictManager, ConflictedFile, RESOLVE_WITH_GIT_HINT, Side};
use crate::notes::{escape_control_characters, format_count};
use crate::replace::to_tool_error;
use crate::{CallContext, ToolError};

const SIDE_KEYWORDS: [(&str, &[Side]); 4] = [
    ("@ours", &[Side::Ours]),
    ("@theirs", &[Side::Theirs]),
    ("@base", &[Side::Base]),
    ("@both", &[Side::Ours, Side::Theirs]),
];

/// The arguments of `ops_replace` that apply to conflicts.
pub(crate) struct ResolveRequest<'a> {
    pub url: &'a str,
    pub replacement: &'a str,
    /// The compiled `include` and `exclude`.
    pub filter: FileFilter,
    pub literal: Option<bool>,
    pub max_replacements: Option<u64>,
    pub encoding: Option<&'static Encoding>,
}

pub(crate) struct Resolution {
    pub plan: ReplacementPlan,
    /// The changed file, if the plan may leave other blocks in it. Pass it to [`ConflictManager::refresh_locations`].
    pub partial_file: Option<PathBuf>,
    pub notes: Vec<String>,
}

impl ConflictManager {
    /// Plans the edits for the conflicts that `request` selects, and writes no file of the worktree.
    pub fn plan_resolution(&self, request: &ResolveRequest<'_>, call: &CallContext) -> Result<Resolution, ToolError> {
        let to_path_error = |error: ConflictError| ToolError::invalid_argument("path", error);
        let address = ConflictAddress::parse(request.url).map_err(to_path_error)?;
        if address.side.is_some() || address.number.is_none() && !request.url.contains('*') {
            return Err(ToolError::invalid_argument(
                "path",
                "give conflict://N for one conflict, or conflict://* for all",
            ));
        }
        check_replacement(request.replacement)?;
        check_literal(request)?;
        let host_resource = call.host.resources.get(request.url).map(|host_resource| &*host_resource.content);
        let (conflicts, mut notes) = self.select_conflicts(&address, call, host_resource).map_err(to_path_error)?;
        let (selected, unselected): (Vec<Conflict>, Vec<Conflict>) =
            conflicts.into_iter().partition(|conflict| is_selected(&conflict.file, &request.filter, call));
        if selected.is_empty()
            && let Some(first) = unselected.first()
        {
            return Err(ToolError::new(format_args!(
                "Nothing was changed: `include` and `exclude` select no conflict at this path. conflict://{} is in {}",
                first.number,
                escape_control_characters(&first.file.display_path)
            )));
        }
        let (blocks, markerless): (Vec<Conflict>, Vec<Conflict>) =
            selected.into_iter().partition(|conflict| conflict.block_index.is_some());
        let markerless_note =
            markerless.first().map(|conflict| format!("{}. {RESOLVE_WITH_GIT_HINT}", conflict.format_summary()));
        if blocks.is_empty() {
            return Err(ToolError::invalid_argument("path", markerless_note.or(notes.pop()).unwrap_or_default()));
        }
        let match_count = blocks.len() as u64;
        if let Some(limit) = request.max_replacements.filter(|&limit| match_count > limit) {
            return Err(ToolError::new(format_args!(
                "Nothing was changed: the number of conflicts ({match_count}) is over `maxReplacements` ({limit}). \
                 Raise it, or narrow the path or `include`"
            )));
        }

        let mut plan = ReplacementPlan { match_count, ..ReplacementPlan::default() };
        for file_blocks in blocks.chunk_by(|a, b| Arc::ptr_eq(&a.file, &b.file)) {
            let edited = match request.encoding {
                Some(_) => edit_file_in_encoding(file_blocks, request, address.number.is_some(), call)?,
                None => edit_file(file_blocks, request.replacement, call)?,
            };
            plan.files.push((file_blocks[0].file.display_path.as_str().into(), edited));
        }
        plan.file_count = plan.files.len() as u64;
        let mut notes = vec!["Nothing is staged".to_owned()];
        notes.extend(
            markerless_note.map(|first| format!("{} conflict(s) are left, the first being {first}", markerless.len())),
        );
        if !unselected.is_empty() {
            let count = format_count(unselected.len() as u64, "conflict", "conflicts");
            notes.push(format!("`include` and `exclude` left out {count}"));
        }
        let partial_file = address.number.map(|_| blocks[0].file.unmerged.path.clone());
        Ok(Resolution { plan, partial_file, notes })
    }

    /// Records where the remaining blocks of `file` are, so that they keep their numbers through a further edit.
    pub fn refresh_locations(&self, file: &Path, call: &CallContext) {
        _ = ConflictLister::new(&self.store, call).and_then(|lister| lister.list_file(file));
    }
}

/// Globs start at the root, so none can include or exclude a file outside it. Any glob leaves such a file out.
fn is_selected(file: &ConflictedFile, filter: &FileFilter, call: &CallContext) -> bool {
    !filter.has_patterns()
        || file.unmerged.path.starts_with(call.root.path()) && filter.is_file_selected(file.display_path.as_bytes())
}

/// Replaces `conflicts`, which are blocks of one file.
fn edit_file(conflicts: &[Conflict], replacement: &str, call: &CallContext) -> Result<EditedFile, ToolError> {
    let edits = conflicts.iter().map(|conflict| build_edit(conflict, replacement)).collect::<Result<Vec<_>, _>>();
    let edits = edits.map_err(|problem| ToolError::invalid_argument("replacement", problem))?;
    apply_edits(&conflicts[0].file, &edits, call)
}

/// Decodes the file again, since blocks are numbered in the detected encoding whatever a call specifies.
fn edit_file_in_encoding(
    conflicts: &[Conflict],
    request: &ResolveRequest<'_>,
    is_explicit: bool,
    call: &CallContext,
) -> Result<EditedFile, ToolError> {
    let numbered_file = &conflicts[0].file;
    let path = escape_control_characters(&numbered_file.display_path);
    let file = Arc::new(ConflictedFile::read(numbered_file.unmerged.clone(), request.encoding, is_explicit, call));
    let mut blocks = file.blocks.iter().enumerate();
    let mut decoded = Vec::new();
    for conflict in conflicts {
        let lines = conflict.get_block().map(|block| block.line_range);
        let (index, _) = blocks.find(|(_, block)| Some(block.line_range) == lines).ok_or_else(|| {
            ToolError::invalid_argument(
                "encoding",
                format_args!("{path} has no conflict {} in this encoding", conflict.number),
            )
        })?;
        decoded.push(Conflict { file: file.clone(), block_index: Some(index), ..*conflict });
    }
    let edited = edit_file(&decoded, request.replacement, call)?;
    if edited.change.before != apply_edits(numbered_file, &[], call)?.change.before {
        return Err(ToolError::new(format_args!(
            "Nothing was changed: another program changed {path} during the call"
        )));
    }
    Ok(edited)
}

fn apply_edits(file: &ConflictedFile, edits: &[Edit<'_>], call: &CallContext) -> Result<EditedFile, ToolError> {
    let (text, _) = file.content.as_ref().expect("a file with blocks has text");
    text.decode_with_offsets(true)
        .and_then(|mapped| text.apply_edits(&mapped, edits, true))
        .map_err(|error| to_tool_error(error, call))
}

/// Returns the sides that `line` stands for, if it is just one of `SIDE_KEYWORDS`.
fn parse_side_keyword(line: &str) -> Option<&'static [Side]> {
    SIDE_KEYWORDS.iter().find(|(keyword, _)| *keyword == line.trim()).map(|&(_, sides)| sides)
}

/// Refuses a `literal` that contradicts how the replacement is read: side keywords are expanded, and `$` is not.
fn check_literal(request: &ResolveRequest<'_>) -> Result<(), ToolError> {
    let problem = match request.literal {
        Some(true) if request.replacement.lines().any(|line| parse_side_keyword(line).is_some()) => {
            "the replacement has a line that stands for a side, such as @ours, and so is not literal. Omit `literal`"
        }
        Some(false) if request.replacement.contains('$') => {
            "a conflict has no groups for the replacement's $ to refer to. Omit `literal` to write $ as it is"
        }
        _ => return Ok(()),
    };
    Err(ToolError::invalid_argument("literal", problem))
}

/// Builds the edit that replaces the block of `conflict`. A line of `replacement` that is a side keyword expands to
/// those sides.
fn build_edit<'t>(conflict: &'t Conflict, replacement: &'t str) -> Result<Edit<'t>, ConflictError> {
    const BOM: &[u8] = "\u{feff}".as_bytes();
    let text = conflict.file.get_normalized_text();
    let range = conflict.get_block().expect("the conflict has markers").byte_range.clone();
    // In a block at the top of the file each side has its own BOM. The result gets at most one, at its start.
    let get_bom_len =
        |side: &Range<usize>| if range.start == 0 && text[side.clone()].starts_with(BOM) { BOM.len() } else { 0 };
    let our_bom = conflict.get_side_range(Side::Ours).ok().filter(|ours| get_bom_len(ours) > 0);
    let insert_lines = |pieces: &mut Vec<EditPiece<'t>>, lines: &'t str| {
        if let Some(ours) = &our_bom
            && pieces.is_empty()
        {
            pieces.push(EditPiece::Copied(ours.start..ours.start + BOM.len()));
        }
        pieces.extend([EditPiece::Inserted(lines), EditPiece::Inserted("\n")]);
    };
    let mut pieces = Vec::new();
    let mut last_side = None;
    for line in parse_side_keyword(replacement).map_or(replacement, |_| replacement.trim()).lines() {
        let Some(sides) = parse_side_keyword(line) else {
            insert_lines(&mut pieces, line);
            last_side = None;
            continue;
        };
        for &side in sides {
            match conflict.find_index_base(Some(side))? {
                Some(base) if !base.is_exact => return Err(ConflictError::InexactBase(conflict.number)),
                Some(base) if base.text.is_empty() => continue,
                Some(base) => insert_lines(&mut pieces, base.text.strip_suffix('\n').unwrap_or(base.text)),
                None => {
                    let side_range = conflict.get_side_range(side)?;
                    if side_range.is_empty() {
                        continue;
                    }
                    let bom_len = if pieces.is_empty() { 0 } else { get_bom_len(&side_range) };
                    pieces.push(EditPiece::Copied(side_range.start + bom_len..side_range.end));
                }
            }
            last_side = Some(side);
        }
    }
    // Git terminates a side's last line before the marker, even if that side's file has no final newline.
    let version = last_side.and_then(|side| conflict.file.unmerged.stages[side as usize].as_ref()?.content.as_ref());
    let is_unterminated = version.and_then(|bytes| bytes.last()).is_some_and(|&last| last != b'\n');
    if is_unterminated && range.end == text.len() {
        match pieces.last_mut() {
            Some(EditPiece::Copied(side_range)) => side_range.end -= 1,
            _ => _ = pieces.pop(),
        }
    }
    Ok(Edit { range, pieces })
}

/// Refuses a misspelled or numbered side keyword, which would otherwise be written into the file as text.
fn check_replacement(replacement: &str) -> Result<(), ToolError> {
    let normalized = replacement.trim().to_lowercase();
    let is_misspelling = |(keyword, _): &(&str, _)| {
        normalized == keyword[1..]
            || normalized.starts_with('@')
                && normalized.len() < 10
                && strsim::damerau_levenshtein(&normalized, keyword) <= 1
    };
    if SIDE_KEYWORDS.iter().any(is_misspelling)
        && !SIDE_KEYWORDS.iter().any(|(keyword, _)| *keyword == replacement.trim())
    {
        return Err(ToolError::invalid_argument("replacement", "the choices are @ours, @theirs, @base and @both"));
    }
    let is_numbered = |(number, rest): (&str, &str)| {
        number.trim().parse::<u32>().is_ok() && SIDE_KEYWORDS.iter().any(|(keyword, _)| *keyword == rest.trim())
    };
    if replacement.lines().filter_map(|line| line.split_once(':')).any(is_numbered) {
        return Err(ToolError::invalid_argument(
            "replacement",
            "one replacement serves every conflict at the path. For different ones, make a call for each conflict://N",
        ));
    }
    Ok(())
}
