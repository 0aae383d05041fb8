use std::borrow::Cow;
use std::sync::Arc;

use super::columns::{Columns, Fields};
use super::feed::Reference;
use super::key::push_part;
use super::{Feed, KeyedBy};
use crate::eagleml::data::{Instructions, Object};
use crate::eagleml::{Code, Reason, value};
use crate::xml::Element;

/// Postgres cannot index much more than two of these in one entry.
const LONGEST_ID: usize = 1_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Merge,
    Replace,
    Delete,
}

/// An object on its way into the store.
#[derive(Debug)]
pub struct Record {
    pub feed: Arc<Feed>,
    pub action: Action,
    /// As the feed says, except that a transaction without an id is keyed by content.
    pub keyed_by: KeyedBy,
    /// Empty if the record has none, which is then its `problem`.
    pub key: String,
    /// The load numbers the records that share the key of a batch, or a hash.
    pub seq: i32,
    pub body: String,
    /// Why it is not stored.
    pub problem: Option<Reason>,
    /// The key of the security that it refers to, once resolved.
    pub security: Option<String>,
    /// Set by the write: the store held exactly this already.
    pub was_stored: bool,
    pub(super) columns: Columns,
    /// Where in `key` the security belongs.
    pub(super) security_in_key: Option<usize>,
    pub(super) transaction_kind: Option<String>,
}

impl Record {
    pub fn new(feed: Arc<Feed>, object: Object<'_>) -> Self {
        let fields = Fields::of(&object.body);
        let mut record = Self {
            action: Action::Merge,
            keyed_by: feed.keyed_by,
            key: String::new(),
            seq: 0,
            body: String::new(),
            problem: None,
            security: None,
            was_stored: false,
            columns: Columns::of(&fields),
            security_in_key: None,
            transaction_kind: (!feed.is_defined).then(|| object.transaction_kind.to_owned()),
            feed,
        };
        let has_security = object.index == 0 && record.feed.refers_to(Reference::Security);
        record.columns.security_ids.splice(0..0, object.instructions.security_key.clone().filter(|_| has_security));
        let keyed = record.set_key(&object, &fields).inspect_err(|_| record.key.clear());
        let checked =
            keyed.and_then(|()| record.set_action(object.instructions, &fields)).and_then(|()| record.check_lengths());
        record.problem = checked.err().map(|problem| Reason::error(Code::BadRecord, problem));
        record.body = object.body;
        record
    }

    /// A name and a value by which the sender can find this record.
    pub fn identifier(&self) -> (String, String) {
        if self.keyed_by == KeyedBy::Transaction {
            return ("transactionId".into(), self.key.clone());
        }
        let fields = Fields::of(&self.body);
        let field = |name: &str| Some((name.to_owned(), fields.value(name)?.into_owned()));
        let own_key = self.feed.key.first().filter(|_| self.keyed_by == KeyedBy::Fields);
        let cross_reference = || fields.all("xrefIdentifiers").flat_map(Element::children).next()?.child_value("xId");
        (own_key.and_then(|name| field(name)))
            .or_else(|| ["primaryAssetId", "cusip", "isin", "sedol"].into_iter().find_map(field))
            .or_else(|| Some(("xId".into(), cross_reference()?.into_owned())))
            .or_else(|| field("entityId"))
            .unwrap_or_else(|| ("objectType".into(), self.feed.name.clone()))
    }

    fn set_key(&mut self, object: &Object<'_>, fields: &Fields<'_>) -> Result<(), String> {
        let instructions = object.instructions;
        if self.keyed_by == KeyedBy::Transaction {
            let own = || {
                fields.value("transactionId").or_else(|| fields.all("identifier").next()?.child_value("transactionId"))
            };
            match (&instructions.transaction_id, own()) {
                (Some(id), _) => {
                    push_part(id, &mut self.key);
                    self.seq = object.index.cast_signed();
                }
                (None, Some(id)) => push_part(&id, &mut self.key),
                (None, None) => self.keyed_by = KeyedBy::Content,
            }
        }
        match (self.keyed_by, &instructions.batch_key) {
            (KeyedBy::Transaction, _) => {}
            (KeyedBy::Content, _) => self.key = format!("#{:.32}", blake3::hash(object.body.as_bytes()).to_hex()),
            (KeyedBy::Batch, Some(batch_key)) => self.key.clone_from(batch_key),
            (KeyedBy::Batch | KeyedBy::Fields, _) => self.join_key_fields(fields)?,
        }
        Ok(())
    }

    fn join_key_fields(&mut self, fields: &Fields<'_>) -> Result<(), String> {
        for (index, field) in self.feed.key.iter().enumerate() {
            if index > 0 {
                self.key.push('^');
            }
            let name = field.trim_end_matches('?');
            let part = match (name, fields.value(name)) {
                ("security", _) if self.columns.security_ids.is_empty() => {
                    return Err(
                        "It names no security: give primaryAssetId, cusip, isin, sedol or xrefIdentifiers.".into()
                    );
                }
                ("security", _) => {
                    self.security_in_key = Some(self.key.len());
                    continue;
                }
                (_, None) if field.ends_with('?') => continue,
                (_, None) => return Err(format!("{name} is missing, and is part of the key of {}.", self.feed.name)),
                ("effectiveDate", Some(text)) => match value::date(&text) {
                    Some(date) => Cow::Owned(date.format("%Y%m%d").to_string()),
                    None => return Err(format!("effectiveDate \"{text:.60}\" is not a date; write YYYY-MM-DD.")),
                },
                ("primaryAssetType", Some(text)) => Cow::Owned(text.to_ascii_uppercase()),
                (_, Some(text)) => text,
            };
            // A derived batch key must equal the one that a sender would write.
            if self.keyed_by == KeyedBy::Batch { self.key.push_str(&part) } else { push_part(&part, &mut self.key) }
        }
        Ok(())
    }

    fn set_action(&mut self, instructions: &Instructions, fields: &Fields<'_>) -> Result<(), String> {
        let action = instructions.action.as_deref().unwrap_or("ADD");
        let is = |names: &[&str]| names.iter().any(|name| name.eq_ignore_ascii_case(action));
        // Merging where a replacement was meant would keep what the sender took away, so the object may say it too.
        let options = instructions
            .processing_options
            .as_deref()
            .map(Cow::Borrowed)
            .or_else(|| fields.value("processingOptions"))
            .unwrap_or_default();
        let reinsert =
            options.split(|each: char| !each.is_alphanumeric()).any(|each| each.eq_ignore_ascii_case("REINSERT"));
        self.action = match self.keyed_by {
            _ if is(&["DELETE"]) => Action::Delete,
            _ if !is(&["ADD", "UPDATE", "CHANGE"]) => {
                return Err(format!("The action \"{action:.60}\" is unknown; use ADD, UPDATE, CHANGE or DELETE."));
            }
            KeyedBy::Content if !is(&["ADD"]) => {
                let key = if self.feed.keyed_by == KeyedBy::Transaction {
                    "a transactionId"
                } else {
                    "a feed definition with a key"
                };
                return Err(format!("{action} needs a key to find the record to change: give it {key}."));
            }
            KeyedBy::Content | KeyedBy::Batch => Action::Replace,
            _ if reinsert => Action::Replace,
            _ => Action::Merge,
        };
        Ok(())
    }

    fn check_lengths(&mut self) -> Result<(), String> {
        let ids =
            [&self.key, &self.feed.name].into_iter().chain(&self.columns.entity_id).chain(&self.columns.security_ids);
        if ids.map(String::len).all(|length| length <= LONGEST_ID) {
            return Ok(());
        }
        self.key.clear();
        Err(format!("Its key or one of its ids is longer than {LONGEST_ID} bytes."))
    }
}
