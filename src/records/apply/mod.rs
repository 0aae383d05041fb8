//! Applies the records of loads. The result is as if they were applied one at a time, but many share each statement.
//!
//! Records are resolved together, and then [planned](plan) in their order. The rules for [batches], [single
//! rows](single_rows) and [transactions] decide which rows each record changes. The [`Writer`] then carries out the
//! plan.

mod batches;
mod counts;
mod deletions;
mod guard;
mod plan;
pub(super) mod referrers;
mod retry;
mod single_rows;
mod transactions;

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use sqlx::{PgConnection, PgPool};

pub use counts::LoadCounts;

use super::feed::SECURITIES;
use super::journal::{self, LaterWrites};
use super::resolve::{self, ResolveContext, Resolver};
use super::{Action, FailedRecord, Feeds, InputPlace, Record, Run, Writer};
use crate::formats::eagleml::Code;
use crate::formats::tables::MaxRemoved;

/// A record of a load, with its place in the input.
pub struct InputRecord {
    pub run: Arc<Run>,
    pub place: InputPlace,
    /// The place of the first object of the record's transaction.
    pub transaction: InputPlace,
    pub record: Record,
    /// An earlier run of the load has applied the record. It is passed again only so that the objects of its
    /// transaction are counted correctly.
    pub is_applied: bool,
    /// False if no other record of the load has its key, so that the key need not be remembered.
    pub may_repeat: bool,
    /// The bound on the record's batch, if the record is from a table.
    pub max_removed: Option<MaxRemoved>,
}

/// What a load hands to the [`Applier`].
pub enum LoadStep {
    /// A retry first announces its records. `ReadJournal` then finds out from the [journal] which of them later loads
    /// have written.
    Announce(Box<InputRecord>),
    ReadJournal(Arc<Run>),
    /// All batch rows of a feed are validated before the first is applied, because one bad row fails its whole batch.
    Validate(Box<InputRecord>),
    Apply(Box<InputRecord>),
    EndLoad(Arc<Run>),
}

impl LoadStep {
    pub fn entry(&self) -> Option<&InputRecord> {
        match self {
            Self::Announce(entry) | Self::Validate(entry) | Self::Apply(entry) => Some(entry),
            Self::ReadJournal(_) | Self::EndLoad(_) => None,
        }
    }

    fn entry_mut(&mut self) -> Option<&mut InputRecord> {
        match self {
            Self::Announce(entry) | Self::Validate(entry) | Self::Apply(entry) => Some(entry),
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
    pending: Vec<LoadStep>,
    /// The pending steps change securities or entities, so they must be applied before later records are resolved.
    changes_referenced: bool,
    deletes_referenced: bool,
    /// What later loads have written. It is empty unless the load is a retry.
    later: LaterWrites,
    batches: batches::Batches,
    deletions: deletions::DeferredDeletions,
    /// This field and the next hold what the rules remember of the load that is being planned.
    single_rows: single_rows::WrittenRows,
    transactions: transactions::TransactionState,
    journal: journal::PendingWrites,
    counts: counts::CountsByFile,
}

impl<'a> Applier<'a> {
    pub fn new(feeds: &'a Feeds, writer: &'a mut Writer, pool: &'a PgPool) -> Self {
        Self {
            feeds,
            writer,
            pool,
            resolver: Resolver::default(),
            pending: Vec::new(),
            changes_referenced: false,
            deletes_referenced: false,
            later: LaterWrites::default(),
            batches: batches::Batches::default(),
            deletions: deletions::DeferredDeletions::default(),
            single_rows: single_rows::WrittenRows::default(),
            transactions: transactions::TransactionState::default(),
            journal: journal::PendingWrites::default(),
            counts: counts::CountsByFile::default(),
        }
    }

    /// Adds a step. It may stay pending until [`Self::flush`].
    pub async fn push(&mut self, db: &mut PgConnection, step: LoadStep) -> sqlx::Result<()> {
        match step {
            LoadStep::Announce(ref entry) | LoadStep::Validate(ref entry) | LoadStep::Apply(ref entry) => {
                let feed = &entry.record.feed;
                if self.changes_referenced && !feed.references.is_empty() {
                    self.apply_pending(db).await?;
                }
                if matches!(step, LoadStep::Apply(_)) && feed.is_referred_to() {
                    self.changes_referenced = true;
                    self.deletes_referenced |= entry.record.action == Action::Delete;
                }
                self.pending.push(step);
            }
            LoadStep::ReadJournal(run) => {
                self.apply_pending(db).await?;
                self.journal.store(db).await?;
                self.later.read(db, run.task_id, run.order).await?;
            }
            LoadStep::EndLoad(ref run) => {
                let must_apply_now = run.is_retry || self.deletes_referenced || !self.deletions.is_empty();
                self.pending.push(step);
                if must_apply_now {
                    self.apply_pending(db).await?;
                    self.apply_deferred_deletions(db).await?;
                    self.later = LaterWrites::default();
                }
            }
        }
        Ok(())
    }

    /// Carries out all pending steps, and returns the records that have failed since the last call.
    pub async fn flush(&mut self, db: &mut PgConnection) -> sqlx::Result<Vec<FailedRecord>> {
        self.apply_pending(db).await?;
        self.journal.store(db).await?;
        Ok(take(&mut self.counts.failures))
    }

    /// Forgets a file that turned out to be damaged. The caller has rolled back its writes.
    pub fn forget_file(&mut self, task_id: i64, file: i32) {
        self.counts.forget_file(task_id, file);
        self.deletions.forget_file(file);
        self.resolver = Resolver::default();
    }

    /// The highest number of failed records in any one load.
    pub fn most_failures(&self) -> u64 {
        self.counts.most_failures()
    }

    pub fn take_counts(&mut self, task_id: i64) -> LoadCounts {
        self.counts.take(task_id)
    }

    async fn apply_pending(&mut self, db: &mut PgConnection) -> sqlx::Result<()> {
        let mut steps = take(&mut self.pending);
        let entries = steps.iter_mut().filter_map(LoadStep::entry_mut);
        let mut records: Vec<&mut Record> = entries.map(|entry| &mut entry.record).collect();
        // Escapes and namespaces can make a stored record longer than the sent one. It must stay within the limit, or
        // an extract of it could not be loaded.
        for record in records.iter_mut().filter(|record| record.body().len() as u64 > self.writer.record_size) {
            record.fail(Code::LimitExceeded, self.writer.too_large("As it would be stored, it"));
        }
        let deletions = &self.deletions;
        let pool = (!self.writer.has_changed(SECURITIES)).then_some(self.pool);
        self.resolver
            .resolve(
                db,
                &mut records,
                &ResolveContext { is_being_deleted: &|feed, key| deletions.has(feed, key), pool },
            )
            .await?;
        let retried = steps.iter_mut().filter_map(LoadStep::entry_mut).filter(|entry| entry.run.is_retry);
        let referring = retried.map(|entry| &mut entry.record).filter(|record| !record.feed.references.is_empty());
        resolve::read_stored_ids(db, referring.collect()).await?;
        if take(&mut self.changes_referenced) {
            (self.resolver, self.deletes_referenced) = (Resolver::default(), false);
        }

        let mut queue = VecDeque::with_capacity(steps.len());
        for step in steps {
            match step {
                LoadStep::Announce(entry) => retry::announce(&entry.record, &mut self.later),
                LoadStep::Validate(entry) => self.batches.validate(&entry, &self.later),
                step => self.batches.enqueue(step, &mut queue),
            }
        }
        while !queue.is_empty() {
            let front: Vec<&LoadStep> = queue.iter().take(batches::independent_steps(&queue)).collect();
            let count = single_rows::independent_steps(db, &front).await?;
            let steps = queue.drain(..count).collect();
            self.plan_and_write(db, steps).await?;
        }
        Ok(())
    }
}
