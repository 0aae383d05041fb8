//! Reads the ACK or TSR of another environment.

use std::io::{BufRead, Write};

use super::{
    Acknowledgement, Base64Decoder, ExtractDetails, FailedRecord, FileSummary, LoadDetails, Reason, Reply, Report,
    Severity, Status, StatusResponse, TaskIdentifier, value,
};
use crate::formats::xml::{self, Element, Reader};

/// What has been read of a reply.
#[derive(Default)]
pub(super) struct ReplyReader {
    correlation_id: Option<String>,
    status: Option<Status>,
    is_negative: Option<bool>,
    report: Report,
}

impl ReplyReader {
    /// Reads the rest of `statusItem`, or of an element in it. `data` is written to `payload`.
    pub fn read(&mut self, reader: &mut Reader<impl BufRead>, payload: &mut impl Write) -> Result<(), xml::Error> {
        while let Some(tag) = reader.next_child()? {
            match tag.name() {
                "taskUnit" | "extractDetails" => self.read(reader, payload)?,
                "data" => {
                    let mut decoder = Base64Decoder::new(&mut *payload);
                    if reader.stream_text(&mut decoder)?.is_some() {
                        return Err(reader.unexpected("data holds elements, and not base64"));
                    }
                    let decoded = decoder.finish().map_err(|error| reader.error(error.into()))?;
                    let length =
                        decoded.map_err(|problem| reader.unexpected(format!("data cannot be decoded: {problem}")))?;
                    self.extract().is_inline |= length > 0;
                }
                _ => self.read_element(reader.take(&tag)?),
            }
        }
        Ok(())
    }

    pub fn read_element(&mut self, element: Element<'_>) {
        let text = || element.value().unwrap_or_default().into_owned();
        match element.name() {
            "taskIdentifier" => self.correlation_id = element.child_value("correlationId").map(Into::into),
            "isNegative" => self.is_negative = value::flag(&text()),
            "status" => {
                let known = [Status::Success, Status::NoData, Status::InProgress];
                self.status = known.into_iter().find(|status| status.as_str() == text()).or(Some(Status::Failed));
            }
            "reason" => self.report.reasons.push(reason(element)),
            "loadDetails" => self.report.load_details = Some(load_details(element)),
            "extractFileName" => self.extract().extract_file_name = text(),
            "totalRecords" => self.extract().total_records = text().parse().unwrap_or_default(),
            "i2iMarks" => self.extract().i2i_marks = Some(text()),
            _ => {}
        }
    }

    /// Returns `None` if the message is not a reply. An ACK has its id in the same place as a request, so the caller
    /// passes it in.
    pub fn finish(mut self, id_of_message: Option<&str>) -> Option<Reply> {
        self.status.map(drop).or(self.is_negative.map(drop))?;
        let correlation_id = self.correlation_id.or(id_of_message.map(Into::into))?;
        let task = TaskIdentifier { correlation_id, ..TaskIdentifier::default() };
        self.report.extract_details.take_if(|details| details.extract_file_name.is_empty());
        Some(match self.status {
            Some(status) => Reply::Status(StatusResponse { task, status, report: self.report }),
            None => Reply::Acknowledgement(Acknowledgement {
                task,
                is_negative: self.is_negative?,
                reasons: self.report.reasons,
            }),
        })
    }

    fn extract(&mut self) -> &mut ExtractDetails {
        self.report.extract_details.get_or_insert_default()
    }
}

fn text(parent: Option<Element<'_>>, name: &str) -> String {
    parent.and_then(|parent| parent.child_value(name)).unwrap_or_default().into_owned()
}

fn number<T: std::str::FromStr + Default>(parent: Option<Element<'_>>, name: &str) -> T {
    text(parent, name).parse().unwrap_or_default()
}

fn reason(element: Element<'_>) -> Reason {
    let severity = match text(Some(element), "reasonTypeEnum").as_str() {
        "INFO" => Severity::Info,
        "WARNING" => Severity::Warning,
        _ => Severity::Error,
    };
    Reason::new(severity, number(Some(element), "reasonCode"), text(Some(element), "description"))
}

fn load_details(element: Element<'_>) -> LoadDetails {
    let files = || element.child("details").into_iter().flat_map(Element::children);
    let summary = files().next().and_then(|file| file.child("summary"));
    LoadDetails {
        uri: text(Some(element), "URI"),
        eagle_stat_id: number(summary, "eagleStatId"),
        task_name: text(summary, "taskName"),
        files: files().map(file_summary).collect(),
    }
}

fn file_summary(file: Element<'_>) -> FileSummary {
    let failed_record = |record: Element<'_>| {
        Some(FailedRecord {
            eagle_detail_id: number(Some(record), "eagleDetailId"),
            identifier_name: text(record.child("identifier"), "identifierName"),
            identifier_value: text(record.child("identifier"), "identifierValue"),
            reason: reason(record.child("reason")?),
        })
    };
    FileSummary {
        stored_rows_sum: None,
        file_name: text(Some(file), "fileName"),
        r#type: text(Some(file), "type"),
        failed_records: number(file.child("summary"), "failedRecords"),
        total_records: number(file.child("summary"), "totalRecords"),
        damaged: false,
        records: file.children().filter(|child| child.name() == "record").filter_map(failed_record).collect(),
    }
}
