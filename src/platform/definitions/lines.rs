//! Where things stand in a TOML file: the line that a problem is about, and the order of keys.

use toml::de::{DeTable, DeValue};

use super::{Problems, Table, read_text};

/// The keys of these tables keep the order of their file, since it is the order of the fields in a record.
const ORDERED_TABLES: [&str; 2] = ["columns", "constants"];

impl Problems {
    /// Adds the line to each problem of the form `file: cause` whose cause names a key of that file.
    pub fn with_lines(self) -> Self {
        let with_line = |problem: &str| {
            let (file, cause) = problem.split_once(": ").filter(|(_, cause)| !cause.starts_with("line "))?;
            let line = line_of(&read_text(file.as_ref()).ok()?, cause)?;
            Some(format!("{file}: line {line}: {cause}"))
        };
        Self(self.0.into_iter().map(|problem| with_line(&problem).unwrap_or(problem)).collect())
    }
}

/// Follows the words of `cause` into the document, as in `endpoints.chat: cfg: url must …`.
fn line_of(text: &str, cause: &str) -> Option<usize> {
    let document = DeTable::parse(text).ok()?;
    let (mut table, mut start) = (document.get_ref(), None);
    // What follows the first sentence is advice, which may name other keys.
    let sentence = cause.split(". ").next()?;
    for word in sentence.split(|each: char| !each.is_alphanumeric() && !"_-".contains(each)) {
        let Some((key, value)) = table.iter().find(|(key, _)| key.get_ref().eq_ignore_ascii_case(word)) else {
            continue;
        };
        start = Some(key.span().start);
        let DeValue::Table(inner) = value.get_ref() else { break };
        table = inner;
    }
    Some(text.get(..start?)?.split('\n').count())
}

/// The parser has sorted the keys of `table`, which it read from `text`.
pub(super) fn restore_order(table: &mut Table, text: &str) {
    for (name, value) in table.iter_mut().filter(|(name, _)| ORDERED_TABLES.contains(&&*name.to_ascii_lowercase())) {
        let (Some(sorted), Ok(document)) = (value.as_object_mut(), DeTable::parse(text)) else { continue };
        let written = document.get_ref().get(name.as_str()).and_then(|value| value.get_ref().as_table());
        let mut keys: Vec<_> = written.into_iter().flat_map(DeTable::keys).collect();
        keys.sort_by_key(|key| key.span().start);
        *sorted = keys.into_iter().filter_map(|key| sorted.remove_entry(key.get_ref().as_ref())).collect();
    }
}
