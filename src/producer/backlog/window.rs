//! The newest batches of a backlog, in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use super::super::batch::Batch;

const LARGEST: usize = 64 << 20;

/// How much of a type lies before a point.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, sqlx::FromRow)]
pub struct Mark {
    pub messages: i64,
    pub bytes: i64,
}

#[derive(Clone)]
pub struct Entry {
    pub batch: Arc<Batch>,
    pub end: Mark,
}

impl Entry {
    /// The position of its first message.
    pub fn start(&self) -> i64 {
        self.end.messages - self.batch.count() as i64
    }
}

#[derive(Default)]
pub struct Window {
    entries: VecDeque<Entry>,
    weight: usize,
    pub head: Mark,
    /// What lies before this position is no longer to be sent.
    pub floor: i64,
    /// Nothing more will arrive.
    pub is_closed: bool,
}

impl Window {
    pub fn push(&mut self, entry: Entry) {
        self.head = self.head.max(entry.end);
        self.weight += entry.batch.weight();
        self.entries.push_back(entry);
        self.shrink();
    }

    pub fn advance(&mut self, head: Mark, floor: i64) {
        (self.head, self.floor) = (self.head.max(head), self.floor.max(floor));
        self.shrink();
    }

    /// The first batch that ends after a position.
    pub fn after(&self, position: i64) -> Option<&Entry> {
        self.entries.get(self.entries.partition_point(|entry| entry.end.messages <= position))
    }

    fn shrink(&mut self) {
        while let Some(oldest) = self.entries.front()
            && (oldest.end.messages <= self.floor || (self.weight > LARGEST && self.entries.len() > 1))
        {
            self.weight -= oldest.batch.weight();
            self.entries.pop_front();
        }
    }
}
