//! A small request must read few pages, however large the tables are and whenever its statements were planned.
//!
//! Postgres's `auto_explain` logs the plan of each statement that the real gateway runs, with the pages that it read.

use std::fs;

use chrono::{SecondsFormat, Utc};
use reqwest::Method;
use serde_json::Value;

use crate::support::*;

/// The number of rows in a large feed.
const LARGE: u32 = 20_000;
/// A scan of a large feed reads more pages than this.
const MAX_PAGES: u64 = 300;

#[test]
fn plans_made_on_empty_tables_stay_good_as_they_grow() {
    let gateway = gateway_that_logs_plans();
    send_small_requests(&gateway, 1);
    fill(&gateway, 1, LARGE);
    assert_few_pages_are_read(&gateway, 2);
}

#[test]
fn plans_made_from_the_statistics_of_small_tables_stay_good_as_they_grow() {
    let gateway = gateway_that_logs_plans();
    // With the statistics of only a few dozen records, a query by entity scans the primary key until the next ANALYZE.
    fill(&gateway, 1, 100);
    gateway.home.sql("ANALYZE");
    send_small_requests(&gateway, 1);
    fill(&gateway, 101, LARGE);
    assert_few_pages_are_read(&gateway, 2);
}

#[test]
fn plans_made_on_large_tables_are_good_with_and_without_statistics() {
    let gateway = gateway_that_logs_plans();
    fill(&gateway, 1, LARGE);
    assert_few_pages_are_read(&gateway, 1);
    gateway.home.sql("ANALYZE");
    assert_few_pages_are_read(&gateway, 2);
}

/// Autovacuum is off, because new statistics would make Postgres plan again.
fn gateway_that_logs_plans() -> Gateway {
    let home = Home::new();
    let first_start = home.start();
    home.configure_postgres("autovacuum", "off");
    home.sql(
        "ALTER ROLE eaglegate SET session_preload_libraries = auto_explain;
         ALTER ROLE eaglegate SET auto_explain.log_min_duration = 0;
         ALTER ROLE eaglegate SET auto_explain.log_analyze = on;
         ALTER ROLE eaglegate SET auto_explain.log_buffers = on;
         ALTER ROLE eaglegate SET auto_explain.log_timing = off;
         ALTER ROLE eaglegate SET auto_explain.log_format = json",
    );
    drop(first_start);
    home.start()
}

fn fill(gateway: &Gateway, first: u32, last: u32) {
    gateway
        .home
        .sql(&include_str!("plans.sql").replace(":first", &first.to_string()).replace(":last", &last.to_string()));
}

#[track_caller]
fn assert_few_pages_are_read(gateway: &Gateway, round: u32) {
    let log = || fs::read_to_string(gateway.home.path("postgres/postgres.log")).unwrap();
    let start = log().len();
    send_small_requests(gateway, round);
    let log = log();
    // The last plan may be only partly written.
    let plans = log[start..].split(" plan:\n").skip(1);
    let plans: Vec<Value> =
        plans.filter_map(|text| serde_json::Deserializer::from_str(text).into_iter().next()?.ok()).collect();
    let text = |plan: &Value| plan["Query Text"].as_str().unwrap().to_owned();
    for table in ["FROM records", "FROM version_blocks", "FROM older_versions", "FROM security_ids", "FROM delta_keys"]
    {
        assert!(plans.iter().any(|plan| text(plan).contains(table)), "no plan was logged for {table}");
    }
    for plan in plans {
        let pages = ["Shared Hit Blocks", "Shared Read Blocks"].map(|name| plan["Plan"][name].as_u64().unwrap());
        let pages: u64 = pages.iter().sum();
        assert!(pages <= MAX_PAGES, "{pages} pages were read by\n{}\n{}", text(&plan), plan["Plan"]);
    }
}

/// Writes and reads a few records in each of the main ways. Each round has an entity and securities of its own.
fn send_small_requests(gateway: &Gateway, round: u32) {
    let now = || Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true);
    let (fund, held, unused, start) = (format!("F{round}"), format!("A{round}"), format!("B{round}"), now());
    let isin = format!("<isin>I{round}</isin>");
    let price = |amount: u32| transaction("", "issuePrice", &format!("{isin}{DAY}<price>{amount}</price>"));
    let delta = [("entityid", &*fund), ("fromdate", &start), ("DeltaBased", "Y"), ("DeltaBasedUID", &fund)];

    gateway.load(&[entity(&fund), security(&held, &format!("{isin}{DAY}")), security(&unused, "")].concat());
    gateway.load(&[price(1), batch_row(&fund, &held, 1), batch_row(&fund, &unused, 1)].concat());
    assert_has(&gateway.extract("POSITIONEXTRACT", &delta), &held);
    let before_the_changes = now();
    gateway.load(&batch_row(&fund, &held, 2));
    gateway.load(&position(&fund, &held, 3));
    gateway.load(&security(&held, &DAY.replace("2026", "2025")));
    gateway.load(&with_action(&security(&unused, ""), "DELETE"));
    assert_has(&gateway.extract("POSITIONEXTRACT", &delta), &held);

    let wrong_load = gateway.load(&price(2)).text("correlationId");
    let undo = Answer::of(gateway.request(ADMIN, Method::POST, &format!("/eagle/v2/tasks/{wrong_load}/undo")));
    gateway.await_task(&undo.text("correlationId")).expect("SUCCESS");

    for query in [
        format!("securities?primaryassetid={held}"),
        format!("securities?fromdate={start}"),
        format!("securities/versions?primaryassetid={held}"),
        format!("positions?entityid={fund}"),
        format!("positions?entityid={fund}&effectivedate=20260302&sourcename=CUST"),
        format!("positions?entityid={fund}&asof={before_the_changes}"),
        format!("positions?batchkey={fund}%5E20260302%5ECUST"),
        "positions?effectivedate=20260302".into(),
        "prices?effectivedate=20260302".into(),
    ] {
        assert_has(&gateway.get(&format!("/eagle/v2/{query}")).body, &format!("{round}\""));
    }
}
