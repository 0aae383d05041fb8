//! Single values, as Eagle's clients and their users write them.

use std::sync::LazyLock;

use chrono::{DateTime, NaiveDate, NaiveDateTime, SecondsFormat, TimeZone, Utc};
use rand::RngExt;
use regex::Regex;

pub fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "yes" | "y" | "true" | "1" => Some(true),
        "no" | "n" | "false" | "0" => Some(false),
        _ => None,
    }
}

/// Reads `YYYY-MM-DD` or `YYYYMMDD`. A time or a zone may follow, and does not change the day.
pub fn date(text: &str) -> Option<NaiveDate> {
    let (month_at, day_at) = if text.get(4..5)? == "-" && text.get(7..8)? == "-" { (5, 8) } else { (4, 6) };
    let number = |start: usize, length: usize| {
        text.get(start..start + length).filter(|digits| digits.bytes().all(|byte| byte.is_ascii_digit()))?.parse().ok()
    };
    let date = NaiveDate::from_ymd_opt(number(0, 4)? as i32, number(month_at, 2)?, number(day_at, 2)?)?;
    let rest = &text[day_at + 2..];
    (rest.is_empty() || AFTER_A_DATE.is_match(rest)).then_some(date)
}

/// The times and zones that may follow a date. Anything else, such as a second date, is refused rather than ignored.
static AFTER_A_DATE: LazyLock<Regex> = LazyLock::new(|| {
    let (hour, sixty) = ("([01][0-9]|2[0-4])", "([0-5][0-9]|60)");
    let time = format!(r"[T ]{hour}(:{sixty}(:{sixty})?|-{sixty}-{sixty}|{sixty}{sixty})(\.[0-9]+)?");
    Regex::new(&format!("^({time}(Z| ?[+-]{hour}(:?{sixty})?)?|Z|[+-]{hour}:{sixty})$")).expect("the pattern is valid")
});

/// Reads a decimal number as XML Schema writes it, perhaps with an exponent.
pub fn number(text: &str) -> Option<f64> {
    // Rust also reads `inf` and `NaN`.
    text.parse().ok().filter(|number: &f64| number.is_finite())
}

/// Reads ISO 8601, or Eagle's `YYYY-MM-DD HH-MI-SS`. A time without an offset is in `zone`.
pub fn moment(text: &str, zone: &impl TimeZone) -> Option<DateTime<Utc>> {
    const LOCAL: [&str; 6] = [
        "%Y-%m-%dT%H:%M:%S%.f",
        "%Y-%m-%d %H:%M:%S%.f",
        "%Y-%m-%d %H-%M-%S",
        "%Y-%m-%dT%H:%M",
        "%Y-%m-%d %H:%M",
        "%Y%m%dT%H%M%S",
    ];
    LOCAL.iter().find_map(|format| match NaiveDateTime::parse_from_str(text, format) {
        Ok(local) => in_zone(local, zone),
        Err(_) => Some(DateTime::parse_from_str(text, &format!("{format}%#z")).ok()?.to_utc()),
    })
}

/// Converts a local time to UTC. A time that daylight saving skips is read as an hour later. A time that occurs twice
/// is read as the first.
pub fn in_zone(local: NaiveDateTime, zone: &impl TimeZone) -> Option<DateTime<Utc>> {
    let resolve = |local: NaiveDateTime| zone.from_local_datetime(&local).earliest();
    resolve(local).or_else(|| resolve(local + chrono::Duration::hours(1))).map(|moment| moment.to_utc())
}

/// Writes a time as Eagle does, with whole seconds and a numeric offset.
pub fn timestamp(moment: DateTime<Utc>) -> String {
    moment.to_rfc3339_opts(SecondsFormat::Secs, false)
}

/// Returns sixteen random characters of A-Z and 0-9, like Eagle's own ids.
pub fn token() -> String {
    const ALPHABET: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    let mut random = rand::rng();
    (0..16).map(|_| char::from(ALPHABET[random.random_range(..ALPHABET.len())])).collect()
}
