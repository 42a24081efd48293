//! Detects whether two processes resolve a path to the same files.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use quiver_os::FileIdentity;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64_with_seed};

use crate::{ignore_rules, platform};

const IGNORE_FILE_KEY: &[u8] = b"excludesfile";

/// Identifies what a path refers to in this process. A process in another sandbox, mount namespace or environment has a
/// different fingerprint, and its tree is not valid for this one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct EnvironmentFingerprint {
    identity: FileIdentity,
    /// A digest of the mounts below the path and of the choice of git's global ignore file.
    environment_digest: u64,
}

/// What one git config file says about `core.excludesFile`.
#[derive(Debug, PartialEq, Eq)]
enum IgnoreFileSetting<'c> {
    Absent,
    Path(&'c str),
    /// The key is present, but its value is empty or holds a space or a quote.
    Unparsed,
}

impl EnvironmentFingerprint {
    pub fn from_path(path: &Path) -> io::Result<EnvironmentFingerprint> {
        EnvironmentFingerprint::from_mounts_and_seed(path, digest_global_ignore_file())
    }

    /// Returns a fingerprint without the global ignore file, for a search that uses no ignore files.
    pub fn from_mounts(path: &Path) -> io::Result<EnvironmentFingerprint> {
        EnvironmentFingerprint::from_mounts_and_seed(path, 0)
    }

    fn from_mounts_and_seed(path: &Path, seed: u64) -> io::Result<EnvironmentFingerprint> {
        let mounts = platform::list_mounts_below(path).into_iter();
        let environment_digest =
            mounts.fold(seed, |digest, mount| xxh3_64_with_seed(mount.as_os_str().as_encoded_bytes(), digest));
        Ok(EnvironmentFingerprint { identity: FileIdentity::from_metadata(&path.metadata()?), environment_digest })
    }
}

/// Returns a digest that differs between two processes if their global ignore files do.
///
/// This follows `ignore::gitignore::gitconfig_excludes_path`, which compiles a regex and is too slow for every query.
fn digest_global_ignore_file() -> u64 {
    let mut hasher = Xxh3Default::new();
    let home = std::env::home_dir().unwrap_or_default();
    let mut configured_path = None;
    for config_path in ignore_rules::list_git_config_files() {
        let mut config = Vec::new();
        _ = quiver_os::open_file(&config_path).and_then(|(mut file, _)| file.read_to_end(&mut config));
        match parse_ignore_file_setting(&config) {
            IgnoreFileSetting::Absent => {}
            IgnoreFileSetting::Path(path) => {
                configured_path = Some(expand_tilde(path, &home));
                break;
            }
            // Equal text has an equal meaning, whatever that is.
            IgnoreFileSetting::Unparsed => {
                hasher.update(&config);
                hasher.update(home.as_os_str().as_encoded_bytes());
            }
        }
    }
    let path = configured_path.unwrap_or_else(|| {
        let config_directory = std::env::var_os("XDG_CONFIG_HOME").filter(|value| !value.is_empty());
        config_directory.map_or_else(|| home.join(".config"), PathBuf::from).join("git").join("ignore")
    });
    // All files that are missing or empty have the same rules. On Windows, an identity is only a creation time.
    if let Ok(metadata) = path.metadata()
        && metadata.len() > 0
    {
        hasher.update(path.as_os_str().as_encoded_bytes());
        std::hash::Hash::hash(&FileIdentity::from_metadata(&metadata), &mut hasher);
    }
    hasher.digest()
}

fn parse_ignore_file_setting(config: &[u8]) -> IgnoreFileSetting<'_> {
    for line in config.lines() {
        let Some((key, rest)) = line.trim_ascii().split_at_checked(IGNORE_FILE_KEY.len()) else { continue };
        if !key.eq_ignore_ascii_case(IGNORE_FILE_KEY) {
            continue;
        }
        let value = rest.trim_ascii().strip_prefix(b"=").unwrap_or_default().trim_ascii();
        let value = value.strip_prefix(b"\"").and_then(|value| value.strip_suffix(b"\"")).unwrap_or(value);
        return match value.to_str() {
            Ok(path) if !path.is_empty() && !path.contains(|c: char| c == '"' || c.is_whitespace()) => {
                IgnoreFileSetting::Path(path)
            }
            _ => IgnoreFileSetting::Unparsed,
        };
    }
    IgnoreFileSetting::Absent
}

fn expand_tilde(path: &str, home: &Path) -> PathBuf {
    Path::new(path).strip_prefix("~").map_or_else(|_| path.into(), |relative_path| home.join(relative_path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_plain_value_of_the_key_is_parsed() {
        let cases = [
            ("[user]\nname = excludesfile\n# excludesfile = a\n", IgnoreFileSetting::Absent),
            ("[core]\r\n\tExcludesFile=~/a\r\n\texcludesfile = b\r\n", IgnoreFileSetting::Path("~/a")),
            ("excludesfile = \"a\"", IgnoreFileSetting::Path("a")),
            ("excludesfile = a b\nexcludesfile = c\n", IgnoreFileSetting::Unparsed),
            ("excludesfile =\na\n", IgnoreFileSetting::Unparsed),
        ];
        for (config, expected) in cases {
            assert_eq!(parse_ignore_file_setting(config.as_bytes()), expected, "{config:?}");
        }
    }
}
