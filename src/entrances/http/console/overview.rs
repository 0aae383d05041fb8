//! Whether all is well, and if not, where to look.

use actix_web::HttpResponse;
use chrono::{TimeDelta, Utc};
use maud::{Markup, html};

use super::chart::Chart;
use super::parts::{badge, encoded, number, table, task_page, tasks_page};
use super::{Problem, Visit};
use crate::delivery::pgp::KeyInfo;
use crate::entrances::schedules::{Action, Schedule};
use crate::operations::history::{self, Period, Query, SinkState, StreamState};
use crate::platform::users::Role;
use crate::queue::Standing;
use crate::workflows::status_response;

const SOON: TimeDelta = TimeDelta::days(30);

pub(super) async fn page(visit: Visit) -> HttpResponse {
    visit.page("Overview", content(&visit).await)
}

async fn content(visit: &Visit) -> Result<Markup, Problem> {
    visit.require(Role::Read, "the overview")?;
    let (service, wanted) = (&visit.service, visit.parameter("period"));
    let period = Period::ALL.into_iter().find(|period| Some(period.name) == wanted.as_deref()).unwrap_or(Period::DAY);
    let buckets = history::buckets(&service.history, period).await?;
    let streams = history::streams(&service.history, &service.gateway.definitions().streams).await?;
    let (sinks, ticks) = (history::sinks(&service.history).await?, service.last_ticks().await?);
    let mut keys = service.keys().await?;
    keys.retain(|key| {
        (key.problem.is_some() && !key.has_secret) || key.expires.is_some_and(|at| at < Utc::now() + SOON)
    });
    let charts = [
        Chart { title: "Succeeded", status: "success", count: |bucket| bucket.succeeded },
        Chart { title: "Failed", status: "failed", count: |bucket| bucket.failed },
    ];
    Ok(html! {
        div.heading {
            h1 { "Overview" }
            nav.switch {
                @for each in Period::ALL {
                    a href={ "?period=" (each.name) } aria-current=[(each == period).then_some("page")] { (each.name) }
                }
            }
        }
        div #trouble data-live { (trouble(visit, period, &streams).await?) }
        div #charts.pair data-live { @for chart in &charts { (chart.draw(visit, period, &buckets)) } }
        div.pair {
            section #streams.card data-live {
                h2 { "Streams" }
                @let rows = streams.iter().map(|each| stream(visit, each));
                (table(&["Stream", "Depth", "Oldest task", ""], rows, ""))
            }
            div {
                section #sinks.card data-live {
                    h2 { "Sinks" }
                    @let rows = sinks.iter().map(|each| sink(visit, each));
                    (table(&["Sink", "Last delivery", "Last success"], rows, "Nothing has been delivered yet."))
                }
                section #schedules.card data-live {
                    h2 { "Schedules" }
                    @let rows = ticks.iter().map(|each| schedule(visit, each));
                    (table(&["Schedule", "Last", "Next"], rows, "The home has no file in schedules/."))
                }
                section #keys.card data-live {
                    h2 { "Keys that expire soon" }
                    @let rows = keys.iter().map(|each| key(visit, each));
                    (table(&["Key", "Expires"], rows, "No OpenPGP key expires within 30 days."))
                }
            }
        }
    })
}

/// What has failed and has not been put right, what is about to fail, and what is held up.
async fn trouble(visit: &Visit, period: Period, streams: &[StreamState]) -> Result<Markup, Problem> {
    let mut lists = Vec::new();
    let lately = |what: &str| format!("{what} in the last {}", period.name);
    for (title, status) in
        [(lately("Failed"), "failed"), ("Being retried".into(), "retrying"), (lately("Refused"), "refused")]
    {
        let query = Query { status: status.into(), since: period.name.into(), limit: "5".into(), ..Query::default() };
        let found = visit.service.search(&visit.user, &query).await?;
        lists.extend((!found.entries.is_empty()).then_some((title, status, found)));
    }
    let stalled_for =
        |stream: &StreamState| TimeDelta::from_std(visit.service.gateway.queue.stalled_for(&stream.name)?).ok();
    let stalled: Vec<_> = streams.iter().filter_map(|stream| Some((&stream.name, stalled_for(stream)?))).collect();
    Ok(html! {
        @for &(name, time) in &stalled {
            p.message.bad {
                a href=(tasks_page(&[("stream", name), ("status", "in_progress")])) { strong { (name) } }
                " is stalled: it has ready tasks, and has made no progress for " (history::span(time)) "."
            }
        }
        @if lists.is_empty() && stalled.is_empty() { p.message.good { "Nothing from the last " (period.name) " needs attention." } }
        @for stream in streams {
            @if let Some((by, at)) = stream.paused_by.as_ref().zip(stream.paused_at) {
                p.message.warning { (by) " paused " strong { (stream.name) } " " (visit.ago(at)) "." }
            }
        }
        @for (title, status, found) in lists {
            section class={ "card " (status) } {
                h2 {
                    (title)
                    a href=(tasks_page(&[("status", status), ("since", period.name)])) {
                        @if found.next.is_some() { "There are more" } @else { "Open the list" }
                    }
                }
                (visit.task_table(&found.entries, false, ""))
            }
        }
    })
}

fn stream(visit: &Visit, stream: &StreamState) -> Markup {
    let route = format!("/eagle/v2/streams/{}", encoded(&stream.name));
    html! { tr {
        td.name {
            a href=(tasks_page(&[("stream", &stream.name)])) { (stream.name) }
            @if stream.paused_at.is_some() { " " (badge("paused")) }
        }
        td.tight.quiet[stream.depth == 0] {
            (number(stream.depth))
            @if stream.running > 0 { span.quiet { " · " (stream.running) " running" } }
        }
        td.tight {
            @if let Some((id, at)) = stream.oldest_id.as_ref().zip(stream.oldest_at) {
                a href=(task_page(id)) title=(id) { (history::ago(at)) }
            }
        }
        td.tight {
            @if stream.paused_at.is_some() { (visit.button("Resume", &(route + "/resume"), None)) }
            @else { (visit.button("Pause", &(route + "/pause"), Some(&format!("Pause {}?", stream.name)))) }
        }
    } }
}

fn sink(visit: &Visit, sink: &SinkState) -> Markup {
    let last = if sink.last_failure > sink.last_success { "failed" } else { "success" };
    html! { tr {
        td.name { (sink.name) }
        td.tight { a href=(task_page(&sink.correlation_id)) { (badge(last)) } }
        td.tight { @match sink.last_success { Some(at) => (visit.ago(at)), None => "never" } }
    } }
}

fn schedule(visit: &Visit, (schedule, last): &(&Schedule, Option<Standing>)) -> Markup {
    html! { tr {
        td.name {
            a href=(tasks_page(&[("id", &format!("{}_", schedule.name))])) { (schedule.name) }
            div.quiet {
                @match &schedule.action {
                    Action::Send { file, .. } => { "sends " (file.file_name().unwrap_or_default().to_string_lossy()) },
                    Action::Expect { load, .. } => { "expects " (load) },
                }
                " at " (schedule.clock)
            }
        }
        td.tight {
            @if let Some(task) = last {
                a href=(task_page(&task.reference())) {
                    (badge(&status_response(task.clone()).status.as_str().to_lowercase()))
                }
            }
        }
        td.tight { @if let Some(next) = schedule.clock.next(Utc::now()) { (visit.time(next)) } }
    } }
}

fn key(visit: &Visit, key: &KeyInfo) -> Markup {
    html! { tr {
        td.name { (key.user_ids.join("; ")) div.quiet { (key.problem.as_ref().unwrap_or(&key.fingerprint)) } }
        td.tight {
            @match key.expires {
                Some(at) => span.badge.warning { "in " (visit.time_as(at, history::span(at - Utc::now()))) },
                None => span.badge.failed { "unusable" },
            }
        }
    } }
}
