//! The routes under `/eagle/v2/tasks` that submit a message and poll its task.

use std::time::Duration;

use actix_web::http::StatusCode;
use actix_web::http::header::ACCEPT;
use actix_web::{HttpRequest, HttpResponse, web};

use super::soap::{MessageRequest, wait};
use super::{Problem, Service};
use crate::formats::eagleml::Reply;
use crate::gateway::unknown_task;
use crate::platform::users::User;
use crate::queue::TaskStatus;
use crate::workflows::status_response;

pub(super) async fn submit(
    request: HttpRequest,
    payload: web::Payload,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let reply = MessageRequest::new(&request, &service).answer(payload, Some(user.into_inner())).await?;
    Ok(respond(&request, StatusCode::OK, &reply))
}

pub(super) async fn status(
    request: HttpRequest,
    id: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    Ok(match service.gateway.find(&user, &id, wait(&request)?).await? {
        Some(task) => respond(&request, StatusCode::OK, &Reply::Status(status_response(task))),
        None => respond(&request, StatusCode::NOT_FOUND, &Reply::Status(unknown_task(&id))),
    })
}

/// Finds a task by its correlation id. A task that the user may not see is reported as missing.
pub(super) async fn visible(service: &Service, user: &User, id: &str) -> Result<TaskStatus, Problem> {
    let found = service.gateway.find(user, id, Duration::ZERO).await?;
    found.ok_or_else(|| Problem::not_found(format!("no task that you may see has the correlationId {id:.200}")))
}

pub(super) fn respond(request: &HttpRequest, status: StatusCode, reply: &Reply) -> HttpResponse {
    let accepted = request.headers().get(ACCEPT).and_then(|value| value.to_str().ok()).unwrap_or_default();
    if accepted.contains("application/json") {
        return HttpResponse::build(status).json(reply);
    }
    HttpResponse::build(status).content_type("text/xml; charset=utf-8").body(reply.to_document())
}
