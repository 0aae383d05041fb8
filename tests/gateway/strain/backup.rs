//! Runs the commands of `docs/backup.md`.

use std::process::Command;

use super::*;

fn follow(heading: &str, home: &Home, backup: &Home, variables: &[(&str, &str)]) {
    let section = include_str!("../../../docs/backup.md").split_once(&format!("## {heading}\n")).unwrap().1;
    let commands = section.split_once("```sh\n").unwrap().1.split_once("```").unwrap().0;
    let mut shell = Command::new("sh");
    shell.args(["-c", commands]).env("EAGLEGATE_HOME", home.path("")).env("BACKUP", backup.path("backup"));
    let output = shell.envs(variables.iter().copied()).output().unwrap();
    assert!(output.status.success(), "{heading}: {}", String::from_utf8_lossy(&output.stderr));
}

/// `before` and `after` select the database of the old home and of the new.
fn back_up_and_restore(kind: &str, before: &[(&str, &str)], after: &[(&str, &str)]) {
    let (old, new, backup) = (Home::new(), Home::new(), Home::new());
    let gateway = old.start_with(before);
    assert!(old.run_with_input(&["credentials", "set", "partners/acme"], r#"{"password": "p"}"#).0);
    old.profile(
        "out",
        &[serde_json::json!({"sink": "s", "type": "FILE", "credentials": "partners/acme", "cfg": {"location": "out"}})],
    );
    gateway.load(&securities(300));
    let delta = [("DeltaBased", "Y"), ("DeltaBasedUID", "desk")];
    let extracted = gateway.run(extract("EXTRACT", "genericSMF", &delta));
    let result = gateway.result(&extracted);

    // These wait, one with its input in a file, and one with its profile sealed.
    old.must(&["pause", "eagle_ml-2-0_default_cm_execwkfl"]);
    let update = data(&(securities(300) + &security("NEW", "")));
    gateway.send(inline_load("LOAD", "update.xml", update.as_bytes(), &[])).accepted();
    let profile = r#"{"data_sinks": {"sink": "s", "type": "FILE", "cfg": {"location": "out"}}}"#;
    gateway.send(distribute("DELIVERY", "a.txt", b"sealed", inline(profile))).accepted();

    follow(&format!("Back up with {kind} Postgres"), &old, &backup, before);
    gateway.send(small_load("LATER", &[])).accepted();
    drop((gateway, old));
    std::fs::remove_dir(new.path("")).unwrap();
    follow(&format!("Restore with {kind} Postgres"), &new, &backup, after);

    let gateway = new.start_with(&[after, &[("EAGLEGATE_ADMIN_PASSWORD", "counts only at the first start")]].concat());
    assert!(gateway.result(&gateway.await_task("EXTRACT")) == result);
    gateway.get("/eagle/v2/tasks/LOAD").expect("IN_PROGRESS");
    new.must(&["resume", "eagle_ml-2-0_default_cm_execwkfl"]);
    assert_eq!(gateway.await_task("LOAD").expect("SUCCESS").text("totalRecords"), "301");
    gateway.await_task("DELIVERY").expect("SUCCESS");
    assert_eq!(new.await_file("out/a.txt"), "sealed");
    gateway.run(distribute("NAMED", "b.txt", b"b", named("out"))).expect("SUCCESS");
    assert_eq!(texts(&gateway.extract("genericSMF", &delta), "primaryAssetId"), "NEW");
    gateway.send(small_load("LOAD", &[])).refused(1, "already accepted");
    gateway.run(small_load("LATER", &[])).expect("SUCCESS");
}

#[test]
fn a_home_with_its_private_postgres_is_restored() {
    back_up_and_restore("the private", &[], &[]);
}

#[test]
fn a_home_with_an_outside_postgres_is_restored() {
    let server = Gateway::start();
    let [before, after] = ["old", "new"].map(|name| {
        server.home.sql(&format!("CREATE DATABASE \"{name}\""));
        format!("postgresql:///{name}?host={}&port=5432&user=eaglegate", server.home.path("postgres").display())
    });
    back_up_and_restore("an outside", &[("DATABASE_URL", &before)], &[("DATABASE_URL", &after)]);
}
