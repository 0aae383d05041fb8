//! A copy of the delta marks that another store keeps for this one.
//!
//! Each archive from that source store comes with the marks that it reaches. They are committed with the load of the
//! archive, and sent back with the next request. They also reveal an archive that arrives late, and would overwrite a
//! newer one.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor};

/// A request carries at most this many marks, the newest first. A mark that is left out starts from the beginning.
const MAX_MARKS: usize = 500;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RemoteMarks {
    /// When the source store read the records.
    pub taken_at: DateTime<Utc>,
    /// Each mark's name, which is `<source and feed>.<consumer and filters>`, with a stamp of the source's record
    /// clock.
    pub marks: Vec<(String, DateTime<Utc>)>,
}

impl RemoteMarks {
    /// Reads the text that [`fmt::Display`] writes.
    pub fn parse(text: &str) -> Option<Self> {
        let moment = |micros: &str| {
            DateTime::from_timestamp_micros(micros.parse().ok()?).filter(|moment| moment.timestamp() >= 0)
        };
        let mut words = text.split_ascii_whitespace();
        let taken_at = moment(words.next()?)?;
        let mark = |word: &str| {
            let (name, micros) = word.split_once('@').filter(|(name, _)| name.len() <= 64)?;
            Some((name.to_owned(), moment(micros)?))
        };
        Some(Self { taken_at, marks: words.map(mark).collect::<Option<_>>()? })
    }

    /// The stamp of the mark with this name.
    pub fn of(&self, mark: &str) -> Option<DateTime<Utc>> {
        self.marks.iter().find(|(name, _)| name == mark).map(|(_, reached)| *reached)
    }

    /// Reads the marks that this store has reached.
    pub async fn reached(db: impl PgExecutor<'_>) -> sqlx::Result<Self> {
        let query = "SELECT name, reached FROM hub_marks WHERE reached IS NOT NULL ORDER BY taken_at DESC LIMIT $1";
        Ok(Self { marks: sqlx::query_as(query).bind(MAX_MARKS as i64).fetch_all(db).await?, ..Self::default() })
    }

    /// Whether a newer archive has been loaded: one that was made later, and had later changes of one of these feeds.
    pub async fn are_overtaken(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let (names, changes) = self.columns();
        sqlx::query_scalar(include_str!("sql/has_newer_remote_marks.sql"))
            .bind(names)
            .bind(changes)
            .bind(self.taken_at)
            .fetch_one(db)
            .await
    }

    /// Stores that the archive with these marks has been seen. The marks count as reached only if it was loaded
    /// `whole`.
    pub async fn store(&self, db: &mut PgConnection, whole: bool) -> sqlx::Result<()> {
        let (names, changes) = self.columns();
        let query = sqlx::query(include_str!("sql/store_remote_marks.sql")).bind(names).bind(changes);
        query.bind(self.taken_at).bind(whole).execute(db).await.map(drop)
    }

    pub(super) fn columns(&self) -> (Vec<&str>, Vec<DateTime<Utc>>) {
        self.marks.iter().map(|(name, change)| (name.as_str(), *change)).unzip()
    }
}

impl fmt::Display for RemoteMarks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.taken_at.timestamp_micros())?;
        self.marks.iter().try_for_each(|(name, change)| write!(f, " {name}@{}", change.timestamp_micros()))
    }
}
