//! Selects the repository and the server that a URL refers to, in gh's order.

use quiver_http::Url;

use crate::api_server::{ApiServer, GITHUB_HOST, get_authority};
use crate::resource_url::{Repository, is_valid_host};
use crate::{Error, Remote, Settings, programs};

/// The remote names that gh prefers, best first.
const PREFERRED_REMOTE_NAMES: [&str; 3] = ["upstream", "github", "origin"];

pub struct Target {
    pub server: ApiServer,
    pub repository: Repository,
}

impl Target {
    /// Returns the target for `repository`, or else for `GH_REPO`, or else for the best git remote.
    pub fn resolve(repository: Option<Repository>, settings: &Settings) -> Result<Target, Error> {
        let mut repository = match (repository, settings.get_plain_variable("GH_REPO")) {
            (Some(repository), _) => repository,
            (None, Some(name)) => Repository::parse_full_name(&name)
                .or_else(|| RemoteAddress::parse(&name)?.to_repository(settings))
                .ok_or(Error::InvalidRepositoryVariable)?,
            (None, None) => return select_remote(settings),
        };
        if repository.host.is_none() {
            repository.host = get_default_host_override(settings);
        }
        Target::from_repository(repository, settings)
    }

    fn from_repository(repository: Repository, settings: &Settings) -> Result<Target, Error> {
        Ok(Target { server: ApiServer::resolve(repository.host.as_deref(), settings)?, repository })
    }
}

/// Returns `GH_HOST` if it replaces github.com as the default host, which it does unless `githubApiUrl` is set.
fn get_default_host_override(settings: &Settings) -> Option<String> {
    if settings.api_url.is_some_and(|url| url.trim_to_nonempty().is_some()) {
        return None;
    }
    settings.get_gh_host().filter(|host| host != GITHUB_HOST && is_valid_host(host))
}

/// Returns the target of the best remote whose host is known. A remote on `GH_HOST` wins over all others.
fn select_remote(settings: &Settings) -> Result<Target, Error> {
    let mut remotes = (settings.list_remotes)();
    if remotes.is_empty() {
        return Err(Error::NoRemote);
    }
    remotes.sort_by_key(|remote| {
        let rank = PREFERRED_REMOTE_NAMES.iter().position(|name| name.eq_ignore_ascii_case(&remote.name));
        (remote.gh_resolved.is_none(), rank.unwrap_or(usize::MAX))
    });
    let gh_host = settings.get_gh_host();
    let mut fallback = None;
    let mut unknown_host = None;
    for remote in &remotes {
        match resolve_remote(remote, settings) {
            Ok(target) if gh_host.as_ref().is_none_or(|host| *host == target.server.host) => return Ok(target),
            Ok(target) => fallback = fallback.or(Some(target)),
            Err(Error::UnknownHost(host)) => unknown_host = unknown_host.or(Some(host)),
            Err(Error::NonGithubRemote) => {}
            Err(error) => return Err(error),
        }
    }
    fallback.ok_or(unknown_host.map_or(Error::NonGithubRemote, Error::UnknownRemoteHost))
}

/// Returns the target of `remote`. An ssh host that is not known is taken as an alias.
fn resolve_remote(remote: &Remote, settings: &Settings) -> Result<Target, Error> {
    let mut address = RemoteAddress::parse(&remote.url).ok_or(Error::NonGithubRemote)?;
    // The value is `base` for the remote's own repository. Any other names a repository on the remote's host.
    if let Some(resolved) = remote.gh_resolved.as_deref().and_then(Repository::parse_full_name) {
        address.owner = resolved.owner;
        address.name = resolved.name;
    }
    let resolve = |address: &RemoteAddress| {
        Target::from_repository(address.to_repository(settings).ok_or(Error::NonGithubRemote)?, settings)
    };
    let result = resolve(&address);
    if address.is_ssh
        && matches!(result, Err(Error::UnknownHost(_)))
        && let Some(host) = programs::resolve_ssh_alias(&address.host, settings)
        && !host.eq_ignore_ascii_case(&address.host)
    {
        return resolve(&RemoteAddress { host, ..address });
    }
    result
}

/// The parts of a git URL.
struct RemoteAddress {
    /// The host of an ssh URL keeps its case, which ssh's `Host` patterns match.
    host: String,
    is_ssh: bool,
    owner: String,
    name: String,
}

impl RemoteAddress {
    /// Parses `SCHEME://[USER@]HOST[:PORT]/OWNER/NAME[.git]` or `[USER@]HOST:OWNER/NAME[.git]`.
    fn parse(remote: &str) -> Option<RemoteAddress> {
        let remote = remote.trim();
        if !remote.contains(':') {
            return None;
        }
        let url =
            if remote.contains("://") { remote.into() } else { format!("ssh://{}", remote.replacen(':', "/", 1)) };
        let url = Url::parse(&url).ok()?;
        let (owner, name) = url.path().trim_matches('/').split_once('/')?;
        Some(RemoteAddress {
            // An ssh port is unrelated to the API's port.
            host: if url.scheme().starts_with("http") { get_authority(&url) } else { url.host_str()?.to_owned() },
            is_ssh: url.scheme().contains("ssh"),
            owner: owner.to_owned(),
            name: name.strip_suffix(".git").unwrap_or(name).to_owned(),
        })
    }

    /// Returns `None` if a part is invalid. github.com is the default host, unless `GH_HOST` replaces it.
    fn to_repository(&self, settings: &Settings) -> Option<Repository> {
        let host = match &*self.host.to_lowercase() {
            GITHUB_HOST | "www.github.com" | "ssh.github.com" => {
                get_default_host_override(settings).and(Some(GITHUB_HOST))
            }
            _ => Some(&*self.host),
        };
        Repository::new(host, &self.owner, &self.name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the host and the repository that are selected with `variables`. It sends no request.
    fn select_target(url_repository: &str, remote_url: &str, variables: &[(&str, &str)]) -> Option<String> {
        let get_variable =
            |name: &str| Some(variables.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value).into());
        let settings = Settings {
            api_url: None,
            get_variable: &get_variable,
            list_remotes: &|| vec![Remote { name: "origin".into(), url: remote_url.into(), gh_resolved: None }],
            cancellation: &quiver_os::CancellationToken::default(),
        };
        let target = Target::resolve(Repository::parse_full_name(url_repository), &settings).ok()?;
        Some(format!("{} {}", target.server.host, target.repository))
    }

    #[test]
    fn parses_remote_urls() {
        for (remote, gh_host, expected) in [
            ("git@github.com:o/r.git", "", Some("github.com o/r")),
            ("https://me:secret@GitHub.com/o/r.js/", "", Some("github.com o/r.js")),
            ("ssh://git@ssh.github.com:443/o/r.git", "", Some("github.com o/r")),
            ("ssh://git@Corp.invalid:22/o/r", "corp.invalid", Some("corp.invalid corp.invalid/o/r")),
            ("https://corp.invalid:8443/o/r", "corp.invalid:8443", Some("corp.invalid:8443 corp.invalid:8443/o/r")),
            ("git@github.com:o/r.git", "corp.invalid", Some("github.com github.com/o/r")),
            ("../o/r", "", None),
            ("file:///o/r", "", None),
            ("https://a.invalid/group/sub/r", "a.invalid", None),
        ] {
            assert_eq!(select_target("", remote, &[("GH_HOST", gh_host)]).as_deref(), expected, "{remote}");
        }
    }

    #[test]
    fn variables_supply_the_repository_and_the_host_that_a_url_omits() {
        for (url_repository, gh_repo, gh_host, expected) in [
            ("a/b", "c/d", "", Some("github.com a/b")),
            ("a/b", "", "corp.invalid", Some("corp.invalid corp.invalid/a/b")),
            ("", "c/d", "", Some("github.com c/d")),
            ("", "https://github.com/c/d", "corp.invalid", Some("github.com github.com/c/d")),
            ("", "other.invalid/c/d", "corp.invalid", None),
            ("", "c", "", None),
        ] {
            let variables = [("GH_REPO", gh_repo), ("GH_HOST", gh_host)];
            assert_eq!(select_target(url_repository, "git@github.com:o/r", &variables).as_deref(), expected);
        }
    }
}
