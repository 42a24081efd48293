//! The paths that a search skipped, by reason, so that an empty result can report them.

use bstr::BString;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SkippedPaths {
    pub ignored: PathSample,
    pub hidden: PathSample,
    pub symlinks: PathSample,
    pub binary: PathSample,
    pub unreadable: PathSample,
}

impl SkippedPaths {
    /// Adds the paths of `other`, which are relative to `prefix`.
    pub fn merge(&mut self, prefix: &[u8], other: &SkippedPaths) {
        self.ignored.merge(prefix, &other.ignored);
        self.hidden.merge(prefix, &other.hidden);
        self.symlinks.merge(prefix, &other.symlinks);
        self.binary.merge(prefix, &other.binary);
        self.unreadable.merge(prefix, &other.unreadable);
    }
}

/// A count of paths with a few examples: the shallowest, directories first. The result is independent of insertion
/// order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PathSample {
    pub count: u64,
    /// A directory's path ends in `/`.
    pub examples: Vec<BString>,
}

impl PathSample {
    const MAX_EXAMPLES: usize = 5;

    pub fn add(&mut self, path: &[u8]) {
        self.count += 1;
        self.insert_example(path);
    }

    pub fn merge(&mut self, prefix: &[u8], other: &PathSample) {
        self.count += other.count;
        for path in &other.examples {
            self.insert_example(&[prefix, path].concat());
        }
    }

    fn insert_example(&mut self, path: &[u8]) {
        fn get_sort_key(path: &[u8]) -> (usize, bool, &[u8]) {
            let name = path.strip_suffix(b"/");
            (name.unwrap_or(path).iter().filter(|&&byte| byte == b'/').count(), name.is_none(), path)
        }
        let sort_key = get_sort_key(path);
        let index = self
            .examples
            .iter()
            .rposition(|example| get_sort_key(example) < sort_key)
            .map_or(0, |previous| previous + 1);
        if index < Self::MAX_EXAMPLES {
            self.examples.insert(index, path.into());
            self.examples.truncate(Self::MAX_EXAMPLES);
        }
    }
}
