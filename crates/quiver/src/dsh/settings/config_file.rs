//! Writes `[find] roots` and `exclude` into `config.toml`, and preserves everything else about the file.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use quiver_text::{EncodingInfo, OffsetMappedText};
use quiver_tools::Message;
use serde_json::{Value, json};
use toml_edit::{DocumentMut, Item};

use super::toml_array;
use crate::user_paths::MAX_CONFIG_BYTES;
use crate::{UserPaths, diagnostics};

const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// Stores `params.roots` and `params.exclude`, each if present.
///
/// If `params.expected` has a value for a key, the file must still hold that value (or already the new one); otherwise
/// nothing is written. Concurrent calls are serialized across processes by a lock on the file.
pub fn set_coverage(user_paths: &UserPaths, params: &Value) -> Result<()> {
    if !user_paths.config_path.exists() {
        // Validate first, so that a refused request creates no file.
        edit_config(Vec::new(), params)?;
    }
    let describe_failure = || format!("cannot write {}", user_paths.config_path.display());
    let mut file = open_locked(&user_paths.config_path).with_context(describe_failure)?;
    let mut original = Vec::new();
    (&file).take(MAX_CONFIG_BYTES + 1).read_to_end(&mut original).with_context(describe_failure)?;
    let create_size_error = |verb| {
        let text = format!("{} {verb} over the limit of 1 MiB", user_paths.config_path.display());
        Message::new("file:too-large", text).with_path(&user_paths.config_path)
    };
    ensure!(original.len() as u64 <= MAX_CONFIG_BYTES, create_size_error("is"));
    let edited = edit_config(original.clone(), params)?;
    ensure!(edited.len() as u64 <= MAX_CONFIG_BYTES, create_size_error("would be"));
    if edited == original {
        return Ok(());
    }
    let space = encode_text(" ", detect_encoding(&original)?)?;
    overwrite_file(&mut file, original.len(), &edited, &space).with_context(describe_failure)
}

/// Returns the content of the config file, `bytes`, with the lists in `params` applied.
fn edit_config(mut bytes: Vec<u8>, params: &Value) -> Result<Vec<u8>> {
    let (config, _) = UserPaths::parse_config(&quiver_text::decode_bytes(&bytes))
        .map_err(|error| describe_invalid_config(&error.context("config.toml is invalid")))?;
    let index_config = config.find.to_disk_index_config();
    let encoding_info = detect_encoding(&bytes)?;
    for (key, current) in [("roots", json!(index_config.roots)), ("exclude", json!(index_config.exclude))] {
        if params[key].is_null() || params[key] == current {
            continue;
        }
        let entries: Vec<String> =
            serde_json::from_value(params[key].clone()).with_context(|| format!("invalid `find.{key}`"))?;
        let expected = &params["expected"][key];
        if !expected.is_null() && *expected != current {
            let setting = format!("find.{key}");
            let message = Message::new("setting:conflict", format!("`{setting}` was changed elsewhere, to {current}"));
            bail!(message.with_parameter(&setting).with_parameter(current.to_string()).with_setting(&setting));
        }
        bytes = edit_text(&bytes, encoding_info, |text| set_list(text, key, &entries))?;
    }
    let (edited_config, _) = UserPaths::parse_config(&quiver_text::decode_bytes(&bytes))?;
    edited_config.find.check_roots_exist(&index_config.roots)?;
    Ok(bytes)
}

/// Returns the message for `error`, which loading the config file returned.
pub fn describe_invalid_config(error: &anyhow::Error) -> Message {
    Message::from_cause("config:invalid", format!("{error:#}"), diagnostics::describe_error(error))
}

/// Returns the TOML document `text` with `find.{key}` set to `entries`.
fn set_list(text: &str, key: &str, entries: &[String]) -> Result<String> {
    // The parser's own message quotes the line, which may hold an API key.
    let mut document: DocumentMut = text.parse().ok().context("config.toml is not valid TOML")?;
    let item = &mut document.entry("find").or_insert(toml_edit::table())[key];
    let mut array = toml_array::replace_entries(item.as_array(), entries)?;
    if let Some(previous) = item.as_value() {
        *array.decor_mut() = previous.decor().clone();
    }
    *item = Item::Value(array.into());
    Ok(document.to_string())
}

/// Applies `edit` to the text of `bytes`, in which every line ends with LF.
///
/// Only the range that `edit` changes is encoded again, so the BOM and all other bytes stay as they are.
fn edit_text(bytes: &[u8], encoding_info: EncodingInfo, edit: impl FnOnce(&str) -> Result<String>) -> Result<Vec<u8>> {
    let create_unsupported_error = || {
        anyhow::Error::new(Message::new(
            "config:undecodable",
            "config.toml cannot be edited without changing bytes that are not valid text",
        ))
    };
    let mapped = OffsetMappedText::new(bytes, encoding_info, true).ok_or_else(create_unsupported_error)?;
    let old_text = str::from_utf8(&mapped.text).map_err(|_| create_unsupported_error())?;
    ensure!(!mapped.has_decoding_errors, create_unsupported_error());
    let new_text = edit(old_text)?;
    let start = count_equal_bytes(old_text.chars(), new_text.chars());
    let suffix_len = count_equal_bytes(old_text[start..].chars().rev(), new_text[start..].chars().rev());
    let [Some(byte_start), Some(byte_end)] = mapped.map_to_source_offsets(&[start, old_text.len() - suffix_len])[..]
    else {
        return Err(create_unsupported_error());
    };
    let mut inserted = new_text[start..new_text.len() - suffix_len].to_owned();
    let decoded = quiver_text::decode_bytes(bytes);
    if decoded.matches("\r\n").count() * 2 > decoded.matches('\n').count() {
        inserted = inserted.replace('\n', "\r\n");
    }
    Ok([&bytes[..byte_start], &encode_text(&inserted, encoding_info)?, &bytes[byte_end..]].concat())
}

/// Returns the UTF-8 length of the characters with which both `left` and `right` start.
fn count_equal_bytes(left: impl Iterator<Item = char>, right: impl Iterator<Item = char>) -> usize {
    left.zip(right).take_while(|(left, right)| left == right).map(|(character, _)| character.len_utf8()).sum()
}

fn detect_encoding(bytes: &[u8]) -> io::Result<EncodingInfo> {
    let options = quiver_text::ReadOptions { read_binary: true, ..Default::default() };
    let ((), encoding_info) = quiver_text::read_text(&mut Cursor::new(bytes), options, &mut Vec::new(), |_| Ok(()))?;
    Ok(encoding_info)
}

fn encode_text(text: &str, encoding_info: EncodingInfo) -> Result<Vec<u8>> {
    quiver_text::encode_text(text, encoding_info.encoding).map_err(|character| {
        let name = encoding_info.encoding.name();
        let text = format!("config.toml is in {name}, which cannot encode `{character}`; convert it to UTF-8");
        Message::new("config:unencodable", text).with_parameter(name).with_parameter(character).into()
    })
}

/// Opens or creates `path` and takes its exclusive lock, waiting for at most `LOCK_TIMEOUT`.
fn open_locked(path: &Path) -> Result<File> {
    if let Some(directory) = path.parent() {
        fs::create_dir_all(directory)?;
    }
    // The user may add API keys to a new file.
    let file = quiver_os::get_private_open_options().read(true).write(true).create(true).truncate(false).open(path)?;
    // An error means that the filesystem has no locks.
    if let Ok(false) = quiver_os::try_lock_file(&file, LOCK_TIMEOUT) {
        let text = format!("another process has held its lock for {} s", LOCK_TIMEOUT.as_secs());
        bail!(Message::new("config:locked", text));
    }
    Ok(file)
}

/// Replaces the `old_len` bytes of `file` with `content`. `space` is U+0020 in the file's encoding.
///
/// The inode stays, and with it the mode, owner, access lists, hard links and symbolic links. The file is valid TOML
/// after each step: trailing spaces reserve the disk space, one write changes the content, and the spaces are cut off.
fn overwrite_file(file: &mut File, old_len: usize, content: &[u8], space: &[u8]) -> io::Result<()> {
    let create_padding = |len: usize| space.repeat(len / space.len());
    file.seek(SeekFrom::Start(old_len as u64))?;
    if let Err(error) = file.write_all(&create_padding(content.len().saturating_sub(old_len))) {
        file.set_len(old_len as u64)?;
        return Err(error);
    }
    file.rewind()?;
    file.write_all(&[content, &create_padding(old_len.saturating_sub(content.len()))].concat())?;
    file.set_len(content.len() as u64)?;
    file.sync_all()
}
