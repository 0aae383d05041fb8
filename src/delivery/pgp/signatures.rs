//! Judges the signatures of a partner's message.

use anyhow::{Context, bail};
use sequoia_openpgp::parse::stream::{MessageLayer, MessageStructure, VerificationError};

use super::Keyring;

/// Whether a message has the signature that is looked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Signed {
    Yes,
    No,
    /// It has only the signatures of this key, and perhaps of further ones.
    ByOther(String),
}

impl Signed {
    /// Says why a file must not be used if it has to be signed by `signer`.
    pub fn problem(&self, signer: &str) -> Option<String> {
        match self {
            Self::Yes => None,
            Self::No => Some(format!("it is not signed, and must be signed by {signer}")),
            Self::ByOther(other) => Some(format!("it is signed by {other}, and must be signed by {signer}")),
        }
    }
}

/// Fails if a key of the keyring has made a signature that is not good. One by an unknown key cannot be checked.
pub(super) fn check(message: MessageStructure<'_>, keyring: &Keyring, signer: Option<&str>) -> anyhow::Result<Signed> {
    let wanted = signer.map(|signer| keyring.by_name(signer)).transpose()?.map(|key| key.cert.fingerprint());
    let results = message.into_iter().flat_map(|layer| match layer {
        MessageLayer::SignatureGroup { results } => results,
        _ => Vec::new(),
    });
    let (mut is_signed, mut other) = (false, None);
    for result in results {
        match result {
            Ok(good) => {
                let fingerprint = good.ka.cert().fingerprint();
                let key = keyring.keys().find(|key| key.cert.fingerprint() == fingerprint);
                key.context("its signer is not in the keyring")?.check_strength(&good)?;
                is_signed |= wanted.as_ref() == Some(&fingerprint);
                other = Some(keyring.describe(&fingerprint.into()));
            }
            Err(VerificationError::MissingKey { sig }) => {
                other = Some(sig.get_issuers().first().map_or("a hidden key".into(), |key| keyring.describe(key)));
            }
            Err(VerificationError::BadSignature { ka, error, .. }) => {
                bail!("its signature by {} is bad ({error})", keyring.describe(&ka.cert().key_handle()))
            }
            Err(VerificationError::BadKey { ka, error, .. }) => bail!(
                "it is signed by {}, which was not valid then ({error}). Import the sender's current key, and retry \
                 the task",
                keyring.describe(&ka.cert().key_handle())
            ),
            Err(other) => bail!("its signature cannot be checked ({other})"),
        }
    }
    Ok(if is_signed { Signed::Yes } else { other.map_or(Signed::No, Signed::ByOther) })
}
