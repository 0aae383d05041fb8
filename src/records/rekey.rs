//! Updates the stored records when feed definitions have changed, before the first load that uses the new definitions.
//!
//! Each record gets the key that a load would give it now, so that a reload finds it. Its XML does not change, unless
//! it merges with another record that gets the same key. A record that the new checks would refuse is marked as
//! [unchecked](super::row::Row).

use std::borrow::Cow;
use std::collections::{BTreeSet, HashMap};
use std::io::{BufReader, BufWriter, Seek};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use chrono::{DateTime, Utc};
use serde_json::Value;
use sqlx::{PgConnection, Row as _};

use super::feed::{Reference, SECURITIES};
use super::journal::{self, Target};
use super::resolve::{ResolveContext, Resolver};
use super::row::{Row, Stamp, Version, version_columns};
use super::versions::Moved;
use super::write::{Change, Edit, copy_rows};
use super::{Feed, Feeds, InputPlace, KeyedBy, Record, Run, Writer, ids, key, members, stored_feeds};
use crate::formats::eagleml::data::{Hints, Instructions, Object};
use crate::formats::xml::Element;

const BYTES_PER_ROUND: usize = 4 << 20;

/// When a load that may still be retried first ran, and its place among the loads.
pub type Retryable = (DateTime<Utc>, i64);

/// What the definition of a feed was when its records were stored.
#[derive(Clone, Copy)]
struct FormerDefinition {
    keyed_by: KeyedBy,
    /// The definition of the securities' key has not changed.
    has_same_securities: bool,
}

struct Rekeying<'a> {
    feeds: &'a Feeds,
    writer: Writer,
    /// The loads that may still be retried, sorted by when they first ran.
    retryable: Vec<Retryable>,
    /// The records were stored before there was a journal, so they must all be added to it.
    is_first_time: bool,
    journal: journal::PendingWrites,
}

/// Rekeys the feeds whose definitions have changed. The caller's transaction must hold the lane's lock.
pub async fn follow_definitions(
    db: &mut PgConnection,
    feeds: &Feeds,
    writer: Writer,
    mut retryable: Vec<Retryable>,
) -> sqlx::Result<()> {
    let known = sqlx::query_as("SELECT feed, rules FROM feed_states WHERE rules IS NOT NULL");
    let known: HashMap<String, Value> = known.fetch_all(&mut *db).await?.into_iter().collect();
    let is_first_time =
        sqlx::query_scalar("SELECT rules IS NULL FROM record_store WHERE only_row").fetch_one(&mut *db).await?;
    retryable.sort_unstable();
    let mut rekeying = Rekeying { feeds, writer, retryable, is_first_time, journal: journal::PendingWrites::default() };

    // Rekey securities and entities first, because other records find them by their new ids.
    let mut stored = stored_feeds(&mut *db).await?;
    stored.sort_by_key(|name| (!feeds.of(name).is_referred_to(), feeds.of(name).name != *name));
    for name in stored {
        let feed = feeds.of(&name);
        if is_first_time || feed.name != name || feeds.rules_of(&feed).as_ref() != known.get(&name) {
            tracing::info!(feed = name, "checking the stored records against the feed's definition");
            let (then, now) = (known.get(&name), feeds.rules_of(&feed));
            let keyed_by = then.and_then(|rules| serde_json::from_value(rules["keyed_by"].clone()).ok());
            let has_same_securities =
                then.zip(now).is_none_or(|(then, now)| then["security_key"] == now["security_key"]);
            rekeying
                .rekey_feed(
                    db,
                    &name,
                    FormerDefinition { keyed_by: keyed_by.unwrap_or(feed.keyed_by), has_same_securities },
                )
                .await?;
        }
    }
    rekeying.writer.finish(db).await?;
    let (names, rules): (Vec<&str>, Vec<Option<Value>>) =
        feeds.all().iter().map(|feed| (feed.name.as_str(), feeds.rules_of(feed))).unzip();
    sqlx::query(include_str!("sql/save_rules.sql"))
        .bind(names)
        .bind(rules)
        .bind(&feeds.rules_hash)
        .execute(db)
        .await
        .map(drop)
}

impl Rekeying<'_> {
    /// Takes out all records whose key changes before it puts any back, since one record's new key may be another's old
    /// key.
    async fn rekey_feed(&mut self, db: &mut PgConnection, name: &str, former: FormerDefinition) -> sqlx::Result<()> {
        let (mut moving, mut count, mut resolver) =
            (BufWriter::new(tempfile::spooled_tempfile(1 << 20)), 0_u64, Resolver::default());
        // `changed_at` is never null, but the partial index `records_by_change` needs the condition.
        let declare = concat!(
            "DECLARE stored CURSOR FOR SELECT ",
            version_columns!(),
            ", key, seq, ctid::text, coalesce(identifiers, '{}')
             FROM records WHERE feed = $1 AND changed_at IS NOT NULL ORDER BY changed_at"
        );
        sqlx::query(declare).bind(name).execute(&mut *db).await?;
        loop {
            let (mut stored, mut bytes) = (Vec::new(), 0);
            while bytes < BYTES_PER_ROUND {
                let rows = sqlx::query("FETCH 100 FROM stored").fetch_all(&mut *db).await?;
                bytes = if rows.is_empty() { BYTES_PER_ROUND } else { bytes };
                for row in rows {
                    let from = Moved {
                        feed: name.into(),
                        key: row.try_get(14)?,
                        seq: row.try_get(15)?,
                        version: Version::read(&row)?,
                    };
                    bytes += 500 + from.version.row.body.len();
                    stored.push((from, row.try_get::<String, _>(16)?, row.try_get::<Vec<String>, _>(17)?));
                }
            }
            if stored.is_empty() {
                break;
            }
            let read = |from: &Moved| {
                let feed = self.feeds.of(Element::new(&from.version.row.body).name());
                as_record(feed, former, &from.key, &from.version.row)
            };
            let mut records: Vec<Record> = stored.iter().map(|(from, ..)| read(from)).collect();
            resolver
                .resolve(
                    db,
                    &mut records.iter_mut().collect::<Vec<_>>(),
                    &ResolveContext { is_being_deleted: &|_, _| false, pool: None },
                )
                .await?;

            let (mut addresses, mut rewritten) = (Vec::new(), Vec::new());
            for ((from, address, identifiers), record) in stored.iter().zip(records) {
                let (feed, old) = (record.feed.clone(), &*from.version.row);
                // A tombstone may lack the fields that its new key needs.
                let can_move = !record.key.is_empty() && (!old.deleted || record.keyed_by == KeyedBy::Fields);
                let (key, row) = (record.key.clone(), checked_row(record, old));
                let own_ids = row.identifiers.iter().filter(|id| **id != key);
                if can_move && (feed.name != name || key != from.key) {
                    (&feed.name, &key, &row, from).serialize(&mut moving)?;
                    count += 1;
                    addresses.push(address);
                    continue;
                }
                if self.is_first_time {
                    self.add_to_journal(&feed, &from.key, from.seq, &row, from.version.changed_at);
                }
                if !old.deleted
                    && (row.columns != old.columns || row.is_unchecked != old.is_unchecked || !own_ids.eq(identifiers))
                {
                    addresses.push(address);
                    rewritten.push((from, Version { row: Cow::Owned(row), ..from.version.clone() }));
                }
            }
            sqlx::query("DELETE FROM records WHERE ctid = ANY ($1::text[]::tid[])")
                .bind(addresses)
                .execute(&mut *db)
                .await?;
            let rows = rewritten.iter().map(|(from, version)| ((name, from.key.as_str(), from.seq), version));
            copy_rows(db, "records", &rows.collect::<Vec<_>>()).await?;
            self.journal.store(db).await?;
        }
        sqlx::raw_sql("CLOSE stored").execute(&mut *db).await?;
        if name == SECURITIES {
            let forget = "DELETE FROM security_ids; UPDATE security_ids_mark SET indexed_until = '-infinity'";
            sqlx::raw_sql(forget).execute(&mut *db).await?;
        }

        moving.rewind()?;
        let mut moving = BufReader::new(moving.get_mut());
        while count > 0 {
            let (mut moves, mut bytes) = (Vec::new(), 0);
            while count > 0 && bytes < BYTES_PER_ROUND {
                let (feed, key, row, from) = <(String, String, Row, Moved)>::deserialize_reader(&mut moving)?;
                (count, bytes) = (count - 1, bytes + 500 + row.body.len());
                let feed = self.feeds.of(&feed);
                moves.push((row.with_identifiers(&feed), feed, key, from));
            }
            self.move_in(db, &moves).await?;
        }
        Ok(())
    }

    async fn move_in(&mut self, db: &mut PgConnection, moves: &[(Row, Arc<Feed>, String, Moved)]) -> sqlx::Result<()> {
        let groups: HashMap<_, _> =
            moves.iter().map(|(_, feed, key, _)| ((feed.name.as_str(), key.as_str()), &**feed)).collect();
        let groups: Vec<(&Feed, &str)> = groups.into_iter().map(|((_, key), feed)| (feed, key)).collect();
        let seqs = members::of(db, &groups)
            .await?
            .into_iter()
            .map(|members| members.iter().map(|member| member.seq).collect());
        let mut taken: HashMap<_, BTreeSet<i32>> =
            groups.iter().map(|(feed, key)| (feed.name.as_str(), *key)).zip(seqs).collect();

        let run = Run { sender: "a changed feed definition".into(), ..Run::default() };
        let mut edits = Vec::with_capacity(moves.len());
        for (row, feed, key, from) in moves {
            let taken = taken.entry((&feed.name, key)).or_default();
            let seq = match taken.last() {
                _ if feed.keyed_by_for(key) == KeyedBy::Fields => 0,
                Some(last) if taken.contains(&from.seq) => last + 1,
                _ => from.seq,
            };
            taken.insert(seq);
            self.add_to_journal(feed, key, seq, row, from.version.changed_at);
            edits.push(Edit { run: &run, feed, key, seq, change: Change::MoveIn { row, from } });
        }
        self.writer.write(db, &edits).await?;
        self.journal.store(db).await?;
        let note =
            "INSERT INTO feed_states (feed, rekeyed_at) SELECT DISTINCT unnest($1::text[]), (SELECT reserve_stamps(1))
                    ON CONFLICT (feed) DO UPDATE SET rekeyed_at = excluded.rekeyed_at";
        sqlx::query(note)
            .bind(groups.iter().map(|(feed, _)| feed.name.as_str()).collect::<Vec<_>>())
            .execute(db)
            .await
            .map(drop)
    }

    /// Tells the journal that the record supersedes the failed loads that ran before it was written.
    fn add_to_journal(&mut self, feed: &Feed, key: &str, seq: i32, row: &Row, changed_at: Stamp) {
        let earlier = self.retryable.partition_point(|(ran_at, _)| ran_at.timestamp_micros() < changed_at);
        if let Some(order) = self.retryable[..earlier].last().map(|(_, order)| *order) {
            let is_whole_batch = self.is_first_time && feed.keyed_by == KeyedBy::Batch;
            let target =
                if is_whole_batch { Target::all(feed, key) } else { Target::row(feed, key, seq, &row.columns) };
            self.journal.add(&Run { order, ..Run::default() }, feed, target, InputPlace::END, row.deleted);
        }
    }
}

/// Turns a stored row into the record that a load of its extract would give.
fn as_record(feed: Arc<Feed>, former: FormerDefinition, key: &str, row: &Row) -> Record {
    let had_id = former.keyed_by == KeyedBy::Transaction && !key.starts_with('#');
    let had_batch_key = former.keyed_by == KeyedBy::Batch && !(key.starts_with('#') && key.len() == 33);
    let instructions = Instructions {
        processing_options: Some("REINSERT".into()),
        batch_key: had_batch_key.then(|| key.to_owned()),
        transaction_id: had_id.then(|| key::parts(key).swap_remove(0)),
        ..Instructions::default()
    };
    let hints = Hints {
        security_key: row
            .columns
            .security
            .clone()
            .filter(|_| feed.refers_to(Reference::Security) && former.has_same_securities),
        entity_key: row.columns.entity_id.clone().filter(|_| feed.refers_to(Reference::Entity)),
        is_unchecked: true,
    };
    let (transaction_kind, body) = (row.kind.as_deref().unwrap_or("reference"), row.body.clone());
    Record::new(feed, Object { hints, ..Object::new(transaction_kind, &instructions, body) })
}

/// Returns the row to store, with the columns and the `is_unchecked` that the new definition gives it.
fn checked_row(record: Record, old: &Row) -> Row {
    if old.deleted {
        let mut row = old.clone();
        row.columns.security = row.columns.security.as_deref().map(ids::normalized);
        return row;
    }
    let mut row = Row { place: old.place, source_dates: old.source_dates.clone(), ..record.row };
    // Keep a date that an earlier release could read and this one cannot.
    row.columns.effective_date = row.columns.effective_date.or(old.columns.effective_date);
    row
}

/// Returns the key that an old version would have under the current definition, so that a look-up finds it.
pub(super) fn current_key(feed: &Arc<Feed>, key: &str, row: &Row) -> String {
    let record =
        as_record(feed.clone(), FormerDefinition { keyed_by: feed.keyed_by, has_same_securities: true }, key, row);
    let current_key = record.key_with(row.columns.security.as_deref(), row.columns.entity_id.as_deref());
    if current_key.is_empty() || record.keyed_by == KeyedBy::Batch { key.to_owned() } else { current_key }
}
