//! Defines messages that a settings page can translate.

use std::path::Path;
use std::{fmt, io};

use quiver_instructions::{InheritedSettingsError, InvalidSetting, SkipReason};
use quiver_web::{ChainError, RouteError};
use serde::Serialize;
use serde_json::Value;

use crate::ToolError;

/// An English text, with the code and the parameters from which the same message is built in another language.
///
/// `plugin/src/messages.ts` has the Chinese template of each code. A parameter may itself be a message.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[error("{text}")]
pub struct Message {
    #[serde(rename = "message")]
    text: String,
    code: &'static str,
    parameters: Vec<Value>,
    /// The `table.key` whose value the message refuses.
    #[serde(skip_serializing_if = "Option::is_none")]
    setting: Option<String>,
    /// The index of the refused entry, if `setting` is a list. The entry itself may be a misplaced secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    entry_index: Option<usize>,
}

impl Message {
    /// Creates a message without parameters. `text` is truncated like that of a [`ToolError`].
    pub fn new(code: &'static str, text: impl fmt::Display) -> Message {
        let text = ToolError::new(text).to_string();
        Message { text, code, parameters: Vec::new(), setting: None, entry_index: None }
    }

    /// Creates a message whose first parameter is `cause`, and which is about the same setting.
    pub fn from_cause(code: &'static str, text: impl fmt::Display, cause: Message) -> Message {
        Message { setting: cause.setting.clone(), ..Message::new(code, text) }.with_parameter(cause)
    }

    /// Appends `parameter`.
    pub fn with_parameter(mut self, parameter: impl Serialize) -> Message {
        self.parameters.push(serde_json::to_value(parameter).unwrap_or_default());
        self
    }

    /// Appends `path` as a parameter.
    pub fn with_path(self, path: &Path) -> Message {
        self.with_parameter(path.to_string_lossy())
    }

    /// Replaces the English text.
    pub fn with_text(self, text: String) -> Message {
        Message { text, ..self }
    }

    /// Marks this message as being about `setting`.
    pub fn with_setting(self, setting: &str) -> Message {
        Message { setting: Some(setting.to_owned()), ..self }
    }

    /// Returns the error that refuses `setting`, or its entry at `entry_index`, for the reason in this message.
    pub fn into_invalid_setting(self, setting: &str, entry_index: Option<usize>) -> Message {
        let text = ToolError::invalid_argument(setting, &self);
        let message = Message::from_cause("setting:invalid", text, self).with_parameter(setting);
        Message { entry_index, ..message.with_setting(setting) }
    }
}

impl From<Message> for ToolError {
    fn from(message: Message) -> ToolError {
        ToolError::new(message)
    }
}

impl From<&io::Error> for Message {
    fn from(error: &io::Error) -> Message {
        let code = match error.kind() {
            io::ErrorKind::NotFound => "io:not-found",
            io::ErrorKind::PermissionDenied => "io:permission-denied",
            io::ErrorKind::ReadOnlyFilesystem => "io:read-only",
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "io:storage-full",
            io::ErrorKind::NotADirectory => "io:not-a-directory",
            io::ErrorKind::IsADirectory => "io:is-a-directory",
            _ => "io:other",
        };
        Message::new(code, error)
    }
}

impl From<&RouteError> for Message {
    fn from(error: &RouteError) -> Message {
        let create = |code| Message::new(code, error);
        match error {
            RouteError::UnknownProvider => create("provider:unknown"),
            RouteError::Excluded => create("provider:excluded"),
            RouteError::MissingKey { variable_name } => create("provider:missing-key").with_parameter(variable_name),
            RouteError::MissingBaseUrl { id } => create("provider:missing-base-url").with_parameter(id),
            RouteError::AllEnginesExcluded => create("provider:engines-excluded"),
            RouteError::AmbiguousBaseUrl { id, variable_name, .. } => {
                create("provider:ambiguous-base-url").with_parameter(id).with_parameter(variable_name)
            }
        }
    }
}

impl From<&ChainError> for Message {
    fn from(error: &ChainError) -> Message {
        let create = |code| Message::new(code, error);
        match error {
            ChainError::NotInOrder { id, .. } => create("web:not-in-order").with_parameter(id),
            ChainError::UnusableProvider { id, reason } => {
                create("web:unusable-provider").with_parameter(id).with_parameter(Message::from(reason))
            }
            ChainError::UnusableOrder(errors) => {
                create("web:unusable-order").with_parameter(Vec::from_iter(errors.iter().map(Message::from)))
            }
            ChainError::AllExcluded => create("web:all-excluded"),
        }
    }
}

impl From<InvalidSetting> for Message {
    fn from(error: InvalidSetting) -> Message {
        let (code, entry_index) = match error {
            InvalidSetting::ConflictingScans => ("instructions:conflicting-scans", None),
            InvalidSetting::InvalidFileName { entry_index, .. } => ("instructions:invalid-name", Some(entry_index)),
        };
        Message::new(code, &error).into_invalid_setting(&format!("instructions.{}", error.get_key()), entry_index)
    }
}

impl From<InheritedSettingsError> for Message {
    fn from(error: InheritedSettingsError) -> Message {
        let (code, path) = match &error {
            InheritedSettingsError::TooLarge { path } => ("file:too-large", path),
            InheritedSettingsError::InvalidJson { path, .. } => ("inherited:invalid-json", path),
            InheritedSettingsError::ConflictingScans { path } => ("inherited:conflicting-scans", path),
        };
        Message::new(code, &error).with_path(path)
    }
}

impl From<&SkipReason> for Message {
    fn from(reason: &SkipReason) -> Message {
        let create = |code| Message::new(code, reason);
        match reason {
            SkipReason::Duplicate { original_path } => create("skip:duplicate").with_parameter(original_path),
            SkipReason::BrokenLink => create("skip:broken-link"),
            SkipReason::UntrustedLinkTarget => create("skip:untrusted-link"),
            SkipReason::ForeignOwner => create("skip:foreign-owner"),
            SkipReason::WorldWritableDirectory => create("skip:world-writable"),
            SkipReason::Unreadable(error) => create("skip:unreadable").with_parameter(Message::from(&**error)),
            SkipReason::TooLarge { max_source_bytes } => create("skip:too-large").with_parameter(max_source_bytes),
            SkipReason::Binary => create("skip:binary"),
            SkipReason::OverBudget => create("skip:over-budget"),
        }
    }
}

impl From<&quiver_everything::Error> for Message {
    fn from(error: &quiver_everything::Error) -> Message {
        use quiver_everything::Error;
        let create = |code| Message::new(code, error);
        match error {
            Error::Unreachable(port) => create("everything:unreachable").with_parameter(port),
            Error::AuthenticationFailed => create("everything:login-refused"),
            Error::UnexpectedResponse(port) => create("everything:unexpected-response").with_parameter(port),
            Error::NotRunning => create("everything:not-running"),
            Error::NoChannel => create("everything:no-channel"),
            Error::EsOutdated(program) => create("everything:es-outdated").with_path(program),
            Error::SpawnFailed { program, .. } | Error::EsFailed { program, .. } | Error::UnexpectedOutput(program) => {
                create("everything:es-failed").with_path(program)
            }
            Error::TimedOut(_) => create("everything:timed-out"),
            _ => create("everything:failed"),
        }
    }
}
