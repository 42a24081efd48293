use std::{fs, time::SystemTime};

use super::Repo;
use crate::{StatusCode, find_work_tree_root};

#[test]
fn status_code_displays_trimmed() {
    assert_eq!([b" M", b"A ", b"MM"].map(|code| StatusCode(*code).to_string()), ["M", "A", "MM"]);
}

#[test]
fn reports_staged_and_unstaged_changes() {
    let repo = Repo::create_committed(&[("both", "1"), ("clean", "2"), ("d/edited", "3"), ("old", "4"), ("out", "5")]);
    for path in ["both", "new"] {
        repo.write_file(path, path);
    }
    repo.run_git("add -A");
    repo.run_git("mv old renamed");
    repo.run_git("rm --cached out");
    for path in ["both", "d/edited", "intended", "untracked"] {
        repo.write_file(path, "6");
    }
    repo.run_git("add -N intended");
    repo.touch_file("clean");
    repo.assert_status(&["MM both", " M d/edited", " A intended", "A  new", "?? out", "R  renamed", "?? untracked"]);
}

#[test]
fn repositories_are_shared_across_threads() {
    let repo = Repo::create_committed(&[(".gitattributes", "* text\n"), ("d/a", "1"), ("e/b", "2")]);
    for path in ["d/a", "e/f/new"] {
        repo.write_file(path, "3");
    }
    let repositories = std::sync::Arc::new(repo.create_repositories());
    let threads = [(); 8].map(|()| {
        let repo = repo.clone();
        let repositories = repositories.clone();
        std::thread::spawn(move || repo.get_quiver_status(&repositories))
    });
    for thread in threads {
        assert_eq!(thread.join().unwrap(), [" M d/a", "?? e/f/new"]);
    }
}

#[test]
fn rename_with_small_edit_is_detected() {
    let text: String = (0..20).map(|line| format!("line {line}\n")).collect();
    let repo = Repo::create_committed(&[("old", &text), ("other", "one\ntwo\n")]);
    repo.run_git("rm old other");
    repo.write_file("new", text + "more\n");
    repo.write_file("unlike", "one\nthree\nfour\n");
    repo.run_git("add -A");
    repo.assert_status(&["R  new", "A  unlike"]);
    repo.run_git("config status.renames false");
    repo.assert_status(&["A  new", "A  unlike"]);
}

#[test]
fn racily_clean_edit_is_detected() {
    let repo = Repo::create_committed(&[]);
    let instant = SystemTime::now();
    repo.run_git("config core.trustCtime false");
    repo.write_file("a", "1");
    repo.set_mtime("a", instant);
    repo.run_git("add a");
    repo.write_file("a", "2");
    repo.set_mtime("a", instant);
    repo.set_mtime(".git/index", instant);
    repo.assert_status(&["AM a"]);
}

#[test]
fn reports_conflict_status_codes() {
    let repo = Repo::create_committed(&[("both", "base"), ("ours", "a"), ("theirs", "b")]);
    repo.run_git("checkout -b side");
    repo.run_git("rm ours");
    repo.commit_files(&[("both", "side"), ("theirs", "side b"), ("new", "side new")]);
    repo.run_git("checkout main");
    repo.run_git("rm theirs");
    repo.commit_files(&[("both", "main"), ("ours", "main a"), ("new", "main new")]);
    repo.try_run_git("merge side");
    repo.assert_status(&["UU both", "AA new", "UD ours", "DU theirs"]);
}

#[test]
fn touched_crlf_checkout_is_clean() {
    // Lines of three bytes put a CR at the end of one read and its LF at the start of the next.
    let repo = Repo::create_committed(&[("big", &"x\n".repeat(100_000)), ("edited", "a\n")]);
    repo.run_git("config core.autocrlf true");
    for path in ["big", "edited"] {
        fs::remove_file(repo.root.join(path)).unwrap();
    }
    repo.run_git("checkout .");
    assert_eq!(fs::read(repo.root.join("edited")).unwrap(), b"a\r\n");
    repo.write_file("edited", "b\r\n");
    for path in ["big", "edited"] {
        repo.touch_file(path);
    }
    repo.assert_status(&[" M edited"]);
    repo.write_file(".git/info/attributes", "big binary\n");
    repo.assert_status(&[" M big", " M edited"]);
}

#[test]
fn user_config_and_includes_apply() {
    let repo = Repo::create_committed(&[]);
    for path in ["a.one", "a.two"] {
        repo.write_file(path, "");
    }
    repo.write_file("../.config/git/ignore", "*.one\n");
    repo.assert_status(&["?? a.two"]);
    repo.run_git("config --global includeIf.gitdir:top/.path included");
    repo.write_file("../included", "[core]\nexcludesFile = ~/ignore\n");
    repo.write_file("../ignore", "\u{feff}*.two\r\n");
    repo.assert_status(&["?? a.one"]);
}

#[test]
fn core_ignore_case_is_respected() {
    let repo = Repo::create_committed(&[("Read/Me", "1"), (".gitignore", "*.log\n")]);
    repo.run_git("config core.ignoreCase true");
    fs::rename(repo.root.join("Read"), repo.root.join("read")).unwrap();
    repo.write_file("A.LOG", "");
    repo.assert_status(&[]);
}

#[test]
fn reports_status_in_sparse_checkouts() {
    for index in ["--sparse-index", "--no-sparse-index"] {
        let repo =
            Repo::create_committed(&[("in/a", "1"), ("out/deep/same", "2"), ("out/edited", "3"), ("out/staged", "4")]);
        repo.commit_files(&[("out/staged", "5")]);
        repo.run_git(&format!("sparse-checkout set --cone {index} in"));
        repo.run_git("reset --soft HEAD~");
        for (path, text) in
            [("in/a", "6"), ("out/deep/same", "2"), ("out/edited", "7"), ("out/new", ""), ("out/staged", "5")]
        {
            repo.write_file(path, text);
        }
        repo.assert_status(&[" M in/a", " M out/edited", "?? out/new", "M  out/staged"]);
    }
}

#[test]
fn each_file_belongs_to_the_nearest_repository() {
    let repo = Repo::create_committed(&[("a", "1")]);
    repo.run_git("clone . ../library");
    repo.run_git("-c protocol.file.allow=always submodule add ../library module");
    repo.commit_files(&[]);
    repo.run_git("worktree add linked");
    repo.run_git("clone . nested");
    for directory in ["linked", "module", "nested"] {
        let inner = repo.with_root(&format!("top/{directory}"));
        inner.write_file("a", "22");
        inner.run_git("add a");
        inner.assert_status(&["M  a"]);
        assert_eq!(find_work_tree_root(&inner.root.join("below")), Some(inner.root.as_path()));
    }
    repo.write_file("nested/module/not-checked-out", "");
    repo.with_root("top/nested").assert_status(&["M  a"]);
    assert_eq!(repo.get_quiver_status(&repo.create_repositories()), ["M  linked/a", "M  module/a", "M  nested/a"]);
}

#[test]
fn reports_status_in_reftable_repositories() {
    for hash in ["sha1", "sha256"] {
        let repo = Repo::create_uninitialized();
        if !repo.try_run_git(&format!("init --ref-format=reftable --object-format={hash}")).status.success() {
            return eprintln!("skipped: reftable needs git 2.45");
        }
        repo.run_git("config reftable.blockSize 256");
        repo.write_file("a", "1");
        repo.run_git("add a");
        repo.assert_status(&["A  a"]);
        let mut repositories = repo.create_repositories();
        repo.commit_files(&[]);
        repo.commit_files(&[("a", "22")]);
        for branch in 0..20 {
            repo.run_git(&format!("branch b{branch}"));
        }
        repo.run_git("pack-refs");
        repo.run_git("worktree add ../linked");
        assert!(repo.get_quiver_status(&repositories).is_empty());
        repo.run_git("reset --soft HEAD~");
        assert!(repositories.refresh());
        assert_eq!(repo.get_quiver_status(&repositories), ["M  a"]);
        repo.with_root("linked").assert_status(&[]);
        repo.run_git("update-ref -d refs/heads/main");
        repo.assert_status(&["A  a"]);
    }
}

#[test]
fn refresh_reports_a_change_once() {
    let repo = Repo::create_uninitialized();
    repo.write_file("a", "1");
    let mut repositories = repo.create_repositories();
    repositories.preload(&repo.root);
    let mut assert_refreshed_status = |expected: &[&str]| {
        assert!(repositories.refresh());
        assert_eq!(repo.get_quiver_status(&repositories), expected);
        assert!(!repositories.refresh());
    };
    repo.run_git("init");
    assert_refreshed_status(&["?? a"]);
    repo.write_file(".git/info/exclude", "a\n");
    assert_refreshed_status(&[]);
    repo.run_git("add -f a");
    assert_refreshed_status(&["A  a"]);
    repo.commit_files(&[]);
    assert_refreshed_status(&[]);
    repo.run_git("update-ref -d refs/heads/main");
    assert_refreshed_status(&["A  a"]);
    fs::rename(repo.root.join(".git"), repo.home.join("gone")).unwrap();
    assert_refreshed_status(&[]);
}

#[test]
fn empty_git_directory_is_not_a_repository_until_it_is_initialized() {
    let repo = Repo::create_committed(&[("sub/a", "1")]);
    repo.write_file("sub/a", "22");
    fs::create_dir(repo.root.join("sub/.git")).unwrap();
    assert_eq!(find_work_tree_root(&repo.root.join("sub")), Some(&*repo.root));
    let mut repositories = repo.create_repositories();
    assert_eq!(repo.get_quiver_status(&repositories), [" M sub/a"]);
    repo.run_git("init sub");
    assert!(repositories.refresh());
    assert_eq!(repo.get_quiver_status(&repositories), ["?? sub/a"]);
}

#[test]
fn replaced_head_commit_is_compared_unless_replace_refs_are_disabled() {
    let repo = Repo::create_committed(&[("a", "1")]);
    repo.commit_files(&[("a", "22")]);
    let mut repositories = repo.create_repositories();
    assert!(repo.get_quiver_status(&repositories).is_empty());
    repo.run_git("replace HEAD HEAD~");
    assert!(repositories.refresh());
    repo.assert_status(&["M  a"]);
    repo.run_git("config core.useReplaceRefs false");
    repo.assert_status(&[]);
}

#[test]
fn untracked_files_have_no_status_if_git_hides_them() {
    let repo = Repo::create_committed(&[("removed", "1")]);
    repo.run_git("rm --cached removed");
    repo.write_file("new", "");
    repo.run_git("config status.showUntrackedFiles no");
    assert_eq!(repo.run_git("status --porcelain"), "D  removed\n");
    assert_eq!(repo.get_quiver_status(&repo.create_repositories()), ["D  removed"]);
}

#[test]
fn refs_are_read_from_the_directory_that_ref_storage_names() {
    let repo = Repo::create_committed(&[("a", "1")]);
    repo.run_git("config extensions.refStorage files://../../store");
    fs::create_dir(repo.home.join("store")).unwrap();
    for name in ["HEAD", "refs"] {
        fs::rename(repo.root.join(".git").join(name), repo.home.join("store").join(name)).unwrap();
    }
    repo.write_file(".git/HEAD", "ref: refs/heads/.invalid\n");
    repo.write_file("a", "22");
    assert_eq!(repo.get_quiver_status(&repo.create_repositories()), [" M a"]);
}

#[test]
fn corrupt_repository_reports_no_status_until_repaired() {
    let repo = Repo::create_committed(&[("a", "1")]);
    repo.write_file("a", "22");
    for path in [".git/index", ".git/HEAD", ".git/config", ".git/refs/heads/main"] {
        let original = fs::read(repo.root.join(path)).unwrap();
        repo.write_file(path, "[damaged");
        let mut repositories = repo.create_repositories();
        assert!(repo.get_quiver_status(&repositories).is_empty(), "{path}");
        repo.write_file(path, original);
        assert!(repositories.refresh(), "{path}");
        assert_eq!(repo.get_quiver_status(&repositories), [" M a"]);
    }
}

#[test]
fn corrupt_index_does_not_panic() {
    let repo = Repo::create_committed(&[("a", "1"), ("d/b", "2"), ("d/e/c", "3")]);
    repo.write_file("d/b", "22");
    repo.run_git("add -A");
    let original = fs::read(repo.root.join(".git/index")).unwrap();
    let has_status = |index: &[u8]| {
        repo.write_file(".git/index", index);
        repo.create_repositories().get_status(&repo.root.join("d/b")).is_some()
    };
    assert!(has_status(&original));
    assert!(!has_status(&[]));
    for offset in 0..original.len() {
        let mut corrupted = original.clone();
        corrupted[offset] ^= 0xff;
        has_status(&corrupted);
        has_status(&original[..offset]);
    }
}

#[test]
fn an_lfs_file_is_compared_with_its_pointer() {
    let pointer = "version https://git-lfs.github.com/spec/v1\n\
                   oid sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad\nsize 3\n";
    let repo = Repo::create_committed(&[
        (".gitattributes", "*.bin filter=lfs -text\n"),
        ("a.bin", pointer),
        ("b.bin", pointer),
    ]);
    // A fresh index has no sizes, so the content decides.
    fs::remove_file(repo.root.join(".git/index")).unwrap();
    repo.run_git("read-tree HEAD");
    repo.write_file("a.bin", "abc");
    repo.write_file("b.bin", "abd");
    assert_eq!(repo.get_quiver_status(&repo.create_repositories()), [" M b.bin"]);
}

#[cfg(unix)]
mod unix {
    use std::{
        fs::{self, Permissions},
        os::unix::fs::{PermissionsExt, symlink},
        process::Command,
    };

    use super::Repo;

    fn make_executable(repo: &Repo, path: &str) {
        fs::set_permissions(repo.root.join(path), Permissions::from_mode(0o755)).unwrap();
    }

    #[test]
    fn reports_mode_and_type_changes() {
        let repo = Repo::create_committed(&[("script", "1")]);
        for path in ["link", "staged"] {
            symlink("script", repo.root.join(path)).unwrap();
        }
        repo.commit_files(&[]);
        for path in ["link", "staged"] {
            fs::remove_file(repo.root.join(path)).unwrap();
            repo.write_file(path, "script");
        }
        repo.run_git("add staged");
        make_executable(&repo, "script");
        repo.assert_status(&[" T link", " M script", "T  staged"]);
        repo.run_git("config core.fileMode false");
        repo.run_git("config core.symlinks false");
        repo.assert_status(&["T  staged"]);
    }

    #[test]
    fn no_program_runs_and_nothing_is_written() {
        let repo = Repo::create_committed(&[(".gitattributes", "* filter=own\n"), ("edited", "1"), ("touched", "2")]);
        let programs = [("core.fsmonitor", "monitor"), ("filter.own.clean", "clean"), ("core.hooksPath", "")];
        for name in ["monitor", "clean", "post-index-change"] {
            let script = format!("#!/bin/sh\n: > '{}/ran-{name}'\n", repo.home.display());
            repo.write_file(
                &format!("../programs/{name}"),
                if name == "clean" { script + "cat\n" } else { script + "exit 1\n" },
            );
            make_executable(&repo, &format!("../programs/{name}"));
        }
        for (key, name) in programs {
            repo.run_git(&format!("config {key} {}/programs/{name}", repo.home.display()));
        }
        repo.write_file("edited", "3");
        for path in ["edited", "touched"] {
            repo.touch_file(path);
        }
        let home_directory = repo.with_root("");
        let snapshot = || -> Vec<_> {
            let describe = |path: String| (repo.home.join(&path).metadata().unwrap().modified().unwrap(), path);
            home_directory.list_files().into_iter().map(describe).collect()
        };
        let before = snapshot();
        assert_eq!(repo.get_quiver_status(&repo.create_repositories()), [" M edited"]);
        assert_eq!(snapshot(), before);

        // Git runs all three programs, which proves that the config above is in effect.
        repo.run_git("status");
        repo.run_git("add -A");
        assert_eq!(home_directory.list_files().iter().filter(|path| path.starts_with("ran-")).count(), 3);
    }

    #[test]
    fn filtered_file_is_compared_by_stat() {
        let repo = Repo::create_committed(&[(".gitattributes", "*.txt filter=own\n")]);
        repo.run_git("config filter.own.clean sort");
        repo.commit_files(&[("a.txt", "b\na\n"), ("b.txt", "b\na\n")]);
        repo.set_mtime(".git/index", repo.root.join("a.txt").metadata().unwrap().modified().unwrap());
        repo.write_file("b.txt", "c\na\n");
        repo.touch_file("b.txt");
        repo.assert_status(&[" M b.txt"]);
    }

    #[test]
    fn fifo_at_git_file_path_is_not_opened() {
        let rules = [".gitignore", ".gitattributes", ".git/info/exclude", ".git/config"];
        for path in rules.into_iter().chain([".git/index", ".git/HEAD", ".git/packed-refs"]) {
            let repo = Repo::create_committed(&[("a", "1")]);
            repo.touch_file("a");
            repo.write_file("new", "");
            let _ = fs::remove_file(repo.root.join(path));
            assert!(Command::new("mkfifo").arg(repo.root.join(path)).status().unwrap().success());
            assert_eq!(
                repo.get_quiver_status(&repo.create_repositories()).len(),
                usize::from(rules.contains(&path)),
                "{path}"
            );
        }
    }
}
