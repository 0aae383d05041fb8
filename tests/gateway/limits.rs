use std::io::Cursor;

use reqwest::blocking::Body;

use crate::support::*;

#[test]
fn each_limit_holds_just_above_and_lets_through_just_below() {
    let gateway = Gateway::with_settings(
        "max_request_size = '1 MiB'\nmax_record_size = 50000\nmax_inflated_size = '2 MiB'\nmax_archive_members = 3",
    );
    let of_size = |size: usize| {
        let message = inline_load("S{GUID}", "r.xml", RECORDS.as_bytes(), &[]);
        message
            .replace("Data</name><value>PD94", &format!("Data</name><value>{}PD94", " ".repeat(size - message.len())))
    };
    gateway.send(of_size(1 << 20)).accepted();
    gateway.send(of_size((1 << 20) + 1)).fault(413, "1.0 MiB (setting max_request_size)");
    Answer::of(gateway.soap("").body(Body::new(Cursor::new(of_size(3 << 20))))).fault(413, "max_request_size");

    let record = |size: usize| data(&transaction("", "note", &"<a>xxx</a>".repeat(size / 10)).repeat(3));
    gateway.run(record(49_980)).expect("SUCCESS");
    gateway.send(record(50_000)).fault(413, "max_record_size");
    gateway.load_archive(&gzip(&record(50_000))).expect("FAILED").says(202, "max_record_size");
    gateway.send(small_load("C", &[("Comment", &"x".repeat(50_000))])).fault(413, "max_record_size");

    let nested = |depth: usize| {
        data(&transaction(
            "",
            "genericEntity",
            &format!("<entityId>D</entityId>{}{depth}{}", "<a>".repeat(depth - 3), "</a>".repeat(depth - 3)),
        ))
    };
    gateway.run(nested(255)).expect("SUCCESS");
    gateway.run(nested(256)).expect("SUCCESS");
    gateway.send(nested(257)).fault(413, "256 deep (setting max_xml_depth)");

    let inflating = |size: usize| data(&(entity("E") + &" ".repeat(size / 100 - entity("E").len())).repeat(100));
    gateway.load_archive(&gzip(&inflating((2 << 20) - 200))).expect("SUCCESS");
    gateway.load_archive(&gzip(&inflating((2 << 20) + 200))).expect("FAILED").says(202, "max_inflated_size");
    gateway.load_archive(&zip(&[("a.xml", &inflating(3 << 20))])).expect("FAILED").says(202, "max_inflated_size");

    let members = ["a", "b", "c", "d"].map(|name| (name, RECORDS));
    gateway.load_archive(&zip(&members[..3])).expect("SUCCESS");
    gateway.load_archive(&zip(&members)).expect("FAILED").says(202, "3 members (setting max_archive_members)");
}

#[test]
fn a_message_has_a_thousand_parameters_at_most() {
    let gateway = Gateway::start();
    gateway.send(small_load("A", &[("X", ""); 996])).accepted();
    gateway.send(small_load("B", &[("X", ""); 997])).fault(413, "1000 task parameters (setting max_parameters)");
}

#[test]
fn a_full_intake_answers_503_and_recovers() {
    for setting in ["max_pending_requests = 1", "max_pending_size = 100"] {
        let gateway = Gateway::with_settings(setting);
        gateway.run(small_load("FIRST", &[])).expect("SUCCESS");
        let lock = gateway.home.hold("LOCK task_inputs IN SHARE MODE");
        std::thread::scope(|scope| {
            let waiting = scope.spawn(|| gateway.send(small_load("WAITING", &[])));
            gateway.home.await_sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'", "1");
            let answer = gateway.send(small_load("TURNED_AWAY", &[])).fault(503, "max_pending_requests");
            assert_eq!(answer.header("retry-after"), "2");
            drop(lock);
            waiting.join().unwrap().accepted();
        });
        gateway.send(small_load("TURNED_AWAY", &[])).accepted();
    }
}
