//! Rewrites the forms of cron that people type, but that the parser does not take.

use chrono::{Month, Weekday};

/// Spells out a field's full names, such as `Monday`, and its ranges that wrap around, such as `FRI-MON` or `22-2`.
/// `from_end` counts the fields from the weekday, which is 0.
pub(super) fn plain_field(field: &str, from_end: usize) -> String {
    let (lowest, highest) = match from_end {
        0 => (0, 6),
        1 => (1, 12),
        2 => (1, 31),
        3 => (0, 23),
        _ => (0, 59),
    };
    let named = |word: &str| match from_end {
        0 => word.parse().ok().map(|day: Weekday| day.num_days_from_sunday()),
        1 => word.parse().ok().map(|month: Month| month.number_from_month()),
        _ => None,
    };
    let number =
        |word: &str| named(word).or_else(|| word.parse().ok()).filter(|number| (lowest..=highest).contains(number));
    let plain_item = |item: &str| {
        let (range, step) = item.split_once('/').map_or((item, Some(1)), |(range, step)| (range, step.parse().ok()));
        let ends = range.split_once('-').and_then(|(first, last)| number(first).zip(number(last)));
        match (ends, step) {
            (Some((first, last)), Some(step @ 1..)) if first > last => {
                let values = (first..=highest).chain(lowest..=last).step_by(step);
                values.map(|value| value.to_string()).collect::<Vec<_>>().join(",")
            }
            _ => item
                .split('-')
                .map(|word| if named(word).is_some() { &word[..3] } else { word })
                .collect::<Vec<_>>()
                .join("-"),
        }
    };
    field.split(',').map(plain_item).collect::<Vec<_>>().join(",")
}
