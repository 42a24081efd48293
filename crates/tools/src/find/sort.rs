//! Parses the `sort` argument.

use quiver_name_index::{SortKey, SortSpec};

use crate::{ToolError, format_name_suggestion};

/// Everything's names for the sort keys, each with the index's key if the index supports it.
const SORT_KEYS: [(&str, Option<SortKey>); 8] = [
    ("name", Some(SortKey::Name)),
    ("path", Some(SortKey::Path)),
    ("extension", Some(SortKey::Extension)),
    ("size", Some(SortKey::Size)),
    ("date-modified", Some(SortKey::Modified)),
    ("date-created", Some(SortKey::Created)),
    ("date-accessed", Some(SortKey::Accessed)),
    ("run-count", None),
];

#[derive(Clone, Copy)]
pub(super) struct SortOrder {
    pub name: &'static str,
    pub descending: bool,
    key: Option<SortKey>,
}

/// Parses a key with an optional direction. By default, text keys ascend and numeric keys descend.
pub(super) fn parse_sort_order(text: &str) -> Result<SortOrder, ToolError> {
    let text = text.trim().to_lowercase().replace(['_', ' '], "-");
    let (name, descending) = match text.rsplit_once('-') {
        Some((name, "ascending" | "asc")) => (name, Some(false)),
        Some((name, "descending" | "desc")) => (name, Some(true)),
        _ => (&*text, None),
    };
    let Some((name, key)) =
        SORT_KEYS.into_iter().find(|&(key_name, _)| key_name == name || key_name.strip_prefix("date-") == Some(name))
    else {
        let names: Vec<&str> = SORT_KEYS.into_iter().filter_map(|(name, key)| key.and(Some(name))).collect();
        let suggestion = format_name_suggestion(name, names.iter().copied());
        return Err(ToolError::invalid_argument(
            "sort",
            format_args!("there is no such key.{suggestion} The keys are: {}", names.join(", ")),
        ));
    };
    let is_text = matches!(key, Some(SortKey::Name | SortKey::Path | SortKey::Extension));
    Ok(SortOrder { name, key, descending: descending.unwrap_or(!is_text) })
}

impl SortOrder {
    pub(super) fn to_index_sort(self) -> Result<SortSpec, ToolError> {
        let unsupported =
            || ToolError::invalid_argument("sort", "only a real Everything has run counts. Try date-accessed");
        Ok(SortSpec { key: self.key.ok_or_else(unsupported)?, descending: self.descending })
    }
}
