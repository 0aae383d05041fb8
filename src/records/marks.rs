//! How far each consumer of deltas has come, in each feed and under each set of filters.
//!
//! A mark is a reading of the record clock. Changes commit in the clock's order, so all changes that a snapshot
//! does not see are later than all that it sees, and none can fall between two deltas.

use chrono::{DateTime, Utc};
use sqlx::PgConnection;

use super::{Feed, Filters, Positions, Selected};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Mark {
    pub id: i64,
    /// What a spoke knows it by.
    pub name: String,
    /// Where the last successful run ended.
    pub confirmed: Option<DateTime<Utc>>,
    /// The consumer cannot have a record that was deleted before its first run.
    pub(super) first_run: DateTime<Utc>,
    /// The run sends unchanged records too, and so uses the mark only for deletions.
    #[sqlx(skip)]
    pub is_full: bool,
}

/// The mark, which is made if this is the first run. `filters` are all of the request's.
pub async fn open(db: &mut PgConnection, uid: &str, feed: &Feed, filters: &Filters) -> sqlx::Result<Mark> {
    let query = sqlx::query_as(include_str!("sql/open_mark.sql")).bind(uid).bind(&feed.name);
    query.bind(sqlx::types::Json(filters)).fetch_one(db).await
}

/// Notes which keys a filtered delta has sent, so that it can take back those that stop matching, and no others.
///
/// This may run ahead of the mark: until `as_of` is confirmed, a key that has left still counts as sent.
pub async fn note_sent(
    db: &mut PgConnection,
    mark: &Mark,
    as_of: DateTime<Utc>,
    sent: &[Selected],
) -> sqlx::Result<()> {
    sqlx::query(include_str!("sql/store_sent_keys.sql"))
        .bind(mark.id)
        .bind(as_of)
        .bind(sent.iter().map(Selected::key).collect::<Vec<_>>())
        .bind(sent.iter().map(|record| !record.is_deletion).collect::<Vec<_>>())
        .execute(db)
        .await
        .map(drop)
}

/// Moves marks forward, each to the last change that a successful run saw.
pub async fn confirm(db: &mut PgConnection, reached: &[(i64, DateTime<Utc>)]) -> sqlx::Result<()> {
    for (id, change) in reached {
        let query = sqlx::query("UPDATE delta_marks SET confirmed = greatest(confirmed, $2) WHERE id = $1");
        query.bind(id).bind(change).execute(&mut *db).await?;
    }
    Ok(())
}

/// Moves a spoke's marks forward to where it says that it has come.
pub async fn confirm_reported(db: &mut PgConnection, uid: &str, reached: &Positions) -> sqlx::Result<()> {
    let (names, changes) = reached.columns();
    let query = "UPDATE delta_marks SET confirmed = greatest(confirmed, ($3::timestamptz[])[array_position($2, name)])
                 WHERE uid = $1 AND name = ANY ($2)";
    sqlx::query(query).bind(uid).bind(names).bind(changes).execute(db).await.map(drop)
}
