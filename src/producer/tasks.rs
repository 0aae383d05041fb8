//! The source `tasks`: the TSRs of clients' tasks, in the order in which they ended.
//!
//! A task's `finished_at` is read before its commit, so rows appear out of that order. Reading therefore stops at a
//! moment whose writers have all committed or rolled back.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgPool};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::backlog::Backlog;
use super::batch::Batch;
use super::config::InfoType;
use super::failure_log::FailureLog;
use super::pause;
use crate::platform::database::with_short_deadline;
use crate::queue::TaskStatus;
use crate::workflows::status_response;

const PAUSE: Duration = Duration::from_millis(200);
const WRITER_PAUSE: Duration = Duration::from_millis(20);

#[derive(FromRow)]
struct Ended {
    #[sqlx(flatten)]
    standing: TaskStatus,
    finished_at: DateTime<Utc>,
}

pub(super) async fn run(pool: PgPool, info_type: Arc<InfoType>, backlog: Arc<Backlog>, stop: CancellationToken) {
    let mut failures = FailureLog::new("reading the tasks", &info_type.id);
    while pause(PAUSE, &stop).await {
        match run_once(&pool, &info_type, &backlog, &stop).await {
            Ok(()) => failures.succeeded(),
            Err(error) => failures.failed(error),
        }
    }
}

async fn run_once(
    pool: &PgPool,
    info_type: &InfoType,
    backlog: &Backlog,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let Some(settled) = stop.run_until_cancelled(settled_moment(pool)).await.transpose()? else { return Ok(()) };
    while stop.run_until_cancelled(backlog.wait_for_demand()).await.is_some() {
        let query =
            sqlx::query_as(include_str!("../queue/history/sql/finished_after.sql")).bind(&info_type.id).bind(settled);
        let page: Vec<Ended> = with_short_deadline("read ended tasks", query.fetch_all(pool)).await?;
        let Some(last) = page.last().map(|ended| (ended.finished_at, ended.standing.id)) else { break };
        let responses: Vec<_> = page.into_iter().map(|ended| status_response(ended.standing)).collect();
        let (batch, _) = Batch::parse_prefix(serde_json::to_vec(&responses)?);
        backlog.append(Arc::new(batch), info_type.on_unavailable, Some(last)).await;
    }
    Ok(())
}

/// A moment before which no further task can turn out to have ended.
async fn settled_moment(pool: &PgPool) -> sqlx::Result<DateTime<Utc>> {
    let writers = || {
        let query = sqlx::query_as::<_, (DateTime<Utc>, Vec<String>)>(include_str!("sql/task_writers.sql"));
        with_short_deadline("read ended tasks", query.fetch_one(pool))
    };
    let (moment, mut open) = writers().await?;
    while !open.is_empty() {
        sleep(WRITER_PAUSE).await;
        let (_, still_open) = writers().await?;
        open.retain(|writer| still_open.contains(writer));
    }
    Ok(moment)
}
