//! Benchmarks `ops_bash`.

use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::json;

use crate::bench::dsh::Dsh;
use crate::bench::engine::Engine;
use crate::bench::report::PerformanceTarget::AtMost;
use crate::bench::report::{Column, Measurement, Report};
use crate::bench::timing::{self, measure_medians};
use crate::bench::{BenchContext, Benchmark};

pub const BENCHMARKS: &[Benchmark] = &[
    Benchmark { name: "shell/true", measure: measure_overhead },
    Benchmark { name: "shell/dsh", measure: measure_dsh_overhead },
    Benchmark { name: "shell/flood", measure: measure_large_output },
    Benchmark { name: "shell/errors", measure: measure_error_retention },
];

const FULL_ACCESS_FLAGS: &[&str] = &["--mode", "full-access", "--no-index"];

fn measure_overhead(bench: &BenchContext) -> Result<Report> {
    let directory = tempfile::tempdir()?;
    let engine = Engine::new(&bench.binary, directory.path())?;
    let mut client = engine.start_mcp_client(FULL_ACCESS_FLAGS)?;
    let [quiver, peer] = measure_medians(&["true"], 201, |command| {
        let reply = client.call_for_text("ops_bash", json!({"command": command}))?;
        ensure!(reply.text == "(no output)", "{}", reply.text);
        Ok([reply.elapsed_ms, timing::time_command(Command::new("bash").args(["-c", command]))?.elapsed_ms])
    })?;
    Ok(Report::compare_with_peer(
        "`true` over MCP",
        &["true"],
        quiver,
        Column { name: "bash -c", ms: peer },
        AtMost(1.5),
    ))
}

fn measure_dsh_overhead(bench: &BenchContext) -> Result<Report> {
    let directory = tempfile::tempdir()?;
    let dsh = Dsh::with_plugin(bench.sh, directory.path(), &bench.binary)?.with_full_access();
    let calls = ["ops_bash", "bash"]
        .map(|name| json!({"name": name, "arguments": {"command": "true", "description": "Nothing"}}));
    let mut replies = dsh.call_tools(&calls.iter().cycle().take(42).cloned().collect::<Vec<_>>())?.into_iter();
    let mut take_next_time = || {
        let reply = replies.next().expect("every call has a reply");
        ensure!(reply.text == "(no output)", "`true` failed: {}", reply.text);
        Ok(reply.elapsed_ms)
    };
    let [quiver, peer] = measure_medians(&["true"], 21, |_| Ok([take_next_time()?, take_next_time()?]))?;
    Ok(Report::compare_with_peer(
        "`true` through DSH",
        &["true"],
        quiver,
        Column { name: "stock bash", ms: peer },
        AtMost(1.0),
    ))
}

fn measure_large_output(bench: &BenchContext) -> Result<Report> {
    const COMMANDS: &[&str] = &["yes | head -c 5000000000", "for n in $(seq 50); do cat log; done"];
    let directory = tempfile::tempdir()?;
    let log: String =
        (0..1_000_000).map(|number| format!("{:-<99}\n", format!("request {number} was served "))).collect();
    bench.sh.write_file(directory.path().join("log"), log)?;
    let engine = Engine::new(&bench.binary, directory.path())?;
    let mut client = engine.start_mcp_client(FULL_ACCESS_FLAGS)?;
    let [quiver, peer] = measure_medians(COMMANDS, 3, |command| {
        let reply = client.call_for_text("ops_bash", json!({"command": command}))?;
        ensure!(reply.text.contains("Of 4.66 GB of output") && reply.text.len() <= 32 << 10, "{}", reply.text);
        let peer = timing::time_command(
            Command::new("bash").args(["-c", &format!("{command} > out")]).current_dir(directory.path()),
        )?;
        bench.sh.remove_path(directory.path().join("out"))?;
        Ok([reply.elapsed_ms, peer.elapsed_ms])
    })?;
    let quiver = Column { name: "quiver", ms: quiver };
    let peer = Column { name: "> file", ms: peer };
    let measurements = [
        Measurement::from_worst_case("A command that prints 5 GB", &quiver, &peer, AtMost(2.0)),
        Measurement::new("Peak memory while a command prints 5 GB", "MB", client.get_peak_memory()? as f64 / 1e6)
            .with_limit(64.0),
    ];
    Ok(Report::new(COMMANDS, [quiver, peer], measurements))
}

/// Verifies that no expected error is truncated away. Every command except npm's prints more than fits in a reply.
fn measure_error_retention(bench: &BenchContext) -> Result<Report> {
    const COMMANDS: &[&str] = &["cargo build --offline", "cargo test --offline --test many", "npm install --offline"];
    let sh = bench.sh;
    let directory = tempfile::tempdir()?;
    let generate_lines = |count: usize, line: fn(usize) -> String| (0..count).map(line).collect::<String>();
    let files = [
        (
            "build/src/lib.rs",
            generate_lines(150, |number| format!("pub fn f{number}() -> u8 {{ missing_{number}() }}\n")),
        ),
        ("test/src/lib.rs", String::new()),
        (
            "test/tests/many.rs",
            generate_lines(3000, |number| {
                format!("#[test] fn t{number}() {{ assert!({number} % 50 != 7, \"broken {number}\") }}\n")
            }),
        ),
        ("install/package.json", r#"{"dependencies": {"no-such-package-anywhere": "1.0.0"}}"#.into()),
    ];
    for (path, text) in files {
        sh.write_file(directory.path().join(path), text)?;
    }
    for name in ["build", "test"] {
        sh.write_file(
            directory.path().join(name).join("Cargo.toml"),
            "[package]\nname = \"sample\"\nedition = \"2024\"\n",
        )?;
    }
    let expected: [Vec<String>; 3] = [
        (0..150).map(|number| format!("cannot find function `missing_{number}`")).collect(),
        (7..3000).step_by(50).map(|number| format!("broken {number}")).collect(),
        vec!["ENOTCACHED".into()],
    ];

    let dsh = Dsh::with_plugin(sh, directory.path(), &bench.binary)?.with_full_access();
    let mut measurements = Vec::new();
    for (command, expected) in COMMANDS.iter().zip(expected) {
        let arguments = json!({"command": command, "workdir": command.split(' ').nth(1), "description": "Fail"});
        // The first run does the compiling, which only one of them would otherwise report.
        let replies =
            dsh.call_tools(&["bash", "ops_bash", "bash"].map(|name| json!({"name": name, "arguments": arguments})))?;
        let quiver_text = &replies[1].text;
        let stock_text = &replies[2].text;
        let missing_errors: Vec<_> = expected.iter().filter(|error| !quiver_text.contains(*error)).collect();
        ensure!(missing_errors.is_empty(), "`{command}` lost {missing_errors:?}:\n{quiver_text}");
        let measure = format!("A failing `{}`, every error kept", command.split(" --").next().unwrap_or_default());
        measurements.push(Measurement::new(&measure, "bytes", quiver_text.len() as f64).with_peer(
            "stock bash",
            stock_text.len() as f64,
            AtMost(1.0),
        ));
    }
    Ok(Report::new(&[], [Column { name: "quiver", ms: Vec::new() }], measurements))
}
