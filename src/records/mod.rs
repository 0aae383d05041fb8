//! The record store: what a record is keyed by, what it refers to, and how it is written, remembered and read.
//!
//! ```text
//! object ── Record ── resolve ── apply ── write ─┬─ records ──── select ── extract
//!           checked    entity,    which    one   ├─ versions ─── history, as of, undo
//!           and keyed  security   rows     path  └─ journal ──── what a retry or an undo must leave
//! ```
//!
//! The store is what applying the accepted records one at a time, in the order of their loads, would give. Every write
//! must run in the [lane](crate::queue), which makes it the only writer of its feeds and of those that they refer to. So
//! a load can read the stored records, decide in memory, and write the result in bulk.

mod apply;
mod chunks;
mod feed;
mod fields;
mod filters;
mod ids;
pub mod journal;
mod key;
pub mod marks;
mod members;
mod merge;
mod nil;
pub mod prune;
mod query;
mod record;
pub mod rekey;
mod remote_marks;
mod resolve;
mod row;
mod rules;
mod run;
mod selected;
mod selection;
mod snapshot;
mod types;
pub mod versions;
mod write;

pub use apply::{Applier, Entry, Step, Tally as LoadTally};
pub use chunks::chunk_size;
pub use feed::{Feed, Feeds, KeyedBy};
pub use filters::{FILTERS, Filter, Filters, SecurityOptions, Syntax, time_span};
pub use key::quick_hash;
pub use merge::merge;
pub use record::{Action, Record};
pub use remote_marks::Positions;
pub use run::{Failure, Place, Run};
pub use selected::{Selected, Tally};
pub use selection::Selection;
pub use snapshot::{Snapshot, stored_feeds};
pub use write::Writer;

pub use SecurityOptions as ForSpoke; // SHIM: ForSpoke -> SecurityOptions
