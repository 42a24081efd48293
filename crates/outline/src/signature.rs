//! Extracts a definition's signature as one line of text.

use tree_sitter::Node;

/// The maximum length of a signature in source bytes, which bounds a constant with a very long value.
const MAX_SIGNATURE_BYTES: usize = 2000;

/// Returns the text of `node` from the line of `name` up to `body`, with whitespace collapsed.
///
/// A signature over [`MAX_SIGNATURE_BYTES`] is truncated and ends in `…`.
pub(crate) fn extract_signature(text: &str, node: Node<'_>, name: Node<'_>, body: Option<Node<'_>>) -> String {
    let line_start = name.start_byte() - name.start_position().column;
    let start = line_start.max(node.start_byte().min(name.start_byte()));
    let end = find_signature_end(text, name, body).min(node.end_byte().max(name.end_byte()));
    let truncated_end = text.floor_char_boundary(end.min(start + MAX_SIGNATURE_BYTES));
    let source = text.get(start..truncated_end).unwrap_or_default();
    let line = collapse_whitespace(source).replace("( ", "(").replace(", )", ")").replace(" )", ")");
    let signature = line.trim_end_matches([' ', '{', '[', ':', ';', '\\']).trim_end_matches(" =");
    let ellipsis = if truncated_end < end { "…" } else { "" };
    // The name in a C typedef follows the body.
    if signature.starts_with('}') {
        let before_body = text[node.byte_range()].split('{').next().unwrap_or_default();
        return format!("{} {{ … {signature}{ellipsis}", collapse_whitespace(before_body));
    }
    format!("{signature}{ellipsis}")
}

/// Returns the offset where `body` starts, or else the end of the line of `name` or of a multi-line parameter list.
fn find_signature_end(text: &str, name: Node<'_>, body: Option<Node<'_>>) -> usize {
    if let Some(mut body) = body {
        // A comment or a constructor's initializer list may precede the body.
        while let Some(previous) = body.prev_named_sibling()
            && ["comment", "field_initializer_list", "constructor_initializer"].contains(&previous.kind())
        {
            body = previous;
        }
        if body.start_byte() >= name.end_byte() {
            return body.start_byte();
        }
    }
    let (through_name, after_name) = text.split_at(name.end_byte());
    let rest_of_line_bytes = if through_name.ends_with('\n') { 0 } else { after_name.find('\n').unwrap_or(0) };
    let line_end = name.end_byte() + rest_of_line_bytes;
    let mut ancestors = std::iter::successors(name.parent(), Node::parent).take(2);
    let parameters = ancestors.find_map(|ancestor| ancestor.child_by_field_name("parameters"));
    parameters.map_or(line_end, |parameters| parameters.end_byte().max(line_end))
}

/// Returns `text` trimmed, with each run of whitespace replaced by one space.
pub(crate) fn collapse_whitespace(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}
