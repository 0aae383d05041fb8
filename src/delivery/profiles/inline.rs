//! What a profile in a message may do. Its sender must not get the operator's secrets sent to a host of their choosing.

use anyhow::ensure;
use serde_json::Value;

use super::{Entry, Profiles};
use crate::delivery::credentials::Name;
use crate::delivery::transport::{Endpoint, Login, Server, SshAlgorithms};
use crate::platform::definitions::Keys;

impl Profiles {
    /// `entry` is `own`, from the message, over `included`.
    pub(super) fn check_inline(&self, entry: &Entry, own: &Entry, included: &Entry) -> anyhow::Result<()> {
        let keeps_policy = included.policy.is_none() || entry.policy == included.policy;
        ensure!(keeps_policy, "an inline profile cannot change the encryption_policy of an included sink");
        ensure!(
            !own.cfg.contains_key("host_key"),
            "host_key counts only in a profile on disk; run `eaglegate trust HOST:PORT`"
        );
        for key in ["tls_fingerprint", "legacy_algorithms", "max_connections"] {
            ensure!(!own.cfg.contains_key(key), "{key} counts only in a profile on disk");
        }

        let endpoint = self.place_of(entry)?;
        let server = endpoint.server();
        let on_disk = self.files().into_iter().filter_map(|(_, document)| document.ok());
        let on_disk = on_disk.flat_map(|document| document.named.into_values().chain(document.data_sinks));
        let at_server: Vec<Entry> =
            on_disk.filter(|other| self.place_of(other).is_ok_and(|place| is_same_server(&place, &endpoint))).collect();
        let shown = server.as_ref().map_or("a local folder".into(), Server::to_string);
        if let Some(server) = &server {
            // An included sink's host_key and legacy_algorithms are for that sink's host only.
            let is_trusted = matches!(&endpoint, Endpoint::Sftp { trust, algorithms: SshAlgorithms::Modern, .. } if !trust.is_empty() && !entry.cfg.contains_key("host_key"));
            ensure!(
                is_trusted || !at_server.is_empty() || self.allowed_hosts.iter().any(|host| server.is_named_by(host)),
                "an inline profile cannot reach {server}. The operator can add it to allowed_hosts, or for SFTP run `eaglegate trust {server}`"
            );
        }

        let senders_own =
            own.credentials.clone().filter(Value::is_object).map(|credentials| ("credentials", credentials));
        for secret in self.secrets(entry).iter().filter(|secret| Some(*secret) != senders_own.as_ref()) {
            let is_paired = at_server.iter().any(|other| self.secrets(other).contains(secret));
            ensure!(
                is_paired || server.as_ref().is_some_and(|server| self.lists_host(&secret.1, server)),
                "an inline profile cannot use this {} with {shown}: no profile on disk pairs them, and no hosts list allows it",
                secret.0
            );
        }
        Ok(())
    }

    /// Where an entry leads, without its sign-in.
    fn place_of(&self, entry: &Entry) -> anyhow::Result<Endpoint> {
        self.endpoint_of(entry, &mut Keys::of(entry.cfg.clone().into(), "cfg")?, Login::default())
    }

    /// The credentials, the private key and the signing key that an entry names.
    fn secrets(&self, entry: &Entry) -> Vec<(&'static str, Value)> {
        let private_key = entry.credentials.as_ref().and_then(|credentials| credentials.get("private_key")).cloned();
        let policy = entry.policy.clone().and_then(|policy| self.written_policy(policy).ok());
        let signer = policy.and_then(|policy| policy.get("sign_with").cloned());
        let all = [("credentials", entry.credentials.clone()), ("private_key", private_key), ("sign_with", signer)];
        all.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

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

/// Also by the same protocol and with the same checks, or a password could be made to cross the network in the clear.
fn is_same_server(a: &Endpoint, b: &Endpoint) -> bool {
    a.server() == b.server()
        && match (a, b) {
            (Endpoint::Ftp { tls: a, .. }, Endpoint::Ftp { tls: b, .. })
            | (Endpoint::Queue { tls: a, .. }, Endpoint::Queue { tls: b, .. }) => a == b,
            (Endpoint::Sftp { algorithms: a, .. }, Endpoint::Sftp { algorithms: b, .. }) => a == b,
            (Endpoint::Http { url: a, .. }, Endpoint::Http { url: b, .. })
            | (Endpoint::S3 { url: a, .. }, Endpoint::S3 { url: b, .. }) => a.scheme() == b.scheme(),
            _ => std::mem::discriminant(a) == std::mem::discriminant(b),
        }
}
