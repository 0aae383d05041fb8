use nix::sys::signal::Signal;

use super::*;

const DATED: &str = "effectiveDate=2026-03-02 sourceName=V";

#[test]
fn a_correction_replaces_what_it_corrects_in_each_built_in_feed() {
    let gateway = with_book();
    // Each has a key, and one that differs from it in a single field.
    let feeds = [
        ("issuerOrganization", "issuers", "issuerId=?".to_owned()),
        ("codeValue", "codes", "codeCategoryName=? codeValue=X".into()),
        ("genericCA", "corporate-actions", "clientSpecificCAId=? cusip=A".into()),
        ("issueFxRate", "fx-rates", format!("fromCurrency=EUR toCurrency=? {DATED}")),
        ("forwardPoints", "forward-points", format!("fromCurrency=EUR toCurrency=USD tenor=? {DATED}")),
        ("entityToList", "entity-lists", "entityId=?".into()),
        ("entityToEntity", "entity-composites", "entityId=?".into()),
        ("warehouseNAV", "navs", format!("entityId=F classLevel=? {DATED}")),
        ("tradedCashActivity", "accounting", "transactionId=? entityId=F".into()),
    ];
    for (name, resource, key) in feeds {
        let record = |part: &str, note: &str| object(name, &format!("{} note={note}", key.replace('?', part)));
        assert!(gateway.load(&(record("F", "wrong") + &record("G", "other"))).all("reason").is_empty(), "{name}");
        assert_eq!(gateway.changes(&gateway.load(&record("F", "right"))), "changed=1", "{name}");
        gateway.load(&(object(name, "note=keyless1") + &object(name, "note=keyless2")));
        assert_eq!(gateway.values(resource, "note"), "keyless1 keyless2 other right", "{name}");
    }

    let members = |ids: &[&str]| {
        let details: String = ids
            .iter()
            .map(|id| format!("<entityDetail><entityDetailId>{id}</entityDetailId></entityDetail>"))
            .collect();
        gateway.load(&transaction("", "entityToList", &format!("<entityId>F</entityId>{details}")));
        gateway.values("entity-lists", "entityDetailId")
    };
    assert_eq!([members(&["F", "G"]), members(&["G"])], ["F G", "G"]);
}

#[test]
fn a_changed_key_applies_to_the_stored_records() {
    let gateway = Gateway::start();
    let home = gateway.home.clone();
    let level = |pairs: &str| object("level", pairs);
    let first = level("id=1 day=1 value=a") + &level("id=1 day=2 value=b") + &level("id=2 day=1 value=c");
    gateway.load(&first).says(206, "level has no feed definition");
    assert!(gateway.end_with(Signal::SIGTERM));
    let start_with_key =
        |key: &str| home.clone().with("feeds/level.toml", format!("key = {key}\nresource = 'levels'")).start();

    let gateway = start_with_key("['id', 'day']");
    assert_eq!(gateway.changes(&gateway.load(&first)), "unchanged=3");
    assert_eq!(gateway.changes(&gateway.load(&level("id=1 day=2 value=d"))), "changed=1");
    assert!(gateway.end_with(Signal::SIGTERM));

    let gateway = start_with_key("['id']");
    assert_eq!(gateway.changes(&gateway.load(&level("id=2 value=e"))), "changed=1");
    assert_eq!(gateway.values("levels", "value"), "d e", "of records that come to share a key, the newer wins");
}

#[test]
fn a_node_with_stale_definitions_loads_nothing() {
    let home = Home::new().with("feeds/level.toml", "key = ['id', 'day']\nresource = 'levels'");
    let stale = home.start();
    stale.load(&object("level", "id=1 day=1 value=a"));
    let home = home.with("feeds/level.toml", "key = ['id']\nresource = 'levels'");
    assert!(home.start().end_with(Signal::SIGTERM));

    let id = stale.send(data(&object("level", "id=1 day=2 value=b"))).accepted().text("correlationId");
    stale.await_log("another node has other feed definitions");
    assert_eq!(stale.values("levels", "value"), "a");
    let current = home.start();
    assert_eq!(current.changes(&current.await_task(&id).expect("SUCCESS")), "changed=1");
    assert_eq!(current.values("levels", "value"), "b");
}
