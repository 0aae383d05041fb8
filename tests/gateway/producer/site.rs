//! A gateway that is configured as a producer, and `tests/servers/oran` around it.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use nix::sys::signal::Signal;
use reqwest::Method;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use crate::support::partners::{MAKE_CERTIFICATE, free_port, shell};
use crate::support::*;

pub const TYPES: &str = "config/application_configuration.json";

/// A type that reads the topic of its own name, and sends each poll as one array unless `more` says otherwise.
pub fn topic(name: &str, more: Value) -> Value {
    let mut info_type = json!({"id": name, "dmaapTopicUrl": format!("/events/{name}/group/1"), "delivery": "batch"});
    info_type.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    info_type
}

pub struct Site {
    pub home: Home,
    /// Of the stand-ins.
    pub url: String,
    pub producer_url: String,
    pub nodes: Vec<Gateway>,
    stand_ins: Child,
    http: Client,
}

impl Site {
    /// Registered with ICS, and with the topic of each type made. `settings` go into `[producer]`.
    pub fn start(types: &[Value], settings: &str) -> Self {
        let mut site = Self::prepare(types, settings, false);
        types.iter().for_each(|info_type| site.publish_raw(info_type["id"].as_str().unwrap(), ""));
        site.start_node();
        site
    }

    pub fn prepare(types: &[Value], settings: &str, tls: bool) -> Self {
        let home = Home::new().with(TYPES, json!({ "types": types }).to_string());
        let (mut python, mut http) = (Command::new("target/python/bin/python"), Client::builder().no_proxy());
        python.args(["-B", "tests/servers/oran", "0"]).stdout(Stdio::piped());
        let mut settings = format!("[producer]\nics_interval = '100ms'\n{settings}");
        if tls {
            shell(&home.path(""), MAKE_CERTIFICATE);
            python.args([home.path("cert.pem"), home.path("key.pem")]);
            let authority = reqwest::Certificate::from_pem(&std::fs::read(home.path("cert.pem")).unwrap());
            http = http.tls_certs_only([authority.unwrap()]);
            settings.insert_str(0, "tls_certificate = 'cert.pem'\ntls_key = 'key.pem'\n");
        }
        let mut stand_ins = python.spawn().unwrap();
        let port = BufReader::new(stand_ins.stdout.take().unwrap()).lines().next().expect("the stand-ins start");
        let (port, own_port) = (port.unwrap(), free_port());
        let (scheme, port_key) = if tls { ("https", "port") } else { ("http", "http-port") };
        let (url, producer_url) = (format!("{scheme}://127.0.0.1:{port}"), format!("{scheme}://127.0.0.1:{own_port}"));
        let application = format!(
            "server.{port_key}: {own_port}
app:
  ics-base-url: {url}
  dmaap-base-url: {scheme}://reader:hush@127.0.0.1:{port}/
  dmaap-adapter-base-url: {producer_url}
  webclient:
    http.proxy-host: 127.0.0.1
    http.proxy-port: {port}
"
        );
        let home = home.with("config/application.yaml", application).with("eaglegate.toml", settings);
        Self { home, url, producer_url, nodes: Vec::new(), stand_ins, http: http.build().unwrap() }
    }

    pub fn start_node(&mut self) {
        let registrations = self.count("/ics/registrations");
        self.nodes.push(self.home.start());
        self.await_count("/ics/registrations", registrations + 1);
    }

    /// Sends SIGTERM to the first node, and answers the poll that it must wait for.
    pub fn stop_node(&mut self, topic: &str, last_messages: Value) {
        self.await_count(&format!("/router/{topic}/open"), 1);
        let node = self.nodes.remove(0);
        node.signal(Signal::SIGTERM);
        eventually("the stop to begin", || node.log().contains("stopping").then_some(()));
        self.publish(topic, last_messages);
        assert!(node.end_with(Signal::SIGTERM));
    }

    #[track_caller]
    pub fn await_log(&self, part: &str) {
        eventually(part, || self.nodes.iter().any(|node| node.log().contains(part)).then_some(()));
    }

    pub fn set_types(&self, text: impl AsRef<[u8]>) {
        std::fs::write(self.home.path("config/new"), text).unwrap();
        std::fs::rename(self.home.path("config/new"), self.home.path(TYPES)).unwrap();
    }

    pub fn call(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}/dmaap_dataproducer{path}", self.producer_url))
    }

    pub fn stand_in(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url))
    }

    #[track_caller]
    pub fn control(&self, path: &str) {
        assert_eq!(Answer::of(self.stand_in(Method::POST, &format!("/control/{path}"))).code, 200);
    }

    /// Makes a job in ICS, whose consumer has the job's name. `name` may end in a query.
    #[track_caller]
    pub fn subscribe(&self, name: &str, info_type: &str, definition: Value) {
        let target = format!("{}/consumers/{name}", self.url);
        let job = json!({"info_type_id": info_type, "job_definition": definition, "job_result_uri": target, "job_owner": "tests"});
        let answer = Answer::of(self.stand_in(Method::PUT, &format!("/data-consumer/v1/info-jobs/{name}")).json(&job));
        assert_eq!(answer.code, 201, "{}", answer.body);
    }

    pub fn unsubscribe(&self, name: &str) {
        assert_eq!(Answer::of(self.stand_in(Method::DELETE, &format!("/data-consumer/v1/info-jobs/{name}"))).code, 204);
    }

    /// The messages are the reply to one poll.
    pub fn publish(&self, topic: &str, messages: Value) {
        self.publish_raw(topic, &messages.to_string());
    }

    pub fn publish_raw(&self, topic: &str, reply: &str) {
        assert_eq!(
            Answer::of(self.stand_in(Method::POST, &format!("/events/{topic}")).body(reply.to_owned())).code,
            200
        );
    }

    /// A part of what the stand-ins have seen, by its JSON pointer.
    pub fn seen(&self, pointer: &str) -> Value {
        let state: Value = self.stand_in(Method::GET, "/state").send().unwrap().json().unwrap();
        state.pointer(pointer).cloned().unwrap_or_default()
    }

    pub fn count(&self, pointer: &str) -> u64 {
        self.seen(pointer).as_u64().unwrap_or(0)
    }

    #[track_caller]
    pub fn await_count(&self, pointer: &str, least: u64) {
        eventually(&format!("{pointer} to reach {least}"), || (self.count(pointer) >= least).then_some(()));
    }

    pub fn bodies(&self, consumer: &str) -> Vec<String> {
        let received = self.seen(&format!("/received/{consumer}"));
        received.as_array().into_iter().flatten().map(|post| post["body"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits for as many POSTs as are expected, and compares them.
    #[track_caller]
    pub fn expect(&self, consumer: &str, bodies: &[impl AsRef<str>]) {
        let found = eventually(consumer, || Some(self.bodies(consumer)).filter(|found| found.len() >= bodies.len()));
        assert_eq!(found, bodies.iter().map(AsRef::as_ref).collect::<Vec<_>>());
    }

    pub fn job_ids(&self) -> Vec<String> {
        let jobs: Vec<Value> = self.call(Method::GET, "/info_job").send().unwrap().json().unwrap();
        jobs.iter().map(|job| job["info_job_identity"].as_str().unwrap().to_owned()).collect()
    }

    /// Waits until the statistics of a job, or of a type, have these figures. Their names lack `noOf`.
    #[track_caller]
    pub fn await_figures(&self, id: &str, figures: &[(&str, u64)]) {
        eventually(&format!("{id} to have {figures:?}"), || {
            let all: Value = self.call(Method::GET, "/statistics").send().unwrap().json().unwrap();
            let find = |list: &str, key: &str| all[list].as_array()?.iter().find(|each| each[key] == id);
            let found = find("jobStatistics", "jobId").or_else(|| find("typeStatistics", "typeId"))?;
            figures.iter().all(|(name, value)| found[format!("noOf{name}")] == *value).then_some(())
        });
    }
}

impl Drop for Site {
    /// The stand-ins go first, so that no node waits for a poll in flight.
    fn drop(&mut self) {
        _ = self.stand_ins.kill();
        _ = self.stand_ins.wait();
    }
}
