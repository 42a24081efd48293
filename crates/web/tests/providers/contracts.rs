//! The contract of each provider, and of each keyless route.

mod apis;
mod models;
mod pages;

use crate::{AttemptOutcome, TestRoute};

pub fn iter_contracts() -> impl Iterator<Item = &'static ProviderContract> {
    models::CONTRACTS.iter().chain(apis::CONTRACTS).chain(pages::CONTRACTS)
}

pub struct ProviderContract {
    pub route: TestRoute,
    /// The method and path of the provider's last request.
    pub request_line: &'static str,
    pub headers: &'static str,
    /// The body or parameters for a plain query. The next two fields hold the overrides for directives and for dates.
    pub plain_fields: &'static str,
    pub directive_fields: &'static str,
    pub date_range_fields: &'static str,
    /// A response body with one HTTPS link and one link of another scheme.
    pub success_body: &'static str,
    /// The title, snippet, date and answer that are parsed from `success_body`.
    pub expected_result: &'static str,
    pub empty_body: &'static str,
    pub error_case: (u16, &'static str, AttemptOutcome),
}
