//! Injects faults into the service and its directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail, ensure};
use fastrand::Rng;
use rustix::process::Signal;
use serde_json::json;

use super::processes::{self, ProcessMonitor};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Kill,
    WhileMapped(Corruption),
    BetweenRuns(Corruption),
    /// The next service finds valid segments, and only the manifests that refer to them are damaged.
    ManifestsBetweenRuns,
    DeleteCache,
    FillDisk,
    /// The next service has no stored index, and cannot write one.
    FillDiskAndRestart,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Corruption {
    Truncate,
    FlipBits,
    /// Clears set bits, and only after a segment's tables. This drops matches silently, whereas other flips could crash
    /// the service.
    ClearBits,
}

impl Fault {
    pub const ALL: [Fault; 10] = [
        Fault::Kill,
        Fault::WhileMapped(Corruption::Truncate),
        Fault::WhileMapped(Corruption::FlipBits),
        Fault::WhileMapped(Corruption::ClearBits),
        Fault::BetweenRuns(Corruption::Truncate),
        Fault::BetweenRuns(Corruption::FlipBits),
        Fault::ManifestsBetweenRuns,
        Fault::DeleteCache,
        Fault::FillDisk,
        Fault::FillDiskAndRestart,
    ];
}

/// The soak test's `QUIVER_HOME`, on a small tmpfs if mounting is permitted.
pub struct SoakHome {
    path: PathBuf,
    is_mounted: bool,
}

impl SoakHome {
    /// Mounts a tmpfs at `path` if permitted, and restricts the name index to `root`.
    pub fn prepare(path: &Path, root: &Path) -> Result<SoakHome> {
        let mount =
            || Command::new("mount").args(["-t", "tmpfs", "-o", "size=32m,mode=700", "soak"]).arg(path).status();
        let is_mounted = rustix::process::geteuid().is_root() && mount().is_ok_and(|status| status.success());
        if !is_mounted {
            println!("SKIPPED: the full disk, which takes root and the right to mount a tmpfs");
        }
        let home = SoakHome { path: path.to_owned(), is_mounted };
        fs::write(path.join("config.toml"), format!("[find]\nroots = {}\n", json!([root])))?;
        Ok(home)
    }

    pub fn supports_fault(&self, fault: Fault) -> bool {
        self.is_mounted || !matches!(fault, Fault::FillDisk | Fault::FillDiskAndRestart)
    }

    pub fn inject_fault(&self, fault: Fault, processes: &ProcessMonitor, rng: &mut Rng) -> Result<()> {
        let service_pids = processes.find_by_subcommand("service");
        let signal_services = |signal| {
            for &pid in &service_pids {
                processes::send_signal(pid, signal);
            }
        };
        match fault {
            Fault::Kill => signal_services(Signal::KILL),
            // With valid manifests, a client without a service goes on to read the damaged segments.
            Fault::WhileMapped(corruption) => self.corrupt_index(corruption, |path| !is_manifest(path), rng)?,
            // A stopped service cannot detect and repair the corruption before the next service loads the index.
            Fault::BetweenRuns(corruption) => {
                signal_services(Signal::STOP);
                let includes_manifests = rng.bool();
                self.corrupt_index(corruption, |path| includes_manifests || !is_manifest(path), rng)?;
                signal_services(Signal::KILL);
            }
            Fault::ManifestsBetweenRuns => {
                let corruption = rng.choice([Corruption::Truncate, Corruption::FlipBits, Corruption::ClearBits]);
                signal_services(Signal::STOP);
                self.corrupt_index(corruption.expect("the array is not empty"), is_manifest, rng)?;
                signal_services(Signal::KILL);
            }
            // The config file stays, since without QUIVER_HOME it is in a different directory.
            Fault::DeleteCache => {
                self.delete_directory("index")?;
                self.delete_directory("run")?;
            }
            Fault::FillDisk => self.fill_disk()?,
            Fault::FillDiskAndRestart => {
                signal_services(Signal::STOP);
                self.delete_directory("index")?;
                self.fill_disk()?;
                signal_services(Signal::KILL);
                // Killing the service frees the disk space of its mapped, deleted files.
                self.fill_disk()?;
            }
        }
        Ok(())
    }

    pub fn free_disk_space(&self) -> Result<()> {
        Ok(ignore_not_found(fs::remove_file(self.path.join("filler")))?)
    }

    fn fill_disk(&self) -> Result<()> {
        let mut filler_file = File::options().append(true).create(true).open(self.path.join("filler"))?;
        match io::copy(&mut io::repeat(0), &mut filler_file) {
            Err(error) if error.kind() == ErrorKind::StorageFull => Ok(()),
            result => bail!("the disk did not fill up: {result:?}"),
        }
    }

    fn delete_directory(&self, directory: &str) -> Result<()> {
        // A new file can appear in it at any moment.
        processes::retry_until_ok(|| Ok(ignore_not_found(fs::remove_dir_all(self.path.join(directory)))?))
    }

    fn corrupt_index(&self, corruption: Corruption, is_target: impl Fn(&Path) -> bool, rng: &mut Rng) -> Result<()> {
        let mut files = list_files_with_sizes(&self.path.join("index"));
        files.retain(|(path, _)| is_target(path));
        ensure!(!files.is_empty(), "there is no index to corrupt");
        for (path, size) in files {
            ignore_not_found(corruption.apply_to_file(&path, size, rng))?;
        }
        Ok(())
    }
}

impl Corruption {
    fn apply_to_file(self, path: &Path, size: u64, rng: &mut Rng) -> io::Result<()> {
        let file = File::options().read(true).write(true).open(path)?;
        if self == Corruption::Truncate {
            return file.set_len(rng.u64(..=size / 2));
        }
        // A single flip would hardly ever hit a bit that the next few searches read.
        let mut bytes = fs::read(path)?;
        for byte in &mut bytes {
            *byte ^= (1 << rng.u8(..8)) & if self == Corruption::ClearBits { *byte } else { u8::MAX };
        }
        let start_offset = if self == Corruption::ClearBits { bytes.len() / 3 } else { 0 };
        file.write_all_at(&bytes[start_offset..], start_offset as u64)
    }
}

impl Drop for SoakHome {
    fn drop(&mut self) {
        let unmount = || Command::new("umount").arg("--lazy").arg(&self.path).status();
        if self.is_mounted && !unmount().is_ok_and(|status| status.success()) {
            eprintln!("{} is still mounted", self.path.display());
        }
    }
}

/// Returns the path and size of every file under `directory`.
pub fn list_files_with_sizes(directory: &Path) -> Vec<(PathBuf, u64)> {
    let list_entry = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_file() => vec![(entry.path(), metadata.len())],
        _ => list_files_with_sizes(&entry.path()),
    };
    fs::read_dir(directory).into_iter().flatten().flatten().flat_map(list_entry).collect()
}

fn is_manifest(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "files")
}

fn ignore_not_found(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
