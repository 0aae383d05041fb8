//! The connection of a busy loop. The pool would test it after each use, which doubles the round trips.

use std::io;

use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, Postgres};
use tokio::time::timeout;

use super::Queue;
use crate::database::is_outage;

#[derive(Default)]
pub(super) struct KeptConnection(Option<PoolConnection<Postgres>>);

impl KeptConnection {
    pub async fn get(&mut self, queue: &Queue) -> sqlx::Result<&mut PgConnection> {
        let connection = match self.0.take() {
            Some(connection) => connection,
            None => queue.pool.acquire().await?,
        };
        Ok(self.0.insert(connection))
    }

    /// For short work. A connection that stays silent for a lease counts as an outage.
    pub async fn run<T>(
        &mut self,
        queue: &Queue,
        work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let silence = || io::Error::new(io::ErrorKind::TimedOut, "Postgres did not answer within a lease").into();
        let result =
            timeout(queue.options.lease, work(self.get(queue).await?)).await.unwrap_or_else(|_| Err(silence()));
        match &result {
            Err(error) if is_outage(error) => self.close(),
            // The pool rolls back what is left open.
            Err(_) => self.0 = None,
            Ok(_) => {}
        }
        result
    }

    /// It may be in the middle of a statement, so it cannot go back to the pool.
    pub fn close(&mut self) {
        drop(self.0.take().map(PoolConnection::detach));
    }
}
