//! Checks a record's fields against the types, bounds and spellings that its feed gives them.

use serde::{Deserialize, Serialize};

use super::feed::{Reference, SECURITIES};
use super::fields::Fields;
use super::record::SWITCHES;
use super::{Feed, ids};
use crate::formats::eagleml::value;
use crate::formats::xml::Element;

/// The range of values that a number may have, including both ends.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bound {
    field: String,
    min: Option<f64>,
    max: Option<f64>,
}

#[derive(Clone, Copy, Debug)]
enum Type {
    Text,
    Number { min: f64, max: f64 },
    Date,
    Flag,
}

/// The fields that a feed's definition mentions. They are grouped by the length of their names, to be found quickly.
#[derive(Debug, Default)]
pub(super) struct KnownFields(Vec<Vec<(String, Type)>>);

impl KnownFields {
    pub fn of(feed: &Feed) -> Self {
        let mut known = Self::default();
        let keys = feed.key.iter().chain(&feed.row_key).flat_map(|field| &field.paths).map(|path| path[0].as_str());
        let listed = feed.filters.iter().chain(&feed.required).map(String::as_str);
        keys.filter(|name| *name != "security")
            .chain(listed)
            .chain(SWITCHES)
            .for_each(|name| known.set(name, Type::Text));
        if feed.refers_to(Reference::Security) || feed.name == SECURITIES {
            ids::security_fields()
                .chain(["primaryAssetType", "battingOrder"])
                .for_each(|name| known.set(name, Type::Text));
        }
        if feed.refers_to(Reference::Entity) {
            ids::ENTITY_FIELDS.into_iter().for_each(|name| known.set(name, Type::Text));
        }
        if feed.keyed_by == super::KeyedBy::Transaction {
            known.set("transactionId", Type::Text);
        }
        if feed.has_field("effectiveDate") || feed.is_referred_to() {
            known.set("effectiveDate", Type::Date);
        }
        feed.dates.iter().for_each(|name| known.set(name, Type::Date));
        feed.flags.iter().for_each(|name| known.set(name, Type::Flag));
        feed.numbers.iter().for_each(|name| known.set(name, Type::Number { min: f64::MIN, max: f64::MAX }));
        for Bound { field, min, max } in &feed.bounds {
            known.set(field, Type::Number { min: min.unwrap_or(f64::MIN), max: max.unwrap_or(f64::MAX) });
        }
        known
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().flatten().map(|(name, _)| name.as_str())
    }

    fn set(&mut self, name: &str, kind: Type) {
        self.0.resize_with(self.0.len().max(name.len() + 1), Vec::new);
        self.0[name.len()].retain(|(known, _)| known != name);
        self.0[name.len()].push((name.to_owned(), kind));
    }

    /// Checks the letter case of each field's name. A deletion stores no values, and so is checked without
    /// `with_values`.
    pub fn check(&self, fields: &Fields<'_>, with_values: bool) -> Result<(), String> {
        for (name, element) in fields.iter() {
            let alike =
                self.0.get(name.len()).into_iter().flatten().filter(|(known, _)| known.eq_ignore_ascii_case(name));
            match alike.max_by_key(|(known, _)| known == name) {
                Some((known, _)) if known != name => {
                    return Err(format!("Element names are case-sensitive: write {known}, not {name}."));
                }
                Some((_, kind)) if with_values => kind.check(name, element)?,
                _ => {}
            }
        }
        Ok(())
    }
}

impl Type {
    fn check(self, name: &str, element: Element<'_>) -> Result<(), String> {
        let text = if matches!(self, Self::Text) { None } else { element.value() };
        let Some(text) = text else { return Ok(()) };
        let problem = match self {
            Self::Number { min, max } => match value::number(&text) {
                None => "is not a number; write digits with a point and no separators, such as -1200.50".into(),
                Some(number) if number < min => format!("is below {min}, the least that its feed allows"),
                Some(number) if number > max => format!("is above {max}, the most that its feed allows"),
                Some(_) => return Ok(()),
            },
            Self::Date if value::date(&text).is_none() => "is not a date; write YYYY-MM-DD".into(),
            Self::Flag if value::flag(&text).is_none() => "is not a flag; write Y or N".into(),
            _ => return Ok(()),
        };
        Err(format!("{name} \"{text:.60}\" {problem}."))
    }
}

/// Checks that no required field is missing. `body` is the record as it would be stored, since an update need not
/// repeat such a field.
pub(super) fn check_required(feed: &Feed, body: &str) -> Result<(), String> {
    if feed.required.is_empty() {
        return Ok(());
    }
    let fields = Fields::of(body);
    let missing = feed.required.iter().find(|name| fields.all(name).all(|field| field.value().is_none()));
    missing.map_or(Ok(()), |name| Err(format!("{name} is missing, and {} requires it.", feed.name)))
}
