//! Random queries, each as text and as the expression that the text should mean.

use fastrand::Rng;

use crate::choose_random;
use crate::naive::Expression::{self, *};
use crate::naive::{Atom, Entry, Pattern, fold_text};
use crate::random_tree::{EPOCH, EXTENSIONS, SIZES};

pub struct QueryGenerator<'a> {
    pub rng: &'a mut Rng,
    pub entries: &'a [Entry],
}

/// The modifiers in force.
#[derive(Clone, Copy, Default)]
pub struct ActiveModifiers {
    pub match_case: bool,
    pub match_diacritics: bool,
    pub whole_word: bool,
}

type GeneratedQuery = (String, Expression);

impl QueryGenerator<'_> {
    /// Generates a conjunction of disjunctions, without groups that would make the precedence explicit.
    pub fn generate_query(&mut self, modifiers: ActiveModifiers, depth: u32) -> GeneratedQuery {
        let mut texts = Vec::new();
        let mut conjuncts = Vec::new();
        for _ in 0..choose_random(self.rng, &[1, 1, 1, 2, 2, 3]) {
            let terms = (0..choose_random(self.rng, &[1, 1, 2, 3])).map(|_| self.generate_term(modifiers, depth));
            let (terms, disjuncts): (Vec<_>, Vec<_>) = terms.unzip();
            texts.push(terms.join(choose_random(self.rng, &["|", " | "])));
            conjuncts.push(Any(disjuncts));
        }
        (texts.join(" "), All(conjuncts))
    }

    fn generate_term(&mut self, mut modifiers: ActiveModifiers, depth: u32) -> GeneratedQuery {
        let mut prefix = String::new();
        for (name, flag) in [
            ("case:", &mut modifiers.match_case),
            ("Diacritics:", &mut modifiers.match_diacritics),
            ("ww:", &mut modifiers.whole_word),
        ] {
            if self.rng.u8(..6) == 0 {
                *flag = !*flag;
                prefix += &format!("{}{name}", if *flag { "" } else { "no" });
            }
        }
        let (mut text, mut expression) = match self.rng.u8(..14) {
            0 | 1 if depth > 0 => {
                let (text, expression) = self.generate_query(modifiers, depth - 1);
                (format!("<{text}>"), expression)
            }
            0..7 => self.generate_text(modifiers),
            7 => self.generate_regex(modifiers, false),
            8 | 9 => self.generate_comparison(),
            _ => self.generate_function(modifiers),
        };
        if self.rng.u8(..8) == 0 {
            let (kind, is_directory) = choose_random(self.rng, &[("file:", false), ("folder:", true)]);
            (text, expression) = (format!("{kind}{text}"), All(vec![Directory(is_directory), expression]));
        }
        if self.rng.u8(..5) == 0 {
            (format!("!{prefix}{text}"), Not(expression.into()))
        } else {
            (prefix + &text, expression)
        }
    }

    fn generate_text(&mut self, modifiers: ActiveModifiers) -> GeneratedQuery {
        let from_path = self.rng.u8(..3) == 0;
        let mut text = self.generate_substring(from_path);
        let mut modifier = choose_random(self.rng, &["", "", "", "startwith:", "endwith:", "wfn:"]);
        if self.rng.u8(..3) == 0 {
            let inner: String = text.chars().map(|c| choose_random(self.rng, &[c, c, c, c, c, c, '?', '*'])).collect();
            let (before, after) = choose_random(self.rng, &[("*", "*"), ("*", ""), ("", "*"), ("", "")]);
            (text, modifier) = (format!("{before}{inner}{after}"), "wildcards:");
        }
        let subject = choose_random(self.rng, &["", "", "", "", "path:", "name:"]);
        let is_path = subject == "path:" || subject.is_empty() && (text.contains('/') || text.get(1..2) == Some(":"));
        let pattern = build_pattern(&text, modifier, modifiers);
        let modifier = if modifier == "wildcards:" && text.contains(['*', '?']) { "" } else { modifier };
        (format!("{subject}{modifier}{}", self.escape_text(&text)), if is_path { Path(pattern) } else { Name(pattern) })
    }

    /// Generates a `regex:` term or, with `is_regex_option`, a whole query for the `regex` option.
    pub fn generate_regex(&mut self, modifiers: ActiveModifiers, is_regex_option: bool) -> GeneratedQuery {
        let from_path = self.rng.bool();
        let at_start = self.rng.u8(..4) == 0;
        let at_end = self.rng.u8(..4) == 0;
        let (mut text, mut atoms) =
            if at_start { ("^".to_owned(), vec![]) } else { (String::new(), vec![Atom::AnySequence]) };
        for c in self.generate_substring(from_path).chars() {
            let literal = Atom::Char(fold_text(&c.to_string(), modifiers.match_case, modifiers.match_diacritics)[0]);
            let (source, atom) = match self.rng.u8(..10) {
                0 => (".".to_owned(), Atom::AnyChar),
                1 => (".*".to_owned(), Atom::AnySequence),
                2 if c.is_alphanumeric() => (format!("({c}|{c}{c}{{0}})"), literal),
                3..6 if c.is_ascii_digit() => (r"\d".to_owned(), Atom::Digit),
                3 if c == '/' => (r"\\".to_owned(), literal),
                _ if c == '.' => (r"\.".to_owned(), literal),
                _ => (c.to_string(), literal),
            };
            text += &source;
            atoms.push(atom);
        }
        if at_end {
            text.push('$')
        } else {
            atoms.push(Atom::AnySequence)
        }
        let is_path = is_regex_option || atoms.contains(&Atom::Char('/'));
        let pattern = Pattern { atoms, match_case: modifiers.match_case, match_diacritics: modifiers.match_diacritics };
        (
            if is_regex_option { text } else { format!("regex:\"{text}\"") },
            if is_path { Path(pattern) } else { Name(pattern) },
        )
    }

    fn generate_function(&mut self, modifiers: ActiveModifiers) -> GeneratedQuery {
        let entry = &self.entries[self.rng.usize(..self.entries.len())];
        let build_wildcard_pattern = |text: &str| build_pattern(text, "wildcards:", modifiers);
        let directory = entry.full_path.rsplit_once('/').unwrap().0;
        let (directory, prefix) =
            choose_random(self.rng, &[(directory, ""), (directory.rsplit_once('/').unwrap().1, "*/")]);
        let match_files =
            |patterns: Vec<Pattern>| All(vec![Directory(false), Any(patterns.into_iter().map(Name).collect())]);
        match self.rng.u8(..12) {
            0 | 1 => {
                let list = [choose_random(self.rng, &EXTENSIONS), choose_random(self.rng, &["gz", "rs", "t?t", "*"])];
                (
                    format!("ext:{}", list.join(";")),
                    match_files(list.map(|item| build_wildcard_pattern(&format!("*.{item}"))).into()),
                )
            }
            2 => ("ext:".into(), All(vec![Directory(false), Not(Name(build_wildcard_pattern("*.*")).into())])),
            3 => (
                "exe:".into(),
                match_files(
                    ["*.exe", "*.bat"].map(|item| build_pattern(item, "wildcards:", ActiveModifiers::default())).into(),
                ),
            ),
            4 => (
                format!("parent:{}", self.escape_text(directory)),
                Parent(build_wildcard_pattern(&format!("{prefix}{directory}"))),
            ),
            5 => (
                format!("ancestor:{}", self.escape_text(directory)),
                Path(build_wildcard_pattern(&format!("{prefix}{directory}/*"))),
            ),
            6 => {
                let text = self.generate_substring(false);
                (format!("child:{}", self.escape_text(&text)), Child(Name(build_pattern(&text, "", modifiers)).into()))
            }
            // Without a group, the list would consume a following `|`.
            7 => (
                format!("<filelist:{}|ab>", self.escape_text(&entry.name)),
                Any(vec![Name(build_wildcard_pattern(&entry.name)), Name(build_wildcard_pattern("ab"))]),
            ),
            8 => ("empty:".into(), Between("childcount", 0, 0)),
            // Windows has attributes of its own.
            9 if cfg!(unix) => {
                let letters = choose_random(self.rng, &["D", "H", "L", "r", "N", "DH", "hR"]);
                (format!("attrib:{letters}"), All(letters.to_uppercase().chars().map(Attribute).collect()))
            }
            10 if cfg!(unix) => ("attribdupe:".into(), Duplicate("attribdupe")),
            _ => {
                let function = choose_random(self.rng, &["dupe", "namepartdupe", "sizedupe", "dmdupe", "dcdupe"]);
                (format!("{function}:"), Duplicate(function))
            }
        }
    }

    fn generate_comparison(&mut self) -> GeneratedQuery {
        let functions = [
            "size",
            "size",
            "dm",
            "dm",
            "dc",
            "da",
            "depth",
            "len",
            "childcount",
            "childfilecount",
            "childfoldercount",
        ];
        let function = choose_random(self.rng, &functions);
        let mut values = [self.generate_value(function), self.generate_value(function)];
        values.sort_by_key(|&(_, first, _)| first);
        let [(value, first, last), (upper, _, upper_last)] = values;
        let between = |low, high| Between(function, low, high);
        let (text, expression) = match self.rng.u8(..10) {
            0 => (format!("<{value}"), between(i64::MIN, first - 1)),
            1 => (format!("<={value}"), between(i64::MIN, last)),
            2 => (format!(">{value}"), between(last + 1, i64::MAX)),
            3 => (format!(">={value}"), between(first, i64::MAX)),
            4 => (format!("={value}"), between(first, last)),
            5 => (format!("!={value}"), Any(vec![between(i64::MIN, first - 1), between(last + 1, i64::MAX)])),
            6 | 7 => (
                format!("{value}{}{upper}", choose_random(self.rng, &["..", "-"])),
                between(first, last.max(upper_last)),
            ),
            8 => ("unknown".into(), Unknown(function)),
            _ => (value.clone(), between(first, if value.ends_with("kb") { first + 1023 } else { last })),
        };
        (format!("{function}:{text}"), expression)
    }

    /// Returns a value for `function`, with the first and the last number that it denotes.
    fn generate_value(&mut self, function: &str) -> (String, i64, i64) {
        let exactly = |number: i64| (number.to_string(), number, number);
        match function {
            "size" => {
                let bytes = exactly(choose_random(self.rng, &SIZES));
                choose_random(self.rng, &[bytes.clone(), bytes, ("1kb".into(), 1024, 1024), ("tiny".into(), 1, 10_240)])
            }
            "dm" | "dc" | "da" => {
                let day = self.rng.i64(1..4);
                let hour = self.rng.i64(..).rem_euclid(24);
                // In winter, New York is five hours behind.
                let midnight = EPOCH + (day - 1) * 86_400 + 5 * 3600;
                let start = midnight + hour * 3600;
                let by_hour = (format!("2020-01-0{day}T{hour:02}"), start, start + 3599);
                choose_random(self.rng, &[by_hour, (format!("2020010{day}"), midnight, midnight + 86_399)])
            }
            "depth" => exactly(self.entries[0].full_path.matches('/').count() as i64 + self.rng.i64(-1..3).max(0)),
            "len" => exactly(self.rng.i64(0..14)),
            _ => exactly(self.rng.i64(0..5)),
        }
    }

    /// Returns a substring of a random entry's name or path, sometimes in another case or without diacritics.
    fn generate_substring(&mut self, from_path: bool) -> String {
        let entry = &self.entries[self.rng.usize(..self.entries.len())];
        let chars = fold_text(
            if from_path { &entry.full_path } else { &entry.name },
            self.rng.u8(..4) > 0,
            self.rng.u8(..4) > 0,
        );
        let start = if self.rng.u8(..4) == 0 { 0 } else { self.rng.usize(chars.len().saturating_sub(20)..chars.len()) };
        let end = if self.rng.u8(..4) == 0 { chars.len() } else { chars.len().min(start + self.rng.usize(1..8)) };
        let substring = String::from_iter(&chars[start..end]);
        if self.rng.u8(..8) == 0 { substring.to_uppercase() } else { substring }
    }

    /// Returns a random one of the ways to write `text` in a query.
    fn escape_text(&mut self, text: &str) -> String {
        let text = text
            .replace('/', choose_random(self.rng, &["/", "\\"]))
            .replace('é', choose_random(self.rng, &["é", "e\u{301}"]));
        match self.rng.u8(..3) {
            0 => format!("\"{text}\""),
            _ => text.replace(' ', choose_random(self.rng, &["\" \"", "#32:", "#x20:"])).replace('!', "\"!\""),
        }
    }
}

fn build_pattern(text: &str, modifier: &str, modifiers: ActiveModifiers) -> Pattern {
    let atom = |c| match c {
        '*' => Atom::AnySequence,
        '?' => Atom::AnyChar,
        c => Atom::Char(c),
    };
    let mut atoms: Vec<Atom> =
        fold_text(text, modifiers.match_case, modifiers.match_diacritics).into_iter().map(atom).collect();
    atoms.dedup_by(|a, b| *a == Atom::AnySequence && *b == Atom::AnySequence);
    if modifiers.whole_word && modifier != "wildcards:" {
        atoms = [&[Atom::WordBoundary], &atoms[..], &[Atom::WordBoundary]].concat();
    }
    if ["", "endwith:"].contains(&modifier) {
        atoms.insert(0, Atom::AnySequence);
    }
    if ["", "startwith:"].contains(&modifier) {
        atoms.push(Atom::AnySequence);
    }
    Pattern { atoms, match_case: modifiers.match_case, match_diacritics: modifiers.match_diacritics }
}
