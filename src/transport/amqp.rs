//! A queue on an AMQP 1.0 broker, which is how programs outside Java reach JMS providers and IBM MQ.

use std::io::Read;
use std::sync::Arc;

use fe2o3_amqp::connection::{ConnectionHandle, OpenError};
use fe2o3_amqp::link::delivery::DeliveryInfo;
use fe2o3_amqp::link::receiver::CreditMode;
use fe2o3_amqp::sasl_profile::SaslProfile;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::messaging::{
    AmqpValue, ApplicationProperties, Body, Header, Message, Outcome, Properties, Source, Target, TerminusDurability,
};
use fe2o3_amqp::types::primitives::{Binary, Value};
use fe2o3_amqp::{Connection, Receiver, Sender, Session};
use tokio::runtime::Handle;
use tokio_rustls::TlsConnector;

use super::endpoint::network_fault;
use super::{IfExists, Login, PATIENCE, Published, Server, Tls, Transport};
use crate::eagleml::value::token;
use crate::queue::Fault;

/// A message is held in memory whole, here and in the broker.
const LARGEST_MESSAGE: u64 = 16 << 20;

pub(super) struct Queue {
    sender: Sender,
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

pub(super) fn connect(server: &Server, login: &Login, tls: Option<&Tls>, queue: &str) -> Result<Queue, Fault> {
    let (_connection, mut session) = open(server, login, tls)?;
    let target = Target::builder().address(queue).durable(TerminusDurability::Configuration).build();
    let sender = Sender::builder().name(token()).target(target).attach(&mut session);
    let sender = patiently(async { sender.await.map_err(network_fault) })?;
    Ok(Queue { sender, _session: session, _connection })
}

impl Subscription {
    pub fn open(server: &Server, login: &Login, tls: Option<&Tls>, queue: &str) -> Result<Self, Fault> {
        let (_connection, mut session) = open(server, login, tls)?;
        let source = Source::builder().address(queue).durable(TerminusDurability::Configuration).build();
        let receiver =
            Receiver::builder().name(token()).source(source).credit_mode(CreditMode::Manual).attach(&mut session);
        let mut receiver = patiently(async { receiver.await.map_err(network_fault) })?;
        patiently(async { receiver.set_credit(1).await.map_err(network_fault) })?;
        Ok(Self { receiver, _session: session, _connection })
    }

    pub async fn next(&mut self) -> Result<Received, Fault> {
        let (delivery, message) = self.receiver.recv::<Body<Value>>().await.map_err(network_fault)?.into_parts();
        let body = match message.body {
            Body::Data(parts) => parts.into_iter().flat_map(|part| part.0).collect(),
            // A JMS TextMessage.
            Body::Value(AmqpValue(Value::String(text))) => text.into_bytes(),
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

fn open(server: &Server, login: &Login, tls: Option<&Tls>) -> Result<(ConnectionHandle<()>, SessionHandle<()>), Fault> {
    let socket = server.dial()?;
    socket.set_nonblocking(true)?;
    let tls = tls.map(Tls::config).transpose()?;
    patiently(async {
        let socket = tokio::net::TcpStream::from_std(socket)?;
        let plain = |username| SaslProfile::Plain { username, password: login.password.clone().unwrap_or_default() };
        let builder = Connection::builder().container_id(format!("eaglegate-{}", token()));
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
        let message = Message::builder()
            .header(Header::builder().durable(true).build())
            .properties(Properties::builder().message_id(name.to_owned()).build())
            .application_properties(ApplicationProperties::builder().insert("fileName", name).build())
            .data(Binary::from(body))
            .build();
        match patiently(async { self.sender.send(message).await.map_err(network_fault) })? {
            Outcome::Accepted(_) => Ok(Published::Done),
            other => Err(Fault::Transient(format!("the broker did not take the message: {other:?}"))),
        }
    }
}

fn patiently<T>(work: impl Future<Output = Result<T, Fault>>) -> Result<T, Fault> {
    let limited = Handle::current().block_on(async { tokio::time::timeout(PATIENCE, work).await });
    limited.unwrap_or_else(|_| Err(Fault::Transient("the broker did not answer in time".into())))
}
