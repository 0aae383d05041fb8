//! What the tasks are doing and have done, as operators ask for it. Answers come from indexes and a [tally].

mod display;
mod overview;
mod query;
mod search;
pub mod tally;
mod task_view;
mod timeline;

pub use StatusFilter as Wanted; // SHIM: Wanted -> StatusFilter
pub use display::{ago, indented, span};
pub use overview::{Bucket, Period, SinkState, StreamState, buckets, sinks, streams};
pub use query::{Query, Search, StatusFilter};
pub use search::Page;
pub use task_view::{Summary, TaskView};
pub use timeline::Timeline;

/// Makes the rows of `tasks` that a query finds into [`TaskView`]s, the latest first.
macro_rules! entries {
    ($($found:tt)+) => {
        concat!("WITH found AS (", $($found)+, ") ", include_str!("../../queue/history/sql/details.sql"))
    };
}
use entries;
