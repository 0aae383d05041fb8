use chrono::{DateTime, Utc};
use eaglegate::entrances::schedules::Clock;
use nix::sys::signal::Signal;

use super::*;

const EVERY_SECOND: &str = "cron = '* * * * * *'\n";

/// Makes it seem that no node has run for this long.
fn restart_after(gateway: Gateway, interval: &str) -> Gateway {
    let home = gateway.home.clone();
    home.await_sql("SELECT count(*) > 0 FROM schedule_marks", "t");
    home.sql(&format!("UPDATE schedule_marks SET done_until = now() - interval '{interval}'"));
    assert!(gateway.end_with(Signal::SIGTERM));
    home.start()
}

/// A daily tick that lies half a day from now, both ways.
fn daily() -> String {
    (Utc::now() + chrono::Duration::hours(12)).format("cron = '%M %H * * *'\n").to_string()
}

#[test]
fn each_tick_is_one_task_however_many_nodes_run() {
    let home = Home::new()
        .with("schedules/feed.toml", format!("{EVERY_SECOND}send = 'feed.xml'"))
        .with("schedules/feed.xml", small_load("ITS_OWN_ID", &[]));
    let nodes = [home.start(), home.start()];
    home.await_sql("SELECT count(*) >= 4 FROM tasks WHERE from_client AND state = 'succeeded'", "t");
    let tasks = nodes[1].tasks(&[]);
    assert!(tasks.iter().all(|task| task["owner"] == "schedule:feed" && task["kind"] == "load"), "{tasks:?}");
    let first = tasks.last().unwrap()["correlationId"].as_str().unwrap();
    assert!(chrono::NaiveDateTime::parse_from_str(first, "feed_%Y%m%dT%H%M%SZ").is_ok(), "{first}");
    home.reply(&format!("{first}_TSR")).expect("SUCCESS");
    assert!(home.names("cmw/reply").iter().all(|name| !name.contains("DUP")));
}

#[test]
fn after_days_without_a_node_a_request_goes_once_and_each_deadline_is_checked() {
    let home = Home::new()
        .with("schedules/out.toml", daily() + "send = 'out.xml'")
        .with("schedules/out.xml", extract("", "PRICEEXTRACT", &[]))
        .with("schedules/in.toml", daily() + "expect = 'prices.zip'\nwithin = '6h'");
    let gateway = home.start();
    home.await_sql("SELECT count(*) FROM schedule_marks", "2");
    assert_eq!(gateway.ids(&[]), "");
    let gateway = restart_after(gateway, "3 days");
    home.await_sql(
        "SELECT string_agg(state, ' ' ORDER BY state) FROM tasks WHERE from_client",
        "failed failed failed no_data",
    );
    assert_has(&gateway.page(ADMIN, "/metrics").body, "eaglegate_schedule_failed{schedule=\"in\"} 1");
}

#[test]
fn a_missed_expectation_fails_and_notifies_and_a_retry_takes_the_late_load() {
    let home = Home::new()
        .with("eaglegate.toml", "[endpoints.desk]\ntype = 'FILE'\ncfg = { location = 'desk' }")
        .with("schedules/late.toml", daily() + "expect = 'Prices_*.xml'\nwithin = '6h'\nnotify = 'desk'");
    let gateway = home.start();
    gateway.run(inline_load("OTHER", "pricesX1.xml", RECORDS.as_bytes(), &[])).expect("SUCCESS");
    gateway.run(inline_load("LATE", "prices_1.xml", RECORDS.as_bytes(), &[])).expect("SUCCESS");
    let gateway = restart_after(gateway, "1 day");
    let name = eventually("the notification", || home.names("desk").pop());
    let notice = Answer::of_file(home.await_file(&format!("desk/{name}"))).expect("FAILED");
    let id = notice.says(211, "No load named Prices_*.xml succeeded").says(211, "LATE ended as").text("correlationId");
    assert_has(&gateway.page(ADMIN, "/console/overview").body, "No load named Prices_*.xml");
    gateway.retry(&id).expect("SUCCESS").says(211, "LATE loaded");
}

#[test]
fn an_expected_load_is_found_behind_thousands_of_later_ones() {
    let home = Home::new().with("schedules/old.toml", format!("{EVERY_SECOND}expect = 'Prices.zip'\nwithin = '1h'"));
    let gateway = home.start();
    // All of them finished at the same time, and only the first has the name.
    home.sql(
        r#"INSERT INTO tasks (id, turn, finished_at, state, from_client, follows_parent, correlation_id, entry_stream, stream, owner)
           SELECT 100000 + n, 100000 + n, now(), 'succeeded', true, false, 'T' || n, 's', 's', 'admin' FROM generate_series(1, 4500) n;
           INSERT INTO task_inputs (task_id, job)
           SELECT id, format('{"load":{"input":{"name":"%s"}}}', CASE id WHEN 100001 THEN 'in/prices.zip' ELSE 'prices_zip' END)
           FROM tasks WHERE id > 100000"#,
    );
    let met = eventually("a tick", || gateway.tasks(&["--id", "old_", "--status", "success"]).pop());
    gateway.await_task(met["correlationId"].as_str().unwrap()).says(211, "T1 loaded Prices.zip");
}

#[test]
fn an_expectation_that_is_met_tells_nobody_and_a_failed_load_meets_none() {
    let home = Home::new()
        .with("schedules/good.toml", format!("{EVERY_SECOND}expect = 'GOOD'\nwithin = '1h'"))
        .with("schedules/bad.toml", format!("{EVERY_SECOND}expect = 'positions.xml'\nwithin = '1h'"));
    let gateway = home.start();
    gateway.run(failing_load("BAD", "F1")).expect("FAILED");
    gateway.run(small_load("GOOD", &[])).expect("SUCCESS");
    let met = eventually("a tick", || gateway.tasks(&["--id", "good_", "--status", "success"]).pop());
    let id = met["correlationId"].as_str().unwrap();
    home.await_sql(&format!("SELECT count(*) FROM open_tasks WHERE correlation_id = '{id}'"), "0");
    assert!(!home.center(&format!("cmw/reply/{id}_TSR.xml")).exists());
    eventually("a miss", || home.must(&["tasks", "--id", "bad_"]).contains("BAD ended as failed").then_some(()));
}

#[test]
fn a_scheduled_request_that_is_refused_becomes_a_failed_task() {
    let home = Home::new()
        .with("schedules/out.toml", format!("{EVERY_SECOND}send = 'out.xml'"))
        .with("schedules/out.xml", extract("", "PRICEEXTRACT", &[named("nobody")]));
    let gateway = home.start();
    let failure = |part: &str| {
        let has_part = |task: &Value| task["detail"].as_str().unwrap().contains(part);
        eventually(part, || gateway.tasks(&["--status", "failed"]).into_iter().find(has_part))
    };
    let id = failure("there is no nobody_profile.json")["correlationId"].as_str().unwrap().to_owned();
    home.reply(&format!("{id}_TSR")).says(200, "the scheduled request was refused");
    std::fs::remove_file(home.path("schedules/out.xml")).unwrap();
    failure("out.xml: No such file");
}

#[test]
fn check_reports_each_bad_schedule() {
    let expecting = |cron: &str| format!("cron = '{cron}'\nexpect = 'a.zip'\nwithin = '1h'\n");
    let bad = [
        (expecting("61 6 * * *"), "cron \"61 6 * * *\": "),
        (expecting("0 6 * *"), "Write minute, hour, day, month and weekday"),
        (expecting("0 6 30 2 *"), "no day ever fits it"),
        (expecting("0 0 6 ? * 2-6"), "the weekday by name"),
        (expecting("0 6 * * *") + "time_zone = 'New York'", "time_zone: "),
        (expecting("0 6 * * *") + "notfy = 'desk'", "Did you mean notify?"),
        (expecting("0 6 * * *") + "send = 'a.xml'", "either send"),
        ("cron = '@daily'\nexpect = 'a.zip'".into(), "within says how long"),
        ("cron = '@daily'\nsend = 'none.xml'".into(), "none.xml: No such file"),
        ("cron = '@daily'\nsend = 'data.xml'".into(), "it is not a RunTaskRequest"),
        ("send = 'data.xml'".into(), "cron is missing"),
        (expecting("0 6 * * *") + "notify = 'desk'", "has no [endpoints.desk]"),
    ];
    let mut home = Home::new().with("schedules/data.xml", RECORDS);
    for (number, (text, _)) in bad.iter().enumerate() {
        home = home.with(&format!("schedules/{number}.toml"), text);
    }
    let (succeeded, output) = home.run(&["check"]);
    assert!(!succeeded);
    for (number, (_, problem)) in bad.iter().enumerate() {
        let place = format!("/{number}.toml: ");
        assert!(output.lines().any(|line| line.contains(&place) && line.contains(problem)), "{problem}: {output}");
    }
}

#[test]
fn the_example_schedules_are_sound() {
    let home = Home::new();
    std::os::unix::fs::symlink(std::path::absolute("examples/schedules").unwrap(), home.path("schedules")).unwrap();
    assert_has(&home.must(&["check"]), "No problems");
}

#[test]
fn a_tick_is_neither_lost_nor_repeated_when_the_clocks_change() {
    let ticks = |cron: &str, until: &str| {
        let (clock, until) =
            (Clock::new(cron, chrono_tz::America::New_York).unwrap(), until.parse::<DateTime<Utc>>().unwrap());
        let ticks: Vec<_> = clock.ticks_until(until).take(3).collect();
        assert!(ticks.windows(2).all(|pair| clock.next(pair[1]) == Some(pair[0])), "{ticks:?}");
        ticks.iter().map(|tick| tick.format("%d %H:%M").to_string()).collect::<Vec<_>>()
    };
    assert_eq!(ticks("30 2 * * *", "2026-03-09T06:30:00Z"), ["09 06:30", "08 07:00", "07 07:30"]);
    assert_eq!(ticks("30 1,13 * * *", "2026-11-01T20:00:00Z"), ["01 18:30", "01 05:30", "31 17:30"]);
}
