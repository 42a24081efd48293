//! The Windows system proxy.

/// Returns the manually configured proxy setting, if it is enabled. A proxy auto-configuration script is not run.
#[cfg(windows)]
pub(crate) fn get_system_proxy() -> Option<String> {
    let user_key = winreg::RegKey::predef(winreg::enums::HKEY_CURRENT_USER);
    let settings = user_key.open_subkey(r"Software\Microsoft\Windows\CurrentVersion\Internet Settings").ok()?;
    if settings.get_value::<u32, _>("ProxyEnable").ok()? == 0 {
        return None;
    }
    settings.get_value("ProxyServer").ok()
}

#[cfg(not(windows))]
pub(crate) fn get_system_proxy() -> Option<String> {
    None
}

/// Returns the proxy URL for `scheme`. `setting` is one `host:port`, or a list such as
/// `http=host:port;https=host:port;socks=host:port`.
pub(crate) fn parse_system_proxy(setting: &str, scheme: &str) -> Option<String> {
    let entries = || setting.split([';', ' ']).filter(|entry| !entry.is_empty());
    let find_address = |name: &str| {
        entries()
            .filter_map(|entry| entry.split_once('='))
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, address)| address)
    };
    let (protocol, address) = match find_address(scheme).or_else(|| entries().find(|entry| !entry.contains('='))) {
        Some(address) => ("http", address),
        None => ("socks5h", find_address("socks")?),
    };
    Some(if address.contains("://") { address.into() } else { format!("{protocol}://{address}") })
}
