//! A glob, path or alias with two meanings is refused.

use serde_json::{Value, json};

use super::{build_replace_arguments, read_escaped};
use crate::repo::Repo;

const FILES: [&str; 13] = [
    "a.c",
    "a.c,b.c",
    "app/[id]/page.tsx",
    "app/[user-id]/page.tsx",
    "app/i/page.tsx",
    "b.c",
    "build/out.txt",
    "lib/x.js",
    "src/build",
    "src/src/y.js",
    "src/x.js",
    "src/x.ts",
    "x.h",
];

fn create_repo() -> Repo {
    Repo::create_indexed(&FILES.map(|path| (path, "old")))
}

fn add_dry_run(mut overrides: Value) -> Value {
    overrides["dryRun"] = true.into();
    build_replace_arguments(overrides)
}

#[test]
fn ambiguous_glob_is_refused_with_its_interpretations() {
    let repo = create_repo();
    for (overrides, expected) in [
        (json!({ "include": "app/[id]/*.tsx" }), ["app/i/page.tsx", r"app/\[id\]/*.tsx"]),
        (json!({ "exclude": "app/[id]" }), ["app/i/page.tsx", r"app/\[id\]"]),
        (json!({ "path": "app/*", "include": "*.c" }), ["`path`", "`include`"]),
        (json!({ "include": "a.c,b.c" }), ["`a.c` and `b.c`", "such as a.c,b.c"]),
        (json!({ "include": "build" }), ["build/out.txt", "src/build"]),
        (json!({ "path": "src", "include": "src/*.js" }), ["src/x.js", "src/src/y.js"]),
        (json!({ "include": "!*.c,*.h" }), ["negate", "list"]),
        (json!({ "exclude": "!*.c" }), ["negates", "`include`"]),
        (json!({ "path": "*.c,*.js" }), ["list", "`include`"]),
        (
            json!({ "path": "src", "include": repo.get_path("lib/*.js").to_str().unwrap().replace('\\', "/") }),
            ["absolute", "`path`"],
        ),
    ] {
        let response = repo.assert_index_and_scan_fail("ops_replace", add_dry_run(overrides.clone()));
        assert!(
            response.is_error && expected.iter().all(|text| response.text.contains(text)),
            "{overrides}: {}",
            response.text
        );
    }
    assert_eq!(repo.run_quiver(&["replace", "-g", "app/[id]/*.tsx", "old", "new"]).exit_code, 2);
}

#[test]
fn glob_with_one_matching_interpretation_selects_its_files() {
    let repo = create_repo();
    let absolute_glob = repo.get_path("src/*.js").to_str().unwrap().replace('\\', "/");
    let cases: &[(Value, &[&str])] = &[
        (json!({ "include": r"app/\[id\]/*.tsx" }), &["app/[id]/page.tsx"]),
        (json!({ "include": "app/[user-id]/*.tsx" }), &["app/[user-id]/page.tsx"]),
        (json!({ "include": r"a.c\,b.c" }), &["a.c,b.c"]),
        (json!({ "include": "*.h, *.ts" }), &["src/x.ts", "x.h"]),
        (json!({ "include": "*.[h]" }), &["x.h"]),
        (json!({ "include": r"lib\*.js" }), &["lib/x.js"]),
        (json!({ "include": "lib" }), &["lib/x.js"]),
        (json!({ "include": "./lib/" }), &["lib/x.js"]),
        (json!({ "path": "lib", "include": "lib" }), &["lib/x.js"]),
        (json!({ "path": "lib", "include": "lib/*.js" }), &["lib/x.js"]),
        (json!({ "path": "src", "include": absolute_glob }), &["src/x.js"]),
        (json!({ "path": "src", "include": ["*.js", "!y.js"] }), &["src/x.js"]),
        (json!({ "path": "src", "exclude": "*.{ts,tsx},*.js" }), &["src/build"]),
        (json!({ "path": "src", "exclude": "build x.js y.js" }), &["src/x.ts"]),
    ];
    for (overrides, expected) in cases {
        let response = repo.assert_index_matches_scan("ops_replace", add_dry_run(overrides.clone()));
        let expected: Vec<Value> = expected.iter().map(|path| json!({ "path": path, "count": 1 })).collect();
        assert_eq!(response.structured_content["files"], json!(expected), "{overrides}: {}", response.text);
    }
}

#[test]
fn ambiguous_path_is_refused() {
    let repo = Repo::new(&[("a b", "old"), ("a/ b", "old")]);
    assert_eq!(repo.run_quiver(&["replace", "old", "new", ""]).exit_code, 2);
    if cfg!(unix) {
        let response = repo.call_tool("ops_replace", add_dry_run(json!({ "path": r"a\ b" })));
        assert!(response.expect_error().contains("`a b` or `a/ b`"), "{}", response.text);
        let with_backslashes = repo.root.to_str().unwrap().replace('/', r"\");
        assert_eq!(repo.run_quiver(&["replace", "old", "new", &with_backslashes]).exit_code, 2);
    }
    assert_eq!(read_escaped(&repo, "a b"), "old");
    assert_eq!(repo.call_tool("ops_replace", add_dry_run(json!({ "path": "'a'" }))).structured_content["total"], 1);
}

#[test]
fn aliases_that_contradict_are_refused() {
    let repo = Repo::new(&[("a", "old old OLD")]);
    for overrides in [
        json!({ "case_sensitive": true, "ignoreCase": true }),
        json!({ "case_sensitive": false, "match_case": true }),
        json!({ "is_regex": false, "literal": false }),
        json!({ "regex": "other", "literal": true }),
        json!({ "replace_all": "first" }),
        json!({ "replace_all": false, "maxReplacements": 5 }),
        json!({ "pattern": null, "old_string": "old", "maxReplacements": "" }),
        json!({ "pattern": null, "old_str": "OLD", "old_string": "old old", "replace_all": true }),
        json!({ "pattern": null, "find": "OLD", "search": "old" }),
    ] {
        assert!(repo.call_tool("ops_replace", build_replace_arguments(overrides.clone())).is_error, "{overrides}");
        assert_eq!(read_escaped(&repo, "a"), "old old OLD");
    }
}

#[test]
fn named_file_is_changed_if_the_globs_select_it() {
    let repo = create_repo();
    for (name, glob, is_selected) in [
        ("include", "*.js", true),
        ("include", "src/**/*.{js,ts}", true),
        ("exclude", "node_modules", true),
        ("exclude", "*.min.js", true),
        ("include", "*.ts", false),
        ("exclude", "y.js", false),
        ("exclude", "src/**", false),
        ("exclude", "./y.js", false),
    ] {
        let response =
            repo.call_tool_without_index("ops_replace", add_dry_run(json!({ "path": "src/src/y.js", name: glob })));
        if is_selected {
            assert_eq!(response.structured_content["total"], 1, "{glob}: {}", response.text);
        } else {
            assert!(response.expect_error().contains(&format!("`{name}`")), "{glob}: {}", response.text);
        }
    }
}
