//! The overview page, which shows whether all is well, and where to look if it is not.

use actix_web::HttpResponse;
use chrono::{TimeDelta, Utc};
use maud::{Markup, html};

use super::chart::Chart;
use super::parts::{badge, encoded, number, table, task_page, tasks_page};
use super::{AdminRequest, Problem};
use crate::delivery::pgp::KeyInfo;
use crate::entrances::schedules::{Action, Schedule, Stored};
use crate::operations::attention::{self, KEY_WARNING};
use crate::operations::history::{
    self, CollectorState, Period, Query, SinkState, StatusFilter, StreamState, SummaryState,
};
use crate::platform::users::Role;
use crate::queue::TaskStatus;
use crate::workflows::alert::Topic;
use crate::workflows::status_response;

pub(super) async fn page(request: AdminRequest) -> HttpResponse {
    request.page("Overview", content(&request).await)
}

async fn content(request: &AdminRequest) -> Result<Markup, Problem> {
    request.require(Role::Read, "the overview")?;
    let (service, wanted) = (&request.service, request.parameter("period"));
    let period = Period::ALL.into_iter().find(|period| Some(period.name) == wanted.as_deref()).unwrap_or(Period::DAY);
    let buckets = history::buckets(&service.history, period).await?;
    let streams = history::streams(&service.history, &service.gateway.definitions().streams).await?;
    let schedules = service.schedules.borrow().clone();
    let (sinks, ticks) = (history::sinks(&service.history).await?, service.last_ticks(&schedules).await?);
    let collectors = history::collectors(&service.history, &service.gateway.definitions().streams).await?;
    let mut keys = service.keys().await?;
    keys.retain(|key| {
        (key.problem.is_some() && !key.has_secret) || key.expires.is_some_and(|at| at < Utc::now() + KEY_WARNING)
    });
    let charts = [
        Chart { title: "Succeeded", status: StatusFilter::Success, count: |bucket| bucket.succeeded },
        Chart { title: "Failed", status: StatusFilter::Failed, count: |bucket| bucket.failed },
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
        div #trouble data-live { (problems(request, period, &streams, &collectors).await?) }
        div #charts.pair data-live { @for chart in &charts { (chart.draw(request, period, &buckets)) } }
        div.pair {
            section #streams.card data-live {
                h2 { "Streams" }
                @let rows = streams.iter().map(|each| stream(request, each));
                (table(&["Stream", "Depth", "Oldest task", ""], rows, ""))
            }
            div {
                section #sinks.card data-live {
                    h2 { "Sinks" }
                    @let rows = sinks.iter().map(|each| sink(request, each));
                    (table(&["Sink", "Last delivery", "Last success"], rows, "Nothing has been delivered yet."))
                }
                @if !collectors.is_empty() {
                    section #collectors.card data-live {
                        h2 { "Collecting" }
                        @let rows = collectors.iter().map(|each| collector(request, each));
                        (table(&["Stream", "Last poll", "Last success"], rows, ""))
                    }
                }
                section #schedules.card data-live {
                    h2 { "Schedules" }
                    @let rows = ticks.iter().map(|each| schedule(request, each));
                    (table(&["Schedule", "Last", "Next"], rows, "The home has no file in schedules/."))
                }
                section #keys.card data-live {
                    h2 { "Keys that expire soon" }
                    @let rows = keys.iter().map(|each| key(request, each));
                    (table(&["Key", "Expires"], rows, "No OpenPGP key expires within 30 days."))
                }
            }
        }
    })
}

/// Lists what needs attention: stalled and paused streams, lasting conditions, and tasks that have failed, are being
/// retried, or were refused.
async fn problems(
    request: &AdminRequest,
    period: Period,
    streams: &[StreamState],
    collectors: &[CollectorState],
) -> Result<Markup, Problem> {
    let mut lists = Vec::new();
    let recent = |what: &str| format!("{what} in the last {}", period.name);
    for (title, status) in [
        (recent("Failed"), StatusFilter::Failed),
        ("Being retried".into(), StatusFilter::Retrying),
        (recent("Refused"), StatusFilter::Refused),
    ] {
        let status = status.as_str();
        let query = Query { status: status.into(), since: period.name.into(), limit: "5".into(), ..Query::default() };
        let found = request.service.search(&request.user, &query).await?;
        lists.extend((!found.tasks.is_empty()).then_some((title, status, found)));
    }
    let stalled_for =
        |stream: &StreamState| TimeDelta::from_std(request.service.gateway.queue.stalled_for(&stream.name)?).ok();
    let stalled: Vec<_> = streams.iter().filter_map(|stream| Some((&stream.name, stalled_for(stream)?))).collect();
    let failing: Vec<_> = collectors.iter().filter_map(|each| Some((each, each.failing_since?))).collect();
    let mut conditions = attention::open_concerns(&request.service.history).await?;
    // Streams that stand still or fail to collect are shown without the delay of a concern.
    conditions.retain(|concern| {
        let is_shown = failing.iter().any(|(collector, _)| concern.latest.streams.contains(&collector.stream));
        concern.is_condition() && concern.latest.topic != Topic::Stalled && !is_shown
    });
    Ok(html! {
        @for wording in conditions.iter().map(|concern| &concern.latest.wording) {
            p.message.warning { strong { (wording.what.replace('`', "")) "." } " " (wording.why.replace('`', "")) }
        }
        @for &(collector, since) in &failing {
            p.message.bad {
                strong { (collector.stream) } " began to fail " (request.ago(since)) ": "
                (collector.error.as_deref().unwrap_or_default().trim_end_matches('.')) "."
            }
        }
        @for &(name, time) in &stalled {
            p.message.bad {
                a href=(tasks_page(&[("stream", name), ("status", StatusFilter::InProgress.as_str())])) { strong { (name) } }
                " is stalled: it has ready tasks, and has made no progress for " (history::span(time)) "."
            }
        }
        @if lists.is_empty() && stalled.is_empty() && failing.is_empty() && conditions.is_empty() {
            p.message.good { "Nothing from the last " (period.name) " needs attention." }
        }
        @for stream in streams {
            @if let Some((by, at)) = stream.paused_by.as_ref().zip(stream.paused_at) {
                p.message.warning { (by) " paused " strong { (stream.name) } " " (request.ago(at)) "." }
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
                (request.task_table(&found.tasks, false, ""))
            }
        }
    })
}

fn stream(request: &AdminRequest, stream: &StreamState) -> Markup {
    let route = format!("/eagle/v2/streams/{}", encoded(&stream.name));
    html! { tr {
        td.name {
            a href=(tasks_page(&[("stream", &stream.name)])) { (stream.name) }
            @if stream.paused_at.is_some() { " " (badge(SummaryState::Paused)) }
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
            @if stream.paused_at.is_some() { (request.button("Resume", &(route + "/resume"), None)) }
            @else { (request.button("Pause", &(route + "/pause"), Some(&format!("Pause {}?", stream.name)))) }
        }
    } }
}

fn sink(request: &AdminRequest, sink: &SinkState) -> Markup {
    let last = if sink.last_failure > sink.last_success { SummaryState::Failed } else { SummaryState::Success };
    html! { tr {
        td.name { (sink.name) }
        td.tight { a href=(task_page(&sink.correlation_id)) { (badge(last)) } }
        td.tight { @match sink.last_success { Some(at) => (request.ago(at)), None => "never" } }
    } }
}

fn collector(request: &AdminRequest, collector: &CollectorState) -> Markup {
    let last = collector.failing_since.map(|_| SummaryState::Failed);
    html! { tr {
        td.name { a href=(tasks_page(&[("stream", &collector.stream)])) { (collector.stream) } }
        td.tight { @if let Some(last) = last.or(collector.last_success.map(|_| SummaryState::Success)) { (badge(last)) } }
        td.tight { @match collector.last_success { Some(at) => (request.ago(at)), None => "never" } }
    } }
}

fn schedule(request: &AdminRequest, (schedule, last): &(&Schedule, Option<TaskStatus>)) -> Markup {
    html! { tr {
        td.name {
            a href=(tasks_page(&[("id", &format!("{}_", schedule.name))])) { (schedule.name) }
            div.quiet {
                @match &schedule.action {
                    Action::Send { request: Stored::File(file), .. } => {
                        "sends " (file.file_name().unwrap_or_default().to_string_lossy())
                    },
                    Action::Send { request: Stored::Workflow(name), .. } => { "starts " (name) },
                    Action::Expect { load, .. } => { "expects " (load.template) },
                }
                " at " (schedule.clock)
            }
        }
        td.tight {
            @if let Some(task) = last {
                a href=(task_page(&task.reference())) {
                    (badge(status_response(task.clone()).status.as_str().to_lowercase()))
                }
            }
        }
        td.tight { @if let Some(next) = schedule.clock.next(Utc::now()) { (request.time(next)) } }
    } }
}

fn key(request: &AdminRequest, key: &KeyInfo) -> Markup {
    html! { tr {
        td.name { (key.user_ids.join("; ")) div.quiet { (key.problem.as_ref().unwrap_or(&key.fingerprint)) } }
        td.tight {
            @match key.expires.filter(|at| *at > Utc::now()) {
                Some(at) => span.badge.warning { "in " (request.time_as(at, history::span(at - Utc::now()))) },
                None => span.badge.failed { "unusable" },
            }
        }
    } }
}
