//! Feed definitions: one TOML file for each object type, built in or added in the home.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use serde::{Deserialize, Serialize};

use super::Filter;
use super::fields::KeyField;
use super::types::{Bound, KnownFields};
use crate::formats::tables::{Guard, MaxRemoved};
use crate::platform::definitions::{self, Problems};

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/feeds");

pub(super) const SECURITIES: &str = "genericSMF";
pub(super) const ENTITIES: &str = "genericEntity";

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Feed {
    /// The object's element name, which is the name of the file.
    #[serde(skip)]
    pub name: String,
    /// False for the default feed that an object type without a definition gets.
    #[serde(skip)]
    pub is_defined: bool,
    /// More element names that share this feed's keys.
    pub other_objects: Vec<String>,
    pub order: u32,
    /// The kind of transaction that an extract puts these objects in.
    pub transaction: String,
    pub keyed_by: KeyedBy,
    /// The fields of the key. `security` stands for the resolved security. In the key of a transaction, they follow its
    /// id.
    pub key: Vec<KeyField>,
    /// A record that lacks a field of the key is keyed by its content, and does not fail.
    pub or_content: bool,
    /// The fields that tell apart the rows of one security in a batch.
    pub row_key: Vec<KeyField>,
    pub references: Vec<Reference>,
    pub keep_unresolved: bool,
    /// Elements whose children are list items even when there is only one.
    pub lists: Vec<String>,
    /// Each is written `list/field`. A sent item of that list replaces only the stored items that have the same value
    /// in that field. The field `.` stands for the whole item.
    pub list_keys: Vec<String>,
    /// Elements that are list items wherever they stand.
    pub repeated: Vec<String>,
    pub numbers: Vec<String>,
    pub dates: Vec<String>,
    pub flags: Vec<String>,
    pub required: Vec<String>,
    pub bounds: Vec<Bound>,
    max_removed: Option<MaxRemoved>,
    min_rows: Option<u64>,
    #[serde(skip)]
    pub(super) known_fields: KnownFields,
    /// The fields that extracts can filter on, beyond those of the key and the references.
    pub filters: Vec<String>,
    /// The first is the name, and the others are aliases.
    feed_type: Vec<String>,
    pub resource: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KeyedBy {
    /// The key is made of the fields in `key`.
    Fields,
    /// All records under a `batchKey` are replaced together. A record without a `batchKey` is a single row, and the
    /// fields in `key` give its batch.
    Batch,
    /// The key is the `transactionId`. A record without one is keyed by its content.
    Transaction,
    Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Reference {
    Entity,
    Security,
}

impl Default for Feed {
    fn default() -> Self {
        Self {
            name: String::new(),
            is_defined: false,
            other_objects: Vec::new(),
            order: 100,
            transaction: "reference".into(),
            keyed_by: KeyedBy::Fields,
            key: Vec::new(),
            or_content: false,
            row_key: Vec::new(),
            references: Vec::new(),
            keep_unresolved: false,
            lists: Vec::new(),
            list_keys: Vec::new(),
            repeated: Vec::new(),
            numbers: Vec::new(),
            dates: Vec::new(),
            flags: Vec::new(),
            required: Vec::new(),
            bounds: Vec::new(),
            max_removed: None,
            min_rows: None,
            known_fields: KnownFields::default(),
            filters: Vec::new(),
            feed_type: Vec::new(),
            resource: None,
        }
    }
}

impl Feed {
    /// Whether the feed's records can be applied as soon as they are read, whatever else the load holds.
    pub fn stands_alone(&self) -> bool {
        self.references.is_empty() && self.has_one_row_for_a_key()
    }

    pub(super) fn has_one_row_for_a_key(&self) -> bool {
        self.keyed_by == KeyedBy::Fields && !self.or_content
    }

    /// Whether other records can refer to the records of this feed.
    pub fn is_referred_to(&self) -> bool {
        self.name == SECURITIES || self.name == ENTITIES
    }

    /// The name that an extract's `FeedType` has for this feed. Several feeds may share one.
    pub fn feed_type(&self) -> &str {
        self.feed_type.first().unwrap_or(&self.name)
    }

    /// The bounds on each batch or, in a feed without batches, on each table.
    pub fn guard(&self) -> Guard {
        Guard { max_removed: self.max_removed, min_rows: self.min_rows }
    }

    /// Every field that the definition mentions or implies.
    pub fn field_names(&self) -> impl Iterator<Item = &str> {
        self.known_fields.names()
    }

    pub fn key_fields(&self) -> impl Iterator<Item = &str> {
        self.key.iter().map(|field| field.name.as_str())
    }

    /// Whether a filter on this field applies to the feed. Every filter applies to an object type without a definition,
    /// since its fields are unknown.
    pub fn has_field(&self, field: &str) -> bool {
        !self.is_defined
            || self.key_fields().chain(self.filters.iter().map(String::as_str)).any(|each| each == field)
            || (field == "entityId" && self.refers_to(Reference::Entity))
    }

    /// Whether an extract may ask for the feed by this name.
    pub fn is_called(&self, name: &str) -> bool {
        let mut names = self.feed_type.iter().chain([&self.name]).chain(&self.other_objects);
        names.any(|each| each.eq_ignore_ascii_case(name))
    }

    /// The field that identifies the items of this list, if `list_keys` names one.
    pub(super) fn list_key(&self, list: &str) -> Option<&str> {
        self.list_keys.iter().find_map(|each| each.strip_prefix(list)?.strip_prefix('/'))
    }

    /// How the stored record with this key is keyed.
    pub(super) fn keyed_by_for(&self, key: &str) -> KeyedBy {
        if self.keyed_by != KeyedBy::Batch && key.starts_with('#') { KeyedBy::Content } else { self.keyed_by }
    }

    pub(super) fn refers_to(&self, reference: Reference) -> bool {
        self.references.contains(&reference)
    }

    /// The names of the feeds that the records of this feed refer to.
    pub fn referred_feeds(&self) -> impl Iterator<Item = &'static str> {
        self.references.iter().map(|reference| if *reference == Reference::Security { SECURITIES } else { ENTITIES })
    }

    /// Whether a record is refused if this reference cannot be resolved.
    pub(super) fn needs(&self, reference: Reference) -> bool {
        self.refers_to(reference) && !self.keep_unresolved
    }

    fn problem(&self) -> Option<String> {
        let has_security_in_key = self.key_fields().any(|field| field == "security");
        let problem = match self.keyed_by {
            KeyedBy::Fields | KeyedBy::Batch if self.key.is_empty() => {
                Some("key is missing: list the elements that identify a record, or set keyed_by")
            }
            KeyedBy::Content if !self.key.is_empty() => Some("key has no use with this keyed_by"),
            _ if self.or_content && self.keyed_by != KeyedBy::Fields => Some("or_content needs keyed_by = \"fields\""),
            _ if !self.row_key.is_empty() && self.keyed_by != KeyedBy::Batch => {
                Some("row_key needs keyed_by = \"batch\"")
            }
            _ if self
                .key
                .iter()
                .chain(&self.row_key)
                .flat_map(|field| field.paths.concat())
                .any(|name| name.is_empty()) =>
            {
                Some("a key has an empty element name")
            }
            _ if !self.list_keys.iter().all(|each| each.split('/').filter(|part| !part.is_empty()).count() == 2) => {
                Some("each of list_keys is a list and the field of its items, such as xrefIdentifiers/xIdType")
            }
            _ if self.max_removed.is_some() && self.keyed_by != KeyedBy::Batch => {
                Some("max_removed needs keyed_by = \"batch\", since only a batch removes what it lacks")
            }
            KeyedBy::Batch if has_security_in_key => Some("the key of a batch cannot hold security"),
            _ if has_security_in_key && !self.refers_to(Reference::Security) => {
                Some("key holds security, so references must too")
            }
            _ if !self.filters.iter().all(|field| Filter::fields().any(|known| known == field)) => {
                let mut known: Vec<&str> = Filter::fields().collect();
                let last = known.pop().unwrap_or_default();
                return Some(format!("filters can hold {} and {last}", known.join(", ")));
            }
            _ if !self.transaction.chars().all(|each| each.is_ascii_alphabetic()) => {
                Some("transaction must be a word, such as reference")
            }
            _ => None,
        };
        problem.map(str::to_owned)
    }
}

pub struct Feeds {
    /// The feeds, in the order in which a load applies them.
    all: Vec<Arc<Feed>>,
    by_object: HashMap<String, Arc<Feed>>,
    pub(super) rules_hash: String,
}

impl Feeds {
    pub fn load(folder: &Path, problems: &mut Problems) -> Self {
        let (mut all, mut by_object) = (Vec::<Arc<Feed>>::new(), HashMap::new());
        for (name, feed) in definitions::load::<Feed>(&BUILT_IN, folder, problems) {
            let place = format!("{}/{name}.toml", folder.display());
            let mut feed = Feed { name, is_defined: true, ..feed };
            // A transaction's key begins with its id, whether or not the definition says so.
            feed.key.retain(|field| feed.keyed_by != KeyedBy::Transaction || field.name != "transactionId");
            feed.known_fields = KnownFields::of(&feed);
            let feed = Arc::new(feed);
            if let Some(problem) = feed.problem() {
                problems.add(&place, problem);
            }
            for object in feed.other_objects.iter().chain([&feed.name]) {
                if let Some(other) = by_object.insert(object.clone(), feed.clone()) {
                    problems.add(&place, format!("{object} already belongs to the feed {}", other.name));
                }
            }
            all.push(feed);
        }
        // The feeds of one type stay together, since they share a file in an extract.
        let first_order = |kind: &str| all.iter().filter(|feed| feed.feed_type() == kind).map(|feed| feed.order).min();
        let orders: HashMap<String, _> =
            all.iter().map(|feed| (feed.name.clone(), first_order(feed.feed_type()))).collect();
        all.sort_by(|a, b| (orders[&a.name], a.feed_type()).cmp(&(orders[&b.name], b.feed_type())));
        let feeds = Self { all, by_object, rules_hash: String::new() };
        Self { rules_hash: feeds.hash_rules(), ..feeds }
    }

    pub fn all(&self) -> &[Arc<Feed>] {
        &self.all
    }

    /// Returns the feed of an object type. A type without a definition is keyed by content, and loaded last.
    pub fn of(&self, object: &str) -> Arc<Feed> {
        // Senders also write the name with a capital, as `objectType` has it.
        let in_any_case = || self.by_object.iter().find(|(name, _)| name.eq_ignore_ascii_case(object));
        let defined = self.by_object.get(object).or_else(|| Some(in_any_case()?.1));
        let stand_in = || Feed { name: object.into(), order: u32::MAX, keyed_by: KeyedBy::Content, ..Feed::default() };
        defined.cloned().unwrap_or_else(|| Arc::new(stand_in()))
    }
}
