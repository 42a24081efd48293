//! Distinguishes directives from code and other text. An ambiguous token is treated as text.

use jiff::civil::Date;

use super::{Constraint, Query, is_quote};

/// The accepted language codes. The list keeps `lang:go` and `language:js` from being parsed as directives.
const LANGUAGE_CODES: &str = "af ar az be bg bn ca cs cy da de el en eo es et eu fa fi fr ga gl gu he hi hr hu hy id is it ja ka kk \
    km kn ko lt lv mk ml mn mr ms my nb ne nl nn no pa pl pt ro ru sk sl sq sr sv sw ta te th tl tr uk ur uz vi zh";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DirectiveField {
    Site,
    Url,
    Title,
    FileType,
}

impl DirectiveField {
    /// Returns whether a result needs to match only one of several values.
    pub fn is_disjunctive(self) -> bool {
        matches!(self, DirectiveField::Site | DirectiveField::FileType)
    }

    pub fn format_directive(self, value: &str) -> String {
        let name = ["site", "inurl", "intitle", "filetype"][self as usize];
        if value.contains(char::is_whitespace) { format!("{name}:\"{value}\"") } else { format!("{name}:{value}") }
    }
}

/// Adds each of `tokens` to `query`, as a directive or as a word.
pub(super) fn parse_directives(tokens: &[&str], query: &mut Query) {
    let mut tokens = tokens.iter().copied().peekable();
    // After `allinurl:` or `allintitle:`, every word is a constraint on this field.
    let mut all_in_field = None;
    let mut was_directive = false;
    while let Some(token) = tokens.next() {
        // Parentheses around directives are redundant, because several sites are always alternatives.
        let term = token.trim_start_matches('(');
        let trimmed = term.trim_end_matches(')');
        let term = if term.contains('(') && !trimmed.ends_with(is_quote) { term } else { trimmed };
        let (is_negated, term) = term.strip_prefix('-').map_or((false, term), |rest| (true, rest));
        let (name, mut value) =
            term.split_once(':').map_or((String::new(), ""), |(name, value)| (name.to_ascii_lowercase(), value));
        if name == "site" && value.is_empty() {
            value = tokens.next_if(|next| parse_site(next, true).is_some()).unwrap_or_default();
        }
        let all_in_directives = [("allinurl", DirectiveField::Url), ("allintitle", DirectiveField::Title)];
        if let Some(field) =
            all_in_directives.iter().find(|(known, _)| *known == name && !is_negated && !value.starts_with(':'))
        {
            all_in_field = Some(field.1);
            query.constraints.extend(parse_constraint(field.1, value, false));
            continue;
        }
        let is_directive = !value.starts_with(':')
            && apply_directive(&name, value.trim_matches(is_quote), is_negated, query).is_some();
        match all_in_field {
            _ if is_directive => drop(query.words.pop_if(|word| word == "OR")),
            _ if was_directive && token == "OR" => {}
            Some(field) => query.constraints.extend(parse_constraint(field, term, is_negated)),
            None => query.words.push(token.to_owned()),
        }
        was_directive = is_directive;
    }
}

/// Adds the directive `name:value` to `query`. Returns `None` if it is not a valid directive.
fn apply_directive(name: &str, value: &str, is_negated: bool, query: &mut Query) -> Option<()> {
    let mut add_constraint = |field, value: &str| {
        parse_constraint(field, value, is_negated).map(|constraint| query.constraints.push(constraint))
    };
    match name {
        "site" => add_constraint(DirectiveField::Site, &parse_site(value, false)?),
        "domain" | "host" => add_constraint(DirectiveField::Site, &parse_site(value, true)?),
        "inurl" | "url" => add_constraint(DirectiveField::Url, value),
        "intitle" | "title" => add_constraint(DirectiveField::Title, value),
        "filetype" | "ext" => add_constraint(
            DirectiveField::FileType,
            Some(value.trim_start_matches('.'))
                .filter(|extension| extension.chars().all(|c| c.is_alphanumeric() || c == '.'))?,
        ),
        _ if is_negated => None,
        "after" | "since" => parse_date(value).map(|date| query.after = Some(date)),
        "before" | "until" => parse_date(value).map(|date| query.before = Some(date)),
        "lang" | "language" => {
            let tag = value.to_ascii_lowercase().replace('_', "-");
            let is_tag = tag.len() <= 12 && tag.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
            let is_known = LANGUAGE_CODES.split_whitespace().any(|known| tag.split('-').next() == Some(known));
            (is_tag && is_known).then(|| query.language_tag = Some(tag))
        }
        _ => None,
    }
}

fn parse_constraint(field: DirectiveField, value: &str, is_negated: bool) -> Option<Constraint> {
    let value = value.replace(is_quote, "").trim().to_lowercase();
    (!value.is_empty()).then_some(Constraint { field, value, is_negated })
}

/// Returns `value` as an ASCII host with an optional path. A suffix such as `.gov` counts as a host.
fn parse_site(value: &str, requires_dot: bool) -> Option<String> {
    let value = match value.split_once("://") {
        Some((scheme, rest)) if !scheme.contains('/') => rest,
        _ => value,
    };
    let value = value.trim_start_matches(['*', '.']).trim_end_matches('/');
    let (host, path) = value.split_at(value.find('/').unwrap_or(value.len()));
    let url::Host::Domain(host) = url::Host::parse(host.trim_end_matches('.')).ok()? else { return None };
    // Parsing maps other full stops, such as U+3002, to dots.
    let host = host.trim_matches('.');
    let is_host = !host.is_empty() && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte));
    (is_host && (host.contains('.') || !requires_dot)).then(|| format!("{host}{path}"))
}

/// Parses `value` as a date. If the year is last, the first number is the month unless it exceeds 12.
fn parse_date(value: &str) -> Option<Date> {
    let parts: Vec<&str> = value.split(['-', '/', '.']).collect();
    let parse_number = |part: &str| part.parse::<i8>().ok();
    let (year, month, day) = match parts[..] {
        [year] => (year, 1, 1),
        [year, month] => (year, parse_number(month)?, 1),
        [year, month, day] if year.len() == 4 => (year, parse_number(month)?, parse_number(day)?),
        [day, month, year] if parse_number(day)? > 12 => (year, parse_number(month)?, parse_number(day)?),
        [month, day, year] => (year, parse_number(month)?, parse_number(day)?),
        _ => return None,
    };
    Date::new(year.parse().ok().filter(|year| (1900..2200).contains(year))?, month, day).ok()
}
