//! A claimed file has left its watched folder, but is not yet in `processed/` or `failed/`. It lies at
//! `.claimed/<order>-<token>/<its name>`.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Permissions};
use std::io::{self, BufReader, BufWriter, ErrorKind};
use std::ops::Range;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::delivery::transport::Folder;
use crate::formats::eagleml::{Reason, value};
use crate::formats::xml;

const CLAIMED: &str = ".claimed";
const PROCESSED: &str = "processed";
const FAILED: &str = "failed";

pub(super) struct Claim {
    /// The watched folder.
    folder: PathBuf,
    claim_folder: PathBuf,
    pub token: String,
    pub name: OsString,
    /// No program can still be writing to the file.
    pub is_final: bool,
    /// Keeps other processes from taking the claim while this one lives. Where file locks do not work, the token still
    /// ensures that the file makes only one task.
    _lock: File,
}

/// Says where a file has secrets, which are removed before it is put away.
pub(super) enum Secrets {
    At(Vec<Range<u64>>),
    /// The file could not be parsed and may hold secrets anywhere, so only its owner may read it.
    Unknown,
}

pub(crate) fn create_folders(folder: &Path) -> io::Result<()> {
    [CLAIMED, PROCESSED, FAILED].iter().try_for_each(|name| fs::create_dir_all(folder.join(name)))
}

/// Creates a temporary file where no sender sees it. Retention removes it if the process is killed.
pub(super) fn scratch_file(folder: &Path) -> io::Result<NamedTempFile> {
    NamedTempFile::new_in(folder.join(CLAIMED))
}

impl Claim {
    /// Claims a file. Returns `None` if another node was faster.
    pub fn take(folder: &Path, name: &OsStr) -> io::Result<Option<Self>> {
        let token = value::token();
        let claim_folder = folder.join(CLAIMED).join(format!("{:020}-{token}", chrono::Utc::now().timestamp_micros()));
        fs::create_dir_all(&claim_folder)?;
        let claim = lock(&claim_folder).map(|_lock| Self {
            folder: folder.into(),
            claim_folder,
            token,
            name: name.into(),
            is_final: false,
            _lock,
        });
        let Some(claim) = claim else { return Ok(None) };
        match fs::rename(folder.join(name), claim.path()) {
            Ok(()) => Ok(Some(claim)),
            Err(error) => {
                _ = fs::remove_dir(&claim.claim_folder);
                if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) }
            }
        }
    }

    /// Claims the copy of a message that an endpoint keeps until its task is committed. Returns `None` if another node
    /// is working on it.
    pub fn adopt(folder: &Path, token: &str, name: &str, copy: NamedTempFile) -> io::Result<Option<Self>> {
        let claim_folder = folder.join(CLAIMED).join(format!("{:020}-{token}", 0));
        fs::create_dir_all(&claim_folder)?;
        let Some(_lock) = lock(&claim_folder) else { return Ok(None) };
        copy.persist(claim_folder.join(name))?;
        Ok(Some(Self {
            folder: folder.into(),
            claim_folder,
            token: token.into(),
            name: name.into(),
            is_final: true,
            _lock,
        }))
    }

    /// Returns the claims that no process is working on, in the order in which they were made.
    pub fn abandoned(folder: &Path) -> io::Result<impl Iterator<Item = Self>> {
        create_folders(folder)?;
        let mut holders: Vec<PathBuf> =
            fs::read_dir(folder.join(CLAIMED))?.flatten().map(|entry| entry.path()).collect();
        holders.sort();
        let claims = holders.into_iter().filter_map(|claim_folder| {
            let _lock = lock(&claim_folder)?;
            let Some(file) = fs::read_dir(&claim_folder).ok()?.flatten().next() else {
                return fs::remove_dir(&claim_folder).ok().and(None);
            };
            let token = claim_folder.file_name()?.to_str()?.rsplit('-').next()?.to_owned();
            Some(Self { folder: folder.into(), claim_folder, token, name: file.file_name(), is_final: false, _lock })
        });
        Ok(claims)
    }

    pub fn path(&self) -> PathBuf {
        self.claim_folder.join(&self.name)
    }

    pub fn display_name(&self) -> String {
        self.name.to_string_lossy().replace(char::is_control, "_")
    }

    /// Whether the file is small enough to be held in memory beside many others, and to be read without delaying them.
    pub fn is_small(&self) -> bool {
        self.path().symlink_metadata().is_ok_and(|metadata| metadata.len() <= 64 << 10)
    }

    /// Moves the file to `processed/`. A refused file goes to `failed/`, with the reasons beside it. Nothing is
    /// overwritten.
    pub fn put_away(self, refusal: Option<&[Reason]>, secrets: &Secrets) -> io::Result<()> {
        let (source, target_folder) =
            (self.path(), self.folder.join(if refusal.is_some() { FAILED } else { PROCESSED }));
        let name = self.name.to_string_lossy();
        let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, "file"));
        let unique = format!("{}.{}.{extension:.10}", &stem[..stem.floor_char_boundary(180)], self.token);
        let place = |file: &Path| -> io::Result<PathBuf> {
            let mut targets = [target_folder.join(&self.name), target_folder.join(&unique)]
                .into_iter()
                .skip(usize::from(name.len() > 240));
            let moved = targets.find_map(|target| match Folder::rename_new(file, &target) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => None,
                moved => Some(moved.map(|()| target)),
            });
            // If the unique name is taken too, it holds this file's own copy from before a crash.
            moved.unwrap_or_else(|| Ok(target_folder.join(&unique)))
        };
        let mut kept = match secrets {
            Secrets::At(ranges) if ranges.is_empty() => place(&source)?,
            Secrets::At(ranges) => {
                let mut blanked = scratch_file(&self.folder)?;
                let mut writer = BufWriter::new(blanked.as_file_mut());
                xml::copy_without(BufReader::new(File::open(&source)?), ranges, &mut writer)?;
                writer.into_inner()?.sync_all()?;
                place(blanked.path())?
            }
            Secrets::Unknown => {
                make_private(&source, &self.folder)?;
                place(&source)?
            }
        };
        if let Some(reasons) = refusal {
            kept.as_mut_os_string().push(".reason.txt");
            fs::write(kept, reasons.iter().map(|reason| format!("{}\n", reason.description)).collect::<String>())?;
        }
        fs::remove_dir_all(&self.claim_folder)
    }
}

fn lock(claim_folder: &Path) -> Option<File> {
    File::open(claim_folder).ok().filter(|file| !matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)))
}

/// Makes a file readable only by the gateway. If it belongs to another user, it is replaced by a copy. A file that we
/// cannot read stays as it is.
fn make_private(file: &Path, folder: &Path) -> io::Result<()> {
    let Ok((mut content, _)) = crate::platform::arrivals::open(file) else { return Ok(()) };
    if content.get_ref().set_permissions(Permissions::from_mode(0o600)).is_ok() {
        return Ok(());
    }
    let mut copy = scratch_file(folder)?;
    io::copy(&mut content, &mut copy)?;
    copy.as_file().sync_all()?;
    Ok(copy.persist(file).map(drop)?)
}
