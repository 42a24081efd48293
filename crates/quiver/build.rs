//! Adds the linker options that shorten the start of a process on Linux with glibc, if this toolchain supports them.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

const LINKER_OPTIONS: [&str; 2] = [
    // This shrinks the relocation table, which the loader reads in full, by over 1 MB. It needs glibc 2.36.
    "-Wl,-z,pack-relative-relocs",
    // This links the unwinder statically, so that the loader does not load libgcc_s.
    "-Wl,--push-state,--whole-archive,-lgcc_eh,--pop-state",
];

/// A program that succeeds only if it loads and can unwind.
const PROBE_SOURCE: &str = "fn main() { assert!(std::panic::catch_unwind(|| panic!()).is_err()); }";

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = env::var("TARGET").unwrap_or_default();
    // The probe says nothing about another machine's libc, which a custom linker may also target.
    let is_native = env::var("HOST").is_ok_and(|host| host == target) && env::var_os("RUSTC_LINKER").is_none();
    if !is_native || !target.contains("-linux-gnu") {
        return;
    }
    for option in LINKER_OPTIONS {
        if run_probe(option) == Some(true) {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
}

/// Returns whether a program links with `option` without a warning and then runs, or `None` after an I/O error.
fn run_probe(option: &str) -> Option<bool> {
    let executable = PathBuf::from(env::var_os("OUT_DIR")?).join("probe");
    let source = executable.with_extension("rs");
    fs::write(&source, PROBE_SOURCE).ok()?;
    let rustflags = env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default();
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.args(rustflags.split_terminator('\x1f')).arg(&source).arg("-o").arg(&executable);
    rustc.arg("-Clink-arg=-Wl,--fatal-warnings").arg(format!("-Clink-arg={option}"));
    Some(rustc.output().ok()?.status.success() && Command::new(&executable).output().ok()?.status.success())
}
