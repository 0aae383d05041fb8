//! The record store: what a record is keyed by, what it refers to, and how it is written and read.
//!
//! Every write of a record must run in the [lane](crate::queue). Being the only writer, a load can read the stored
//! records, decide in memory, and write the result in bulk.

mod columns;
mod copy;
mod cut;
mod feed;
mod filter;
mod key;
pub mod marks;
mod merge;
mod positions;
pub mod prune;
mod record;
mod resolve;
mod select;
mod selected;
mod snapshot;
mod spoke;
mod write;

pub use cut::{BatchCut, cut_batches};
pub use feed::{Feed, Feeds, KeyedBy};
pub use filter::Filters;
pub use merge::merge;
pub use positions::Positions;
pub use record::{Action, Record};
pub use resolve::Resolver;
pub use select::Selection;
pub use selected::{Selected, Tally};
pub use snapshot::{Snapshot, stored_feeds};
pub use spoke::ForSpoke;
pub use write::Writer;
