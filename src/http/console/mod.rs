//! The operator's pages, on the admin listener. They only read: a button calls the REST route that a command would.
//!
//! maud escapes every value, and the content security policy would keep markup that slipped through from running.

mod audit;
mod chart;
mod frame;
mod overview;
mod parts;
mod submit;
mod task;
mod task_details;
mod tasks;

use std::future::{Ready, ready};

use actix_web::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use actix_web::middleware::DefaultHeaders;
use actix_web::{FromRequest, HttpMessage, HttpRequest, HttpResponse, web};

use super::{Problem, Service};
use crate::users::{Role, User};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn routes(app: &mut web::ServiceConfig) {
    let asset = |kind: &'static str, content: &'static str| {
        web::get().to(move |_: Visit| async move { HttpResponse::Ok().content_type(kind).body(content) })
    };
    let headers = DefaultHeaders::new()
        .add((CONTENT_SECURITY_POLICY, POLICY))
        .add((X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((CACHE_CONTROL, "no-store"));
    app.route("/", web::get().to(front_door)).service(
        web::scope("/console")
            .wrap(headers)
            .route("", web::get().to(front_door))
            .route("/", web::get().to(front_door))
            .route("/overview", web::get().to(overview::page))
            .route("/tasks", web::get().to(tasks::page))
            .route("/tasks/{id}", web::get().to(task::page))
            .route("/submit", web::get().to(submit::page))
            .route("/audit", web::get().to(audit::page))
            .route("/style.css", asset("text/css; charset=utf-8", include_str!("assets/style.css")))
            .route("/script.js", asset("text/javascript; charset=utf-8", include_str!("assets/script.js")))
            .route("/icon.svg", asset("image/svg+xml", include_str!("assets/icon.svg"))),
    );
}

async fn front_door(visit: Visit) -> web::Redirect {
    web::Redirect::to(if visit.may(Role::Read) { "/console/overview" } else { "/console/tasks" })
}

/// A signed-in user's request for a page.
struct Visit {
    user: User,
    service: web::Data<Service>,
    request: HttpRequest,
}

impl Visit {
    fn of(request: &HttpRequest) -> Result<Self, Problem> {
        let signed_in = request.extensions().get::<User>().cloned().zip(request.app_data::<web::Data<Service>>());
        let (user, service) = signed_in.expect("the console lies behind the sign-in");
        service.require_admin_listener(request)?;
        Ok(Self { user, service: service.clone(), request: request.clone() })
    }

    fn may(&self, role: Role) -> bool {
        self.user.role.includes(role)
    }

    fn zone(&self) -> chrono_tz::Tz {
        self.service.gateway.context.time_zone
    }

    fn parameter(&self, name: &str) -> Option<String> {
        let pairs = web::Query::<Vec<(String, String)>>::from_query(self.request.query_string()).ok()?;
        pairs.0.into_iter().find_map(|(key, value)| (key == name).then_some(value))
    }
}

impl FromRequest for Visit {
    type Error = Problem;
    type Future = Ready<Result<Self, Problem>>;

    fn from_request(request: &HttpRequest, _: &mut actix_web::dev::Payload) -> Self::Future {
        ready(Self::of(request))
    }
}
