//! Benchmarks every tool that reads a tree through MCP, the CLI and DSH, with trees and patterns that no other suite
//! uses.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::bench::dsh::Dsh;
use crate::bench::engine::Engine;
use crate::bench::report::PerformanceTarget::AtMost;
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::timing::{self, measure_medians};
use crate::bench::{BenchContext, Benchmark, corpus};
use crate::programs;

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "width/tiny", measure: |bench| measure_tools(bench, CorpusSize::Tiny) },
    Benchmark { name: "width/kernel", measure: |bench| measure_tools(bench, CorpusSize::Kernel) },
    Benchmark { name: "width/large", measure: |bench| measure_tools(bench, CorpusSize::Large) },
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CorpusSize {
    Tiny,
    Kernel,
    Large,
}

impl CorpusSize {
    pub fn name(self) -> &'static str {
        ["30 files", "The kernel", "500,000 files"][self as usize]
    }

    pub fn prepare_corpus(self, bench: &BenchContext) -> Result<PathBuf> {
        match self {
            CorpusSize::Tiny => corpus::prepare_kernel_sample(bench.sh, &bench.kernel, 30),
            CorpusSize::Kernel => corpus::prepare_writable_kernel(bench.sh, &bench.kernel),
            CorpusSize::Large => corpus::prepare_split_kernel(bench.sh, &bench.kernel),
        }
    }
}

/// One task, expressed for each program that is measured.
struct ToolCase {
    name: &'static str,
    tool_call: (&'static str, Value),
    cli_arguments: Vec<String>,
    /// The equivalent shell command, which prints one line for each result.
    peer_command: Vec<String>,
    /// The equivalent stock DSH tool call. If it is `None`, stock `bash` runs `peer_command`.
    stock_tool_call: Option<(&'static str, Value)>,
}

fn build_cases(bench: &BenchContext, root: &Path) -> Result<Vec<ToolCase>> {
    let format_path = |path: PathBuf| path.display().to_string();
    let rg = format_path(programs::RIPGREP.require(bench.sh)?);
    let fd = format_path(programs::require_debian_program(bench.sh, "fdfind", "fd-find")?);
    let concat_arguments = |parts: &[&[&str]]| parts.concat().into_iter().map(str::to_owned).collect::<Vec<_>>();
    let create_grep_case = |name, arguments: Value, flags: &[&str]| {
        let pattern = ["-e", arguments["pattern"].as_str().unwrap_or_default()];
        ToolCase {
            name,
            cli_arguments: concat_arguments(&[&["grep"], &pattern, flags]),
            peer_command: concat_arguments(&[&[&rg, "--no-config", "--crlf", "-n"], &pattern, flags]),
            stock_tool_call: Some(("grep", arguments.clone())),
            tool_call: ("grep", arguments),
        }
    };
    let create_glob_case = |name, pattern: &str| ToolCase {
        name,
        tool_call: ("glob", json!({"pattern": pattern})),
        cli_arguments: concat_arguments(&[&["glob", pattern]]),
        peer_command: concat_arguments(&[&[
            &rg,
            "--no-config",
            "--files",
            "--sort=modified",
            "-uu",
            "-g",
            pattern,
            "-g",
            "!.git",
        ]]),
        stock_tool_call: Some(("glob", json!({"pattern": pattern}))),
    };
    let file = bench.ripgrep.list_files(root, &["*.c"])?.into_iter().min().context("the tree has no C file")?;
    Ok(vec![
        create_grep_case("two letters", json!({"pattern": "qz"}), &[]),
        create_grep_case("three letters", json!({"pattern": "rcu"}), &[]),
        create_grep_case("a common word", json!({"pattern": "unsigned"}), &[]),
        create_grep_case("any case", json!({"pattern": "(?i)deadlock"}), &[]),
        create_grep_case("Chinese", json!({"pattern": "内核"}), &[]),
        create_grep_case("accents in any case", json!({"pattern": "(?i)KÖNIG|müller"}), &[]),
        create_grep_case("100 words", json!({"pattern": build_hundred_word_pattern(bench)?}), &[]),
        create_grep_case("under a path", json!({"pattern": "kfree_rcu", "path": "drivers"}), &["drivers"]),
        create_grep_case("in some files", json!({"pattern": "volatile", "include": "*.h"}), &["-g", "*.h"]),
        create_glob_case("glob by extension", "**/*.{dts,S}"),
        create_glob_case("glob by a part", "*phy*.h"),
        ToolCase {
            name: "find a name",
            tool_call: ("everything_search", json!({"query": "gpio ext:h"})),
            cli_arguments: concat_arguments(&[&["find", "gpio ext:h"]]),
            peer_command: concat_arguments(&[&[&fd, "--unrestricted", "--ignore-case", "--extension", "h", "gpio"]]),
            stock_tool_call: None,
        },
        ToolCase {
            name: "preview a rename",
            tool_call: ("ops_replace", json!({"pattern": "ndelay", "replacement": "nap", "path": ".", "dryRun": true})),
            cli_arguments: concat_arguments(&[&["replace", "--dry-run", "ndelay", "nap"]]),
            peer_command: concat_arguments(&[&[
                &rg,
                "--no-config",
                "--only-matching",
                "--replace",
                "nap",
                "ndelay",
                ".",
            ]]),
            stock_tool_call: None,
        },
        ToolCase {
            name: "read a file",
            tool_call: ("ops_read", json!({"files": [{"path": file}]})),
            cli_arguments: concat_arguments(&[&["read", &file]]),
            peer_command: concat_arguments(&[&[&rg, "--no-config", "-n", "", &file]]),
            stock_tool_call: Some(("read", json!({"file_path": file}))),
        },
    ])
}

/// Returns an alternation of 100 exported symbols, evenly spaced through the kernel's core directories.
fn build_hundred_word_pattern(bench: &BenchContext) -> Result<String> {
    let mut ripgrep = Command::new(programs::RIPGREP.require(bench.sh)?);
    ripgrep.args(["--no-config", "--sort=path", "-oIr$1", r"^EXPORT_SYMBOL\((\w+)\)", "kernel", "mm", "fs"]);
    let names = timing::time_command(ripgrep.current_dir(&bench.kernel))?;
    Ok(names.text.lines().step_by(names.count_lines() / 100).take(100).collect::<Vec<_>>().join("|"))
}

fn measure_tools(bench: &BenchContext, size: CorpusSize) -> Result<Report> {
    let root = size.prepare_corpus(bench)?;
    let rounds = if size == CorpusSize::Tiny { 31 } else { 3 };
    let cases = build_cases(bench, &root)?;
    let dsh = Dsh::with_plugin(bench.sh, &root, &bench.binary)?;
    let engine = dsh.get_engine()?;
    engine.build_disk_index(&root, "")?;

    let mut client = engine.start_mcp_client(&[])?;
    let mut headings = Vec::new();
    let [mcp, cli, peer] = measure_medians(&cases, rounds, |case| {
        let peer =
            timing::time_command(Command::new(&case.peer_command[0]).args(&case.peer_command[1..]).current_dir(&root))?;
        let cli = engine.run_cli(&case.cli_arguments.iter().map(|argument| &**argument).collect::<Vec<_>>())?;
        let reply = client.call_for_text(case.tool_call.0, case.tool_call.1.clone())?;
        if headings.len() < cases.len() {
            verify_result_count(engine, case, cli.count_lines(), peer.count_lines())?;
            headings.push(reply.text.lines().next().unwrap_or_default().to_owned());
        }
        Ok([reply.elapsed_ms, cli.elapsed_ms, peer.elapsed_ms])
    })?;

    let quiver = measure_dsh_medians(&dsh, &cases, rounds, |case| case.tool_call.clone(), &headings)?;
    let create_bash_call = |case: &ToolCase| {
        let command = case.peer_command.iter().map(|argument| format!("'{argument}'")).collect::<Vec<_>>().join(" ");
        ("bash", json!({"command": command, "description": case.name}))
    };
    let stock = Dsh::create_stock(bench.sh, &root)?.with_full_access();
    let stock = measure_dsh_medians(
        &stock,
        &cases,
        rounds,
        |case| case.stock_tool_call.clone().unwrap_or_else(|| create_bash_call(case)),
        &[],
    )?;

    let columns = [("MCP", mcp), ("CLI", cli), ("ripgrep or fd", peer), ("DSH", quiver), ("stock DSH", stock)];
    let columns = columns.map(|(name, ms)| Column { name, ms });
    let measurements = [(0, 2), (1, 2), (3, 4)].into_iter().flat_map(|(quiver, peer)| {
        let quiver = &columns[quiver];
        let peer = &columns[peer];
        let measure = format!("{}, {}", size.name(), quiver.name);
        [
            Measurement::from_means(&measure, quiver, peer, AtMost(1.0)),
            Measurement::from_worst_case(&format!("{measure}, worst case"), quiver, peer, AtMost(1.0)),
        ]
    });
    let measurements: Vec<Measurement> = measurements.collect();
    Ok(Report::new(&cases.iter().map(|case| case.name).collect::<Vec<_>>(), columns, measurements))
}

fn verify_result_count(engine: &Engine, case: &ToolCase, printed_count: usize, expected_count: usize) -> Result<()> {
    let (tool, arguments) = case.tool_call.clone();
    let value = engine.start_mcp_client(&["--structured"])?.call_for_structured_content(tool, arguments)?;
    let total = ["/total", "/files/0/totalLines"].iter().find_map(|pointer| value.pointer(pointer));
    ensure!(total == Some(&json!(expected_count)), "{}: a total of {total:?}, not {expected_count}", case.name);
    // `ops_replace` prints a diff and `ops_read` a heading, so their line counts differ from the result count.
    let is_list = !tool.starts_with("ops_");
    ensure!(!is_list || printed_count == expected_count, "{}: {printed_count} lines, not {expected_count}", case.name);
    Ok(())
}

/// Returns each case's median time through `dsh`. If `headings` is not empty, each reply must start with its case's
/// heading.
fn measure_dsh_medians(
    dsh: &Dsh,
    cases: &[ToolCase],
    rounds: usize,
    create_call: impl Fn(&ToolCase) -> (&'static str, Value),
    headings: &[String],
) -> Result<Vec<f64>> {
    // Each step costs DSH more as the conversation grows.
    let rounds = rounds.min(7);
    let script = cases.iter().cycle().take(cases.len() * rounds).map(create_call);
    let script: Vec<Value> = script.map(|(name, arguments)| json!({"name": name, "arguments": arguments})).collect();
    let replies = dsh.call_tools(&script)?;
    for (reply, heading) in replies.iter().zip(headings.iter().cycle()) {
        ensure!(
            reply.text.starts_with(heading),
            "the reply through DSH does not start with `{heading}`: {}",
            reply.text
        );
    }
    let mut times = replies.into_iter().map(|reply| reply.elapsed_ms);
    let [ms] = measure_medians(cases, rounds, |_| Ok([times.next().expect("every call has a reply")]))?;
    Ok(ms)
}
