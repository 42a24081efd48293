//! `everything_search` and `quiver find`: arguments, values and text. A temporary directory stands for the disk.

mod index;

use std::path::{MAIN_SEPARATOR, Path};

use serde_json::{Value, json};

use crate::repo::{Repo, ToolResponse};

const TOOL: &str = "everything_search";
const NO_PATHS: [&str; 0] = [];

fn create_indexed_disk(files: &[(&str, &str)], settings: &str) -> Repo {
    let repo = Repo::create_disk(files, settings);
    repo.build_disk_index();
    repo
}

/// Creates an indexed disk with a directory and three files whose order differs for every sort key.
fn create_sample_disk() -> Repo {
    let files = [("b/Qq_one.txt", "1"), ("a/qq_two.md", "333"), ("qq_dir/qqthree.rs", "22")];
    let repo = Repo::create_disk(&files, "");
    for ((path, _), days) in files.iter().zip([2, 1, 3]) {
        repo.set_modified(path, days * 86_400);
    }
    repo.build_disk_index();
    repo
}

/// Returns the paths in `response`, relative to the root and with forward slashes.
#[track_caller]
fn get_relative_paths(repo: &Repo, response: &ToolResponse) -> Vec<String> {
    let rows = response.structured_content["results"].as_array().unwrap_or_else(|| panic!("{}", response.text));
    let relative = |row: &Value| {
        let path = Path::new(row["path"].as_str().unwrap()).strip_prefix(&repo.root).unwrap();
        path.to_str().unwrap().replace(MAIN_SEPARATOR, "/")
    };
    rows.iter().map(relative).collect()
}

#[track_caller]
fn find_paths(repo: &Repo, query: &str) -> Vec<String> {
    get_relative_paths(repo, &repo.call_tool(TOOL, json!({ "query": query })))
}

/// Asserts that the index and a walk give the same result, and returns its paths.
#[track_caller]
fn find_paths_with_and_without_index(repo: &Repo, arguments: Value) -> Vec<String> {
    get_relative_paths(repo, &repo.assert_index_matches_scan(TOOL, arguments))
}

fn get_display_path(repo: &Repo, path: &str) -> String {
    repo.root.join(path.replace('/', std::path::MAIN_SEPARATOR_STR)).display().to_string()
}

#[test]
fn structured_result_and_text_have_the_expected_format() {
    let repo = create_sample_disk();
    let one = get_display_path(&repo, "b/Qq_one.txt");
    let response =
        repo.assert_index_matches_scan(TOOL, json!({ "query": " qq file: ", "maxResults": 1, "exactTotal": false }));
    let results = json!([{ "path": one, "size": 1, "dateModified": "1970-01-03T00:00:00" }]);
    let value = json!({
        "query": "qq file:", "total": 3, "totalExact": true, "truncated": true, "channel": "index", "results": results
    });
    assert_eq!(response.structured_content, value);
    let header = "Everything \"qq file:\": 1 of 3 result(s) [for more, refine the query or set offset=1]:";
    assert_eq!(response.text, format!("{header}\n{one}  [1 B, 1970-01-03T00:00:00]"));

    let directory =
        &repo.assert_index_matches_scan(TOOL, json!({ "query": "qq_dir" })).structured_content["results"][0];
    assert!(directory["size"].is_null() && directory["dateModified"].is_string(), "{directory}");
    let created = repo.assert_index_matches_scan(TOOL, json!({ "query": "qq_one", "dateCreated": true }));
    let has_creation_time = repo.get_path("b/Qq_one.txt").metadata().unwrap().created().is_ok();
    assert_eq!(created.structured_content["results"][0]["dateCreated"].is_string(), has_creation_time);
    assert_eq!(created.text.contains(", created "), has_creation_time);

    let count = repo.assert_index_matches_scan(TOOL, json!({ "query": "qq", "countOnly": true }));
    assert_eq!(count.text, "Everything \"qq\": 4 match(es) (count only).");
    assert_eq!(
        json!([
            count.structured_content["countOnly"],
            count.structured_content["truncated"],
            count.structured_content["results"]
        ]),
        json!([true, false, []])
    );
    let no_matches = repo.assert_index_matches_scan(TOOL, json!({ "query": "absent" })).text;
    assert!(
        no_matches.starts_with("Everything \"absent\": no matches.\n  note: Not searched: anything outside"),
        "{no_matches}"
    );
}

#[test]
fn options_narrow_the_query() {
    let repo = create_sample_disk();
    let [directory, one, two, three] = ["qq_dir", "b/Qq_one.txt", "a/qq_two.md", "qq_dir/qqthree.rs"];
    for (arguments, expected) in [
        (json!({ "query": "qq" }), &[directory, one, two, three][..]),
        (json!({ "query": "qq", "path": "", "sort": null, "offset": "" }), &[directory, one, two, three]),
        (json!({ "query": "Qq", "matchCase": true }), &[one]),
        (json!({ "query": "qq", "wholeWord": true }), &[directory, one, two]),
        (json!({ "query": "qq", "filesOnly": true }), &[one, two, three]),
        (json!({ "query": "qq", "foldersOnly": true }), &[directory]),
        (json!({ "query": "qq", "foldersOnly": true, "filesOnly": true }), &[directory]),
        (json!({ "query": r"qq_dir.qq|two\.md$", "regex": true }), &[two, three]),
        (json!({ "query": "qq", "path": "qq_dir" }), &[three]),
        (json!({ "query": "qq", "path": repo.get_path("a") }), &[two]),
        (json!({ "query": "qq", "offset": 1, "maxResults": 2 }), &[one, two]),
    ] {
        assert_eq!(find_paths_with_and_without_index(&repo, arguments.clone()), expected, "{arguments}");
    }
}

#[test]
fn every_sort_key_supports_ascending_and_descending_order() {
    let repo = create_sample_disk();
    let sorted = |sort: &str| find_paths_with_and_without_index(&repo, json!({ "query": "qq file:", "sort": sort }));
    let [one, two, three] = ["b/Qq_one.txt", "a/qq_two.md", "qq_dir/qqthree.rs"];
    for (key, default, mut expected) in [
        ("name", "ascending", [one, two, three]),
        ("path", "ascending", [two, one, three]),
        ("extension", "ascending", [two, three, one]),
        ("size", "descending", [one, three, two]),
        ("date-modified", "descending", [two, one, three]),
    ] {
        assert_eq!(sorted(&format!("{key}-ascending")), expected, "{key}");
        expected.reverse();
        assert_eq!(sorted(&format!("{key}-descending")), expected, "{key}");
        assert_eq!(sorted(key), sorted(&format!("{key}-{default}")), "{key}");
    }
    for (path, seconds) in [(three, 10), (one, 20), (two, 30)] {
        let times =
            std::fs::FileTimes::new().set_accessed(std::time::UNIX_EPOCH + std::time::Duration::from_secs(seconds));
        std::fs::File::options().write(true).open(repo.get_path(path)).unwrap().set_times(times).unwrap();
    }
    assert_eq!(sorted("date-accessed"), [two, one, three]);
    assert_eq!(sorted("date-created").len(), 3);
}

#[test]
fn page_size_is_clamped_to_the_maximum() {
    let repo = Repo::create_disk(&[], "[search]\nreplyMaxBytes = 1000000");
    for index in 0..1100 {
        repo.write_file(&format!("{index:04}.c"), "");
    }
    repo.build_disk_index();
    let page = |limit: Value, offset: i64| {
        find_paths_with_and_without_index(&repo, json!({ "query": "*.c", "maxResults": limit, "offset": offset }))
    };
    let limits = [json!(null), json!(2.9), json!(5000), json!(1e30)];
    assert_eq!(limits.map(|limit| page(limit, 0).len()), [100, 2, 1000, 1000]);
    assert_eq!(page(json!(5), 1099), ["1099.c"]);
    assert_eq!(page(json!(5), i64::MAX), NO_PATHS);
    assert_eq!(repo.run_quiver(&["find", "*.c"]).stdout.lines().count(), 1100);

    repo.configure_find(&[&repo.root], "maxResults = 700\n[search]\nreplyMaxBytes = 3000");
    let response = crate::repo::Engine::start(&mut repo.create_quiver_command(&["mcp"]))
        .call_tool(TOOL, json!({ "query": "*.c" }));
    let rows = response.text.lines().count() - 1;
    assert!(
        (2800..=3000).contains(&response.text.len()) && rows > 5 && response.text.contains(&format!("offset={rows}]")),
        "{}",
        response.text
    );
}

#[test]
fn invalid_input_error_names_the_cause() {
    let repo = create_sample_disk();
    for (arguments, cause) in [
        (json!({}), "query"),
        (json!({ "query": "  " }), "use *"),
        (json!({ "query": "  ab size:>many" }), "column"),
        (json!({ "query": "content:needle" }), "grep"),
        (json!({ "query": "(", "regex": true }), "unclosed"),
        (json!({ "query": "<".repeat(100) + "a" }), "32"),
        (json!({ "query": "a".repeat(5000) }), "4096"),
        (json!({ "query": "a", "path": "absent" }), "absent"),
        (json!({ "query": "a", "path": "a/qq_two.md" }), "is a file"),
        (json!({ "query": "a", "sort": "run-count-descending" }), "real Everything"),
        (json!({ "query": "a", "sort": "siez" }), "`size`"),
    ] {
        let response = repo.assert_index_and_scan_fail(TOOL, arguments);
        assert!(response.expect_error().contains(cause), "no {cause} in: {}", response.text);
    }
    for (roots, settings, key) in
        [(Path::new("relative"), "", "find.roots"), (&repo.root, "exclude = ['a[']", "find.exclude")]
    {
        repo.configure_find(&[roots], settings);
        let output = repo.run_quiver(&["find", "a"]);
        assert!(output.exit_code == 2 && output.stderr.contains(key), "{output:?}");
    }
}

#[test]
fn path_prefix_diacritic_and_wildcard_queries_match_correctly() {
    let files = ["repo/enable.c", "repo2/enable.c", "Zdrojový Kod.txt", "octo.m3u", "x.txt", "wine/iexplore.exe"];
    let repo = create_indexed_disk(&files.map(|path| (path, "")), "");
    assert_eq!(
        find_paths_with_and_without_index(&repo, json!({ "query": "enable", "path": "repo" })),
        ["repo/enable.c"]
    );
    assert_eq!(find_paths(&repo, "zdrojovy kód"), ["Zdrojový Kod.txt"]);
    assert_eq!(find_paths(&repo, "diacritics:kód"), NO_PATHS);
    assert_eq!(find_paths(&repo, "octo ext:m3u <size:>1kb|size:<20mb>"), ["octo.m3u"]);
    assert_eq!(find_paths(&repo, "iexplore*exe"), ["wine/iexplore.exe"]);
    let response = repo.assert_index_matches_scan(TOOL, json!({ "query": "path:iexplore*exe" }));
    assert!(response.structured_content["total"] == 0 && response.text.contains("whole path"), "{}", response.text);
}

#[cfg(target_os = "linux")]
#[test]
fn newlines_in_names_are_escaped_and_symlinks_are_not_followed() {
    use std::os::unix::ffi::OsStrExt;

    let repo = Repo::create_disk(&[("real/odd\nname", "")], "");
    std::fs::write(repo.root.join(std::ffi::OsStr::from_bytes(b"odd\xff")), "").unwrap();
    std::os::unix::fs::symlink(&repo.root, repo.get_path("odd_loop")).unwrap();
    repo.build_disk_index();
    let response = repo.assert_index_matches_scan(TOOL, json!({ "query": "odd", "filesOnly": true }));
    assert_eq!(get_relative_paths(&repo, &response), ["real/odd\nname", "odd_loop", r"odd\xFF"]);
    assert_eq!(response.text.lines().count(), 4);
    assert!(repo.create_quiver_command(&["find", "-0", "odd"]).output().unwrap().stdout.ends_with(b"/odd\xff\0"));
}

#[test]
fn find_command_honours_flags_and_sets_exit_code() {
    let repo = create_sample_disk();
    let [directory, one, two, three] =
        ["qq_dir", "b/Qq_one.txt", "a/qq_two.md", "qq_dir/qqthree.rs"].map(|path| get_display_path(&repo, path));
    for (arguments, expected) in [
        ("qq ext:md", format!("{two}\n")),
        ("qq -n 1 --offset 1 --sort size --files-only", format!("{three}\n")),
        ("qq --folders-only", format!("{directory}\n")),
        ("qq --path a --no-index", format!("{two}\n")),
        ("-s Qq", format!("{one}\n")),
        ("-r qq_dir.qq", format!("{three}\n")),
        ("-w -c qq", "3\n".into()),
        ("-0 qq_ file:", format!("{one}\0{two}\0")),
        ("-l qq_two", format!("{two}  [3 B, 1970-01-02T00:00:00]\n")),
    ] {
        let output = repo.run_quiver(&Vec::from_iter(["find"].into_iter().chain(arguments.split(' '))));
        assert_eq!((output.exit_code, output.stdout, &*output.stderr), (0, expected, ""), "{arguments}");
    }
    let value = repo.call_tool(TOOL, json!({ "query": "qq", "dateCreated": true })).structured_content;
    assert_eq!(repo.run_quiver(&["find", "--json", "--date-created", "qq"]).parse_json(), value);

    let no_matches = repo.run_quiver(&["find", "absent"]);
    assert!(
        no_matches.exit_code == 1 && no_matches.stdout.is_empty() && no_matches.stderr.contains("Not searched"),
        "{no_matches:?}"
    );
    let count = repo.run_quiver(&["find", "-c", "absent"]);
    assert_eq!((count.exit_code, &*count.stdout), (1, "0\n"));
    for arguments in [&["find"][..], &["find", "size:>many"], &["find", "qq", "--path", "absent"]] {
        let output = repo.run_quiver(arguments);
        assert!(output.exit_code == 2 && output.stdout.is_empty() && !output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn dupe_under_path_compares_with_every_root_before_the_index_exists() {
    let repo = Repo::create_disk(&[("a/same.txt", ""), ("a/unique.txt", ""), ("b/same.txt", "")], "");
    let response = repo.call_tool_without_index(TOOL, json!({ "query": "dupe:", "path": "a" }));
    assert!(response.structured_content["total"] == 1 && response.text.contains("same.txt"), "{}", response.text);
}
