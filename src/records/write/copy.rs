//! Writes rows of records by COPY, in its binary format, for which sqlx has no encoder.

use bytes::BufMut;
use chrono::{Datelike, NaiveDate};
use sqlx::PgConnection;

use crate::records::row::{Row, Stamp, Version};

const TEXT_OID: i32 = 25;
// Postgres counts from 2000-01-01.
const EPOCH_MICROSECONDS: i64 = 946_684_800_000_000;
const EPOCH_DAYS_FROM_CE: i32 = 730_120;

const COLUMNS: &str = "(changed_at, restores, security_alias, seq, place, effective_date, deleted, is_unchecked, feed, \
                       key, entity_id, source_name, security, row_id, source_dates, kind, identifiers, body)";

/// A feed, a key and a `seq`.
pub(in crate::records) type Address<'a> = (&'a str, &'a str, i32);

/// Inserts the rows into `table`, which is `records` or has the same columns.
pub(in crate::records) async fn copy_rows(
    db: &mut PgConnection,
    table: &'static str,
    versions: &[(Address<'_>, &Version<'_>)],
) -> sqlx::Result<()> {
    if versions.is_empty() {
        return Ok(());
    }
    let mut copy = db.copy_in_raw(&format!("COPY {table} {COLUMNS} FROM STDIN (FORMAT binary)")).await?;
    let mut rows = Rows::new();
    for (address, version) in versions {
        rows.add(*address, version);
        // Postgres starts on the first rows while the rest are encoded.
        if rows.buffer.len() >= 128 << 10 {
            copy.send(rows.buffer.as_slice()).await?;
            rows.buffer.clear();
        }
    }
    copy.send(rows.finish()).await?;
    copy.finish().await.map(drop)
}

struct Rows {
    buffer: Vec<u8>,
}

impl Rows {
    fn new() -> Self {
        Self { buffer: b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0".to_vec() }
    }

    fn add(&mut self, (feed, key, seq): Address<'_>, version: &Version<'_>) {
        let Row { columns, body, deleted, is_unchecked, place, source_dates, kind, identifiers } = &*version.row;
        self.buffer.put_i16(18);
        self.timestamp(Some(version.changed_at));
        self.timestamp(version.restores);
        self.bytes(version.alias.map(i64::to_be_bytes));
        self.bytes(Some(seq.to_be_bytes()));
        self.bytes(place.map(i32::to_be_bytes));
        self.date(columns.effective_date);
        [deleted, is_unchecked].into_iter().for_each(|flag| self.bytes(Some([u8::from(*flag)])));
        [feed, key].into_iter().for_each(|text| self.bytes(Some(text)));
        for text in [&columns.entity_id, &columns.source_name, &columns.security, &columns.row_id, source_dates, kind] {
            self.bytes(text.as_ref());
        }
        self.text_array(identifiers.iter().filter(|id| *id != key));
        self.bytes(Some(body));
    }

    fn bytes(&mut self, value: Option<impl AsRef<[u8]>>) {
        let Some(value) = value else { return self.buffer.put_i32(-1) };
        self.buffer.put_i32(value.as_ref().len() as i32);
        self.buffer.put_slice(value.as_ref());
    }

    fn timestamp(&mut self, stamp: Option<Stamp>) {
        self.bytes(stamp.map(|stamp| (stamp - EPOCH_MICROSECONDS).to_be_bytes()));
    }

    fn date(&mut self, date: Option<NaiveDate>) {
        self.bytes(date.map(|date| (date.num_days_from_ce() - EPOCH_DAYS_FROM_CE).to_be_bytes()));
    }

    /// An empty array is written as NULL.
    fn text_array<'a>(&mut self, items: impl Iterator<Item = &'a String> + Clone) {
        let (count, size) =
            items.clone().fold((0, 20), |(count, size), item| (count + 1, size + 4 + item.len() as i32));
        if count == 0 {
            return self.buffer.put_i32(-1);
        }
        let (dimensions, has_nulls, first_index) = (1, 0, 1);
        [size, dimensions, has_nulls, TEXT_OID, count, first_index]
            .into_iter()
            .for_each(|each| self.buffer.put_i32(each));
        items.for_each(|item| self.bytes(Some(item)));
    }

    fn finish(mut self) -> Vec<u8> {
        self.buffer.put_i16(-1);
        self.buffer
    }
}
