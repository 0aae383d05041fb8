//! The page of one task, with its state, its steps and its timeline.

use std::collections::HashMap;

use actix_web::{HttpResponse, web};
use maud::{Markup, html};

use super::parts::{badge, table, task_route, tasks_page};
use super::{AdminRequest, Problem, task_details};
use crate::formats::eagleml::Severity;
use crate::operations::history::{self, SummaryState, TaskView, Timeline};
use crate::platform::users::Role;
use crate::queue::{self, End, Kept};
use crate::workflows::status_response;

/// The timeline is cut to this length, because a notification may be tried hundreds of times.
const MAX_EVENTS: usize = 200;

pub(super) async fn page(request: AdminRequest, reference: web::Path<String>) -> HttpResponse {
    request.page(&reference, content(&request, &reference).await)
}

async fn content(request: &AdminRequest, reference: &str) -> Result<Markup, Problem> {
    let (view, pool) = (request.service.task_view(&request.user, reference).await?, &request.service.history);
    let (task, timeline) = (view.summary(), Timeline::of(pool, view.status.id).await?);
    let response = status_response(queue::status(pool, view.status.id).await?);
    let (report, steps) = (&response.report, timeline.family.get(1..).unwrap_or_default());
    let has_result = timeline.has_payload && report.extract_details.is_some() && request.may(Role::Submit);
    // The script replaces some parts only when this version changes, because someone may be reading them.
    let version = format!("{} {:?}", task.state, task.finished_at);
    Ok(html! {
        div #standing data-live {
            div.heading {
                h1.id { (reference) }
                (badge(task.state))
                span.grow {}
                @if has_result { a.button href={ (task_route(reference)) "/result" } { "Download the result" } }
                (request.task_button(&view))
            }
            dl.facts {
                div { dt { "Work" } dd { (task.kind) " " (task.subject) } }
                div { dt { "Stream" } dd { a href=(tasks_page(&[("stream", &task.stream)])) { (task.stream) } } }
                div { dt { "Sender" } dd { (task.owner) } }
                @if let Some(changes) = report.changes { div { dt { "Records" } dd { (changes) } } }
                div { dt { "Accepted" } dd { (request.time(task.accepted_at)) } }
                @if let Some(end) = task.finished_at {
                    div { dt { "Took" } dd { (history::span(end - task.accepted_at)) } }
                }
            }
            @if task.finished_at.is_none() {
                p.message.busy {
                    progress {} "Accepted " (history::ago(task.accepted_at)) ". " (task.detail)
                }
            }
            @if task.state == SummaryState::Refused { p.message.bad { (task.detail) } }
            @for reason in report.reasons.iter().filter(|_| task.finished_at.is_some()).take(20) {
                p.message.bad[reason.is_error()].warning[reason.severity == Severity::Warning] { (reason.description) }
            }
            @if view.status.end() == Some(End::Failed) && view.status.kept != Kept::All {
                p.message { "Its input is no longer kept, so it cannot be retried." }
            }
            @if !steps.is_empty() {
                @let rows = steps.iter().map(|each| step(request, each));
                section.card { h2 { "Steps" } (table(&["Status", "Step", "Detail", "Attempts", ""], rows, "")) }
            }
        }
        div #records data-live data-version=(version) { (task_details::records(request, &view, report).await?) }
        div.pair {
            section #timeline.card data-live { h2 { "Timeline" } (events(request, &timeline)) }
            div #documents data-live data-version=(version) {
                (task_details::request(timeline.request.as_deref()))
                @if view.status.identity.from_client { (task_details::status(reference, response)?) }
            }
        }
    })
}

fn step(request: &AdminRequest, view: &TaskView) -> Markup {
    let step = view.summary();
    html! { tr {
        td.tight { (badge(step.state)) }
        td.name { (step.kind) " " (step.subject) }
        td.detail {
            (step.detail)
            @if let Some(receipt) = view.receipt().filter(|receipt| !receipt.is_skipped()) {
                div.quiet.id { (receipt.bytes) " bytes, SHA-256 " (receipt.sha256) }
            }
        }
        td.tight { (view.status.failures + i32::from(step.finished_at.is_some() || step.state == SummaryState::Running)) }
        td.tight { (request.task_button(view)) }
    } }
}

fn events(request: &AdminRequest, Timeline { family, events, .. }: &Timeline) -> Markup {
    let steps: HashMap<_, _> = family.iter().skip(1).map(|step| (step.status.id, step.summary())).collect();
    let left_out = events.len().saturating_sub(MAX_EVENTS);
    html! {
        ol.timeline {
            @if left_out > 0 { li { span {} span.quiet { (left_out) " earlier events are left out." } } }
            @for event in &events[left_out..] {
                li.fault[event.is_fault] {
                    (request.time(event.at))
                    span {
                        @if let Some(step) = steps.get(&event.task_id) {
                            span.quiet { (step.kind) " " (step.subject) " · " }
                        }
                        (event.text)
                    }
                }
            }
        }
    }
}
