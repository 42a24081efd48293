//! Normalizes the arguments of `web_search`.

use super::ArgumentRules;

pub(crate) const RULES: ArgumentRules = ArgumentRules {
    aliases: &[("limit", &["num_search_results", "num_results", "count"]), ("query", &["q", "search_term"])],
    ..ArgumentRules::DEFAULT
};
