//! Lists of issues and pull requests. The search API is avoided: it lags, and has a much lower rate limit.

use crate::api::RepositoryApi;
use crate::model::{Item, get_login};
use crate::resource_url::{ItemKind, ListFilter};
use crate::{Document, Error};

const MAX_PAGES: usize = 10;

pub fn fetch_list_document(api: &RepositoryApi, kind: ItemKind, filter: &ListFilter) -> Result<Document, Error> {
    // Only the issue endpoint filters by author and label. It lists pull requests too.
    let only_pulls = kind == ItemKind::PullRequest && filter.author.is_none() && filter.labels.is_empty();
    let only_merged = filter.state == "merged";
    let mut url = api.build_endpoint_url(if only_pulls { "pulls" } else { "issues" });
    url.query_pairs_mut()
        .append_pair("state", if only_merged { "closed" } else { &filter.state })
        .extend_pairs(filter.author.iter().map(|author| ("creator", author)))
        .extend_pairs((!filter.labels.is_empty()).then(|| ("labels", filter.labels.join(","))));
    let matches_filter = |item: &&Item| {
        (only_pulls || item.pull_request.is_some() == (kind == ItemKind::PullRequest))
            && (!only_merged || item.get_display_state() == "merged")
    };
    let list =
        api.fetch_pages(url, "", MAX_PAGES, |items| items.iter().filter(matches_filter).count() >= filter.limit)?;
    let items: Vec<&Item> = list.items.iter().filter(matches_filter).collect();
    let displayed_count = items.len().min(filter.limit);

    let (title, scheme) = if kind == ItemKind::PullRequest { ("Pull requests", "pr") } else { ("Issues", "issue") };
    let mut document = Document {
        text: format!("# {title} of {} ({}): {displayed_count}\n", api.repository, filter.state),
        notes: Vec::new(),
    };
    for item in &items[..displayed_count] {
        let labels = item.format_labels().map(|labels| format!("; {labels}")).unwrap_or_default();
        let state = item.get_display_state();
        let author = get_login(&item.user);
        document.text += &format!(
            "{scheme}://{}/{} [{state}] {} (@{author}, {}{labels})\n",
            api.repository, item.number, item.title, item.updated_at
        );
    }
    if list.is_truncated && displayed_count < filter.limit {
        document.notes.push(format!(
            "Only the newest {} items were examined; narrow the list with author or label",
            list.items.len()
        ));
    } else if list.is_truncated || displayed_count < items.len() {
        document.notes.push(format!(
            "These are the newest {displayed_count}; for others, raise limit (up to 100) or filter by state, author or label"
        ));
    }
    Ok(document)
}
