//! Which records an extract wants.

mod securities;

use std::collections::HashMap;
use std::ops::RangeInclusive;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};

pub use securities::ForSpoke;

use super::feed::Reference;
use super::{Feed, KeyedBy, ids, key};

/// A delta's mark is found by the JSON of these. So a new field must be left out while it is not set.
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

    /// The values of the look-ups as a key has them. A CUSIP, ISIN or SEDOL is in capitals there, so an id of no given type
    /// may have several spellings.
    fn spellings(&self) -> Vec<HashMap<&str, String>> {
        let [id, kind] = SECURITY_KEY;
        let in_key = |field: &str, value: &str| match field {
            "batchKey" => value.to_owned(),
            _ if field == kind => key::escaped(&value.to_ascii_uppercase()),
            _ => key::escaped(value),
        };
        let given: HashMap<&str, String> =
            self.lookups.iter().map(|(field, value)| (field.as_str(), in_key(field, value))).collect();
        let Some(capitals) = given.get(id).map(|id| id.to_ascii_uppercase()).filter(|capitals| *capitals != given[id])
        else {
            return vec![given];
        };
        let caseless = ids::CASELESS_TYPES.into_iter().filter(|each| given.get(kind).is_none_or(|given| given == each));
        let folded = caseless
            .map(|each| given.clone().into_iter().chain([(id, capitals.clone()), (kind, each.into())]).collect());
        folded.chain([given.clone()]).collect()
    }

    /// The ranges of keys that the look-ups leave. None unless they give the key's beginning.
    pub(super) fn key_ranges(&self, feed: &Feed) -> Vec<RangeInclusive<String>> {
        let parts = feed.key_parts();
        let range = |values: HashMap<&str, String>| {
            let known: Vec<&str> = parts.iter().map_while(|part| Some(values.get(part)?.as_str())).collect();
            let start = known.join("^");
            match known.len() {
                0 => None,
                length if length == parts.len() => Some(start.clone()..=start),
                _ => Some(format!("{start}^")..=format!("{start}^{}", char::MAX)),
            }
        };
        self.spellings().into_iter().filter_map(range).collect()
    }

    /// Regular expressions for the look-ups that no range answers: on the key, and on the key of the record's security.
    pub(super) fn patterns(&self, feed: &Feed) -> [Option<String>; 2] {
        let own: &[&str] = if feed.keyed_by == KeyedBy::Batch { &[] } else { &feed.key_parts() };
        let is_given = |part: &&str| self.lookups.iter().any(|(field, _)| field == part);
        [own, if own.contains(&SECURITY_KEY[0]) { &[] } else { &SECURITY_KEY }].map(|parts| {
            let pattern = |values: HashMap<&str, String>| {
                let part =
                    |part: &&str| values.get(part).map_or_else(|| r"([^\\^]|\\.)*".to_owned(), |text| literal(text));
                parts.iter().map(part).collect::<Vec<_>>().join(r"\^")
            };
            let is_wanted = parts.iter().skip_while(|part| parts == own && is_given(part)).any(is_given);
            is_wanted
                .then(|| format!("^({})$", self.spellings().into_iter().map(pattern).collect::<Vec<_>>().join("|")))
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
        let own =
            self.key_fields().flat_map(|field| if field == "security" { SECURITY_KEY.to_vec() } else { vec![field] });
        match self.keyed_by {
            KeyedBy::Fields | KeyedBy::Content => own.collect(),
            KeyedBy::Batch => vec!["batchKey"],
            KeyedBy::Transaction => ["transactionId"].into_iter().chain(own).collect(),
        }
    }
}
