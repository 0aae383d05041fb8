//! The HTTP entrance: SOAP, the REST routes under `/eagle/v2`, the console and the metrics.

mod actuator;
mod admin_request;
mod alerts;
mod body;
mod body_limiter;
mod certificate;
mod configurations;
mod console;
mod content_encoding;
mod data;
mod drain;
mod failures;
mod file_upload;
mod inflow;
mod media_type;
mod metrics;
mod operations;
mod problem;
mod relay;
mod reload;
mod server;
mod sign_in;
mod soap;
mod tasks;

use std::sync::Arc;

use actix_web::middleware::from_fn;
use actix_web::{HttpRequest, HttpResponse, web};
use tokio::sync::{mpsc, watch};

pub use certificate::{Certificate, read_certificate};
pub use problem::Problem;
pub use reload::{ReloadRequest, Reloaded};
pub use server::{Listener, serve};

use crate::entrances::schedules::Schedules;
use crate::gateway::Gateway;
use crate::platform::users::SignIn;
use body_limiter::BodyLimiter;

pub struct Service {
    pub gateway: Arc<Gateway>,
    pub sign_in: SignIn,
    /// A pool of its own for searches and overviews, so that they cannot hold up sign-ins and polls.
    pub history: sqlx::PgPool,
    /// The schedules that are in force.
    pub schedules: watch::Receiver<Arc<Schedules>>,
    pub reloads: mpsc::Sender<ReloadRequest>,
    /// The URL by which clients reach the gateway, if a proxy stands in front of it.
    pub public_url: Option<String>,
    pub admin_address: std::net::SocketAddr,
}

impl Service {
    pub fn serve(self, listeners: [Listener; 2]) -> std::io::Result<actix_web::dev::Server> {
        let limiter = web::Data::new(BodyLimiter::new(self.gateway.context.arrivals.limits.slow_requests));
        let service = web::Data::new(self);
        serve(listeners, move |app| routes(app.app_data(service.clone()).app_data(limiter.clone())))
    }
}

const SOAP_PATHS: [&str; 2] = ["/EagleMLWebService20", "/services/eagle/v2/EagleMLWebService20"];

fn routes(app: &mut web::ServiceConfig) {
    // The SOAP paths and the two probes are outside the sign-in. SOAP signs its callers in itself, because the password
    // may be in the envelope.
    for path in SOAP_PATHS {
        app.service(web::resource(path).post(soap::call).get(soap::wsdl).head(probe));
    }
    app.route("/healthz", web::get().to(|| async { "ok\n" })).route("/readyz", web::get().to(ready));
    app.service(
        web::scope("")
            .wrap(from_fn(sign_in::required))
            .configure(actuator::routes)
            .configure(console::routes)
            .route("/metrics", web::get().to(metrics::scrape))
            .service(web::resource("/eagle/v2/tasks").post(tasks::submit).get(operations::search))
            .route("/eagle/v2/tasks/{id}", web::get().to(tasks::status))
            .route("/eagle/v2/tasks/{id}/failures", web::get().to(failures::download))
            .route("/eagle/v2/tasks/{id}/retry", web::post().to(operations::retry))
            .route("/eagle/v2/tasks/{id}/cancel", web::post().to(operations::cancel))
            .route("/eagle/v2/tasks/{id}/result", web::get().to(data::result))
            .route("/eagle/v2/tasks/{id}/input", web::get().to(data::input))
            .route("/eagle/v2/tasks/{id}/undo", web::post().to(operations::undo))
            .route("/eagle/v2/inflow", web::post().to(inflow::post))
            .route("/eagle/v2/streams", web::get().to(operations::streams))
            .route("/eagle/v2/streams/{name}/pause", web::post().to(operations::pause))
            .route("/eagle/v2/streams/{name}/resume", web::post().to(operations::resume))
            .route("/eagle/v2/reload", web::post().to(reload::reload))
            .route("/eagle/v2/alerts", web::get().to(alerts::list))
            .route("/eagle/v2/alerts/test", web::post().to(alerts::test))
            .route("/eagle/v2/audit", web::get().to(operations::audit))
            .route("/eagle/v2/configurations", web::get().to(configurations::list))
            .route("/eagle/v2/configurations/{group}", web::get().to(configurations::list))
            .service(
                web::resource("/eagle/v2/configurations/{group}/{name}")
                    .get(configurations::list)
                    .post(configurations::save)
                    .delete(configurations::remove),
            )
            .route("/eagle/v2/openapi.json", web::get().to(openapi))
            .route("/eagle/v2/{resource}", web::get().to(data::records))
            .route("/eagle/v2/{resource}", web::post().to(data::records_by_post))
            .route("/eagle/v2/{resource}/versions", web::get().to(data::versions))
            .default_service(web::to(unknown_route)),
    );
}

async fn ready(service: web::Data<Service>) -> HttpResponse {
    if service.gateway.is_ready().await {
        return HttpResponse::Ok().body("ready\n");
    }
    Problem::unavailable("no task can be committed now").response()
}

/// Answers HEAD, so that another gateway's `check --connect` can test its password.
async fn probe(request: HttpRequest, service: web::Data<Service>) -> Result<HttpResponse, Problem> {
    sign_in::check(&service, &request, sign_in::basic(&request)).await.map(|_| HttpResponse::Ok().finish())
}

async fn unknown_route() -> HttpResponse {
    let hint = "the SOAP endpoint is /EagleMLWebService20, and /eagle/v2/openapi.json describes the others";
    Problem::not_found(format!("there is no such route; {hint}")).response()
}

async fn openapi() -> HttpResponse {
    HttpResponse::Ok().content_type("application/json").body(include_str!("../../../schemas/openapi.json"))
}
