//! Measures the resource usage of the service and the MCP clients at each checkpoint, and detects leaks.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::processes::ProcessMonitor;
use super::{CLIENT_COUNT, faults};
use crate::bench::engine;

/// Each metric's name, and its tolerated growth beyond 10%, which allows for an allocator arena or a pending merge.
const METRICS: [(&str, u64); 9] = [
    ("service memory, KiB", 2048),
    ("service descriptors", 4),
    ("service threads", 4),
    ("service mappings", 32),
    ("largest client's memory, KiB", 2048),
    ("largest client's descriptors", 4),
    ("largest client's threads", 4),
    ("disk, KiB", 512),
    ("files on disk", 10),
];

pub struct ResourceUsage([u64; METRICS.len()]);

impl ResourceUsage {
    pub fn measure(processes: &ProcessMonitor, service_pid: u32, home: &Path) -> Result<ResourceUsage> {
        ensure!(
            processes.find_by_subcommand("service").contains(&service_pid),
            "the service exited, although no fault was injected"
        );
        let client_pids = processes.find_by_subcommand("mcp");
        ensure!(
            client_pids.len() == CLIENT_COUNT / 2,
            "{} MCP servers are running, not {}",
            client_pids.len(),
            CLIENT_COUNT / 2
        );
        let measure_client_max = |metric: &dyn Fn(u32) -> Result<u64>| {
            client_pids.iter().try_fold(0, |max_value, &pid| anyhow::Ok(metric(pid)?.max(max_value)))
        };
        let read_memory_kib = |pid| Ok(engine::read_process_memory(pid, "RssAnon:")? / 1024);
        let count_proc_entries = |pid, directory| Ok(fs::read_dir(format!("/proc/{pid}/{directory}"))?.count() as u64);
        let files = faults::list_files_with_sizes(home);
        Ok(ResourceUsage([
            read_memory_kib(service_pid)?,
            count_proc_entries(service_pid, "fd")?,
            count_proc_entries(service_pid, "task")?,
            fs::read_to_string(format!("/proc/{service_pid}/maps"))?.lines().count() as u64,
            measure_client_max(&read_memory_kib)?,
            measure_client_max(&|pid| count_proc_entries(pid, "fd"))?,
            measure_client_max(&|pid| count_proc_entries(pid, "task"))?,
            files.iter().map(|(_, size)| size).sum::<u64>() / 1024,
            files.len() as u64,
        ]))
    }
}

/// Fails if a metric's minimum in the last quarter of `samples` exceeds its maximum in the second. The first quarter is
/// warm-up.
pub fn verify_no_leak(samples: &[ResourceUsage]) -> Result<()> {
    let quarter = samples.len() / 4;
    let mut growing_metrics = Vec::new();
    println!(
        "{} checkpoints with one service: the second quarter's maximum, the last quarter's minimum and maximum",
        samples.len()
    );
    for (index, (name, tolerance)) in METRICS.into_iter().enumerate() {
        let values: Vec<u64> = samples.iter().map(|sample| sample.0[index]).collect();
        let early = &values[quarter..quarter * 2];
        let late = &values[samples.len() - quarter..];
        let early_max = early.iter().max().context("too few samples")?;
        let late_min = late.iter().min().context("too few samples")?;
        let late_max = late.iter().max().context("too few samples")?;
        println!("  {name:30}{early_max:8}{late_min:8}{late_max:8}");
        if *late_min > early_max + early_max / 10 + tolerance {
            growing_metrics.push(name);
        }
    }
    ensure!(growing_metrics.is_empty(), "these metrics keep growing: {}", growing_metrics.join("; "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leak_check_rejects_steady_growth_and_accepts_oscillation() {
        let samples =
            |metric: fn(u64) -> u64| Vec::from_iter((0..16).map(|index| ResourceUsage([metric(index); METRICS.len()])));
        assert!(verify_no_leak(&samples(|index| 20 + index % 3 * 10)).is_ok());
        assert!(verify_no_leak(&samples(|index| 20 + index * 5)).is_err());
    }
}
