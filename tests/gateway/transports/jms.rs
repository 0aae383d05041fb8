//! ActiveMQ Artemis, with a Qpid JMS client at the other end.

use reqwest::blocking::{Client, Response};

use super::*;

struct Jms {
    broker: Partner,
    url: String,
    client: Client,
}

impl Jms {
    fn start() -> Self {
        let ((broker, url), client) = (Partner::artemis(), Client::builder().no_proxy().timeout(None).build().unwrap());
        Self { broker, url, client }
    }

    fn sink(&self, queue: &str) -> Value {
        let cfg = json!({"host": "localhost", "port": self.broker.port, "tls": false, "queue": queue});
        json!({"sink": "s", "type": "JMS", "cfg": cfg})
    }

    fn receive(&self, queue: &str) -> Response {
        let received = self.client.get(format!("{}/{queue}", self.url)).send();
        received.unwrap_or_else(|error| panic!("no message in {queue}: {error}\n{}", self.broker.log()))
    }

    fn send(&self, queue: &str, text: String) {
        self.client.post(format!("{}/{queue}", self.url)).body(text).send().unwrap();
    }
}

#[test]
fn files_wait_in_a_new_queue_as_text_or_bytes() {
    let (jms, home) = (Jms::start(), Home::impatient(2));
    let sink = jms.sink("files");
    suite(&home, &sink, false, |_| jms.receive("files").bytes().unwrap().into());

    let (gateway, mut ids) = (home.start(), std::collections::HashSet::new());
    let cases: [(&[u8], &str, &str); 4] = [
        ("<a>é</a>".as_bytes(), "auto", "text"),
        ("<a>é</a>".as_bytes(), "bytes", "bytes"),
        (b"<?xml version='1.0' encoding='ISO-8859-1'?><a>\xc3\xa9</a>", "auto", "bytes"),
        (b"\xef\xbb\xbf<a/>", "auto", "bytes"),
    ];
    for (content, setting, expected) in cases {
        gateway.deliver(&with_cfg(&sink, json!({ "message_type": setting })), "a.xml", content).expect("SUCCESS");
        let message = jms.receive("files");
        assert_eq!([&message.headers()["message-type"], &message.headers()["destination"]], [expected, "files"]);
        assert!(ids.insert(message.headers()["message-id"].clone()), "each delivery has an id of its own");
        assert_eq!(message.bytes().unwrap(), content);
    }
    let refused = gateway.deliver(&jms.sink("fixed.mistyped"), "x", b"x").expect("FAILED");
    assert_eq!(refused.says(400, "cannot open the queue fixed.mistyped").text("attempts"), "1");
}

#[test]
fn a_jms_client_sends_text_and_can_tell_its_replies_apart() {
    let jms = Jms::start();
    let stream = json!({"handler": "receive", "role": "load", "endpoint": jms.sink("requests")});
    let home = Home::impatient(1).with("streams/requests.toml", toml::to_string(&stream).unwrap());
    let endpoints = json!({"endpoints": {"jms": jms.sink("replies")}});
    let gateway = home.with("eaglegate.toml", toml::to_string(&endpoints).unwrap()).start();
    let by_jms = [("ReplyDeliveryMethod", "JMS")];

    let records = data(&security("A", "<issueName>café</issueName>"));
    let records = &records[records.find("<EagleML").unwrap()..];
    jms.send("requests", format!("<?xml version='1.0' encoding='ISO-8859-1'?>{records}"));
    let loaded = eventually("the load", || Some(gateway.home.records("genericSMF")).filter(|text| !text.is_empty()));
    assert_has(&loaded, ">café<");
    assert_has(&jms.receive("").text().unwrap(), "localhost");

    gateway.run(inline_load("EARLY", "p.xml", data(&position("F", "A", 1)).as_bytes(), &by_jms)).expect("FAILED");
    let reply = |status: &str| {
        let message = jms.receive("replies");
        assert_eq!([&message.headers()["message-type"], &message.headers()["correlation-id"]], ["text", "EARLY"]);
        let id = message.headers()["message-id"].clone();
        Answer::of_file(message.text().unwrap()).expect(status);
        id
    };
    let first = reply("FAILED");
    gateway.home.await_sql("SELECT count(*) FROM tasks WHERE finished_at IS NULL", "0");
    gateway.load(&entity("F"));
    gateway.retry("EARLY").expect("SUCCESS");
    assert_ne!(first, reply("SUCCESS"));
}
