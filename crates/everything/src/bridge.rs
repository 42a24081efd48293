//! Selects a channel. If none responds, installs or starts Everything as far as the settings allow.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use quiver_os::CancellationToken;

use crate::{Channel, Error, SearchRequest, SearchResponse, Settings, es, http, install, platform, process, start};

/// The time for which a channel is skipped after it fails.
const CHANNEL_COOLDOWN: Duration = Duration::from_secs(30);
const START_TIMEOUT: Duration = Duration::from_secs(15);

/// A client for Everything that remembers channel failures between searches.
#[derive(Default)]
pub struct Bridge {
    client: quiver_http::Client,
    /// The time of each channel's last failure, and the settings that were used.
    last_failures: Mutex<[Option<(Instant, Settings)>; 2]>,
    /// Holds whether enabling HTTP was tried. It is locked during any setup, so that concurrent searches install once.
    setup_lock: Mutex<bool>,
}

impl Bridge {
    /// Runs `search` on the first channel that responds.
    pub fn search(
        &self,
        settings: &Settings,
        search: &SearchRequest,
        cancellation: &CancellationToken,
    ) -> Result<SearchResponse, Error> {
        let mut notes = Vec::new();
        if settings.http_auto_enable {
            notes.extend(self.enable_http(settings, cancellation));
        }
        let mut result = match self.query_channels(settings, search, cancellation) {
            Err(error) if (settings.auto_start || settings.auto_install) && error.is_unavailable() => {
                self.recover_and_search(settings, search, cancellation, &mut notes)
            }
            result => result,
        };
        match &mut result {
            Ok(response) => response.notes.extend(notes),
            Err(error) if !notes.is_empty() && !matches!(error, Error::Cancelled) => {
                *error = Error::Setup(format!("{error}. {}", notes.join(". ")));
            }
            Err(_) => {}
        }
        result
    }

    /// Tries each channel that is not in cooldown. HTTP is first because it starts no process.
    fn query_channels(
        &self,
        settings: &Settings,
        search: &SearchRequest,
        cancellation: &CancellationToken,
    ) -> Result<SearchResponse, Error> {
        let is_in_cooldown = |channel: Channel| {
            let failure = &self.last_failures.lock()[channel as usize];
            failure.as_ref().is_some_and(|(failed_at, failed_settings)| {
                failed_at.elapsed() < CHANNEL_COOLDOWN && failed_settings == settings
            })
        };
        let mut channels = [Channel::Http, Channel::Es].map(|channel| (is_in_cooldown(channel), channel));
        channels.sort_by_key(|&(is_in_cooldown, _)| is_in_cooldown);
        let mut errors = Vec::new();
        for (_, channel) in channels.into_iter().filter(|&(is_in_cooldown, _)| settings.is_required || !is_in_cooldown)
        {
            let result = match channel {
                Channel::Http if !search.is_supported_by_http() => None,
                Channel::Http => settings
                    .get_http_port()
                    .map(|port| http::search(&self.client, port, settings, search, cancellation)),
                Channel::Es => settings.find_es().map(|es| es::search(&es, settings, search, cancellation)),
            };
            let Some(result) = result else { continue };
            let has_failed = result.as_ref().is_err_and(|error| !matches!(error, Error::Cancelled));
            self.last_failures.lock()[channel as usize] = has_failed.then(|| (Instant::now(), settings.clone()));
            match result {
                Ok(response) => {
                    return Ok(SearchResponse {
                        notes: errors.iter().filter_map(Error::to_fallback_note).collect(),
                        ..response
                    });
                }
                // The other channel queries the same Everything instance, and would take as long.
                Err(error @ (Error::Cancelled | Error::TimedOut(_))) => return Err(error),
                Err(error) => errors.push(error),
            }
        }
        let most_specific = errors.into_iter().min_by_key(|error| matches!(error, Error::Unreachable(_)));
        Err(most_specific.unwrap_or(if search.is_supported_by_http() { Error::NoChannel } else { Error::EsRequired }))
    }

    /// Installs or starts what is missing, records each action in `notes`, and retries `search`.
    fn recover_and_search(
        &self,
        settings: &Settings,
        search: &SearchRequest,
        cancellation: &CancellationToken,
        notes: &mut Vec<String>,
    ) -> Result<SearchResponse, Error> {
        let _setup = process::poll_until(Duration::MAX, cancellation, || self.setup_lock.try_lock())?;
        let may_install = settings.auto_install && cfg!(windows);
        // A concurrent search may have completed the setup while this one waited for the lock.
        let mut result = self.query_channels(settings, search, cancellation);
        let needs_es = match &result {
            Err(Error::EsOutdated(_)) => true,
            Err(error) => error.is_unavailable() && settings.find_es().is_none(),
            Ok(_) => false,
        };
        // quiver's es.exe takes precedence over any other, so the user's outdated copy need not be replaced.
        if needs_es && may_install && settings.es_path.is_none() {
            install::install_es(settings, cancellation)?;
            notes.push(format!("Installed {}", settings.get_es_install_path().display()));
            result = self.query_channels(settings, search, cancellation);
        }
        let is_down = |result: &Result<_, _>| matches!(result, Err(Error::NotRunning | Error::Unreachable(_)));
        if !is_down(&result) || platform::find_running_instance().is_some() {
            return result;
        }
        if may_install && settings.find_everything().is_none() {
            install::install_everything(settings, cancellation)?;
            notes.push("Installed Everything".into());
        }
        if !settings.auto_start {
            return result;
        }
        let Some(everything) = settings.find_everything() else { return result };
        start::launch_everything(&everything)?;
        notes.push("Started Everything, which may still be reading the disks".into());
        let poll = || Some(self.query_channels(settings, search, cancellation)).filter(|result| !is_down(result));
        process::poll_until(START_TIMEOUT, cancellation, poll).map_err(|error| match error {
            Error::TimedOut(_) => Error::NotRunning,
            error => error,
        })?
    }

    /// Enables the HTTP server, and returns a note for the user. This restarts Everything, so it is tried only once.
    fn enable_http(&self, settings: &Settings, cancellation: &CancellationToken) -> Option<String> {
        let mut was_tried = self.setup_lock.try_lock().filter(|was_tried| !**was_tried)?;
        let port = settings.get_http_port()?;
        let everything = settings.find_everything()?;
        if !settings.auto_start && platform::find_running_instance().is_none() {
            return None;
        }
        *was_tried = true;
        if http::is_listening(port) {
            return None;
        }
        match start::restart_with_http(&everything, port, settings, START_TIMEOUT, cancellation) {
            Ok(false) => None,
            Ok(true) => Some(format!("Turned on Everything's HTTP server at 127.0.0.1:{port}")),
            Err(error) => Some(format!("`httpAutoEnable` failed: {error}")),
        }
    }
}

impl Error {
    /// Returns whether Everything or es.exe is absent, as opposed to failing or misconfigured.
    pub fn is_unavailable(&self) -> bool {
        matches!(
            self,
            Error::Unreachable(_) | Error::NotRunning | Error::NoChannel | Error::EsRequired | Error::EsOutdated(_)
        )
    }

    /// Returns the note to show when a fallback served the search. An unavailable channel needs none.
    pub fn to_fallback_note(&self) -> Option<String> {
        (!self.is_unavailable()).then(|| self.to_string())
    }
}
