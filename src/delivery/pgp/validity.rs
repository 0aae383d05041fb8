//! Decides whether a key may be used now. If it may not, the error tells its owner what to do.

use std::sync::LazyLock;

use anyhow::{anyhow, bail, ensure};
use sequoia_openpgp::KeyHandle;
use sequoia_openpgp::cert::amalgamation::ValidateAmalgamation;
use sequoia_openpgp::cert::{Cert, ValidCert};
use sequoia_openpgp::packet::Tag;
use sequoia_openpgp::parse::stream::GoodChecksum;
use sequoia_openpgp::policy::{AsymmetricAlgorithm, Policy, StandardPolicy};
use sequoia_openpgp::types::{HashAlgorithm, RevocationStatus, SymmetricAlgorithm};

use super::{PublicKey, SecretKey};

static STANDARD: StandardPolicy<'static> = StandardPolicy::new();
pub(super) static WEAK: LazyLock<StandardPolicy<'static>> = LazyLock::new(|| {
    use AsymmetricAlgorithm::{DSA1024, DSA2048, DSA3072, DSA4096, RSA1024};
    let mut policy = StandardPolicy::new();
    policy.accept_hash(HashAlgorithm::SHA1);
    [RSA1024, DSA1024, DSA2048, DSA3072, DSA4096].into_iter().for_each(|each| policy.accept_asymmetric_algo(each));
    policy
});
/// Lets through what is judged later, with a better message: each signature by the policy of its key, and the packets
/// that cannot be trusted. An old cipher is accepted, because refusing a file would not make it secret again.
pub(super) static FOR_READING: LazyLock<StandardPolicy<'static>> = LazyLock::new(|| {
    let mut policy = WEAK.clone();
    [Tag::SED, Tag::AED].into_iter().for_each(|each| policy.accept_packet_tag(each));
    (1..=4).map(SymmetricAlgorithm::from).for_each(|each| policy.accept_symmetric_algo(each));
    policy
});

#[derive(Clone)]
pub(super) struct Key {
    pub cert: Cert,
    /// The operator has allowed SHA-1, DSA and RSA-1024 for this key.
    pub allows_weak: bool,
}

impl Key {
    /// Returns each user id, and the name and address in it.
    pub fn names(&self) -> impl Iterator<Item = String> {
        self.cert.userids().flat_map(|binding| {
            let id = binding.userid();
            let parts = [id.name().ok().flatten(), id.email().ok().flatten()].into_iter().flatten().map(str::to_owned);
            parts.chain([id.to_string()])
        })
    }

    pub fn valid(&self) -> anyhow::Result<ValidCert<'_>> {
        self.with_policy_of_key(|policy| self.valid_under(policy))
    }

    /// Returns the newest encryption subkey that is valid now.
    pub fn for_encryption(&self) -> anyhow::Result<PublicKey> {
        self.with_policy_of_key(|policy| {
            let valid = self.valid_under(policy)?;
            // Some libraries write no key flags. GnuPG then decides by the algorithm, and so do we.
            let keys = valid.keys().supported().alive().revoked(false).filter(|key| match key.key_flags() {
                Some(flags) => flags.for_transport_encryption() || flags.for_storage_encryption(),
                None => key.key().pk_algo().for_encryption(),
            });
            let Some(key) = keys.max_by_key(|key| (key.key_flags().is_some(), key.key().creation_time())) else {
                bail!(
                    "the key {} has no valid encryption subkey: each is expired, revoked, or of a kind that is not \
                     supported, such as ElGamal. Ask for a key with a current RSA or Curve25519 subkey",
                    self.name()
                )
            };
            Ok(key.key().clone())
        })
    }

    /// Whether the key is valid, and was made without any part for encryption.
    pub fn only_signs(&self) -> bool {
        let only_signs = |valid: ValidCert<'_>| {
            let subkeys_sign = valid.keys().subkeys().for_signing().count() == self.cert.keys().subkeys().count();
            subkeys_sign && valid.keys().for_signing().next().is_some()
        };
        self.for_encryption().is_err() && self.valid().is_ok_and(only_signs)
    }

    /// The secret keys that a message may be encrypted to, whether they are valid now or not.
    pub fn decryption_keys(&self) -> impl Iterator<Item = SecretKey> {
        let keys = self.cert.keys().secret().filter(|key| {
            let flags = key.with_policy(&*WEAK, None).ok().and_then(|valid| valid.key_flags());
            let may_encrypt =
                flags.is_none_or(|flags| flags.for_transport_encryption() || flags.for_storage_encryption());
            may_encrypt && key.key().pk_algo().for_encryption()
        });
        keys.map(|key| key.key().clone())
    }

    pub fn has_handle(&self, handle: &KeyHandle) -> bool {
        self.cert.keys().any(|key| key.key().key_handle().aliases(handle))
    }

    /// Fails if a signature of this key rests on an algorithm that the operator has not allowed for it.
    pub fn check_strength(&self, GoodChecksum { sig, ka }: &GoodChecksum<'_>) -> anyhow::Result<()> {
        let strong = self.cert.keys().with_policy(&STANDARD, sig.signature_creation_time());
        let has_strong_key = strong.key_handle(ka.key().key_handle()).next().is_some();
        ensure!(
            self.allows_weak || (has_strong_key && STANDARD.signature(sig, Default::default()).is_ok()),
            "its signature by {} uses SHA-1, DSA or RSA below 2048 bits. Ask the sender for SHA-256 and a current key, \
             or allow it with `eaglegate key import --allow-weak FILE`",
            self.name()
        );
        Ok(())
    }

    fn with_policy_of_key<T>(
        &self,
        choose: impl Fn(&'static StandardPolicy) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        if self.allows_weak {
            return choose(&WEAK);
        }
        choose(&STANDARD).or_else(|_| {
            choose(&WEAK)?;
            let renew = format!("gpg --cert-digest-algo SHA256 --quick-set-expire {} 2y", self.cert.fingerprint());
            bail!(
                "the key {} or its subkey is signed with SHA-1, or uses DSA or RSA below 2048 bits. For SHA-1, its \
                 owner can sign it anew with `{renew}` and then `{renew} '*'`; else ask for a new key. \
                 `eaglegate key import --allow-weak FILE` takes it as it is",
                self.name()
            )
        })
    }

    fn valid_under(&self, policy: &'static StandardPolicy) -> anyhow::Result<ValidCert<'_>> {
        let name = self.name();
        let valid = self.cert.with_policy(policy, None);
        let valid =
            valid.map_err(|error| anyhow!("the key {name} is not acceptable ({error:#}); ask for a new key"))?;
        let is_revoked = matches!(valid.revocation_status(), RevocationStatus::Revoked(_));
        ensure!(!is_revoked, "the key {name} is revoked; ask for a new key");
        ensure!(valid.alive().is_ok(), "the key {name} has expired; ask for a renewed key, and import it");
        Ok(valid)
    }

    pub fn name(&self) -> String {
        self.names().last().unwrap_or_else(|| self.cert.fingerprint().to_hex())
    }
}
