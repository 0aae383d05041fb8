//! How the commands find a gateway that runs from their home on this machine.
//!
//! Each process keeps a locked file with the mode 0600 in `run/`. The password in it gives nothing away, because
//! whoever can read the file could read the database too.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::formats::eagleml::value::token;
use crate::platform::home::Home;

#[derive(Serialize, Deserialize)]
pub struct Address {
    pub url: String,
    pub admin_url: String,
    /// The commands sign in with this password. It is valid only for this process.
    pub password: String,
    host: String,
}

/// The file in `run/`, which is removed when this is dropped.
pub(super) struct RunFile {
    path: PathBuf,
    _lock: File,
}

impl Address {
    pub(super) fn new(url: String, admin_url: String) -> Self {
        Self { url, admin_url, password: token() + &token(), host: this_host() }
    }

    /// Writes the address to `run/`, and removes the files of gateways that no longer run.
    pub(super) fn publish(&self, home: &Home) -> io::Result<RunFile> {
        for (path, _, _) in Self::published(home).filter(|(_, _, is_running)| !is_running) {
            _ = fs::remove_file(path);
        }
        let path = home.run().join(format!("{}.json", token()));
        let mut file = tempfile::NamedTempFile::new_in(home.run())?;
        file.as_file().lock()?;
        serde_json::to_writer(&mut file, self)?;
        Ok(RunFile { _lock: file.persist(&path)?, path })
    }

    pub fn find(home: &Home) -> Option<Self> {
        Self::published(home).find(|(_, _, is_running)| *is_running).map(|(_, address, _)| address)
    }

    /// The files of this machine's gateways, and whether each is still running.
    fn published(home: &Home) -> impl Iterator<Item = (PathBuf, Self, bool)> {
        fs::read_dir(home.run()).into_iter().flatten().flatten().filter_map(|entry| {
            let file = File::open(entry.path()).ok()?;
            let address: Self = serde_json::from_reader(io::BufReader::new(&file)).ok()?;
            (address.host == this_host()).then(|| (entry.path(), address, file.try_lock_shared().is_err()))
        })
    }
}

impl Drop for RunFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.path);
    }
}

pub(super) fn this_host() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned()
}
