//! Holds the config file's settings, and the result of applying a host's overrides to them.

use std::sync::Arc;

use parking_lot::Mutex;
use quiver_tools::{Config, ToolError};
use rmcp::model::JsonObject;

/// A host sends the same overrides with almost every request, so the last result is cached.
pub struct ConfigCache(Mutex<CacheState>);

struct CacheState {
    file_config: Arc<Config>,
    /// The overrides from which `layered` was built.
    layers: Vec<JsonObject>,
    layered: LayeredConfig,
}

#[derive(Clone)]
pub struct LayeredConfig {
    pub config: Arc<Config>,
    /// One notice for each overridden key that has no effect.
    pub notices: Vec<String>,
}

impl CacheState {
    fn new(file_config: Config) -> CacheState {
        let file_config = Arc::new(file_config);
        let layered = LayeredConfig { config: file_config.clone(), notices: Vec::new() };
        CacheState { file_config, layers: Vec::new(), layered }
    }
}

impl ConfigCache {
    pub fn new(file_config: Config) -> ConfigCache {
        ConfigCache(Mutex::new(CacheState::new(file_config)))
    }

    pub fn get_file_config(&self) -> Arc<Config> {
        self.0.lock().file_config.clone()
    }

    pub fn set_file_config(&self, file_config: Config) {
        *self.0.lock() = CacheState::new(file_config);
    }

    /// Returns the file's config with `layers` applied in order.
    pub fn apply_layers(&self, mut layers: Vec<JsonObject>) -> Result<LayeredConfig, ToolError> {
        layers.retain(|tables| !tables.is_empty());
        let mut state = self.0.lock();
        if state.layers != layers {
            let mut layered = LayeredConfig { config: state.file_config.clone(), notices: Vec::new() };
            for tables in &layers {
                let (config, notices) = layered.config.with_host_overrides(tables)?;
                layered.config = Arc::new(config);
                layered.notices.extend(notices);
            }
            state.layers = layers;
            state.layered = layered;
        }
        Ok(state.layered.clone())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn config_is_rebuilt_only_when_layers_or_file_change() {
        let cache = ConfigCache::new(Config::default());
        let apply_limit = |limit: usize| {
            let tables = JsonObject::from_iter([("search".into(), json!({ "grepMaxMatches": limit }))]);
            cache.apply_layers(vec![tables]).unwrap().config
        };
        assert!(Arc::ptr_eq(&apply_limit(7), &apply_limit(7)));
        assert_eq!(apply_limit(8).search.grep_max_matches.get(), 8);

        let mut file_config = Config::default();
        file_config.search.grep_git_rank = false;
        cache.set_file_config(file_config);
        assert!(!cache.apply_layers(Vec::new()).unwrap().config.search.grep_git_rank);
        assert_eq!(apply_limit(8).search.grep_max_matches.get(), 8);
    }
}
