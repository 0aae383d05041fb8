//! A queue on an AMQP 1.0 broker, which is how programs outside Java reach JMS providers and IBM MQ.

use std::io::Read;
use std::sync::{Arc, LazyLock};

use fe2o3_amqp::connection::{ConnectionHandle, OpenError};
use fe2o3_amqp::link::delivery::DeliveryInfo;
use fe2o3_amqp::link::receiver::CreditMode;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::messaging::{
    AmqpValue, ApplicationProperties, Body, Data, Header, Message, Outcome, Properties, Source, Target,
    TerminusDurability,
};
use fe2o3_amqp::types::primitives::{Binary, Symbol, Value};
use fe2o3_amqp::{Connection, Receiver, Sender, Session};
use regex::Regex;
use tokio::runtime::Handle;
use tokio_rustls::TlsConnector;

use super::endpoint::network_fault;
use super::{IfExists, Login, PATIENCE, Published, Server, Tls, Transport};
use crate::formats::eagleml::value::token;
use crate::queue::Fault;

/// A message is held in memory whole, here and in the broker.
const LARGEST_MESSAGE: u64 = 16 << 20;

/// The name of the encoding in an XML declaration.
static DECLARED_ENCODING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\u{feff}?\s*<\?xml\s[^>]*?encoding\s*=\s*["']([^"'>]*)"#).expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MessageType {
    /// A JMS TextMessage for an XML file in UTF-8, and a BytesMessage for any other.
    Auto,
    Bytes,
}

#[derive(Clone, Default)]
pub struct MessageIds {
    message_id: Option<String>,
    correlation_id: Option<String>,
}

impl MessageIds {
    /// Brokers and consumers drop a message whose id they have seen. So `occasion` may repeat only for a resend.
    pub fn new(correlation_id: &str, occasion: &str) -> Self {
        let message_id = blake3::hash(occasion.as_bytes()).to_hex()[..32].to_owned();
        Self { message_id: Some(message_id), correlation_id: Some(correlation_id.into()) }
    }
}

pub(super) struct Queue {
    sender: Sender,
    name: String,
    message_type: MessageType,
    next_ids: MessageIds,
    _session: SessionHandle<()>,
    _connection: ConnectionHandle<()>,
}

/// Takes messages from a queue, one at a time. One that is not [removed](Self::remove) is delivered again.
pub struct Subscription {
    receiver: Receiver,
    _session: SessionHandle<()>,
    _connection: ConnectionHandle<()>,
}

pub struct Received {
    pub body: Vec<u8>,
    pub message_id: Option<String>,
    delivery: DeliveryInfo,
}

pub(super) fn connect(
    server: &Server,
    login: &Login,
    tls: Option<&Tls>,
    queue: &str,
    message_type: MessageType,
) -> Result<Queue, Fault> {
    let (_connection, mut session) = open(server, login, tls)?;
    let target = Target::builder().address(queue).durable(TerminusDurability::Configuration).capabilities(as_queue());
    let sender = Sender::builder().name(token()).target(target.build()).attach(&mut session);
    let sender = patiently(async { sender.await.map_err(|error| refused_link(queue, error)) })?;
    let next_ids = MessageIds::default();
    Ok(Queue { sender, name: queue.into(), message_type, next_ids, _session: session, _connection })
}

/// Without this capability, Artemis and IBM MQ take an address for a topic, which drops what nobody has subscribed to.
fn as_queue() -> Vec<Symbol> {
    vec!["queue".into()]
}

fn refused_link(queue: &str, error: impl std::fmt::Display) -> Fault {
    let text = format!("cannot open the queue {queue}: {error}");
    match ["NotFound", "UnauthorizedAccess"].iter().any(|condition| text.contains(condition)) {
        true => Fault::Permanent(text),
        false => Fault::Transient(text),
    }
}

impl Subscription {
    pub fn open(server: &Server, login: &Login, tls: Option<&Tls>, queue: &str) -> Result<Self, Fault> {
        let (_connection, mut session) = open(server, login, tls)?;
        let source = Source::builder().address(queue).durable(TerminusDurability::Configuration);
        let source = source.capabilities(as_queue()).build();
        let receiver =
            Receiver::builder().name(token()).source(source).credit_mode(CreditMode::Manual).attach(&mut session);
        let mut receiver = patiently(async { receiver.await.map_err(|error| refused_link(queue, error)) })?;
        patiently(async { receiver.set_credit(1).await.map_err(network_fault) })?;
        Ok(Self { receiver, _session: session, _connection })
    }

    pub async fn next(&mut self) -> Result<Received, Fault> {
        let (delivery, message) = self.receiver.recv::<Body<Value>>().await.map_err(network_fault)?.into_parts();
        let body = match message.body {
            Body::Data(parts) => parts.into_iter().flat_map(|part| part.0).collect(),
            Body::Value(AmqpValue(Value::String(text))) => declared_as_utf8(text).into_bytes(),
            Body::Value(AmqpValue(Value::Binary(bytes))) => bytes.into_vec(),
            other => format!("{other:?}").into_bytes(),
        };
        let message_id = message.properties.and_then(|properties| properties.message_id).map(|id| format!("{id:?}"));
        Ok(Received { body, message_id, delivery })
    }

    pub async fn remove(&mut self, message: Received) -> Result<(), Fault> {
        self.receiver.accept(message.delivery).await.map_err(network_fault)?;
        self.receiver.set_credit(1).await.map_err(network_fault)
    }
}

/// A JMS TextMessage comes in UTF-8, whatever the file was in that its sender read.
fn declared_as_utf8(mut text: String) -> String {
    if let Some(encoding) = other_declared_encoding(&text) {
        text.replace_range(encoding, "UTF-8");
    }
    text
}

fn other_declared_encoding(text: &str) -> Option<std::ops::Range<usize>> {
    let encoding = DECLARED_ENCODING.captures(text)?.get(1)?;
    (!encoding.as_str().eq_ignore_ascii_case("UTF-8")).then(|| encoding.range())
}

/// The file as text, if it is XML that a consumer can parse from a string and write out again unchanged.
fn xml_text<'a>(name: &str, content: &'a [u8]) -> Option<&'a str> {
    let text = name.to_ascii_lowercase().ends_with(".xml").then(|| str::from_utf8(content).ok())??;
    (!text.starts_with('\u{feff}') && !text.contains('\0') && other_declared_encoding(text).is_none()).then_some(text)
}

fn open(server: &Server, login: &Login, tls: Option<&Tls>) -> Result<(ConnectionHandle<()>, SessionHandle<()>), Fault> {
    let socket = server.dial()?;
    socket.set_nonblocking(true)?;
    let tls = tls.map(Tls::config).transpose()?;
    patiently(async {
        let socket = tokio::net::TcpStream::from_std(socket)?;
        let plain = |username| SaslProfile::Plain { username, password: login.password.clone().unwrap_or_default() };
        let builder = Connection::builder().container_id(format!("eaglegate-{}", token()));
        // A broker that serves several names chooses by this one.
        let builder = builder.hostname(server.host.as_str());
        // Heartbeats show a broker that is gone while we only wait.
        let builder = builder
            .idle_time_out(2 * PATIENCE.as_millis() as u32)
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

impl Transport for Queue {
    fn upload(&mut self, name: &str, content: &mut dyn Read, _: IfExists) -> Result<Published, Fault> {
        let mut body = Vec::new();
        if content.take(LARGEST_MESSAGE + 1).read_to_end(&mut body)? as u64 > LARGEST_MESSAGE {
            return Err(Fault::Permanent(
                "a queue takes messages of up to 16 MiB; compress the file, or send it another way".into(),
            ));
        }
        let body = match xml_text(name, &body).filter(|_| self.message_type == MessageType::Auto) {
            Some(text) => Body::Value(AmqpValue(Value::String(text.into()))),
            None => Body::Data(vec![Data(Binary::from(body))].into()),
        };
        let MessageIds { message_id, correlation_id } = std::mem::take(&mut self.next_ids);
        let properties = Properties {
            message_id: Some(message_id.unwrap_or_else(token).into()),
            correlation_id: correlation_id.map(Into::into),
            to: Some(self.name.clone()),
            ..Properties::default()
        };
        let message = Message::builder()
            .header(Header::builder().durable(true).build())
            .properties(properties)
            .application_properties(ApplicationProperties::builder().insert("fileName", name).build())
            .body(body)
            .build();
        match patiently(async { self.sender.send(message).await.map_err(network_fault) })? {
            Outcome::Accepted(_) => Ok(Published::Done),
            other => Err(Fault::Transient(format!("the broker did not take the message: {other:?}"))),
        }
    }

    fn label_next_message(&mut self, ids: MessageIds) {
        self.next_ids = ids;
    }
}

fn patiently<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let limited = Handle::current().block_on(async { tokio::time::timeout(PATIENCE, work).await });
    limited.unwrap_or_else(|_| Err(Fault::Transient("the broker did not answer in time".into())))
}
