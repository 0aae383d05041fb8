//! Files, ACKs and TSRs by mail, through aiosmtpd.

use serde_json::{Value, json};

use crate::support::partners::{Partner, shell};
use crate::support::*;

const SIGN_IN: &str = "a sign-in was tried";

fn sink(home: &Home, server: &Partner) -> Value {
    let cfg = json!({
        "host": "127.0.0.1", "port": server.port, "ca_file": home.adopt(server, "cert.pem"),
        "from": "Gateway <gateway@example.com>", "to": "ops@example.com; \"Desk, Zoë\" <desk@example.com>",
    });
    json!({"sink": "s", "type": "MAIL", "credentials": {"user_id": "gateway", "password": "sesame"}, "cfg": cfg})
}

#[test]
fn a_file_arrives_as_an_attachment_and_its_name_stays_text() {
    let (server, gateway) = (Partner::smtp("starttls"), Home::impatient(3).start());
    let sink = with_cfg(&sink(&gateway.home, &server), json!({"subject": "Holdings {name} of {correlationId}"}));
    let content = b"a,b\n.\r\n\xff\n";
    let answer = gateway.deliver(&sink, "Société \"A\"; x=1.csv", content).expect("SUCCESS");
    assert_eq!(answer.text("location"), "mailto:ops@example.com,desk@example.com");
    let [mail] = server.received().try_into().unwrap();
    assert_eq!(mail["recipients"], json!(["ops@example.com", "desk@example.com"]));
    assert_eq!(mail["files"], json!({"Société \"A\"; x=1.csv": base64(content)}));
    assert_eq!(
        mail["headers"]["Subject"],
        format!("Holdings Société \"A\"; x=1.csv of {}", answer.text("correlationId"))
    );

    // A mail reader would decode this name to a line break and a header.
    gateway.deliver(&sink, "=?utf-8?q?=0D=0ABcc=3A?={correlationId}.csv", content).expect("SUCCESS");
    let mail = server.received().remove(1);
    assert_has(mail["headers"]["Subject"].as_str().unwrap(), "?utf-8?q?=0D=0ABcc=3A?={correlationId}.csv of D_");
    assert_has(&mail["files"].to_string(), "?utf-8?q?=0D=0ABcc=3A?=");

    let with = |cfg: Value| gateway.deliver(&with_cfg(&sink, cfg), "a.csv", content);
    assert_eq!(with(json!({"to": "busy@example.com"})).expect("SUCCESS").text("attempts"), "2");
    let refused = with(json!({"to": ["ops@example.com", "nobody@example.com"]})).expect("FAILED");
    assert_eq!(refused.says(400, "no such mailbox").text("attempts"), "1");
    with(json!({"max_size": "4 B"})).says(400, "larger than the sink's max_size of 4 B");
    assert_eq!(server.received().len(), 3);
}

#[test]
fn the_password_goes_only_to_the_right_server_over_tls() {
    let gateway = Home::impatient(2).start();
    let [server, implicit, plain] = ["starttls", "implicit", "plain"].map(Partner::smtp);
    let (home, deliver) = (&gateway.home, |sink: &Value| gateway.deliver(sink, "a.csv", b"a"));

    for ca_file in [json!(home.adopt(&implicit, "cert.pem")), Value::Null] {
        deliver(&with_cfg(&sink(home, &server), json!({ "ca_file": ca_file }))).says(400, "invalid peer certificate");
    }
    deliver(&sink(home, &plain)).says(400, "offers no STARTTLS");
    assert!(!server.log().contains(SIGN_IN) && plain.received().is_empty());

    let mut wrong = sink(home, &server);
    wrong["credentials"]["password"] = "wrong".into();
    deliver(&wrong).says(400, "Check the credentials");
    assert_has(&server.log(), SIGN_IN);

    let fingerprint = shell(&implicit.path(""), "openssl x509 -noout -fingerprint -sha256 -in cert.pem | tr -d '\\n'");
    let pinned =
        json!({"tls": "implicit", "ca_file": null, "tls_fingerprint": String::from_utf8(fingerprint).unwrap()});
    deliver(&with_cfg(&sink(home, &implicit), pinned)).expect("SUCCESS");
    let mut relay = with_cfg(&sink(home, &plain), json!({"tls": false}));
    relay.as_object_mut().unwrap().remove("credentials");
    deliver(&relay).expect("SUCCESS");
    assert_eq!([&server, &implicit, &plain].map(|each| each.received().len()), [0, 1, 1]);
    assert_has(&home.must(&["check", "--connect"]), "No problems");
}

#[test]
fn a_message_chooses_only_among_the_listed_recipients() {
    let (server, home) = (Partner::smtp("starttls"), Home::new());
    let home = home.clone().with("eaglegate.toml", home.mail_endpoint("email", &server));
    let on_disk = with_cfg(&sink(&home, &server), json!({"allowed_recipients": ["audit@example.com"]}));
    let gateway =
        home.with(&format!("{DISTRIBUTIONS}/mail.json"), json!({"sinks": {"s": on_disk}}).to_string()).start();

    let by_mail = [("ACKDeliveryMethod", "EMAIL"), ("ReplyDeliveryMethod", "email")];
    gateway.send(small_load("L", &[by_mail[0], by_mail[1], ("CustomReplyLocation", "Audit@example.com")])).accepted();
    let mails = server.await_received(2);
    let mail = |name: &str| mails.iter().find(|mail| mail["headers"]["Subject"] == name).unwrap();
    assert_eq!(mail("L_ACK.xml")["recipients"], json!(["ops@example.com"]));
    assert_eq!(mail("L_TSR.xml")["recipients"], json!(["audit@example.com"]));
    let tsr = base64::Engine::decode(
        &base64::prelude::BASE64_STANDARD,
        mail("L_TSR.xml")["files"]["L_TSR.xml"].as_str().unwrap(),
    );
    Answer::of_file(String::from_utf8(tsr.unwrap()).unwrap()).expect("SUCCESS");
    for stranger in
        ["other@example.com", "ops@example.com, other@example.com", "ops@example.com &lt;other@example.com>"]
    {
        let load = small_load("M", &[by_mail[1], ("CustomReplyLocation", stranger)]);
        gateway.send(load).refused(105, "ReplyDeliveryMethod cannot be used");
    }

    let with = |cfg: Value| {
        let profile = json!({"include": "mail.json", "data_sinks": [{"sink": "s", "cfg": cfg}]}).to_string();
        distribute("D_{GUID}", "a.csv", b"a", inline(&profile))
    };
    gateway.send(with(json!({"recipients": "other@example.com"}))).refused(110, "listed neither in to nor in");
    for key in ["to", "To", "from", "allowed_recipients"] {
        gateway.send(with(json!({ key: "other@example.com" }))).refused(110, "counts only in a profile on disk");
    }
    gateway.send(with(json!({"port": 9}))).refused(110, "cannot reach 127.0.0.1:9");
    gateway.run(with(json!({"recipients": "audit@example.com"}))).expect("SUCCESS");
    assert_eq!(server.await_received(3)[2]["recipients"], json!(["audit@example.com"]));
}
