//! Keeps a reply within its byte limit by measuring the text that is really rendered.

use std::fmt::{self, Display, Write};

/// A text buffer that keeps an item only if the item's rendering fits in a byte limit.
///
/// The caller first [reserves](Self::reserve) space for the text around the items (header, notes, footer), then writes
/// the items in order. After one item is rejected all later ones are too, so the kept items are always a prefix of the
/// result and a cursor or an offset can continue from them. [`fmt::from_fn`] turns a rendering closure into an item.
pub struct BoundedWriter {
    text: String,
    /// The limit minus the reserved and the written bytes.
    remaining_bytes: usize,
    has_items: bool,
    is_full: bool,
}

impl BoundedWriter {
    /// Creates an empty writer whose items and reservations may total `max_bytes`.
    pub fn new(max_bytes: usize) -> BoundedWriter {
        BoundedWriter { text: String::new(), remaining_bytes: max_bytes, has_items: false, is_full: false }
    }

    /// Reserves the rendered length of `text`, which the caller adds to the reply itself.
    ///
    /// For text that depends on how many items fit, pass its longest form, such as the header with the largest count.
    pub fn reserve(&mut self, text: impl Display) {
        self.remaining_bytes = self.remaining_bytes.saturating_sub(measure_bytes(text));
    }

    /// Returns the number of bytes that are neither reserved nor written, for a renderer that truncates its own output.
    pub fn remaining_bytes(&self) -> usize {
        self.remaining_bytes
    }

    /// Returns whether [`try_write`](Self::try_write) would keep `item`.
    pub fn can_fit(&self, item: impl Display) -> bool {
        !self.is_full && measure_bytes(item) <= self.remaining_bytes
    }

    /// Appends `item` if it fits and no earlier item was rejected, and returns whether it was appended.
    pub fn try_write(&mut self, item: impl Display) -> bool {
        self.append_item(item, false)
    }

    /// Works like [`try_write`](Self::try_write), but keeps the first item whatever its size, so that paging advances.
    pub fn try_write_keeping_first(&mut self, item: impl Display) -> bool {
        self.append_item(item, !self.has_items)
    }

    /// Writes `items` with [`try_write_keeping_first`](Self::try_write_keeping_first) until one is rejected, and returns
    /// how many were kept.
    pub fn write_page(&mut self, items: impl IntoIterator<Item: Display>) -> usize {
        let mut kept_count = 0;
        for item in items {
            if !self.try_write_keeping_first(item) {
                break;
            }
            kept_count += 1;
        }
        kept_count
    }

    /// Returns the kept items, concatenated. Reserved text is not included.
    pub fn into_string(self) -> String {
        self.text
    }

    fn append_item(&mut self, item: impl Display, allow_overflow: bool) -> bool {
        if self.is_full {
            return false;
        }
        let start = self.text.len();
        _ = write!(self.text, "{item}");
        let item_bytes = self.text.len() - start;
        if item_bytes > self.remaining_bytes && !allow_overflow {
            self.text.truncate(start);
            self.is_full = true;
            return false;
        }
        self.remaining_bytes = self.remaining_bytes.saturating_sub(item_bytes);
        self.has_items = true;
        true
    }
}

/// Returns the length in bytes of the rendering of `text`, without storing the rendering.
pub fn measure_bytes(text: impl Display) -> usize {
    struct ByteCounter(usize);

    impl Write for ByteCounter {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 += text.len();
            Ok(())
        }
    }

    let mut counter = ByteCounter(0);
    _ = write!(counter, "{text}");
    counter.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_item_that_fits_exactly_after_reservation() {
        let mut writer = BoundedWriter::new(10);
        writer.reserve(format_args!("{}:", 100));
        assert_eq!(writer.remaining_bytes(), 6);
        assert!(!writer.can_fit("1234567"));
        assert!(writer.can_fit("中文"));
        assert!(writer.try_write("中文"));
        assert!(!writer.try_write("x"));
        assert_eq!(writer.into_string(), "中文");
    }

    #[test]
    fn rejects_every_item_after_first_rejection() {
        let mut writer = BoundedWriter::new(5);
        assert!(writer.try_write("ab"));
        assert!(!writer.try_write(format_args!("{}{}", 12, 34)));
        assert!(!writer.can_fit("c"));
        assert!(!writer.try_write("c"));
        assert_eq!(writer.into_string(), "ab");
    }

    #[test]
    fn page_is_longest_fitting_prefix() {
        let mut writer = BoundedWriter::new(5);
        assert_eq!(writer.write_page(["ab", "cd", "ef", "g"]), 2);
        assert_eq!(writer.into_string(), "abcd");
    }

    #[test]
    fn only_page_keeps_oversized_first_item() {
        assert!(!BoundedWriter::new(2).try_write("abc"));

        let mut writer = BoundedWriter::new(2);
        writer.reserve("longer than the limit");
        assert_eq!(writer.write_page(["abc", "d"]), 1);
        assert_eq!(writer.remaining_bytes(), 0);
        assert_eq!(writer.into_string(), "abc");
    }
}
