//! Resolves the arguments that give a time limit, whose unit differs between the tools that models know.

use std::time::Duration;

use super::values::parse_number;
use crate::{CallContext, ToolError};

/// A `timeout` below this is in seconds, and any other in milliseconds.
const MIN_MILLISECONDS_VALUE: f64 = 10_000.0;

/// A time limit, and how it was derived from the arguments.
pub(crate) struct Timeout {
    pub duration: Duration,
    /// The name of the argument that set it.
    pub argument: &'static str,
    /// The sentences that the reply includes if the limit expires.
    pub explanations: Vec<String>,
}

impl Timeout {
    pub fn from_millis(argument: &'static str, milliseconds: u64) -> Timeout {
        Timeout { duration: Duration::from_millis(milliseconds), argument, explanations: Vec::new() }
    }

    pub fn from_seconds(argument: &'static str, seconds: f64) -> Result<Timeout, ToolError> {
        if seconds < 0.0 {
            return Err(ToolError::invalid_argument(argument, "expected a number, 0 or more"));
        }
        Ok(Timeout::from_millis(argument, (seconds * 1000.0).round() as u64))
    }

    /// Reads the argument `timeout`, whose name gives no unit.
    pub fn from_unitless(number: f64) -> Result<Timeout, ToolError> {
        let (timeout, unit) = if number < MIN_MILLISECONDS_VALUE {
            (Timeout::from_seconds("timeout", number)?, "seconds, because it is under 10000")
        } else {
            (Timeout::from_millis("timeout", number as u64), "milliseconds, because it is 10000 or more")
        };
        Ok(Timeout { explanations: vec![format!("`timeout: {number}` was read as {unit}")], ..timeout })
    }

    /// Returns the first of `timeouts`. Fails if another one differs from it.
    pub fn select_one(timeouts: impl IntoIterator<Item = Timeout>) -> Result<Option<Timeout>, ToolError> {
        let mut timeouts = timeouts.into_iter();
        let Some(first) = timeouts.next() else { return Ok(None) };
        if let Some(other) = timeouts.find(|other| other.duration != first.duration) {
            let problem = format!("it is {:?}, but `{}` is {:?}", other.duration, first.argument, first.duration);
            return Err(ToolError::invalid_argument(other.argument, format_args!("{problem}. Give only one")));
        }
        Ok(Some(first))
    }

    /// Lowers the limit to the configured maximum of a tool call.
    pub fn clamp_to_config(mut self, call: &CallContext) -> Timeout {
        let max_ms = call.config.ops.tool_call_timeout_ms.get();
        if self.duration > Duration::from_millis(max_ms) {
            self.duration = Duration::from_millis(max_ms);
            self.explanations.push(format!("`[ops] toolCallTimeoutMs` limits a call to {max_ms} ms"));
        }
        self
    }
}

/// Deserializes a number, or a string that holds one.
pub(crate) fn deserialize_number<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    let value: serde_json::Value = serde::Deserialize::deserialize(deserializer)?;
    let number = parse_number(&value);
    number.map(Some).ok_or_else(|| serde::de::Error::custom(format_args!("expected a number, not {value}")))
}
