//! The routes that list what needs attention, and that send a test alert.

use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse, web};
use serde::Deserialize;
use serde_json::json;

use super::sign_in::require;
use super::{Problem, Service};
use crate::gateway::Denied;
use crate::operations::attention::{self, Concern};
use crate::platform::audit;
use crate::platform::users::{Role, User};
use crate::queue::End;

/// A test has one attempt, and its server may stay silent for half of this time.
const TEST_WAIT: Duration = Duration::from_secs(60);

pub(super) async fn list(user: web::ReqData<User>, service: web::Data<Service>) -> Result<HttpResponse, Problem> {
    require(&user, Role::Read, "the list of alerts")?;
    let show = |Concern { latest, count, since, .. }| {
        let wording = latest.wording;
        json!({
            "kind": latest.topic, "streams": latest.streams, "count": count, "since": since, "what": wording.what,
            "why": wording.why, "advice": wording.advice, "correlationId": wording.correlation_id,
        })
    };
    let open = attention::open_concerns(&service.history).await?;
    Ok(HttpResponse::Ok().json(json!({ "alerts": open.into_iter().map(show).collect::<Vec<_>>() })))
}

pub(super) async fn test(
    request: HttpRequest,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    #[derive(Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Options {
        to: Option<String>,
    }
    require(&user, Role::Admin, "a test alert")?;
    let only = web::Query::<Options>::from_query(request.query_string()).map_err(Problem::bad_request)?.0.to;
    let (gateway, mut outcomes) = (&service.gateway, Vec::new());
    let tests = attention::test_alerts(&gateway.definitions(), only.as_deref(), &user.name);
    for (endpoint, task) in tests.map_err(Problem::bad_request)? {
        let id = task.identity.correlation_id.clone();
        audit::record(&gateway.pool, &user.name, "sent a test alert to", &endpoint).await?;
        gateway.queue.submit(task).await.map_err(Denied::from)?;
        let task = gateway.find(&user, &id, TEST_WAIT).await?;
        let problem = match task.map(|task| (task.end(), task.error)) {
            Some((Some(End::Succeeded), _)) => None,
            Some((_, Some(error))) => Some(error),
            _ => Some(format!("the task {id} has not ended; is the stream eaglegate_alert paused?")),
        };
        outcomes.push(json!({ "to": endpoint, "problem": problem }));
    }
    Ok(HttpResponse::Ok().json(json!({ "tests": outcomes })))
}
