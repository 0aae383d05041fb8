//! A folder on an SFTP server.

mod algorithms;
pub mod host_keys;
mod session;
mod sign_in;

use anyhow::{anyhow, ensure};

pub use algorithms::SshAlgorithms;

use super::{Cfg, Login, Server, Settings, Transport, UploadKind, join};
use crate::queue::Fault;
use host_keys::TrustedKeys;

#[derive(PartialEq)]
pub(super) struct SftpSettings {
    server: Server,
    login: Login,
    trusted_keys: TrustedKeys,
    /// Whether the sink has a `host_key` of its own, which replaces `known_hosts`.
    has_host_key: bool,
    algorithms: SshAlgorithms,
    folder: String,
    make_dir: bool,
}

impl Settings for SftpSettings {
    fn read(cfg: &mut Cfg<'_>, login: Login) -> anyhow::Result<Self> {
        cfg.refuse_inline("host_key").map_err(|problem| anyhow!("{problem}; run `eaglegate trust HOST:PORT`"))?;
        cfg.refuse_inline("legacy_algorithms")?;
        let server = cfg.server(22)?;
        let (folder, make_dir) = cfg.remote_folder()?;
        let has_host_key = cfg.keys.contains("host_key");
        let host_key =
            cfg.keys.parsed("host_key", "a SHA256: fingerprint or an OpenSSH public key", TrustedKeys::from_text)?;
        let trusted_keys = host_key.unwrap_or_else(|| TrustedKeys::from_known_hosts(&cfg.home.known_hosts(), &server));
        let algorithms = SshAlgorithms::new(cfg.keys.flag("legacy_algorithms")? == Some(true));
        Ok(Self { server, login, trusted_keys, has_host_key, algorithms, folder, make_dir })
    }

    fn check_login(&self) -> anyhow::Result<()> {
        let Login { user, password, private_key, .. } = &self.login;
        let has_secret = password.is_some() || private_key.is_some();
        ensure!(user.is_some() && has_secret, "credentials needs user_id, and password or private_key");
        Ok(())
    }

    fn server(&self) -> Option<Server> {
        Some(self.server.clone())
    }

    fn has_same_security(&self, other: &Self) -> bool {
        self.algorithms == other.algorithms
    }

    /// An included sink's `host_key` and `legacy_algorithms` are meant for that sink's host only. So they must not help
    /// an inline profile that overrides the host.
    fn is_trusted_host(&self) -> bool {
        !self.has_host_key && !self.trusted_keys.is_empty() && self.algorithms == SshAlgorithms::Modern
    }

    fn upload_kind(&self) -> UploadKind {
        UploadKind::Folder
    }

    fn location(&self, name: &str) -> String {
        format!("sftp://{}/{}", self.server, join(&self.folder, name))
    }

    fn connect(&self) -> Result<Box<dyn Transport>, Fault> {
        Ok(Box::new(session::connect(self)?))
    }
}
