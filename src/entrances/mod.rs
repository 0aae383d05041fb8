//! The ways in: listeners, watched folders and the clock. They hold no business rule, and call the gateway.

pub(crate) mod http;
pub(crate) mod inbox;
pub mod schedules;
