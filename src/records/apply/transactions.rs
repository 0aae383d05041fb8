//! Applies transactions, such as trades. The objects of a transaction share its id, and each merges into the stored
//! object with the same `seq`.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use sqlx::PgConnection;

use super::plan::{Decision, Plan};
use super::{InputRecord, LoadCounts, retry};
use crate::records::journal::{self, LaterWrites, Target};
use crate::records::members::{self, Member};
use crate::records::row::Columns;
use crate::records::{Action, Feed, InputPlace, KeyedBy, Run, key};

/// A feed and a key.
type TransactionId = (String, String);

/// What the rules remember of the load, and of the transaction element that is being planned.
#[derive(Default)]
pub(super) struct TransactionState {
    /// For each row that the load has added, a hash of what it sent.
    added: HashMap<u64, u32>,
    element: Option<(Arc<Run>, InputPlace)>,
    replacements: BTreeMap<TransactionId, Replacement>,
    /// The last transaction id that turned out to be stored for another entity. The remaining objects with that id must
    /// fail too.
    id_of_other_entity: Option<TransactionId>,
}

/// A REINSERT of a transaction. Once all its objects are stored, the stored objects beyond its `length` are removed.
struct Replacement {
    feed: Arc<Feed>,
    length: i32,
    has_failure: bool,
    has_new_object: bool,
}

#[derive(Default)]
struct Transaction {
    /// The live objects, by `seq`.
    objects: BTreeMap<i32, Member>,
    /// How many of the objects have each security.
    securities: HashMap<u64, u32>,
}

pub(super) struct StoredTransactions(HashMap<TransactionId, Transaction>);

fn id_of(entry: &InputRecord) -> TransactionId {
    (entry.record.feed.name.clone(), entry.record.key.clone())
}

impl TransactionState {
    /// Moves on to this record. If it begins a new transaction element, the previous element is ended first.
    pub fn advance_to(
        &mut self,
        entry: &InputRecord,
        stored: &mut StoredTransactions,
        later: &LaterWrites,
        journal: &mut journal::PendingWrites,
        plan: &mut Plan,
    ) {
        let record = &entry.record;
        if self.element.as_ref().is_some_and(|(_, place)| *place != entry.transaction) {
            self.end_element(stored, later, journal, plan);
        }
        if record.keyed_by != KeyedBy::Transaction || record.key_is_missing() {
            return;
        }
        self.element.get_or_insert_with(|| (entry.run.clone(), entry.transaction));
        if record.action == Action::Replace {
            let new =
                || Replacement { feed: record.feed.clone(), length: 0, has_failure: false, has_new_object: false };
            self.replacements.entry(id_of(entry)).or_insert_with(new).length = record.seq + 1;
        }
    }

    pub fn record_decision(&mut self, entry: &InputRecord, decision: &Decision, counts: &mut LoadCounts) {
        let (record, is_put) = (&entry.record, matches!(decision, Decision::Put(_)));
        if record.keyed_by != KeyedBy::Transaction && !(record.keyed_by == KeyedBy::Fields && record.feed.or_content) {
            return;
        }
        if let Some(replacement) =
            (record.action == Action::Replace).then(|| self.replacements.get_mut(&id_of(entry))).flatten()
        {
            replacement.has_failure |= matches!(decision, Decision::Fail(_));
            replacement.has_new_object |= is_put;
        }
        let row = key::quick_hash((&record.feed.name, &record.key, record.seq));
        if record.action == Action::Delete {
            self.added.remove(&row);
        } else if record.action == Action::Add && is_put && entry.may_repeat {
            let content = key::quick_hash(record.body()) as u32;
            if self.added.insert(row, content).is_some_and(|earlier| earlier != content) {
                counts.repeated_keys += 1;
                counts.first_repeated_key.get_or_insert_with(|| format!("{} {:.200}", record.feed.name, record.key));
            }
        }
    }

    pub fn end_load(
        &mut self,
        stored: &mut StoredTransactions,
        later: &LaterWrites,
        journal: &mut journal::PendingWrites,
        plan: &mut Plan,
    ) {
        self.end_element(stored, later, journal, plan);
        self.added = HashMap::new();
    }

    fn end_element(
        &mut self,
        stored: &mut StoredTransactions,
        later: &LaterWrites,
        journal: &mut journal::PendingWrites,
        plan: &mut Plan,
    ) {
        self.id_of_other_entity = None;
        let Some((run, place)) = self.element.take() else { return };
        for (id, Replacement { feed, length, has_failure, has_new_object }) in std::mem::take(&mut self.replacements) {
            if has_new_object && !has_failure {
                journal.add(&run, &feed, Target::all(&feed, &id.1), place, false);
                let removal = Removal { run: &run, place, feed: &feed, key: &id.1, is_replaced: true };
                stored.0.entry(id.clone()).or_default().remove(length..=i32::MAX, &removal, later, plan);
            }
        }
    }
}

struct Removal<'a> {
    run: &'a Arc<Run>,
    place: InputPlace,
    feed: &'a Arc<Feed>,
    key: &'a str,
    is_replaced: bool,
}

impl Transaction {
    fn insert(&mut self, object: Member) {
        *self.securities.entry(object.security).or_default() += 1;
        if let Some(replaced) = self.objects.insert(object.seq, object) {
            *self.securities.entry(replaced.security).or_default() -= 1;
        }
    }

    /// Removes the objects in this range, except those that later loads have written. Returns whether it removed any.
    fn remove(
        &mut self,
        places: std::ops::RangeInclusive<i32>,
        removal: &Removal<'_>,
        later: &LaterWrites,
        plan: &mut Plan,
    ) -> bool {
        let Removal { run, place, feed, key, is_replaced } = *removal;
        let is_later =
            |seq: i32| !later.is_empty() && later.supersedes(Target::row(feed, key, seq, &Columns::default()), place);
        let mut found_rows = false;
        for (seq, object) in self.objects.extract_if(places, |seq, _| !is_later(*seq)) {
            *self.securities.entry(object.security).or_default() -= 1;
            plan.remove(run, place, feed, key.into(), seq, is_replaced);
            found_rows = true;
        }
        found_rows
    }
}

impl StoredTransactions {
    pub async fn read(db: &mut PgConnection, entries: &[&InputRecord], state: &TransactionState) -> sqlx::Result<Self> {
        let named = entries.iter().filter(|entry| entry.record.keyed_by == KeyedBy::Transaction);
        let mut feeds: BTreeMap<TransactionId, &Feed> =
            named.map(|entry| (id_of(entry), &*entry.record.feed)).collect();
        feeds.extend(state.replacements.iter().map(|(id, replacement)| (id.clone(), &*replacement.feed)));
        let groups: Vec<_> = feeds.iter().map(|((_, key), feed)| (*feed, key.as_str())).collect();
        let transactions = members::of(db, &groups).await?.into_iter().map(|members| {
            let mut transaction = Transaction::default();
            members.into_iter().filter(|member| member.is_live).for_each(|member| transaction.insert(member));
            transaction
        });
        Ok(Self(feeds.into_keys().zip(transactions).collect()))
    }

    pub fn decide(
        &mut self,
        entry: &InputRecord,
        state: &mut TransactionState,
        later: &LaterWrites,
        plan: &mut Plan,
    ) -> Decision {
        let (InputRecord { run, place, record, .. }, transaction) = (entry, self.0.entry(id_of(entry)).or_default());
        if record.action == Action::Delete {
            let places = if record.deletes_only_itself { record.seq..=record.seq } else { 0..=i32::MAX };
            let removal = Removal { run, place: *place, feed: &record.feed, key: &record.key, is_replaced: false };
            return Decision::Delete { found_rows: transaction.remove(places, &removal, later, plan) };
        }
        let mut sent = Member::new(&record.feed, record.seq, true, &record.row.columns);
        let stored_object = transaction.objects.get(&record.seq).filter(|_| record.action != Action::Replace);
        let differs = |sent: u64, stored: u64| sent != 0 && stored != 0 && sent != stored;
        if record.action == Action::Add
            && (stored_object.is_some_and(|stored_object| differs(sent.entity, stored_object.entity))
                || state.id_of_other_entity.is_some() && state.id_of_other_entity == Some(id_of(entry)))
        {
            state.id_of_other_entity = Some(id_of(entry));
            return Decision::bad_record(
                "Its transactionId is stored for another entity. Give it an id of its own, or send UPDATE to move the \
                 stored transaction. If each entity numbers its own transactions, add entityId to the feed's key.",
            );
        }
        if let Some(stored_object) = stored_object {
            if differs(sent.security, stored_object.security) && transaction.securities.get(&sent.security) > Some(&0) {
                return Decision::bad_record(
                    "It would merge into a stored object of another security, though the transaction has one of its \
                     own. Send all objects of the transaction in their order, or REINSERT it.",
                );
            }
            let or = |sent: u64, stored: u64| if sent == 0 { stored } else { sent };
            (sent.entity, sent.security) =
                (or(sent.entity, stored_object.entity), or(sent.security, stored_object.security));
        }
        transaction.insert(sent);
        Decision::Put(Some(retry::target(record)))
    }
}
