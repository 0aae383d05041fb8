//! An endpoint is a place that files are sent to, described by the settings of one transport.

use std::any::Any;
use std::sync::Arc;

use anyhow::bail;

use super::{Cfg, Server, TRANSPORTS, Transport};
use crate::queue::Fault;

/// What a transport reads from a sink, and what the rest of the gateway asks about it.
///
/// The methods that guard secrets have no default, so a new transport does not compile until it answers them. Settings
/// hold passwords, so they must not derive `Debug`.
pub(super) trait Settings: DynSettings + Send + Sync {
    /// Takes the transport's keys from `cfg`. The caller refuses any key that is left.
    fn read(cfg: &mut Cfg<'_>, login: Login) -> anyhow::Result<Self>
    where
        Self: Sized;

    /// Fails if the login lacks something that the transport needs.
    fn check_login(&self) -> anyhow::Result<()>;

    /// The server that [`Self::connect`] reaches. An inline profile may name only the servers that the operator
    /// allows, so return `None` only if the transport uses no network.
    fn server(&self) -> Option<Server>;

    /// Whether both protect the connection in the same way, such as by the same TLS settings.
    ///
    /// An inline profile may borrow the credentials of a sink on disk only if this holds. Otherwise its sender could
    /// make a password cross the network in the clear.
    fn has_same_security(&self, other: &Self) -> bool
    where
        Self: Sized;

    /// Whether the operator has approved this server with `eaglegate trust`, so that an inline profile may reach it.
    fn is_trusted_host(&self) -> bool {
        false
    }

    fn upload_kind(&self) -> UploadKind;

    /// Describes where a file of this name is sent. Reports show the text, so it must hold no secret.
    fn location(&self, name: &str) -> String;

    fn connect(&self) -> Result<Box<dyn Transport>, Fault>;
}

/// How an upload appears on the other side. This decides how a delivery avoids partial and overwritten files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum UploadKind {
    /// A file can be seen while it is written. The transport must implement [`RemoteFolder`](super::RemoteFolder).
    Folder,
    /// A file appears whole, and the other side can refuse it because its name is taken.
    ConditionalPut,
    /// A file appears whole, and names cannot clash.
    Message,
}

/// A sink's `credentials`. Each transport uses the fields that it needs.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Login {
    pub user: Option<String>,
    pub password: Option<String>,
    /// The text of an SSH key.
    pub private_key: Option<String>,
    pub passphrase: Option<String>,
    pub token: Option<String>,
}

/// The settings of any transport. Equal endpoints can use one another's connections.
#[derive(Clone)]
pub struct Endpoint {
    settings: Arc<dyn Settings>,
    pub(super) max_connections: Option<usize>,
}

/// Reads the settings of one transport, as [`read_as`] does.
pub(super) type ReadSettings = fn(&mut Cfg<'_>, Login) -> anyhow::Result<Endpoint>;

pub(super) fn read_as<S: Settings>(cfg: &mut Cfg<'_>, login: Login) -> anyhow::Result<Endpoint> {
    let mut endpoint = Endpoint::new(S::read(cfg, login)?);
    if endpoint.server().is_some() {
        endpoint.max_connections = cfg.max_connections()?;
    }
    Ok(endpoint)
}

impl Endpoint {
    /// Reads `cfg` with the transport that a sink's `type` names.
    pub(crate) fn read(type_name: &str, cfg: &mut Cfg<'_>, login: Login) -> anyhow::Result<Self> {
        let Some((_, read)) = TRANSPORTS.iter().find(|(name, _)| name.eq_ignore_ascii_case(type_name)) else {
            let names: Vec<&str> = TRANSPORTS.iter().map(|(name, _)| *name).collect();
            bail!("type must be one of {}", names.join(", "));
        };
        read(cfg, login)
    }

    pub(super) fn new(settings: impl Settings) -> Self {
        Self { settings: Arc::new(settings), max_connections: None }
    }

    /// Returns the settings if they are those of the transport `S`.
    pub(super) fn settings<S: Settings>(&self) -> Option<&S> {
        self.as_any().downcast_ref()
    }

    pub fn connect(&self) -> Result<Box<dyn Transport>, Fault> {
        self.settings.connect()
    }

    pub fn server(&self) -> Option<Server> {
        self.settings.server()
    }

    /// Describes where a file of this name is sent, for people to read.
    pub fn location(&self, name: &str) -> String {
        self.settings.location(name)
    }

    /// Whether a file can be seen while it is written.
    pub fn is_folder(&self) -> bool {
        self.settings.upload_kind() == UploadKind::Folder
    }

    /// Whether an upload is one request, which the other side can refuse because its name is taken.
    pub fn has_conditional_put(&self) -> bool {
        self.settings.upload_kind() == UploadKind::ConditionalPut
    }

    pub(crate) fn check_login(&self) -> anyhow::Result<()> {
        self.settings.check_login()
    }

    pub(crate) fn is_trusted_host(&self) -> bool {
        self.settings.is_trusted_host()
    }

    /// Whether both reach the same server, by the same transport and with the same security.
    pub(crate) fn is_same_server(&self, other: &Self) -> bool {
        self.server() == other.server() && self.settings.dyn_has_same_security(other.as_any())
    }

    fn as_any(&self) -> &dyn Any {
        &*self.settings
    }
}

impl PartialEq for Endpoint {
    fn eq(&self, other: &Self) -> bool {
        self.max_connections == other.max_connections && self.settings.dyn_eq(other.as_any())
    }
}

/// Compares settings whose transports are not known. The settings of two different transports never match.
pub(super) trait DynSettings: Any {
    fn dyn_eq(&self, other: &dyn Any) -> bool;
    fn dyn_has_same_security(&self, other: &dyn Any) -> bool;
}

impl<S: Settings + PartialEq> DynSettings for S {
    fn dyn_eq(&self, other: &dyn Any) -> bool {
        other.downcast_ref() == Some(self)
    }

    fn dyn_has_same_security(&self, other: &dyn Any) -> bool {
        other.downcast_ref().is_some_and(|other| self.has_same_security(other))
    }
}
