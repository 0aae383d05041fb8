//! Lists what a configuration was read from, so that a reload can say what has changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use blake3::Hash;
use serde_json::Value;

use crate::entrances::http::Certificate;
use crate::platform::definitions::{Table, toml_files};
use crate::platform::home::{Home, in_any_case};

/// The folders of the home that hold definitions.
const FOLDERS: [&str; 6] = ["streams", "feeds", "mappings", "workflows", "calendars", "schedules"];
const SETTINGS_FILE: &str = "eaglegate.toml";
/// The settings that a reload puts into force. All others need a restart.
const RELOADED_SETTINGS: [&str; 11] = [
    "alerts",
    "allowed_hosts",
    "archive_grace",
    "console_url",
    "endpoints",
    "file_sink_root",
    "ftp_files_location",
    "reuse_archive_names",
    "time_zone",
    "tls_certificate",
    "tls_key",
];

/// It holds only hashes, because settings may be secret.
type Hashes = BTreeMap<String, Hash>;

#[derive(Clone, Default)]
pub struct Inventory {
    /// By the path in the home. These are the same for all nodes.
    files: Hashes,
    /// By the key. Variables and flags may give each node settings of its own.
    settings: Hashes,
    certificate: Option<Hash>,
}

impl Inventory {
    pub(super) fn of_files(home: &Home) -> Self {
        let definitions = FOLDERS.iter().flat_map(|folder| toml_files(&home.root().join(folder)).unwrap_or_default());
        let hash = |path: &Path| Some(blake3::hash(&std::fs::read(path).ok()?));
        let name = |path: &Path| Some(path.strip_prefix(home.root()).ok()?.to_string_lossy().into_owned());
        let mut files: Hashes = definitions.filter_map(|path| name(&path).zip(hash(&path))).collect();
        files.extend(hash(&in_any_case(&home.settings_file())).map(|hash| (SETTINGS_FILE.into(), hash)));
        Self { files, ..Self::default() }
    }

    pub(super) fn with_settings(mut self, table: &Table, certificate: Option<&Certificate>) -> Self {
        let mut add =
            |name: String, value: &Value| self.settings.insert(name, blake3::hash(value.to_string().as_bytes()));
        for (key, value) in table {
            match value.as_object().filter(|_| key == "endpoints") {
                Some(named) => named.iter().for_each(|(name, value)| _ = add(format!("{key}.{name}"), value)),
                None => _ = add(key.clone(), value),
            }
        }
        Self { certificate: certificate.map(|certificate| certificate.hash()), ..self }
    }

    pub(super) fn hash_files(&self) -> String {
        blake3::hash(format!("{:?}", self.files).as_bytes()).to_string()
    }

    /// Describes what a reload from `self` to `new` puts into force, as in "added streams/acme.toml".
    pub(super) fn changes(&self, new: &Self) -> Vec<String> {
        let files = differences(&self.files, &new.files).filter(|(name, _)| *name != SETTINGS_FILE);
        let settings = differences(&self.settings, &new.settings).filter(|(key, _)| self.can_reload(new, key));
        let is_renewed = self.certificate.zip(new.certificate).is_some_and(|(old, new)| old != new);
        let certificate = is_renewed.then_some(("the TLS certificate", "changed"));
        files.chain(settings).chain(certificate).map(|(name, change)| format!("{change} {name}")).collect()
    }

    /// Lists the settings in which `new` differs, and that a reload cannot change.
    pub(super) fn needs_restart(&self, new: &Self) -> Vec<String> {
        let keys = differences(&self.settings, &new.settings).map(|(key, _)| key);
        keys.filter(|key| !self.can_reload(new, key)).map(str::to_owned).collect()
    }

    pub(super) fn differs_in_stream(&self, new: &Self, stream: &str) -> bool {
        let file = format!("streams/{stream}.toml");
        differences(&self.files, &new.files).any(|(name, _)| name.eq_ignore_ascii_case(&file))
    }

    fn can_reload(&self, new: &Self, key: &str) -> bool {
        // A listener takes another certificate, but cannot turn TLS on or off.
        let turns_tls = key.starts_with("tls_") && self.certificate.is_some() != new.certificate.is_some();
        !turns_tls && RELOADED_SETTINGS.contains(&key.split('.').next().unwrap_or(key))
    }
}

/// Returns each name that differs, with the verb for its change.
fn differences<'a>(old: &'a Hashes, new: &'a Hashes) -> impl Iterator<Item = (&'a str, &'static str)> {
    let names = BTreeSet::from_iter(old.keys().chain(new.keys()));
    names.into_iter().filter_map(|name| match (old.get(name), new.get(name)) {
        (None, _) => Some((name.as_str(), "added")),
        (_, None) => Some((name.as_str(), "removed")),
        (old, new) => (old != new).then_some((name.as_str(), "changed")),
    })
}
