//! A connection that a busy loop keeps for itself. The pool would test it after each use, which doubles the round
//! trips.

use std::time::Duration;

use sqlx::pool::PoolConnection;
use sqlx::{PgConnection, PgPool, Postgres};

use crate::platform::database::{is_outage, with_deadline};

pub(super) struct DedicatedConnection {
    pool: PgPool,
    /// The deadline for each call of [`Self::run`].
    deadline: Duration,
    connection: Option<PoolConnection<Postgres>>,
}

impl DedicatedConnection {
    pub fn new(pool: &PgPool, deadline: Duration) -> Self {
        Self { pool: pool.clone(), deadline, connection: None }
    }

    pub async fn get(&mut self) -> sqlx::Result<&mut PgConnection> {
        let connection = match self.connection.take() {
            Some(connection) => connection,
            None => self.pool.acquire().await?,
        };
        Ok(self.connection.insert(connection))
    }

    /// Runs short work under the deadline. `what` completes "cannot …" in the log.
    pub async fn run<T>(
        &mut self,
        what: &str,
        work: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> sqlx::Result<T> {
        let result = with_deadline(what, self.deadline, work(self.get().await?)).await;
        match &result {
            Err(error) if is_outage(error) => self.close(),
            // The connection goes back to the pool, which rolls back an open transaction.
            Err(_) => self.connection = None,
            Ok(_) => {}
        }
        result
    }

    /// Closes the connection. It may be in the middle of a statement, so it cannot go back to the pool.
    pub fn close(&mut self) {
        drop(self.connection.take().map(PoolConnection::detach));
    }
}
