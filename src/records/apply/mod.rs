//! Applies the records of loads as if one at a time, though many share their statements.
//!
//! Records are resolved together, then [planned](plan) in their order: each is given the rows that it changes, by the
//! rules for [batches], [single rows](single_rows) and [transactions]. The [`Writer`] then carries out the plan.

mod batches;
mod counts;
mod deletions;
mod plan;
pub(super) mod referrers;
mod retry;
mod single_rows;
mod transactions;

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use sqlx::{PgConnection, PgPool};

pub use counts::Tally;

use super::feed::SECURITIES;
use super::journal::{self, LaterWrites};
use super::resolve::{Resolver, Surroundings};
use super::{Action, Failure, Feeds, Place, Record, Run, Writer};
use crate::formats::eagleml::Code;

pub struct Entry {
    pub run: Arc<Run>,
    pub place: Place,
    /// The place of the first object of its transaction.
    pub transaction: Place,
    pub record: Record,
    /// An earlier run has applied it. It comes again only to show how many objects its transaction has.
    pub is_applied: bool,
    /// False if no other record of the load has its key, so that the key need not be remembered.
    pub may_repeat: bool,
}

pub enum Step {
    /// A retry first announces the records of some feeds, and then has the [journal] read for them.
    Announce(Box<Entry>),
    ReadJournal(Arc<Run>),
    /// All records of a feed's batches are vetted before the first is applied.
    Vet(Box<Entry>),
    Apply(Box<Entry>),
    EndLoad(Arc<Run>),
}

impl Step {
    pub fn entry(&self) -> Option<&Entry> {
        match self {
            Self::Announce(entry) | Self::Vet(entry) | Self::Apply(entry) => Some(entry),
            Self::ReadJournal(_) | Self::EndLoad(_) => None,
        }
    }
}

/// Applies the loads of one transaction.
pub struct Applier<'a> {
    feeds: &'a Feeds,
    writer: &'a mut Writer,
    pool: &'a PgPool,
    resolver: Resolver,
    /// Steps that can be resolved together.
    pending: Vec<Step>,
    /// They change securities or entities, so later records cannot be resolved yet.
    changes_referents: bool,
    deletes_referents: bool,
    /// Empty unless the load is a retry.
    later: LaterWrites,
    batches: batches::Batches,
    deletions: deletions::Deferred,
    /// What the rules remember of the load that is being planned.
    single_rows: single_rows::Seen,
    transactions: transactions::Open,
    journal: journal::Pending,
    tallies: counts::Tallies,
}

impl<'a> Applier<'a> {
    pub fn new(feeds: &'a Feeds, writer: &'a mut Writer, pool: &'a PgPool) -> Self {
        Self {
            feeds,
            writer,
            pool,
            resolver: Resolver::default(),
            pending: Vec::new(),
            changes_referents: false,
            deletes_referents: false,
            later: LaterWrites::default(),
            batches: batches::Batches::default(),
            deletions: deletions::Deferred::default(),
            single_rows: single_rows::Seen::default(),
            transactions: transactions::Open::default(),
            journal: journal::Pending::default(),
            tallies: counts::Tallies::default(),
        }
    }

    /// The step may not be carried out before [`Self::flush`].
    pub async fn push(&mut self, db: &mut PgConnection, step: Step) -> sqlx::Result<()> {
        match step {
            Step::Announce(ref entry) | Step::Vet(ref entry) | Step::Apply(ref entry) => {
                let feed = &entry.record.feed;
                if self.changes_referents && !feed.references.is_empty() {
                    self.apply_pending(db).await?;
                }
                if matches!(step, Step::Apply(_)) && feed.is_referred_to() {
                    self.changes_referents = true;
                    self.deletes_referents |= entry.record.action == Action::Delete;
                }
                self.pending.push(step);
            }
            Step::ReadJournal(run) => {
                self.apply_pending(db).await?;
                self.journal.store(db).await?;
                self.later.read(db, run.task_id, run.order).await?;
            }
            Step::EndLoad(ref run) => {
                let must_settle = run.is_retry || self.deletes_referents || !self.deletions.is_empty();
                self.pending.push(step);
                if must_settle {
                    self.apply_pending(db).await?;
                    self.delete_referents(db).await?;
                    self.later = LaterWrites::default();
                }
            }
        }
        Ok(())
    }

    /// Carries out all steps so far, and returns the records of them that failed.
    pub async fn flush(&mut self, db: &mut PgConnection) -> sqlx::Result<Vec<Failure>> {
        self.apply_pending(db).await?;
        self.journal.store(db).await?;
        Ok(take(&mut self.tallies.failures))
    }

    /// For a file that turned out damaged, and whose writes have been rolled back.
    pub fn forget_file(&mut self, task_id: i64, file: i32) {
        self.tallies.forget_file(task_id, file);
        self.deletions.forget_file(file);
        self.resolver = Resolver::default();
    }

    /// How many records have failed in the load that has had the most.
    pub fn most_failures(&self) -> u64 {
        self.tallies.most_failures()
    }

    pub fn take_tally(&mut self, task_id: i64) -> Tally {
        self.tallies.take(task_id)
    }

    async fn apply_pending(&mut self, db: &mut PgConnection) -> sqlx::Result<()> {
        let mut steps = take(&mut self.pending);
        let entries = steps.iter_mut().filter_map(|step| match step {
            Step::Announce(entry) | Step::Vet(entry) | Step::Apply(entry) => Some(&mut entry.record),
            Step::ReadJournal(_) | Step::EndLoad(_) => None,
        });
        let mut records: Vec<&mut Record> = entries.collect();
        // Escapes and namespaces can make a record longer than it was sent, and its extract must load.
        for record in records.iter_mut().filter(|record| record.body().len() as u64 > self.writer.record_size) {
            record.fail(Code::LimitExceeded, self.writer.too_large("As it would be stored, it"));
        }
        let deletions = &self.deletions;
        let pool = Some(self.pool).filter(|_| !self.writer.has_changed(SECURITIES));
        self.resolver
            .resolve(db, &mut records, &Surroundings { is_going: &|feed, key| deletions.has(feed, key), pool })
            .await?;
        if take(&mut self.changes_referents) {
            (self.resolver, self.deletes_referents) = (Resolver::default(), false);
        }

        let mut queue = VecDeque::with_capacity(steps.len());
        for step in steps {
            match step {
                Step::Announce(entry) => retry::announce(&entry.record, &mut self.later),
                Step::Vet(entry) => self.batches.vet(&entry, &self.later),
                step => self.batches.line_up(step, &mut queue),
            }
        }
        while !queue.is_empty() {
            let front: Vec<&Step> = queue.iter().take(batches::independent_steps(&queue)).collect();
            let count = single_rows::independent_steps(db, &front).await?;
            let steps = queue.drain(..count).collect();
            self.plan_and_write(db, steps).await?;
        }
        Ok(())
    }
}
