//! OpenPGP: the keyring, decryption, and encryption and signing in the form that GnuPG 2.2 reads.

mod decryption;
mod expiry;
mod key_file;
mod keyring;
mod passphrases;
mod signatures;
mod validity;

use std::io::{self, Read, Write};

use sequoia_openpgp::crypto::KeyPair;
use sequoia_openpgp::packet::Key;
use sequoia_openpgp::packet::key::{PublicParts, SecretParts, UnspecifiedRole};
use sequoia_openpgp::serialize::stream::{Armorer, Encryptor, LiteralWriter, Message, Recipient, Signer};
use sequoia_openpgp::types::{Features, HashAlgorithm};

pub use decryption::{Decryption, NotOpened};
pub use keyring::{KeyInfo, Keyring};
pub use passphrases::forget_passphrase;
pub use signatures::Signed;

type PublicKey = Key<PublicParts, UnspecifiedRole>;
type SecretKey = Key<SecretParts, UnspecifiedRole>;

#[derive(Clone)]
pub struct Encryption {
    pub recipient: PublicKey,
    pub signer: Option<KeyPair>,
    pub armor: bool,
}

impl Encryption {
    pub fn extension(&self) -> &'static str {
        if self.armor { "asc" } else { "gpg" }
    }

    pub fn fingerprints(&self) -> String {
        let signer = self.signer.as_ref().map(|signer| signer.public().fingerprint().to_hex());
        format!("{} {}", self.recipient.fingerprint().to_hex(), signer.unwrap_or_default())
    }

    /// `name` is the name of the encrypted file. The message carries it without its ending, because partners' software
    /// names the decrypted file after it.
    pub fn encrypt(&self, name: &str, plain: &mut dyn Read, out: impl Write + Send + Sync) -> anyhow::Result<()> {
        let mut message = Message::new(out);
        if self.armor {
            message = Armorer::new(message).build()?;
        }
        // Always write SEIPDv1, even if the key advertises SEIPDv2, because GnuPG cannot read the newer packet.
        let recipient = Recipient::new(Features::empty().set_seipdv1(), self.recipient.key_handle(), &self.recipient);
        message = Encryptor::for_recipients(message, [recipient]).build()?;
        if let Some(signer) = self.signer.clone() {
            message = Signer::new(message, signer)?.hash_algo(HashAlgorithm::SHA512)?.build()?;
        }
        // The packet has room for 255 bytes of the name.
        let name = decrypted_name(name);
        let mut message = LiteralWriter::new(message).filename(&name[..name.floor_char_boundary(255)])?.build()?;
        io::copy(plain, &mut message)?;
        message.finalize()
    }
}

/// The name without its OpenPGP ending.
pub fn decrypted_name(name: &str) -> &str {
    let is_ending = |ending: &str| ["gpg", "pgp", "asc"].iter().any(|each| each.eq_ignore_ascii_case(ending));
    name.rsplit_once('.').filter(|(_, ending)| is_ending(ending)).map_or(name, |(stem, _)| stem)
}
