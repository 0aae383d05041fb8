//! Finds the files in a folder that are ready to be taken.

use std::collections::{BinaryHeap, HashMap, VecDeque};
use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::claim::Claim;
use crate::platform::arrivals::{Arrivals, FileState, WriteWatcher, is_temporary};
use crate::platform::home::sync_folder;
use crate::platform::supervisor::catch_blocking_panic;

/// Up to this many files share one sync of the folder.
const MAX_BATCH: usize = 64;
/// Limits the memory for one folder. A folder with more files is listed again when these have been taken.
const MAX_REMEMBERED: usize = 20_000;

pub(super) struct Scanner {
    writers: Arc<WriteWatcher>,
    /// The files of the last listing that have not been looked at yet, oldest first.
    listed: VecDeque<(OsString, FileState)>,
    unfinished: HashMap<OsString, Unfinished>,
}

struct Unfinished {
    stamp: FileState,
    next_look_if_changed: Instant,
    next_look_if_unchanged: Instant,
}

impl Scanner {
    pub fn new(writers: WriteWatcher) -> Self {
        Self { writers: writers.into(), listed: VecDeque::new(), unfinished: HashMap::new() }
    }

    /// Returns the abandoned claims, followed by new claims of the files that are ready.
    pub fn claim_ready(&mut self, folder: &Path, arrivals: &Arrivals) -> io::Result<Vec<Claim>> {
        let mut claims = Claim::abandoned(folder)?.take(MAX_BATCH).collect::<Vec<_>>();
        if self.listed.is_empty() {
            self.list(folder)?;
        }
        // Only the events of this folder show that the writer of a table still has it open.
        let arrivals = Arrivals { writers: self.writers.clone(), ..arrivals.clone() };
        let left_behind = claims.len();
        while claims.len() < MAX_BATCH
            && let Some((name, stamp)) = self.listed.pop_front()
        {
            let started = Instant::now();
            // A file that cannot be read is claimed too, so that it goes to `failed/` with the reason.
            let wait = catch_blocking_panic(|| arrivals.wait_for_file(&folder.join(&name)).unwrap_or_default());
            match wait.unwrap_or_default() {
                None => claims.extend(Claim::take(folder, &name)?),
                Some(_) if self.unfinished.len() >= MAX_REMEMBERED => {}
                Some(wait) => {
                    // Each look reads all of the file, so a large one is looked at less often.
                    let next_look_if_changed = Instant::now() + started.elapsed() * 4;
                    let next_look_if_unchanged = Instant::now() + wait + Duration::from_millis(10);
                    self.unfinished.insert(name, Unfinished { stamp, next_look_if_changed, next_look_if_unchanged });
                }
            }
        }
        // If a power cut undid a rename after its task was committed, the file would get a second token.
        if claims.len() > left_behind {
            sync_folder(folder)?;
        }
        Ok(claims)
    }

    fn list(&mut self, folder: &Path) -> io::Result<()> {
        let mut oldest = BinaryHeap::new();
        let mut still_unfinished = HashMap::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let name = entry.file_name();
            let Some(metadata) =
                entry.metadata().ok().filter(|each| !each.is_dir() && !is_temporary(&name.to_string_lossy()))
            else {
                continue;
            };
            let stamp = FileState::of(&metadata);
            if self.writers.is_just_written(&entry.path(), stamp) {
                continue;
            }
            let is_early = |seen: &Unfinished| {
                Instant::now()
                    < if seen.stamp == stamp { seen.next_look_if_unchanged } else { seen.next_look_if_changed }
            };
            match self.unfinished.remove(&name).filter(is_early) {
                Some(seen) => _ = still_unfinished.insert(name, seen),
                None => oldest.push((stamp.modified, name, stamp)),
            }
            if oldest.len() > MAX_REMEMBERED {
                oldest.pop();
            }
        }
        self.listed = oldest.into_sorted_vec().into_iter().map(|(_, name, stamp)| (name, stamp)).collect();
        self.unfinished = still_unfinished;
        Ok(())
    }
}
