//! The whole-disk index: when it is built, what it covers, how fresh it is and how it is stored.

use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use serde_json::json;

use super::{NO_PATHS, TOOL, create_indexed_disk, find_paths, find_paths_with_and_without_index, get_relative_paths};
use crate::repo::{Repo, wait_until};

const NO_WATCHES_CONFIG: &str = "maxWatches = 0";

#[test]
fn nothing_is_indexed_before_the_first_search() {
    let repo = Repo::create_disk(&[("a/needle.txt", "text\n")], "timeoutMs = 60000");
    repo.build_index();
    repo.get_match_locations("text");
    assert_eq!(
        get_relative_paths(&repo, &repo.call_tool_without_index(TOOL, json!({ "query": "needle" }))),
        ["a/needle.txt"]
    );
    assert!(repo.get_status()["disk"].is_null() && list_stored_trees(&repo.base_directory).is_empty());
    assert_eq!(find_paths(&repo, "needle"), ["a/needle.txt"]);
    assert_eq!(repo.get_status()["disk"]["roots"], json!([repo.root]));
}

#[test]
fn a_first_search_with_a_path_is_exact_and_starts_the_index() {
    let repo = Repo::create_disk(&[("a/needle", ""), ("b/needle", "")], "");
    let response = repo.call_tool(TOOL, json!({ "query": "needle", "path": "a" }));
    assert_eq!(get_relative_paths(&repo, &response), ["a/needle"]);
    assert!(
        response.structured_content["totalExact"] == true && response.structured_content["notes"].is_null(),
        "{}",
        response.text
    );
    wait_until(|| repo.get_status()["disk"]["state"] == "ready");
}

#[test]
fn first_search_timeout_is_reported() {
    let repo = Repo::create_disk(&[], "timeoutMs = 1");
    for n in 0..4000 {
        repo.write_file(&format!("{}/{n}/needle", n % 50), "");
    }
    let arguments = json!({ "query": "needle", "countOnly": true });
    let walked = repo.call_tool_without_index(TOOL, arguments.clone());
    assert!(
        walked.structured_content["totalExact"] == false && walked.text.contains("ran out of time"),
        "{}",
        walked.text
    );
    let early = repo.call_tool(TOOL, arguments.clone());
    assert!(early.structured_content["totalExact"] == false && early.text.contains('≥'), "{}", early.text);
    assert!(early.text.contains("entries so far"), "{}", early.text);
    repo.build_disk_index();
    assert_eq!(repo.call_tool(TOOL, arguments).text, "Everything \"needle\": 4000 match(es) (count only).");
}

#[cfg(target_os = "linux")]
#[test]
fn watched_index_matches_walk() {
    assert_index_matches_walk("", &["*", "*.rs", "size:>20", "empty:", "a/b", "dupe:", "childcount:>1"], None);
}

/// Without watches, names are guaranteed fresh only under a `path`, and sizes never are.
#[test]
fn unwatched_index_matches_walk_under_a_path() {
    assert_index_matches_walk(NO_WATCHES_CONFIG, &["*", "*.rs", "empty:", "a/b", "childcount:>1"], Some("."));
}

fn assert_index_matches_walk(settings: &str, queries: &[&str], path: Option<&str>) {
    let mut nonempty_count = 0;
    for seed in 0..std::env::var("QUIVER_TEST_SEEDS").map_or(2, |seeds| seeds.parse().unwrap()) {
        let rng = &mut Rng::with_seed(seed);
        let repo = create_indexed_disk(&[], settings);
        for step in 0..150 {
            for _ in 0..rng.usize(1..4) {
                apply_random_change(&repo, rng);
            }
            // A count has no page to check against the disk, so it shows what the index itself holds.
            let sort = rng.choice(["name", "path", "extension"]);
            let arguments =
                json!({ "query": rng.choice(queries), "path": path, "sort": sort, "countOnly": rng.bool() });
            let index = repo.call_tool(TOOL, arguments.clone());
            let walk = repo.call_tool_without_index(TOOL, arguments.clone());
            for key in ["total", "totalExact", "results"] {
                assert_eq!(
                    index.structured_content[key], walk.structured_content[key],
                    "{key}, seed {seed}, step {step}: {arguments}"
                );
            }
            nonempty_count += usize::from(index.structured_content["total"].as_u64().unwrap() > 0);
        }
    }
    assert!(nonempty_count > 75, "only {nonempty_count} searches found anything");
}

/// Applies a random file operation. Many fail on a missing path or the wrong file type, and then change nothing.
fn apply_random_change(repo: &Repo, rng: &mut Rng) {
    let directories = ["", "a/", "a/b/", "a/b/c/", "d/", ".h/"];
    let names = ["x.rs", "Y.txt", ".dot", "a", "b", "c", "d"];
    let mut path = || repo.get_path(&format!("{}{}", rng.choice(directories).unwrap(), rng.choice(names).unwrap()));
    let target = path();
    let source = path();
    _ = fs::create_dir_all(target.parent().unwrap());
    _ = match rng.u8(..12) {
        0 | 1 => fs::remove_file(target),
        2 => fs::remove_dir_all(target),
        3..=5 => fs::rename(source, target),
        6 => fs::create_dir(target),
        #[cfg(unix)]
        7 => std::os::unix::fs::symlink("missing/target", target),
        _ => fs::write(target, "x".repeat(rng.usize(..40))),
    };
}

#[test]
fn workspace_indexed_for_grep_is_exact_without_watches() {
    let repo = Repo::create_committed(&[("src/old.rs", "text\n"), ("src/grown.rs", "")]);
    repo.configure_find(&[&repo.root], NO_WATCHES_CONFIG);
    repo.build_disk_index();
    repo.get_match_locations("text");
    for size in [10, 20, 30] {
        repo.write_file("src/grown.rs", "x".repeat(size));
        assert_eq!(find_paths(&repo, &format!("ext:rs <old|size:={size}>")), ["src/grown.rs", "src/old.rs"]);
    }
    repo.write_file("src/deep/new.rs", "");
    assert_eq!(find_paths(&repo, "ext:rs"), ["src/grown.rs", "src/deep/new.rs", "src/old.rs"]);
}

#[test]
fn page_omits_deleted_files_and_refreshes_stale_sizes() {
    let repo = create_indexed_disk(&[("d/a.c", "1"), ("d/b.c", "22"), ("d/c.c", "333")], NO_WATCHES_CONFIG);
    fs::remove_file(repo.get_path("d/b.c")).unwrap();
    repo.write_file("d/a.c", "55555");
    repo.set_modified("d/a.c", 60);
    let response = repo.call_tool(TOOL, json!({ "query": "*.c", "sort": "size" }));
    assert_eq!(get_relative_paths(&repo, &response), ["d/a.c", "d/c.c"]);
    assert!(
        response.structured_content["total"] == 2 && response.text.contains("[5 B, 1970-01-01T00:01:00]"),
        "{}",
        response.text
    );
    repo.write_file("d/c.c", "");
    assert_eq!(find_paths(&repo, "size:>2"), ["d/a.c"]);
}

#[test]
fn page_is_filled_after_many_indexed_files_are_deleted() {
    let repo = Repo::create_disk(&[("kept/z.c", "")], NO_WATCHES_CONFIG);
    for n in 0..100 {
        repo.write_file(&format!("build/{n}.c"), "");
    }
    repo.build_disk_index();
    fs::remove_dir_all(repo.get_path("build")).unwrap();
    // Over MCP, the root's content index would report the deletion.
    let output = repo.run_quiver(&["find", "*.c", "--limit", "5", "--json"]);
    assert!(output.stdout.contains(r#""total":1,"#) && output.stdout.contains("z.c"), "{output:?}");
}

#[cfg(target_os = "linux")]
#[test]
fn note_reports_staleness_of_unwatched_directories() {
    let repo = create_indexed_disk(&[("d/a.c", "1")], NO_WATCHES_CONFIG);
    let notes = |arguments| repo.call_tool(TOOL, arguments).structured_content["notes"].to_string();
    let names = notes(json!({ "query": "a.c" }));
    assert!(names.contains("files made in the last") && !names.contains("edits"), "{names}");
    assert_eq!(notes(json!({ "query": "a.c", "path": "d" })), "null");
    let sizes = notes(json!({ "query": "size:1", "path": "d" }));
    assert!(sizes.contains("edits made in the last") && !sizes.contains("files made"), "{sizes}");
    assert!(!notes(json!({ "query": "absent" })).contains("made in the last"));
}

#[cfg(target_os = "linux")]
#[test]
fn watch_quota_is_respected_and_new_files_are_found() {
    let repo = Repo::create_disk(&[], "maxWatches = 10");
    for n in 0..100 {
        repo.write_file(&format!("{n}/old"), "");
    }
    repo.build_disk_index();
    for n in 0..100 {
        repo.write_file(&format!("{n}/new-{n}.c"), "");
        assert_eq!(find_paths(&repo, &format!("new-{n}.c")), [format!("{n}/new-{n}.c")]);
    }
    let watches = || repo.get_status()["disk"]["watches"].as_u64().unwrap();
    let before = watches();
    assert!((1..=10).contains(&before), "{before}");

    repo.configure_find(&[&repo.root], "maxWatches = 10\nexclude = ['*.o']");
    repo.build_disk_index();
    assert_eq!(watches(), before, "the index for the new settings gets the old one's watches");
}

fn list_stored_trees(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let trees =
        |path: PathBuf| if path.extension() == Some("tree".as_ref()) { vec![path] } else { list_stored_trees(&path) };
    paths.flat_map(trees).collect()
}

/// Stops the service, and returns the stored index.
fn stop_service_and_get_tree_path(repo: &Repo) -> PathBuf {
    assert_eq!(repo.run_quiver(&["stop"]).exit_code, 0);
    list_stored_trees(&repo.base_directory).remove(0)
}

#[test]
fn stored_index_is_used_and_updated_after_restart() {
    // No first build of this many directories ends within the timeout.
    let repo = Repo::create_disk(&[("d/kept.c", ""), ("d/gone.c", ""), ("e/grown.h", "")], "timeoutMs = 1");
    for n in 0..2000 {
        repo.write_file(&format!("{}/{n}/filler", n % 50), "");
    }
    repo.build_disk_index();
    stop_service_and_get_tree_path(&repo);
    fs::remove_file(repo.get_path("d/gone.c")).unwrap();
    repo.write_file("e/new.h", "");
    repo.write_file("e/grown.h", "12345");
    let response = repo.run_quiver(&["find", "--json", "*.c"]).parse_json();
    assert!(response["total"] == 1 && !response["notes"].to_string().contains("so far"), "{response}");
    assert_eq!(find_paths(&repo, "new.h"), ["e/new.h"]);
    repo.build_disk_index();
    assert_eq!(find_paths(&repo, "size:5"), ["e/grown.h"]);
}

#[test]
fn corrupt_stored_index_is_rebuilt() {
    let repo = create_indexed_disk(&[("directory/needle.c", "")], "");
    let corruptions: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.clear(),
        |bytes| bytes.truncate(bytes.len() / 2),
        |bytes| {
            for byte in bytes.iter_mut().skip(40).step_by(7) {
                *byte ^= 0xff;
            }
        },
    ];
    for corrupt in corruptions {
        let file = stop_service_and_get_tree_path(&repo);
        let mut bytes = fs::read(&file).unwrap();
        corrupt(&mut bytes);
        fs::write(&file, &bytes).unwrap();
        assert_eq!(repo.run_quiver(&["find", "-c", "needle.c"]).stdout, "1\n");
        wait_until(|| fs::read(&file).is_ok_and(|rebuilt| rebuilt != bytes));
    }
}

#[test]
fn failed_save_is_retried() {
    let repo = create_indexed_disk(&[("a", ""), ("../quiver/index", "not a directory")], "");
    fs::remove_file(repo.base_directory.join("quiver/index")).unwrap();
    wait_until(|| !list_stored_trees(&repo.base_directory).is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn total_is_not_exact_if_unwatched_directories_were_not_rechecked() {
    let repo = create_indexed_disk(&[("d/a.c", "")], NO_WATCHES_CONFIG);
    repo.write_file("d/b.c", "");
    let response = repo.run_quiver(&["find", "--json", "--count", "*.c"]).parse_json();
    assert!(response["total"] == 2 || response["totalExact"] == false, "{response}");
}

#[test]
fn exclusions_apply_from_the_next_search_and_a_path_overrides_them() {
    let files = ["a/hit.c", "a/cache/hit.c", "b/hit.key", "private/hit.c", ".snapshots/1/hit.c"];
    let repo = create_indexed_disk(&files.map(|path| (path, "")), "");
    let all = ["a/hit.c", "a/cache/hit.c", "private/hit.c", "b/hit.key"];
    assert_eq!(find_paths(&repo, "hit"), all);
    assert_eq!(
        find_paths_with_and_without_index(&repo, json!({ "query": "hit", "path": ".snapshots" })),
        [".snapshots/1/hit.c"]
    );

    repo.configure_find(&[&repo.root], &format!("exclude = {}", json!(["cache", "*.key", repo.get_path("private")])));
    assert_eq!(find_paths(&repo, "hit"), ["a/hit.c"]);
    repo.write_file("b/cache/hit.c", "");
    assert_eq!(find_paths(&repo, "hit"), ["a/hit.c"]);
    assert_eq!(repo.run_quiver(&["find", "-c", "--no-index", "hit"]).stdout, "1\n");
    assert_eq!(
        get_relative_paths(&repo, &repo.call_tool(TOOL, json!({ "query": "hit", "path": "private" }))),
        ["private/hit.c"]
    );
    assert!(repo.run_quiver(&["find", "hit.key"]).stderr.contains("exclude"));

    repo.configure_find(&[&repo.get_path("b")], "");
    assert_eq!(find_paths(&repo, "hit"), ["b/cache/hit.c", "b/hit.key"]);
    assert_eq!(
        get_relative_paths(&repo, &repo.call_tool(TOOL, json!({ "query": "hit", "path": "private" }))),
        ["private/hit.c"]
    );
}

#[test]
fn path_above_the_roots_is_searched_completely() {
    let repo = Repo::create_disk(&[("in/hit", ""), ("out/hit", "")], "");
    repo.configure_find(&[&repo.get_path("in")], "");
    repo.build_disk_index();
    assert_eq!(find_paths_with_and_without_index(&repo, json!({ "query": "hit", "path": "." })), ["in/hit", "out/hit"]);
}

#[test]
fn missing_root_is_reported_until_it_exists() {
    let repo = Repo::create_disk(&[("disk/one.c", ""), ("away/two.c", "")], "");
    repo.configure_find(&[&repo.get_path("disk"), &repo.get_path("stick")], "");
    repo.build_disk_index();
    let response = repo.assert_index_matches_scan(TOOL, json!({ "query": "*.c" }));
    assert_eq!(get_relative_paths(&repo, &response), ["disk/one.c"]);
    assert!(
        response.text.contains("Missing or not responding") && response.text.contains("stick"),
        "{}",
        response.text
    );

    repo.rename_path("away", "stick");
    assert_eq!(find_paths(&repo, "two.c"), ["stick/two.c"]);
}

#[test]
fn removed_root_is_reported() {
    let repo = Repo::create_disk(&[("stick/two.c", "")], "");
    repo.configure_find(&[&repo.get_path("stick")], "");
    repo.build_disk_index();
    repo.rename_path("stick", "away");
    let response = repo.call_tool(TOOL, json!({ "query": "two.c" }));
    assert_eq!(get_relative_paths(&repo, &response), NO_PATHS);
    assert!(response.text.contains("Missing or not responding"), "{}", response.text);
}
