//! Lists the versions of the selected records, by following each record's chain of blocks back in time.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use serde::Serialize;
use sqlx::{PgConnection, Row as _};

use super::{Replaced, block};
use crate::formats::export::Exported;
use crate::records::row::{Row, Stamp, Version, moment};
use crate::records::{Feed, Selection, query, selected};

/// Versions are sorted in memory, and may take this much of it.
const MAX_BYTES: usize = 32 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("these records have more than {} MiB of versions; narrow the filters", MAX_BYTES >> 20)]
    TooMany,
    #[error(transparent)]
    Database(#[from] sqlx::Error),
}

/// Who made a version. Only the time is known for a record that was stored before versions were kept.
#[derive(Clone, PartialEq, Serialize, sqlx::FromRow)]
#[serde(rename_all = "camelCase")]
struct Author {
    changed_at: DateTime<Utc>,
    correlation_id: Option<String>,
    file_name: Option<String>,
    sender: Option<String>,
}

pub struct ListedVersion {
    feed: Arc<Feed>,
    key: String,
    stamp: Stamp,
    author: Author,
    /// For a deletion, this is the record that was deleted.
    row: Row,
    alias: Option<i64>,
    action: Action,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "UPPERCASE")]
enum Action {
    Add,
    Update,
    Delete,
    Older,
    /// A load changed the record and changed it back.
    None,
}

/// A version whose block has not been read yet.
struct PendingVersion {
    key: String,
    seq: i32,
    version: Version<'static>,
    /// The index in [`History::versions`] of the version that replaced this one.
    successor: Option<usize>,
}

#[derive(Default)]
pub struct History {
    versions: Vec<ListedVersion>,
    bytes: usize,
}

impl History {
    /// Adds the versions of a selection. `db` must be in a transaction with one snapshot.
    pub async fn add(&mut self, db: &mut PgConnection, selection: &Selection) -> Result<(), Error> {
        let feed = &selection.feed;
        let (mut pending, mut keys) = (BTreeMap::<(Stamp, String), Vec<PendingVersion>>::new(), HashSet::new());
        let mut sql = query::current_versions(selection);
        let mut rows = sql.build().fetch(&mut *db);
        while let Some(row) = rows.try_next().await? {
            let current = PendingVersion {
                version: Version::read(&row)?,
                key: row.try_get(14)?,
                seq: row.try_get(15)?,
                successor: None,
            };
            self.add_size(&current.version.row)?;
            keys.extend(feed.is_referred_to().then(|| current.key.clone()));
            pending.entry((current.version.changed_at, feed.name.clone())).or_default().push(current);
        }
        drop(rows);
        let older =
            sqlx::query_scalar("SELECT DISTINCT changed_at FROM older_versions WHERE key = ANY ($1) AND feed = $2");
        let older: Vec<DateTime<Utc>> = older.bind(Vec::from_iter(&keys)).bind(&feed.name).fetch_all(&mut *db).await?;
        older.iter().for_each(|stamp| _ = pending.entry((stamp.timestamp_micros(), feed.name.clone())).or_default());

        while let Some(((stamp, feed_then), made_here)) = pending.pop_last() {
            let (author, entries) = (author(db, &feed_then, stamp).await?, block::read(db, &feed_then, stamp).await?);
            let listed = |key: &str, row: Row, alias: Option<i64>, action: Action| ListedVersion {
                feed: feed.clone(),
                key: key.to_owned(),
                stamp,
                author: author.clone(),
                row,
                alias,
                action,
            };
            let mut replaced = HashMap::new();
            for entry in entries {
                match entry.older() {
                    Some(row) if keys.contains(&*entry.key) => {
                        self.add_size(row)?;
                        self.versions.push(listed(&entry.key, row.clone(), None, Action::Older));
                    }
                    Some(_) => {}
                    None => _ = replaced.insert((entry.key.into_owned(), entry.seq), entry.replaced),
                }
            }
            for PendingVersion { key, seq, version, mut successor } in made_here {
                let (action, row) =
                    (if version.row.deleted { Action::Delete } else { Action::Add }, version.row.into_owned());
                // A large load may have written the row more than once. Only its last write was ever visible, so only
                // that is listed.
                if successor.is_none_or(|index| self.versions[index].author != author) {
                    successor.into_iter().for_each(|index| self.versions[index].compare_with_predecessor(&row));
                    self.versions.push(listed(&key, row, version.alias, action));
                    successor = Some(self.versions.len() - 1);
                }
                let address = (key, seq);
                let replaced = replaced.remove(&address).unwrap_or_default();
                if let (Some(index), [Replaced::Nothing]) = (successor, &replaced[..]) {
                    self.versions[index].compare_with_predecessor(&Row { deleted: true, ..Row::default() });
                }
                for each in replaced {
                    let (feed_then, key, seq, version) = match each {
                        Replaced::Version(version) => (feed_then.clone(), address.0.clone(), seq, version),
                        Replaced::Moved(moved) => {
                            let moved = moved.into_owned();
                            (moved.feed, moved.key, moved.seq, moved.version)
                        }
                        Replaced::Nothing | Replaced::Older(_) => continue,
                    };
                    self.add_size(&version.row)?;
                    pending.entry((version.changed_at, feed_then)).or_default().push(PendingVersion {
                        key,
                        seq,
                        version,
                        successor,
                    });
                }
            }
        }
        let (from, to) = (selection.filters.changed_from(), selection.filters.changed_until());
        self.versions.retain(|ListedVersion { author, action, .. }| {
            *action != Action::None
                && from.is_none_or(|from| from <= author.changed_at)
                && to.is_none_or(|to| author.changed_at <= to)
        });
        Ok(())
    }

    /// Returns the versions, the oldest first.
    pub fn into_versions(mut self) -> Vec<ListedVersion> {
        self.versions.sort_by(|a, b| (a.stamp, &a.key, a.row.place).cmp(&(b.stamp, &b.key, b.row.place)));
        self.versions
    }

    fn add_size(&mut self, row: &Row) -> Result<(), Error> {
        self.bytes += row.body.len() + size_of::<ListedVersion>();
        if self.bytes > MAX_BYTES { Err(Error::TooMany) } else { Ok(()) }
    }
}

async fn author(db: &mut PgConnection, feed: &str, stamp: Stamp) -> sqlx::Result<Author> {
    let query = "SELECT stored_at AS changed_at, correlation_id, file_name, sender FROM version_blocks WHERE feed = $1 AND changed_at = $2";
    let known = sqlx::query_as(query).bind(feed).bind(moment(stamp)).fetch_optional(db).await?;
    Ok(known.unwrap_or(Author { changed_at: moment(stamp), correlation_id: None, file_name: None, sender: None }))
}

impl ListedVersion {
    /// Decides whether this version added, updated or deleted the record, now that its predecessor is known.
    fn compare_with_predecessor(&mut self, predecessor: &Row) {
        match (self.action, predecessor.deleted) {
            (Action::Delete, false) => self.row = predecessor.clone(),
            (Action::Delete, true) if self.row.deleted => self.action = Action::None,
            (Action::Add, false) if self.row.has_content_of(predecessor) => self.action = Action::None,
            (Action::Add, false) => self.action = Action::Update,
            _ => {}
        }
    }
}

impl Serialize for ListedVersion {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Shown<'a> {
            #[serde(flatten)]
            author: &'a Author,
            action: Action,
            record: Exported<'a>,
        }
        let record = selected::exported(&self.feed, &self.key, self.row.body.as_str().into(), self.alias);
        Shown { author: &self.author, action: self.action, record }.serialize(serializer)
    }
}
