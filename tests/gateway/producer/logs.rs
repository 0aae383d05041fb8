//! The log API, and the log as JSON.

use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::site::*;
use crate::support::*;

fn actuator(gateway: &Gateway, user: (&str, &str), method: Method, path: &str) -> RequestBuilder {
    let client = Client::builder().no_proxy().tls_certs_only([]).build().unwrap();
    client.request(method, format!("{}/actuator/{path}", gateway.admin_url)).basic_auth(user.0, Some(user.1))
}

fn get(gateway: &Gateway, path: &str) -> Value {
    actuator(gateway, ADMIN, Method::GET, path).send().unwrap().json().unwrap()
}

fn set_level(gateway: &Gateway, logger: &str, level: Value) -> u16 {
    let request = actuator(gateway, ADMIN, Method::POST, &format!("loggers/{logger}"));
    Answer::of(request.json(&json!({ "configuredLevel": level }))).code
}

#[test]
fn levels_come_from_the_adapters_file_and_change_at_run_time() {
    let mut site = Site::prepare(&[topic("faults", json!({}))], "", false);
    let application = std::fs::read_to_string(site.home.path("config/application.yaml")).unwrap();
    site.home.clone().with("config/application.yaml", application + "logging.level.org.oran.dmaapadapter: WARN");
    site.publish_raw("faults", "");
    site.start_node();
    let gateway = &site.nodes[0];
    assert_eq!(get(gateway, "loggers")["loggers"]["eaglegate.producer"]["configuredLevel"], "WARN");
    assert!(!gateway.log().contains("registered with ICS"));

    assert_eq!(set_level(gateway, "org.oran.dmaapadapter", json!("DEBUG")), 204);
    assert_eq!(
        get(gateway, "loggers/eaglegate.producer.router"),
        json!({"configuredLevel": null, "effectiveLevel": "DEBUG"})
    );
    site.publish("faults", json!(["1"]));
    site.await_log("polled");

    assert_eq!(
        [set_level(gateway, "eaglegate.producer", Value::Null), set_level(gateway, "ROOT", json!("error"))],
        [204; 2]
    );
    assert_eq!(get(gateway, "loggers/eaglegate.producer")["effectiveLevel"], "ERROR");
    gateway.run(small_load("UNLOGGED", &[]));
    assert!(!gateway.log().contains("UNLOGGED"));
    assert_eq!([set_level(gateway, "ROOT", json!("LOUD")), set_level(gateway, "a%0Ab", json!("INFO"))], [400; 2]);
    // It would log FTP passwords.
    assert_eq!(set_level(gateway, "suppaftp.sync_ftp", json!("TRACE")), 400);
    assert_eq!(site.home.sql("SELECT count(*) FROM audit WHERE action = 'set the log level'"), "3");
}

#[test]
fn the_log_is_served_to_admins_on_the_admin_listener() {
    let gateway = Gateway::start();
    let logfile = || actuator(&gateway, ADMIN, Method::GET, "logfile");
    let (whole, part) = (Answer::of(logfile()), Answer::of(logfile().header("Range", "bytes=5-24")));
    assert_has(&whole.body, " serving ");
    assert_eq!(
        (whole.header("content-type"), part.code, &*part.body),
        ("text/plain; charset=utf-8", 206, &whole.body[5..25])
    );
    assert_eq!(get(&gateway, "health"), json!({"status": "UP"}));

    let (reader, loader) = (gateway.add_user("reader", "read"), gateway.add_user("loader", "load"));
    for (method, path, as_reader) in [
        ("GET", "health", 200),
        ("GET", "loggers", 200),
        ("GET", "loggers/ROOT", 200),
        ("GET", "logfile", 403),
        ("POST", "loggers/ROOT", 403),
    ] {
        let method: Method = method.parse().unwrap();
        let code = |user| Answer::of(actuator(&gateway, user, method.clone(), path).json(&json!({}))).code;
        assert_eq!([code(reader), code(loader), code(("nobody", "x"))], [as_reader, 403, 401], "{path}");
        assert_eq!(Answer::of(gateway.request(ADMIN, method, &format!("/actuator/{path}"))).code, 404);
    }
}

#[test]
fn the_log_can_be_json_lines() {
    let home = Home::new().with("eaglegate.toml", "log_format = 'json'");
    let mut serve = home.command(&["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--demo"]);
    let process = serve.stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let file = || std::fs::read_to_string(home.path("logs/eaglegate.log")).unwrap_or_default();
    eventually("the sample load", || file().contains("finished").then_some(()));
    kill(Pid::from_raw(process.id() as i32), Signal::SIGTERM).unwrap();
    let log = String::from_utf8(process.wait_with_output().unwrap().stderr).unwrap();
    assert_eq!(log, file());
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let finished = lines.iter().find(|line| line["message"] == "finished").unwrap();
    assert_eq!([&finished["level"], &finished["state"]], ["INFO", "succeeded"]);
    assert!(finished["timestamp"].is_string() && finished["correlationId"].is_string());
}
