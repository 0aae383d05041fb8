//! The log API under `/actuator`, on the admin listener, in the shapes of Spring Boot. It concerns this node only.

use actix_files::NamedFile;
use actix_web::http::StatusCode;
use actix_web::http::header::{HeaderValue, X_CONTENT_TYPE_OPTIONS};
use actix_web::{HttpMessage, HttpRequest, HttpResponse, web};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tracing::level_filters::LevelFilter;

use super::{Problem, Service};
use crate::audit;
use crate::logging::{self, Levels, Log};
use crate::users::{Role, User};

pub(super) fn routes(app: &mut web::ServiceConfig) {
    app.route("/actuator/health", web::get().to(health))
        .route("/actuator/logfile", web::get().to(logfile))
        .route("/actuator/loggers", web::get().to(loggers))
        .service(web::resource("/actuator/loggers/{name}").get(logger).post(set_level));
}

async fn health(request: HttpRequest, service: web::Data<Service>) -> Result<HttpResponse, Problem> {
    admit(&request, Role::Read)?;
    let gateway = &service.gateway;
    Ok(match !gateway.stopping.is_cancelled() && gateway.queue.is_ready().await {
        true => HttpResponse::Ok().json(json!({"status": "UP"})),
        false => HttpResponse::ServiceUnavailable().json(json!({"status": "DOWN"})),
    })
}

/// The log may quote what partners and users have sent, which the role `read` does not see.
async fn logfile(request: HttpRequest) -> Result<HttpResponse, Problem> {
    let file = NamedFile::open(&admit(&request, Role::Admin)?.file)?;
    let file = file.set_content_type(mime::TEXT_PLAIN_UTF_8).disable_content_disposition();
    // The file changes more often than its time in seconds can tell.
    let mut response = file.use_last_modified(false).into_response(&request);
    response.headers_mut().insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

async fn loggers(request: HttpRequest) -> Result<HttpResponse, Problem> {
    let levels = admit(&request, Role::Read)?.levels();
    let loggers: Map<_, _> = levels.loggers().map(|name| (name.clone(), describe(&levels, &name))).collect();
    let known = ["OFF", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"];
    Ok(HttpResponse::Ok().json(json!({"levels": known, "loggers": loggers, "groups": {}})))
}

async fn logger(request: HttpRequest, name: web::Path<String>) -> Result<HttpResponse, Problem> {
    Ok(HttpResponse::Ok().json(describe(&admit(&request, Role::Read)?.levels(), &name)))
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Change {
    configured_level: Option<String>,
}

async fn set_level(
    request: HttpRequest,
    user: web::ReqData<User>,
    service: web::Data<Service>,
    name: web::Path<String>,
    change: actix_web::Result<web::Json<Change>>,
) -> Result<HttpResponse, Problem> {
    let log = admit(&request, Role::Admin)?;
    let given = change.map_err(Problem::bad_request)?.into_inner().configured_level;
    let level = given.as_deref().map(logging::parse_level).transpose().map_err(Problem::bad_request)?;
    log.set_level(&name, level).map_err(Problem::bad_request)?;
    let subject = format!("{name}: {}", level.map_or("that of its parent".into(), level_name));
    // Logs are wanted most while the database is away, so this cannot depend on it.
    _ = audit::record(&service.gateway.pool, &user.name, "set the log level", &subject).await;
    Ok(HttpResponse::NoContent().finish())
}

fn describe(levels: &Levels, logger: &str) -> Value {
    let (configured, effective) = (levels.configured(logger), levels.effective(logger));
    json!({"configuredLevel": configured.map(level_name), "effectiveLevel": level_name(effective)})
}

fn level_name(level: LevelFilter) -> String {
    level.to_string().to_uppercase()
}

/// The log, for a caller on the admin listener who has the role.
fn admit(request: &HttpRequest, role: Role) -> Result<&'static Log, Problem> {
    let service = request.app_data::<web::Data<Service>>();
    let log = logging::current().filter(|_| service.is_some_and(|service| service.is_on_admin_listener(request)));
    let log = log.ok_or_else(|| Problem::not_found("the log API is on the admin listener"))?;
    match request.extensions().get::<User>().is_some_and(|user| user.role.includes(role)) {
        true => Ok(log),
        false => Err(Problem::new(StatusCode::FORBIDDEN, format!("this takes the role {role}"))),
    }
}
