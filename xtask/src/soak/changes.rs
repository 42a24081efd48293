//! Concurrent replaces, undos, signals and external writers, checked against an oracle.
//!
//! Every file has one counter line for each [`Worker`], and only that worker changes it. So although the order of the
//! changes is unknown, the final content of every file is known to the byte.

mod worker;
mod writers;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{fs, thread};

use anyhow::{Context, Result, anyhow, ensure};
use fastrand::Rng;

use self::worker::Worker;
use crate::bench::engine::Engine;

const WORKER_COUNT: usize = 4;
const FILES_PER_DIRECTORY: usize = 6;
/// Only quiver writes in the first directory. Another program appends to a file in the second.
const DIRECTORIES: [&str; 2] = ["plain", "logs"];
const HEADER: &str = "\u{feff}# größe 大小\r\n";

#[derive(Default, Debug)]
struct ChangeCounters {
    changes: AtomicU64,
    undos: AtomicU64,
    refusals: AtomicU64,
    /// These signals arrived while a change was being written.
    deferred_signals: AtomicU64,
    kills: AtomicU64,
}

struct Fixture<'a> {
    engine: &'a Engine,
    root: &'a Path,
    counts: &'a ChangeCounters,
}

pub fn run(binary: &Path, root: &Path, change_count: u64, rng: &mut Rng) -> Result<()> {
    for directory in DIRECTORIES {
        fs::create_dir_all(root.join(directory))?;
        for path in list_files(root, directory) {
            fs::write(path, format_counters(&[0; WORKER_COUNT]))?;
        }
    }
    fs::write(root.join(writers::SAVED_FILE), writers::format_save(0))?;
    let engine = Engine::create_indexed(binary, root)?;
    let counts = ChangeCounters::default();
    let fixture = Fixture { engine: &engine, root, counts: &counts };
    let is_finished = AtomicBool::new(false);
    let log_path = root.join("logs/0.txt");

    let (final_values, line_count, save_count) = thread::scope(|scope| {
        let appender = scope.spawn(|| writers::append_lines(&log_path, &is_finished));
        let saver = scope.spawn(|| writers::save_repeatedly(&root.join(writers::SAVED_FILE), &is_finished));
        let mut workers = Vec::new();
        for index in 0..WORKER_COUNT {
            let rng = rng.fork();
            let fixture = &fixture;
            let is_finished = &is_finished;
            workers.push(scope.spawn(move || {
                let result = Worker::run(index, fixture, rng, || {
                    is_finished.load(Relaxed) || fixture.counts.changes.load(Relaxed) >= change_count
                });
                is_finished.store(true, Relaxed);
                result.with_context(|| format!("in worker {index}"))
            }));
        }
        let final_values = workers.into_iter().map(join_thread).collect::<Result<Vec<_>>>()?;
        anyhow::Ok((final_values, join_thread(appender)?, join_thread(saver)?))
    })?;

    for (directory_index, directory) in DIRECTORIES.into_iter().enumerate() {
        let values: Vec<u64> = final_values.iter().map(|values| values[directory_index]).collect();
        for path in list_files(root, directory) {
            check_file(&path, &values, if path == log_path { line_count } else { 0 })?;
        }
        let entry_count = fs::read_dir(root.join(directory))?.count();
        ensure!(entry_count == FILES_PER_DIRECTORY, "{directory} has {entry_count} entries");
    }
    println!("changes: {counts:?}; {line_count} external appends and {save_count} external saves, all kept");
    ensure!(
        counts.undos.load(Relaxed) > 0 && counts.deferred_signals.load(Relaxed) > 0,
        "the run had no undo or no deferred signal: {counts:?}"
    );
    Ok(())
}

fn join_thread<T>(handle: thread::ScopedJoinHandle<'_, Result<T>>) -> Result<T> {
    handle.join().map_err(|_| anyhow!("a thread panicked"))?
}

fn list_files(root: &Path, directory: &str) -> impl Iterator<Item = PathBuf> {
    (0..FILES_PER_DIRECTORY).map(move |index| root.join(format!("{directory}/{index}.txt")))
}

fn format_counters(values: &[u64]) -> String {
    let mut text = HEADER.to_owned();
    for (index, value) in values.iter().enumerate() {
        text.push_str(&format!("worker{index}={value};\r\n"));
    }
    text
}

/// Requires the counters to be `values`, followed by each of the first `line_count` appended lines once.
fn check_file(path: &Path, values: &[u64], line_count: u64) -> Result<()> {
    let text = fs::read_to_string(path)?;
    let expected = format_counters(values);
    let appended =
        text.strip_prefix(&expected).with_context(|| format!("{path:?} does not start with {expected:?}"))?;
    let mut numbers = appended.lines().map(str::parse).collect::<Result<Vec<u64>, _>>()?;
    numbers.sort_unstable();
    ensure!(numbers.iter().copied().eq(0..line_count), "{path:?} has {} of {line_count} appended lines", numbers.len());
    Ok(())
}
