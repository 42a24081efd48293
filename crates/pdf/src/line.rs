//! One line of a page, with the position of each glyph.

use std::ops::Range;

/// The font size in glyph units.
pub const EM: f64 = 1000.0;
/// A gap over this separates words. It is wider than kerning and narrower than a space in tightly justified text.
pub const WORD_GAP: f64 = 0.15 * EM;

/// Consecutively drawn glyphs that share a baseline or a column.
#[derive(Default)]
pub struct Line {
    /// The text in drawing order, with inferred spaces.
    pub text: String,
    pub glyphs: Vec<LineGlyph>,
    pub starts_paragraph: bool,
    /// Whether the glyphs are stacked vertically although their font is horizontal.
    pub is_column: bool,
}

/// A glyph's characters, and its extent along the baseline in the units of its line's first glyph.
pub struct LineGlyph {
    /// The glyph's bytes in [`Line::text`].
    pub range: Range<usize>,
    pub left: f64,
    pub right: f64,
}

impl Line {
    /// Appends `text`, and collapses leading and repeated whitespace.
    pub fn push_text(&mut self, text: &str) {
        for character in text.chars() {
            if !character.is_whitespace() {
                self.text.push(character);
            } else if !self.text.is_empty() && !self.text.ends_with(' ') {
                self.text.push(' ');
            }
        }
    }
}
