//! Web search through a chain of providers.
//!
//! A [`Query`] is the text and its directives. [`Settings`] turn the providers into the [`Route`]s of a chain, and a
//! [`Searcher`] tries those in order and returns a [`SearchResponse`] with the outcome of each [`Attempt`]. `hedge`
//! decides when each attempt starts. A provider only builds a request and parses a response: transport and retries
//! are in `exchange`, and error classification is in `error`.

mod attempt;
mod chain;
mod error;
mod exchange;
mod filter;
mod health;
mod hedge;
mod page;
mod providers;
mod query;
mod route;
mod source;

pub use attempt::Attempt;
pub use chain::{SearchRequest, SearchResponse, Searcher};
pub use error::AttemptOutcome;
pub use providers::{list_provider_ids, list_secret_variables};
pub use query::{Query, QueryError, Recency};
pub use route::{ChainError, Route, RouteError, Settings, VariableLookup};
pub use source::Source;
