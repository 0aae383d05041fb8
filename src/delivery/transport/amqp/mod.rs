//! A queue on an AMQP 1.0 broker, which is how programs outside Java reach JMS providers and IBM MQ.

mod sender;
mod subscription;
mod text;

use std::sync::Arc;

use fe2o3_amqp::connection::{ConnectionHandle, OpenError};
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::primitives::Symbol;
use fe2o3_amqp::{Connection, Session};
use tokio::runtime::Handle;
use tokio_rustls::TlsConnector;

pub use sender::MessageIds;
pub use subscription::Subscription;

use super::{Cfg, Endpoint, Login, Server, Settings, TIMEOUT, Tls, Transport, UploadKind, network_fault};
use crate::formats::eagleml::value::token;
use crate::queue::Fault;

#[derive(Clone, PartialEq)]
pub struct QueueSettings {
    server: Server,
    login: Login,
    tls: Option<Tls>,
    queue: String,
    message_type: MessageType,
}

#[derive(Clone, Copy, PartialEq)]
enum MessageType {
    /// A JMS TextMessage for an XML file in UTF-8, and a BytesMessage for any other.
    Auto,
    Bytes,
}

impl Settings for QueueSettings {
    fn read(cfg: &mut Cfg<'_>, login: Login) -> anyhow::Result<Self> {
        let tls = (cfg.keys.flag("tls")? != Some(false)).then_some(cfg.tls()?);
        let server = cfg.server(if tls.is_some() { 5671 } else { 5672 })?;
        let queue = cfg.keys.required("queue")?;
        let types = [("auto", MessageType::Auto), ("bytes", MessageType::Bytes)];
        let message_type = cfg.keys.choice("message_type", &types)?.unwrap_or(MessageType::Auto);
        Ok(Self { server, login, tls, queue, message_type })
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
        UploadKind::Message
    }

    fn location(&self, _: &str) -> String {
        format!("amqp://{}/{}", self.server, self.queue)
    }

    fn connect(&self) -> Result<Box<dyn Transport>, Fault> {
        Ok(Box::new(sender::connect(self)?))
    }
}

impl Endpoint {
    /// Returns what a [`Subscription`] needs, or `None` if the endpoint is not a queue.
    pub(crate) fn queue(&self) -> Option<QueueSettings> {
        self.settings().cloned()
    }
}

/// Without this capability, Artemis and IBM MQ treat an address as a topic, which drops messages while it has no
/// subscriber.
fn queue_capability() -> Vec<Symbol> {
    vec!["queue".into()]
}

fn link_fault(queue: &str, error: impl std::fmt::Display) -> Fault {
    let text = format!("cannot open the queue {queue}: {error}");
    match ["NotFound", "UnauthorizedAccess"].iter().any(|condition| text.contains(condition)) {
        true => Fault::Permanent(text),
        false => Fault::Transient(text),
    }
}

fn open(settings: &QueueSettings) -> Result<(ConnectionHandle<()>, SessionHandle<()>), Fault> {
    let QueueSettings { server, login, tls, .. } = settings;
    let socket = server.dial()?;
    socket.set_nonblocking(true)?;
    let tls = tls.as_ref().map(Tls::config).transpose()?;
    with_timeout(async {
        let socket = tokio::net::TcpStream::from_std(socket)?;
        let plain = |username| SaslProfile::Plain { username, password: login.password.clone().unwrap_or_default() };
        let builder = Connection::builder().container_id(format!("eaglegate-{}", token()));
        // A broker with several virtual hosts chooses one by this name.
        let builder = builder.hostname(server.host.as_str());
        // Heartbeats reveal a broker that has vanished while we wait for messages.
        let builder = builder
            .idle_time_out(2 * TIMEOUT.as_millis() as u32)
            .sasl_profile(login.user.clone().map_or(SaslProfile::Anonymous, plain));
        let opened = match tls {
            Some(config) => {
                let name = server.host.clone().try_into().map_err(network_fault)?;
                builder
                    .open_with_stream(
                        TlsConnector::from(Arc::new(config)).connect(name, socket).await.map_err(network_fault)?,
                    )
                    .await
            }
            None => builder.open_with_stream(socket).await,
        };
        let mut connection = opened.map_err(|error| match error {
            OpenError::SaslError { .. } => {
                Fault::Permanent(format!("{server} refused the sign-in; check the password"))
            }
            other => network_fault(other),
        })?;
        let session = Session::begin(&mut connection).await.map_err(network_fault)?;
        Ok((connection, session))
    })
}

fn with_timeout<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let limited = Handle::current().block_on(async { tokio::time::timeout(TIMEOUT, work).await });
    limited.unwrap_or_else(|_| Err(Fault::Transient("the broker did not answer in time".into())))
}
