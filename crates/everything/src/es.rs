//! The es.exe channel, which runs Everything's command-line client.

use std::path::Path;
use std::process::Command;

use quiver_os::CancellationToken;
use serde_json::Value;

use crate::{Channel, Error, Hit, SearchRequest, SearchResponse, Settings, platform, process};

pub(crate) fn search(
    es: &Path,
    settings: &Settings,
    search: &SearchRequest,
    cancellation: &CancellationToken,
) -> Result<SearchResponse, Error> {
    let create_output_error = || Error::UnexpectedOutput(es.into());
    let mut hits = Vec::new();
    if search.limit > 0 {
        let [offset, count] = search.format_offset_and_count();
        let sort =
            format!("{}-{}", search.get_sort_key(), if search.is_descending { "descending" } else { "ascending" });
        // `-n` would cap the total and count the skipped rows.
        let mut switches = vec!["-viewport-offset", &offset, "-viewport-count", &count, "-sort", &sort];
        switches.extend(["-json", "-size", "-dm", "-date-format", "2"]);
        switches.extend(search.includes_creation_time.then_some("-dc"));
        hits = parse_hits(&run_es(es, &switches, settings, search, cancellation)?).ok_or_else(create_output_error)?;
        hits.truncate(search.limit);
    }
    let min_total_count = search.offset.saturating_add(hits.len()) as u64;
    let is_last_page = hits.len() < search.limit && (search.offset == 0 || !hits.is_empty());
    let (total_count, is_total_exact) = if is_last_page || search.allows_inexact_total && !hits.is_empty() {
        (min_total_count, is_last_page)
    } else {
        (
            run_es(es, &["-get-result-count"], settings, search, cancellation)?
                .parse()
                .map_err(|_| create_output_error())?,
            true,
        )
    };
    Ok(SearchResponse { hits, total_count, is_total_exact, channel: Channel::Es, notes: Vec::new() })
}

fn run_es(
    es: &Path,
    switches: &[&str],
    settings: &Settings,
    search: &SearchRequest,
    cancellation: &CancellationToken,
) -> Result<String, Error> {
    let mut command = Command::new(es);
    if let Some(instance) = platform::find_running_instance() {
        // An Everything that is still loading its database would find nothing.
        command.args(["-timeout", &settings.timeout.as_millis().to_string()]);
        if !instance.is_empty() {
            command.args(["-instance", instance]);
        }
    }
    command.args(["-cp", "65001"]).args(switches);
    command.args(search.is_case_sensitive.then_some("-case")).args(search.is_whole_word.then_some("-whole-words"));
    // es.exe takes the rest of its command line verbatim, so no word of the query can act as a switch.
    platform::append_raw_argument(command.arg("-search*"), &search.format_search_text());
    let (code, output) = process::run_with_timeout(&mut command, settings.timeout, cancellation)?;
    match code {
        0 => Ok(output.trim_start_matches('\u{feff}').trim().to_owned()),
        4 | 6 => Err(Error::EsOutdated(es.into())),
        8 => Err(Error::NotRunning),
        _ => Err(Error::EsFailed { program: es.into(), exit_code: code }),
    }
}

fn parse_hits(output: &str) -> Option<Vec<Hit>> {
    let rows: Vec<Value> = if output.is_empty() { Vec::new() } else { serde_json::from_str(output).ok()? };
    rows.iter().map(|row| row["filename"].as_str().map(|path| Hit::new(path, path.ends_with('\\'), row))).collect()
}
