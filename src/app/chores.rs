//! The background work that every node repeats on a timer. Postgres keeps two nodes from doing the same work.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{FutureExt, TryFutureExt};
use sqlx::PgPool;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::entrances::http::Certificate;
use crate::entrances::schedules::Schedules;
use crate::gateway::Gateway;
use crate::operations::attention::Attention;
use crate::operations::history::tally::Tally;
use crate::operations::retention::{self, Retention};
use crate::platform::audit;
use crate::platform::database::with_deadline;
use crate::platform::failures::FailureStreak;
use crate::platform::supervisor::{catch_panic, supervise};

const OFTEN: Duration = Duration::from_secs(1);
/// The deadline of a round that may have much to do. If it is cut off, the next round continues from there.
const LONG_DEADLINE: Duration = Duration::from_secs(600);

/// Starts the chores, which end when the set is dropped. Each of them can be cut off safely at any point.
pub(super) fn start(
    gateway: &Arc<Gateway>,
    pool: PgPool,
    schedules: watch::Receiver<Arc<Schedules>>,
    certificate: Option<Certificate>,
    settings: retention::Settings,
    lease: Duration,
) -> JoinSet<()> {
    let (home, payloads) = (gateway.context.home.clone(), gateway.context.arrivals.payloads.clone());
    let retention = Retention { settings, pool, home, payloads };
    let (gateway, mut chores) = (gateway.clone(), JoinSet::new());
    chores.spawn(async move {
        let (Retention { pool, home, .. }, seldom) = (&retention, retention.settings.interval());
        let (queue, context) = (&gateway.queue, &gateway.context);
        let watched = || gateway.definitions().streams.all().iter().filter_map(|stream| stream.folder(home)).collect();
        // Parking and tallying rewrite up to 20,000 tasks in one statement, which a very short lease may not cover.
        let (deadline, tally) = (lease.max(5 * OFTEN), Tally::new());
        let attention = Attention::new(context.clone(), queue.clone(), pool.clone(), lease);
        let certificate_expiry = || certificate.as_ref()?.expires();
        tokio::join!(
            run_schedules(&gateway, schedules),
            supervise("the watch on staging", || context.watch_staging(queue, pool)),
            supervise("the watch on expected loads", || context.watch_expectations(queue, pool)),
            every(OFTEN, "set paused tasks aside", deadline, || queue.park()),
            every(OFTEN, "evict silent nodes", deadline, || queue.evict_silent_nodes(pool)),
            every(OFTEN, "follow the database's clock", deadline, || queue.follow_clock()),
            repeat("look for stalled streams", deadline, || queue.find_stalls().err_into()),
            every(OFTEN, "tally the tasks", deadline, || tally.run_once(pool)),
            every(OFTEN, "look for failed tasks", deadline, || attention.look_at_finished_tasks()),
            repeat("look for lasting trouble", deadline, || attention.look_around(certificate_expiry())),
            every(OFTEN, "collect the commands' notes", deadline, || audit::collect_notes(pool, home)),
            every(seldom, "prune tasks", LONG_DEADLINE, || retention.prune_tasks()),
            every(seldom, "prune records", LONG_DEADLINE, || retention.prune_records()),
            every(seldom, "prune files", LONG_DEADLINE, || retention.prune_files(watched())),
        );
    });
    chores
}

/// Runs the schedules that are in force, and starts over whenever a reload brings others.
async fn run_schedules(gateway: &Gateway, mut current: watch::Receiver<Arc<Schedules>>) {
    loop {
        let schedules = current.borrow_and_update().clone();
        let ticking = schedules.all().iter().map(|schedule| async {
            repeat(&format!("run the schedule {}", schedule.name), LONG_DEADLINE, || schedule.run_once(gateway)).await
        });
        tokio::select! {
            Ok(()) = current.changed() => {}
            _ = futures_util::future::join_all(ticking).then(|_| std::future::pending::<()>()) => {}
        }
    }
}

async fn every<E: Into<anyhow::Error>, F: Future<Output = Result<(), E>>>(
    pause: Duration,
    what: &str,
    deadline: Duration,
    chore: impl Fn() -> F,
) {
    let round = || chore().map(|done| done.map(|()| pause).map_err(Into::into));
    repeat(what, deadline, round).await
}

/// Repeats a chore, which returns how long to wait before its next round. A fault that lasts is logged once.
async fn repeat<F: Future<Output = anyhow::Result<Duration>>>(what: &str, deadline: Duration, chore: impl Fn() -> F) {
    let mut failures = FailureStreak::default();
    loop {
        let round = catch_panic(with_deadline(what, deadline, chore())).await.unwrap_or_else(|panic| Err(panic.into()));
        if let Some(error) = failures.first_error(&round) {
            tracing::warn!("cannot {what} now: {error:#}");
        }
        tokio::time::sleep(round.unwrap_or(2 * OFTEN)).await;
    }
}
