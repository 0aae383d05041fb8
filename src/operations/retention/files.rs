//! Removes old replies, results and processed files, and the files that a killed process has left behind.

use std::fs::{self, DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use regex::Regex;
use sqlx::PgPool;

use crate::platform::home::{EXTRACT_FOLDER, Home, REPLY_FOLDER};
use crate::queue::history::unowned_payload_files;

/// A payload is committed with its task moments after its last write, unless its process has died.
const ABANDONED_AFTER: Duration = Duration::from_secs(86_400);

/// Matches the names of replies, results and unfinished uploads. Their folders may be links to places that also hold
/// other people's files.
static OWN_FILE_NAME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"_(ACK|TSR)\.xml$|_\d+_\d{8}\.\w+$|^\..*\.[A-Z0-9]{16}\.part$").expect("it is valid"));

/// `failed/` is left alone, because no task has a copy of the files in it.
pub(super) fn prune_folders(home: &Home, watched: &[PathBuf], period: Duration) {
    let written =
        [REPLY_FOLDER, EXTRACT_FOLDER].into_iter().flat_map(|folder| list(home.message_center().join(folder)));
    let written = written.filter(|(file, _)| OWN_FILE_NAME.is_match(&file.file_name().to_string_lossy()));
    let processed = watched.iter().flat_map(|folder| list(folder.join("processed")));
    // Claims are folders. A plain file among them is a copy that was still being written.
    let copies = watched.iter().flat_map(|folder| list(folder.join(".claimed")));
    for (file, metadata) in written.chain(processed).chain(copies.filter(|(_, metadata)| is_abandoned(metadata))) {
        // A dropped file keeps the modification time that its sender gave it, so its age is taken from its ctime, which
        // the move has set.
        let arrived = SystemTime::UNIX_EPOCH + Duration::from_secs(metadata.ctime().unsigned_abs() + 1);
        if metadata.is_file() && arrived.elapsed().is_ok_and(|age| age > period) {
            remove(&file.path());
        }
    }
}

pub(super) async fn sweep_payloads(pool: &PgPool, folder: &Path) -> anyhow::Result<()> {
    let old = list(folder.into()).filter(|(_, metadata)| is_abandoned(metadata));
    let names = old.filter_map(|(file, _)| file.file_name().into_string().ok());
    let names: Vec<String> = tokio::task::spawn_blocking(move || names.collect()).await?;
    for names in names.chunks(1_000) {
        let unowned = unowned_payload_files(pool, names).await?;
        let folder = folder.to_owned();
        tokio::task::spawn_blocking(move || unowned.iter().for_each(|name| remove(&folder.join(name)))).await?;
    }
    Ok(())
}

fn is_abandoned(metadata: &Metadata) -> bool {
    metadata.modified().is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER))
}

fn list(folder: PathBuf) -> impl Iterator<Item = (DirEntry, Metadata)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.metadata().ok().map(|metadata| (entry, metadata)))
}

/// Removes a file or a folder. A download has a folder of its own among the payloads.
fn remove(path: &Path) {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => tracing::warn!(%error, ?path, "could not prune"),
        _ => {}
    }
}
