//! Which records an extract wants.

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

use super::feed::Reference;
use super::{Feed, ForSpoke, KeyedBy, key};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Filters {
    pub entities: Option<Vec<String>>,
    pub effective_date: Option<NaiveDate>,
    pub sources: Option<Vec<String>>,
    /// By the time of the last change, both inclusive.
    pub from: Option<DateTime<Utc>>,
    pub to: Option<DateTime<Utc>>,
    /// Values for some of [`Feed::lookup_fields`].
    pub lookups: Vec<(String, String)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spoke: Option<ForSpoke>,
}

impl Filters {
    /// The fields that are filtered on, apart from the look-ups.
    pub fn fields(&self) -> impl Iterator<Item = &'static str> + use<> {
        let set = [
            ("entityId", self.entities.is_some()),
            ("effectiveDate", self.effective_date.is_some()),
            ("sourceName", self.sources.is_some()),
        ];
        set.into_iter().filter_map(|(field, is_set)| is_set.then_some(field))
    }

    /// Without the filters on fields that the feed does not have.
    pub fn applying_to(&self, feed: &Feed) -> Self {
        Self {
            entities: self.entities.clone().filter(|_| feed.has_field("entityId")),
            effective_date: self.effective_date.filter(|_| feed.has_field("effectiveDate")),
            sources: self.sources.clone().filter(|_| feed.has_field("sourceName")),
            ..self.clone()
        }
    }

    fn lookup(&self, field: &str) -> Option<String> {
        let (_, value) = self.lookups.iter().find(|(name, _)| name == field)?;
        Some(match field {
            "batchKey" => value.clone(),
            "primaryAssetType" => key::escaped(&value.to_ascii_uppercase()),
            _ => key::escaped(value),
        })
    }

    /// The range of keys that the look-ups leave, if they give the key's beginning.
    pub(super) fn key_range(&self, feed: &Feed) -> Option<(String, String)> {
        let parts = feed.key_parts();
        let known: Vec<String> = parts.iter().map_while(|part| self.lookup(part)).collect();
        let start = known.join("^");
        match known.len() {
            0 => None,
            length if length == parts.len() => Some((start.clone(), start)),
            _ => Some((format!("{start}^"), format!("{start}^{}", char::MAX))),
        }
    }

    /// Regular expressions for the look-ups: on the key, and on the key of the record's security.
    pub(super) fn patterns(&self, feed: &Feed) -> [Option<String>; 2] {
        let own: &[&str] = if feed.keyed_by == KeyedBy::Fields { &feed.key_parts() } else { &[] };
        [own, if own.contains(&SECURITY_KEY[0]) { &[] } else { &SECURITY_KEY }].map(|parts| {
            let part_pattern =
                |part: &&str| self.lookup(part).map_or_else(|| r"([^\\^]|\\.)*".to_owned(), |text| literal(&text));
            let is_wanted = parts
                .iter()
                .skip_while(|part| parts == own && self.lookup(part).is_some())
                .any(|part| self.lookup(part).is_some());
            is_wanted.then(|| format!("^{}$", parts.iter().map(part_pattern).collect::<Vec<_>>().join(r"\^")))
        })
    }
}

/// A regular expression for exactly this text.
pub(super) fn literal(text: &str) -> String {
    text.chars().map(|each| format!("\\U{:08x}", u32::from(each))).collect()
}

const SECURITY_KEY: [&str; 2] = ["primaryAssetId", "primaryAssetType"];

impl Feed {
    /// Whether a filter on this field applies. Nothing is known of a type without a definition, so there all do.
    pub fn has_field(&self, field: &str) -> bool {
        !self.is_defined
            || self.key_fields().chain(self.filters.iter().map(String::as_str)).any(|each| each == field)
            || (field == "entityId" && self.refers_to(Reference::Entity))
    }

    /// The key fields that a record can be looked up by, apart from those that are filters.
    pub fn lookup_fields(&self) -> Vec<&str> {
        let mut fields = self.key_parts();
        if self.refers_to(Reference::Security) && !fields.contains(&SECURITY_KEY[0]) {
            fields.extend(SECURITY_KEY);
        }
        fields.retain(|field| !matches!(*field, "entityId" | "effectiveDate" | "sourceName"));
        fields
    }

    /// The names of the parts of a stored key.
    fn key_parts(&self) -> Vec<&str> {
        match self.keyed_by {
            KeyedBy::Fields => {
                let parts = self
                    .key_fields()
                    .map(|field| if field == "security" { SECURITY_KEY.to_vec() } else { vec![field] });
                parts.flatten().collect()
            }
            KeyedBy::Batch => vec!["batchKey"],
            KeyedBy::Transaction => vec!["transactionId"],
            KeyedBy::Content => Vec::new(),
        }
    }
}
