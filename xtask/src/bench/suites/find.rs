//! Benchmarks `everything_search` and the name index on a replica of this machine's filesystem.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::bench::engine::Engine;
use crate::bench::mcp::McpClient;
use crate::bench::report::PerformanceTarget::{AtMost, Faster};
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::timing::{self, TimedOutput, measure_medians};
use crate::bench::{BenchContext, Benchmark, corpus};
use crate::programs;

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "find/names", measure: measure_name_queries },
    Benchmark { name: "find/mixed", measure: measure_mixed_counts },
    Benchmark { name: "find/details", measure: measure_metadata_queries },
    Benchmark { name: "find/no-hits", measure: measure_no_hits },
    Benchmark { name: "find/top", measure: measure_top_k },
    Benchmark { name: "find/index", measure: measure_index_build },
    Benchmark { name: "find/scale", measure: measure_scaling },
];

/// Queries and their plocate arguments. The first requests a page from both programs, and the others a count.
const NAME_QUERIES: &[(&str, &[&str])] = &[
    ("tcp_ipv4", &["-l", "100", "tcp_ipv4"]),
    ("readme", &["-c", "readme"]),
    ("config", &["-c", "config"]),
    ("*.h", &["-c", "*.h"]),
    (r"regex:^tcp.*[0-9]\.c$", &["-c", "--regex", r"^tcp.*[0-9]\.c$"]),
    ("ab", &["-c", "ab"]),
];
/// Queries of every common kind, and their plocate arguments. `-b` matches the name instead of the path.
const MIXED_QUERIES: &[(&str, &[&str])] = &[
    ("nf_conntrack", &["-b", "nf_conntrack"]),
    ("changelog", &["-b", "changelog"]),
    ("util", &["-b", "util"]),
    ("*.rs", &["-b", "*.rs"]),
    ("*.d.ts", &["-b", "*.d.ts"]),
    ("index*.js", &["-b", "index*.js"]),
    ("*parser*.h", &["-b", "*parser*.h"]),
    ("path:node_modules", &["node_modules"]),
    ("share/doc", &["share/doc"]),
    ("http client", &["-b", "http", "client"]),
    (r"regex:^v[0-9]+\.", &["-b", "--regex", r"^v[0-9]+\."]),
    ("db", &["-b", "db"]),
];
/// Queries and their fd arguments.
const METADATA_QUERIES: &[(&str, &[&str])] = &[
    ("size:>=10mb", &["--size", "+10mi"]),
    ("ext:json size:>=100kb", &["--extension", "json", "--size", "+100ki"]),
    ("file: dm:>=2026-01-01", &["--type", "f", "--changed-within", "2025-12-31 23:59:59"]),
];
const PAGE_SIZE: usize = 100;
const QUICK_ROUNDS: usize = 21;
const SLOW_ROUNDS: usize = 3;

fn measure_name_queries(bench: &BenchContext) -> Result<Report> {
    let root = corpus::prepare_filesystem_replica(bench.sh)?;
    let directory = tempfile::tempdir()?;
    let database = directory.path().join("plocate.db");
    time_updatedb(bench, &root, &database)?;
    let plocate =
        |arguments: &[&str]| timing::time_command(Command::new("plocate").arg("-ibd").arg(&database).args(arguments));
    let [peer] = measure_medians(NAME_QUERIES, 5, |(_, arguments)| Ok([plocate(arguments)?.elapsed_ms]))?;
    let mut cases = Vec::new();
    for &(query, arguments) in NAME_QUERIES {
        let count_arguments: Vec<&str> = ["-c"]
            .into_iter()
            .chain(arguments.iter().copied().skip(if arguments[0] == "-l" { 2 } else { 1 }))
            .collect();
        cases.push((query, arguments[0] == "-l", plocate(&count_arguments)?.text.trim().parse::<usize>()?));
    }

    let engine = create_indexed_engine(bench, &root, "")?;
    let mut client = engine.start_mcp_client(&[])?;
    let [mcp] = measure_medians(&cases, QUICK_ROUNDS, |&(query, _, total)| {
        let (ms, actual) = time_first_page(&mut client, json!({"query": query}))?;
        verify_count(query, actual, total)?;
        Ok([ms])
    })?;
    let [cli] = measure_medians(&cases, QUICK_ROUNDS, |&(query, is_page, total)| {
        let output =
            engine.run_cli(&[&["find", query][..], if is_page { &["-n", "100"][..] } else { &["-c"] }].concat())?;
        let (actual, expected) =
            if is_page { (output.count_lines(), total.min(PAGE_SIZE)) } else { (output.text.trim().parse()?, total) };
        verify_count(query, actual, expected)?;
        Ok([output.elapsed_ms])
    })?;
    let mcp = Column { name: "quiver MCP", ms: mcp };
    let cli = Column { name: "quiver CLI", ms: cli };
    let peer = Column { name: "plocate", ms: peer };
    let measurements = [
        Measurement::from_means("MCP, first 100 with exact total", &mcp, &peer, Faster(30.0)),
        Measurement::from_means("`quiver find`, whole process", &cli, &peer, Faster(10.0)),
        Measurement::from_worst_case("`quiver find`, worst query", &cli, &peer, AtMost(1.5)),
    ];
    Ok(Report::new(&NAME_QUERIES.iter().map(|&(query, _)| query).collect::<Vec<_>>(), [mcp, cli, peer], measurements))
}

fn measure_mixed_counts(bench: &BenchContext) -> Result<Report> {
    let root = corpus::prepare_filesystem_replica(bench.sh)?;
    let directory = tempfile::tempdir()?;
    let database = directory.path().join("plocate.db");
    time_updatedb(bench, &root, &database)?;
    let plocate =
        |arguments: &[&str]| timing::time_command(Command::new("plocate").arg("-icd").arg(&database).args(arguments));
    let mut cases = Vec::new();
    for &(query, arguments) in MIXED_QUERIES {
        cases.push((query, plocate(arguments)?.text.trim().parse::<usize>()?));
    }
    let [peer] = measure_medians(MIXED_QUERIES, 5, |(_, arguments)| Ok([plocate(arguments)?.elapsed_ms]))?;

    let engine = create_indexed_engine(bench, &root, "")?;
    let mut client = engine.start_mcp_client(&[])?;
    let [mcp] = measure_medians(&cases, QUICK_ROUNDS, |&(query, expected)| {
        let output = client.call_for_text("everything_search", json!({"query": query, "countOnly": true}))?;
        let count = output.text.split_once(" match(es)").and_then(|(heading, _)| heading.rsplit([' ', '≥']).next());
        verify_count(query, count.with_context(|| format!("no count in {}", output.text))?.parse()?, expected)?;
        Ok([output.elapsed_ms])
    })?;
    let [cli] = measure_medians(&cases, QUICK_ROUNDS, |&(query, expected)| {
        let output = engine.run_cli(&["find", "-c", query])?;
        verify_count(query, output.text.trim().parse()?, expected)?;
        Ok([output.elapsed_ms])
    })?;
    let columns = [("quiver MCP", mcp), ("quiver CLI", cli), ("plocate", peer)].map(|(name, ms)| Column { name, ms });
    let measurements = [
        Measurement::from_means("MCP, counts of mixed queries", &columns[0], &columns[2], Faster(30.0)),
        Measurement::from_means("`quiver find -c`, mixed queries", &columns[1], &columns[2], Faster(10.0)),
    ];
    Ok(Report::new(&cases.iter().map(|&(query, _)| query).collect::<Vec<_>>(), columns, measurements))
}

/// Checks quiver's count for `query` against plocate's, which folds no accents and so may be slightly lower.
fn verify_count(query: &str, actual: usize, expected: usize) -> Result<()> {
    ensure!((expected..=expected + expected / 1000).contains(&actual), "`{query}`: {actual} results, not {expected}");
    Ok(())
}

fn measure_metadata_queries(bench: &BenchContext) -> Result<Report> {
    let root = corpus::prepare_filesystem_replica(bench.sh)?;
    let engine = create_indexed_engine(bench, &root, "")?;
    let mut client = engine.start_mcp_client(&[])?;
    let [quiver, peer] = measure_medians(METADATA_QUERIES, SLOW_ROUNDS, |&(query, arguments)| {
        let (fd_output, (ms, total)) =
            (time_fd(bench, &root, arguments)?, time_first_page(&mut client, json!({"query": query}))?);
        ensure!(total == fd_output.count_lines(), "`{query}`: {total} results, not {}", fd_output.count_lines());
        Ok([ms, fd_output.elapsed_ms])
    })?;
    let queries: Vec<_> = METADATA_QUERIES.iter().map(|&(query, _)| query).collect();
    Ok(Report::compare_with_peer(
        "MCP, by size and date",
        &queries,
        quiver,
        Column { name: "fd", ms: peer },
        Faster(30.0),
    ))
}

fn measure_no_hits(bench: &BenchContext) -> Result<Report> {
    const ABSENT_NAME: &str = "no_such_name_anywhere";
    let root = corpus::prepare_filesystem_replica(bench.sh)?;
    let engines = [create_indexed_engine(bench, &root, "")?, create_indexed_engine(bench, &root, "maxWatches = 0")?];
    let mut clients = [engines[0].start_mcp_client(&[])?, engines[1].start_mcp_client(&[])?];
    let [peer, watched, unwatched] = measure_medians(&[ABSENT_NAME], 7, |query| {
        let [watched, unwatched] = clients.each_mut().map(|client| time_first_page(client, json!({"query": query})));
        let watched = watched?;
        let unwatched = unwatched?;
        ensure!(watched.1 + unwatched.1 == 0, "`{query}` was found");
        Ok([time_fd(bench, &root, &[query])?.elapsed_ms, watched.0, unwatched.0])
    })?;
    let columns =
        [("quiver", watched), ("quiver, no watches", unwatched), ("fd", peer)].map(|(name, ms)| Column { name, ms });
    let measurements = [
        Measurement::from_means("No hits, every directory watched", &columns[0], &columns[2], Faster(3.0)),
        Measurement::from_means(
            "No hits, no directory watched, so all are rechecked",
            &columns[1],
            &columns[2],
            Faster(3.0),
        ),
    ];
    Ok(Report::new(&[ABSENT_NAME], columns, measurements))
}

fn measure_top_k(bench: &BenchContext) -> Result<Report> {
    const SORT_KEYS: &[&str] = &["size", "date-modified"];
    let engine = create_indexed_engine(bench, &corpus::prepare_filesystem_replica(bench.sh)?, "")?;
    let mut client = engine.start_mcp_client(&[])?;
    let entry_count = engine.get_status()?.disk.context("no disk index")?.entries;
    let [sorted, baseline] = measure_medians(SORT_KEYS, QUICK_ROUNDS, |sort| {
        let (ms, total) = time_first_page(&mut client, json!({"query": "*", "sort": sort}))?;
        ensure!(total == entry_count, "`*` has {total} results, not {entry_count}");
        Ok([ms, time_first_page(&mut client, json!({"query": "readme"}))?.0])
    })?;
    let sorted = Column { name: "quiver", ms: sorted };
    let baseline = Column { name: "the query `readme`", ms: baseline };
    let measurement =
        Measurement::from_worst_case("Top 100 of everything by size or date", &sorted, &baseline, AtMost(3.0));
    Ok(Report::new(SORT_KEYS, [sorted, baseline], [measurement]))
}

fn measure_index_build(bench: &BenchContext) -> Result<Report> {
    /// Long enough to include a check of the unwatched directories.
    const IDLE_DURATION: Duration = Duration::from_secs(45);
    let root = corpus::prepare_filesystem_replica(bench.sh)?;
    let mut last_engine = None;
    let [quiver, peer] = measure_medians(&["first build"], SLOW_ROUNDS, |_| {
        last_engine = None;
        let peer = time_updatedb(bench, &root, &tempfile::tempdir()?.path().join("plocate.db"))?;
        Ok([
            last_engine.insert(create_configured_engine(bench, &root, "")?).run_cli(&["index", "--disk"])?.elapsed_ms,
            peer,
        ])
    })?;
    let engine = last_engine.expect("there has been a round");
    let mut client = engine.start_mcp_client(&[])?;
    for (query, _) in NAME_QUERIES {
        time_first_page(&mut client, json!({"query": query}))?;
    }
    let bytes_per_entry = get_bytes_per_entry(&engine)?;
    let initial_cpu_seconds = engine.get_cpu_seconds()?;
    std::thread::sleep(IDLE_DURATION);
    let cpu_percent = (engine.get_cpu_seconds()? - initial_cpu_seconds) / IDLE_DURATION.as_secs_f64() * 100.0;

    let quiver = Column { name: "quiver", ms: quiver };
    let peer = Column { name: "updatedb", ms: peer };
    let measurements = [
        Measurement::from_means("First build, with sizes and dates", &quiver, &peer, AtMost(1.0)),
        Measurement::new("The disk index's anonymous memory", "bytes per entry", bytes_per_entry).with_limit(64.0),
        Measurement::new("The idle service", "% of a core", cpu_percent).with_limit(1.0),
    ];
    Ok(Report::new(&["quiver index --disk"], [quiver, peer], measurements))
}

/// Measures ten million entries, made by bind-mounting the corpus repeatedly in a private mount namespace.
fn measure_scaling(bench: &BenchContext) -> Result<Report> {
    let root = corpus::prepare_filesystem_replica(bench.sh)?;
    let copies = tempfile::tempdir()?;
    let measure = |engine: &Engine| -> Result<[f64; 4]> {
        let build = engine.run_cli(&["index", "--disk"])?.elapsed_ms;
        let mut client = engine.start_mcp_client(&[])?;
        let entry_count = engine.get_status()?.disk.context("no disk index")?.entries;
        let [ms] = measure_medians(NAME_QUERIES, 7, |(query, _)| {
            Ok([time_first_page(&mut client, json!({"query": query}))?.0])
        })?;
        Ok([entry_count as f64, build, timing::compute_geometric_mean(&ms), get_bytes_per_entry(engine)?])
    };
    let [entry_count, build, query, _] = measure(&create_configured_engine(bench, &root, "")?)?;

    let script = r#"for n in $(seq "$1"); do mkdir "$3/$n" && mount --bind "$2" "$3/$n" || exit; done; echo; cat"#;
    let mut namespace_process = Command::new("unshare");
    namespace_process
        .args(["-m", "sh", "-c", script, "sh", &(1e7 / entry_count).ceil().to_string()])
        .args([&root, copies.path()]);
    let mut namespace_process = namespace_process.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let is_ready = BufReader::new(namespace_process.stdout.take().expect("it is piped")).lines().next().is_some();
    let large_result = create_configured_engine(bench, copies.path(), "").and_then(|engine| {
        ensure!(is_ready, "find/scale needs permission to mount");
        measure(&engine.with_mount_namespace(namespace_process.id()))
    });
    drop(namespace_process.stdin.take());
    namespace_process.wait()?;
    let [large_entry_count, large_build, large_query, bytes_per_entry] = large_result?;

    let scale_linearly = |ms: f64| ms * large_entry_count / entry_count;
    let measurements = [
        Measurement::new("10 million entries: build", "ms", large_build).with_peer(
            "linear scaling",
            scale_linearly(build),
            AtMost(1.25),
        ),
        Measurement::new("10 million entries: query", "ms", large_query).with_peer(
            "linear scaling",
            scale_linearly(query),
            AtMost(1.25),
        ),
        Measurement::new("10 million entries: memory", "bytes per entry", bytes_per_entry).with_limit(64.0),
    ];
    let columns = [("corpus", vec![build, query]), ("10 million", vec![large_build, large_query])];
    Ok(Report::new(&["build", "query"], columns.map(|(name, ms)| Column { name, ms }), measurements))
}

fn create_configured_engine(bench: &BenchContext, root: &Path, extra_toml: &str) -> Result<Engine> {
    let engine = Engine::new(&bench.binary, bench.binary.parent().context("the binary is in no directory")?)?;
    engine.configure_disk_index(root, extra_toml)?;
    Ok(engine)
}

fn create_indexed_engine(bench: &BenchContext, root: &Path, extra_toml: &str) -> Result<Engine> {
    let engine = create_configured_engine(bench, root, extra_toml)?;
    engine.run_cli(&["index", "--disk"])?;
    Ok(engine)
}

fn get_bytes_per_entry(engine: &Engine) -> Result<f64> {
    Ok(engine.get_anonymous_memory()? as f64 / engine.get_status()?.disk.context("no disk index")?.entries as f64)
}

/// Returns the time of one `everything_search` call, and the total that its reply states.
fn time_first_page(client: &mut McpClient, arguments: Value) -> Result<(f64, usize)> {
    let TimedOutput { elapsed_ms, text } = client.call_for_text("everything_search", arguments)?;
    let heading = text.lines().next().unwrap_or_default();
    let total = heading.split_once(" result(s)").and_then(|(counts, _)| counts.rsplit([' ', '≥']).next()?.parse().ok());
    let total =
        total.or(heading.ends_with("no matches.").then_some(0)).with_context(|| format!("no total in {heading}"))?;
    let row_count = text.lines().filter(|line| line.starts_with('/')).count();
    ensure!(row_count == PAGE_SIZE.min(total), "{row_count} rows under {heading}");
    Ok((elapsed_ms, total))
}

fn time_updatedb(bench: &BenchContext, root: &Path, database: &Path) -> Result<f64> {
    let mut updatedb = Command::new(programs::require_debian_program(bench.sh, "updatedb.plocate", "plocate")?);
    let everything =
        ["--prune-bind-mounts=no", "--prunefs=", "--prunenames=", "--prunepaths=", "--require-visibility=no"];
    Ok(timing::time_command(updatedb.args(everything).arg("-U").arg(root).arg("-o").arg(database))?.elapsed_ms)
}

fn time_fd(bench: &BenchContext, root: &Path, arguments: &[&str]) -> Result<TimedOutput> {
    timing::time_command(
        Command::new(programs::require_debian_program(bench.sh, "fdfind", "fd-find")?)
            .arg("--unrestricted")
            .args(arguments)
            .current_dir(root),
    )
}
