//! Alerts about tasks that fail, and about refused files.

use reqwest::Method;

use super::*;

#[test]
fn a_failed_load_is_told_once_by_two_nodes_and_so_is_its_recovery() {
    let (chat, mail, home) = (Partner::chat_hook(), Partner::smtp("starttls"), Home::new());
    let endpoints = chat_settings(&chat, "[[alerts]]\nto = ['chat', 'ops']") + &home.mail_endpoint("ops", &mail);
    let home = home.with("eaglegate.toml", format!("console_url = 'https://gateway.example/'\n{endpoints}"));
    let nodes = [home.start(), home.start()];
    let id = "&lt;!channel&gt; @here `*now*` [a](b)";
    nodes[0].run(failing_load(id, "positions.xml")).says(204, "SECRET_FUND");

    let alert = chat.await_received(1).remove(0);
    let link = "https://gateway.example/console/tasks/%3C%21channel%3E%20%40here%20%60%2Anow%2A%60%20%5Ba%5D%28b%29";
    let expected = [
        "[eaglegate local] The task `‹!channel› @\u{200b}here '*now*' [a](b)` of `admin` (load `positions.xml`) has failed",
        "Why: 1 of 2 records failed. A record names an entity that is not known (reason 204).",
        "What to do: See the failed records in the console. Load what they lack and retry, or have a corrected file sent.",
        link,
    ];
    assert_eq!(text(&alert), expected.join("\n"));
    assert_eq!(alert["alert"]["correlationId"], "<!channel> @here `*now*` [a](b)");
    let page = nodes[1].on_admin_listener(Method::GET, link.trim_start_matches("https://gateway.example"));
    assert_has(&Answer::of(page.basic_auth(ADMIN.0, Some(ADMIN.1))).body, "positions.xml");
    let by_mail = mail.await_received(1).remove(0);
    assert_has(by_mail["headers"]["Subject"].as_str().unwrap(), "[eaglegate local] The task <!channel> @here");
    assert_has(text(&by_mail), expected[1]);
    assert_has(text(&by_mail), link);
    let metrics = Answer::of(nodes[1].on_admin_listener(Method::GET, "/metrics").basic_auth(ADMIN.0, Some(ADMIN.1)));
    assert_has(&metrics.body, "eaglegate_alerts_open{kind=\"failed\"} 1");

    nodes[1].load(&entity("SECRET_FUND"));
    home.must(&["retry", "<!channel> @here `*now*` [a](b)", "--wait"]);
    home.await_calm();
    assert_eq!(states(&chat.received()), ["failed raised", "failed recovered"]);
    assert_eq!(mail.received().len(), 2);
    assert!(!json!([chat.received(), mail.received()]).to_string().contains("SECRET"));
}

#[test]
fn a_thousand_failures_of_one_cause_are_a_few_messages() {
    let chat = Partner::chat_hook();
    let home = Home::new().with("eaglegate.toml", chat_settings(&chat, "on = 'failed'\nrepeat_after = '2s'"));
    let nodes = [home.start(), home.start()];
    home.must(&["pause", "eagle_ml-2-0_default_cm_execwkfl"]);
    std::thread::scope(|scope| {
        for sender in 0..8 {
            let send =
                |id: &str| nodes[0].soap(failing_load(id, &format!("{id}.xml"))).send().unwrap().error_for_status();
            scope.spawn(move || (0..125).for_each(|number| _ = send(&format!("L{sender}_{number}")).unwrap()));
        }
    });
    home.must(&["resume", "eagle_ml-2-0_default_cm_execwkfl"]);
    let last = eventually("all to be counted", || chat.received().pop().filter(|last| last["alert"]["count"] == 1000));
    assert_has(text(&last), "This is the latest of 1000 with the same cause since");
    assert!(chat.received().len() <= 5, "{:?}", states(&chat.received()));

    // Another cause does not wait for the pause of the first.
    let before = chat.received().len();
    nodes[1].run(inline_load("DAMAGED", "cut.xml", b"<EagleML><refer", &[])).expect("FAILED");
    let alert = chat.await_received(before + 1).remove(before);
    assert_eq!((&alert["alert"]["state"], &alert["alert"]["correlationId"]), (&json!("raised"), &json!("DAMAGED")));
}

#[test]
fn a_delivery_that_keeps_failing_recovers_only_if_the_file_arrives() {
    let (chat, mut partner) = (Partner::chat_hook(), Partner::https());
    let home = Home::impatient(1_000_000).with("eaglegate.toml", chat_settings(&chat, "on = 'failed, failing'"));
    let cfg = json!({"url": format!("https://{}/in", partner.address()), "ca_file": home.adopt(&partner, "cert.pem")});
    home.profile("acme", &[json!({"sink": "web", "type": "HTTP", "credentials": {"token": "sesame"}, "cfg": cfg})]);
    partner.stop();
    let gateway = home.start();
    gateway.send(distribute("D1", "1.csv", b"1", named("acme"))).accepted();
    let alert = chat.await_received(1).remove(0);
    assert_has(
        text(&alert),
        "The delivery of `D1` to `acme/web` keeps failing\nWhy: `the request failed: Connection refused",
    );
    partner.resume();
    home.await_calm();
    assert_eq!(states(&chat.received()), ["failing raised", "failing recovered"]);

    // The task and its step fail together, and give one alert.
    partner.stop();
    gateway.send(distribute("D2", "2.csv", b"2", named("acme"))).accepted();
    chat.await_received(3);
    home.clone().with("streams/eaglegate_deliver.toml", "attempts = 1").must(&["reload"]);
    gateway.await_task("D2").expect("FAILED");
    home.await_alerts();
    assert_eq!(states(&chat.received())[2..], ["failing raised", "failed raised"]);
    assert_eq!(gateway.get("/eagle/v2/alerts").json()["alerts"].as_array().unwrap().len(), 1);
}

#[test]
fn a_rule_is_narrowed_to_streams_and_a_cancelled_task_is_no_news() {
    let chat = Partner::chat_hook();
    let home = Home::new().with("eaglegate.toml", chat_settings(&chat, "streams = 'acme'\non = ['failed', 'Refused']"));
    let gateway = home.with("streams/acme.toml", "handler = 'control'\nfolder = 'acme'").start();
    let home = &gateway.home;
    gateway.run(failing_load("ELSEWHERE", "a.xml")).expect("FAILED");
    home.put("acme/waiting.xml", staged_load("WAITING", "never.zip", &[]));
    home.reply("WAITING_ACK").accepted();
    home.must(&["cancel", "WAITING"]);
    home.put("acme/broken.xml", data("<a></SECRET_VALUE>"));
    let refusal = chat.await_received(1).remove(0);
    assert_has(text(&refusal), "The file `broken.xml` was refused by the stream `acme`");
    assert!(!refusal.to_string().contains("SECRET"), "{refusal}");

    home.put("acme/failing.xml", failing_load("HERE", "b.xml"));
    home.reply("HERE_TSR").expect("FAILED");
    home.await_alerts();
    assert_eq!(states(&chat.received()), ["refused raised", "failed raised"]);
    assert_eq!(chat.received()[1]["alert"]["correlationId"], "HERE");
}

#[test]
fn a_failed_dry_run_is_not_told() {
    let chat = Partner::chat_hook();
    let gateway = Home::new().with("eaglegate.toml", chat_settings(&chat, "on = 'failed'")).start();
    let file = data(&position("F", "S1", 1));
    gateway.run(inline_load("DRY", "positions.xml", file.as_bytes(), &[("DryRun", "Y")])).expect("FAILED");
    gateway.run(failing_load("REAL", "positions.xml")).expect("FAILED");
    gateway.home.await_alerts();
    let alerts = chat.await_received(1);
    assert_eq!((alerts.len(), &alerts[0]["alert"]["correlationId"]), (1, &"REAL".into()));
    assert_eq!(alerts[0]["alert"]["count"], 1);
}
