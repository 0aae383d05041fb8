//! The rules of `docs/loads.md`, applied to one record at a time.

use std::collections::{BTreeMap, BTreeSet};

use super::finding::{self, Miss};
use super::record::{self, Action, Element, Record};
use super::store::{ENTITIES, Key, Origin, Outcome, Row, SECURITIES, Sent, Store, Task, Version};

/// The feeds in their order, each with its resource.
pub const FEEDS: [(&str, &str); 8] = [
    ("user", "users"),
    (ENTITIES, "entities"),
    (SECURITIES, "securities"),
    ("codeValue", "codes"),
    ("issuePrice", "prices"),
    ("warehousePosition", "positions"),
    ("warehouseOpenLot", "open-lots"),
    ("warehouseTrade", "trades"),
];

pub struct File {
    pub text: String,
    pub is_damaged: bool,
}

/// The record fails.
pub struct Fails;

/// The first run of a load, or a retry.
pub struct Run<'a> {
    pub store: &'a mut Store,
    pub task: usize,
    pub failed: BTreeSet<Origin>,
    /// Of a retry: the records that it applies.
    retried: Option<BTreeSet<Origin>>,
    /// Securities and entities that go at the end unless something refers to them, and the records that ask for it.
    leaving: BTreeMap<Key, Vec<Origin>>,
    /// How many equal records without an id it has added and deleted, by content.
    occurrences: BTreeMap<String, (usize, usize)>,
    pub batches: BTreeSet<Key>,
    pub transaction: super::transactions::Open,
}

impl Store {
    pub fn load(&mut self, files: &[File]) -> Outcome {
        let mut records: Vec<_> =
            files.iter().enumerate().flat_map(|(index, file)| record::read(index, &file.text)).collect();
        records.sort_by_key(|record| FEEDS.iter().position(|(feed, _)| *feed == record.feed()));
        let damaged_files = (0..files.len()).filter(|&file| files[file].is_damaged).collect();
        self.tasks.push(Task { records, damaged_files, ..Task::default() });
        self.run(self.tasks.len() - 1, None)
    }

    /// `None` if it is refused.
    pub fn retry(&mut self, task: usize) -> Option<Outcome> {
        (!self.is_undone(task)).then(|| self.run(task, Some(self.tasks[task].outcome.failed.clone())))
    }

    fn run(&mut self, task: usize, retried: Option<BTreeSet<Origin>>) -> Outcome {
        let (earlier, records) = (self.rows.clone(), self.tasks[task].records.clone());
        let (failed, leaving, occurrences, batches, transaction) = Default::default();
        let mut run = Run { store: self, task, failed, retried, leaving, occurrences, batches, transaction };
        for record in &records {
            if run.apply(record, &records).is_err() {
                run.failed.insert(record.origin);
            }
        }
        run.end_deletions();
        let failed = run.failed;
        self.remember(task, &earlier);
        let Task { outcome, damaged_files, .. } = &mut self.tasks[task];
        outcome.status = if failed.is_empty() && damaged_files.is_empty() { "SUCCESS" } else { "FAILED" }.into();
        outcome.failed = failed;
        outcome.clone()
    }
}

impl Run<'_> {
    pub fn is_damaged(&self, record: &Record) -> bool {
        self.store.tasks[self.task].damaged_files.contains(&record.origin.0)
    }

    pub fn is_due(&self, record: &Record) -> bool {
        self.is_damaged(record) || self.retried.as_ref().is_none_or(|retried| retried.contains(&record.origin))
    }

    pub fn is_sent_later(&self, key: &Key, origin: Origin) -> bool {
        self.retried.is_some() && self.store.is_sent_later(key, self.task, origin)
    }

    /// Counts the record if it is.
    pub fn is_superseded(&mut self, keys: impl IntoIterator<Item = Key>, record: &Record) -> bool {
        let is_superseded = keys.into_iter().any(|key| self.is_sent_later(&key, record.origin));
        if is_superseded {
            self.count("superseded");
        }
        is_superseded
    }

    pub fn count(&mut self, name: &str) {
        self.store.count(self.task, name);
    }

    pub fn put(&mut self, key: &Key, row: Option<Row>) {
        self.store.put(self.task, key, row);
    }

    pub fn note_sent(&mut self, key: Key, origin: Origin, is_deletion: bool) {
        self.store.sent.push(Sent { key, task: self.task, origin, is_deletion });
    }

    /// Removes the rows under a key, apart from those that were sent later. Gives their number.
    pub fn remove_under(&mut self, key: &Key, origin: Origin, stays: impl Fn(&Key) -> bool) -> usize {
        let mut keys = self.store.keys_under(key);
        keys.retain(|key| !stays(key) && !self.is_sent_later(key, origin));
        keys.iter().for_each(|key| self.put(key, None));
        keys.len()
    }

    pub fn delete_under(&mut self, key: Key, record: &Record) {
        if self.remove_under(&key, record.origin, |_| false) == 0 {
            self.count("unchanged");
        }
        self.note_sent(key, record.origin, true);
    }

    /// The record's entity or security. A deletion also finds one that is gone.
    pub fn find(&self, record: &Record, feed: &str) -> Result<String, Miss> {
        let among = |live: bool| {
            let stored = self.store.rows.iter().filter(|(key, _)| self.leaving.contains_key(key) != live);
            let all = stored.chain(self.store.removed.iter().filter(|_| !live));
            let objects: Vec<_> = all.filter(|(key, _)| key.feed == feed).map(|(_, row)| &row.object).collect();
            (if feed == ENTITIES { finding::entity } else { finding::security })(&record.object, &objects)
        };
        match among(true) {
            Err(Miss::Unknown) if record.is_deletion() => among(false).or(Err(Miss::Unknown)),
            found => found,
        }
    }

    /// The record as a row. What it does not find, it has by the first id that it gives.
    pub fn resolve(&self, record: &Record) -> (Row, Option<Miss>) {
        let ((entities, securities), mut miss) = (names(&record.object), None);
        let [entity, security] = [(ENTITIES, entities), (SECURITIES, securities)].map(|(feed, names)| {
            let (name, found) = (names.into_iter().next()?, self.find(record, feed));
            miss = miss.max(found.clone().err());
            Some(found.unwrap_or(name))
        });
        (Row { object: record.object.without_nil(), entity, security, ..Row::default() }, miss)
    }

    /// The record's row, and the row as a deletion would have it that came while its entity or security was unknown.
    pub fn namings(&self, record: &Record) -> Vec<Row> {
        let (row, (mut entities, mut securities)) = (self.resolve(record).0, names(&record.object));
        let found = |feed| {
            let key = Key::new(feed, &self.find(record, feed).ok()?, "");
            Some(&self.store.rows.get(&key).or(self.store.removed.get(&key))?.object)
        };
        let xrefs = found(ENTITIES).into_iter().flat_map(|entity| entity.items("entityXrefs"));
        entities.extend(xrefs.flat_map(|xref| names(xref).0));
        securities.extend(found(SECURITIES).into_iter().flat_map(|security| names(security).1));
        let all = |own: &Option<String>, names: &[String]| -> Vec<_> {
            [own.clone()].into_iter().chain(names.iter().cloned().map(Some)).collect()
        };
        let with_entity = |entity: Option<String>| {
            let row = Row { entity, ..row.clone() };
            all(&row.security, &securities).into_iter().map(move |security| Row { security, ..row.clone() })
        };
        all(&row.entity, &entities).into_iter().flat_map(with_entity).collect()
    }

    fn apply(&mut self, record: &Record, all: &[Record]) -> Result<(), Fails> {
        let field = |name: &str| record.object.get(name);
        let key = |name: &str| Key::new(record.feed(), field(name).unwrap(), "");
        let plain = Row { object: record.object.without_nil(), ..Row::default() };
        match record.feed() {
            _ if record.batch_key.is_some() => self.batch(record, all),
            _ if self.is_damaged(record) => Ok(()),
            "warehouseTrade" if record.transaction_id.is_some() => self.object_of_transaction(record),
            "warehouseTrade" => self.without_id(record, self.resolve(record)),
            "codeValue" if field("codeValue").is_none() => self.without_id(record, (plain, None)),
            _ if !self.is_due(record) => Ok(()),
            "user" => self.keyed(vec![key("userId")], record, (plain, None)),
            "codeValue" => self.keyed(vec![key("codeValue")], record, (plain, None)),
            ENTITIES => self.referent(key("entityId"), record, plain),
            SECURITIES => self.referent(key("primaryAssetId"), record, plain),
            "issuePrice" => {
                let (row, miss) = self.resolve(record);
                let id = |row: &Row| format!("{:?} {:?}", row.security, ["effectiveDate", "sourceName"].map(field));
                let keys = self.namings(record).iter().map(|row| Key::new(record.feed(), &id(row), "")).collect();
                self.keyed(keys, record, (row, miss))
            }
            _ => self.single_row(record),
        }
    }

    /// The first of the keys is its own.
    fn keyed(&mut self, keys: Vec<Key>, record: &Record, (row, miss): (Row, Option<Miss>)) -> Result<(), Fails> {
        if !self.is_superseded(keys.clone(), record) {
            check(record, miss)?;
            self.write(&keys[0], record, row);
            self.note_sent(keys[0].clone(), record.origin, record.is_deletion());
        }
        Ok(())
    }

    pub fn write(&mut self, key: &Key, record: &Record, mut row: Row) {
        if let Some(stored) = self.store.rows.get(key).filter(|_| record.action != Action::Reinsert) {
            let (other_entity, other_security) =
                (differ(&row.entity, &stored.entity), differ(&row.security, &stored.security));
            row.object = stored.object.clone();
            row.object.children.retain(|child| match child.name.as_str() {
                "entityId" | "xrefAccountId" | "xrefAccountIdType" => !other_entity,
                "primaryAssetId" | "primaryAssetType" | "isin" | "ticker" | "xrefIdentifiers" => !other_security,
                _ => true,
            });
            row.object.merge(&record.object);
            row.entity = row.entity.or(stored.entity.clone());
            row.security = row.security.or(stored.security.clone());
        }
        self.put(key, (!record.is_deletion()).then_some(row));
    }

    /// A security or an entity.
    fn referent(&mut self, key: Key, record: &Record, mut row: Row) -> Result<(), Fails> {
        if self.is_superseded([key.clone()], record) {
            return Ok(());
        }
        check(record, None)?;
        if record.is_deletion() {
            self.leaving.entry(key).or_default().push(record.origin);
            return Ok(());
        }
        self.leaving.remove(&key).into_iter().flatten().for_each(|_| self.put(&key, None));
        let (source, stored) = (record.object.get("sourceName").unwrap_or_default(), self.store.rows.get(&key));
        // A date in the future counts as today, which is after all other dates of a history.
        let date = record.object.get("effectiveDate").map(|date| date.min("2027").to_owned());
        row.dates = stored.map(|stored| stored.dates.clone()).unwrap_or_default();
        let is_older = date.as_ref().zip(row.dates.get(source)).is_some_and(|(date, last)| date < last);
        if stored.is_some() && record.action != Action::Reinsert && (is_older || record.is_history_only) {
            self.count("older");
            if !self.store.versions.iter().any(|version| version.action == "OLDER" && version.object == row.object) {
                self.store.versions.push(Version { task: self.task, action: "OLDER", object: row.object });
            }
            return Ok(());
        }
        row.dates.extend(date.map(|date| (source.to_owned(), date)));
        self.write(&key, record, row);
        self.note_sent(key, record.origin, false);
        Ok(())
    }

    fn end_deletions(&mut self) {
        for (key, origins) in std::mem::take(&mut self.leaving) {
            for origin in origins {
                if self.store.is_referred_to(&key) {
                    self.failed.insert(origin);
                } else {
                    self.put(&key, None);
                    self.note_sent(key.clone(), origin, true);
                }
            }
        }
    }

    fn without_id(&mut self, record: &Record, resolved: (Row, Option<Miss>)) -> Result<(), Fails> {
        let (content, is_due) = (resolved.0.object.to_string(), self.is_due(record));
        let (added, deleted) = self.occurrences.entry(content.clone()).or_default();
        let occurrence = match record.action {
            Action::Update => 0,
            Action::Add | Action::Reinsert => std::mem::replace(added, *added + 1),
            _ if *added > 0 => std::mem::replace(added, *added - 1) - 1,
            _ => std::mem::replace(deleted, *deleted + 1),
        };
        let key = Key::new(record.feed(), &content, &format!("{occurrence}."));
        match record.action {
            _ if !is_due => Ok(()),
            Action::Update => self.is_superseded([key], record).then_some(()).ok_or(Fails),
            _ => self.keyed(vec![key], record, resolved),
        }
    }
}

/// What an object calls its entity and its security.
fn names(object: &Element) -> (Vec<String>, Vec<String>) {
    let entities = ["entityId", "xrefAccountId"].into_iter().filter_map(|name| object.get(name));
    (entities.map(str::to_owned).collect(), finding::ids(object).into_iter().map(|(_, id)| id).collect())
}

pub fn differ(one: &Option<String>, other: &Option<String>) -> bool {
    one.is_some() && other.is_some() && one != other
}

/// A deletion needs no security and no entity, and its values do not matter.
pub fn check(record: &Record, miss: Option<Miss>) -> Result<(), Fails> {
    let is_bad = |child: &Element| match child.name.as_str() {
        "price" | "quantity" | "couponRate" => !child.text.is_empty() && child.text.parse::<f64>().is_err(),
        "effectiveDate" | "tradeDate" => child.text.contains('/'),
        name => ["Price", "Quantity", "CouponRate"].contains(&name),
    };
    match record.is_deletion() {
        true if miss == Some(Miss::Unclear) => Err(Fails),
        false if miss.is_some() || record.object.children.iter().any(is_bad) => Err(Fails),
        _ => Ok(()),
    }
}
