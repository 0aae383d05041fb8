//! How an entry signs in: its `credentials`, written in place or stored, and the files that they name.

use anyhow::{Context, bail};
use serde_json::Value;

use super::Profiles;
use crate::delivery::credentials::Name;
use crate::delivery::transport::{Endpoint, Login};
use crate::platform::definitions::Keys;

impl Profiles {
    /// The keys of `credentials`, which is an object or the name of a stored one, and whether they are all ours to know.
    pub(super) fn credential_keys(&self, given: &Value) -> anyhow::Result<(Keys, bool)> {
        match given {
            Value::String(name) => {
                Ok((Keys::of(self.credentials.get(&Name::parse(name)?)?.into(), "credentials")?, false))
            }
            other => Ok((Keys::of(other.clone(), "credentials, unless it is a group/name,")?, true)),
        }
    }

    pub(super) fn login(&self, given: Option<&Value>) -> anyhow::Result<Login> {
        let Some(given) = given else { return Ok(Login::default()) };
        let (mut keys, is_embedded) = self.credential_keys(given)?;
        let private_key =
            keys.trimmed("private_key")?.map(|name| self.certificate_file(&name)).transpose().context("private_key")?;
        // The key file says what it is.
        keys.take("private_key_type");
        let login = Login {
            user: keys.trimmed("user_id")?.or(keys.trimmed("access_key_id")?),
            password: keys.text("password")?.or(keys.text("secret_access_key")?),
            private_key: private_key.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n")),
            passphrase: keys.text("passphrase")?,
            token: keys.text("token")?,
            max_connections: None,
        };
        if is_embedded { keys.finish().context("credentials").map(|()| login) } else { Ok(login) }
    }

    pub(super) fn certificate_file(&self, name: &str) -> anyhow::Result<Vec<u8>> {
        let folder = self.home.certificates();
        let parts = crate::platform::home::relative_parts(name)
            .map_err(|problem| anyhow::anyhow!("it must name a file in {}, but {problem}", folder.display()))?;
        std::fs::read(folder.join(parts.join("/")))
            .with_context(|| format!("cannot read {name:.200} in {}", folder.display()))
    }
}

/// What a sign-in lacks for this endpoint.
pub(super) fn check(endpoint: &Endpoint) -> anyhow::Result<()> {
    match endpoint {
        Endpoint::Sftp { login, .. }
            if login.user.is_none() || (login.password.is_none() && login.private_key.is_none()) =>
        {
            bail!("credentials needs user_id, and password or private_key")
        }
        Endpoint::S3 { login, .. } if login.user.is_none() || login.password.is_none() => {
            bail!("credentials needs access_key_id and secret_access_key")
        }
        _ => Ok(()),
    }
}
