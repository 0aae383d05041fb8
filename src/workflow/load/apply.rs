//! Carries out steps in the lane's transaction, as many in one statement as their order allows.

use std::collections::{HashMap, HashSet};
use std::mem::take;

use sqlx::PgConnection;

use super::failures;
use super::step::{Entry, Step};
use crate::eagleml::{Code, Reason};
use crate::records::{self, Action, BatchCut, Feed, KeyedBy, Record, Resolver};

#[derive(Default)]
pub(super) struct Applier {
    resolver: Resolver,
    writer: records::Writer,
    pending: Pending,
    /// The batches that have a bad record, with that record's identifier.
    spoiled: HashMap<BatchId, String>,
    tallies: HashMap<i64, Tally>,
}

/// A task, a feed and a key.
type BatchId = (i64, String, String);

#[derive(Default)]
pub(super) struct Tally {
    pub has_failures: bool,
    /// Records without an id that an earlier load has stored.
    pub already_stored: u64,
}

/// Steps that can run together: first all vetting, then all writing, then all cutting.
#[derive(Default)]
struct Pending {
    vetting: Vec<Entry>,
    writing: Vec<Entry>,
    closing: Vec<(i64, BatchCut)>,
    writes_referents: bool,
    cut_keys: HashSet<String>,
}

impl Pending {
    fn must_precede(&self, record: &Record) -> bool {
        (self.writes_referents && !record.feed.references.is_empty())
            || (is_in_group(record) && record.action != Action::Delete && self.cut_keys.contains(&record.key))
    }
}

impl Applier {
    pub async fn apply(&mut self, db: &mut PgConnection, steps: Vec<Step>) -> sqlx::Result<()> {
        for step in steps {
            if matches!(&step, Step::Vet(entry) | Step::Apply(entry) if self.pending.must_precede(&entry.record)) {
                self.flush(db).await?;
            }
            let pending = &mut self.pending;
            match step {
                Step::Vet(entry) => pending.vetting.push(entry),
                Step::Apply(entry) => {
                    pending.writes_referents |= entry.record.feed.is_referred_to();
                    if deletes_group(&entry.record) {
                        pending.cut_keys.insert(entry.record.key.clone());
                    }
                    pending.writing.push(entry);
                }
                Step::CloseBatch(task_id, cut) => {
                    pending.cut_keys.insert(cut.key.clone());
                    pending.closing.push((task_id, cut));
                }
                Step::BeginFile => self.flush_then(db, "SAVEPOINT file").await?,
                Step::KeepFile => self.flush_then(db, "RELEASE file").await?,
                Step::UndoFile => self.flush_then(db, "ROLLBACK TO file; RELEASE file").await?,
            }
        }
        self.flush(db).await
    }

    pub fn take_tally(&mut self, task_id: i64) -> Tally {
        self.tallies.remove(&task_id).unwrap_or_default()
    }

    async fn flush_then(&mut self, db: &mut PgConnection, statement: &'static str) -> sqlx::Result<()> {
        self.flush(db).await?;
        sqlx::raw_sql(statement).execute(db).await.map(drop)
    }

    async fn flush(&mut self, db: &mut PgConnection) -> sqlx::Result<()> {
        let Pending { mut vetting, mut writing, closing, writes_referents, .. } = take(&mut self.pending);
        let mut all: Vec<&mut Record> = vetting.iter_mut().chain(&mut writing).map(|entry| &mut entry.record).collect();
        self.resolver.resolve(db, &mut all).await?;
        if writes_referents {
            self.resolver = Resolver::default();
        }
        self.fail_spoiled_batches(&vetting, &mut writing);

        let good = writing.iter_mut().map(|entry| &mut entry.record).filter(|record| record.problem.is_none());
        let (deletions, mut good): (Vec<&mut Record>, Vec<&mut Record>) = good.partition(|each| deletes_group(each));
        self.writer.write(db, &mut good).await?;
        let replaced = replaced_transactions(&good);

        let deletions = deletions.into_iter().map(|record| BatchCut {
            feed: record.feed.clone(),
            key: record.key.clone(),
            first: 0,
            security: record.security.clone().filter(|_| record.keyed_by == KeyedBy::Batch),
        });
        let is_sound = |(task_id, cut): &(i64, BatchCut)| self.spoiler(*task_id, &cut.feed, &cut.key).is_none();
        let cuts: Vec<BatchCut> =
            closing.into_iter().filter(is_sound).map(|(_, cut)| cut).chain(deletions).chain(replaced).collect();
        records::cut_batches(db, &cuts).await?;

        for Entry { origin, record } in &writing {
            if record.problem.is_some() {
                self.tallies.entry(origin.task_id).or_default().has_failures = true;
            } else if record.was_stored && record.keyed_by == KeyedBy::Content {
                self.tallies.entry(origin.task_id).or_default().already_stored += 1;
            }
        }
        failures::store(db, &writing).await?;
        // Postgres would stand idle while a large chunk is freed.
        if writing.len() > 1_000 {
            tokio::task::spawn_blocking(|| drop(writing));
        }
        Ok(())
    }

    fn fail_spoiled_batches(&mut self, vetted: &[Entry], writing: &mut [Entry]) {
        for Entry { origin, record } in vetted.iter().filter(|entry| entry.record.problem.is_some()) {
            let batch = (origin.task_id, record.feed.name.clone(), record.key.clone());
            self.spoiled.entry(batch).or_insert_with(|| match &record.problem {
                Some(problem) if problem.has(Code::DamagedFile) => problem.description.clone(),
                _ => format!("its record {} failed.", record.identifier().1),
            });
        }
        for Entry { origin, record } in writing.iter_mut().filter(|entry| entry.record.problem.is_none()) {
            if let Some(cause) = self.spoiler(origin.task_id, &record.feed, &record.key) {
                let problem = format!("The stored batch {} stays as it was, because {cause}", record.key);
                record.problem = Some(Reason::error(Code::BatchKept, problem));
            }
        }
    }

    fn spoiler(&self, task_id: i64, feed: &Feed, key: &str) -> Option<&String> {
        if self.spoiled.is_empty() {
            return None;
        }
        self.spoiled.get(&(task_id, feed.name.clone(), key.to_owned()))
    }
}

/// A transaction that is reinserted loses the objects that it had beyond the new ones.
fn replaced_transactions(written: &[&mut Record]) -> Vec<BatchCut> {
    let objects = written.iter().filter(|record| record.keyed_by == KeyedBy::Transaction);
    let last_objects: HashMap<_, _> = objects.map(|record| ((&record.feed.name, &record.key), record)).collect();
    let cut = |last: &&mut Record| BatchCut {
        feed: last.feed.clone(),
        key: last.key.clone(),
        first: last.seq + 1,
        security: None,
    };
    last_objects.into_values().filter(|last| last.action == Action::Replace).map(cut).collect()
}

/// Whether several records can share its key, and be deleted together.
fn is_in_group(record: &Record) -> bool {
    matches!(record.keyed_by, KeyedBy::Batch | KeyedBy::Transaction)
}

fn deletes_group(record: &Record) -> bool {
    is_in_group(record) && record.action == Action::Delete
}
