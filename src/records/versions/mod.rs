//! Keeps what each change replaced, and who made the change.
//!
//! A row for each old version would double the cost of a load that changes everything. So the old versions that one
//! task replaces in one feed are packed into blocks of a few hundred. Each block has a stamp of the record clock, and
//! the new versions have that stamp as their `changed_at`. So a record points to the block that holds its previous
//! version, which in turn points to an earlier block.
//!
//! The [history] of a record follows this chain. An [undo] reads the blocks of one task. A read [as of](as_of) a moment
//! takes the replaced versions from the blocks after that moment.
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
