//! Answers polls in batches without a timer: those that arrive during one query share the next.

use std::sync::Arc;

use sqlx::PgPool;
use tokio::sync::{mpsc, oneshot};

use super::{Queue, Standing};

const LARGEST_BATCH: usize = 256;

type Found = Result<Option<Standing>, Arc<sqlx::Error>>;

pub(super) struct Finder(mpsc::UnboundedSender<(String, oneshot::Sender<Found>)>);

impl Finder {
    pub fn start(pool: PgPool) -> Self {
        let (polls, mut arrivals) = mpsc::unbounded_channel::<(String, oneshot::Sender<Found>)>();
        tokio::spawn(async move {
            let mut batch = Vec::new();
            while arrivals.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
                let query =
                    concat!(include_str!("sql/standing.sql"), "WHERE from_client AND correlation_id = ANY ($1)");
                let query = sqlx::query_as(query).bind(batch.iter().map(|(id, _)| id.as_str()).collect::<Vec<_>>());
                let found: Result<Vec<Standing>, _> = query.fetch_all(&pool).await.map_err(Arc::new);
                for (id, answer) in batch.drain(..) {
                    let own = |all: &Vec<Standing>| all.iter().find(|task| task.identity.correlation_id == id).cloned();
                    _ = answer.send(found.as_ref().map(own).map_err(Arc::clone));
                }
            }
        });
        Self(polls)
    }
}

impl Queue {
    /// [`super::find`] for callers, of whom there may be thousands. The id must hold no NUL.
    pub async fn poll(&self, correlation_id: &str) -> Found {
        let (answer, answered) = oneshot::channel();
        _ = self.finder.0.send((correlation_id.into(), answer));
        answered.await.unwrap_or_else(|_| Err(sqlx::Error::PoolClosed.into()))
    }
}
