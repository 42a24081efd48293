//! Converts paths between WSL and its Windows host, whose drives are mounted under `/mnt`.

/// Returns whether this process runs in WSL.
pub fn is_wsl() -> bool {
    cfg!(target_os = "linux") && std::env::var_os("WSL_DISTRO_NAME").is_some()
}

/// Converts `/mnt/c/a` to `C:\a`. Returns `None` outside WSL, and if `path` is not on a Windows drive.
pub fn to_windows_path(path: &str) -> Option<String> {
    if !is_wsl() {
        return None;
    }
    let rest = path.strip_prefix("/mnt/")?;
    let (drive, rest) = rest.split_once('/').unwrap_or((rest, ""));
    (drive.len() == 1).then(|| format!(r"{}:\{}", drive.to_uppercase(), rest.replace('/', r"\")))
}

/// Converts `C:\a` to `/mnt/c/a`. Returns `None` outside WSL, and if `path` has no drive letter.
pub(crate) fn from_windows_path(path: &str) -> Option<String> {
    let (drive, rest) = path.split_once(r":\").filter(|(drive, _)| drive.len() == 1 && is_wsl())?;
    Some(format!("/mnt/{}/{}", drive.to_lowercase(), rest.replace('\\', "/")))
}
