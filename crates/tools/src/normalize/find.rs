//! Normalizes the arguments of `everything_search`.

use super::ArgumentRules;

pub(crate) const RULES: ArgumentRules = ArgumentRules {
    aliases: &[
        ("query", &["pattern", "name", "q"]),
        ("maxResults", &["limit", "head_limit"]),
        ("matchCase", &["case_sensitive"]),
    ],
    ..ArgumentRules::DEFAULT
};
