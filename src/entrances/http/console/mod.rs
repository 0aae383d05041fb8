//! The operator's pages, on the admin listener. The pages only read. A button calls the same REST route as the matching
//! command.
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

use actix_web::http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, X_CONTENT_TYPE_OPTIONS};
use actix_web::middleware::DefaultHeaders;
use actix_web::{HttpResponse, web};

use super::Problem;
use super::admin_request::AdminRequest;
use crate::platform::users::Role;

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

pub(super) fn routes(app: &mut web::ServiceConfig) {
    let asset = |kind: &'static str, content: &'static str| {
        web::get().to(move |_: AdminRequest| async move { HttpResponse::Ok().content_type(kind).body(content) })
    };
    let headers = DefaultHeaders::new()
        .add((CONTENT_SECURITY_POLICY, POLICY))
        .add((X_CONTENT_TYPE_OPTIONS, "nosniff"))
        .add((CACHE_CONTROL, "no-store"));
    app.route("/", web::get().to(start_page)).service(
        web::scope("/console")
            .wrap(headers)
            .route("", web::get().to(start_page))
            .route("/", web::get().to(start_page))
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

async fn start_page(request: AdminRequest) -> web::Redirect {
    web::Redirect::to(if request.may(Role::Read) { "/console/overview" } else { "/console/tasks" })
}
