//! The passphrases of the keys that decrypt. A key stays locked in the keyring, and its passphrase is sealed as the
//! credential `openpgp/<fingerprint>`.

use anyhow::Context;
use sequoia_openpgp::crypto::KeyPair;

use super::validity::Key;
use super::{Keyring, SecretKey};
use crate::delivery::credentials::{Credentials, Name};

const FIELD: &str = "passphrase";

fn credential(fingerprint: &str) -> anyhow::Result<Name> {
    Name::parse(&format!("openpgp/{fingerprint}"))
}

fn with_passphrase(key: &Key, secret: SecretKey, passphrase: &str) -> anyhow::Result<SecretKey> {
    let unlocked = secret.decrypt_secret(&passphrase.into()).ok();
    unlocked.with_context(|| format!("the passphrase of the key {} is wrong", key.name()))
}

pub(super) fn unlock(credentials: &Credentials, key: &Key, mut secret: SecretKey) -> anyhow::Result<KeyPair> {
    if secret.secret().is_encrypted() {
        let needs = || {
            format!("our key {} needs its passphrase, which `eaglegate key import FILE --passphrase` saves", key.name())
        };
        let name = credential(&key.cert.fingerprint().to_hex())?;
        anyhow::ensure!(!credentials.list(Some(&name.to_string()))?.is_empty(), needs());
        let stored = credentials.get(&name)?;
        secret = with_passphrase(key, secret, stored.get(FIELD).and_then(|text| text.as_str()).with_context(needs)?)?;
    }
    secret.into_keypair()
}

impl Keyring {
    /// Says why this key cannot decrypt although the keyring has its secret part.
    pub fn locked(&self, fingerprint: &str, credentials: &Credentials) -> Option<anyhow::Error> {
        let key = self.by_name(fingerprint).ok()?;
        key.decryption_keys().find_map(|secret| unlock(credentials, key, secret).err())
    }

    /// Checks the passphrase, and saves it. Returns false if the key needs none to decrypt.
    pub fn save_passphrase(&self, fingerprint: &str, passphrase: &str, store: &Credentials) -> anyhow::Result<bool> {
        let key = self.by_name(fingerprint)?;
        let Some(secret) = key.decryption_keys().find(|secret| secret.secret().is_encrypted()) else {
            return Ok(false);
        };
        with_passphrase(key, secret, passphrase)?;
        store.set(&credential(fingerprint)?, &[(FIELD.into(), passphrase.into())].into_iter().collect())?;
        Ok(true)
    }
}

pub fn forget_passphrase(fingerprint: &str, credentials: &Credentials) -> anyhow::Result<()> {
    credentials.remove(&credential(fingerprint)?).map(drop)
}
