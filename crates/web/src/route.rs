//! Resolves the settings and the environment into routes: providers with their key, base URL and model.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::num::NonZero;

use quiver_http::{Redactor, Secret, serialize_as_null};
use serde::{Deserialize, Serialize};

use crate::providers::{self, AccessKind, PROVIDERS, Provider};

/// The `[web]` table.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    order: Vec<String>,
    exclude: Vec<String>,
    pub timeout_ms: NonZero<u64>,
    #[serde(serialize_with = "serialize_as_null")]
    base_urls: BTreeMap<String, Secret>,
    models: BTreeMap<String, String>,
    #[serde(serialize_with = "serialize_as_null")]
    keys: BTreeMap<String, Secret>,
}

/// Looks up an environment variable, and returns its value and a description of its source.
pub type VariableLookup<'a> = &'a dyn Fn(&str) -> Option<(Secret, &'static str)>;

/// The reason that a provider is unusable. Its message completes a sentence that starts with the provider's id.
#[derive(Debug, thiserror::Error)]
pub enum RouteError {
    #[error("is unknown")]
    UnknownProvider,
    #[error("is in `[web] exclude`")]
    Excluded,
    #[error("has no key: set {variable_name}")]
    MissingKey { variable_name: &'static str },
    #[error("has no address: set `[web] baseUrls.{id}`")]
    MissingBaseUrl { id: &'static str },
    #[error("has all of its engines in `[web] exclude`")]
    AllEnginesExcluded,
    #[error(
        "has a key from {key_source}, which may not be for the server in {variable_name}: set `[web] baseUrls.{id}`"
    )]
    AmbiguousBaseUrl { id: &'static str, key_source: String, variable_name: &'static str },
}

/// The reason that a search has no route to try.
#[derive(Debug, thiserror::Error)]
pub enum ChainError {
    #[error("{id} is not in the configured order: {}", order.join(", "))]
    NotInOrder { id: String, order: Vec<String> },
    #[error("{id} {reason}")]
    UnusableProvider { id: String, reason: RouteError },
    #[error("no provider in `[web] order` is usable: {}", .0.iter().map(ToString::to_string).collect::<Vec<_>>().join("; "))]
    UnusableOrder(Vec<ChainError>),
    #[error("every provider is in `[web] exclude`")]
    AllExcluded,
}

/// A provider with its resolved key, base URL and model.
#[derive(Clone)]
pub struct Route {
    pub(crate) provider: &'static Provider,
    pub(crate) key: Option<Secret>,
    /// The base URL that replaces the provider's default, if any.
    pub(crate) base_url: Option<Secret>,
    pub(crate) model: String,
    /// A description of where the key was found.
    pub key_source: Option<String>,
    is_model_key: bool,
    /// The routes whose results the `public` provider merges.
    pub(crate) member_routes: Vec<Route>,
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            order: Vec::new(),
            exclude: Vec::new(),
            timeout_ms: const { NonZero::new(25_000).unwrap() },
            base_urls: BTreeMap::new(),
            models: BTreeMap::new(),
            keys: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// Returns the first config key that names an unknown provider, and that name.
    pub fn find_unknown_provider(&self) -> Option<(&'static str, &str)> {
        let lists = [
            ("order", Vec::from_iter(&self.order)),
            ("exclude", Vec::from_iter(&self.exclude)),
            ("baseUrls", self.base_urls.keys().collect()),
            ("models", self.models.keys().collect()),
            ("keys", self.keys.keys().collect()),
        ];
        let mut ids = lists.into_iter().flat_map(|(key, ids)| ids.into_iter().map(move |id| (key, id.as_str())));
        ids.find(|(_, id)| providers::find_provider(id).is_none())
    }

    /// Returns the routes to try: that of `provider_id`, or else those of `[web] order`, or else the default chain.
    pub fn build_chain(
        &self,
        provider_id: Option<&str>,
        variables: VariableLookup<'_>,
    ) -> Result<Vec<Route>, ChainError> {
        let build_route = |id: &str| {
            self.build_route(id, variables).map_err(|reason| ChainError::UnusableProvider { id: id.to_owned(), reason })
        };
        if let Some(id) = provider_id {
            if !self.order.is_empty() && !self.order.iter().any(|listed_id| listed_id.eq_ignore_ascii_case(id)) {
                return Err(ChainError::NotInOrder { id: id.to_owned(), order: self.order.clone() });
            }
            return Ok(vec![build_route(id)?]);
        }
        if self.order.is_empty() {
            return self.build_default_chain(variables);
        }
        let mut routes = Vec::new();
        let mut errors = Vec::new();
        for id in &self.order {
            match build_route(id) {
                Ok(route) => routes.push(route),
                Err(error) => errors.push(error),
            }
        }
        if routes.is_empty() { Err(ChainError::UnusableOrder(errors)) } else { Ok(routes) }
    }

    /// Returns every usable route except `public` and those that would bill a general model key.
    fn build_default_chain(&self, variables: VariableLookup<'_>) -> Result<Vec<Route>, ChainError> {
        let usable = PROVIDERS.iter().filter_map(|provider| self.build_route(provider.id, variables).ok());
        let mut routes: Vec<Route> =
            usable.filter(|route| !route.is_model_key && route.provider.access_kind != AccessKind::Aggregate).collect();
        routes.sort_by_key(|route| match route.provider.access_kind {
            AccessKind::FallbackKey => 3,
            AccessKind::Scraped => 2,
            AccessKind::KeyOptional if route.key.is_none() => 1,
            _ => 0,
        });
        if routes.is_empty() { Err(ChainError::AllExcluded) } else { Ok(routes) }
    }

    /// Returns the route of the provider `id`, whether or not it is in `[web] order`.
    pub fn build_route(&self, id: &str, variables: VariableLookup<'_>) -> Result<Route, RouteError> {
        let provider = providers::find_provider(id).ok_or(RouteError::UnknownProvider)?;
        if self.exclude.iter().any(|excluded| excluded.eq_ignore_ascii_case(id)) {
            return Err(RouteError::Excluded);
        }
        let credential = self.find_credential(provider, variables);
        let key_variable = credential.as_ref().and_then(|credential| credential.variable_name);
        let base_url = self.find_base_url(provider, credential.as_ref(), variables)?;
        let (key, key_source) = credential.map(|credential| (credential.key, credential.source)).unzip();
        match provider.access_kind {
            AccessKind::KeyRequired | AccessKind::ModelKey | AccessKind::FallbackKey if key.is_none() => {
                return Err(RouteError::MissingKey { variable_name: provider.key_variables[0] });
            }
            AccessKind::SelfHosted if base_url.is_none() => {
                return Err(RouteError::MissingBaseUrl { id: provider.id });
            }
            _ => {}
        }
        let engines = PROVIDERS.iter().filter(|engine| {
            provider.access_kind == AccessKind::Aggregate && engine.access_kind == AccessKind::Scraped
        });
        let member_routes: Vec<Route> =
            engines.filter_map(|engine| self.build_route(engine.id, variables).ok()).collect();
        if provider.access_kind == AccessKind::Aggregate && member_routes.is_empty() {
            return Err(RouteError::AllEnginesExcluded);
        }
        let model = find_setting(&self.models, id).map(|model| model.trim()).filter(|model| !model.is_empty());
        let model = model.unwrap_or(provider.get_default_model()).to_owned();
        let is_model_key =
            provider.access_kind == AccessKind::ModelKey && !key_variable.is_some_and(is_search_variable);
        Ok(Route { provider, key, base_url, model, key_source, is_model_key, member_routes })
    }

    fn find_credential(&self, provider: &Provider, variables: VariableLookup<'_>) -> Option<Credential> {
        if let Some(key) = find_setting(&self.keys, provider.id).and_then(Secret::trim_to_nonempty) {
            return Some(Credential { key, source: "the config".into(), variable_name: None });
        }
        if let Some((key, source)) = providers::find_basic_login(provider, variables) {
            return Some(Credential { key, source: format!("a user and password in {source}"), variable_name: None });
        }
        let (name, (key, source)) = provider.key_variables.iter().find_map(|&name| Some((name, variables(name)?)))?;
        Some(Credential { key, source: format!("{name} in {source}"), variable_name: Some(name) })
    }

    /// Returns the configured base URL, or else that of a variable.
    ///
    /// A model vendor's general variable, such as `OPENAI_BASE_URL`, names the server of its general key. Another key
    /// could be for that server or for the vendor's, so it is an error and is sent to neither.
    fn find_base_url(
        &self,
        provider: &Provider,
        credential: Option<&Credential>,
        variables: VariableLookup<'_>,
    ) -> Result<Option<Secret>, RouteError> {
        let id = provider.id;
        if let Some(base) = find_setting(&self.base_urls, id).and_then(Secret::trim_to_nonempty) {
            return Ok(Some(base));
        }
        let Some((name, (base, _))) =
            provider.base_url_variables.iter().find_map(|&name| Some((name, variables(name)?)))
        else {
            return Ok(None);
        };
        let is_general_base = provider.access_kind == AccessKind::ModelKey && !is_search_variable(name);
        match credential {
            Some(Credential { source, variable_name, .. })
                if is_general_base && variable_name.is_none_or(is_search_variable) =>
            {
                Err(RouteError::AmbiguousBaseUrl { id, key_source: source.clone(), variable_name: name })
            }
            _ => Ok(Some(base)),
        }
    }
}

/// A provider's key and where it was found.
struct Credential {
    key: Secret,
    source: String,
    /// The entry of [`Provider::key_variables`] that holds the key, if any does.
    variable_name: Option<&'static str>,
}

fn find_setting<'a, V>(settings: &'a BTreeMap<String, V>, id: &str) -> Option<&'a V> {
    settings.iter().find(|(other, _)| other.eq_ignore_ascii_case(id)).map(|(_, value)| value)
}

/// Returns whether the variable `name` is for web search alone.
fn is_search_variable(name: &str) -> bool {
    name.contains("_SEARCH_")
}

impl Route {
    /// Returns the provider's id.
    pub fn id(&self) -> &'static str {
        self.provider.id
    }

    /// Returns whether a request on this route may be billed.
    pub(crate) fn is_paid(&self) -> bool {
        self.key.is_some() && self.provider.access_kind != AccessKind::SelfHosted
    }

    pub(crate) fn compute_fingerprint(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        (
            self.provider.id,
            &self.key,
            &self.base_url,
            &self.model,
            self.member_routes.iter().map(Route::compute_fingerprint).collect::<Vec<_>>(),
        )
            .hash(&mut hasher);
        hasher.finish()
    }

    /// Returns a redactor for this route's key and for the credentials in its base URL.
    pub(crate) fn create_redactor(&self) -> Redactor {
        let mut redactor = Redactor::new("[key]");
        if let Some(key) = &self.key {
            redactor.add_credential(key);
        }
        if let Some(base) = &self.base_url {
            redactor.add_url(base);
        }
        redactor
    }
}
