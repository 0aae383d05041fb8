//! The gateway's folder tree, which follows Eagle's `estar/tpe`, and the rules for paths inside it.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use etcetera::BaseStrategy;

pub const REPLY_FOLDER: &str = "cmw/reply";
pub const EXTRACT_FOLDER: &str = "cmw/extracts";

#[derive(Clone, Debug)]
pub struct Home {
    root: PathBuf,
}

impl Home {
    pub fn at(root: Option<PathBuf>) -> io::Result<Self> {
        let root = root.or_else(default_root);
        let root = root.ok_or_else(|| io::Error::other("this user has no data folder; give --home"))?;
        Ok(Self { root: std::path::absolute(root)? })
    }

    /// Creates the folders that are missing.
    pub fn create(&self) -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o750).create(&self.root)?;
        for private in [self.config(), self.payloads(), self.run(), self.certificates(), self.credentials()] {
            DirBuilder::new().recursive(true).mode(0o700).create(private)?;
        }
        let outgoing = [REPLY_FOLDER, EXTRACT_FOLDER].map(|folder| self.message_center().join(folder));
        [
            self.streams(),
            self.feeds(),
            self.mappings(),
            self.rules().join("customer"),
            self.distributions(),
            self.encryptions(),
        ]
        .iter()
        .chain(&outgoing)
        .try_for_each(fs::create_dir_all)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn settings_file(&self) -> PathBuf {
        self.root.join("eaglegate.toml")
    }

    pub fn config(&self) -> PathBuf {
        self.root.join("config")
    }

    pub fn streams(&self) -> PathBuf {
        self.root.join("streams")
    }

    pub fn feeds(&self) -> PathBuf {
        self.root.join("feeds")
    }

    pub fn mappings(&self) -> PathBuf {
        self.root.join("mappings")
    }

    pub fn distributions(&self) -> PathBuf {
        self.root.join("dynamic/metadata/distributions")
    }

    pub fn encryptions(&self) -> PathBuf {
        self.root.join("dynamic/metadata/encryptions")
    }

    /// The `.inc` files and i2i profiles.
    pub fn rules(&self) -> PathBuf {
        self.root.join("dynamic/msgcenter")
    }

    pub fn credentials(&self) -> PathBuf {
        self.root.join("dynamic/dataservices/configs")
    }

    pub fn certificates(&self) -> PathBuf {
        self.root.join("dynamic/dataservices/certificates")
    }

    /// Reads a file that a sink names, such as its `ca_file`. The name cannot lead out of the certificates folder.
    pub fn read_certificate_file(&self, name: &str) -> anyhow::Result<Vec<u8>> {
        let folder = self.certificates();
        let parts = relative_parts(name)
            .map_err(|problem| anyhow!("it must name a file in {}, but {problem}", folder.display()))?;
        fs::read(folder.join(parts.join("/")))
            .with_context(|| format!("cannot read {name:.200} in {}", folder.display()))
    }

    pub fn known_hosts(&self) -> PathBuf {
        self.root.join("dynamic/dataservices/certificates/known_hosts")
    }

    pub fn master_key(&self) -> PathBuf {
        self.root.join("config/master.key")
    }

    pub fn postgres(&self) -> PathBuf {
        self.root.join("postgres")
    }

    /// Where running gateways leave their address for the client commands.
    pub fn run(&self) -> PathBuf {
        self.root.join("run")
    }

    pub fn payloads(&self) -> PathBuf {
        self.root.join("data/payloads")
    }

    /// The only part of the home that a message can name.
    pub fn message_center(&self) -> PathBuf {
        self.root.join("data/msgcenter")
    }
}

/// Returns `/var/lib/eaglegate` for root and for that folder's owner, who is the service's user. Other users have a
/// home in their own data folder.
fn default_root() -> Option<PathBuf> {
    let (user, system) = (nix::unistd::geteuid(), Path::new("/var/lib/eaglegate"));
    if user.is_root() || system.metadata().is_ok_and(|folder| folder.uid() == user.as_raw()) {
        return Some(system.into());
    }
    Some(etcetera::choose_base_strategy().ok()?.data_dir().join("eaglegate"))
}

/// Joins a path that a message supplied to `base`, or says why that would not stay inside it.
pub fn confine(base: &Path, supplied: &str) -> Result<PathBuf, &'static str> {
    let mut path = base.to_owned();
    for part in relative_parts(supplied)? {
        path.push(part);
        if path.is_symlink() {
            return Err("it leads through a link");
        }
    }
    Ok(path)
}

/// Splits a relative path into its names, and refuses one that is unsafe. Eagle's users write both kinds of slash.
pub fn relative_parts(supplied: &str) -> Result<Vec<&str>, &'static str> {
    if supplied.starts_with(['/', '\\']) || supplied.get(1..2) == Some(":") {
        return Err("it is an absolute path");
    }
    let parts = supplied.split(['/', '\\']).filter(|part| !matches!(*part, "" | "."));
    let checked = parts.map(|part| match part {
        ".." => Err("it leads to a parent folder"),
        _ if part.starts_with('.') => Err("a name in it begins with a dot"),
        _ if part.contains(char::is_control) => Err("it holds a control character"),
        _ if part.len() > 255 || supplied.len() > 1_000 => Err("it is too long"),
        _ => Ok(part),
    });
    checked.collect()
}

/// Makes the names in a folder survive a power cut.
pub fn sync_folder(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}

/// Writes a file that only its owner can read. The file appears whole or not at all.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<File> {
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;
    let file = file.persist(path)?;
    sync_folder(folder)?;
    Ok(file)
}

/// Returns the path as it is spelt on disk. Files that come from Windows may be named in any letter case.
pub fn in_any_case(path: &Path) -> PathBuf {
    let Some((folder, name)) = path.parent().zip(path.file_name()).filter(|_| !path.exists()) else {
        return path.into();
    };
    let folder = in_any_case(folder);
    let names = fs::read_dir(&folder).into_iter().flatten().flatten().map(|entry| entry.file_name());
    folder.join(names.filter(|each| each.eq_ignore_ascii_case(name)).min().unwrap_or_else(|| name.into()))
}
