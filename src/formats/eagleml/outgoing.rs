//! Writes the requests that the gateway sends, and messages that carry a file.

use std::io::{self, Read, Write};

use base64::prelude::BASE64_STANDARD;
use base64::write::EncoderWriter;
use chrono::Utc;

use super::value;
use crate::formats::xml::{self, Writer};

/// Writes the `EagleML` element of a RunTaskRequest.
pub fn run_task(correlation_id: &str, parameters: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    request("RunTaskRequest", correlation_id, |xml| {
        xml.parent("taskParameters", |xml| {
            for (name, value) in parameters {
                xml.parent("taskParameter", |xml| {
                    xml.text("name", name.as_ref());
                    xml.text("value", value.as_ref());
                });
            }
        });
    })
}

pub fn status_request(correlation_id: &str) -> String {
    request("TaskStatusRequest", correlation_id, |_| {})
}

fn request(kind: &str, correlation_id: &str, rest: impl FnOnce(&mut Writer<'_>)) -> String {
    let mut out = format!(r#"<EagleML xmlns="{}" eaglemlVersion="2-0" eaglemlType="{kind}">"#, xml::EML);
    let xml = &mut Writer::new(&mut out, "");
    xml.parent("header", |xml| {
        xml.text("messageId", &value::token());
        xml.text("creationTimestamp", &value::timestamp(Utc::now()));
    });
    xml.parent("taskIdentifier", |xml| xml.text("correlationId", correlation_id));
    rest(xml);
    out + "</EagleML>"
}

/// Splits one of our own RTRs or TSRs where its file belongs, which is `Data` or `extractDetails/data`. Returns the
/// text before and after the file.
pub fn around_data(message: &str) -> [String; 2] {
    let places = [
        ("</taskParameters>", "<taskParameter><name>Data</name><value>", "</value></taskParameter>"),
        ("</extractDetails>", "<data>", "</data>"),
        ("</m:extractDetails>", "<m:data>", "</m:data>"),
    ];
    let found = places.into_iter().find_map(|(end_tag, open, close)| {
        let (before, after) = message.split_at(message.find(end_tag)?);
        Some([[before, open].concat(), [close, after].concat()])
    });
    found.expect("an RTR has parameters, and the TSR of an extract its details")
}

/// Writes the message, with `file` in base64 if there is one.
pub fn write(message: &str, file: Option<impl Read>, out: &mut impl Write) -> io::Result<()> {
    let Some(mut file) = file else { return out.write_all(message.as_bytes()) };
    let [before, after] = around_data(message);
    out.write_all(before.as_bytes())?;
    let mut encoder = EncoderWriter::new(out, &BASE64_STANDARD);
    io::copy(&mut file, &mut encoder)?;
    encoder.finish()?.write_all(after.as_bytes())
}
