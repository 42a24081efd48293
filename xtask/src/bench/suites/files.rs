//! Benchmarks `ops_read` and `ops_replace`.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use xshell::cmd;

use crate::bench::dsh::Dsh;
use crate::bench::engine::Engine;
use crate::bench::report::PerformanceTarget::{AtMost, Faster};
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::timing::{self, TimedOutput, measure_medians};
use crate::bench::{BenchContext, Benchmark, corpus};
use crate::programs;

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "files/rename", measure: measure_rename },
    Benchmark { name: "files/batch", measure: measure_batch_read },
    Benchmark { name: "files/log", measure: measure_large_log_read },
];

/// A symbol in 6 of the kernel's files, and one in 546.
const SYMBOLS: &[&str] = &["tcp_v4_do_rcv", "dma_map_single"];
const ROUND_COUNT: usize = 5;

fn measure_rename(bench: &BenchContext) -> Result<Report> {
    let root = corpus::prepare_writable_kernel(bench.sh, &bench.kernel)?;
    let engine = Engine::create_indexed(&bench.binary, &root)?;
    let mut client = engine.start_mcp_client(&[])?;
    let ripgrep = programs::RIPGREP.require(bench.sh)?;
    // quiver renames, and the peer renames back.
    let [quiver, peer] = measure_medians(SYMBOLS, ROUND_COUNT, |symbol| {
        let old_pattern = format!(r"\b{symbol}\b");
        let new_name = format!("renamed_{symbol}");
        let reply = client.call_for_text(
            "ops_replace",
            json!({"pattern": old_pattern, "replacement": new_name, "path": ".", "maxReplacements": 9999}),
        )?;
        ensure!(reply.text.starts_with("Replaced"), "{}", reply.text);
        ensure!(engine.run_cli(&["grep", "-l", &old_pattern])?.text.is_empty(), "`{symbol}` is still there");
        let peer = time_shell_script(
            &root,
            &format!("{} -l {new_name} . | xargs sed -i s/{new_name}/{symbol}/g", ripgrep.display()),
        )?;
        let git_status = cmd!(bench.sh, "git -C {root} status --porcelain").read()?;
        ensure!(git_status.is_empty(), "the two renames do not cancel out:\n{git_status}");
        // Otherwise quiver's next sync would also flush sed's writes.
        time_shell_script(&root, "sync")?;
        Ok([reply.elapsed_ms, peer.elapsed_ms])
    })?;
    let compare_case = |measure, case_index: usize, min_ratio| {
        Measurement::new(measure, "ms", quiver[case_index]).with_peer("rg and sed", peer[case_index], Faster(min_ratio))
    };
    let measurements =
        [compare_case("Rename in 6 files, synced", 0, 10.0), compare_case("Rename in 546 files, synced", 1, 1.5)];
    Ok(Report::new(
        SYMBOLS,
        [Column { name: "quiver", ms: quiver }, Column { name: "rg and sed", ms: peer }],
        measurements,
    ))
}

/// Compares one `ops_read` call with one step of stock `read` calls, which DSH runs concurrently.
fn measure_batch_read(bench: &BenchContext) -> Result<Report> {
    const FILE_COUNT: usize = 32;
    const STEP_COUNT: usize = 10;
    // The files are small enough to fit in one reply, so both sides return the same lines.
    let listing = cmd!(bench.sh, "git -C").arg(&bench.kernel).args(["ls-files", "include/linux/*.h"]).read()?;
    let is_small = |path: &&str| bench.kernel.join(path).metadata().is_ok_and(|file| (400..700).contains(&file.len()));
    let paths: Vec<&str> = listing.lines().filter(is_small).take(FILE_COUNT).collect();

    let quiver_step = json!({"name": "ops_read", "arguments": {"files": paths}});
    let quiver_replies =
        Dsh::with_plugin(bench.sh, &bench.kernel, &bench.binary)?.call_tools(&vec![quiver_step; STEP_COUNT])?;
    let text = &quiver_replies[0].text;
    let is_complete = text.matches(" lines) ===").count() == FILE_COUNT && !text.contains("(Partial");
    ensure!(is_complete, "ops_read did not return {FILE_COUNT} complete files:\n{text}");

    let stock_step: Value =
        paths.iter().map(|path| json!({"name": "read", "arguments": {"file_path": path}})).collect();
    let stock_replies = Dsh::create_stock(bench.sh, &bench.kernel)?.call_tools(&vec![stock_step; STEP_COUNT])?;
    for reply in &stock_replies {
        ensure!(reply.text.contains("(End of file"), "stock read did not return a complete file:\n{}", reply.text);
    }

    let quiver_ms = timing::compute_median(quiver_replies.iter().map(|reply| reply.elapsed_ms));
    let stock_ms = timing::compute_median(stock_replies.chunks(FILE_COUNT).map(|step| step[0].elapsed_ms));
    let stock_bytes: usize = stock_replies[..FILE_COUNT].iter().map(|reply| reply.text.len()).sum();
    let peer_name = "32 stock reads in one step";
    let measurements = [
        Measurement::new("32 files through DSH", "ms", quiver_ms).with_peer(peer_name, stock_ms, Faster(1.0)),
        Measurement::new("32 files through DSH, reply size", "bytes", text.len() as f64).with_peer(
            peer_name,
            stock_bytes as f64,
            AtMost(1.0),
        ),
    ];
    let columns = [Column { name: "quiver", ms: vec![quiver_ms] }, Column { name: "stock DSH", ms: vec![stock_ms] }];
    Ok(Report::new(&["32 headers"], columns, measurements))
}

fn measure_large_log_read(bench: &BenchContext) -> Result<Report> {
    const LINE_COUNT: usize = 50_000_000;
    let directory = tempfile::tempdir()?;
    let mut writer = BufWriter::new(File::create(directory.path().join("log"))?);
    let block: String =
        (0..10_000).map(|number| format!("{:-<99}\n", format!("request {number} was served "))).collect();
    for _ in 0..LINE_COUNT / 10_000 {
        writer.write_all(block.as_bytes())?;
    }
    writer.into_inner()?.sync_all()?;

    let engine = Engine::new(&bench.binary, directory.path())?;
    let mut client = engine.start_mcp_client(&["--no-index"])?;
    let first_line = LINE_COUNT / 2 + 1;
    let last_line = LINE_COUNT / 2 + 100;
    let cases = [
        (-100, "wc -l log; tail -n 100 log".to_owned()),
        (first_line as i64, format!("sed -n '{first_line},{last_line}p;{last_line}q' log")),
    ];
    let [quiver, peer] = measure_medians(&cases, 3, |(offset, script)| {
        let reply =
            client.call_for_text("ops_read", json!({"files": [{"path": "log", "offset": offset, "limit": 100}]}))?;
        let peer_output = time_shell_script(directory.path(), script)?;
        let is_same = reply
            .text
            .lines()
            .rev()
            .zip(peer_output.text.lines().rev())
            .take(100)
            .all(|(line, peer_line)| line.ends_with(peer_line));
        ensure!(
            is_same && reply.count_lines() == 101 && reply.text.contains(&format!(" of {LINE_COUNT})")),
            "wrong lines:\n{}",
            reply.text
        );
        Ok([reply.elapsed_ms, peer_output.elapsed_ms])
    })?;
    let measurements = [
        Measurement::new("The tail of a 5 GB log", "ms", quiver[0]).with_peer("tail and wc -l", peer[0], AtMost(1.0)),
        Measurement::new("A range in the middle of a 5 GB log", "ms", quiver[1]).with_peer(
            "sed -n",
            peer[1],
            AtMost(1.0),
        ),
        Measurement::new("Peak memory while reading a 5 GB log", "MB", client.get_peak_memory()? as f64 / 1e6)
            .with_limit(64.0),
    ];
    Ok(Report::new(
        &["tail", "middle"],
        [Column { name: "quiver", ms: quiver }, Column { name: "the shell", ms: peer }],
        measurements,
    ))
}

fn time_shell_script(directory: &Path, script: &str) -> Result<TimedOutput> {
    timing::time_command(Command::new("sh").args(["-c", script]).current_dir(directory))
        .with_context(|| script.to_owned())
}
