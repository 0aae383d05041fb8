//! The newest batches of a backlog, in memory.

use std::collections::VecDeque;
use std::sync::Arc;

use super::super::batch::Batch;

const MAX_MEMORY: usize = 64 << 20;

/// A point in a backlog, given as the messages and the bytes that precede it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, sqlx::FromRow)]
pub struct Offset {
    pub messages: i64,
    pub bytes: i64,
}

#[derive(Clone)]
pub struct NumberedBatch {
    pub batch: Arc<Batch>,
    pub end: Offset,
}

impl NumberedBatch {
    /// The position of the batch's first message.
    pub fn start(&self) -> i64 {
        self.end.messages - self.batch.count() as i64
    }
}

#[derive(Default)]
pub struct Window {
    batches: VecDeque<NumberedBatch>,
    memory_size: usize,
    pub head: Offset,
    /// The messages before this position are no longer sent.
    pub floor: i64,
    /// Nothing more will arrive.
    pub is_closed: bool,
}

impl Window {
    pub fn push(&mut self, numbered: NumberedBatch) {
        self.head = self.head.max(numbered.end);
        self.memory_size += numbered.batch.memory_size();
        self.batches.push_back(numbered);
        self.shrink();
    }

    pub fn advance(&mut self, head: Offset, floor: i64) {
        (self.head, self.floor) = (self.head.max(head), self.floor.max(floor));
        self.shrink();
    }

    /// The first batch that ends after a position.
    pub fn after(&self, position: i64) -> Option<&NumberedBatch> {
        self.batches.get(self.batches.partition_point(|numbered| numbered.end.messages <= position))
    }

    fn shrink(&mut self) {
        while let Some(oldest) = self.batches.front()
            && (oldest.end.messages <= self.floor || (self.memory_size > MAX_MEMORY && self.batches.len() > 1))
        {
            self.memory_size -= oldest.batch.memory_size();
            self.batches.pop_front();
        }
    }
}
