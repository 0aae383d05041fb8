//! One node's part in every reload. It shows that it is alive, checks what is proposed, and applies what is accepted.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::types::Json;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::{POLL, Running};
use crate::app::{Configuration, local};
use crate::platform::database::with_short_deadline;
use crate::platform::failures::FailureStreak;
use crate::workflows::Definitions;

/// How often a node asks whether a reload has begun.
const IDLE_POLL: Duration = Duration::from_millis(500);

pub struct Node {
    pub(super) id: i64,
    name: String,
    pub(super) pool: PgPool,
    /// A node that has not shown itself for this long no longer counts as alive.
    pub(super) lease: Duration,
    pub(super) running: Running,
    progress: watch::Sender<Progress>,
    /// What the node has read for the reload of this number.
    prepared: Mutex<Option<(i64, Configuration)>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Progress {
    /// The number of the last reload that is in force on the node.
    pub applied: i64,
    /// The number of the reload that the fields below are about.
    pub checked: i64,
    pub problems: Vec<String>,
    /// A hash of the files that the node has read.
    pub files: String,
    pub changes: Vec<String>,
    pub needs_restart: Vec<String>,
}

#[derive(sqlx::FromRow)]
pub(super) struct NodeState {
    pub name: String,
    #[sqlx(json)]
    pub progress: Progress,
}

impl Node {
    /// Adds this node to those that a reload waits for. `age` is the time since it read its configuration.
    pub async fn join(running: Running, lease: Duration, age: Duration) -> sqlx::Result<Arc<Self>> {
        let pool = running.gateway.pool.clone();
        // A reload that was accepted while this node started may be newer than what the node has read.
        let applied =
            "SELECT CASE WHEN accepted_at < now() - make_interval(secs => $1) THEN accepted ELSE 0 END FROM reloads";
        let applied = sqlx::query_scalar(applied).bind(age.as_secs_f64()).fetch_one(&pool).await?;
        let (id, name) = (rand::random(), format!("{} (process {})", local::this_host(), std::process::id()));
        let progress = watch::Sender::new(Progress { applied, ..Progress::default() });
        let node = Self { id, name, pool, lease, running, progress, prepared: Mutex::default() };
        node.show_alive().await.map(|()| Arc::new(node))
    }

    /// Tells the other nodes not to wait for this one, and closes the entrances of its streams.
    pub async fn leave(&self) {
        let leave = sqlx::query("DELETE FROM nodes WHERE id = $1").bind(self.id).execute(&self.pool);
        _ = tokio::join!(timeout(Duration::from_secs(1), leave), self.running.close_entrances());
    }

    pub(super) async fn run(&self) {
        // The signs of life go on while the node applies a reload, which may take long.
        let show_alive = async {
            let mut progress = self.progress.subscribe();
            loop {
                let pause = if self.show_alive().await.is_ok() { self.lease / 4 } else { IDLE_POLL };
                _ = timeout(pause, progress.changed()).await;
            }
        };
        let follow = async {
            let mut failures = FailureStreak::default();
            loop {
                let round = self.follow().await;
                if let Some(error) = failures.first_error(&round) {
                    tracing::warn!("cannot follow the reloads now: {error:#}");
                }
                sleep(round.unwrap_or(4 * IDLE_POLL)).await;
            }
        };
        tokio::join!(show_alive, follow);
    }

    pub(super) fn prepared_definitions(&self, number: i64) -> Option<Arc<Definitions>> {
        let prepared = self.prepared.lock();
        prepared.as_ref().filter(|(each, _)| *each == number).map(|(_, read)| read.definitions.clone())
    }

    async fn show_alive(&self) -> sqlx::Result<()> {
        let progress = Json(self.progress.borrow().clone());
        let query = sqlx::query(include_str!("sql/show_alive.sql")).bind(self.id).bind(&self.name);
        let query = query.bind(self.lease.as_secs_f64()).bind(progress).execute(&self.pool);
        with_short_deadline("show that this node is alive", query).await.map(drop)
    }

    /// Does what the latest reload asks of this node, and returns how long to wait before the next look.
    async fn follow(&self) -> anyhow::Result<Duration> {
        let query = sqlx::query_as(include_str!("sql/latest_reload.sql")).fetch_one(&self.pool);
        let (proposed, is_open, accepted): (i64, bool, i64) = with_short_deadline("look for a reload", query).await?;
        let Progress { applied, checked, .. } = self.progress.borrow().clone();
        if accepted > applied {
            let prepared = self.prepared.lock().take_if(|(number, _)| *number == accepted);
            match prepared {
                Some((_, configuration)) => self.running.apply(configuration).await?,
                // An open reload brings the node up to date, and must hear of the problems that the files have now.
                None if is_open => return self.check(proposed, checked).await,
                None => self.catch_up().await?,
            }
            self.progress.send_modify(|progress| progress.applied = accepted);
            tracing::info!("the reloaded configuration is in force");
        }
        if is_open { self.check(proposed, checked).await } else { Ok(IDLE_POLL) }
    }

    /// Reads the files for the reload `proposed`, unless that is done.
    async fn check(&self, proposed: i64, checked: i64) -> anyhow::Result<Duration> {
        if proposed > checked {
            let mut found =
                Progress { applied: self.progress.borrow().applied, checked: proposed, ..Progress::default() };
            match self.running.read().await {
                Ok(configuration) => {
                    found.files = configuration.inventory.hash_files();
                    (found.changes, found.needs_restart) = self.running.compare(&configuration);
                    *self.prepared.lock() = Some((proposed, configuration));
                }
                Err(problems) => found.problems = problems.0.iter().map(|each| each.replace('\0', " ")).collect(),
            }
            self.progress.send_replace(found);
        }
        Ok(POLL)
    }

    /// Makes up for a reload that this node has missed, as a start would.
    async fn catch_up(&self) -> anyhow::Result<()> {
        self.running.apply(self.running.read().await?).await?;
        Ok(self.running.gateway.context.follow_feed_definitions(&self.pool).await?)
    }
}
