//! Prepares the directory trees that the benchmarks search. Each is cached.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use crate::{cache, programs};

const KERNEL_PACKAGE: &str = "linux-source-6.1";
const AUTHOR: [&str; 4] = ["-c", "user.name=quiver", "-c", "user.email=quiver@example.invalid"];

/// Returns Debian's Linux 6.1 source, which has about 78,000 files and 1.2 GB.
pub fn prepare_kernel(sh: &Shell) -> Result<PathBuf> {
    cache::ensure_directory("linux", |root| {
        let archive = format!("/usr/src/{KERNEL_PACKAGE}.tar.xz");
        if !sh.path_exists(&archive) {
            programs::install_apt_package(sh, KERNEL_PACKAGE)?;
        }
        cmd!(sh, "tar -xf {archive} -C {root} --strip-components=1").run()?;
        // Debian ends the file with a block that ignores the whole tree.
        let rules = sh.read_file(root.join(".gitignore"))?;
        let (upstream, _) = rules.split_once("#\n# Debian packaging").context("no Debian block in .gitignore")?;
        sh.write_file(root.join(".gitignore"), upstream)?;
        init_and_commit(sh, root)
    })
}

/// Returns a checkout of `kernel` that a benchmark may modify.
pub fn prepare_writable_kernel(sh: &Shell, kernel: &Path) -> Result<PathBuf> {
    let root = cache::ensure_directory("linux-scratch", |root| {
        Ok(cmd!(sh, "git clone --quiet --shared {kernel} {root}").run()?)
    })?;
    cmd!(sh, "git -C {root} checkout --quiet --force main").run()?;
    Ok(root)
}

/// Returns a repository of `file_count` files from `kernel`, evenly spaced in path order.
pub fn prepare_kernel_sample(sh: &Shell, kernel: &Path, file_count: usize) -> Result<PathBuf> {
    cache::ensure_directory(&format!("linux-{file_count}"), |root| {
        let paths = list_searchable_files(sh, kernel)?;
        for path in paths.iter().step_by(paths.len() / file_count).take(file_count) {
            sh.write_file(root.join(path), sh.read_binary_file(kernel.join(path))?)?;
        }
        init_and_commit(sh, root)
    })
}

/// Returns a new clone of `repository` and its linked worktrees, `worktree_count` in all, cached as `name`.
pub fn prepare_worktrees(sh: &Shell, name: &str, repository: &Path, worktree_count: usize) -> Result<Vec<PathBuf>> {
    let list_worktrees =
        |directory: &Path| (0..worktree_count).map(|index| directory.join(format!("worktree{index}"))).collect();
    let directory = cache::ensure_directory(name, |directory| {
        let worktrees: Vec<PathBuf> = list_worktrees(directory);
        let main_worktree = &worktrees[0];
        cmd!(sh, "git clone --quiet --shared {repository} {main_worktree}").run()?;
        for worktree in &worktrees[1..] {
            cmd!(sh, "git -C {main_worktree} worktree add --quiet --detach {worktree}").run()?;
        }
        Ok(())
    })?;
    Ok(list_worktrees(&directory))
}

/// Returns the monorepo of Eclipse Theia, as far as its npm packages hold it: each package's sources under `packages`,
/// and their dependencies in an ignored `node_modules`.
pub fn prepare_javascript_monorepo(sh: &Shell) -> Result<PathBuf> {
    const VERSION: &str = "1.74.1";
    /// This date pins the indirect dependencies.
    const PUBLISHED_BEFORE: &str = "2027-01-01";
    cache::ensure_directory(&format!("theia-{VERSION}"), |root| {
        programs::NODE.require(sh)?;
        let npm = programs::find_executable(sh, "npm")?;
        let packages =
            ["cli", "plugin-ext-vscode", "vsx-registry", "ai-ide"].map(|name| format!("@theia/{name}@{VERSION}"));
        let flags = ["--loglevel=error", "--ignore-scripts", "--legacy-peer-deps", "--no-audit", "--no-fund"];
        cmd!(sh, "{npm} install {flags...} --before={PUBLISHED_BEFORE} --prefix {root} {packages...}").run()?;
        sh.create_dir(root.join("packages"))?;
        for package in sh.read_dir(root.join("node_modules/@theia"))? {
            // A package without sources is a dependency from another repository.
            if package.join("src").exists() {
                let name = package.file_name().context("a package has no name")?;
                fs::rename(&package, root.join("packages").join(name))?;
            }
        }
        sh.write_file(root.join(".gitignore"), "node_modules/\n/packages/*/lib/\n")?;
        init_and_commit(sh, root)
    })
}

/// Returns 500,000 files made by splitting the kernel's into chunks of 50 lines. A file's later chunks are in `part1`,
/// `part2` and so on.
pub fn prepare_split_kernel(sh: &Shell, kernel: &Path) -> Result<PathBuf> {
    const FILE_COUNT: usize = 500_000;
    const MAX_CHUNKS_PER_FILE: usize = 40;
    cache::ensure_directory("linux-pieces", |root| {
        let mut written_count = 0;
        for path in list_searchable_files(sh, kernel)? {
            let text = sh.read_binary_file(kernel.join(&path))?;
            let first_path = root.join(&path);
            let (directory, name) = first_path.parent().zip(first_path.file_name()).context("a file has no name")?;
            let lines: Vec<&[u8]> = text.split_inclusive(|&byte| byte == b'\n').collect();
            for (chunk_index, chunk) in
                lines.chunks(50).take(MAX_CHUNKS_PER_FILE.min(FILE_COUNT - written_count)).enumerate()
            {
                let path = if chunk_index == 0 {
                    first_path.clone()
                } else {
                    directory.join(format!("part{chunk_index}")).join(name)
                };
                sh.write_file(path, chunk.concat())?;
                written_count += 1;
            }
        }
        ensure!(written_count == FILE_COUNT, "the kernel has only {written_count} chunks");
        init_and_commit(sh, root)
    })
}

/// Creates a branch that appends `line` to 10,000 files, or to all if there are fewer, and returns its name.
pub fn prepare_changed_branch(sh: &Shell, root: &Path, line: &str) -> Result<&'static str> {
    const BRANCH: &str = "changed";
    const FILE_COUNT: usize = 10_000;
    let _root = sh.push_dir(root);
    if cmd!(sh, "git branch --list {BRANCH}").read()?.is_empty() {
        let paths = list_searchable_files(sh, root)?;
        for path in paths.iter().step_by(paths.len().max(FILE_COUNT) / FILE_COUNT).take(FILE_COUNT) {
            writeln!(File::options().append(true).open(root.join(path))?, "{line}")?;
        }
        cmd!(sh, "git checkout --quiet -b {BRANCH}").run()?;
        cmd!(sh, "git {AUTHOR...} -c gc.auto=0 commit --quiet --all --no-gpg-sign --no-verify --message=change")
            .run()?;
    }
    cmd!(sh, "git checkout --quiet main").run()?;
    Ok(BRANCH)
}

fn list_searchable_files(sh: &Shell, root: &Path) -> Result<Vec<String>> {
    let listing = cmd!(sh, "git -C {root} ls-files -z").read()?;
    let is_searchable =
        |path: &&str| !path.split('/').any(|name| name.starts_with('.')) && !root.join(path).is_symlink();
    Ok(listing.split_terminator('\0').filter(is_searchable).map(str::to_owned).collect())
}

/// Returns the upstream source of Debian 12's `package`.
pub fn prepare_debian_source(sh: &Shell, package: &str) -> Result<PathBuf> {
    // apt uses separate package lists, so the machine's configuration needs no `deb-src` entry and is not modified.
    let create_apt_command = |state_directory: &Path| {
        let settings = [
            ("Etc::SourceList", "sources.list"),
            ("Etc::SourceParts", "parts"),
            ("State::Lists", "lists"),
            ("Cache", ""),
        ];
        cmd!(sh, "apt-get -qq")
            .args(settings.map(|(key, name)| format!("-oDir::{key}={}", state_directory.join(name).display())))
    };
    let state_directory = cache::ensure_directory("debian-sources", |state_directory| {
        let mirrors =
            cmd!(sh, "apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Codename: bookworm'").read()?;
        let mirror = mirrors.lines().next().context("apt knows no mirror of Debian 12: run `apt-get update`")?;
        let keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
        sh.write_file(
            state_directory.join("sources.list"),
            format!("deb-src [signed-by={keyring}] {mirror} bookworm main\n"),
        )?;
        sh.create_dir(state_directory.join("parts"))?;
        sh.create_dir(state_directory.join("lists/partial"))?;
        Ok(create_apt_command(state_directory).arg("update").run()?)
    })?;
    cache::ensure_directory(&format!("source-{package}"), |root| {
        let downloads = tempfile::tempdir()?;
        let _downloads = sh.push_dir(downloads.path());
        create_apt_command(&state_directory).args(["source", "--download-only", "--only-source", package]).run()?;
        let archive = sh.read_dir(".")?.into_iter().find(|path| {
            path.to_string_lossy().contains(".orig.tar.")
                && path.extension().is_some_and(|extension| extension != "asc")
        });
        let archive = archive.with_context(|| format!("{package} has no upstream archive"))?;
        Ok(cmd!(sh, "tar -xf {archive} -C {root} --strip-components=1").run()?)
    })
}

/// Returns a tree of sparse files with the names, sizes and mtimes of this machine's root filesystem, repeated to reach
/// 830,000 entries.
pub fn prepare_filesystem_replica(sh: &Shell) -> Result<PathBuf> {
    const ENTRY_COUNT: usize = 830_000;
    cache::ensure_directory("machine", |root| {
        let format = r"%y %s %Ts %P\0";
        let listing =
            cmd!(sh, "find / -xdev -mindepth 1 -path {root} -prune -o -printf {format}").ignore_status().output()?;
        let listing = String::from_utf8_lossy(&listing.stdout);
        let copies = (0..).flat_map(|copy| listing.split_terminator('\0').map(move |line| (copy, line)));
        for (copy, line) in copies.take(ENTRY_COUNT) {
            let [kind, size, seconds, path] = line.splitn(4, ' ').collect::<Vec<_>>()[..] else { continue };
            // quiver never lists its own temporary files, which the peers would count.
            if path.contains("/.quiver-") {
                continue;
            }
            let path = root.join(format!("copy{copy}")).join(path);
            if kind == "d" {
                fs::create_dir_all(path)?;
            } else if let Ok(file) = File::create(path) {
                file.set_len(size.parse()?)?;
                file.set_modified(UNIX_EPOCH + Duration::from_secs(seconds.parse().unwrap_or(0)))?;
            }
        }
        Ok(())
    })
}

fn init_and_commit(sh: &Shell, root: &Path) -> Result<()> {
    let _root = sh.push_dir(root);
    // The corpus must not depend on the user's hooks, filters or signing key.
    let _config = sh.push_env("GIT_CONFIG_GLOBAL", root.join(".git/no-global-config"));
    cmd!(sh, "git init --quiet --initial-branch=main").run()?;
    // Otherwise git would repack in the background during the first benchmark.
    cmd!(sh, "git config gc.auto 0").run()?;
    cmd!(sh, "git config maintenance.auto false").run()?;
    // Files counted as big go straight into a pack, so `.git` holds few files, as in a clone. The time for one pack
    // grows with the square of its files.
    let listing = cmd!(sh, "git ls-files -z --others --exclude-standard").read()?;
    for paths in listing.split_inclusive('\0').collect::<Vec<_>>().chunks(20_000) {
        let add = cmd!(sh, "git -c core.compression=1 -c core.bigFileThreshold=1 update-index --add -z --stdin");
        add.stdin(paths.concat()).quiet().run()?;
    }
    cmd!(sh, "git {AUTHOR...} commit --quiet --message=corpus").run()?;
    Ok(())
}
