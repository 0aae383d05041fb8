//! What the database knows of a collecting stream: which node polls it, how its polls go, and which files it has met.

use std::collections::HashMap;
use std::sync::LazyLock;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use crate::delivery::transport::Stamp;
use crate::platform::database::with_short_deadline;

/// Stands for this process. A collector that replaces another after a reload so keeps the hold.
static NODE: LazyLock<i64> = LazyLock::new(rand::random);
const FILES_PER_STATEMENT: usize = 5_000;

pub(super) struct Ledger {
    pool: PgPool,
    pub stream: String,
}

#[derive(sqlx::FromRow)]
pub(super) struct Hold {
    pub began_at: DateTime<Utc>,
    /// The folder whose old files have been noted.
    pub location: Option<String>,
}

/// What has become of one name. `migrations/0006_collecting.sql` describes the fields.
#[derive(Clone, Default, sqlx::FromRow)]
pub(super) struct Entry {
    pub name: String,
    pub size: Option<i64>,
    pub modified: Option<DateTime<Utc>>,
    pub tasks: i32,
    pub correlation_id: Option<String>,
}

impl Entry {
    pub fn stamp(&self) -> Option<Stamp> {
        Some(Stamp { size: self.size?.cast_unsigned(), modified: self.modified? })
    }

    pub fn with_stamp(self, stamp: Stamp) -> Self {
        Self { size: Some(stamp.size.cast_signed()), modified: Some(stamp.modified), ..self }
    }
}

impl Ledger {
    pub fn new(pool: PgPool, stream: &str) -> Self {
        Self { pool, stream: stream.into() }
    }

    /// Takes or renews the hold on the stream. Returns `None` if another node has it.
    pub async fn hold(&self, period: Duration) -> sqlx::Result<Option<Hold>> {
        let query = sqlx::query_as(include_str!("sql/hold.sql")).bind(&self.stream).bind(*NODE);
        with_short_deadline("hold a stream", query.bind(period.as_secs_f64()).fetch_optional(&self.pool)).await
    }

    pub async fn release(&self) -> sqlx::Result<()> {
        let query = sqlx::query("UPDATE collecting_streams SET held_until = now() WHERE stream = $1 AND node = $2");
        with_short_deadline("release a stream", query.bind(&self.stream).bind(*NODE).execute(&self.pool))
            .await
            .map(drop)
    }

    pub async fn note_health(&self, problem: Option<&str>) -> sqlx::Result<()> {
        let query = sqlx::query(include_str!("sql/note_health.sql")).bind(&self.stream).bind(*NODE).bind(problem);
        with_short_deadline("note a poll", query.execute(&self.pool)).await.map(drop)
    }

    /// Notes the files that the stream passes over when it first lists a folder.
    pub async fn note_old_files(&self, location: &str, files: &[&(String, Stamp)]) -> sqlx::Result<()> {
        for files in files.chunks(FILES_PER_STATEMENT) {
            let query = sqlx::query(include_str!("sql/note_old_files.sql"))
                .bind(&self.stream)
                .bind(files.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>())
                .bind(files.iter().map(|(_, stamp)| stamp.size.cast_signed()).collect::<Vec<_>>())
                .bind(files.iter().map(|(_, stamp)| stamp.modified).collect::<Vec<_>>());
            with_short_deadline("note old files", query.execute(&self.pool)).await?;
        }
        let query = sqlx::query("UPDATE collecting_streams SET location = $2 WHERE stream = $1");
        with_short_deadline("note a folder", query.bind(&self.stream).bind(location).execute(&self.pool))
            .await
            .map(drop)
    }

    /// Returns the entries of those names that have one.
    pub async fn entries(&self, names: &[&str]) -> sqlx::Result<HashMap<String, Entry>> {
        let mut entries = HashMap::new();
        for names in names.chunks(FILES_PER_STATEMENT) {
            let query = sqlx::query_as::<_, Entry>(include_str!("sql/entries.sql")).bind(&self.stream).bind(names);
            let found = with_short_deadline("read collected files", query.fetch_all(&self.pool)).await?;
            entries.extend(found.into_iter().map(|entry| (entry.name.clone(), entry)));
        }
        Ok(entries)
    }

    pub async fn save(&self, entry: &Entry) -> sqlx::Result<()> {
        let query = sqlx::query(include_str!("sql/save_entry.sql")).bind(&self.stream).bind(&entry.name);
        let query = query.bind(entry.size).bind(entry.modified).bind(entry.tasks).bind(&entry.correlation_id);
        with_short_deadline("note a collected file", query.execute(&self.pool)).await.map(drop)
    }
}
