use std::fs::File;
use std::io::{Read, Write};

use bstr::ByteSlice;

use super::errors::Collector;
use super::read_from_offset;
use crate::render_output;

fn collect_errors(output: &[u8], mut get_chunk_len: impl FnMut() -> usize) -> String {
    let mut collector = Collector::default();
    let mut offset = 0;
    while offset < output.len() {
        let end = output.len().min(offset + get_chunk_len());
        collector.scan(&output[offset..end], offset as u64);
        offset = end;
    }
    collector.error_lines().describe_gap(0..offset as u64).to_str_lossy().into_owned()
}

#[test]
fn every_kind_of_error_is_collected_once_for_any_chunking() {
    let errors = [
        "error[E0308]: mismatched types\n --> a.rs:1:1",
        "error[E0308]: mismatched types\n --> b.rs:2:2",
        "fatal: bad object",
        "PANIC in worker",
        "Failed to connect",
        "not ok 3 - sums",
        "Traceback (most recent call last):",
        "npm ERR! code E404",
        "Caused by: timeout",
        "E   assert 1 == 2",
        "java.io.IOException",
        "a.o: undefined reference to `f'",
        "Segmentation fault",
        "x: command not found",
        "x: Permission denied",
        "编译失败",
    ];
    let filler = "1\n2\n3\n4\n0 errors so far\n";
    let output =
        errors.map(|error| format!("{filler}{error}\n")).concat().repeat(2) + "\x1b[31mE: red\x1b[0m\n" + filler;
    for seed in 0..100 {
        let mut random = fastrand::Rng::with_seed(seed);
        let text = collect_errors(output.as_bytes(), || random.usize(1..2 + 4 * seed as usize));
        for error in errors.into_iter().chain(["\nE: red\n"]) {
            assert_eq!(text.matches(error).count(), 1, "seed {seed}: {error} in {text}");
        }
        assert!(!text.contains("0 errors"), "{text}");
    }
}

#[test]
fn error_flood_is_bounded_and_keeps_other_errors() {
    let flood: String = (0..30_000).map(|number| format!("{number} ERROR retrying\n")).collect();
    let long_line = format!("{0} error: in a long line {0}", "x".repeat(100_000));
    let text = collect_errors(format!("{flood}fatal: disk full\n{long_line}\n\n").as_bytes(), || 4096);
    assert!(text.len() < 300 << 10 && text.contains("some were not kept"));
    assert!(text.contains("\nfatal: disk full\n") && text.contains("x error: in a long line x"));
}

#[test]
fn polls_concatenate_to_the_whole_output_for_any_split() {
    let pieces =
        ["word ", "é", "€", "中文", "🦀", "\0", "\x1b[1;31m", "\x1b]0;títle\x07", "\x1b]8;;x\x1b\\", "\n", "\r\n"];
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("output.log");
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        // The numbers keep lines distinct, because a run of identical lines is counted within one poll only.
        let output: String = (0..40).map(|number| format!("{number}{}", random.choice(pieces).unwrap())).collect();
        let mut file = File::create(&path).unwrap();
        let mut unwritten = output.as_bytes();
        let mut position = 0;
        let mut actual = String::new();
        while !unwritten.is_empty() {
            file.write_all(unwritten.split_off(..random.usize(1..=unwritten.len().min(9))).unwrap()).unwrap();
            let (mut reader, end) = read_from_offset(&path, position, !unwritten.is_empty()).unwrap();
            let mut bytes = Vec::new();
            reader.read_to_end(&mut bytes).unwrap();
            position = end;
            actual += &render_output(&bytes[..], usize::MAX).unwrap().text;
            // A rendering omits its final newline.
            if bytes.ends_with(b"\n") {
                actual.push('\n');
            }
        }
        let expected = render_output(output.as_bytes(), usize::MAX).unwrap().text;
        assert_eq!(actual.strip_suffix('\n').unwrap_or(&actual), expected, "seed {seed}");
    }
}
