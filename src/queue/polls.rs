//! Answers polls in batches, without a timer. The polls that arrive during one query share the next query.

use std::sync::Arc;

use tokio::sync::{Mutex, mpsc, oneshot};

use super::status::select_status;
use super::{Queue, TaskStatus};
use crate::platform::database::with_deadline;

const MAX_BATCH: usize = 256;

type Found = Result<Option<TaskStatus>, Arc<sqlx::Error>>;
type Poll = (String, oneshot::Sender<Found>);

pub(super) struct PollBatcher {
    sender: mpsc::UnboundedSender<Poll>,
    /// The receiver is kept here so that it outlives a panic of the loop.
    receiver: Mutex<mpsc::UnboundedReceiver<Poll>>,
}

impl PollBatcher {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        Self { sender, receiver: receiver.into() }
    }
}

pub(super) async fn run(queue: Arc<Queue>) {
    let (mut polls, mut batch) = (queue.polls.receiver.lock().await, Vec::new());
    while polls.recv_many(&mut batch, MAX_BATCH).await > 0 {
        let query = select_status!("from_client AND correlation_id = ANY ($1)");
        let query = sqlx::query_as(query).bind(batch.iter().map(|(id, _)| id.as_str()).collect::<Vec<_>>());
        let found = with_deadline("answer polls", queue.options.lease, query.fetch_all(&queue.pool));
        let found: Result<Vec<TaskStatus>, _> = found.await.map_err(Arc::new);
        for (id, answer) in batch.drain(..) {
            let own = |all: &Vec<TaskStatus>| all.iter().find(|task| task.identity.correlation_id == id).cloned();
            _ = answer.send(found.as_ref().map(own).map_err(Arc::clone));
        }
    }
}

impl Queue {
    /// Does the same as [`super::find`], in a way that suits thousands of callers at once. The id must hold no NUL,
    /// which would fail the whole batch.
    pub(crate) async fn poll(&self, correlation_id: &str) -> Found {
        let (answer, answered) = oneshot::channel();
        _ = self.polls.sender.send((correlation_id.into(), answer));
        answered.await.unwrap_or_else(|_| Err(sqlx::Error::PoolClosed.into()))
    }
}
