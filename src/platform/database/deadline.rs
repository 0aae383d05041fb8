//! Deadlines for Postgres's answers. sqlx has none, so a connection that falls silent would be waited for without end.
//!
//! Short work gets a plain deadline. A long transaction cannot have one, so it takes a [`TransactionMarker`], and
//! [`watch_transactions`] asks Postgres on another connection whether the transaction is still open there.
//! Postgres itself ends a transaction whose client it no longer hears from.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use sqlx::PgPool;
use tokio::time::{sleep, timeout};

/// For statements that take milliseconds, and for the wait for their connection.
const SHORT_DEADLINE: Duration = Duration::from_secs(10);
const CHECKS_PER_LEASE: u32 = 4;

type Markers = Arc<Mutex<Vec<Weak<i64>>>>;

tokio::task_local! {
    static MARKERS: Markers;
}

/// Fails with an [outage](super::is_outage) when the time is up. The log then says "cannot `what`".
pub fn with_deadline<T, E: From<sqlx::Error>>(
    what: &str,
    deadline: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> impl Future<Output = Result<T, E>> {
    // This is not an async function, whose future would store `work` twice.
    timeout(deadline, work).map(move |result| result.unwrap_or_else(|_| Err(timed_out(what, deadline).into())))
}

pub fn with_short_deadline<T>(
    what: &str,
    work: impl Future<Output = sqlx::Result<T>>,
) -> impl Future<Output = sqlx::Result<T>> {
    with_deadline(what, SHORT_DEADLINE, work)
}

fn timed_out(what: &str, waited: Duration) -> sqlx::Error {
    let problem = format!("Postgres did not answer within {waited:?}");
    tracing::warn!("cannot {what}: {problem}");
    io::Error::new(io::ErrorKind::TimedOut, problem).into()
}

/// The key of an advisory lock that a transaction holds, so that other sessions can see that it is open.
/// Keep it for as long as you wait for that transaction, and no longer.
#[derive(Debug)]
pub struct TransactionMarker(Option<Arc<i64>>);

impl TransactionMarker {
    /// Outside [`watch_transactions`], the marker does nothing.
    pub fn for_new_transaction() -> Self {
        let register = |markers: &Markers| {
            let (key, mut markers) = (Arc::new(rand::random_range(0..i64::MAX)), markers.lock());
            markers.retain(|marker| marker.strong_count() > 0);
            markers.push(Arc::downgrade(&key));
            key
        };
        Self(MARKERS.try_with(register).ok())
    }

    /// Adds the lock to a BEGIN statement, which saves a round trip.
    pub fn begin(&self, begin: &str) -> sqlx::AssertSqlSafe<String> {
        sqlx::AssertSqlSafe(match &self.0 {
            Some(key) => format!("{begin}; SELECT pg_advisory_xact_lock_shared({key})"),
            None => begin.into(),
        })
    }
}

/// Runs `work`, and fails with an outage once it has waited a lease for a transaction that Postgres does not have.
pub async fn watch_transactions<T, E: From<sqlx::Error>>(
    what: &str,
    pool: &PgPool,
    lease: Duration,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, E> {
    let markers = Markers::default();
    tokio::select! {
        biased;
        result = MARKERS.scope(markers.clone(), work) => result,
        () = until_one_is_lost(&markers, pool, lease) => Err(timed_out(what, lease).into()),
    }
}

async fn until_one_is_lost(markers: &Markers, pool: &PgPool, lease: Duration) {
    // For each key, how many checks in a row have not found its lock.
    let mut misses = HashMap::<i64, u32>::new();
    while misses.values().all(|&count| count < CHECKS_PER_LEASE) {
        sleep(lease / CHECKS_PER_LEASE).await;
        let keys: Vec<i64> = markers.lock().iter().filter_map(Weak::upgrade).map(|key| *key).collect();
        if keys.is_empty() {
            continue;
        }
        let unlocked = "SELECT key FROM unnest($1::bigint[]) AS key WHERE pg_try_advisory_xact_lock(key)";
        let unlocked = sqlx::query_scalar::<_, i64>(unlocked).bind(keys).fetch_all(pool);
        // A check that fails proves nothing. The pool may only be busy, and the transaction healthy.
        if let Ok(unlocked) = with_deadline("check on a transaction", lease, unlocked).await {
            misses = unlocked.into_iter().map(|key| (key, misses.get(&key).map_or(1, |count| count + 1))).collect();
        }
    }
}
