//! Checks on generated source files that a filtered parse finds the same definitions as a full parse.
//!
//! In a template, `NAME` is a random name, and `ITEMS`, `MEMBERS` and `BODY` are random runs of further templates.

use fastrand::Rng;
use quiver_outline::{Language, NameFilter, Outline};
use regex::bytes::Regex;

const SEED_COUNT: u64 = 40;
const NAMES: [&str; 8] = ["get_a", "get_b", "forget_a", "Get_c", "set_a", "node", "node_list", "größe"];
const PATTERNS: [&str; 7] = ["^get_", "_a$", "^node$", "^(set_a|get_b)$", "(?i)^get_c", "list", "^größe$"];

struct Templates {
    extension: &'static str,
    items: &'static [&'static str],
    members: &'static [&'static str],
    statements: &'static [&'static str],
}

const RUST: Templates = Templates {
    extension: "rs",
    items: &[
        "/// NAME {\n#[inline]\npub fn NAME<'a>(a: &'a u8) {\n    BODY\n}",
        "pub struct NAME {\n    NAME: u8,\n}",
        "impl<T> From<u8>\n    for NAME<T>\n{\n    MEMBERS\n}",
        "trait NAME {\n    MEMBERS\n}",
        "mod NAME {\n    ITEMS\n}",
        "static mut NAME: [u8; 2] = [\n    1,\n\n    2,\n];",
        "macro_rules! NAME {\n    () => {\n        fn NAME() {}\n    };\n}",
        "/* /* } */\n\nfn NAME() {}\n\n*/",
        "enum\nNAME {\n    A,\n}",
    ],
    members: &["// NAME\nfn NAME(&self) {\n    BODY\n}", "const NAME: char = '{';", "type NAME = u8;"],
    statements: &[
        "NAME(NAME.NAME(), '\\'', '\"', b'}');",
        "let a = r#\"\n}\"\n\nfn NAME() {\n\"#;",
        "let a = \"\\\"\n};\n\n\";",
        "if NAME {\n    BODY\n}\n\nelse {\n    BODY\n}",
        "fn NAME() {\n    BODY\n}",
    ],
};

const TYPESCRIPT: Templates = Templates {
    extension: "ts",
    items: &[
        "/** NAME { */\nexport async function NAME<T>(a: T) {\n  BODY\n}",
        "export class NAME extends NAME {\n  MEMBERS\n}",
        "interface NAME {\n  NAME?(a: NAME): void;\n\n  NAME: string;\n}",
        "export const NAME: NAME = {\n  'NAME': {\n    a: 1,\n  },\n  NAME: () => {\n    BODY\n  },\n};",
        "namespace NAME.NAME {\n  ITEMS\n}",
        "import { NAME } from './NAME';",
        "type NAME = {\n  a: NAME;\n};",
    ],
    members: &[
        "// NAME\nNAME(a) {\n  BODY\n}",
        "*NAME() {\n  BODY\n}",
        "#NAME() {}",
        "[Symbol.NAME]() {}",
        "NAME = () => {\n  BODY\n};",
    ],
    statements: &[
        "NAME(a.NAME(), a / 2, '{', /[/{'`]/);",
        "a = `\n};\n\nfunction NAME() {\n${f({ a: `}` })}`;",
        "a.NAME = function () {\n  BODY\n};",
        "const NAME = () => {\n  BODY\n};",
    ],
};

const PYTHON: Templates = Templates {
    extension: "py",
    items: &[
        "# NAME\n@NAME(\n    1,\n)\n# NAME\n@NAME\ndef NAME(\n    a,\n):\n    BODY",
        "class NAME(NAME):\n    MEMBERS",
        "NAME: int = {\n    1: NAME,\n}",
        "if NAME:\n    ITEMS\nelse:\n    ITEMS",
    ],
    members: &["# NAME\nasync def NAME(self):\n    BODY\n    # NAME", "@NAME\ndef NAME(self): pass", "NAME = 1"],
    statements: &["NAME(a // 2, '#(')", "a = '''\ndef NAME():\n'''", "a = 1 + \\\n2", "def NAME():\n    BODY"],
};

const GO: Templates = Templates {
    extension: "go",
    items: &[
        "// NAME {\nfunc NAME(a NAME) {\n\tBODY\n}",
        "func (a *NAME) NAME() {\n\tBODY\n}",
        "type (\n\tNAME struct {\n\t\ta int\n\t}\n\n\tNAME = int\n)",
        "type NAME interface {\n\tMEMBERS\n}",
        "const (\n\tNAME, NAME = 1, 2\n)",
    ],
    members: &["NAME(a NAME) error"],
    statements: &[
        "a := NAME(a.NAME(), '{')",
        "a = `\\\n}\n\nfunc NAME() {\n\\`",
        "if a {\n\tBODY\n}",
        "// NAME\ntype NAME int",
    ],
};

const JAVA: Templates = Templates {
    extension: "java",
    items: &[
        "class NAME {\n  MEMBERS\n}",
        "enum NAME {\n  A;\n\n  MEMBERS\n}",
        "enum NAME {\n  A;\n\n  NAME() {}\n}",
        "record NAME(int a) {}",
    ],
    members: &["/** NAME */\n@NAME\nList<?> NAME(NAME a) {\n  BODY\n}", "int NAME = NAME();", "ITEMS"],
    statements: &["NAME(a.NAME(), '{');", "a = \"\"\"\n}\n\nclass NAME {\n\"\"\";", "a = new NAME() {\n  MEMBERS\n};"],
};

const CSHARP: Templates = Templates {
    extension: "cs",
    items: &["namespace NAME.NAME\n{\n  ITEMS\n}", "class NAME\n{\n  MEMBERS\n}", "delegate void NAME();"],
    members: &[
        "/// NAME\nvoid NAME.NAME()\n{\n  BODY\n}",
        "int NAME\n{\n  get;\n}",
        "#if A\nint NAME;\n\nint NAME;\n\n#endif",
    ],
    statements: &["NAME('{');", "a = @\"\\\"\"\n}\n\n\\\";", "void NAME()\n{\n  BODY\n}"],
};

const C_STATEMENTS: &[&str] =
    &["a = NAME(a->NAME, '{', \"}\");", "NAME(a,\n\tNAME);", "if (NAME(a)) {\n\tBODY\n}", "struct NAME *NAME;"];

const C: Templates = Templates {
    extension: "c",
    items: &[
        "/*\n * NAME() {\n */\nstatic struct NAME *NAME(int NAME)\n{\n\tBODY\n}\nEXPORT(NAME);",
        "int\nNAME\n(void)\n{\n\textern int NAME(void);\n#if A\n\tBODY\n#endif\n}",
        "DEFINE1(get_a, int, NAME)\n{\n\tBODY\n}",
        "void (*NAME(int a))(int);",
        "struct NAME {\n\tMEMBERS\n};",
        "typedef struct {\n\tMEMBERS\n} NAME, *NAME;",
        "typedef int\n\t(*NAME)(int);",
        "typedef unsigned long\n\tNAME;",
        "# define NAME(a) { \\\n\tNAME(a)",
    ],
    members: &["int (*NAME)(void);", "union NAME {\n\tMEMBERS\n} NAME;", "enum NAME { A } a;"],
    statements: C_STATEMENTS,
};

const CPP: Templates = Templates {
    extension: "cpp",
    items: &[
        "namespace NAME::NAME {\nITEMS\n}",
        "template <>\nclass NAME<int> {\n  MEMBERS\n};",
        "int NAME::NAME() {\n  BODY\n}",
        "auto a = R\"x(\n)\"};\n\nint NAME() {\n)x\";",
        "using NAME = NAME;",
    ],
    members: &["NAME(int a);", "~NAME() {\n  BODY\n}", "int NAME(int a,\n    int b) const;"],
    statements: C_STATEMENTS,
};

impl Templates {
    /// Returns one to `max_count` of `templates`, expanded. At `depth` 0, templates that do not nest are preferred.
    fn generate_run(&self, rng: &mut Rng, templates: &[&str], max_count: usize, depth: i32) -> String {
        let is_leaf = |template: &&str| ["ITEMS", "MEMBERS", "BODY"].iter().all(|slot| !template.contains(slot));
        let mut choices: Vec<&str> = templates.iter().copied().filter(is_leaf).collect();
        if depth > 0 || choices.is_empty() {
            choices = templates.to_vec();
        }
        let mut text = String::new();
        for _ in 0..rng.usize(1..=max_count) {
            for line in choices[rng.usize(..choices.len())].lines() {
                text += &self.expand_line(rng, line, depth);
            }
            text += if rng.u8(..4) == 0 { "" } else { "\n" };
        }
        text
    }

    fn expand_line(&self, rng: &mut Rng, line: &str, depth: i32) -> String {
        let templates = match line.trim_start() {
            "ITEMS" => self.items,
            "MEMBERS" => self.members,
            "BODY" => self.statements,
            _ => {
                let mut line = format!("{line}\n");
                while line.contains("NAME") {
                    let name = if rng.bool() { "other" } else { NAMES[rng.usize(..NAMES.len())] };
                    line = line.replacen("NAME", name, 1);
                }
                return line;
            }
        };
        let indentation = &line[..line.len() - line.trim_start().len()];
        let run = self.generate_run(rng, templates, 3, depth - 1);
        run.lines().map(|line| format!("{indentation}{line}\n")).collect()
    }
}

fn parse_filtered(language: &'static Language, text: &str, name_regex: &Regex, line_regex: &Regex) -> Outline {
    let name_filter = NameFilter {
        find_occurrence: &|text| Some(line_regex.find(text)?.start()),
        is_match: &|name| name_regex.is_match(name),
    };
    language.parse_outline(text, Some(name_filter)).unwrap()
}

/// Returns every property of each definition whose name `name_regex` matches, and the name of its parent.
fn describe_matches(outline: &Outline, name_regex: &Regex) -> Vec<String> {
    let matches = outline.definitions.iter().filter(|definition| name_regex.is_match(definition.name.as_bytes()));
    matches
        .map(|definition| {
            let parent = definition.parent.map(|index| &outline.definitions[index].name);
            format!("{definition}: {} {} {} in {parent:?}", definition.kind, definition.name, definition.name_line)
        })
        .collect()
}

#[test]
fn filtered_parse_equals_full_parse() {
    let compile = |pattern: &str| Regex::new(pattern).unwrap();
    let regexes = PATTERNS.map(|pattern| (compile(pattern), compile(&pattern.replace(['^', '$'], ""))));
    for templates in [RUST, TYPESCRIPT, PYTHON, GO, JAVA, CSHARP, C, CPP] {
        let language = Language::from_path(format!("a.{}", templates.extension).as_ref()).unwrap();
        let mut match_count = 0;
        let mut reduced_count = 0;
        for seed in 0..SEED_COUNT {
            let mut rng = Rng::with_seed(seed);
            let text = templates.generate_run(&mut rng, templates.items, 8, 3);
            let text = if rng.bool() { text.replace('\n', "\r\n") } else { text };
            let full = language.parse_outline(&text, None).unwrap();
            assert!(!full.has_errors, "{} seed {seed} has a syntax error:\n{text}", language.name);
            for (name_regex, line_regex) in &regexes {
                let filtered = parse_filtered(language, &text, name_regex, line_regex);
                let expected = describe_matches(&full, name_regex);
                let actual = describe_matches(&filtered, name_regex);
                assert_eq!(actual, expected, "{} seed {seed}, pattern {name_regex}:\n{text}", language.name);
                match_count += expected.len() as u64;
                reduced_count += u64::from((1..full.definitions.len()).contains(&filtered.definitions.len()));
            }
        }
        assert!(match_count > SEED_COUNT, "{} has only {match_count} matches", language.name);
        assert!(reduced_count > SEED_COUNT, "{} skipped text in only {reduced_count} parses", language.name);
    }
}

#[test]
fn references_alone_cause_no_parse() {
    let name_regex = Regex::new("^load$").unwrap();
    let line_regex = Regex::new("load").unwrap();
    for (path, text) in [
        ("a.c", "/* load() */\nint f(struct load *a)\n{\n\tif (load(a))\n\t\tpreload(a->load);\n}\nEXPORT(load);\n"),
        ("a.rs", "use a::load;\nfn preload() {\n    load();\n}\n"),
        ("a.py", "from a import load\ndef preload():\n    load()\n"),
        ("a.go", "func preload() {\n\ta.load()\n}\n"),
        ("a.ts", "import { load } from 'a';\nfunction preload() {\n  return load();\n}\n"),
    ] {
        let language = Language::from_path(path.as_ref()).unwrap();
        let outline = parse_filtered(language, text, &name_regex, &line_regex);
        assert!(outline.definitions.is_empty(), "{path}");
    }
}

#[test]
fn file_scoped_namespace_keeps_its_members_and_extent() {
    let language = Language::from_path("a.cs".as_ref()).unwrap();
    let text = "using A;\n\nnamespace Outer;\n\nclass First {}\n\nclass Last {}\n";
    let full = language.parse_outline(text, None).unwrap();
    for pattern in ["Outer", "First"] {
        let regex = Regex::new(pattern).unwrap();
        let filtered = parse_filtered(language, text, &regex, &regex);
        assert_eq!(describe_matches(&filtered, &regex), describe_matches(&full, &regex));
    }
}
