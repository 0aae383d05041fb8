//! Finds the fields of a record by name.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::formats::xml::Element;

/// The direct children of a record, with their names. The children of a multi-leg security's `contractLeg` are
/// included.
pub(super) struct Fields<'a>(Vec<(&'a str, Element<'a>)>);

impl<'a> Fields<'a> {
    pub fn of(body: &'a str) -> Self {
        let named = |parent: Element<'a>| parent.children().map(|child| (child.name(), child));
        let mut fields = Self(Vec::with_capacity(32));
        fields.0.extend(named(Element::new(body)));
        let contract = fields.all("contractLeg").next();
        fields.0.extend(contract.into_iter().flat_map(named));
        fields
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Element<'a>)> {
        self.0.iter().copied()
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = Element<'a>> {
        self.iter().filter(move |(each, _)| *each == name).map(|(_, element)| element)
    }

    pub fn value(&self, name: &str) -> Option<Cow<'a, str>> {
        self.all(name).find_map(plain_value)
    }

    /// The value at the first of the field's paths that has one.
    pub fn key_value(&self, field: &KeyField) -> Option<Cow<'a, str>> {
        field.paths.iter().find_map(|path| {
            let (first, rest) = path.split_first()?;
            self.all(first).find_map(|top| plain_value(rest.iter().try_fold(top, |parent, name| parent.child(name))?))
        })
    }
}

/// Returns the text of an element. An element with children has no value.
pub(super) fn plain_value(element: Element<'_>) -> Option<Cow<'_, str>> {
    if element.has_children() { None } else { element.value() }
}

/// A part of a key, written like `tenor?` or `fromCurrency|fromAsset/primaryAssetId`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "String")]
pub struct KeyField {
    /// The first element name in the part. Look-ups and messages use this name.
    pub name: String,
    pub(super) paths: Vec<Vec<String>>,
    pub(super) is_optional: bool,
}

impl From<String> for KeyField {
    fn from(written: String) -> Self {
        let steps = |path: &str| path.split('/').map(|name| name.trim().to_owned()).collect();
        let paths: Vec<Vec<String>> = written.trim_end_matches('?').split('|').map(steps).collect();
        Self { name: paths[0][0].clone(), paths, is_optional: written.ends_with('?') }
    }
}
