//! Normalized search results.

use jiff::ToSpan;
use jiff::civil::Date;
use serde_json::Value;
use url::Url;

use crate::query::get_current_date;

const MAX_TITLE_CHARACTERS: usize = 200;
const MAX_SNIPPET_CHARACTERS: usize = 400;
const MAX_URL_BYTES: usize = 2000;

/// One search result. Its title and snippet are single lines of bounded length.
#[derive(Clone, Debug)]
pub struct Source {
    pub url: Url,
    pub title: String,
    pub snippet: Option<String>,
    pub published: Option<Date>,
}

/// The results of one provider.
#[derive(Default)]
pub(crate) struct ProviderResponse {
    pub answer: Option<String>,
    pub sources: Vec<Source>,
}

impl Source {
    /// Returns `None` unless `url` is an HTTP or HTTPS URL. `title`, `snippet` and `date` may be empty.
    pub(crate) fn new(url: &str, title: &str, snippet: &str, date: &str) -> Option<Source> {
        let url = Url::parse(url.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && url.as_str().len() <= MAX_URL_BYTES)?;
        let title = truncate_to_single_line(title, MAX_TITLE_CHARACTERS).unwrap_or_else(|| url.to_string());
        Some(Source {
            url,
            title,
            snippet: truncate_to_single_line(snippet, MAX_SNIPPET_CHARACTERS),
            published: parse_date(date.trim()),
        })
    }

    /// Parses an object with a `url` or `link` and a `title`, using the first nonempty member of `snippet_keys` and of
    /// `date_keys`.
    pub(crate) fn from_json(item: &Value, snippet_keys: &[&str], date_keys: &[&str]) -> Option<Source> {
        let find_text = |keys: &[&str]| {
            keys.iter().map(|&key| get_json_text(&item[key])).find(|text| !text.trim().is_empty()).unwrap_or_default()
        };
        Source::new(
            &find_text(&["url", "link"]),
            &find_text(&["title"]),
            &find_text(snippet_keys),
            &find_text(date_keys),
        )
    }

    /// Returns a key that is equal for URLs of the same page.
    pub(crate) fn get_deduplication_key(&self) -> (String, String, Option<String>) {
        let host = self.url.host_str().unwrap_or_default().trim_start_matches("www.");
        (host.to_owned(), self.url.path().trim_end_matches('/').to_owned(), self.url.query().map(str::to_owned))
    }

    /// Fills in a missing title or date from `other`, a result for the same page, and keeps the longer snippet.
    pub(crate) fn merge_duplicate(&mut self, other: Source) {
        if self.title == self.url.as_str() {
            self.title = other.title;
        }
        self.snippet = self.snippet.take().into_iter().chain(other.snippet).rev().max_by_key(String::len);
        self.published = self.published.or(other.published);
    }
}

impl ProviderResponse {
    pub fn with_answer(self, answer: &str) -> ProviderResponse {
        ProviderResponse { answer: Some(answer.trim().to_owned()).filter(|answer| !answer.is_empty()), ..self }
    }
}

/// Merges each duplicate into the first result for the same page.
impl FromIterator<Source> for ProviderResponse {
    fn from_iter<I: IntoIterator<Item = Source>>(sources: I) -> ProviderResponse {
        /// This is far more than any provider is asked for.
        const MAX_SOURCES: usize = 300;
        let mut results = ProviderResponse::default();
        let mut indexes = std::collections::HashMap::new();
        for source in sources.into_iter().take(MAX_SOURCES) {
            match *indexes.entry(source.get_deduplication_key()).or_insert(results.sources.len()) {
                index if index < results.sources.len() => results.sources[index].merge_duplicate(source),
                _ => results.sources.push(source),
            }
        }
        results
    }
}

/// Returns `value` if it is a string, or its strings joined by spaces if it is an array.
pub(crate) fn get_json_text(value: &Value) -> String {
    value
        .as_str()
        .map_or_else(|| iter_json_array(value).filter_map(Value::as_str).collect::<Vec<_>>().join(" "), str::to_owned)
}

/// Iterates over the elements of `value`. The iterator is empty unless `value` is an array.
pub(crate) fn iter_json_array(value: &Value) -> std::slice::Iter<'_, Value> {
    value.as_array().map_or(&[][..], Vec::as_slice).iter()
}

/// Collapses `text` to one line of at most `max_characters` and an ellipsis, or returns `None` if it is blank.
/// A single line prevents a page from imitating another result.
pub(crate) fn truncate_to_single_line(text: &str, max_characters: usize) -> Option<String> {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    let mut characters = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
    let prefix: String = characters.by_ref().take(max_characters).collect();
    (!prefix.is_empty()).then(|| if characters.next().is_some() { prefix + "…" } else { prefix })
}

fn parse_date(text: &str) -> Option<Date> {
    let parse_relative = || {
        let [count, unit, "ago"] = text.split(' ').collect::<Vec<_>>()[..] else { return None };
        let units = [("sec", 0), ("min", 0), ("hour", 0), ("day", 1), ("week", 7), ("month", 30), ("year", 365)];
        let days = units.iter().find(|(name, _)| unit.starts_with(name))?.1
            * i64::from(count.parse::<u16>().ok().filter(|&count| count < 1000)?);
        get_current_date().checked_sub(days.days()).ok()
    };
    let parse_long_form =
        || ["%B %d, %Y", "%b %d, %Y", "%d %b %Y"].iter().find_map(|format| Date::strptime(format, text).ok());
    let parse_rfc2822 = || jiff::fmt::rfc2822::parse(text).ok().map(|time| time.date());
    text.get(..10)
        .and_then(|day| day.parse().ok())
        .or_else(parse_relative)
        .or_else(parse_long_form)
        .or_else(parse_rfc2822)
}
