//! The provider registry. Each provider has its own module.

mod anthropic;
mod brave;
mod codex;
mod deepseek;
mod duckduckgo;
mod ecosia;
mod exa;
mod firecrawl;
mod gemini;
mod google;
mod jina;
mod kagi;
mod kimi;
mod mojeek;
mod parallel;
mod perplexity;
mod public;
mod searxng;
mod startpage;
mod synthetic;
mod tavily;
mod tinyfish;
mod xai;
mod zai;

pub(crate) use searxng::find_basic_login;

use crate::exchange::{ProviderContext, ProviderResult};

/// Lists every provider. Among providers of equal priority, this is the order of the default chain.
pub(crate) static PROVIDERS: [Provider; 24] = [
    perplexity::PROVIDER,
    gemini::PROVIDER,
    anthropic::PROVIDER,
    codex::PROVIDER,
    xai::PROVIDER,
    zai::PROVIDER,
    exa::PROVIDER,
    tinyfish::PROVIDER,
    jina::PROVIDER,
    kagi::PROVIDER,
    tavily::PROVIDER,
    firecrawl::PROVIDER,
    brave::PROVIDER,
    kimi::PROVIDER,
    parallel::PROVIDER,
    synthetic::PROVIDER,
    searxng::PROVIDER,
    duckduckgo::PROVIDER,
    startpage::PROVIDER,
    ecosia::PROVIDER,
    google::PROVIDER,
    mojeek::PROVIDER,
    public::PROVIDER,
    deepseek::PROVIDER,
];

/// The model of each provider that has one, unless `[web] models` names another.
const DEFAULT_MODELS: [(&str, &str); 5] = [
    ("anthropic", "claude-haiku-4-5"),
    ("codex", "gpt-5.6-luna"),
    ("deepseek", "deepseek-flash"),
    ("gemini", "gemini-flash-latest"),
    ("xai", "grok-4.5"),
];

/// The system prompt of every model provider.
const SYSTEM_PROMPT: &str =
    "Search the web for the user's query. Answer in a few sentences from what you find, and cite it.";

pub(crate) struct Provider {
    pub id: &'static str,
    pub access_kind: AccessKind,
    /// The environment variables that may hold the key, in order of precedence.
    pub key_variables: &'static [&'static str],
    /// The environment variables that may hold the base URL, in order of precedence.
    pub base_url_variables: &'static [&'static str],
    /// Whether concurrent requests to the provider must be paced.
    pub is_throttled: bool,
    pub search: fn(&ProviderContext<'_>) -> ProviderResult,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum AccessKind {
    /// A search vendor that is used when its key is found.
    KeyRequired,
    /// A search vendor that also has a keyless route.
    KeyOptional,
    /// A model vendor. Its general key is billed only when the user selects the provider.
    ModelKey,
    /// The vendor whose key DSH's own search uses. It comes last in the default chain.
    FallbackKey,
    /// The user's own server.
    SelfHosted,
    /// An engine whose HTML results page is parsed.
    Scraped,
    /// A provider that merges the results of all scraped engines.
    Aggregate,
}

impl Provider {
    const fn new(
        id: &'static str,
        access_kind: AccessKind,
        key_variables: &'static [&'static str],
        search: fn(&ProviderContext<'_>) -> ProviderResult,
    ) -> Provider {
        Provider {
            id,
            access_kind,
            key_variables,
            base_url_variables: &[],
            is_throttled: matches!(access_kind, AccessKind::Scraped),
            search,
        }
    }

    /// Returns the default model name, which is empty unless the provider is a model.
    pub fn get_default_model(&self) -> &'static str {
        DEFAULT_MODELS.iter().find(|(id, _)| *id == self.id).map_or("", |(_, model)| model)
    }
}

pub(crate) fn find_provider(id: &str) -> Option<&'static Provider> {
    PROVIDERS.iter().find(|provider| provider.id.eq_ignore_ascii_case(id))
}

/// Returns the id of every provider.
pub fn list_provider_ids() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().map(|provider| provider.id)
}

/// Returns every environment variable that may hold a provider's secret.
pub fn list_secret_variables() -> impl Iterator<Item = &'static str> {
    PROVIDERS.iter().flat_map(|provider| provider.key_variables).chain(&searxng::LOGIN_VARIABLES).copied()
}

/// Re-exports the items that most provider modules use.
mod prelude {
    pub(super) use serde_json::{Value, json};

    pub(super) use super::{AccessKind, Provider};
    pub(super) use crate::error::ProviderError;
    pub(super) use crate::exchange::{
        ProviderContext, ProviderResult, add_headers, append_query, build_get_request, build_json_request,
        parse_results, to_string_or_empty,
    };
    pub(super) use crate::query::{Dialect, DirectiveField};
    pub(super) use crate::source::{ProviderResponse, Source, get_json_text, iter_json_array};
}
