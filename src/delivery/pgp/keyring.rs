//! The OpenPGP keys in the certificates folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use chrono::{DateTime, Utc};
use sequoia_openpgp::cert::Cert;
use sequoia_openpgp::crypto::KeyPair;
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::{Fingerprint, KeyHandle};

use super::validity::Key;
use super::{PublicKey, key_file};
use crate::platform::definitions::suggestion;
use crate::platform::home::write_private;

pub struct Keyring {
    folder: PathBuf,
    keys: BTreeMap<Fingerprint, Key>,
    /// The keys that each file holds.
    files: BTreeMap<PathBuf, Vec<Fingerprint>>,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyInfo {
    pub fingerprint: String,
    pub user_ids: Vec<String>,
    pub has_secret: bool,
    /// When the key, or the last of its subkeys for a job, expires or has expired.
    pub expires: Option<DateTime<Utc>>,
    /// The reason why nothing can be encrypted to this key. A partner's key that is made only for signing has none.
    pub problem: Option<String>,
}

impl Keyring {
    /// Copies of one key are merged, so that a revocation in any of them counts.
    pub fn read(folder: &Path) -> Self {
        let mut keyring = Self { folder: folder.into(), keys: BTreeMap::new(), files: BTreeMap::new() };
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        for path in files.map(|file| file.path()).filter(|path| path.is_file()) {
            let bytes =
                fs::read(&path).map_err(|error| tracing::warn!(?path, %error, "a key in this file would not count"));
            for cert in key_file::read(&bytes.unwrap_or_default()).into_iter().flatten() {
                keyring.files.entry(path.clone()).or_default().push(cert.fingerprint());
                _ = keyring.add(cert, false);
            }
        }
        keyring
    }

    /// Stores each key in `bytes` that can be encrypted to or can sign. For any other key, it returns the reason.
    pub fn import(&mut self, bytes: &[u8], allow_weak: bool) -> anyhow::Result<Vec<anyhow::Result<KeyInfo>>> {
        let certs = key_file::read(bytes);
        ensure!(
            certs.iter().any(Result::is_ok),
            "the file holds no OpenPGP key; `gpg --export --armor NAME` writes one"
        );
        let import = |cert: anyhow::Result<Cert>| {
            let key = Key { cert: cert.context("a key cannot be read")?, allows_weak: allow_weak };
            let fingerprint = key.cert.fingerprint();
            // An update of a known key is always accepted, because it may revoke the key.
            if !self.keys.contains_key(&fingerprint) && !key.only_signs() {
                if key.cert.is_tsk() { key.valid().map(drop)? } else { key.for_encryption().map(drop)? }
            }
            let key = self.add(key.cert, allow_weak)?;
            if allow_weak {
                write_private(&self.allow_weak_file(&fingerprint), b"")?;
            }
            write_private(&self.folder.join(format!("{fingerprint}.asc")), &key.cert.as_tsk().armored().to_vec()?)?;
            Ok(info(&key))
        };
        Ok(certs.into_iter().map(import).collect())
    }

    /// Deletes the files that hold the key.
    pub fn remove(self, id: &str) -> anyhow::Result<KeyInfo> {
        let key = self.find(id, |_| true)?;
        let fingerprint = key.cert.fingerprint();
        let files: Vec<_> = self.files.iter().filter(|(_, held)| held.contains(&fingerprint)).collect();
        if let Some((path, _)) = files.iter().find(|(_, held)| held.iter().any(|each| *each != fingerprint)) {
            bail!("{} holds other keys too. Import that file, delete it, and try again", path.display());
        }
        let mark = key.allows_weak.then(|| self.allow_weak_file(&fingerprint));
        for path in files.into_iter().map(|(path, _)| path).chain(&mark) {
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(info(key))
    }

    pub fn list(&self) -> Vec<KeyInfo> {
        self.keys.values().map(info).collect()
    }

    /// Fails unless exactly one key has this name.
    pub fn check_name(&self, id: &str) -> anyhow::Result<()> {
        self.by_name(id).map(drop)
    }

    pub(super) fn by_name(&self, id: &str) -> anyhow::Result<&Key> {
        self.find(id, |key| key.valid().is_ok())
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &Key> {
        self.keys.values()
    }

    /// Names the key that a message refers to, which need not be in the keyring.
    pub(super) fn describe(&self, handle: &KeyHandle) -> String {
        match self.keys().find(|key| key.has_handle(handle)) {
            Some(key) => format!("the key {}", key.name()),
            None => format!("the unknown key {}", handle.to_hex()),
        }
    }

    pub fn recipient(&self, id: &str) -> anyhow::Result<PublicKey> {
        self.find(id, |key| key.for_encryption().is_ok())?.for_encryption()
    }

    pub fn signer(&self, id: &str, passphrase: Option<&str>) -> anyhow::Result<KeyPair> {
        let valid = self.find(id, |key| key.cert.is_tsk() && key.valid().is_ok())?.valid()?;
        let keys = valid.keys().secret().supported().alive().revoked(false).filter(|key| match key.key_flags() {
            Some(flags) => flags.for_signing(),
            // Recipients accept a subkey's signature only if its flags allow signing. So without flags, only the
            // primary key signs.
            None => key.key().fingerprint() == valid.fingerprint() && key.key().pk_algo().for_signing(),
        });
        let key = keys.max_by_key(|key| key.key().creation_time());
        let mut key = key
            .with_context(|| format!("{id} has no secret key that can sign; import `gpg --export-secret-keys`"))?
            .key()
            .clone();
        if key.secret().is_encrypted() {
            let passphrase = passphrase.with_context(|| format!("the signing key {id} needs a passphrase"))?;
            key = key
                .decrypt_secret(&passphrase.into())
                .ok()
                .with_context(|| format!("the passphrase of {id} is wrong"))?;
        }
        key.into_keypair()
    }

    fn add(&mut self, cert: Cert, allow_weak: bool) -> anyhow::Result<Key> {
        let fingerprint = cert.fingerprint();
        let known = self.keys.get(&fingerprint).map(|known| known.cert.clone());
        let cert = known.map_or(Ok(cert.clone()), |known| known.merge_public_and_secret(cert))?;
        let key = Key { cert, allows_weak: allow_weak || self.allow_weak_file(&fingerprint).exists() };
        self.keys.insert(fingerprint, key.clone());
        Ok(key)
    }

    /// The empty file that records that the operator has allowed this weak key.
    fn allow_weak_file(&self, fingerprint: &Fingerprint) -> PathBuf {
        self.folder.join(format!("{fingerprint}.allow-weak"))
    }

    /// Finds a key by a whole user id, by the name or address in one, or by a key id or fingerprint.
    ///
    /// If both a usable and an unusable key match, the usable one is chosen, since it is probably the replacement.
    fn find(&self, id: &str, is_usable: impl Fn(&Key) -> bool) -> anyhow::Result<&Key> {
        let handle = id.parse::<KeyHandle>().ok();
        let fits = |key: &&Key| {
            key.names().any(|name| name.to_lowercase() == id.trim().to_lowercase())
                || handle.as_ref().is_some_and(|handle| key.has_handle(handle))
        };
        let (usable, unusable): (Vec<_>, Vec<_>) = self.keys.values().filter(fits).partition(|key| is_usable(key));
        let newest_unusable = unusable.into_iter().max_by_key(|key| key.cert.primary_key().key().creation_time());
        match (usable.as_slice(), newest_unusable) {
            (&[key], _) | ([], Some(key)) => Ok(key),
            ([], None) => {
                let known: Vec<String> = self.keys.values().flat_map(Key::names).collect();
                let hint = suggestion(id, known.iter().map(String::as_str));
                bail!("no OpenPGP key is called \"{id:.200}\".{hint} `eaglegate key import FILE` adds one")
            }
            (several, _) => {
                let fingerprints: Vec<String> = several.iter().map(|key| key.cert.fingerprint().to_hex()).collect();
                bail!(
                    "several OpenPGP keys are called \"{id:.200}\"; name one by its fingerprint: {}",
                    fingerprints.join(", ")
                )
            }
        }
    }
}

fn info(key: &Key) -> KeyInfo {
    let (cert, for_encryption) = (&key.cert, key.for_encryption());
    KeyInfo {
        fingerprint: cert.fingerprint().to_hex(),
        user_ids: cert.userids().map(|binding| binding.userid().to_string().replace(char::is_control, " ")).collect(),
        has_secret: cert.is_tsk(),
        expires: key.expires(),
        problem: for_encryption.err().filter(|_| cert.is_tsk() || !key.only_signs()).map(|problem| problem.to_string()),
    }
}
