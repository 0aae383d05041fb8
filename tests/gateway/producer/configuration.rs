use serde_json::json;

use super::site::*;
use crate::support::*;

const APPLICATION: &str = include_str!("../../../examples/producer/application.yaml");
const EXAMPLE_TYPES: &str = include_str!("../../../examples/producer/application_configuration.json");

fn check(application: impl AsRef<[u8]>, types: &str) -> (bool, String) {
    Home::new().with("config/application.yaml", application).with(TYPES, types).run(&["check"])
}

#[test]
fn the_adapters_files_are_taken_as_they_are() {
    let application = "\u{feff}spring:\r\n  profiles: {active: prod}\r\nlogging.level:\r\n  ROOT: OFF\r\n\
        server:\r\n  port : 8435\r\n  httpPort: '8084'\r\napp:\r\n  ecs-base-url: https://localhost:8434/\r\n  \
        dmaap-base-url: http://localhost:2222\r\n  dmaap-adapter-base-url: https://localhost:8435\r\n  \
        configuration-filepath: /opt/app/adapter/data/application_configuration.json\r\n  \
        webclient:\r\n    http.proxy-host:\r\n    http.proxy-port: 0\r\n";
    let types =
        r#"{"types": [{"id": "a", "dmaapTopicUrl": "a"}, {"id": "b", "kafkaInputTopic": "b", "dataType": "PmData"}]}"#;
    for (is_good, output) in [check(application, types), check(APPLICATION, EXAMPLE_TYPES)] {
        assert!(is_good, "{output}");
    }
}

#[test]
fn check_names_the_place_and_the_cause() {
    let application = |from: &str, to: &str| (APPLICATION.replace(from, to), EXAMPLE_TYPES.to_owned());
    let types = |from: &str, to: &str| (APPLICATION.to_owned(), EXAMPLE_TYPES.replace(from, to));
    let cases = [
        (application("  ics-base-url: http://", "\tics-base-url: http://u:hush@"), "line 4"),
        (application("ics-base-url", "ics-url"), "app.ics-base-url is missing"),
        (application("dmaap-base-url: http://", "dmaap-base-url: u:hush@"), "app.dmaap-base-url must be an http"),
        (application("dmaap-base-url", "other"), "line 3: dmaapTopicUrl needs app.dmaap-base-url"),
        (application("port: 8084", "port: 80840"), "server.http-port must be a port number"),
        (application("app:", "logging.level.ROOT: LOUD\napp:"), "a level is one of"),
        (application("app:", "app.zip-output: true\napp:"), "app.zip-output is not offered"),
        (application("app:", "app.auth-token-file: none\napp:"), "app.auth-token-file: "),
        (types("\"useHttpProxy", "\"dataType\": \"PmData\", \"useHttpProxy"), "dataType pmData is not offered"),
        (types("\"useHttpProxy", "\"inputJobType\": \"a\", \"useHttpProxy"), "inputJobType is not offered"),
        // The adapter's own manual has this slip.
        (types("\"/events", "events"), "at line 3"),
        (types("useHttpProxy", "useProxy"), "unknown field `useProxy`"),
        (types("TaskStatus", "Faults"), "line 4: an earlier type has the id Faults"),
        (types(r#", "allowedHosts": ["127.0.0.1"]"#, ""), "line 4: the source tasks needs allowedHosts"),
    ];
    for ((application, types), cause) in cases {
        let (is_good, output) = check(application, &types);
        assert!(!is_good && !output.contains("hush"), "{output}");
        assert_has(&output, cause);
    }
}

#[test]
fn types_are_reloaded_and_a_broken_file_leaves_the_last_good_ones() {
    let site = Site::start(&[topic("faults", json!({}))], "");
    site.subscribe("a", "faults", json!({}));
    site.set_types("{\"types\": [\n{\"id\": }]}");
    site.await_log("at line 2");
    site.publish("faults", json!(["1"]));
    site.expect("a", &[r#"["1"]"#]);

    site.await_count("/router/faults/open", 1);
    site.set_types(
        json!({"types": [topic("faults", json!({"delivery": "message"})), topic("new", json!({}))]}).to_string(),
    );
    site.await_count("/router/new/polls", 1);
    // The poll that was in flight at the reload gets the first of these.
    site.publish("faults", json!(["2"]));
    site.publish("faults", json!(["3"]));
    site.await_figures("a", &[("SentObjects", 3)]);
    assert_eq!(site.count("/router/faults/most_open"), 1);
    site.publish("faults", json!(["4"]));
    eventually("a single message", || site.bodies("a").last().filter(|body| *body == "4").map(drop));

    site.set_types(json!({"types": [topic("new", json!({}))]}).to_string());
    eventually("the job to go", || site.job_ids().is_empty().then_some(()));
    assert!(site.seen("/ics/types/faults").is_object() && site.seen("/ics/jobs/a").is_object());
}
