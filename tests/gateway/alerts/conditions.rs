//! Alerts about states that last.

use reqwest::Method;

use super::*;
use crate::support::partners::{Gpg, MAKE_CERTIFICATE, shell};

#[test]
fn a_stream_that_stands_still_is_told_once_by_two_nodes() {
    let chat = Partner::chat_hook();
    let rule = chat_settings(&chat, "on = 'stalled'\nstreams = 'eagle_ml-2-0_default_cm_execwkfl'");
    let home = Home::new().with("eaglegate.toml", format!("lease = '2s'\n{rule}"));
    let nodes = [home.start(), home.start()];
    let blocked = home.block_lane();
    nodes[0].send(small_load("L", &[])).accepted();
    assert_has(text(&chat.await_received(1)[0]), "The stream `eagle_ml-2-0_default_cm_execwkfl` stands still");
    drop(blocked);
    home.await_calm();
    assert_eq!(states(&chat.received()), ["stalled raised", "stalled recovered"]);

    home.must(&["pause", "eagle_ml-2-0_default_cm_execwkfl"]);
    nodes[1].send(small_load("M", &[])).accepted();
    home.sql("UPDATE paused_streams SET paused_at = now() - interval '2h'; UPDATE tasks SET accepted_at = now() - interval '2h'");
    assert_has(text(&chat.await_received(3)[2]), "has paused it, and tasks have been waiting for over an hour");
}

#[test]
fn streams_that_cannot_receive_or_collect_are_told_of() {
    let (chat, mut ftp) = (Partner::chat_hook(), Partner::vsftpd(false, ""));
    let cfg = format!("{{ host = '127.0.0.1', port = {}, tls = false }}", ftp.port);
    let home = Home::new()
        .with("eaglegate.toml", format!("lease = '2s'\n{}", chat_settings(&chat, "on = 'failing'")))
        .with("streams/acme.toml", format!("handler = 'receive'\n[endpoint]\ntype = 'FTP'\ncfg = {cfg}"))
        .with(
            "streams/bank.toml",
            format!("handler = 'collect'\npoll_interval = '1s'\n[endpoint]\ntype = 'FTP'\ncfg = {cfg}"),
        );
    ftp.stop();
    let gateway = home.start();
    let told = chat.await_received(2).iter().map(text).collect::<String>();
    assert_has(&told, "The stream `acme` cannot fetch from its endpoint\nWhy: `cannot connect");
    assert_has(&told, "The stream `bank` cannot fetch from its endpoint");
    let overview = gateway.on_admin_listener(Method::GET, "/console/overview").basic_auth(ADMIN.0, Some(ADMIN.1));
    let overview = Answer::of(overview).body;
    assert!(overview.contains("acme cannot fetch") && !overview.contains("needs attention"), "{overview}");
    ftp.resume();
    home.await_calm();
    assert_eq!(
        states(&chat.received()),
        ["failing raised", "failing raised", "failing recovered", "failing recovered"]
    );
}

#[test]
fn keys_and_the_certificate_are_told_of_before_they_expire() {
    let (chat, gpg) = (Partner::chat_hook(), Gpg::new());
    gpg.run(
        "$G --quick-gen-key Soon future-default default 20d; $G --export Soon > soon.pgp
         $G --faked-system-time 20200101T000000 --quick-gen-key Past future-default default 1y; $G --export Past > past.pgp
         $G --quick-gen-key Ours ed25519 cert never
         $G --quick-add-key $($G --with-colons -k Ours | awk -F: '/^fpr/ { print $10; exit }') ed25519 sign 3d
         $G --export-secret-keys Ours > ours.pgp",
    );
    let settings = "lease = '2s'\ntls_certificate = 'cert.pem'\ntls_key = 'key.pem'";
    let home = Home::new().with("eaglegate.toml", format!("{settings}\n{}", chat_settings(&chat, "on = 'expiry'")));
    for file in ["acme.asc", "soon.pgp", "past.pgp", "ours.pgp"] {
        home.clone().with(&format!("{CERTIFICATES}/{file}"), std::fs::read(gpg.path(file)).unwrap());
    }
    shell(&home.path(""), &format!("{MAKE_CERTIFICATE} -days 5"));
    let _gateway = home.start();
    let told = chat.await_received(4).iter().map(text).collect::<Vec<_>>().join("\n");
    for expected in [
        r"The partner's OpenPGP key `Soon` \(\w+\) expires in 19 d",
        r"The partner's OpenPGP key `Past` \(\w+\) expired at 2020-12-31",
        r"Our OpenPGP key `Ours` \(\w+\) expires in 2 d",
        "Our TLS certificate expires in 4 d",
    ] {
        assert!(regex::Regex::new(expected).unwrap().is_match(&told), "{expected} in {told}");
    }
    assert_has(&home.must(&["key", "list"]), "Ours  (expires ");

    shell(&home.path(""), &format!("{MAKE_CERTIFICATE} -days 90"));
    home.must(&["reload"]);
    assert_has(text(&chat.await_received(5)[4]), "Recovered: Our TLS certificate has been renewed");
    home.await_alerts();
    assert_eq!(chat.received().len(), 5);
}
