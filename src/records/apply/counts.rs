//! What each load has done.

use std::collections::{BTreeMap, HashMap};

use super::Entry;
use crate::formats::eagleml::{Changes, Reason};
use crate::records::{Failure, Place};

#[derive(Default)]
pub struct Tally {
    pub changes: Changes,
    pub has_failures: bool,
    /// Of the removed records, those that a batch or a REINSERT no longer had.
    pub replaced: u64,
    /// Records without an id that an earlier load has stored.
    pub already_stored: u64,
    /// ADDs whose key an earlier and different ADD of the load had, and the first such key.
    pub repeated_keys: u64,
    pub first_repeated_key: Option<String>,
}

#[derive(Default)]
pub(super) struct Tallies {
    /// By task and file, since a file that turns out damaged does not count.
    by_file: BTreeMap<(i64, i32), Tally>,
    pub failures: Vec<Failure>,
    /// How many failures each task has had.
    failed: HashMap<i64, u64>,
}

impl Tallies {
    pub fn of(&mut self, task_id: i64, place: Place) -> &mut Tally {
        self.by_file.entry((task_id, place.file)).or_default()
    }

    pub fn fail(&mut self, entry: &Entry, reason: Reason) {
        self.add_failure(Failure {
            task_id: entry.run.task_id,
            place: entry.place,
            identifier: entry.record.identifier(),
            reason,
        });
    }

    pub fn add_failure(&mut self, failure: Failure) {
        self.of(failure.task_id, failure.place).has_failures = true;
        *self.failed.entry(failure.task_id).or_default() += 1;
        self.failures.push(failure);
    }

    pub fn most_failures(&self) -> u64 {
        self.failed.values().copied().max().unwrap_or_default()
    }

    pub fn forget_file(&mut self, task_id: i64, file: i32) {
        self.by_file.remove(&(task_id, file));
    }

    pub fn take(&mut self, task_id: i64) -> Tally {
        let files = self.by_file.extract_if((task_id, 0)..=(task_id, i32::MAX), |_, _| true);
        files.fold(Tally::default(), |sum, (_, file)| Tally {
            changes: sum.changes + file.changes,
            has_failures: sum.has_failures || file.has_failures,
            replaced: sum.replaced + file.replaced,
            already_stored: sum.already_stored + file.already_stored,
            repeated_keys: sum.repeated_keys + file.repeated_keys,
            first_repeated_key: sum.first_repeated_key.or(file.first_repeated_key),
        })
    }
}
