//! Caches responses with their ETags. An entry is used only after GitHub has revalidated it.

use std::collections::VecDeque;
use std::sync::Arc;

use quiver_http::Secret;

const MAX_ENTRIES: usize = 512;
const MAX_BYTES: usize = 64 << 20;

/// A cache that is bounded by entry count and total size. The least recently stored entry is evicted first.
#[derive(Default)]
pub struct ResponseCache(VecDeque<(CacheKey, Arc<CachedResponse>)>);

#[derive(PartialEq)]
pub struct CacheKey {
    pub url: String,
    pub accept: &'static str,
    pub token: Option<Secret>,
}

pub struct CachedResponse {
    pub etag: Option<String>,
    pub next_page_url: Option<String>,
    pub body: Vec<u8>,
}

impl ResponseCache {
    pub fn get(&self, key: &CacheKey) -> Option<Arc<CachedResponse>> {
        self.0.iter().find(|(other, _)| other == key).map(|(_, response)| response.clone())
    }

    /// Replaces the entry for `key`. A `response` without an ETag is not stored.
    pub fn insert(&mut self, key: CacheKey, response: Arc<CachedResponse>) {
        self.0.retain(|(other, _)| *other != key);
        if response.etag.is_some() {
            self.0.push_back((key, response));
        }
        while self.0.len() > MAX_ENTRIES
            || self.0.iter().map(|(_, response)| response.body.len()).sum::<usize>() > MAX_BYTES
        {
            self.0.pop_front();
        }
    }
}
