//! Sends messages to the other side, through its web service or through a folder or a queue.

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use chrono::Utc;
use tokio::task::spawn_blocking;

use crate::delivery::profiles::Sink;
use crate::delivery::transport::{MessageIds, WebService};
use crate::formats::eagleml::{Code, Reply, StatusResponse, outgoing};
use crate::formats::limits::Limits;
use crate::formats::soap::{Envelope, Form, Request, Version};
use crate::formats::xml::{self, Reader};
use crate::platform::payloads::{Payload, Spool};
use crate::queue::Fault;
use crate::workflows::Context;
use crate::workflows::delivery::Delivery;
use crate::workflows::i2i::links::ArchiveDelivery;

/// The other side of a link.
pub(super) struct Peer<'a> {
    pub context: &'a Arc<Context>,
    pub sink: Sink,
}

/// A TSR of the other side, and the archive that was in it.
pub(super) struct PeerResponse {
    pub response: StatusResponse,
    pub archive: Option<Spool>,
}

/// The status of the task that a reply names, or `None` if the reply only says that the RTR was accepted.
///
/// A refusal as a duplicate says that too, because it shows that an earlier send has arrived.
pub(super) fn status_of(reply: Reply) -> Option<StatusResponse> {
    match reply {
        Reply::Status(response) => Some(response),
        Reply::Acknowledgement(ack)
            if !ack.is_negative || ack.reasons.iter().any(|reason| reason.has(Code::Duplicate)) =>
        {
            None
        }
        Reply::Acknowledgement(refusal) => Some(StatusResponse::failed(refusal.task, refusal.reasons)),
    }
}

impl Peer<'_> {
    pub fn is_web_service(&self) -> bool {
        self.sink.endpoint.is_web_service()
    }

    /// Sends an RTR, and returns its refusal if that comes at once.
    pub async fn request(
        &self,
        id: &str,
        parameters: &[(String, String)],
        archive: Option<Payload>,
        archive_delivery: ArchiveDelivery,
    ) -> Result<Option<PeerResponse>, Fault> {
        let message = outgoing::run_task(id, parameters);
        if !self.is_web_service() {
            return self
                .send_as_file(id, "RTR", format!("{}{message}\n", xml::DECLARATION), archive)
                .await
                .map(|()| None);
        }
        let mtom = archive.is_some() && archive_delivery == ArchiveDelivery::Http;
        self.call(("RunTaskRequest", "runTaskRequest"), None, message, archive, mtom).await
    }

    pub async fn poll(&self, id: &str, wait: Option<u32>) -> Result<PeerResponse, Fault> {
        let answer =
            self.call(("TaskStatusRequest", "taskStatusRequest"), wait, outgoing::status_request(id), None, false);
        answer.await?.ok_or_else(|| Fault::Transient("a poll was not answered with a TSR".into()))
    }

    pub async fn download(&self, id: &str) -> Result<Spool, Fault> {
        let (id, mut spool) = (id.to_owned(), self.context.arrivals.payloads.spool());
        self.with_service(move |service| Ok(io::copy(&mut service.result(&id)?, &mut spool).map(|_| spool)?)).await
    }

    /// Puts a message into a folder or a queue.
    ///
    /// Its name begins with the time, so that files are taken in order and a resend is a new message.
    pub async fn send_as_file(
        &self,
        id: &str,
        kind: &str,
        message: String,
        archive: Option<Payload>,
    ) -> Result<(), Fault> {
        let payloads = self.context.arrivals.payloads.clone();
        let file = archive.map(|archive| payloads.open(&archive)).transpose()?;
        let (message, _path) =
            spawn_blocking(move || payloads.scratch(|out| outgoing::write(&message, file, out))).await??;
        let stem =
            id[..id.floor_char_boundary(150)].replace(|each: char| each.is_control() || "/\\".contains(each), "_");
        let name = format!("{}_{stem}_{kind}.xml", Utc::now().format("%Y%m%dT%H%M%S%6f"));
        let delivery = Delivery { context: self.context, sink: &self.sink, payload: &message, lease: None };
        delivery.send_with_ids(&name, MessageIds::new(id, &name)).await.map(drop)
    }

    async fn call(
        &self,
        (action, element): (&'static str, &'static str),
        wait: Option<u32>,
        message: String,
        archive: Option<Payload>,
        mtom: bool,
    ) -> Result<Option<PeerResponse>, Fault> {
        let arrivals = self.context.arrivals.clone();
        self.with_service(move |service| {
            let file = archive.map(|archive| arrivals.payloads.open(&archive)).transpose()?;
            let form = Form { version: Some(Version::Soap11), mtom };
            let body = service.call(action, wait, |mut out| form.call(element, &message, file, &mut out))?;
            read_reply(body, &arrivals.limits, arrivals.payloads.spool())
        })
        .await
    }

    async fn with_service<T: Send + 'static>(
        &self,
        work: impl FnOnce(WebService<'_>) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let missing = || Fault::Permanent("this needs the web service of the other side".into());
        let mut connection = self.context.connections.to(&self.sink.endpoint).await?;
        connection.run(move |transport| work(transport.as_web_service().ok_or_else(missing)?)).await
    }
}

fn read_reply(mut body: impl Read, limits: &Limits, mut bulk: Spool) -> Result<Option<PeerResponse>, Fault> {
    let unreadable =
        |problem: &dyn std::fmt::Display| Fault::Transient(format!("the answer is no ACK or TSR: {problem}"));
    let mut reader = Reader::new(BufReader::with_capacity(64 << 10, &mut body), None, limits);
    let message = Request::read(&mut reader, &mut Envelope::default(), &mut (), &mut bulk)
        .map_err(|error| unreadable(&error))?
        .message;
    let reply = *message.reply.ok_or_else(|| unreadable(&"it is another kind of message"))?;
    let archive = reply.wants_data().then_some(bulk);
    Ok(status_of(reply).map(|response| PeerResponse { response, archive }))
}
