//! One row of the table `records`, at one time.
//!
//! The blocks of [versions](super::versions) hold these types in Borsh's encoding, so their fields must never change.

use std::borrow::Cow;
use std::io;

use borsh::{BorshDeserialize, BorshSerialize};
use chrono::{DateTime, Datelike, NaiveDate, Utc};
use sqlx::Row as _;
use sqlx::postgres::PgRow;

use super::feed::{ENTITIES, SECURITIES};
use super::fields::Fields;
use super::ids::{self, SecurityIds};
use super::{Feed, KeyedBy, key};
use crate::formats::eagleml::value;

/// A reading of the record clock, in microseconds since 1970. The clock never repeats and never goes back.
pub(super) type Stamp = i64;

pub(super) fn moment(stamp: Stamp) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(stamp).unwrap_or_default()
}

/// The columns that [`Version::read`] needs.
macro_rules! version_columns {
    () => {
        "entity_id, effective_date, source_name, security, row_id, body, deleted, is_unchecked, place, source_dates, \
         kind, changed_at, restores, security_alias"
    };
}
pub(super) use version_columns;

/// The values that records are filtered by, and that tell the rows of a batch apart.
#[derive(Clone, Debug, Default, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Columns {
    /// The resolved entity.
    pub entity_id: Option<String>,
    #[borsh(serialize_with = "write_date", deserialize_with = "read_date")]
    pub effective_date: Option<NaiveDate>,
    pub source_name: Option<String>,
    /// The key of the resolved security.
    pub security: Option<String>,
    /// For a row of a batch: the values of the key's other fields and of `row_key`, joined like the parts of a key.
    pub row_id: Option<String>,
}

#[derive(Clone, Debug, Default, BorshSerialize, BorshDeserialize)]
pub(super) struct Row {
    pub columns: Columns,
    /// The record as canonical XML. A deleted record keeps only what identifies it.
    pub body: String,
    pub deleted: bool,
    /// The current rules would refuse the record, or store it differently. So an extract marks it to be loaded without
    /// checks.
    pub is_unchecked: bool,
    /// The row's place in its batch, if that differs from `seq`. A row keeps its `seq` from one batch to the next.
    pub place: Option<i32>,
    /// The latest date that each source has sent, as JSON. It is `None` if the columns imply it.
    pub source_dates: Option<String>,
    /// The kind of transaction that the record came in, if it has no feed definition.
    pub kind: Option<String>,
    /// The ids of a security, or the cross-references of an entity. They are read from the body, and not from the table.
    #[borsh(skip)]
    pub identifiers: Vec<String>,
}

#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(super) struct Version<'a> {
    pub row: Cow<'a, Row>,
    /// The stamp also identifies the block that says who made this version, and what it replaced.
    pub changed_at: Stamp,
    /// For a version that an undo made: the [origin](Self::origin) of the version that was restored, or 0 if there was
    /// none.
    pub restores: Option<Stamp>,
    pub alias: Option<i64>,
}

impl Columns {
    /// Reads the columns from a record's fields. The security is not set yet, and the entity is as the record names it.
    pub fn of(feed: &Feed, fields: &Fields<'_>) -> Self {
        Self {
            entity_id: fields.value("entityId").map(Cow::into_owned),
            effective_date: fields.value("effectiveDate").and_then(|text| value::date(&text)),
            source_name: fields.value("sourceName").map(Cow::into_owned),
            security: None,
            row_id: if feed.keyed_by == KeyedBy::Batch { row_id(feed, fields) } else { None },
        }
    }

    /// Reads the first five columns of a result row.
    pub fn read(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            entity_id: row.try_get(0)?,
            effective_date: row.try_get(1)?,
            source_name: row.try_get(2)?,
            security: row.try_get(3)?,
            row_id: row.try_get(4)?,
        })
    }

    /// Hashes the security, and those of the entity, day and source that are part of the feed's key.
    pub fn holding_hash(&self, feed: &Feed) -> u64 {
        self.hash_with(feed, self.security.as_deref().unwrap_or("?"), "")
    }

    /// Hashes all that identifies a row, whichever batch it is in.
    pub fn identity_hash(&self, feed: &Feed) -> u64 {
        self.hash_with(feed, self.security.as_deref().unwrap_or("?"), self.row_id.as_deref().unwrap_or("^"))
    }

    fn hash_with(&self, feed: &Feed, security: &str, row_id: &str) -> u64 {
        let date = self.effective_date.map(|date| date.num_days_from_ce().to_string());
        let [entity, date, source] =
            [("entityId", &self.entity_id), ("effectiveDate", &date), ("sourceName", &self.source_name)].map(
                |(name, value)| value.as_deref().filter(|_| feed.key_fields().any(|each| each == name)).unwrap_or(""),
            );
        key::hash(&[&feed.name, entity, date, source, security, row_id])
    }
}

fn row_id(feed: &Feed, fields: &Fields<'_>) -> Option<String> {
    let is_column = |name: &str| matches!(name, "entityId" | "effectiveDate" | "sourceName");
    let parts = feed.key.iter().filter(|field| !is_column(&field.name)).chain(&feed.row_key).map(|field| {
        let value = fields.key_value(field).unwrap_or_default();
        // Senders write a side as L, LONG or Long.
        let side = value.get(..1).filter(|_| field.name == "longShortIndicator").map(str::to_ascii_uppercase);
        side.unwrap_or_else(|| key::escaped(&value))
    });
    let parts: Vec<String> = parts.collect();
    parts.iter().any(|part| !part.is_empty()).then(|| parts.join("^"))
}

/// Whether a row has every part that `wanted` gives.
pub(super) fn has_row_id(row_id: Option<&str>, wanted: Option<&str>) -> bool {
    let Some(wanted) = wanted else { return true };
    let own = key::parts(row_id.unwrap_or_default());
    key::parts(wanted).iter().enumerate().all(|(index, part)| part.is_empty() || own.get(index) == Some(part))
}

pub(super) fn identifiers(feed: &Feed, fields: &Fields<'_>) -> Vec<String> {
    match feed.name.as_str() {
        SECURITIES => SecurityIds::of(fields).into_vec(),
        ENTITIES => ids::entity_xrefs(fields),
        _ => Vec::new(),
    }
}

impl Row {
    pub fn has_content_of(&self, other: &Self) -> bool {
        let (own, others) = (&self.columns, &other.columns);
        self.body == other.body && own.security == others.security && own.entity_id == others.entity_id
    }

    /// Returns a copy with its `identifiers`, which a row from the table or from a block lacks.
    pub fn with_identifiers(&self, feed: &Feed) -> Self {
        let identifiers = if feed.is_referred_to() { identifiers(feed, &Fields::of(&self.body)) } else { Vec::new() };
        Self { identifiers, ..self.clone() }
    }

    /// Returns what is kept of a deleted record, for deltas to report. It keeps its ids, so that the records which
    /// refer to it can still be deleted by them.
    pub fn tombstone(&self, feed: &Feed, key: &str) -> Self {
        let Columns { security, entity_id, .. } = &self.columns;
        let body = key::body_with_only_key(feed, key, &self.body, security.as_deref(), entity_id.as_deref());
        Self { body, deleted: true, source_dates: None, ..self.with_identifiers(feed) }
    }
}

impl Version<'_> {
    /// Reads a result row that begins with [`version_columns`].
    pub fn read(row: &PgRow) -> sqlx::Result<Version<'static>> {
        let stamp = |moment: DateTime<Utc>| moment.timestamp_micros();
        Ok(Version {
            row: Cow::Owned(Row {
                columns: Columns::read(row)?,
                body: row.try_get(5)?,
                deleted: row.try_get(6)?,
                is_unchecked: row.try_get(7)?,
                place: row.try_get(8)?,
                source_dates: row.try_get(9)?,
                kind: row.try_get(10)?,
                identifiers: Vec::new(),
            }),
            changed_at: stamp(row.try_get(11)?),
            restores: row.try_get::<Option<_>, _>(12)?.map(stamp),
            alias: row.try_get(13)?,
        })
    }

    /// The stamp of the load that first made this version. A version that an undo restores keeps its origin.
    pub fn origin(&self) -> Stamp {
        self.restores.unwrap_or(self.changed_at)
    }

    pub fn live(&self) -> Option<&Row> {
        (!self.row.deleted).then_some(&*self.row)
    }
}

fn write_date(date: &Option<NaiveDate>, out: &mut impl io::Write) -> io::Result<()> {
    date.map(|date| date.num_days_from_ce()).serialize(out)
}

fn read_date(input: &mut impl io::Read) -> io::Result<Option<NaiveDate>> {
    Ok(Option::<i32>::deserialize_reader(input)?.and_then(NaiveDate::from_num_days_from_ce_opt))
}
