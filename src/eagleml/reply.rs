//! The TaskAcknowledgement and the TaskStatusResponse, as XML and as JSON.

use chrono::Utc;
use serde::{Deserialize, Serialize};

use super::{Reason, value};
use crate::xml::{self, Writer};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Reply {
    Acknowledgement(Acknowledgement),
    Status(StatusResponse),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskIdentifier {
    pub correlation_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub business_task_id: Option<String>,
    /// The request's `replyTo`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub send_to: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Acknowledgement {
    #[serde(flatten)]
    pub task: TaskIdentifier,
    pub is_negative: bool,
    pub reasons: Vec<Reason>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StatusResponse {
    #[serde(flatten)]
    pub task: TaskIdentifier,
    pub status: Status,
    #[serde(flatten)]
    pub report: Report,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Success,
    Failed,
    NoData,
    InProgress,
}

/// What a task has to say beyond its status. A finished task stores this.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub reasons: Vec<Reason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub load_details: Option<LoadDetails>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extract_details: Option<ExtractDetails>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub delivery_details: Vec<SinkOutcome>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SinkOutcome {
    pub name: String,
    /// `SUCCESS`, `SKIPPED` or `FAILED`.
    pub status: String,
    pub location: Option<String>,
    pub bytes: Option<u64>,
    pub sha256: Option<String>,
    pub attempts: i32,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExtractDetails {
    /// `NO_DATA` if there is no file.
    pub extract_file_name: String,
    pub total_records: u64,
    /// For a spoke: how far the file takes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub i2i_marks: Option<String>,
    /// The file goes with the TSR that is sent to the spoke, as `data`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_inline: bool,
}

impl ExtractDetails {
    pub const NO_DATA: &str = "NO_DATA";
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct LoadDetails {
    pub uri: String,
    pub eagle_stat_id: i64,
    pub task_name: String,
    pub files: Vec<FileSummary>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FileSummary {
    pub file_name: String,
    /// The kinds of transaction in the file, such as `ENTITY`.
    pub r#type: String,
    pub failed_records: u64,
    pub total_records: u64,
    /// The file could not be read to its end, so nothing of it was loaded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub damaged: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub records: Vec<FailedRecord>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedRecord {
    /// The record's number in its file, from 1.
    pub eagle_detail_id: u64,
    pub identifier_name: String,
    pub identifier_value: String,
    pub reason: Reason,
}

impl Acknowledgement {
    /// Negative if any reason is an error.
    pub fn new(task: TaskIdentifier, reasons: Vec<Reason>) -> Self {
        Self { task, is_negative: reasons.iter().any(Reason::is_error), reasons }
    }
}

impl StatusResponse {
    pub fn failed(task: TaskIdentifier, reasons: Vec<Reason>) -> Self {
        Self { task, status: Status::Failed, report: Report { reasons, ..Report::default() } }
    }
}

impl Status {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Success => "SUCCESS",
            Self::Failed => "FAILED",
            Self::NoData => "NO_DATA",
            Self::InProgress => "IN_PROGRESS",
        }
    }
}

impl Reply {
    pub fn task(&self) -> &TaskIdentifier {
        match self {
            Self::Acknowledgement(acknowledgement) => &acknowledgement.task,
            Self::Status(response) => &response.task,
        }
    }

    /// Whether the file of an extract belongs in it.
    pub fn wants_data(&self) -> bool {
        matches!(self, Self::Status(response) if response.report.extract_details.as_ref().is_some_and(|details| details.is_inline))
    }

    pub fn is_failure(&self) -> bool {
        match self {
            Self::Acknowledgement(acknowledgement) => acknowledgement.is_negative,
            Self::Status(response) => response.status == Status::Failed,
        }
    }

    /// Whether this is the last word on the message: a refusal, or the TSR of a task that has ended.
    pub fn is_final(&self) -> bool {
        match self {
            Self::Acknowledgement(acknowledgement) => acknowledgement.is_negative,
            Self::Status(response) => response.status != Status::InProgress,
        }
    }

    /// A document of its own, as in a reply file: every element is in the EagleML namespace.
    pub fn to_document(&self) -> String {
        let mut out = String::from(xml::DECLARATION);
        self.write("", &mut out);
        out.push('\n');
        out
    }

    /// With a prefix, only the root's children are in the EagleML namespace, as Eagle has it inside SOAP.
    pub fn write(&self, prefix: &'static str, out: &mut String) {
        let kind = match self {
            Self::Acknowledgement(_) => "TaskAcknowledgement",
            Self::Status(_) => "TaskStatusResponse",
        };
        let colon = if prefix.is_empty() { "" } else { ":" };
        out.extend([
            "<EagleML xmlns",
            colon,
            prefix.trim_end_matches(':'),
            "=\"",
            xml::EML,
            "\" xmlns:xsi=\"",
            xml::XSI,
        ]);
        out.extend(["\" eaglemlVersion=\"2-0\" eaglemlType=\"", kind, "\" xsi:type=\"", prefix, kind, "\">"]);
        let xml = &mut Writer::new(out, prefix);
        xml.parent("header", |xml| {
            xml.text("messageId", &value::token());
            xml.text("sentBy", "http://www.eagleinvsys.com/");
            xml.optional("sendTo", self.task().send_to.as_deref());
            xml.text("creationTimestamp", &value::timestamp(Utc::now()));
        });
        match self {
            Self::Acknowledgement(acknowledgement) => write_acknowledgement(acknowledgement, xml),
            Self::Status(response) => xml.parent("statusItem", |xml| write_status(response, xml)),
        }
        out.push_str("</EagleML>");
    }
}

fn write_acknowledgement(acknowledgement: &Acknowledgement, xml: &mut Writer<'_>) {
    xml.parent("taskIdentifier", |xml| {
        xml.text("correlationId", &acknowledgement.task.correlation_id);
        xml.optional("businessTaskId", acknowledgement.task.business_task_id.as_deref());
    });
    xml.value("isNegative", acknowledgement.is_negative);
    acknowledgement.reasons.iter().for_each(|reason| reason.write(xml));
}

fn write_status(StatusResponse { task, status, report }: &StatusResponse, xml: &mut Writer<'_>) {
    xml.parent("taskIdentifier", |xml| {
        xml.text_with("correlationId", " correlationIdScheme=\"correlationIdScheme\"", &task.correlation_id);
        if let Some(id) = &task.business_task_id {
            xml.text_with("businessTaskId", " correlationIdScheme=\"businessTaskIdScheme\"", id);
        }
    });
    xml.text("status", status.as_str());
    match status {
        Status::Success | Status::NoData => xml.text("severityCode", "0"),
        Status::Failed => xml.text("severityCode", "1"),
        Status::InProgress => {}
    }
    report.reasons.iter().for_each(|reason| reason.write(xml));
    if report.load_details.is_some() || report.extract_details.is_some() || !report.delivery_details.is_empty() {
        xml.parent("taskUnit", |xml| write_details(report, xml));
    }
}

fn write_details(report: &Report, xml: &mut Writer<'_>) {
    if let Some(load) = &report.load_details {
        xml.parent("loadDetails", |xml| write_load(load, xml));
    }
    if let Some(extract) = &report.extract_details {
        xml.parent("extractDetails", |xml| {
            xml.text("extractFileName", &extract.extract_file_name);
            xml.value("totalRecords", extract.total_records);
            xml.optional("i2iMarks", extract.i2i_marks.as_deref());
        });
    }
    if !report.delivery_details.is_empty() {
        xml.parent("deliveryDetails", |xml| report.delivery_details.iter().for_each(|sink| write_sink(sink, xml)));
    }
}

fn write_sink(sink: &SinkOutcome, xml: &mut Writer<'_>) {
    xml.parent("sink", |xml| {
        xml.text("name", &sink.name);
        xml.text("status", &sink.status);
        xml.optional("location", sink.location.as_deref());
        sink.bytes.into_iter().for_each(|bytes| xml.value("bytes", bytes));
        xml.optional("sha256", sink.sha256.as_deref());
        xml.value("attempts", sink.attempts);
    });
}

fn write_load(load: &LoadDetails, xml: &mut Writer<'_>) {
    xml.text("URI", &load.uri);
    xml.parent("details", |xml| {
        for file in &load.files {
            xml.parent("file", |xml| {
                xml.text("fileName", &file.file_name);
                xml.text("type", &file.r#type);
                xml.parent("summary", |xml| {
                    xml.value("eagleStatId", load.eagle_stat_id);
                    xml.value("failedRecords", file.failed_records);
                    xml.value("totalRecords", file.total_records);
                    xml.text("taskType", "Stream");
                    xml.text("taskName", &load.task_name);
                });
                file.records.iter().for_each(|record| write_failed_record(record, xml));
            });
        }
    });
}

fn write_failed_record(record: &FailedRecord, xml: &mut Writer<'_>) {
    xml.parent("record", |xml| {
        xml.value("eagleDetailId", record.eagle_detail_id);
        xml.parent("identifier", |xml| {
            xml.text("identifierName", &record.identifier_name);
            xml.text("identifierValue", &record.identifier_value);
        });
        record.reason.write(xml);
    });
}
