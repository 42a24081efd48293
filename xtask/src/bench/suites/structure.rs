//! Benchmarks outlines and the lookup of definitions by name.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use crate::bench::ctags::{self, Tag};
use crate::bench::engine::Engine;
use crate::bench::report::PerformanceTarget::{AtMost, Faster};
use crate::bench::report::{self, Column, Measurement, Report};
use crate::bench::timing::{self, measure_medians};
use crate::bench::{BenchContext, Benchmark, corpus};
use crate::{cargo, programs};

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "structure/recall", measure: measure_recall },
    Benchmark { name: "structure/symbol", measure: measure_symbol_lookup },
    Benchmark { name: "structure/start", measure: measure_startup },
];

/// Each entry is a language as Ctags names it, a Debian source package (`None` for the kernel), and the globs to
/// sample.
const PROJECTS: &[(&str, Option<&str>, &[&str])] = &[
    ("Rust", Some("rust-tokio"), &["src/**/*.rs"]),
    ("TypeScript", Some("node-yaml"), &["src/**/*.ts"]),
    ("JavaScript", Some("node-webpack"), &["lib/**/*.js"]),
    ("Python", Some("python-django"), &["django/**/*.py"]),
    ("Go", Some("gh"), &["*.go"]),
    ("Java", Some("libcommons-lang3-java"), &["src/main/**/*.java"]),
    ("C", None, &["*.c", "*.h"]),
    ("C++", Some("rocksdb"), &["*.cc", "*.h"]),
    ("C#", Some("newtonsoft-json"), &["Src/Newtonsoft.Json/**/*.cs"]),
    ("Markdown", Some("rocksdb"), &["*.md", "*.markdown"]),
];
const SAMPLE_FILE_COUNT: usize = 60;
const SEED: u64 = 1;

fn measure_recall(bench: &BenchContext) -> Result<Report> {
    let mut rows = Vec::new();
    let mut measurements = Vec::new();
    let mut missed_report = String::new();
    for &(language, package, globs) in PROJECTS {
        let root =
            package.map_or(Ok(bench.kernel.clone()), |package| corpus::prepare_debian_source(bench.sh, package))?;
        let paths = sample_files(bench, &root, globs)?;
        let tags = ctags::list_definitions(bench.sh, &root, language, &paths)?;
        ensure!(!tags.is_empty(), "Ctags finds no {language} in {}", root.display());
        let mut missed = Vec::new();
        let mut sizes = Vec::new();
        for (path, outline) in paths.iter().zip(read_outlines(bench, &root, &paths)?) {
            missed.extend(find_missing_tags(tags.iter().filter(|tag| tag.path == *path), &outline));
            if !outline.is_empty() {
                sizes.push(100.0 * outline.len() as f64 / root.join(path).metadata()?.len() as f64);
            }
        }
        ensure!(!sizes.is_empty(), "no file of {language} has an outline");
        let missed_percent = 100.0 * missed.len() as f64 / tags.len() as f64;
        let size_percent = timing::compute_median(sizes);
        let counts = [paths.len(), tags.len(), tags.len() - missed.len()].map(|count| count.to_string());
        let names = [language, package.unwrap_or("linux")].map(str::to_owned);
        rows.push(
            [&names[..], &counts, &[format!("{:.1}%", 100.0 - missed_percent), format!("{size_percent:.1}%")]].concat(),
        );
        measurements.extend([
            Measurement::new(&format!("{language}: definitions missed"), "%", missed_percent).with_limit(5.0),
            Measurement::new(&format!("{language}: outline size"), "% of the file", size_percent),
        ]);
        let format_tag =
            |tag: &&Tag| format!("{}:{}: {} {}\n", root.join(&tag.path).display(), tag.line, tag.kind, tag.name);
        missed_report.extend(missed.iter().map(format_tag));
    }
    let missed_path = cargo::get_target_directory(bench.sh)?.join("bench/structure/missed.txt");
    bench.sh.write_file(&missed_path, missed_report)?;
    let header = ["Language", "Project", "Files", "Ctags finds", "quiver finds", "Recall", "Outline size"];
    println!(
        "{}\nThe missed definitions are in: {}",
        report::format_table(&header, rows.into_iter()),
        missed_path.display()
    );
    Ok(Report::new(&[], [], measurements))
}

/// Returns a deterministic random sample of the non-empty files that match `globs`.
fn sample_files(bench: &BenchContext, root: &Path, globs: &[&str]) -> Result<Vec<String>> {
    let mut paths = bench.ripgrep.list_files(root, globs)?;
    paths.retain(|path| root.join(path).metadata().is_ok_and(|file| file.len() > 0));
    paths.sort();
    // Knuth's linear congruential generator. The standard library's hashes may change from one release to the next.
    let mut state = SEED;
    let draw_path = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (!paths.is_empty()).then(|| paths.swap_remove((state >> 33) as usize % paths.len()))
    };
    Ok((0..SAMPLE_FILE_COUNT).map_while(draw_path).collect())
}

/// Returns the outline of each of `paths`, or an empty string for a file that quiver reads as plain text.
fn read_outlines(bench: &BenchContext, root: &Path, paths: &[String]) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct ReadOutput {
        files: Vec<FileOutput>,
        #[serde(default)]
        notes: Vec<String>,
    }
    #[derive(Deserialize)]
    struct FileOutput {
        path: String,
        text: String,
    }
    let engine = Engine::new(&bench.binary, root)?;
    let mut outlines = Vec::new();
    for batch in paths.chunks(32) {
        let arguments: Vec<&str> =
            ["read", "--outline", "--json"].into_iter().chain(batch.iter().map(|path| &**path)).collect();
        let reply: ReadOutput =
            serde_json::from_str(&engine.run_cli(&arguments)?.text).context("cannot read the outlines")?;
        ensure!(reply.files.len() == batch.len(), "{} outlines for {} files", reply.files.len(), batch.len());
        let is_text =
            |path: &str| reply.notes.iter().any(|note| note.starts_with(&format!("{path}: It is read as text")));
        outlines
            .extend(reply.files.into_iter().map(|file| if is_text(&file.path) { String::new() } else { file.text }));
    }
    Ok(outlines)
}

/// Returns the tags without their own entry in `outline`. An entry must contain the tag's name, and its range the tag's
/// line.
fn find_missing_tags<'t>(tags: impl Iterator<Item = &'t Tag>, outline: &str) -> Vec<&'t Tag> {
    let parse_entry = |line| {
        let (range, signature) = str::trim_start(line).split_once(' ')?;
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some((first.parse::<u64>().ok()?..=last.parse().ok()?, signature))
    };
    let mut unmatched_entries: Vec<_> = outline.lines().filter_map(parse_entry).collect();
    let is_missing = |tag: &&Tag| {
        let innermost = unmatched_entries
            .iter()
            .rposition(|(lines, signature)| lines.contains(&tag.line) && contains_name(signature, &tag.name));
        innermost.map(|index| unmatched_entries.remove(index)).is_none()
    };
    tags.filter(is_missing).collect()
}

fn contains_name(signature: &str, name: &str) -> bool {
    // Ctags puts a space into `operator==`.
    if name.contains(' ') {
        return signature.replace(' ', "").contains(&name.replace(' ', ""));
    }
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_whole_word =
        |index: usize| !signature[..index].ends_with(is_word) && !signature[index + name.len()..].starts_with(is_word);
    signature.match_indices(name).any(|(index, _)| is_whole_word(index))
}

/// Symbols, each with a file that defines it. They range from a function that 6 files mention to a struct that
/// thousands do.
const SYMBOLS: &[(&str, &str)] = &[
    ("tcp_v4_do_rcv", "net/ipv4/tcp_ipv4.c"),
    ("ext4_fill_super", "fs/ext4/super.c"),
    ("vfs_read", "fs/read_write.c"),
    ("try_to_wake_up", "kernel/sched/core.c"),
    ("dma_map_single", "include/linux/dma-mapping.h"),
    ("task_struct", "include/linux/sched.h"),
    ("spin_lock", "include/linux/spinlock.h"),
    ("inode", "include/linux/fs.h"),
];

fn measure_symbol_lookup(bench: &BenchContext) -> Result<Report> {
    let engine = Engine::create_indexed(&bench.binary, &bench.kernel)?;
    let mut client = engine.start_mcp_client(&[])?;
    let [quiver, peer] = measure_medians(SYMBOLS, 5, |(name, file)| {
        let reply = client.call_for_text("ops_read", json!({"files": [{"path": ".", "symbol": name}]}))?;
        let is_found = reply.text.contains(&format!("{file}:")) && !reply.text.contains("No definition of");
        ensure!(is_found, "`{name}` is defined in {file}, but the reply is:\n{}", reply.text);
        Ok([reply.elapsed_ms, bench.ripgrep.time_grep(&bench.kernel, name)?])
    })?;
    let names: Vec<&str> = SYMBOLS.iter().map(|&(name, _)| name).collect();
    let peer = Column { name: "a ripgrep scan", ms: peer };
    Ok(Report::compare_with_peer("A definition by name in the kernel, MCP", &names, quiver, peer, Faster(10.0)))
}

/// Measures start-up time. The grammars are most of the binary, and must not slow a command that parses nothing.
fn measure_startup(bench: &BenchContext) -> Result<Report> {
    let directory = tempfile::tempdir()?;
    let home = tempfile::tempdir()?;
    bench.sh.write_file(directory.path().join("a.c"), "int needle;\n")?;
    let ripgrep = programs::RIPGREP.require(bench.sh)?;
    let time_program = |program: &Path, arguments: &str, expected: &str| {
        let mut command = Command::new(program);
        let output = timing::time_command(
            command.args(arguments.split(' ')).current_dir(&directory).env("QUIVER_HOME", home.path()),
        )?;
        ensure!(output.text.contains(expected), "{command:?} printed: {}", output.text);
        Ok(output.elapsed_ms)
    };
    let cases = [
        [("--version", "quiver"), ("--version", "ripgrep")],
        [("grep --no-index needle a.c", "int needle;"), ("--no-config needle a.c", "int needle;")],
    ];
    let [quiver, peer] = measure_medians(&cases, 200, |[quiver_case, peer_case]| {
        Ok([
            time_program(&bench.binary, quiver_case.0, quiver_case.1)?,
            time_program(&ripgrep, peer_case.0, peer_case.1)?,
        ])
    })?;
    let quiver = Column { name: "quiver", ms: quiver };
    let peer = Column { name: "ripgrep", ms: peer };
    let measurement = Measurement::from_worst_case("Start-up, worst case", &quiver, &peer, AtMost(1.1));
    Ok(Report::new(&["--version", "a search of one line"], [quiver, peer], [measurement]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tag_requires_a_distinct_outline_entry_with_its_name_and_line() {
        let tags = [("Cat", 1), ("Cat", 2), ("purr", 4), ("pur", 6), ("purr", 8), ("operator ==", 7)]
            .map(|(name, line)| Tag { name: name.into(), line, path: String::new(), kind: String::new() });
        let outline = "1-9 class Cat\n 3-4 void purr()\n 6 void purr(int)\n 7 bool operator==(Cat)";
        let lines: Vec<u64> = find_missing_tags(tags.iter(), outline).iter().map(|tag| tag.line).collect();
        assert_eq!(lines, [2, 6, 8]);
    }
}
