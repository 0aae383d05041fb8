//! Reverts what one task changed, added or removed. Records that later loads have written are skipped.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool, Row as _};

use super::block::{self, BlockEntry};
use crate::formats::eagleml::{Changes, Code, Reason};
use crate::platform::database::with_short_deadline;
use crate::records::apply::referrers;
use crate::records::feed::{ENTITIES, Reference, SECURITIES};
use crate::records::journal::{LaterWrites, Target};
use crate::records::row::{Columns, Stamp, Version};
use crate::records::write::{Change, Edit, Effect};
use crate::records::{FailedRecord, Feed, Feeds, InputPlace, Run, Writer, key, record};

/// Blocks are undone together until they hold this many bytes.
const BYTES_PER_ROUND: usize = 3 << 20;

pub struct Undo<'a> {
    run: &'a Run,
    feeds: &'a Feeds,
    /// The stamps of the versions that the task made.
    stamps: HashSet<Stamp>,
    later: LaterWrites,
    /// The blocks that are still to be undone. The next one is last.
    blocks: Vec<(Arc<Feed>, Stamp, Pass)>,
    pub changes: Changes,
}

/// Securities and entities are restored before the records that refer to them, and removed after those.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Pass {
    RestoreReferenced,
    Others,
    RemoveReferenced,
}

/// The row that an entry is about, as it is now.
struct CurrentRow {
    columns: Columns,
    origin: Stamp,
}

impl<'a> Undo<'a> {
    /// Returns `None` if some of the task's versions are no longer kept.
    pub async fn begin(
        db: &mut PgConnection,
        run: &'a Run,
        feeds: &'a Feeds,
        task_id: i64,
    ) -> sqlx::Result<Option<Self>> {
        let query = "SELECT feed, changed_at, load_order, body IS NULL FROM version_blocks WHERE task_id = $1";
        let made: Vec<(String, DateTime<Utc>, i64, bool)> =
            sqlx::query_as(query).bind(task_id).fetch_all(&mut *db).await?;
        if made.iter().any(|(.., is_pruned)| *is_pruned) {
            return Ok(None);
        }
        let (mut later, mut blocks) = (LaterWrites::default(), Vec::new());
        for (feed, stamp, ..) in &made {
            let (feed, stamp) = (feeds.of(feed), stamp.timestamp_micros());
            for entry in block::read(db, &feed.name, stamp).await? {
                let columns = entry.replaced_versions().next().map(|version| version.row.columns.clone());
                later.want(&feed, Target::row(&feed, &entry.key, entry.seq, &columns.unwrap_or_default()));
            }
            let passes: &[Pass] = if feed.is_referred_to() {
                &[Pass::RestoreReferenced, Pass::RemoveReferenced]
            } else {
                &[Pass::Others]
            };
            blocks.extend(passes.iter().map(|pass| (feed.clone(), stamp, *pass)));
        }
        blocks.sort_by_key(|(feed, stamp, pass)| {
            std::cmp::Reverse((*pass, feed.name == ENTITIES, feed.name.clone(), *stamp))
        });
        later.read(db, task_id, made.first().map_or(i64::MAX, |(_, _, order, _)| *order)).await?;
        let note = sqlx::query("INSERT INTO undos VALUES ($1, $2)").bind(run.task_id).bind(task_id);
        note.execute(db).await?;
        let stamps = blocks.iter().map(|(_, stamp, _)| *stamp).collect();
        Ok(Some(Self { run, feeds, stamps, later, blocks, changes: Changes::default() }))
    }

    /// Undoes the next few blocks, and returns the records that it skipped. Returns `None` when all is done.
    pub async fn next(
        &mut self,
        db: &mut PgConnection,
        writer: &mut Writer,
    ) -> sqlx::Result<Option<Vec<FailedRecord>>> {
        let Some((feed, _, pass)) = self.blocks.last().cloned() else { return Ok(None) };
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while let Some((_, stamp, _)) = self
            .blocks
            .pop_if(|(next, _, next_pass)| bytes < BYTES_PER_ROUND && next.name == feed.name && *next_pass == pass)
        {
            for entry in block::read(db, &feed.name, stamp).await? {
                bytes += 400 + replaced_version(&entry).map_or(0, |version| version.row.body.len());
                entries.extend(self.belongs_to(&entry, pass).then_some(entry));
            }
        }
        let currents = current_rows(db, &feed, &entries).await?;
        let causes = self.reasons_to_skip(db, &feed, pass, &entries, &currents).await?;
        let (mut edits, mut skipped) = (Vec::new(), Vec::new());
        for (entry, cause) in entries.iter().zip(causes) {
            let Some(cause) = cause else {
                edits.push(Edit {
                    run: self.run,
                    feed: &feed,
                    key: &entry.key,
                    seq: entry.seq,
                    change: Change::Restore(replaced_version(entry)),
                });
                continue;
            };
            self.changes.superseded += 1;
            let by_body =
                replaced_version(entry).and_then(Version::live).map(|row| record::identifier(&feed, &row.body).1);
            let name = by_body
                .filter(|name| !entry.key.contains(name.as_str()))
                .map_or(String::new(), |name| format!(" {name}"));
            skipped.push(FailedRecord {
                task_id: self.run.task_id,
                place: InputPlace { file: 0, number: self.changes.superseded.cast_signed() },
                identifier: (feed.name.clone(), format!("{}{name}", entry.key.trim_end_matches('^'))),
                reason: Reason::warning(Code::LeftByUndo, cause),
            });
        }
        writer.write(db, &edits).await?.iter().for_each(|effect: &Effect| effect.count(&mut self.changes));
        Ok(Some(skipped))
    }

    /// Whether the entry is undone in this pass. Only the task's first change of a row is, since only that holds the
    /// row as it was before the task.
    fn belongs_to(&self, entry: &BlockEntry<'_>, pass: Pass) -> bool {
        let is_first = entry.older().is_none()
            && replaced_version(entry).is_none_or(|version| !self.stamps.contains(&version.changed_at));
        let removes = replaced_version(entry).and_then(Version::live).is_none();
        is_first && (pass == Pass::Others || removes == (pass == Pass::RemoveReferenced))
    }

    async fn reasons_to_skip(
        &self,
        db: &mut PgConnection,
        feed: &Feed,
        pass: Pass,
        entries: &[BlockEntry<'_>],
        currents: &[Option<CurrentRow>],
    ) -> sqlx::Result<Vec<Option<String>>> {
        let restored = || {
            entries.iter().map(|entry| replaced_version(entry).and_then(Version::live).filter(|row| !row.is_unchecked))
        };
        let securities =
            restored().map(|row| row?.columns.security.clone().filter(|_| feed.needs(Reference::Security)));
        let entities = restored()
            .map(|row| row?.columns.entity_id.as_deref().filter(|_| feed.needs(Reference::Entity)).map(key::escaped));
        let (lacks_security, lacks_entity) = (
            are_missing(db, SECURITIES, securities.collect()).await?,
            are_missing(db, ENTITIES, entities.collect()).await?,
        );
        let keys: Vec<&str> =
            entries.iter().map(|entry| &*entry.key).filter(|_| pass == Pass::RemoveReferenced).collect();
        let referrers = referrers::count(db, self.feeds, feed, &keys).await?;

        let cause = |(index, (entry, current)): (usize, (&BlockEntry<'_>, &Option<CurrentRow>))| {
            let is_unchanged_since =
                |current: &&CurrentRow| self.stamps.contains(&current.origin) || Some(current.origin) == entry.restores;
            let Some(current) = current.as_ref().filter(is_unchanged_since) else {
                return Some("A later task has changed it.".into());
            };
            let own_end = InputPlace { number: i64::MAX - 1, ..InputPlace::END };
            let target = Target::row(feed, &entry.key, entry.seq, &current.columns);
            let of_security = |row_id| {
                current.columns.security.as_ref().map(|security| Target::holding(feed, &entry.key, security, row_id))
            };
            let targets = [Some(target), of_security(None), of_security(current.columns.row_id.as_deref())];
            match referrers.get(index) {
                _ if targets.into_iter().flatten().any(|target| self.later.supersedes(target, own_end)) => {
                    Some("A later load has sent it again, or has replaced its batch.".into())
                }
                _ if lacks_security[index] => Some("Its security has been deleted since.".into()),
                _ if lacks_entity[index] => Some("Its entity has been deleted since.".into()),
                Some(count @ 1..) => Some(format!("{} to it.", referrers::describe_count(*count))),
                _ => None,
            }
        };
        Ok(entries.iter().zip(currents).enumerate().map(cause).collect())
    }
}

pub async fn feeds_changed_by(pool: &PgPool, task_id: i64) -> sqlx::Result<BTreeSet<String>> {
    // `OFFSET 0` keeps Postgres from reading the whole primary key to get the feeds in sorted order.
    let query = "SELECT DISTINCT feed FROM (SELECT feed FROM version_blocks WHERE task_id = $1 OFFSET 0) blocks";
    let query = sqlx::query_scalar(query).bind(task_id);
    Ok(with_short_deadline("read a task's versions", query.fetch_all(pool)).await?.into_iter().collect())
}

fn replaced_version<'a>(entry: &'a BlockEntry<'a>) -> Option<&'a Version<'a>> {
    entry.replaced_versions().next()
}

async fn current_rows(
    db: &mut PgConnection,
    feed: &Feed,
    entries: &[BlockEntry<'_>],
) -> sqlx::Result<Vec<Option<CurrentRow>>> {
    let query = sqlx::query(include_str!("../sql/current_origins.sql"))
        .bind(entries.iter().map(|entry| &*entry.key).collect::<Vec<_>>())
        .bind(entries.iter().map(|entry| entry.seq).collect::<Vec<_>>());
    let mut currents: Vec<Option<CurrentRow>> = entries.iter().map(|_| None).collect();
    for row in query.bind(&feed.name).fetch_all(db).await? {
        let origin = row.try_get::<DateTime<Utc>, _>(5)?.timestamp_micros();
        currents[row.try_get::<i64, _>(6)? as usize - 1] = Some(CurrentRow { columns: Columns::read(&row)?, origin });
    }
    Ok(currents)
}

/// For each key that is given, whether the feed has no live record with it.
async fn are_missing(db: &mut PgConnection, feed: &str, keys: Vec<Option<String>>) -> sqlx::Result<Vec<bool>> {
    let query = sqlx::query_scalar("SELECT key FROM records WHERE key = ANY ($1) AND feed = $2 AND NOT deleted");
    let live: Vec<String> = query.bind(keys.iter().flatten().collect::<Vec<_>>()).bind(feed).fetch_all(db).await?;
    let live: HashSet<String> = live.into_iter().collect();
    Ok(keys.iter().map(|key| key.as_ref().is_some_and(|key| !live.contains(key))).collect())
}
