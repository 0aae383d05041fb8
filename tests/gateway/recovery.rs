use nix::sys::signal::{Signal, kill};

use crate::support::*;

#[test]
fn what_was_acknowledged_survives_a_kill() {
    let gateway = Gateway::start();
    let home = gateway.home.clone();
    let lane = home.block_lane();
    gateway.send(small_load("SMALL", &[("ReplyDeliveryMethod", "FILE")])).accepted();
    gateway.send(inline_load("LARGE", "s.xml", data(&securities(1_000)).as_bytes(), &[])).accepted();
    gateway.send(staged_load("WAITING", "late.xml", &[])).accepted();
    gateway.end_with(Signal::SIGKILL);
    eventually("Postgres to follow the gateway", || home.postmaster().is_none().then_some(()));
    drop(lane);

    let gateway = home.start_with(&[("EAGLEGATE_ADMIN_PASSWORD", "only the first start reads this")]);
    home.put("cmw/in/late.xml", RECORDS);
    for id in ["SMALL", "LARGE", "WAITING"] {
        gateway.await_task(id).expect("SUCCESS");
    }
    home.reply("SMALL_TSR").expect("SUCCESS");
    assert_eq!(home.sql("SELECT count(*) FROM records"), "1005");

    gateway.end_with(Signal::SIGKILL);
    home.start().send(small_load("SMALL", &[])).refused(1, "SMALL");
}

#[test]
fn a_stop_answers_waiting_callers_and_hands_back_the_rest() {
    let gateway = Gateway::with_settings("stop_grace = '300ms'");
    let home = gateway.home.clone();
    let lock = home.hold("LOCK records");
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| gateway.run(small_load("STUCK", &[])));
        home.await_sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'", "1");
        gateway.signal(Signal::SIGTERM);
        caller.join().unwrap().expect("IN_PROGRESS");
    });
    assert!(gateway.end_with(Signal::SIGCONT));
    assert!(home.postmaster().is_none());
    drop(lock);
    home.start().await_task("STUCK").expect("SUCCESS");
}

#[test]
fn the_gateway_outlives_its_postgres() {
    let gateway = Gateway::start();
    gateway.run(small_load("BEFORE", &[])).expect("SUCCESS");
    let crashed = gateway.home.postmaster().unwrap();
    kill(crashed, Signal::SIGQUIT).unwrap();
    eventually("a new Postgres", || gateway.home.postmaster().filter(|&pid| pid != crashed));
    eventually("readiness", || (gateway.get("/readyz").code == 200).then_some(()));
    gateway.run(small_load("AFTER", &[])).expect("SUCCESS");
    assert_eq!(gateway.home.keys("genericEntity"), "AFTER BEFORE");
}

#[test]
fn without_its_database_a_node_accepts_nothing_and_loses_nothing() {
    let server = Gateway::start();
    server.home.sql("CREATE DATABASE outside");
    let url = format!("postgres://eaglegate@localhost/outside?host={}", server.home.path("postgres").display());
    let home = Home::new();
    let gateway = home.start_with(&[("DATABASE_URL", &url)]);
    gateway.run(small_load("BEFORE", &[])).expect("SUCCESS");
    assert!(!home.path("postgres").exists());

    server.home.sql("ALTER DATABASE outside ALLOW_CONNECTIONS false");
    server.home.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = 'outside'");
    home.put("inbound/a.xml", small_load("FILE", &[]));
    assert_eq!(gateway.send(small_load("DURING", &[])).fault(503, "database").header("retry-after"), "2");
    assert_eq!([gateway.get("/healthz").code, gateway.get("/readyz").code], [200, 503]);
    server.home.sql("ALTER DATABASE outside ALLOW_CONNECTIONS true");
    gateway.run(small_load("DURING", &[])).expect("SUCCESS");
    home.reply("FILE_TSR").expect("SUCCESS");

    let refusal = |home: &Home, url: &str| {
        let mut command = home.command(&["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]);
        String::from_utf8(command.env("DATABASE_URL", url).output().unwrap().stderr).unwrap()
    };
    assert_has(&refusal(&Home::new(), &url), "belongs to another home");
    server.home.sql("CREATE DATABASE empty");
    assert_has(&refusal(&home, &url.replace("outside", "empty")), "belongs to another database");
}

#[test]
fn a_suspended_node_lets_go_of_the_lane() {
    let home = Home::new().with("eaglegate.toml", "lease = '2s'");
    let (first, second) = (home.start(), home.start());
    first.signal(Signal::SIGSTOP);
    let lock = home.hold("LOCK records");
    let trade = transaction("", "warehouseTrade", "<amount>1</amount>");
    let id = second.send(data(&trade)).accepted().text("correlationId");
    home.await_sql("SELECT count(*) FROM pg_stat_activity WHERE wait_event_type = 'Lock'", "1");
    second.signal(Signal::SIGSTOP);
    drop(lock);
    first.signal(Signal::SIGCONT);
    first.await_task(&id).expect("SUCCESS");

    second.signal(Signal::SIGCONT);
    second.run(small_load("AFTER", &[])).expect("SUCCESS");
    assert!(second.await_task(&id).all("reason").is_empty(), "it was applied once");
}

#[test]
fn a_load_that_the_database_refuses_fails_alone_after_its_retries() {
    let policy = "attempts = 3\nfirst_retry_delay = '10ms'";
    let gateway = Home::new().with("streams/eagle_ml-2-0_default_cm_execwkfl.toml", policy).start();
    let home = &gateway.home;
    home.sql("ALTER TABLE records ADD CONSTRAINT no_poison CHECK (key <> 'POISON')");
    let lane = home.block_lane();
    for id in ["BEFORE", "POISON", "AFTER"] {
        gateway.send(small_load(id, &[])).accepted();
    }
    drop(lane);
    gateway.await_task("AFTER").expect("SUCCESS");
    gateway.get("/eagle/v2/tasks/POISON").expect("FAILED").says(200, "(after 3 attempts)");
    assert_eq!(home.keys("genericEntity"), "AFTER BEFORE");
    home.sql("ALTER TABLE records DROP CONSTRAINT no_poison");
    gateway.retry("POISON").expect("SUCCESS");
}

#[test]
fn the_private_postgres_passes_from_a_command_to_a_node_and_on_to_the_next() {
    let home = Home::new();
    let (first, second) = std::thread::scope(|scope| {
        let adding =
            scope.spawn(|| home.run_with_input(&["user", "add", "u", "--role=load", "--password-stdin"], "sésame"));
        eventually("the command to run Postgres", || home.path("postgres/supervisor.lock").exists().then_some(()));
        let nodes = (home.start(), home.start());
        assert!(adding.join().unwrap().0);
        nodes
    });
    Answer::of(first.soap_as(("u", "sésame"), small_load("BEFORE", &[]))).accepted();
    assert!(first.end_with(Signal::SIGTERM));
    eventually("readiness", || (second.get("/readyz").code == 200).then_some(()));
    second.run(small_load("AFTER", &[])).expect("SUCCESS");
    assert_eq!(home.keys("genericEntity"), "AFTER BEFORE");
}
