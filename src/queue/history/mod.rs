//! Reads many tasks at once, for operators and for feeds of finished tasks, and prunes old ones.
//!
//! These functions take a pool and not the [`super::Queue`], so that slow reads use no connection of the workers.

mod cursor;
mod details;
mod finished;
mod prune;
mod search;
mod streams;
mod tally;
mod trouble;

pub use cursor::FinishedRange;
pub use details::{Event, Family, TaskDetails};
pub use finished::{FinishedJob, Position, SettledClock, finished_after, finished_in_lane, settled_time};
pub use prune::{PruneStage, unowned_payload_files};
pub use search::{Search, StateFilter};
pub use streams::{StreamState, streams};
pub use tally::{Bucket, Tally, buckets, prune_tally};
pub use trouble::{PausedStream, TroubledTask, ended_badly, keep_failing, live_states, paused_streams, troubled_tasks};
