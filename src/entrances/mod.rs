//! The ways in: listeners, watched folders, partners' servers and the clock. They hold no business rule, and call the gateway.

pub(crate) mod collect;
pub(crate) mod http;
pub(crate) mod inbox;
pub mod schedules;
