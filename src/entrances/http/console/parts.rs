//! Pieces that several pages have.

use chrono::{DateTime, Utc};
use maud::{Markup, html};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::{AdminRequest, Problem};
use crate::operations::history::{self, TaskView};
use crate::platform::users::Role;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

pub fn encoded(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}

pub fn task_page(reference: &str) -> String {
    format!("/console/tasks/{}", encoded(reference))
}

pub fn task_route(reference: &str) -> String {
    format!("/eagle/v2/tasks/{}", encoded(reference))
}

pub fn tasks_page(filters: &[(&str, &str)]) -> String {
    let given = filters.iter().filter(|(_, value)| !value.is_empty());
    format!(
        "/console/tasks?{}",
        given.map(|(name, value)| format!("{name}={}", encoded(value))).collect::<Vec<_>>().join("&")
    )
}

pub fn problem(problem: &Problem) -> Markup {
    html! { p.message.bad { (problem.detail) } }
}

pub fn badge(state: impl ToString) -> Markup {
    let state = state.to_string();
    html! { span class={ "badge " (state) } { (state.replace('_', " ")) } }
}

/// Writes a number with commas between the thousands.
pub fn number(count: impl ToString) -> String {
    let digits = count.to_string();
    digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect::<Vec<_>>().join(",")
}

/// Draws a table, or the sentence `if_empty` if there are no rows.
pub fn table(headings: &[&str], rows: impl IntoIterator<Item = Markup>, if_empty: &str) -> Markup {
    let rows: Vec<Markup> = rows.into_iter().collect();
    html! {
        @if rows.is_empty() { p.empty { (if_empty) } } @else {
            div.scroll { table {
                thead { tr { @for heading in headings { th { (heading) } } } }
                tbody { @for row in rows { (row) } }
            } }
        }
    }
}

impl AdminRequest {
    pub fn time(&self, at: DateTime<Utc>) -> Markup {
        self.time_as(at, at.with_timezone(&self.zone()).format("%b %-d %H:%M:%S"))
    }

    pub fn ago(&self, at: DateTime<Utc>) -> Markup {
        self.time_as(at, history::ago(at))
    }

    pub fn time_as(&self, at: DateTime<Utc>, text: impl ToString) -> Markup {
        html! { time title=(at.with_timezone(&self.zone()).format("%Y-%m-%d %H:%M:%S %Z")) { (text.to_string()) } }
    }

    /// A button that posts to a REST route.
    pub fn button(&self, label: &str, route: &str, question: Option<&str>) -> Markup {
        html! { @if self.may(Role::Admin) { button data-post=(route) data-confirm=[question] { (label) } } }
    }

    /// Draws the buttons Retry and Cancel, as far as the task allows them.
    pub fn task_button(&self, view: &TaskView) -> Markup {
        let reference = view.status.reference();
        let (route, question) = (task_route(&reference), format!("Cancel {reference}?"));
        html! {
            @if view.can_be_retried() { (self.button("Retry", &format!("{route}/retry"), None)) }
            @if view.finished_at.is_none() { (self.button("Cancel", &format!("{route}/cancel"), Some(&question))) }
        }
    }

    pub fn task_table(&self, views: &[TaskView], with_checkboxes: bool, if_empty: &str) -> Markup {
        let rows = views.iter().map(|view| {
            let task = view.summary();
            // A child links to the page of the client's task, which shows all tasks under it.
            let page = task_page(if view.parent_id.is_some() { &task.correlation_id } else { &task.reference });
            let actions = [view.can_be_retried().then_some("retry"), task.finished_at.is_none().then_some("cancel")];
            let actions = actions.into_iter().flatten().collect::<Vec<_>>().join(" ");
            html! { tr {
                td.tight {
                    @if with_checkboxes && !actions.is_empty() {
                        input type="checkbox" value=(task_route(&task.reference))
                            data-allows=(actions) aria-label={ "Select " (task.reference) };
                    }
                }
                td.tight { (badge(task.state)) }
                td.name { a.id href=(page) { (task.correlation_id) } div.quiet { (task.kind) " " (task.subject) } }
                td.detail { div.clamp title=(task.detail) { (task.detail) } }
                td.origin { (task.owner) div.quiet { (task.stream) } }
                td.tight {
                    (self.time(task.finished_at.unwrap_or(task.accepted_at)))
                    div.quiet {
                        @match task.finished_at {
                            Some(end) => { "took " (history::span(end - task.accepted_at)) },
                            None => { "accepted " (history::ago(task.accepted_at)) },
                        }
                    }
                }
                td.tight { (self.task_button(view)) }
            } }
        });
        table(&["", "Status", "Task", "Detail", "Sender and stream", "Time", ""], rows, if_empty)
    }
}
