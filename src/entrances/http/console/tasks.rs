//! The list of tasks, with its filters.

use actix_web::HttpResponse;
use maud::{Markup, html};

use super::parts::{problem, tasks_page};
use super::{AdminRequest, Problem};
use crate::entrances::http::operations;
use crate::operations::history::{Page, Query, StatusFilter};
use crate::platform::users::Role;

const STATUSES: [StatusFilter; 6] = {
    use StatusFilter::*;
    [InProgress, Retrying, Failed, Refused, Success, NoData]
};

pub(super) async fn page(request: AdminRequest) -> HttpResponse {
    request.page("Tasks", content(&request).await)
}

async fn content(request: &AdminRequest) -> Result<Markup, Problem> {
    let query = operations::query(&request.http)?;
    let found = request.service.search(&request.user, &query).await;
    let definitions = request.service.gateway.definitions();
    let streams = definitions.streams.all().iter().filter(|_| request.may(Role::Read));
    Ok(html! {
        h1 { "Tasks" }
        form.filters action="/console/tasks" {
            label { "Id begins with" input name="id" value=(query.id) type="search"; }
            label { "Status" (select("status", STATUSES.into_iter().map(StatusFilter::as_str), &query.status)) }
            label { "Stream" (select("stream", streams.map(|stream| stream.name.as_str()), &query.stream)) }
            label { "Ended since" input name="since" value=(query.since) placeholder="12h" size="16"; }
            label { "Until" input name="until" value=(query.until) placeholder="2026-03-02 06:00" size="16"; }
            label {
                "Rows"
                select name="limit" {
                    @for rows in ["50", "200", "1000"] { option selected[rows == query.limit] { (rows) } }
                }
            }
            button.primary { "Search" }
        }
        section.card {
            @if request.may(Role::Admin) {
                div.toolbar {
                    label { input #all type="checkbox"; " Select all" }
                    button data-bulk="retry" disabled { "Retry" }
                    button data-bulk="cancel" disabled { "Cancel" }
                }
            }
            div #tasks data-live {
                @match &found {
                    Ok(page) => (list(request, &query, page)),
                    Err(refusal) => (problem(refusal)),
                }
            }
        }
    })
}

fn select<'a>(name: &str, values: impl Iterator<Item = &'a str>, chosen: &str) -> Markup {
    html! {
        select name=(name) {
            option value="" { "any" }
            @for value in values { option value=(value) selected[value == chosen] { (value) } }
        }
    }
}

fn list(request: &AdminRequest, query: &Query, page: &Page) -> Markup {
    let Query { id, status, stream, since, until, limit, after } = query;
    let filters = [("id", id), ("status", status), ("stream", stream), ("since", since), ("until", until)];
    let filters = filters.map(|(name, value)| (name, value.as_str()));
    let link = |after: &str| tasks_page(&[&filters[..], &[("limit", limit), ("after", after)]].concat());
    let is_filtered = filters.iter().any(|(_, value)| !value.is_empty());
    let if_empty = if is_filtered { "No task matches." } else { "There is no task yet." };
    html! {
        (request.task_table(&page.tasks, request.may(Role::Admin), if_empty))
        nav.pages {
            @if !after.is_empty() { a href=(link("")) { "← Newest" } }
            @if let Some(next) = &page.next { a href=(link(next)) rel="next" { "Older →" } }
        }
    }
}
