//! Keeps small reads from waiting for large ones. Nobody knows the size of a read beforehand, so each begins as a
//! small one. If it outgrows that and no slot for large reads is free, it waits for one and begins again.

use std::io::{self, Write};
use std::pin::pin;
use std::time::Duration;

use sqlx::PgPool;
use tokio::time::{sleep, timeout};

use super::{Output, Query};
use crate::platform::database::watch_transactions;
use crate::queue::{Fault, Lease};
use crate::workflows::Context;

const SMALL_TIME: Duration = Duration::from_secs(2);
const SMALL_EXTRACT_RECORDS: u64 = 5_000;
const SMALL_QUERY_BYTES: usize = 2 << 20;
const METER_POLL: Duration = Duration::from_millis(20);
/// A query waits no longer than this for a slot, because its caller is waiting too.
const LONGEST_QUERY_WAIT: Duration = Duration::from_secs(60);

/// Runs `read` in a slot of the right size. `read` must count its records on the task's meter.
pub(super) async fn extract<T>(
    context: &Context,
    lease: &Lease,
    read: impl Future<Output = Result<T, Fault>>,
) -> Result<T, Fault> {
    if lease.task.is_large {
        lease.take_large_slot()?;
        let _slot = context.read_slots.large().await;
        return read.await;
    }
    let (mut slot, mut read) = (context.read_slots.any().await, pin!(read));
    let has_many_records = async {
        while lease.task.meter.records() <= SMALL_EXTRACT_RECORDS {
            sleep(METER_POLL).await;
        }
    };
    tokio::select! {
        result = &mut read => return result,
        _ = timeout(SMALL_TIME, has_many_records) => {}
    }
    lease.take_large_slot()?;
    if !slot.is_large {
        slot = context.read_slots.try_large().ok_or(Fault::Large)?;
    }
    let _slot = slot;
    read.await
}

/// Runs a query in a slot of the right size. `watcher` must be a pool that long reads cannot use up.
pub(super) async fn query<W: Output>(
    context: &Context,
    watcher: &PgPool,
    query: &Query,
    mut output: W,
) -> Result<W, Fault> {
    let (slots, readers) = (&context.read_slots, &context.readers);
    let is_busy = |_| Fault::Transient("all connections for long reads are busy; try again".into());
    let mut slot = timeout(LONGEST_QUERY_WAIT, slots.any()).await.map_err(is_busy)?;
    if !slot.is_large {
        // Bytes that were sent to the caller cannot be taken back, so this first attempt writes to memory.
        if let Ok(Ok(SmallResult(result))) = timeout(SMALL_TIME, query.read(readers, SmallResult::default())).await {
            output.write_all(&result)?;
            return Ok(output);
        }
        drop(slot);
        slot = timeout(LONGEST_QUERY_WAIT, slots.large()).await.map_err(is_busy)?;
    }
    let _slot = slot;
    watch_transactions("answer a query", watcher, context.heartbeat * 4, query.read(readers, output)).await
}

#[derive(Default)]
struct SmallResult(Vec<u8>);

impl Output for SmallResult {}

impl Write for SmallResult {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > SMALL_QUERY_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
