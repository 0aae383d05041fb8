//! What could stop or hide work: silence, a read-only database, a clock, a panic, a full disk, and large neighbours.

use std::thread::{self, sleep};

use reqwest::Method;

use super::cluster::{Cluster, LEASE};
use super::fault::{SILENCE_IN_COPY, limit_files};
use super::http::has;
use super::link::{Link, Trap};
use super::work::{Kind, Work};
use crate::support::*;

const WORKFLOWS: &str = "eagle_ml-2-0_default_cm_execwkfl";

#[track_caller]
fn await_success(home: &Home, work: Work) {
    home.await_sql(&format!("SELECT state FROM tasks WHERE correlation_id = '{work}' AND from_client"), "succeeded");
}

#[track_caller]
fn assert_no_attempt_failed(home: &Home) {
    assert_eq!(home.sql("SELECT task_id, text FROM task_events WHERE is_fault"), "");
}

#[track_caller]
fn await_readiness(node: &Gateway, code: u16) {
    eventually(&format!("/readyz to give {code}"), || (node.get("/readyz").code == code).then_some(()));
}

/// Sends it again after a 503, as a client must.
fn send_until_answered(node: &Gateway, work: Work) {
    eventually("an ACK", || (node.send(work.request()).code == 200).then_some(()));
}

#[test]
fn a_node_whose_idle_connections_fall_silent_goes_on_and_says_so() {
    let cluster = Cluster::start(1);
    let (node, home) = (&cluster.nodes[0], &cluster.home);
    node.load(&entity("EXTRACTED"));
    cluster.database_links[0].silence();
    for work in [Work(Kind::Small, 1), Work(Kind::Extract, 2)] {
        send_until_answered(node, work);
        await_success(home, work);
    }
    eventually("a poll", || (node.get("/eagle/v2/tasks/Small-1").code == 200).then_some(()));
    for what in ["apply loads", "claim tasks", "accept tasks", "listen for hints"] {
        node.await_log(&format!("cannot {what}: Postgres did not answer"));
    }
    assert_no_attempt_failed(home);
}

#[test]
fn silence_in_the_middle_of_a_task_costs_it_no_attempt() {
    let cluster = Cluster::start(1);
    let (node, home) = (&cluster.nodes[0], &cluster.home);
    node.load(&entity("EXTRACTED"));
    let in_extract = Trap::Silence(|bytes| has(bytes, "<entityId>EXTRACTED"));
    for (trap, work) in [(SILENCE_IN_COPY, Work(Kind::Large, 1)), (in_extract, Work(Kind::Extract, 2))] {
        Link::spring(&cluster.database_links, trap, || send_until_answered(node, work));
        await_success(home, work);
    }
    for (number, step) in (3..).zip(["Extract claimed", "Extract saved", "Extract finished"]) {
        let work = Work(Kind::Extract, number);
        let caught = cluster.catch(step, || send_until_answered(node, work));
        cluster.database_links[0].silence();
        drop(caught);
        await_success(home, work);
    }
    node.await_log("cannot run a task: Postgres did not answer");
    assert_no_attempt_failed(home);
}

#[test]
fn a_read_only_database_is_an_outage_that_costs_no_attempt() {
    let cluster = Cluster::start(2);
    let (node, home) = (&cluster.nodes[0], &cluster.home);
    let (delivery, load) = (Work(Kind::Distribution, 1), Work(Kind::Small, 2));
    let (sink, lane) = (cluster.sink_link.stall(), home.block_lane());
    [delivery, load].into_iter().for_each(|work| send_until_answered(node, work));
    home.await_sql("SELECT state FROM tasks WHERE stream = 'eaglegate_deliver'", "running");

    home.configure_postgres("default_transaction_read_only", "on");
    drop((sink, lane));
    await_readiness(node, 503);
    node.send(Work(Kind::Small, 3).request()).fault(503, "read-only");
    home.await_sql("SELECT due_at < now() FROM tasks WHERE stream = 'eaglegate_deliver'", "t");
    home.configure_postgres("default_transaction_read_only", "off");

    [delivery, load].into_iter().for_each(|work| await_success(home, work));
    await_readiness(node, 200);
    assert_no_attempt_failed(home);
}

#[test]
fn a_failover_loses_no_task_and_costs_no_attempt() {
    let mut cluster = Cluster::start(1);
    let (home, standby) = (cluster.home.clone(), cluster.start_standby());
    let (delivery, load) = (Work(Kind::Distribution, 1), Work(Kind::Large, 2));
    let gate = home.hold("SELECT pg_advisory_xact_lock(0, hashtext(step)) FROM unnest('{Large finished, Distribution/deliver saved}'::text[]) step");
    [delivery, load].into_iter().for_each(|work| send_until_answered(&cluster.nodes[0], work));
    home.await_sql("SELECT count(*) >= 2 FROM pg_locks WHERE objsubid = 2 AND NOT granted", "t");

    cluster.switch_to(standby);
    drop(gate);
    await_readiness(&cluster.nodes[0], 503);
    sleep(LEASE);
    cluster.promote();

    [delivery, load].into_iter().for_each(|work| await_success(&home, work));
    assert_eq!(cluster.sshd.names("out"), [delivery.file_name()]);
    assert_no_attempt_failed(&home);
}

#[test]
fn tasks_do_not_wait_when_the_database_clock_steps_back() {
    // One gateway only runs the Postgres, whose clock is read from a file.
    let server_home = Home::new().with("eaglegate.toml", "");
    let mut clock = tempfile::NamedTempFile::new().unwrap();
    clock.as_file_mut().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644)).unwrap();
    std::fs::write(&clock, "+0h").unwrap();
    let _server = server_home.start_with(&[
        ("LD_PRELOAD", "/usr/$LIB/faketime/libfaketimeMT.so.1"),
        ("FAKETIME_TIMESTAMP_FILE", clock.path().to_str().unwrap()),
        ("FAKETIME_NO_CACHE", "1"),
        ("FAKETIME_DONT_FAKE_MONOTONIC", "1"),
        ("FAKETIME_DISABLE_SHM", "1"),
    ]);
    server_home.sql("CREATE DATABASE outside");
    let url = format!("postgres://eaglegate@localhost/outside?host={}", server_home.path("postgres").display());
    let gateway = Home::new().start_with(&[("DATABASE_URL", &url)]);
    gateway.load(&entity("EXTRACTED"));
    let streams = [WORKFLOWS, "eagle_ml-2-0_default_out_q"];
    streams.iter().for_each(|stream| _ = gateway.home.must(&["pause", stream]));
    let queued = [Work(Kind::Small, 1), Work(Kind::Extract, 2)];
    queued.into_iter().for_each(|work| send_until_answered(&gateway, work));

    let now = || server_home.sql("SELECT extract(epoch FROM now())::bigint").parse::<i64>().unwrap();
    let before = now();
    std::fs::write(&clock, "-3h").unwrap();
    assert!(now() < before, "libfaketime is installed");
    streams.iter().for_each(|stream| _ = gateway.home.must(&["resume", stream]));
    queued.into_iter().for_each(|work| _ = gateway.await_task(&work.to_string()).expect("SUCCESS"));
    gateway.await_log("clock has stepped back");
}

#[test]
fn a_panic_is_logged_with_its_task_and_fails_no_other() {
    let policy = "attempts = 2\nfirst_retry_delay = '10ms'";
    let home = Home::new().with("eaglegate.toml", "archive_grace = '2y'");
    let gateway = home.with(&format!("streams/{WORKFLOWS}.toml"), policy).start();
    gateway.send(staged_load("BUG", "never.xml", &[])).accepted();
    gateway.home.await_sql("SELECT state FROM tasks", "waiting");
    // Adding the grace to this date overflows.
    gateway.home.sql("UPDATE tasks SET accepted_at = '262142-01-01', due_at = now()");
    gateway
        .home
        .await_sql("SELECT error FROM tasks", "the gateway hit a bug; its log has the details (after 2 attempts)");
    let log = gateway.log();
    let line = log.lines().find(|line| line.contains("panicked")).unwrap();
    ["ERROR", "BUG", "overflow"].iter().for_each(|part| assert_has(line, part));
    gateway.clear_log();
    gateway.run(small_load("NEXT", &[])).expect("SUCCESS");
}

#[test]
fn readyz_says_when_the_home_or_the_database_is_full() {
    let cluster = Cluster::start(1);
    let (node, home) = (&cluster.nodes[0], &cluster.home);
    await_readiness(node, 200);
    limit_files(node.pid(), "30000");
    assert_eq!(node.get("/readyz").code, 503);
    node.await_log("not ready: the home takes no payload");
    limit_files(node.pid(), "unlimited");
    await_readiness(node, 200);

    // As on a full disk, a row without a payload still finds room.
    home.sql(
        "CREATE FUNCTION no_space() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
         CREATE TRIGGER no_space BEFORE INSERT ON task_inputs FOR EACH ROW WHEN (NEW.payload IS NOT NULL)
         EXECUTE FUNCTION no_space()",
    );
    node.send(small_load("REFUSED", &[])).fault(503, "disk_full");
    assert_eq!(node.get("/readyz").code, 503);
    node.await_log("not ready: the database takes no task");
    home.sql("DROP TRIGGER no_space ON task_inputs");
    await_readiness(node, 200);
    assert_eq!(home.sql("SELECT count(*) FROM tasks"), "0");
}

#[test]
fn a_stream_without_progress_shows_in_the_log_the_metrics_and_the_overview() {
    let gateway = Gateway::with_settings("lease = '1s'");
    let page = |path| Answer::of(gateway.on_admin_listener(Method::GET, path).basic_auth(ADMIN.0, Some(ADMIN.1))).body;
    let not_stalled = format!("eaglegate_stream_stalled_seconds{{stream=\"{WORKFLOWS}\"}} 0\n");
    assert_has(&page("/metrics"), &not_stalled);
    let lane = gateway.home.block_lane();
    gateway.send(small_load("HELD", &[])).accepted();
    gateway.await_log(&format!("has ready tasks and makes no progress stream=\"{WORKFLOWS}\""));
    assert!(!page("/metrics").contains(&not_stalled));
    assert_has(&page("/console/overview"), "is stalled");

    drop(lane);
    gateway.await_log("no longer stalled");
    assert_has(&page("/metrics"), &not_stalled);
    assert!(!page("/console/overview").contains("is stalled"));
}

#[test]
fn a_small_extract_or_query_does_not_wait_for_long_ones() {
    let cluster = Cluster::start(1);
    let (node, home) = (&cluster.nodes[0], &cluster.home);
    node.load(&(entity("EXTRACTED") + &security("S", "")));
    // Whoever reads a security waits at the gate.
    home.sql(
        "CREATE POLICY gate ON records USING (feed <> 'genericSMF' OR pg_advisory_xact_lock_shared(1, 1) IS NOT NULL);
         ALTER TABLE records ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
    );
    thread::scope(|scope| {
        let gate = home.hold("SELECT pg_advisory_xact_lock(1, 1)");
        let long: Vec<String> = (0..5).map(|number| format!("LONG{number}")).collect();
        long.iter().for_each(|id| _ = node.send(extract(id, "SMFEXTRACT", &[])).accepted());
        home.await_sql("SELECT count(*) FROM tasks WHERE is_large AND state = 'ready'", "1");
        let queries = [(); 2].map(|()| scope.spawn(|| node.get("/eagle/v2/securities")));

        assert_has(&node.extract("ENTITYEXTRACT", &[]), "EXTRACTED");
        assert_has(&node.get("/eagle/v2/entities").body, "EXTRACTED");
        assert_eq!(home.sql("SELECT count(*) FROM open_tasks"), "5");

        drop(gate);
        long.iter().for_each(|id| _ = node.await_task(id).expect("SUCCESS"));
        queries.into_iter().for_each(|query| assert_has(&query.join().unwrap().body, "CUSIP"));
    });
    assert_no_attempt_failed(home);
}

#[test]
fn a_small_delivery_does_not_wait_for_large_ones_to_its_server() {
    let cluster = Cluster::start(1);
    let (node, home) = (&cluster.nodes[0], &cluster.home);
    let send_large = |number: usize| {
        let name = format!("large{number}.txt");
        home.put(&format!("cmw/in/{name}"), data(&" ".repeat(5 << 20)));
        let parameters = [("WorkflowName", "eagle_wrf_distribute"), ("WorkflowData", &name), named("partner")];
        node.send(rtr(&format!("LARGE{number}"), &parameters)).accepted();
    };
    let in_upload = Trap::Silence(|bytes| bytes.len() > 10_000);
    for number in 0..5 {
        Link::spring(std::slice::from_ref(&cluster.sink_link), in_upload, || send_large(number));
    }
    send_large(5);
    home.await_sql("SELECT count(*) FROM tasks WHERE stream = 'eaglegate_deliver' AND state = 'waiting'", "1");

    node.run(distribute("SMALL", "small.txt", b"news", named("partner"))).expect("SUCCESS");
    assert_eq!(home.sql("SELECT count(*) FROM open_tasks WHERE from_client"), "6");
    cluster.sink_link.cut();
    cluster.await_tasks_so_far();
    assert_eq!(home.sql("SELECT DISTINCT state FROM tasks"), "succeeded");
}
