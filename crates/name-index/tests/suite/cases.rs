//! Queries on small trees, with exact expected results.

use quiver_name_index::{NameQuery, ParseOptions, SortSpec, parse_query, search_indexes};
use quiver_tree::CrawlThreadPool;

use crate::{build_index, create_parse_options, to_slash_path};

/// Creates `files` and returns the paths below `scope` that match `query`, sorted by name.
fn find_paths_in_scope(scope: &str, files: &[&str], query: &str) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    let root = quiver_os::canonicalize_path(directory.path()).unwrap();
    for file in files.iter().map(|file| root.join(file)) {
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, "").unwrap();
    }
    let query =
        parse_query(query, &ParseOptions { home_directory: Some(root.clone()), ..create_parse_options() }).unwrap();
    let request = NameQuery { query, sort: SortSpec::default(), offset: 0, limit: 100 };
    let hits = search_indexes(
        &[&build_index(&root, &CrawlThreadPool::new(|| ()))],
        Some(&root.join(scope)),
        &request,
        &|| false,
    )
    .unwrap();
    hits.page.iter().map(|hit| to_slash_path(hit.path().strip_prefix(&root).unwrap())).collect()
}

fn find_paths(files: &[&str], query: &str) -> Vec<String> {
    find_paths_in_scope("", files, query)
}

#[test]
fn scope_matches_directory_not_path_prefix() {
    assert_eq!(find_paths_in_scope("repo", &["repo/enable.c", "repo2/enable.c"], "enable"), ["repo/enable.c"]);
}

#[test]
fn diacritics_are_ignored_without_modifier() {
    assert_eq!(find_paths(&["Zdrojový Kod.txt"], "zdrojovy kód"), ["Zdrojový Kod.txt"]);
    assert!(find_paths(&["Zdrojový Kod.txt"], "diacritics:kód").is_empty());
}

#[test]
fn comparison_operator_is_not_group_delimiter() {
    assert_eq!(find_paths(&["octo.m3u", "x.txt"], "octo ext:m3u <size:>1kb|size:<20mb>"), ["octo.m3u"]);
}

#[test]
fn path_wildcards_match_whole_path_and_add_hint() {
    assert_eq!(find_paths(&["wine/iexplore.exe"], "iexplore*exe"), ["wine/iexplore.exe"]);
    assert!(find_paths(&["wine/iexplore.exe"], "path:iexplore*exe").is_empty());
    assert!(parse_query("path:iexplore*exe", &create_parse_options()).unwrap().hints[0].contains("whole path"));
}

#[test]
fn modifier_and_macro_queries_match_only_expected_file() {
    let queries = [
        "file:<!x>",
        "size:!=1 !x",
        "ww:.c",
        "ww:parent:src",
        "ww:ancestor:src",
        "ext:*",
        "doc:size:0",
        "~/src/",
        "amp:",
    ];
    for query in queries {
        assert_eq!(find_paths(&["src/a&b.c", "x"], query), ["src/a&b.c"], "{query}");
    }
}

#[cfg(unix)]
#[test]
fn unknown_function_with_macro_suffix_is_matched_as_text() {
    assert_eq!(find_paths(&["default:1", "defau<1"], "default:1"), ["default:1"]);
}

#[test]
fn extension_is_found_in_block_with_many_extensions() {
    let files = ["1.a", "2.b", "3.c", "4.d", "5.e", "6.f", "7.G", "8.h", "9.hh", "h", "x.h.y", "z.xhtml"];
    for (query, expected) in
        [("*.a", "1.a"), ("*.g", "7.G"), ("*.h", "8.h"), ("*.h.y", "x.h.y"), ("*.xhtml", "z.xhtml")]
    {
        assert_eq!(find_paths(&files, query), [expected], "{query}");
    }
    assert!(find_paths(&files, "*.html").is_empty());
}

#[test]
fn wildcard_segments_match_in_order_without_overlap() {
    let files = ["aba", "abba", "ab-cd-ba", "ab-dc-ba"];
    assert_eq!(find_paths(&files, "ab*ba"), ["ab-cd-ba", "ab-dc-ba", "abba"]);
    assert_eq!(find_paths(&files, "a*c*d*a"), ["ab-cd-ba"]);
    assert_eq!(find_paths(&files, "ab*b*a"), ["ab-cd-ba", "ab-dc-ba", "abba"]);
}

#[test]
fn path_literal_matches_descendants_of_the_entry_it_ends_in() {
    let files = ["my-src/lib/deep/1", "my-src/library", "other/lib/2", "my-src/x/lib/3"];
    assert_eq!(
        find_paths(&files, "-src/lib"),
        ["my-src/lib/deep/1", "my-src/lib/deep", "my-src/lib", "my-src/library"]
    );
    assert_eq!(find_paths(&files, "-src/lib/"), ["my-src/lib/deep/1", "my-src/lib/deep"]);
    assert_eq!(find_paths(&files, "~/other"), ["other/lib/2", "other/lib", "other"]);
    assert!(find_paths(&files, "/src/lib").is_empty());
}
