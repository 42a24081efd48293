//! Comparisons, ranges and sizes.

use std::ops::Range;

/// Advice on how to write a value, returned for one that does not parse.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct FormatHint(pub &'static str);

/// The numbers that one written value denotes.
pub(super) struct ValueRange {
    /// The range when the value is compared or is one end of a range.
    pub exact: Range<i64>,
    /// The range when the value stands alone: `1mb` is from 1 MB up to 2 MB.
    pub standalone: Range<i64>,
}

impl From<Range<i64>> for ValueRange {
    fn from(range: Range<i64>) -> ValueRange {
        ValueRange { exact: range.clone(), standalone: range }
    }
}

/// Returns the range that `operator` and `value` select. `parse_value` parses `value`, or each of its ends.
pub(super) fn parse_range(
    operator: &str,
    value: &str,
    parse_value: impl Fn(&str) -> Result<ValueRange, FormatHint>,
) -> Result<Range<i64>, FormatHint> {
    let parse_bounds = |low: &str, high: &str| -> Result<Range<i64>, FormatHint> {
        let low = if low.is_empty() { i64::MIN..i64::MIN } else { parse_value(low)?.exact };
        let high = if high.is_empty() { i64::MAX..i64::MAX } else { parse_value(high)?.exact };
        Ok(low.start.min(high.start)..high.end.max(low.end))
    };
    let ValueRange { exact, standalone } = match (value.split_once(".."), parse_value(value)) {
        (Some((low, high)), _) => parse_bounds(low, high)?.into(),
        (None, Ok(range)) => range,
        // A hyphen is part of an ISO date too, so each hyphen is tried as the range separator.
        (None, Err(hint)) => {
            let splits = value.match_indices('-').take(8).map(|(index, _)| (&value[..index], &value[index + 1..]));
            let mut closed_ranges = splits.filter(|(low, high)| !low.is_empty() && !high.is_empty());
            closed_ranges.find_map(|(low, high)| parse_bounds(low, high).ok()).ok_or(hint)?.into()
        }
    };
    Ok(match operator {
        "<" => i64::MIN..exact.start,
        "<=" => i64::MIN..exact.end,
        ">" => exact.end..i64::MAX,
        ">=" => exact.start..i64::MAX,
        "=" | "==" | "!=" => exact,
        _ => standalone,
    })
}

pub(super) fn parse_integer(value: &str) -> Result<ValueRange, FormatHint> {
    let number = i64::from(value.parse::<u32>().map_err(|_| FormatHint("Give a whole number, such as 3, >3 or 1..5"))?);
    Ok((number..number + 1).into())
}

pub(super) fn parse_size(value: &str) -> Result<ValueRange, FormatHint> {
    const SIZE_FORMAT_HINT: FormatHint = FormatHint("Give a size such as 512, >10kb, 1mb..2gb or huge");
    const KB: i64 = 1 << 10;
    const MB: i64 = 1 << 20;
    let (exclusive_min, max) = match value {
        "empty" => (-1, 0),
        "tiny" => (0, 10 * KB),
        "small" => (10 * KB, 100 * KB),
        "medium" => (100 * KB, MB),
        "large" => (MB, 16 * MB),
        "huge" => (16 * MB, 128 * MB),
        "gigantic" => (128 * MB, i64::MAX - 1),
        _ => {
            let (number, unit) =
                value.split_at(value.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(value.len()));
            let prefix = unit.strip_suffix("ib").filter(|prefix| !prefix.is_empty()).or(unit.strip_suffix('b'));
            let power = ["", "k", "m", "g", "t"].iter().position(|&unit_prefix| unit_prefix == prefix.unwrap_or(unit));
            let unit = 1024f64.powi(power.ok_or(SIZE_FORMAT_HINT)? as i32);
            let bytes = (number.parse::<f64>().map_err(|_| SIZE_FORMAT_HINT)? * unit) as i64;
            let decimals = number.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32);
            let step = ((unit / 10f64.powi(decimals)) as i64).max(1);
            return Ok(ValueRange {
                exact: bytes..bytes.saturating_add(1),
                standalone: bytes..bytes.saturating_add(step),
            });
        }
    };
    Ok((exclusive_min + 1..max + 1).into())
}
