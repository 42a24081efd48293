//! Errors from fetching a `pr://` or `issue://` URL.

/// An error from [`Client::fetch`](crate::Client::fetch). Each message is one or more full sentences.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0}. The forms are pr:// or issue://, then [[HOST/]OWNER/REPO/][NUMBER]; a pull request also has /diff, /diff/all and /diff/FILE_NUMBER."
    )]
    InvalidUrl(String),
    #[error("Cannot use {name}={value}: {rule}.")]
    InvalidParameter { name: String, value: String, rule: &'static str },
    #[error("This directory is not in a git repository with a remote. Name the repository, as in pr://OWNER/REPO/1.")]
    NoRemote,
    #[error("No git remote is a GitHub repository. Name one, as in pr://OWNER/REPO/1.")]
    NonGithubRemote,
    #[error(
        "[search] githubApiUrl must be an https URL with no user or query, such as https://HOST/api/v3. Only loopback may use http."
    )]
    InvalidApiUrl,
    #[error(
        "{0} is not a known GitHub host, so no request was sent. Run `gh auth login --hostname {0}`, or set [search] githubApiUrl."
    )]
    UnknownHost(String),
    #[error(
        "The git remote's host {0} is not a known GitHub host, so no request was sent. Name the repository, as in pr://OWNER/REPO/1. For an Enterprise Server, run `gh auth login --hostname {0}`, or set [search] githubApiUrl."
    )]
    UnknownRemoteHost(String),
    #[error("GH_REPO must be [HOST/]OWNER/REPO or a repository's URL.")]
    InvalidRepositoryVariable,
    #[error("GitHub cannot find {url} in {repository} (404). {hint}")]
    NotFound { url: String, repository: String, hint: String },
    #[error("GitHub rejected the token from {0} (401). Renew it, or remove it to read public repositories.")]
    InvalidToken(&'static str),
    #[error("GitHub requires a token (401). {0}")]
    TokenRequired(String),
    #[error("GitHub's rate limit is used up; try again {retry_time}.{hint}")]
    RateLimited { retry_time: String, hint: String },
    #[error("GitHub answered {status}: {message}")]
    HttpStatus { status: u16, message: String },
    #[error(
        "GitHub linked or redirected to another server, so no request was sent there. Check the repository's address and [search] githubApiUrl."
    )]
    CrossOrigin,
    #[error("The reply is not what GitHub's API sends. Check [search] githubApiUrl and any proxy.")]
    MalformedResponse,
    #[error("There is no file {file_number} in this diff, which has {file_count}. /diff lists them.")]
    NoSuchFile { file_number: usize, file_count: usize },
    #[error("The request to GitHub failed: {0}.")]
    Transport(#[from] quiver_http::Error),
}
