//! A site's own workflows.

mod dates;
mod definitions;
mod expecting;
mod steps;

use serde_json::json;

use crate::support::*;

const LOAD: &str = "parameters = { WorkflowName = 'eagle_wrf_generic_load' }";
const SEND: &str = "parameters = { WorkflowName = 'eagle_wrf_distribute', DistributionProfileName = 'desk' }";
const EXTRACT: &str = "parameters = { ActionType = 'EXTRACT', FeedType = 'ENTITYEXTRACT', OutputFormat = 'CSV' }";

/// A home with these workflows, and with a profile `desk` that delivers to the folder of that name.
fn home_with(workflows: &[(&str, &str)]) -> Home {
    let home = Home::impatient(1);
    home.profile("desk", &[json!({"sink": "desk", "type": "file", "cfg": {"location": "desk"}})]);
    workflows.iter().fold(home, |home, (name, text)| home.with(&format!("workflows/{name}.toml"), text))
}

fn start(id: &str, workflow: &str, more: &[(&str, &str)]) -> String {
    rtr(id, &[&[("WorkflowName", workflow)], more].concat())
}

fn start_with_file(id: &str, workflow: &str, name: &str, content: &str) -> String {
    start(id, workflow, &[("WorkflowData", name), ("Data", &base64(content.as_bytes()))])
}

/// The id and the status of each `statusItem`.
fn items(status: &Answer) -> String {
    let document = roxmltree::Document::parse(&status.body).unwrap();
    let item = |item: roxmltree::Node<'_, '_>| {
        let text = |name| item.descendants().find(|node| node.tag_name().name() == name).and_then(|node| node.text());
        format!("{} {}", text("correlationId").unwrap(), text("status").unwrap())
    };
    document
        .descendants()
        .filter(|node| node.tag_name().name() == "statusItem")
        .map(item)
        .collect::<Vec<_>>()
        .join(", ")
}

#[track_caller]
fn await_items(gateway: &Gateway, id: &str, expected: &str) {
    eventually(expected, || (items(&gateway.get(&format!("/eagle/v2/tasks/{id}"))) == expected).then_some(()));
}

fn load_file(gateway: &Gateway, name: &str, records: &str) -> Answer {
    gateway.run(inline_load("L_{GUID}", name, data(records).as_bytes(), &[]))
}
