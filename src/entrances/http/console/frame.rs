//! The head and the navigation that every page has.

use actix_web::HttpResponse;
use actix_web::http::StatusCode;
use maud::{DOCTYPE, Markup, html};

use super::{AdminRequest, Problem};
use crate::platform::users::Role;

const SECTIONS: [(&str, &str, Option<Role>); 4] = [
    ("Overview", "/console/overview", Some(Role::Read)),
    ("Tasks", "/console/tasks", None),
    ("Submit", "/console/submit", Some(Role::Load)),
    ("Audit", "/console/audit", Some(Role::Admin)),
];

impl AdminRequest {
    pub fn page(&self, title: &str, content: Result<Markup, Problem>) -> HttpResponse {
        let status = content.as_ref().map_or_else(|problem| problem.status, |_| StatusCode::OK);
        let content = content.unwrap_or_else(|problem| html! { h1 { (title) } (super::parts::problem(&problem)) });
        let region = &self.service.gateway.definitions().region;
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    title { (title) " · eaglegate " (region) }
                    link rel="icon" href="/console/icon.svg";
                    link rel="stylesheet" href="/console/style.css";
                    script type="module" src="/console/script.js" {}
                }
                body {
                    header {
                        a.brand href="/console" { img src="/console/icon.svg" alt=""; "eaglegate" }
                        span.region { (region) }
                        nav {
                            @for (name, path, role) in SECTIONS {
                                @if role.is_none_or(|role| self.may(role)) {
                                    @let current = self.http.path().starts_with(path).then_some("page");
                                    a href=(path) aria-current=[current] { (name) }
                                }
                            }
                        }
                        span #pulse role="status" {}
                        span.quiet { (self.user.name) " (role " (self.user.role) ") · times in " (self.zone()) }
                    }
                    main { div #notice role="alert" {} (content) }
                }
            }
        };
        HttpResponse::build(status).content_type("text/html; charset=utf-8").body(page.into_string())
    }
}
