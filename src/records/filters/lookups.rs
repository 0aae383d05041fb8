//! A look-up selects records by a field of their key, such as `primaryassetid=037833100`.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::{Filter, Filters};
use crate::records::feed::Reference;
use crate::records::{Feed, KeyedBy, ids, key};

const SECURITY_KEY: [&str; 2] = ["primaryAssetId", "primaryAssetType"];

impl Filters {
    /// Returns the values of the look-ups as a stored key would spell them. A key has a CUSIP, ISIN or SEDOL in
    /// capitals, so an id whose type is not given may have several spellings.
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
        let normalized = caseless
            .map(|each| given.clone().into_iter().chain([(id, capitals.clone()), (kind, each.into())]).collect());
        normalized.chain([given.clone()]).collect()
    }

    /// Returns the ranges of keys that can match the look-ups. The list is empty unless the look-ups give the beginning
    /// of the key.
    pub(in crate::records) fn key_ranges(&self, feed: &Feed) -> Vec<RangeInclusive<String>> {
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

    /// Returns regular expressions for the look-ups that [`Self::key_ranges`] does not cover. The first is for the
    /// record's key, and the second for the key of its security.
    pub(super) fn key_patterns(&self, feed: &Feed) -> [Option<String>; 2] {
        let own: &[&str] = if feed.keyed_by == KeyedBy::Batch { &[] } else { &feed.key_parts() };
        let is_given = |part: &&str| self.lookups.iter().any(|(field, _)| field == part);
        [own, if own.contains(&SECURITY_KEY[0]) { &[] } else { &SECURITY_KEY }].map(|parts| {
            let pattern = |values: HashMap<&str, String>| {
                let part = |part: &&str| {
                    values.get(part).map_or_else(|| r"([^\\^]|\\.)*".to_owned(), |text| regex_literal(text))
                };
                parts.iter().map(part).collect::<Vec<_>>().join(r"\^")
            };
            let is_wanted = parts.iter().skip_while(|part| parts == own && is_given(part)).any(is_given);
            is_wanted
                .then(|| format!("^({})$", self.spellings().into_iter().map(pattern).collect::<Vec<_>>().join("|")))
        })
    }
}

/// Returns a regular expression for Postgres that matches exactly this text.
pub(super) fn regex_literal(text: &str) -> String {
    text.chars().map(|each| format!("\\U{:08x}", u32::from(each))).collect()
}

impl Feed {
    /// The key fields that a record can be looked up by. Fields that have a filter are left out.
    pub fn lookup_fields(&self) -> Vec<&str> {
        let mut fields = self.key_parts();
        if self.refers_to(Reference::Security) && !fields.contains(&SECURITY_KEY[0]) {
            fields.extend(SECURITY_KEY);
        }
        fields.retain(|field| !Filter::fields().any(|filtered| filtered == *field));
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
