//! Follows file-system events, to learn what the programs that write into a folder are doing.
//!
//! A file's own dates cannot tell a rename from a copy that sets old dates, nor a pause from the end.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use notify::event::{AccessKind, AccessMode, ModifyKind, RenameMode};
use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use super::Stamp;

/// A tool that writes in place goes on to set the file's dates and to read it back. If the file is gone by then, the
/// tool sends it again.
const TIME_TO_VERIFY: Duration = Duration::from_secs(1);
/// How far an event may lag behind what it reports.
const EVENT_DELAY: Duration = Duration::from_millis(100);

/// The last thing that was done to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Seen {
    /// A hard link stays in this state, because it is never written or closed.
    Created,
    Writing,
    Closed,
    RenamedIntoPlace(Stamp),
}

type Files = Mutex<HashMap<PathBuf, Seen>>;

pub struct Writers {
    files: Arc<Files>,
    _watcher: Option<RecommendedWatcher>,
}

impl Writers {
    /// Starts watching. No events arrive for what another machine writes to a network share.
    pub fn watch(folder: &Path, depth: RecursiveMode, on_change: impl Fn() + Send + 'static) -> Self {
        let files = Arc::<Files>::default();
        let noted = files.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            match &event {
                Ok(event) if !event.need_rescan() => event.paths.iter().for_each(|path| note(&noted, event.kind, path)),
                _ => noted.lock().clear(),
            }
            // Our own reading must not wake us.
            if !event.is_ok_and(|event| event.kind.is_access()) {
                on_change();
            }
        });
        let watcher = watcher.and_then(|mut watcher| watcher.watch(folder, depth).map(|()| watcher));
        let _watcher = watcher.map_err(|error| tracing::info!(%error, ?folder, "a folder is only polled")).ok();
        Self { files, _watcher }
    }

    /// Whether the writer may still come back to this file, even if it is complete.
    pub fn is_just_written(&self, path: &Path, stamp: Stamp) -> bool {
        let needed = match self.seen(path) {
            Some(Seen::RenamedIntoPlace(_)) => return false,
            Some(_) => TIME_TO_VERIFY,
            None => EVENT_DELAY,
        };
        stamp.changed.elapsed().is_ok_and(|age| age < needed)
    }

    pub(super) fn seen(&self, path: &Path) -> Option<Seen> {
        self.files.lock().get(path).copied()
    }
}

fn note(files: &Files, kind: EventKind, path: &Path) {
    let earlier = files.lock().get(path).copied();
    let seen = match kind {
        EventKind::Create(_) => Some(Seen::Created),
        EventKind::Modify(ModifyKind::Data(_)) if earlier == Some(Seen::Created) => Some(Seen::Writing),
        EventKind::Access(AccessKind::Close(AccessMode::Write)) => match earlier {
            Some(Seen::Created | Seen::Writing) => Some(Seen::Closed),
            _ => return,
        },
        EventKind::Modify(ModifyKind::Name(RenameMode::To)) => {
            path.symlink_metadata().ok().map(|metadata| Seen::RenamedIntoPlace(Stamp::of(&metadata)))
        }
        EventKind::Modify(ModifyKind::Name(RenameMode::From)) | EventKind::Remove(_) => None,
        _ => return,
    };
    match seen {
        Some(seen) => files.lock().insert(path.into(), seen),
        None => files.lock().remove(path),
    };
}
