//! Which files are taken, and when. A local folder stands for any server here.

use std::collections::BTreeMap;
use std::io::Write;

use nix::sys::signal::Signal;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;
use crate::support::partners::Gpg;

fn home_with(settings: &str, more: Value) -> Home {
    let home = Home::new().with("eaglegate.toml", settings);
    redefine(&home, more);
    std::fs::create_dir_all(home.center("out")).unwrap();
    home
}

fn redefine(home: &Home, more: Value) {
    define(home, "acme", &json!({"type": "FILE", "cfg": {"location": "out"}}), more);
}

fn put(home: &Home, name: &str, content: impl AsRef<[u8]>, hours_old: u32) {
    upload(&home.center("out").join(name), content, HOUR * hours_old);
}

#[test]
fn files_load_oldest_first_and_since_concerns_only_those_that_were_there_at_first() {
    let home = home_with("", json!({}));
    for (name, hours_old) in [("a.xml", 1), ("b.xml", 20), ("c.xml", 5), ("week.xml", 100), ("year.xml", 9_000)] {
        put(&home, name, fund("F", name), hours_old);
    }
    [".hidden.xml", "d.xml.part", "folder/e.xml"].iter().for_each(|name| put(&home, name, fund("X", ""), 0));
    let _gateway = home.start();
    let mut expected = "b.xml:succeeded c.xml:succeeded a.xml:succeeded".to_owned();
    home.await_sql(&tasks("acme"), &expected);
    assert_has(&home.records("genericEntity"), "a.xml");

    put(&home, "backdated.xml", fund("F", "backdated"), 200);
    expected += " backdated.xml:succeeded";
    home.await_sql(&tasks("acme"), &expected);

    redefine(&home, json!({"since": "7d"}));
    home.must(&["reload"]);
    home.await_sql(&tasks("acme"), &(expected + " week.xml:succeeded"));
    assert_eq!(home.names("cmw/reply"), [""; 0]);
}

#[test]
fn a_file_is_not_taken_while_its_writer_pauses() {
    let (home, gpg) = (home_with("quiet_period = '1h'", json!({})), Gpg::with_our_key());
    home.must(&["key", "import", &gpg.path("fund.asc")]);
    let _gateway = home.start();
    let files = [
        ("a.xml", fund("A", "").into_bytes()),
        ("b.xml.gpg", gpg.seal("--encrypt -r Fund", fund("B", ""))),
        ("c.csv", b"objectType,entityId\ngenericEntity,C\n".to_vec()),
    ];
    for (number, (name, content)) in files.iter().enumerate() {
        let (mut file, (first, rest)) = (File::create(home.center("out").join(name)).unwrap(), content.split_at(25));
        file.write_all(first).unwrap();
        (0..4).for_each(|_| await_poll(&home, "acme"));
        assert_eq!(home.sql("SELECT count(*) FROM tasks"), number.to_string(), "{name}");
        file.write_all(rest).unwrap();
        let query = "SELECT length(payload) FROM task_inputs ORDER BY task_id DESC LIMIT 1";
        home.await_sql(query, &content.len().to_string());
    }
    assert_eq!(home.sql("SELECT count(*) FROM tasks"), "3");
}

#[test]
fn a_table_waits_for_its_settle_time_or_its_marker_and_newer_files_wait_for_it() {
    let home = home_with("", json!({"settle_time": "1h"}));
    put(&home, "a.csv", "objectType,entityId\ngenericEntity,A\n", 2);
    put(&home, "b.xml", fund("B", ""), 1);
    let gateway = home.start();
    (0..8).for_each(|_| await_poll(&home, "acme"));
    assert_eq!(home.sql("SELECT count(*) FROM tasks"), "0");

    drop(gateway);
    redefine(&home, json!({"settle_time": "1h", "done_file": true, "after": "delete"}));
    let _gateway = home.start();
    put(&home, "a.csv.done", "", 0);
    eventually("the table to be taken", || (home.names("out") == ["b.xml"]).then_some(()));
    assert_eq!(home.sql("SELECT count(*) FROM tasks"), "1");
}

#[test]
fn a_collected_file_is_remembered_after_its_task_is_gone() {
    let home = home_with("[retention]\npayloads = '2s'\nfailed_payloads = '2s'\nhistory = '2s'\nids = '2s'", json!({}));
    put(&home, "a.xml", fund("A", ""), 1);
    let gateway = home.start();
    home.await_sql("SELECT tasks, (SELECT count(*) FROM tasks) FROM collected_files", "1|0");
    drop(gateway);
    put(&home, "a.xml", fund("A", ""), 0);
    let _gateway = home.start();
    home.await_sql("SELECT tasks FROM collected_files WHERE modified > now() - interval '30 min'", "1");
}

#[test]
fn a_poll_of_old_files_asks_the_database_nothing_about_them() {
    let home = home_with("", json!({}));
    (0..300).for_each(|number| put(&home, &format!("{number}.xml"), "", 48));
    let _gateway = home.start();
    await_poll(&home, "acme");
    let _locked = home.hold("LOCK collected_files");
    await_poll(&home, "acme");
    assert_eq!(home.sql("SELECT count(*) FROM tasks"), "0");
}

#[test]
fn a_file_that_the_workflow_refuses_is_not_used_up() {
    let home = home_with("", json!({"role": "read", "after": "delete"}));
    put(&home, "a.xml", fund("A", ""), 1);
    let gateway = home.start();
    await_problem(&home, "acme", "a.xml: it is refused");
    std::fs::remove_file(home.path("streams/acme.toml")).unwrap();
    home.must(&["reload"]);
    assert_eq!(home.sql("SELECT held_until <= now() FROM collecting_streams"), "t");
    assert!(!overview(&gateway).contains("began to fail"));
    redefine(&home, json!({"workflow": "eagle_wrf_generic_load"}));
    home.must(&["reload"]);
    home.await_sql(&tasks("acme"), "a.xml:succeeded");
}

#[test]
fn mistakes_in_a_definition_are_named() {
    let endpoint = "\n[endpoint]\ntype = 'FILE'\ncfg = { location = 'out' }";
    for (keys, problem) in [
        ("since = 2026-03-02\nafter = 'Move: done\\old'", "No problems"),
        ("since = 'ALL'", "No problems"),
        ("since = 'yesterday'", "write a period such as 7d"),
        ("after = 'move'", "as in move:done"),
        ("after = 'move:../done'", "must lie under the endpoint's location"),
        ("files = 'out/*.csv'", "the folder is the endpoint's location"),
        ("signed_by = 'nobody'", "no OpenPGP key is called \"nobody\""),
        ("workflow = 'eagle_wrf_generic_lod'", "Did you mean eagle_wrf_generic_load?"),
    ] {
        let home = Home::new().with("streams/a.toml", format!("handler = 'collect'\n{keys}{endpoint}"));
        assert_has(&home.run(&["check"]).1, problem);
    }
    let check = |text: &str| Home::new().with("streams/a.toml", text).run(&["check", "--connect"]).1;
    assert_has(&check("handler = 'collect'"), "needs an [endpoint]");
    assert_has(&check("handler = 'load'\nsigned_by = 'Acme'"), "signed_by needs handler");
    assert_has(&check(&format!("handler = 'collect'{endpoint}")), "out does not exist");
}

/// The model: a name makes a task whenever its content differs from its last one.
#[test]
fn random_uploads_make_the_tasks_of_a_plain_model_although_the_ledger_lags_and_nodes_die() {
    let (home, mut random) = (home_with("lease = '1s'", json!({"settle_time": "0s"})), StdRng::seed_from_u64(1));
    let _postgres_and_second_node = home.start();
    let (mut node, mut last, mut expected) = (home.start(), BTreeMap::new(), Vec::new());
    for step in 0..24 {
        let (name, version) = (format!("{}.xml", random.random_range(0..3)), random.random_range(0..3).to_string());
        home.sql("DROP TABLE IF EXISTS earlier; CREATE TABLE earlier AS TABLE collected_files");
        put(&home, &name, fund(&name, &version), 23 - step);
        if last.insert(name.clone(), version.clone()) != Some(version) {
            expected.push(format!("{name}:succeeded"));
        }
        let is_noted = format!(
            "SELECT modified > now() - interval '{} hours 30 min' FROM collected_files WHERE name = '{name}'",
            23 - step
        );
        home.await_sql(&is_noted, "t");
        home.await_sql(&tasks("acme"), &expected.join(" "));
        if step % 4 == 1 {
            // As if the node had died between the task's commit and the ledger's.
            home.sql("DELETE FROM collected_files; INSERT INTO collected_files TABLE earlier");
        } else if step % 8 == 3 {
            // Both nodes then believe for a moment that they hold the stream.
            home.sql("UPDATE collecting_streams SET held_until = now()");
        } else if step == 14 {
            node.end_with(Signal::SIGKILL);
            node = home.start();
        }
    }
    for (name, version) in last {
        assert_has(&home.records("genericEntity"), &format!("{name}</entityId><entityName>{version}<"));
    }
}
