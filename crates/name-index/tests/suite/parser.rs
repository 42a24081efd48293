//! Tests of the parser's values, errors and limits.

use std::ops::Range;

use quiver_name_index::{QueryNode, parse_query};

use crate::create_parse_options;

fn parse_range(text: &str) -> Range<i64> {
    match parse_query(text, &create_parse_options()).expect(text).root_node {
        QueryNode::Numeric(_, Some(range)) => range,
        node => panic!("{text} is {node:?}"),
    }
}

#[track_caller]
fn assert_syntax_error(text: &str, column: usize, message: &str) {
    let error = parse_query(text, &create_parse_options()).expect_err(text);
    assert!(error.column == column && error.message.contains(message), "{text}: {error}");
}

#[test]
fn date_expands_to_period_in_local_time() {
    // The expected times are in UTC. An empty bound is unbounded.
    let cases = [
        ("2026", "2026-01-01T05:00", "2027-01-01T05:00"),
        ("2026-03 202603 3/2026 2026/03 march MAR thismonth", "2026-03-01T05:00", "2026-04-01T04:00"),
        ("2026-03-08 20260308 2026/03/08 sunday sun", "2026-03-08T05:00", "2026-03-09T04:00"),
        ("2025-11-02", "2025-11-02T04:00", "2025-11-03T05:00"),
        ("2025-11-02T01", "2025-11-02T05:00", "2025-11-02T07:00"),
        ("2026-03-08T02", "2026-03-08T07:00", "2026-03-08T07:00"),
        ("2026-03-01T09:30 20260301T0930", "2026-03-01T14:30", "2026-03-01T14:31"),
        ("2026-03-01T09:30:05.250", "2026-03-01T14:30:05", "2026-03-01T14:30:06"),
        ("25/3/2026 3/25/2026", "2026-03-25T04:00", "2026-03-26T04:00"),
        ("today =today tuesday", "2026-03-10T04:00", "2026-03-11T04:00"),
        ("yesterday", "2026-03-09T04:00", "2026-03-10T04:00"),
        ("tomorrow", "2026-03-11T04:00", "2026-03-12T04:00"),
        ("wed", "2026-03-04T05:00", "2026-03-05T05:00"),
        ("april", "2025-04-01T04:00", "2025-05-01T04:00"),
        ("thisweek currentweek", "2026-03-09T04:00", "2026-03-16T04:00"),
        ("lastweek prevweek", "2026-03-02T05:00", "2026-03-09T04:00"),
        ("nextyear", "2027-01-01T05:00", "2028-01-01T05:00"),
        ("pastweek last7days =last7days", "2026-03-03T17:00", "2026-03-10T16:00:01"),
        ("last72hours", "2026-03-07T16:00", "2026-03-10T16:00:01"),
        ("next2hours coming120mins", "2026-03-10T16:00", "2026-03-10T18:00:01"),
        (">last7days", "2026-03-03T17:00:01", ""),
        (">2026-03 >=2026-04 2026-04..", "2026-04-01T04:00", ""),
        ("<2026-03 <=2026-02", "", "2026-03-01T05:00"),
        ("2025-2026 2026..2025 2025-01-2026-12 2025-01-01-2026-12-31", "2025-01-01T05:00", "2027-01-01T05:00"),
    ];
    let to_timestamp = |time: &str, unbounded| match time {
        "" => unbounded,
        time => format!("{time}Z").parse::<jiff::Timestamp>().unwrap().as_second(),
    };
    for (values, start, end) in cases {
        for value in values.split(' ') {
            assert_eq!(
                parse_range(&format!("dm:{value}")),
                to_timestamp(start, i64::MIN)..to_timestamp(end, i64::MAX),
                "{value}"
            );
        }
    }
}

#[test]
fn size_range_follows_written_precision_except_in_comparison() {
    const MB: i64 = 1 << 20;
    let cases = [
        ("512 512b", 512..513),
        ("1mb 1MB 1m 1mib", MB..2 * MB),
        ("1.5kb", 1536..1638),
        ("=1mb", MB..MB + 1),
        (">1mb", MB + 1..i64::MAX),
        (">=1tb", MB * MB..i64::MAX),
        ("<1gb", i64::MIN..1024 * MB),
        ("1mb..2mb 1mb-2mb 2mb..1mb", MB..2 * MB + 1),
        ("empty 0", 0..1),
        ("tiny", 1..10_241),
        ("small", 10_241..102_401),
        ("medium", 102_401..MB + 1),
        ("large", MB + 1..16 * MB + 1),
        ("huge", 16 * MB + 1..128 * MB + 1),
        ("gigantic >huge", 128 * MB + 1..i64::MAX),
    ];
    for (values, expected) in cases {
        for value in values.split(' ') {
            assert_eq!(parse_range(&format!("size:{value}")), expected, "{value}");
        }
    }
}

#[test]
fn error_column_counts_characters() {
    assert_syntax_error("文件 <a b", 4, "never closed");
    assert_syntax_error("a b> c", 4, "closes no group");
    assert_syntax_error("a||b", 3, "term is missing");
    assert_syntax_error("a |", 3, "term is missing");
    assert_syntax_error("a size:", 7, "needs a value");
    assert_syntax_error("size:>big", 7, "Give a size");
    assert_syntax_error("dm:2026-02-30", 4, "Give a date");
    assert_syntax_error("dm:1/3/2026", 4, "Either number");
    assert_syntax_error("len:-1", 5, "whole number");
    assert_syntax_error("count:x", 7, "whole number");
    assert_syntax_error("attrib:Z", 8, "letters");
    assert_syntax_error("ext:<a b>", 5, "takes a list");
    assert_syntax_error("regex:(a|b)", 7, "in quotes");
    assert_syntax_error("a\0b", 2, "NUL");
}

#[test]
fn unsupported_function_error_suggests_alternative() {
    assert_syntax_error("a content:x", 3, "grep");
    assert_syntax_error("case:Content:x", 6, "grep");
    assert_syntax_error("doc:content:x", 5, "grep");
    assert_syntax_error("!artist:x", 2, "ffprobe");
    assert_syntax_error("width:>100", 1, "pic:");
    assert_syntax_error("runcount:1", 1, "real Everything");
}

#[test]
fn limits_are_exact() {
    let nested = |depth| format!("{}a{}", "<".repeat(depth), ">".repeat(depth));
    for text in ["文".repeat(4096), nested(32), "a ".repeat(1000)] {
        parse_query(&text, &create_parse_options()).unwrap();
    }
    assert_syntax_error(&"文".repeat(4097), 4097, "4096 characters");
    assert_syntax_error(&nested(33), 33, "32 deep");
    assert_syntax_error(&"dupe:".repeat(800), 166, "32 deep");
    assert_syntax_error(&"a ".repeat(1001), 2001, "1000 terms");
}
