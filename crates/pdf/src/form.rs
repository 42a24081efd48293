//! Reads the values of a page's form fields, which the page's content does not draw.

use std::iter;

use encoding_rs::Encoding;
use hayro_interpret::RectExt;
use hayro_interpret::hayro_syntax::object::{Array, Dict, Name, Object, Rect};
use hayro_interpret::hayro_syntax::page::Page;
use hayro_interpret::kurbo;

/// The annotation flags Hidden and NoView.
const INVISIBLE_FLAGS: u32 = 1 << 1 | 1 << 5;
const PASSWORD_FLAG: u32 = 1 << 13;
/// The chain of `Parent` entries may be cyclic.
const MAX_FIELD_DEPTH: usize = 32;
/// The characters of PDFDocEncoding from 0x80 to 0xA0. Its other printable codes are those of Latin-1.
const PDF_DOC_HIGH_CHARACTERS: &str = "•†‡…—–ƒ⁄‹›−‰„“”‘’‚™ﬁﬂŁŒŠŸŽıłœšž\u{fffd}€";

/// A visible form field that has a value.
pub struct FilledField {
    pub name: String,
    pub value: String,
    /// The field's rectangle in page space.
    pub area: kurbo::Rect,
}

pub fn list_filled_fields(page: &Page<'_>) -> Vec<FilledField> {
    let Some(annotations) = page.raw().get::<Array<'_>>(b"Annots") else { return Vec::new() };
    annotations.filter_iter::<Dict<'_>>().filter_map(|annotation| read_field(&annotation)).collect()
}

fn read_field(widget: &Dict<'_>) -> Option<FilledField> {
    let is_visible = widget.get::<u32>(b"F").unwrap_or(0) & INVISIBLE_FLAGS == 0;
    if widget.get::<Name<'_>>(b"Subtype")?.as_str() != "Widget" || !is_visible {
        return None;
    }
    // A widget inherits the entries of its ancestors.
    let ancestry: Vec<Dict<'_>> =
        iter::successors(Some(widget.clone()), |field| field.get(b"Parent")).take(MAX_FIELD_DEPTH).collect();
    if ancestry.iter().find_map(|field| field.get::<u32>(b"Ff")).unwrap_or(0) & PASSWORD_FLAG != 0 {
        return None;
    }
    let find_entry = |key: &[u8]| ancestry.iter().find_map(|field| field.get::<Object<'_>>(key));
    let value = match find_entry(b"FT").and_then(|field_type| format_value(&field_type))?.as_str() {
        // The widgets of a radio group share one value, and each has its own state.
        "Btn" => format_value(&find_entry(b"AS").or_else(|| find_entry(b"V"))?).filter(|state| state != "Off")?,
        "Ch" => format_choices(&find_entry(b"V")?, find_entry(b"Opt")),
        _ => format_value(&find_entry(b"V")?)?,
    };
    if value.is_empty() {
        return None;
    }
    // The tooltip is written for people, whereas the name is often generated.
    let name =
        [&b"TU"[..], b"T"].into_iter().filter_map(|key| format_value(&find_entry(key)?)).find(|name| !name.is_empty());
    let name = name.unwrap_or_else(|| "(unnamed)".to_owned()).replace('\n', " ");
    let area = widget.get::<Rect>(b"Rect").map(|rect| rect.to_kurbo().abs()).unwrap_or_default();
    Some(FilledField { name: name.trim_end_matches(':').to_owned(), value, area })
}

/// Returns the displayed texts of the `options` that `value` selects. An option may pair a stored and a displayed text.
fn format_choices(value: &Object<'_>, options: Option<Object<'_>>) -> String {
    let mut pairs: Vec<Vec<String>> = Vec::new();
    if let Some(Object::Array(options)) = options {
        pairs.extend(options.iter::<Object<'_>>().map(|option| list_values(&option)));
    }
    let get_displayed_text = |stored: String| {
        pairs.iter().find(|pair| pair.first() == Some(&stored)).and_then(|pair| pair.last().cloned()).unwrap_or(stored)
    };
    list_values(value).into_iter().map(get_displayed_text).collect::<Vec<_>>().join(", ")
}

fn list_values(object: &Object<'_>) -> Vec<String> {
    match object {
        Object::Array(items) => items.iter::<Object<'_>>().filter_map(|item| format_value(&item)).collect(),
        _ => format_value(object).into_iter().collect(),
    }
}

fn format_value(object: &Object<'_>) -> Option<String> {
    let text = match object {
        Object::String(text) => decode_text_string(text.as_bytes()),
        Object::Stream(stream) => decode_text_string(&stream.decoded_data().ok()?),
        Object::Name(name) => {
            String::from_utf8(name.to_vec()).unwrap_or_else(|error| decode_text_string(error.as_bytes()))
        }
        _ => return None,
    };
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    Some(text.replace(|character: char| character.is_control() && character != '\n', " ").trim().to_owned())
}

/// Decodes a PDF text string, which is in PDFDocEncoding unless it has a BOM.
fn decode_text_string(bytes: &[u8]) -> String {
    if let Some((encoding, bom_len)) = Encoding::for_bom(bytes) {
        return encoding.decode_without_bom_handling(&bytes[bom_len..]).0.into_owned();
    }
    let decode_byte = |&byte: &u8| {
        let high_character = byte.checked_sub(0x80).and_then(|index| PDF_DOC_HIGH_CHARACTERS.chars().nth(index.into()));
        high_character.unwrap_or(char::from(byte))
    };
    bytes.iter().map(decode_byte).collect()
}
