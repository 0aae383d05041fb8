//! A stream that hands its files to one of the site's workflows.

use super::*;
use crate::support::partners::Gpg;

const LOAD: &str = "steps.load = { input = 'workflow', parameters.ActionType = 'LOAD' }\n";
const REPORT: &str = "steps.report.parameters = { ActionType = 'EXTRACT', FeedType = 'ENTITYEXTRACT' }\n";

#[test]
fn a_run_has_the_date_of_its_file_and_does_nothing_without_the_signature() {
    let gpg = Gpg::new();
    // In the second workflow, a step that does not take the file would start at once.
    let home = Home::new().with("workflows/chain.toml", LOAD).with("workflows/fork.toml", format!("{LOAD}{REPORT}"));
    home.must(&["key", "import", &gpg.path("acme.asc")]);
    for name in ["chain", "fork"] {
        let keys = json!({"workflow": name, "files": "*_{businessDate}.*", "signed_by": "files@acme.example"});
        define(&home, name, &json!({"type": "FILE", "cfg": {"location": name}}), keys);
        let file = |day: &str| home.center(&format!("{name}/{name}_{day}.gpg"));
        upload(&file("20260302"), gpg.seal("--sign -u Acme", fund(name, "")), 3 * HOUR);
        upload(&file("undated"), gpg.seal("--sign -u Acme", fund("UNDATED", "")), 2 * HOUR);
        upload(&file("20260303"), fund("UNSIGNED", ""), HOUR);
    }
    let gateway = home.start();
    home.await_sql("SELECT count(finished_at) FROM tasks WHERE parent_id IS NULL", "4");
    let run = |start: &str| {
        gateway.await_task(
            &home.sql(&format!("SELECT min(correlation_id) FROM tasks WHERE correlation_id LIKE '{start}%'")),
        )
    };
    run("chain_20260302").expect("SUCCESS").says(603, "2026-03-02");
    run("fork_20260302").expect("SUCCESS");
    run("chain_20260303").expect("FAILED").says(600, "it is not signed");
    assert_eq!(run("fork_20260303").says(200, "it is not signed").all("status"), ["FAILED"]);
    assert_eq!(home.keys("genericEntity"), "chain fork");
}

#[test]
fn check_finds_a_workflow_that_would_refuse_the_streams_files() {
    let home = Home::new().with("workflows/report.toml", REPORT);
    define(&home, "acme", &json!({"type": "FILE", "cfg": {"location": "acme"}}), json!({"workflow": "report"}));
    assert_has(&home.run(&["check"]).1, "workflow: it would be refused. The workflow report takes no file");
}
