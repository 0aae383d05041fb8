//! Measures how far a run has come. The worker counts in memory, and the queue stores the count if the run takes long.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytesize::ByteSize;

#[derive(Clone, Debug, Default)]
pub struct Meter(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    records: AtomicU64,
    bytes: AtomicU64,
}

impl Meter {
    pub fn count_records(&self, more: usize) {
        self.0.records.fetch_add(more as u64, Relaxed);
    }

    pub fn count_bytes(&self, more: usize) {
        self.0.bytes.fetch_add(more as u64, Relaxed);
    }

    pub fn records(&self) -> u64 {
        self.0.records.load(Relaxed)
    }

    /// Describes the progress for people. Records are read before bytes are sent, so the bytes are shown once there are
    /// any.
    pub(super) fn activity(&self) -> Option<String> {
        match (self.0.records.load(Relaxed), self.0.bytes.load(Relaxed)) {
            (0, 0) => None,
            (records, 0) => Some(format!("Records so far: {records}")),
            (_, bytes) => Some(format!("Sent so far: {}", ByteSize(bytes))),
        }
    }
}
