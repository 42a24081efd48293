//! Selects a direct connection or a proxy for a URL. ureq's own selection ignores the scheme and proxies loopback.

use std::net::IpAddr;
use std::sync::Arc;

use ureq::tls::{RootCerts, TlsConfig};
use ureq::{Agent, Proxy};
use url::{Host, Url};

use crate::Error;

pub(crate) struct Routes {
    direct: Agent,
    http: Option<ProxyRoute>,
    https: Option<ProxyRoute>,
    no_proxy: String,
}

struct ProxyRoute {
    variable_name: String,
    /// This is `None` if the variable is malformed. Requests then fail instead of bypassing the user's proxy.
    agent: Option<Agent>,
}

impl Routes {
    /// Reads the proxy variables from `get_variable`. A lowercase name takes precedence over the uppercase one.
    pub(crate) fn new(get_variable: &dyn Fn(&str) -> Option<String>) -> Routes {
        let read_variable = |name: &str| {
            let read_nonempty =
                |name: String| Some((get_variable(&name).filter(|value| !value.trim().is_empty())?, name));
            read_nonempty(name.to_lowercase()).or_else(|| read_nonempty(name.into()))
        };
        let create_proxy_route = |name| {
            let (value, variable_name) = read_variable(name).or_else(|| read_variable("ALL_PROXY"))?;
            Some(ProxyRoute {
                variable_name,
                agent: Proxy::new(value.trim()).ok().map(|proxy| create_agent(Some(proxy))),
            })
        };
        Routes {
            direct: create_agent(None),
            http: create_proxy_route("HTTP_PROXY"),
            https: create_proxy_route("HTTPS_PROXY"),
            no_proxy: read_variable("NO_PROXY").unwrap_or_default().0.to_lowercase(),
        }
    }

    pub(crate) fn select_agent(&self, url: &Url) -> Result<&Agent, Error> {
        let is_direct =
            is_loopback(url) || self.no_proxy.split([',', ' ']).any(|entry| matches_no_proxy_entry(entry, url));
        match if url.scheme() == "https" { &self.https } else { &self.http } {
            Some(ProxyRoute { variable_name, agent }) if !is_direct => {
                agent.as_ref().ok_or_else(|| Error::InvalidRequest(format!("the proxy in {variable_name}")))
            }
            _ => Ok(&self.direct),
        }
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds far faster than aws-lc")]
fn create_agent(proxy: Option<Proxy>) -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    let config = Agent::config_builder()
        .proxy(proxy)
        .tls_config(tls.build())
        .user_agent(concat!("quiver/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .max_idle_connections(32)
        .max_idle_connections_per_host(8);
    config.build().into()
}

/// Returns whether the host of `url` is `localhost` or a loopback address.
pub fn is_loopback(url: &Url) -> bool {
    url.host_str() == Some("localhost")
        || get_ip_address(url).is_some_and(|address| address.to_canonical().is_loopback())
}

fn get_ip_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(_) => None,
    }
}

/// Returns whether `url` matches the `NO_PROXY` entry `entry`, which is `*`, an IP address, a CIDR range, or a domain
/// with an optional port. A domain also matches its subdomains.
fn matches_no_proxy_entry(entry: &str, url: &Url) -> bool {
    let (network, prefix) = entry.split_once('/').unwrap_or((entry, "128"));
    if let (Ok(network), Ok(prefix)) = (network.parse::<IpAddr>(), prefix.parse::<u32>()) {
        return match (network, get_ip_address(url)) {
            (IpAddr::V4(a), Some(IpAddr::V4(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix.min(32),
            (IpAddr::V6(a), Some(IpAddr::V6(b))) => (a.to_bits() ^ b.to_bits()).leading_zeros() >= prefix,
            _ => false,
        };
    }
    let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let domain = entry.strip_suffix(&port).unwrap_or(entry).trim_start_matches(['*', '.']);
    let rest = url.host_str().and_then(|host| host.strip_suffix(domain));
    entry == "*" || !domain.is_empty() && rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scheme_selects_proxy_unless_host_is_exempt() {
        let routes = Routes::new(&|name| match name {
            "HTTPS_PROXY" => Some("http://127.0.0.1:1".into()),
            "all_proxy" => Some("socks5h://127.0.0.1:2".into()),
            "NO_PROXY" => Some("Corp.invalid, 192.0.2.0/25,port.invalid:8443,".into()),
            _ => None,
        });
        for (url, port) in [
            ("https://a.invalid", Some(1)),
            ("http://a.invalid", Some(2)),
            ("https://git.corp.invalid", None),
            ("https://notcorp.invalid", Some(1)),
            ("https://192.0.2.9", None),
            ("https://192.0.2.200", Some(1)),
            ("https://port.invalid:8443", None),
            ("https://port.invalid", Some(1)),
            ("http://localhost", None),
            ("http://[::1]", None),
        ] {
            let agent = routes.select_agent(&Url::parse(url).unwrap()).unwrap();
            assert_eq!(agent.config().proxy().map(Proxy::port), port, "{url}");
        }
    }
}
