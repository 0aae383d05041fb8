//! The OpenPGP keys in the certificates folder.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use chrono::{DateTime, Utc};
use sequoia_openpgp::cert::{Cert, CertParser, ValidCert};
use sequoia_openpgp::crypto::KeyPair;
use sequoia_openpgp::parse::Parse;
use sequoia_openpgp::policy::StandardPolicy;
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::types::RevocationStatus;
use sequoia_openpgp::{Fingerprint, KeyHandle};

use super::PublicKey;
use crate::definitions::suggestion;

static POLICY: StandardPolicy<'static> = StandardPolicy::new();

pub struct Keyring {
    folder: PathBuf,
    certs: BTreeMap<Fingerprint, Cert>,
}

#[derive(serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct KeyInfo {
    pub fingerprint: String,
    pub user_ids: Vec<String>,
    pub has_secret: bool,
    pub expires: Option<DateTime<Utc>>,
    /// Why nothing can be encrypted to it.
    pub problem: Option<String>,
}

impl Keyring {
    /// Copies of one key are merged, so that a revocation in any of them counts.
    pub fn read(folder: &Path) -> Self {
        let mut keyring = Self { folder: folder.into(), certs: BTreeMap::new() };
        let files = fs::read_dir(folder).into_iter().flatten().flatten();
        let read = |path: PathBuf| {
            fs::read(&path).map_err(|error| tracing::warn!(?path, %error, "a key in this file would not count")).ok()
        };
        for bytes in files.map(|file| file.path()).filter(|path| path.is_file()).filter_map(read) {
            // SSH keys and known_hosts live here too, and simply hold no OpenPGP key.
            CertParser::from_bytes(&bytes)
                .into_iter()
                .flatten()
                .map_while(Result::ok)
                .for_each(|cert| _ = keyring.add(cert));
        }
        keyring
    }

    /// Stores the keys in `bytes`, unless one of them can neither be encrypted to nor sign.
    pub fn import(&mut self, bytes: &[u8]) -> anyhow::Result<Vec<KeyInfo>> {
        let certs = CertParser::from_bytes(bytes).and_then(Iterator::collect::<Result<Vec<_>, _>>).unwrap_or_default();
        ensure!(!certs.is_empty(), "the file holds no OpenPGP key; `gpg --export --armor NAME` writes one");
        // An update of a known key is always taken: it may be its revocation.
        for cert in certs.iter().filter(|cert| !self.certs.contains_key(&cert.fingerprint())) {
            if cert.is_tsk() { valid(cert).map(drop)? } else { encryption_key(cert).map(drop)? }
        }
        let stored = certs.into_iter().map(|cert| {
            let cert = self.add(cert)?;
            let path = self.folder.join(format!("{}.asc", cert.fingerprint()));
            crate::home::write_private(&path, &cert.as_tsk().armored().to_vec()?)?;
            Ok(info(&cert))
        });
        stored.collect()
    }

    pub fn list(&self) -> Vec<KeyInfo> {
        self.certs.values().map(info).collect()
    }

    pub fn recipient(&self, id: &str) -> anyhow::Result<PublicKey> {
        encryption_key(self.find(id)?).map(|(key, _)| key)
    }

    pub fn signer(&self, id: &str, passphrase: Option<&str>) -> anyhow::Result<KeyPair> {
        let keys = valid(self.find(id)?)?.keys().secret().supported().alive().revoked(false).for_signing();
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

    fn add(&mut self, cert: Cert) -> anyhow::Result<Cert> {
        let known = self.certs.get(&cert.fingerprint()).cloned();
        let cert = known.map_or(Ok(cert.clone()), |known| known.merge_public_and_secret(cert))?;
        self.certs.insert(cert.fingerprint(), cert.clone());
        Ok(cert)
    }

    /// By a whole user id, its name or its address, or by a key id or fingerprint.
    fn find(&self, id: &str) -> anyhow::Result<&Cert> {
        let handle = id.parse::<KeyHandle>().ok();
        let fits = |cert: &&Cert| {
            names(cert).any(|name| name.to_lowercase() == id.trim().to_lowercase())
                || handle.as_ref().is_some_and(|handle| cert.keys().any(|key| key.key().key_handle().aliases(handle)))
        };
        match self.certs.values().filter(fits).collect::<Vec<_>>().as_slice() {
            [cert] => Ok(cert),
            [] => {
                let known: Vec<String> = self.certs.values().flat_map(names).collect();
                let hint = suggestion(id, known.iter().map(String::as_str));
                bail!("no OpenPGP key is called \"{id:.200}\".{hint} `eaglegate key import FILE` adds one")
            }
            several => {
                let fingerprints: Vec<String> = several.iter().map(|cert| cert.fingerprint().to_hex()).collect();
                bail!(
                    "several OpenPGP keys are called \"{id:.200}\"; name one by its fingerprint: {}",
                    fingerprints.join(", ")
                )
            }
        }
    }
}

fn names(cert: &Cert) -> impl Iterator<Item = String> {
    cert.userids().flat_map(|binding| {
        let id = binding.userid();
        let parts = [id.name().ok().flatten(), id.email().ok().flatten()].into_iter().flatten().map(str::to_owned);
        parts.chain([id.to_string()])
    })
}

fn valid(cert: &Cert) -> anyhow::Result<ValidCert<'_>> {
    let name = names(cert).last().unwrap_or_else(|| cert.fingerprint().to_hex());
    let valid = cert.with_policy(&POLICY, None).map_err(|error| {
        anyhow::anyhow!(
            "the key {name} is not acceptable ({error:#}). If it is signed with SHA-1, its owner can sign it anew with \
             `gpg --cert-digest-algo SHA256 --quick-set-expire`; else ask for a new key"
        )
    })?;
    ensure!(
        !matches!(valid.revocation_status(), RevocationStatus::Revoked(_)),
        "the key {name} is revoked; ask for a new key"
    );
    ensure!(valid.alive().is_ok(), "the key {name} has expired; ask for a renewed key, and import it");
    Ok(valid)
}

/// The newest subkey that is valid now, and when it expires.
fn encryption_key(cert: &Cert) -> anyhow::Result<(PublicKey, Option<DateTime<Utc>>)> {
    let valid = valid(cert)?;
    let keys = valid.keys().supported().alive().revoked(false).for_transport_encryption().for_storage_encryption();
    let key = keys.max_by_key(|key| key.key().creation_time()).with_context(|| {
        format!(
            "the key {} has no valid encryption subkey: each is expired, revoked, or of a kind that is not supported, \
             such as ElGamal. Ask for a key with a current RSA or Curve25519 subkey",
            names(cert).last().unwrap_or_else(|| cert.fingerprint().to_hex())
        )
    })?;
    let expires = key.key_expiration_time().into_iter().chain(valid.primary_key().key_expiration_time()).min();
    Ok((key.key().clone(), expires.map(DateTime::from)))
}

fn info(cert: &Cert) -> KeyInfo {
    let key = encryption_key(cert);
    KeyInfo {
        fingerprint: cert.fingerprint().to_hex(),
        user_ids: cert.userids().map(|binding| binding.userid().to_string().replace(char::is_control, " ")).collect(),
        has_secret: cert.is_tsk(),
        expires: match &key {
            Ok((_, expires)) => *expires,
            // A key of our own may be only for signing.
            Err(_) => valid(cert).ok().and_then(|cert| cert.primary_key().key_expiration_time()).map(DateTime::from),
        },
        problem: key.err().map(|problem| problem.to_string()),
    }
}
