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
    let mut tasks = nodes[1].tasks(&[]);
    // A busy machine may miss a second.
    tasks.retain(|task| task["subject"] != "missed ticks");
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
        "failed failed failed failed no_data",
    );
    let [missed] = gateway.tasks(&["--id", "out_", "--status", "failed"]).try_into().unwrap();
    gateway.await_task(missed["correlationId"].as_str().unwrap()).says(604, "2 ticks, from ");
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
        (expecting("0 6 * * *") + "calendar = 'nyse'", "there is no calendars/nyse.toml"),
        (expecting("0 6 * * SAT") + "calendar = 'default'", "no business day of its calendar fits it"),
        (expecting("0 6 * * *") + "business_date = 'yesterday'", "such as T-1"),
        ("cron = '@daily'\nexpect = 'a_{date}.zip'".into(), "{date} is unknown"),
        ("cron = '@daily'\nworkflow = 'nightly'".into(), "line 2: workflow: it would be refused. WorkflowName"),
        ("cron = '@daily'\nsend = 'out.xml'".into(), "there is no nobody_profile.json"),
        ("cron = '@daily'\nsend = 'out.xml'\nrole = 'load'".into(), "the role load may not extract"),
    ];
    let mut home = Home::new()
        .with("schedules/data.xml", RECORDS)
        .with("schedules/out.xml", extract("", "PRICEEXTRACT", &[named("nobody")]));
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

#[test]
fn cron_takes_the_forms_that_people_type() {
    let ticks = |cron: &str| {
        let clock = Clock::new(cron, chrono_tz::UTC).unwrap_or_else(|problem| panic!("{cron}: {problem}"));
        clock.ticks_until("2026-03-02T23:59:00Z".parse().unwrap()).take(400).collect::<Vec<_>>()
    };
    for (typed, meant) in [
        ("0 6 * * FRI-MON", "0 6 * * 0,1,5,6"),
        ("0 6 * * sat-sun", "0 6 * * 0,6"),
        ("0 6 * * Monday-Friday", "0 6 * * 1-5"),
        ("0 6 * * MON-SUN", "0 6 * * *"),
        ("0 6 * * 5-1", "0 6 * * 0,1,5,6"),
        ("0 6 * * 5-7", "0 6 * * 0,5,6"),
        ("0 0 6 ? * FRI-MON", "0 6 * * 0,1,5,6"),
        ("5/15 * * * *", "5,20,35,50 * * * *"),
        ("0 22-2 * * *", "0 0,1,2,22,23 * * *"),
        ("0 21-3/2 * * *", "0 21,23,1,3 * * *"),
        ("0 6 1 NOV-February *", "0 6 1 1,2,11,12 *"),
    ] {
        assert_eq!(ticks(typed), ticks(meant), "{typed}");
    }
}

#[test]
fn an_expectation_is_not_met_by_an_empty_or_undone_load_or_by_another_days_file() {
    let (today, tomorrow) = (Utc::now().date_naive(), Utc::now().date_naive().succ_opt().unwrap());
    let mut home = Home::new().with("calendars/default.toml", "weekend = []");
    for name in ["empty", "undone", "stale", "good"] {
        let rule = format!("business_date = 'T-1'\nexpect = '{name}_{{businessDate:%Y-%m-%d}}.xml'");
        home = home.with(&format!("schedules/{name}.toml"), format!("cron = '*/2 * * * * *'\n{rule}"));
    }
    let gateway = home.start();
    // The second day is for a test that runs into midnight.
    for day in [today.pred_opt().unwrap(), today] {
        let load = |name: &str, records: &str| {
            let id = format!("{}{day}", name.to_uppercase());
            gateway.run(inline_load(&id, &format!("{name}_{day}.xml"), data(records).as_bytes(), &[]));
            id
        };
        load("empty", "");
        load("good", &entity("GOOD"));
        home.must(&["undo", &load("undone", &entity("UNDONE")), "--wait"]);
    }
    gateway.run(inline_load("STALE", &format!("stale_{tomorrow}.xml"), RECORDS.as_bytes(), &[])).expect("SUCCESS");
    let loaded = Utc::now().to_rfc3339();
    let next_tick = |name: &str| {
        let query = format!(
            "SELECT max(correlation_id) FROM tasks JOIN task_inputs ON task_id = id
             WHERE owner = 'schedule:{name}' AND accepted_at > '{loaded}'::timestamptz + '2s' AND job LIKE '%expectation%'"
        );
        gateway.await_task(&eventually("a tick", || Some(home.sql(&query)).filter(|id| !id.is_empty())))
    };
    next_tick("good").expect("SUCCESS");
    next_tick("empty").expect("FAILED").says(211, "ended as no_data");
    next_tick("undone").expect("FAILED").says(211, "and has been undone");
    next_tick("stale").expect("FAILED").says(211, "No load named stale_");
}

#[test]
fn a_schedule_skips_holidays_and_gives_its_request_the_business_date_of_the_tick() {
    let last_tick = Utc::now() - chrono::Duration::hours(12);
    let day = |back: u64| last_tick.date_naive() - chrono::Days::new(back);
    let home = Home::new()
        .with("calendars/desk.toml", format!("weekend = []\nholidays = [{}, {}]", day(0), day(2)))
        .with("schedules/out.toml", daily() + "send = 'out.xml'\ncalendar = 'desk'\nbusiness_date = 'T-1'")
        .with("schedules/out.xml", extract("", "PRICEEXTRACT", &[("effectivedate", "{businessDate}"), named("desk")]));
    home.profile("desk", &[folder_sink("desk")]);
    let gateway = restart_after(home.start(), "3 days");
    // Nothing was delivered, and the list of tasks says so.
    let task = eventually("the tick", || gateway.tasks(&["--status", "no_data"]).pop());
    assert_has(task["detail"].as_str().unwrap(), "nothing was delivered to desk");
    assert_has(&gateway.ids(&[]), &day(1).format("out_%Y%m%dT").to_string());
    assert_eq!(gateway.tasks(&[]).len(), 1);
    assert_has(&home.sql("SELECT job FROM task_inputs"), &format!("\"effective_date\":\"{}\"", day(3)));
}
