use super::{measure_incomplete_suffix, render_output};

/// "编译完成，没有发现任何错误"
const GBK_BYTES: &[u8] =
    b"\xB1\xE0\xD2\xEB\xCD\xEA\xB3\xC9\xA3\xAC\xC3\xBB\xD3\xD0\xB7\xA2\xCF\xD6\xC8\xCE\xBA\xCE\xB4\xED\xCE\xF3";
const DECODED_TEXT: &str = "编译完成，没有发现任何错误";

fn render_with_limit(output: impl AsRef<[u8]>, max_bytes: usize) -> String {
    render_output(output.as_ref(), max_bytes).unwrap().text
}

fn generate_filler_lines(lines: usize) -> String {
    (0..lines).map(|number| format!("Compiling part {number}\n")).collect()
}

#[test]
fn render_applies_terminal_control_sequences() {
    for (output, expected) in [
        ("\x1b[1;31mE\x1b[0m\x1b(B\n", "E"),
        ("\x1b]0;title\x07a \x1b]8;;file:///x\x1b\\link\x1b]8;;\x1b\\\n", "a link"),
        ("a\tb\x07\r\nc\r\r\n", "a\tb\nc"),
        ("1%\r50%\r100%\r", "100%"),
        ("working\r\x1b[Kdone\nx\x1b[2K\x1b[1Gy", "done\ny"),
        ("wait é\x08/\x08ok", "wait ok"),
        ("top\na 1\nb 1\n\x1b[2Aa 2\nb 2\n", "top\na 2\nb 2"),
        ("a\n\x1b[99999999999Ab\n", "b"),
        ("error: kept\nlayer\n\x1b[1A1%\r\x1b[1B\x1b[1Adone\r\x1b[1B\n", "error: kept\nlayer\ndone"),
        ("a\na\na\n\n\nb", "a\na\na\n\n\nb"),
        (&"again\n\x1b[1magain\n".repeat(500), "again\n[repeated 999 more times]"),
    ] {
        assert_eq!(render_with_limit(output, 1000), expected, "{output:?}");
    }
}

#[test]
fn each_line_is_decoded_from_its_own_encoding() {
    let mixed = [GBK_BYTES, "\nnaïve 中文\n".as_bytes(), GBK_BYTES].concat();
    assert_eq!(render_with_limit(mixed, 1000), format!("{DECODED_TEXT}\nnaïve 中文\n{DECODED_TEXT}"));
    assert_eq!(render_with_limit(b"\xFF\xFEo\0k\0\r\0\n\0g\0o\0", 1000), "ok\ngo");
}

#[test]
fn long_line_is_truncated_in_middle_at_character_boundaries() {
    for (unit, max_bytes) in
        [GBK_BYTES, DECODED_TEXT.as_bytes()].into_iter().flat_map(|unit| (2000..2012).map(move |n| (unit, n)))
    {
        let text = render_with_limit([b"start", &unit.repeat(4000)[..], b"end"].concat(), max_bytes);
        assert!(text.starts_with("start编译") && text.ends_with("错误end") && text.len() <= max_bytes, "{text}");
        assert!(text.chars().all(|c| c.is_ascii() || c == '…' || DECODED_TEXT.contains(c)), "{text}");
    }
    let redrawn = render_output(("50%\r".repeat(50_000) + "100%\n").as_bytes(), 1000).unwrap();
    assert_eq!((&*redrawn.text, redrawn.is_truncated), ("100%", false));
}

#[test]
fn every_distinct_error_is_kept_once() {
    let errors = [
        "error[E0308]: mismatched types\n --> src/a.rs:1:1",
        "error[E0308]: mismatched types\n --> src/b.rs:2:2",
        "thread 'sums' panicked at src/c.rs:3:3:\nassertion `left == right` failed\n  left: 1\n right: 2",
        "main.c:4:1: error: expected ';'",
        "a.ts(1,1): error TS2304: Cannot find name",
        "npm ERR! code E404",
        "ValueError: bad",
    ];
    let round: String = errors.iter().map(|error| format!("{}{error}\n", generate_filler_lines(300))).collect();
    let text = render_with_limit(
        [round.repeat(2).as_bytes(), GBK_BYTES, b"\n", generate_filler_lines(1000).as_bytes()].concat(),
        4000,
    );
    for error in errors.iter().chain([&DECODED_TEXT]) {
        assert_eq!(text.matches(error).count(), 1, "{error} in {text}");
    }
    assert!(text.starts_with("Compiling part 0\n") && text.ends_with("part 999"), "{text}");
    assert!(text.contains("[… line 301:]\nerror[E0308]"), "{text}");
}

#[test]
fn omitted_errors_are_counted() {
    let text = render_with_limit((0..1000).map(|number| format!("error: {number}\n")).collect::<String>(), 2000);
    let omitted_count = 1000 - text.lines().filter(|line| line.starts_with("error")).count();
    assert!(text.ends_with(&format!("error: 999\n[{omitted_count} more error lines are not shown]")), "{text}");
}

#[test]
fn output_never_exceeds_max_bytes() {
    let pieces: [&[u8]; 12] = [
        b"\n",
        b"\n",
        b"\nerror: ",
        b"\n  at ",
        b"\r",
        b"\x1b[2A",
        b"\x1b[",
        b"\x08",
        b"same\n",
        GBK_BYTES,
        "中".as_bytes(),
        b"word ",
    ];
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut output = Vec::new();
        for _ in 0..random.usize(..400) {
            let repeat_count = if random.u8(..30) == 0 { random.usize(..200) } else { 1 };
            output.extend(pieces[random.usize(..pieces.len())].repeat(repeat_count));
            output.push(if seed % 4 == 0 { random.u8(..) } else { random.alphanumeric() as u8 });
        }
        let max_bytes = random.usize(..[100, 1000, 8000][seed as usize % 3]);
        assert!(render_with_limit(&output, max_bytes).len() <= max_bytes, "seed {seed}");
    }
}

#[test]
fn plain_output_that_fits_is_unchanged() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let line = |number| {
            let words = random.choice([" ", "\t", "é中", "error: ", "[…]"]).unwrap();
            format!("{}{number}", words.repeat(random.usize(..if number % 50 == 0 { 2000 } else { 9 })))
        };
        let output = (0..seed).map(line).collect::<Vec<_>>().join("\n");
        let rendered = render_output(format!("{output}\n").as_bytes(), output.len() + 1).unwrap();
        assert!(rendered.text == output && !rendered.is_truncated, "seed {seed}");
    }
}

#[test]
fn truncated_utf8_is_not_decoded_as_a_code_page() {
    for (output, expected) in [
        (&b"a \xE2\x86\n"[..], "a \u{fffd}"),
        (b"a \xE2\nna\xC3\n\xE4\xB8\xAD\xE6", "a \u{fffd}\nna\u{fffd}\n中\u{fffd}"),
        (b"un caf\xE9\n", "un café"),
    ] {
        assert_eq!(render_with_limit(output, 1000), expected);
    }
}

#[test]
fn nul_is_visible_except_in_utf16() {
    assert_eq!(render_with_limit("a\0b\0\nc\0", 1000), "a\\0b\\0\nc\\0");
    assert_eq!(render_with_limit("o\0k\0\r\0\n\0g\0o\0\r\0\n\0", 1000).trim_end(), "ok\ngo");
}

#[test]
fn c1_controls_are_removed_after_decoding() {
    assert_eq!(render_with_limit("a\u{9b}\u{9d}b", 1000), "ab");
    assert!(!render_with_limit(b"a \x90", 1000).contains(char::is_control));
}

#[test]
fn control_string_ends_at_escape_for_any_split() {
    for output in [&b"\x1b]0;title\x1b[0mkept"[..], b"\x1bPtmux;\x1b\x1b]0;title\x07\x1b\\kept"] {
        for poll_end in 0..=output.len() {
            let (first, second) = output.split_at(poll_end - measure_incomplete_suffix(&output[..poll_end]));
            assert_eq!(render_with_limit(first, 1000) + &render_with_limit(second, 1000), "kept", "{poll_end}");
        }
    }
}

#[test]
fn byte_order_mark_after_control_does_not_affect_other_lines() {
    for prefix in [&b"50%\r\xFF\xFE"[..], b"\x1b[0m\xFE\xFF", b"\xFF\xFE\xFF\xFE\xFE\xFF"] {
        assert_eq!(render_with_limit([prefix, b"ok\n", GBK_BYTES].concat(), 1000), format!("ok\n{DECODED_TEXT}"));
    }
}
