//! Alerts about schedules and workflows.

use chrono::{TimeDelta, Utc};

use super::*;

const TWO_FILES: &str = "[steps.prices]\nexpect = 'prices_{businessDate}*'\nuntil = '1s'\n\
                         [steps.trades]\nexpect = 'trades_{businessDate}*'\nuntil = '1s'\n";
const NEEDY: &str =
    "[steps.extract]\nneeds_data = true\nparameters = { ActionType = 'EXTRACT', FeedType = 'ENTITYEXTRACT' }";

#[test]
fn each_late_file_of_a_workflow_gives_one_alert_and_so_does_a_step_without_data() {
    let chat = Partner::chat_hook();
    let home = Home::new().with("eaglegate.toml", chat_settings(&chat, "on = 'expectation, failed, no_data'"));
    let gateway = home.with("workflows/night.toml", TWO_FILES).with("workflows/needy.toml", NEEDY).start();
    gateway.run(rtr("NEEDY", &[("WorkflowName", "needy")])).expect("FAILED");
    assert_has(text(&chat.await_received(1)[0]), "The step extract had no data, and needs some.");

    gateway.send(rtr("NIGHT", &[("WorkflowName", "night"), ("BusinessDate", "2026-03-02")])).accepted();
    gateway.await_task("NIGHT").expect("FAILED");
    gateway.home.await_alerts();
    assert_eq!(states(&chat.received())[1..], ["expectation raised", "expectation raised"]);
    let told = chat.received().iter().map(text).collect::<String>();
    assert_has(&told, "The expected load `prices_20260302*` has not come in time for `NIGHT`");

    for name in ["prices_20260302.xml", "trades_20260302.xml"] {
        gateway.run(inline_load("L_{GUID}", name, RECORDS.as_bytes(), &[])).expect("SUCCESS");
    }
    gateway.retry("NIGHT").expect("SUCCESS");
    assert_eq!(states(&chat.await_received(5))[3..], ["expectation recovered", "expectation recovered"]);
}

#[test]
fn missed_ticks_an_empty_delivery_and_an_empty_load_are_told_of() {
    let (chat, home) = (Partner::chat_hook(), Home::new());
    let daily = format!("cron = '{} * * *'\n", (Utc::now() - TimeDelta::hours(12)).format("%M %H"));
    home.profile("desk", &[json!({"sink": "desk", "type": "FILE", "cfg": {"location": "desk"}})]);
    let home = home
        .with("eaglegate.toml", chat_settings(&chat, "on = 'expectation, no_data, missed_ticks'"))
        .with("schedules/out.toml", format!("{daily}send = 'out.xml'"))
        .with("schedules/out.xml", extract("OUT", "ENTITYEXTRACT", &[named("desk")]))
        .with("schedules/in.toml", format!("{daily}expect = 'empty.xml'\nwithin = '1h'"));
    let gateway = home.start();
    gateway.run(inline_load("EMPTY", "empty.xml", data("").as_bytes(), &[])).expect("NO_DATA");
    home.await_sql("SELECT count(*) FROM schedule_marks", "2");
    // As if no node had run for three days. A reload makes the schedules look at their marks again.
    home.sql("UPDATE schedule_marks SET done_until = now() - CASE name WHEN 'out' THEN interval '3 days' ELSE interval '1 day' END");
    home.must(&["reload"]);

    let mut alerts = chat.await_received(3);
    alerts.sort_by_key(|alert| alert["alert"]["kind"].to_string());
    assert_eq!(states(&alerts), ["expectation raised", "missed_ticks raised", "no_data raised"]);
    assert_has(text(&alerts[0]), "EMPTY ended as no_data");
    assert_has(text(&alerts[1]), "The schedule `out` has missed ticks\nWhy: `2 ticks, from");
    assert_has(text(&alerts[2]), "The schedule `out` had no data, so nothing was delivered");
}
