//! Applies records in bulk: one look-up, the merging in memory, then one COPY of all that is new or changed.

use std::borrow::Cow;
use std::collections::HashMap;

use chrono::{DateTime, Utc};
use futures_util::TryStreamExt;
use sqlx::{PgConnection, Row};

use super::columns::{Columns, Fields};
use super::copy::Rows;
use super::feed::SECURITIES;
use super::{Action, Record, key, merge};

const COPY: &str = "COPY records (changed_at, security_alias, seq, effective_date, deleted, feed, key, entity_id, \
                    source_name, security, identifiers, kind, body) FROM STDIN (FORMAT binary)";

/// One row of the store, as it is and as it will be.
struct Slot<'a> {
    /// The first of the records that have this row's key, and the others. Each with its place in the chunk.
    first: (usize, &'a Record),
    others: Vec<(usize, &'a Record)>,
    stored: Option<Version<'a>>,
    changed: Option<Version<'a>>,
    row_address: Option<String>,
    alias: Option<i64>,
}

struct Version<'a> {
    body: Cow<'a, str>,
    deleted: bool,
    security: Option<Cow<'a, str>>,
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
        let (mut slots, mut were_stored) = (slots_of(records), vec![false; records.len()]);
        let mut stored = sqlx::query(include_str!("sql/stored.sql"))
            .bind(slots.iter().map(|slot| slot.record().key.as_str()).collect::<Vec<_>>())
            .bind(slots.iter().map(|slot| slot.record().feed.name.as_str()).collect::<Vec<_>>())
            .bind(slots.iter().map(|slot| slot.record().seq).collect::<Vec<_>>())
            .fetch(&mut *db);
        self.expects_new = slots.len() >= 500;
        // Each row is merged as it comes, while Postgres looks for the next.
        while let Some(row) = stored.try_next().await? {
            let slot = &mut slots[row.try_get::<i64, _>(0)? as usize - 1];
            let (body, security) = (Cow::Owned(row.try_get(2)?), row.try_get::<Option<String>, _>(4)?.map(Cow::Owned));
            slot.stored = Some(Version { body, deleted: row.try_get(3)?, security, columns: None });
            (slot.row_address, slot.alias, self.expects_new) = (row.try_get(1)?, row.try_get(5)?, false);
            slot.apply_all(&mut were_stored);
        }
        drop(stored);
        slots.iter_mut().filter(|slot| slot.stored.is_none()).for_each(|slot| slot.apply_all(&mut were_stored));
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
    let (mut slots, mut were_stored) = (slots_of(records), vec![false; records.len()]);
    slots.iter_mut().for_each(|slot| slot.apply_all(&mut were_stored));
    sqlx::raw_sql("SAVEPOINT guess").execute(&mut *db).await?;
    match replace_rows(db, slots).await {
        Ok(()) => sqlx::raw_sql("RELEASE guess").execute(db).await.map(|_| true),
        Err(sqlx::Error::Database(error)) if error.is_unique_violation() => {
            sqlx::raw_sql("ROLLBACK TO guess; RELEASE guess").execute(db).await.map(|_| false)
        }
        Err(error) => Err(error),
    }
}

fn slots_of<'a>(records: &'a [&mut Record]) -> Vec<Slot<'a>> {
    let (mut slots, mut by_key) =
        (Vec::<Slot<'a>>::with_capacity(records.len()), HashMap::with_capacity(records.len()));
    for first in records.iter().map(|record| &**record).enumerate() {
        let place = *by_key.entry((&first.1.key, &first.1.feed.name, first.1.seq)).or_insert(slots.len());
        match slots.get_mut(place) {
            Some(slot) => slot.others.push(first),
            None => slots.push(Slot {
                first,
                others: Vec::new(),
                stored: None,
                changed: None,
                row_address: None,
                alias: None,
            }),
        }
    }
    slots
}

impl<'a> Slot<'a> {
    fn record(&self) -> &'a Record {
        self.first.1
    }

    fn apply_all(&mut self, were_stored: &mut [bool]) {
        for (place, record) in [self.first].into_iter().chain(std::mem::take(&mut self.others)) {
            were_stored[place] = self.apply(record);
        }
    }

    /// Returns whether the row held exactly this record already.
    fn apply(&mut self, record: &'a Record) -> bool {
        let current = self.changed.as_ref().or(self.stored.as_ref()).filter(|version| !version.deleted);
        let as_sent = |security: Option<Cow<'a, str>>| Version {
            body: Cow::Borrowed(&record.body),
            deleted: false,
            security,
            columns: Some(Cow::Borrowed(&record.columns)),
        };
        let own_security = record.security.as_deref().map(Cow::Borrowed);
        let was_stored = record.action != Action::Delete && current.is_some_and(|current| current.body == record.body);
        self.changed = Some(match (record.action, current) {
            (Action::Delete, None) => return false,
            (Action::Delete, Some(current)) => Version {
                body: Cow::Owned(key::remains(
                    &record.feed,
                    record.keyed_by,
                    &current.body,
                    current.security.as_deref(),
                )),
                deleted: true,
                security: current.security.clone(),
                columns: Some(Cow::Owned(Columns::of(&Fields::of(&current.body)))),
            },
            (Action::Merge, Some(current)) if !was_stored => {
                let security = own_security.or_else(|| current.security.clone());
                match merge(&current.body, &record.body, &record.feed.lists) {
                    merged if merged == record.body => as_sent(security),
                    merged => Version { body: Cow::Owned(merged), deleted: false, security, columns: None },
                }
            }
            _ => as_sent(own_security),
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
        self.alias.is_none() && self.record().feed.name == SECURITIES
    }
}

/// Postgres updates a row by deleting and inserting it, and COPY is by far its fastest way to insert.
async fn replace_rows(db: &mut PgConnection, mut slots: Vec<Slot<'_>>) -> sqlx::Result<()> {
    slots.retain(Slot::differs);
    if slots.is_empty() {
        return Ok(());
    }
    let (now, mut last_alias): (DateTime<Utc>, i64) = sqlx::query_as(include_str!("sql/make_room.sql"))
        .bind(slots.iter().filter_map(|slot| slot.row_address.as_deref()).collect::<Vec<_>>())
        .bind(slots.iter().filter(|slot| slot.needs_alias()).count() as i64)
        .fetch_one(&mut *db)
        .await?;
    let mut copy = db.copy_in_raw(COPY).await?;
    let mut rows = Rows::new();
    for slot in slots {
        last_alias += i64::from(slot.needs_alias());
        let alias = slot.alias.or(slot.needs_alias().then_some(last_alias));
        let (record, Some(version)) = (slot.record(), slot.changed) else { continue };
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
        rows.bytes(version.security.as_deref());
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
