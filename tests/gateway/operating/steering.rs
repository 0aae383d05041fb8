use nix::sys::signal::Signal;

use super::*;

#[test]
fn a_pause_holds_on_all_nodes_and_through_a_restart_and_keeps_the_order() {
    let home = Home::new();
    let (first, second) = (home.start(), home.start());
    assert_eq!(home.must(&["pause", FRONT_DOOR]), format!("{FRONT_DOOR} is paused.\n"));
    home.must(&["pause", WORKFLOWS]);
    let rename = |id: &str| {
        let record = transaction("", "genericEntity", &format!("<entityId>E</entityId><entityName>{id}</entityName>"));
        inline_load(id, "e.xml", data(&record).as_bytes(), &[])
    };
    first.send(rename("ONE")).accepted();
    second.send(extract("OUT", "PRICEEXTRACT", &[])).accepted();
    home.await_sql("SELECT count(*) FROM tasks WHERE is_parked", "2");
    second.send(rename("TWO")).accepted();
    home.put("cmw/in/held.xml", RECORDS);
    second.send(staged_load("HELD", "held.xml", &[])).accepted();

    let elsewhere = "<sendTo>http://x/eagle_ml-2-0_default_in_xml</sendTo>";
    let user = data(&transaction("", "user", "<userId>U</userId>"));
    let of_another_feed = |id: &str| with_header(&inline_load(id, "u.xml", user.as_bytes(), &[]), elsewhere);
    second.run(of_another_feed("FREE")).expect("SUCCESS");
    assert!(second.end_with(Signal::SIGTERM) && first.end_with(Signal::SIGTERM));
    let gateway = home.start();
    gateway.run(of_another_feed("FREE2")).expect("SUCCESS");
    ["ONE", "TWO", "OUT"].iter().for_each(|id| _ = gateway.await_state(id, "paused"));
    let streams = home.must(&["streams"]);
    let line = streams.lines().find(|line| line.starts_with(WORKFLOWS)).unwrap();
    assert!(line.contains("paused by command:") && line.contains("  3  ") && line.contains("ONE, "), "{streams}");

    home.must(&["resume", FRONT_DOOR]);
    gateway.await_task("OUT").expect("NO_DATA");
    gateway.await_state("ONE", "paused");
    home.must(&["resume", WORKFLOWS]);
    gateway.await_task("HELD").expect("SUCCESS");
    assert_has(&home.records("genericEntity"), "<entityName>TWO<");
    refuses(&home, &["pause", "eaglegate_delivr"], "Did you mean eaglegate_deliver?");
}

#[test]
fn a_retry_sends_only_to_the_sink_that_failed() {
    let home = Home::impatient(2);
    home.profile("two", &[folder_sink("good"), folder_sink("blocked")]);
    home.put("blocked/f.txt", "in the way");
    let gateway = home.start();
    gateway.run(distribute("D", "f.txt", b"news", named("two"))).expect("FAILED");
    let step = gateway.ids(&["--stream", "eaglegate_deliver", "--status", "failed"]);
    refuses(&home, &["retry", &step], "is a step of D; retry that");
    refuses(&home, &["retry", "D", "--wait"], "D failed again.");

    ["good/f.txt", "blocked/f.txt"].iter().for_each(|file| std::fs::remove_file(home.center(file)).unwrap());
    let (succeeded, output) = home.run(&["retry", "UNKNOWN", "D", "--wait"]);
    assert!(!succeeded && output.contains("D is done.") && output.contains("correlationId UNKNOWN"), "{output}");
    assert_eq!([home.names("good"), home.names("blocked")], [vec![], vec!["f.txt".to_owned()]]);
    refuses(&home, &["retry", "D"], "D has not failed");
    refuses(&home, &["cancel", "D"], "D has ended");
    let page = gateway.page(ADMIN, "/console/tasks/D").body;
    assert_eq!(page.matches("Retried by command:").count(), 4, "{page}");
}

#[test]
fn a_cancel_ends_a_task_with_its_steps_and_tells_its_sender() {
    let home = Home::new();
    home.profile("one", &[folder_sink("out")]);
    let gateway = home.start();
    home.must(&["pause", "eaglegate_deliver"]);
    home.put("inbound/d.xml", distribute("D", "f.txt", b"news", named("one")));
    home.await_sql("SELECT count(*) FROM tasks WHERE stream = 'eaglegate_deliver' AND is_parked", "1");
    assert_eq!(home.must(&["cancel", "D"]), "D is cancelled.\n");
    home.reply("D_TSR").expect("FAILED").says(200, "cancelled by command:");
    home.must(&["resume", "eaglegate_deliver"]);
    home.await_sql("SELECT count(*) FROM open_tasks", "0");
    assert!(home.names("out").is_empty());

    gateway.retry("D").expect("SUCCESS");
    assert_eq!(home.await_file("out/f.txt"), "news");
    eventually("the new TSR", || (home.reply("D_TSR").text("status") == "SUCCESS").then_some(()));

    gateway.send(staged_load("EARLY", "never.zip", &[])).accepted();
    home.must(&["cancel", "EARLY"]);
    gateway.send(staged_load("AGAIN", "never.zip", &[])).accepted();
}

#[test]
fn a_load_that_is_cancelled_while_it_runs_stores_nothing() {
    let gateway = Gateway::with_settings("lease = '120s'");
    let held = gateway.home.hold("LOCK TABLE records IN EXCLUSIVE MODE");
    gateway.send(small_load("SLOW", &[])).accepted();
    eventually("its progress", || {
        (gateway.await_state("SLOW", "running")["detail"] == "Records so far: 1").then_some(())
    });
    assert_has(&gateway.page(ADMIN, "/console/tasks/SLOW").body, "Records so far: 1");
    gateway.home.must(&["cancel", "SLOW"]);
    drop(held);
    gateway.run(small_load("NEXT", &[])).expect("SUCCESS");
    assert_eq!(gateway.home.keys("genericEntity"), "NEXT");
    gateway.retry("SLOW").expect("SUCCESS");
    assert_eq!(gateway.home.keys("genericEntity"), "NEXT SLOW");
}

#[test]
fn a_retry_cuts_short_the_wait_between_two_attempts() {
    let home =
        Home::new().with(&format!("streams/{WORKFLOWS}.toml"), "first_retry_delay = '1h'\nlongest_retry_delay = '1h'");
    home.put("placed/small.xml", "in the way");
    let gateway = home.start();
    gateway.send(small_load("P", &[("LocalFileFolder", "placed")])).accepted();
    assert_has(gateway.await_state("P", "retrying")["detail"].as_str().unwrap(), "small.xml exists already");
    assert_eq!(gateway.ids(&["--status", "retrying"]), "P");
    std::fs::remove_file(home.center("placed/small.xml")).unwrap();
    assert_eq!(home.must(&["retry", "P", "--wait"]), "P is done.\n");
    assert_has(&gateway.page(ADMIN, "/console/tasks/P").body, "An attempt failed: ");
}

#[test]
fn a_notification_that_failed_is_listed_and_can_be_retried() {
    let home = Home::new().with("streams/eaglegate_notify.toml", "attempts = 1");
    home.put("answers", "a file where a folder should be");
    let gateway = home.start();
    let reply_to_folder = [("ReplyDeliveryMethod", "FILE"), ("CustomReplyLocation", "answers")];
    gateway.run(small_load("L", &reply_to_folder)).expect("SUCCESS");
    let notice = eventually("the notification to fail", || gateway.tasks(&["--status", "failed"]).pop());
    assert_eq!([&notice["reference"], &notice["kind"]], ["L/2", "notify"]);

    std::fs::remove_file(home.center("answers")).unwrap();
    home.must(&["retry", "L/2"]);
    assert_has(&home.await_file("answers/L_TSR.xml"), "SUCCESS");
    refuses(&home, &["retry", "OTHER/2"], "no task that you may see");
}

#[test]
fn only_an_admin_steers_and_only_readers_see_the_whole() {
    let gateway = Gateway::start();
    let [submitter, reader, spoke] = ["submit", "read", "spoke"].map(|role| gateway.add_user(role, role));
    gateway.load(&entity("SECRET_FUND"));
    gateway.run(extract("X", "ENTITYEXTRACT", &[])).expect("SUCCESS");
    let codes = |method: Method, path: &str| {
        let request =
            |(name, password)| gateway.on_admin_listener(method.clone(), path).basic_auth(name, Some(password));
        [submitter, reader, spoke].map(|user| Answer::of(request(user)).code)
    };
    for path in ["tasks/X/retry", "tasks/X/cancel", "streams/eaglegate_notify/pause", "streams/eaglegate_notify/resume"]
    {
        assert_eq!(codes(Method::POST, &format!("/eagle/v2/{path}")), [403; 3], "{path}");
    }
    let seen = [
        ("/eagle/v2/streams", [403, 200, 403]),
        ("/metrics", [403, 200, 403]),
        ("/console/overview", [403, 200, 403]),
        ("/eagle/v2/audit", [403; 3]),
        ("/console/audit", [403; 3]),
        ("/console/submit", [200, 403, 403]),
        ("/console/tasks/X", [404, 200, 404]),
        ("/eagle/v2/tasks/X/result", [404, 403, 404]),
        ("/", [200; 3]),
    ];
    seen.iter().for_each(|(path, expected)| assert_eq!(codes(Method::GET, path), *expected, "{path}"));
    assert_has(&gateway.page(spoke, "/console/tasks").body, "There is no task yet.");
    let [for_reader, for_admin] = [reader, ADMIN].map(|user| gateway.page(user, "/console/tasks/X").body);
    assert!(for_admin.contains("/result") && !for_reader.contains("/result") && !for_reader.contains("SECRET_FUND"));
    assert_eq!(["/console/tasks", "/metrics", "/"].map(|path| gateway.get(path).code), [404; 3]);
}
