//! What each kind of task does. `job.rs` has the list of the kinds.
//!
//! A workflow has one folder, or one file if it is small. That holds the checks of its parameters, the job that it
//! stores with the task, the run of that job, and how the job is shown to operators.

// The workflows.
pub(crate) mod alert;
mod configure;
pub(crate) mod distribute;
pub(crate) mod expectation;
pub(crate) mod extract;
pub mod i2i;
pub(crate) mod load;
pub(crate) mod notify;
mod place;
pub(crate) mod scheduled;
pub(crate) mod site;
pub(crate) mod undo;

// What the workflows share.
pub mod collecting;
mod context;
mod delivery;
mod hooks;
pub(crate) mod input;
mod job;
mod lane;
pub mod mappings;
pub(crate) mod request;
mod status;
pub mod streams;
mod unreadable_endpoints;

pub(crate) use configure::REST_CALL;
pub(crate) use context::{Context, Definitions};
pub(crate) use delivery::Receipt;
pub(crate) use hooks::{default_parameters, job_for_reply};
pub(crate) use job::{Job, WORKFLOWS};
pub(crate) use status::status_response;
