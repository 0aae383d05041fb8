//! Rows in the binary format of Postgres's COPY, for which sqlx has no encoder.

use bytes::BufMut;
use chrono::{DateTime, Datelike, NaiveDate, Utc};

const TEXT_OID: i32 = 25;
// Postgres counts from 2000-01-01.
const EPOCH_MICROSECONDS: i64 = 946_684_800_000_000;
const EPOCH_DAYS_FROM_CE: i32 = 730_120;

pub(super) struct Rows {
    pub buffer: Vec<u8>,
}

impl Rows {
    pub fn new() -> Self {
        Self { buffer: b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0".to_vec() }
    }

    pub fn begin(&mut self, columns: i16) {
        self.buffer.put_i16(columns);
    }

    pub fn bytes(&mut self, value: Option<impl AsRef<[u8]>>) {
        let Some(value) = value else { return self.buffer.put_i32(-1) };
        self.buffer.put_i32(value.as_ref().len() as i32);
        self.buffer.put_slice(value.as_ref());
    }

    pub fn timestamp(&mut self, moment: DateTime<Utc>) {
        self.bytes(Some((moment.timestamp_micros() - EPOCH_MICROSECONDS).to_be_bytes()));
    }

    pub fn date(&mut self, date: Option<NaiveDate>) {
        self.bytes(date.map(|date| (date.num_days_from_ce() - EPOCH_DAYS_FROM_CE).to_be_bytes()));
    }

    /// An empty array is NULL.
    pub fn text_array<'a>(&mut self, items: impl Iterator<Item = &'a String> + Clone) {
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

    pub fn finish(mut self) -> Vec<u8> {
        self.buffer.put_i16(-1);
        self.buffer
    }
}
