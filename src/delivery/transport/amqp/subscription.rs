//! Receives messages from a queue.

use fe2o3_amqp::Receiver;
use fe2o3_amqp::connection::ConnectionHandle;
use fe2o3_amqp::link::delivery::DeliveryInfo;
use fe2o3_amqp::link::receiver::CreditMode;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::messaging::{AmqpValue, Body, Source, TerminusDurability};
use fe2o3_amqp::types::primitives::Value;

use super::text::declared_as_utf8;
use super::{QueueSettings, link_fault, open, queue_capability, with_timeout};
use crate::delivery::transport::network_fault;
use crate::formats::eagleml::value::token;
use crate::queue::Fault;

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

impl Subscription {
    pub fn open(settings: &QueueSettings) -> Result<Self, Fault> {
        let (_connection, mut session) = open(settings)?;
        let queue = settings.queue.as_str();
        let source = Source::builder().address(queue).durable(TerminusDurability::Configuration);
        let source = source.capabilities(queue_capability()).build();
        let receiver =
            Receiver::builder().name(token()).source(source).credit_mode(CreditMode::Manual).attach(&mut session);
        let mut receiver = with_timeout(async { receiver.await.map_err(|error| link_fault(queue, error)) })?;
        with_timeout(async { receiver.set_credit(1).await.map_err(network_fault) })?;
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
