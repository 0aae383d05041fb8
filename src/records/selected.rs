//! What the rows of a selection become: records, and news of deletions.

use std::borrow::Cow;
use std::sync::Arc;

use sqlx::Row;
use sqlx::postgres::PgRow;

use super::{Feed, ForSpoke, KeyedBy, Selection, key};
use crate::export::Exported;

// The columns of a selected row.
const KEY: usize = 0;
const BODY: usize = 1;
const KIND: usize = 2;
const SECURITY: usize = 3;
const ALIAS: usize = 4;
const WANTED: usize = 5;
const DELETED: usize = 6;
const GONE: usize = 7;

/// A record, or the news that it is gone.
pub struct Selected {
    feed: Arc<Feed>,
    row: PgRow,
    /// The body, if it is not sent as it is stored.
    rewritten: Option<String>,
    pub is_deletion: bool,
}

/// How much a snapshot has given out.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub records: u64,
    /// There was more than the limit let through.
    pub is_cut: bool,
    /// Records that the filters held back from a batch or transaction of which others were given out.
    pub withheld: u64,
}

/// Decides what the rows under each key become, so that loading the result makes another store equal to this one.
pub(super) struct Groups<'a> {
    feed: &'a Arc<Feed>,
    spoke: Option<&'a ForSpoke>,
    is_delta: bool,
    current: Option<Group>,
    pub chunk: Vec<Selected>,
    pub bytes: usize,
}

struct Group {
    key: String,
    has_records: bool,
    withheld: u64,
    /// Stands for the deletion of the whole group, unless a record of it follows and so replaces it.
    deletion: Option<PgRow>,
}

impl<'a> Groups<'a> {
    pub fn of(Selection { feed, filters, mark }: &'a Selection) -> Self {
        Self {
            feed,
            spoke: filters.spoke.as_ref(),
            is_delta: mark.is_some(),
            current: None,
            chunk: Vec::new(),
            bytes: 0,
        }
    }

    pub fn continues_with(&self, row: &PgRow) -> bool {
        self.current.as_ref().is_some_and(|group| group.key == row.get::<&str, _>(KEY))
    }

    pub fn add(&mut self, row: PgRow, tally: &mut Tally) -> sqlx::Result<()> {
        let (wanted, gone): (bool, bool) = (row.try_get(WANTED)?, row.try_get(GONE)?);
        if self.feed.keyed_by == KeyedBy::Fields {
            self.push(row, !wanted, tally);
            return Ok(());
        }
        let key: &str = row.try_get(KEY)?;
        let keyed_by = self.feed.keyed_by_for(key);
        let group = self.current.get_or_insert_with(|| Group {
            key: key.to_owned(),
            has_records: false,
            withheld: 0,
            deletion: None,
        });
        group.has_records |= wanted;
        group.withheld += u64::from(!wanted && !row.try_get(DELETED)?);
        match keyed_by {
            _ if wanted => self.push(row, false, tally),
            // A load numbers equal records as they come, so the deleted ones must keep their places.
            KeyedBy::Content if self.is_delta => self.push(row, true, tally),
            _ if gone => group.deletion = Some(row),
            _ => {}
        }
        Ok(())
    }

    pub fn close(&mut self, tally: &mut Tally) {
        match self.current.take() {
            Some(Group { has_records: true, withheld, .. }) => tally.withheld += withheld,
            Some(Group { deletion: Some(row), .. }) => self.push(row, true, tally),
            _ => {}
        }
    }

    fn push(&mut self, row: PgRow, is_deletion: bool, tally: &mut Tally) {
        tally.records += 1;
        self.bytes += 200 + row.get_unchecked::<&[u8], _>(BODY).len();
        let rewritten = self.spoke.and_then(|spoke| spoke.rewrite(row.get(BODY), row.get::<Option<i64>, _>(ALIAS)?));
        self.chunk.push(Selected { feed: self.feed.clone(), row, rewritten, is_deletion });
    }
}

impl Selected {
    pub(super) fn key(&self) -> &str {
        self.row.get(KEY)
    }

    pub fn exported(&self) -> Exported<'_> {
        let (feed, key, body) =
            (&*self.feed, self.key(), self.rewritten.as_deref().unwrap_or_else(|| self.row.get(BODY)));
        let keyed_by = feed.keyed_by_for(key);
        let remains = || key::remains(feed, keyed_by, body, self.row.get(SECURITY));
        Exported {
            transaction_kind: self.row.get::<Option<&str>, _>(KIND).unwrap_or(&feed.transaction),
            is_deletion: self.is_deletion,
            batch_key: (keyed_by == KeyedBy::Batch).then_some(key),
            transaction_id: (keyed_by == KeyedBy::Transaction).then(|| key::parts(key).concat()),
            security_alias: self.row.get(ALIAS),
            security_key: self
                .row
                .get::<Option<&str>, _>(SECURITY)
                .filter(|_| !self.is_deletion && !body.contains("<primaryAssetType>")),
            body: if self.is_deletion { Cow::Owned(remains()) } else { Cow::Borrowed(body) },
            lists: &feed.lists,
        }
    }
}
