//! Restores the logical order of a line that has right-to-left text.
//!
//! Producers draw such a line from either end, or word by word, so only glyph positions are reliable. They give the
//! visual order, and the Unicode bidirectional algorithm is nearly its own inverse.

use unicode_bidi::{BidiClass, Level, ParagraphBidiInfo, bidi_class};

use crate::line::{Line, WORD_GAP};

const BRACKET_PAIRS: [(&str, &str); 3] = [("(", ")"), ("[", "]"), ("{", "}")];

/// A glyph and its combining marks, whose characters are already in logical order.
struct Cluster {
    text: String,
    left: f64,
    right: f64,
}

pub fn has_rtl_text(text: &str) -> bool {
    !text.is_ascii() && text.chars().any(|character| get_direction(character) == Some(Level::rtl()))
}

/// Returns whether most of the letters of `lines` are right-to-left.
pub fn is_mostly_rtl(lines: &[Line]) -> bool {
    if !lines.iter().any(|line| has_rtl_text(&line.text)) {
        return false;
    }
    let directions = lines.iter().flat_map(|line| line.text.chars()).filter_map(get_direction);
    directions.map(|direction| if direction.is_rtl() { 1 } else { -1 }).sum::<i64>() >= 0
}

/// Returns the text of `line` in logical order. `is_page_rtl` is the direction of a line whose two ends disagree.
pub fn format_in_logical_order(line: &Line, is_page_rtl: bool) -> String {
    let visual = list_visual_clusters(line);
    let mut directions = visual.iter().flat_map(|text| text.chars()).filter_map(get_direction);
    let base_level = match (directions.next(), directions.next_back()) {
        (Some(left), right) if right.is_none_or(|right| right == left) => left,
        _ if is_page_rtl => Level::rtl(),
        _ => Level::ltr(),
    };
    let visual: Vec<&str> = visual.iter().map(String::as_str).collect();
    let mut levels = resolve_levels(&visual, base_level);
    let mut logical = reorder_items(&visual, &levels);
    if reorder_items(&logical, &resolve_levels(&logical, base_level)) != visual {
        // The level of a number depends on the letter before it, which in right-to-left text is the one to its right.
        let reversed: Vec<&str> = visual.iter().rev().copied().collect();
        levels = resolve_levels(&reversed, base_level);
        levels.reverse();
        logical = reorder_items(&visual, &levels);
    }
    correct_mirrored_brackets(&mut logical, &reorder_items(&levels, &levels));
    logical.concat()
}

fn get_direction(character: char) -> Option<Level> {
    match bidi_class(character) {
        BidiClass::L => Some(Level::ltr()),
        BidiClass::R | BidiClass::AL => Some(Level::rtl()),
        _ => None,
    }
}

/// Returns the texts of the clusters of `line` from left to right, with a space for each gap between words.
fn list_visual_clusters(line: &Line) -> Vec<String> {
    let mut clusters = Vec::new();
    let mut marks = Vec::new();
    for glyph in &line.glyphs {
        let text = &line.text[glyph.range.clone()];
        if !text.is_empty() && text.chars().all(|character| bidi_class(character) == BidiClass::NSM) {
            marks.push((text, glyph.left));
        } else {
            clusters.push(Cluster { text: text.to_owned(), left: glyph.left, right: glyph.right });
        }
    }
    clusters.sort_by(|a, b| a.left.total_cmp(&b.left));
    for (text, left) in marks {
        // A mark's origin is over its base, or slightly left of it.
        let index = clusters.partition_point(|cluster| cluster.left <= left + WORD_GAP / 2.0).saturating_sub(1);
        match clusters.get_mut(index) {
            Some(base) => base.text.push_str(text),
            None => clusters.push(Cluster { text: text.to_owned(), left, right: left }),
        }
    }
    let mut texts: Vec<String> = Vec::new();
    let mut right = f64::NEG_INFINITY;
    for cluster in clusters {
        let needs_space = cluster.text == " " || cluster.left - right > WORD_GAP;
        if needs_space && texts.last().is_some_and(|last| last != " ") {
            texts.push(" ".to_owned());
        }
        right = right.max(cluster.right);
        if !cluster.text.trim().is_empty() {
            texts.push(cluster.text);
        }
    }
    texts.pop_if(|last| last == " ");
    texts
}

/// Returns the embedding level of each of `clusters`, none of which may be empty.
fn resolve_levels(clusters: &[&str], base_level: Level) -> Vec<Level> {
    let text: String = clusters.iter().filter_map(|cluster| cluster.chars().next()).collect();
    ParagraphBidiInfo::new(&text, Some(base_level)).reordered_levels_per_char(0..text.len())
}

fn reorder_items<T: Copy>(items: &[T], levels: &[Level]) -> Vec<T> {
    ParagraphBidiInfo::reorder_visual(levels).into_iter().map(|index| items[index]).collect()
}

/// Swaps the brackets in right-to-left runs if they face away from their words.
///
/// Some fonts map a mirrored bracket to the character that was typed, and others to the one that it looks like.
fn correct_mirrored_brackets(clusters: &mut [&str], levels: &[Level]) {
    let is_word = |index: usize| clusters.get(index).is_some_and(|text| text.starts_with(char::is_alphanumeric));
    let mut mirrored_score = 0;
    let mut replacements = Vec::new();
    for (index, &text) in clusters.iter().enumerate().filter(|&(index, _)| levels[index].is_rtl()) {
        for (opening, closing) in BRACKET_PAIRS {
            let opening_score = i32::from(is_word(index + 1)) - i32::from(is_word(index.wrapping_sub(1)));
            if text == opening {
                mirrored_score -= opening_score;
                replacements.push((index, closing));
            } else if text == closing {
                mirrored_score += opening_score;
                replacements.push((index, opening));
            }
        }
    }
    if mirrored_score > 0 {
        for (index, text) in replacements {
            clusters[index] = text;
        }
    }
}
