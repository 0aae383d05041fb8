//! The model's store, its memory of each task, and the undo of `docs/versions.md`.

use std::collections::{BTreeMap, BTreeSet};

use super::record::{Element, Record};

pub const ENTITIES: &str = "genericEntity";
pub const SECURITIES: &str = "genericSMF";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub feed: String,
    pub id: String,
    /// Which row of a batch, which object of a transaction, or which of equal records without an id.
    pub slot: String,
    /// A batch may have a row more than once.
    pub copy: usize,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Row {
    pub object: Element,
    pub entity: Option<String>,
    pub security: Option<String>,
    /// Of a security or an entity: the date that each source last sent.
    pub dates: BTreeMap<String, String>,
}

/// A record's file, and its number there.
pub type Origin = (usize, usize);

/// That a load wrote or deleted something, even if that changed nothing.
pub struct Sent {
    pub key: Key,
    pub task: usize,
    pub origin: Origin,
    pub is_deletion: bool,
}

/// A row has the author of its last change, or after an undo the one that it had before.
#[derive(Clone)]
pub struct Change {
    before: Option<Row>,
    author_before: Option<usize>,
    author_after: Option<usize>,
}

#[derive(Default)]
pub struct Task {
    pub records: Vec<Record>,
    pub damaged_files: BTreeSet<usize>,
    pub outcome: Outcome,
    pub changes: BTreeMap<Key, Change>,
    /// The rows that it changed, also if it changed them back.
    pub touched: BTreeSet<Key>,
    pub undoes: Option<usize>,
}

/// What a task reports.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Outcome {
    pub status: String,
    pub failed: BTreeSet<Origin>,
    pub counts: BTreeMap<String, u64>,
}

pub struct Version {
    pub task: usize,
    pub action: &'static str,
    pub object: Element,
}

#[derive(Default)]
pub struct Store {
    pub rows: BTreeMap<Key, Row>,
    /// The last state of each row that has been removed.
    pub removed: BTreeMap<Key, Row>,
    authors: BTreeMap<Key, Option<usize>>,
    pub tasks: Vec<Task>,
    pub sent: Vec<Sent>,
    pub versions: Vec<Version>,
}

impl Key {
    pub fn new(feed: &str, id: &str, slot: &str) -> Self {
        Self { feed: feed.into(), id: id.into(), slot: slot.into(), copy: 0 }
    }

    /// An empty id stands for any batch, and a slot for all that begin with it.
    pub fn covers(&self, other: &Self) -> bool {
        self.feed == other.feed && (self.id.is_empty() || self.id == other.id) && other.slot.starts_with(&self.slot)
    }
}

impl Row {
    fn content(&self) -> (&Element, &Option<String>, &Option<String>) {
        (&self.object, &self.entity, &self.security)
    }

    fn references(&self) -> Vec<Key> {
        let named = [(ENTITIES, &self.entity), (SECURITIES, &self.security)];
        named.into_iter().filter_map(|(feed, id)| Some(Key::new(feed, id.as_ref()?, ""))).collect()
    }
}

impl Store {
    pub fn is_undone(&self, task: usize) -> bool {
        (task..self.tasks.len()).any(|later| self.tasks[later].undoes == Some(task) && !self.is_undone(later))
    }

    /// Whether a later load that is not undone, or a later record of this one, has written or deleted the key.
    pub fn is_sent_later(&self, key: &Key, task: usize, origin: Origin) -> bool {
        let is_later = |sent: &Sent| (sent.task, sent.origin) > (task, origin) && !self.is_undone(sent.task);
        self.sent.iter().any(|sent| sent.key.covers(key) && is_later(sent))
    }

    pub fn keys_under(&self, key: &Key) -> Vec<Key> {
        self.rows.keys().filter(|stored| key.covers(stored)).cloned().collect()
    }

    pub fn is_referred_to(&self, key: &Key) -> bool {
        self.rows.values().any(|row| row.references().contains(key))
    }

    pub fn count(&mut self, task: usize, name: &str) {
        *self.tasks[task].outcome.counts.entry(name.into()).or_default() += 1;
    }

    /// Stores or removes a row, and counts the effect.
    pub fn put(&mut self, task: usize, key: &Key, row: Option<Row>) {
        let before = self.rows.remove(key);
        let effect = match (&before, &row) {
            _ if before.as_ref().map(Row::content) == row.as_ref().map(Row::content) => "unchanged",
            (None, _) => "added",
            (_, None) => "removed",
            _ => "changed",
        };
        self.count(task, effect);
        self.tasks[task].touched.extend((before != row).then(|| key.clone()));
        match row {
            Some(row) => (_, _) = (self.removed.remove(key), self.rows.insert(key.clone(), row)),
            None => self.removed.extend(before.map(|row| (key.clone(), row))),
        }
    }

    /// Ends a run: each row that differs from `earlier` is one change by this task, and one version.
    pub fn remember(&mut self, task: usize, earlier: &BTreeMap<Key, Row>) {
        for key in self.tasks[task].touched.clone() {
            let (before, after) = (earlier.get(&key), self.rows.get(&key));
            if before == after {
                continue;
            }
            let version = match (before, after) {
                (None, Some(row)) => Some(("ADD", row)),
                (Some(row), None) => Some(("DELETE", row)),
                _ => after.filter(|_| before.map(Row::content) != after.map(Row::content)).map(|row| ("UPDATE", row)),
            };
            self.versions.extend(version.map(|(action, row)| Version { task, action, object: row.object.clone() }));
            let author_before = self.authors.insert(key.clone(), Some(task)).flatten();
            let change = Change { before: before.cloned(), author_before, author_after: Some(task) };
            self.tasks[task].changes.entry(key).or_insert(change);
        }
    }

    pub fn undo(&mut self, target: usize) -> Outcome {
        let (task, earlier, mut restored) = (self.tasks.len(), self.rows.clone(), Vec::new());
        self.tasks.push(Task::default());
        let mut changes = Vec::from_iter(self.tasks[target].changes.clone());
        // Securities and entities come back first, and go last.
        changes.sort_by_key(|(key, change)| match key.feed.as_str() {
            ENTITIES | SECURITIES => 2 * usize::from(change.before.is_none()),
            _ => 1,
        });
        for (key, Change { before, author_before, author_after }) in changes {
            let would_dangle = match &before {
                None => self.is_referred_to(&key),
                Some(row) => row.references().iter().any(|referent| !self.rows.contains_key(referent)),
            };
            if self.authors[&key] != author_after || self.is_sent_later(&key, target, (usize::MAX, 0)) || would_dangle {
                self.count(task, "superseded");
            } else {
                self.put(task, &key, before);
                restored.push((key, author_before));
            }
        }
        self.remember(task, &earlier);
        let Task { touched, changes, .. } = &self.tasks[target];
        let traces: Vec<_> = touched.iter().filter(|key| !changes.contains_key(key)).cloned().collect();
        let undo = &mut self.tasks[task];
        undo.touched.extend(traces);
        for (key, author) in restored {
            undo.changes.entry(key.clone()).and_modify(|change| change.author_after = author);
            undo.touched.insert(key.clone());
            self.authors.insert(key, author);
        }
        undo.undoes = Some(target);
        undo.outcome.status = if undo.outcome.counts.is_empty() { "NO_DATA" } else { "SUCCESS" }.into();
        undo.outcome.clone()
    }
}
