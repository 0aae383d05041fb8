//! Finds the footprints of large tasks in the background, one at a time, and only while some task waits for the result.

use std::sync::Arc;

use sqlx::PgConnection;
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;

use super::Footprint;
use crate::queue::{Queue, Task, Worker};

#[derive(Default)]
pub(super) struct Scanner(Option<Scan>);

struct Scan {
    task_id: i64,
    /// The [rules](Worker::footprint_rules) that were in force when the scan began.
    rules: String,
    found: oneshot::Receiver<Footprint>,
    running: AbortOnDropHandle<()>,
}

impl Scanner {
    /// Stores the result of a finished scan, and returns whether there was one. `db` must hold the lane's lock, because
    /// the choice of tasks relies on the footprints staying as they are.
    pub async fn store(&mut self, db: &mut PgConnection, worker: &impl Worker) -> sqlx::Result<bool> {
        let Some(mut scan) = self.0.take_if(|scan| !scan.found.is_empty() || scan.running.is_finished()) else {
            return Ok(false);
        };
        // After a reload, the task keeps its unknown footprint, and is scanned again.
        if worker.footprint_rules(db).await? != scan.rules {
            return Ok(true);
        }
        let footprint = scan.found.try_recv().unwrap_or(Footprint::Everything);
        let store = sqlx::query("UPDATE tasks SET footprint = $2 WHERE id = $1 AND footprint = '?'");
        store.bind(scan.task_id).bind(footprint.to_string()).execute(db).await.map(|_| true)
    }

    pub async fn begin(
        &mut self,
        db: &mut PgConnection,
        queue: &Arc<Queue>,
        worker: &Arc<impl Worker>,
    ) -> sqlx::Result<()> {
        if self.0.is_some() {
            return Ok(());
        }
        let Some(task) =
            sqlx::query_as::<_, Task>(include_str!("sql/next_to_scan.sql")).fetch_optional(&mut *db).await?
        else {
            return Ok(());
        };
        let rules = worker.footprint_rules(db).await?;
        let ((sender, found), task_id, queue, worker) = (oneshot::channel(), task.id, queue.clone(), worker.clone());
        let running = tokio::spawn(async move {
            // An error is ignored here. The task will meet it again when it runs, and will report it then.
            let footprint = worker.footprints(&queue.pool, &[&task]).await.ok().and_then(|mut found| found.pop());
            _ = sender.send(footprint.unwrap_or(Footprint::Everything));
            queue.signals.lane.notify_one();
        });
        self.0 = Some(Scan { task_id, rules, found, running: AbortOnDropHandle::new(running) });
        Ok(())
    }

    /// Stops a scan that nobody waits for.
    pub fn stop(&mut self) {
        self.0 = None;
    }
}
