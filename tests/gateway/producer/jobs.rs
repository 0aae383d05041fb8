//! The registration, the callbacks, and what makes up for a callback that is lost.

use reqwest::Method;
use serde_json::{Value, json};

use super::site::*;
use crate::support::*;

fn job(changes: Value) -> Value {
    let mut job =
        json!({"info_job_identity": "x", "info_type_identity": "faults", "target_uri": "http://127.0.0.1:1/"});
    job.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    job
}

#[test]
fn it_registers_again_only_when_ics_has_forgotten_it() {
    let site = Site::start(&[topic("faults", json!({})), topic("other", json!({}))], "");
    site.subscribe("a", "faults", json!({}));
    site.await_count("/ics/listings", 3);
    assert_eq!(site.count("/ics/registrations"), 1);

    site.control("consumers/a/hang");
    site.publish("faults", json!(["1"]));
    site.await_count("/calls/a", 1);
    site.control("restart");
    site.await_count("/ics/registrations", 2);
    site.await_count("/ics/listings", site.count("/ics/listings") + 3);
    // The replay has left the POST in flight alone.
    assert_eq!((site.count("/calls/a"), site.nodes[0].log().matches("saved a job").count()), (1, 1));
    site.control("consumers/a/200");
    site.expect("a", &[r#"["1"]"#]);
}

#[test]
fn listings_make_up_for_lost_callbacks() {
    let site = Site::start(&[topic("faults", json!({}))], "");
    site.subscribe("deleted", "faults", json!({}));
    site.subscribe("a%2Fb%20%C3%A9", "faults", json!({}));
    site.unsubscribe("deleted?lost=true");
    site.subscribe("unheard?lost=true", "faults", json!({}));
    eventually("the jobs of ICS", || (site.job_ids() == ["a/b é", "unheard"]).then_some(()));
    site.unsubscribe("a%2Fb%20%C3%A9");
    assert_eq!(site.job_ids(), ["unheard"]);
}

#[test]
fn a_changed_job_keeps_its_backlog_unless_its_type_changes() {
    let site = Site::start(&[topic("faults", json!({})), topic("other", json!({}))], "");
    site.control("consumers/a/503");
    site.subscribe("a", "faults", json!({}));
    site.publish("faults", json!(["keep", "other"]));
    site.await_count("/calls/a", 1);
    let moved = json!({"info_type_id": "faults", "job_definition": {"filter": "keep"}, "job_owner": "tests",
                       "job_result_uri": format!("{}/consumers/moved", site.url)});
    site.stand_in(Method::PUT, "/data-consumer/v1/info-jobs/a").json(&moved).send().unwrap();
    site.expect("moved", &[r#"["keep"]"#]);

    site.subscribe("a", "other", json!({}));
    site.control("consumers/a/200");
    site.publish("other", json!(["new"]));
    site.expect("a", &[r#"["new"]"#]);
    site.await_figures("a", &[("ReceivedObjects", 1), ("SentObjects", 1)]);
}

#[test]
fn a_bad_job_is_refused_with_its_cause() {
    let site = Site::start(&[topic("faults", json!({}))], "allowed_hosts = ['127.0.0.1:1']");
    let data = |data: Value| job(json!({ "info_job_data": data }));
    let path = |path: &str| data(json!({"filter": path, "filterType": "json-path"}));
    let cases = [
        (job(json!({"info_type_identity": "unknown"})), 404, "no information type"),
        (job(json!({"info_job_identity": "a\0b"})), 400, "info_job_identity"),
        (job(json!({"target_uri": "ftp://127.0.0.1:1/"})), 400, "target_uri must be"),
        (job(json!({"target_uri": null})), 400, "target_uri must be"),
        (job(json!({"target_uri": "http://127.0.0.1:2/"})), 400, "127.0.0.1:2, which is not among the allowed hosts"),
        (job(json!({"owner": "x".repeat(70_000)})), 413, "limit"),
        (json!({}), 400, "info_job_identity"),
        (data(json!({"filter": "("})), 400, "unclosed group"),
        (data(json!({"filter": "x", "filterType": "jslt"})), 400, "jslt"),
        (data(json!({"filtre": "x"})), 400, "filtre"),
        (data(json!({"maxConcurrency": 0})), 400, "maxConcurrency"),
        (data(json!({"bufferTimeout": {"maxSize": 1}})), 400, "maxTimeMilliseconds"),
        (data(json!({"bufferTimeout": {"maxSize": 1, "maxTimeMilliseconds": u64::MAX}})), 400, "at most 160000"),
        (path("$.["), 400, "no JSON path"),
        (path("$[?(@.a =~ /x/)]"), 400, "only Jayway has"),
        (path("$..[?(@.a)]"), 400, "right after .."),
        (path("$.a[?(@.b == $.c)]"), 400, "inside a test"),
        (path("$['a','b']"), 400, "several names"),
        (path(&format!("$[?{}", "(".repeat(3_000))), 400, "deep"),
    ];
    for (job, code, cause) in cases {
        let answer = Answer::of(site.call(Method::POST, "/info_job").json(&job));
        assert_eq!((answer.code, answer.header("content-type")), (code, "application/problem+json"), "{cause}");
        assert_has(&answer.body, cause);
    }
    assert!(site.job_ids().is_empty());
    assert_eq!(Answer::of(site.call(Method::DELETE, "/info_job/unknown%00")).code, 200);
}

#[test]
fn only_ics_and_holders_of_the_token_may_call() {
    let settings = "token = 'a token of some length'\nics_networks = ['127.0.1.0/24']";
    let site = Site::start(&[topic("faults", json!({}))], settings);
    let call = |from: [u8; 4], token: &str, method: Method, path: &str| {
        let client = reqwest::blocking::Client::builder().no_proxy().local_address(std::net::IpAddr::from(from));
        let request =
            client.build().unwrap().request(method, format!("{}/generic_dataproducer{path}", site.producer_url));
        Answer::of(request.bearer_auth(token).json(&job(json!({})))).code
    };
    let routes = [("POST", "/info_job"), ("GET", "/info_job"), ("DELETE", "/info_job/x"), ("GET", "/statistics")];
    for (method, path) in routes {
        let callers = [([127, 0, 0, 2], "a guess"), ([127, 0, 0, 2], "a token of some length"), ([127, 0, 1, 9], "")];
        assert_eq!(callers.map(|(from, token)| call(from, token, method.parse().unwrap(), path)), [403, 200, 200]);
    }
    let stranger =
        reqwest::blocking::Client::builder().no_proxy().local_address(Some([127, 0, 0, 2].into())).build().unwrap();
    let get = |path: &str| Answer::of(stranger.get(format!("{}{path}", site.producer_url))).code;
    assert_eq!(["/generic_dataproducer/health_check", "/actuator/health", "/statistics"].map(get), [200, 200, 403]);
    assert_has(
        &Answer::of(stranger.get(format!("{}/statistics", site.producer_url)).bearer_auth("a token of some length"))
            .body,
        "jobStatistics",
    );
    // A page in a browser on the machine of ICS could send this.
    let as_text = site.call(Method::POST, "/info_job").header("Content-Type", "text/plain");
    assert_eq!(Answer::of(as_text.body(job(json!({})).to_string())).code, 415);
}
