//! Resolves HEAD to its commit.

use std::path::Path;

use bstr::{BStr, ByteSlice};
use gix_hash::ObjectId;
use gix_ref::{FullName, Target, file::Store};

use crate::{config::RepositoryFormat, reftable, repository_files::FileDependencies};

/// Git's own limit on a chain of symbolic refs, and on a chain of replacements.
const MAX_CHAIN_LENGTH: usize = 5;

pub struct Head {
    pub branch: Option<FullName>,
    /// This is `None` before the first commit.
    pub commit: Option<ObjectId>,
}

impl Head {
    pub fn read(format: &RepositoryFormat, dependencies: &mut FileDependencies) -> Option<Self> {
        let directories = &format.ref_directories;
        let mut branch: Option<FullName> = None;
        for _ in 0..MAX_CHAIN_LENGTH {
            let (directory, name) = match &branch {
                Some(name) => (&directories.common_directory, name.as_bstr()),
                None => (&directories.git_directory, "HEAD".into()),
            };
            match find_ref(directory, name, format, dependencies)? {
                Some(Target::Symbolic(name)) => branch = Some(name),
                Some(Target::Object(id)) => return Some(Self { branch, commit: Some(id) }),
                None => return branch.is_some().then_some(Self { branch, commit: None }),
            }
        }
        None
    }
}

/// Returns the commit that `refs/replace` substitutes for `commit`, or else `commit`.
pub fn apply_replace_refs(
    mut commit: ObjectId,
    format: &RepositoryFormat,
    dependencies: &mut FileDependencies,
) -> ObjectId {
    for _ in 0..MAX_CHAIN_LENGTH {
        let name = format!("refs/replace/{commit}");
        match find_ref(&format.ref_directories.common_directory, name.as_str().into(), format, dependencies) {
            Some(Some(Target::Object(replacement))) => commit = replacement,
            _ => break,
        }
    }
    commit
}

/// Returns the target of the ref `name` in `directory`, `Some(None)` if it does not exist, or `None` if it is corrupt.
fn find_ref(
    directory: &Path,
    name: &BStr,
    format: &RepositoryFormat,
    dependencies: &mut FileDependencies,
) -> Option<Option<Target>> {
    if format.uses_reftable {
        return reftable::find_ref(&directory.join("reftable"), name, format.hash_kind, dependencies);
    }
    let loose = dependencies.track_path(directory.join(name.to_path().ok()?));
    let packed = dependencies.track_path(format.ref_directories.common_directory.join("packed-refs"));
    let is_special_file = |path: &Path| path.metadata().is_ok_and(|metadata| !metadata.is_file() && !metadata.is_dir());
    if is_special_file(&loose) || is_special_file(&packed) {
        return None;
    }
    Some(Store::at(directory.to_owned(), format.hash_kind).try_find(name).ok()?.map(|reference| reference.target))
}
