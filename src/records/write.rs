//! Applies records in bulk: one look-up, the merging in memory, then one COPY of all that is new or changed.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, Row};

use super::columns::{Columns, Fields};
use super::copy::Rows;
use super::feed::SECURITIES;
use super::{Action, Feed, Record, key, merge};

const COPY: &str = "COPY records (changed_at, security_alias, seq, effective_date, deleted, feed, key, entity_id, \
                    source_name, security, identifiers, kind, body) FROM STDIN (FORMAT binary)";

/// One row of the store, as it is and as it will be.
struct Slot<'a> {
    /// The first of the records that have this row's key.
    record: &'a Record,
    stored: Option<Version<'a>>,
    changed: Option<Version<'a>>,
    row_address: Option<&'a str>,
    alias: Option<i64>,
}

struct Version<'a> {
    body: Cow<'a, str>,
    deleted: bool,
    security: Option<&'a str>,
    /// `None` if they must still be read from the body.
    columns: Option<Cow<'a, Columns>>,
}

/// Writes the chunks of one transaction.
#[derive(Default)]
pub struct Writer {
    /// The last chunk was large and all new, as in a first load or a new day's prices, so the next may well be.
    expects_new: bool,
}

impl Writer {
    /// Applies resolved records in their order. A row that ends up as it was is not written.
    pub async fn write(&mut self, db: &mut PgConnection, records: &mut [&mut Record]) -> sqlx::Result<()> {
        if records.is_empty() || (self.expects_new && insert_if_all_new(db, records).await?) {
            return Ok(());
        }
        let (mut slots, places) = slots_of(records);
        let stored = sqlx::query(include_str!("sql/stored.sql"))
            .bind(slots.iter().map(|slot| slot.record.key.as_str()).collect::<Vec<_>>())
            .bind(slots.iter().map(|slot| slot.record.feed.name.as_str()).collect::<Vec<_>>())
            .bind(slots.iter().map(|slot| slot.record.seq).collect::<Vec<_>>())
            .fetch_all(&mut *db)
            .await?;
        self.expects_new = stored.is_empty() && slots.len() >= 500;
        for row in &stored {
            let slot = &mut slots[row.try_get::<i64, _>(0)? as usize - 1];
            let body = Cow::Borrowed(row.try_get(2)?);
            slot.stored = Some(Version { body, deleted: row.try_get(3)?, security: row.try_get(4)?, columns: None });
            (slot.row_address, slot.alias) = (row.try_get(1)?, row.try_get(5)?);
        }

        let were_stored: Vec<bool> =
            records.iter().zip(places).map(|(record, place)| slots[place].apply(record)).collect();
        replace_rows(db, slots).await?;
        records.iter_mut().zip(were_stored).for_each(|(record, was_stored)| record.was_stored = was_stored);
        Ok(())
    }
}

/// Saves the look-up, which is a fifth of Postgres's work, by letting the primary key say whether it was needed.
async fn insert_if_all_new(db: &mut PgConnection, records: &[&mut Record]) -> sqlx::Result<bool> {
    // A deletion inserts nothing, so no key would object to it.
    if records.iter().any(|record| record.action == Action::Delete) {
        return Ok(false);
    }
    let (mut slots, places) = slots_of(records);
    records.iter().zip(places).for_each(|(record, place)| _ = slots[place].apply(record));
    sqlx::raw_sql("SAVEPOINT guess").execute(&mut *db).await?;
    match replace_rows(db, slots).await {
        Ok(()) => sqlx::raw_sql("RELEASE guess").execute(db).await.map(|_| true),
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {
            sqlx::raw_sql("ROLLBACK TO guess; RELEASE guess").execute(db).await.map(|_| false)
        }
        Err(error) => Err(error),
    }
}

/// A slot for each key, and for each record the place of its slot.
fn slots_of<'a>(records: &'a [&mut Record]) -> (Vec<Slot<'a>>, Vec<usize>) {
    let (mut slots, mut by_key) = (Vec::with_capacity(records.len()), HashMap::with_capacity(records.len()));
    let places = records.iter().map(|record| {
        *by_key.entry((&record.key, &record.feed.name, record.seq)).or_insert_with(|| {
            slots.push(Slot { record, stored: None, changed: None, row_address: None, alias: None });
            slots.len() - 1
        })
    });
    let places = places.collect();
    (slots, places)
}

impl<'a> Slot<'a> {
    /// Returns whether the row held exactly this record already.
    fn apply(&mut self, record: &'a Record) -> bool {
        let current = self.changed.as_ref().or(self.stored.as_ref()).filter(|version| !version.deleted);
        let as_sent = |security: Option<&'a str>| Version {
            body: Cow::Borrowed(&record.body),
            deleted: false,
            security,
            columns: Some(Cow::Borrowed(&record.columns)),
        };
        let was_stored = record.action != Action::Delete && current.is_some_and(|current| current.body == record.body);
        self.changed = Some(match (record.action, current) {
            (Action::Delete, None) => return false,
            (Action::Delete, Some(current)) => Version {
                body: Cow::Owned(key::remains(&record.feed, record.keyed_by, &current.body, current.security)),
                deleted: true,
                security: current.security,
                columns: Some(Cow::Owned(Columns::of(&Fields::of(&current.body)))),
            },
            (Action::Merge, Some(current)) if !was_stored => {
                let security = record.security.as_deref().or(current.security);
                match merge(&current.body, &record.body, &record.feed.lists) {
                    merged if merged == record.body => as_sent(security),
                    merged => Version { body: Cow::Owned(merged), deleted: false, security, columns: None },
                }
            }
            _ => as_sent(record.security.as_deref()),
        });
        was_stored
    }

    fn differs(&self) -> bool {
        match (&self.stored, &self.changed) {
            (_, None) => false,
            (Some(old), Some(new)) if !old.deleted => {
                new.deleted || old.body != new.body || old.security != new.security
            }
            (_, Some(new)) => !new.deleted,
        }
    }

    fn needs_alias(&self) -> bool {
        self.alias.is_none() && self.record.feed.name == SECURITIES
    }
}

/// Postgres updates a row by deleting and inserting it, and COPY is by far its fastest way to insert.
async fn replace_rows(db: &mut PgConnection, mut slots: Vec<Slot<'_>>) -> sqlx::Result<()> {
    slots.retain(Slot::differs);
    if slots.is_empty() {
        return Ok(());
    }
    let (now, mut last_alias): (DateTime<Utc>, i64) = sqlx::query_as(include_str!("sql/make_room.sql"))
        .bind(slots.iter().filter_map(|slot| slot.row_address).collect::<Vec<_>>())
        .bind(slots.iter().filter(|slot| slot.needs_alias()).count() as i64)
        .fetch_one(&mut *db)
        .await?;
    let mut copy = db.copy_in_raw(COPY).await?;
    let mut rows = Rows::new();
    for slot in slots {
        last_alias += i64::from(slot.needs_alias());
        let alias = slot.alias.or(slot.needs_alias().then_some(last_alias));
        let (record, Some(version)) = (slot.record, slot.changed) else { continue };
        let columns = version.columns.unwrap_or_else(|| Cow::Owned(Columns::of(&Fields::of(&version.body))));
        let other_ids = columns.security_ids.iter().filter(|id| alias.is_some() && **id != record.key);
        rows.begin(13);
        rows.timestamp(now);
        rows.bytes(alias.map(i64::to_be_bytes));
        rows.bytes(Some(record.seq.to_be_bytes()));
        rows.date(columns.effective_date);
        rows.bytes(Some([u8::from(version.deleted)]));
        rows.bytes(Some(&record.feed.name));
        rows.bytes(Some(&record.key));
        rows.bytes(columns.entity_id.as_ref());
        rows.bytes(columns.source_name.as_ref());
        rows.bytes(version.security);
        rows.text_array(other_ids);
        rows.bytes(record.transaction_kind.as_ref());
        rows.bytes(Some(version.body.as_bytes()));
        // Postgres starts on the first rows while the rest are encoded.
        if rows.buffer.len() >= 128 << 10 {
            copy.send(rows.buffer.as_slice()).await?;
            rows.buffer.clear();
        }
    }
    copy.send(rows.finish()).await?;
    copy.finish().await.map(drop)
}

/// Records to delete from a stored batch or transaction.
pub struct BatchCut {
    pub feed: Arc<Feed>,
    pub key: String,
    /// Those from this `seq` on.
    pub first: i32,
    /// Only those of this security.
    pub security: Option<String>,
}

pub async fn cut_batches(db: &mut PgConnection, cuts: &[BatchCut]) -> sqlx::Result<()> {
    /// No statement of the lane may outlast a lease, however large the batch.
    const SLICE: u64 = 100_000;
    let cut_slice = || {
        sqlx::query(include_str!("sql/cut_batches.sql"))
            .bind(cuts.iter().map(|cut| cut.key.as_str()).collect::<Vec<_>>())
            .bind(cuts.iter().map(|cut| cut.feed.name.as_str()).collect::<Vec<_>>())
            .bind(cuts.iter().map(|cut| cut.first).collect::<Vec<_>>())
            .bind(cuts.iter().map(|cut| cut.security.as_deref()).collect::<Vec<_>>())
            .bind(SLICE.cast_signed())
    };
    while !cuts.is_empty() && cut_slice().execute(&mut *db).await?.rows_affected() == SLICE {}
    Ok(())
}
