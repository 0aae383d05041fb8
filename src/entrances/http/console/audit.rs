//! The audit page, which shows who changed or retried what.

use actix_web::HttpResponse;
use maud::html;

use super::AdminRequest;
use super::parts::{encoded, table};
use crate::entrances::http::operations::AUDIT_PAGE;

pub(super) async fn page(request: AdminRequest) -> HttpResponse {
    let content = request.service.audit(&request.user, &request.http).await.map(|entries| {
        let rows = entries.iter().map(|entry| {
            let time = request.time_as(entry.at, entry.at.with_timezone(&request.zone()).format("%Y-%m-%d %H:%M:%S"));
            html! { tr {
                td.tight { (time) }
                td.tight { (entry.user) }
                td.tight { (entry.action) }
                td.detail.id { (entry.subject) }
            } }
        });
        html! {
            h1 { "Audit trail" }
            section #audit.card data-live {
                (table(&["Time", "Who", "Did", "What"], rows, "Nobody has changed or retried anything."))
                nav.pages {
                    @if let Some(last) = entries.get(AUDIT_PAGE as usize - 1) {
                        a href={ "?before=" (encoded(&last.at.to_rfc3339())) } rel="next" { "Older →" }
                    }
                }
            }
        }
    });
    request.page("Audit trail", content)
}
