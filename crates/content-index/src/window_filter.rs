//! Lists the distinct windows of a block. Three in four windows of source code are repeats.

use crate::gram::{self, QUADGRAM_BYTES, Window};

/// The number of windows that are processed together. This and the cache's size keep the work in the L1 cache.
pub(crate) const BATCH_LEN: usize = 1024;
/// Hot loops load this many elements before they store any. Many virtual machines disable speculative store bypass, and
/// there a load waits for the address of every earlier store.
pub(crate) const LANES: usize = 4;
const CACHE_BITS: u32 = 12;

/// The scratch space for finding new windows.
#[derive(Clone, Copy, bytemuck::Zeroable)]
pub(crate) struct WindowFilter {
    /// The last window of the current block with each hash, or a value that is no window.
    cache: [Window; 1 << CACHE_BITS],
    symbols: [u8; BATCH_LEN + size_of::<u64>()],
    new_windows: [Window; BATCH_LEN + LANES],
}

impl WindowFilter {
    pub fn start_block(&mut self) {
        self.cache.fill(Window::MAX);
    }

    /// Returns the windows that start in the first [`BATCH_LEN`] bytes of `text`, which is the rest of the block,
    /// without most of those that the block had before.
    pub fn find_new_windows(&mut self, text: &[u8]) -> &[[Window; LANES]] {
        let len = text.len().min(BATCH_LEN + QUADGRAM_BYTES - 1);
        for (symbol, &byte) in self.symbols.iter_mut().zip(&text[..len]) {
            *symbol = gram::to_symbol(byte);
        }
        // Line ends follow the block, so that its last bigram and its last trigram each start a window.
        self.symbols[len..].fill(gram::to_symbol(b'\n'));
        let mut count = 0;
        for start in (0..len.min(BATCH_LEN)).step_by(LANES) {
            let symbols = u64::from_le_bytes(*self.symbols[start..].first_chunk().expect("the symbols are padded"));
            let windows: [Window; LANES] = std::array::from_fn(|lane| (symbols >> (8 * lane)) as Window);
            let slots = windows.map(|window| (window.wrapping_mul(0x9E37_79B1) >> (u32::BITS - CACHE_BITS)) as usize);
            let cached = slots.map(|slot| self.cache[slot]);
            for lane in 0..LANES {
                self.cache[slots[lane]] = windows[lane];
                // Always storing avoids a branch that cannot be predicted.
                self.new_windows[count % BATCH_LEN] = windows[lane];
                count += usize::from(cached[lane] != windows[lane]);
            }
        }
        let first_window = self.new_windows[0];
        self.new_windows[count..count.next_multiple_of(LANES)].fill(first_window);
        self.new_windows[..count.next_multiple_of(LANES)].as_chunks().0
    }
}
