//! `ops_read` on valid and corrupt PDFs.

use std::cell::Cell;
use std::path::Path;

use serde_json::{Value, json};

use crate::repo::{Repo, ToolResponse};

#[test]
fn pages_are_read_by_range() {
    let repo = create_repo_with_pdf(build_pdf(&[
        build_text_stream("one"),
        build_text_stream("two"),
        build_text_stream("three"),
    ]));
    let pages = |range: &str| read_pdf(&repo, json!({ "pages": range }));
    assert_eq!(get_extracted_text(&pages("2")), "--- Page 2 ---\ntwo");
    assert_eq!(get_extracted_text(&pages("2-")), "--- Page 2 ---\ntwo\n--- Page 3 ---\nthree");
    assert_eq!(get_extracted_text(&pages("3-9")), "--- Page 3 ---\nthree");
    assert_response_contains(&pages("4"), "only 3 page(s)");
    assert_response_contains(&pages("2-1"), "must be a number or a range");
}

#[test]
fn gaps_become_spaces_and_lines() {
    let content = "BT /L 10 Tf 50 700 Td [(k) -30 (ern) -250 (word)] TJ 0 -12 Td 2 Tr (outlined) Tj \
                   0 -30 Td 3 Tr (\\256rst hidden) Tj ET";
    let response = read_pdf(&create_repo_with_pdf(build_pdf(&[build_stream("", content)])), json!({}));
    assert_eq!(get_extracted_text(&response), "--- Page 1 ---\nkern word\noutlined\n\nfirst hidden");
}

#[test]
fn next_arguments_return_every_line_once() {
    let line = |number| format!("line {number} {}", "x".repeat(150));
    let page = |page: u32| {
        let lines: String = (page * 50..(page + 1) * 50).map(|number| format!("({})'", line(number))).collect();
        build_stream("", format!("BT /L 4 Tf 5 TL 0 700 Td {lines} ET"))
    };
    let repo = create_repo_with_pdf(build_pdf(&(0..16).map(page).collect::<Vec<_>>()));
    let mut responses = vec![read_pdf(&repo, json!({}))];
    while let Some(next) = responses.last().unwrap().structured_content.get("next").cloned() {
        assert!(responses.len() < 50, "{next}");
        responses.push(repo.call_tool_without_index("ops_read", next));
    }
    let lines = responses
        .iter()
        .flat_map(|response| get_extracted_text(response).lines())
        .filter(|line| !line.starts_with("--- Page"));
    assert_eq!(lines.collect::<Vec<_>>(), (0..800).map(line).collect::<Vec<_>>());
    assert!(responses.len() > 1);
}

#[test]
fn cjk_is_decoded_through_predefined_cmaps() {
    let content = "BT /GB 10 Tf 50 700 Td <d6d0cec4> Tj /JP 10 Tf 0 -12 Td <93fa967b8cea> Tj \
                   /KR 10 Tf 0 -12 Td <d55cae00> Tj ET";
    assert_eq!(
        get_extracted_text(&read_pdf(&create_repo_with_pdf(build_pdf(&[build_stream("", content)])), json!({}))),
        "--- Page 1 ---\n中文\n日本語\n한글"
    );
}

#[test]
fn scanned_page_is_reported() {
    let repo = create_repo_with_pdf(build_pdf(&[
        build_text_stream("cover"),
        build_stream("", "BI /W 1 /H 1 /BPC 8 /CS /G ID x EI"),
    ]));
    assert_response_contains(&read_pdf(&repo, json!({ "pages": "2" })), "probably scanned");
    assert_response_contains(&read_pdf(&repo, json!({})), "may be scanned: 2");
}

#[test]
fn page_without_text_or_graphics_is_not_reported_as_scanned() {
    let response = read_pdf(
        &create_repo_with_pdf(build_pdf(&[build_text_stream("cover"), build_stream("", "%@! ) >> garbage")])),
        json!({}),
    );
    assert_response_contains(&response, "blank or damaged: 2");
    assert!(!response.text.contains("scanned"), "{}", response.text);
}

#[test]
fn an_encrypted_pdf_is_read_only_if_it_needs_no_password() {
    let encrypted = |user: &str| {
        let owner = "o".repeat(32);
        let trailer =
            format!("/ID [(id) (id)] /Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O ({owner}) /U <{user}> >>");
        // `BT/L 9 Tf(open)Tj ET` in 40-bit RC4, under the empty password.
        let content =
            build_stream("", b"\x04\x93\x5f\x64\x59\xdc\xca\xbe\xf9\x9a\xce\x8c\xbf\xe9\x72\xd7\x34\x44\x0a\x75");
        read_pdf(&create_repo_with_pdf(assemble_pdf(&[content], "", &trailer)), json!({}))
    };
    assert_eq!(
        get_extracted_text(&encrypted("4b8d152bd247508415c974c378fb41d8aa695269e0df492f90ec44b49adfe0d7")),
        "--- Page 1 ---\nopen"
    );
    assert_response_contains(&encrypted(&"ab".repeat(32)), "is encrypted");
}

#[test]
fn truncated_pdf_returns_remaining_pages_or_reports_corruption() {
    let pdf = build_pdf(&[build_text_stream("one"), build_text_stream("two")]);
    let truncate_before =
        |word: &[u8]| pdf[..pdf.windows(word.len()).position(|bytes| bytes == word).unwrap()].to_vec();
    assert_response_contains(&read_pdf(&create_repo_with_pdf(truncate_before(b"/Kids")), json!({})), "is damaged");
    assert_response_contains(&read_pdf(&create_repo_with_pdf(truncate_before(b"(one")), json!({})), "is damaged");
    assert_response_contains(&read_pdf(&create_repo_with_pdf(truncate_before(b"trailer")), json!({})), "two");
}

#[test]
fn corrupt_page_does_not_affect_other_pages() {
    let response = read_pdf(&create_repo_with_pdf(build_pdf(&[b"42".to_vec(), build_text_stream("two")])), json!({}));
    assert_eq!(
        get_extracted_text(&response),
        "--- Page 1 ---\n(This page is damaged, and cannot be read.)\n--- Page 2 ---\ntwo"
    );
}

#[test]
fn bit_flips_return_pages_or_report_corruption() {
    let repo = Repo::new(&[]);
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..40 {
        let mut bytes = build_pdf(&[build_text_stream("one"), build_text_stream("two")]);
        let len = bytes.len();
        for _ in 0..20 {
            bytes[rng.usize(5..len)] ^= 1 << rng.u8(..8);
        }
        repo.write_file("a.pdf", bytes);
        let response = read_pdf(&repo, json!({}));
        assert!(response.text.contains("--- Page 1 ---") || response.text.contains("is damaged"), "{}", response.text);
    }
}

#[test]
fn cyclic_page_tree_is_read_once() {
    let response = read_pdf(&create_repo_with_pdf(assemble_pdf(&[build_text_stream("one")], "2 0 R", "")), json!({}));
    assert_eq!(get_extracted_text(&response), "--- Page 1 ---\none");
}

#[test]
fn decompression_bomb_is_aborted_and_the_engine_keeps_running() {
    let repo = create_repo_with_pdf(build_pdf(&[build_decompression_bomb(), build_text_stream("two")]));
    assert_response_contains(&read_pdf(&repo, json!({})), "of memory");
    assert_eq!(get_extracted_text(&read_pdf(&repo, json!({ "pages": "2" }))), "--- Page 2 ---\ntwo");
}

#[test]
fn extraction_stops_on_cancellation() {
    let repo = create_repo_with_pdf(build_pdf(&[build_decompression_bomb()]));
    let poll_count = Cell::new(0);
    let is_cancelled = || poll_count.replace(poll_count.get() + 1) == 2;
    let program = Path::new(env!("CARGO_BIN_EXE_quiver"));
    let error = quiver_pdf::extract_text(program, &repo.get_path("a.pdf"), 1..=1, 100, &is_cancelled).unwrap_err();
    assert!(error.to_string().contains("cancelled"), "{error}");
}

#[test]
fn right_to_left_text_is_in_logical_order() {
    // Each left side is drawn from left to right.
    for (visual, expected) in [
        ("\u{5dd}\u{5d5}\u{5dc}\u{5e9}", "שלום"),
        // Presentation forms, with a lam-alef ligature.
        ("\u{fee1}\u{fefc}\u{feb3}", "سلام"),
        ("\u{5d3}\u{5d2} 12.50 \u{5d1}\u{5d0}", "\u{5d0}\u{5d1} 12.50 \u{5d2}\u{5d3}"),
        ("\u{661}\u{662} \u{628}\u{627}", "\u{627}\u{628} \u{661}\u{662}"),
        ("20-10 \u{628}\u{627}", "\u{627}\u{628} 10-20"),
        (".\u{5d3}\u{5d2} Win 10 \u{5d1}\u{5d0}", "\u{5d0}\u{5d1} Win 10 \u{5d2}\u{5d3}."),
        ("say \u{5d3}\u{5d2} \u{5d1}\u{5d0} twice.", "say \u{5d0}\u{5d1} \u{5d2}\u{5d3} twice."),
        ("(\u{5d3}\u{5d2}) \u{5d1}\u{5d0}", "\u{5d0}\u{5d1} (\u{5d2}\u{5d3})"),
        (")\u{5d3}\u{5d2}( \u{5d1}\u{5d0}", "\u{5d0}\u{5d1} (\u{5d2}\u{5d3})"),
    ] {
        let codes: String = ('A'..).take(visual.chars().count()).collect();
        assert_eq!(extract_mapped_text(visual, &format!("({codes}) Tj")), expected);
    }
    let drawn_from_right = "(A) Tj -7 0 Td (B) Tj -12 0 Td (C) Tj -7 0 Td (D) Tj";
    assert_eq!(extract_mapped_text("אבגד", drawn_from_right), "אב גד");
    // A vowel point that is drawn before its letter.
    let pointed = extract_mapped_text("\u{5d1}\u{5b8}\u{5d0}", "(A) Tj 8 0 Td (B) Tj -1 0 Td (C) Tj");
    assert_eq!(pointed, "\u{5d0}\u{5b8}\u{5d1}");
}

#[test]
fn ligatures_are_expanded() {
    assert_eq!(extract_mapped_text("\u{fb01}r\u{fb06}²", "(ABCD) Tj"), "first²");
}

#[test]
fn glyph_that_is_mapped_to_no_text_is_omitted() {
    assert_eq!(extract_mapped_text("o\0k", "(ABC) Tj"), "ok");
}

#[test]
fn stacked_cjk_glyphs_are_one_line() {
    let columns = "(A) Tj 0 -10 Td (B) Tj -15 10 Td (C) Tj 0 -10 Td (D) Tj";
    assert_eq!(extract_mapped_text("春夏秋冬", columns), "春夏\n秋冬");
    assert_eq!(extract_mapped_text("男女", "(A) Tj 0 -14 Td (B) Tj"), "男\n女");
    assert_eq!(extract_mapped_text("12", "(A) Tj 0 -10 Td (B) Tj"), "1\n2");
}

#[test]
fn type3_glyph_that_is_named_by_its_code_is_decoded() {
    let glyph = build_stream("", "600 0 0 0 600 700 d1 0 0 500 700 re f");
    let font = format!(
        "/Subtype /Type3 /FontBBox [0 0 600 700] /FontMatrix [.001 0 0 .001 0 0] /FirstChar 72 /LastChar 105 \
         /Widths [{}] /Encoding << /Differences [72 /a72 /star7 105 /a105] >> \
         /CharProcs << /a72 5 0 R /star7 5 0 R /a105 5 0 R >>",
        "600 ".repeat(34)
    );
    assert_eq!(get_page_text(&read_single_page(&font, "(HiI) Tj", "", vec![glyph])), "Hi\u{fffd}");
}

#[test]
fn form_values_are_listed_once() {
    let appearance = build_stream("/Subtype /Form /BBox [0 0 90 20]", "BT /F 10 Tf 2 5 Td (Ana) Tj ET");
    let widgets = [
        "/FT /Tx /T (city) /V (Lisbon)",
        "/FT /Tx /T (f1) /TU (Name:) /V (Ana) /AP << /N 5 0 R >>",
        "/Parent << /FT /Tx /T (wide) /V <feff4e2d> >>",
        "/FT /Tx /T (price) /V (5 \\240)",
        "/FT /Ch /T (size) /V (l) /Opt [[(s) (Small)] [(l) (Large)]]",
        "/AS /Off /Parent << /FT /Btn /T (pay) /V /Card >>",
        "/AS /Card /Parent << /FT /Btn /T (pay) /V /Card >>",
        "/FT /Tx /T (empty) /V ()",
        "/FT /Tx /T (hidden) /V (a) /F 2",
        "/FT /Tx /T (password) /V (a) /Ff 8192",
    ];
    let annotations =
        widgets.map(|entries| format!("<< /Subtype /Widget /Rect [100 695 190 715] {entries} >>")).concat();
    let response = read_single_page(HELVETICA, "(City:) Tj", &format!("/Annots [{annotations}]"), vec![appearance]);
    let expected = "City:\n\nForm fields:\ncity: Lisbon\nName: Ana\nwide: 中\nprice: 5 €\nsize: Large\npay: Card";
    assert_eq!(get_page_text(&response), expected);
}

#[test]
fn unreadable_font_gives_a_note_and_the_readable_words() {
    let operations = format!("(Title {}) Tj", "\\001\\002\\003 ".repeat(500));
    let response = read_single_page(HELVETICA, &operations, "", Vec::new());
    assert_eq!(get_page_text(&response), "Title");
    assert_response_contains(&response, "their font is unreadable: 1");
}

const HELVETICA: &str = "/Subtype /Type1 /BaseFont /Helvetica";

/// Runs `operations` in a font that maps the codes from `A` to `characters`, in which a NUL stands for no text.
fn extract_mapped_text(characters: &str, operations: &str) -> String {
    let format_entry = |(character, code): (char, u8)| format!("<{code:02x}> <{:04x}>\n", u32::from(character));
    let entries = characters.chars().zip(b'A'..).map(format_entry).collect::<String>().replace("<0000>", "<>");
    let cmap = format!(
        "begincmap 1 begincodespacerange <00> <ff> endcodespacerange {} beginbfchar\n{entries}endbfchar endcmap",
        characters.chars().count()
    );
    let font = format!("{HELVETICA} /ToUnicode 5 0 R");
    get_page_text(&read_single_page(&font, operations, "", vec![build_stream("", cmap)])).to_owned()
}

/// Reads a page that runs the text `operations` in `font`. `extra_objects` are numbered from 5.
fn read_single_page(font: &str, operations: &str, page_entries: &str, extra_objects: Vec<Vec<u8>>) -> ToolResponse {
    let resources = format!("/Resources << /Font << /F << /Type /Font {font} >> >> >>");
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R >>".into(),
        "<< /Type /Pages /Kids [3 0 R] /Count 1 /MediaBox [0 0 612 792] >>".into(),
        format!("<< /Type /Page /Parent 2 0 R /Contents 4 0 R {resources} {page_entries} >>").into(),
        build_stream("", format!("BT /F 10 Tf 50 700 Td {operations} ET")),
    ];
    objects.extend(extra_objects);
    read_pdf(&create_repo_with_pdf(serialize_objects(&objects, "")), json!({}))
}

#[track_caller]
fn get_page_text(response: &ToolResponse) -> &str {
    get_extracted_text(response).trim_start_matches("--- Page 1 ---\n")
}

fn create_repo_with_pdf(pdf: Vec<u8>) -> Repo {
    let repo = Repo::new(&[]);
    repo.write_file("a.pdf", pdf);
    repo
}

fn read_pdf(repo: &Repo, mut request: Value) -> ToolResponse {
    request["path"] = "a.pdf".into();
    repo.call_tool_without_index("ops_read", json!({ "files": [request] }))
}

#[track_caller]
fn get_extracted_text(response: &ToolResponse) -> &str {
    let text = response.structured_content["files"][0]["text"].as_str().filter(|text| !text.is_empty());
    text.unwrap_or_else(|| panic!("{}", response.text)).trim_end()
}

#[track_caller]
fn assert_response_contains(response: &ToolResponse, words: &str) {
    assert!(response.text.contains(words), "{}", response.text);
}

pub fn build_pdf(contents: &[Vec<u8>]) -> Vec<u8> {
    assemble_pdf(contents, "", "")
}

/// Object 1 is the catalogue and 2 the page tree. Each page is followed by its content.
fn assemble_pdf(contents: &[Vec<u8>], extra_kids: &str, trailer: &str) -> Vec<u8> {
    let kids: String = (0..contents.len()).map(|page| format!("{} 0 R ", 3 + 2 * page)).collect();
    let fonts = [
        "/L << /Type /Font /Subtype /Type1 /BaseFont /Helvetica >>".to_owned(),
        build_cjk_font("GB", "GBK-EUC-H", "GB1"),
        build_cjk_font("JP", "90ms-RKSJ-H", "Japan1"),
        build_cjk_font("KR", "UniKS-UCS2-H", "Korea1"),
    ];
    let shared = format!("/MediaBox [0 0 612 792] /Resources << /Font << {} >> >>", fonts.concat());
    let tree = format!("<< /Type /Pages /Kids [{kids}{extra_kids}] /Count {} {shared} >>", contents.len());
    let mut objects: Vec<Vec<u8>> = vec!["<< /Type /Catalog /Pages 2 0 R >>".into(), tree.into()];
    for content in contents {
        let page = format!("<< /Type /Page /Parent 2 0 R /Contents {} 0 R >>", objects.len() + 2);
        objects.extend([page.into(), content.clone()]);
    }
    serialize_objects(&objects, trailer)
}

fn serialize_objects(objects: &[Vec<u8>], trailer: &str) -> Vec<u8> {
    let size = objects.len() + 1;
    let mut file = b"%PDF-1.4\n".to_vec();
    let mut table = format!("xref\n0 {size}\n0000000000 65535 f \n");
    for (object, number) in objects.iter().zip(1..) {
        table += &format!("{:010} 00000 n \n", file.len());
        file.extend([format!("{number} 0 obj\n").as_bytes(), object, b"\nendobj\n"].concat());
    }
    let end = format!("{table}trailer\n<< /Size {size} /Root 1 0 R {trailer} >>\nstartxref\n{}\n%%EOF\n", file.len());
    [file, end.into()].concat()
}

/// Returns a font that is not embedded and has no ToUnicode table, so only the `cmap` name defines its codes.
fn build_cjk_font(name: &str, cmap: &str, ordering: &str) -> String {
    format!(
        "/{name} << /Type /Font /Subtype /Type0 /BaseFont /{name} /Encoding /{cmap} /DescendantFonts [<< /Type /Font \
         /Subtype /CIDFontType0 /BaseFont /{name} /FontDescriptor << /Type /FontDescriptor /FontName /{name} /Flags 4 >> \
         /CIDSystemInfo << /Registry (Adobe) /Ordering ({ordering}) /Supplement 2 >> >>] >>"
    )
}

pub fn build_text_stream(words: &str) -> Vec<u8> {
    build_stream("", format!("BT /L 10 Tf 50 700 Td ({words}) Tj ET"))
}

/// Returns a 2 GiB stream. Run-length decoding turns two 0x81 bytes into 128 of them, and is applied five times.
fn build_decompression_bomb() -> Vec<u8> {
    // Each round stops at its own 0x80 terminator, and copies the terminators of the later rounds as literals.
    let terminators = (1..5).fold(vec![0x80], |later, _| [&[later.len() as u8 - 1], &later[..], &[0x80]].concat());
    build_stream(&format!("/Filter [{}]", "/RunLengthDecode ".repeat(5)), [vec![0x81, 0x81], terminators].concat())
}

fn build_stream(entries: &str, bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let bytes = bytes.as_ref();
    [format!("<< /Length {} {entries} >>\nstream\n", bytes.len()).as_bytes(), bytes, b"\nendstream"].concat()
}
