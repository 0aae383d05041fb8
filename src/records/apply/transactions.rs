//! The objects of a transaction share its id, and each merges into the stored object at its place.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use sqlx::PgConnection;

use super::plan::{Decision, Plan};
use super::{Entry, Tally, retry};
use crate::records::journal::{self, LaterWrites, Target};
use crate::records::members::{self, Member};
use crate::records::row::Columns;
use crate::records::{Action, Feed, KeyedBy, Place, Run, key};

/// A feed and a key.
type TransactionId = (String, String);

/// What is remembered of the load, and of the transaction element that is being planned.
#[derive(Default)]
pub(super) struct Open {
    /// For each row that the load has added, a hash of what it sent.
    added: HashMap<u64, u32>,
    element: Option<(Arc<Run>, Place)>,
    replacements: BTreeMap<TransactionId, Replacement>,
    /// The last id that turned out to belong to another entity. Its other objects must fail too.
    foreign: Option<TransactionId>,
}

/// A REINSERT, which removes the stored objects beyond its own once all of those are stored.
struct Replacement {
    feed: Arc<Feed>,
    length: i32,
    has_failure: bool,
    has_new_object: bool,
}

#[derive(Default)]
struct Transaction {
    /// The live objects, by their place.
    objects: BTreeMap<i32, Member>,
    /// How many of them have each security.
    securities: HashMap<u64, u32>,
}

pub(super) struct Stored(HashMap<TransactionId, Transaction>);

fn id_of(entry: &Entry) -> TransactionId {
    (entry.record.feed.name.clone(), entry.record.key.clone())
}

impl Open {
    /// Ends the element before, if this entry begins another.
    pub fn go_on_to(
        &mut self,
        entry: &Entry,
        stored: &mut Stored,
        later: &LaterWrites,
        journal: &mut journal::Pending,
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

    pub fn note(&mut self, entry: &Entry, decision: &Decision, tally: &mut Tally) {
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
                tally.repeated_keys += 1;
                tally.first_repeated_key.get_or_insert_with(|| format!("{} {:.200}", record.feed.name, record.key));
            }
        }
    }

    pub fn end_load(
        &mut self,
        stored: &mut Stored,
        later: &LaterWrites,
        journal: &mut journal::Pending,
        plan: &mut Plan,
    ) {
        self.end_element(stored, later, journal, plan);
        self.added = HashMap::new();
    }

    fn end_element(
        &mut self,
        stored: &mut Stored,
        later: &LaterWrites,
        journal: &mut journal::Pending,
        plan: &mut Plan,
    ) {
        self.foreign = None;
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
    place: Place,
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

    /// Leaves the objects that later loads have written. Returns whether it found any other.
    fn remove(
        &mut self,
        places: std::ops::RangeInclusive<i32>,
        removal: &Removal<'_>,
        later: &LaterWrites,
        plan: &mut Plan,
    ) -> bool {
        let Removal { run, place, feed, key, is_replaced } = *removal;
        let is_later =
            |seq: i32| !later.is_empty() && later.supersede(Target::row(feed, key, seq, &Columns::default()), place);
        let mut found_rows = false;
        for (seq, object) in self.objects.extract_if(places, |seq, _| !is_later(*seq)) {
            *self.securities.entry(object.security).or_default() -= 1;
            plan.remove(run, place, feed, key.into(), seq, is_replaced);
            found_rows = true;
        }
        found_rows
    }
}

impl Stored {
    pub async fn read(db: &mut PgConnection, entries: &[&Entry], open: &Open) -> sqlx::Result<Self> {
        let named = entries.iter().filter(|entry| entry.record.keyed_by == KeyedBy::Transaction);
        let mut feeds: BTreeMap<TransactionId, &Feed> =
            named.map(|entry| (id_of(entry), &*entry.record.feed)).collect();
        feeds.extend(open.replacements.iter().map(|(id, replacement)| (id.clone(), &*replacement.feed)));
        let groups: Vec<_> = feeds.iter().map(|((_, key), feed)| (*feed, key.as_str())).collect();
        let transactions = members::of(db, &groups).await?.into_iter().map(|members| {
            let mut transaction = Transaction::default();
            members.into_iter().filter(|member| member.is_live).for_each(|member| transaction.insert(member));
            transaction
        });
        Ok(Self(feeds.into_keys().zip(transactions).collect()))
    }

    pub fn decide(&mut self, entry: &Entry, open: &mut Open, later: &LaterWrites, plan: &mut Plan) -> Decision {
        let (Entry { run, place, record, .. }, transaction) = (entry, self.0.entry(id_of(entry)).or_default());
        if record.action == Action::Delete {
            let places = if record.deletes_only_itself { record.seq..=record.seq } else { 0..=i32::MAX };
            let removal = Removal { run, place: *place, feed: &record.feed, key: &record.key, is_replaced: false };
            return Decision::Delete { found_rows: transaction.remove(places, &removal, later, plan) };
        }
        let mut sent = Member::new(&record.feed, record.seq, true, &record.row.columns);
        let there = transaction.objects.get(&record.seq).filter(|_| record.action != Action::Replace);
        let differs = |sent: u64, stored: u64| sent != 0 && stored != 0 && sent != stored;
        if record.action == Action::Add
            && (there.is_some_and(|there| differs(sent.entity, there.entity))
                || open.foreign.is_some() && open.foreign == Some(id_of(entry)))
        {
            open.foreign = Some(id_of(entry));
            return Decision::bad_record(
                "Its transactionId is stored for another entity. Give it an id of its own, or send UPDATE to move the \
                 stored transaction. If each entity numbers its own transactions, add entityId to the feed's key.",
            );
        }
        if let Some(there) = there {
            if differs(sent.security, there.security) && transaction.securities.get(&sent.security) > Some(&0) {
                return Decision::bad_record(
                    "It would merge into a stored object of another security, though the transaction has one of its \
                     own. Send all objects of the transaction in their order, or REINSERT it.",
                );
            }
            let or = |sent: u64, stored: u64| if sent == 0 { stored } else { sent };
            (sent.entity, sent.security) = (or(sent.entity, there.entity), or(sent.security, there.security));
        }
        transaction.insert(sent);
        Decision::Put(Some(retry::target(record)))
    }
}
