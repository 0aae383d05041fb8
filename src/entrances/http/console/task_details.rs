//! A task's files and failed records, its RTR and its TSR.

use maud::{Markup, html};
use serde_json::{Map, Value};

use super::parts::{number, table, task_route};
use super::{AdminRequest, Problem};
use crate::entrances::http::failures::FIRST_PAGE;
use crate::formats::eagleml::{FailedRecord, Reply, Report, StatusResponse};
use crate::operations::history::{self, TaskView};
use crate::workflows::load::failures;

const ROWS: usize = 50;
const MAX_TSR_BYTES: usize = 32 << 10;

pub async fn records(request: &AdminRequest, view: &TaskView, report: &Report) -> Result<Markup, Problem> {
    let Some(files) = report.load_details.as_ref().map(|load| &load.files) else { return Ok(html! {}) };
    let parse_cursor =
        |text: &str| text.split_once('.').and_then(|(file, number)| file.parse().ok().zip(number.parse().ok()));
    let after = request.parameter("after").as_deref().and_then(parse_cursor);
    let page = failures::page(&request.service.history, view.status.id, after.unwrap_or(FIRST_PAGE)).await?;
    let next = page
        .get(ROWS - 1)
        .filter(|_| page.len() > ROWS)
        .map(|last| format!("?after={}.{}#failures", last.file, last.number));
    let failed = page.into_iter().take(ROWS).map(|failure| {
        let (file, record) = (files.get(failure.file as usize), FailedRecord::from(failure));
        html! { tr {
            td.name { @if let Some(file) = file { (file.file_name) } }
            td.tight { (number(record.eagle_detail_id)) }
            td.name { span.quiet { (record.identifier_name) " " } (record.identifier_value) }
            td.detail { (record.reason.description) }
        } }
    });
    let failed: Vec<Markup> = failed.collect();
    let mut worst_first: Vec<_> = files.iter().collect();
    worst_first.sort_by_key(|file| file.failed_records == 0 && !file.damaged);
    let listed = worst_first.iter().take(ROWS).map(|file| {
        html! { tr {
            td.name { (file.file_name) @if file.damaged { " " span.badge.failed { "damaged" } } }
            td { (file.r#type) }
            td.tight { (number(file.total_records)) }
            td.tight { (number(file.failed_records)) }
        } }
    });
    Ok(html! {
        section.card {
            h2 { "Files" @if files.len() > ROWS { span.quiet { (ROWS) " of " (number(files.len())) } } }
            (table(&["File", "Type", "Records", "Failed"], listed, "The input held no file."))
        }
        @if !failed.is_empty() {
            section #failures.card {
                h2 {
                    "Failed records"
                    a href={ (task_route(&view.status.reference())) "/failures?format=csv" } {
                        "Download all as CSV"
                    }
                }
                (table(&["File", "Number", "Record", "Reason"], failed, ""))
                nav.pages {
                    @if after.is_some() { a href="?#failures" { "← First" } }
                    @if let Some(next) = next { a href=(next) rel="next" { "Next →" } }
                }
            }
        }
    })
}

/// Shows the task's request. Its stored form has neither secrets nor data.
pub fn request(json: Option<&str>) -> Markup {
    let Some(Ok(mut fields)) = json.map(serde_json::from_str::<Map<String, Value>>) else { return html! {} };
    let parameters = fields.shift_remove("parameters");
    let all = fields.iter().chain(parameters.iter().filter_map(Value::as_object).flatten());
    html! {
        section #request.card {
            h2 { "Request" }
            dl.fields {
                @for (name, value) in all.filter_map(|(name, value)| Some((name, value.as_str()?))) {
                    dt { (name) }
                    dd {
                        @if name.eq_ignore_ascii_case("Data") { span.quiet { "(the file)" } }
                        @else { (format!("{value:.2000}")) }
                    }
                }
            }
        }
    }
}

pub fn status(reference: &str, response: StatusResponse) -> Result<Markup, Problem> {
    let document = history::indented(&Reply::Status(response)).map_err(Problem::unavailable)?;
    let shown = &document[..document.floor_char_boundary(MAX_TSR_BYTES)];
    Ok(html! {
        section #status.card {
            h2 { "TSR" a href=(task_route(reference)) download={ (reference) "_TSR.xml" } { "Download" } }
            pre { (shown) @if shown.len() < document.len() { "\n… The download has the rest." } }
        }
    })
}
