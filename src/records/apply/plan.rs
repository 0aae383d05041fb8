//! Decides which rows each record changes, has the writer change them, and counts the effects.

use std::sync::Arc;

use sqlx::PgConnection;

use super::{Applier, InputRecord, LoadStep, batches, retry, single_rows, transactions};
use crate::formats::eagleml::{Code, Reason};
use crate::records::journal::Target;
use crate::records::write::{Change, Edit, Effect};
use crate::records::{Action, Feed, InputPlace, KeyedBy, Run, types};

#[derive(Default)]
pub(super) struct Plan(Vec<Planned>);

enum Planned {
    /// Writes the record of this step at its key and `seq`. If it is written, `target` is added to the journal.
    Put {
        step: usize,
        target: Option<Target>,
    },
    Remove {
        run: Arc<Run>,
        place: InputPlace,
        feed: Arc<Feed>,
        key: Arc<str>,
        seq: i32,
        is_replaced: bool,
    },
}

/// What the rules have decided to do with a record.
pub(super) enum Decision {
    Put(Option<Target>),
    /// The record is a deletion. The removal of its rows, if it has any, is already in the plan.
    Delete {
        found_rows: bool,
    },
    Superseded,
    Fail(Reason),
}

impl Plan {
    /// Plans the removal of a row. `is_replaced` means that no deletion asked for it, but a new batch or transaction
    /// lacks the row.
    pub fn remove(
        &mut self,
        run: &Arc<Run>,
        place: InputPlace,
        feed: &Arc<Feed>,
        key: Arc<str>,
        seq: i32,
        is_replaced: bool,
    ) {
        self.0.push(Planned::Remove { run: run.clone(), place, feed: feed.clone(), key, seq, is_replaced });
    }
}

impl Decision {
    pub fn bad_record(problem: impl ToString) -> Self {
        Self::Fail(Reason::error(Code::BadRecord, problem))
    }
}

/// The stored rows that the rules need for some steps. The rules keep this copy up to date while they plan.
struct StoredRows {
    batches: batches::RowsToDelete,
    single_rows: single_rows::StoredSingleRows,
    transactions: transactions::StoredTransactions,
}

impl Applier<'_> {
    pub(super) async fn plan_and_write(&mut self, db: &mut PgConnection, mut steps: Vec<LoadStep>) -> sqlx::Result<()> {
        let entries = steps.iter().filter_map(LoadStep::entry);
        let entries: Vec<&InputRecord> = entries.filter(|entry| !entry.record.key_is_missing()).collect();
        self.batches.open(db, &entries, &self.later).await?;
        let mut stored = StoredRows {
            batches: batches::RowsToDelete::read(db, &entries).await?,
            single_rows: single_rows::StoredSingleRows::read(db, &entries).await?,
            transactions: transactions::StoredTransactions::read(db, &entries, &self.transactions).await?,
        };
        let mut plan = Plan::default();
        for (index, step) in steps.iter_mut().enumerate() {
            let LoadStep::Apply(entry) = step else {
                self.transactions.end_load(&mut stored.transactions, &self.later, &mut self.journal, &mut plan);
                self.single_rows = single_rows::WrittenRows::default();
                continue;
            };
            self.transactions.advance_to(entry, &mut stored.transactions, &self.later, &mut self.journal, &mut plan);
            if entry.is_applied {
                continue;
            }
            let decision = self.decide(entry, &mut stored, &mut plan);
            self.transactions.record_decision(entry, &decision, self.counts.of(entry.run.task_id, entry.place));
            let changes = &mut self.counts.of(entry.run.task_id, entry.place).changes;
            match decision {
                Decision::Put(target) => plan.0.push(Planned::Put { step: index, target }),
                Decision::Delete { found_rows } => changes.unchanged += u64::from(!found_rows),
                Decision::Superseded => changes.superseded += 1,
                Decision::Fail(reason) => self.counts.fail(entry, reason),
            }
            self.batches.close_if_last(entry, &self.later, &mut self.journal, &mut plan);
        }
        self.write(db, &steps, plan).await?;
        // Free a large chunk on another thread, so that Postgres does not stand idle meanwhile.
        if steps.len() > 1_000 {
            tokio::task::spawn_blocking(|| drop(steps));
        }
        Ok(())
    }

    fn decide(&mut self, entry: &mut InputRecord, stored: &mut StoredRows, plan: &mut Plan) -> Decision {
        if batches::is_batch_row(&entry.record) {
            return self.batches.assign_row(entry, &self.later);
        }
        let record = &entry.record;
        if retry::is_superseded(record, entry.place, &self.later) {
            return Decision::Superseded;
        }
        // Only the stored rows tell which row a single row means, and so whether it is superseded.
        let may_be_superseded = entry.run.is_retry && single_rows::is_single_row(record) && !record.key_is_missing();
        if let Some(problem) = record.problem.as_ref().filter(|_| !may_be_superseded) {
            return Decision::Fail(problem.clone());
        }
        let (is_deletion, target) = (record.action == Action::Delete, retry::target(record));
        let decision = match record.keyed_by {
            KeyedBy::Batch if record.has_batch_key => stored.batches.delete(entry, &self.later, plan),
            KeyedBy::Batch => {
                return stored.single_rows.decide(entry, &mut self.single_rows, &self.later, &mut self.journal, plan);
            }
            KeyedBy::Transaction => stored.transactions.decide(entry, &mut self.transactions, &self.later, plan),
            _ if is_deletion && record.feed.is_referred_to() && record.keyed_by == KeyedBy::Fields => {
                self.deletions.add(entry);
                return Decision::Delete { found_rows: true };
            }
            _ if is_deletion => {
                plan.remove(&entry.run, entry.place, &record.feed, record.key.as_str().into(), record.seq, false);
                Decision::Delete { found_rows: true }
            }
            _ if record.feed.is_referred_to() && self.deletions.has(&record.feed.name, &record.key) => {
                types::check_required(&record.feed, record.body()).map_or_else(Decision::bad_record, |()| {
                    self.deletions.apply_before(entry, plan);
                    Decision::Put(Some(target))
                })
            }
            _ => Decision::Put(Some(target)),
        };
        if matches!(decision, Decision::Delete { .. }) {
            self.journal.add(&entry.run, &entry.record.feed, target, entry.place, true);
        }
        decision
    }

    pub(super) async fn write(
        &mut self,
        db: &mut PgConnection,
        steps: &[LoadStep],
        Plan(plan): Plan,
    ) -> sqlx::Result<()> {
        let entry = |step: usize| steps[step].entry().expect("only a record is planned");
        let edits = plan.iter().map(|planned| match planned {
            Planned::Put { step, .. } => {
                let InputRecord { run, record, .. } = entry(*step);
                Edit { run, feed: &record.feed, key: &record.key, seq: record.seq, change: Change::Put(record) }
            }
            Planned::Remove { run, feed, key, seq, .. } => Edit { run, feed, key, seq: *seq, change: Change::Remove },
        });
        let effects = self.writer.write(db, &edits.collect::<Vec<_>>()).await?;
        for (planned, effect) in plan.iter().zip(effects) {
            match (planned, effect) {
                (Planned::Put { step, .. }, Effect::Refused(problem)) => {
                    self.counts.fail(entry(*step), Reason::error(Code::BadRecord, problem));
                }
                (Planned::Put { step, target }, effect) => {
                    let InputRecord { run, place, record, .. } = entry(*step);
                    let counts = self.counts.of(run.task_id, *place);
                    effect.count(&mut counts.changes);
                    counts.already_stored +=
                        u64::from(matches!(effect, Effect::Unchanged) && record.keyed_by == KeyedBy::Content);
                    if let Some(target) = target.filter(|_| !matches!(effect, Effect::Older)) {
                        self.journal.add(run, &record.feed, target, *place, false);
                    }
                }
                (Planned::Remove { run, place, is_replaced, .. }, effect) => {
                    let counts = self.counts.of(run.task_id, *place);
                    effect.count(&mut counts.changes);
                    counts.replaced += u64::from(*is_replaced);
                }
            }
        }
        Ok(())
    }
}
