//! Remembers the files of the last listing, so that a poll asks the database only about those that are new or changed.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use super::ledger::Entry;
use crate::delivery::transport::Stamp;

#[derive(Default)]
pub(super) struct Watchlist(HashMap<String, Watched>);

pub(super) struct Watched {
    pub stamp: Stamp,
    /// When a listing first showed this stamp. The server's clock cannot tell, and some senders backdate their files.
    pub unchanged_since: Instant,
    pub state: State,
}

#[derive(Clone, PartialEq, Eq)]
pub(super) enum State {
    New {
        /// The file's content has shown that it must stay unchanged for this long.
        needs_rest: Duration,
        /// The last download did not give the file that was listed.
        was_missed: bool,
    },
    /// The file's task is committed, and this version of it is still to be deleted or moved.
    ToClear(String),
    Done,
}

impl State {
    pub const NEW: Self = Self::New { needs_rest: Duration::ZERO, was_missed: false };

    /// The state of a file that has just appeared or changed. A stream that `clears` files looks at a collected one
    /// again, because a crash may have kept it from being deleted or moved.
    pub fn of(stamp: Stamp, entry: Option<&Entry>, cutoff: DateTime<Utc>, clears: bool) -> Self {
        let is_done = entry.and_then(|entry| Some((entry.tasks, entry.stamp()?))).is_some_and(|noted| match noted {
            // The time alone may shift: FTP servers drop the hour of a file after six months.
            (0, noted) => noted.size == stamp.size && stamp.modified < cutoff,
            (_, noted) => noted == stamp && !clears,
        });
        if is_done { Self::Done } else { Self::NEW }
    }
}

impl Watchlist {
    /// Forgets the files that have gone or changed. Returns those of `listed` that are not on the list.
    pub fn compare(&mut self, listed: Vec<(String, Stamp)>) -> Vec<(String, Stamp)> {
        let mut earlier = std::mem::replace(&mut self.0, HashMap::with_capacity(listed.len()));
        let mut unknown = Vec::new();
        for (name, stamp) in listed {
            match earlier.remove(&name).filter(|watched| watched.stamp == stamp) {
                Some(watched) => _ = self.0.insert(name, watched),
                None => unknown.push((name, stamp)),
            }
        }
        unknown
    }

    pub fn add(&mut self, name: String, watched: Watched) {
        self.0.insert(name, watched);
    }

    /// The files that need work, oldest first.
    pub fn open_files(&mut self) -> Vec<(&str, &mut Watched)> {
        let open = self.0.iter_mut().filter(|(_, watched)| watched.state != State::Done);
        let mut open: Vec<_> = open.map(|(name, watched)| (name.as_str(), watched)).collect();
        open.sort_by_key(|(name, watched)| (watched.stamp.modified, *name));
        open
    }
}
