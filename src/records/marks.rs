//! A mark says how far one consumer of deltas has come, in one feed and under one set of filters.
//!
//! It holds a stamp of the record clock. Changes commit in the order of their stamps, so every change that a snapshot
//! does not see is later than all that it sees. No change can therefore fall between two deltas.

use chrono::{DateTime, Utc};
use sqlx::PgConnection;

use super::{Feed, Filters, RemoteMarks, SelectedRecord};

#[derive(Clone, Debug, sqlx::FromRow)]
pub struct Mark {
    pub id: i64,
    /// The name under which the consumer keeps its [copy](RemoteMarks) of the mark.
    pub name: String,
    /// The last change that a successful run has sent.
    pub confirmed: Option<DateTime<Utc>>,
    /// The last change before the consumer's first run. The consumer cannot have a record that was deleted by then.
    pub(super) first_run: DateTime<Utc>,
    /// This run sends unchanged records too, and uses the mark only to find deletions.
    #[sqlx(skip)]
    pub is_full: bool,
}

/// Returns the mark, and creates it on the first run. `filters` are all of the request's, even those that do not apply
/// to the feed.
pub async fn open(db: &mut PgConnection, uid: &str, feed: &Feed, filters: &Filters) -> sqlx::Result<Mark> {
    let query = sqlx::query_as(include_str!("sql/open_mark.sql")).bind(uid).bind(&feed.name);
    query.bind(sqlx::types::Json(filters)).fetch_one(db).await
}

/// Stores which keys a filtered delta has sent. A later run sends a deletion for those that stop matching, and for no
/// others.
///
/// This may commit before the mark moves. Until `as_of` is confirmed, a key whose deletion was sent still counts as
/// held by the consumer.
pub async fn note_sent(
    db: &mut PgConnection,
    mark: &Mark,
    as_of: DateTime<Utc>,
    sent: &[SelectedRecord],
) -> sqlx::Result<()> {
    sqlx::query(include_str!("sql/store_sent_keys.sql"))
        .bind(mark.id)
        .bind(as_of)
        .bind(sent.iter().map(SelectedRecord::key).collect::<Vec<_>>())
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

/// Moves a consumer's marks forward to the changes that it reports to have loaded.
pub async fn confirm_reported(db: &mut PgConnection, uid: &str, reached: &RemoteMarks) -> sqlx::Result<()> {
    let (names, changes) = reached.columns();
    let query = "UPDATE delta_marks SET confirmed = greatest(confirmed, ($3::timestamptz[])[array_position($2, name)])
                 WHERE uid = $1 AND name = ANY ($2)";
    sqlx::query(query).bind(uid).bind(names).bind(changes).execute(db).await.map(drop)
}
