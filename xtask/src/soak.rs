//! `cargo xtask soak`: 16 clients verify every result while files change and faults are injected into the service and
//! its files.
//!
//! A run is a series of rounds. In each, the [`WorkerCoordinator`] runs the clients and writers, and then pauses them
//! for a checkpoint, where whole-tree results must equal a scan's. In the first half, every round injects a [`Fault`].
//! The second half injects none, since only a long-running service can show a leak. The seed determines every choice,
//! but not the timing. Finally, [`changes`] verifies that concurrent replaces lose no data.

mod changes;
mod client;
mod coordinator;
mod faults;
mod oracle;
mod processes;
mod project;
mod usage;
mod users;

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serde_json::json;
use xshell::{Shell, cmd};

use self::client::{Query, QueryStatistics, SearchClient};
use self::coordinator::WorkerCoordinator;
use self::faults::{Fault, SoakHome};
use self::oracle::{ClientOracle, WorktreeOracle};
use self::processes::ProcessMonitor;
use self::project::Project;
use self::usage::ResourceUsage;
use crate::bench::engine::Engine;
use crate::cargo;

const CLIENT_COUNT: usize = 16;
/// This many of the clients cannot reach the service, and read its stored index while it is being rewritten.
const ISOLATED_CLIENT_COUNT: usize = 2;
/// The clients run for this long before a fault, and again after it.
const WORK_INTERVAL: Duration = Duration::from_millis(300);
/// The number of successful changes that follow a 60-second run.
const CHANGES_PER_MINUTE: u64 = 10_000;
const MIN_FAULT_FREE_ROUNDS: usize = 8;

pub fn run(sh: &Shell, seconds: Option<&str>) -> Result<()> {
    let seconds: u16 = seconds.unwrap_or("60").parse().context("SECONDS must be a whole number, at most 65535")?;
    let seed = sh.var("QUIVER_SOAK_SEED").map_or(Ok(1), |seed| seed.parse());
    let seed: u64 = seed.context("QUIVER_SOAK_SEED must be a whole number")?;
    enter_mount_namespace(sh)?;

    // The binary is copied, so that its path identifies the soak test's processes. Other users must be able to execute
    // it.
    let directory = tempfile::tempdir()?;
    let temp_path = directory.path().canonicalize()?;
    let binary = temp_path.join("quiver");
    sh.copy_file(cargo::get_binary_under_test(sh)?, &binary)?;
    for path in [&temp_path, &binary] {
        fs::set_permissions(path, fs::Permissions::from_mode(0o755))?;
    }

    println!("soak: {CLIENT_COUNT} clients for {seconds} s, seed {seed}");
    let coordinator = WorkerCoordinator::new(ProcessMonitor::from_binary(&binary));
    coordinator.run_with_watchdog(|| {
        run_search_soak(
            &coordinator,
            &binary,
            &temp_path.join("project"),
            Duration::from_secs(seconds.into()),
            Rng::with_seed(seed),
        )?;
        let change_count = u64::from(seconds) * CHANGES_PER_MINUTE / 60;
        changes::run(&binary, &temp_path.join("changes"), change_count, &mut Rng::with_seed(seed))?;
        coordinator.run_with_timeout("the second user's checks", || {
            users::verify_user_isolation(&binary, &temp_path.join("users"))
        })?;
        coordinator.processes.verify_none_running()
    })?;
    println!("soak: passed");
    Ok(())
}

/// Re-executes this task in a private mount namespace, if permitted, so that an interrupted run leaves no tmpfs
/// mounted.
fn enter_mount_namespace(sh: &Shell) -> Result<()> {
    const UNSHARED_VARIABLE: &str = "QUIVER_SOAK_UNSHARED";
    if sh.var_os(UNSHARED_VARIABLE).is_some() || cmd!(sh, "unshare --mount true").quiet().ignore_stderr().run().is_err()
    {
        return Ok(());
    }
    let mut command = Command::new("unshare");
    command.arg("--mount").arg(env::current_exe()?).args(env::args_os().skip(1)).env(UNSHARED_VARIABLE, "1");
    Err(command.exec()).context("cannot run unshare")
}

fn run_search_soak(
    coordinator: &WorkerCoordinator,
    binary: &Path,
    root: &Path,
    duration: Duration,
    mut rng: Rng,
) -> Result<()> {
    let project = Project::create(root, &mut rng)?;
    let engine = Engine::new(binary, root)?;
    let home = SoakHome::prepare(engine.home(), root)?;
    let statistics = QueryStatistics::default();
    let isolated_engine = engine.create_isolated()?;
    let isolated_statistics = QueryStatistics::default();
    let context = SoakContext { coordinator, engine: &engine, project: &project, home: &home, statistics: &statistics };

    thread::scope(|scope| {
        for id in 0..CLIENT_COUNT {
            let mut rng = rng.fork();
            let (engine, statistics) = if id < ISOLATED_CLIENT_COUNT {
                (&isolated_engine, &isolated_statistics)
            } else {
                (&engine, &statistics)
            };
            scope.spawn(move || {
                coordinator.run_worker(&format!("client {id}"), || {
                    let start = || SearchClient::start(engine, statistics, id % 2 == 0);
                    let mut client = coordinator.run_with_timeout("an MCP handshake", start)?;
                    let mut client_oracle = ClientOracle::new(root, id, &mut rng)?;
                    coordinator.repeat_step(&format!("client {id}"), || {
                        client_oracle.run_step(&mut client, context.project, &mut rng)
                    })
                });
            });
        }
        let mut churn_rng = rng.fork();
        let mut branch_rng = rng.fork();
        scope.spawn(move || {
            coordinator.run_worker("churn", || {
                coordinator.repeat_step("churn", || context.project.apply_random_change(&mut churn_rng))
            })
        });
        scope.spawn(move || {
            // One thread runs every git command, since a checkout fails on a worktree that is half added.
            let mut worktree_oracle = WorktreeOracle::default();
            let switch = || {
                let mut client = context.create_cli_client();
                oracle::switch_branch(&mut client, context.project, &mut branch_rng)?;
                worktree_oracle.run_step(&client, context.project, &mut branch_rng)
            };
            coordinator.run_worker("branches", || coordinator.repeat_step("branches", switch));
        });
        coordinator.run_worker("the rounds", || context.run_rounds(duration, &mut rng));
        coordinator.finish();
    });
    println!("{statistics}\nwithout a service, {isolated_statistics}");
    coordinator.run_with_timeout("quiver stop", || engine.run_cli(&["stop"]))?;
    coordinator.processes.verify_none_running()?;
    isolated_statistics.verify_index_was_used()
}

#[derive(Clone, Copy)]
struct SoakContext<'a> {
    coordinator: &'a WorkerCoordinator,
    engine: &'a Engine,
    project: &'a Project,
    home: &'a SoakHome,
    statistics: &'a QueryStatistics,
}

impl<'a> SoakContext<'a> {
    fn run_rounds(self, duration: Duration, rng: &mut Rng) -> Result<()> {
        let started_at = Instant::now();
        let mut injected_faults = Vec::new();
        let mut fault_order: Vec<Fault> =
            Fault::ALL.into_iter().filter(|&fault| self.home.supports_fault(fault)).collect();
        // Every fault is injected once before any is repeated, however short the run.
        while injected_faults.len() < fault_order.len() || started_at.elapsed() < duration / 2 {
            if injected_faults.len() % fault_order.len() == 0 {
                rng.shuffle(&mut fault_order);
            }
            let fault = fault_order[injected_faults.len() % fault_order.len()];
            self.run_fault_round(fault, rng)
                .with_context(|| format!("in round {} with fault {fault:?}", injected_faults.len()))?;
            injected_faults.push(fault);
        }
        let format_count =
            |kind: &Fault| format!("{kind:?} {}", injected_faults.iter().filter(|&fault| fault == kind).count());
        println!("faults: {}", fault_order.iter().map(format_count).collect::<Vec<_>>().join(", "));

        let service_pid = self.rebuild_indexes()?;
        let mut samples = Vec::new();
        while samples.len() < MIN_FAULT_FREE_ROUNDS || started_at.elapsed() < duration {
            self.coordinator.run_workers_during(|| self.coordinator.sleep_and_check_failure(WORK_INTERVAL))?;
            self.verify_against_scan()?;
            // Only every second round rebuilds, so that the service's background indexing is also exercised.
            if samples.len() % 2 == 1 {
                self.rebuild_indexes()?;
            }
            samples.push(ResourceUsage::measure(&self.coordinator.processes, service_pid, self.engine.home())?);
        }
        usage::verify_no_leak(&samples)?;
        self.statistics.verify_index_was_used()
    }

    fn run_fault_round(self, fault: Fault, rng: &mut Rng) -> Result<()> {
        // A fault needs a valid index that is in use.
        self.rebuild_indexes()?;
        self.coordinator.run_workers_during(|| {
            self.coordinator.sleep_and_check_failure(WORK_INTERVAL.mul_f64(rng.f64()))?;
            self.home.inject_fault(fault, &self.coordinator.processes, rng)?;
            self.coordinator.sleep_and_check_failure(WORK_INTERVAL)?;
            // This second fault often hits a service that is still starting.
            if rng.u8(..3) == 0 {
                self.home.inject_fault(Fault::Kill, &self.coordinator.processes, rng)?;
            }
            self.coordinator.sleep_and_check_failure(WORK_INTERVAL.mul_f64(rng.f64()))
        })?;
        self.verify_against_scan()?;
        self.home.free_disk_space()
    }

    fn verify_against_scan(self) -> Result<()> {
        self.coordinator.run_with_timeout("a checkpoint", || oracle::compare_with_scan(&mut self.create_cli_client()))
    }

    /// Builds both indexes, and returns the pid of the only running service.
    fn rebuild_indexes(self) -> Result<u32> {
        self.coordinator.run_with_timeout("recovery", || {
            // A service whose directory was deleted takes some time to detect that and exit.
            processes::retry_until_ok(|| {
                self.engine.run_cli(&["index"])?;
                if self.project.worktree.exists() {
                    self.engine.run_cli(&["index", "../worktree"])?;
                }
                self.engine.run_cli(&["index", "--disk"])?;
                let probe = self.create_cli_client().run_query(&Query::grep("is_the_index_in_use"))?;
                ensure!(probe["source"] == json!("index"), "grep does not use the index again: {probe}");
                self.coordinator.processes.get_single_service_pid()
            })
        })
    }

    fn create_cli_client(self) -> SearchClient<'a> {
        SearchClient::new_cli(self.engine, self.statistics)
    }
}
