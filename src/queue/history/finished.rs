//! Reads finished tasks page by page, in the order of `finished_at`.

use std::time::Duration;

use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use sqlx::{FromRow, PgPool};
use tokio::time::sleep;

use crate::platform::database::with_short_deadline;
use crate::queue::open_writers::OpenWriters;
use crate::queue::{State, TaskStatus};

/// The pause between two looks at the open transactions begins short, because most of them end at once.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// A task's `finished_at` and id, which give its place among the finished tasks.
pub type Position = (DateTime<Utc>, i64);

#[derive(FromRow)]
pub struct FinishedTask {
    #[sqlx(flatten)]
    pub status: TaskStatus,
    pub finished_at: DateTime<Utc>,
}

/// A finished task with its job, for callers that choose tasks by what they did.
#[derive(FromRow)]
pub struct FinishedJob {
    pub id: i64,
    pub correlation_id: String,
    pub stream: String,
    pub state: State,
    pub finished_at: DateTime<Utc>,
    pub job: String,
}

/// Waits until every task that has finished by now is visible, and returns the time at which the wait began.
pub async fn settled_time(pool: &PgPool) -> sqlx::Result<DateTime<Utc>> {
    let list = || with_short_deadline("read ended tasks", OpenWriters::list(pool));
    let first = list().await?;
    let (mut latest, mut pause) = (first.clone(), FIRST_PAUSE);
    while !first.have_ended_by(&latest) {
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
        latest = list().await?;
    }
    Ok(first.listed_at)
}

/// Gives settled times to a loop that must not wait. It holds the writers that were open at the next such time.
#[derive(Default)]
pub struct SettledClock(Mutex<OpenWriters>);

impl SettledClock {
    /// Returns the time of an earlier call, once every task that had finished by then is visible.
    pub async fn settled_time(&self, pool: &PgPool) -> sqlx::Result<Option<DateTime<Utc>>> {
        let latest = OpenWriters::list(pool).await?;
        let mut earlier = self.0.lock();
        Ok(earlier.have_ended_by(&latest).then(|| std::mem::replace(&mut *earlier, latest).listed_at))
    }
}

/// Returns the next page of clients' tasks, the earliest first. `before` must be a [`settled_time`], or a task that
/// commits late would be skipped.
pub async fn finished_after(pool: &PgPool, after: Position, before: DateTime<Utc>) -> sqlx::Result<Vec<FinishedTask>> {
    let query = sqlx::query_as(include_str!("sql/finished_after.sql")).bind(after.0).bind(after.1).bind(before);
    with_short_deadline("read ended tasks", query.fetch_all(pool)).await
}

/// Returns the next page of the lane's tasks that finished at `since` or later, the latest first.
/// It may have to pass many other tasks, so the caller sets the deadline.
pub async fn finished_in_lane(
    pool: &PgPool,
    since: DateTime<Utc>,
    before: Option<Position>,
) -> sqlx::Result<Vec<FinishedJob>> {
    let (finished_at, id) = before.unwrap_or((DateTime::<Utc>::MAX_UTC, i64::MAX));
    let query = sqlx::query_as(include_str!("sql/finished_in_lane.sql"));
    query.bind(since).bind(finished_at).bind(id).fetch_all(pool).await
}
