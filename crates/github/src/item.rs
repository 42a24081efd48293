//! Renders one issue or pull request as Markdown.

use crate::api::{PaginatedList, RepositoryApi, run_concurrently};
use crate::model::{Comment, Item, get_login};
use crate::{Document, Error, checks};

pub fn fetch_issue(api: &RepositoryApi, number: u64, includes_comments: bool) -> Result<Document, Error> {
    let (item, comments) = run_concurrently(
        || api.fetch_json::<Item>(&format!("issues/{number}")),
        || fetch_comments(api, &format!("issues/{number}/comments"), includes_comments),
    );
    let item = item?;
    let mut document = render_summary(api, &item);
    if item.pull_request.is_some() {
        document
            .notes
            .push(format!("This is a pull request; pr://{}/{number} adds its reviews and checks", api.repository));
    }
    document.append_section("Comments", comments?, render_comment);
    Ok(document)
}

pub fn fetch_pull_request(api: &RepositoryApi, number: u64, includes_comments: bool) -> Result<Document, Error> {
    let create_comment_fetcher = |path: String| move || fetch_comments(api, &path, includes_comments);
    let (summary, (comments, (reviews, inline_comments))) = run_concurrently(
        || fetch_summary_with_checks(api, number),
        || {
            let fetch_reviews = || {
                run_concurrently(
                    create_comment_fetcher(format!("pulls/{number}/reviews")),
                    create_comment_fetcher(format!("pulls/{number}/comments")),
                )
            };
            run_concurrently(create_comment_fetcher(format!("issues/{number}/comments")), fetch_reviews)
        },
    );
    let mut document = summary?;
    let mut reviews = reviews?;
    let mut inline_comments = inline_comments?;
    // GitHub wraps every inline comment in a review, which is often empty.
    reviews
        .items
        .retain(|review| review.state.as_deref() != Some("COMMENTED") || !render_body(&review.body).is_empty());
    inline_comments.items.sort_by_key(|comment| comment.in_reply_to_id.unwrap_or(comment.id));
    document.append_section("Reviews", reviews, render_comment);
    document.append_section("Inline comments", inline_comments, render_comment);
    document.append_section("Comments", comments?, render_comment);
    Ok(document)
}

/// Fetches the pull request `number` and then its checks, whose endpoints need the head commit.
fn fetch_summary_with_checks(api: &RepositoryApi, number: u64) -> Result<Document, Error> {
    let item: Item = api.fetch_json(&format!("pulls/{number}"))?;
    let commit = &item.head.as_ref().ok_or(Error::MalformedResponse)?.sha;
    let (runs, statuses) = run_concurrently(
        || api.fetch_all_pages(&format!("commits/{commit}/check-runs"), "/check_runs"),
        || api.fetch_all_pages(&format!("commits/{commit}/status"), "/statuses"),
    );
    let mut document = render_summary(api, &item);
    let mut all_checks = PaginatedList { items: Vec::new(), is_truncated: false };
    for (name, list) in [("Check runs", runs), ("Commit statuses", statuses)] {
        match list {
            Ok(PaginatedList { items, is_truncated }) => {
                all_checks.items.extend(items);
                all_checks.is_truncated |= is_truncated;
            }
            // A token may be allowed to read a pull request and not its checks.
            Err(Error::HttpStatus { status, .. }) => {
                document.notes.push(format!("{name} are missing: GitHub answered {status}"))
            }
            Err(Error::NotFound { .. }) => document.notes.push(format!("{name} are missing: GitHub answered 404")),
            Err(error) => return Err(error),
        }
    }
    let lines = checks::render_checks(api, commit, &all_checks.items, &mut document.notes)?;
    document.append_section(
        "Checks",
        PaginatedList { items: lines, is_truncated: all_checks.is_truncated },
        String::clone,
    );
    Ok(document)
}

fn fetch_comments(api: &RepositoryApi, path: &str, includes_comments: bool) -> Result<PaginatedList<Comment>, Error> {
    if includes_comments {
        api.fetch_all_pages(path, "")
    } else {
        Ok(PaginatedList { items: Vec::new(), is_truncated: false })
    }
}

fn render_summary(api: &RepositoryApi, item: &Item) -> Document {
    let Item { number, title, updated_at, html_url, .. } = item;
    let mut text = format!(
        "# {title} (#{number})\n\nState: {}\nAuthor: @{}\nUpdated: {updated_at}\n",
        item.get_display_state(),
        get_login(&item.user)
    );
    if let Some(labels) = item.format_labels() {
        text += &format!("Labels: {labels}\n");
    }
    if let (Some(head), Some(base)) = (&item.head, &item.base) {
        text += &format!("Branches: {} into {}\n", head.name, base.name);
    }
    if let (Some(files), Some(added), Some(deleted)) = (item.changed_files, item.additions, item.deletions) {
        text += &format!("Files: {files} (+{added} -{deleted}), in pr://{}/{number}/diff\n", api.repository);
    }
    text += &format!("URL: {html_url}\n{}", render_body(&item.body));
    Document { text, notes: Vec::new() }
}

impl Document {
    fn append_section<T>(&mut self, title: &str, list: PaginatedList<T>, render: fn(&T) -> String) {
        let count = list.items.len();
        if count > 0 {
            self.text += &format!("\n## {title} ({count})\n");
            self.text.extend(list.items.iter().map(render));
        }
        if list.is_truncated {
            self.notes.push(format!("{title}: only the first {count} are shown"));
        }
    }
}

fn render_comment(comment: &Comment) -> String {
    let mut heading = format!("@{}", get_login(&comment.user));
    if let Some(state) = &comment.state {
        heading += &format!(" {}", state.to_lowercase().replace('_', " "));
    }
    if let Some(path) = &comment.path {
        heading += if comment.in_reply_to_id.is_some() { " replied on " } else { " on " };
        heading += &match (comment.line, comment.original_line) {
            (Some(line), _) if comment.side.as_deref() == Some("LEFT") => format!("{path}:{line} (old side)"),
            (Some(line), _) => format!("{path}:{line}"),
            (None, Some(line)) => format!("{path}:{line} (outdated)"),
            (None, None) => path.clone(),
        };
    }
    if let Some(time) = &comment.created_at {
        heading += &format!(", {time}");
    }
    format!("\n### {heading}\n{}", render_body(&comment.body))
}

/// Returns `text` after a blank line, or an empty string. Text entered in a browser has CRLF, which becomes LF.
fn render_body(text: &Option<String>) -> String {
    match text.as_deref().unwrap_or_default().trim_end() {
        "" => String::new(),
        text => format!("\n{}\n", text.replace("\r\n", "\n")),
    }
}
