//! What the tasks are doing and have done, as operators ask for it. Answers come from indexes and a [tally].

mod entry;
mod overview;
mod query;
mod search;
pub mod tally;
mod timeline;
mod words;

pub use entry::{Entry, Summary};
pub use overview::{Bucket, Period, SinkState, StreamState, buckets, sinks, streams};
pub use query::{Query, Search, Wanted};
pub use search::Page;
pub use timeline::Timeline;
pub use words::{ago, indented, span};

/// Makes the rows of `tasks` that a query finds into [`Entry`]s, the latest first.
macro_rules! entries {
    ($($found:tt)+) => {
        concat!("WITH found AS (", $($found)+, ") ", include_str!("sql/entries.sql"))
    };
}
use entries;
