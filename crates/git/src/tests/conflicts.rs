//! Compares the sides and the base of each block with those of `git merge-file`.

use bstr::ByteSlice;

use super::Repo;
use crate::{find_base_regions, find_conflict_blocks};

/// Returns the base, our and their version of a document in which many lines are blank or look like a separator.
fn generate_versions(rng: &mut fastrand::Rng) -> [String; 3] {
    let mut versions: [String; 3] = Default::default();
    for section in 0..rng.usize(1..5) {
        let is_changed = [false, rng.u8(..4) > 0, rng.u8(..4) > 0];
        let mut sections = ["base", "ours", "theirs"].map(|name| {
            let format_entry = |entry| format!("{name} {section}.{entry}\n{}", ["", "\n", "=======\n"][rng.usize(..3)]);
            (0..section % 3 + 1).map(format_entry).collect::<String>()
        });
        if rng.u8(..4) == 0 {
            sections[rng.usize(..3)].clear();
        }
        for (index, version) in versions.iter_mut().enumerate() {
            *version += &sections[if is_changed[index] { index } else { 0 }];
            version.extend((0..4).map(|line| format!("common {section}.{line}\n")));
        }
    }
    versions
}

#[test]
fn sides_and_bases_agree_with_git() {
    let repo = Repo::create_uninitialized();
    let mut block_count = 0;
    for seed in 0..60 {
        let versions = generate_versions(&mut fastrand::Rng::with_seed(seed));
        for (name, version) in ["base", "ours", "theirs"].into_iter().zip(&versions) {
            repo.write_file(name, version);
        }
        let [base, ours, theirs] = versions.each_ref().map(String::as_bytes);
        // No line of the versions looks like a marker of size 12, so those blocks are the reference.
        let merge = |size| {
            let text = repo.try_run_git(&format!("merge-file -p --diff3 --marker-size={size} ours base theirs")).stdout;
            let blocks = find_conflict_blocks(&text, size, [ours, theirs]);
            let mut sides = Vec::new();
            for block in &blocks {
                let ranges = block.sides.clone().map(|sides| [sides.base.unwrap(), sides.ours, sides.theirs]);
                sides.push(ranges.map(|ranges| ranges.map(|range| text[range].as_bstr().to_owned())));
            }
            (find_base_regions(&text, &blocks, base), sides)
        };
        let (regions, expected) = merge(12);
        assert_eq!(merge(7).1, expected, "seed {seed}");
        assert_eq!(regions.len(), expected.len(), "seed {seed}");
        for (region, sides) in regions.into_iter().zip(expected) {
            assert!(region.is_exact, "seed {seed}");
            assert_eq!(base[region.byte_range].as_bstr(), sides.unwrap()[0], "seed {seed}");
            block_count += 1;
        }
    }
    assert!(block_count > 50, "{block_count}");
}
