//! A query and its directives. Text that is not clearly a directive is preserved verbatim.

mod directive;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use jiff::ToSpan;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};

pub(crate) use self::directive::DirectiveField;

const MAX_QUERY_CHARACTERS: usize = 2000;

/// An error for query text that cannot be searched. The caller prefixes its message with the argument's name.
#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("it is empty")]
    Empty,
    #[error("it is over {MAX_QUERY_CHARACTERS} characters. Search for its most specific words")]
    TooLong,
}

/// A parsed search query.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Query {
    raw_text: String,
    /// The tokens that are not directives, verbatim.
    pub(crate) words: Vec<String>,
    pub(crate) constraints: Vec<Constraint>,
    /// The inclusive lower bound on the publication date.
    pub(crate) after: Option<Date>,
    /// The exclusive upper bound on the publication date.
    pub(crate) before: Option<Date>,
    pub(crate) language_tag: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Constraint {
    pub field: DirectiveField,
    pub value: String,
    pub is_negated: bool,
}

/// The maximum age of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(description = "")]
pub enum Recency {
    Day,
    Week,
    Month,
    Year,
}

/// The directives and operators that a provider supports in the query text.
#[derive(Clone, Copy)]
pub(crate) struct Dialect {
    pub fields: &'static [DirectiveField],
    pub supports_dates: bool,
    pub supports_or: bool,
    /// Whether `site:` accepts no path. A site with a path is then sent as a keyword.
    pub is_site_host_only: bool,
}

impl Dialect {
    pub const PLAIN: Dialect =
        Dialect { fields: &[], supports_dates: false, supports_or: false, is_site_host_only: false };
    pub const FULL: Dialect = Dialect {
        fields: &[DirectiveField::Site, DirectiveField::Url, DirectiveField::Title, DirectiveField::FileType],
        supports_dates: true,
        supports_or: true,
        is_site_host_only: false,
    };
    pub const WITHOUT_DATES: Dialect = Dialect { supports_dates: false, ..Dialect::FULL };
    /// The dialect of providers that take sites in a request field.
    pub const WITHOUT_SITES: Dialect =
        Dialect { fields: &[DirectiveField::Url, DirectiveField::Title, DirectiveField::FileType], ..Dialect::FULL };
    pub const SCRAPED_ENGINE: Dialect = Dialect {
        fields: &[DirectiveField::Site, DirectiveField::Title, DirectiveField::FileType],
        is_site_host_only: true,
        ..Dialect::FULL
    };
}

impl Query {
    /// Parses `text` into words and directives.
    pub fn parse(text: &str) -> Result<Query, QueryError> {
        let text = text.trim();
        if text.is_empty() {
            return Err(QueryError::Empty);
        }
        if text.chars().nth(MAX_QUERY_CHARACTERS).is_some() {
            return Err(QueryError::TooLong);
        }
        let mut query = Query { raw_text: text.to_owned(), ..Query::default() };
        directive::parse_directives(&split_tokens(text), &mut query);
        Ok(query)
    }

    /// Returns the query text with only the directives that `dialect` supports.
    pub(crate) fn format_for_dialect(&self, dialect: Dialect) -> String {
        let has_directives = !self.constraints.is_empty() || self.has_date_range() || self.language_tag.is_some();
        if !has_directives {
            return self.raw_text.clone();
        }
        let mut parts: Vec<String> =
            self.words.iter().filter(|word| dialect.supports_or || *word != "OR").cloned().collect();
        let word_count = parts.len();
        for field in Dialect::FULL.fields.iter().copied() {
            // Sites are alternatives, so sending only some of them as directives would exclude the others.
            let has_path = field == DirectiveField::Site
                && self.get_constraint_values(field, false).any(|site| site.contains('/'));
            let is_native = dialect.fields.contains(&field) && !(dialect.is_site_host_only && has_path);
            let values = self.get_constraint_values(field, false);
            if is_native {
                let directives: Vec<String> = values.map(|value| field.format_directive(value)).collect();
                if directives.len() < 2 || !field.is_disjunctive() {
                    parts.extend(directives);
                } else if dialect.supports_or {
                    // Without OR, alternatives are omitted, because the provider would require all of them.
                    parts.push(format!("({})", directives.join(" OR ")));
                }
            }
            if dialect.fields.contains(&field) {
                parts.extend(
                    self.get_constraint_values(field, true).map(|value| format!("-{}", field.format_directive(value))),
                );
            }
            // The words that a title or a URL must contain are useful as keywords.
            if !is_native && (!field.is_disjunctive() || dialect.is_site_host_only) {
                parts.extend(self.get_constraint_values(field, false).map(str::to_owned));
            }
        }
        if dialect.supports_dates {
            let dates = [("after", self.after), ("before", self.before)];
            parts.extend(dates.into_iter().filter_map(|(name, date)| Some(format!("{name}:{}", date?))));
        }
        // A provider may read the directives after an unpaired quote as part of a phrase, so they go first.
        if self.words.concat().matches(is_quote).count() % 2 == 1 {
            parts.rotate_left(word_count);
        }
        if parts.is_empty() {
            parts.extend(
                self.constraints
                    .iter()
                    .filter(|constraint| !constraint.is_negated)
                    .map(|constraint| constraint.value.clone()),
            );
        }
        if parts.is_empty() { self.raw_text.clone() } else { parts.join(" ") }
    }

    pub(crate) fn get_constraint_values(&self, field: DirectiveField, is_negated: bool) -> impl Iterator<Item = &str> {
        self.constraints
            .iter()
            .filter(move |constraint| constraint.field == field && constraint.is_negated == is_negated)
            .map(|constraint| &*constraint.value)
    }

    /// Returns the distinct hosts of the `site:` directives, or of the `-site:` directives if `is_negated`.
    /// A negated site with a path is omitted, because excluding its host would exclude the other paths too.
    pub(crate) fn get_hosts(&self, is_negated: bool) -> Vec<&str> {
        let sites = self
            .get_constraint_values(DirectiveField::Site, is_negated)
            .filter(|site| !(is_negated && site.contains('/')));
        let mut hosts: Vec<&str> = sites.map(|site| site.split('/').next().unwrap_or(site)).collect();
        let mut seen = HashSet::new();
        hosts.retain(|&host| seen.insert(host));
        hosts
    }

    /// Returns whether the query has an `after:` or a `before:` directive.
    pub fn has_date_range(&self) -> bool {
        self.after.or(self.before).is_some()
    }

    /// Returns the language tag without its region or script.
    pub(crate) fn get_primary_language(&self) -> Option<&str> {
        self.language_tag.as_deref().and_then(|tag| tag.split('-').next())
    }
}

impl Recency {
    pub(crate) fn as_str(self) -> &'static str {
        ["day", "week", "month", "year"][self as usize]
    }

    pub(crate) fn as_letter(self) -> &'static str {
        &self.as_str()[..1]
    }

    pub(crate) fn to_days(self) -> i64 {
        [1, 7, 30, 365][self as usize]
    }

    pub(crate) fn get_start_date(self) -> Date {
        get_current_date().saturating_sub(self.to_days().days())
    }
}

pub(crate) fn get_current_date() -> Date {
    jiff::Timestamp::now().to_zoned_datetime(jiff::tz::TimeZone::UTC).date()
}

/// Splits `text` at white space outside quotes. An unpaired quote, such as an inch mark, starts no phrase.
fn split_tokens(text: &str) -> Vec<&str> {
    let mut is_quoted = false;
    let mut remaining_quote_count = text.matches(is_quote).count();
    let is_separator = |c: char| {
        if is_quote(c) {
            remaining_quote_count -= 1;
            is_quoted = !is_quoted && remaining_quote_count > 0;
        }
        c.is_whitespace() && !is_quoted
    };
    text.split(is_separator).filter(|token| !token.is_empty()).collect()
}

pub(crate) fn is_quote(c: char) -> bool {
    "\"“”".contains(c)
}
