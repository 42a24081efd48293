//! Outlines, definitions by name, and grep for definitions.

use serde_json::{Value, json};

use crate::read::encode_text;
use crate::repo::Repo;

const QUEUE_SOURCE: &str = "\
use std::vec::Vec;

/// Holds jobs.
#[derive(Default)]
pub struct Queue {
    jobs: Vec<u32>,
}

impl Queue {
    /// Adds one.
    #[inline]
    pub fn push(&mut self, job: u32) {
        self.jobs.push(job);
    }
}

fn push(queue: &mut Queue) {
    queue.push(1);
}
";

fn read_outline(repo: &Repo, path: &str) -> String {
    repo.call_tool_without_index("ops_read", json!({ "path": path, "view": "outline" })).text
}

fn read_symbol(repo: &Repo, path: &str, name: &str) -> String {
    repo.assert_index_matches_scan("ops_read", json!({ "path": path, "symbol": name })).text
}

fn build_definitions_arguments(pattern: &str) -> Value {
    json!({ "pattern": pattern, "output": "definitions" })
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "no {expected:?} in:\n{text}");
}

#[test]
fn documented_examples_match_output() {
    let repo = Repo::create_indexed(&[("src/queue.rs", QUEUE_SOURCE)]);
    for tool in ["ops_read", "grep"] {
        crate::docs::assert_examples_match(&repo, tool, include_str!("../../../../docs/structure.md"));
    }
}

#[test]
fn every_language_has_an_outline_and_members() {
    let cases = [
        ("a.rs", "trait A {\n    fn go(&self);\n}\n", "1-3 trait A\n 2 fn go(&self)"),
        ("a.ts", "class A {\n  go(x: number): void {}\n}\n", "1-3 class A\n 2 go(x: number): void"),
        ("a.tsx", "class A {\n  go() { return <b/>; }\n}\n", "1-3 class A\n 2 go()"),
        ("a.jsx", "class A {\n  go() { return <b/>; }\n}\n", "1-3 class A\n 2 go()"),
        ("a.py", "class A:\n    @cached\n    def go(self):\n        pass\n", "1-4 class A\n 2-4 def go(self)"),
        ("a.go", "package a\ntype A int\nfunc (a *A) go_() {}\n", "2 type A int\n3 func (a *A) go_()"),
        ("a.java", "class A {\n  @Override\n  void go() {}\n}\n", "1-4 class A\n 2-3 void go()"),
        ("a.c", "struct A { int x; };\nint *go(struct A *a)\n{\n}\n", "1 struct A\n2-4 int *go(struct A *a)"),
        ("a.cpp", "namespace n {\nvoid A::go() {}\n}\n", "1-3 namespace n\n 2 void A::go()"),
        ("a.h", "class A {\n  int go() { return 1; }\n};\n", "1-3 class A\n 2 int go()"),
        ("a.cs", "class A {\n  [Test]\n  void go() {}\n}\n", "1-4 class A\n 2-3 void go()"),
        ("a.md", "# A\ntext\n## go\n```\n# no\n```\n# B\n", "1-6 # A\n 3-6 ## go\n7 # B"),
    ];
    let repo = Repo::new(&cases.map(|(path, text, _)| (path, text)));
    let outlines = cases.map(|(path, ..)| read_outline(&repo, path).split_once('\n').unwrap().1.to_owned());
    assert_eq!(outlines, cases.map(|(.., expected)| expected));
    for (path, ..) in cases {
        let name =
            [("a.c", "go"), ("a.go", "A.go_")].iter().find(|entry| entry.0 == path).map_or("A.go", |entry| entry.1);
        let response = repo.call_tool_without_index("ops_read", json!({ "path": path, "symbol": name })).text;
        assert_contains(&response, ") ===\n--- ");
    }
}

#[test]
fn outline_handles_typedefs_locals_and_setext_headings() {
    let repo = Repo::create_indexed(&[
        ("a.cpp", "typedef struct node {\n  int a;\n} node;\nvoid run() {\n  Lock held(mutex);\n}\n"),
        ("a.md", "One\n===\ntext\n\nTwo\n---\n### Three\n## Four\n# Five\nend"),
    ]);
    assert!(
        read_outline(&repo, "a.cpp")
            .ends_with("\n1-3 typedef struct node { … } node\n 1-3 struct node\n4-6 void run()")
    );
    assert_eq!(read_symbol(&repo, "a.cpp", "node").matches("\n--- ").count(), 1);
    assert_contains(&read_outline(&repo, "a.md"), "\n1-8 One\n 5-7 Two\n  7 ### Three\n 8 ## Four\n9-10 # Five");
}

#[test]
fn symbol_is_found_under_a_directory_and_reflects_edits() {
    let repo = Repo::create_indexed(&[
        ("net/a.h", "int receive(int port);\n"),
        ("net/b.c", "int main(void)\n{\n\treturn receive(1);\n}\n"),
        ("net/c.c", "int x; /* Not its own. */\n/* Waits. */\nint receive(int port)\n{\n}\n"),
    ]);
    let body = "--- net/c.c:2-5 (function) ---\n2\t/* Waits. */\n3\tint receive(int port)\n4\t{\n5\t}";
    assert_eq!(read_symbol(&repo, "net", "receive"), format!("=== net (symbol receive) ===\n{body}"));
    let body_without_path = body.replace("net/c.c:", "");
    assert_eq!(
        read_symbol(&repo, "net/c.c", "receive"),
        format!("=== net/c.c (symbol receive) ===\n{body_without_path}")
    );
    repo.write_file("net/c.c", "");
    assert_contains(&read_symbol(&repo, ".", "receive"), "--- net/a.h:1 (declaration) ---");
}

#[test]
fn several_definitions_are_shown_or_listed() {
    let repo = Repo::create_indexed(&[("q.rs", QUEUE_SOURCE)]);
    let both = read_symbol(&repo, ".", "push");
    assert!(both.contains("--- q.rs:10-14 (method)") && both.contains("--- q.rs:17-19 (function)"), "{both}");
    assert!(!read_symbol(&repo, ".", "Queue::push").contains("q.rs:17"));
    assert_contains(
        &read_symbol(&repo, ".", "Queue"),
        "3\t/// Holds jobs.\n4\t#[derive(Default)]\n5\tpub struct Queue {",
    );

    let long = format!("def run():\n{}", "    print('a line of some length')\n".repeat(600));
    for path in ["a.py", "b.py"] {
        repo.write_file(path, &long);
    }
    assert_contains(
        &read_symbol(&repo, ".", "run"),
        "a.py:1-601 def run()\nb.py:1-601 def run()\n(Note: Its 2 definitions do",
    );
}

#[test]
fn a_method_with_a_common_name_is_found_by_its_type() {
    let repo = Repo::create_indexed(&[]);
    for index in 0..250 {
        repo.write_file(&format!("f{index:03}.rs"), format!("impl T{index} {{ fn new() {{}} }}\n"));
    }
    assert_contains(&read_symbol(&repo, ".", "T249.new"), "--- f249.rs:1 (method) ---");
    assert_contains(&read_symbol(&repo, ".", "new"), "Only 200 of 250 files");
}

#[test]
fn long_definition_is_paginated() {
    let repo = Repo::new(&[("a.py", &format!("def run():\n{}    end()\n", "    print('a line')\n".repeat(2000)))]);
    let first = repo.call_tool_without_index("ops_read", json!({ "path": "a.py", "symbol": "run" }));
    let second = repo.call_tool_without_index("ops_read", first.structured_content["next"].clone());
    let text = |value: &Value| value["files"][0]["text"].as_str().unwrap().lines().count();
    assert_eq!(text(&first.structured_content) + text(&second.structured_content), 2003);
    assert!(first.text.len() <= 32 << 10 && second.text.ends_with("2002\t    end()"));
}

#[test]
fn unparsed_definition_falls_back_to_text_matches() {
    let repo = Repo::create_indexed(&[
        ("a.c", "DEFINE_LOCK(big_lock);\n"),
        ("b.rb", "def greet\nend\n"),
        ("q.rs", QUEUE_SOURCE),
    ]);
    assert_contains(
        &read_symbol(&repo, ".", "big_lock"),
        "a.c:1: DEFINE_LOCK(big_lock);\n(Note: No definition of `big_lock`",
    );
    repo.write_file("long.txt", format!("{} far_off", "x".repeat(500)));
    assert_contains(&read_symbol(&repo, ".", "far_off"), "x far_off\n");
    let ruby = read_symbol(&repo, "b.rb", "greet");
    assert!(ruby.contains("b.rb:1: def greet") && ruby.contains("its language is not one of"), "{ruby}");
    let plain = repo.assert_index_matches_scan("grep", build_definitions_arguments("^big_lock$"));
    assert_eq!(plain.get_match_locations(), ["a.c:1"]);
    assert_contains(&plain.text, "these are the plain matches");
}

#[test]
fn unknown_symbol_gets_suggestions_and_invalid_input_an_error() {
    let repo = Repo::create_indexed(&[("q.rs", QUEUE_SOURCE), ("r.rs", "fn retry_later() {}\n")]);
    assert_contains(&read_symbol(&repo, "q.rs", "psuh"), "The nearest names are push");
    assert_contains(&read_symbol(&repo, ".", "retry_latre"), "The nearest names are retry_later");
    assert_contains(&read_symbol(&repo, "qq.rs", "push"), "Error: no such file");
    assert_contains(&read_symbol(&repo, ".", "a\nb"), "Error: `symbol` must be one name");
    let mixed = repo.call_tool_without_index("ops_read", json!({ "path": "q.rs", "symbol": "push", "view": "hex" }));
    assert_contains(&mixed.text, "Error: `symbol` gives");
}

#[test]
fn parse_errors_and_unparsed_files_are_reported() {
    let repo = Repo::create_indexed(&[
        ("broken.rs", "fn good() {}\n\nlet ) = ;\n\nfn later() {}\n"),
        ("a.rb", "def greet\nend\n"),
        ("none.py", "print(1)\n"),
        ("min.js", &"function later(){};".repeat(2000)),
        ("huge.c", &format!("int later(void) {{}}\n{}", "/* padding padding padding */\n".repeat(150_000))),
    ]);
    assert_contains(&read_outline(&repo, "broken.rs"), "1 fn good()\n5 fn later()\n(Note: Some of it did not parse");
    assert_contains(
        &read_outline(&repo, "a.rb"),
        "2\tend\n(Note: It is read as text, since its language is not one of Rust",
    );
    assert_contains(&read_outline(&repo, "none.py"), "1\tprint(1)\n(Note: It is read as text, since no definition");
    assert_contains(&read_outline(&repo, "min.js"), "since it is minified");
    assert_contains(&read_outline(&repo, "huge.c"), "since it is over the limit of 4 MiB");
    assert_contains(&read_symbol(&repo, ".", "later"), "huge.c was not parsed, since it is over");
    let response = repo.call_tool_without_index("grep", build_definitions_arguments("later"));
    assert_eq!(response.get_match_locations(), ["broken.rs:5", "huge.c:1", "min.js:1"]);
    assert_contains(&response.text, "Lines without a kind are plain matches");
}

#[test]
fn line_endings_and_encodings_do_not_affect_definitions() {
    let repo = Repo::create_indexed(&[]);
    let comment = "// 初始化数据库连接，失败时返回错误";
    for (label, bom) in [("utf-8", "\u{feff}"), ("utf-16le", "\u{feff}"), ("gbk", "")] {
        repo.write_file("a.c", encode_text(&format!("{bom}{comment}\r\nint start(void)\r\n{{\r\n}}\r\n"), label));
        assert_eq!(read_outline(&repo, "a.c"), "=== a.c (outline, 1 definition) ===\n1-4 int start(void)");
        assert_contains(&read_symbol(&repo, ".", "start"), &format!("1\t{comment}\n2\tint start(void)\n3\t{{\n4\t}}"));
        assert_contains(
            &repo.assert_index_matches_scan("grep", build_definitions_arguments("^start$")).text,
            "Line 2: int start(void)  [function, 1-4]",
        );
    }
}

#[test]
fn file_over_the_byte_limit_ends_with_an_outline_of_the_remainder() {
    let body = "    let unused = 0;\n".repeat(30);
    let source = |count| (0..count).map(|index| format!("fn f{index}() {{\n{body}}}\n")).collect::<String>();
    let repo = Repo::new(&[("a.rs", &source(100)), ("b.rs", &source(1000))]);
    let first = repo.call_tool_without_index("ops_read", json!({ "path": "a.rs" }));
    let file = &first.structured_content["files"][0];
    let next = &first.structured_content["next"];
    let line_count = file["text"].as_str().unwrap().lines().count();
    assert_eq!(next["files"][0]["offset"], line_count + 1);
    assert_contains(&first.text, &format!("--- outline of the rest ---\n{}-", line_count.div_ceil(32) * 32 + 1));
    assert!(file["outline"].as_str().unwrap().ends_with("3169-3200 fn f99()\n") && first.text.len() <= 32 << 10);
    assert!(!repo.call_tool_without_index("ops_read", next.clone()).text.contains("outline"));

    let truncated = repo.call_tool_without_index("ops_read", json!({ "path": "b.rs" })).text;
    assert!(truncated.contains("for all, set view: outline") && truncated.len() <= 32 << 10);
}

#[test]
fn grep_distinguishes_definitions_from_references() {
    let header = "class Queue {\n  void push(int a,\n            int b) {}\n};\n";
    let repo = Repo::create_indexed(&[("q.h", header), ("q.rs", QUEUE_SOURCE), ("notes.txt", "push\n")]);
    let response = repo.assert_index_matches_scan("grep", build_definitions_arguments("^push$"));
    assert_eq!(response.get_match_locations(), ["q.h:2", "q.rs:12", "q.rs:17"]);
    let method = &response.structured_content["matches"][1];
    assert_eq!(
        [&method["kind"], &method["firstLine"], &method["lastLine"]],
        [&json!("method"), &json!(10), &json!(14)]
    );
}

#[test]
fn definitions_and_their_fallback_are_paged() {
    let repo =
        Repo::new(&[("a.rs", "fn one() { used() }\nfn one_more() { used() }\n"), ("b.rs", "fn ones() { used() }\n")]);
    for pattern in ["one", "used"] {
        let mut arguments = build_definitions_arguments(pattern);
        let mut locations = Vec::new();
        arguments["limit"] = 1.into();
        for _ in 0..3 {
            let page = repo.call_tool_without_index("grep", arguments.clone());
            locations.extend(page.get_match_locations());
            arguments["cursor"] = page.structured_content["cursor"].clone();
        }
        assert_eq!(locations, ["a.rs:1", "a.rs:2", "b.rs:1"]);
        assert_eq!(arguments["cursor"], Value::Null);
    }
}

#[test]
fn enclosing_definition_is_shown_only_with_context() {
    let repo = Repo::create_indexed(&[("q.rs", QUEUE_SOURCE)]);
    let text =
        |context: u32| repo.assert_index_matches_scan("grep", json!({ "pattern": r"\.push", "context": context })).text;
    assert_contains(&text(1), "q.rs\n-- in method push (10-14)\nLine 12- ");
    assert_contains(&text(1), "\n-- in function push (17-19)\nLine 17- ");
    assert!(!text(0).contains("-- in"));
}

#[test]
fn cli_supports_outline_symbol_and_definitions_flags() {
    let repo = Repo::create_indexed(&[("q.rs", QUEUE_SOURCE)]);
    let run = |arguments: &str| repo.run_quiver(&arguments.split(' ').collect::<Vec<_>>());
    assert_eq!(run("read --outline q.rs").stdout, read_outline(&repo, "q.rs") + "\n");
    assert_eq!(run("read --symbol Queue.push .").stdout, read_symbol(&repo, ".", "Queue.push") + "\n");
    assert_eq!(run("grep --definitions -x -i queue -m 1").stdout, "q.rs:5:pub struct Queue {  [struct, 3-7]\n");
    assert_eq!(run("grep --definitions -c push").stdout, "q.rs:2\n");
    assert_eq!(run("grep --definitions --json push").parse_json()["matches"][1]["kind"], "function");
    let plain = run("grep --definitions Vec<");
    assert_eq!(plain.stdout, "q.rs:6:    jobs: Vec<u32>,\n");
    assert_contains(&plain.stderr, "these are the plain matches");
    let failing =
        ["grep --definitions -q Vec", "grep --definitions -v a", "grep --definitions a -", "read --outline --hex q.rs"];
    assert_eq!(failing.map(|arguments| run(arguments).exit_code), [1, 2, 2, 2]);
}

#[test]
fn a_struct_is_found_among_hundreds_of_files_that_use_it() {
    let repo = Repo::new(&[("z.h", "struct task {\n\tint id;\n};\n")]);
    for index in 0..250 {
        repo.write_file(&format!("{index}.c"), "struct task *next(void)\n{\n}\n");
    }
    let output = repo.run_quiver(&["read", "--no-index", "--symbol", "task", "."]);
    assert!(output.stdout.contains("z.h:1-3"), "{output:?}");
}

#[test]
fn a_c_definition_is_found_among_others_and_never_in_a_comment() {
    let text = "#ifdef A\n/* Bytes. */\n#define PAGE 4096\n#endif\n\n/*\nint a() {\n}\n\nint go() {\n}\n*/\n\n\
        int call() {\n\treturn go(PAGE);\n}\n\n// Goes.\nstatic int\ngo(int n)\n{\n\treturn '}';\n\n}\n";
    let repo = Repo::create_indexed(&[("a.c", text)]);
    let headers =
        |name| read_symbol(&repo, ".", name).lines().filter(|line| line.starts_with("---")).collect::<String>();
    assert_eq!(headers("go"), "--- a.c:18-24 (function) ---");
    assert_eq!(headers("PAGE"), "--- a.c:2-3 (define) ---");
    assert_eq!(
        repo.assert_index_matches_scan("grep", build_definitions_arguments("^(go|PAGE)$")).get_match_locations(),
        ["a.c:3", "a.c:20"]
    );
    assert!(!read_outline(&repo, "a.c").contains("PAGE"));
}

#[test]
fn function_with_macros_in_its_signature_is_found() {
    let text =
        "static __alloc_size(1) void *get(int n)\n{\n\treturn 0;\n}\n\nCALL2(shut, int,\n\tfd)\n{\n\tget(1);\n}\n";
    let repo = Repo::create_indexed(&[("a.c", text), ("b.c", "#define get(n) 0\n#define shut(n) 0\n")]);
    assert_contains(&read_symbol(&repo, ".", "get"), "a.c:1-4 (function)");
    assert_contains(&read_symbol(&repo, ".", "shut"), "a.c:6-10 (function)");
}

#[test]
fn unusual_c_definitions_are_shown_beside_a_usual_one() {
    let headers = ["int dup(int a)", "return_code dup(int a)", "int dup\n(int a)", "void (*dup(int a))(int)"];
    for caller_count in [0, 30] {
        let repo = Repo::new(&[]);
        for (header, index) in headers.iter().zip(0..) {
            repo.write_file(&format!("{index}.c"), format!("{header}\n{{\n}}\n"));
        }
        for index in 0..caller_count {
            repo.write_file(&format!("use{index}.c"), "void f() {\n\tdup(1);\n}\n");
        }
        let stdout = repo.run_quiver(&["read", "--no-index", "--symbol", "dup", "."]).stdout;
        assert_eq!(stdout.matches("(function)").count(), headers.len(), "{stdout}");
    }
}

#[test]
fn definition_of_a_common_name_is_parsed_before_its_references() {
    let repo = Repo::new(&[("z.ts", "export class Config {}\n")]);
    for index in 0..250 {
        repo.write_file(&format!("{index}.ts"), "import { Config } from './z';\n");
    }
    assert_contains(&repo.run_quiver(&["read", "--no-index", "--symbol", "Config", "."]).stdout, "z.ts:1 (class)");
}

#[test]
fn a_signature_ends_before_comments_and_initialisers() {
    for (path, text, signature) in [
        ("a.py", "class Pager:\n    # Aside\n    pass\n", "class Pager\n"),
        ("a.cpp", "Pager::Pager(int n) : size(n) {\n}\n", "Pager::Pager(int n)\n"),
        ("a.hpp", "void turn(int from,\n  int to);\n", "void turn(int from, int to)\n"),
        ("a.cs", "class A {\n  public static A operator +(A a, A b) { return a; }\n}\n", "operator +(A a, A b)\n"),
    ] {
        let output = Repo::new(&[(path, text)]).run_quiver(&["read", "--outline", path]);
        assert!(output.stdout.contains(signature), "{output:?}");
    }
}

/// Returns `count` functions whose signatures take about 70 bytes, followed by two with short signatures.
fn generate_functions(count: usize) -> String {
    let format_function =
        |index| format!("fn f{index}(first: Option<u32>, second: Option<u32>, third: Option<u32>) -> u8 {{}}\n");
    (0..count).map(format_function).collect::<String>() + "fn g(short: u8) {}\nfn into_path(self) {}\n"
}

#[test]
fn outline_within_the_byte_limit_keeps_whole_signatures() {
    let parameters: Vec<String> = (0..20).map(|index| format!("parameter_{index}: u32")).collect();
    let source = format!("{}fn long({}) -> u8 {{}}\n", generate_functions(9), parameters.join(", "));
    let repo = Repo::new(&[("a.rs", &source)]);
    let rows = source.lines().zip(1..).map(|(line, number)| format!("\n{number} {}", line.trim_end_matches(" {}")));
    let expected = format!("=== a.rs (outline, 12 definitions) ==={}", rows.collect::<String>());
    assert_eq!(read_outline(&repo, "a.rs"), expected);
    assert_eq!(repo.run_quiver(&["read", "--outline", "a.rs"]).stdout, expected + "\n");
}

#[test]
fn outline_over_the_byte_limit_elides_the_longest_parameter_lists() {
    let repo = Repo::new(&[("a.rs", &generate_functions(600))]);
    let outline = read_outline(&repo, "a.rs");
    assert!(outline.len() <= 32 << 10, "{} bytes", outline.len());
    assert_contains(&outline, "(outline, 602 definitions) ===\n1 fn f0(first: Option<u32>, second");
    assert_contains(&outline, "\n101 fn f100(…) -> u8\n");
    assert_contains(&outline, "\n601 fn g(short: u8)\n602 fn into_path(self)\n(Note: Signatures are shortened");
    assert!(!repo.run_quiver(&["read", "--outline", "a.rs"]).stdout.contains('…'));
}

#[test]
fn outline_that_cannot_fit_is_paginated_with_whole_signatures() {
    let repo = Repo::new(&[("a.rs", &generate_functions(5000))]);
    let outline = read_outline(&repo, "a.rs");
    assert!(outline.len() <= 32 << 10 && !outline.contains('…'), "{outline}");
    assert_contains(&outline, "(Partial. Continue with");
}

#[test]
fn definition_in_a_file_with_cr_line_ends_is_not_omitted() {
    let repo = Repo::new(&[
        ("a.py", "# comment\rdef target():\r    pass\r"),
        ("b.py", "def target():\n    pass\n"),
        ("c.c", "// comment\rint target(void)\r{\r}\r"),
    ]);
    let response = repo.call_tool_without_index("grep", json!({ "pattern": "^target$", "output": "definitions" }));
    assert_eq!(response.get_match_locations(), ["a.py:1", "b.py:1", "c.c:1"]);
    let response = repo.call_tool_without_index("ops_read", json!({ "path": ".", "symbol": "target" }));
    assert_contains(&response.text, "a.py");
}
