//! No error line, character or separator of a command's output is lost.

use std::fs;

use serde_json::json;

use super::{LARGE_OUTPUT_SCRIPT, run_bash, start_engine};
use crate::jobs::{read_job_output, start_job};
use crate::repo::{Repo, wait_until};

#[test]
fn error_in_the_dropped_middle_is_in_the_reply_and_the_log() {
    const ERROR: &str = "\nerror: X\n at a.c:1\n";
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    let command =
        format!("{LARGE_OUTPUT_SCRIPT}; echo 'error: X'; echo ' at a.c:1'; yes $(printf %09999d 1) | head -n 300");
    let response = run_bash(&mut engine, &command);
    assert!(response.text.contains(ERROR));
    assert!(fs::read_to_string(response.structured_content["logPath"].as_str().unwrap()).unwrap().contains(ERROR));

    let command = format!("{command}; echo printed; until [ -e go ]; do sleep 0.02; done");
    let started = engine.call_tool("ops_bash", json!({ "command": command, "background": true }));
    let id = started.structured_content["jobId"].as_str().unwrap().to_owned();
    let mut text = String::new();
    wait_until(|| {
        text = repo.run_quiver(&["jobs", "output", &id]).stdout;
        text.ends_with("printed\n")
    });
    assert!(text.contains(ERROR));
    assert!(read_job_output(&mut engine, &id).text.contains(ERROR));
    repo.write_file("go", "");
    wait_until(|| read_job_output(&mut engine, &id).structured_content["jobs"][0]["state"] == "exited");
    assert!(fs::read_to_string(started.structured_content["logPath"].as_str().unwrap()).unwrap().contains(ERROR));
}

#[test]
fn character_split_between_polls_is_whole() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    let id = start_job(&mut engine, r"printf 'a\xe2\x82'; until [ -e go ]; do sleep 0.02; done; printf '\xac\n'");
    assert_eq!(read_job_output(&mut engine, &id).structured_content["output"], "a");
    repo.write_file("go", "");
    assert_eq!(read_job_output(&mut engine, &id).structured_content["output"], "€");
}

#[test]
fn later_poll_uses_the_code_page_of_earlier_output() {
    const LINES: [&str; 2] = ["Сборка проекта завершена, все тесты пройдены успешно", "счетчик"];
    let repo = Repo::new(&[]);
    for (name, line) in ["first", "second"].into_iter().zip(LINES) {
        // Windows-1251 has the Russian letters in Unicode's order, from 0xC0.
        let encode = |letter: char| u8::try_from(letter).unwrap_or_else(|_| (u32::from(letter) - 0x350) as u8);
        fs::write(repo.get_path(name), Vec::from_iter(line.chars().chain(['\n']).map(encode))).unwrap();
    }
    let mut engine = start_engine(&repo, &[]);
    let id = start_job(&mut engine, "cat first; until [ -e go ]; do sleep 0.02; done; cat second");
    assert_eq!(read_job_output(&mut engine, &id).structured_content["output"], LINES[0]);
    repo.write_file("go", "");
    assert_eq!(read_job_output(&mut engine, &id).structured_content["output"], LINES[1]);
}

#[test]
fn truncated_character_and_nul_are_visible() {
    let repo = Repo::new(&[]);
    let mut engine = start_engine(&repo, &[]);
    assert_eq!(run_bash(&mut engine, "echo 'a → b' | head -c 4").text, "a \u{fffd}");
    assert_eq!(run_bash(&mut engine, r"printf 'a.js\0b.js\0'").text, r"a.js\0b.js\0");
}

#[test]
fn text_that_carriage_returns_overwrite_is_reported_and_logged() {
    let repo = Repo::new(&[("old.txt", "one\rtwo\rthree\r")]);
    let mut engine = start_engine(&repo, &[]);
    let response = run_bash(&mut engine, "cat old.txt");
    assert!(response.text.contains("Carriage returns overwrote"), "{}", response.text);
    assert_eq!(fs::read(response.structured_content["logPath"].as_str().unwrap()).unwrap(), b"one\rtwo\rthree\r");
    let id = start_job(&mut engine, "cat old.txt");
    let text = read_job_output(&mut engine, &id).text;
    assert!(text.contains("Carriage returns overwrote") && text.contains("output.log"), "{text}");
}

#[test]
fn reply_fits_the_limit_with_a_long_log_path() {
    let repo = Repo::new(&[]);
    let home = repo.base_directory.join(vec!["d".repeat(150); 4].join("/"));
    fs::create_dir_all(&home).unwrap();
    fs::write(home.join("config.toml"), "[search]\nreplyMaxBytes = 2000").unwrap();
    let mut command = repo.create_quiver_command(&super::FULL_ACCESS_ARGUMENTS);
    let mut engine = crate::repo::Engine::start(command.env("QUIVER_HOME", home));
    // The first output is held in memory, so its log path is unknown when it is first rendered.
    for line_count in [20_000, 90_000] {
        let command = format!(r"printf 'a\rb\n'; seq {line_count}; exit 3");
        let id = start_job(&mut engine, &command);
        wait_until(|| {
            engine.call_tool("ops_job", json!({ "action": "list" })).text.starts_with(&format!("{id} [exit"))
        });
        for text in [run_bash(&mut engine, &command).text, read_job_output(&mut engine, &id).text] {
            assert!((1800..=2000).contains(&text.len()) && text.contains("ddd/"), "{} bytes", text.len());
        }
    }
}
