//! Shares out the connections for extracts and queries, so that large reads cannot take them all.

use tokio::sync::{Semaphore, SemaphorePermit};

pub struct ReadSlots {
    large: Semaphore,
    /// Whoever holds one of these must give it up as soon as the read turns out to be large.
    small: Semaphore,
}

pub struct ReadSlot<'a> {
    _permit: SemaphorePermit<'a>,
    pub is_large: bool,
}

impl ReadSlots {
    pub fn new(large: u32, small: u32) -> Self {
        Self { large: Semaphore::new(large as usize), small: Semaphore::new(small as usize) }
    }

    /// Takes a slot for a read of unknown size. It prefers a large slot, in which the read never has to begin again.
    pub async fn any(&self) -> ReadSlot<'_> {
        tokio::select! {
            biased;
            slot = self.large() => slot,
            Ok(_permit) = self.small.acquire() => ReadSlot { _permit, is_large: false },
        }
    }

    pub async fn large(&self) -> ReadSlot<'_> {
        ReadSlot { _permit: self.large.acquire().await.expect("it is never closed"), is_large: true }
    }

    pub fn try_large(&self) -> Option<ReadSlot<'_>> {
        self.large.try_acquire().ok().map(|_permit| ReadSlot { _permit, is_large: true })
    }
}
