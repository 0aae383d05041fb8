//! Checks an inline profile, which is one that came in a message. Its sender must not be able to have the operator's
//! secrets sent to a host of their choosing.

use anyhow::ensure;
use serde_json::Value;

use super::definition::InlineParts;
use super::{Profiles, SinkDefinition};
use crate::delivery::credentials::Name;
use crate::delivery::transport::{Endpoint, Login, Server};

impl Profiles {
    pub(super) fn check_inline(&self, definition: &SinkDefinition, parts: &InlineParts) -> anyhow::Result<()> {
        let InlineParts { own, included } = parts;
        let keeps_policy = included.policy.is_none() || definition.policy == included.policy;
        ensure!(keeps_policy, "an inline profile cannot change the encryption_policy of an included sink");

        let endpoint = self.endpoint_without_login(definition)?;
        let server = endpoint.server();
        let on_disk = self.files().into_iter().filter_map(|(_, parsed)| parsed.ok());
        let on_disk = on_disk.flat_map(|parsed| parsed.named.into_values().chain(parsed.data_sinks));
        let at_server: Vec<SinkDefinition> = on_disk
            .filter(|other| self.endpoint_without_login(other).is_ok_and(|place| place.is_same_server(&endpoint)))
            .collect();
        let shown = server.as_ref().map_or("a local folder".into(), Server::to_string);
        if let Some(server) = &server {
            ensure!(
                endpoint.is_trusted_host()
                    || !at_server.is_empty()
                    || self.allowed_hosts.iter().any(|host| server.is_named_by(host)),
                "an inline profile cannot reach {server}. The operator can add it to allowed_hosts, or for SFTP run `eaglegate trust {server}`"
            );
        }

        let from_sender =
            own.credentials.clone().filter(Value::is_object).map(|credentials| ("credentials", credentials));
        for secret in self.secrets(definition).iter().filter(|secret| Some(*secret) != from_sender.as_ref()) {
            let is_paired = at_server.iter().any(|other| self.secrets(other).contains(secret));
            ensure!(
                is_paired || server.as_ref().is_some_and(|server| self.lists_host(&secret.1, server)),
                "an inline profile cannot use this {} with {shown}: no profile on disk pairs them, and no hosts list allows it",
                secret.0
            );
        }
        Ok(())
    }

    /// Reads a sink's endpoint without its credentials.
    fn endpoint_without_login(&self, definition: &SinkDefinition) -> anyhow::Result<Endpoint> {
        self.read_endpoint(definition, Login::default()).map(|(endpoint, _)| endpoint)
    }

    /// Returns the credentials, the private key and the signing key that a sink names.
    fn secrets(&self, definition: &SinkDefinition) -> Vec<(&'static str, Value)> {
        let private_key =
            definition.credentials.as_ref().and_then(|credentials| credentials.get("private_key")).cloned();
        let policy = definition.policy.clone().and_then(|policy| self.resolve_policy(policy).ok());
        let signer = policy.and_then(|policy| policy.get("sign_with").cloned());
        let all =
            [("credentials", definition.credentials.clone()), ("private_key", private_key), ("sign_with", signer)];
        all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// Whether `reference` names a stored credential whose `hosts` list has this server.
    fn lists_host(&self, reference: &Value, server: &Server) -> bool {
        let stored =
            reference.as_str().and_then(|name| self.credentials.get(&Name::parse(name).ok()?).ok()).unwrap_or_default();
        stored
            .get("hosts")
            .and_then(Value::as_array)
            .into_iter()
            .flatten()
            .filter_map(Value::as_str)
            .any(|host| server.is_named_by(host))
    }
}
