//! What each change replaced, and who made it.
//!
//! A row for each old version would double the cost of a load that changes everything. So the old versions that one
//! task replaces in one feed are packed into blocks of a few hundred. Each block has a stamp of the record clock, which
//! is the `changed_at` of the versions that it made. So a record points to the block that holds its predecessor, and
//! that to the block before: the [history] of a record follows this chain, an [undo] reads the blocks of one task, and a
//! read [as of](as_of) a moment takes from the later blocks what they replaced.
//!
//! Data that was [older] than the stored record is in no chain, and has an index of its own.

pub(super) mod as_of;
mod block;
pub mod history;
pub(super) mod older;
pub(super) mod packing;
pub mod prune;
pub mod undo;

pub use as_of::earliest_moment;
pub(super) use block::{Blocks, Moved, Replaced};
