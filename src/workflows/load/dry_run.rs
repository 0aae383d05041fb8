//! What a dry run shows. It is a real load, which the lane rolls back.

use std::fmt::Write;

use crate::formats::eagleml::data::Object;
use crate::formats::eagleml::{Changes, Code, Reason};
use crate::formats::xml::Element;

const RECORDS_SHOWN: usize = 5;
/// A reason holds no more than this.
const LONGEST_TEXT: usize = 2_000;

/// The first records of a load, as text for people.
#[derive(Default)]
pub(super) struct Preview(Vec<String>);

impl Preview {
    pub fn add(&mut self, object: &Object<'_>) {
        if self.0.len() == RECORDS_SHOWN {
            return;
        }
        let (element, instructions) = (Element::new(&object.body), object.instructions);
        let mut text =
            object.line.map_or_else(|| format!("Record {}", self.0.len() + 1), |line| format!("Line {line}"));
        text.extend([": ", element.written_name()]);
        let header = [
            ("action", &instructions.action),
            ("batchKey", &instructions.batch_key),
            ("transactionId", &instructions.transaction_id),
        ];
        for (name, value) in header {
            text.extend(value.iter().map(|value| format!(" {name}={value:?}")));
        }
        element.children().for_each(|field| write_values("", field, &mut text));
        self.0.push(text);
    }

    pub fn reasons(self, has_failed: bool, changes: Changes) -> impl Iterator<Item = Reason> {
        let outcome = if has_failed { "fail, and give" } else { "give" };
        let summary = format!("This was a dry run, and stored nothing. The load would {outcome}: {changes}.");
        self.0.into_iter().chain([summary]).map(|text| Reason::info(Code::DryRun, text))
    }
}

fn write_values(parents: &str, element: Element<'_>, out: &mut String) {
    if out.len() > LONGEST_TEXT {
        return;
    }
    let path = [parents, element.written_name()].concat();
    if element.has_children() {
        element.children().for_each(|child| write_values(&format!("{path}/"), child, out));
    } else {
        _ = write!(out, " {path}={:?}", element.text());
    }
}
