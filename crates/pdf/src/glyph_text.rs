//! Maps a glyph to searchable characters, including the cases that hayro does not map.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use bstr::ByteSlice;
use hayro_font::{FontCache, FontGlyph};
use hayro_interpret::font::Glyph;
use hayro_interpret::hayro_cmap::{BfString, CMap};
use hayro_interpret::hayro_syntax::object::dict::keys::{DIFFERENCES, ENCODING, SUBTYPE, TO_UNICODE};
use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, Object, Stream};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::{CacheKey, InterpreterSettings};
use unicode_normalization::UnicodeNormalization;

/// hayro discards a ToUnicode entry that maps a code to no text. This noncharacter stands in for the empty string.
const EMPTY_TEXT_MARKER: char = '\u{fdd0}';
const EMPTY_TEXT_MARKER_HEX: &str = "<fdd0>";

/// What has been derived from each font dictionary of a file.
#[derive(Default)]
pub struct FontRepairCache<'a> {
    fonts: FontCache<'a>,
    /// For each font dictionary, its ToUnicode CMap if that has an empty entry.
    marked_cmaps: RefCell<HashMap<u128, Option<Rc<CMap>>>>,
}

/// Decodes the glyphs of one page.
#[derive(Default)]
pub struct GlyphDecoder {
    /// For each font program, the marked CMaps of the page's fonts that use it. A glyph identifies only its program.
    /// This is empty unless a font has an empty entry.
    marked_cmaps: HashMap<u128, Vec<Option<Rc<CMap>>>>,
    /// The codes that a Type 3 font names by number, as TeX's bitmap fonts do (`a72` for `H`).
    numbered_type3_codes: HashSet<u32>,
}

impl GlyphDecoder {
    pub fn new<'a>(page: &Page<'a>, cache: &FontRepairCache<'a>) -> GlyphDecoder {
        let resources = page.resources();
        let fonts: Vec<Dict<'a>> = resources.fonts.keys().filter_map(|name| resources.get_font(&name)).collect();
        let mut decoder = GlyphDecoder::default();
        let has_empty_entry = fonts.iter().any(|font| cache.get_marked_cmap(font).is_some());
        for font in &fonts {
            if font.get::<Name<'_>>(SUBTYPE).is_some_and(|subtype| subtype.as_str() == "Type3") {
                decoder.numbered_type3_codes.extend(list_numbered_codes(font));
            } else if has_empty_entry && let Some(program_key) = cache.get_program_key(font) {
                decoder.marked_cmaps.entry(program_key).or_default().push(cache.get_marked_cmap(font));
            }
        }
        decoder
    }

    /// Appends the characters of `glyph` to `text`, or U+FFFD if its font does not define them.
    pub fn decode_glyph(&self, glyph: &Glyph<'_>, text: &mut String) {
        if self.is_mapped_to_empty_text(glyph) {
            return;
        }
        let code = glyph.char_code();
        match glyph.as_unicode() {
            Some(BfString::Char(character)) => push_normalized(character, text),
            Some(BfString::String(characters)) => {
                for character in characters.chars() {
                    push_normalized(character, text);
                }
            }
            None if matches!(glyph, Glyph::Type3(_)) && self.numbered_type3_codes.contains(&code) => {
                text.extend(char::from_u32(code));
            }
            None => text.push(char::REPLACEMENT_CHARACTER),
        }
    }

    /// Returns whether every font that `glyph` can belong to maps its code to no text.
    fn is_mapped_to_empty_text(&self, glyph: &Glyph<'_>) -> bool {
        let Glyph::Outline(outline) = glyph else { return false };
        if self.marked_cmaps.is_empty() {
            return false;
        }
        let is_marked = |cmap: &Option<Rc<CMap>>| {
            let text = cmap.as_ref().and_then(|cmap| cmap.lookup_bf_string(glyph.char_code()));
            text == Some(BfString::Char(EMPTY_TEXT_MARKER))
        };
        self.marked_cmaps.get(&outline.identifier().font_key()).is_some_and(|cmaps| cmaps.iter().all(is_marked))
    }
}

impl<'a> FontRepairCache<'a> {
    fn get_marked_cmap(&self, font: &Dict<'a>) -> Option<Rc<CMap>> {
        let parse_cmap = || {
            let source = font.get::<Stream<'_>>(TO_UNICODE)?.decoded_data().ok()?;
            source.find("<>")?;
            CMap::parse(&source.replace("<>", EMPTY_TEXT_MARKER_HEX), |_| None).map(Rc::new)
        };
        self.marked_cmaps.borrow_mut().entry(font.cache_key()).or_insert_with(parse_cmap).clone()
    }

    fn get_program_key(&self, font: &Dict<'a>) -> Option<u128> {
        let settings = InterpreterSettings::default();
        let font = self.fonts.font(font, &settings.font_resolver, &settings.cmap_resolver)?;
        let code = font.read_code(&[0; 4], 0);
        match font.glyph(font.map_code(code), code) {
            FontGlyph::Outline(glyph) => Some(glyph.identifier().font_key()),
            FontGlyph::Type3(_) => None,
        }
    }
}

/// Returns the printable ASCII codes whose glyph name in `font` ends in that code, in decimal or hexadecimal.
fn list_numbered_codes(font: &Dict<'_>) -> Vec<u32> {
    let differences = font.get::<Dict<'_>>(ENCODING).and_then(|encoding| encoding.get::<Array<'_>>(DIFFERENCES));
    let mut codes = Vec::new();
    let mut code = 0;
    for entry in differences.iter().flat_map(Array::iter::<Object<'_>>) {
        match entry {
            Object::Number(number) => code = number.as_f64() as u32,
            Object::Name(name) => {
                let name = name.as_str().to_ascii_lowercase();
                let is_numbered = name.ends_with(&code.to_string()) || name.ends_with(&format!("{code:02x}"));
                if is_numbered && (0x20..0x7f).contains(&code) {
                    codes.push(code);
                }
                code = code.saturating_add(1);
            }
            _ => {}
        }
    }
    // A subset font numbers its glyphs consecutively from 0 or 1, which says nothing about their characters.
    let is_subset = font.get::<Array<'_>>(b"Widths").is_some_and(|widths| {
        font.get::<u32>(b"FirstChar").is_some_and(|first_code| first_code <= 1)
            && widths.iter::<f32>().skip(1).all(|width| width != 0.0)
            && widths.iter::<f32>().count() < 0x7f
    });
    if is_subset { Vec::new() } else { codes }
}

/// Appends `character`, or for a ligature or another presentation form the characters that one would search for.
fn push_normalized(character: char, text: &mut String) {
    match character {
        // Kangxi radicals; Latin, Hebrew and Arabic presentation forms; vertical forms.
        '\u{2f00}'..='\u{2fd5}'
        | '\u{fb00}'..='\u{fdff}'
        | '\u{fe70}'..='\u{fefc}'
        | '\u{fe10}'..='\u{fe19}'
        | '\u{fe30}'..='\u{fe48}' => text.extend(character.nfkc().skip_while(|&part| part == ' ')),
        _ if character.is_control() && !character.is_whitespace() => text.push(char::REPLACEMENT_CHARACTER),
        _ => text.push(character),
    }
}
