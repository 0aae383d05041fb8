//! A folder on this machine, under the setting `file_sink_root`.

use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use tempfile::TempPath;

use super::{
    Cfg, Endpoint, IfExists, Listing, Login, Presence, Published, RemoteFolder, Server, Settings, Source, Stamp,
    Transport, UploadKind, location,
};
use crate::platform::arrivals::FileState;
use crate::platform::home::{confine, sync_folder};
use crate::queue::Fault;

#[derive(PartialEq)]
pub(super) struct FileSettings {
    folder: PathBuf,
    make_dir: bool,
}

impl Settings for FileSettings {
    fn read(cfg: &mut Cfg<'_>, _: Login) -> anyhow::Result<Self> {
        let (written, make_dir) = cfg.location()?;
        location::check_local(&written, make_dir)?;
        let root = cfg.file_root;
        ensure!(!written.is_empty(), "location is missing: it names a folder under {}", root.display());
        let relative = Path::new(&written).strip_prefix(root).map_or(written.as_str().into(), Path::to_string_lossy);
        let folder = confine(root, &relative).map_err(|problem| {
            anyhow!("location must be under {} (setting file_sink_root), but {problem}", root.display())
        })?;
        Ok(Self { folder, make_dir })
    }

    fn check_login(&self) -> anyhow::Result<()> {
        Ok(())
    }

    fn server(&self) -> Option<Server> {
        None
    }

    fn has_same_security(&self, _: &Self) -> bool {
        true
    }

    fn upload_kind(&self) -> UploadKind {
        UploadKind::Folder
    }

    fn location(&self, name: &str) -> String {
        self.folder.join(name).display().to_string()
    }

    fn connect(&self) -> Result<Box<dyn Transport>, Fault> {
        Ok(Box::new(Folder::open(&self.folder, self.make_dir)?))
    }
}

impl Endpoint {
    /// A folder that the gateway has chosen itself, so it need not be under `file_sink_root`.
    pub(crate) fn local(folder: PathBuf) -> Self {
        Self::new(FileSettings { folder, make_dir: true })
    }

    /// Returns the folder of a `FILE` sink, and `None` for any other.
    pub fn local_folder(&self) -> Option<&Path> {
        self.settings::<FileSettings>().map(|settings| settings.folder.as_path())
    }
}

pub struct Folder(PathBuf);

impl Folder {
    fn open(path: &Path, make_dir: bool) -> Result<Self, Fault> {
        let folder = Self(path.into());
        match make_dir {
            true => fs::create_dir_all(path).map_err(|error| folder.fault(error)).map(|()| folder),
            false if path.is_dir() => Ok(folder),
            false => Err(Fault::Permanent(format!("{} does not exist, and make_dir is false", path.display()))),
        }
    }

    /// Renames a file, but fails if `to` exists.
    pub fn rename_new(from: &Path, to: &Path) -> io::Result<()> {
        let mut source = TempPath::try_from_path(from)?;
        source.disable_cleanup(true);
        source.persist_noclobber(to).map_err(|failure| failure.error)
    }

    fn fault(&self, error: io::Error) -> Fault {
        Fault::Transient(format!("cannot write to {}: {error}", self.0.display()))
    }
}

impl Transport for Folder {
    fn upload(&mut self, name: &str, content: &mut dyn Read, if_exists: IfExists) -> Result<Published, Fault> {
        let mut write = || {
            if if_exists == IfExists::Replace {
                // Remove the old file first. It could be a link, and the write must not follow it.
                _ = fs::remove_file(self.0.join(name));
            }
            // The buffer is no larger, because `io::copy` zeroes all of it even for a tiny reply.
            let mut file = BufWriter::with_capacity(64 << 10, File::create_new(self.0.join(name))?);
            io::copy(content, &mut file)?;
            file.into_inner()?.sync_all()
        };
        match write() {
            Err(error) if error.kind() == ErrorKind::AlreadyExists && if_exists == IfExists::Keep => {
                Ok(Published::NameTaken)
            }
            written => written.map(|()| Published::Done).map_err(|error| self.fault(error)),
        }
    }

    fn look_up(&mut self, name: &str) -> Result<Presence, Fault> {
        Ok(if self.0.join(name).symlink_metadata().is_ok() { Presence::Present } else { Presence::Absent })
    }

    fn as_folder(&mut self) -> Option<&mut dyn RemoteFolder> {
        Some(self)
    }

    fn as_source(&mut self) -> Option<&mut dyn Source> {
        Some(self)
    }
}

impl RemoteFolder for Folder {
    fn rename(&mut self, from: &str, to: &str, if_exists: IfExists) -> Result<Published, Fault> {
        let (from, to) = (self.0.join(from), self.0.join(to));
        let renamed = match if_exists {
            IfExists::Keep => Self::rename_new(&from, &to),
            IfExists::Replace => fs::rename(&from, &to),
        };
        match renamed.and_then(|()| sync_folder(&self.0)) {
            Ok(()) => Ok(Published::Done),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(Published::NameTaken),
            Err(error) if error.kind() == ErrorKind::NotFound && self.0.is_dir() => Ok(Published::UploadGone),
            Err(error) => Err(self.fault(error)),
        }
    }

    fn remove(&mut self, name: &str) -> Result<(), Fault> {
        fs::remove_file(self.0.join(name)).map_err(|error| self.fault(error))
    }

    fn list(&mut self) -> Result<Vec<String>, Fault> {
        Ok(fs::read_dir(&self.0)?.flatten().filter_map(|entry| entry.file_name().into_string().ok()).collect())
    }

    fn download(&mut self, name: &str, out: &mut dyn Write) -> Result<bool, Fault> {
        match crate::platform::arrivals::open(&self.0.join(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(false),
            opened => Ok(io::copy(&mut opened?.0, out).map(|_| true)?),
        }
    }
}

impl Source for Folder {
    fn list_files(&mut self) -> Result<Listing, Fault> {
        let mut files = Vec::new();
        for entry in fs::read_dir(&self.0)? {
            let entry = entry?;
            if let Some(metadata) = unless_gone(entry.metadata())?.filter(fs::Metadata::is_file) {
                let name = entry.file_name().to_string_lossy().into_owned();
                files.push((name, Stamp::new(metadata.len(), metadata.modified()?)));
            }
        }
        // The times on a network share may have whole seconds.
        Ok(Listing { files, resolution: Duration::from_secs(1), appear_whole: false })
    }

    fn version(&mut self, name: &str) -> Result<Option<String>, Fault> {
        let metadata = unless_gone(self.0.join(name).symlink_metadata())?;
        Ok(metadata.map(|metadata| format!("{:?}", FileState::of(&metadata))))
    }

    fn make_folder(&mut self, name: &str) {
        _ = fs::create_dir(self.0.join(name));
    }
}

fn unless_gone(metadata: io::Result<fs::Metadata>) -> io::Result<Option<fs::Metadata>> {
    metadata.map(Some).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(None) } else { Err(error) })
}
