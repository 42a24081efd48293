//! Finds the AGENTS.md files that apply in a directory, and formats them for a model.
//!
//! [`Settings`] resolve to [`ResolvedSettings`], with which [`discover_files`] lists every [`InstructionFile`], loaded or
//! skipped. [`build_message`] compares those with each [`ReportedFile`], and fits the differences into a byte budget.

mod discover;
mod file;
mod message;
mod platform;
mod settings;

pub use discover::discover_files;
pub use file::{InstructionFile, Layer, SkipReason};
pub use message::{FileNote, InstructionMessage, ReportedFile, build_message, truncate_to_budget};
pub use settings::{InheritedSettingsError, InvalidSetting, ResolvedSettings, Settings};
