//! The last scan, index error and panic, as `quiver status` and `quiver doctor` show them.

use std::time::Duration;

use indicatif::HumanDuration;
use quiver_protocol::{Endpoint, Incident, IncidentKind};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Incidents {
    pub last_scan: Option<Incident>,
    pub last_index_error: Option<Incident>,
    pub last_panic: Option<Incident>,
}

impl Incidents {
    pub fn load(endpoint: &Endpoint) -> Incidents {
        Incidents {
            last_scan: IncidentKind::Scan.load(endpoint),
            last_index_error: IncidentKind::IndexError.load(endpoint),
            last_panic: IncidentKind::Panic.load(endpoint),
        }
    }
}

/// Formats the age, path and message of `incident`, such as "2 minutes ago, in /src/app: the service was not running".
pub fn format_incident(incident: &Incident) -> String {
    let age = HumanDuration(Duration::from_secs(incident.age_seconds));
    match &incident.path {
        Some(path) => format!("{age} ago, in {path}: {}", incident.message),
        None => format!("{age} ago: {}", incident.message),
    }
}
