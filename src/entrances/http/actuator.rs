//! The log API under `/actuator`, on the admin listener, in the formats of Spring Boot. It covers this node only.

use actix_files::NamedFile;
use actix_web::http::header::{HeaderValue, X_CONTENT_TYPE_OPTIONS};
use actix_web::{HttpResponse, web};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tracing::level_filters::LevelFilter;

use super::Problem;
use super::admin_request::AdminRequest;
use crate::platform::audit;
use crate::platform::logging::{self, Levels, Log};
use crate::platform::users::Role;

pub(super) fn routes(app: &mut web::ServiceConfig) {
    app.route("/actuator/health", web::get().to(health))
        .route("/actuator/logfile", web::get().to(logfile))
        .route("/actuator/loggers", web::get().to(loggers))
        .service(web::resource("/actuator/loggers/{name}").get(logger).post(set_level));
}

async fn health(request: AdminRequest) -> Result<HttpResponse, Problem> {
    request.require(Role::Read, "the health check")?;
    Ok(match request.service.gateway.is_ready().await {
        true => HttpResponse::Ok().json(json!({"status": "UP"})),
        false => HttpResponse::ServiceUnavailable().json(json!({"status": "DOWN"})),
    })
}

/// Only an admin may read the log, because it may quote what partners and users have sent.
async fn logfile(request: AdminRequest) -> Result<HttpResponse, Problem> {
    let file = NamedFile::open(&log(&request, Role::Admin)?.file);
    let file = file.map_err(|error| Problem::unavailable(format!("the log cannot be read: {error}")))?;
    let file = file.set_content_type(mime::TEXT_PLAIN_UTF_8).disable_content_disposition();
    // Last-Modified is left out, because it counts whole seconds and the file changes more often.
    let mut response = file.use_last_modified(false).into_response(&request.http);
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

async fn loggers(request: AdminRequest) -> Result<HttpResponse, Problem> {
    let levels = log(&request, Role::Read)?.levels();
    let loggers: Map<_, _> = levels.loggers().map(|name| (name.clone(), describe(&levels, &name))).collect();
    let known = ["OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"];
    Ok(HttpResponse::Ok().json(json!({"levels": known, "loggers": loggers, "groups": {}})))
}

async fn logger(request: AdminRequest, name: web::Path<String>) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Ok().json(describe(&log(&request, Role::Read)?.levels(), &name)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Change {
    configured_level: Option<String>,
}

async fn set_level(
    request: AdminRequest,
    name: web::Path<String>,
    change: actix_web::Result<web::Json<Change>>,
) -> Result<HttpResponse, Problem> {
    let log = log(&request, Role::Admin)?;
    let given = change.map_err(Problem::bad_request)?.into_inner().configured_level;
    let level = given.as_deref().map(logging::parse_level).transpose().map_err(Problem::bad_request)?;
    log.set_level(&name, level).map_err(Problem::bad_request)?;
    let subject = format!("{name}: {}", level.map_or("that of its parent".into(), level_name));
    // An error is ignored, because logs are needed most while the database is down.
    _ = audit::record(&request.service.gateway.pool, &request.user.name, "set the log level", &subject).await;
    Ok(HttpResponse::NoContent().finish())
}

fn describe(levels: &Levels, logger: &str) -> Value {
    let (configured, effective) = (levels.configured(logger), levels.effective(logger));
    json!({"configuredLevel": configured.map(level_name), "effectiveLevel": level_name(effective)})
}

fn level_name(level: LevelFilter) -> String {
    level.to_string().to_uppercase()
}

fn log(request: &AdminRequest, role: Role) -> Result<&'static Log, Problem> {
    request.require(role, "this part of the log API")?;
    logging::current().ok_or_else(|| Problem::not_found("this process keeps no log"))
}
