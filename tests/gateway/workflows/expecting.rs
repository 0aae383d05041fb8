use nix::sys::signal::Signal;

use super::*;

const DAY: (&str, &str) = ("BusinessDate", "2026-03-02");

fn night(until: &str) -> String {
    format!(
        "[steps.prices]\nexpect = 'prices_{{businessDate}}*'\nuntil = '{until}'\n\
         [steps.funds]\nexpect = 'funds_{{businessDate:%d-%m-%Y}}.xml'\nuntil = '{until}'\n\
         [steps.report]\nafter = ['prices', 'funds']\n{EXTRACT}"
    )
}

#[test]
fn a_run_waits_through_a_restart_for_loads_that_came_before_it_and_after_it() {
    let home = home_with(&[("night", &night("1h"))]);
    let gateway = home.start();
    load_file(&gateway, "in/FUNDS_02-03-2026.xml", &entity("F1")).expect("SUCCESS");
    gateway.send(start("RUN", "night", &[DAY])).accepted().says(603, "2026-03-02");
    let waiting = "RUN IN_PROGRESS, RUN.prices IN_PROGRESS, RUN.funds SUCCESS, RUN.report IN_PROGRESS";
    await_items(&gateway, "RUN", waiting);
    assert_has(&home.must(&["tasks"]), "Waiting for a load named prices_20260302*");
    assert!(gateway.end_with(Signal::SIGTERM));

    let nodes = [home.start(), home.start()];
    let id = load_file(&nodes[1], "prices_20260302.xml", &entity("F2")).text("correlationId");
    nodes[0].await_task("RUN").expect("SUCCESS").says(211, &format!("{id} loaded prices_20260302*"));
}

#[test]
fn an_empty_failed_undone_or_other_load_is_not_the_expected_one() {
    let gateway = home_with(&[("night", &night("2s"))]).start();
    let undone = load_file(&gateway, "funds_02-03-2026.xml", &entity("F1")).text("correlationId");
    gateway.home.must(&["undo", &undone, "--wait"]);
    load_file(&gateway, "prices_20260302_a.xml", "").expect("NO_DATA");
    load_file(&gateway, "prices_20260302_b.xml", &position("F9", "S9", 1)).expect("FAILED");
    load_file(&gateway, "prices_20260227.xml", &entity("F2")).expect("SUCCESS");
    gateway.send(start("RUN", "night", &[DAY])).accepted();
    let status = gateway.await_task("RUN").says(211, "and has been undone").says(211, "ended as failed");
    assert_eq!(items(&status), "RUN FAILED, RUN.prices FAILED, RUN.funds FAILED, RUN.report FAILED");

    for name in ["prices_20260302_c.xml", "funds_02-03-2026.xml"] {
        load_file(&gateway, name, &entity("F1")).expect("SUCCESS");
    }
    assert_eq!(gateway.retry("RUN").all("status"), ["SUCCESS"; 4]);
}

#[test]
fn a_cancelled_run_ends_its_steps_and_can_be_retried() {
    let gateway = home_with(&[("night", &night("1h"))]).start();
    gateway.send(start("RUN", "night", &[DAY])).accepted();
    gateway.home.await_sql("SELECT count(*) FROM tasks WHERE state = 'waiting'", "3");
    gateway.home.must(&["cancel", "RUN"]);
    assert_eq!(gateway.await_task("RUN").says(200, "cancelled").all("status"), ["FAILED"; 4]);
    assert_eq!(gateway.home.sql("SELECT count(*) FROM open_tasks"), "0");

    load_file(&gateway, "prices_20260302.xml", &entity("F1"));
    gateway.home.must(&["retry", "RUN"]);
    await_items(&gateway, "RUN", "RUN IN_PROGRESS, RUN.prices SUCCESS, RUN.funds IN_PROGRESS, RUN.report IN_PROGRESS");
    load_file(&gateway, "funds_02-03-2026.xml", &entity("F1"));
    gateway.await_task("RUN").expect("SUCCESS");
}

#[test]
fn waiting_runs_hold_no_worker_and_each_is_woken_only_by_its_own_load() {
    let wait = "parameters = { desk = 'a' }\n[steps.wait]\nexpect = 'desk_{desk}.xml'\nuntil = '1h'\nwithin = '2h'";
    let gateway = home_with(&[("wait", wait)]).start();
    for desk in (0..99).map(|number| number.to_string()).chain(["*".into()]) {
        let ack = gateway.soap(start(&format!("R{desk}"), "wait", &[("desk", &desk)])).send().unwrap();
        assert_has(&ack.text().unwrap(), "isNegative>false<");
    }
    gateway.home.await_sql("SELECT count(*) FROM tasks WHERE state = 'waiting'", "200");
    load_file(&gateway, "desk_7.xml", &entity("E")).expect("SUCCESS");
    gateway.await_task("R7").expect("SUCCESS");
    let untouched =
        "SELECT count(*) FROM tasks WHERE state = 'waiting' AND stream = 'eaglegate_expect' AND attempt = 1";
    assert_eq!(gateway.home.sql(untouched), "99");
    gateway.send(start("OLD", "wait", &[DAY])).refused(105, "cannot be told from that of another day");
}
