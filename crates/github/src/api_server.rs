//! Selects the API server for a host, and the token that may be sent to it.

use quiver_http::{Secret, Url};

use crate::{Error, Settings, programs};

pub const GITHUB_HOST: &str = "github.com";
/// As in gh, these are for github.com and the subdomains of ghe.com, in order of precedence.
const CLOUD_TOKEN_VARIABLES: [&str; 2] = ["GH_TOKEN", "GITHUB_TOKEN"];
/// As in gh, these are for an Enterprise Server, in order of precedence.
const SERVER_TOKEN_VARIABLES: [&str; 2] = ["GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"];
/// Every variable that may hold a GitHub token.
pub const TOKEN_VARIABLES: &[&str] = [CLOUD_TOKEN_VARIABLES, SERVER_TOKEN_VARIABLES].as_flattened();

pub struct ApiServer {
    pub api_url: Url,
    pub token: Option<Token>,
    pub host: String,
    /// The variables whose tokens this host may receive.
    token_variables: &'static [&'static str],
}

pub struct Token {
    pub secret: Secret,
    /// The variable or command that supplied the token.
    pub source: &'static str,
}

impl ApiServer {
    /// Chooses the API of `host`, or the default API if `host` is `None`.
    ///
    /// gh sends a variable's token to any host of its kind. Here `host` comes from a model or from a cloned
    /// repository's remote, so the user must also have named it, in `githubApiUrl` or `GH_HOST`.
    pub fn resolve(host: Option<&str>, settings: &Settings) -> Result<ApiServer, Error> {
        let default_url = match settings.api_url.and_then(Secret::trim_to_nonempty) {
            Some(url) => Url::parse(url.expose()).ok().filter(is_valid_api_url).ok_or(Error::InvalidApiUrl)?,
            None => build_api_url(GITHUB_HOST)?,
        };
        let default_host = get_host_from_api_url(&default_url);
        let is_default = |host: &str| {
            host == default_host || Some(host) == default_url.host_str() || host == get_authority(&default_url)
        };
        let (api_url, host) = match host {
            Some(host) if !is_default(host) => (build_api_url(host)?, host.to_owned()),
            _ => (default_url, default_host.clone()),
        };
        let gh_host = settings.get_gh_host().unwrap_or_default();
        let is_configured = host == default_host || host == gh_host;
        // When a subdomain of ghe.com is configured, the cloud variables hold that host's token.
        let has_tenant = is_tenant_host(&default_host) || is_tenant_host(&gh_host);
        let token_variables: &[&str] = match &*host {
            GITHUB_HOST if has_tenant => &[],
            GITHUB_HOST => &CLOUD_TOKEN_VARIABLES,
            _ if !is_configured => &[],
            _ if is_tenant_host(&host) => &CLOUD_TOKEN_VARIABLES,
            _ => &SERVER_TOKEN_VARIABLES,
        };
        let token = token_variables.iter().find_map(|&name| Token::new(&(settings.get_variable)(name)?, name));
        let token = token.or_else(|| Token::new(&programs::get_stored_token(&host, settings)?, "`gh auth token`"));
        if settings.cancellation.check().is_err() {
            return Err(quiver_http::Error::Cancelled.into());
        }
        if token.is_none() && !is_configured && host != GITHUB_HOST {
            return Err(Error::UnknownHost(host));
        }
        Ok(ApiServer { api_url, token, host, token_variables })
    }

    /// Returns the REST API version to request. An Enterprise Server rejects a version that is newer than its release,
    /// so it is left to its default. The fields that are read are the same in 2022-11-28 and 2026-03-10.
    pub fn get_api_version(&self) -> Option<&'static str> {
        is_cloud_host(&self.host).then_some("2026-03-10")
    }

    pub fn format_login_hint(&self) -> String {
        let prefix = self.token_variables.first().map_or("Run".to_owned(), |name| format!("Set {name} or run"));
        format!("{prefix} `gh auth login --hostname {}`.", self.host)
    }
}

impl Token {
    fn new(secret: &Secret, source: &'static str) -> Option<Token> {
        Some(Token { secret: secret.trim_to_nonempty()?, source })
    }
}

fn is_valid_api_url(url: &Url) -> bool {
    let is_secure = url.scheme() == "https" || url.scheme() == "http" && quiver_http::is_loopback(url);
    is_secure && url.username().is_empty() && url.password().is_none() && url.query().is_none()
}

/// Returns whether `host` is GitHub's cloud, whose API is on a subdomain. An Enterprise Server's is under a path.
fn is_cloud_host(host: &str) -> bool {
    host == GITHUB_HOST || is_tenant_host(host)
}

fn is_tenant_host(host: &str) -> bool {
    host.ends_with(".ghe.com")
}

fn build_api_url(host: &str) -> Result<Url, Error> {
    let url = if is_cloud_host(host) { format!("https://api.{host}") } else { format!("https://{host}/api/v3") };
    Url::parse(&url).map_err(|_| Error::UnknownHost(host.into()))
}

fn get_host_from_api_url(api: &Url) -> String {
    let host = get_authority(api);
    host.strip_prefix("api.").filter(|rest| is_cloud_host(rest)).unwrap_or(&host).into()
}

pub fn get_authority(url: &Url) -> String {
    let host = url.host_str().unwrap_or_default();
    url.port().map_or(host.into(), |port| format!("{host}:{port}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the API and the source of its token when every token variable is set. It sends no request.
    fn resolve_server(host: Option<&str>, api_url: &str, gh_host: &str) -> Option<(String, Option<&'static str>)> {
        let get_variable = |name: &str| match name {
            "PATH" => Some("".into()),
            "GH_HOST" => Some(gh_host.into()),
            _ => Some("token".into()),
        };
        let api_url = Secret::from(api_url);
        let settings = Settings {
            api_url: Some(&api_url),
            get_variable: &get_variable,
            list_remotes: &Vec::new,
            cancellation: &quiver_os::CancellationToken::default(),
        };
        let server = ApiServer::resolve(host, &settings).ok()?;
        Some((server.api_url.to_string(), server.token.map(|token| token.source)))
    }

    #[test]
    fn token_is_sent_only_to_configured_host_of_matching_kind() {
        const PUBLIC_API_URL: &str = "https://api.github.com/";
        const TENANT_API_URL: &str = "https://api.corp.ghe.com/";
        const SERVER_API_URL: &str = "https://corp.invalid/api/v3";
        for (host, api_url, gh_host, expected) in [
            (None, "", "", Some((PUBLIC_API_URL, Some("GH_TOKEN")))),
            (Some("github.com"), "", "", Some((PUBLIC_API_URL, Some("GH_TOKEN")))),
            (Some("github.com"), SERVER_API_URL, "", Some((PUBLIC_API_URL, Some("GH_TOKEN")))),
            (Some("github.com"), TENANT_API_URL, "", Some((PUBLIC_API_URL, None))),
            (Some("github.com"), "", "corp.ghe.com", Some((PUBLIC_API_URL, None))),
            (None, TENANT_API_URL, "", Some((TENANT_API_URL, Some("GH_TOKEN")))),
            (Some("corp.ghe.com"), "", "corp.ghe.com", Some((TENANT_API_URL, Some("GH_TOKEN")))),
            (None, SERVER_API_URL, "", Some((SERVER_API_URL, Some("GH_ENTERPRISE_TOKEN")))),
            (Some("corp.invalid"), SERVER_API_URL, "", Some((SERVER_API_URL, Some("GH_ENTERPRISE_TOKEN")))),
            (Some("corp.invalid"), "", "Corp.invalid", Some((SERVER_API_URL, Some("GH_ENTERPRISE_TOKEN")))),
            (Some("corp.invalid"), "", "", None),
            (Some("corp.invalid:8443"), SERVER_API_URL, "", None),
            (Some("other.invalid"), SERVER_API_URL, "corp.invalid", None),
            (Some("other.ghe.com"), TENANT_API_URL, "", None),
            (None, "http://corp.invalid", "", None),
        ] {
            let expected = expected.map(|(api, source)| (api.to_owned(), source));
            assert_eq!(resolve_server(host, api_url, gh_host), expected, "{host:?} {api_url} {gh_host}");
        }
    }
}
