use super::*;
use crate::{Source, filter};

const DIALECTS: [Dialect; 5] =
    [Dialect::PLAIN, Dialect::FULL, Dialect::WITHOUT_DATES, Dialect::WITHOUT_SITES, Dialect::SCRAPED_ENGINE];

#[test]
fn directives_are_formatted_for_each_dialect() {
    // Each row is the input, then its text in the full, scraped-engine and plain dialects.
    for row in [
        "async domain:Docs.rs since:2024 | async site:docs.rs after:2024-01-01 | async site:docs.rs after:2024-01-01 | async",
        "site:a.org/b inurl:issues panic | panic site:a.org/b inurl:issues | panic a.org/b issues | panic issues",
        "(site:a.com OR site:b.org) x | x (site:a.com OR site:b.org) | x (site:a.com OR site:b.org) | x",
        "x site:a.com site:b.org/c | x (site:a.com OR site:b.org/c) | x a.com b.org/c | x",
        "site:https://*.arxiv.org/ | site:arxiv.org | site:arxiv.org | arxiv.org",
        "x site: a.org EXT:.PDF | x site:a.org filetype:pdf | x site:a.org filetype:pdf | x",
        "allintitle: tips -cheap | intitle:tips -intitle:cheap | intitle:tips -intitle:cheap | tips",
        "x title:“a b” | x intitle:\"a b\" | x intitle:\"a b\" | x a b",
        "until:25/12/2024 x | x before:2024-12-25 | x before:2024-12-25 | x",
        "a OR b --force -site:c.org | a OR b --force -site:c.org | a OR b --force -site:c.org | a b --force",
        "x lang:pt_BR | x | x | x",
    ] {
        let (input, expected) = row.split_once(" | ").unwrap();
        let query = Query::parse(input).unwrap();
        assert_eq!(
            [Dialect::FULL, Dialect::SCRAPED_ENGINE, Dialect::PLAIN]
                .map(|dialect| query.format_for_dialect(dialect))
                .join(" | "),
            expected
        );
    }
}

#[test]
fn code_fragments_are_not_parsed_as_directives() {
    for input in [
        "git push --force",
        "gcc  -O2 warning",
        "error: url: invalid",
        "a | b && c",
        "std::vec url::Url allintitle::x",
        "TS2345: https://a.org/site:b.org",
        "host:localhost host:127.0.0.1 lang:go",
        "after:2024-02-31 before:hover",
        "\"site:a.org in a phrase\"",
        "the site: down",
    ] {
        let query = Query::parse(input).unwrap();
        for dialect in DIALECTS {
            assert_eq!(query.format_for_dialect(dialect), input);
        }
    }
}

#[test]
fn hosts_are_deduplicated_and_excluded_path_does_not_exclude_host() {
    let query = Query::parse("site:a.org/x site:b.org site:a.org/y -site:c.org/z -site:d.org").unwrap();
    assert_eq!([query.get_hosts(false), query.get_hosts(true)], [vec!["a.org", "b.org"], vec!["d.org"]]);
}

#[test]
fn length_limit_counts_characters() {
    assert!(Query::parse(&"中".repeat(MAX_QUERY_CHARACTERS)).is_ok());
    assert!(Query::parse(&"x".repeat(MAX_QUERY_CHARACTERS + 1)).is_err());
    assert!(Query::parse(" \n\u{3000}").is_err());
}

#[test]
fn random_queries_never_panic_and_are_unchanged_without_directives() {
    let text =
        " , , ,\t,\u{3000},\",“,”,(,),-,--,OR,|,/,.,*,%,%e4,\0,İ,ß,中,🦀,a.org,x,2024,13,-128,99999,std::,E1:,://,zh";
    let names = " site:, -site:,site:, host:, inurl:, title:, ext:, after:, before:, lang:, allintitle:, allinurl:,:";
    let text: Vec<&str> = text.split(',').collect();
    let all_pieces: Vec<&str> = text.iter().copied().chain(names.split(',')).collect();
    let source = Source::new("https://a.org/中/%ff.x", "İ ß x", "-x 🦀", "2024-01-01").unwrap();
    let mut random = fastrand::Rng::with_seed(7);
    for iteration in 0..20_000 {
        let is_plain = iteration % 2 == 0;
        let pieces = if is_plain { &text } else { &all_pieces };
        let input: String = (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let Ok(query) = Query::parse(&input) else {
            assert_eq!(input.trim(), "");
            continue;
        };
        for formatted in DIALECTS.map(|dialect| query.format_for_dialect(dialect)) {
            assert!(
                if is_plain { formatted == input.trim() } else { !formatted.is_empty() },
                "{input:?} became {formatted:?}"
            );
        }
        let mut sources = vec![source.clone()];
        filter::apply_directives(&query, None, &mut sources);
        assert_eq!(sources.len(), 1, "{input:?}");
    }
}

#[test]
fn unpaired_quote_does_not_hide_directives() {
    for input in ["27\" monitor site:a.org", "site:a.org 27\" monitor"] {
        let query = Query::parse(input).unwrap();
        assert_eq!(query.get_hosts(false), ["a.org"], "{input}");
        assert_eq!(query.format_for_dialect(Dialect::FULL), "site:a.org 27\" monitor");
    }
}

#[test]
fn ideographic_full_stop_is_trimmed_from_site() {
    assert_eq!(Query::parse("site:a.org。 site:。 site:。b。org").unwrap().get_hosts(false), ["a.org", "b.org"]);
}

#[test]
fn url_in_site_path_does_not_replace_host() {
    assert_eq!(Query::parse("site:a.org/web/https://b.org").unwrap().get_hosts(false), ["a.org"]);
}

#[test]
fn group_parenthesis_is_not_part_of_quoted_value() {
    let query = Query::parse("(intitle:\"f(x)\")").unwrap();
    assert_eq!(Vec::from_iter(query.get_constraint_values(DirectiveField::Title, false)), ["f(x)"]);
}
