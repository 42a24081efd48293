//! Normalizes the arguments of `instructions`.

use super::ArgumentRules;

pub(crate) const RULES: ArgumentRules = ArgumentRules { aliases: &[("path", &["cwd"])], ..ArgumentRules::DEFAULT };
