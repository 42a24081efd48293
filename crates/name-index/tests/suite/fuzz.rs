//! Checks that random text either parses to a searchable query or fails with a column inside the text.

use fastrand::Rng;
use quiver_name_index::{NameQuery, NameSearchError, ParseOptions, SortSpec, parse_query, search_indexes};
use quiver_tree::CrawlThreadPool;

use crate::{build_index, choose_random, create_parse_options, random_tree};

const SYNTAX_TOKENS: &str = "< > | ! \" * ? / \\ ~/ : ; , . .. - = != <= >= ( ) [ ] { } ^ $ + # \t \0 \u{301} é ß İ 文 😀 a src c: \
    lt: quot: #0: #x301: #xd800: #1114111: \\b (?i) (?-u) \\xff";
const FUNCTION_TOKENS: &str = "case: nocase: diacritics: file: folder: path: name: regex: wildcards: wfn: ww: startwith: endwith: ext: \
    size: dm: dc: da: rc: parent: ancestor: depth: root: len: child: empty: childcount: attrib: dupe: dadupe: filelist: count: \
    exe: content: no:";
const VALUE_TOKENS: &str = "0 1 12 31 0000 2026 9999 4294967295 99999999999999999999 2026-03-08 T 02:30 kb tb huge unknown today \
    last next this past days years week mar fri";

#[test]
fn random_queries_never_panic_and_error_columns_are_in_range() {
    let rng = &mut Rng::with_seed(3);
    let directory = tempfile::tempdir().unwrap();
    random_tree::create_random_tree(rng, random_tree::Alphabet::Unicode, directory.path(), 40);
    let index = build_index(directory.path(), &CrawlThreadPool::new(|| ()));
    let [syntax_tokens, function_tokens, value_tokens] =
        [SYNTAX_TOKENS, FUNCTION_TOKENS, VALUE_TOKENS].map(|tokens| Vec::from_iter(tokens.split(' ')));
    let mut searched_count = 0;
    let mut rejected_count = 0;
    for _ in 0..8000 {
        let mut text = String::new();
        for _ in 0..rng.usize(..4) {
            text.extend((0..rng.usize(..3)).map(|_| choose_random(rng, &function_tokens)));
            for _ in 0..rng.usize(..4) {
                let tokens = choose_random(rng, &[&syntax_tokens, &value_tokens]);
                text += choose_random(rng, tokens);
            }
            text += choose_random(rng, &["", " "]);
        }
        let options = ParseOptions {
            regex: rng.u8(..10) == 0,
            whole_word: rng.bool(),
            home_directory: Some(directory.path().into()),
            ..create_parse_options()
        };
        match parse_query(&text, &options) {
            Ok(query) => {
                let request = NameQuery {
                    query,
                    sort: SortSpec::default(),
                    offset: choose_random(rng, &[0, usize::MAX]),
                    limit: 3,
                };
                let result = search_indexes(&[&index], None, &request, &|| false);
                assert!(!matches!(result, Err(NameSearchError::Cancelled)), "{text:?}");
                searched_count += usize::from(result.is_ok());
            }
            Err(error) => {
                assert!((1..=text.chars().count()).contains(&error.column), "{text:?}: {error}");
                rejected_count += 1;
            }
        }
    }
    assert!(searched_count > 1000 && rejected_count > 1000, "{searched_count} searched, {rejected_count} refused");
}
