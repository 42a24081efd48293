//! Fetches a pull request's patch and splits it into files.

use crate::api::{RepositoryApi, run_concurrently};
use crate::model::{ChangedFile, Item};
use crate::resource_url::DiffSelection;
use crate::{Document, Error};

const FILE_HEADER_PREFIX: &str = "diff --git ";

#[derive(Default)]
struct FileDiff {
    path: String,
    change_kind: &'static str,
    additions: u64,
    deletions: u64,
    patch: String,
}

pub fn fetch_diff_document(api: &RepositoryApi, number: u64, selection: DiffSelection) -> Result<Document, Error> {
    let mut notes = Vec::new();
    let files = match api.fetch_diff(&format!("pulls/{number}")) {
        Ok(patch) => parse_file_diffs(&patch)?,
        // GitHub returns one of these errors when a diff is too large to generate.
        Err(
            Error::HttpStatus { status: 406 | 422 | 500, .. } | Error::Transport(quiver_http::Error::TooLarge { .. }),
        ) => rebuild_from_file_list(api, number, &mut notes)?,
        Err(error) => return Err(error),
    };
    let patch = || files.iter().map(|file| &*file.patch).collect::<String>();
    let text = match selection {
        DiffSelection::Patch => patch(),
        DiffSelection::File(file_number) => {
            files.get(file_number - 1).ok_or(Error::NoSuchFile { file_number, file_count: files.len() })?.patch.clone()
        }
        DiffSelection::ListAndPatch => {
            let mut text = format!("# Files: {} (one alone is pr://{}/{number}/diff/N)\n", files.len(), api.repository);
            for (index, FileDiff { path, change_kind, additions, deletions, .. }) in files.iter().enumerate() {
                text += &format!(
                    "{}. {} ({change_kind}, +{additions} -{deletions})\n",
                    index + 1,
                    path.replace('\n', "\\n")
                );
            }
            text + "\n" + &patch()
        }
    };
    Ok(Document { text, notes })
}

fn parse_file_diffs(patch: &str) -> Result<Vec<FileDiff>, Error> {
    let mut files: Vec<FileDiff> = Vec::new();
    let mut in_hunks = false;
    for raw_line in patch.split_inclusive('\n') {
        let line = raw_line.trim_end_matches('\n');
        if let Some(names) = line.strip_prefix(FILE_HEADER_PREFIX) {
            // The two names are equal, unless a later line reports a rename or a copy.
            let name = unquote_path(names.get(names.len() / 2 + 1..).unwrap_or(names));
            files.push(FileDiff {
                path: name.strip_prefix("b/").unwrap_or(&name).into(),
                change_kind: "modified",
                ..FileDiff::default()
            });
            in_hunks = false;
        }
        let file = files.last_mut().ok_or(Error::MalformedResponse)?;
        file.patch += raw_line;
        if in_hunks {
            file.additions += u64::from(line.starts_with('+'));
            file.deletions += u64::from(line.starts_with('-'));
            continue;
        }
        match line.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["@@", ..] => in_hunks = true,
            ["new", "file", _] => file.change_kind = "added",
            ["deleted", "file", _] => file.change_kind = "deleted",
            ["rename", "to", name] => (file.change_kind, file.path) = ("renamed", unquote_path(name)),
            ["copy", "to", name] => (file.change_kind, file.path) = ("added", unquote_path(name)),
            ["Binary", "files", _] | ["GIT", "binary", _] => file.change_kind = "binary",
            _ => {}
        }
    }
    Ok(files)
}

/// Decodes the quoted path `name`. Git quotes unusual paths as C strings, with non-ASCII bytes in octal.
fn unquote_path(name: &str) -> String {
    let Some(inner) = name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) else { return name.into() };
    let mut rest = inner.as_bytes();
    let mut bytes = Vec::new();
    loop {
        let (byte, tail) = match *rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ref tail @ ..] => {
                ((a & 7) << 6 | (b & 7) << 3 | (c & 7), tail)
            }
            [b'\\', byte @ (b'\\' | b'"'), ref tail @ ..] | [byte, ref tail @ ..] => (byte, tail),
            [] => return String::from_utf8_lossy(&bytes).into(),
        };
        bytes.push(byte);
        rest = tail;
    }
}

/// Rebuilds the patch from the file list, which GitHub serves for much larger changes than the diff.
fn rebuild_from_file_list(api: &RepositoryApi, number: u64, notes: &mut Vec<String>) -> Result<Vec<FileDiff>, Error> {
    let (pull, files) = run_concurrently(
        || api.fetch_json::<Item>(&format!("pulls/{number}")),
        || api.fetch_all_pages::<ChangedFile>(&format!("pulls/{number}/files"), ""),
    );
    let total_count = pull?.changed_files.unwrap_or_default();
    let files = files?.items;
    notes.push("GitHub would not serve this diff whole, so it was rebuilt from the list of files".into());
    if total_count > files.len() as u64 {
        notes.push(format!(
            "GitHub lists only {} of the {total_count} files; fetch the branch with git for the rest",
            files.len()
        ));
    }
    let missing_patch_count = files.iter().filter(|file| file.patch.is_none() && file.status != "renamed").count();
    if missing_patch_count > 0 {
        notes.push(format!("Files that came without a patch, being binary, empty or too large: {missing_patch_count}"));
    }
    Ok(files.into_iter().map(FileDiff::from).collect())
}

impl From<ChangedFile> for FileDiff {
    fn from(file: ChangedFile) -> FileDiff {
        let path = file.filename;
        let old_path = file.previous_filename.as_ref().unwrap_or(&path);
        let old = format!("a/{old_path}");
        let new = format!("b/{path}");
        let mut patch = format!("{FILE_HEADER_PREFIX}{old} {new}\n");
        let (change_kind, old, new) = match &*file.status {
            "added" | "copied" => ("added", "/dev/null", &*new),
            "removed" => ("deleted", &*old, "/dev/null"),
            "renamed" => ("renamed", &*old, &*new),
            _ => ("modified", &*old, &*new),
        };
        if change_kind == "renamed" {
            patch += &format!("rename from {old_path}\nrename to {path}\n");
        }
        if let Some(hunks) = file.patch {
            patch += &format!("--- {old}\n+++ {new}\n{}\n", hunks.trim_end_matches('\n'));
        }
        FileDiff { path, change_kind, additions: file.additions, deletions: file.deletions, patch }
    }
}
