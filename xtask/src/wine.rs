//! `cargo xtask wine`: the tests, built for Windows and run under Wine.

use std::path::{Path, PathBuf};

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::{cache, cargo, programs};

pub const TARGET: &str = "x86_64-pc-windows-gnu";

/// Rust's standard library takes its random numbers from a DLL that Wine 8 lacks.
const RANDOM_DLL_SOURCE: &str = "
#include <windows.h>
#include <ntsecapi.h>
__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *bytes, SIZE_T count) { return RtlGenRandom(bytes, count); }
";

/// Tests that cannot pass under Wine.
const SKIPPED_TESTS: [&str; 8] = [
    // Wine's recursive watch misses events in a new or renamed directory. After a directory is renamed and deleted, it
    // also misses those of the next directory with that inode, so these would disturb concurrent tests.
    "grep_reports_new_path_after_directory_rename",
    "file_in_recreated_directory_is_visible_immediately",
    "index_matches_scan_after_random_changes",
    "index_matches_scan_in_worktrees_that_are_added_edited_and_removed",
    // This one takes minutes under Wine.
    "ten_thousand_overwrites_of_indexed_files_are_each_visible_immediately",
    // Wine's `GetFinalPathNameByHandle` fails beyond 260 characters, and a write needs that to see where links lead.
    "a_path_of_over_260_characters_is_changed",
    // A process starts so slowly under Wine that the index can be complete before the first search arrives.
    "first_search_timeout_is_reported",
    // Wine has no named streams.
    "a_replaced_file_keeps_its_named_streams",
];

/// Wine now and then deadlocks in a process that exits with threads running. Only a run that hangs is repeated.
///
/// A heap at a random address can land on a page that Wine needs, and then the process does not start. Some containers
/// do not let a program turn that off.
const RUNNER_SCRIPT: &str = r#"no_aslr=$(setarch -R echo setarch -R 2>/dev/null); run() { timeout 900 $no_aslr wine "$0" "$@"; }
    run "$@"; status=$?; [ $status = 124 ] || exit $status; wineserver --kill; run "$@""#;

pub fn run(sh: &Shell, arguments: &[&str]) -> Result<()> {
    let compiler = require_compiler(sh)?;
    programs::require_debian_program(sh, "wine", "wine")?;
    // Without these overrides, Wine offers to download Mono and Gecko.
    sh.set_var("WINEDLLOVERRIDES", "mscoree=;mshtml=");
    sh.set_var("WINEDEBUG", "-all");
    sh.set_var("LC_ALL", "C.UTF-8");
    let prefix = cache::ensure_directory("wine", |prefix| initialize_prefix(sh, prefix, &compiler))?;
    sh.set_var("WINEPREFIX", &prefix);

    // Wine cannot delete a read-only file, such as a git object, so the tests cannot clear up after themselves.
    let temp_directory = tempfile::Builder::new().prefix("quiver-wine-").tempdir()?;
    // On Z:, which is Linux's root, the paths that Linux's git writes into a worktree's links lead to the right place.
    let windows_temp_path = format!("Z:{}", temp_directory.path().canonicalize()?.display()).replace('/', r"\");
    cmd!(sh, "wine reg add HKCU\\Environment /f /v TMP /d {windows_temp_path}").quiet().ignore_stdout().run()?;
    let git = prefix.join("drive_c/windows/git.exe");
    let define = format!("-DTEMPORARY={windows_temp_path:?}");
    cmd!(sh, "{compiler} -municode {define} -o {git} -xc -").quiet().stdin(include_str!("wine/git.c")).run()?;
    // Wine looks for a share's files here, and uses no network.
    let server_directory = prefix.join("dosdevices/unc/server");
    sh.remove_path(&server_directory)?;
    sh.create_dir(server_directory.join("share"))?;
    sh.set_var("QUIVER_TEST_SHARE", r"\\server\share");

    programs::require_rust_target(sh, TARGET)?;
    let packages = ["--workspace", "--exclude=xtask"];
    let test = cargo::create_command(sh).args(["test", "--locked", "--tests", "--target", TARGET]).args(packages);
    // Each test's service runs from a copy of the binary, which is mostly symbols.
    let test = test.args(["--config", "profile.dev.package.quiver.strip=true"]);
    let test = test.arg("--config").arg(format!("target.{TARGET}.runner={:?}", ["sh", "-c", RUNNER_SCRIPT]));
    let result = test.args(arguments).arg("--").args(SKIPPED_TESTS.map(|name| format!("--skip={name}"))).run();
    // Ends whatever a failed test left running in this prefix.
    cmd!(sh, "wineserver --kill").quiet().ignore_status().run()?;
    // Wine cannot delete a link to a program that is running.
    for stale_path in sh.read_dir(cargo::get_target_directory(sh)?.join(TARGET).join("tmp")).unwrap_or_default() {
        sh.remove_path(stale_path)?;
    }
    Ok(result?)
}

pub fn require_compiler(sh: &Shell) -> Result<PathBuf> {
    programs::require_debian_program(sh, "x86_64-w64-mingw32-gcc", "gcc-mingw-w64-x86-64-win32")
}

fn initialize_prefix(sh: &Shell, prefix: &Path, compiler: &Path) -> Result<()> {
    let _prefix = sh.push_env("WINEPREFIX", prefix);
    cmd!(sh, "wineboot --init").run()?;
    cmd!(sh, "wineserver --wait").run()?;
    let dll = prefix.join("drive_c/windows/system32/bcryptprimitives.dll");
    if !dll.exists() {
        cmd!(sh, "{compiler} -shared -o {dll} -xc - -ladvapi32").stdin(RANDOM_DLL_SOURCE).run()?;
    }
    Ok(())
}
