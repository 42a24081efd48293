//! Fallbacks for platforms other than Windows.

use std::path::Path;
use std::process::Command;

#[derive(Debug, thiserror::Error)]
#[error("only Windows can verify the file's signature")]
pub(crate) struct SignatureError;

pub(crate) fn find_running_instance() -> Option<&'static str> {
    None
}

pub(crate) fn append_raw_argument(command: &mut Command, text: &str) {
    command.arg(text);
}

pub(crate) fn get_signer_name(_: &Path) -> Result<String, SignatureError> {
    Err(SignatureError)
}
