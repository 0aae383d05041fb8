//! All failed records of a load, as a download.

use actix_web::HttpResponse;
use actix_web::http::header::ContentDisposition;
use actix_web::web::{self, Bytes};
use serde::{Deserialize, Serialize};

use super::{Problem, Service, tasks};
use crate::formats::eagleml::FailedRecord;
use crate::formats::export::as_text;
use crate::platform::users::User;
use crate::workflows::load::failures;
use crate::workflows::status_response;

pub(super) const FIRST_PAGE: (i32, i64) = (-1, 0);

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// JSON with one object on each line.
    #[default]
    Json,
    Csv,
}

#[derive(Deserialize)]
pub(super) struct Options {
    #[serde(default)]
    format: Format,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line<'a> {
    file_name: Option<&'a str>,
    #[serde(flatten)]
    record: FailedRecord,
}

/// Streams the records page by page, and holds no connection between pages.
pub(super) async fn download(
    id: web::Path<String>,
    options: actix_web::Result<web::Query<Options>>,
    user: web::ReqData<User>,
    service: web::Data<Service>,
) -> Result<HttpResponse, Problem> {
    let format = options.map_err(|_| Problem::bad_request("format is json or csv"))?.format;
    let task = tasks::visible(&service, &user, &id).await?;
    let task_id = task.id;
    let files = status_response(task).report.load_details.map(|details| details.files).unwrap_or_default();
    let start = (service, files, FIRST_PAGE);
    let pages = futures_util::stream::try_unfold(start, move |(service, files, after)| async move {
        let page = failures::page(&service.gateway.pool, task_id, after).await?;
        let Some(last) = page.last().map(|failure| (failure.file, failure.number)) else { return Ok(None) };
        let lines = page.into_iter().map(|failure| {
            let file_name = files.get(failure.file as usize).map(|file| file.file_name.as_str());
            Line { file_name, record: failure.into() }
        });
        let text = match format {
            Format::Json => as_json(lines),
            Format::Csv => as_csv(lines, after == FIRST_PAGE),
        };
        Ok::<_, Problem>(Some((Bytes::from(text?), (service, files, last))))
    });
    let mut response = HttpResponse::Ok();
    match format {
        Format::Json => response.content_type("application/x-ndjson"),
        Format::Csv => response
            .content_type("text/csv; charset=utf-8")
            .insert_header(ContentDisposition::attachment(format!("{id}_failed_records.csv"))),
    };
    Ok(response.streaming(pages))
}

fn as_json<'a>(lines: impl Iterator<Item = Line<'a>>) -> std::io::Result<Vec<u8>> {
    let mut text = Vec::new();
    for line in lines {
        serde_json::to_writer(&mut text, &line)?;
        text.push(b'\n');
    }
    Ok(text)
}

fn as_csv<'a>(lines: impl Iterator<Item = Line<'a>>, with_header: bool) -> std::io::Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(Vec::new());
    if with_header {
        writer.write_record([
            "fileName",
            "eagleDetailId",
            "identifierName",
            "identifierValue",
            "reasonCode",
            "description",
        ])?;
    }
    for Line { file_name, record } in lines {
        let [name, value] = [&record.identifier_name, &record.identifier_value].map(|cell| as_text(cell));
        let (file, why) = (as_text(file_name.unwrap_or_default()), as_text(&record.reason.description));
        writer.serialize((file, record.eagle_detail_id, name, value, record.reason.code, why))?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}
