//! The tests that need no server. `scripts/test quick` runs them.

mod calendars;
mod filters;
mod layers;
#[expect(dead_code, reason = "the tests of the gateway send more kinds of message")]
#[path = "../gateway/support/messages.rs"]
mod messages;
mod properties;
mod router_replies;
mod tables;
#[path = "../gateway/support/trees.rs"]
mod trees;
