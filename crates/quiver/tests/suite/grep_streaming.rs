//! `quiver grep` writes its output as it is produced, and in the same order and encoding as a buffered search.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use crate::repo::Repo;

const LINE_TIMEOUT: Duration = Duration::from_secs(30);
/// This many of [`create_long_line`] exceed the size up to which a file is classified before any of it is printed.
const LARGE_FILE_LINES: usize = 17_000;
const CHINESE_LINE: &str = "hit 初始化数据库连接，失败时返回错误\n";

fn create_long_line(prefix: &str) -> String {
    format!("{prefix} {}\n", "x".repeat(1000))
}

fn encode_gbk(text: &str) -> Vec<u8> {
    quiver_text::Encoding::for_label(b"gbk").unwrap().encode(text).0.into()
}

fn spawn_grep(repo: &Repo, arguments: &[&str]) -> Child {
    let mut command = repo.create_quiver_command(&["grep", "--no-index"]);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

#[cfg(target_os = "linux")]
#[test]
fn slow_reader_bounds_the_input_that_is_read() {
    let repo = Repo::new(&[("a", &create_long_line("hit").repeat(LARGE_FILE_LINES))]);
    for name in ["b", "c", "d"] {
        std::fs::hard_link(repo.get_path("a"), repo.get_path(name)).unwrap();
    }
    for arguments in [&["hit", "a"][..], &["hit"], &["-C1", "hit"]] {
        let mut child = spawn_grep(&repo, arguments);
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        assert!(lines.nth(2999).unwrap().unwrap().starts_with("a:3000:hit"));
        let io_counters = std::fs::read_to_string(format!("/proc/{}/io", child.id())).unwrap();
        let read_bytes: u64 = io_counters.split_whitespace().nth(1).unwrap().parse().unwrap();
        drop(lines);
        let output = child.wait_with_output().unwrap();
        assert!(read_bytes < 12 << 20, "{arguments:?} read {read_bytes} bytes");
        assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    }
}

#[test]
fn standard_input_is_answered_line_by_line() {
    for arguments in [&["y", "-"][..], &["-B1", "y", "-"]] {
        let repo = Repo::new(&[]);
        let mut child = spawn_grep(&repo, arguments);
        let mut stdin = child.stdin.take().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let (sender, lines) = mpsc::channel();
        std::thread::spawn(move || stdout.lines().map_while(Result::ok).try_for_each(|line| sender.send(line)));
        for number in 1..=3 {
            stdin.write_all(b"yes\n").unwrap();
            assert_eq!(lines.recv_timeout(LINE_TIMEOUT), Ok(format!("<stdin>:{number}:yes")));
        }
        drop(stdin);
        assert!(child.wait().unwrap().success());
    }
}

#[test]
fn first_match_ends_a_quiet_search_of_open_standard_input() {
    let repo = Repo::new(&[]);
    let mut child = spawn_grep(&repo, &["-q", "y", "-"]);
    child.stdin.as_mut().unwrap().write_all(b"y\n").unwrap();
    crate::repo::wait_until(|| child.try_wait().unwrap().is_some());
    assert!(child.wait().unwrap().success());
}

#[test]
fn standard_input_is_decoded() {
    let repo = Repo::new(&[]);
    let text = format!("first\n{CHINESE_LINE}");
    let utf16 = |text: &str| text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>();
    for (input, flag) in [
        (encode_gbk(&text), "-n"),
        (encode_gbk(&text), "-U"),
        (utf16(&format!("\u{feff}{text}")), "-n"),
        (utf16(&text), "-Eutf-16le"),
        (format!("\u{feff}{text}").into_bytes(), "-A1"),
    ] {
        let mut child = spawn_grep(&repo, &[flag, "数据库", "-"]);
        child.stdin.take().unwrap().write_all(&input).unwrap();
        let stdout = child.wait_with_output().unwrap().stdout;
        assert_eq!(String::from_utf8_lossy(&stdout), format!("<stdin>:2:{CHINESE_LINE}"), "{flag}");
    }
}

#[test]
fn standard_input_in_an_unsupported_encoding_is_named() {
    let repo = Repo::new(&[]);
    let utf16: Vec<u8> = "one\r\nfoo\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let utf32: Vec<u8> = "\u{feff}one\nfoo\n".chars().flat_map(|c| u32::from(c).to_le_bytes()).collect();
    for (input, expected) in [(utf16, "UTF-16LE without a BOM"), (utf32, "UTF-32")] {
        let mut child = spawn_grep(&repo, &["foo", "-"]);
        child.stdin.take().unwrap().write_all(&input).unwrap();
        let stderr = String::from_utf8(child.wait_with_output().unwrap().stderr).unwrap();
        assert!(stderr.contains(expected), "{expected}: {stderr}");
    }
}

#[test]
fn flushed_output_is_complete_and_in_order_when_the_encoding_shows_late() {
    let repo = Repo::new(&[]);
    let mut expected = String::new();
    for (name, filler_count) in [("a", 0), ("b", LARGE_FILE_LINES), ("c", 0)] {
        let hits = create_long_line("hit").repeat(1500);
        let text = [&hits, &create_long_line("filler").repeat(filler_count), CHINESE_LINE, &hits].concat();
        repo.write_file(name, encode_gbk(&text));
        for (line, number) in text.lines().zip(1..).filter(|(line, _)| line.starts_with("hit")) {
            expected += &format!("{name}:{number}:{line}\n");
        }
    }
    let output = repo.run_quiver(&["grep", "--no-index", "hit"]);
    assert!(output.stdout == expected, "{} lines: {}", output.stdout.lines().count(), output.stderr);
}

#[test]
fn late_nul_withholds_the_lines_of_a_small_unnamed_file() {
    let repo = Repo::new(&[("a", &(create_long_line("hit").repeat(1500) + "\0"))]);
    let output = repo.run_quiver(&["grep", "--no-index", "hit"]);
    assert_eq!((output.stdout.len(), &*output.stderr), (0, "quiver: Binary file matches: a (use --text)\n"));
    assert_eq!(repo.run_quiver(&["grep", "--no-index", "hit", "a"]).stdout.lines().count(), 1500);
}
