//! The grammar of `pr://` and `issue://` URLs.

use std::fmt;

use quiver_http::Url;

use crate::Error;

pub struct ResourceUrl {
    pub kind: ItemKind,
    pub repository: Option<Repository>,
    pub view: View,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ItemKind {
    Issue,
    PullRequest,
}

pub struct Repository {
    /// This is `None` for the default host.
    pub host: Option<String>,
    pub owner: String,
    pub name: String,
}

pub enum View {
    List(ListFilter),
    Item { number: u64, includes_comments: bool },
    Diff { number: u64, selection: DiffSelection },
}

pub struct ListFilter {
    pub state: String,
    pub limit: usize,
    pub author: Option<String>,
    pub labels: Vec<String>,
}

pub enum DiffSelection {
    ListAndPatch,
    Patch,
    File(usize),
}

impl ResourceUrl {
    pub fn parse(url: &str) -> Result<ResourceUrl, Error> {
        let (scheme, rest) = url.split_once("://").ok_or_else(|| create_url_error("has no scheme"))?;
        let kind = match &*scheme.to_lowercase() {
            "issue" => ItemKind::Issue,
            "pr" => ItemKind::PullRequest,
            _ => return Err(create_url_error("has an unknown scheme")),
        };
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut segments: Vec<&str> = path.split('/').filter(|segment| !segment.is_empty()).collect();
        let selection = pop_diff_selection(&mut segments)?;
        let number = pop_item_number(&mut segments)?;
        let repository = match segments[..] {
            [] => None,
            [owner, name] => Repository::new(None, owner, name),
            [host, owner, name] => Repository::new(Some(host), owner, name),
            _ => return Err(create_url_error("has too many parts")),
        };
        if repository.is_none() && !segments.is_empty() {
            return Err(create_url_error("has an invalid host, owner or repository"));
        }
        let mut view = match (number, selection) {
            (Some(_), Some(_)) if kind == ItemKind::Issue => {
                return Err(create_url_error("asks for the diff of an issue"));
            }
            (Some(number), Some(selection)) => View::Diff { number, selection },
            (Some(number), None) => View::Item { number, includes_comments: true },
            (None, Some(_)) => return Err(create_url_error("has no number before /diff")),
            (None, None) => {
                View::List(ListFilter { state: "open".into(), limit: 30, author: None, labels: Vec::new() })
            }
        };
        // A label such as `C#` is a value, not a fragment.
        let query = Url::parse(&format!("query:?{}", query.replace('#', "%23")))
            .map_err(|_| create_url_error("has an invalid query"))?;
        for (name, value) in query.query_pairs() {
            view.set_parameter(kind, &name, &value)?;
        }
        Ok(ResourceUrl { kind, repository, view })
    }
}

/// Removes a trailing `diff`, `diff/all` or `diff/N` from `segments`, and returns what it selects.
fn pop_diff_selection(segments: &mut Vec<&str>) -> Result<Option<DiffSelection>, Error> {
    let (segment_count, selection) = match segments[..] {
        [.., number, "diff"] if is_number(number) => (1, DiffSelection::ListAndPatch),
        [.., number, "diff", "all"] if is_number(number) => (2, DiffSelection::Patch),
        [.., number, "diff", file_number] if is_number(number) => match file_number.parse::<usize>() {
            Ok(file_number @ 1..) => (2, DiffSelection::File(file_number)),
            _ => return Err(create_url_error("needs `all` or a number from 1 after /diff")),
        },
        _ => return Ok(None),
    };
    segments.truncate(segments.len() - segment_count);
    Ok(Some(selection))
}

/// Removes the trailing issue or pull request number from `segments`, and returns it.
fn pop_item_number(segments: &mut Vec<&str>) -> Result<Option<u64>, Error> {
    match segments[..] {
        // An owner's name has no dot or port, which distinguishes it from a host.
        [host, _, _] if host.contains(['.', ':']) => Ok(None),
        [number] | [_, _, number] | [_, _, _, number] => {
            let Ok(number @ 1..) = number.parse::<u64>() else {
                return Err(create_url_error("has no valid number where one belongs"));
            };
            segments.pop();
            Ok(Some(number))
        }
        _ => Ok(None),
    }
}

fn create_url_error(reason: &str) -> Error {
    Error::InvalidUrl(format!("This GitHub URL {reason}"))
}

impl View {
    fn set_parameter(&mut self, kind: ItemKind, name: &str, value: &str) -> Result<(), Error> {
        let reject = |rule| Err(Error::InvalidParameter { name: name.to_owned(), value: value.to_owned(), rule });
        match (self, name) {
            (View::List(filter), "state") => match (value, kind) {
                ("open" | "closed" | "all", _) | ("merged", ItemKind::PullRequest) => filter.state = value.into(),
                _ => return reject("the states are open, closed, all and, for pull requests, merged"),
            },
            (View::List(filter), "limit") => match value.parse::<usize>() {
                Ok(limit @ 1..) => filter.limit = limit.min(100),
                _ => return reject("the limit is a number from 1 to 100"),
            },
            (View::List(_), "author" | "label") if value.is_empty() => return reject("the parameter needs a value"),
            (View::List(filter), "author") => filter.author = Some(value.into()),
            (View::List(filter), "label") => filter.labels.push(value.into()),
            (View::List(_), _) => return reject("a list takes state, limit, author and label"),
            (View::Item { includes_comments, .. }, "comments") if matches!(value, "0" | "false" | "1" | "true") => {
                *includes_comments = matches!(value, "1" | "true");
            }
            (View::Item { .. }, _) => return reject("one item takes only comments=0 or comments=1"),
            (View::Diff { .. }, _) => return reject("a diff takes no parameters"),
        }
        Ok(())
    }
}

impl Repository {
    /// Returns `None` if a part has a character that could change the meaning of a URL.
    pub fn new(host: Option<&str>, owner: &str, name: &str) -> Option<Repository> {
        (host.is_none_or(is_valid_host) && is_valid_name(owner, "-_") && is_valid_name(name, "-_."))
            .then(|| Repository { host: host.map(str::to_lowercase), owner: owner.into(), name: name.into() })
    }

    /// Parses `[HOST/]OWNER/NAME`.
    pub fn parse_full_name(full_name: &str) -> Option<Repository> {
        match Vec::from_iter(full_name.split('/'))[..] {
            [owner, name] => Repository::new(None, owner, name),
            [host, owner, name] => Repository::new(Some(host), owner, name),
            _ => None,
        }
    }
}

/// Returns whether `host` is safe in a URL and as an argument of `gh` or `ssh`.
pub fn is_valid_host(host: &str) -> bool {
    is_valid_name(host, "-_.:") && !host.starts_with('-')
}

fn is_valid_name(text: &str, punctuation: &str) -> bool {
    !text.trim_matches('.').is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || punctuation.contains(c))
}

impl fmt::Display for Repository {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(host) = &self.host {
            write!(f, "{host}/")?;
        }
        write!(f, "{}/{}", self.owner, self.name)
    }
}

fn is_number(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_is_distinguished_from_owner() {
        for (url, expected) in [
            ("pr://a.b/o/7", "a.b/o/7"),
            ("pr://a/o/7", "a/o"),
            ("pr://a/o/r/7/diff/2", "a/o/r"),
            ("pr://o/diff", "o/diff"),
        ] {
            assert_eq!(ResourceUrl::parse(url).unwrap().repository.unwrap().to_string(), expected);
        }
    }
}
