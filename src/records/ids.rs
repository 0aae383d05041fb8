//! The ids by which records name securities and entities.
//!
//! An id is written `value^TYPE`, the form of a security's key. So a `cusip` finds a primary id of type CUSIP too.

use std::borrow::Cow;

use super::fields::{Fields, plain_value};
use super::key::{self, push_part};
use crate::formats::xml::Element;
use crate::platform::definitions::suggestion;

/// The elements that hold one id each, with the type of that id. They are tried in this order to find a security.
const ID_FIELDS: [(&str, &str); 13] = [
    ("cusip", "CUSIP"),
    ("isin", "ISIN"),
    ("sedol", "SEDOL"),
    ("reuters", "REUTERS"),
    ("bloombergId", "BBID"),
    ("sicovmId", "SICOVM"),
    ("valorenId", "VALOREN"),
    ("cedel", "CEDEL"),
    ("internalId", "INTERNAL"),
    ("cinsId", "CINS"),
    ("ticker", "TICKER"),
    ("uniqueProductId", "UPI"),
    ("uniqueSwapId", "USI"),
];
/// This many of the [`ID_FIELDS`] are tried before the cross-references.
const BEFORE_XREFS: usize = 11;
const NUMBERED_XREFS: [&str; 10] = ["xId1", "xId2", "xId3", "xId4", "xId5", "xId6", "xId7", "xId8", "xId9", "xId10"];
const PRIMARY: &str = "primaryAssetId";
const XREFS: &str = "xrefIdentifiers";
pub(super) const CASELESS_TYPES: [&str; 3] = ["CUSIP", "ISIN", "SEDOL"];
pub(super) const ENTITY_FIELDS: [&str; 3] = ["entityId", "xrefAccountId", "xrefAccountIdType"];

/// The names that `battingOrder` takes, which are also the elements that hold a security's ids.
pub(super) fn security_fields() -> impl Iterator<Item = &'static str> {
    [PRIMARY, XREFS].into_iter().chain(ID_FIELDS.map(|(name, _)| name)).chain(NUMBERED_XREFS)
}

pub(super) fn names_a_security(field: &str) -> bool {
    field == "primaryAssetType" || field.starts_with("xId") || security_fields().any(|each| each == field)
}

pub(super) fn id(value: &str, kind: &str) -> String {
    let mut id = String::with_capacity(value.len() + kind.len() + 1);
    push_part(value, &mut id);
    id.push('^');
    let kind_start = id.len();
    push_part(kind, &mut id);
    id[kind_start..].make_ascii_uppercase();
    if is_caseless(kind) {
        id.make_ascii_uppercase();
    }
    id
}

pub(super) fn is_caseless(kind: &str) -> bool {
    CASELESS_TYPES.iter().any(|each| each.eq_ignore_ascii_case(kind))
}

/// Splits an id into its value and its type, both still escaped.
pub(super) fn split(id: &str) -> (&str, &str) {
    id.rsplit_once('^').unwrap_or((id, ""))
}

/// Returns a security's key as [`id`] writes it today. Earlier releases did not put a CUSIP, ISIN or SEDOL in capitals.
pub(super) fn normalized(key: &str) -> String {
    if is_caseless(split(key).1) { key.to_ascii_uppercase() } else { key.to_owned() }
}

/// Lists the first few ids for a message, each cut short.
pub(super) fn list_for_message<'a>(ids: impl IntoIterator<Item = &'a (impl AsRef<str> + ?Sized + 'a)>) -> String {
    let mut ids = ids.into_iter();
    let few: Vec<_> = ids.by_ref().take(5).map(|id| format!("{:.60}", id.as_ref().trim_end_matches('^'))).collect();
    few.join(", ") + if ids.next().is_some() { " and more" } else { "" }
}

/// Whether the value is one that senders write when they have no id.
pub(super) fn is_placeholder(value: &str, kind: &str) -> bool {
    let is = |words: &[&str]| words.iter().any(|word| word.eq_ignore_ascii_case(value));
    // `NA`, `NONE` and `TBD` can be real ids of other types. For example, NA is a ticker.
    is(&["N/A", "N.A.", "#N/A", "NULL"])
        || (is(&["NA", "NONE", "TBD"]) && is_caseless(kind))
        || !value.contains(char::is_alphanumeric)
}

/// The ids that a record gives for a security, in the order in which they are tried.
#[derive(Default)]
pub(super) struct SecurityIds {
    /// Each item is a rank, the name that `battingOrder` has for the id, and the id.
    ranked: Vec<(usize, &'static str, String)>,
}

impl SecurityIds {
    pub fn of(fields: &Fields<'_>) -> Self {
        let mut ids = Self::default();
        for (name, element) in fields.iter() {
            if name == PRIMARY {
                ids.add(0, PRIMARY, plain_value(element), fields.value("primaryAssetType"));
            } else if name == XREFS {
                for (index, xref) in element.children().enumerate() {
                    let name = NUMBERED_XREFS.get(index).unwrap_or(&XREFS);
                    ids.add(1 + BEFORE_XREFS, name, xref.child_value("xId"), xref.child_value("xIdType"));
                }
            } else if let Some(name) = NUMBERED_XREFS.into_iter().find(|each| *each == name) {
                let kind = fields.value(&name.replace("xId", "xIdType"));
                let kind = kind.or_else(|| fields.value(&format!("{name}Type")));
                ids.add(1 + BEFORE_XREFS, name, plain_value(element), kind);
            } else if let Some(index) = ID_FIELDS.iter().position(|(each, _)| *each == name) {
                let (name, kind) = ID_FIELDS[index];
                let value = plain_value(element).filter(|value| value.bytes().any(|byte| byte != b'0'));
                ids.add(1 + index + usize::from(index >= BEFORE_XREFS), name, value, Some(kind.into()));
            }
        }
        ids.ranked.sort_by_key(|(rank, ..)| *rank);
        ids
    }

    fn add(&mut self, rank: usize, name: &'static str, value: Option<Cow<'_, str>>, kind: Option<Cow<'_, str>>) {
        let kind = kind.unwrap_or_default();
        if let Some(value) = value.filter(|value| !is_placeholder(value, &kind)) {
            self.ranked.push((rank, name, id(&value, &kind)));
        }
    }

    pub fn begin_with_primary(&self) -> bool {
        self.ranked.first().is_some_and(|(_, name, _)| *name == PRIMARY)
    }

    /// Keeps the ids that a `battingOrder` names, in its order. The primary id comes first unless it is named.
    pub fn apply_batting_order(&mut self, batting_order: &str) -> Result<(), String> {
        let mut order = Vec::new();
        for given in batting_order.split(',').map(str::trim).filter(|name| !name.is_empty()) {
            order.push(security_fields().find(|name| name.eq_ignore_ascii_case(given)).ok_or_else(|| {
                format!("battingOrder has \"{given:.60}\", which is no id.{}", suggestion(given, security_fields()))
            })?);
        }
        let had_ids = !self.ranked.is_empty();
        self.ranked.retain_mut(|(rank, name, _)| {
            let place = order.iter().position(|each| each == name || *each == XREFS && name.starts_with("xId"));
            *rank = place.map_or(0, |place| place + 1);
            place.is_some() || *name == PRIMARY
        });
        self.ranked.sort_by_key(|(rank, ..)| *rank);
        if had_ids && self.ranked.is_empty() {
            return Err(format!("battingOrder \"{batting_order:.60}\" names none of the ids that the record gives."));
        }
        Ok(())
    }

    pub fn into_vec(self) -> Vec<String> {
        self.ranked.into_iter().map(|(.., id)| id).collect()
    }
}

/// The cross-references that an entity has.
pub(super) fn entity_xrefs(fields: &Fields<'_>) -> Vec<String> {
    let xrefs = fields.all("entityXrefs").flat_map(Element::children);
    xrefs
        .filter_map(|xref| entity_xref(xref.child_value("xrefAccountId"), xref.child_value("xrefAccountIdType")))
        .collect()
}

/// The cross-reference by which a record names its entity.
pub(super) fn named_entity_xref(fields: &Fields<'_>) -> Option<String> {
    let own = entity_xref(fields.value("xrefAccountId"), fields.value("xrefAccountIdType"));
    own.or_else(|| entity_xrefs(fields).into_iter().next())
}

fn entity_xref(value: Option<Cow<'_, str>>, kind: Option<Cow<'_, str>>) -> Option<String> {
    let value = value.filter(|value| !is_placeholder(value, ""))?;
    Some(format!("{}^{}", key::escaped(&value), key::escaped(&kind.unwrap_or_default().to_ascii_uppercase())))
}
