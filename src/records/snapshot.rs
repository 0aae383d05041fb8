//! Reads records out of one consistent snapshot, in constant memory.

use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use sqlx::pool::PoolConnection;
use sqlx::{PgExecutor, PgPool, Postgres};

use super::feed::SECURITIES;
use super::query::{self, ReadOptions};
use super::selected::Groups;
use super::versions::as_of;
use super::{Selected, Selection, Tally};
use crate::platform::database::{Marker, with_short_deadline};

const CHUNK_BYTES: usize = 512 << 10;

pub struct Snapshot {
    connection: Option<PoolConnection<Postgres>>,
    /// No batch is begun once this many records are out.
    limit: Option<u64>,
    as_of: Option<DateTime<Utc>>,
    pub tally: Tally,
    marker: Marker,
}

impl Snapshot {
    /// With `as_of`, it reads the records as they were stored then.
    pub async fn begin(pool: &PgPool, limit: Option<u64>, as_of: Option<DateTime<Utc>>) -> sqlx::Result<Self> {
        let connection = Some(pool.acquire().await?);
        let mut snapshot =
            Self { connection, limit, as_of, tally: Tally::default(), marker: Marker::for_new_transaction() };
        let begin = snapshot.marker.begin("BEGIN ISOLATION LEVEL REPEATABLE READ");
        sqlx::raw_sql(begin).execute(snapshot.db()).await?;
        Ok(snapshot)
    }

    pub async fn end(mut self) -> sqlx::Result<Tally> {
        sqlx::raw_sql("COMMIT").execute(self.db()).await?;
        self.connection = None;
        Ok(self.tally)
    }

    pub async fn now(&mut self) -> sqlx::Result<DateTime<Utc>> {
        sqlx::query_scalar("SELECT statement_timestamp()").fetch_one(self.db()).await
    }

    /// The reading of the record clock at the last change that bears on the selection.
    pub async fn last_change(&mut self, selection: &Selection) -> sqlx::Result<DateTime<Utc>> {
        let own = self.last_change_of(&selection.feed.name).await?;
        Ok(if selection.depends_on_securities() { own.max(self.last_change_of(SECURITIES).await?) } else { own })
    }

    async fn last_change_of(&mut self, feed: &str) -> sqlx::Result<DateTime<Utc>> {
        let query = sqlx::query_scalar("SELECT coalesce(max(changed_at), 'epoch') FROM records WHERE feed = $1");
        query.bind(feed).fetch_one(self.db()).await
    }

    /// Hands the selected records to `take`, a chunk at a time.
    pub async fn read<E: From<sqlx::Error>, F: Future<Output = Result<(), E>>>(
        &mut self,
        selection: &Selection,
        mut take: impl FnMut(Vec<Selected>) -> F,
    ) -> Result<(), E> {
        let (limit, mut tally) = (self.limit, self.tally);
        let one_too_many =
            limit.map(|limit| limit.saturating_sub(tally.records).saturating_add(1).min(i64::MAX as u64) as i64);
        let since = selection.mark.as_ref().and_then(|mark| mark.confirmed);
        let securities_changed =
            selection.depends_on_securities() && Some(self.last_change_of(SECURITIES).await?) > since;
        let cutoff = match self.as_of {
            Some(moment) => Some(as_of::prepare(self.db(), selection, moment).await?),
            None => None,
        };
        let mut sql = query::records(selection, &ReadOptions { limit: one_too_many, securities_changed, cutoff });
        let mut rows = sql.build().fetch(self.db());
        let mut groups = Groups::of(selection);
        while let Some(row) = rows.try_next().await? {
            if !groups.continues_with(&row) {
                groups.close(&mut tally);
                tally.is_cut |= limit.is_some_and(|limit| tally.records >= limit);
            }
            if !tally.is_cut {
                groups.add(row, &mut tally)?;
            }
            if groups.bytes >= CHUNK_BYTES {
                groups.bytes = 0;
                take(std::mem::take(&mut groups.chunk)).await?;
            }
        }
        groups.close(&mut tally);
        drop(rows);
        self.tally = tally;
        if groups.chunk.is_empty() { Ok(()) } else { take(groups.chunk).await }
    }

    pub fn db(&mut self) -> &mut sqlx::PgConnection {
        self.connection.as_mut().expect("a snapshot has its connection until it ends")
    }
}

impl Drop for Snapshot {
    /// One that is abandoned may have millions of rows on their way. Closing the connection stops them.
    fn drop(&mut self) {
        drop(self.connection.take().map(PoolConnection::detach));
    }
}

/// The feeds that have records, those without a definition included.
pub async fn stored_feeds(db: impl PgExecutor<'_>) -> sqlx::Result<Vec<String>> {
    with_short_deadline("list the stored feeds", sqlx::query_scalar(include_str!("sql/stored_feeds.sql")).fetch_all(db))
        .await
}
