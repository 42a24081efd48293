//! Runs Universal Ctags, the reference for the definitions in a file.

use std::path::Path;

use anyhow::{Context, Result};
use serde::Deserialize;
use xshell::{Shell, cmd};

use crate::programs;

/// Ctags' names, across languages, for functions, methods, types and headings.
const DEFINITION_KINDS: &str = "function func generator method methodSpec getter setter class struct union enum interface \
    annotation typedef alias talias type chapter section subsection subsubsection l4subsection l5subsection";

#[derive(Deserialize)]
pub struct Tag {
    pub name: String,
    pub path: String,
    pub line: u64,
    pub kind: String,
}

/// Returns the named functions, methods, types and headings in `paths`.
pub fn list_definitions(sh: &Shell, root: &Path, language: &str, paths: &[String]) -> Result<Vec<Tag>> {
    programs::require_debian_program(sh, "ctags-universal", "universal-ctags")?;
    let _root = sh.push_dir(root);
    let flags =
        ["--quiet", "--options=NONE", "--output-format=json", "--fields=NFnK", "--extras=-{anonymous}", "--sort=no"];
    let lines = cmd!(sh, "ctags-universal {flags...} --language-force={language} {paths...}").ignore_stderr().read()?;
    let mut tags: Vec<Tag> =
        lines.lines().map(serde_json::from_str).collect::<Result<_, _>>().context("cannot read Ctags' output")?;
    // A member is a method in Python, and a field elsewhere.
    tags.retain(|tag| {
        DEFINITION_KINDS.split(' ').any(|kind| kind == tag.kind) || language == "Python" && tag.kind == "member"
    });
    Ok(tags)
}
