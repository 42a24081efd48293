//! Compares the index with the naive evaluator, for random queries on random, changing trees.

use std::path::PathBuf;

use fastrand::Rng;
use quiver_name_index::{NameHit, NameIndex, NameQuery, ParseOptions, SortKey, SortSpec, parse_query, search_indexes};
use quiver_tree::CrawlThreadPool;

use crate::expression::{ActiveModifiers, QueryGenerator};
use crate::naive::{self, Entry};
use crate::random_tree::Alphabet;
use crate::{build_index, choose_random, create_parse_options, random_tree};

#[test]
fn single_volume_matches_naive_evaluator() {
    run_property_test(1, &["Top"], Alphabet::Unicode);
}

/// A block of ASCII names is searched in place, and any other block in a folded copy.
#[test]
fn ascii_volume_matches_naive_evaluator() {
    run_property_test(3, &["Top"], Alphabet::Ascii);
}

#[test]
fn two_volumes_match_naive_evaluator() {
    // `a b` sorts before `a/src` by bytes, but after it by path components.
    run_property_test(2, &["a b", "a/src"], Alphabet::Unicode);
}

/// Runs the comparison on one volume for each of `roots`. Set `QUIVER_SEED` to vary the trees and queries.
fn run_property_test(seed: u64, roots: &[&str], alphabet: Alphabet) {
    const ROUND_COUNT: usize = 5;
    const QUERIES_PER_ROUND: usize = 80;
    let seed = seed + std::env::var("QUIVER_SEED").map_or(0, |seed| 3 * seed.parse::<u64>().unwrap());
    let rng = &mut Rng::with_seed(seed);
    let pool = CrawlThreadPool::new(|| ());
    let directory = tempfile::tempdir().unwrap();
    let base_directory = quiver_os::canonicalize_path(directory.path()).unwrap();
    let roots: Vec<PathBuf> =
        roots.iter().map(|root| quiver_tree::join_tree_path(&base_directory, root.as_bytes())).collect();
    for root in &roots {
        std::fs::create_dir_all(root).unwrap();
        random_tree::create_random_tree(rng, alphabet, root, 600 / roots.len());
    }
    let indexes: Vec<NameIndex> = roots.iter().map(|root| build_index(root, &pool)).collect();
    let mut selective_count = 0;
    for _ in 0..ROUND_COUNT {
        let entries = naive::list_entries(&roots);
        assert!(entries.len() > 2 * quiver_tree::ENTRIES_PER_BLOCK);
        let directories = entries.iter().filter(|entry| entry.is_directory).map(|entry| &entry.path);
        let scopes: Vec<&PathBuf> = directories.chain(roots.iter().chain([&base_directory]).cycle().take(60)).collect();
        for _ in 0..QUERIES_PER_ROUND {
            let scope = (rng.u8(..4) == 0).then(|| choose_random(rng, &scopes));
            selective_count +=
                usize::from((1..entries.len()).contains(&compare_random_search(rng, &indexes, &entries, scope)));
        }
        for _ in 0..20 {
            let path = &entries[rng.usize(..entries.len())].path;
            let changed_paths = random_tree::apply_random_change(rng, alphabet, path);
            for volume in indexes.iter().map(|index| &index.volume).filter(|volume| path.starts_with(volume.root())) {
                if rng.u8(..10) == 0 {
                    assert!(volume.rescan(&pool, || false));
                    continue;
                }
                let directory = path.parent().filter(|&directory| directory != volume.root()).map(PathBuf::from);
                assert!(volume.apply_updates(&pool, volume.invalidate_paths(&changed_paths, true), || false, None));
                assert!(volume.apply_updates(
                    &pool,
                    volume.invalidate_paths(directory.as_slice(), false),
                    || false,
                    None
                ));
            }
        }
    }
    assert!(
        selective_count > ROUND_COUNT * QUERIES_PER_ROUND / 3,
        "only {selective_count} queries matched some entries and not others"
    );
}

/// Asserts that the index and the naive evaluator agree on one random search, and returns the match count.
fn compare_random_search(rng: &mut Rng, indexes: &[NameIndex], entries: &[Entry], scope: Option<&PathBuf>) -> usize {
    let [regex, match_case, whole_word, has_count, has_kind_filter] = [(); 5].map(|()| rng.u8(..12) == 0);
    let options = ParseOptions {
        regex,
        match_case,
        whole_word,
        directory_filter: has_kind_filter.then(|| rng.bool()),
        ..create_parse_options()
    };
    let mut generator = QueryGenerator { rng, entries };
    let modifiers = ActiveModifiers { match_case, whole_word, match_diacritics: false };
    let (mut text, expression) =
        if regex { generator.generate_regex(modifiers, true) } else { generator.generate_query(modifiers, 2) };
    let count = (has_count && !regex).then(|| rng.usize(..40));
    text.extend(count.map(|count| format!(" count:{count}")));
    let keys = [
        SortKey::Name,
        SortKey::Path,
        SortKey::Extension,
        SortKey::Size,
        SortKey::Modified,
        SortKey::Created,
        SortKey::Accessed,
    ];
    let sort = SortSpec { key: choose_random(rng, &keys), descending: rng.bool() };
    let offset = choose_random(rng, &[0, 0, 0, 1, 7, 130]);
    let limit = choose_random(rng, &[0, 1, 3, 10, 100, usize::MAX]);

    let in_scope =
        entries.iter().filter(|entry| scope.is_none_or(|scope| entry.path.parent().unwrap().starts_with(scope)));
    let of_kind =
        in_scope.filter(|entry| options.directory_filter.is_none_or(|directories| entry.is_directory == directories));
    let mut expected = naive::sort_entries(of_kind.filter(|entry| entry.matches(&expression, entries)), sort);
    expected.truncate(count.unwrap_or(usize::MAX));

    let context = format!("`{text}` {sort:?} from {offset} for {limit} in {scope:?} with {options:?}");
    let query = parse_query(&text, &options).expect(&context);
    let request = NameQuery { query, sort, offset, limit };
    let hits =
        search_indexes(&Vec::from_iter(indexes), scope.map(PathBuf::as_path), &request, &|| false).expect(&context);
    assert_eq!(hits.total_count, expected.len() as u64, "{context}");
    let page = expected.iter().skip(offset).take(limit).map(|entry| entry.path.clone());
    assert_eq!(Vec::from_iter(hits.page.iter().map(NameHit::path)), Vec::from_iter(page), "{context}");
    expected.len()
}
