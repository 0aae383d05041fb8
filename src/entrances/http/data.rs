//! The data service, the versions of records, and the files of tasks.

use std::collections::HashMap;

use actix_web::http::header::ContentDisposition;
use actix_web::{HttpRequest, HttpResponse, body::SizedStream, web};
use serde_json::{Map, Value};
use tokio_util::io::ReaderStream;

use super::body::IncomingBody;
use super::body_limiter::BodyLimiter;
use super::media_type::MediaType;
use super::{Problem, Service, relay, sign_in, tasks};
use crate::formats::eagleml::{Parameter, Status};
use crate::formats::export::Format;
use crate::gateway::{BadQuery, Gateway};
use crate::operations::history::TaskView;
use crate::platform::definitions::{json, scalar_text};
use crate::platform::payloads::Payload;
use crate::platform::users::{Role, User};
use crate::queue::{self, End, Kept};
use crate::records::versions::history;
use crate::workflows::extract::Query;
use crate::workflows::status_response;

pub(super) async fn records(
    request: HttpRequest,
    resource: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    send_records(query(in_url(&request)?, &resource, &user, &service, false).await?, &service.gateway).await
}

/// Takes the filters as a flat JSON object, in which a long list of ids has more room than in a URL.
pub(super) async fn records_by_post(
    request: HttpRequest,
    payload: web::Payload,
    resource: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let (limits, media) = (&service.gateway.context.arrivals.limits, MediaType::default());
    let mut incoming = IncomingBody::new(&request, payload, &media, limits, BodyLimiter::of(&request));
    let body = incoming.small_part().await;
    incoming.drain(body.as_ref().err()).await;
    let filters = [in_url(&request)?, in_json(&body?)?].concat();
    send_records(query(filters, &resource, &user, &service, false).await?, &service.gateway).await
}

async fn send_records(query: Query, gateway: &Gateway) -> Result<HttpResponse, Problem> {
    let (media_type, context) = (query.format.media_type(), &gateway.context);
    let body = relay::body(|out| query.run(context.clone(), gateway.pool.clone(), out));
    Ok(HttpResponse::Ok().content_type(media_type).body(body.await?))
}

pub(super) async fn versions(
    request: HttpRequest,
    resource: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let query = query(in_url(&request)?, &resource, &user, &service, true).await?;
    match query.versions(&service.gateway.context).await {
        Ok(versions) => Ok(HttpResponse::Ok().json(HashMap::from([("versions", versions)]))),
        Err(history::Error::Database(error)) => Err(error.into()),
        Err(too_many) => Err(Problem::bad_request(too_many)),
    }
}

fn in_url(request: &HttpRequest) -> Result<Vec<(String, String)>, Problem> {
    Ok(web::Query::from_query(request.query_string()).map_err(Problem::bad_request)?.0)
}

/// A list stands for its items with commas between them.
fn in_json(body: &str) -> Result<Vec<(String, String)>, Problem> {
    const FORM: &str = r#"the body must be a flat JSON object of filters, such as {"entityid": "F001"}"#;
    let parsed = if body.trim().is_empty() { Ok(Map::new().into()) } else { json::parse(body) };
    let Value::Object(filters) = parsed.map_err(|error| Problem::bad_request(format!("{FORM}: {error:#}")))? else {
        return Err(Problem::bad_request(FORM));
    };
    let pair = |(name, value): (String, Value)| {
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let texts = items.iter().map(scalar_text).collect::<Option<Vec<_>>>();
        let problem = || Problem::bad_request(format!("{name:.100} must be a text, a number or a list of them"));
        texts.ok_or_else(problem).map(|texts| (name, texts.join(",")))
    };
    filters.into_iter().map(pair).collect()
}

async fn query(
    pairs: Vec<(String, String)>,
    resource: &str,
    user: &User,
    service: &Service,
    for_versions: bool,
) -> Result<Query, Problem> {
    sign_in::require(user, Role::Submit, "reading records")?;
    if pairs.iter().any(|(_, value)| value.contains('\0')) {
        return Err(Problem::bad_request("a parameter holds a NUL character"));
    }
    let given: Vec<_> = pairs.into_iter().map(|(name, value)| Parameter { name, value: value.trim().into() }).collect();
    service.gateway.query(resource, &given, for_versions).await.map_err(|bad| match bad {
        BadQuery::Unavailable(error) => error.into(),
        BadQuery::UnknownResource(known) => Problem::not_found(format!("the resources are {}", known.join(", "))),
        BadQuery::Parameters(reasons) => {
            Problem::bad_request(reasons.iter().map(|reason| reason.description.as_str()).collect::<Vec<_>>().join(" "))
        }
    })
}

/// Returns the file that a load was given.
pub(super) async fn input(
    id: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let task = tasks::visible(&service, &user, &id).await?;
    if task.identity.owner != user.name {
        sign_in::require(&user, Role::Admin, "reading what another user has sent")?;
    }
    let name = TaskView::by_id(&service.history, task.id).await?.and_then(|entry| entry.loaded_file());
    let payload = if name.is_some() { queue::payload(&service.gateway.pool, task.id).await? } else { None };
    let why = match (name, payload) {
        (Some(name), Some(payload)) => return download(&service, payload, name, "application/octet-stream").await,
        (None, _) if task.kept != Kept::Ids => "only a load has one",
        _ if task.kept == Kept::All && task.end() != Some(End::Succeeded) => "it has not arrived",
        _ => "it is no longer kept (settings retention.payloads and retention.failed_payloads)",
    };
    Err(Problem::not_found(format!("{id} has no input: {why}")))
}

pub(super) async fn result(
    id: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    // A spoke needs no further role, because it sees only its own tasks, which all belong to i2i.
    if user.role != Role::Spoke {
        sign_in::require(&user, Role::Submit, "reading records")?;
    }
    let task = tasks::visible(&service, &user, &id).await?;
    let (task_id, kept, response) = (task.id, task.kept, status_response(task));
    let details = response.report.extract_details;
    let payload = if details.is_some() { queue::payload(&service.gateway.pool, task_id).await? } else { None };
    let Some((details, payload)) = details.zip(payload) else {
        let why = match response.status {
            Status::Success if kept != Kept::All => "it is no longer kept (setting retention.payloads)".into(),
            Status::Success => "only an extract has one".into(),
            other => format!("its status is {}", other.as_str()),
        };
        return Err(Problem::not_found(format!("{id} has no result: {why}")));
    };

    let name = details.extract_file_name;
    let format =
        [Format::EagleML, Format::Csv, Format::Json].into_iter().find(|format| name.ends_with(format.extension()));
    download(&service, payload, name, format.map_or("application/zip", Format::media_type)).await
}

async fn download(
    service: &Service,
    payload: Payload,
    name: String,
    media_type: &'static str,
) -> Result<HttpResponse, Problem> {
    let mut answer = HttpResponse::Ok();
    answer.content_type(media_type).insert_header(ContentDisposition::attachment(name));
    Ok(match payload {
        Payload::Inline(bytes) => answer.body(bytes),
        Payload::File(name) => {
            let file = tokio::fs::File::open(service.gateway.context.arrivals.payloads.folder().join(name)).await;
            let file = file.map_err(|error| Problem::unavailable(format!("the file cannot be read: {error}")))?;
            answer.body(SizedStream::new(file.metadata().await?.len(), ReaderStream::with_capacity(file, 256 << 10)))
        }
    })
}
