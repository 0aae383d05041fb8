//! Single faults, each at the one moment at which it matters.

use nix::sys::signal::Signal;
use reqwest::Method;

use super::cluster::Cluster;
use super::fault::{Blow, LOST_LISTENER, SILENCE_IN_COPY};
use super::link::{Link, Trap};
use super::work::{Kind, Work};
use crate::support::*;

/// Sends a request whose answer may never come.
fn send_aside(node: &Gateway, request: String) -> impl FnOnce() + use<> {
    let request = node.soap(request);
    || _ = std::thread::spawn(|| request.send())
}

#[test]
fn a_commit_whose_answer_is_lost_is_not_taken_for_a_duplicate() {
    let cluster = Cluster::start(1);
    let node = &cluster.nodes[0];
    // The second try may pick another of the cut connections. Then a 503 is right, as the outcome is unknown.
    let is_acknowledged = |number| {
        let work = Work(Kind::Large, number);
        let (id, request) = (work.to_string(), node.soap(work.request()));
        let mut sender = None;
        let caught = cluster.catch("Large accepted", || sender = Some(std::thread::spawn(|| Answer::of(request))));
        cluster.database_links[0].cut();
        drop(caught);
        let answer = sender.unwrap().join().unwrap();
        let ack = (answer.code != 503).then(|| answer.accepted());
        cluster.home.await_sql(&format!("SELECT state FROM tasks WHERE correlation_id = '{id}'"), "succeeded");
        ack.is_some()
    };
    let number = (1..=10).find(|&number| is_acknowledged(number)).expect("an ACK in ten rounds");
    let work = Work(Kind::Large, number);
    node.send(work.request()).refused(1, &work.to_string());
}

#[test]
fn a_staged_file_that_outlives_its_commit_is_not_loaded_again() {
    let mut cluster = Cluster::start(1);
    let home = cluster.home.clone();
    let stage = |id: &str| home.put("cmw/in/daily.xml", data(&entity(id)));
    stage("MONDAY");
    let cause = send_aside(&cluster.nodes[0], staged_load("Staged-1", "daily.xml", &[]));
    Blow::KilledAfter.strike(&mut cluster, "Staged accepted", cause);
    cluster.nodes[0].await_task("Staged-1").expect("SUCCESS");
    assert_eq!(home.names("cmw/in"), ["daily.xml"]);

    cluster.nodes[0].send(staged_load("Late-2", "daily.xml", &[])).accepted();
    Blow::KilledAfter.strike(&mut cluster, "Late saved", || stage("TUESDAY"));
    cluster.nodes[0].await_task("Late-2").expect("SUCCESS");
    cluster.nodes[0].send(staged_load("Late-3", "daily.xml", &[])).accepted();
    stage("WEDNESDAY");
    cluster.nodes[0].await_task("Late-3").expect("SUCCESS");
    assert_eq!(home.keys("genericEntity"), "MONDAY TUESDAY WEDNESDAY");
}

#[test]
fn the_upload_of_a_killed_node_is_removed_by_the_next_attempt() {
    let (mut cluster, work) = (Cluster::start(1), Work(Kind::Distribution, 1));
    let cause = send_aside(&cluster.nodes[0], work.request());
    Blow::KilledBefore.strike(&mut cluster, "Distribution/deliver saved", cause);
    cluster.nodes[0].await_task("Distribution-1").expect("SUCCESS");
    assert_eq!(cluster.sshd.names("out"), [work.file_name()]);
}

#[test]
fn a_node_that_falls_silent_in_a_statement_holds_up_nobody() {
    let cluster = Cluster::start(2);
    let [first, second] = [&cluster.nodes[0], &cluster.nodes[1]];
    Link::spring(&cluster.database_links, SILENCE_IN_COPY, || {
        _ = first.send(Work(Kind::Large, 1).request()).accepted()
    });
    second.await_task("Large-1").expect("SUCCESS");

    // Its intake has written a correlation id that the client now sends to the other node.
    let request = small_load("TWICE", &[("ReplyDeliveryMethod", "FILE")]);
    let before_commit = Trap::Silence(|bytes| super::http::has(bytes, "INSERT INTO task_keys"));
    Link::spring(&cluster.database_links, before_commit, send_aside(first, request.clone()));
    first.signal(Signal::SIGSTOP);
    Answer::of(second.soap(request).timeout(std::time::Duration::from_secs(60))).accepted();
}

#[test]
fn all_works_without_the_hints_of_other_nodes() {
    let cluster = Cluster::start(2);
    let ([first, second], home) = ([&cluster.nodes[0], &cluster.nodes[1]], &cluster.home);
    home.await_sql("SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'LISTEN%'", "2");
    for link in cluster.database_links.chunks(1) {
        Link::spring(link, LOST_LISTENER, || _ = home.sql("NOTIFY eaglegate"));
    }
    let steer = |node: &Gateway, action: &str| {
        let path = format!("/eagle/v2/streams/eagle_ml-2-0_default_cm_execwkfl/{action}");
        node.on_admin_listener(Method::POST, &path)
            .basic_auth(ADMIN.0, Some(ADMIN.1))
            .send()
            .unwrap()
            .error_for_status()
            .unwrap();
    };
    steer(first, "pause");
    second.send(small_load("HELD", &[])).accepted();
    second.send(Work(Kind::Distribution, 1).request()).accepted();
    home.await_sql("SELECT count(*) FROM tasks WHERE is_parked AND finished_at IS NULL", "2");
    steer(first, "resume");
    first.signal(Signal::SIGSTOP);
    ["HELD", "Distribution-1"].into_iter().for_each(|id| _ = second.await_task(id).expect("SUCCESS"));
}

#[test]
fn a_load_that_ends_its_node_each_time_fails_and_lets_the_next_one_by() {
    let home =
        Home::new().with("streams/eagle_ml-2-0_default_cm_execwkfl.toml", "attempts = 2\nfirst_retry_delay = '10ms'");
    let mut gateway = home.start();
    home.sql(
        "CREATE FUNCTION linger() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(600); RETURN NEW; END';
         CREATE TRIGGER linger BEFORE INSERT ON records FOR EACH ROW WHEN (NEW.key = 'DEADLY') EXECUTE FUNCTION linger()",
    );
    ["DEADLY", "NEXT"].into_iter().for_each(|id| _ = gateway.send(small_load(id, &[])).accepted());
    let is_settled = |home: &Home| home.sql("SELECT count(*) FROM open_tasks") == "0";
    for kills in 0.. {
        let is_lingering = || home.sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'") == "1";
        if eventually("the next attempt", || is_settled(&home).then_some(true).or(is_lingering().then_some(false))) {
            break;
        }
        // The first node had no cause to suspect it, and may not have shown it as running yet.
        assert!(kills <= 2);
        gateway.end_with(Signal::SIGKILL);
        gateway = home.start();
    }
    gateway.await_task("DEADLY").expect("FAILED").says(200, "its node died");
    assert_eq!(home.keys("genericEntity"), "NEXT");
}

#[test]
fn a_long_transaction_does_not_make_each_task_read_past_all_that_have_ended() {
    const ENDED: u64 = 50_000;
    let gateway = Gateway::start();
    let _backup = gateway.home.hold("SELECT pg_current_xact_id()");
    gateway.home.sql(&format!(
        "INSERT INTO tasks (id, turn, from_client, follows_parent, correlation_id, entry_stream, stream, owner)
         SELECT id, nullif(id % 2, 0) * id, false, false, '', '', 'eaglegate_deliver', ''
         FROM (SELECT nextval('task_numbers') AS id FROM generate_series(1, 2 * {ENDED})) numbers;
         UPDATE tasks SET state = 'succeeded', finished_at = now()"
    ));
    for index in ["tasks_in_lane", "tasks_to_claim"] {
        let counts = || {
            let query =
                format!("SELECT idx_scan, idx_tup_read FROM pg_stat_user_indexes WHERE indexrelname = '{index}'");
            gateway.home.sql(&query).split('|').map(|count| count.parse().unwrap()).collect::<Vec<u64>>()
        };
        eventually(&format!("short scans of {index}"), || {
            let before = counts();
            let after = eventually("more scans", || {
                gateway.run(small_load("L_{GUID}", &[("ReplyDeliveryMethod", "FILE")])).expect("SUCCESS");
                Some(counts()).filter(|after| after[0] > before[0] + 20)
            });
            ((after[1] - before[1]) / (after[0] - before[0]) < ENDED / 50).then_some(())
        });
    }
}

#[test]
fn a_load_whose_turn_commits_late_is_not_passed_over() {
    let gateway = Gateway::start();
    gateway.run(small_load("LATE", &[])).expect("SUCCESS");
    let home = &gateway.home;
    home.sql("DELETE FROM records");
    let retry = home
        .hold("UPDATE tasks SET state = 'ready', finished_at = NULL, report = NULL, turn = nextval('task_numbers')");
    // The lane raises its floor by the clock, and has had several chances after this many looks.
    let looks = || home.sql("SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'tasks_in_lane'");
    for _ in 0..3 {
        let before = looks();
        gateway.run(small_load("L_{GUID}", &[])).expect("SUCCESS");
        eventually("the lane to look again", || (looks() != before).then_some(()));
    }
    retry.commit();
    home.await_sql("SELECT count(*) FROM records WHERE key = 'LATE'", "1");
}

/// When the answer to a commit is lost, the node asks this to tell its own task from a duplicate.
#[test]
fn a_task_is_recognised_as_its_own_request_even_after_it_has_run() {
    let gateway = Gateway::start();
    gateway.run(small_load("LOAD", &[])).expect("SUCCESS");
    gateway.run(extract("EXTRACT", "ENTITYEXTRACT", &[])).expect("SUCCESS");
    gateway.home.sql(&format!(
        "CREATE FUNCTION is_same(bigint, float8, text, text, text, bytea, text) RETURNS boolean LANGUAGE sql AS $$ {} $$",
        include_str!("../../../src/queue/sql/is_same_request.sql")
    ));
    let is_same = |id: &str, payload: &str| {
        gateway.home.sql(&format!(
            "SELECT is_same(id, 600, owner, job, request, {payload}, NULL)
             FROM tasks JOIN task_inputs ON task_id = id WHERE correlation_id = '{id}' AND from_client
             AND num_nonnulls(payload, payload_file) = 1"
        ))
    };
    assert_eq!([is_same("EXTRACT", "NULL"), is_same("LOAD", "payload"), is_same("LOAD", "'other'")], ["t", "t", "f"]);
}
