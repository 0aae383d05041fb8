//! Commits new tasks in groups, without a timer. The tasks that arrive during one commit share the next commit.

use std::sync::Arc;
use std::time::Instant;

use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use super::connection::DedicatedConnection;
use super::insert::insert_with_keys;
use super::{NewTask, Options, Queue, TaskStatus};
use crate::platform::database::{is_outage, with_short_deadline};
use crate::platform::payloads::Payload;

const MAX_BATCH: usize = 256;

/// Why a task was not committed.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("the task conflicts with an earlier one")]
    Conflict(Box<Conflict>),
    #[error("too many requests are waiting for their commit (settings max_pending_requests and max_pending_size)")]
    Full,
    /// If the connection broke during the commit, the task may be stored all the same.
    #[error("the database is not available: {0}")]
    Unavailable(String),
}

#[derive(Debug)]
pub struct Conflict {
    /// The key that is taken, or `None` if the correlation id is taken.
    pub key: Option<String>,
    pub holder: TaskStatus,
}

pub(super) struct Intake {
    sender: mpsc::UnboundedSender<PendingCommit>,
    /// The receiver is kept here so that it outlives a panic of the loop.
    receiver: Mutex<mpsc::UnboundedReceiver<PendingCommit>>,
    free_tasks: Arc<Semaphore>,
    free_bytes: Arc<Semaphore>,
}

struct PendingCommit {
    tasks: Vec<NewTask>,
    answer: oneshot::Sender<Vec<Result<i64, Refusal>>>,
    _permits: [OwnedSemaphorePermit; 2],
}

impl Intake {
    pub fn new(options: &Options) -> Self {
        let (sender, receiver) = mpsc::unbounded_channel();
        let [free_tasks, free_bytes] =
            [options.max_pending_tasks, options.max_pending_bytes].map(|limit| Arc::new(Semaphore::new(limit)));
        Self { sender, receiver: receiver.into(), free_tasks, free_bytes }
    }

    pub fn has_capacity(&self) -> bool {
        self.free_tasks.available_permits() > 0
    }
}

impl Queue {
    /// Returns the task's id once it is durable.
    pub async fn submit(&self, task: NewTask) -> Result<i64, Refusal> {
        self.submit_all(vec![task]).await.remove(0)
    }

    /// Submits tasks that must keep their order. If one is refused because of an outage or a full queue, so are all
    /// that follow it.
    pub async fn submit_all(&self, tasks: Vec<NewTask>) -> Vec<Result<i64, Refusal>> {
        let count = tasks.len();
        let refuse_all = |refusal: fn() -> Refusal| (0..count).map(|_| Err(refusal())).collect();
        let take = |free: &Arc<Semaphore>, wanted: usize, limit: usize| {
            free.clone().try_acquire_many_owned(u32::try_from(wanted.min(limit)).unwrap_or(u32::MAX))
        };
        let task_permits = take(&self.intake.free_tasks, count, self.options.max_pending_tasks);
        let bytes = take(&self.intake.free_bytes, tasks.iter().map(size).sum(), self.options.max_pending_bytes);
        let (Ok(task_permits), Ok(bytes)) = (task_permits, bytes) else { return refuse_all(|| Refusal::Full) };
        let (answer, answered) = oneshot::channel();
        _ = self.intake.sender.send(PendingCommit { tasks, answer, _permits: [task_permits, bytes] });
        answered.await.unwrap_or_else(|_| refuse_all(|| Refusal::Unavailable("the commit was cut off".into())))
    }
}

fn size(task: &NewTask) -> usize {
    let inline = task.payload.as_ref().and_then(Payload::inline).map_or(0, <[u8]>::len);
    inline + task.job.len() + task.request.as_ref().map_or(0, String::len)
}

pub(super) async fn run(queue: Arc<Queue>) {
    let mut writer =
        Writer { queue: queue.clone(), connection: DedicatedConnection::new(&queue.pool, queue.options.lease) };
    let (mut pending, mut batch) = (queue.intake.receiver.lock().await, Vec::new());
    while pending.recv_many(&mut batch, MAX_BATCH).await > 0 {
        let tasks: Vec<&NewTask> = batch.iter().flat_map(|commit| &commit.tasks).collect();
        let answers = writer.commit(&tasks).await;
        for (task, answer) in tasks.iter().zip(&answers) {
            match answer {
                Ok(_) => queue.announce(task),
                Err(Refusal::Unavailable(_)) => queue.readiness.note_failed_commit(),
                Err(_) => {}
            }
        }
        let mut answers = answers.into_iter();
        for PendingCommit { tasks, answer, .. } in batch.drain(..) {
            _ = answer.send(answers.by_ref().take(tasks.len()).collect());
        }
    }
}

struct Writer {
    queue: Arc<Queue>,
    connection: DedicatedConnection,
}

impl Writer {
    async fn commit(&mut self, tasks: &[&NewTask]) -> Vec<Result<i64, Refusal>> {
        let started = Instant::now();
        let mut stored = self.store(tasks).await;
        let is_second_try = stored.as_ref().is_err_and(is_outage);
        if is_second_try {
            // The dedicated connection may have broken long ago, in a restart of Postgres that is over by now.
            stored = self.store(tasks).await;
        }
        let mut answers = Vec::with_capacity(tasks.len());
        for (index, task) in tasks.iter().enumerate() {
            let id = match &stored {
                Ok(ids) => Ok(ids[index]),
                Err(error) if is_outage(error) => {
                    answers.push(Err(Refusal::Unavailable(error.to_string())));
                    continue;
                }
                // Each task is now stored alone, so that one bad row does not fail the others.
                Err(_) => self.store(&[task]).await.map(|ids| ids[0]),
            };
            answers.push(match id {
                Ok(Some(id)) => Ok(id),
                Err(error) if is_outage(&error) => {
                    let refusal = Refusal::Unavailable(error.to_string());
                    stored = Err(error);
                    Err(refusal)
                }
                refused => match self.find_refusal(task, refused.err()).await {
                    Refusal::Conflict(conflict) if is_second_try => {
                        self.recognise_own_commit(task, conflict, started).await
                    }
                    refusal => Err(refusal),
                },
            });
        }
        answers
    }

    /// Returns the id of each task, or `None` where its correlation id is taken.
    async fn store(&mut self, tasks: &[&NewTask]) -> sqlx::Result<Vec<Option<i64>>> {
        self.connection.run("accept tasks", async |db| insert_with_keys(db, tasks).await).await
    }

    /// The first try may have been committed, with only its answer lost. The task then conflicts with itself, and
    /// counts as accepted.
    async fn recognise_own_commit(
        &self,
        task: &NewTask,
        conflict: Box<Conflict>,
        started: Instant,
    ) -> Result<i64, Refusal> {
        let is_itself = async {
            let mut connection = self.queue.pool.acquire().await?;
            sqlx::query_scalar(include_str!("sql/is_same_request.sql"))
                .bind(conflict.holder.id)
                // One second is added for this statement to reach the database.
                .bind(started.elapsed().as_secs_f64() + 1.0)
                .bind(&task.identity.owner)
                .bind(&task.job)
                .bind(&task.request)
                .bind(task.payload.as_ref().and_then(Payload::inline))
                .bind(task.payload.as_ref().and_then(Payload::file_name))
                .fetch_one(&mut *connection)
                .await
        };
        match with_short_deadline("recognise a task", is_itself).await {
            Ok(true) => Ok(conflict.holder.id),
            Ok(false) => Err(Refusal::Conflict(conflict)),
            Err(error) => Err(Refusal::Unavailable(error.to_string())),
        }
    }

    async fn find_refusal(&self, task: &NewTask, error: Option<sqlx::Error>) -> Refusal {
        match self.queue.conflict(task.identity.from_client.then_some(&task.identity.correlation_id), &task.keys).await
        {
            Ok(Some(conflict)) => Refusal::Conflict(Box::new(conflict)),
            other => Refusal::Unavailable(error.or(other.err()).map_or_else(String::new, |error| error.to_string())),
        }
    }
}

impl Queue {
    /// Counts the task and wakes its worker. Call this after the task's commit.
    pub(super) fn announce(&self, task: &NewTask) {
        self.counters.accepted(task);
        self.signals.announce(task);
    }

    async fn conflict(&self, correlation_id: Option<&String>, keys: &[String]) -> sqlx::Result<Option<Conflict>> {
        if let Some(id) = correlation_id
            && let Some(holder) = super::find(&self.pool, id).await?
        {
            return Ok(Some(Conflict { key: None, holder }));
        }
        for key in keys {
            if let Some(holder) = super::key_holder(&self.pool, key).await? {
                return Ok(Some(Conflict { key: Some(key.clone()), holder }));
            }
        }
        Ok(None)
    }
}
