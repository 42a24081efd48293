//! Tests of the query language and its evaluation, through the crate's public interface.

mod cases;
mod expression;
mod fuzz;
mod naive;
mod parser;
mod property;
mod random_tree;

use std::path::Path;
use std::sync::Arc;

use quiver_name_index::{NameIndex, ParseOptions};
use quiver_tree::{Coverage, CrawlThreadPool, DiskIndexConfig, Volume};

fn build_index(root: &Path, pool: &CrawlThreadPool) -> NameIndex {
    let volume = Volume::new_transient(root, Arc::new(Coverage::new(&DiskIndexConfig::default(), &[]).unwrap()), true);
    assert!(volume.rescan(pool, || false));
    NameIndex::new(volume)
}

/// Returns options whose current time is noon on Tuesday 10 March 2026 in New York, two days after the DST change.
fn create_parse_options() -> ParseOptions {
    let zone = jiff::tz::TimeZone::posix("EST5EDT,M3.2.0,M11.1.0").unwrap();
    let now = jiff::civil::date(2026, 3, 10).at(12, 0, 0, 0).to_zoned_datetime(zone).unwrap();
    ParseOptions { now: now.into(), ..ParseOptions::default() }
}

fn to_slash_path(path: &Path) -> String {
    path.to_str().unwrap().replace('\\', "/")
}

fn choose_random<T: Clone>(rng: &mut fastrand::Rng, items: &[T]) -> T {
    items[rng.usize(..items.len())].clone()
}
