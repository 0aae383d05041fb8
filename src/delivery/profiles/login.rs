//! Reads a sink's `credentials`, which are written in place or stored, and the key file that they name.

use anyhow::Context;
use serde_json::Value;

use super::Profiles;
use crate::delivery::credentials::Name;
use crate::delivery::transport::Login;
use crate::platform::definitions::Keys;

impl Profiles {
    /// `given` is an object, or the name of a stored credential. The flag is true for an object, where an unknown key
    /// is an error. A stored credential may have further keys.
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
        let private_key = keys
            .trimmed("private_key")?
            .map(|name| self.home.read_certificate_file(&name))
            .transpose()
            .context("private_key")?;
        // This key is accepted but ignored, because the key file shows its own type.
        keys.take("private_key_type");
        let login = Login {
            user: keys.trimmed("user_id")?.or(keys.trimmed("access_key_id")?),
            password: keys.text("password")?.or(keys.text("secret_access_key")?),
            private_key: private_key.map(|bytes| encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n")),
            passphrase: keys.text("passphrase")?,
            token: keys.text("token")?,
        };
        if is_embedded { keys.finish().context("credentials").map(|()| login) } else { Ok(login) }
    }
}
