//! `quiver doctor`.

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::Result;
use quiver_tools::doctor::{Diagnostic, DiagnosticLevel};
use serde_json::json;

use super::{ExitStatus, FormatArgs, IndexingArgs, create_tool_context, print_json};
use crate::{UserPaths, diagnostics};

pub fn run(paths: &UserPaths, format: &FormatArgs) -> Result<ExitStatus> {
    let findings = run_checks(paths).unwrap_or_else(|error| {
        vec![Diagnostic::new("settings", DiagnosticLevel::Problem, diagnostics::describe_error(&error))]
    });
    if format.json {
        print_json(&json!({ "findings": findings }))?;
    } else {
        for diagnostic in &findings {
            print_diagnostic(diagnostic)?;
        }
    }
    Ok(findings.iter().all(|finding| finding.level != DiagnosticLevel::Problem).into())
}

fn run_checks(paths: &UserPaths) -> Result<Vec<Diagnostic>> {
    let (_, mut call) = create_tool_context(paths, &IndexingArgs { no_index: true })?;
    // The command line overrides some settings, which must not be reported as the user's.
    call.config = Arc::new(paths.load_config()?.0);
    Ok(diagnostics::collect_diagnostics(paths, &call.config, &call))
}

fn print_diagnostic(diagnostic: &Diagnostic) -> io::Result<()> {
    let label = match diagnostic.level {
        DiagnosticLevel::Ok => "ok",
        DiagnosticLevel::Off => "off",
        DiagnosticLevel::Problem => "PROBLEM",
    };
    writeln!(io::stdout(), "{label:7} {}: {}", diagnostic.topic, diagnostic.message)?;
    if let Some(remedy) = &diagnostic.remedy {
        writeln!(io::stdout(), "        Run: {remedy}")?;
    }
    Ok(())
}
