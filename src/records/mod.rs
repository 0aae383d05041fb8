//! The record store: what a record is keyed by, what it refers to, and how it is written, remembered and read.
//!
//! ```text
//! object ── Record ── resolve ── apply ── write ─┬─ records ──── query ─── extract
//!           checked    entity,    which    one   ├─ versions ─── history, as of, undo
//!           and keyed  security   rows     path  └─ journal ──── what a retry or an undo must skip
//! ```
//!
//! The store always holds what applying the accepted records one at a time, in the order of their loads, would give.
//! Every write must run in the [lane](crate::queue), which makes it the only writer of its feeds and of the feeds that
//! they refer to. So a load can read the stored records, decide in memory, and write the result in bulk.
//!
//! Connections keep the plan that Postgres made when a statement first ran, perhaps on empty tables. So many statements
//! here have a *fence*: `OFFSET 0` or `LIMIT 1` in a subquery, which makes Postgres plan that subquery by itself. A
//! comment says what each fence prevents, and `tests/gateway/plans.rs` checks the plans.

mod apply;
mod chunks;
mod feed;
mod fields;
mod filters;
mod ids;
pub(crate) mod journal;
mod key;
pub(crate) mod marks;
mod members;
mod merge;
mod nil;
pub(crate) mod prune;
mod query;
mod record;
pub(crate) mod rekey;
mod remote_marks;
mod resolve;
mod row;
mod rules;
mod run;
mod selected;
mod selection;
mod snapshot;
mod types;
pub(crate) mod versions;
mod write;

pub(crate) use apply::{Applier, InputRecord, LoadCounts, LoadStep};
pub(crate) use chunks::chunk_size;
pub use feed::{Feed, Feeds, KeyedBy};
pub use filters::{FILTERS, Filters};
pub(crate) use filters::{Filter, SecurityOptions, Syntax, time_span};
pub(crate) use key::quick_hash;
pub use merge::merge;
pub use record::{Action, Record};
pub(crate) use remote_marks::RemoteMarks;
pub(crate) use run::{FailedRecord, InputPlace, Run};
pub(crate) use selected::{ReadCounts, SelectedRecord};
pub(crate) use selection::Selection;
pub(crate) use snapshot::{Snapshot, stored_feeds};
pub(crate) use write::Writer;
