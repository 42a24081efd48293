use std::fs::{self, DirBuilder, Metadata};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::Path;
use std::process::{Child, Command};

/// Starts `command`, which must call [`detach_process`] to leave this session.
pub(crate) fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    command.spawn()
}

pub(crate) fn hide_window(_: &mut Command) {}

/// Returns whether `metadata` describes a Unix domain socket.
pub fn is_socket(metadata: &Metadata) -> bool {
    metadata.file_type().is_socket()
}

/// Creates `path` and its parents with mode 0700. Fails if `path` exists and another user owns it or can write to it.
///
/// The mode of an existing directory is never changed, since the user may have made it for other files too. It may
/// therefore be readable by others, and the caller must create each entry that holds data as private.
pub fn create_private_directory(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)?;
    require_current_user_ownership(&path.symlink_metadata()?)?;
    let metadata = path.metadata()?;
    require_current_user_ownership(&metadata)?;
    // Systems whose default umask is 002 give each user a group of their own, with the user's id.
    let has_private_group = metadata.gid() == metadata.uid();
    let foreign_write_bits = if has_private_group { 0o002 } else { 0o022 };
    if metadata.mode() & foreign_write_bits != 0 && supports_permission_modes(path) {
        let message = format!("other users can write to {}. Run chmod go-w on it", path.display());
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, message));
    }
    Ok(())
}

/// Returns false for a filesystem that reports one fixed mode for every directory, such as a Windows drive in WSL.
fn supports_permission_modes(directory: &Path) -> bool {
    let probe = directory.join(format!(".quiver-{}", crate::generate_hex_id()));
    if DirBuilder::new().mode(0o700).create(&probe).is_err() {
        return true;
    }
    let has_fixed_mode = probe.metadata().is_ok_and(|metadata| metadata.mode() & 0o077 != 0);
    _ = fs::remove_dir(probe);
    !has_fixed_mode
}

/// Fails with `PermissionDenied` unless the effective user owns the file that `metadata` describes.
pub fn require_current_user_ownership(metadata: &Metadata) -> io::Result<()> {
    if metadata.uid() != rustix::process::geteuid().as_raw() {
        return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the path belongs to another user"));
    }
    Ok(())
}

/// Starts a new session, changes to the root directory, and closes every file descriptor above 2.
///
/// # Safety
///
/// Nothing in this process may own or borrow a descriptor above 2, and no other thread may be running.
#[allow(unsafe_code)]
pub unsafe fn detach_process() {
    _ = rustix::process::setsid();
    _ = std::env::set_current_dir("/");
    // An inherited pipe that stayed open would block its reader until this process exits.
    let names = fs::read_dir("/dev/fd").into_iter().flatten().flatten().map(|entry| entry.file_name());
    let descriptors: Vec<i32> = names.filter_map(|name| name.to_str()?.parse().ok()).filter(|&fd| fd > 2).collect();
    for fd in descriptors {
        // The listing includes its own descriptor, which is closed by now.
        if Path::new(&format!("/dev/fd/{fd}")).symlink_metadata().is_ok() {
            // SAFETY: the descriptor is open, and the caller guarantees that nothing uses it.
            unsafe { rustix::io::close(fd) };
        }
    }
}
