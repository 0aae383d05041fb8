use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{IfExists, Published, Transport};
use crate::home::sync_folder;
use crate::queue::Fault;

/// A local folder, which is made if it is missing.
pub struct Folder(pub PathBuf);

impl Folder {
    /// Renames, but never onto a file that exists.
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
    fn upload(&mut self, temporary: &str, content: &mut dyn Read) -> Result<(), Fault> {
        let mut write = || {
            fs::create_dir_all(&self.0)?;
            let mut file = File::create_new(self.0.join(temporary))?;
            io::copy(content, &mut file)?;
            file.sync_all()
        };
        write().map_err(|error| self.fault(error))
    }

    fn publish(&mut self, temporary: &str, name: &str, if_exists: IfExists) -> Result<Published, Fault> {
        let (from, to) = (self.0.join(temporary), self.0.join(name));
        let renamed = match if_exists {
            IfExists::Keep => Self::rename_new(&from, &to),
            IfExists::Replace => fs::rename(&from, &to),
        };
        match renamed.and_then(|()| sync_folder(&self.0)) {
            Ok(()) => Ok(Published::Done),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(Published::NameTaken),
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.0.is_dir() => Ok(Published::UploadGone),
            Err(error) => Err(self.fault(error)),
        }
    }

    fn discard(&mut self, temporary: &str) {
        _ = fs::remove_file(self.0.join(temporary));
    }

    fn location(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }
}
