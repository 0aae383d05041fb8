//! `/eagle/v2/tasks`.

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::http::header::ACCEPT;
use actix_web::web::{self, Bytes};
use actix_web::{HttpRequest, HttpResponse};
use serde::{Deserialize, Serialize};

use super::soap::Exchange;
use super::{Problem, Service};
use crate::eagleml::{FailedRecord, Reply};
use crate::gateway::unknown_task;
use crate::queue::Standing;
use crate::users::{Role, User};
use crate::workflow::load::failures;
use crate::workflow::status_response;

const LONGEST_WAIT: u64 = 3_600;

#[derive(Deserialize)]
struct Wait {
    #[serde(default)]
    wait: u64,
}

pub(super) async fn submit(
    request: HttpRequest,
    payload: web::Payload,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let reply = Exchange::new(&request, &service).answer(payload, Some(user.into_inner())).await?;
    Ok(respond(&request, StatusCode::OK, &reply))
}

pub(super) async fn status(
    request: HttpRequest,
    id: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let query = web::Query::<Wait>::from_query(request.query_string());
    let wait = query.map_err(|_| Problem::bad_request("wait is a whole number of seconds"))?.wait.min(LONGEST_WAIT);
    Ok(match service.gateway.find(&user, &id, Duration::from_secs(wait)).await? {
        Some(standing) => respond(&request, StatusCode::OK, &Reply::Status(status_response(standing))),
        None => respond(&request, StatusCode::NOT_FOUND, &Reply::Status(unknown_task(&id))),
    })
}

/// Streams all failed records, one JSON object a line. Between pages it holds no connection.
pub(super) async fn failures(
    id: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    #[derive(Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Line<'a> {
        file_name: Option<&'a str>,
        #[serde(flatten)]
        record: FailedRecord,
    }
    let standing = visible(&service, &user, &id).await?;
    let task_id = standing.id;
    let files = status_response(standing).report.load_details.map(|details| details.files).unwrap_or_default();
    let pages =
        futures_util::stream::try_unfold((service, files, (-1, 0)), move |(service, files, after)| async move {
            let page = failures::page(&service.gateway.pool, task_id, after).await?;
            let Some(last) = page.last().map(|failure| (failure.file, failure.number)) else { return Ok(None) };
            let mut lines = Vec::new();
            for failure in page {
                let file_name = files.get(failure.file as usize).map(|file| file.file_name.as_str());
                serde_json::to_writer(&mut lines, &Line { file_name, record: failure.into() })
                    .map_err(Problem::unavailable)?;
                lines.push(b'\n');
            }
            Ok::<_, Problem>(Some((Bytes::from(lines), (service, files, last))))
        });
    Ok(HttpResponse::Ok().content_type("application/x-ndjson").streaming(pages))
}

pub(super) async fn retry(
    request: HttpRequest,
    id: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    if user.role != Role::Admin {
        return Err(Problem::new(StatusCode::FORBIDDEN, "a retry takes the role admin"));
    }
    if !service.gateway.queue.retry(&visible(&service, &user, &id).await?, &user.name).await? {
        return Err(Problem::new(StatusCode::CONFLICT, format!("{id} has not failed, so there is nothing to retry")));
    }
    Ok(respond(&request, StatusCode::OK, &Reply::Status(status_response(visible(&service, &user, &id).await?))))
}

pub(super) async fn visible(service: &Service, user: &User, id: &str) -> Result<Standing, Problem> {
    let found = service.gateway.find(user, id, Duration::ZERO).await?;
    found.ok_or_else(|| Problem::not_found(format!("no task that you may see has the correlationId {id:.200}")))
}

fn respond(request: &HttpRequest, status: StatusCode, reply: &Reply) -> HttpResponse {
    let accepted = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if accepted.contains("application/json") {
        return HttpResponse::build(status).json(reply);
    }
    HttpResponse::build(status).content_type("text/xml; charset=utf-8").body(reply.to_document())
}
