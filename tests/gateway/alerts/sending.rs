//! The rules, the test alert, and endpoints that are down.

use nix::sys::signal::Signal;

use super::*;

#[test]
fn an_endpoint_that_is_down_loses_no_alert_and_is_told_of_once() {
    let (chat, mail, home) = (Partner::chat_hook(), Partner::smtp("starttls"), Home::new());
    let to_ops = "on = 'failed, failing'\n[[alerts]]\nto = 'ops'\non = 'failing'";
    let home = home.clone().with("eaglegate.toml", chat_settings(&chat, to_ops) + &home.mail_endpoint("ops", &mail));
    let home = home.with("streams/eaglegate_alert.toml", "longest_retry_delay = '100ms'");
    std::fs::write(chat.path("refuse"), "").unwrap();
    let gateway = home.start();
    gateway.run(failing_load("L", "a.xml")).expect("FAILED");
    let about_chat = mail.await_received(1).remove(0);
    assert_has(text(&about_chat), "An alert to `chat` keeps failing");
    assert_has(text(&about_chat), "Why: `the server answered 403 Forbidden`");
    assert!(!about_chat.to_string().contains("SECRET"));

    gateway.load(&entity("SECRET_FUND"));
    gateway.retry("L").expect("SUCCESS");
    home.await_sql("SELECT count(*) FROM tasks WHERE stream = 'eaglegate_alert'", "3");
    assert!(gateway.end_with(Signal::SIGTERM));
    let _gateway = home.start();
    std::fs::remove_file(chat.path("refuse")).unwrap();
    home.await_calm();
    assert_eq!(states(&chat.received()), ["failed raised", "failed recovered"]);
    let [_, recovery] = mail.received().try_into().unwrap();
    assert_has(text(&recovery), "Recovered: An alert to `chat` has succeeded");
}

#[test]
fn a_test_alert_shows_whether_a_rule_works() {
    let (mut chat, gateway) = (Partner::chat_hook(), Gateway::start());
    let home = &gateway.home;
    let fails = |arguments: &[&str], cause: &str| {
        let (succeeded, printed) = home.run(arguments);
        assert!(!succeeded, "{printed}");
        assert_has(&printed, cause);
    };
    fails(&["alerts", "test"], "no rule in [[alerts]] is in force");
    for (rule, problem) in [
        ("[[alerts]]\nto = 'chatt'", "alerts: to: there is no [endpoints.chatt]. Did you mean chat?"),
        ("[[alerts]]\non = 'failed'", "alerts: to is missing"),
        ("[[alerts]]\nto = 'f'\n[endpoints.f]\ntype = 'FILE'", "the endpoint f must have the type HTTP or MAIL"),
        ("on = 'fail'", "alerts: unknown variant `fail`, expected one of `failed`"),
        ("on = []", "on is empty"),
        ("streams = 'eaglegate_delivery'", "Did you mean eaglegate_deliver?"),
        ("stream = 'a'", "alerts: unknown field `stream`"),
    ] {
        home.clone().with("eaglegate.toml", chat_settings(&chat, rule));
        fails(&["check"], problem);
    }
    fails(&["reload"], "eaglegate.toml: line 4: alerts: unknown field `stream`");

    assert_has(&home.clone().with("eaglegate.toml", chat_settings(&chat, "")).must(&["reload"]), "added alerts");
    assert_eq!(home.must(&["alerts", "test", "chat"]), "chat has taken the test alert.\n");
    let [alert] = chat.received().try_into().unwrap();
    assert_has(text(&alert), "This is a test alert");
    assert_has(text(&alert), &format!("{}/console/overview", gateway.admin_url));

    chat.stop();
    fails(&["alerts", "test"], "chat has not taken the test alert: the request failed: Connection refused");
    home.await_calm();
    assert_eq!(home.must(&["alerts", "list", "--json"]), "[]\n");
}
