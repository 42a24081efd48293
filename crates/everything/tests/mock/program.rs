//! A mock of es.exe and Everything.exe. A file next to it named `stopped`, `outdated` or `hang` selects that state.

mod index;

use std::collections::HashMap;
use std::io::Write;
use std::path::PathBuf;
use std::{env, fs, process};

use serde_json::{Value, json};

fn main() {
    let mut arguments = env::args().skip(1);
    let mut switches = HashMap::new();
    let mut text = String::new();
    while let Some(switch) = arguments.next() {
        let value = match &*switch {
            "-startup" | "-exit" => {
                _ = if switch == "-exit" {
                    fs::write(get_state_path("stopped"), "")
                } else {
                    fs::remove_file(get_state_path("stopped"))
                };
                let mut log = fs::File::options().create(true).append(true).open(get_state_path("log")).unwrap();
                return log.write_all(switch.as_bytes()).unwrap();
            }
            "-search*" => {
                text = get_remaining_command_line(arguments);
                break;
            }
            "-cp" | "-sort" | "-date-format" | "-viewport-offset" | "-viewport-count" | "-timeout" | "-instance" => {
                arguments.next().unwrap_or_else(|| process::exit(4))
            }
            "-json" | "-size" | "-dm" | "-dc" | "-case" | "-whole-words" | "-get-result-count" => String::new(),
            _ => process::exit(6),
        };
        switches.insert(switch, value);
    }
    for (state, code) in [("outdated", 6), ("stopped", 8)] {
        if get_state_path(state).exists() {
            process::exit(code);
        }
    }
    while get_state_path("hang").exists() {
        std::thread::sleep(std::time::Duration::from_millis(50));
    }
    print_results(&switches, &text);
}

fn get_state_path(name: &str) -> PathBuf {
    env::current_exe().unwrap().with_file_name(name)
}

fn print_results(switches: &HashMap<String, String>, text: &str) {
    let has_switch = |switch: &str| switches.contains_key(switch);
    let (key, direction) = switches.get("-sort").map_or(("name", "ascending"), |sort| sort.rsplit_once('-').unwrap());
    let entries =
        index::search_entries(text, has_switch("-case"), has_switch("-whole-words"), key, direction == "ascending");
    if has_switch("-get-result-count") {
        return println!("{}", entries.len());
    }
    assert!(has_switch("-json") && switches["-cp"] == "65001" && switches["-date-format"] == "2");
    let row = |&(path, size, date): &index::Entry| {
        let date = Some(date).filter(|&date| date != u64::MAX);
        let mut row = json!({ "filename": path });
        for (switch, column, value) in
            [("-size", "size", Some(size)), ("-dm", "date_modified", date), ("-dc", "date_created", date)]
        {
            if has_switch(switch) {
                row[column] = json!(value);
            }
        }
        row
    };
    let parse_number = |switch: &str| switches[switch].parse().unwrap();
    let rows: Vec<Value> =
        entries.iter().skip(parse_number("-viewport-offset")).take(parse_number("-viewport-count")).map(row).collect();
    if !rows.is_empty() {
        println!("{}", json!(rows));
    }
}

#[cfg(not(windows))]
fn get_remaining_command_line(arguments: impl Iterator<Item = String>) -> String {
    arguments.collect::<Vec<_>>().join(" ")
}

/// Returns the raw command line after `-search*`. Like es.exe, it does no unescaping.
#[cfg(windows)]
#[allow(unsafe_code)]
fn get_remaining_command_line(_: impl Iterator<Item = String>) -> String {
    // SAFETY: the command line lasts as long as the process, and is read only up to its NUL.
    let line: Vec<u16> = unsafe {
        let line = windows_sys::Win32::System::Environment::GetCommandLineW();
        (0..).map(|index| *line.add(index)).take_while(|&unit| unit != 0).collect()
    };
    String::from_utf16_lossy(&line).split_once("-search* ").unwrap().1.to_owned()
}
