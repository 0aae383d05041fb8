//! Puts a changed configuration into force on all nodes, or on none.
//!
//! 1. The node that is asked *proposes* a reload in the table `reloads`.
//! 2. Each [node] reads the files, keeps what it has read, and notes its findings in the table `nodes`.
//! 3. If all live nodes have read the same files and found no problem, the first node *accepts* the reload. That one
//!    commit also rekeys the stored records and writes the audit trail.
//! 4. Each node [applies](running) what it has kept. The reload has succeeded once all live nodes have done so.
//!
//! A node that was silent meanwhile reads the files when it is back, as it would at a start.

mod node;
mod running;
mod stream_entrances;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use sqlx::{PgConnection, PgPool};
use tokio::signal::unix::Signal;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

pub(super) use node::Node;
pub(super) use running::Running;

use crate::entrances::http::{ReloadRequest, Reloaded};
use crate::platform::audit;
use crate::platform::database::{TransactionMarker, watch_transactions, with_short_deadline};
use crate::platform::definitions::Problems;
use crate::platform::supervisor::{catch_panic, supervise};
use node::{NodeState, Progress};

/// How often the nodes look at each other while a reload is under way.
const POLL: Duration = Duration::from_millis(50);
/// How long a node may take for one step, beyond the lease after which a silent node no longer counts.
const PATIENCE: Duration = Duration::from_secs(120);

/// Starts to follow the reloads of all nodes, and to lead those that are asked of this one. Dropping the set ends both.
pub(super) fn start(
    node: &Arc<Node>,
    leased_pool: PgPool,
    mut requests: mpsc::Receiver<ReloadRequest>,
    mut hangup: Signal,
) -> JoinSet<()> {
    let (mut loops, follower, node) = (JoinSet::new(), node.clone(), node.clone());
    loops.spawn(async move { supervise("the loop that follows reloads", || follower.run()).await });
    loops.spawn(async move {
        loop {
            let (user, answer) = tokio::select! {
                Some(request) = requests.recv() => (request.user, Some(request.answer)),
                _ = hangup.recv() => ("SIGHUP".to_owned(), None),
            };
            let reload = watch_transactions("reload", &leased_pool, node.lease, node.lead(&leased_pool, &user));
            let outcome = catch_panic(reload).await.unwrap_or_else(|panic| Err(panic.into()));
            match &outcome {
                Ok(reloaded) if reloaded.needs_restart.is_empty() => {}
                Ok(reloaded) => tracing::warn!(settings = reloaded.needs_restart.join(", "), "these need a restart"),
                Err(error) => tracing::error!(user, "the reload has failed: {error:#}"),
            }
            _ = answer.map(|answer| answer.send(outcome));
        }
    });
    loops
}

impl Node {
    /// Takes all nodes through one reload. If the configuration is refused, the error holds [`Problems`].
    async fn lead(&self, leased_pool: &PgPool, user: &str) -> anyhow::Result<Reloaded> {
        let marker = TransactionMarker::for_new_transaction();
        let mut transaction = leased_pool.begin_with(marker.begin("BEGIN")).await?;
        // The lock lets one reload run at a time, and shows the nodes that it is undecided.
        let lock = "SELECT pg_advisory_xact_lock('reloads'::regclass::oid::bigint)";
        sqlx::query(lock).execute(&mut *transaction).await?;
        let propose = sqlx::query_scalar("UPDATE reloads SET proposed = proposed + 1 RETURNING proposed");
        let number = with_short_deadline("propose a reload", propose.fetch_one(&self.pool)).await?;

        let decision = self.decide(&mut transaction, number).await;
        match &decision {
            Ok(reloaded) => {
                let accept = "UPDATE reloads SET accepted = $1, accepted_at = clock_timestamp()";
                sqlx::query(accept).bind(number).execute(&mut *transaction).await?;
                audit::record(&mut *transaction, user, "reloaded the configuration", &reloaded.summary()).await?;
            }
            Err(error) if error.is::<Problems>() => {
                audit::record(&mut *transaction, user, "tried to reload", "a configuration with problems").await?;
            }
            Err(_) => return decision,
        }
        transaction.commit().await?;
        drop(marker);
        let reloaded = decision?;

        let mut connection = self.pool.acquire().await?;
        let nodes = self.await_nodes(&mut connection, "apply it", |progress| progress.applied >= number).await;
        let nodes =
            nodes.map_err(|error| error.context("the reload is accepted, but may not be in force everywhere"))?;
        // A silent node is named once. It adds itself again if it comes back.
        let forget = sqlx::query_scalar("DELETE FROM nodes WHERE alive_until < now() RETURNING name");
        let silent_nodes = with_short_deadline("forget silent nodes", forget.fetch_all(&mut *connection)).await?;
        Ok(Reloaded { nodes: nodes.into_iter().map(|node| node.name).collect(), silent_nodes, ..reloaded })
    }

    /// Collects the findings of all nodes, and rekeys the stored records in `db` if none has a problem.
    async fn decide(&self, db: &mut PgConnection, number: i64) -> anyhow::Result<Reloaded> {
        let nodes = self.await_nodes(db, "check the files", |progress| progress.checked >= number).await;
        let nodes = nodes.map_err(|error| error.context("nothing was reloaded"))?;
        let all = |list: fn(&Progress) -> &Vec<String>| -> Vec<String> {
            BTreeSet::from_iter(nodes.iter().flat_map(|node| list(&node.progress)).cloned()).into_iter().collect()
        };
        let mut problems = Problems::default();
        for problem in all(|progress| &progress.problems) {
            let affected = nodes.iter().filter(|node| node.progress.problems.contains(&problem));
            let affected: Vec<&str> = affected.map(|node| node.name.as_str()).collect();
            match affected.len() == nodes.len() {
                true => problems.0.push(problem),
                false => problems.add(format_args!("on {}", affected.join(" and ")), problem),
            }
        }
        let other = nodes.iter().find(|node| node.progress.files != nodes[0].progress.files);
        if let Some(other) = other.filter(|_| problems.0.is_empty()) {
            let names = format!("{} and {}", nodes[0].name, other.name);
            problems.add(names, "they have read different files. Finish your edits, and reload again");
        }
        ensure!(problems.0.is_empty(), problems);

        let definitions = self.prepared_definitions(number);
        let definitions = definitions.ok_or_else(|| anyhow::anyhow!("this node has lost touch with the database"))?;
        self.running.gateway.context.rekey(db, &definitions).await?;
        let (changes, needs_restart) = (all(|progress| &progress.changes), all(|progress| &progress.needs_restart));
        Ok(Reloaded { changes, needs_restart, ..Reloaded::default() })
    }

    /// Waits until every live node has done `step`, and returns those nodes.
    async fn await_nodes(
        &self,
        db: &mut PgConnection,
        step: &str,
        is_done: impl Fn(&Progress) -> bool,
    ) -> anyhow::Result<Vec<NodeState>> {
        let deadline = Instant::now() + self.lease + PATIENCE;
        loop {
            let live =
                "SELECT name, progress FROM nodes WHERE alive_until > clock_timestamp() OR id = $1 ORDER BY name";
            let live = sqlx::query_as(live).bind(self.id).fetch_all(&mut *db);
            let nodes: Vec<NodeState> = with_short_deadline("read the nodes", live).await?;
            let Some(late) = nodes.iter().find(|node| !is_done(&node.progress)) else { return Ok(nodes) };
            ensure!(Instant::now() < deadline, "the node {} did not {step} in time; see its log", late.name);
            tokio::time::sleep(POLL).await;
        }
    }
}
