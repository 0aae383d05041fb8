//! What the store reads out of a record's XML, to key it, resolve it and filter it.

use std::borrow::Cow;

use chrono::NaiveDate;

use super::key::push_part;
use crate::eagleml::value;
use crate::xml::Element;

/// A record's direct children, found once.
pub(super) struct Fields<'a>(Vec<(&'a str, Element<'a>)>);

impl<'a> Fields<'a> {
    pub fn of(body: &'a str) -> Self {
        let mut fields = Vec::with_capacity(32);
        fields.extend(Element::new(body).children().map(|child| (child.name(), child)));
        Self(fields)
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = Element<'a>> {
        self.0.iter().filter(move |(each, _)| *each == name).map(|(_, element)| *element)
    }

    pub fn value(&self, name: &str) -> Option<Cow<'a, str>> {
        self.all(name).next()?.value()
    }

    /// Each id as `value^TYPE`, the form of a security's key. So a `cusip` finds a primary id of type CUSIP too.
    fn security_ids(&self) -> Vec<String> {
        let mut ids = Vec::new();
        let mut add = |id: Option<Cow<'_, str>>, kind: Option<Cow<'_, str>>| {
            if let Some(id) = id {
                let mut key = String::with_capacity(id.len() + 12);
                push_part(&id, &mut key);
                key.push('^');
                let kind_start = key.len();
                push_part(&kind.unwrap_or_default(), &mut key);
                key[kind_start..].make_ascii_uppercase();
                ids.push(key);
            }
        };
        add(self.value("primaryAssetId"), self.value("primaryAssetType"));
        for scheme in ["cusip", "isin", "sedol"] {
            add(self.value(scheme), Some(scheme.into()));
        }
        for reference in self.all("xrefIdentifiers").flat_map(Element::children) {
            add(reference.child_value("xId"), reference.child_value("xIdType"));
        }
        ids
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Columns {
    pub entity_id: Option<String>,
    pub effective_date: Option<NaiveDate>,
    pub source_name: Option<String>,
    /// A security's own ids, or those by which another record names one.
    pub security_ids: Vec<String>,
}

impl Columns {
    pub fn of(fields: &Fields<'_>) -> Self {
        Self {
            entity_id: fields.value("entityId").map(Cow::into_owned),
            effective_date: fields.value("effectiveDate").and_then(|text| value::date(&text)),
            source_name: fields.value("sourceName").map(Cow::into_owned),
            security_ids: fields.security_ids(),
        }
    }
}
