//! The folder of the credentials, with one JSON file for each group.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::PathBuf;

use anyhow::Context;
use serde::{Deserialize, Serialize};

use crate::platform::home;

const FORMAT: &str = "eaglegate-1";

#[derive(Clone)]
pub(super) struct GroupFiles(pub PathBuf);

#[derive(Serialize, Deserialize)]
pub(super) struct Group {
    format: String,
    pub region: String,
    /// The sealed credentials, by name.
    pub credentials: BTreeMap<String, String>,
}

impl Group {
    pub fn new(region: &str, credentials: impl Into<BTreeMap<String, String>>) -> Self {
        Self { format: FORMAT.into(), region: region.into(), credentials: credentials.into() }
    }
}

impl GroupFiles {
    /// Fails with an [`io::Error`] if the file cannot be read, and with another error if eaglegate did not write it.
    pub fn read(&self, name: &str) -> anyhow::Result<Option<Group>> {
        let bytes = match fs::read(self.path(name)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.with_context(|| format!("cannot read {}", self.path(name).display()))?,
        };
        let group = serde_json::from_slice(&bytes).ok().filter(|group: &Group| group.format == FORMAT);
        let problem = "was not written by eaglegate, and Eagle's cipher is not public; save its credentials again";
        group.with_context(|| format!("{name}.json {problem}")).map(Some)
    }

    /// Returns all groups that eaglegate wrote, by name.
    pub fn all(&self) -> anyhow::Result<BTreeMap<String, Group>> {
        let mut groups = BTreeMap::new();
        for file in fs::read_dir(&self.0).with_context(|| format!("cannot read {}", self.0.display()))? {
            let file_name = file?.file_name();
            let Some(name) = file_name.to_str().and_then(|name| name.strip_suffix(".json")) else { continue };
            match self.read(name) {
                Ok(Some(group)) => _ = groups.insert(name.into(), group),
                Err(problem) if problem.is::<io::Error>() => return Err(problem),
                _ => {}
            }
        }
        Ok(groups)
    }

    pub fn write(&self, name: &str, group: &Group) -> anyhow::Result<()> {
        let written = home::write_private(&self.path(name), &serde_json::to_vec_pretty(group)?);
        written.map(drop).with_context(|| format!("cannot write {}", self.path(name).display()))
    }

    /// Renames a group's file so that it is no longer read.
    pub fn set_aside(&self, name: &str) -> io::Result<()> {
        let aside = format!("{name}.{}.unreadable", chrono::Utc::now().timestamp_micros());
        fs::rename(self.path(name), self.0.join(aside))
    }

    /// Locks the folder against all processes, until the returned file is dropped.
    pub fn lock(&self, how: fn(&File) -> io::Result<()>) -> anyhow::Result<File> {
        let lock = || {
            fs::create_dir_all(&self.0)?;
            let file = File::options().read(true).append(true).create(true).open(self.0.join(".lock"))?;
            how(&file).map(|()| file)
        };
        lock().with_context(|| format!("cannot lock {}", self.0.display()))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.json"))
    }
}
