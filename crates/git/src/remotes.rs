//! A repository's remotes, as `git remote -v` lists them.

use std::collections::BTreeSet;
use std::path::Path;

use bstr::{BString, ByteSlice};
use gix_config::File;

use crate::Repositories;

/// A remote that has a URL.
#[derive(Clone)]
pub struct Remote {
    pub name: String,
    /// The fetch URL, after `url.BASE.insteadOf` is applied.
    pub url: String,
    /// The value of `remote.NAME.gh-resolved`, which `gh repo set-default` writes.
    pub gh_resolved: Option<String>,
}

impl Repositories {
    /// Returns the remotes of the repository at `root` in order of name, or none if it is unreadable.
    pub fn list_remotes(&self, root: &Path) -> Vec<Remote> {
        let directory = self.get_directory_context(root);
        directory.get_repository().map(|repository| repository.config.remotes.clone()).unwrap_or_default()
    }
}

pub fn read_remotes(config: &File) -> Vec<Remote> {
    let sections = config.sections_by_name("remote").into_iter().flatten();
    let names: BTreeSet<String> =
        sections.filter_map(|section| Some(section.header().subsection_name()?.to_string())).collect();
    let mut remotes = Vec::new();
    for name in names {
        // Git fetches from the first of several URLs.
        let urls = config.strings(format!("remote.{name}.url").as_str()).unwrap_or_default();
        let Some(url) = urls.first() else { continue };
        let gh_resolved = config.string(format!("remote.{name}.gh-resolved").as_str()).map(|value| value.to_string());
        remotes.push(Remote { url: rewrite_url(config, url).to_string(), name, gh_resolved });
    }
    remotes
}

/// Replaces the longest `insteadOf` prefix of `url` with its base.
fn rewrite_url(config: &File, url: &[u8]) -> BString {
    let mut rewritten = BString::from(url);
    let mut longest_prefix = None;
    for section in config.sections_by_name("url").into_iter().flatten() {
        let Some(base) = section.header().subsection_name() else { continue };
        for prefix in section.values("insteadOf") {
            if url.starts_with(&prefix) && longest_prefix < Some(prefix.len()) {
                longest_prefix = Some(prefix.len());
                rewritten = [base.as_bytes(), &url[prefix.len()..]].concat().into();
            }
        }
    }
    rewritten
}
