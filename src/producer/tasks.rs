//! The source `tasks`, whose messages are the TSRs of clients' tasks, in the order in which the tasks finished.

use std::sync::Arc;
use std::time::Duration;

use sqlx::PgPool;
use tokio_util::sync::CancellationToken;

use super::backlog::{Backlog, table};
use super::batch::Batch;
use super::config::InfoType;
use super::failure_log::FailureLog;
use super::pause;
use crate::queue::history::{finished_after, settled_time};
use crate::workflows::status_response;

const PAUSE: Duration = Duration::from_millis(200);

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
    let Some(settled) = stop.run_until_cancelled(settled_time(pool)).await.transpose()? else { return Ok(()) };
    while stop.run_until_cancelled(backlog.wait_for_demand()).await.is_some() {
        let page = finished_after(pool, table::last_task(pool, &info_type.id).await?, settled).await?;
        let Some(last) = page.last().map(|task| (task.finished_at, task.status.id)) else { break };
        let responses: Vec<_> = page.into_iter().map(|task| status_response(task.status)).collect();
        let (batch, _) = Batch::parse_prefix(serde_json::to_vec(&responses)?);
        backlog.append(Arc::new(batch), info_type.on_unavailable, Some(last)).await;
    }
    Ok(())
}
