use serde_json::{Value, json};

use super::partners::{Partner, this_user};
use super::{Answer, Gateway, Home, inline_load};

pub const DISTRIBUTIONS: &str = "dynamic/metadata/distributions";
pub const CERTIFICATES: &str = "dynamic/dataservices/certificates";

pub fn distribute(id: &str, name: &str, content: &[u8], profile: (&str, &str)) -> String {
    inline_load(id, name, content, &[profile]).replace("eagle_wrf_generic_load", "eagle_wrf_distribute")
}

pub fn named(profile: &str) -> (&str, &str) {
    ("DistributionProfileName", profile)
}

pub fn inline(profile: &str) -> (&str, &str) {
    ("DistributionProfileJsonDefinition", profile)
}

/// `sink` with more keys in its `cfg`.
pub fn with_cfg(sink: &Value, more: Value) -> Value {
    let mut sink = sink.clone();
    sink["cfg"].as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    sink
}

pub fn policy(client_id: &str) -> Value {
    json!({"codec": "gpg", "credentials": {"client_id": client_id}})
}

impl Home {
    /// A home whose deliveries are tried again at once.
    pub fn impatient(attempts: u32) -> Self {
        Self::new()
            .with("streams/eaglegate_deliver.toml", format!("attempts = {attempts}\nlongest_retry_delay = '50ms'"))
    }

    pub fn profile(&self, name: &str, sinks: &[Value]) {
        self.clone().with(&format!("{DISTRIBUTIONS}/{name}_profile.json"), json!({ "data_sinks": sinks }).to_string());
    }

    #[track_caller]
    pub fn must(&self, arguments: &[&str]) -> String {
        let (succeeded, output) = self.run(arguments);
        assert!(succeeded, "{arguments:?}: {output}");
        output
    }

    #[track_caller]
    pub fn trust(&self, server: &Partner) {
        self.must(&["trust", &server.address(), "--fingerprint", &server.fingerprint("host_ed25519")]);
    }

    /// Copies one of a partner's files into the certificates folder, and returns its name there.
    pub fn adopt(&self, partner: &Partner, file: &str) -> String {
        let name = format!("{file}-{}", partner.port);
        self.clone().with(&format!("{CERTIFICATES}/{name}"), partner.read(file).unwrap());
        name
    }

    /// The settings of an endpoint that sends mail to ops@example.com. This also stores its credentials.
    pub fn mail_endpoint(&self, name: &str, server: &Partner) -> String {
        let login = r#"{"user_id": "gateway", "password": "sesame"}"#;
        assert!(self.run_with_input(&["credentials", "set", "mail/gateway"], login).0);
        format!(
            "[endpoints.{name}]\ntype = 'MAIL'\ncredentials = 'mail/gateway'\n[endpoints.{name}.cfg]\n\
             host = '127.0.0.1'\nport = {}\nca_file = '{}'\nfrom = 'gateway@example.com'\nto = 'ops@example.com'\n\
             allowed_recipients = 'audit@example.com'\n",
            server.port,
            self.adopt(server, "cert.pem")
        )
    }

    /// A sink on an sshd that is not trusted yet.
    pub fn sftp_sink(&self, sshd: &Partner) -> Value {
        let credentials = json!({"user_id": this_user(), "private_key": self.adopt(sshd, "id")});
        json!({"sink": "s", "type": "sftp", "credentials": credentials, "cfg": {"host": "127.0.0.1", "port": sshd.port}})
    }
}

impl Gateway {
    /// Sends one file to one sink, and waits for the TSR.
    #[track_caller]
    pub fn deliver(&self, sink: &Value, name: &str, content: &[u8]) -> Answer {
        self.home.profile("one", std::slice::from_ref(sink));
        self.run(distribute("D_{GUID}", name, content, named("one")))
    }
}
