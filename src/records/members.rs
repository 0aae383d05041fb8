//! The members of a key are the rows under it, such as those of a batch. They are read without their bodies, to decide
//! which of them a record is meant for.

use futures_util::TryStreamExt;
use sqlx::postgres::PgRow;
use sqlx::{PgConnection, Row};

use super::row::Columns;
use super::{Feed, KeyedBy, key};

/// A batch may have millions of members, so a member keeps hashes of its columns.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub seq: i32,
    pub is_live: bool,
    /// This hash and the next are 0 if the row has no such value.
    pub entity: u64,
    pub security: u64,
    /// The row's [`Columns::identity_hash`] in a feed of batches, and otherwise 0.
    pub identity: u64,
    pub row_id: Option<Box<str>>,
}

impl Member {
    pub fn new(feed: &Feed, seq: i32, is_live: bool, columns: &Columns) -> Self {
        let hash = |text: &Option<String>| text.as_deref().map_or(0, key::quick_hash);
        Self {
            seq,
            is_live,
            entity: hash(&columns.entity_id),
            security: hash(&columns.security),
            identity: if feed.keyed_by == KeyedBy::Batch { columns.identity_hash(feed) } else { 0 },
            row_id: columns.row_id.as_deref().map(Box::from),
        }
    }

    /// Reads a result row that begins with the [`Columns`], `seq` and `deleted`.
    pub fn read(feed: &Feed, row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self::new(feed, row.try_get(5)?, !row.try_get(6)?, &Columns::read(row)?))
    }
}

/// Reads the members of each pair of feed and key, deleted ones included, in the order of their `seq`.
pub(super) async fn of(db: &mut PgConnection, groups: &[(&Feed, &str)]) -> sqlx::Result<Vec<Vec<Member>>> {
    let mut members = vec![Vec::new(); groups.len()];
    if groups.is_empty() {
        return Ok(members);
    }
    let (feeds, keys): (Vec<&str>, Vec<&str>) = groups.iter().map(|(feed, key)| (feed.name.as_str(), *key)).unzip();
    let mut rows = sqlx::query(include_str!("sql/members.sql")).bind(keys).bind(feeds).fetch(db);
    while let Some(row) = rows.try_next().await? {
        let index = row.try_get::<i64, _>(7)? as usize - 1;
        members[index].push(Member::read(groups[index].0, &row)?);
    }
    members.iter_mut().for_each(|members| members.sort_unstable_by_key(|member: &Member| member.seq));
    Ok(members)
}
