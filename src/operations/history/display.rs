//! Formats times and replies for people to read.

use chrono::{DateTime, TimeDelta, Utc};
use quick_xml::events::Event;

use crate::formats::eagleml::Reply;

/// Writes a length of time in its two largest units, as in "3 min 20 s".
pub fn span(time: TimeDelta) -> String {
    match (time.num_milliseconds().max(0), time.num_seconds()) {
        (milliseconds @ ..1_000, _) => format!("{milliseconds} ms"),
        (milliseconds @ ..10_000, _) => format!("{:.1} s", milliseconds as f64 / 1_000.0),
        (_, seconds @ ..60) => format!("{seconds} s"),
        (_, seconds @ ..3_600) => format!("{} min {} s", seconds / 60, seconds % 60),
        (_, seconds @ ..86_400) => format!("{} h {} min", seconds / 3_600, seconds % 3_600 / 60),
        (_, seconds) => format!("{} d {} h", seconds / 86_400, seconds % 86_400 / 3_600),
    }
}

/// Writes how long ago a time was in one unit, as in "5 min ago".
pub fn ago(at: DateTime<Utc>) -> String {
    match (Utc::now() - at).num_seconds() {
        ..5 => "just now".into(),
        seconds @ ..120 => format!("{seconds} s ago"),
        seconds @ ..7_200 => format!("{} min ago", seconds / 60),
        seconds @ ..172_800 => format!("{} h ago", seconds / 3_600),
        seconds => format!("{} days ago", seconds / 86_400),
    }
}

pub fn indented(reply: &Reply) -> anyhow::Result<String> {
    let document = reply.to_document();
    let mut reader =
        quick_xml::Reader::from_str(document.trim_start_matches(crate::formats::xml::DECLARATION).trim_end());
    let mut writer = quick_xml::Writer::new_with_indent(Vec::new(), ' ', 2);
    loop {
        match reader.read_event()? {
            Event::Eof => return Ok(String::from_utf8(writer.into_inner())?),
            event => writer.write_event(event)?,
        }
    }
}
