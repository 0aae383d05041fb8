//! Changing the configuration while nodes run.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use nix::sys::signal::Signal;

use super::*;
use crate::support::partners::{MAKE_CERTIFICATE, shell};

const ACME: &str = "handler = 'workflow'\nfolder = 'acme'";

fn on_stream(stream: &str, id: &str) -> String {
    distribute(id, &format!("{id}.txt"), b"text", named("desk")).replace(
        "<taskParameters>",
        &format!("<taskParameters><taskParameter><name>StreamName</name><value>{stream}</value></taskParameter>"),
    )
}

/// Runs `change` while `send` is called again and again, and returns the number of calls.
fn while_sending(send: impl Fn(usize) + Sync, change: impl FnOnce()) -> usize {
    struct SetOnDrop<'a>(&'a AtomicBool);
    impl Drop for SetOnDrop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let is_done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        let sender = scope.spawn(|| (0..).take_while(|_| !is_done.load(Relaxed)).map(&send).count());
        let done = SetOnDrop(&is_done);
        change();
        drop(done);
        sender.join().unwrap()
    })
}

#[test]
fn a_reload_is_in_force_on_all_nodes_when_it_returns_and_drops_no_request() {
    let home = Home::new();
    home.profile("desk", &[folder_sink("desk")]);
    let nodes = [home.start(), home.start()];
    let send = |number: usize| _ = nodes[number % 2].send(small_load(&format!("L{number}"), &[])).accepted();
    let sent = while_sending(send, || {
        for round in 0..3 {
            let name = format!("acme{round}");
            home.clone().with(&format!("streams/{name}.toml"), ACME.replace("acme", &name));
            assert_eq!(home.must(&["reload"]), format!("Reloaded on 2 nodes:\n  added streams/{name}.toml\n"));
            for (number, node) in nodes.iter().enumerate() {
                node.run(on_stream(&name, &format!("D{round}_{number}"))).expect("SUCCESS");
            }
            home.put(&format!("{name}/dropped.xml"), on_stream(&name, &name));
            home.reply(&format!("{name}_TSR")).expect("SUCCESS");
        }
    });
    home.await_sql(
        "SELECT count(*) FROM tasks WHERE correlation_id LIKE 'L%' AND state = 'succeeded'",
        &sent.to_string(),
    );

    home.clone().with("eaglegate.toml", "sync_wait = '5s'\ntime_zone = 'Asia/Tokyo'");
    home.clone().with("schedules/often.toml", "cron = '* * * * * *'\nexpect = 'none'\nwithin = '1s'");
    let printed = home.must(&["reload"]);
    assert_has(&printed, "  added schedules/often.toml\n  added time_zone\n");
    assert_has(&printed, "These settings change only with a restart: sync_wait.");
    assert_has(&home.must(&["audit"]), "added schedules/often.toml, added time_zone; waiting for a restart: sync_wait");
    home.await_sql("SELECT count(*) > 0 FROM tasks WHERE correlation_id LIKE 'often%' AND report LIKE '%JST%'", "t");
    let again = home.must(&["reload"]);
    assert_eq!(again, "Reloaded on 2 nodes, with no change.\nThese settings change only with a restart: sync_wait.\n");
}

#[test]
fn a_configuration_with_problems_is_refused_whole() {
    let home = Home::new().with("eaglegate.toml", "");
    home.profile("desk", &[folder_sink("desk")]);
    let gateway = home.start();
    let home = home
        .with("streams/good.toml", ACME)
        .with("streams/bad.toml", "handler = 'load'\n\nconcurency = 2")
        .with("feeds/level.toml", "order = 1\nkey = [")
        .with("eaglegate.toml", "[endpoints.chat]\ntype = 'HTTP'\n[endpoints.chat.cfg]\nurl = 'chat.example'");
    let (succeeded, printed) = home.run(&["reload"]);
    assert!(!succeeded, "{printed}");
    assert_has(&printed, "nothing was reloaded");
    assert_has(&printed, "streams/bad.toml: line 3: concurency is unknown. Did you mean concurrency?");
    assert_has(&printed, "feeds/level.toml: line 2: ");
    assert_has(&printed, "eaglegate.toml: line 1: endpoints.chat: url: it must begin with https://");
    gateway.send(on_stream("good", "EARLY")).refused(101, "good");

    gateway.signal(Signal::SIGHUP);
    gateway.await_log("user=\"SIGHUP\"");
    ["streams/bad.toml", "feeds/level.toml", "eaglegate.toml"]
        .iter()
        .for_each(|file| std::fs::remove_file(home.path(file)).unwrap());
    gateway.signal(Signal::SIGHUP);
    gateway.await_log("the reloaded configuration is in force");
    gateway.run(on_stream("good", "LATE")).expect("SUCCESS");

    let reader = gateway.add_user("reader", "read");
    assert_eq!(Answer::of(gateway.request(reader, Method::POST, "/eagle/v2/reload")).code, 403);
}

#[test]
fn a_problem_of_one_node_keeps_all_nodes_as_they_are_and_a_silent_node_catches_up() {
    let home = Home::new().with("eaglegate.toml", "lease = '3s'");
    home.profile("desk", &[folder_sink("desk")]);
    shell(&home.path(""), MAKE_CERTIFICATE);
    let plain = home.start();
    let secure = home.start_with(&[("EAGLEGATE_TLS_CERTIFICATE", "cert.pem"), ("EAGLEGATE_TLS_KEY", "key.pem")]);
    let reload = || Answer::of(plain.request(ADMIN, Method::POST, "/eagle/v2/reload"));
    let is_served = || {
        let mut curl = std::process::Command::new("curl");
        curl.args(["-sf", "--noproxy", "*", "--cacert"])
            .arg(home.path("cert.pem"))
            .arg(format!("{}/healthz", secure.url));
        curl.output().unwrap().status.success()
    };

    home.clone().with("streams/acme.toml", ACME).with("key.pem", "lost");
    let refusal = reload();
    assert_eq!(refusal.code, 422);
    assert_has(&refusal.body, &format!("(process {}): ", secure.pid()));
    plain.send(on_stream("acme", "EARLY")).refused(101, "acme");

    shell(&home.path(""), MAKE_CERTIFICATE);
    assert!(!is_served());
    assert_eq!(reload().json()["changes"], json!(["added streams/acme.toml", "changed the TLS certificate"]));
    assert!(is_served());

    secure.signal(Signal::SIGSTOP);
    shell(&home.path(""), MAKE_CERTIFICATE);
    let reloaded = reload().json();
    assert_eq!(reloaded["nodes"].as_array().unwrap().len(), 1);
    assert_has(&reloaded["silentNodes"].to_string(), &format!("(process {})", secure.pid()));
    secure.signal(Signal::SIGCONT);
    eventually("the silent node to take the certificate", || is_served().then_some(()));
}

#[test]
fn the_tasks_of_a_removed_stream_come_to_their_end() {
    let home = Home::new().with("eaglegate.toml", "lease = '4s'").with("streams/acme.toml", ACME);
    let home = home.with("streams/other.toml", "handler = 'workflow'");
    home.profile("desk", &[folder_sink("desk")]);
    let gateway = home.start();
    for stream in ["acme", "other"] {
        home.must(&["pause", stream]);
        gateway.send(on_stream(stream, stream)).accepted();
        std::fs::remove_file(home.path(&format!("streams/{stream}.toml"))).unwrap();
    }
    assert_has(&home.must(&["reload"]), "removed streams/acme.toml");
    gateway.send(on_stream("acme", "LATE")).refused(101, "acme");
    home.put("acme/late.xml", small_load("DROPPED", &[]));

    assert_has(&home.must(&["streams"]), "acme");
    home.must(&["resume", "acme"]);
    gateway.await_task("acme").expect("SUCCESS");
    assert!(!home.must(&["streams"]).contains("acme"));
    assert_eq!(home.names("acme"), ["late.xml"]);

    // A node that has never known the stream runs its tasks too.
    assert!(gateway.end_with(Signal::SIGTERM));
    let gateway = home.start();
    home.must(&["resume", "other"]);
    gateway.await_task("other").expect("SUCCESS");
}

#[test]
fn a_changed_key_applies_to_the_stored_records_while_both_nodes_load() {
    let home = Home::new().with("feeds/level.toml", "key = ['id', 'day']");
    let nodes = [home.start(), home.start()];
    let level = |number: usize| transaction("", "level", &format!("<id>{}</id><day>{number}</day>", number % 3));
    nodes[0].load(&(0..6).map(level).collect::<String>());
    let send = |number: usize| _ = nodes[number % 2].load(&level(6 + number));
    let sent = while_sending(send, || {
        home.clone().with("feeds/level.toml", "key = ['id']");
        assert_has(&home.must(&["reload"]), "changed feeds/level.toml");
        assert_eq!(home.keys("level"), "0 1 2");
    });

    let last_days = (3 + sent..6 + sent).map(|number| format!("<id>{}</id><day>{number}</day>", number % 3));
    last_days.for_each(|record| assert_has(&home.records("level"), &record));
    assert_eq!(home.keys("level"), "0 1 2");
    assert_eq!(home.sql("SELECT sum(failures) FROM tasks"), "0");
}
