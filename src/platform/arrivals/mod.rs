//! Decides when a file that another program writes into our folders is ready, and copies it into a payload.

mod temporary;
mod writers;

use std::fs::{self, File, Metadata};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use quick_xml::encoding::DecodingReader;

pub use temporary::is_temporary;
pub use writers::WriteWatcher;

use crate::formats::archive::{self, Completeness, GapFinder};
use crate::formats::eagleml::{Base64Decoder, NotBase64};
use crate::formats::limits::Limits;
use crate::platform::home::sync_folder;
use crate::platform::payloads::{Payloads, Spool};
use writers::LastEvent;

/// How long a file must stay unchanged, if its content cannot show that it is complete.
const SETTLE_TIME: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Arrivals {
    pub payloads: Payloads,
    pub limits: Limits,
    /// A file that ends early is taken as it is once it has not changed for this long. Its load then reports what is
    /// missing.
    pub quiet_period: Duration,
    /// Watches the staging folder.
    pub writers: Arc<WriteWatcher>,
}

/// The metadata that shows whether a file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FileState {
    inode: u64,
    size: u64,
    pub modified: SystemTime,
    /// Some copying tools backdate a file while they write it. They cannot do that to its status-change time.
    changed: SystemTime,
}

impl FileState {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            inode: metadata.ino(),
            size: metadata.size(),
            modified: metadata.modified().unwrap_or(SystemTime::UNIX_EPOCH),
            changed: SystemTime::UNIX_EPOCH
                + Duration::new(metadata.ctime().unsigned_abs(), metadata.ctime_nsec() as u32),
        }
    }
}

/// The outcome of [`Arrivals::take`].
pub enum Found {
    Missing,
    Unfinished,
    Unusable(String),
    Ready(Spool, SourceFile),
}

/// The file that a payload was copied from.
pub struct SourceFile {
    path: PathBuf,
    state: Box<FileState>,
    /// Identifies this file. A later file gets another key, even with the same name and content.
    pub key: String,
}

impl SourceFile {
    /// Removes the file, once its copy is committed. A newer file of the same name is kept.
    pub fn remove(&self) {
        let is_same = fs::symlink_metadata(&self.path).is_ok_and(|metadata| FileState::of(&metadata) == *self.state);
        let remove = || fs::remove_file(&self.path).and_then(|()| self.path.parent().map_or(Ok(()), sync_folder));
        if is_same && let Err(error) = remove() {
            tracing::warn!(%error, path = ?self.path, "could not take a file out of staging");
        }
    }
}

/// Opens a regular file. A link could lead anywhere and a pipe could block for ever, so both fail with `InvalidInput`.
pub fn open(path: &Path) -> io::Result<(BufReader<File>, Metadata)> {
    let not_a_file = || io::Error::new(io::ErrorKind::InvalidInput, "it is a link or a folder, not a regular file");
    let opened = File::options().read(true).custom_flags(nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK).open(path);
    let file = opened.map_err(|error| if path.is_symlink() { not_a_file() } else { error })?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((BufReader::with_capacity(256 << 10, file), metadata)) } else { Err(not_a_file()) }
}

/// Returns the name without `.base64` or `.b64`, if it has one of these endings.
pub fn decoded_name(name: &str) -> Option<&str> {
    let (stem, extension) = name.rsplit_once('.')?;
    ["base64", "b64"].iter().any(|each| each.eq_ignore_ascii_case(extension)).then_some(stem)
}

impl Arrivals {
    /// Copies the file, and decodes it if its name says so. Completeness is judged on the copy, which the writer cannot
    /// change.
    ///
    /// A caller gives `unchanged_for` for a downloaded file, whose own times do not show when it was written.
    pub fn take(&self, path: &Path, unchanged_for: Option<Duration>) -> io::Result<Found> {
        let (mut file, metadata) = match open(path) {
            Ok(opened) => opened,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Found::Missing),
            Err(error) => return Ok(Found::Unusable(error.to_string())),
        };
        let mut copy = self.payloads.spool();
        let mut finder = GapFinder { out: &mut copy, has_gap: false };
        let problem = if is_encoded(path) {
            decode(&mut file, &mut finder)?
        } else {
            io::copy(&mut file, &mut finder).map(|_| None)?
        };
        let has_gap = finder.has_gap;
        let completeness = match problem {
            Some(NotBase64::CutShort | NotBase64::Character(_, 0)) => Completeness::EndsEarly,
            Some(_) => Completeness::Complete,
            None => archive::completeness_given(copy.reread()?, has_gap, &self.limits)?,
        };
        let state = FileState::of(&metadata);
        if self.time_left(completeness, path, state, unchanged_for).is_some()
            || FileState::of(&file.get_ref().metadata()?) != state
        {
            return Ok(Found::Unfinished);
        }
        let key = format!("staged {} {} {}.{}", state.inode, state.size, metadata.ctime(), metadata.ctime_nsec());
        let source = SourceFile { path: path.to_owned(), state: Box::new(state), key };
        Ok(problem.map_or(Found::Ready(copy, source), |problem| Found::Unusable(problem.to_string())))
    }

    /// Returns how long to wait for this file if it does not change, or `None` if it is ready to be parsed.
    pub fn wait_for_file(&self, path: &Path) -> io::Result<Option<Duration>> {
        let (file, metadata) = open(path)?;
        if is_encoded(path) {
            return Ok(matches!(self.take(path, None)?, Found::Unfinished).then_some(Duration::from_secs(1)));
        }
        Ok(match archive::completeness(file, &self.limits)? {
            Completeness::Damaged => None,
            completeness => self.time_left(completeness, path, FileState::of(&metadata), None),
        })
    }

    fn time_left(
        &self,
        completeness: Completeness,
        path: &Path,
        state: FileState,
        unchanged_for: Option<Duration>,
    ) -> Option<Duration> {
        let last_event = self.writers.last_event(path);
        let is_renamed = last_event == Some(LastEvent::RenamedIntoPlace(state));
        // A file that was closed while empty has no format that could show that it ends early.
        let is_left_empty = last_event == Some(LastEvent::Closed) && state.size < 4;
        let needed = match completeness {
            Completeness::Complete => return None,
            Completeness::EndsEarly if is_renamed || is_left_empty => SETTLE_TIME,
            Completeness::EndsEarly => self.quiet_period,
            _ if is_renamed => return None,
            _ if last_event == Some(LastEvent::Writing) => self.quiet_period,
            // Without events, as on a network share, nothing shows that the writer has done.
            Completeness::EndsInLine if last_event.is_none() && unchanged_for.is_none() => self.quiet_period,
            _ => SETTLE_TIME,
        };
        let unchanged_for = unchanged_for.unwrap_or_else(|| state.changed.elapsed().unwrap_or_default());
        needed.min(self.quiet_period).checked_sub(unchanged_for)
    }
}

fn is_encoded(path: &Path) -> bool {
    decoded_name(&path.to_string_lossy()).is_some()
}

/// Decodes a file in base64. Returns what is wrong with it, if anything.
pub fn decode(file: &mut impl BufRead, copy: &mut impl Write) -> io::Result<Option<NotBase64>> {
    // Windows editors and shells put a byte-order mark before the text, and some write it as UTF-16.
    let mut decoder = Base64Decoder::new(copy);
    io::copy(&mut DecodingReader::new(file), &mut decoder).or_else(|error| match error.kind() {
        io::ErrorKind::InvalidData => decoder.write(&[0xFF]).map(|_| 0),
        _ => Err(error),
    })?;
    Ok(decoder.finish()?.err())
}
