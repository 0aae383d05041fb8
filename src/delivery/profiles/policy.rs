//! Reads encryption policies. Any mistake in one is an error, so that a file is never sent unencrypted by accident.

use anyhow::{Context, bail};
use serde_json::Value;

use super::Profiles;
use crate::delivery::pgp::{Encryption, Keyring};
use crate::platform::definitions::{Keys, json, suggestion};

impl Profiles {
    pub(super) fn encryption(&self, policy: Value) -> anyhow::Result<Encryption> {
        let mut keys = Keys::of(self.resolve_policy(policy)?, "it is empty; unless it is a file/name, it")?;
        let armor = match keys.take("armor") {
            None | Some(Value::Null | Value::Bool(false)) => false,
            Some(Value::String(text)) => !matches!(text.trim().to_ascii_lowercase().as_str(), "" | "false" | "no"),
            Some(_) => true,
        };
        keys.choice("codec", &[("GPG", ()), ("PGP", ())])?;
        let (credentials, sign_with) = (keys.take("credentials"), keys.take("sign_with"));
        keys.finish()?;

        let keyring = Keyring::read(&self.home.certificates());
        let (recipient, _) =
            self.key_name(&credentials.context("credentials with the recipient's client_id is missing")?)?;
        let signer = sign_with.map(|signer| {
            let (id, passphrase) = match &signer {
                Value::String(id) if !id.contains('/') => (id.clone(), None),
                credentials => self.key_name(credentials)?,
            };
            keyring.signer(&id, passphrase.as_deref())
        });
        Ok(Encryption {
            recipient: keyring.recipient(&recipient)?,
            signer: signer.transpose().context("sign_with")?,
            armor,
        })
    }

    /// Reads the policy from its file if it is a `file/name` reference. Any other value is returned as it is.
    pub(super) fn resolve_policy(&self, policy: Value) -> anyhow::Result<Value> {
        let Some(reference) = policy.as_str().map(str::trim).filter(|text| !text.is_empty()) else { return Ok(policy) };
        let Ok([file, name]) =
            <[&str; 2]>::try_from(crate::platform::home::relative_parts(reference).unwrap_or_default())
        else {
            bail!("a policy is named file/name");
        };
        let file = format!("{}.json", file.trim_end_matches(".json"));
        let read = || {
            let mut keys = Keys::of(json::read(&self.home.encryptions().join(&file))?, "the file")?;
            let policies = keys.take("encryption_policies").unwrap_or_default();
            keys.finish()?;
            let known = policies.as_object().into_iter().flat_map(|policies| policies.keys().map(String::as_str));
            policies.get(name).cloned().with_context(|| format!("it has no policy {name}.{}", suggestion(name, known)))
        };
        read().with_context(|| file.clone())
    }

    /// Returns the `client_id` that names an OpenPGP key, and its passphrase.
    fn key_name(&self, credentials: &Value) -> anyhow::Result<(String, Option<String>)> {
        let (mut keys, is_embedded) = self.credential_keys(credentials)?;
        let name = (keys.required("client_id")?, keys.text("passphrase")?);
        if is_embedded { keys.finish().map(|()| name) } else { Ok(name) }
    }
}
