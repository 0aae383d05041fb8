//! Shows operators what tasks are doing and have done. The queue supplies the rows, and this module gives them meaning.

mod display;
mod overview;
mod search;
pub(crate) mod tally;
mod task_view;
mod timeline;

pub(crate) use display::{ago, indented, span};
pub(crate) use overview::{CollectorState, Period, SinkState, buckets, collectors, sinks, streams};
pub(crate) use search::{Page, StatusFilter};
pub use search::{Query, Search};
pub(crate) use task_view::{Summary, SummaryState, TaskView};
pub(crate) use timeline::Timeline;

pub(crate) use crate::queue::history::{Bucket, StreamState};
