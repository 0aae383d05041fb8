//! What operators see of past tasks, what needs their attention, and how long tasks are kept.

pub(crate) mod attention;
pub mod history;
pub(crate) mod retention;
