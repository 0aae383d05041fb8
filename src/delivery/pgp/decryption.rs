//! Decrypts a partner's message, and checks its signatures.

use std::io::{self, BufRead, BufReader, Write};

use anyhow::anyhow;
use encoding_rs_io::DecodeReaderBytesBuilder;
use sequoia_openpgp::crypto::SessionKey;
use sequoia_openpgp::packet::{PKESK, SKESK, Tag};
use sequoia_openpgp::parse::stream::{
    DecryptionHelper, DecryptorBuilder, MessageStructure, VerificationHelper, VerifierBuilder,
};
use sequoia_openpgp::parse::{PacketParser, Parse};
use sequoia_openpgp::types::SymmetricAlgorithm;
use sequoia_openpgp::{Cert, KeyHandle};

use super::signatures::{self, Signed};
use super::validity::FOR_READING;
use super::{Keyring, passphrases};
use crate::delivery::credentials::Credentials;
use crate::formats::archive::is_armored;

/// The library holds this much plaintext back until the message is verified. Callers hold back all of it anyway.
const HELD_BACK: usize = 256 << 10;
/// The cause is not told in more detail, since that would help a sender to guess the plaintext of a changed message.
const DAMAGED: &str = "the OpenPGP message is truncated or damaged; ask for it again, and check that it is transferred \
                       in binary mode";

#[derive(Debug, thiserror::Error)]
pub enum NotOpened {
    /// What is wrong with the message or the keys.
    #[error("{0}")]
    Refused(String),
    /// The message could not be read from our disk, or the plaintext could not be written.
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Decryption<'a> {
    pub keyring: &'a Keyring,
    pub credentials: &'a Credentials,
    /// The name of the key whose signature is looked for.
    pub signed_by: Option<&'a str>,
}

impl Decryption<'_> {
    /// Writes the plaintext of an encrypted or signed message. What is written counts only if this succeeds.
    pub fn open(&self, mut message: impl BufRead + Send + Sync, out: &mut dyn Write) -> Result<Signed, NotOpened> {
        let head = message.fill_buf()?;
        let is_cleartext = is_armored(head) && encoding_rs::UTF_8.decode(head).0.contains("BEGIN PGP SIGNED MESSAGE");
        let message = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(message);
        let mut helper = Helper { decryption: self, signed: Signed::No, problem: None };
        let read = || {
            let rest = if is_cleartext {
                let builder = VerifierBuilder::from_reader(message)?.buffer_size(HELD_BACK);
                let mut plaintext = builder.with_policy(&*FOR_READING, None, &mut helper)?;
                copy(&mut plaintext, out)?;
                plaintext.reader()
            } else {
                let builder = DecryptorBuilder::from_reader(message)?.buffer_size(HELD_BACK);
                let mut plaintext = builder.with_policy(&*FOR_READING, None, &mut helper)?;
                copy(&mut plaintext, out)?;
                plaintext.reader()
            };
            let Some(mut rest) = rest else { return Ok(false) };
            anyhow::Ok(memchr::memmem::find(rest.data(HELD_BACK)?, b"-----BEGIN PGP").is_some())
        };
        match (read(), helper.problem) {
            (Ok(false), _) => Ok(helper.signed),
            (Ok(true), _) => Err(NotOpened::Refused("it holds several OpenPGP messages; send each as a file".into())),
            (Err(_), Some(problem)) => Err(NotOpened::Refused(problem)),
            (Err(error), None) => {
                Err(match error.downcast::<NotOpened>().map_err(anyhow::Error::downcast::<io::Error>) {
                    Ok(not_written) => not_written,
                    Err(Ok(error)) if error.raw_os_error().is_some() => NotOpened::Io(error),
                    Err(_) => NotOpened::Refused(DAMAGED.into()),
                })
            }
        }
    }
}

/// Like `io::copy`, but an error in writing is a [`NotOpened`], so that it does not pass for damage.
fn copy(plaintext: impl io::Read, out: &mut dyn Write) -> anyhow::Result<()> {
    let mut plaintext = BufReader::with_capacity(HELD_BACK, plaintext);
    while let chunk @ [_, ..] = plaintext.fill_buf()? {
        let length = out.write(chunk).map_err(NotOpened::Io)?;
        plaintext.consume(length);
    }
    Ok(())
}

struct Helper<'a> {
    decryption: &'a Decryption<'a>,
    signed: Signed,
    /// Why the helper has stopped the reading. The library passes its errors on in several wrappings.
    problem: Option<String>,
}

impl Helper<'_> {
    fn refuse(&mut self, problem: impl ToString) -> anyhow::Error {
        self.problem = Some(problem.to_string());
        anyhow!("the message is refused")
    }
}

impl VerificationHelper for &mut Helper<'_> {
    fn inspect(&mut self, parser: &PacketParser<'_>) -> anyhow::Result<()> {
        match parser.packet.tag() {
            Tag::SED => Err(self.refuse(
                "it is encrypted without an integrity check, so a change could not be noticed. Ask the sender to turn \
                 on the integrity check (MDC)",
            )),
            Tag::AED => Err(self.refuse(
                "it is encrypted in GnuPG's own OCB mode, which is not part of OpenPGP. Remove OCB from our key's \
                 preferences with `gpg --edit-key` and `setpref`, and give the sender that key",
            )),
            _ => Ok(()),
        }
    }

    fn get_certs(&mut self, issuers: &[KeyHandle]) -> anyhow::Result<Vec<Cert>> {
        let keys = self.decryption.keyring.keys().filter(|key| issuers.iter().any(|issuer| key.has_handle(issuer)));
        Ok(keys.map(|key| key.cert.clone()).collect())
    }

    fn check(&mut self, structure: MessageStructure<'_>) -> anyhow::Result<()> {
        let Decryption { keyring, signed_by, .. } = self.decryption;
        self.signed = signatures::check(structure, keyring, *signed_by).map_err(|problem| self.refuse(problem))?;
        Ok(())
    }
}

impl DecryptionHelper for &mut Helper<'_> {
    /// Keys that have expired or are revoked decrypt too, since a file may be older than that.
    fn decrypt(
        &mut self,
        session_keys: &[PKESK],
        _: &[SKESK],
        algorithm: Option<SymmetricAlgorithm>,
        decrypt: &mut dyn FnMut(Option<SymmetricAlgorithm>, &SessionKey) -> bool,
    ) -> anyhow::Result<Option<Cert>> {
        let Decryption { keyring, credentials, .. } = self.decryption;
        let mut problem = None;
        for key in keyring.keys() {
            for secret in key.decryption_keys() {
                // A sender may hide the recipient, and then each key is tried.
                let is_for_it = |each: &&PKESK| each.recipient().is_none_or(|to| to.aliases(secret.key_handle()));
                for session_key in session_keys.iter().filter(is_for_it) {
                    match passphrases::unlock(credentials, key, secret.clone()) {
                        Ok(mut pair) => {
                            if session_key.decrypt(&mut pair, algorithm).is_some_and(|(used, key)| decrypt(used, &key))
                            {
                                return Ok(Some(key.cert.clone()));
                            }
                            problem = problem.or(session_key.recipient().map(|_| DAMAGED.to_owned()));
                        }
                        Err(locked) => problem = Some(format!("{locked:#}")),
                    }
                }
            }
        }
        Err(self.refuse(problem.unwrap_or_else(|| wrong_key(keyring, session_keys))))
    }
}

fn wrong_key(keyring: &Keyring, session_keys: &[PKESK]) -> String {
    if session_keys.is_empty() {
        return "it is encrypted with a passphrase; ask the sender to encrypt it to our public key".into();
    }
    let name = |each: &PKESK| each.recipient().map_or("a hidden key".into(), |handle| keyring.describe(&handle));
    format!(
        "it is encrypted to {}, and the keyring has no secret key for that. Import ours with `eaglegate key import` and \
         retry the task, or give the sender our current public key",
        session_keys.iter().take(5).map(name).collect::<Vec<_>>().join(" and ")
    )
}
