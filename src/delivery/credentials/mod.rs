//! Stores credentials in `dynamic/dataservices/configs/<group>.json`. Each is sealed (encrypted) under the master key,
//! and can be opened only with the same region, group and name.

mod files;
mod keys;

use std::fs::File;
use std::io;
use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::platform::definitions::suggestion;
use crate::platform::home::Home;
use files::{Group, GroupFiles};
use keys::SealingKeys;

/// This group holds the key that seals the secrets in tasks, so a rotation of the master key need not touch the
/// database.
const TASK_GROUP: &str = ".tasks";

/// The credential store. It reads its files at each use, so that every node sees a change at once.
#[derive(Clone)]
pub struct Credentials {
    files: GroupFiles,
    key_file: PathBuf,
    region: String,
}

/// The name of a stored credential, written as `group/name`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Name {
    group: String,
    name: String,
}

impl Name {
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let (group, name) = text.trim().split_once('/').unwrap_or_default();
        let fits = |part: &str| {
            let is_plain = part.chars().all(|each| each.is_alphanumeric() || "_-.@".contains(each));
            is_plain && (1..=200).contains(&part.len()) && !part.starts_with('.')
        };
        // The error does not quote the text, which may be a password in the wrong place.
        ensure!(
            fits(group) && fits(name),
            "a credential is named group/name, with letters, digits and _-.@ in each part"
        );
        Ok(Self { group: group.into(), name: name.into() })
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.group, self.name)
    }
}

/// Parses a credential. An error gives the position of the mistake, but never quotes the text.
pub fn parse_object(text: &str) -> anyhow::Result<Map<String, Value>> {
    const FORM: &str = r#"a credential is a JSON object, such as {"user_id": "…", "password": "…"}"#;
    match serde_json::from_str(text.trim_start_matches('\u{feff}')) {
        Ok(Value::Object(object)) if !object.is_empty() => Ok(object),
        Ok(_) => bail!("{FORM}"),
        Err(error) => bail!("the credential is not JSON: {error}; {FORM}"),
    }
}

impl Credentials {
    pub fn new(home: &Home, key_file: Option<PathBuf>, region: &str) -> Self {
        let key_file = home.root().join(key_file.unwrap_or_else(|| home.master_key()));
        Self { files: GroupFiles(home.credentials()), key_file, region: region.into() }
    }

    /// Creates the home's master key, and the key for tasks. A missing master key is not replaced once something has
    /// been sealed under it.
    pub fn create_key(&self, home: &Home) -> anyhow::Result<()> {
        let _lock = self.files.lock(File::lock)?;
        if self.key_file == home.master_key() && !self.key_file.exists() && !self.files.path(TASK_GROUP).exists() {
            SealingKeys::generate().write(&self.key_file)?;
        }
        let keys = SealingKeys::read(&self.key_file)?;
        if !self.files.path(TASK_GROUP).exists() {
            let sealed = keys.seal(TASK_GROUP, &SealingKeys::generate().to_text());
            self.files.write(TASK_GROUP, &Group::new("", [("key".into(), sealed)]))?;
        }
        Ok(())
    }

    pub fn get(&self, name: &Name) -> anyhow::Result<Map<String, Value>> {
        let _lock = self.files.lock(File::lock_shared)?;
        let Some(sealed) = self.own_group(&name.group)?.and_then(|mut group| group.credentials.remove(&name.name))
        else {
            let known = self.list(None).unwrap_or_default();
            let hint = suggestion(&name.to_string(), known.iter().map(String::as_str));
            bail!("there is no credential {name}.{hint} `eaglegate credentials set {name}` saves it");
        };
        let secret = SealingKeys::read(&self.key_file)?.open(&self.binding(&name.group, &name.name), &sealed);
        parse_object(&secret.with_context(|| {
            format!("the credential {name} was sealed under another master key, region or name; save it again")
        })?)
    }

    pub fn set(&self, name: &Name, value: &Map<String, Value>) -> anyhow::Result<()> {
        let _lock = self.files.lock(File::lock)?;
        let stored = match self.own_group(&name.group) {
            // The file is Eagle's or another region's. It is kept, because its owner may still need it.
            Err(problem) if !problem.is::<io::Error>() => self.files.set_aside(&name.group).map(|()| None)?,
            stored => stored?,
        };
        let mut group = stored.unwrap_or_else(|| Group::new(&self.region, []));
        let sealed = SealingKeys::read(&self.key_file)?
            .seal(&self.binding(&name.group, &name.name), &serde_json::to_string(value)?);
        group.credentials.insert(name.name.clone(), sealed);
        self.files.write(&name.group, &group)
    }

    /// Returns false if the credential did not exist.
    pub fn remove(&self, name: &Name) -> anyhow::Result<bool> {
        let _lock = self.files.lock(File::lock)?;
        let Some(mut group) = self.own_group(&name.group)? else { return Ok(false) };
        let existed = group.credentials.remove(&name.name).is_some();
        self.files.write(&name.group, &group).map(|()| existed)
    }

    /// Lists the names that match `prefix`, which is a group or a whole name.
    pub fn list(&self, prefix: Option<&str>) -> anyhow::Result<Vec<String>> {
        let groups = self.files.all()?.into_iter().filter(|(group, _)| group != TASK_GROUP);
        let names =
            groups.flat_map(|(group, file)| file.credentials.into_keys().map(move |name| format!("{group}/{name}")));
        Ok(names
            .filter(|name| prefix.is_none_or(|prefix| name == prefix || name.starts_with(&format!("{prefix}/"))))
            .collect())
    }

    /// Seals everything under a new master key, and returns the number of credentials. It is safe to kill this and run
    /// it again.
    pub fn rotate_key(&self) -> anyhow::Result<usize> {
        let _lock = self.files.lock(File::lock)?;
        // Every group must be read first, because one that missed the rotation could never be opened again.
        let (groups, new) = (self.files.all()?, SealingKeys::generate());
        let both = new.followed_by(SealingKeys::read(&self.key_file)?);
        both.write(&self.key_file)?;
        let mut count = 0;
        for (name, mut group) in groups {
            for (entry, sealed) in &mut group.credentials {
                let binding = binding(&group.region, &name, entry);
                if let Some(secret) = both.open(&binding, sealed) {
                    *sealed = new.seal(&binding, &secret);
                    count += usize::from(name != TASK_GROUP);
                }
            }
            self.files.write(&name, &group)?;
        }
        new.write(&self.key_file).map(|()| count)
    }

    /// Seals a secret that a task must keep.
    pub fn seal(&self, secret: &str) -> anyhow::Result<String> {
        Ok(self.task_keys()?.seal(TASK_GROUP, secret))
    }

    pub fn unseal(&self, sealed: &str) -> anyhow::Result<String> {
        self.task_keys()?
            .open(TASK_GROUP, sealed)
            .context("the task's secret was sealed in another home; send it again")
    }

    fn task_keys(&self) -> anyhow::Result<SealingKeys> {
        let _lock = self.files.lock(File::lock_shared)?;
        let sealed =
            self.files.read(TASK_GROUP)?.and_then(|mut group| group.credentials.remove("key")).unwrap_or_default();
        let opened = SealingKeys::read(&self.key_file)?.open(TASK_GROUP, &sealed);
        SealingKeys::parse(
            &opened.with_context(|| format!("{} is not this home's master key", self.key_file.display()))?,
        )
    }

    /// Reads a group, and fails if it belongs to another region.
    fn own_group(&self, name: &str) -> anyhow::Result<Option<Group>> {
        let group = self.files.read(name)?;
        if let Some(Group { region, .. }) = group.as_ref().filter(|group| group.region != self.region) {
            bail!(
                "{name}.json belongs to the region {region}, and this is {}; save its credentials again here",
                self.region
            );
        }
        Ok(group)
    }

    fn binding(&self, group: &str, name: &str) -> String {
        binding(&self.region, group, name)
    }
}

fn binding(region: &str, group: &str, name: &str) -> String {
    if group == TASK_GROUP { TASK_GROUP.into() } else { format!("{group}/{name}/{region}") }
}
