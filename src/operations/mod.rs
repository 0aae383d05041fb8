//! What operators see of past tasks, and how long it is kept.

pub mod history;
pub(crate) mod retention;
