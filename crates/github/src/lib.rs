//! GitHub's issues and pull requests as text, read through its REST API.
//!
//! [`Client::fetch`] parses a `pr://` or `issue://` URL, selects the server and token from the [`Settings`], and
//! renders the responses as a [`Document`]. It sends only GET requests.

mod api;
mod api_server;
mod cache;
mod checks;
mod diff;
mod error;
mod item;
mod list;
mod model;
mod programs;
mod resource_url;
mod target;

use parking_lot::Mutex;
pub use quiver_git::Remote;
use quiver_http::Secret;
use quiver_os::CancellationToken;

use crate::api::RepositoryApi;
pub use crate::api_server::TOKEN_VARIABLES;
use crate::cache::ResponseCache;
pub use crate::error::Error;
use crate::resource_url::{ItemKind, ResourceUrl, View};
use crate::target::Target;

/// A client that keeps connections and cached responses, so that a repeated fetch downloads only what changed.
#[derive(Default)]
pub struct Client {
    http: quiver_http::Client,
    cache: Mutex<ResponseCache>,
}

/// The configuration and environment of one fetch.
pub struct Settings<'a> {
    /// The value of `[search] githubApiUrl`.
    pub api_url: Option<&'a Secret>,
    /// Looks up [`TOKEN_VARIABLES`], `GH_HOST` and `GH_REPO`. If it returns a `PATH`, `gh` and `ssh` are searched for there.
    pub get_variable: &'a (dyn Fn(&str) -> Option<Secret> + Sync),
    /// Returns the git remotes in order of name.
    pub list_remotes: &'a (dyn Fn() -> Vec<Remote> + Sync),
    pub cancellation: &'a CancellationToken,
}

impl Settings<'_> {
    /// Returns the trimmed value of the variable `name`, which must not hold a credential, unless it is empty.
    fn get_plain_variable(&self, name: &str) -> Option<String> {
        Some((self.get_variable)(name)?.trim_to_nonempty()?.expose().to_owned())
    }

    fn get_gh_host(&self) -> Option<String> {
        self.get_plain_variable("GH_HOST").map(|host| host.to_lowercase())
    }
}

/// The rendered text of a URL.
#[derive(Debug, Default)]
pub struct Document {
    pub text: String,
    /// Notes on what `text` omits. Each is one line without a final period.
    pub notes: Vec<String>,
}

impl Client {
    /// Fetches and renders `requested_url`. A URL without a repository refers to the one that gh would select.
    pub fn fetch(&self, requested_url: &str, settings: &Settings) -> Result<Document, Error> {
        let ResourceUrl { kind, repository, view } = ResourceUrl::parse(requested_url)?;
        let Target { server, repository } = Target::resolve(repository, settings)?;
        let api =
            RepositoryApi { client: self, server, repository, requested_url, cancellation: settings.cancellation };
        match view {
            View::List(filter) => list::fetch_list_document(&api, kind, &filter),
            View::Item { number, includes_comments } if kind == ItemKind::Issue => {
                item::fetch_issue(&api, number, includes_comments)
            }
            View::Item { number, includes_comments } => item::fetch_pull_request(&api, number, includes_comments),
            View::Diff { number, selection } => diff::fetch_diff_document(&api, number, selection),
        }
    }
}
