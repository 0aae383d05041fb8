//! The one place that works out what needs an operator's attention. The alerts, the overview and the metrics share it.
//!
//! ```text
//! tasks that ended badly or keep failing ──┐                           ┌─ alerts, by the rules in `[[alerts]]`
//!                                          ├─ findings ── concerns ────┤
//! stalls, unreadable endpoints, expiries ──┘              (Postgres)   └─ the overview, the metrics
//! ```
//!
//! All findings of one cause make one [`Concern`]. A concern about [tasks] lists them in `concern_tasks`, and ends when
//! they are [mended](mending). A concern about a [condition](conditions) ends when no node finds it any more.
//!
//! Every node runs the rounds, one node at a time. A round commits its findings together with the [alerts] that they
//! cause, so each is told once. No task does anything for this: the rounds read the task table afterwards.

mod alerts;
mod concern;
mod conditions;
mod mending;
mod tasks;
mod why;

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;
use sqlx::PgPool;

pub use alerts::test_alerts;
pub use concern::{Concern, open_concerns};
pub use conditions::KEY_WARNING;

use crate::queue::Queue;
use crate::queue::history::{self, SettledClock};
use crate::workflows::Context;
use concern::Concerns;

/// How many tasks one round reads.
const BATCH: usize = 200;
/// With the default delays, a task has then been failing for about half a minute.
const FAILURES_UNTIL_FAILING: i32 = 6;
/// A node needs up to this many leases to find a stall. Until then, it cannot say that a condition has ended.
const WARM_UP_LEASES: u32 = 4;

pub struct Attention {
    context: Arc<Context>,
    queue: Arc<Queue>,
    pool: PgPool,
    lease: Duration,
    clock: SettledClock,
    /// Since when this node has looked at the conditions without a break.
    watching_since: Mutex<Option<Instant>>,
}

impl Attention {
    pub fn new(context: Arc<Context>, queue: Arc<Queue>, pool: PgPool, lease: Duration) -> Self {
        Self { context, queue, pool, lease, clock: SettledClock::default(), watching_since: Mutex::default() }
    }

    /// Looks at the tasks that had finished by the previous call, and sends the alerts that are due.
    pub async fn look_at_finished_tasks(&self) -> anyhow::Result<()> {
        let settled = self.clock.settled_time(&self.pool).await?;
        loop {
            let mut concerns = Concerns::lock(&self.pool).await?;
            let has_more = match settled {
                Some(until) => self.read_finished(&mut concerns, until).await?,
                None => false,
            };
            concerns.end_mended().await?;
            self.commit(concerns).await?;
            if !has_more {
                return Ok(());
            }
        }
    }

    /// Looks at the unfinished tasks and at the conditions, and returns how long to wait before the next call.
    pub async fn look_around(&self, certificate_expiry: Option<DateTime<Utc>>) -> anyhow::Result<Duration> {
        let started = Instant::now();
        // If this round fails, the watch begins anew.
        let watching_since = self.watching_since.lock().take().unwrap_or(started);
        let conditions = self.conditions(certificate_expiry).await?;
        let failing = history::keep_failing(&mut *self.pool.acquire().await?, FAILURES_UNTIL_FAILING).await?;
        // The reads take longer with a long backlog, and then run less often, so that they do not slow the workers.
        let pause = (self.lease / 4).max(started.elapsed() * 20);

        let mut concerns = Concerns::lock(&self.pool).await?;
        let unknown = concerns.unknown_tasks(&failing, 5 * BATCH).await?;
        let found = history::troubled_tasks(&mut concerns.transaction, &unknown).await?;
        concerns.add(found.iter().filter_map(tasks::of_unfinished).chain(conditions.found)).await?;
        if watching_since.elapsed() > self.lease * WARM_UP_LEASES {
            concerns.end_unseen(TimeDelta::from_std(self.lease.max(2 * pause))?, |stream| {
                conditions.paused.iter().any(|name| name == stream)
                    || self.context.definitions().streams.resolve(stream).is_err()
            });
        }
        self.commit(concerns).await?;
        *self.watching_since.lock() = Some(watching_since);
        Ok(pause)
    }

    /// Takes one batch of the tasks that finished by `until`, and returns whether there may be more.
    async fn read_finished(&self, concerns: &mut Concerns, until: DateTime<Utc>) -> sqlx::Result<bool> {
        let (db, now) = (&mut *concerns.transaction, concerns.now);
        let mark: DateTime<Utc> = sqlx::query_scalar("SELECT reached FROM attention_mark").fetch_one(&mut *db).await?;
        // If the database's clock has stepped back, the tasks since the step have ended before the mark.
        let from = if mark > now { now - TimeDelta::seconds(10) } else { mark };
        let (ids, ends): (Vec<_>, Vec<_>) =
            history::ended_badly(db, from, until, BATCH as i64).await?.into_iter().unzip();
        // While nothing goes wrong, the mark is not worth a write in every round.
        let idle = (from != mark || until - from > TimeDelta::minutes(1)).then_some(until.max(from));
        let Some(reached) = ends.last().copied().or(idle) else { return Ok(false) };
        sqlx::query("UPDATE attention_mark SET reached = $1").bind(reached).execute(&mut *db).await?;
        let found = history::troubled_tasks(db, &ids).await?;
        concerns.add(found.iter().flat_map(tasks::of_finished)).await?;
        Ok(ids.len() >= BATCH)
    }

    async fn commit(&self, mut concerns: Concerns) -> sqlx::Result<()> {
        let (definitions, now) = (self.context.definitions(), concerns.now);
        let due: Vec<_> = concerns.all.iter_mut().flat_map(|concern| concern.tell(&definitions, now)).collect();
        self.queue.commit_with(concerns.save().await?, &due).await
    }
}
