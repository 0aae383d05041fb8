//! Who changed or retried what.

use actix_web::HttpResponse;
use maud::html;

use super::Visit;
use super::parts::{encoded, table};
use crate::entrances::http::operations::AUDIT_PAGE;

pub(super) async fn page(visit: Visit) -> HttpResponse {
    let content = visit.service.audit(&visit.user, &visit.request).await.map(|entries| {
        let rows = entries.iter().map(|entry| {
            let time = visit.time_as(entry.at, entry.at.with_timezone(&visit.zone()).format("%Y-%m-%d %H:%M:%S"));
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
    visit.page("Audit trail", content)
}
