//! Applies a query's directives to a provider's results. A directive that would remove every result is skipped.

use crate::query::{Dialect, DirectiveField, is_quote};
use crate::{Query, Recency, Source};

/// Removes the `sources` that violate `query` or `recency`, and returns a note for each constraint that was skipped.
/// A source without a date satisfies any date range.
pub(crate) fn apply_directives(query: &Query, recency: Option<Recency>, sources: &mut Vec<Source>) -> Vec<String> {
    // `-static` is an exclusion, unless a result contains it verbatim and so shows it to be a command-line flag.
    let is_flag = |word: &str| sources.iter().any(|source| has_word(&get_searchable_text(source), word));
    let exclusions: Vec<(&String, String)> = query
        .words
        .iter()
        .filter(|word| !is_flag(word))
        .filter_map(|word| Some((word, parse_exclusion(word)?)))
        .collect();

    let mut notes = Vec::new();
    for (field, is_negated) in Dialect::FULL.fields.iter().flat_map(|&field| [(field, false), (field, true)]) {
        let values: Vec<&str> = query.get_constraint_values(field, is_negated).collect();
        if values.is_empty() {
            continue;
        }
        let sign = if is_negated { "-" } else { "" };
        let directives: Vec<String> =
            values.iter().map(|value| format!("{sign}{}", field.format_directive(value))).collect();
        let min_match_count = if field.is_disjunctive() { 1 } else { values.len() };
        notes.extend(retain_if_any_match(sources, &directives.join(" "), |source| {
            let match_count = values.iter().filter(|value| matches_constraint(field, value, source)).count();
            if is_negated { match_count == 0 } else { match_count >= min_match_count }
        }));
    }
    for (word, excluded_text) in exclusions {
        notes.extend(retain_if_any_match(sources, word, |source| {
            !has_word(&get_searchable_text(source), &excluded_text)
        }));
    }
    let after = if query.has_date_range() { query.after } else { recency.map(Recency::get_start_date) };
    if after.or(query.before).is_some() {
        let is_in_range =
            |date| after.is_none_or(|after| date >= after) && query.before.is_none_or(|before| date < before);
        let directives: Vec<String> = [("after", after), ("before", query.before)]
            .into_iter()
            .filter_map(|(name, date)| Some(format!("{name}:{}", date?)))
            .collect();
        notes.extend(retain_if_any_match(sources, &directives.join(" "), |source| {
            source.published.is_none_or(is_in_range)
        }));
    }
    notes
}

/// Retains the `sources` that satisfy `predicate`. If none does, it retains all and returns a note about `directive`.
fn retain_if_any_match(
    sources: &mut Vec<Source>,
    directive: &str,
    predicate: impl Fn(&Source) -> bool,
) -> Option<String> {
    if !sources.is_empty() && !sources.iter().any(&predicate) {
        return Some(format!("No result met {directive}, so that was not applied"));
    }
    sources.retain(predicate);
    None
}

/// Returns whether [`apply_directives`] may remove results for `query`, so that extra results should be requested.
pub(crate) fn may_drop_results(query: &Query) -> bool {
    !query.constraints.is_empty()
        || query.has_date_range()
        || query.words.iter().any(|word| parse_exclusion(word).is_some())
}

/// Returns the text that `word` excludes, if it is a negated phrase or word. `-O2`, `-rf` and `--force` are flags.
fn parse_exclusion(word: &str) -> Option<String> {
    let rest = word.strip_prefix('-')?;
    let is_word = rest.len() >= 3 && rest.chars().all(|c| c.is_alphabetic() && !c.is_uppercase());
    Some(rest.trim_matches(is_quote).to_lowercase())
        .filter(|text| !text.is_empty() && (is_word || rest.starts_with(is_quote)))
}

fn matches_constraint(field: DirectiveField, value: &str, source: &Source) -> bool {
    let path = normalize_url_text(source.url.path());
    match field {
        DirectiveField::Site => {
            let (host, path_prefix) = value.split_at(value.find('/').unwrap_or(value.len()));
            let source_host = source.url.host_str().unwrap_or_default().trim_end_matches('.');
            let is_host_match = source_host
                .strip_suffix(host.trim_start_matches("www."))
                .is_some_and(|subdomain| subdomain.is_empty() || subdomain.ends_with('.'));
            is_host_match
                && path
                    .strip_prefix(&normalize_url_text(path_prefix))
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        }
        DirectiveField::Url => normalize_url_text(source.url.as_str()).contains(&normalize_url_text(value)),
        DirectiveField::Title => source.title.to_lowercase().contains(value),
        DirectiveField::FileType => path.strip_suffix(value).is_some_and(|rest| rest.ends_with('.')),
    }
}

/// Lowercases `text` and decodes its percent escapes, so that equivalent URLs compare equal.
fn normalize_url_text(text: &str) -> String {
    let escaped = text.replace('&', "%26").replace('=', "%3D").replace('+', "%2B");
    url::form_urlencoded::parse(escaped.as_bytes()).map(|(text, _)| text.to_lowercase()).collect()
}

fn get_searchable_text(source: &Source) -> String {
    format!("{} {}", source.title, source.snippet.as_deref().unwrap_or_default()).to_lowercase()
}

fn has_word(text: &str, word: &str) -> bool {
    let is_boundary = |neighbor: Option<char>| neighbor.is_none_or(|c| !c.is_ascii_alphanumeric());
    text.match_indices(word).any(|(offset, _)| {
        is_boundary(text[..offset].chars().next_back()) && is_boundary(text[offset + word.len()..].chars().next())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCES: [[&str; 4]; 5] = [
        ["https://docs.a.org/tokio-rs/x.PDF?v=1", "Budget tips", "Cheap and static", "2024-01-01"],
        ["https://a.org/tokio-rs-x/issues", "Budget", "A class component", "2023-12-31"],
        ["https://nota.org/wiki/%E4%B8%AD%E5%9B%BD", "Tips", "Run the detector (-race)", ""],
        ["https://www.nasa.gov/c++/xpdf", "A race", "Cheaper", "2025-06-01"],
        ["https://b.org/", "Other", "", "2020-01-01"],
    ];

    /// Returns the indexes in `SOURCES` of the sources that `query` and `recency` retain, and the notes.
    fn get_retained_indexes(query: &str, recency: Option<Recency>) -> (Vec<usize>, Vec<String>) {
        let mut sources = SOURCES.map(|[url, title, text, date]| Source::new(url, title, text, date).unwrap()).to_vec();
        let notes = apply_directives(&Query::parse(query).unwrap(), recency, &mut sources);
        (sources.iter().filter_map(|source| SOURCES.iter().position(|row| row[1] == source.title)).collect(), notes)
    }

    #[test]
    fn each_directive_retains_matching_sources() {
        for (query, expected) in [
            ("site:a.org", &[0, 1][..]),
            ("site:.gov site:b.org", &[3, 4]),
            ("site:a.org/Tokio-rs", &[0]),
            ("site:nota.org/wiki/中国", &[2]),
            ("site:nota.org/wiki/%E4%B8%AD%E5%9B%BD", &[2]),
            ("-site:a.org -site:b.org", &[2, 3]),
            ("inurl:tokio inurl:ISSUES", &[1]),
            ("inurl:中国", &[2]),
            ("inurl:c++", &[3]),
            ("inurl:v=1", &[0]),
            ("intitle:budget -intitle:tips", &[1]),
            ("filetype:pdf", &[0]),
            ("after:2024", &[0, 2, 3]),
            ("after:2021 before:2024", &[1, 2]),
            ("x -cheap", &[1, 2, 3, 4]),
            ("x -\"class component\"", &[0, 2, 3, 4]),
            ("go test -race --static -O2 \"absent phrase\"", &[0, 1, 2, 3, 4]),
        ] {
            assert_eq!(get_retained_indexes(query, None), (expected.to_vec(), vec![]), "{query}");
        }
    }

    #[test]
    fn unsatisfiable_constraint_is_reported_and_others_apply() {
        let note = "No result met filetype:zip, so that was not applied".to_owned();
        assert_eq!(get_retained_indexes("site:a.org filetype:zip before:2024", None), (vec![1], vec![note]));
    }

    #[test]
    fn date_directives_override_recency() {
        assert_eq!(get_retained_indexes("x", Some(Recency::Day)).0, [2]);
        assert_eq!(get_retained_indexes("x before:2021", Some(Recency::Day)).0, [2, 4]);
    }
}
