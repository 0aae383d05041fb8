//! What every node does by the clock. Postgres sees to it that no two of them do the same.

use std::fmt::Display;
use std::sync::Arc;
use std::time::Duration;

use sqlx::PgPool;
use tokio::task::JoinSet;

use crate::audit;
use crate::gateway::Gateway;
use crate::history::tally;
use crate::retention::{self, Retention};
use crate::schedules::Schedules;

const OFTEN: Duration = Duration::from_secs(1);

/// They end when the set is dropped. Each can be cut off at any point.
pub(super) fn start(
    gateway: &Arc<Gateway>,
    pool: PgPool,
    schedules: &Arc<Schedules>,
    settings: retention::Settings,
) -> JoinSet<()> {
    let (home, payloads) = (gateway.context.home.clone(), gateway.context.arrivals.payloads.clone());
    let watched = gateway.streams.all().iter().filter_map(|stream| stream.folder(&home)).collect();
    let retention = Retention { settings, pool, home, payloads, watched };
    let (gateway, schedules, mut chores) = (gateway.clone(), schedules.clone(), JoinSet::new());
    chores.spawn(async move {
        let (Retention { pool, home, .. }, seldom) = (&retention, retention.settings.interval());
        let ticking = schedules
            .all()
            .iter()
            .map(|schedule| repeat(format!("run the schedule {}", schedule.name), || schedule.run_once(&gateway)));
        tokio::join!(
            futures_util::future::join_all(ticking),
            every(OFTEN, "set paused tasks aside", || gateway.queue.park()),
            every(OFTEN, "evict silent nodes", || gateway.queue.evict_silent_nodes(pool)),
            every(OFTEN, "tally the tasks", || tally::run_once(pool)),
            every(OFTEN, "collect the commands' notes", || audit::collect_notes(pool, home)),
            every(seldom, "prune tasks", || retention.prune_tasks()),
            every(seldom, "prune records", || retention.prune_records()),
            every(seldom, "prune files", || retention.prune_files()),
        );
    });
    chores
}

async fn every<E: Into<anyhow::Error>, F: Future<Output = Result<(), E>>>(
    pause: Duration,
    what: &str,
    chore: impl Fn() -> F,
) {
    repeat(what, || futures_util::FutureExt::map(chore(), |done| done.map(|()| pause).map_err(Into::into))).await
}

/// A chore says how long to wait before its next round. A fault that lasts is logged once.
async fn repeat<F: Future<Output = anyhow::Result<Duration>>>(what: impl Display, chore: impl Fn() -> F) {
    let mut was_failing = false;
    loop {
        let round = chore().await;
        if let Err(error) = &round
            && !was_failing
        {
            tracing::warn!("cannot {what} now: {error:#}");
        }
        was_failing = round.is_err();
        tokio::time::sleep(round.unwrap_or(2 * OFTEN)).await;
    }
}
