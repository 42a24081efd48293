//! Programs that write to files while quiver replaces them.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use anyhow::{Result, ensure};

use crate::soak::processes;

/// The workers replace the `stamp` in this file. A save overwrites that, so only the saved number has an oracle.
pub const SAVED_FILE: &str = "saved.txt";

/// Returns 4 ms, or on every 25th `iteration` a longer interval in which a change can succeed on a slow disk.
fn get_interval(iteration: u64) -> Duration {
    Duration::from_millis(if iteration.is_multiple_of(25) { 60 } else { 4 })
}

/// Appends numbered lines until `is_finished`, and returns their count.
pub fn append_lines(path: &Path, is_finished: &AtomicBool) -> Result<u64> {
    let mut line_count = 0;
    while !is_finished.load(Relaxed) {
        File::options().append(true).open(path)?.write_all(format!("{line_count}\n").as_bytes())?;
        line_count += 1;
        thread::sleep(get_interval(line_count));
    }
    Ok(line_count)
}

pub fn format_save(number: u64) -> String {
    format!("save {number}\nstamp=0\n")
}

/// Saves in place and by rename in turn, and requires each save to last until the next. Returns their count.
pub fn save_repeatedly(path: &Path, is_finished: &AtomicBool) -> Result<u64> {
    let temp_path = path.with_extension("new");
    let mut save_count = 0u64;
    while !is_finished.load(Relaxed) {
        save_count += 1;
        if save_count.is_multiple_of(2) {
            fs::write(path, format_save(save_count))?;
        } else {
            fs::write(&temp_path, format_save(save_count))?;
            fs::rename(&temp_path, path)?;
        }
        thread::sleep(get_interval(save_count));
        // A save that quiver displaced is absent until quiver has exchanged it back.
        processes::retry_until_ok(|| {
            let text = fs::read_to_string(path)?;
            ensure!(text.starts_with(&format!("save {save_count}\n")), "save {save_count} was lost: {text:?}");
            Ok(())
        })?;
    }
    Ok(save_count)
}
