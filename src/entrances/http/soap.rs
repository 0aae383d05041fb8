//! The SOAP endpoint.

use std::io::{self, BufRead, BufWriter};
use std::time::Duration;

use actix_web::body::BoxBody;
use actix_web::http::StatusCode;
use actix_web::http::header::{CONTENT_TYPE, HOST};
use actix_web::{HttpRequest, HttpResponse, web};
use chrono::Utc;
use tokio::task::spawn_blocking;

use super::body::{Body, IncomingBody};
use super::body_limiter::BodyLimiter;
use super::media_type::MediaType;
use super::relay::{self, Relay};
use super::{Problem, Service, file_upload, sign_in};
use crate::formats::eagleml::{Kind, Reply, outgoing};
use crate::formats::soap::{self, Envelope, FaultCode, Form, Request, Version};
use crate::formats::xml::Reader;
use crate::gateway::{Submission, unknown_task};
use crate::platform::users::{Role, User};
use crate::queue;
use crate::workflows::status_response;

pub(super) async fn wsdl(request: HttpRequest, service: web::Data<Service>) -> HttpResponse {
    let base = service.public_url.clone().unwrap_or_else(|| {
        let scheme = if request.app_config().secure() { "https" } else { "http" };
        let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
        let host = host.or(request.uri().authority().map(|authority| authority.as_str()));
        format!("{scheme}://{}", host.unwrap_or(request.app_config().host()))
    });
    // The public URL may be the gateway's root or the endpoint itself.
    let base = base.trim_end_matches('/');
    let path = if base.ends_with(super::SOAP_PATHS[0]) { "" } else { request.path() };
    HttpResponse::Ok().content_type("text/xml; charset=utf-8").body(soap::wsdl(&format!("{base}{path}")))
}

pub(super) async fn call(request: HttpRequest, payload: web::Payload, service: web::Data<Service>) -> HttpResponse {
    let mut message = MessageRequest::new(&request, &service);
    let answer = message.answer(payload, None).await;
    let action = message.action().to_owned();
    let MessageRequest { media, envelope, may_have_data, .. } = message;
    let by_media_type = if media.is_soap_12 { Version::Soap12 } else { Version::Soap11 };
    let version = if envelope.has_root { envelope.version } else { Some(by_media_type) };
    let form = Form { version, mtom: media.boundary.is_some() };
    let mut problem = match answer {
        Ok(reply) => {
            let (content_type, text) = form.reply_with(&envelope.headers.for_reply(&reply, &action), &reply);
            match with_archive(&service, &reply, text, may_have_data).await {
                Ok(body) => return HttpResponse::Ok().insert_header((CONTENT_TYPE, content_type)).body(body),
                Err(problem) => problem,
            }
        }
        Err(problem) => problem,
    };
    let blame = match problem.status {
        status if status.is_server_error() => FaultCode::Receiver,
        StatusCode::BAD_REQUEST if envelope.misunderstood_header => FaultCode::MustUnderstand,
        _ => FaultCode::Sender,
    };
    // SOAP 1.1 has one status for all faults, and SOAP 1.2 has 400 only for the sender's.
    if problem.status == StatusCode::BAD_REQUEST
        && (version == Some(Version::Soap11) || blame == FaultCode::MustUnderstand)
    {
        problem.status = StatusCode::INTERNAL_SERVER_ERROR;
    }
    let (content_type, body) = form.fault(&envelope.headers.for_fault(), blame, &problem.detail);
    problem.response_with(content_type, body)
}

/// Reads `?wait=`, which says how long a poll may wait for its task to finish.
pub(super) fn wait(request: &HttpRequest) -> Result<Duration, Problem> {
    const MAX_SECONDS: u64 = 3_600;
    #[derive(serde::Deserialize)]
    struct Wait {
        #[serde(default)]
        wait: u64,
    }
    let query = web::Query::<Wait>::from_query(request.query_string());
    Ok(Duration::from_secs(
        query.map_err(|_| Problem::bad_request("wait is a whole number of seconds"))?.wait.min(MAX_SECONDS),
    ))
}

/// Reads `?fileName=`, the name of the file that a data message came from.
fn file_name(request: &HttpRequest) -> Result<Option<String>, Problem> {
    #[derive(serde::Deserialize)]
    struct Named {
        #[serde(rename = "fileName")]
        file_name: Option<String>,
    }
    let given = web::Query::<Named>::from_query(request.query_string()).map_err(Problem::bad_request)?.0.file_name;
    Ok(given.as_deref().and_then(last_part))
}

/// The name in a path that a caller has given.
pub(super) fn last_part(path: &str) -> Option<String> {
    let name = path.rsplit(['/', '\\']).next().filter(|name| !name.is_empty());
    name.map(|name| format!("{name:.255}").replace(char::is_control, " "))
}

/// Returns the body of a reply. If a spoke wants mixed delivery, its TSR holds the archive and is streamed.
async fn with_archive(service: &Service, reply: &Reply, text: String, is_allowed: bool) -> Result<BoxBody, Problem> {
    let (pool, payloads) = (&service.gateway.pool, &service.gateway.context.arrivals.payloads);
    let task =
        if is_allowed && reply.wants_data() { queue::find(pool, &reply.task().correlation_id).await? } else { None };
    let Some(task) = task else { return Ok(BoxBody::new(text)) };
    let archive = queue::payload(pool, task.id).await?.map(|payload| payloads.open(&payload)).transpose()?;
    let write = move |relay: Relay| {
        let mut out = BufWriter::with_capacity(256 << 10, relay);
        outgoing::write(&text, archive, &mut out)?;
        Ok(out.into_inner().map_err(io::Error::from)?)
    };
    relay::body(|relay| async { spawn_blocking(move || write(relay)).await? }).await
}

/// An HTTP request that carries one EagleML message, by SOAP or by REST.
pub(super) struct MessageRequest<'a> {
    request: &'a HttpRequest,
    service: &'a Service,
    media: MediaType,
    envelope: Envelope,
    /// Whether the caller may see the results of the tasks that it sees.
    may_have_data: bool,
}

impl<'a> MessageRequest<'a> {
    pub fn new(request: &'a HttpRequest, service: &'a Service) -> Self {
        Self { request, service, media: MediaType::of(request), envelope: Envelope::default(), may_have_data: false }
    }

    /// Reads the message and returns the gateway's reply. `user` is the caller, if the route has already signed one in.
    pub async fn answer(&mut self, payload: web::Payload, user: Option<User>) -> Result<Reply, Problem> {
        let gateway = &self.service.gateway;
        let arrivals = &gateway.context.arrivals;
        let limiter = BodyLimiter::of(self.request);
        let mut incoming = IncomingBody::new(self.request, payload, &self.media, &arrivals.limits, limiter);
        let is_rest = user.is_some();
        let (began, received) = (Utc::now(), self.receive(&mut incoming, user).await);
        let charset = incoming.charset;
        if received.is_err() || self.media.boundary.is_some() {
            incoming.drain(received.as_ref().err()).await;
        }
        let (sender, mut body) = received?;
        if is_rest
            && let Some(message) =
                file_upload::request_for(self.request, file_name(self.request)?, body.xml.fill_buf()?)?
        {
            let mut bulk = arrivals.payloads.spool();
            let bulk = limiter.parse_large(move || io::copy(&mut body.xml, &mut bulk).map(|_| bulk)).await??;
            let submission = Submission { message, bulk, sender, dropped: None, file_name: None, day: None };
            return Ok(gateway.call(submission, self.action() == "RunTaskRequestSync").await?);
        }

        let (limits, mut bulk, is_small) = (arrivals.limits, arrivals.payloads.spool(), body.is_small);
        let parse = move || {
            let (mut reader, mut envelope) = (Reader::new(body.xml, charset, &limits), Envelope::default());
            (Request::read(&mut reader, &mut envelope, &mut body.parts, &mut bulk), envelope, bulk)
        };
        let (request, envelope, bulk) = if is_small { parse() } else { limiter.parse_large(parse).await? };
        (self.envelope, self.may_have_data) = (envelope, sender.role != Role::Read);
        let Request { message, synchronous_operation } = request?;
        self.envelope.headers.check_expiry(began).map_err(Problem::bad_request)?;

        let action = self.action();
        if message.kind() == Kind::StatusRequest || (action == "TaskStatusRequest" && message.has_only_identifiers()) {
            let id = message.correlation_id.unwrap_or_default();
            let found = gateway.find(&sender, &id, wait(self.request)?).await?;
            return Ok(Reply::Status(found.map_or_else(|| unknown_task(&id), status_response)));
        }
        let synchronous = synchronous_operation || action == "RunTaskRequestSync";
        Ok(gateway
            .call(
                Submission { message, bulk, sender, dropped: None, file_name: file_name(self.request)?, day: None },
                synchronous,
            )
            .await?)
    }

    async fn receive(&mut self, incoming: &mut IncomingBody<'_>, user: Option<User>) -> Result<(User, Body), Problem> {
        let arrivals = &self.service.gateway.context.arrivals;
        let user = match (user, sign_in::basic(self.request)) {
            (Some(user), _) => user,
            (None, Some(password)) => sign_in::check(self.service, self.request, Some(password)).await?,
            (None, None) => {
                incoming.head().await?;
                let charset = incoming.charset;
                // An error is ignored here, because only a caller who has signed in is told what is wrong with the XML.
                _ = self.envelope.open(&mut Reader::new(incoming.head().await?, charset, &arrivals.limits));
                sign_in::check(self.service, self.request, self.envelope.password.take()).await?
            }
        };
        Ok((user, incoming.receive(self.request).await?))
    }

    /// Returns the operation that the SOAPAction names, or else WS-Addressing. The name may be quoted, and may be the
    /// end of a URI.
    fn action(&self) -> &str {
        let header = self.request.headers().get("soapaction").and_then(|value| value.to_str().ok());
        let action = self.media.action.as_deref().or(header).map(|action| action.trim_matches(['"', '\\', '\'', ' ']));
        let action = action.filter(|action| !action.is_empty()).or(self.envelope.headers.action.as_deref());
        action.unwrap_or_default().rsplit(['/', '#', ':']).next().unwrap_or_default()
    }
}
