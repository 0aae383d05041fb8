//! A folder on an FTP server, with explicit TLS, implicit TLS or none.

mod listing;
mod replies;
mod session;

use super::cfg::TlsMode;
use super::{Cfg, Login, Server, Settings, Tls, Transport, UploadKind, join};
use crate::queue::Fault;

#[derive(PartialEq)]
pub(super) struct FtpSettings {
    server: Server,
    login: Login,
    tls: Option<Tls>,
    /// Whether TLS begins before the server's greeting.
    is_implicit: bool,
    folder: String,
    make_dir: bool,
}

impl Settings for FtpSettings {
    fn read(cfg: &mut Cfg<'_>, login: Login) -> anyhow::Result<Self> {
        let mode = cfg.tls_mode()?;
        let (has_tls, is_implicit) = (mode != TlsMode::Off, mode == TlsMode::Implicit);
        let (folder, make_dir) = cfg.remote_folder()?;
        let server = cfg.server(if is_implicit { 990 } else { 21 })?;
        Ok(Self { server, login, tls: has_tls.then_some(cfg.tls()?), is_implicit, folder, make_dir })
    }

    fn check_login(&self) -> anyhow::Result<()> {
        // Without a user, the login is anonymous.
        Ok(())
    }

    fn server(&self) -> Option<Server> {
        Some(self.server.clone())
    }

    fn has_same_security(&self, other: &Self) -> bool {
        self.tls == other.tls
    }

    fn upload_kind(&self) -> UploadKind {
        UploadKind::Folder
    }

    fn location(&self, name: &str) -> String {
        format!("ftp://{}/{}", self.server, join(&self.folder, name))
    }

    fn connect(&self) -> Result<Box<dyn Transport>, Fault> {
        Ok(Box::new(session::connect(self)?))
    }
}
