//! Renders a commit's checks, and marks the runs that a later run has superseded.
//!
//! GitHub removes repeated runs only within one check suite, and each run of a workflow has its own suite. As in gh,
//! the newest run of each name, workflow and event is current. A name alone is not enough, because two workflows may
//! both have a job named `build`.

use std::collections::{HashMap, HashSet};

use crate::Error;
use crate::api::RepositoryApi;
use crate::model::{Check, WorkflowRun};

const ACTIONS_APP_SLUG: &str = "github-actions";
const MAX_WORKFLOW_PAGES: usize = 10;

/// What started a check run.
#[derive(PartialEq, Eq, Hash)]
enum CheckOrigin<'a> {
    Workflow { id: u64, event: &'a str },
    App { slug: &'a str },
}

/// Returns one line for each of `checks`. It fetches the workflow runs of `commit` only if a job's name is repeated.
pub fn render_checks(
    api: &RepositoryApi,
    commit: &str,
    checks: &[Check],
    notes: &mut Vec<String>,
) -> Result<Vec<String>, Error> {
    let mut names = HashSet::new();
    let repeated_names: HashSet<&str> =
        checks.iter().map(|check| &*check.name).filter(|&name| !names.insert(name)).collect();
    let is_repeated = |check: &Check| repeated_names.contains(&*check.name);
    let mut workflow_runs = HashMap::new();
    if checks.iter().any(|check| is_repeated(check) && get_app_slug(check) == Some(ACTIONS_APP_SLUG)) {
        workflow_runs = fetch_workflow_runs(api, commit, notes)?;
    }
    let find_workflow_run = |check: &Check| workflow_runs.get(&get_suite_id(check)?);

    let mut newest_checks = HashMap::new();
    for check in checks {
        let Some(origin) = get_origin(check, find_workflow_run(check)) else { continue };
        let newest = newest_checks.entry((&check.name, origin)).or_insert(check);
        if check.id > newest.id {
            *newest = check;
        }
    }
    let mut lines = Vec::new();
    for check in checks {
        let workflow_run = find_workflow_run(check);
        let newest = get_origin(check, workflow_run).and_then(|origin| newest_checks.get(&(&check.name, origin)));
        // Runs of one name within one suite are different jobs, such as those of a matrix.
        let is_superseded = newest.is_some_and(|newest| get_suite_id(newest) != get_suite_id(check));
        let label = if is_repeated(check) { format_unique_label(check, workflow_run) } else { check.name.clone() };
        let outcome = check.conclusion.as_ref().unwrap_or(&check.status);
        lines.push(match &check.html_url {
            _ if is_superseded => format!("- {label}: superseded by a later run (was {outcome})\n"),
            Some(url) if outcome != "success" => format!("- {label}: {outcome} ({url})\n"),
            _ => format!("- {label}: {outcome}\n"),
        });
    }
    Ok(lines)
}

/// Returns the workflow runs of `commit` by the id of their check suite.
fn fetch_workflow_runs(
    api: &RepositoryApi,
    commit: &str,
    notes: &mut Vec<String>,
) -> Result<HashMap<u64, WorkflowRun>, Error> {
    let mut url = api.build_endpoint_url("actions/runs");
    url.query_pairs_mut().append_pair("head_sha", commit);
    match api.fetch_pages::<WorkflowRun>(url, "/workflow_runs", MAX_WORKFLOW_PAGES, |_| false) {
        Ok(runs) => Ok(runs.items.into_iter().filter_map(|run| Some((run.check_suite_id?, run))).collect()),
        // A token may be allowed to read checks and not workflows.
        Err(Error::HttpStatus { .. } | Error::NotFound { .. }) => {
            notes.push("Workflow runs cannot be read, so a check with a repeated name may be superseded".into());
            Ok(HashMap::new())
        }
        Err(error) => Err(error),
    }
}

/// Returns `None` for a commit status, and for a job whose workflow is unknown.
fn get_origin<'a>(check: &'a Check, workflow_run: Option<&'a WorkflowRun>) -> Option<CheckOrigin<'a>> {
    match (workflow_run, get_app_slug(check)?) {
        (Some(run), _) => Some(CheckOrigin::Workflow { id: run.workflow_id, event: &run.event }),
        (None, ACTIONS_APP_SLUG) => None,
        (None, slug) => Some(CheckOrigin::App { slug }),
    }
}

/// Returns the name of `check` with its workflow, event and start time, as far as they are known.
fn format_unique_label(check: &Check, workflow_run: Option<&WorkflowRun>) -> String {
    let workflow_name = workflow_run.and_then(|run| run.name.as_deref());
    let details = [workflow_name, workflow_run.map(|run| &*run.event), check.started_at.as_deref()];
    match Vec::from_iter(details.into_iter().flatten()).join(", ").as_str() {
        "" => check.name.clone(),
        details => format!("{} ({details})", check.name),
    }
}

fn get_suite_id(check: &Check) -> Option<u64> {
    check.check_suite.as_ref().map(|suite| suite.id)
}

fn get_app_slug(check: &Check) -> Option<&str> {
    check.app.as_ref()?.slug.as_deref()
}
