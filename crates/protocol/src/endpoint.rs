//! The paths of a service's socket, lock, log and indexes.

use std::path::{Path, PathBuf};
use std::{fs, io};

use quiver_os::{FileIdentity, Inventory, create_private_directory, get_file_name};

use crate::naming::{INDEX_FORMAT_VERSION, compute_service_id, hash_path};
use crate::ownership::is_run_file;
use crate::transport;

/// The address of the service of one release in one cache directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoint {
    cache_directory: PathBuf,
    service_id: String,
}

impl Endpoint {
    /// Returns the endpoint of this release's service in `cache_directory`.
    pub fn new(cache_directory: &Path) -> Endpoint {
        Endpoint { cache_directory: cache_directory.to_owned(), service_id: compute_service_id() }
    }

    /// Returns the endpoint of every release that has a lock file in the same cache directory.
    pub fn list_release_endpoints(&self) -> Vec<Endpoint> {
        let Some(directory) = self.get_verified_run_directory() else { return Vec::new() };
        let mut endpoints = Vec::new();
        for file in Inventory::scan(&directory, is_run_file).owned {
            if let Some(service_id) = get_file_name(&file.path).strip_suffix(".lock") {
                endpoints.push(Endpoint { service_id: service_id.to_owned(), ..self.clone() });
            }
        }
        endpoints
    }

    pub(crate) fn cache_directory(&self) -> &Path {
        &self.cache_directory
    }

    /// Creates the directories and the lock file that a service needs. The client does so because it can show an error.
    pub(crate) fn create_run_files(&self) -> io::Result<()> {
        let add_path = |directory: &Path, error: io::Error| {
            io::Error::new(error.kind(), format!("cannot use {}: {error}", directory.display()))
        };
        let run_directory = self.get_run_directory();
        create_private_directory(&run_directory).map_err(|error| add_path(&run_directory, error))?;
        // A named pipe has no directory.
        if cfg!(unix)
            && let Some(directory) = self.get_socket_path().parent()
        {
            create_private_directory(directory).map_err(|error| add_path(directory, error))?;
        }
        let lock = fs::File::options().append(true).create(true).open(self.get_lock_file_path());
        lock.map(drop).map_err(|error| add_path(&run_directory, error))
    }

    /// Returns the `run` directory, or `None` if it does not exist or if another user could put links and FIFOs in it.
    pub fn get_verified_run_directory(&self) -> Option<PathBuf> {
        let directory = self.get_run_directory();
        (directory.exists() && create_private_directory(&directory).is_ok()).then_some(directory)
    }

    fn get_run_directory(&self) -> PathBuf {
        self.cache_directory.join("run")
    }

    pub(crate) fn get_run_file(&self, extension: &str) -> PathBuf {
        self.get_run_directory().join(format!("{}.{extension}", self.service_id))
    }

    pub(crate) fn get_verified_run_file(&self, extension: &str) -> Option<PathBuf> {
        self.get_verified_run_directory()?;
        Some(self.get_run_file(extension))
    }

    /// Returns the path of the file that the running service locks.
    ///
    /// The client that starts the service creates the file and `quiver stop` deletes it, so a service that is stopped
    /// before it acquires the lock finds no file, and exits.
    pub fn get_lock_file_path(&self) -> PathBuf {
        self.get_run_file("lock")
    }

    /// Returns whether `lock` is still the file at the lock path.
    pub fn is_lock_file_current(&self, lock: &fs::File) -> bool {
        let [open_identity, path_identity] = [lock.metadata(), self.get_lock_file_path().metadata()]
            .map(|metadata| metadata.ok().map(|metadata| FileIdentity::from_metadata(&metadata)));
        open_identity == path_identity
    }

    /// Deletes the socket and the lock file, unless they are no longer those of `lock`, which the caller has locked.
    pub fn delete_service_files(&self, lock: &fs::File) -> io::Result<()> {
        if !self.is_lock_file_current(lock) {
            return Ok(());
        }
        transport::remove_socket(&self.get_socket_path());
        fs::remove_file(self.get_lock_file_path())
    }

    pub fn get_log_path(&self) -> PathBuf {
        self.get_run_file("log")
    }

    pub fn get_socket_path(&self) -> PathBuf {
        transport::resolve_socket_path(self.get_run_file("sock"))
    }

    /// Creates and verifies the directory of all indexes. Call it before reading, writing or deleting anything there.
    ///
    /// Another user who owned the directory could hide matches with a segment, or redirect a deletion with a link.
    pub fn ensure_index_root(&self) -> io::Result<PathBuf> {
        let index_root = self.get_index_root();
        create_private_directory(&index_root)?;
        Ok(index_root)
    }

    /// Returns the directory of all indexes if it exists and is verified as [`Endpoint::ensure_index_root`] does.
    pub fn get_verified_index_root(&self) -> Option<PathBuf> {
        self.get_index_root().exists().then(|| self.ensure_index_root().ok())?
    }

    fn get_index_root(&self) -> PathBuf {
        self.cache_directory.join("index")
    }

    /// Returns the directory of the segments of `owner`, which is a repository's git directory or else a workspace root.
    pub fn get_content_index_directory(&self, owner: &Path) -> PathBuf {
        self.get_index_root().join(format!("{INDEX_FORMAT_VERSION:08x}-{}", hash_path(owner)))
    }

    pub fn get_name_index_directory(&self, root: &Path) -> PathBuf {
        self.get_index_root().join(format!("{INDEX_FORMAT_VERSION:08x}-names-{}", hash_path(root)))
    }
}
