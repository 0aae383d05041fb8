//! Reads records out of one consistent snapshot, in constant memory.

use std::borrow::Cow;
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use futures_util::TryStreamExt;
use sqlx::pool::PoolConnection;
use sqlx::postgres::PgRow;
use sqlx::{PgExecutor, PgPool, Postgres, Row};

use super::feed::{Reference, SECURITIES};
use super::marks::Mark;
use super::{Feed, Filters, ForSpoke, KeyedBy, key};
use crate::export::Exported;

const CHUNK_BYTES: usize = 512 << 10;

/// The two statements, for single records and for groups, that find their rows through one index.
///
/// The index is chosen here and fenced with OFFSET 0, because statistics are stale just after a large load.
macro_rules! by_index {
    ($condition:literal) => {
        [
            concat!("SELECT ", by_index!(@columns), ", gone FROM ", by_index!(@rows $condition), " LIMIT $13"),
            concat!(
                "SELECT whole.*, found.gone FROM (SELECT key, bool_or(gone) AS gone FROM ", by_index!(@rows $condition),
                " GROUP BY key ORDER BY key LIMIT $13) found, LATERAL (SELECT ", by_index!(@columns), " FROM records ",
                include_str!("sql/select_flags.sql"), " WHERE key = found.key AND feed = $1 ORDER BY seq) whole"
            ),
        ]
    };
    (@columns) => { "key, body, kind, security, security_alias, wanted, deleted" };
    (@rows $condition:literal) => {
        concat!(
            "(SELECT * FROM records WHERE feed = $1 AND ", $condition, " OFFSET 0) records ",
            include_str!("sql/select_flags.sql"), " WHERE touched_at BETWEEN $5 AND $6 AND (wanted OR gone)"
        )
    };
}

const BY_KEY: [&str; 2] = by_index!("key BETWEEN $7 AND $8");
const BY_ENTITY: [&str; 2] = by_index!("entity_id = ANY ($2)");
const BY_DATE: [&str; 2] = by_index!("effective_date = $3 AND security_alias IS NULL");
const BY_CHANGE: [&str; 2] = by_index!("changed_at BETWEEN CASE WHEN $19 THEN 'epoch' ELSE $5 END AND $6");

/// What to read of one feed.
pub struct Selection {
    pub feed: Arc<Feed>,
    /// Those that apply to the feed.
    pub filters: Filters,
    /// Makes it a delta.
    pub mark: Option<Mark>,
}

/// A record, or the news that it is gone.
pub struct Selected {
    feed: Arc<Feed>,
    row: PgRow,
    /// The body, if it is not sent as it is stored.
    rewritten: Option<String>,
    pub is_deletion: bool,
}

/// How much a snapshot has given out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub records: u64,
    /// There was more than the limit let through.
    pub is_cut: bool,
    /// Records that the filters held back from a batch or transaction of which others were given out.
    pub withheld: u64,
}

pub struct Snapshot {
    connection: Option<PoolConnection<Postgres>>,
    /// No batch is begun once this many records are out.
    limit: Option<u64>,
    pub tally: Tally,
}

impl Snapshot {
    pub async fn begin(pool: &PgPool, limit: Option<u64>) -> sqlx::Result<Self> {
        let mut snapshot = Self { connection: Some(pool.acquire().await?), limit, tally: Tally::default() };
        sqlx::raw_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").execute(snapshot.db()).await?;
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
        Ok(if selection.follows_securities() { own.max(self.last_change_of(SECURITIES).await?) } else { own })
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
        let securities_changed = selection.follows_securities() && Some(self.last_change_of(SECURITIES).await?) > since;
        let mut rows = selection.query(one_too_many, securities_changed).fetch(self.db());
        let mut groups = Groups {
            feed: &selection.feed,
            spoke: selection.filters.spoke.as_ref(),
            is_delta: selection.mark.is_some(),
            current: None,
            chunk: Vec::new(),
            bytes: 0,
        };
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

    fn db(&mut self) -> &mut sqlx::PgConnection {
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
    sqlx::query_scalar(include_str!("sql/stored_feeds.sql")).fetch_all(db).await
}

impl Selection {
    /// Whether this is a delta that records can leave by changing.
    pub fn tracks_keys(&self) -> bool {
        let is_chosen = self.follows_securities() || self.feed.name == SECURITIES && self.chooses_securities();
        self.mark.is_some() && (is_chosen || self.filters.fields().next().is_some())
    }

    fn chooses_securities(&self) -> bool {
        self.filters.spoke.as_ref().is_some_and(ForSpoke::chooses_securities)
    }

    /// Whether a record can come or go because its security has changed.
    fn follows_securities(&self) -> bool {
        self.chooses_securities() && self.feed.refers_to(Reference::Security)
    }

    pub fn is_by_key(&self) -> bool {
        self.filters.key_range(&self.feed).is_some()
    }

    fn query(
        &self,
        limit: Option<i64>,
        securities_changed: bool,
    ) -> sqlx::query::Query<'_, Postgres, sqlx::postgres::PgArguments> {
        let (Self { feed, filters, mark }, keys) = (self, self.filters.key_range(&self.feed));
        let statements = match filters {
            _ if keys.is_some() => BY_KEY,
            _ if mark.is_some() => BY_CHANGE,
            Filters { entities: Some(_), .. } => BY_ENTITY,
            Filters { effective_date: Some(_), .. } if feed.name != SECURITIES => BY_DATE,
            _ => BY_CHANGE,
        };
        let spoke = filters.spoke.as_ref();
        let needs = |reference: Reference| spoke.is_some() && feed.refers_to(reference) && !feed.keep_unresolved;
        let after_mark = mark
            .as_ref()
            .filter(|mark| !mark.is_full)
            .and_then(|mark| mark.confirmed)
            .map(|mark| mark + TimeDelta::microseconds(1));
        let ((first_key, last_key), [key_pattern, security_pattern]) = (keys.unzip(), filters.patterns(feed));
        sqlx::query(statements[usize::from(feed.keyed_by != KeyedBy::Fields)])
            .bind(&feed.name)
            .bind(&filters.entities)
            .bind(filters.effective_date)
            .bind(&filters.sources)
            .bind(filters.from.max(after_mark).unwrap_or(DateTime::UNIX_EPOCH))
            .bind(filters.to.unwrap_or(DateTime::<Utc>::MAX_UTC))
            .bind(first_key)
            .bind(last_key)
            .bind(key_pattern)
            .bind(security_pattern)
            .bind(mark.as_ref().map(|mark| mark.confirmed.unwrap_or(mark.first_run)))
            .bind(mark.as_ref().filter(|_| self.tracks_keys()).map(|mark| mark.id))
            .bind(limit)
            .bind(mark.as_ref().is_some_and(|mark| mark.confirmed.is_none()))
            .bind(needs(Reference::Entity))
            .bind(needs(Reference::Security))
            .bind(spoke.and_then(ForSpoke::xref_pattern))
            .bind(spoke.and_then(|spoke| spoke.forwards))
            .bind(securities_changed)
    }
}

// The columns of a selected row.
const KEY: usize = 0;
const BODY: usize = 1;
const KIND: usize = 2;
const SECURITY: usize = 3;
const ALIAS: usize = 4;
const WANTED: usize = 5;
const DELETED: usize = 6;
const GONE: usize = 7;

/// Decides what the rows under each key become, so that loading the result makes another store equal to this one.
struct Groups<'a> {
    feed: &'a Arc<Feed>,
    spoke: Option<&'a ForSpoke>,
    is_delta: bool,
    current: Option<Group>,
    chunk: Vec<Selected>,
    bytes: usize,
}

struct Group {
    key: String,
    has_records: bool,
    withheld: u64,
    /// Stands for the deletion of the whole group, unless a record of it follows and so replaces it.
    deletion: Option<PgRow>,
}

impl Groups<'_> {
    fn continues_with(&self, row: &PgRow) -> bool {
        self.current.as_ref().is_some_and(|group| group.key == row.get::<&str, _>(KEY))
    }

    fn add(&mut self, row: PgRow, tally: &mut Tally) -> sqlx::Result<()> {
        let (wanted, gone): (bool, bool) = (row.try_get(WANTED)?, row.try_get(GONE)?);
        if self.feed.keyed_by == KeyedBy::Fields {
            self.push(row, !wanted, tally);
            return Ok(());
        }
        let key: &str = row.try_get(KEY)?;
        let keyed_by = self.feed.keyed_by_for(key);
        let group = self.current.get_or_insert_with(|| Group {
            key: key.to_owned(),
            has_records: false,
            withheld: 0,
            deletion: None,
        });
        group.has_records |= wanted;
        group.withheld += u64::from(!wanted && !row.try_get(DELETED)?);
        match keyed_by {
            _ if wanted => self.push(row, false, tally),
            // A load numbers equal records as they come, so the deleted ones must keep their places.
            KeyedBy::Content if self.is_delta => self.push(row, true, tally),
            _ if gone => group.deletion = Some(row),
            _ => {}
        }
        Ok(())
    }

    fn close(&mut self, tally: &mut Tally) {
        match self.current.take() {
            Some(Group { has_records: true, withheld, .. }) => tally.withheld += withheld,
            Some(Group { deletion: Some(row), .. }) => self.push(row, true, tally),
            _ => {}
        }
    }

    fn push(&mut self, row: PgRow, is_deletion: bool, tally: &mut Tally) {
        tally.records += 1;
        self.bytes += 200 + row.get_unchecked::<&[u8], _>(BODY).len();
        let rewritten = self.spoke.and_then(|spoke| spoke.rewrite(row.get(BODY), row.get::<Option<i64>, _>(ALIAS)?));
        self.chunk.push(Selected { feed: self.feed.clone(), row, rewritten, is_deletion });
    }
}

impl Selected {
    pub(super) fn key(&self) -> &str {
        self.row.get(KEY)
    }

    pub fn exported(&self) -> Exported<'_> {
        let (feed, key, body) =
            (&*self.feed, self.key(), self.rewritten.as_deref().unwrap_or_else(|| self.row.get(BODY)));
        let keyed_by = feed.keyed_by_for(key);
        let remains = || key::remains(feed, keyed_by, body, self.row.get(SECURITY));
        Exported {
            transaction_kind: self.row.get::<Option<&str>, _>(KIND).unwrap_or(&feed.transaction),
            is_deletion: self.is_deletion,
            batch_key: (keyed_by == KeyedBy::Batch).then_some(key),
            transaction_id: (keyed_by == KeyedBy::Transaction).then(|| key::parts(key).concat()),
            security_alias: self.row.get(ALIAS),
            security_key: self
                .row
                .get::<Option<&str>, _>(SECURITY)
                .filter(|_| !self.is_deletion && !body.contains("<primaryAssetType>")),
            body: if self.is_deletion { Cow::Owned(remains()) } else { Cow::Borrowed(body) },
            lists: &feed.lists,
        }
    }
}
