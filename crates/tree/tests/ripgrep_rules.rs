//! On random trees with random ignore files, a filter selects the same files as ripgrep's walker.

use std::fs;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use ignore::WalkBuilder;
use ignore::overrides::OverrideBuilder;
use ignore::types::TypesBuilder;
use quiver_tree::{DirectoryId, FileFilter, SelectedFile, Selection};

const DIRECTORIES: [&str; 7] = ["", "a/", "a/b/", "a/b/c/", "a/.h/", "d/", "d/b/"];
const NAMES: [&str; 5] = ["x.rs", "y.log", ".z.rs", "w", "keep.log"];
const IGNORE_FILES: [&str; 5] = [".gitignore", ".gitignore", ".ignore", ".rgignore", ".git/info/exclude"];
const IGNORE_PATTERNS: [&str; 12] =
    ["*.log", "!keep.log", "b/", "!b/", "/b", "/w", "b/x.rs", "**/c/*", "!.*", ".*", "*", "!*/"];

#[test]
fn filter_selects_same_files_as_ripgrep() {
    let mut selected_count = 0;
    let mut ignored_count = 0;
    for seed in 0..300 {
        let rng = &mut Rng::with_seed(seed);
        let directory = tempfile::tempdir().unwrap();
        let base_directory = quiver_os::canonicalize_path(directory.path()).unwrap();
        create_random_tree(&base_directory, rng);
        let root = base_directory.join(rng.choice(["", "", "a", "a/b"]).unwrap());
        let selection = generate_selection(rng);

        let filter = FileFilter::new(&selection).unwrap();
        let tree = quiver_tree::scan_tree(&root, b"", &filter, &|| false);
        let mut actual = Vec::new();
        let add_file = |file: SelectedFile<'_>| {
            actual.push(quiver_tree::join_tree_path(&root, &[file.directory_path, file.name].concat()));
        };
        let summary = filter.walk_tree(&tree, DirectoryId::ROOT, b"", |_| true, add_file);

        assert_eq!(actual, list_with_ripgrep_walker(&root, &selection), "seed {seed}");
        selected_count += actual.len();
        ignored_count += summary.skipped_paths.ignored.count;
    }
    assert!(selected_count > 1000 && ignored_count > 100, "{selected_count} selected, {ignored_count} ignored");
}

fn create_random_tree(root: &Path, rng: &mut Rng) {
    let write_file = |path: &str, text: &str| {
        fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
        fs::write(root.join(path), text).unwrap();
    };
    for directory in DIRECTORIES {
        for name in NAMES {
            write_file(&format!("{directory}{name}"), "");
        }
    }
    for _ in 0..rng.usize(1..7) {
        let path = format!("{}{}", rng.choice(DIRECTORIES).unwrap(), rng.choice(IGNORE_FILES).unwrap());
        write_file(&path, &rng.choose_multiple(IGNORE_PATTERNS, 2).join("\n"));
        if let Some(git_directory) = path.strip_suffix("info/exclude") {
            fs::create_dir_all(root.join(git_directory).join("objects")).unwrap();
        }
    }
    if rng.bool() {
        fs::create_dir_all(root.join(".git/objects")).unwrap();
    }
}

fn generate_selection(rng: &mut Rng) -> Selection {
    let overrides = [None, None, None, Some("*.log"), Some("!b"), Some("*")];
    Selection {
        include_hidden: rng.u8(..4) == 0,
        include_ignored: rng.u8(..6) == 0,
        overrides: Vec::from_iter(rng.choice(overrides).flatten().map(String::from)),
        types: if rng.u8(..5) == 0 { vec!["rust".to_owned()] } else { Vec::new() },
        types_include_hidden: true,
        ..Selection::default()
    }
}

fn list_with_ripgrep_walker(root: &Path, selection: &Selection) -> Vec<PathBuf> {
    let mut overrides = OverrideBuilder::new(root);
    for glob in &selection.overrides {
        overrides.add(glob).unwrap();
    }
    let mut types = TypesBuilder::new();
    for name in &selection.types {
        types.add_defaults().select(name);
    }
    let mut walker = WalkBuilder::new(root);
    walker.standard_filters(!selection.include_ignored).hidden(!selection.include_hidden).sort_by_file_name(Ord::cmp);
    walker.overrides(overrides.build().unwrap()).types(types.build().unwrap());
    if !selection.include_ignored {
        walker.add_custom_ignore_filename(".rgignore");
    }
    walker.build().map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file()).collect()
}
