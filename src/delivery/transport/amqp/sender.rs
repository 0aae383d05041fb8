//! Sends each file to a queue as one message.

use std::io::Read;

use fe2o3_amqp::Sender;
use fe2o3_amqp::connection::ConnectionHandle;
use fe2o3_amqp::session::SessionHandle;
use fe2o3_amqp::types::messaging::{
    AmqpValue, ApplicationProperties, Body, Data, Header, Message, Outcome, Properties, Target, TerminusDurability,
};
use fe2o3_amqp::types::primitives::{Binary, Value};

use super::text::xml_text;
use super::{MessageType, QueueSettings, link_fault, open, queue_capability, with_timeout};
use crate::delivery::transport::{IfExists, Published, Transport, network_fault};
use crate::formats::eagleml::value::token;
use crate::queue::Fault;

/// A message is held in memory whole, here and in the broker.
const MAX_MESSAGE_SIZE: u64 = 16 << 20;

#[derive(Clone, Default)]
pub struct MessageIds {
    pub message_id: Option<String>,
    pub correlation_id: Option<String>,
}

impl MessageIds {
    /// Brokers and consumers drop a message whose id they have seen. The id is a hash of `seed`, so a seed may repeat
    /// only when the same message is sent again.
    pub fn new(correlation_id: &str, seed: &str) -> Self {
        let message_id = blake3::hash(seed.as_bytes()).to_hex()[..32].to_owned();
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

pub(super) fn connect(settings: &QueueSettings) -> Result<Queue, Fault> {
    let (queue, message_type) = (settings.queue.as_str(), settings.message_type);
    let (_connection, mut session) = open(settings)?;
    let target =
        Target::builder().address(queue).durable(TerminusDurability::Configuration).capabilities(queue_capability());
    let sender = Sender::builder().name(token()).target(target.build()).attach(&mut session);
    let sender = with_timeout(async { sender.await.map_err(|error| link_fault(queue, error)) })?;
    let next_ids = MessageIds::default();
    Ok(Queue { sender, name: queue.into(), message_type, next_ids, _session: session, _connection })
}

impl Transport for Queue {
    fn upload(&mut self, name: &str, content: &mut dyn Read, _: IfExists) -> Result<Published, Fault> {
        let mut body = Vec::new();
        if content.take(MAX_MESSAGE_SIZE + 1).read_to_end(&mut body)? as u64 > MAX_MESSAGE_SIZE {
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
        match with_timeout(async { self.sender.send(message).await.map_err(network_fault) })? {
            Outcome::Accepted(_) => Ok(Published::Done),
            other => Err(Fault::Transient(format!("the broker did not take the message: {other:?}"))),
        }
    }

    fn label_next_message(&mut self, ids: MessageIds) {
        self.next_ids = ids;
    }
}
