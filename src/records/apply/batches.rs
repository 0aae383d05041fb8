//! Applies batches of positions or lots. A batch replaces the stored batch completely or not at all, and takes effect
//! at the place of its first record in the load.
//!
//! Each row of the new batch overwrites the stored row with the same identity. So a position keeps one history from
//! batch to batch, and a row that is sent again unchanged is not written.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;

use sqlx::PgConnection;

use super::guard::BatchGuard;
use super::plan::{Decision, Plan};
use super::{InputRecord, LoadStep, retry};
use crate::formats::eagleml::{Code, Reason};
use crate::records::journal::{self, LaterWrites, Target};
use crate::records::members::{self, Member};
use crate::records::row::has_row_id;
use crate::records::{Action, InputPlace, KeyedBy, Record};

/// A task, a feed and a key.
type BatchId = (i64, String, String);

/// The batches that have been validated. Each is kept until its last row has been planned.
#[derive(Default)]
pub(super) struct Batches {
    validated: HashMap<BatchId, Batch>,
    /// The batches that have some rows in the queue, and others still to come.
    begun: HashSet<BatchId>,
    /// The steps that stand between the rows of begun batches in the input, and must be applied after those batches.
    waiting: Vec<LoadStep>,
}

struct Batch {
    first: InputPlace,
    last: InputPlace,
    /// Why this batch failed, so that the stored batch stays as it is.
    failure: Option<String>,
    /// The stored rows, each with whether a new row has taken it. They are sorted by identity. Within one identity, the
    /// taken rows come first, then the other live rows, then the deleted ones.
    stored: Vec<(Member, bool)>,
    /// The next free `seq`. It is negative until the stored rows have been read.
    next_seq: i32,
    length: i32,
    /// An earlier run of the load stored the batch without these rows, because their entity was unknown. So they are
    /// added to the stored batch, and do not replace it.
    was_stored_earlier: bool,
    /// It is dropped once the stored rows have been read.
    guard: Option<BatchGuard>,
}

pub(super) fn is_batch_row(record: &Record) -> bool {
    record.has_batch_key && record.action != Action::Delete && !record.key_is_missing()
}

fn id_of(InputRecord { run, record, .. }: &InputRecord) -> BatchId {
    (run.task_id, record.feed.name.clone(), record.key.clone())
}

impl Batches {
    pub fn validate(&mut self, entry: &InputRecord, later: &LaterWrites) {
        let InputRecord { place, record, .. } = entry;
        if !is_batch_row(record) {
            return;
        }
        let batch = self.validated.entry(id_of(entry)).or_insert_with(|| {
            let stored_at = later.stored_by_load(Target::all(&record.feed, &record.key));
            Batch {
                first: stored_at.unwrap_or(*place),
                last: *place,
                failure: None,
                stored: Vec::new(),
                next_seq: -1,
                length: 0,
                was_stored_earlier: stored_at.is_some(),
                guard: BatchGuard::of(entry).filter(|_| stored_at.is_none()),
            }
        });
        match &record.problem {
            // The rows of a damaged file are validated, but never applied.
            Some(problem) if problem.has(Code::DamagedFile) => {
                batch.failure.get_or_insert_with(|| problem.description.clone());
                return;
            }
            Some(_) if !retry::is_superseded(record, batch.first, later) => {
                batch.failure.get_or_insert_with(|| format!("its record {:.200} failed.", record.identifier().1));
            }
            _ => {}
        }
        batch.last = *place;
        batch.guard.iter_mut().for_each(|guard| guard.add(record));
    }

    /// Adds the step to the queue, unless it must wait for the rest of a batch.
    pub fn enqueue(&mut self, step: LoadStep, queue: &mut VecDeque<LoadStep>) {
        // The steps that have waited and are tried again, with the next one last.
        let mut released = Vec::new();
        let mut next = Some(step);
        while let Some(step) = next {
            if step.entry().is_none_or(|entry| entry.record.keyed_by != KeyedBy::Batch || self.admit(entry)) {
                queue.push_back(step);
            } else {
                self.waiting.push(step);
            }
            if self.begun.is_empty() {
                released.extend(self.waiting.drain(..).rev());
            }
            next = released.pop();
        }
    }

    /// Returns whether the record may be applied now, and notes which batches have then begun.
    ///
    /// A single row may mean a row of any batch, so it waits for all that have begun. Nothing overtakes a record that
    /// waits, apart from the rest of those batches.
    fn admit(&mut self, entry: &InputRecord) -> bool {
        let (id, record) = (id_of(entry), &entry.record);
        let has_begun = self.begun.contains(&id);
        let Some(batch) = self.validated.get(&id).filter(|_| is_batch_row(record)) else {
            return self.begun.is_empty() || record.has_batch_key && !has_begun && self.waiting.is_empty();
        };
        if !has_begun && !self.waiting.is_empty() {
            return false;
        }
        if entry.place == batch.last {
            self.begun.remove(&id);
        } else if !has_begun {
            self.begun.insert(id);
        }
        true
    }

    /// Reads the stored rows of the batches that begin among these entries.
    pub async fn open(
        &mut self,
        db: &mut PgConnection,
        entries: &[&InputRecord],
        later: &LaterWrites,
    ) -> sqlx::Result<()> {
        let mut opening: Vec<&InputRecord> =
            entries.iter().copied().filter(|entry| is_batch_row(&entry.record)).collect();
        opening.dedup_by(|a, b| {
            a.run.task_id == b.run.task_id && a.record.key == b.record.key && a.record.feed.name == b.record.feed.name
        });
        opening.retain(|entry| {
            let batch = self.validated.get_mut(&id_of(entry)).filter(|batch| batch.next_seq < 0);
            batch.is_some_and(|batch| {
                batch.next_seq = 0;
                batch.failure.is_none() && !batch.is_superseded(&entry.record, later)
            })
        });
        let groups: Vec<_> = opening.iter().map(|entry| (&*entry.record.feed, entry.record.key.as_str())).collect();
        for (entry, mut members) in opening.iter().zip(members::of(db, &groups).await?) {
            let Some(batch) = self.validated.get_mut(&id_of(entry)) else { continue };
            batch.next_seq = members.last().map_or(0, |member| member.seq + 1);
            if batch.was_stored_earlier {
                (batch.length, members) = (batch.next_seq, Vec::new());
            }
            if let Some(guard) = batch.guard.take() {
                let whole = Target::all(&entry.record.feed, &entry.record.key);
                let is_kept = |member: &Member| later.supersedes(whole.with_row(member.identity), batch.first);
                batch.failure = guard.objection(db, &entry.record, &members, is_kept).await?;
            }
            members.sort_unstable_by_key(|member| (member.identity, !member.is_live, member.seq));
            batch.stored = members.into_iter().map(|member| (member, false)).collect();
        }
        Ok(())
    }

    pub fn assign_row(&mut self, entry: &mut InputRecord, later: &LaterWrites) -> Decision {
        let (batch, record) =
            (self.validated.get_mut(&id_of(entry)).expect("a batch is validated first"), &mut entry.record);
        if retry::is_superseded(record, batch.first, later) {
            batch.length += 1;
            return Decision::Superseded;
        }
        if let Some(cause) = &batch.failure {
            let kept = || {
                Reason::error(
                    Code::BatchKept,
                    format!("The stored batch {:.200} stays as it was, because {cause}", record.key),
                )
            };
            return Decision::Fail(record.problem.clone().unwrap_or_else(kept));
        }
        let identity = record.row.columns.identity_hash(&record.feed);
        let next = batch.stored.partition_point(|(member, is_taken)| (member.identity, !is_taken) < (identity, true));
        record.seq = match batch.stored.get_mut(next).filter(|(member, _)| member.identity == identity) {
            Some((member, is_taken)) => {
                *is_taken = true;
                member.seq
            }
            None => {
                batch.next_seq += 1;
                batch.next_seq - 1
            }
        };
        record.row.place = Some(batch.length).filter(|place| *place != record.seq);
        batch.length += 1;
        Decision::Put(None)
    }

    /// If this is the last row of its batch, removes the stored rows that the new batch lacks. Rows that a later load
    /// wrote are kept.
    pub fn close_if_last(
        &mut self,
        entry: &InputRecord,
        later: &LaterWrites,
        journal: &mut journal::PendingWrites,
        plan: &mut Plan,
    ) {
        let InputRecord { run, place, record, .. } = entry;
        if !is_batch_row(record) {
            return;
        }
        let std::collections::hash_map::Entry::Occupied(batch) = self.validated.entry(id_of(entry)) else { return };
        if batch.get().last != *place {
            return;
        }
        let (batch, whole, key) =
            (batch.remove(), Target::all(&record.feed, &record.key), Arc::<str>::from(record.key.as_str()));
        if batch.failure.is_some() || batch.is_superseded(record, later) {
            return;
        }
        for (member, _) in batch.stored.iter().filter(|(member, is_taken)| member.is_live && !is_taken) {
            if !later.supersedes(whole.with_row(member.identity), batch.first) {
                plan.remove(run, *place, &record.feed, key.clone(), member.seq, true);
            }
        }
        journal.add(run, &record.feed, whole, batch.first, false);
    }
}

impl Batch {
    fn is_superseded(&self, row: &Record, later: &LaterWrites) -> bool {
        later.supersedes(Target::all(&row.feed, &row.key), self.first)
    }
}

/// Counts the steps at the front of the queue that can be planned from one read of the stored rows.
///
/// A batch must see its rows as the earlier steps left them, and so must a single row that follows a batch.
pub(super) fn independent_steps<'a>(queue: &'a VecDeque<LoadStep>) -> usize {
    // `writers` has, by feed and key, the task that writes the batch, or `None` for a deletion. `has_single_rows` is by
    // feed.
    let (mut writers, mut has_single_rows) = (HashMap::new(), HashMap::new());
    let is_independent = |step: &&'a LoadStep| match step {
        LoadStep::Apply(entry) if entry.record.keyed_by == KeyedBy::Batch => {
            let InputRecord { run, record, .. } = &**entry;
            let (feed, writer) = (record.feed.name.as_str(), is_batch_row(record).then_some(run.task_id));
            *has_single_rows.entry(feed).or_insert(!record.has_batch_key) != record.has_batch_key
                && (!record.has_batch_key || *writers.entry((feed, record.key.as_str())).or_insert(writer) == writer)
        }
        _ => true,
    };
    queue.iter().take_while(is_independent).count()
}

/// The stored rows of the batches that deletions name, by feed and key. Each list is sorted by security.
pub(super) struct RowsToDelete(HashMap<(String, String), Vec<Member>>);

impl RowsToDelete {
    pub async fn read(db: &mut PgConnection, entries: &[&InputRecord]) -> sqlx::Result<Self> {
        let deletions = entries
            .iter()
            .map(|entry| &entry.record)
            .filter(|record| record.has_batch_key && record.action == Action::Delete);
        let by_key: HashMap<_, _> =
            deletions.map(|record| ((record.feed.name.clone(), record.key.clone()), &*record.feed)).collect();
        let groups: Vec<_> = by_key.iter().map(|((_, key), feed)| (*feed, key.as_str())).collect();
        let mut members = members::of(db, &groups).await?;
        members.iter_mut().for_each(|members| members.sort_by_key(|member| member.security));
        Ok(Self(by_key.into_keys().zip(members).collect()))
    }

    /// Deletes the batch, or only its rows of the security that the record names.
    pub fn delete(
        &mut self,
        InputRecord { run, place, record, .. }: &InputRecord,
        later: &LaterWrites,
        plan: &mut Plan,
    ) -> Decision {
        let (feed, columns, key) = (&record.feed, &record.row.columns, Arc::<str>::from(record.key.as_str()));
        let mut members =
            self.0.get_mut(&(feed.name.clone(), record.key.clone())).map_or(&mut [][..], Vec::as_mut_slice);
        let named = Member::new(feed, 0, true, columns);
        if columns.security.is_some() {
            let start = members.partition_point(|member| member.security < named.security);
            let end = members.partition_point(|member| member.security <= named.security);
            members = &mut members[start..end];
        }
        let (whole, mut found_rows) = (Target::all(feed, &key), false);
        for member in members.iter_mut().filter(|member| member.is_live) {
            let is_named = columns.security.is_none() || has_row_id(member.row_id.as_deref(), named.row_id.as_deref());
            if is_named && !later.supersedes(whole.with_row(member.identity), *place) {
                plan.remove(run, *place, feed, key.clone(), member.seq, false);
                (member.is_live, found_rows) = (false, true);
            }
        }
        Decision::Delete { found_rows }
    }
}
