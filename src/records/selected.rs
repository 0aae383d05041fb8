//! Turns the rows that a [query](super::query) returns into the records and deletions to send.

use std::borrow::Cow;
use std::sync::Arc;

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::feed::Reference;
use super::{Feed, KeyedBy, SecurityOptions, Selection, ids, key};
use crate::formats::export::Exported;

// The columns of a selected row.
const KEY: usize = 0;
const BODY: usize = 1;
const KIND: usize = 2;
const SECURITY: usize = 3;
const ALIAS: usize = 4;
const ENTITY: usize = 5;
const UNCHECKED: usize = 6;
const WANTED: usize = 7;
const DELETED: usize = 8;
const GONE: usize = 9;

/// A record to send, or the deletion of one.
pub struct SelectedRecord {
    feed: Arc<Feed>,
    row: Arc<PgRow>,
    /// The body, if it is not sent as it is stored.
    rewritten: Option<String>,
    pub is_deletion: bool,
}

/// Counts what a snapshot has returned.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReadCounts {
    pub records: u64,
    /// The limit has cut the result short.
    pub is_cut: bool,
    /// How many records the filters left out of batches or transactions that are otherwise in the result.
    pub withheld: u64,
}

/// Decides what to send for the rows under each key, so that loading the result makes another store equal to this one.
pub(super) struct RowGrouper<'a> {
    feed: &'a Arc<Feed>,
    security_options: Option<&'a SecurityOptions>,
    current: Option<Group>,
    pub chunk: Vec<SelectedRecord>,
    pub bytes: usize,
}

struct Group {
    key: String,
    has_records: bool,
    withheld: u64,
    /// This row is sent as the deletion of the whole group, unless the group has a record to send, which replaces the
    /// group anyway.
    deletion: Option<Arc<PgRow>>,
    /// Equal records without an id cannot be told apart. So all that the consumer may have are deleted, and these are
    /// then sent again.
    added_again: Vec<Arc<PgRow>>,
}

impl<'a> RowGrouper<'a> {
    pub fn of(Selection { feed, filters, .. }: &'a Selection) -> Self {
        Self { feed, security_options: filters.security_options.as_ref(), current: None, chunk: Vec::new(), bytes: 0 }
    }

    pub fn continues_with(&self, row: &PgRow) -> bool {
        self.current.as_ref().is_some_and(|group| group.key == row.get::<&str, _>(KEY))
    }

    pub fn add(&mut self, row: PgRow, counts: &mut ReadCounts) -> sqlx::Result<()> {
        let (wanted, gone): (bool, bool) = (row.try_get(WANTED)?, row.try_get(GONE)?);
        let row = Arc::new(row);
        if self.feed.has_one_row_for_a_key() {
            self.push(row, !wanted, counts);
            return Ok(());
        }
        let key: &str = row.try_get(KEY)?;
        let keyed_by = self.feed.keyed_by_for(key);
        let group = self.current.get_or_insert_with(|| Group {
            key: key.to_owned(),
            has_records: false,
            withheld: 0,
            deletion: None,
            added_again: Vec::new(),
        });
        group.has_records |= wanted;
        group.withheld += u64::from(!wanted && !row.try_get(DELETED)?);
        match keyed_by {
            KeyedBy::Content if gone => {
                group.added_again.extend(wanted.then(|| row.clone()));
                self.push(row, true, counts);
            }
            _ if wanted => self.push(row, false, counts),
            _ if gone => group.deletion = Some(row),
            _ => {}
        }
        Ok(())
    }

    pub fn close(&mut self, counts: &mut ReadCounts) {
        match self.current.take() {
            Some(Group { has_records: true, withheld, added_again, .. }) => {
                counts.withheld += withheld;
                added_again.into_iter().for_each(|row| self.push(row, false, counts));
            }
            Some(Group { deletion: Some(row), .. }) => self.push(row, true, counts),
            _ => {}
        }
    }

    fn push(&mut self, row: Arc<PgRow>, is_deletion: bool, counts: &mut ReadCounts) {
        counts.records += 1;
        self.bytes += 200 + row.get_unchecked::<&[u8], _>(BODY).len();
        let rewritten =
            self.security_options.and_then(|options| options.rewrite(row.get(BODY), row.get::<Option<i64>, _>(ALIAS)?));
        self.chunk.push(SelectedRecord { feed: self.feed.clone(), row, rewritten, is_deletion });
    }
}

impl SelectedRecord {
    pub(super) fn key(&self) -> &str {
        self.row.get(KEY)
    }

    pub fn exported(&self) -> Exported<'_> {
        let (feed, key, row) = (&*self.feed, self.key(), &*self.row);
        let body = self.rewritten.as_deref().unwrap_or_else(|| row.get(BODY));
        let (security, entity): (Option<&str>, Option<&str>) = (row.get(SECURITY), row.get(ENTITY));
        let text = if self.is_deletion {
            key::body_with_only_key(feed, key, body, security, entity).into()
        } else {
            body.into()
        };
        let plain = exported(feed, key, text, row.get(ALIAS));
        let needs_hints = !self.is_deletion || feed.keyed_by_for(key) == KeyedBy::Content;
        Exported {
            transaction_kind: row.get::<Option<&str>, _>(KIND).unwrap_or(plain.transaction_kind),
            is_deletion: self.is_deletion,
            security_key: security.filter(|security| needs_hints && !gives_primary_id(body, security)),
            entity_key: entity
                .filter(|entity| needs_hints && feed.refers_to(Reference::Entity) && !gives_entity_id(body, entity)),
            is_unchecked: row.get(UNCHECKED),
            ..plain
        }
    }
}

/// Returns a live record for export, without the hints that a load would need.
pub(super) fn exported<'a>(feed: &'a Feed, key: &'a str, body: Cow<'a, str>, alias: Option<i64>) -> Exported<'a> {
    let keyed_by = feed.keyed_by_for(key);
    Exported {
        transaction_kind: &feed.transaction,
        key,
        batch_key: (keyed_by == KeyedBy::Batch).then_some(key),
        transaction_id: (keyed_by == KeyedBy::Transaction).then(|| key::parts(key).swap_remove(0)),
        security_alias: alias,
        body,
        lists: &feed.lists,
        ..Exported::default()
    }
}

/// Whether a load of the record is sure to find this security without a hint. A search in the text is enough, since a
/// needless hint does no harm.
fn gives_primary_id(body: &str, security: &str) -> bool {
    let (id, kind) = ids::split(security);
    first_text(body, "<primaryAssetId>") == Some(id)
        && first_text(body, "<primaryAssetType>") == Some(kind)
        && !body.contains("<battingOrder")
}

fn gives_entity_id(body: &str, entity: &str) -> bool {
    first_text(body, "<entityId>") == Some(entity) && !body.contains("<xrefAccountId")
}

fn first_text<'a>(body: &'a str, start_tag: &str) -> Option<&'a str> {
    body.split_once(start_tag)?.1.split('<').next()
}
