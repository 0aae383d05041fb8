//! The routes that ICS calls, on the producer's own listener.

use std::sync::Arc;

use actix_web::body::MessageBody;
use actix_web::dev::{Server, ServiceRequest, ServiceResponse};
use actix_web::http::StatusCode;
use actix_web::http::header::AUTHORIZATION;
use actix_web::middleware::{Next, from_fn};
use actix_web::{HttpResponse, web};

use super::config::is_id;
use super::failure_log::FailureLog;
use super::job::Request;
use super::{Producer, store};
use crate::entrances::http::{self, Listener, Problem};

const MAX_JOB_SIZE: usize = 64 << 10;

pub(super) fn serve(producer: Arc<Producer>, listeners: Vec<Listener>) -> std::io::Result<Server> {
    let producer = web::Data::from(producer);
    http::serve(listeners, move |app| {
        let json = web::JsonConfig::default()
            .limit(MAX_JOB_SIZE)
            .error_handler(|error, _| Problem::new(actix_web::ResponseError::status_code(&error), error).into());
        let routes = web::scope("/{_:dmaap_dataproducer|generic_dataproducer}")
            .wrap(from_fn(only_from_ics))
            .route("/info_job", web::post().to(save_job))
            .route("/info_job", web::get().to(jobs))
            .route("/info_job/{id}", web::delete().to(remove_job))
            .route("/statistics", web::get().to(statistics));
        let unknown = web::to(|| async { Problem::not_found("there is no such route").response() });
        // The health routes are open to all, because probes come from an orchestrator and not from ICS. They reveal
        // nothing.
        app.route("/{_:dmaap_dataproducer|generic_dataproducer}/health_check", web::get().to(HttpResponse::Ok))
            .route("/actuator/{_:health|health/liveness|health/readiness}", web::get().to(health))
            .service(web::resource("/statistics").wrap(from_fn(only_from_ics)).get(statistics));
        app.app_data(producer.clone()).app_data(json).service(routes).default_service(unknown);
    })
}

/// Resolves the host name of ICS at intervals, so that no caller can trigger a look-up.
pub(super) async fn follow_ics_addresses(producer: &Producer) {
    let host = producer.config.application.ics_url.host_str().unwrap_or_default();
    let mut failures = FailureLog::new("finding the address of ICS", host);
    loop {
        match tokio::net::lookup_host(format!("{host}:0")).await {
            Ok(found) => {
                producer.ics_addresses.send_replace(Some(found.map(|address| address.ip()).collect()));
                failures.succeeded();
            }
            Err(error) => {
                producer.ics_addresses.send_modify(|known| _ = known.get_or_insert_default());
                failures.failed(error);
            }
        }
        tokio::time::sleep(producer.config.settings.ics_interval).await;
    }
}

async fn only_from_ics(
    producer: web::Data<Producer>,
    request: ServiceRequest,
    next: Next<impl MessageBody>,
) -> actix_web::Result<ServiceResponse<impl MessageBody>> {
    let settings = &producer.config.settings;
    let given = request.headers().get(AUTHORIZATION).and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    // The hashes are compared rather than the tokens, because that takes constant time.
    let tokens = settings.token.as_ref().zip(given);
    let has_token = tokens.is_some_and(|(token, given)| blake3::hash(token.as_bytes()) == blake3::hash(given));
    let peer =
        request.peer_addr().ok_or_else(|| Problem::bad_request("the caller has no address"))?.ip().to_canonical();
    let mut addresses = producer.ics_addresses.subscribe();
    if has_token
        || settings.ics_networks.iter().any(|network| network.contains(&peer))
        || addresses.wait_for(Option::is_some).await.is_ok_and(|found| found.iter().flatten().any(|ics| *ics == peer))
    {
        return next.call(request).await;
    }
    tracing::warn!(%peer, "refused a caller that is not ICS. If it is, add it to producer.ics_networks");
    Err(Problem::new(StatusCode::FORBIDDEN, format!("{peer} is no address of ICS, and has not sent the token")).into())
}

async fn save_job(producer: web::Data<Producer>, request: web::Json<Request>) -> Result<HttpResponse, Problem> {
    let type_id = &request.info_type_identity;
    let info_type = producer.types.borrow().get(type_id).cloned();
    let info_type = info_type.ok_or_else(|| Problem::not_found(format!("there is no information type {type_id:?}")))?;
    if let Err(problem) = request.check(&info_type, &producer.config.settings) {
        let problem = format!("{problem:#}");
        // The refusal is logged, because ICS does not pass the answer on to the job's owner.
        tracing::warn!(job = request.info_job_identity, problem, "refused a job");
        return Err(Problem::bad_request(problem));
    }
    store::save_job(&producer.pool, &request).await?;
    Ok(HttpResponse::Ok().finish())
}

async fn jobs(producer: web::Data<Producer>) -> Result<HttpResponse, Problem> {
    let jobs = store::jobs(&producer.pool).await?;
    Ok(HttpResponse::Ok().json(jobs.into_iter().map(|job| job.request).collect::<Vec<_>>()))
}

async fn remove_job(producer: web::Data<Producer>, path: web::Path<(String, String)>) -> Result<HttpResponse, Problem> {
    let (_, id) = path.into_inner();
    if is_id(&id) {
        store::remove_job(&producer.pool, &id).await?;
    }
    Ok(HttpResponse::Ok().finish())
}

async fn health() -> HttpResponse {
    HttpResponse::Ok().json(serde_json::json!({"status": "UP"}))
}

async fn statistics(producer: web::Data<Producer>) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Ok().json(store::statistics(&producer.pool).await?))
}
