//! The task that changes records, and where in its input a record stood.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::formats::eagleml::Reason;

/// One run of a load or an undo.
#[derive(Debug, Default)]
pub struct Run {
    pub task_id: i64,
    /// The load's place in the order of all loads. A retry keeps the place of the first run.
    pub order: i64,
    /// In a retry, later loads may have been applied already.
    pub is_retry: bool,
    /// An operator has said that its tables are whole, so no guard holds them back.
    pub is_forced: bool,
    pub correlation_id: String,
    pub file_name: String,
    pub sender: String,
}

/// Where a record stands in the input of its load.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct InputPlace {
    /// The number of the file in the load, from 0.
    pub file: i32,
    /// The number of the record, from 1.
    pub number: i64,
}

impl InputPlace {
    /// A place that comes after every record of a load.
    pub(super) const END: Self = Self { file: i32::MAX, number: i64::MAX };
}

/// A record that was not applied.
pub struct FailedRecord {
    pub task_id: i64,
    pub place: InputPlace,
    /// A name and a value by which the sender can find the record.
    pub identifier: (String, String),
    pub reason: Reason,
}
