//! Parses dates, each of which denotes a period in local time.

use jiff::civil::{Date, DateTime};
use jiff::{ToSpan, Unit, ZonedDateTime};

use super::numbers::{FormatHint, ValueRange};

const DATE_FORMAT_HINT: FormatHint =
    FormatHint("Give a date such as 2026-03-01, >2026-03, today, thisweek or last7days");
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub(super) fn parse_date(value: &str, now: &ZonedDateTime) -> Result<ValueRange, FormatHint> {
    if value.contains('/') {
        return parse_slash_date(value, now);
    }
    parse_numeric_date(value, now)
        .or_else(|| parse_named_date(value, now))
        .or_else(|| parse_relative_date(value, now))
        .ok_or(DATE_FORMAT_HINT)
}

/// Parses `YYYY-MM-DDThh:mm:ss` or `YYYYMMDDThhmmss`, truncated after any field.
fn parse_numeric_date(value: &str, now: &ZonedDateTime) -> Option<ValueRange> {
    let (day, time) = value.split_once(['t', ' ']).unwrap_or((value, ""));
    let time = time.split_once('.').map_or(time, |(whole, _)| whole);
    let date_fields = split_fields(day, '-', 4)?;
    let time_fields = split_fields(time, ':', 2)?;
    let has_valid_length = date_fields.len() == 3 || date_fields.len() < 3 && time_fields.is_empty();
    if date_fields.first()?.len() != 4 || !has_valid_length {
        return None;
    }
    parse_date_fields(&[date_fields, time_fields].concat(), now)
}

/// Splits `text` at `separator` or, if it has none, into a field of `first_width` bytes and then fields of two bytes.
fn split_fields(text: &str, separator: char, first_width: usize) -> Option<Vec<&str>> {
    if text.is_empty() {
        return Some(Vec::new());
    }
    if text.contains(separator) {
        return Some(text.split(separator).collect());
    }
    let later_fields = (first_width..text.len()).step_by(2).map(|start| text.get(start..start + 2));
    std::iter::once(text.get(..first_width)).chain(later_fields).collect()
}

/// Returns the period that `fields` denote. They are in order from the year to the second.
fn parse_date_fields(fields: &[&str], now: &ZonedDateTime) -> Option<ValueRange> {
    let units = [Unit::Year, Unit::Month, Unit::Day, Unit::Hour, Unit::Minute, Unit::Second];
    let unit = *units.get(fields.len().checked_sub(1)?)?;
    if !fields.iter().all(|field| field.bytes().all(|byte| byte.is_ascii_digit())) {
        return None;
    }
    let field = |index: usize, default: i8| fields.get(index).map_or(Some(default), |field| field.parse().ok());
    let year = fields[0].parse().ok()?;
    compute_period(
        DateTime::new(year, field(1, 1)?, field(2, 1)?, field(3, 0)?, field(4, 0)?, field(5, 0)?, 0).ok()?,
        unit,
        now,
    )
}

/// Parses a date with slashes, and rejects an ambiguous one.
///
/// Everything uses the field order of the user's locale, which a model cannot know.
fn parse_slash_date(value: &str, now: &ZonedDateTime) -> Result<ValueRange, FormatHint> {
    let fields: Vec<&str> = value.split('/').collect();
    let period = match fields[..] {
        [year, ..] if year.len() == 4 && fields.len() <= 3 => parse_date_fields(&fields, now),
        [month, year] if year.len() == 4 => parse_date_fields(&[year, month], now),
        [a, b, year] if year.len() == 4 => {
            match (parse_date_fields(&[year, a, b], now), parse_date_fields(&[year, b, a], now)) {
                (Some(month_first), Some(day_first)) if month_first.exact != day_first.exact => {
                    return Err(FormatHint("Either number could be the day. Write YYYY-MM-DD"));
                }
                (month_first, day_first) => month_first.or(day_first),
            }
        }
        _ => None,
    };
    period.ok_or(DATE_FORMAT_HINT)
}

/// Parses a name such as `today`. A month or a weekday denotes the latest one that has begun.
fn parse_named_date(value: &str, now: &ZonedDateTime) -> Option<ValueRange> {
    let today = now.date();
    let find_index =
        |names: &[&str]| names.iter().position(|name| value == *name || value == &name[..3]).map(|index| index as i8);
    if let Some(month) = find_index(&MONTHS) {
        let year = today.year() - i16::from(month + 1 > today.month());
        return compute_period(Date::new(year, month + 1, 1).ok()?.into(), Unit::Month, now);
    }
    let days_ago = match value {
        "today" => 0,
        "yesterday" => 1,
        "tomorrow" => -1,
        _ => (today.weekday().to_monday_zero_offset() - find_index(&WEEKDAYS)?).rem_euclid(7),
    };
    compute_period(today.checked_sub(days_ago.days()).ok()?.into(), Unit::Day, now)
}

/// Parses a relative date. `lastweek` is a calendar week, whereas `pastweek` and `last2weeks` end at `now`.
fn parse_relative_date(value: &str, now: &ZonedDateTime) -> Option<ValueRange> {
    let prefixes = [("this", 0), ("current", 0), ("last", -1), ("prev", -1), ("past", -1), ("next", 1), ("coming", 1)];
    let (prefix, sign, rest) =
        prefixes.into_iter().find_map(|(prefix, sign)| Some((prefix, sign, value.strip_prefix(prefix)?)))?;
    let (count, unit) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit())?);
    let unit = match unit.strip_suffix('s').unwrap_or(unit) {
        "year" => Unit::Year,
        "month" => Unit::Month,
        "week" => Unit::Week,
        "day" => Unit::Day,
        "hour" => Unit::Hour,
        "minute" | "min" => Unit::Minute,
        "second" | "sec" => Unit::Second,
        _ => return None,
    };
    if count.is_empty() && unit >= Unit::Week && prefix != "past" && prefix != "coming" {
        let today = now.date();
        let start = match unit {
            Unit::Year => today.first_of_year(),
            Unit::Month => today.first_of_month(),
            _ => today.checked_sub(today.weekday().to_monday_zero_offset().days()).ok()?,
        };
        return compute_period(start.checked_add(create_time_span(unit, sign)?).ok()?.into(), unit, now);
    }
    let count = if count.is_empty() { 1 } else { count.parse::<u32>().ok()?.into() };
    let boundary = now.checked_add(create_time_span(unit, sign * count)?).ok()?.timestamp().as_second();
    let now_seconds = now.timestamp().as_second();
    // `>last7days` means since then, so a comparison is with the end of the window that is farther from now.
    (sign != 0).then(|| ValueRange {
        exact: boundary..boundary + 1,
        standalone: boundary.min(now_seconds)..boundary.max(now_seconds) + 1,
    })
}

fn compute_period(start: DateTime, unit: Unit, now: &ZonedDateTime) -> Option<ValueRange> {
    let to_timestamp =
        |time: DateTime| Some(time.to_zoned_datetime(now.time_zone().clone()).ok()?.timestamp().as_second());
    Some((to_timestamp(start)?..to_timestamp(start.checked_add(create_time_span(unit, 1)?).ok()?)?).into())
}

fn create_time_span(unit: Unit, count: i64) -> Option<jiff::Span> {
    let span = jiff::Span::new();
    let result = match unit {
        Unit::Year => span.try_years(count),
        Unit::Month => span.try_months(count),
        Unit::Week => span.try_weeks(count),
        Unit::Day => span.try_days(count),
        Unit::Hour => span.try_hours(count),
        Unit::Minute => span.try_minutes(count),
        _ => span.try_seconds(count),
    };
    result.ok()
}
