use std::io::Write;
use std::process::Stdio;

use reqwest::Method;
use serde_json::{Value, json};

use super::site::*;
use crate::support::*;

fn site() -> Site {
    let site = Site::start(
        &[json!({"id": "tsr", "source": "tasks", "delivery": "message", "allowedHosts": ["127.0.0.1"]})],
        "",
    );
    site.subscribe("a", "tsr", json!({}));
    site
}

fn await_ids(site: &Site, count: usize) -> Vec<Value> {
    let bodies = eventually("the TSRs", || Some(site.bodies("a")).filter(|bodies| bodies.len() >= count));
    bodies.iter().map(|body| serde_json::from_str::<Value>(body).unwrap()["correlationId"].clone()).collect()
}

#[test]
fn a_consumer_gets_the_tsr_of_each_task_once_across_a_restart() {
    let mut site = site();
    site.subscribe("failures", "tsr", json!({"filter": "\"status\":\"FAILED\""}));
    site.nodes[0].run(small_load("GOOD", &[])).expect("SUCCESS");
    site.nodes[0].run(inline_load("BAD", "a.zip", b"no archive", &[])).expect("FAILED");
    let polled = site.nodes[0].request(ADMIN, Method::GET, "/eagle/v2/tasks/BAD").header("Accept", "application/json");
    site.expect("failures", &[Answer::of(polled).body]);
    assert_eq!(site.seen("/received/failures/0/type"), "application/json");

    site.nodes.clear();
    site.start_node();
    site.nodes[0].retry("BAD");
    assert_eq!(await_ids(&site, 3), ["GOOD", "BAD", "BAD"]);

    let elsewhere = json!({"info_job_identity": "x", "info_type_identity": "tsr", "target_uri": "http://127.0.0.2:1/"});
    assert_eq!(Answer::of(site.call(Method::POST, "/info_job").json(&elsewhere)).code, 400);
}

#[test]
fn a_task_whose_end_commits_late_is_not_passed_over() {
    let site = site();
    site.nodes[0].run(small_load("SLOW", &[]));
    await_ids(&site, 1);
    let mut psql = site.home.psql().stdin(Stdio::piped()).spawn().unwrap();
    let mut session = psql.stdin.take().unwrap();
    let end = "UPDATE tasks SET finished_at = clock_timestamp() WHERE correlation_id = 'SLOW'";
    writeln!(session, "BEGIN; {end}; SET application_name = 'ending';").unwrap();
    site.home.await_sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'ending'", "1");
    site.nodes[0].run(small_load("QUICK", &[]));
    // The source must have had a chance to run ahead.
    let now = site.home.sql("SELECT now()");
    let has_looked =
        format!("SELECT bool_or(query_start > '{now}') FROM pg_stat_activity WHERE query ~ 'virtual[t]ransaction'");
    site.home.await_sql(&has_looked, "t");
    writeln!(session, "COMMIT;").unwrap();
    drop(session);
    assert!(psql.wait().unwrap().success());
    assert_eq!(await_ids(&site, 3), ["SLOW", "SLOW", "QUICK"]);
}
