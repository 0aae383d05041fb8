//! Makes tasks wait for the first of their children to end, or to be woken. Many such waits share one commit.

use std::collections::HashSet;
use std::time::Duration;

use sqlx::{FromRow, PgConnection, PgExecutor};
use tokio::sync::futures::Notified;

use super::insert::insert_families;
use super::{NewTask, Queue, Task};
use crate::platform::database::with_short_deadline;

#[derive(Debug)]
pub struct Wait {
    pub until: Until,
    /// Replaces the task's progress.
    pub progress: String,
    /// The report so far, which a poll can show.
    pub report: Option<String>,
}

#[derive(Debug)]
pub enum Until {
    /// The children `new` are added. The task runs again when one of them, or of the `unfinished` ones, has ended. It
    /// runs again at once if the correlation id of a new child is taken.
    AnyChildEnds { unfinished: Vec<i64>, new: Vec<NewTask> },
    /// The task runs again after [`Queue::wake`], or else after this time.
    WokenOr(Duration),
}

/// A task that waits [to be woken](Until::WokenOr).
#[derive(FromRow)]
pub struct Sleeper {
    pub id: i64,
    pub progress: String,
}

impl Wait {
    fn new_children(&self) -> &[NewTask] {
        if let Until::AnyChildEnds { new, .. } = &self.until { new } else { &[] }
    }
}

/// The caller must have locked the tasks, and calls [`Queue::announce_wait`] for each after the commit.
pub(super) async fn store(db: &mut PgConnection, waits: &[(&Task, &Wait)]) -> sqlx::Result<()> {
    if waits.is_empty() {
        return Ok(());
    }
    let new = waits.iter().flat_map(|(task, wait)| wait.new_children().iter().map(|child| (Some(task.id), child)));
    let mut new_ids = insert_families(db, &new.collect::<Vec<_>>()).await?.into_iter();
    let children_of = |(_, wait): &(&Task, &Wait)| match &wait.until {
        Until::AnyChildEnds { unfinished, new } => {
            unfinished.iter().copied().map(Some).chain(new_ids.by_ref().take(new.len())).collect()
        }
        Until::WokenOr(_) => Vec::new(),
    };
    let children: Vec<Vec<Option<i64>>> = waits.iter().map(children_of).collect();
    let mut watched = HashSet::new();
    if children.iter().any(|ids| !ids.is_empty()) {
        let watch = sqlx::query_scalar::<_, i64>(include_str!("sql/watch_children.sql")).bind(children.concat());
        watched.extend(watch.fetch_all(&mut *db).await?.into_iter().map(Some));
    }
    let seconds = waits.iter().zip(&children).map(|((_, wait), children)| match wait.until {
        Until::WokenOr(delay) => Some(delay.as_secs_f64()),
        Until::AnyChildEnds { .. } => children.iter().any(|child| !watched.contains(child)).then_some(0.0),
    });
    let query = sqlx::query(include_str!("sql/wait.sql"))
        .bind(waits.iter().map(|(task, _)| task.id).collect::<Vec<_>>())
        .bind(waits.iter().map(|(_, wait)| wait.progress.as_str()).collect::<Vec<_>>())
        .bind(waits.iter().map(|(_, wait)| wait.report.as_deref()).collect::<Vec<_>>());
    query.bind(seconds.collect::<Vec<_>>()).execute(db).await.map(drop)
}

/// Lists the sleepers of a stream, whichever node has run them.
pub async fn sleepers(db: impl PgExecutor<'_>, stream: &str) -> sqlx::Result<Vec<Sleeper>> {
    let query = sqlx::query_as(include_str!("sql/sleepers.sql")).bind(stream);
    with_short_deadline("list the sleeping tasks", query.fetch_all(db)).await
}

impl Queue {
    pub(super) fn announce_wait(&self, task: &Task, wait: &Wait) {
        wait.new_children().iter().for_each(|child| self.announce(child));
        if let Until::WokenOr(_) = wait.until {
            self.signals.new_sleepers.lock().push(Sleeper { id: task.id, progress: wait.progress.clone() });
            self.signals.sleepers.notify_one();
        }
    }

    /// Returns the tasks that have become sleepers on this node since the last call.
    pub(crate) fn take_new_sleepers(&self) -> Vec<Sleeper> {
        std::mem::take(&mut self.signals.new_sleepers.lock())
    }

    /// Resolves when there is a new sleeper, or when a task of the lane may have finished on any node.
    pub(crate) fn news_for_sleepers(&self) -> Notified<'_> {
        self.signals.sleepers.notified()
    }
}
