//! The parameters that a workflow declares. Its steps use them as placeholders.

use serde_json::Value;

use crate::formats::eagleml::Code;
use crate::platform::definitions::Problems;
use crate::platform::definitions::document::Node;
use crate::workflows::request::Parameters;

/// The placeholder for the id of the run.
pub(super) const RUN_ID: &str = "correlationId";
/// A run takes these itself, so a step would never see their values.
const RESERVED: [&str; 14] = [
    RUN_ID,
    "ActionType",
    "StreamName",
    "WorkflowName",
    "BusinessDate",
    "WorkflowData",
    "FileName",
    "Data",
    "DeliveryMethod",
    "SendNotification",
    "ACKDeliveryMethod",
    "CustomAckLocation",
    "ReplyDeliveryMethod",
    "CustomReplyLocation",
];

pub(super) struct Declared {
    pub name: String,
    pub is_required: bool,
    /// The default. For a required parameter it is an example, with which `eaglegate check` tries the steps.
    pub value: String,
}

impl Declared {
    pub fn read_all(file: &Node, problems: &mut Problems) -> Vec<Self> {
        let entries = file.table("parameters", problems);
        let read = |(name, node): &(String, Node)| {
            let (is_required, given) = match &node.entries[..] {
                [(key, example)] if key.eq_ignore_ascii_case("example") => (true, &example.value),
                _ => (false, &node.value),
            };
            if given.is_object() {
                let forms = format!("write {name} = \"a default\", or {name} = {{ example = \"…\" }} to require it");
                problems.add(node.place(), format!("parameters: {forms}"));
            } else if !is_name(name) || !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
                problems.add(node.place(), format!("parameters: {name:.100} must begin with a letter. {NAME_RULE}"));
            } else if RESERVED.iter().any(|reserved| reserved.eq_ignore_ascii_case(name)) {
                problems
                    .add(node.place(), format!("parameters: every workflow takes {name}, so it cannot be declared"));
            }
            Self { name: name.clone(), is_required, value: text_of(given) }
        };
        entries.iter().map(read).collect()
    }

    /// Takes the parameter from a request.
    pub fn take<'a>(&'a self, parameters: &mut Parameters<'a>) -> &'a str {
        let name = &self.name;
        let given = parameters.take_in_any_case(name).filter(|value| !value.is_empty());
        match given {
            None if self.is_required => parameters.refuse(Code::MissingParameter, format!("{name} is missing.")),
            Some(value) if value.contains(char::is_control) || value.len() > 10_000 => {
                parameters.refuse(Code::BadParameter, format!("{name} must be one line of at most 10,000 bytes."))
            }
            _ => {}
        }
        given.unwrap_or(&self.value)
    }
}

pub(super) const NAME_RULE: &str = "A name has up to 40 letters, digits, - and _";

pub(super) fn is_name(name: &str) -> bool {
    (1..=40).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

/// A value as an RTR would hold it. A list gets commas, and a table becomes JSON.
pub(super) fn text_of(value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().into(),
        Value::Array(items) => items.iter().map(text_of).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}
