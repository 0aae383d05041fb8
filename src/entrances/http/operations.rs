//! The routes that find, retry and cancel tasks, and that pause streams. The console and the commands both use them.

use actix_web::http::StatusCode;
use actix_web::{HttpRequest, HttpResponse, web};
use chrono::{DateTime, Utc};
use serde::Deserialize;
use serde_json::json;

use super::sign_in::require;
use super::{Problem, Service, tasks};
use crate::formats::eagleml::{Reply, value};
use crate::operations::history::{self, Page, Query, Search, TaskView};
use crate::platform::audit;
use crate::platform::users::{Role, User};
use crate::queue::{self, End, Kept};
use crate::workflows::{status_response, undo};

pub(super) const AUDIT_PAGE: i64 = 100;
/// The code of a statement that has run into its timeout.
const QUERY_CANCELED: &str = "57014";

type Answer = Result<HttpResponse, Problem>;

#[derive(Deserialize)]
struct Before {
    before: Option<DateTime<Utc>>,
}

impl Service {
    pub(super) async fn search(&self, user: &User, query: &Query) -> Result<Page, Problem> {
        let definitions = self.gateway.definitions();
        let search = Search::new(query, user, &definitions.streams, definitions.time_zone);
        search.map_err(Problem::bad_request)?.run(&self.history).await.map_err(|error| {
            match error.as_database_error().and_then(|error| error.code()).as_deref() {
                Some(QUERY_CANCELED) => {
                    Problem::unavailable("the search took too long; narrow it with since and until")
                }
                _ => error.into(),
            }
        })
    }

    /// Finds the task with this [reference](crate::queue::TaskStatus::reference), if the user may see it.
    pub(super) async fn task_view(&self, user: &User, reference: &str) -> Result<TaskView, Problem> {
        let number = match reference.rsplit_once('/').and_then(|(_, number)| number.parse().ok()) {
            Some(number) => number,
            None => {
                let task = tasks::visible(self, user, reference).await?;
                if task.kept == Kept::Ids {
                    let gone = format!("{reference} ended as {}, and its history is no longer kept", task.state);
                    return Err(Problem::new(StatusCode::GONE, gone));
                }
                task.id
            }
        };
        let view = TaskView::by_id(&self.history, number)
            .await?
            .filter(|view| view.status.reference() == reference && user.sees_tasks_of(&view.status.identity.owner));
        view.ok_or_else(|| Problem::not_found(format!("no task that you may see is called {reference:.200}")))
    }

    pub(super) async fn audit(&self, user: &User, request: &HttpRequest) -> Result<Vec<audit::AuditEvent>, Problem> {
        require(user, Role::Admin, "the audit trail")?;
        let query = web::Query::<Before>::from_query(request.query_string());
        let before = query.map_err(|_| Problem::bad_request("before is a time such as 2026-03-02T06:00:00Z"))?.before;
        // The notes are collected first, so that a command's change is listed as soon as the command has ended.
        _ = audit::collect_notes(&self.history, &self.gateway.context.home).await;
        Ok(audit::page(&self.history, before.map(|at| at.max(DateTime::UNIX_EPOCH)), AUDIT_PAGE).await?)
    }

    /// Checks that the user may pause streams, and resolves a stream's name or alias. A stream that is no longer
    /// defined is found for as long as it has tasks or is paused.
    async fn stream(&self, user: &User, name: &str) -> Result<String, Problem> {
        require(user, Role::Admin, "steering a stream")?;
        let streams = &self.gateway.definitions().streams;
        match streams.resolve(name) {
            Ok(name) => Ok(name.into()),
            Err(problem) => {
                let mut listed = history::streams(&self.history, streams).await?.into_iter().map(|stream| stream.name);
                listed.find(|listed| listed == name).ok_or_else(|| Problem::not_found(problem))
            }
        }
    }
}

pub(super) fn query(request: &HttpRequest) -> Result<Query, Problem> {
    Ok(web::Query::<Query>::from_query(request.query_string()).map_err(Problem::bad_request)?.0)
}

pub(super) async fn search(request: HttpRequest, user: web::ReqData<User>, service: web::Data<Service>) -> Answer {
    let Page { tasks, next } = service.search(&user, &query(&request)?).await?;
    Ok(HttpResponse::Ok()
        .json(json!({ "tasks": tasks.iter().map(TaskView::summary).collect::<Vec<_>>(), "next": next })))
}

pub(super) async fn retry(
    request: HttpRequest,
    id: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Answer {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Options {
        force: Option<String>,
    }
    require(&user, Role::Admin, "a retry")?;
    let force = web::Query::<Options>::from_query(request.query_string()).map_err(Problem::bad_request)?.0.force;
    let is_forced = flag("force", force)?;
    let view = service.task_view(&user, &id).await?;
    let problem = match &view.status {
        task if view.is_step() && task.end().is_some() => {
            let mut whole = TaskView::by_id(&service.history, task.id).await?;
            while let Some(parent) = whole.as_ref().filter(|view| view.is_step()).and_then(|view| view.parent_id) {
                whole = TaskView::by_id(&service.history, parent).await?;
            }
            format!("{id} is a step of {}; retry that", whole.map(|view| view.status.reference()).unwrap_or_default())
        }
        task if service.gateway.queue.retry(task, &user.name, is_forced).await? => {
            return status(&request, &service, &view).await;
        }
        task if task.end() == Some(End::Failed) && task.kept != Kept::All => {
            format!("the input of {id} is no longer kept (setting retention.failed_payloads); send it anew")
        }
        _ => format!("{id} has not failed, so there is nothing to retry"),
    };
    Err(Problem::new(StatusCode::CONFLICT, problem))
}

pub(super) async fn cancel(
    request: HttpRequest,
    id: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Answer {
    require(&user, Role::Admin, "cancelling")?;
    let view = service.task_view(&user, &id).await?;
    if !service.gateway.queue.cancel(&view.status, &user.name, view.unused_name_key().as_deref()).await? {
        return Err(Problem::new(StatusCode::CONFLICT, format!("{id} has ended, so there is nothing to cancel")));
    }
    status(&request, &service, &view).await
}

pub(super) async fn undo(
    request: HttpRequest,
    id: web::Path<String>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Answer {
    // Unknown names and values are refused, so that a typing error cannot turn a dry run into a real undo.
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Options {
        #[serde(rename = "dryRun", alias = "dryrun", alias = "dry_run", alias = "dry-run")]
        dry_run: Option<String>,
    }
    require(&user, Role::Admin, "an undo")?;
    let dry_run = web::Query::<Options>::from_query(request.query_string()).map_err(Problem::bad_request)?.0.dry_run;
    let is_dry_run = flag("dryRun", dry_run)?;
    let (gateway, task) = (&service.gateway, tasks::visible(&service, &user, &id).await?);
    let undo = undo::start(&gateway.queue, &gateway.pool, &task, &user, is_dry_run).await?;
    let undo = undo.map_err(|problem| Problem::new(StatusCode::CONFLICT, problem))?;
    Ok(tasks::respond(&request, StatusCode::OK, &Reply::Status(status_response(undo))))
}

/// A flag in the query, which is false if it is missing.
fn flag(name: &str, given: Option<String>) -> Result<bool, Problem> {
    let flag = given.map_or(Some(false), |text| value::flag(&text));
    flag.ok_or_else(|| Problem::bad_request(format!("{name} is true or false")))
}

async fn status(request: &HttpRequest, service: &Service, view: &TaskView) -> Answer {
    let task = queue::status(&service.history, view.status.id).await?;
    Ok(tasks::respond(request, StatusCode::OK, &Reply::Status(status_response(task))))
}

pub(super) async fn streams(user: web::ReqData<User>, service: web::Data<Service>) -> Answer {
    require(&user, Role::Read, "the list of streams")?;
    Ok(HttpResponse::Ok()
        .json(json!({ "streams": history::streams(&service.history, &service.gateway.definitions().streams).await? })))
}

pub(super) async fn pause(name: web::Path<String>, user: web::ReqData<User>, service: web::Data<Service>) -> Answer {
    let name = &service.stream(&user, &name).await?;
    service.gateway.queue.pause(name, &user.name).await?;
    Ok(HttpResponse::Ok().json(json!({ "name": name, "paused": true })))
}

pub(super) async fn resume(name: web::Path<String>, user: web::ReqData<User>, service: web::Data<Service>) -> Answer {
    let name = &service.stream(&user, &name).await?;
    service.gateway.queue.resume(name, &user.name).await?;
    Ok(HttpResponse::Ok().json(json!({ "name": name, "paused": false })))
}

pub(super) async fn audit(request: HttpRequest, user: web::ReqData<User>, service: web::Data<Service>) -> Answer {
    Ok(HttpResponse::Ok().json(json!({ "entries": service.audit(&user, &request).await? })))
}
