//! Checks the machine and the settings, and suggests a fix for each problem.

use quiver_shell::Shell;
use serde::Serialize;

use crate::{CallContext, Message, ToolState, shells};

#[derive(Serialize)]
pub struct Diagnostic {
    pub topic: String,
    pub level: DiagnosticLevel,
    #[serde(flatten)]
    pub message: Message,
    /// A command that fixes the problem, and can be run exactly as printed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remedy: Option<String>,
    /// This is present if the diagnostic is about a web search provider.
    #[serde(skip)]
    pub provider: Option<ProviderStatus>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DiagnosticLevel {
    Ok,
    /// The feature is not in use, which is not an error.
    Off,
    Problem,
}

impl Diagnostic {
    pub fn new(topic: impl Into<String>, level: DiagnosticLevel, message: Message) -> Diagnostic {
        Diagnostic { topic: topic.into(), level, message, remedy: None, provider: None }
    }
}

/// The state of a web search provider, for a settings page.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ProviderStatus {
    id: String,
    has_key: bool,
    in_chain: bool,
    #[serde(flatten)]
    message: Message,
}

impl ProviderStatus {
    /// Returns the status of the provider that `diagnostic` is about, if any.
    pub fn from_diagnostic(diagnostic: &Diagnostic) -> Option<ProviderStatus> {
        diagnostic.provider.clone()
    }
}

/// Checks the shells, Everything and the web search providers, with the settings of `call`.
pub fn run_checks(tool_state: &ToolState, call: &CallContext) -> Vec<Diagnostic> {
    let mut diagnostics = Vec::from(Shell::ALL.map(|shell| shells::check_shell(shell, tool_state, call)));
    diagnostics.push(crate::find::everything::check_availability(tool_state, call));
    let chain = call.config.web.build_chain(None, &|name| call.get_variable(name));
    let chain_ids: Vec<&str> = chain.iter().flatten().map(quiver_web::Route::id).collect();
    diagnostics.push(match &chain {
        Ok(_) => {
            let message = Message::new("web:chain", format!("tries {}", chain_ids.join(", ")));
            Diagnostic::new("web", DiagnosticLevel::Ok, message.with_parameter(&chain_ids))
        }
        Err(error) => Diagnostic::new("web", DiagnosticLevel::Problem, error.into()),
    });
    diagnostics.extend(quiver_web::list_provider_ids().map(|id| check_provider(id, chain_ids.contains(&id), call)));
    diagnostics
}

/// Describes the settings of the provider `id`. It sends no request and shows no key.
fn check_provider(id: &str, in_chain: bool, call: &CallContext) -> Diagnostic {
    let settings = &call.config.web;
    let get_variable = |name: &str| call.get_variable(name);
    let key_source = settings.build_route(id, &get_variable).map(|route| route.key_source);
    let (usage, keyless_code) = match settings.build_chain(Some(id), &get_variable) {
        _ if in_chain => ("", "provider:keyless"),
        Ok(_) => ("; used only when named", "provider:keyless-on-request"),
        Err(_) => ("; not in `[web] order`", "provider:keyless-not-in-order"),
    };
    let message = match &key_source {
        Ok(Some(source)) => Message::new("provider:has-key", format!("key from {source}{usage}")),
        Ok(None) => Message::new(keyless_code, format!("needs no key{usage}")),
        Err(error) => error.into(),
    };
    let has_key = matches!(key_source, Ok(Some(_)));
    let level = if in_chain { DiagnosticLevel::Ok } else { DiagnosticLevel::Off };
    let provider = Some(ProviderStatus { id: id.to_owned(), has_key, in_chain, message: message.clone() });
    Diagnostic { provider, ..Diagnostic::new(format!("web: {id}"), level, message) }
}

/// Returns a command line that runs this executable with `arguments`. The plugin's executable is not on `PATH`.
pub fn format_quiver_command(arguments: &str) -> String {
    let executable = std::env::current_exe().unwrap_or("quiver".into());
    // Linux appends this suffix once an upgrade has replaced the file.
    let executable = quote_shell_word(executable.to_string_lossy().trim_end_matches(" (deleted)"));
    // PowerShell evaluates a quoted word as a string unless the call operator precedes it.
    let call_operator = if cfg!(windows) && executable.starts_with('\'') { "& " } else { "" };
    format!("{call_operator}{executable} {arguments}")
}

/// Quotes `word` for a POSIX shell, or for PowerShell on Windows.
pub fn quote_shell_word(word: &str) -> String {
    if cfg!(windows) {
        return quote_powershell_word(word);
    }
    shlex::Quoter::new().allow_nul(true).quote(word).expect("only NUL can be refused").into_owned()
}

fn quote_powershell_word(word: &str) -> String {
    if word.chars().all(|character| character.is_ascii_alphanumeric() || r"/._-+:\".contains(character)) {
        return word.to_owned();
    }
    let mut quoted = String::from('\'');
    for character in word.chars() {
        // PowerShell also treats the typographic single quotes as quotes.
        if matches!(character, '\'' | '‘'..='‛') {
            quoted.push(character);
        }
        quoted.push(character);
    }
    quoted + "'"
}
