//! Loads of different feeds pass one another, and loads of the same records do not.

use reqwest::Method;

use crate::support::*;

const LOADS: &str = "eagle_ml-2-0_default_cm_execwkfl";

/// Large enough to be stored as a file, and so to run beside the lane.
fn large(id: &str, transactions: &str) -> String {
    inline_load(id, "large.xml", data(&format!("<!--{}-->{transactions}", "x".repeat(70_000))).as_bytes(), &[])
}

fn small(id: &str, transactions: &str) -> String {
    data(&format!("<taskIdentifier><correlationId>{id}</correlationId></taskIdentifier>{transactions}"))
}

fn price(security: &str, price: u32) -> String {
    transaction("", "issuePrice", &format!("{DAY}{}<price>{price}</price>", primary_id(security)))
}

fn steer(gateway: &Gateway, action: &str) {
    let request = gateway.request(ADMIN, Method::POST, &format!("/eagle/v2/streams/{LOADS}/{action}"));
    assert_eq!(Answer::of(request).code, 200);
}

fn await_held_back(gateway: &Gateway, id: &str) {
    eventually(&format!("{id} to be held back"), || {
        let listed = gateway.get(&format!("/eagle/v2/tasks?id={id}")).json();
        (listed["tasks"][0]["detail"] == "Waiting for an earlier load of the same feeds").then_some(())
    });
}

/// Lets a load of securities begin, and keeps it from writing the security A.
fn hold_security(home: &Home) -> Session {
    home.hold("SELECT FROM records WHERE key = 'A^CUSIP' FOR UPDATE")
}

#[test]
fn a_large_load_holds_back_only_the_loads_that_depend_on_it() {
    let home = Home::new();
    let nodes = [home.start(), home.start()];
    nodes[0].load(&security("A", "<v>0</v>"));
    let lock = hold_security(&home);
    nodes[0].send(large("SECURITIES", &(security("A", "<v>1</v>") + &security("B", "")))).accepted();
    nodes[1].send(small("PRICE", &price("B", 5))).accepted();
    nodes[1].send(small("SECURITY", &security("A", "<v>2</v>"))).accepted();

    nodes[1].run(small("ENTITY", &entity("F"))).expect("SUCCESS");
    nodes[0].run(large("USER", &transaction("", "user", "<userId>U</userId>"))).expect("SUCCESS");
    ["PRICE", "SECURITY"].iter().for_each(|id| await_held_back(&nodes[0], id));
    nodes[0].get("/eagle/v2/tasks/SECURITIES").expect("IN_PROGRESS");

    drop(lock);
    ["SECURITIES", "PRICE", "SECURITY"].iter().for_each(|id| _ = nodes[0].await_task(id).expect("SUCCESS"));
    assert_has(&home.records("genericSMF"), "<v>2</v>");
}

#[test]
fn a_small_load_that_turns_out_slow_makes_way() {
    let gateway = Gateway::start();
    gateway.load(&security("A", "<v>0</v>"));
    let lock = hold_security(&gateway.home);
    gateway.send(small("SLOW", &security("A", "<v>1</v>"))).accepted();
    gateway.run(small("ENTITY", &entity("F"))).expect("SUCCESS");
    gateway.get("/eagle/v2/tasks/SLOW").expect("IN_PROGRESS");
    drop(lock);
    gateway.await_task("SLOW").expect("SUCCESS");
    assert_eq!(gateway.home.sql("SELECT max(failures) FROM tasks"), "0");
}

#[test]
fn no_load_passes_a_paused_one_of_the_same_records() {
    let gateway = Gateway::start();
    gateway.load(&(security("A", "") + &entity("F")));
    steer(&gateway, "pause");
    gateway.send(large("FIRST", &price("A", 1))).accepted();
    gateway.send(inline_load("SECOND", "p.xml", data(&price("A", 2)).as_bytes(), &[])).accepted();
    gateway.send(small("THIRD", &price("A", 3))).accepted();
    // It is what the prices refer to. The position in turn refers to it.
    gateway.send(small("SECURITY", &security("A", "<v>1</v>"))).accepted();
    gateway.send(small("POSITION", &position("F", "A", 1))).accepted();

    gateway.run(small("USER", &transaction("", "user", "<userId>U</userId>"))).expect("SUCCESS");
    ["THIRD", "SECURITY", "POSITION"].iter().for_each(|id| await_held_back(&gateway, id));
    steer(&gateway, "resume");
    gateway.await_task("POSITION").expect("SUCCESS");
    let versions = gateway.get("/eagle/v2/prices/versions").json();
    let prices = versions["versions"].as_array().unwrap().iter().map(|each| &each["record"]["issuePrice"]["price"]);
    assert_eq!(prices.collect::<Vec<_>>(), ["1", "2", "3"]);
}

#[test]
fn a_cancelled_large_load_stores_nothing_and_lets_the_next_one_run() {
    let gateway = Gateway::start();
    gateway.load(&security("A", "<v>0</v>"));
    let lock = hold_security(&gateway.home);
    gateway.send(large("LARGE", &(security("B", "") + &security("A", "<v>1</v>")))).accepted();
    gateway.send(small("NEXT", &security("A", "<v>2</v>"))).accepted();
    gateway.home.await_sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'", "1");
    Answer::of(gateway.request(ADMIN, Method::POST, "/eagle/v2/tasks/LARGE/cancel")).expect("FAILED");
    drop(lock);
    gateway.await_task("NEXT").expect("SUCCESS");
    assert_eq!(gateway.home.keys("genericSMF"), "A^CUSIP");

    gateway.retry("LARGE").expect("SUCCESS").says(215, "1 failed records");
    assert_eq!(gateway.home.keys("genericSMF"), "A^CUSIP B^CUSIP");
    assert_has(&gateway.home.records("genericSMF"), "<v>2</v>");
}
