//! An object of a data message, checked and keyed as far as that can be done without the database.

use std::borrow::Cow;
use std::sync::Arc;

use super::feed::Reference;
use super::fields::Fields;
use super::ids::{self, SecurityIds};
use super::key::push_part;
use super::row::{self, Columns, Row};
use super::{Feed, KeyedBy, nil, types};
use crate::formats::eagleml::data::{Hints, Instructions, Object};
use crate::formats::eagleml::{Code, Reason, value};
use crate::formats::xml::Element;

/// An index entry in Postgres has room for little more than two ids of this length.
const MAX_ID_BYTES: usize = 1_000;
/// Elements that say how to load a record. They are obeyed, and not stored.
pub(super) const SWITCHES: [&str; 4] = ["procedureMode", "updateSwitch", "historyOnlyFlag", "preserveNull"];
/// These placeholders stand in a key until the security and the entity are resolved. XML cannot contain them.
const SECURITY: char = '\u{1}';
const ENTITY: char = '\u{2}';

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Inserts or merges, like `Update`, but says that the record is new.
    Add,
    Update,
    Replace,
    Delete,
}

#[derive(Debug)]
pub struct Record {
    pub feed: Arc<Feed>,
    pub action: Action,
    /// This is the feed's `keyed_by`, except that a record without an id may be keyed by content.
    pub keyed_by: KeyedBy,
    /// The key is complete once the record is resolved. It is empty if the record has none, and `problem` then says
    /// why.
    pub key: String,
    /// Numbers the records that share a key: the objects of a transaction, or equal records without an id.
    pub seq: i32,
    /// In a feed of batches, a record without a `batchKey` is a single row.
    pub has_batch_key: bool,
    /// Why the record cannot be stored.
    pub problem: Option<Reason>,
    /// The row that is stored if the record is new.
    pub(super) row: Row,
    /// The body including its nil elements, which clear stored values. It is `None` if there are none.
    pub(super) with_nils: Option<String>,
    pub(super) sent_ids: SentIds,
    pub(super) stored_ids: Option<Box<StoredIds>>,
    pub(super) is_history_only: bool,
    /// The object itself asks for its deletion, so the other objects of its transaction stay.
    pub(super) deletes_only_itself: bool,
    /// The key with its placeholders, if it depends on the resolved security or entity.
    key_pattern: Option<String>,
}

/// How a record names its security and its entity.
#[derive(Debug, Default)]
pub(super) struct SentIds {
    pub hints: Hints,
    pub security_ids: Vec<String>,
    pub begins_with_primary_id: bool,
    pub has_batting_order: bool,
    pub entity_xref: Option<String>,
}

/// All the ids of the security and the cross-references of the entity that a record has found. Only a retry reads them.
#[derive(Debug, Default)]
pub(super) struct StoredIds {
    pub security_ids: Vec<String>,
    pub entity_xrefs: Vec<String>,
}

impl Record {
    pub fn new(feed: Arc<Feed>, object: Object<'_>) -> Self {
        let Object { transaction_kind, instructions, hints, body, problem, .. } = object;
        let mut record = Self {
            action: Action::Add,
            keyed_by: feed.keyed_by,
            key: String::new(),
            seq: 0,
            has_batch_key: feed.keyed_by == KeyedBy::Batch && instructions.batch_key.is_some(),
            problem: None,
            row: Row { kind: (!feed.is_defined).then(|| transaction_kind.to_owned()), ..Row::default() },
            with_nils: None,
            sent_ids: SentIds { hints, ..SentIds::default() },
            stored_ids: None,
            is_history_only: false,
            deletes_only_itself: false,
            key_pattern: None,
            feed,
        };
        let sent = Fields::of(&body);
        let cleaned = record.strip_switches_and_nils(&body, &sent);
        let switched = record.set_action(instructions, &sent);
        let fields = cleaned.as_deref().map_or(sent, Fields::of);
        let text = cleaned.as_deref().unwrap_or(&body);
        let (named, keyed) = (record.read_columns(&fields), record.set_key(instructions, &fields, text));
        let spelled = record.feed.known_fields.check(&fields, record.action != Action::Delete);
        let checked = spelled.and(keyed).and(switched).and(named).and_then(|()| record.adapt_action_to_key(text));
        if record.sent_ids.hints.is_unchecked {
            record.row.is_unchecked = checked.is_err() || cleaned.is_some();
            record.row.body = body;
        } else {
            record.problem = problem.or(checked.err()).map(|problem| Reason::error(Code::BadRecord, problem));
            record.row.body = cleaned.unwrap_or(body);
        }
        record.check_lengths();
        record
    }

    pub fn body(&self) -> &str {
        &self.row.body
    }

    /// Returns the key, with the entity as the record names it. This tells the transactions of a message apart before
    /// they are resolved.
    pub fn key_as_named(&self) -> String {
        self.key_with(
            None,
            self.row.columns.entity_id.as_ref().or(self.sent_ids.entity_xref.as_ref()).map(String::as_str),
        )
    }

    /// A name and a value by which the sender can find this record.
    pub fn identifier(&self) -> (String, String) {
        if self.keyed_by == KeyedBy::Transaction && !self.key.is_empty() {
            return ("transactionId".into(), super::key::parts(&self.key).swap_remove(0));
        }
        identifier(&self.feed, self.body())
    }

    pub fn key_is_missing(&self) -> bool {
        self.key.is_empty() && self.key_pattern.is_none()
    }

    /// Gives the record a problem, unless it already has one.
    pub(super) fn fail(&mut self, code: Code, problem: String) {
        self.problem.get_or_insert_with(|| Reason::error(code, problem));
    }

    /// Puts the resolved security and entity into the key.
    pub(super) fn complete_key(&mut self) {
        if self.key_pattern.is_some() {
            let Columns { security, entity_id, .. } = &self.row.columns;
            self.key = self.key_with(security.as_deref(), entity_id.as_deref());
        }
    }

    /// A batch whose entity is unknown keeps the key that the sender wrote.
    pub(super) fn keep_key_as_written(&mut self) {
        self.key_pattern.take_if(|_| self.has_batch_key);
    }

    pub(super) fn key_with(&self, security: Option<&str>, entity: Option<&str>) -> String {
        let Some(pattern) = &self.key_pattern else { return self.key.clone() };
        let mut key = String::with_capacity(pattern.len() + 32);
        for character in pattern.chars() {
            match character {
                SECURITY => key.push_str(security.unwrap_or_default()),
                ENTITY => self.push_key_part(entity.unwrap_or_default(), &mut key),
                _ => key.push(character),
            }
        }
        key
    }

    /// Returns the body without its switches and nil elements, or `None` if it has neither.
    fn strip_switches_and_nils(&mut self, body: &str, fields: &Fields<'_>) -> Option<String> {
        if !nil::may_hold_nil(body) && !fields.iter().any(|(name, _)| SWITCHES.contains(&name)) {
            return None;
        }
        let preserves_null = fields.value("preserveNull").and_then(|text| value::flag(&text)) == Some(true);
        let (mut with_nils, mut cleaned) = (String::new(), String::new());
        Element::new(body).rewrite(&mut with_nils, |field, out| match field {
            _ if SWITCHES.contains(&field.name()) => {}
            _ if preserves_null => nil::write_nulls_as_nils(field, out),
            _ => out.push_str(field.as_str()),
        });
        nil::write_without_nils(Element::new(&with_nils), &mut cleaned);
        self.with_nils = (with_nils != cleaned).then_some(with_nils);
        (cleaned != body).then_some(cleaned)
    }

    fn set_action(&mut self, instructions: &Instructions, fields: &Fields<'_>) -> Result<(), String> {
        let choose = |name: &str, given: Option<&str>, choices: &[(&str, Action)]| {
            let Some(given) = given else { return Ok(None) };
            let chosen = choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(given));
            chosen.map(|(_, action)| Some(*action)).ok_or_else(|| {
                let words: Vec<&str> = choices.iter().map(|(word, _)| *word).collect();
                format!("The {name} \"{given:.60}\" is unknown; use one of {}.", words.join(", "))
            })
        };
        let (add, update, delete) = (Action::Add, Action::Update, Action::Delete);
        let actions = [("ADD", add), ("UPDATE", update), ("CHANGE", update), ("DELETE", delete)];
        self.action = choose("action", instructions.action.as_deref(), &actions)?.unwrap_or(add);
        // The object itself may also say REINSERT. Merging it by mistake would keep the fields that the sender has
        // removed.
        let options = instructions.processing_options.as_deref().map(Cow::Borrowed);
        let options = options.or_else(|| fields.value("processingOptions")).unwrap_or_default();
        if options.split(|each: char| !each.is_alphanumeric()).any(|each| each.eq_ignore_ascii_case("REINSERT")) {
            self.action = if self.action == delete { delete } else { Action::Replace };
        }

        let modes = [("INSERT", add), ("UPDATE", update), ("DELETE", delete)];
        let mode = choose("procedureMode", fields.value("procedureMode").as_deref(), &modes)?;
        let switches = [("I", add), ("U", update), ("D", delete)];
        let switch = choose("updateSwitch", fields.value("updateSwitch").as_deref(), &switches)?;
        let flag = |name: &str| match fields.value(name) {
            Some(text) => {
                value::flag(&text).ok_or_else(|| format!("{name} \"{text:.60}\" is not a flag; write Y or N."))
            }
            None => Ok(false),
        };
        let (is_history_only, _) = (flag("historyOnlyFlag")?, flag("preserveNull")?);
        if !self.sent_ids.hints.is_unchecked && self.action != delete {
            self.is_history_only = is_history_only;
            self.deletes_only_itself = [mode, switch].contains(&Some(delete));
            self.action = match self.action {
                _ if self.deletes_only_itself => delete,
                Action::Replace => Action::Replace,
                action => switch.or(mode).unwrap_or(action),
            };
        }
        Ok(())
    }

    fn read_columns(&mut self, fields: &Fields<'_>) -> Result<(), String> {
        self.row.columns = Columns::of(&self.feed, fields);
        self.row.identifiers = row::identifiers(&self.feed, fields);
        if self.feed.refers_to(Reference::Entity) {
            self.sent_ids.entity_xref = ids::named_entity_xref(fields);
        }
        if !self.feed.refers_to(Reference::Security) {
            return Ok(());
        }
        let (mut ids, batting_order) = (SecurityIds::of(fields), fields.value("battingOrder"));
        let followed = batting_order.as_ref().map_or(Ok(()), |order| ids.apply_batting_order(order));
        self.sent_ids.has_batting_order = batting_order.is_some();
        self.sent_ids.begins_with_primary_id = ids.begin_with_primary();
        self.sent_ids.security_ids = ids.into_vec();
        followed
    }

    fn set_key(&mut self, instructions: &Instructions, fields: &Fields<'_>, body: &str) -> Result<(), String> {
        let own_id =
            || fields.value("transactionId").or_else(|| fields.all("identifier").next()?.child_value("transactionId"));
        let id = || instructions.transaction_id.as_deref().map(Cow::Borrowed).or_else(own_id);
        let key = match (self.keyed_by, &instructions.batch_key) {
            (KeyedBy::Content, _) => Ok(None),
            (KeyedBy::Transaction, _) => id().map(|id| self.join_key(Some(&id), fields)).transpose(),
            (KeyedBy::Batch, Some(written)) => {
                self.key.clone_from(written);
                // In Eagle's form `entity^day^source`, the first part may be anything if a cross-reference names the
                // entity. The resolved entity replaces it.
                let rest =
                    written.split_once('^').map(|(_, rest)| rest).filter(|_| self.sent_ids.entity_xref.is_some());
                let is_dated = |rest: &&str| rest.split_once('^').is_some_and(|(day, _)| value::date(day).is_some());
                self.key_pattern = rest.filter(is_dated).map(|rest| format!("{ENTITY}^{rest}"));
                return Ok(());
            }
            (KeyedBy::Batch, None) if self.feed.refers_to(Reference::Security) && !self.names_a_security() => {
                Err("It names no security. A single row needs one, and a whole batch needs its batchKey.".into())
            }
            (KeyedBy::Batch | KeyedBy::Fields, _) => self.join_key(None, fields).map(Some),
        };
        match &key {
            Ok(Some(key)) if key.contains([SECURITY, ENTITY]) => {
                (self.key, self.key_pattern) = (key.replace([SECURITY, ENTITY], ""), Some(key.clone()));
            }
            Ok(Some(key)) => self.key.clone_from(key),
            Err(_) if !self.feed.or_content && !self.sent_ids.hints.is_unchecked => {}
            Ok(None) | Err(_) => {
                self.keyed_by = KeyedBy::Content;
                self.key = format!("#{:.32}", blake3::hash(body.as_bytes()).to_hex());
            }
        }
        if self.feed.or_content { Ok(()) } else { key.map(drop) }
    }

    fn join_key(&self, transaction_id: Option<&str>, fields: &Fields<'_>) -> Result<String, String> {
        let mut key = String::with_capacity(48);
        push_part(transaction_id.unwrap_or_default(), &mut key);
        for (index, field) in self.feed.key.iter().enumerate() {
            if index > 0 || transaction_id.is_some() {
                key.push('^');
            }
            let (name, given) = (field.name.as_str(), fields.key_value(field));
            let kind = || fields.value("primaryAssetType").unwrap_or_default();
            let names_entity =
                given.is_some() || self.sent_ids.entity_xref.is_some() || self.sent_ids.hints.entity_key.is_some();
            match (name, given) {
                ("security", _) if self.names_a_security() => key.push(SECURITY),
                ("entityId", _) if names_entity && self.feed.refers_to(Reference::Entity) => key.push(ENTITY),
                (_, None) if field.is_optional => {}
                ("security", _) => {
                    return Err(
                        "It names no security: give primaryAssetId, or an id such as cusip, isin or sedol.".into()
                    );
                }
                (_, None) => return Err(format!("{name} is missing, and is part of the key of {}.", self.feed.name)),
                (_, Some(text)) if name == "effectiveDate" || self.feed.dates.contains(&field.name) => {
                    let date = value::date(&text)
                        .ok_or_else(|| format!("{name} \"{text:.60}\" is not a date; write YYYY-MM-DD."))?;
                    key.push_str(&date.format("%Y%m%d").to_string());
                }
                ("primaryAssetId", Some(text))
                    if ids::is_placeholder(&text, "") && !self.sent_ids.hints.is_unchecked =>
                {
                    return Err(format!("primaryAssetId \"{text:.60}\" is a placeholder, and no id."));
                }
                ("primaryAssetId", Some(text)) if !ids::is_caseless(&kind()) => self.push_key_part(&text, &mut key),
                ("primaryAssetId" | "primaryAssetType", Some(text)) => {
                    self.push_key_part(&text.to_ascii_uppercase(), &mut key)
                }
                (_, Some(text)) => self.push_key_part(&text, &mut key),
            }
        }
        Ok(key)
    }

    /// The parts of a batch's key are not escaped, because the key that a single row derives must equal the `batchKey`
    /// that a sender would write.
    fn push_key_part(&self, part: &str, key: &mut String) {
        if self.keyed_by == KeyedBy::Batch { key.push_str(part) } else { push_part(part, key) }
    }

    pub(super) fn names_a_security(&self) -> bool {
        !self.sent_ids.security_ids.is_empty() || self.sent_ids.hints.security_key.is_some()
    }

    fn adapt_action_to_key(&mut self, body: &str) -> Result<(), String> {
        if self.keyed_by == KeyedBy::Content && self.action == Action::Update {
            let key = match self.feed.keyed_by {
                KeyedBy::Transaction => "a transactionId".into(),
                KeyedBy::Content => "a feed definition with a key".into(),
                _ => self.feed.key_fields().collect::<Vec<_>>().join(", "),
            };
            return Err(format!("UPDATE needs a key to find the record to change: give it {key}."));
        }
        if self.action != Action::Delete && (self.keyed_by == KeyedBy::Content || self.has_batch_key) {
            self.action = Action::Replace;
        }
        if self.action == Action::Replace { types::check_required(&self.feed, body) } else { Ok(()) }
    }

    fn check_lengths(&mut self) {
        let SentIds { hints, security_ids, entity_xref, .. } = &self.sent_ids;
        let ids = [&self.key, &self.feed.name].into_iter().chain(security_ids).chain(&self.row.identifiers);
        let entities = [&self.row.columns.entity_id, entity_xref, &hints.entity_key, &hints.security_key];
        if ids.chain(entities.into_iter().flatten()).any(|id| id.len() > MAX_ID_BYTES) {
            (self.key, self.key_pattern) = (String::new(), None);
            self.fail(Code::BadRecord, format!("Its key or one of its ids is longer than {MAX_ID_BYTES} bytes."));
        }
    }
}

/// A name and a value by which people can find a record with this body.
pub(super) fn identifier(feed: &Feed, body: &str) -> (String, String) {
    let fields = Fields::of(body);
    let field = |name: &str| Some((name.to_owned(), fields.value(name)?.into_owned()));
    let own_key = feed.key_fields().next().filter(|_| feed.keyed_by == KeyedBy::Fields);
    let cross_reference = || fields.all("xrefIdentifiers").flat_map(Element::children).next()?.child_value("xId");
    (own_key.and_then(field))
        .or_else(|| ids::security_fields().find_map(field))
        .or_else(|| Some(("xId".into(), cross_reference()?.into_owned())))
        .or_else(|| ids::ENTITY_FIELDS.into_iter().find_map(field))
        .unwrap_or_else(|| ("objectType".into(), feed.name.clone()))
}
