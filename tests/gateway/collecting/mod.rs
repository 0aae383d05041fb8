//! Streams that collect a partner's files.

mod folder;
mod servers;
mod workflows;

use std::fs::File;
use std::path::Path;
use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

const HOUR: Duration = Duration::from_secs(3_600);

/// Defines a stream that polls often, and waits only briefly for a file to settle.
fn define(home: &Home, name: &str, endpoint: &Value, more: Value) {
    let mut stream =
        json!({"handler": "collect", "poll_interval": "100ms", "settle_time": "300ms", "endpoint": endpoint});
    stream.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    home.clone().with(&format!("streams/{name}.toml"), toml::to_string(&stream).unwrap());
}

/// A file that gives the fund this name.
fn fund(id: &str, name: &str) -> String {
    data(&transaction("", "genericEntity", &format!("<entityId>{id}</entityId><entityName>{name}</entityName>")))
}

/// Uploads a file as a partner does who keeps its time.
fn upload(path: &Path, content: impl AsRef<[u8]>, age: Duration) {
    let temporary = path.with_extension("part");
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&temporary, content).unwrap();
    File::open(&temporary).unwrap().set_modified(SystemTime::now() - age).unwrap();
    std::fs::rename(temporary, path).unwrap();
}

/// Each finished task of the stream as `file:state`, in the order in which they were accepted.
fn tasks(stream: &str) -> String {
    format!(
        "SELECT string_agg(substring(job FROM '\"name\":\"([^\"]*)') || ':' || state, ' ' ORDER BY id)
         FROM tasks JOIN task_inputs ON task_id = id WHERE stream = '{stream}'"
    )
}

/// Waits until a whole poll has begun and ended well.
#[track_caller]
fn await_poll(home: &Home, stream: &str) {
    for _ in 0..2 {
        let now = home.sql("SELECT now()");
        home.await_sql(
            &format!("SELECT last_success > '{now}' FROM collecting_streams WHERE stream = '{stream}'"),
            "t",
        );
    }
}

#[track_caller]
fn await_problem(home: &Home, stream: &str, part: &str) {
    let query = format!("SELECT error FROM collecting_streams WHERE stream = '{stream}'");
    eventually(part, || home.sql(&query).contains(part).then_some(()));
}

fn overview(gateway: &Gateway) -> String {
    let page = gateway.on_admin_listener(Method::GET, "/console/overview").basic_auth(ADMIN.0, Some(ADMIN.1));
    page.send().unwrap().error_for_status().unwrap().text().unwrap()
}
