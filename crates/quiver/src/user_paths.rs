//! The locations of this user's settings and files.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Mutex;
use std::{env, fs, io};

use anyhow::{Context, Result};
use etcetera::BaseStrategy;
use quiver_protocol::{Client, Endpoint};
use quiver_search::CandidateFinder;
use quiver_tools::{Config, Message, ToolState};
use quiver_tree::DiskIndexConfig;

pub const MAX_CONFIG_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct UserPaths {
    pub config_path: PathBuf,
    pub cache_directory: PathBuf,
    pub state_directory: PathBuf,
}

impl UserPaths {
    /// Returns the platform's directories, or `QUIVER_HOME` for all of them if it is set.
    pub fn from_environment() -> Result<UserPaths> {
        if let Some(directory) = env::var_os("QUIVER_HOME").filter(|value| !value.is_empty()) {
            let directory = std::path::absolute(directory)?;
            return Ok(UserPaths {
                config_path: directory.join("config.toml"),
                cache_directory: directory.clone(),
                state_directory: directory,
            });
        }
        let directories =
            etcetera::base_strategy::choose_native_strategy().context("no home directory; set QUIVER_HOME")?;
        // Where there is no state directory, the data directory may roam between machines, and the cache directory does
        // not.
        let state = directories
            .state_dir()
            .unwrap_or_else(|| if cfg!(windows) { directories.cache_dir() } else { directories.data_dir() });
        let config_path = directories.config_dir().join("quiver").join("config.toml");
        Ok(UserPaths {
            config_path,
            cache_directory: directories.cache_dir().join("quiver"),
            state_directory: state.join("quiver"),
        })
    }

    /// Returns the settings in the config file and its notices, and applies `legacyEncoding` to this process.
    pub fn load_config(&self) -> Result<(Config, Vec<String>)> {
        let parse_file =
            || self.read_config_text()?.map_or(Ok(Default::default()), |text| UserPaths::parse_config(&text));
        let (config, notices) = parse_file().with_context(|| self.config_path.display().to_string())?;
        quiver_text::Hint::set_override(config.search.get_encoding_hint()?);
        Ok((config, notices))
    }

    pub fn read_config_text(&self) -> io::Result<Option<String>> {
        let mut bytes = Vec::new();
        let result = fs::File::open(&self.config_path).and_then(|file| {
            // On Windows, a read fails while the settings card holds the file's exclusive lock.
            if cfg!(windows) {
                _ = file.lock_shared();
            }
            file.take(MAX_CONFIG_BYTES + 1).read_to_end(&mut bytes)
        });
        match result {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            Ok(len) if len as u64 > MAX_CONFIG_BYTES => Err(io::Error::other("the file is over the limit of 1 MiB")),
            result => result.map(|_| Some(quiver_text::decode_bytes(&bytes))),
        }
    }

    pub fn parse_config(text: &str) -> Result<(Config, Vec<String>)> {
        // The parser's own message quotes the line, which may hold a key.
        let tables = toml::from_str(text).map_err(|error| {
            let preceding_bytes = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
            let line_number = preceding_bytes.split(|&byte| byte == b'\n').count();
            Message::new("config:syntax", format!("line {line_number}: {}", error.message()))
                .with_parameter(line_number)
        })?;
        Ok(Config::from_file_tables(&tables)?)
    }

    /// Returns a function that reads the current disk index settings. It parses the file only when the text has
    /// changed.
    pub fn into_disk_config_loader(self) -> impl Fn() -> Option<DiskIndexConfig> {
        let cache: Mutex<Option<(String, Option<DiskIndexConfig>)>> = Mutex::default();
        move || {
            let text = self.read_config_text().ok()?.unwrap_or_default();
            let mut cache = cache.lock().ok()?;
            cache.take_if(|(cached_text, _)| *cached_text != text);
            let parse = || {
                let disk_config =
                    UserPaths::parse_config(&text).ok().map(|(config, _)| config.find.to_disk_index_config());
                (text, disk_config)
            };
            cache.get_or_insert_with(parse).1.clone()
        }
    }

    pub fn get_endpoint(&self) -> Endpoint {
        Endpoint::new(&self.cache_directory)
    }

    pub fn create_client(&self) -> Client {
        Client::new(self.get_endpoint(), env::current_exe().ok())
    }

    /// Creates the state that tools share. Without `client`, every search scans.
    pub fn create_tool_state(&self, client: Option<Client>) -> ToolState {
        ToolState::new(CandidateFinder::new(client), self.state_directory.clone())
    }
}
