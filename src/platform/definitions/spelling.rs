//! Matches names, keys and lists, however people spell them.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// The keys of these tables are names that the user has chosen, and stay as they are.
const TABLES_OF_NAMES: [&str; 6] = ["endpoints", "sinks", "encryption_policies", "columns", "constants", "codes"];

/// Returns the known name that equals `given`, or else the only one that differs from it in letter case alone.
pub fn pick<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let alike: Vec<&str> = known.into_iter().filter(|name| name.eq_ignore_ascii_case(given)).collect();
    alike.iter().find(|name| alike.len() == 1 || **name == given).copied()
}

/// Returns " Did you mean …?" if one of `known` is close to `given`, or else an empty text.
pub fn suggestion<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let given = format!("{given:.200}").to_lowercase();
    let scored = known.into_iter().map(|name| (strsim::jaro_winkler(&given, &name.to_lowercase()), name));
    let best = scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0));
    best.map(|(_, name)| format!(" Did you mean {name}?")).unwrap_or_default()
}

/// Splits a list at its commas. The items are sorted, so that a filter has the same delta mark in whichever order it is
/// written.
pub fn sorted_items(list: &str) -> Vec<String> {
    let items: BTreeSet<&str> = list.split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
    items.into_iter().map(str::to_owned).collect()
}

/// Returns a string, a number or a flag as text, because people write all three with or without quotes.
pub fn scalar_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

/// Compares two keys as Spring does, so that `ics-base-url` equals `icsBaseUrl`.
pub(super) fn is_same_in_spring(a: &str, b: &str) -> bool {
    let plain = |key: &str| key.replace(['-', '_'], "").to_lowercase();
    plain(a) == plain(b)
}

/// Trims the keys at every depth and puts them in lower case, so that `Time_Zone` becomes `time_zone`.
pub(super) fn fold_keys(value: &mut Value) -> Result<(), String> {
    match value {
        Value::Array(items) => items.iter_mut().try_for_each(fold_keys),
        Value::Object(table) => fold_table(table),
        _ => Ok(()),
    }
}

pub(super) fn fold_table(table: &mut Map<String, Value>) -> Result<(), String> {
    for (key, mut value) in std::mem::take(table) {
        let key = key.trim().to_ascii_lowercase();
        match value.as_object_mut().filter(|_| TABLES_OF_NAMES.contains(&key.as_str())) {
            Some(named) => named.values_mut().try_for_each(fold_keys)?,
            None => fold_keys(&mut value)?,
        }
        if table.insert(key.clone(), value).is_some() {
            return Err(format!("the key \"{key:.100}\" is given twice"));
        }
    }
    Ok(())
}
