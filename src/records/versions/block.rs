//! The content of a block. It is stored in Borsh's encoding, so a type here may gain variants, but no field may change.

use std::borrow::Cow;
use std::io;

use borsh::{BorshDeserialize, BorshSerialize};
use chrono::{DateTime, Utc};
use sqlx::PgConnection;

use super::packing;
use crate::records::Run;
use crate::records::row::{Row, Stamp, Version, moment};
use crate::records::write::Edit;

/// Blocks are kept small, because the history of one record reads a whole block for each version.
const MAX_ENTRIES: usize = 500;

/// Describes one new version of a row, and holds what it replaced.
#[derive(BorshSerialize, BorshDeserialize)]
pub(in crate::records) struct BlockEntry<'a> {
    pub key: Cow<'a, str>,
    pub seq: i32,
    /// The [`Version::restores`] of the new version.
    pub restores: Option<Stamp>,
    /// There are several only if a new key has merged several records into one.
    pub replaced: Vec<Replaced<'a>>,
}

#[derive(BorshSerialize, BorshDeserialize)]
pub(in crate::records) enum Replaced<'a> {
    Nothing,
    Version(Version<'a>),
    Moved(Cow<'a, Moved>),
    /// This row was sent but not applied, because it was older than the stored row.
    Older(Cow<'a, Row>),
}

/// A record with the address that it had before its feed's key changed.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(in crate::records) struct Moved {
    pub feed: String,
    pub key: String,
    pub seq: i32,
    pub version: Version<'static>,
}

impl<'a> Replaced<'a> {
    pub fn version(&self) -> Option<&Version<'a>> {
        match self {
            Self::Version(version) => Some(version),
            Self::Moved(moved) => Some(&moved.version),
            Self::Nothing | Self::Older(_) => None,
        }
    }
}

impl<'a> BlockEntry<'a> {
    pub fn replaced_versions(&self) -> impl Iterator<Item = &Version<'a>> {
        self.replaced.iter().filter_map(Replaced::version)
    }

    pub fn older(&self) -> Option<&Row> {
        if let [Replaced::Older(row)] = &self.replaced[..] { Some(row) } else { None }
    }
}

pub(super) fn entries(body: &[u8]) -> io::Result<Vec<BlockEntry<'static>>> {
    let (bytes, mut entries) = (packing::unpack(body)?, Vec::new());
    let mut rest = bytes.as_slice();
    while !rest.is_empty() {
        entries.push(BlockEntry::deserialize(&mut rest)?);
    }
    Ok(entries)
}

/// Reads the entries of a block. A block that has been pruned has none.
pub(super) async fn read(db: &mut PgConnection, feed: &str, stamp: Stamp) -> sqlx::Result<Vec<BlockEntry<'static>>> {
    let query =
        sqlx::query_scalar("SELECT body FROM version_blocks WHERE feed = $1 AND changed_at = $2 AND body IS NOT NULL");
    let body: Option<Vec<u8>> = query.bind(feed).bind(moment(stamp)).fetch_optional(db).await?;
    Ok(body.map(|body| entries(&body)).transpose()?.unwrap_or_default())
}

pub(in crate::records) struct Block<'a> {
    pub run: &'a Run,
    pub feed: &'a str,
    pub changed_at: Stamp,
    pub oldest_replaced: Option<Stamp>,
    /// How many new versions have this block's stamp.
    pub versions: i32,
    pub body: Vec<u8>,
    entries: usize,
}

/// The blocks of one round of edits.
pub(in crate::records) struct Blocks<'a> {
    stamps: std::ops::RangeInclusive<Stamp>,
    /// The blocks of the current task, at most one for each feed. Their bodies are not compressed yet.
    open: Vec<Block<'a>>,
    packed: Vec<Block<'a>>,
}

impl<'a> Blocks<'a> {
    pub async fn reserve(db: &mut PgConnection, edits: &[Edit<'_>]) -> sqlx::Result<Self> {
        let groups = edits.chunk_by(|a, b| a.run.task_id == b.run.task_id && a.feed.name == b.feed.name).count();
        // Each group of edits by one task in one feed may begin a block for its changes, and another for its older
        // data.
        let count = (2 * groups + edits.len() / MAX_ENTRIES) as i64;
        let first: DateTime<Utc> = sqlx::query_scalar("SELECT reserve_stamps($1)").bind(count).fetch_one(db).await?;
        Ok(Self {
            stamps: first.timestamp_micros()..=first.timestamp_micros() + count - 1,
            open: Vec::new(),
            packed: Vec::new(),
        })
    }

    pub fn first_stamp(&self) -> Stamp {
        *self.stamps.start()
    }

    pub fn stored_at(&self) -> Stamp {
        *self.stamps.end()
    }

    /// Returns the stamp of the new version of the edit's row.
    pub fn add(
        &mut self,
        run: &'a Run,
        edit: &Edit<'a>,
        restores: Option<Stamp>,
        replaced: Vec<Replaced<'_>>,
    ) -> io::Result<Stamp> {
        self.pack(|block| block.run.task_id != run.task_id || block.entries == MAX_ENTRIES)?;
        let feed = edit.feed.name.as_str();
        let index = self.open.iter().position(|block| block.feed == feed).unwrap_or_else(|| {
            let changed_at = self.first_stamp() + (self.open.len() + self.packed.len()) as i64;
            self.open.push(Block {
                run,
                feed,
                changed_at,
                oldest_replaced: None,
                versions: 0,
                body: Vec::new(),
                entries: 0,
            });
            self.open.len() - 1
        });
        let (block, entry) =
            (&mut self.open[index], BlockEntry { key: edit.key.into(), seq: edit.seq, restores, replaced });
        let live =
            entry.replaced_versions().filter(|version| version.live().is_some()).map(|version| version.changed_at);
        block.oldest_replaced = live.chain(block.oldest_replaced).min();
        block.versions += i32::from(entry.older().is_none());
        block.entries += 1;
        entry.serialize(&mut block.body).map(|()| block.changed_at)
    }

    pub fn finish(mut self) -> io::Result<Vec<Block<'a>>> {
        self.pack(|_| true).map(|()| self.packed)
    }

    fn pack(&mut self, is_done: impl Fn(&Block<'_>) -> bool) -> io::Result<()> {
        for block in self.open.extract_if(.., |block| is_done(block)) {
            self.packed.push(Block { body: packing::pack(&block.body)?, ..block });
        }
        Ok(())
    }
}
