use serde_json::json;

use super::site::*;

#[test]
fn each_job_gets_each_poll_as_it_came() {
    let site = Site::start(&[topic("faults", json!({}))], "");
    site.publish("faults", json!(["nobody", "listens"]));
    site.await_figures("faults", &[("DiscardedObjects", 2)]);
    site.subscribe("a", "faults", json!({}));
    site.subscribe("b", "faults", json!({}));
    let replies = [r#"[ "{\"alarm\": \"é\\n\"}", {"price": 100.10} ]"#, "[12345678901234567890123]"];
    replies.iter().for_each(|reply| site.publish_raw("faults", reply));
    let bytes = replies.concat().len() as u64;
    for job in ["a", "b"] {
        site.expect(job, &replies);
        let objects = [("ReceivedObjects", 3), ("SentObjects", 3), ("PendingObjects", 0), ("DroppedObjects", 0)];
        site.await_figures(job, &[&objects[..], &[("ReceivedBytes", bytes), ("SentBytes", bytes)]].concat());
    }
    assert_eq!(site.seen("/received/a/0/type"), "application/json");
    assert_eq!(site.seen("/received/a/0/proxied"), false);
    site.home.await_sql("SELECT count(*) FROM producer_batches", "0");
}

#[test]
fn a_type_can_send_single_messages_and_use_the_proxy() {
    let text = topic("text", json!({"delivery": "message", "useHttpProxy": true}));
    let site = Site::start(&[text, topic("json", json!({"delivery": "message", "isJson": true}))], "");
    for name in ["text", "json"] {
        site.subscribe(&format!("{name}_job"), name, json!({}));
        site.publish(name, json!(["{\"a\":\"é\"}", {"b": 2}]));
        site.expect(&format!("{name}_job"), &[r#"{"a":"é"}"#, r#"{"b":2}"#]);
    }
    let how = |job: &str| ["type", "proxied"].map(|key| site.seen(&format!("/received/{job}/0/{key}")));
    assert_eq!(how("text_job"), [json!("text/plain; charset=utf-8"), json!(true)]);
    assert_eq!(how("json_job"), [json!("application/json"), json!(false)]);
}

#[test]
fn filters_see_the_message_and_not_its_quoting() {
    let site = Site::start(&[topic("faults", json!({}))], "");
    let path = |path: &str| json!({"filter": path, "filterType": "json-path"});
    site.subscribe("regexp", "faults", json!({"filter": "\"level\":\"(?i)major\""}));
    site.subscribe("one", "faults", path("$.event"));
    site.subscribe("many", "faults", path("$.event[?(@.level == 'minor')].id"));
    site.publish("faults", json!(["not JSON", "{}"]));
    site.publish("faults", json!([r#"{"event":{"level":"MAJOR"}}"#, {"event": {"level": "minor", "id": 7}}]));
    site.expect("regexp", &[r#"["{\"event\":{\"level\":\"MAJOR\"}}"]"#]);
    site.expect("one", &[r#"["{\"level\":\"MAJOR\"}",{"level":"minor","id":7}]"#]);
    site.expect("many", &["[[7]]"]);
    site.await_figures("regexp", &[("ReceivedObjects", 4), ("SentObjects", 1), ("FilteredObjects", 3)]);
}

#[test]
fn a_buffer_is_sent_when_it_is_full_or_its_time_is_up() {
    let site = Site::start(&[topic("faults", json!({"delivery": "message", "isJson": true}))], "");
    site.subscribe("size", "faults", json!({"bufferTimeout": {"maxSize": 2, "maxTimeMilliseconds": 160_000}}));
    site.subscribe("time", "faults", json!({"bufferTimeout": {"maxSize": 100, "maxTimeMiliseconds": 50}}));
    site.publish("faults", json!(["{\"a\":1}", "not JSON", "3"]));
    site.expect("time", &[r#"[{"a":1},"not JSON",3]"#]);
    site.await_figures("size", &[("SentObjects", 2), ("PendingObjects", 1)]);
    site.publish("faults", json!(["4"]));
    site.expect("size", &[r#"[{"a":1},"not JSON"]"#, "[3,4]"]);
}

#[test]
fn a_job_has_as_many_posts_in_flight_as_it_allows() {
    let site = Site::start(&[topic("faults", json!({"delivery": "message"}))], "");
    for (job, definition) in [("three", json!({"maxConcurrency": 3})), ("one", json!({}))] {
        site.control(&format!("consumers/{job}/hang"));
        site.subscribe(job, "faults", definition);
    }
    site.subscribe("witness", "faults", json!({}));
    let messages = ["1", "2", "3", "4", "5"];
    site.publish("faults", json!(messages));
    site.await_count("/calls/three", 3);
    site.await_figures("witness", &[("SentObjects", 5)]);
    assert_eq!([site.count("/calls/three"), site.count("/calls/one")], [3, 1]);
    site.control("consumers/three/200");
    site.control("consumers/one/200");
    site.expect("one", &messages);
    site.await_figures("three", &[("SentObjects", 5), ("DroppedObjects", 0)]);
}

#[test]
fn tls_is_served_and_checked_and_our_certificate_is_shown() {
    let mut site = Site::prepare(&[topic("faults", json!({}))], "", true);
    site.publish_raw("faults", "");
    site.nodes.push(site.home.start());
    site.await_log("invalid peer certificate");
    site.nodes.clear();
    let settings = std::fs::read_to_string(site.home.path("eaglegate.toml")).unwrap() + "ca_file = 'ca.pem'";
    let authority = std::fs::read(site.home.path("cert.pem")).unwrap();
    site.home.clone().with("eaglegate.toml", settings).with("dynamic/dataservices/certificates/ca.pem", authority);
    site.start_node();
    site.subscribe("a", "faults", json!({}));
    site.publish("faults", json!(["secret"]));
    site.expect("a", &[r#"["secret"]"#]);
    assert_eq!(site.seen("/received/a/0/certificate/subject"), json!([[["commonName", "partner"]]]));
}

#[test]
fn by_default_each_message_is_one_post_with_the_current_token() {
    let mut site = Site::prepare(&[json!({"id": "faults", "dmaapTopicUrl": "/events/faults/group/1"})], "", false);
    let application = std::fs::read_to_string(site.home.path("config/application.yaml")).unwrap();
    site.home
        .clone()
        .with("config/application.yaml", application + "  auth-token-file: token")
        .with("config/token", "one\n");
    site.publish_raw("faults", "");
    site.start_node();
    site.subscribe("plain", "faults", json!({}));
    site.subscribe("no_time", "faults", json!({"bufferTimeout": {"maxSize": 9, "maxTimeMilliseconds": 0}}));
    site.publish("faults", json!(["a", "b"]));
    ["plain", "no_time"].iter().for_each(|job| site.expect(job, &["a", "b"]));

    site.home.clone().with("config/token", "two");
    site.publish("faults", json!(["c"]));
    site.expect("plain", &["a", "b", "c"]);
    assert_eq!([0, 2].map(|post| site.seen(&format!("/received/plain/{post}/sign_in"))), ["Bearer one", "Bearer two"]);
    assert_eq!(site.seen("/router/faults/sign_in"), format!("Basic {}", crate::support::base64(b"reader:hush")));
}

#[test]
fn a_json_path_means_what_it_means_to_jayway() {
    let site = Site::start(&[topic("faults", json!({"delivery": "message"}))], "");
    let message = r#"{"event":{"x":"y]","n":7,"s":"7"},"list":[{"a":1},{"a":2}]}"#;
    let cases = [
        ("$[?(@.event.x=='y]')]", format!("[{message}]")),
        ("$.event[?(@.n == '7' && 7 == @.s)].x", r#"["y]"]"#.into()),
        ("$.list[?(@.a != '1')]", r#"[{"a":2}]"#.into()),
        ("$.list[*][?(@.a < 2)].a", "[1]".into()),
        ("$[?@.n == 7].s", r#"["7"]"#.into()),
    ];
    for (job, (path, _)) in cases.iter().enumerate() {
        site.subscribe(&format!("job{job}"), "faults", json!({"filter": path, "filterType": "json-path"}));
    }
    site.publish("faults", json!([r#"{"event":{"x":"z"},"list":[{"a":"1"}]}"#, message]));
    cases.iter().enumerate().for_each(|(job, (_, body))| site.expect(&format!("job{job}"), &[body]));
}
