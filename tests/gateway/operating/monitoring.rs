use std::io::Write;
use std::process::{Command, Stdio};

use super::*;

/// One line for each sample, as Prometheus's own parser reads it.
fn samples(gateway: &Gateway) -> String {
    let script = "import sys\nfrom prometheus_client.openmetrics.parser import text_fd_to_metric_families as parse\n\
                  for family in parse(sys.stdin):\n for s in family.samples: print(s.name, *s.labels.values(), s.value)";
    let mut python = Command::new("target/python/bin/python");
    let mut python = python.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    python.stdin.take().unwrap().write_all(gateway.page(ADMIN, "/metrics").body.as_bytes()).unwrap();
    let output = python.wait_with_output().unwrap();
    assert!(output.status.success());
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn metrics_count_tasks_and_show_streams_sinks_and_keys() {
    let home = Home::new();
    home.profile("p", &[json!({"sink": "a \"b\"", "type": "file", "cfg": {"location": "out"}})]);
    let make_key = "mkdir -m700 g && export GNUPGHOME=$PWD/g && gpg -q --batch --passphrase '' --quick-gen-key Acme future-default default 0 \
                    && gpg -q --quick-set-expire $(gpg -k --with-colons | awk -F: '/^fpr/ {print $10; exit}') 9d \
                    && gpg --export Acme > acme.gpg; gpgconf --kill all";
    partners::shell(&home.path(""), make_key);
    home.must(&["key", "import", home.path("acme.gpg").to_str().unwrap()]);
    let gateway = home.start();
    gateway.run(small_load("A", &[])).expect("SUCCESS");
    gateway.run(failing_load("B", "F1")).expect("FAILED");
    gateway.run(distribute("D", "f.txt", b"news", named("p"))).expect("SUCCESS");
    home.must(&["pause", WORKFLOWS]);
    gateway.send(small_load("C", &[])).accepted();
    gateway.await_tally();

    let samples = samples(&gateway);
    let expected = [
        format!("tasks_accepted_total {WORKFLOWS} 4\n"),
        format!("tasks_finished_total {WORKFLOWS} succeeded 2\n"),
        format!("tasks_finished_total {WORKFLOWS} failed 1\n"),
        format!("task_duration_seconds_count {WORKFLOWS} 3\n"),
        format!("stream_depth {WORKFLOWS} 1\n"),
        format!("stream_paused {WORKFLOWS} 1\n"),
        "tasks_finished_total eaglegate_deliver failed 0\n".into(),
        "sink_last_success_timestamp_seconds p/a \"b\" 1".into(),
        "key_expiry_timestamp_seconds ".into(),
    ];
    expected.iter().for_each(|sample| assert_has(&samples, &format!("eaglegate_{sample}")));
    let overview = gateway.page(ADMIN, "/console/overview").body;
    ["Acme", "8 d 23 h", "p/a &quot;b&quot;"].iter().for_each(|part| assert_has(&overview, part));
}

#[test]
fn the_audit_trail_has_every_change_by_whatever_way_it_came() {
    let home = Home::new();
    assert!(home.run_with_input(&["credentials", "set", "partners/a"], r#"{"password": "hush"}"#).0);
    let gateway = home.start();
    let operator = gateway.add_user("operator", "admin");
    gateway.run(failing_load("F", "F1")).expect("FAILED");
    let actions = [
        "streams/eagle_ml-2-0_default_cm_execwkfl/pause",
        "tasks/F/retry",
        "tasks/F/cancel",
        "configurations/partners/b",
    ];
    for path in actions {
        let request = gateway.request(operator, Method::POST, &format!("/eagle/v2/{path}"));
        assert_eq!(Answer::of(request.body(r#"{"password": "hush"}"#)).code, 200, "{path}");
    }
    let tunnelled = [("REST", "POST /eagle/v2/configurations/partners/c"), ("rest_body", r#"{"password": "hush"}"#)];
    gateway.run(rtr("C", &tunnelled)).expect("SUCCESS");
    assert!(home.command(&["resume", WORKFLOWS]).env("SUDO_USER", "ops").output().unwrap().status.success());
    home.must(&["user", "remove", "operator"]);

    let entries: Vec<Value> = serde_json::from_str(&home.must(&["audit", "--json"])).unwrap();
    let line = |entry: &Value| ["user", "action", "subject"].map(|field| entry[field].as_str().unwrap()).join(" ");
    let me = format!("command:{}", partners::this_user());
    let expected = [
        format!("{me} saved the credential partners/a"),
        format!("{me} added the user operator (admin)"),
        format!("operator paused {WORKFLOWS}"),
        "operator retried F".into(),
        "operator cancelled F".into(),
        "operator saved the credential partners/b".into(),
        "admin saved the credential partners/c".into(),
        format!("command:ops resumed {WORKFLOWS}"),
        format!("{me} removed the user operator"),
    ];
    assert_eq!(entries.iter().rev().map(line).collect::<Vec<_>>(), expected);
}

#[test]
fn a_damaged_audit_note_is_named_and_holds_up_no_other() {
    let home = Home::new().with("config/audit-notes/damaged.json", "{");
    for name in 0..10 {
        assert!(home.run_with_input(&["credentials", "set", &format!("g/{name}")], r#"{"password": "hush"}"#).0);
    }
    let gateway = home.start();
    home.await_sql("SELECT count(*) FROM audit", "10");
    eventually("the warning", || gateway.log().contains("audit-notes/damaged.json").then_some(()));
}

#[test]
fn bash_completes_commands_and_their_values() {
    let script = Home::new().must(&["completions", "bash"]);
    let complete = |words: &str, last: &str, before: &str| {
        let ask = format!(
            "{script}\nCOMP_WORDS=({words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); _eaglegate eaglegate {last} {before}; echo ${{COMPREPLY[@]}}"
        );
        String::from_utf8(Command::new("bash").args(["-c", &ask]).output().unwrap().stdout).unwrap()
    };
    assert_eq!(complete("eaglegate re", "re", "eaglegate"), "result records retry resume reload\n");
    assert_eq!(complete("eaglegate tasks --status fa", "fa", "--status"), "failed\n");
}
