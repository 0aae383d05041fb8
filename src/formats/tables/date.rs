//! Dates as people and spreadsheets write them.

use std::fmt::Write;
use std::ops::RangeInclusive;

use chrono::{Datelike, Days, Month, NaiveDate, NaiveDateTime, NaiveTime};

use super::number::is_digits;

/// Excel counts days from this one. Only the counts from 1990 to 2099 are taken for dates.
const EXCEL_EPOCH: NaiveDate = NaiveDate::from_ymd_opt(1899, 12, 30).expect("it is a date");
const EXCEL_DAYS: RangeInclusive<u64> = 32_874..=73_050;
const TIMES: [&str; 4] = ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S %p", "%I:%M %p"];

/// Reads a date whose year has four digits, and a time after it. `is_day_first` matters only for a form like
/// `03/04/2026`.
pub(super) fn read(text: &str, is_day_first: bool) -> Option<NaiveDateTime> {
    let (date, time) = match text.find(':') {
        Some(colon) => text.split_at(text[..colon].rfind([' ', 'T'])?),
        None => (text, ""),
    };
    let number = |text: &str| text.parse::<u32>().ok().filter(|_| text.len() <= 2);
    let month_name = |text: &str| Some(text.parse::<Month>().ok()?.number_from_month());
    let mut parts = date.split(['-', '/', '.', ' ', ',']).filter(|part| !part.is_empty());
    let (year, month, day) = match (parts.next()?, parts.next(), parts.next(), parts.next()) {
        (digits, None, ..) if digits.len() == 8 && is_digits(digits) && is_usual_year(&digits[..4]) => {
            (&digits[..4], number(&digits[4..6])?, number(&digits[6..])?)
        }
        (year, Some(month), Some(day), None) if year.len() == 4 && is_digits(year) => {
            (year, number(month).or_else(|| month_name(month))?, number(day)?)
        }
        (first, Some(second), Some(year), None) => match (number(first), number(second)) {
            (Some(day), Some(month)) if is_day_first => (year, month, day),
            (Some(month), Some(day)) => (year, month, day),
            (Some(day), None) => (year, month_name(second)?, day),
            (None, day) => (year, month_name(first)?, day?),
        },
        _ => return None,
    };
    let year = year.parse().ok().filter(|_| year.len() == 4 && is_digits(year))?;
    with_time(NaiveDate::from_ymd_opt(year, month, day)?, time)
}

/// In eight digits, any other year shows that the year is not what comes first.
fn is_usual_year(year: &str) -> bool {
    ("1900".."2200").contains(&year) || matches!(year, "2999" | "9999" | "0001")
}

/// Reads a date in the mapping's `date_format`. A time may follow even if the format has none.
pub(super) fn read_in_format(text: &str, format: &str) -> Option<NaiveDateTime> {
    let with_own_time = || NaiveDateTime::parse_from_str(text, format).ok();
    let (date, rest) = NaiveDate::parse_and_remainder(text, format).ok()?;
    let moment = if format.contains("%M") || format.contains("%T") { with_own_time() } else { with_time(date, rest) };
    // `%Y` also reads the 26 of `03/04/26`.
    moment.filter(|moment| moment.year() >= 1000)
}

/// Reads a date cell that has lost its format, such as `46083`.
pub(super) fn read_excel_count(text: &str) -> Option<NaiveDateTime> {
    let days = text.parse().ok().filter(|days| EXCEL_DAYS.contains(days))?;
    Some(EXCEL_EPOCH.checked_add_days(Days::new(days))?.into())
}

fn with_time(date: NaiveDate, time: &str) -> Option<NaiveDateTime> {
    if time.is_empty() {
        return Some(date.into());
    }
    let time = time.strip_prefix([' ', 'T'])?.trim_start();
    Some(date.and_time(TIMES.iter().find_map(|format| NaiveTime::parse_from_str(time, format).ok())?))
}

/// Writes ISO 8601. Midnight is left out, since spreadsheets add it to a plain date.
pub(super) fn write(moment: NaiveDateTime, out: &mut String) {
    _ = match moment.time() {
        NaiveTime::MIN => write!(out, "{}", moment.date()),
        time => write!(out, "{}T{time}", moment.date()),
    };
}
