//! Reads records out of one consistent snapshot, in constant memory.

use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use sqlx::pool::PoolConnection;
use sqlx::{PgExecutor, PgPool, Postgres};

use super::feed::SECURITIES;
use super::query::{self, ReadOptions};
use super::selected::RowGrouper;
use super::versions::as_of;
use super::{ReadCounts, SelectedRecord, Selection};
use crate::platform::database::{TransactionMarker, with_short_deadline};

const CHUNK_BYTES: usize = 512 << 10;

pub struct Snapshot {
    connection: Option<PoolConnection<Postgres>>,
    /// Reading stops after this many records, but finishes the batch that it is in.
    limit: Option<u64>,
    as_of: Option<DateTime<Utc>>,
    counts: ReadCounts,
    marker: TransactionMarker,
}

impl Snapshot {
    /// With `as_of`, the snapshot reads the records as they were stored at that moment.
    pub async fn begin(pool: &PgPool, limit: Option<u64>, as_of: Option<DateTime<Utc>>) -> sqlx::Result<Self> {
        let connection = Some(pool.acquire().await?);
        let mut snapshot = Self {
            connection,
            limit,
            as_of,
            counts: ReadCounts::default(),
            marker: TransactionMarker::for_new_transaction(),
        };
        let begin = snapshot.marker.begin("BEGIN ISOLATION LEVEL REPEATABLE READ");
        sqlx::raw_sql(begin).execute(snapshot.db()).await?;
        Ok(snapshot)
    }

    pub async fn end(mut self) -> sqlx::Result<ReadCounts> {
        sqlx::raw_sql("COMMIT").execute(self.db()).await?;
        self.connection = None;
        Ok(self.counts)
    }

    pub async fn now(&mut self) -> sqlx::Result<DateTime<Utc>> {
        sqlx::query_scalar("SELECT statement_timestamp()").fetch_one(self.db()).await
    }

    /// Returns the stamp of the last change that can affect the selection.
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
        mut take: impl FnMut(Vec<SelectedRecord>) -> F,
    ) -> Result<(), E> {
        let (limit, mut counts) = (self.limit, self.counts);
        let one_too_many =
            limit.map(|limit| limit.saturating_sub(counts.records).saturating_add(1).min(i64::MAX as u64) as i64);
        let since = selection.mark.as_ref().and_then(|mark| mark.confirmed);
        let securities_changed =
            selection.depends_on_securities() && Some(self.last_change_of(SECURITIES).await?) > since;
        let cutoff = match self.as_of {
            Some(moment) => Some(as_of::prepare(self.db(), selection, moment).await?),
            None => None,
        };
        let mut sql = query::records(selection, &ReadOptions { limit: one_too_many, securities_changed, cutoff });
        let mut rows = sql.build().fetch(self.db());
        let mut grouper = RowGrouper::of(selection);
        while let Some(row) = rows.try_next().await? {
            if !grouper.continues_with(&row) {
                grouper.close(&mut counts);
                counts.is_cut |= limit.is_some_and(|limit| counts.records >= limit);
            }
            if !counts.is_cut {
                grouper.add(row, &mut counts)?;
            }
            if grouper.bytes >= CHUNK_BYTES {
                grouper.bytes = 0;
                take(std::mem::take(&mut grouper.chunk)).await?;
            }
        }
        grouper.close(&mut counts);
        drop(rows);
        self.counts = counts;
        if grouper.chunk.is_empty() { Ok(()) } else { take(grouper.chunk).await }
    }

    pub fn db(&mut self) -> &mut sqlx::PgConnection {
        self.connection.as_mut().expect("a snapshot has its connection until it ends")
    }
}

impl Drop for Snapshot {
    /// An abandoned snapshot may have millions of rows on their way. Closing the connection stops them.
    fn drop(&mut self) {
        drop(self.connection.take().map(PoolConnection::detach));
    }
}

/// Lists the feeds that have records, including those without a definition.
pub async fn stored_feeds(db: impl PgExecutor<'_>) -> sqlx::Result<Vec<String>> {
    with_short_deadline("list the stored feeds", sqlx::query_scalar(include_str!("sql/stored_feeds.sql")).fetch_all(db))
        .await
}
