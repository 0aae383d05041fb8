//! The real binary on its private Postgres, and the messages that tests send it.

mod answer;
mod cluster;
mod messages;
pub mod partners;
mod profiles;
mod server;
pub mod trees;

use std::time::{Duration, Instant};

pub use answer::Answer;
pub use messages::*;
pub use profiles::*;
pub use server::{ADMIN, Gateway, Home, Session};

/// Polls until `check` gives something.
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(found) = check() {
            return found;
        }
        assert!(Instant::now() < deadline, "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}

impl partners::Partner {
    /// Waits until a mail server or a chat hook has received at least `count` messages.
    #[track_caller]
    pub fn await_received(&self, count: usize) -> Vec<serde_json::Value> {
        eventually(&format!("{count} messages"), || Some(self.received()).filter(|all| all.len() >= count))
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "expected {part:?} in:\n{text:.3000}");
}
