//! Converts the matches of a tag query into definitions.

use std::cmp::Reverse;
use std::ops::Range;

use tree_sitter::{Node, Query, QueryMatch};

use crate::Definition;
use crate::signature::{collapse_whitespace, extract_signature};

/// The kinds of node that count as part of the single definition inside them.
const WRAPPER_NODE_KINDS: &str = "pointer_declarator reference_declarator parenthesized_declarator function_declarator attributed_declarator \
    function_definition declaration field_declaration template_declaration decorated_definition export_statement ambient_declaration \
    lexical_declaration variable_declaration expression_statement type_declaration";

/// One match of a tag query.
#[derive(Clone, Copy)]
pub(crate) struct Tag<'a> {
    pub pattern_index: usize,
    /// The suffix of the `@definition.` capture. A query uses `none` to override a later pattern's false positive.
    kind: &'a str,
    node: Node<'a>,
    pub name: Node<'a>,
}

/// A definition and the byte range that decides which definitions nest in it.
pub(crate) struct LocatedDefinition {
    byte_range: Range<usize>,
    definition: Definition,
}

impl<'a> Tag<'a> {
    /// Returns `None` unless `query_match` has both a `@name` and a `@definition.*` capture.
    pub fn from_match(query: &'a Query, query_match: &QueryMatch<'_, 'a>) -> Option<Tag<'a>> {
        let captures =
            query_match.captures().iter().map(|capture| (query.capture_names()[capture.index as usize], capture.node));
        let (_, name) = captures.clone().find(|&(label, _)| label == "name")?;
        let (kind, node) =
            captures.clone().find_map(|(label, node)| Some((label.strip_prefix("definition.")?, node)))?;
        Some(Tag { pattern_index: query_match.pattern_index, kind, node, name })
    }

    /// Returns the definition that this tag marks in `text`, or `None` if the tag is a false positive.
    pub fn build_definition(&self, text: &str) -> Option<LocatedDefinition> {
        let (node, body) = self.find_outer_node_and_body();
        let is_prototype = self.node.kind() == "function_declarator" && body.is_none();
        // A parameter, or a local such as `Lock guard(mutex);`, parses as a prototype but declares no function.
        let is_variable = is_prototype
            && (has_parent_kind(self.node, "parameter_declaration") || has_parent_kind(node, "compound_statement"));
        let name = text.get(self.name.byte_range())?.trim();
        if self.kind == "none" || name.is_empty() || is_variable {
            return None;
        }
        let definition = Definition {
            name: collapse_whitespace(name),
            kind: if is_prototype { "declaration" } else { self.kind }.to_owned(),
            signature: extract_signature(text, node, self.name, body),
            name_line: get_first_line(self.name),
            first_line: get_first_line(find_first_annotation(text, node)),
            last_line: get_last_line(node),
            parent: None,
            depth: 0,
        };
        Some(LocatedDefinition { byte_range: node.byte_range(), definition })
    }

    /// Returns the outermost wrapper of the tagged node, and the definition's body if there is one.
    fn find_outer_node_and_body(&self) -> (Node<'a>, Option<Node<'a>>) {
        let mut node = self.node;
        let mut body = node.child_by_field_name("body");
        while let Some(parent) = node.parent()
            && is_wrapper_of(parent, node)
        {
            node = parent;
            body = body.or(parent.child_by_field_name("body"));
        }
        let get_value_body = |field| self.node.child_by_field_name(field)?.child_by_field_name("body");
        (node, body.or_else(|| ["value", "right"].into_iter().find_map(get_value_body)))
    }
}

/// Returns whether `parent` belongs to the definition `child`.
///
/// A declaration does not belong to a struct that is its type, and a group of types does not belong to one member.
fn is_wrapper_of(parent: Node<'_>, child: Node<'_>) -> bool {
    if !WRAPPER_NODE_KINDS.split_whitespace().any(|kind| kind == parent.kind()) {
        return false;
    }
    let is_type_or_body = ["type", "body"].iter().any(|field| parent.child_by_field_name(field) == Some(child));
    let siblings = [child.prev_named_sibling(), child.next_named_sibling()];
    !is_type_or_body && !siblings.iter().flatten().any(|sibling| sibling.kind() == child.kind())
}

fn has_parent_kind(node: Node<'_>, kind: &str) -> bool {
    node.parent().is_some_and(|parent| parent.kind() == kind)
}

/// Returns the first of the comments, attributes and decorators directly above `node`, or `node` if it has none.
fn find_first_annotation<'a>(text: &str, node: Node<'a>) -> Node<'a> {
    let mut first = node;
    while let Some(previous) = first.prev_named_sibling()
        && (previous.kind().contains("comment") || ["attribute_item", "decorator"].contains(&previous.kind()))
    {
        let line_prefix = text[..previous.start_byte()].rsplit('\n').next().unwrap_or_default();
        let is_adjacent = get_last_line(previous) + 1 >= get_first_line(first);
        let is_module_comment = text[previous.byte_range()].starts_with("//!");
        if !line_prefix.trim().is_empty() || !is_adjacent || is_module_comment {
            break;
        }
        first = previous;
    }
    first
}

fn get_first_line(node: Node<'_>) -> u64 {
    node.start_position().row as u64 + 1
}

/// Returns the last line of `node`, not counting a line terminator that the node includes.
fn get_last_line(node: Node<'_>) -> u64 {
    let end = node.end_position();
    end.row as u64 + u64::from(end.column > 0 || end.row == node.start_position().row)
}

/// Extends each Markdown heading to the next heading of the same or a higher level.
///
/// The grammar has such sections only for `#` headings.
pub(crate) fn extend_to_section_ends(headings: &mut [LocatedDefinition], text: &str) {
    // For each level, the end offset and the last line of the current section.
    let mut section_ends = [(text.len(), text.lines().count() as u64); 6];
    for LocatedDefinition { byte_range, definition } in headings.iter_mut().rev() {
        let source = text[byte_range.clone()].trim();
        let level = match source.bytes().take_while(|&byte| byte == b'#').count() {
            0 if source.ends_with('=') => 1,
            0 => 2,
            hash_count => hash_count.min(6),
        };
        (byte_range.end, definition.last_line) = section_ends[level - 1];
        section_ends[level - 1..].fill((byte_range.start, definition.first_line - 1));
    }
}

/// Sorts `located` into source order and sets each definition's `parent` and `depth` from the byte ranges.
pub(crate) fn assign_parents(mut located: Vec<LocatedDefinition>) -> Vec<Definition> {
    located.sort_by_key(|item| (item.byte_range.start, Reverse(item.byte_range.end)));
    let mut definitions = Vec::with_capacity(located.len());
    let mut ancestors: Vec<(usize, Range<usize>)> = Vec::new();
    for LocatedDefinition { byte_range, definition } in located {
        while let Some((_, outer)) = ancestors.last()
            && (outer.end < byte_range.end || *outer == byte_range || outer.end <= byte_range.start)
        {
            ancestors.pop();
        }
        let parent = ancestors.last().map(|&(index, _)| index);
        definitions.push(Definition { parent, depth: ancestors.len(), ..definition });
        ancestors.push((definitions.len() - 1, byte_range));
    }
    definitions
}
