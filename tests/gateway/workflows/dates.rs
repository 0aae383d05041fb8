use chrono::Utc;

use super::*;

const NDFA: &str = "in/RAW/eagle_ml-2-0_default_cm_ndfa/incoming";

fn positions(days: &[&str]) -> String {
    let on = |day: &&str| position("F1", "S1", 1).replace("2026-03-02", day);
    entity("F1") + &security("S1", "") + &days.iter().map(on).collect::<String>()
}

fn dated_home(workflows: &[(&str, &str)]) -> Home {
    let home = home_with(workflows).with("calendars/nyse.toml", "holidays = [2026-02-16, '20260403']");
    let cfg = json!({"location": "desk", "file_name": "holdings_{businessDate:%d.%m.%Y}.xml"});
    home.profile("desk", &[json!({"sink": "desk", "type": "file", "cfg": cfg})]);
    home
}

#[test]
fn an_earlier_day_is_run_again_with_one_request() {
    let step = |name: &str, day: &str, more: &str| {
        format!(
            "[steps.{name}]\nparameters = {{ ActionType = 'EXTRACT', FeedType = 'POSITIONEXTRACT', effectivedate = '{day}'{more} }}\n"
        )
    };
    let steps = step("send", "{businessDate}", ", DistributionProfileName = 'desk'") + &step("before", "T-2", "");
    let gateway = dated_home(&[("night", &format!("calendar = 'NYSE'\nbusiness_date = 'T-1'\n{steps}"))]).start();
    gateway.load(&positions(&["2026-02-13", "2026-02-16", "2026-02-17", "2026-02-18"]));
    gateway.run(start("RUN", "night", &[("BusinessDate", "20260217")])).expect("SUCCESS");
    assert_eq!(texts(&gateway.home.await_file("desk/holdings_17.02.2026.xml"), "effectiveDate"), "2026-02-17");
    assert_eq!(texts(&gateway.home.must(&["result", "RUN.before"]), "effectiveDate"), "2026-02-13");
    gateway.send(start("BAD", "night", &[("BusinessDate", "17/02/2026")])).refused(105, "YYYY-MM-DD");
}

#[test]
fn a_plain_request_and_the_data_service_take_relative_days() {
    let gateway = dated_home(&[]).with("calendars/default.toml", "weekend = []").start();
    let days = [-2, -1, 0, 1].map(|days| (Utc::now() + chrono::Duration::days(days)).date_naive().to_string());
    gateway.load(&positions(&[&days[0], &days[1], &days[2], &days[3], "2026-03-01", "2026-03-02"]));
    let selected = |more: &[(&str, &str)]| texts(&gateway.extract("POSITIONEXTRACT", more), "effectiveDate");
    let (today, yesterday) = (selected(&[("effectivedate", "Today")]), selected(&[("effectivedate", "T-1")]));
    let served = gateway.get("/eagle/v2/positions?effectivedate=T-1&fromdate=T-1&todate=today").body;
    // Midnight may have passed meanwhile.
    if Utc::now().date_naive().to_string() == days[2] {
        assert_eq!([today, yesterday], [days[2].clone(), days[1].clone()]);
        assert!(served.contains(&days[1]) && !served.contains(&days[0]), "{served}");
    }
    assert_eq!(selected(&[("BusinessDate", "2026-03-02"), ("effectivedate", "T-1"), named("desk")]), "2026-03-01");
    assert_eq!(gateway.home.names("desk"), ["holdings_02.03.2026.xml"]);
}

#[test]
fn a_dropped_file_starts_its_workflow_for_the_date_in_its_name() {
    let forward = format!("files = ['book_{{businessDate}}.*', 'both*']\n[steps.send]\ninput = 'workflow'\n{SEND}");
    let home = dated_home(&[("forward", &forward), ("other", &format!("files = 'both*'\n[steps.report]\n{EXTRACT}"))]);
    let _gateway = home.start();
    let content = data(&entity("E1"));
    for name in ["Book_20260302.xml", "both.xml", "book_20261302.xml"] {
        home.put(&format!("{NDFA}/{name}"), &content);
    }
    assert_eq!(home.await_file("desk/holdings_02.03.2026.xml"), content);
    // No date fits the third name, so that file is loaded as usual.
    home.await_sql("SELECT count(*) FROM records", "1");
    home.await_file(&format!("{NDFA}/failed/both.xml"));
    let refusal = eventually("the ACK", || home.names("cmw/reply").into_iter().find(|name| name.starts_with("both_")));
    home.reply(refusal.trim_end_matches(".xml")).refused(100, "two workflows, forward and other");
}

#[test]
fn a_schedule_starts_a_workflow_and_the_date_is_moved_once() {
    let home = home_with(&[("night", &format!("business_date = 'T-1'\n[steps.report]\n{EXTRACT}"))])
        .with("calendars/default.toml", "weekend = []")
        .with("schedules/own.toml", "cron = '* * * * * *'\nworkflow = 'night'")
        .with("schedules/moved.toml", "cron = '* * * * * *'\nworkflow = 'night'\nbusiness_date = 'T-3'");
    let gateway = home.start();
    for (name, back) in [("own", 1), ("moved", 3)] {
        let query = format!(
            "SELECT min(correlation_id) FROM tasks WHERE owner = 'schedule:{name}' AND stream = 'eaglegate_workflow'"
        );
        let id = eventually("a tick", || Some(home.sql(&query)).filter(|id| !id.is_empty()));
        let tick = chrono::NaiveDate::parse_from_str(&id, &format!("{name}_%Y%m%dT%H%M%SZ")).unwrap();
        gateway.await_task(&id).says(603, &(tick - chrono::Days::new(back)).to_string());
    }
}
