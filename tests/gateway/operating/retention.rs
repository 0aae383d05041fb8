use std::fs::{self, File};
use std::time::{Duration, SystemTime};

use super::*;

/// The default periods, looked at four times a second.
const EAGER: &str = "[retention]\naudit = '1s'\n";

/// Moves all that has happened back in time.
fn pass_days(gateway: &Gateway, days: u32) {
    gateway.await_tally();
    gateway.home.sql(&format!(
        "UPDATE walks SET reached = greatest('epoch', reached - interval '{days} days');
         UPDATE tasks SET finished_at = finished_at - interval '{days} days'"
    ));
}

fn payload_files(home: &Home) -> usize {
    fs::read_dir(home.path("data/payloads")).unwrap().count()
}

#[test]
fn payloads_history_and_ids_each_go_after_their_own_period() {
    let gateway = Gateway::with_settings(EAGER);
    let home = &gateway.home;
    let large_and_bad = data(&(securities(300) + &position("F9", "S1", 1)));
    home.put("cmw/in/large.xml", data(&securities(300)));
    gateway.run(staged_load("GOOD", "large.xml", &[("ReplyDeliveryMethod", "FILE")])).expect("SUCCESS");
    gateway.run(small_load("SMALL", &[])).expect("SUCCESS");
    gateway.run(inline_load("BAD", "bad.xml", large_and_bad.as_bytes(), &[])).expect("FAILED");
    home.await_sql("SELECT count(*) FROM open_tasks", "0");
    let with_payload = "SELECT count(*) FROM task_inputs WHERE num_nulls(payload, payload_file) < 2";
    assert_eq!((home.sql(with_payload).as_str(), payload_files(home)), ("3", 2));

    pass_days(&gateway, 8);
    home.await_sql(with_payload, "1");
    eventually("a file to go", || (payload_files(home) == 1).then_some(()));
    gateway.retry("BAD").says(203, "1 of 301 records");

    // The retry has begun its periods anew.
    pass_days(&gateway, 31);
    eventually("the failed input to go", || (payload_files(home) == 0).then_some(()));
    refuses(home, &["retry", "BAD"], "the input of BAD is no longer kept");
    assert_has(&gateway.get("/eagle/v2/tasks/BAD/failures").body, "F9");
    assert_eq!(gateway.ids(&[]), "BAD SMALL GOOD");

    pass_days(&gateway, 60);
    let rows = |table: &str| format!("(SELECT count(*) FROM {table})");
    let counts = format!(
        "SELECT {}",
        ["task_inputs", "task_events", "failed_records", "tasks", "task_keys"].map(rows).join(", ")
    );
    home.await_sql(&counts, "0|0|0|3|1");
    assert_eq!(gateway.ids(&[]) + &gateway.ids(&["--id", "BAD"]), "");
    gateway.await_task("BAD").expect("FAILED").says(210, "no longer kept");
    gateway.send(small_load("SMALL", &[])).refused(1, "already accepted");
    gateway.send(staged_load("OTHER", "large.xml", &[])).refused(107, "already used by GOOD");
    assert_eq!(gateway.page(ADMIN, "/console/tasks/GOOD").code, 410);

    pass_days(&gateway, 310);
    home.await_sql(&counts, "0|0|0|0|0");
    gateway.run(small_load("SMALL", &[])).expect("SUCCESS");
}

#[test]
fn a_task_stays_whole_while_one_under_it_is_unfinished() {
    let gateway = Gateway::with_settings(EAGER);
    let home = &gateway.home;
    home.must(&["pause", "eaglegate_notify"]);
    gateway.run(small_load("UNTOLD", &[("ReplyDeliveryMethod", "FILE")])).expect("SUCCESS");
    gateway.run(small_load("ALONE", &[])).expect("SUCCESS");
    pass_days(&gateway, 500);
    home.await_sql("SELECT string_agg(correlation_id, ' ') FROM tasks WHERE from_client", "UNTOLD");

    home.must(&["resume", "eaglegate_notify"]);
    assert_eq!(home.reply("UNTOLD_TSR").text("totalRecords"), "1");
    home.await_sql("SELECT count(*) FROM open_tasks", "0");
    pass_days(&gateway, 500);
    home.await_sql("SELECT (SELECT count(*) FROM tasks), (SELECT count(*) FROM audit)", "0|0");
}

#[test]
fn folders_are_pruned_of_our_own_files_only() {
    let home = Home::new().with("eaglegate.toml", "[retention]\nfiles = '1s'");
    let long_ago = |path: std::path::PathBuf| {
        File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(2 * 86_400)).unwrap()
    };
    ["cmw/reply/theirs.xml", "cmw/extracts/theirs.csv"].iter().for_each(|name| home.put(name, "not ours"));
    let gateway = home.start();
    home.put("inbound/load.xml", inline_load("L", "l.xml", data(&(securities(300) + &entity("E"))).as_bytes(), &[]));
    home.put("inbound/refused.xml", "<nonsense/>");
    gateway.await_state("L", "success");
    home.await_file("inbound/failed/refused.xml.reason.txt");
    gateway.run(extract("X", "ENTITYEXTRACT", &[])).expect("SUCCESS");
    let home = home.with("data/payloads/.tmpLeft", "x").with("data/payloads/unowned", "x");
    fs::read_dir(home.path("data/payloads")).unwrap().for_each(|file| long_ago(file.unwrap().path()));
    let home = home.with("data/payloads/just_written", "x");

    home.await_sql("SELECT count(*) FROM open_tasks", "0");
    let left = || ["cmw/reply", "cmw/extracts", "inbound/processed"].map(|folder| home.names(folder)).concat();
    eventually("the folders to be pruned", || {
        (left() == ["theirs.xml", "theirs.csv"] && payload_files(&home) == 2).then_some(())
    });
    assert_eq!(home.names("inbound/failed"), ["refused.xml", "refused.xml.reason.txt"]);
    assert!(home.path("data/payloads").join(home.sql("SELECT max(payload_file) FROM task_inputs")).is_file());
}

#[test]
fn a_deleted_record_stays_until_every_delta_has_passed_it() {
    let gateway = Gateway::with_settings("[retention]\ndeleted_records = '1s'\nversions = '1s'");
    let home = &gateway.home;
    let delta = |uid: &str| {
        gateway.extract(
            "ENTITYEXTRACT",
            &[
                ("DeltaBased", "Y"),
                ("DeltaBasedUID", uid),
                ("entityselectiontype", "EntityID"),
                ("entityselectionvalue", "A,B"),
            ],
        )
    };
    let user = transaction("", "user", "<userId>U</userId>");
    gateway.load(&(entity("A") + &entity("B") + &user));
    assert_eq!([delta("quick"), delta("slow")].map(|result| texts(&result, "entityId")), ["A B"; 2]);
    gateway.load(&with_action(&entity("A"), "DELETE"));
    assert_has(&delta("quick"), "DELETE");
    gateway.load(&with_action(&user, "DELETE"));
    let remains = "SELECT (SELECT string_agg(key, ' ') FROM records WHERE deleted), (SELECT count(*) FROM delta_keys)";
    home.await_sql(remains, "A|3");

    assert_has(&delta("slow"), "DELETE");
    home.await_sql(remains, "|2");
    assert_eq!(delta("slow") + &delta("quick"), "");

    home.sql("UPDATE delta_marks SET last_run = now() - interval '401 days' WHERE uid = 'slow'");
    home.await_sql(remains, "|1");
    assert_eq!(texts(&delta("slow"), "entityId"), "B");
}

#[test]
fn periods_that_would_lose_a_failed_input_early_are_refused() {
    refuses(
        &Home::new().with("eaglegate.toml", "[retention]\nhistory = '10d'"),
        &["check"],
        "at least as long as the one before",
    );
    refuses(&Home::new().with("eaglegate.toml", "[retention]\nfiles = '0s'"), &["check"], "from 1s to 1000y");
}
