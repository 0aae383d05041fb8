//! Counts what each load has done.

use std::collections::{BTreeMap, HashMap};

use super::InputRecord;
use crate::formats::eagleml::{Changes, Reason};
use crate::records::{FailedRecord, InputPlace};

#[derive(Default)]
pub struct LoadCounts {
    pub changes: Changes,
    pub has_failures: bool,
    /// How many of the removed records were removed because a new batch or a REINSERT lacked them.
    pub replaced: u64,
    /// How many records without an id had been stored by an earlier load.
    pub already_stored: u64,
    /// How many ADDs repeated the key of an earlier ADD of the load, with other content.
    pub repeated_keys: u64,
    pub first_repeated_key: Option<String>,
}

#[derive(Default)]
pub(super) struct CountsByFile {
    /// The counts are kept by task and file, so that those of a damaged file can be dropped.
    by_file: BTreeMap<(i64, i32), LoadCounts>,
    pub failures: Vec<FailedRecord>,
    /// How many failures each task has had.
    failed: HashMap<i64, u64>,
}

impl CountsByFile {
    pub fn of(&mut self, task_id: i64, place: InputPlace) -> &mut LoadCounts {
        self.by_file.entry((task_id, place.file)).or_default()
    }

    pub fn fail(&mut self, entry: &InputRecord, reason: Reason) {
        self.add_failure(FailedRecord {
            task_id: entry.run.task_id,
            place: entry.place,
            identifier: entry.record.identifier(),
            reason,
        });
    }

    pub fn add_failure(&mut self, failure: FailedRecord) {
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

    pub fn take(&mut self, task_id: i64) -> LoadCounts {
        let files = self.by_file.extract_if((task_id, 0)..=(task_id, i32::MAX), |_, _| true);
        files.fold(LoadCounts::default(), |sum, (_, file)| LoadCounts {
            changes: sum.changes + file.changes,
            has_failures: sum.has_failures || file.has_failures,
            replaced: sum.replaced + file.replaced,
            already_stored: sum.already_stored + file.already_stored,
            repeated_keys: sum.repeated_keys + file.repeated_keys,
            first_repeated_key: sum.first_repeated_key.or(file.first_repeated_key),
        })
    }
}
