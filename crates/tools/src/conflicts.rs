//! `conflict://`: a repository's merge conflicts, by number.

mod error;
mod file;
mod id_registry;
mod listing;
mod resolve;
mod store;

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bstr::ByteSlice;
use quiver_git::ConflictBlock;

pub(crate) use self::error::ConflictError;
use self::file::{ConflictedFile, IndexBase};
use self::listing::{ConflictLister, ConflictListing};
pub(crate) use self::resolve::ResolveRequest;
use self::store::ConflictIdStore;
pub use self::store::is_conflict_state_file;
use crate::CallContext;
use crate::notes::{escape_control_characters, format_count};
use crate::resource::{Resource, ResourceBody};

/// Lists, reads and resolves conflicts by numbers that all of a user's processes share.
pub(crate) struct ConflictManager {
    store: ConflictIdStore,
}

struct Conflict {
    number: u64,
    /// The number that a process which cannot store numbers shows for this conflict.
    content_number: u64,
    file: Arc<ConflictedFile>,
    /// The index of the block in `file`. This is `None` if git wrote no markers.
    block_index: Option<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Base,
    Ours,
    Theirs,
}

/// A parsed URL, which selects every conflict or one, and the whole block or one side.
struct ConflictAddress {
    number: Option<u64>,
    side: Option<Side>,
}

impl ConflictManager {
    /// Keeps the numbers in `directory`, which is created when the first conflict is numbered.
    pub fn new(directory: PathBuf) -> ConflictManager {
        ConflictManager { store: ConflictIdStore { directory } }
    }

    /// Returns the list of conflicts, or the one block or side that `url` selects.
    pub fn read_resource(&self, url: &str, call: &CallContext) -> Result<Resource, ConflictError> {
        let address = ConflictAddress::parse(url)?;
        let (conflicts, notes) = self.select_conflicts(&address, call, None)?;
        if address.number.is_some() {
            let conflict = &conflicts[0];
            let mut notes = vec![conflict.format_summary()];
            if conflict.find_index_base(address.side)?.is_some_and(|base| !base.is_exact) {
                notes.push("This base also covers changed lines next to the block".into());
            }
            return Ok(Resource {
                url: url.to_owned(),
                body: ResourceBody::Text(conflict.get_text(address.side)?),
                notes,
            });
        }
        let mut text = String::new();
        for conflict in &conflicts {
            _ = writeln!(text, "conflict://{}  {}", conflict.number, conflict.format_summary());
        }
        let usage = "Read conflict://N, or its /ours, /theirs or /base. To resolve it, use ops_replace";
        let advice = (!conflicts.is_empty()).then(|| usage.to_owned());
        Ok(Resource {
            url: url.to_owned(),
            body: ResourceBody::Text(text),
            notes: advice.into_iter().chain(notes).collect(),
        })
    }

    /// Returns a resource for each block that `url` selects and for each side of a conflict that has no markers, with
    /// notes about what was skipped.
    pub fn list_searchable_resources(
        &self,
        url: &str,
        call: &CallContext,
    ) -> Result<(Vec<Resource>, Vec<String>), ConflictError> {
        let address = ConflictAddress::parse(url)?;
        let (conflicts, mut notes) = self.select_conflicts(&address, call, None)?;
        if address.side.is_some() || address.number.is_some() && conflicts[0].block_index.is_some() {
            return Ok((vec![self.read_resource(url.trim(), call)?], Vec::new()));
        }
        let mut resources = Vec::new();
        let mut binary_numbers = Vec::new();
        let mut add_resource =
            |url, text| resources.push(Resource { url, body: ResourceBody::Text(text), notes: Vec::new() });
        for conflict in &conflicts {
            let url = format!("conflict://{}", conflict.number);
            if conflict.block_index.is_some() {
                add_resource(url, conflict.get_text(None)?);
                continue;
            }
            for (name, side) in [("ours", Side::Ours), ("theirs", Side::Theirs)] {
                match conflict.get_text(Some(side)) {
                    Ok(text) => add_resource(format!("{url}/{name}"), text),
                    Err(ConflictError::MissingSide { .. }) => {}
                    Err(_) => binary_numbers.push(conflict.number),
                }
            }
        }
        binary_numbers.dedup();
        if let Some(first) = binary_numbers.first() {
            let others = if binary_numbers.len() > 1 { " and others" } else { "" };
            notes.push(format!("Not searched, as not text: conflict://{first}{others}"));
        }
        Ok((resources, notes))
    }

    /// Returns a note for a reader of `file`, if that file has conflicts.
    pub fn get_file_note(&self, file: &Path, call: &CallContext) -> Option<String> {
        const MAX_FILE_BYTES: u64 = 16 << 20;
        // Reading git's index takes milliseconds, so the file is first searched for markers.
        if !(1..MAX_FILE_BYTES).contains(&file.metadata().ok()?.len()) {
            return None;
        }
        let bytes = std::fs::read(file).ok()?;
        if !(bytes.contains_str("\n>>>") && bytes.contains_str("<<<")) {
            return None;
        }
        let file = quiver_os::canonicalize_path(file).ok()?;
        let conflicts = ConflictLister::new(&self.store, call).ok()?.list_file(&file).ok()?;
        let file_conflicts = conflicts.iter().filter(|conflict| conflict.block_index.is_some());
        let urls: Vec<String> = file_conflicts.map(|conflict| format!("conflict://{}", conflict.number)).collect();
        let count = format_count(urls.len() as u64, "unresolved conflict", "unresolved conflicts");
        // A host that handles the scheme has numbers of its own.
        let urls_text = if urls.len() > 5 || call.host.schemes.iter().any(|scheme| scheme == "conflict") {
            "conflict://".into()
        } else {
            urls.join(", ")
        };
        (!urls.is_empty()).then(|| format!("This file has {count}: see {urls_text}"))
    }

    /// Returns the conflicts at `address`, and notes about the repository. If the host numbers conflicts itself,
    /// `host_text` is its text for the number, and selects the block.
    fn select_conflicts(
        &self,
        address: &ConflictAddress,
        call: &CallContext,
        host_text: Option<&str>,
    ) -> Result<(Vec<Conflict>, Vec<String>), ConflictError> {
        let lister = ConflictLister::new(&self.store, call)?;
        if host_text.is_none()
            && let Some(conflict) = address.number.and_then(|number| lister.find_numbered(number))
        {
            return Ok((vec![conflict], Vec::new()));
        }
        let ConflictListing { mut conflicts, last_number, mut notes } = lister.list_all()?;
        if conflicts.is_empty() && notes.is_empty() && address.number.is_none() {
            notes.push("The repository has no conflicts".into());
        }
        let Some(number) = address.number else {
            return Ok((conflicts, notes));
        };
        let is_empty = conflicts.is_empty();
        conflicts.retain(|conflict| match host_text {
            Some(host_text) => {
                conflict.get_text(None).is_ok_and(|text| text.trim_end().lines().eq(host_text.trim_end().lines()))
            }
            None => conflict.number == number || conflict.content_number == number,
        });
        let was_assigned =
            host_text.is_some() || (1..=last_number).contains(&number) || id_registry::is_content_number(number);
        match conflicts.len() {
            1 => Ok((conflicts, Vec::new())),
            0 if was_assigned => Err(ConflictError::StaleNumber(number)),
            0 if is_empty => Err(ConflictError::NoConflicts { note: notes.pop() }),
            0 => Err(ConflictError::UnknownNumber(number)),
            _ => Err(ConflictError::DuplicateBlocks(number)),
        }
    }
}

impl Conflict {
    fn get_block(&self) -> Option<&ConflictBlock> {
        self.block_index.map(|index| &self.file.blocks[index])
    }

    fn format_summary(&self) -> String {
        let path = escape_control_characters(&self.file.display_path);
        let unmerged = &self.file.unmerged;
        let Some(ConflictBlock { line_range: [first, last], labels: [ours, theirs], sides, .. }) = self.get_block()
        else {
            let is_binary =
                unmerged.stages[1..].iter().all(Option::is_some) && unmerged.path.symlink_metadata().is_ok();
            return format!(
                "{path}: {}{}, with no markers",
                unmerged.describe_conflict(),
                if is_binary { ", not text" } else { "" }
            );
        };
        let base = if sides.as_ref().is_some_and(|sides| sides.base.is_some()) { ", with base" } else { "" };
        format!(
            "{path}:{first}-{last}  ours: {}, theirs: {}{base}",
            escape_control_characters(ours),
            escape_control_characters(theirs)
        )
    }

    fn get_text(&self, side: Option<Side>) -> Result<String, ConflictError> {
        if let Some(base) = self.find_index_base(side)? {
            return Ok(base.text.to_owned());
        }
        match (self.get_block(), side) {
            (Some(block), None) => {
                Ok(self.file.get_normalized_text()[block.byte_range.clone()].to_str_lossy().into_owned())
            }
            (Some(_), Some(side)) => {
                Ok(self.file.get_normalized_text()[self.get_side_range(side)?].to_str_lossy().into_owned())
            }
            (None, None) => Ok(format!("{}\n{RESOLVE_WITH_GIT_HINT}.\n", self.format_summary())),
            (None, Some(side)) => {
                let stage = self.file.unmerged.stages[side as usize].as_ref();
                let stage = stage.ok_or_else(|| ConflictError::MissingSide {
                    conflict_kind: self.file.unmerged.describe_conflict().to_string(),
                })?;
                let bytes =
                    stage.content.as_ref().filter(|bytes| !bytes.contains(&0)).ok_or(ConflictError::BinarySide)?;
                Ok(quiver_text::decode_bytes(bytes))
            }
        }
    }

    /// Returns the base from git's index if `side` is the base of a block in which git wrote none, and else `None`.
    fn find_index_base(&self, side: Option<Side>) -> Result<Option<IndexBase<'_>>, ConflictError> {
        let (Some(Side::Base), Some(index)) = (side, self.block_index) else { return Ok(None) };
        if self.get_side_range(Side::Base).is_ok() {
            return Ok(None);
        }
        self.file.find_index_base(index).map(Some).ok_or(ConflictError::MissingBase(self.number))
    }

    fn get_side_range(&self, side: Side) -> Result<std::ops::Range<usize>, ConflictError> {
        let sides = self.get_block().and_then(|block| block.sides.clone());
        let sides = sides.ok_or(ConflictError::AmbiguousSeparator(self.number))?;
        match side {
            Side::Ours => Ok(sides.ours),
            Side::Theirs => Ok(sides.theirs),
            Side::Base => sides.base.ok_or(ConflictError::MissingBase(self.number)),
        }
    }
}

const RESOLVE_WITH_GIT_HINT: &str = "Resolve it with git checkout --ours or --theirs, git add or git rm";

impl ConflictAddress {
    fn parse(url: &str) -> Result<ConflictAddress, ConflictError> {
        let rest = url.trim().split_once("://").unwrap_or_default().1.trim_end_matches('/').to_ascii_lowercase();
        let (number, side) = rest.split_once('/').unwrap_or((&rest, ""));
        let sides =
            [("", None), ("ours", Some(Side::Ours)), ("theirs", Some(Side::Theirs)), ("base", Some(Side::Base))];
        match (number, number.parse(), sides.into_iter().find(|&(name, _)| name == side)) {
            ("" | "*", _, Some((_, None))) => Ok(ConflictAddress { number: None, side: None }),
            (_, Ok(number), Some((_, side))) => Ok(ConflictAddress { number: Some(number), side }),
            _ => Err(ConflictError::InvalidUrl),
        }
    }
}
