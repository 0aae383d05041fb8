//! Writes an ACK or a TSR as XML.

use chrono::Utc;

use super::{Acknowledgement, FailedRecord, LoadDetails, Reply, Report, SinkOutcome, Status, StatusResponse, value};
use crate::formats::xml::{self, Writer};

impl Reply {
    /// Writes the reply as a whole document, such as a reply file. Every element is in the EagleML namespace.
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
            Self::Status(response) => {
                for item in std::iter::once(response).chain(&response.report.steps) {
                    xml.parent("statusItem", |xml| write_status(item, xml));
                }
            }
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
