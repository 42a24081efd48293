//! Hidden files and git directories.

use serde_json::json;

use super::{build_replace_arguments, call_replace, read_escaped};
use crate::repo::{Engine, Repo};

#[test]
fn untracked_hidden_files_are_skipped_and_reported() {
    let repo = Repo::create_committed(&[(".github/ci.yml", "old"), ("a", "old")]);
    for path in [".env", "sub/.aws/credentials", "untracked"] {
        repo.write_file(path, "old=s3cret");
    }
    for multiline in [false, true] {
        let response = repo.assert_index_matches_scan(
            "ops_replace",
            build_replace_arguments(json!({ "dryRun": true, "multiline": multiline })),
        );
        assert_eq!(response.structured_content["total"], 3);
        assert!(response.text.contains("hidden and untracked: .env, sub/.aws/credentials"), "{}", response.text);
    }
    assert_eq!(repo.run_quiver(&["replace", "old", "new"]).exit_code, 0);
    assert_eq!([".github/ci.yml", "untracked"].map(|path| read_escaped(&repo, path)), ["new", "new=s3cret"]);
    for (path, file) in [(".env", ".env"), ("sub/.aws", "sub/.aws/credentials")] {
        assert_eq!(read_escaped(&repo, file), "old=s3cret");
        assert!(call_replace(&repo, json!({ "path": path })).text.contains("+new=s3cret"));
    }
}

#[test]
fn diff_shows_no_line_of_a_hidden_file_that_path_does_not_name() {
    let files = [(".npmrc", "old=s3cret"), (".config/token", "old=s3cret"), ("a", "old=public")];
    for repo in [Repo::create_committed(&files), Repo::create_disk(&files, "")] {
        let mut engine =
            Engine::start(&mut repo.create_quiver_command(&["mcp", "--host", "--structured", "--no-index"]));
        let meta = json!({ "mode": "workspace-write", "root": repo.root });
        let output = repo.run_quiver(&["replace", "-n", "--json", "old", "new"]).stdout;
        assert!(!output.contains("s3cret") && output.contains("public"), "{output}");
        for dry_run in [true, false] {
            let response = engine.call_tool_with_meta(
                "ops_replace",
                build_replace_arguments(json!({ "dryRun": dry_run })),
                meta.clone(),
            );
            assert!(!format!("{response:?}").contains("s3cret"), "{response:?}");
            assert!(response.text.contains("+new=public") && response.text.contains(".npmrc"), "{}", response.text);
        }
        assert_eq!(read_escaped(&repo, ".npmrc"), "new=s3cret");
    }
}

#[test]
fn git_directories_are_protected_under_any_name() {
    let repo = Repo::create_committed(&[("a", "main")]);
    repo.run_git("clone -q --bare . mirror");
    repo.run_git("-C mirror worktree add -q checkout main");
    repo.run_git("init -q -b main --separate-git-dir store sub");
    repo.rename_path(".git", ".bare");
    repo.write_file(".git", "gitdir: ./.bare\n");
    // A linked work tree's git directory, apart from its repository.
    repo.write_file("linked/HEAD", "ref: refs/heads/main\n");
    repo.write_file("linked/commondir", "../mirror\n");
    repo.write_file("docs/HEAD", "main");
    let heads = [".bare", "mirror", "mirror/worktrees/checkout", "store", "linked"].map(|name| format!("{name}/HEAD"));

    let [mut workspace_engine, mut full_engine] = ["workspace-write", "full-access"].map(|mode| {
        Engine::start(&mut repo.create_quiver_command(&["mcp", "--structured", "--no-index", "--mode", mode]))
    });
    for path in heads.iter().map(String::as_str).chain([".git", "sub/.git", "store", "mirror/refs"]) {
        let response = workspace_engine
            .call_tool("ops_replace", build_replace_arguments(json!({ "pattern": "main|gitdir", "path": path })));
        assert!(response.expect_error().contains("takes full access"), "{path}: {}", response.text);
    }
    for engine in [&mut workspace_engine, &mut full_engine] {
        let response = engine.call_tool("ops_replace", build_replace_arguments(json!({ "pattern": "main|gitdir" })));
        let expected = ["a", "docs/HEAD", "mirror/checkout/a"].map(|path| json!({ "path": path, "count": 1 }));
        assert_eq!(response.structured_content["files"], json!(expected), "{}", response.text);
        assert!(response.text.contains("part of a git directory"), "{}", response.text);
        assert!(!engine.call_tool("ops_replace", json!({ "undo": response.structured_content["undo"] })).is_error);
    }
    assert_eq!(repo.run_quiver(&["replace", "main", "trunk", "store"]).exit_code, 1);
    assert_eq!(repo.run_quiver(&["replace", "main", "trunk", "store/HEAD"]).exit_code, 0);
}

#[test]
fn hidden_file_in_a_named_ignored_directory_is_skipped() {
    let repo = Repo::create_committed(&[(".gitignore", "local/\n"), ("local/a", "old"), ("local/.env", "old")]);
    assert!(call_replace(&repo, json!({ "path": "local" })).text.contains("hidden and untracked: local/.env"));
    assert_eq!(["local/a", "local/.env"].map(|path| read_escaped(&repo, path)), ["new", "old"]);
}
