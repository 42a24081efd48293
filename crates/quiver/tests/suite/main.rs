//! Tests of the real binary, through MCP and the command line. They form one test executable, so that it is linked
//! once.

mod argument_normalization;
mod arguments;
mod cli;
mod config;
mod config_migration;
mod conflicts;
mod diagnostics;
mod docs;
mod equivalence;
mod everything;
mod find;
#[cfg(target_os = "linux")]
mod format_versions;
mod freshness;
mod git_environment;
mod github;
mod glob;
mod grep;
mod grep_errors;
mod grep_streaming;
mod grep_text;
mod instructions;
#[cfg(unix)]
mod jobs;
mod limits;
mod mcp;
mod notebook;
mod ownership;
mod paging;
mod path_names;
mod pdf;
#[cfg(target_os = "linux")]
mod public_names;
mod read;
mod released_formats;
mod replace;
mod replace_safety;
mod repo;
#[cfg(target_os = "linux")]
mod sandbox;
mod secrets;
mod service;
mod settings;
mod setup;
#[cfg(unix)]
mod shell;
mod stored_index;
mod structure;
mod web;
#[cfg(windows)]
mod windows;
