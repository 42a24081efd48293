use std::fs::{self, File};

use quiver_content_index::{FileContent, MatchScope, QueryPlan, Segment, SegmentBuilder};

fn build_segment(texts: &[String]) -> (tempfile::TempDir, Segment) {
    let directory = tempfile::tempdir().unwrap();
    let mut builder = SegmentBuilder::default();
    for text in texts {
        builder
            .add_file(&FileContent::read(&mut text.as_bytes(), text.len() as u32, &mut Vec::new()).unwrap())
            .unwrap();
    }
    builder.write_segment(&directory.path().join("s")).unwrap();
    let segment = Segment::map(&File::open(directory.path().join("s")).unwrap()).unwrap();
    (directory, segment)
}

fn build_plan(pattern: &str) -> QueryPlan {
    QueryPlan::new(&regex_syntax::parse(pattern).unwrap())
}

fn find_documents(segment: &Segment, pattern: &str) -> Vec<u32> {
    let hits = segment.find_hits(&build_plan(pattern), MatchScope::Line).unwrap();
    (0..segment.document_count() as u32).filter(|&document| hits.get_document(document).is_some()).collect()
}

const TEXT_FRAGMENTS: [&str; 14] =
    ["ab", "Ab", "k", "K", "\u{212a}", "s", "ſ", "_x", "é", "É", "中", "foo", "BAR", "0"];

fn generate_regex(rng: &mut fastrand::Rng, depth: u32) -> String {
    let generate_subexpression = |rng: &mut fastrand::Rng| generate_regex(rng, depth - 1);
    let generate_part = |rng: &mut fastrand::Rng| match if depth == 0 { 9 } else { rng.u8(..16) } {
        0 => format!("({}|{})", generate_subexpression(rng), generate_subexpression(rng)),
        1 => format!(
            "(?:{}){}",
            generate_subexpression(rng),
            rng.choice(["?", "*", "+", "{2}", "{1,3}", "{5,}"]).unwrap()
        ),
        2 => format!("(?i:{})", generate_subexpression(rng)),
        3 => rng.choice(["[a-c]", "[kK0]", "[^a]", "[é-中]", ".", r"\b", r"\w+", r"\n", r"\s", ".*"]).unwrap().into(),
        _ => rng.choice(TEXT_FRAGMENTS).unwrap().to_string(),
    };
    (0..rng.usize(1..5)).map(|_| generate_part(rng)).collect()
}

#[test]
fn hits_have_no_false_negatives() {
    let mut rng = fastrand::Rng::with_seed(7);
    let texts: Vec<String> = (0..150)
        .map(|document| {
            let fragment_count = rng.usize(..if document % 50 == 0 { 12_000 } else { 60 });
            (0..fragment_count)
                .map(|_| if rng.u8(..12) == 0 { "\n" } else { rng.choice(TEXT_FRAGMENTS).unwrap() })
                .collect()
        })
        .collect();
    let (directory, mapped) = build_segment(&texts);
    let unmapped = Segment::open_unmapped(File::open(directory.path().join("s")).unwrap()).unwrap();

    let mut match_count = 0;
    let mut excluded_count = 0;
    for segment in [&mapped, &unmapped].into_iter().cycle().take(400) {
        let pattern = generate_regex(&mut rng, 2);
        let regex = regex::Regex::new(&pattern).unwrap();
        let line_hits = segment.find_hits(&build_plan(&pattern), MatchScope::Line).unwrap();
        let file_hits = segment.find_hits(&build_plan(&pattern), MatchScope::File).unwrap();
        for (document, text) in (0..).zip(&texts) {
            assert!(file_hits.get_document(document).is_some() || !regex.is_match(text), "{pattern} in {text}");
            excluded_count += usize::from(line_hits.get_document(document).is_none());
            let mut spans = Vec::new();
            line_hits.append_spans(document, &mut spans);
            let mut offset = 0;
            for line in text.split_inclusive('\n') {
                if regex.is_match(line.trim_end_matches('\n')) {
                    match_count += 1;
                    let is_covered =
                        spans.is_empty() || spans.iter().any(|span| (span.start..span.end).contains(&offset));
                    assert!(line_hits.get_document(document).is_some() && is_covered, "{pattern} in {line}");
                }
                offset += line.len() as u32;
            }
        }
    }
    assert!(match_count > 10_000 && excluded_count > 10_000, "{match_count} matched, {excluded_count} ruled out");
}

#[test]
fn case_sensitive_plan_excludes_other_cases() {
    let (_directory, segment) = build_segment(&["pm_resume()".into(), "PM_RESUME".into(), "other".into()]);
    assert_eq!(find_documents(&segment, "PM_RESUME"), [1]);
    assert_eq!(find_documents(&segment, "(?i)pm_RESUME"), [0, 1]);
    assert_eq!(find_documents(&segment, "[A-Z]+_RESUME|other"), [1, 2]);
}

#[test]
fn short_non_ascii_pattern_excludes_ascii_documents() {
    let mut texts: Vec<String> =
        (0..200).map(|document| (0..150).map(|n| format!("{} ", document * 7919 + n * 31)).collect()).collect();
    texts[7].push_str("中é");
    let (_directory, segment) = build_segment(&texts);
    for pattern in ["中", r"\p{Han}+", "(?i)É"] {
        assert_eq!(find_documents(&segment, pattern), [7], "{pattern}");
    }
}

#[test]
fn span_records_preceding_line_count() {
    let text = "filler line\n".repeat(5_000) + "the needle is here\n";
    let (_directory, segment) = build_segment(std::slice::from_ref(&text));
    let mut spans = Vec::new();
    segment.find_hits(&build_plan("needle is"), MatchScope::Line).unwrap().append_spans(0, &mut spans);
    let [span] = spans[..] else { panic!("{spans:?}") };
    assert_eq!((span.lines_before * 12, span.end as usize), (span.start, text.len()));
    assert!(span.end - span.start < 16 << 10);
}

#[test]
fn literals_of_two_and_three_bytes_exclude_other_documents() {
    let texts = ["xa_store(CRC)", "xa-store(crc)", "foo and bar", "foo alone", "ends in zq", "TODO"];
    let (_directory, segment) = build_segment(&texts.map(String::from));
    let cases: [(&str, &[u32]); _] = [
        ("xa_", &[0]),
        ("CRC", &[0]),
        ("crc", &[1]),
        ("(?i)crc", &[0, 1]),
        ("foo.*bar", &[2]),
        ("zq", &[4]),
        ("TODO|FIXME|XXX", &[5]),
    ];
    for (pattern, expected) in cases {
        assert_eq!(find_documents(&segment, pattern), expected, "{pattern}");
    }
}

#[test]
fn trigram_is_found_after_many_blocks_without_it() {
    let mut texts = vec!["a".to_owned(); 9_000];
    for index in [3, 8_900, 8_901, 8_999] {
        texts[index] = "xyz".into();
    }
    assert_eq!(find_documents(&build_segment(&texts).1, "xyz"), [3, 8_900, 8_901, 8_999]);
}

#[test]
fn corrupt_segment_gives_an_error_or_the_right_hits() {
    let (directory, _segment) = build_segment(&["some text".into(), "other".into()]);
    let path = directory.path().join("bad");
    let valid = fs::read(directory.path().join("s")).unwrap();
    let mut variants = vec![valid[..valid.len() - 8].to_vec(), Vec::new()];
    for offset in (0..valid.len()).step_by(1024) {
        let mut bytes = valid.clone();
        for byte in bytes[offset..].iter_mut().take(1024) {
            *byte = u8::from(*byte == 0);
        }
        variants.push(bytes);
    }
    for bytes in variants {
        fs::write(&path, bytes).unwrap();
        assert!(Segment::map(&File::open(&path).unwrap()).is_err());
        let Ok(segment) = Segment::open_unmapped(File::open(&path).unwrap()) else { continue };
        if let Ok(hits) = segment.find_hits(&build_plan("some text"), MatchScope::Line) {
            assert_eq!(hits.document_bitmap(), [1]);
        }
    }
}

#[test]
fn large_binary_file_is_not_read_to_its_end() {
    let bytes = vec![0; 4 << 20];
    let mut source = &bytes[..];
    let mut buffer = Vec::new();
    let content = FileContent::read(&mut source, bytes.len() as u32, &mut buffer).unwrap();
    assert!(source.len() > 3 << 20);
    SegmentBuilder::default().add_file(&content).unwrap();
}
