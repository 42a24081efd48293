//! Turns the glyphs that a page draws into words and lines, in the order in which it draws them.

use hayro_interpret::font::{Glyph, GlyphRun};
use hayro_interpret::hayro_cmap::WritingMode;
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo::{Affine, BezPath, Point, Rect};
use hayro_interpret::{
    BlendMode, ClipPath, Context, Device, DrawMode, DrawProps, Image, ImageDrawProps, InterpreterCache,
    InterpreterSettings, RenderContent, SoftMask, interpret_page,
};

use crate::glyph_text::{FontRepairCache, GlyphDecoder};
use crate::line::{EM, Line, LineGlyph, WORD_GAP};
use crate::{PageText, bidi, form};

/// A baseline offset over this starts a line. It exceeds a superscript's offset.
const LINE_GAP: f64 = 0.7 * EM;
const PARAGRAPH_GAP: f64 = 1.9 * EM;
/// Glyphs that are stacked this closely are a vertical line. The lines of horizontal text are further apart.
const MAX_COLUMN_PITCH: f64 = 1.1 * EM;
/// A page is unreadable if at least this percentage of its characters is U+FFFD.
const UNREADABLE_PERCENTAGE: usize = 75;

/// The fonts that the pages of one file share.
#[derive(Default)]
pub struct DocumentCache<'a> {
    interpreter: InterpreterCache<'a>,
    font_repairs: FontRepairCache<'a>,
}

/// Returns the text of `page`, with spaces and line breaks inferred from glyph positions, and then its form values.
pub fn extract_page_text<'a>(page: &Page<'a>, cache: &DocumentCache<'a>) -> PageText {
    let (width, height) = page.render_dimensions();
    let area = Rect::new(0.0, 0.0, width.into(), height.into());
    let interpret_content = |render_content, extractor: &mut TextExtractor| {
        let settings = InterpreterSettings { render_content, ..InterpreterSettings::default() };
        let mut context = Context::new(Affine::IDENTITY, area, &cache.interpreter, page.xref(), settings);
        interpret_page(page, &mut context, extractor);
    };
    let mut extractor = TextExtractor { decoder: GlyphDecoder::new(page, &cache.font_repairs), ..Default::default() };
    interpret_content(RenderContent::PAGE, &mut extractor);
    let fields = form::list_filled_fields(page);
    extractor.excluded_areas = fields.iter().map(|field| field.area).collect();
    interpret_content(RenderContent::ANNOTATIONS, &mut extractor);

    let mut text = format_lines(&extractor.lines);
    let has_unreadable_font = is_mostly_unreadable(&text);
    if has_unreadable_font {
        text = remove_unreadable_words(&text);
    }
    if !fields.is_empty() {
        text.push_str("\n\nForm fields:");
        text.extend(fields.iter().map(|field| format!("\n{}: {}", field.name, field.value)));
    }
    PageText { text: text.trim().to_owned(), has_graphics: extractor.has_graphics, has_unreadable_font }
}

fn format_lines(lines: &[Line]) -> String {
    let is_page_rtl = bidi::is_mostly_rtl(lines);
    let mut text = String::new();
    for line in lines {
        text.push_str(if line.starts_paragraph { "\n\n" } else { "\n" });
        if bidi::has_rtl_text(&line.text) {
            text.push_str(&bidi::format_in_logical_order(line, is_page_rtl));
        } else {
            text.push_str(&line.text);
        }
    }
    text
}

fn is_mostly_unreadable(text: &str) -> bool {
    let unreadable_count = text.matches(char::REPLACEMENT_CHARACTER).count();
    let count_characters = || text.chars().filter(|character| !character.is_whitespace()).count();
    unreadable_count > 0 && unreadable_count * 100 >= count_characters() * UNREADABLE_PERCENTAGE
}

fn remove_unreadable_words(text: &str) -> String {
    let mut readable_text = String::new();
    for line in text.lines() {
        let words: Vec<&str> =
            line.split_whitespace().filter(|word| !word.contains(char::REPLACEMENT_CHARACTER)).collect();
        if !words.is_empty() {
            readable_text.push('\n');
            readable_text.push_str(&words.join(" "));
        }
    }
    readable_text
}

#[derive(Default)]
struct TextExtractor {
    decoder: GlyphDecoder,
    lines: Vec<Line>,
    has_graphics: bool,
    /// The areas of the form fields whose values are listed separately.
    excluded_areas: Vec<Rect>,
    /// The transform from page space to the last glyph's space, which cancels font size and rotation, and that glyph's
    /// width.
    last_glyph: Option<(Affine, f64)>,
    /// The transform from page space to the space of the first glyph of the last line.
    page_to_line: Affine,
    /// The transform and character code of the first glyph of the last run.
    last_run: Option<(Affine, u32)>,
}

/// The relation of a glyph to the one that was drawn before it.
#[derive(Clone, Copy, PartialEq)]
enum Separator {
    None,
    /// The glyph continues a vertical line that is drawn with a horizontal font.
    ColumnStep,
    Space,
    Line,
    Paragraph,
}

impl TextExtractor {
    /// Classifies the distance from the last glyph to the one at `origin`, whose characters are `text`.
    fn classify_gap(&self, origin: Point, mode: WritingMode, text: &str) -> Separator {
        let (Some((page_to_last_glyph, width)), Some(line)) = (self.last_glyph, self.lines.last()) else {
            return Separator::Line;
        };
        let Point { x, y } = page_to_last_glyph * origin;
        let (inline_gap, line_offset) = match mode {
            WritingMode::Horizontal => (x - width, y.abs()),
            WritingMode::Vertical => (-y - EM, x.abs()),
        };
        if line_offset <= LINE_GAP {
            return if (-2.0 * EM..=WORD_GAP).contains(&inline_gap) { Separator::None } else { Separator::Space };
        }
        let is_directly_below = x.abs() < WORD_GAP && (LINE_GAP..=MAX_COLUMN_PITCH).contains(&-y);
        let can_be_column = line.is_column || line.glyphs.len() == 1 && line.text.starts_with(is_cjk);
        if is_directly_below && can_be_column && (line.is_column || text.starts_with(is_cjk)) {
            return Separator::ColumnStep;
        }
        let is_next_column = line.is_column && (LINE_GAP..=PARAGRAPH_GAP).contains(&x.abs());
        if line_offset > PARAGRAPH_GAP && !is_next_column { Separator::Paragraph } else { Separator::Line }
    }

    fn add_glyph(&mut self, text: &str, glyph_to_page: Affine, width: f64, mode: WritingMode) {
        let origin = glyph_to_page * Point::ZERO;
        let separator = self.classify_gap(origin, mode, text);
        let page_to_glyph = glyph_to_page.inverse();
        self.last_glyph = Some((page_to_glyph, width));
        if matches!(separator, Separator::Line | Separator::Paragraph) {
            self.lines.push(Line { starts_paragraph: separator == Separator::Paragraph, ..Line::default() });
            self.page_to_line = page_to_glyph;
        }
        let line = self.lines.last_mut().expect("the first glyph starts a line");
        line.is_column |= separator == Separator::ColumnStep;
        if separator == Separator::Space {
            line.push_text(" ");
        }
        let start = line.text.len();
        line.push_text(text);
        let left = (self.page_to_line * origin).x;
        let right = (self.page_to_line * (glyph_to_page * Point::new(width, 0.0))).x;
        line.glyphs.push(LineGlyph { range: start..line.text.len(), left, right });
    }
}

/// Returns whether `character` is in a block that is written vertically: Han, kana, Hangul and their punctuation.
fn is_cjk(character: char) -> bool {
    matches!(character, '\u{2e80}'..='\u{d7ff}' | '\u{f900}'..='\u{faff}' | '\u{ff00}'..='\u{ffef}' | '\u{20000}'..='\u{3ffff}')
}

impl<'a> Device<'a> for TextExtractor {
    fn draw_glyph_run(&mut self, run: &GlyphRun<'_, 'a>, props: DrawProps<'a>, _: &DrawMode) {
        // Outlined text is drawn twice: filled, then stroked.
        let run_start = run.glyphs().first().map(|glyph| (props.transform * glyph.transform(), glyph.char_code()));
        if std::mem::replace(&mut self.last_run, run_start) == run_start {
            return;
        }
        let mut text = String::new();
        for glyph in run.glyphs() {
            let glyph_to_page = props.transform * glyph.transform();
            if self.excluded_areas.iter().any(|area| area.contains(glyph_to_page * Point::ZERO)) {
                continue;
            }
            let width = match &**glyph {
                Glyph::Outline(glyph) => glyph.advance_width(),
                Glyph::Type3(glyph) => glyph.advance_width(),
            };
            text.clear();
            self.decoder.decode_glyph(glyph, &mut text);
            self.add_glyph(&text, glyph_to_page, width.map_or(EM, f64::from), run.writing_mode());
        }
    }

    fn draw_path(&mut self, _: &BezPath, _: DrawProps<'a>, _: &DrawMode) {
        self.has_graphics = true;
    }

    fn draw_image(&mut self, _: Image<'a, '_>, _: ImageDrawProps<'a>) {
        self.has_graphics = true;
    }

    fn push_clip_path(&mut self, _: &ClipPath) {}
    fn pop_clip(&mut self) {}
    fn push_transparency_group(&mut self, _: f32, _: Option<SoftMask<'a>>, _: BlendMode, _: bool, _: bool) {}
    fn pop_transparency_group(&mut self) {}
}
