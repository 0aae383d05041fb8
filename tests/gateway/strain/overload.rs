//! Too many clients, slow ones, wrong ones, and a load that does not end.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::thread::scope;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::json;

use super::*;

#[test]
fn a_flood_gets_503_in_bounded_memory_and_all_that_was_acknowledged_is_loaded() {
    let gateway = Gateway::with_settings("max_pending_requests = 20");
    gateway.run(small_load("FIRST", &[])).expect("SUCCESS");
    let (lock, refused) = (gateway.home.hold("LOCK task_inputs IN SHARE MODE"), AtomicUsize::new(0));
    let content = data(&entity("E")) + &" ".repeat(300_000);
    scope(|scope| {
        for client in 0..60 {
            let (gateway, refused, content) = (&gateway, &refused, &content);
            scope.spawn(move || {
                let message = inline_load(&format!("FLOOD{client}"), "a.xml", content.as_bytes(), &[]);
                let answer = eventually("room", || {
                    let answer = gateway.soap(message.as_str()).send().unwrap();
                    if answer.status() != 503 {
                        return Some(answer.text().unwrap());
                    }
                    assert_eq!(answer.headers()["retry-after"], "2");
                    refused.fetch_add(1, Relaxed);
                    None
                });
                assert_has(&answer, "<isNegative>false</isNegative>");
            });
        }
        eventually("refusals", || (refused.load(Relaxed) >= 100).then_some(()));
        gateway.get("/eagle/v2/tasks/FIRST").expect("SUCCESS");
        drop(lock);
    });
    gateway.run(small_load("LAST", &[])).expect("SUCCESS");
    (0..60).for_each(|client| assert_eq!(gateway.await_task(&format!("FLOOD{client}")).text("status"), "SUCCESS"));
    assert_eq!(std::fs::read_dir(gateway.home.path("data/payloads")).unwrap().count(), 60, "a refusal leaves no file");
    gateway.assert_peak_below(250 * MIB);
}

fn begin_request(gateway: &Gateway, beginning: &str) -> TcpStream {
    let mut stream = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
    write!(stream, "POST /EagleMLWebService20 HTTP/1.1\r\nHost: localhost\r\n{beginning}").unwrap();
    stream
}

#[test]
fn slow_clients_make_way_for_good_ones() {
    let gateway = Gateway::with_settings("max_slow_requests = 10");
    gateway.run(small_load("FIRST", &[])).expect("SUCCESS");
    let signed_in = format!("Authorization: Basic {}\r\n", base64(format!("{}:{}", ADMIN.0, ADMIN.1).as_bytes()));
    let kinds = ["", &signed_in, "Content-Type: multipart/related; boundary=b\r\n"];
    let stall = |index: usize| begin_request(&gateway, &format!("{}Content-Length: 999\r\n\r\n<", kinds[index % 3]));
    let sent_away = |clients: &[TcpStream]| {
        let has_answer =
            |client: &&TcpStream| client.set_nonblocking(true).and_then(|()| client.peek(&mut [0])).is_ok();
        clients.iter().filter(has_answer).count()
    };
    let slow: Vec<TcpStream> = (0..90).map(stall).collect();
    let _unfinished_heads: Vec<TcpStream> = (0..30).map(|_| begin_request(&gateway, "Content-")).collect();
    eventually("all but ten to be sent away", || (sent_away(&slow) >= 80).then_some(()));
    assert_eq!(sent_away(&slow), 80);

    let mut answer = [0; 2_000];
    let length = slow.iter().find_map(|mut client| client.read(&mut answer).ok()).unwrap();
    for part in ["HTTP/1.1 503", "retry-after: 2", "more than 10 requests wait for their body", "max_slow_requests"] {
        assert_has(&String::from_utf8_lossy(&answer[..length]), part);
    }
    gateway.run(small_load("SMALL", &[])).expect("SUCCESS");
    gateway.load(&securities(3_000));
}

#[test]
fn clients_may_have_all_the_files_that_the_system_allows() {
    let (home, (_, most)) = (Home::new(), getrlimit(Resource::RLIMIT_NOFILE).unwrap());
    let mut serve = home.command(&["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]);
    // SAFETY: the closure makes one system call and allocates nothing.
    unsafe { serve.pre_exec(move || Ok(setrlimit(Resource::RLIMIT_NOFILE, 256, most)?)) };
    let mut serve = serve.stderr(Stdio::null()).spawn().unwrap();
    eventually("the gateway to serve", || home.run(&["streams"]).0.then_some(()));
    let limits = std::fs::read_to_string(format!("/proc/{}/limits", serve.id())).unwrap();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(serve.id() as i32), nix::sys::signal::SIGTERM).unwrap();
    assert!(serve.wait().unwrap().success());
    assert_has(&limits.split_whitespace().collect::<Vec<_>>().join(" "), &format!("Max open files {most} {most}"));
}

#[test]
fn wrong_passwords_do_not_keep_out_the_right_ones() {
    let gateway = Gateway::start();
    let [known, newcomer] = ["known", "newcomer"].map(|name| gateway.add_user(name, "load"));
    Answer::of(gateway.soap_as(known, small_load("{GUID}", &[]))).accepted();
    let (is_over, refused) = (AtomicBool::new(false), AtomicUsize::new(0));
    let answers = scope(|scope| {
        // Many connections repeat admin's old password, and a few guess at another user's.
        for client in 0..44 {
            let (gateway, is_over, refused) = (&gateway, &is_over, &refused);
            scope.spawn(move || {
                for attempt in (0..100).take_while(|_| !is_over.load(Relaxed)) {
                    let guess = format!("{client} {attempt}");
                    let user = if client < 40 { (ADMIN.0, "the old one") } else { (known.0, guess.as_str()) };
                    assert!([401, 429].contains(&Answer::of(gateway.soap_as(user, "")).code));
                    refused.fetch_add(1, Relaxed);
                }
            });
        }
        eventually("refusals", || (refused.load(Relaxed) >= 100).then_some(()));
        let answers = [ADMIN, known, newcomer].map(|user| Answer::of(gateway.soap_as(user, small_load("{GUID}", &[]))));
        is_over.store(true, Relaxed);
        answers
    });
    answers.into_iter().for_each(|answer| _ = answer.accepted());
    assert_eq!(gateway.log().matches("password user=\"admin\"").count(), 1, "a repeated password is checked once");
}

#[test]
fn a_password_that_was_wrong_works_once_it_is_set() {
    let gateway = Gateway::start();
    let send = || Answer::of(gateway.soap_as(("late", "sésame"), small_load("{GUID}", &[])));
    assert_eq!([send().code, send().code], [401; 2]);
    gateway.add_user("late", "load");
    send().accepted();
}

#[test]
fn a_long_load_holds_up_only_later_loads_of_its_feed() {
    let gateway = Gateway::with_settings("lease = '10min'");
    let home = &gateway.home;
    gateway.load(&(entity("E") + &security("LAST", "")));
    // The load has written thousands of records when it comes to this one.
    let lock = home.hold("SELECT FROM records WHERE key = 'LAST^CUSIP' FOR UPDATE");
    let huge = data(&(securities(12_000) + &security("LAST", "<issueName>Changed</issueName>")));
    gateway.send(inline_load("HUGE", "huge.gz", &gzip(&huge), &[])).accepted();
    home.await_sql("SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = 'transactionid'", "t");

    gateway.send(inline_load("LATER", "later.xml", data(&security("LATER", "")).as_bytes(), &[])).accepted();
    gateway.load(&entity("OTHER_FEED"));
    home.put("inbound/dropped.xml", extract("DROPPED", "genericEntity", &[]));
    eventually("the dropped file's task", || (gateway.get("/eagle/v2/tasks/DROPPED").code == 200).then_some(()));
    gateway.await_task("DROPPED").expect("SUCCESS");
    for more in [&[][..], &[("DeltaBased", "Y"), ("DeltaBasedUID", "desk")]] {
        assert_eq!(texts(&gateway.extract("genericEntity", more), "entityId"), "E OTHER_FEED");
    }
    assert_has(&gateway.get("/eagle/v2/entities").body, "entityId");
    gateway.deliver(&json!({"sink": "s", "type": "FILE", "cfg": {"location": "out"}}), "a.txt", b"a").expect("SUCCESS");
    assert_eq!(gateway.get("/readyz").code, 200);
    ["HUGE", "LATER"]
        .into_iter()
        .for_each(|id| _ = gateway.get(&format!("/eagle/v2/tasks/{id}")).expect("IN_PROGRESS"));

    drop(lock);
    ["HUGE", "LATER"].into_iter().for_each(|id| _ = gateway.await_task(id).expect("SUCCESS"));
}
