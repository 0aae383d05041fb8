//! A spoke's copy of its hub's delta marks.
//!
//! Each archive comes with the positions that it reaches. The spoke commits them with its load, and sends them with
//! its next request. They also show when an archive is late, and would undo a newer one.

use std::fmt;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::{PgConnection, PgExecutor};

/// A request carries the newest so many. Without its position, a mark starts from the beginning.
const MOST: usize = 500;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Positions {
    /// When the hub read the records.
    pub taken_at: DateTime<Utc>,
    /// The name of a mark, which is `<hub and feed>.<spoke and filters>`, and a reading of the hub's record clock.
    pub marks: Vec<(String, DateTime<Utc>)>,
}

impl Positions {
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

    pub fn of(&self, mark: &str) -> Option<DateTime<Utc>> {
        self.marks.iter().find(|(name, _)| name == mark).map(|(_, position)| *position)
    }

    /// Those that this spoke has reached.
    pub async fn reached(db: impl PgExecutor<'_>) -> sqlx::Result<Self> {
        let query = "SELECT name, reached FROM hub_marks WHERE reached IS NOT NULL ORDER BY taken_at DESC LIMIT $1";
        Ok(Self { marks: sqlx::query_as(query).bind(MOST as i64).fetch_all(db).await?, ..Self::default() })
    }

    /// Whether an archive that was made later, and had later changes of one of these feeds, has been loaded.
    pub async fn are_overtaken(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let (names, changes) = self.columns();
        sqlx::query_scalar(include_str!("sql/has_newer_remote_marks.sql"))
            .bind(names)
            .bind(changes)
            .bind(self.taken_at)
            .fetch_one(db)
            .await
    }

    /// Only an archive that is loaded `whole` moves the marks.
    pub async fn store(&self, db: &mut PgConnection, whole: bool) -> sqlx::Result<()> {
        let (names, changes) = self.columns();
        let query = sqlx::query(include_str!("sql/store_remote_marks.sql")).bind(names).bind(changes);
        query.bind(self.taken_at).bind(whole).execute(db).await.map(drop)
    }

    pub(super) fn columns(&self) -> (Vec<&str>, Vec<DateTime<Utc>>) {
        self.marks.iter().map(|(name, change)| (name.as_str(), *change)).unzip()
    }
}

impl fmt::Display for Positions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.taken_at.timestamp_micros())?;
        self.marks.iter().try_for_each(|(name, change)| write!(f, " {name}@{}", change.timestamp_micros()))
    }
}
