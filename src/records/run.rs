//! The task that changes records, and where in its input a record stood.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::formats::eagleml::Reason;

/// One run of a load or an undo.
#[derive(Debug, Default)]
pub struct Run {
    pub task_id: i64,
    /// Its place among the loads. A retry keeps that of the first run.
    pub order: i64,
    /// Later loads may have been applied already.
    pub is_retry: bool,
    pub correlation_id: String,
    pub file_name: String,
    pub sender: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub struct Place {
    /// From 0.
    pub file: i32,
    /// From 1.
    pub number: i64,
}

impl Place {
    /// After every record of a load.
    pub(super) const END: Self = Self { file: i32::MAX, number: i64::MAX };
}

/// A record that was not applied.
pub struct Failure {
    pub task_id: i64,
    pub place: Place,
    /// A name and a value by which the sender can find it.
    pub identifier: (String, String),
    pub reason: Reason,
}
