//! A reference implementation of the documented query semantics, evaluated entry by entry on a flat list.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use quiver_name_index::{SortKey, SortSpec};

use crate::to_slash_path;

pub enum Expression {
    All(Vec<Expression>),
    Any(Vec<Expression>),
    Not(Box<Expression>),
    Directory(bool),
    Name(Pattern),
    Path(Pattern),
    Parent(Pattern),
    Child(Box<Expression>),
    /// Matches a value in an inclusive range.
    Between(&'static str, i64, i64),
    Unknown(&'static str),
    Attribute(char),
    Duplicate(&'static str),
}

/// A pattern that must match the whole subject.
pub struct Pattern {
    pub atoms: Vec<Atom>,
    pub match_case: bool,
    pub match_diacritics: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Atom {
    Char(char),
    AnyChar,
    AnySequence,
    Digit,
    /// Matches anywhere except between two alphanumeric characters.
    WordBoundary,
}

pub struct Entry {
    pub path: PathBuf,
    pub full_path: String,
    pub name: String,
    pub is_directory: bool,
    /// The absolute path in each of the four foldings. The name starts at `name_offset` in all of them.
    folded_paths: [Vec<char>; 4],
    name_offset: usize,
    numeric_values: HashMap<&'static str, i64>,
    attributes: String,
    children: Vec<usize>,
    duplicate_functions: Vec<&'static str>,
}

/// Folds `text`. Only the letters that occur in the random trees are handled.
pub fn fold_text(text: &str, match_case: bool, match_diacritics: bool) -> Vec<char> {
    let text = text.replace("e\u{301}", "é").replace("E\u{301}", "É");
    let text = if match_diacritics {
        text
    } else {
        text.replace('é', "e").replace('É', "E").replace('ñ', "n").replace('Ñ', "N")
    };
    if match_case { text } else { text.to_lowercase() }.chars().collect()
}

pub fn list_entries(roots: &[PathBuf]) -> Vec<Entry> {
    let mut entries = Vec::new();
    for root in roots {
        walk_directory(root, &mut entries);
    }
    for function in ["dupe", "namepartdupe", "sizedupe", "dmdupe", "dcdupe", "attribdupe"] {
        let keys: Vec<Option<String>> = entries.iter().map(|entry| entry.get_duplicate_key(function)).collect();
        let mut counts = HashMap::new();
        for key in keys.iter().flatten() {
            *counts.entry(key).or_insert(0) += 1;
        }
        for (entry, key) in entries.iter_mut().zip(&keys) {
            entry.duplicate_functions.extend(key.as_ref().filter(|key| counts[key] > 1).map(|_| function));
        }
    }
    entries
}

fn walk_directory(directory: &Path, entries: &mut Vec<Entry>) -> Vec<usize> {
    let mut listing: Vec<_> = directory.read_dir().unwrap().map(Result::unwrap).collect();
    listing.sort_by_key(|dir_entry| dir_entry.file_name());
    let add_entry = |dir_entry: std::fs::DirEntry| {
        let path = dir_entry.path();
        let is_directory = dir_entry.file_type().unwrap().is_dir();
        let children = if is_directory { walk_directory(&path, entries) } else { Vec::new() };
        // Listing a directory can change its access date, so this comes second.
        let metadata = path.symlink_metadata().unwrap();
        let full_path = to_slash_path(&path);
        let name = dir_entry.file_name().into_string().unwrap();
        let folded_paths = [0, 1, 2, 3].map(|form| fold_text(&full_path, form & 1 != 0, form & 2 != 0));
        let name_offset = folded_paths[0].iter().rposition(|&c| c == '/').unwrap() + 1;
        let date = |time: Option<SystemTime>| Some(time?.duration_since(UNIX_EPOCH).unwrap().as_secs() as i64);
        let count_children =
            |directories| children.iter().filter(|&&child| entries[child].is_directory == directories).count() as i64;
        let numeric_values = [
            ("size", (!is_directory).then_some(metadata.len() as i64)),
            ("dm", date(metadata.modified().ok())),
            ("dc", date(metadata.created().ok()).filter(|&date| date > 0)),
            ("da", date(metadata.accessed().ok())),
            ("depth", Some(full_path.matches('/').count() as i64)),
            ("len", Some((folded_paths[0].len() - name_offset) as i64)),
            ("childcount", is_directory.then_some(children.len() as i64)),
            ("childfilecount", is_directory.then(|| count_children(false))),
            ("childfoldercount", is_directory.then(|| count_children(true))),
        ];
        let numeric_values =
            numeric_values.into_iter().filter_map(|(function, value)| Some((function, value?))).collect();
        let flags = [is_directory, name.starts_with('.'), metadata.is_symlink(), metadata.permissions().readonly()];
        let letters = "DHLRN".chars().zip(flags.into_iter().chain([!flags.contains(&true)]));
        let attributes = letters.filter_map(|(letter, is_set)| is_set.then_some(letter)).collect();
        entries.push(Entry {
            path,
            full_path,
            name,
            is_directory,
            folded_paths,
            name_offset,
            numeric_values,
            attributes,
            children,
            duplicate_functions: vec![],
        });
        entries.len() - 1
    };
    listing.into_iter().map(add_entry).collect()
}

impl Entry {
    pub fn matches(&self, expression: &Expression, entries: &[Entry]) -> bool {
        let form = |pattern: &Pattern| {
            &self.folded_paths[usize::from(pattern.match_case) + 2 * usize::from(pattern.match_diacritics)][..]
        };
        match expression {
            Expression::All(parts) => parts.iter().all(|part| self.matches(part, entries)),
            Expression::Any(parts) => parts.iter().any(|part| self.matches(part, entries)),
            Expression::Not(inner) => !self.matches(inner, entries),
            Expression::Directory(expected) => self.is_directory == *expected,
            Expression::Name(pattern) => match_atoms(&pattern.atoms, &form(pattern)[self.name_offset..], 0),
            Expression::Path(pattern) => match_atoms(&pattern.atoms, form(pattern), 0),
            Expression::Parent(pattern) => match_atoms(&pattern.atoms, &form(pattern)[..self.name_offset - 1], 0),
            Expression::Child(inner) => self.children.iter().any(|&child| entries[child].matches(inner, entries)),
            Expression::Between(function, low, high) => {
                self.numeric_values.get(function).is_some_and(|n| low <= n && n <= high)
            }
            Expression::Unknown(function) => !self.numeric_values.contains_key(function),
            Expression::Attribute(letter) => self.attributes.contains(*letter),
            Expression::Duplicate(function) => self.duplicate_functions.contains(function),
        }
    }

    fn get_duplicate_key(&self, function: &str) -> Option<String> {
        let stem =
            self.name.rsplit_once('.').map(|(stem, _)| stem).filter(|stem| !stem.is_empty() && !self.is_directory);
        match function {
            "dupe" => Some(String::from_iter(fold_text(&self.name, false, true))),
            "namepartdupe" => Some(String::from_iter(fold_text(stem.unwrap_or(&self.name), false, true))),
            "attribdupe" => Some(self.attributes.clone()),
            _ => self.numeric_values.get(function.trim_end_matches("dupe")).map(i64::to_string),
        }
    }

    fn get_sort_key(&self, key: SortKey) -> Option<(i64, String)> {
        let number = |function| Some((*self.numeric_values.get(function)?, String::new()));
        match key {
            SortKey::Name => Some((0, self.name.to_ascii_lowercase())),
            SortKey::Extension if self.is_directory => None,
            SortKey::Extension => Some((0, self.name.rsplit_once('.')?.1.to_ascii_lowercase())),
            SortKey::Path => Some((0, self.get_path_sort_key())),
            SortKey::Size => number("size"),
            SortKey::Modified => number("dm"),
            SortKey::Created => number("dc"),
            SortKey::Accessed => number("da"),
        }
    }

    /// Returns a key that sorts by the directory's components and then by the entry's name.
    fn get_path_sort_key(&self) -> String {
        format!("{}\0{}", self.full_path.rsplit_once('/').unwrap().0.replace('/', "\u{1}"), self.name)
    }
}

pub fn sort_entries<'e>(entries: impl Iterator<Item = &'e Entry>, sort: SortSpec) -> Vec<&'e Entry> {
    let mut keyed: Vec<_> =
        entries.map(|entry| (entry.get_sort_key(sort.key), entry.get_path_sort_key(), entry)).collect();
    keyed.sort_by(|a, b| {
        let by_key: Ordering = if sort.descending { b.0.cmp(&a.0) } else { a.0.cmp(&b.0) };
        a.0.is_none().cmp(&b.0.is_none()).then(by_key).then_with(|| a.1.cmp(&b.1))
    });
    keyed.into_iter().map(|(_, _, entry)| entry).collect()
}

fn match_atoms(atoms: &[Atom], text: &[char], position: usize) -> bool {
    let [atom, rest @ ..] = atoms else { return position == text.len() };
    match *atom {
        Atom::AnySequence => {
            rest.is_empty()
                || match_atoms(rest, text, position)
                || position < text.len() && match_atoms(atoms, text, position + 1)
        }
        Atom::WordBoundary => {
            let is_inside = position > 0
                && position < text.len()
                && text[position - 1].is_alphanumeric()
                && text[position].is_alphanumeric();
            !is_inside && match_atoms(rest, text, position)
        }
        _ if position == text.len() => false,
        Atom::Char(c) => text[position] == c && match_atoms(rest, text, position + 1),
        Atom::Digit => text[position].is_ascii_digit() && match_atoms(rest, text, position + 1),
        Atom::AnyChar => match_atoms(rest, text, position + 1),
    }
}
