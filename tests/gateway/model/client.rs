//! Drives a gateway through its public interfaces, and gives the answers in the model's terms.

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::Value;
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use super::load::{FEEDS, File};
use super::record::{self, Element};
use super::store::{Outcome, Store};
use crate::support::*;

pub const USUAL_STREAM: &str = "eagle_ml-2-0_default_cm_execwkfl";
pub const OTHER_STREAM: &str = "eagle_ml-2-0_default_in_xml";

#[track_caller]
fn json(request: RequestBuilder) -> Value {
    let answer = Answer::of(request.header("Accept", "application/json"));
    assert_eq!(answer.code, 200, "{}", answer.body);
    answer.json()
}

#[track_caller]
pub fn post(gateway: &Gateway, path: &str) -> Value {
    json(gateway.request(ADMIN, Method::POST, &format!("/eagle/v2/{path}")))
}

/// Returns once the load is accepted. One that is padded is too large to be kept in the database.
pub fn submit(gateway: &Gateway, id: &str, files: &[File], stream: &str, is_padded: bool) {
    let padding = if is_padded { format!("<!--{}-->", " ".repeat(70_000)) } else { String::new() };
    let members = files.iter().enumerate().map(|(index, File { text, is_damaged })| {
        let text = if *is_damaged { text.trim_end_matches("</EagleML>") } else { text };
        (format!("{index}.xml"), format!("{}{text}", if index == 0 { &padding } else { "" }))
    });
    let members: Vec<_> = members.collect();
    let members: Vec<_> = members.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect();
    let archive = zip_with(&members, SimpleFileOptions::default().compression_method(CompressionMethod::Stored));
    let message = inline_load(id, "input.zip", &archive, &[("StreamName", stream)]);
    let acknowledgement = json(gateway.request(ADMIN, Method::POST, "/eagle/v2/tasks").body(message));
    assert_eq!(acknowledgement["isNegative"], false, "{acknowledgement}");
}

/// Waits for the task's end. Also gives its TSR, which has the reasons.
pub fn outcome(gateway: &Gateway, id: &str) -> (Outcome, Value) {
    let tsr = json(gateway.request(ADMIN, Method::GET, &format!("/eagle/v2/tasks/{id}?wait=60")));
    let mut outcome = Outcome { status: tsr["status"].as_str().unwrap().into(), ..Outcome::default() };
    for (name, count) in tsr["changes"].as_object().into_iter().flatten().filter(|(_, count)| **count != 0) {
        outcome.counts.insert(name.clone(), count.as_u64().unwrap());
    }
    for (index, file) in tsr["loadDetails"]["files"].as_array().into_iter().flatten().enumerate() {
        let numbers = file["records"].as_array().into_iter().flatten().map(|record| record["eagleDetailId"].as_u64());
        outcome.failed.extend(numbers.map(|number| (index, number.unwrap() as usize)));
    }
    (outcome, tsr)
}

fn line(batch_or_transaction: Option<&str>, object: &Element) -> String {
    format!("{} {object}", batch_or_transaction.unwrap_or("-"))
}

fn sorted(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut lines: Vec<_> = lines.collect();
    lines.sort();
    lines
}

/// `filters` is empty, or begins with `&`.
pub fn records(gateway: &Gateway, filters: &str) -> Vec<String> {
    let records = FEEDS.into_iter().flat_map(|(_, resource)| {
        let answer = gateway.get(&format!("/eagle/v2/{resource}?outputformat=eagleml{filters}"));
        assert_eq!(answer.code, 200, "{}", answer.body);
        record::read(0, &answer.body)
    });
    sorted(records.map(|each| line(each.batch_key.as_deref().or(each.transaction_id.as_deref()), &each.object)))
}

pub fn expected_records(store: &Store) -> Vec<String> {
    sorted(store.rows.iter().map(|(key, row)| {
        let is_shown = key.feed.starts_with("warehouse") && !key.id.starts_with(&key.feed);
        line(is_shown.then_some(&key.id), &row.object)
    }))
}

pub fn versions(gateway: &Gateway) -> Vec<String> {
    let mut lines = Vec::new();
    for (feed, resource) in FEEDS {
        let answer = json(gateway.request(ADMIN, Method::GET, &format!("/eagle/v2/{resource}/versions")));
        let versions = answer["versions"].as_array().unwrap();
        let time = |version: &Value| chrono::DateTime::parse_from_rfc3339(version["changedAt"].as_str().unwrap());
        assert!(versions.iter().map(|version| time(version).unwrap()).is_sorted(), "{resource} are not oldest first");
        lines.extend(versions.iter().map(|version| {
            let [id, action] = ["correlationId", "action"].map(|name| version[name].as_str().unwrap());
            format!("{id} {action} {:?}", sorted(values(&format!("/{feed}"), &version["record"][feed]).into_iter()))
        }));
    }
    sorted(lines.into_iter())
}

/// `ids` has the correlation id of each task.
pub fn expected_versions(store: &Store, ids: &[String]) -> Vec<String> {
    sorted(store.versions.iter().map(|version| {
        format!("{} {} {:?}", ids[version.task], version.action, sorted(version.object.values().into_iter()))
    }))
}

/// As [`Element::values`] gives them.
fn values(path: &str, json: &Value) -> Vec<String> {
    match json {
        Value::Object(fields) => {
            fields.iter().flat_map(|(name, each)| values(&format!("{path}/{name}"), each)).collect()
        }
        Value::Array(items) => items.iter().flat_map(|item| values(path, item)).collect(),
        Value::String(text) if !text.is_empty() => vec![format!("{path}={text}")],
        _ => Vec::new(),
    }
}

/// Loads an extract of all the model's feeds into another gateway.
pub fn copy(source: &Gateway, target: &Gateway, more: &[(&str, &str)]) {
    let feed_types = FEEDS.map(|(feed, _)| feed).join(",");
    let archive = source.extract_all(&[&[("FeedType", feed_types.as_str())], more].concat());
    if !archive.is_empty() {
        let answer = target.load_archive(&archive);
        assert_eq!(answer.text("status"), "SUCCESS", "{}\n{:#?}", answer.body, unzip(&archive));
    }
}
