//! Pasted code is not run as a regex.

use serde_json::json;

use super::{call_replace, read_escaped};
use crate::repo::Repo;

#[test]
fn empty_alternative_is_refused() {
    let repo = Repo::new(&[("a", "if (a || b) go();")]);
    for pattern in ["a || b", "a ||", "|| b", "a |", "(a || b)", "if (a || b) go", "(?i)|a", "(?x)a | | b", "a|()"] {
        for literal in [None, Some(false)] {
            let response = call_replace(&repo, json!({ "pattern": pattern, "literal": literal }));
            assert!(
                response.expect_error().contains("empty alternative") && response.text.contains("literal"),
                "{}",
                response.text
            );
        }
        assert_eq!(repo.run_quiver(&["replace", pattern, "x"]).exit_code, 2, "{pattern}");
    }
    assert_eq!(read_escaped(&repo, "a"), "if (a || b) go();");
    call_replace(&repo, json!({ "pattern": "a || b", "literal": true }));
    assert_eq!(read_escaped(&repo, "a"), "if (new) go();");
}

#[test]
fn deliberate_empty_matches_are_replaced() {
    let repo = Repo::new(&[]);
    for (pattern, expected) in
        [("^", "#ab b"), ("$", "ab b#"), ("^|$", "#ab b#"), ("(a|)b", "# #"), ("^(|x)", "#ab b"), ("[||b]", "a# #")]
    {
        repo.write_file("a", "ab b");
        call_replace(&repo, json!({ "pattern": pattern, "replacement": "#" }));
        assert_eq!(read_escaped(&repo, "a"), expected, "{pattern}");
    }
}

#[test]
fn grep_reports_that_an_empty_alternative_matches_every_line() {
    let repo = Repo::create_indexed(&[("a", "a || b\nc\n")]);
    assert!(repo.assert_index_matches_scan("grep", json!({ "pattern": "a || b" })).text.contains("matches every line"));
    assert!(repo.run_quiver(&["grep", "a || b"]).stderr.contains("matches every line"));
    for arguments in [json!({ "pattern": "a || b", "literal": true }), json!({ "pattern": "(a|) " })] {
        assert!(!repo.assert_index_matches_scan("grep", arguments).text.contains("empty alternative"));
    }
}

#[test]
fn pasted_code_that_matches_other_text_is_refused_with_both_counts() {
    for (pattern, other_text, regex_count) in [
        ("methods |= extra", "methods = 1; methods = 2", "4 matches"),
        ("import java.util.*;", "import java.util.List;", "2 matches"),
        ("items[0]", "items0", "1 match"),
        ("1.2.3", "10203", "2 matches"),
        ("READ|WRITE", "READ", "3 matches"),
        (r#"cat log|grep "\bx""#, "cat log", "2 matches"),
        (r#"flags | parse("\d")"#, "flags = 0", "2 matches"),
    ] {
        let repo = Repo::create_indexed(&[("a", pattern), ("b", other_text)]);
        let response = repo.assert_index_and_scan_fail(
            "ops_replace",
            super::build_replace_arguments(json!({ "pattern": pattern, "maxReplacements": 1 })),
        );
        assert!(
            response.expect_error().contains("occurs 1 time") && response.text.contains(regex_count),
            "{}",
            response.text
        );
        assert_eq!(read_escaped(&repo, "b"), other_text);
    }
}

#[test]
fn literal_disambiguates_a_pattern_in_the_tool_and_the_cli() {
    for (literal, flag, expected) in [(true, "-F", "new, a"), (false, "--regex", "new|new, new")] {
        let repo = Repo::new(&[("tool", "a|b, a"), ("cli", "a|b, a")]);
        call_replace(&repo, json!({ "pattern": "a|b", "path": "tool", "literal": literal }));
        assert_eq!(repo.run_quiver(&["replace", "a|b", "new", "cli"]).exit_code, 2);
        assert_eq!(repo.run_quiver(&["replace", flag, "a|b", "new", "cli"]).exit_code, 0);
        assert_eq!([read_escaped(&repo, "tool"), read_escaped(&repo, "cli")], [expected; 2]);
    }
}

#[test]
fn regex_rename_succeeds_when_a_script_contains_the_regex() {
    for (pattern, replacement) in [
        (r"\bold_name\b", "new_name"),
        (r"old_(\w+)", "new_$1"),
        ("old_(name|id)", "new_$1"),
        ("^old_name", "new_name"),
        ("old_[a-z]+", "new_name"),
        (r"old_name\(\)", "new_name()"),
    ] {
        let repo = Repo::new(&[("a", "old_name()"), ("check.sh", &format!("rg '{pattern}'"))]);
        call_replace(&repo, json!({ "pattern": pattern, "replacement": replacement }));
        assert_eq!(read_escaped(&repo, "a"), "new_name()", "{pattern}");
    }
}

#[test]
fn pattern_that_matches_only_its_own_text_or_nothing_is_not_refused() {
    let repo = Repo::new(&[("a", "self.old, a + b")]);
    call_replace(&repo, json!({ "pattern": "SELF.old", "ignoreCase": true }));
    assert_eq!(read_escaped(&repo, "a"), "new, a + b");
    let response = call_replace(&repo, json!({ "pattern": "a + b" }));
    assert!(!response.is_error && response.text.contains("occurs 1 time as plain text"), "{}", response.text);
}

#[test]
fn pasted_closure_is_refused_even_if_it_does_not_occur() {
    const TEXT: &str = "v.map(|x| x + 1); v.map(f);";
    let repo = Repo::new(&[("a", TEXT)]);
    for pattern in ["v.map(|x| x+1)", r#"v.map(|x, y| find("\d"))"#] {
        let response = call_replace(&repo, json!({ "pattern": pattern }));
        assert!(response.expect_error().contains("literal"), "{}", response.text);
        assert_eq!(read_escaped(&repo, "a"), TEXT);
    }
    assert_eq!(
        call_replace(&repo, json!({ "pattern": "v.map(|x| x+1)", "literal": false })).structured_content["total"],
        2
    );
}
