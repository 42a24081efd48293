//! `ops_read` and `quiver read` on Jupyter notebooks.

use serde_json::{Value, json};

use crate::repo::Repo;

fn create_repo_with_cells(cells: Value) -> (Repo, String) {
    let notebook = json!({ "cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 5 });
    let raw_text = serde_json::to_string_pretty(&notebook).unwrap();
    (Repo::new(&[("a.ipynb", &raw_text)]), raw_text)
}

fn read_notebook(repo: &Repo, mut request: Value) -> String {
    request["path"] = "a.ipynb".into();
    repo.call_tool_without_index("ops_read", request).text
}

#[test]
fn cells_have_raw_line_numbers_and_short_outputs() {
    let stream: String = (1..=100).map(|number| format!("row {number}\n")).collect();
    let (repo, raw_text) = create_repo_with_cells(json!([
        { "cell_type": "markdown", "source": "# Title\ntext", "attachments": { "a.png": { "image/png": "AAAA" } } },
        { "cell_type": "code", "source": ["print(\"é\")\n", "plot()"], "outputs": [
            { "output_type": "stream", "name": "stdout", "text": stream + "10%\r100%" },
            { "output_type": "display_data", "data": { "image/png": "A".repeat(20_480), "text/plain": ["<Figure>"] } },
            { "output_type": "error", "ename": "E", "evalue": "v", "traceback": ["\u{1b}[0;31mKeyError\u{1b}[0m: 'a'"] },
        ] },
    ]));
    let expected = "=== a.ipynb (notebook, cells 1-2 of 2) ===\n\
        --- Cell 1: markdown, lines 3-11 ---\n5\t# Title\n5\ttext\n[attachment a.png, lines 7-9]\n\
        --- Cell 2: code, lines 12-42 ---\n15\tprint(\"é\")\n16\tplot()\n\
        [stdout, lines 19-23]\n  row 1\n  row 2\n  row 3\n  row 4\n  row 5\n  … (91 lines omitted)\n  \
        row 97\n  row 98\n  row 99\n  row 100\n  100%\n\
        [output, image/png 15.0 KB, lines 24-32]\n  <Figure>\n\
        [error, lines 33-40]\n  KeyError: 'a'\n";
    for request in [json!({}), json!({ "view": "auto" }), json!({ "encoding": "utf-8" })] {
        assert_eq!(read_notebook(&repo, request).split("(Note: Line numbers").next(), Some(expected));
    }
    assert_eq!(repo.run_quiver(&["read", "a.ipynb"]).stdout, expected);
    assert_eq!(raw_text.lines().nth(15).unwrap().trim(), "\"plot()\"");
}

#[test]
fn range_or_text_view_gives_raw_lines() {
    let (repo, _) = create_repo_with_cells(json!([{ "cell_type": "code", "source": ["x = 1"] }]));
    for request in [json!({ "view": "text" }), json!({ "offset": 2 }), json!({ "limit": 3 })] {
        assert!(read_notebook(&repo, request).contains("\n2\t  \"cells\": [\n"));
    }
    assert!(repo.run_quiver(&["read", "--text", "a.ipynb"]).stdout.contains("\n2\t  \"cells\": [\n"));
    assert!(read_notebook(&repo, json!({ "pages": "2" })).contains("the notebook has only 1 cell(s)"));
    assert!(read_notebook(&repo, json!({ "pages": "1", "view": "text" })).contains("`pages` does not apply"));
}

#[test]
fn next_arguments_return_every_source_line_once() {
    let format_line = |number: usize| format!("value_{number} = {}", "1".repeat(60));
    let build_cell = |index: usize| {
        let source: Vec<_> = (index * 700..(index + 1) * 700).map(|number| format_line(number) + "\n").collect();
        json!({ "cell_type": "code", "source": source })
    };
    let (repo, raw_text) = create_repo_with_cells((0..3).map(build_cell).collect());
    let raw_lines: Vec<&str> = raw_text.lines().collect();
    let mut arguments = json!({ "path": "a.ipynb" });
    let mut source_lines = Vec::new();
    while !arguments.is_null() {
        let mut response = repo.call_tool_without_index("ops_read", arguments);
        assert!(response.text.len() <= 32 << 10 && source_lines.len() < 2100);
        for (number, line) in response.text.lines().filter_map(|row| row.split_once('\t')) {
            assert!(raw_lines[number.parse::<usize>().unwrap() - 1].contains(line));
            source_lines.push(line.to_owned());
        }
        arguments = response.structured_content["next"].take();
    }
    assert!(source_lines == (0..2100).map(format_line).collect::<Vec<_>>());
}

#[test]
fn invalid_notebook_is_read_as_text_with_a_note() {
    for raw_text in ["{\"cells\": [\n<<<<<<< ours", "{\"worksheets\": []}", "{\"cells\": [{\"source\": 1}]}"] {
        let text = read_notebook(&Repo::new(&[("a.ipynb", raw_text)]), json!({}));
        assert!(text.contains("\n1\t{\"") && text.contains("read as text, since it is not a valid notebook"), "{text}");
    }
}
