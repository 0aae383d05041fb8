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

use super::FileState;

/// A tool that writes in place goes on to set the file's dates and to read it back. If the file is gone by then, the
/// tool sends it again.
const TIME_TO_VERIFY: Duration = Duration::from_secs(1);
/// How far an event may lag behind what it reports.
const EVENT_DELAY: Duration = Duration::from_millis(100);

/// The last thing that was done to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LastEvent {
    /// A hard link stays in this state, because it is never written or closed.
    Created,
    Writing,
    Closed,
    RenamedIntoPlace(FileState),
}

type Files = Mutex<HashMap<PathBuf, LastEvent>>;

pub struct WriteWatcher {
    files: Arc<Files>,
    _watcher: Option<RecommendedWatcher>,
}

impl WriteWatcher {
    /// Starts watching. No events arrive for what another machine writes to a network share.
    pub fn watch(folder: &Path, depth: RecursiveMode, on_change: impl Fn() + Send + 'static) -> Self {
        let files = Arc::<Files>::default();
        let noted = files.clone();
        let watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
            match &event {
                Ok(event) if !event.need_rescan() => {
                    event.paths.iter().for_each(|path| record_event(&noted, event.kind, path))
                }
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
    pub fn is_just_written(&self, path: &Path, state: FileState) -> bool {
        let needed = match self.last_event(path) {
            Some(LastEvent::RenamedIntoPlace(_)) => return false,
            Some(_) => TIME_TO_VERIFY,
            None => EVENT_DELAY,
        };
        state.changed.elapsed().is_ok_and(|age| age < needed)
    }

    pub(super) fn last_event(&self, path: &Path) -> Option<LastEvent> {
        self.files.lock().get(path).copied()
    }
}

fn record_event(files: &Files, kind: EventKind, path: &Path) {
    let earlier = files.lock().get(path).copied();
    let last_event = match kind {
        EventKind::Create(_) => Some(LastEvent::Created),
        EventKind::Modify(ModifyKind::Data(_)) if earlier == Some(LastEvent::Created) => Some(LastEvent::Writing),
        EventKind::Access(AccessKind::Close(AccessMode::Write)) => match earlier {
            Some(LastEvent::Created | LastEvent::Writing) => Some(LastEvent::Closed),
            _ => return,
        },
        EventKind::Modify(ModifyKind::Name(RenameMode::To)) => {
            path.symlink_metadata().ok().map(|metadata| LastEvent::RenamedIntoPlace(FileState::of(&metadata)))
        }
        EventKind::Modify(ModifyKind::Name(RenameMode::From)) | EventKind::Remove(_) => None,
        _ => return,
    };
    match last_event {
        Some(last_event) => files.lock().insert(path.into(), last_event),
        None => files.lock().remove(path),
    };
}
