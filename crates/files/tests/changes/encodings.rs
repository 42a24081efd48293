//! Random files are built twice from the same pieces, as they are and as they should become, with no codec.

use bstr::ByteSlice;
use quiver_text::Encoding;

use crate::{Fixture, commit_changes};

struct EncodingSample {
    label: &'static str,
    bom: &'static [u8],
    /// A character outside ASCII, and its bytes.
    non_ascii_character: (&'static str, &'static [u8]),
    /// Characters whose last byte looks like ASCII or that have two codes, and bytes that are no character.
    edge_case_sequences: &'static [&'static [u8]],
}

#[rustfmt::skip]
const SAMPLES: &[EncodingSample] = &[
    EncodingSample { label: "utf-8", bom: b"", non_ascii_character: ("中", b"\xe4\xb8\xad"), edge_case_sequences: &[b"\xff", b"\x80", b"\xe4\xb8 ", b"\xf0\x9f\x98\x80"] },
    EncodingSample { label: "utf-8", bom: b"\xef\xbb\xbf", non_ascii_character: ("é", b"\xc3\xa9"), edge_case_sequences: &[b"\xfe", b"\xbf", b"\xef\xbb\xbf"] },
    EncodingSample { label: "utf-16le", bom: b"\xff\xfe", non_ascii_character: ("中", b"\x2d\x4e"), edge_case_sequences: &[b"\x3d\xd8\x00\xde", b"\x3d\xd8 \0", b"\x00\xdc", b"\r\n", b"\\\\"] },
    EncodingSample { label: "utf-16be", bom: b"\xfe\xff", non_ascii_character: ("中", b"\x4e\x2d"), edge_case_sequences: &[b"\xd8\x3d\xde\x00", b"\xd8\x3d\0 ", b"\xdc\x00", b"\r\n", b"\\\\"] },
    EncodingSample { label: "gbk", bom: b"", non_ascii_character: ("中", b"\xd6\xd0"), edge_case_sequences: &[b"\x81\\", b"\x81foo", b"\x80", b"\xa2\xe3", b"\x94\x39\xfc\x36", b"\xff", b"\x81\x30 "] },
    EncodingSample { label: "big5", bom: b"", non_ascii_character: ("中", b"\xa4\xa4"), edge_case_sequences: &[b"\xb3\\", b"\xa4foo", b"\x88\x62", b"\xa2\xcc", b"\xa4\x51", b"\xff", b"\xa4 "] },
    EncodingSample { label: "shift_jis", bom: b"", non_ascii_character: ("中", b"\x92\x86"), edge_case_sequences: &[b"\x95\\", b"\x83foo", b"\xb1", b"\x87\x90", b"\x81\xe0", b"\xff", b"\x92 "] },
    EncodingSample { label: "euc-kr", bom: b"", non_ascii_character: ("한", b"\xc7\xd1"), edge_case_sequences: &[b"\x81foo", b"\xff", b"\xc7 "] },
    EncodingSample { label: "windows-1252", bom: b"", non_ascii_character: ("€", b"\x80"), edge_case_sequences: &[b"\x81", b"\xe9", b"\x9d"] },
];

impl EncodingSample {
    /// Encodes the ASCII `text`, in which `@` stands for `non_ascii_character`.
    fn encode_text(&self, text: &str) -> Vec<u8> {
        let encode_byte = |byte| match (byte, self.label) {
            (b'@', _) => self.non_ascii_character.1.to_vec(),
            (_, "utf-16le") => vec![byte, 0],
            (_, "utf-16be") => vec![0, byte],
            _ => vec![byte],
        };
        text.bytes().flat_map(encode_byte).collect()
    }
}

/// A pattern, its replacement, some text that it matches and what that becomes. In the last two, `\n` is a line end.
const EDIT_CASES: &[[&str; 4]] = &[
    ["foo", "b@r", "foo", "b@r"],
    ["foo", "", "foo", ""],
    [r"\\", "/", "\\", "/"],
    ["x@", "1\n2", "x@", "1\n2"],
    [r"<(?<in>.*?)=(\d)>", "$2$$${in}", "<@k=7>", "7$@k"],
    [r"up\ndown", "UP\n\n@", "up\ndown", "UP\n\n@"],
    [r"up(\n)down", "$1", "up\ndown", "\n"],
    ["^", "#", "", ""],
    ["$", ";", "", ""],
];

#[test]
fn replace_changes_only_matches_and_undo_restores_original_bytes() {
    let fixture = Fixture::new();
    for seed in 0..SAMPLES.len() * EDIT_CASES.len() * 6 {
        let mut random = fastrand::Rng::with_seed(seed as u64);
        let sample = &SAMPLES[seed % SAMPLES.len()];
        let [pattern, replacement, old, new] = EDIT_CASES[seed / SAMPLES.len() % EDIT_CASES.len()];
        let encode_anchor_replacement = |anchor| sample.encode_text(if pattern == anchor { replacement } else { "" });
        let mut before = sample.bom.to_vec();
        let mut after = sample.bom.to_vec();
        let mut terminator = "\n";
        let line_count = random.usize(1..8);
        for line in 1..=line_count {
            // An unterminated last line uses the terminator of the previous line.
            let is_terminated = line < line_count || random.bool();
            terminator = if is_terminated { ["\n", "\r\n"][random.usize(..2)] } else { terminator };
            after.extend(encode_anchor_replacement("^"));
            for _ in 0..random.usize(usize::from(!is_terminated)..6) {
                let keep_unchanged = |bytes: Vec<u8>| [bytes.clone(), bytes];
                let [old_bytes, new_bytes] = match random.u8(..3) {
                    0 if !old.is_empty() => [old, new].map(|text| sample.encode_text(&text.replace('\n', terminator))),
                    1 => keep_unchanged(random.choice(sample.edge_case_sequences).unwrap().to_vec()),
                    _ => keep_unchanged(sample.encode_text(random.choice(["@", " ", "word", "\t"]).unwrap())),
                };
                before.extend(old_bytes);
                after.extend(new_bytes);
            }
            after.extend(encode_anchor_replacement("$"));
            if is_terminated {
                before.extend(sample.encode_text(terminator));
                after.extend(sample.encode_text(terminator));
            }
        }

        fixture.write_file("a", &before);
        let [pattern, replacement] = [pattern, replacement].map(|text| text.replace('@', sample.non_ascii_character.0));
        let encoding = Encoding::for_label(sample.label.as_bytes()).filter(|_| sample.bom.is_empty());
        let case = format!("seed {seed}: {pattern} in {} {:?}", sample.label, before.as_bstr());
        let changes = fixture.plan_changes("a", &pattern, &replacement, encoding).expect(&case);
        let id = commit_changes(&fixture.create_journal(), &changes).expect(&case);
        assert_eq!(fixture.read_files()["a"], after.as_bstr(), "{case}");
        fixture.create_journal().undo_change(&id).expect(&case);
        assert_eq!(Vec::from_iter(fixture.read_files().into_values()), [before.as_bstr()], "{case}");
    }
    assert_eq!(fixture.count_records(), 0);
}
