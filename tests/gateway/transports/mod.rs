//! One suite for every transport, against real servers, and then the habits of SFTP and FTP servers.

mod ftp_servers;
mod inline_profiles;
mod jms;
mod locations;
mod mail;
mod no_overwrite;
mod ssh_servers;
mod web_servers;

use std::io::{BufRead, BufReader, Write};
use std::time::Duration;

use fe2o3_amqp::types::messaging::{Body, Source, TerminusDurability};
use object_store::ObjectStoreExt;
use serde_json::{Value, json};

use crate::support::partners::*;
use crate::support::*;

/// Bytes that do not compress.
fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

/// `fetch` gives the file of a name. A queue has no names to clash.
fn suite(home: &Home, sink: &Value, has_names: bool, fetch: impl Fn(&str) -> Vec<u8>) {
    let gpg = Gpg::new();
    home.must(&["key", "import", &gpg.path("acme.asc")]);
    let gateway = home.start();
    for (name, content) in [("a b é%.csv", &b"first\r\n\n\0"[..]), ("large.bin", &noise(9 << 20))] {
        let answer = gateway.deliver(sink, name, content).expect("SUCCESS");
        std::fs::write(gpg.path("sent"), content).unwrap();
        assert_eq!(answer.text("sha256").as_bytes(), &gpg.run("sha256sum sent")[..64]);
        assert_eq!([answer.text("bytes"), answer.text("attempts")], [content.len().to_string(), "1".into()]);
        assert!(fetch(name) == content, "{name}");
    }
    let sealed = with_cfg(sink, json!({"compression_codec": "GZIP", "encryption_policy": policy("Acme")}));
    let content = data(&securities(6_000));
    gateway.deliver(&sealed, "s.xml", content.as_bytes()).expect("SUCCESS");
    assert!(gpg.open("s.xml.gz.gpg", &fetch("s.xml.gz.gpg")) == content.as_bytes());

    if has_names {
        let again = |if_exists: &str| {
            gateway.deliver(&with_cfg(sink, json!({ "if_exists": if_exists })), "a b é%.csv", b"second")
        };
        again("fail").expect("FAILED").says(400, "exists already");
        assert_eq!(again("skip").all("status"), ["SUCCESS", "SKIPPED"]);
        assert!(fetch("a b é%.csv").starts_with(b"first"));
        again("replace").expect("SUCCESS");
        assert_eq!(fetch("a b é%.csv"), b"second");
    }
    home.must(&["check", "--connect"]);
}

fn folder_suite(home: &Home, sink: &Value, partner: &Partner) {
    let sink = with_cfg(sink, json!({"location": "new/in"}));
    suite(home, &sink, true, |name| partner.read(&format!("files/new/in/{name}")).unwrap());
    assert_eq!(partner.names("new/in"), ["a b é%.csv", "large.bin", "s.xml.gz.gpg"]);

    let gateway = home.start();
    let marked =
        with_cfg(&sink, json!({"location": "marked", "upload_mode": "done_file", "file_name": "{date}-{name}"}));
    gateway.deliver(&marked, "m", b"x").expect("SUCCESS");
    let name = format!("{}-m", home.sql("SELECT to_char(max(accepted_at) AT TIME ZONE 'UTC', 'YYYYMMDD') FROM tasks"));
    assert_eq!(partner.names("marked"), [name.clone(), name + ".done"]);
    let strict = with_cfg(&sink, json!({"location": "missing", "make_dir": false}));
    assert_eq!(
        gateway.deliver(&strict, "m", b"x").expect("FAILED").says(400, "make_dir is false").text("attempts"),
        "1"
    );
    assert_has(&home.run(&["check", "--connect"]).1, "make_dir is false");
}

fn ftp_sink(partner: &Partner) -> Value {
    json!({"sink": "s", "type": "FTP", "cfg": {"host": "127.0.0.1", "port": partner.port}})
}

/// The user's name chooses the server's habit.
fn quirky_sink(server: &Partner, habit: &str) -> Value {
    let credentials = json!({"user_id": habit, "password": "sesame"});
    json!({"sink": "s", "type": "SFTP", "credentials": credentials, "cfg": {"host": "127.0.0.1", "port": server.port}})
}

#[test]
fn sftp() {
    let (home, sshd) = (Home::impatient(2), Partner::sshd());
    home.trust(&sshd);
    folder_suite(&home, &home.sftp_sink(&sshd), &sshd);
    assert!(sshd.log().matches("Accepted publickey").count() <= 5, "connections are used again");
}

#[test]
fn ftp() {
    let (home, server) = (Home::impatient(2), Partner::vsftpd(false, ""));
    folder_suite(&home, &with_cfg(&ftp_sink(&server), json!({"tls": false})), &server);
    home.start().deliver(&ftp_sink(&server), "x", b"x").expect("FAILED").says(400, "offers no TLS");
}

#[test]
fn ftps() {
    let (home, server) = (Home::impatient(2), Partner::vsftpd(true, ""));
    folder_suite(&home, &with_cfg(&ftp_sink(&server), json!({"ca_file": home.adopt(&server, "cert.pem")})), &server);
    home.start().deliver(&ftp_sink(&server), "x", b"x").expect("FAILED").says(400, "ca_file");
}

#[test]
fn file() {
    let partner = Partner::https();
    let home = Home::impatient(2).with("eaglegate.toml", format!("file_sink_root = {:?}", partner.path("files")));
    folder_suite(&home, &json!({"sink": "s", "type": "File", "cfg": {}}), &partner);
}

#[test]
fn http() {
    let (home, server) = (Home::impatient(2), Partner::https());
    let cfg = json!({"url": format!("https://{}/in", server.address())});
    let untrusting = json!({"sink": "s", "type": "HTTP", "credentials": {"token": "sesame"}, "cfg": cfg});
    let mut sink = with_cfg(&untrusting, json!({"ca_file": home.adopt(&server, "cert.pem")}));
    suite(&home, &sink, true, |name| server.read(&format!("files/in/{name}")).unwrap());

    let gateway = home.start();
    gateway.deliver(&with_cfg(&sink, json!({"method": "post"})), "p.txt", b"x").expect("SUCCESS");
    assert_eq!(server.names("posted"), ["p.txt"]);
    gateway.deliver(&untrusting, "x", b"x").expect("FAILED").says(400, "ca_file");
    sink["credentials"]["token"] = "wrong".into();
    assert_eq!(gateway.deliver(&sink, "x", b"x").says(400, "401").text("attempts"), "1");
}

#[test]
fn an_http_refusal_is_told_in_the_servers_words() {
    let gateway = Home::impatient(1).start();
    let cases: [(&str, &[u8], &str); 3] = [
        ("403 Forbidden", b"Acc\xe8s interdit", "s interdit"),
        ("409 Conflict", br#"{"status": 409, "detail": "closed today"}"#, "409 Conflict: closed today"),
        ("308 Permanent Redirect", b"", "No redirect is followed"),
    ];
    for (status, body, told) in cases {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let sink =
            json!({"sink": "s", "type": "HTTP", "cfg": {"url": format!("http://{}", listener.local_addr().unwrap())}});
        std::thread::spawn(move || {
            let mut connection = BufReader::new(listener.accept().unwrap().0);
            connection.skip_until(0).unwrap();
            let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\n\r\n", body.len());
            connection.get_mut().write_all(&[head.as_bytes(), body].concat()).unwrap();
        });
        gateway.deliver(&sink, "x", b"\0").expect("FAILED").says(400, told);
    }
}

#[test]
fn s3() {
    let server = Partner::s3();
    let endpoint = format!("http://{}", server.address());
    shell(&server.path(""), &format!("curl -fsS --noproxy '*' -X PUT {endpoint}/files"));
    let builder = object_store::aws::AmazonS3Builder::new().with_endpoint(&endpoint).with_allow_http(true);
    let store = builder.with_bucket_name("files").with_access_key_id("a").with_secret_access_key("b").build().unwrap();
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let credentials = json!({"access_key_id": "a", "secret_access_key": "b"});
    let sink = json!({"sink": "s", "type": "s3", "credentials": credentials, "cfg": {"endpoint": endpoint, "bucket": "files", "location": "in/"}});
    let home = Home::impatient(2);
    suite(&home, &sink, true, |name| {
        let path = object_store::path::Path::parse(format!("in/{name}")).unwrap();
        runtime.block_on(async { store.get(&path).await.unwrap().bytes().await.unwrap().into() })
    });
    home.profile("one", &[with_cfg(&sink, json!({"bucket": "flies"}))]);
    assert_has(&home.run(&["check", "--connect"]).1, "the bucket flies does not exist");
}

#[tokio::main]
async fn receive(broker: &Partner, queue: &str) -> Vec<u8> {
    let url = format!("amqp://guest:guest@{}", broker.address());
    let mut connection = fe2o3_amqp::Connection::open("test", url.as_str()).await.unwrap();
    let mut session = fe2o3_amqp::Session::begin(&mut connection).await.unwrap();
    let source =
        Source::builder().address(format!("/amq/queue/{queue}")).durable(TerminusDurability::Configuration).build();
    let receiver = fe2o3_amqp::Receiver::builder()
        .name("test")
        .source(source)
        .credit_mode(fe2o3_amqp::link::receiver::CreditMode::Manual);
    let mut receiver = receiver.attach(&mut session).await.unwrap();
    receiver.set_credit(1).await.unwrap();
    let delivery = receiver.recv::<Body<fe2o3_amqp::types::primitives::Value>>();
    let delivery = tokio::time::timeout(Duration::from_secs(60), delivery).await.unwrap().unwrap();
    receiver.accept(&delivery).await.unwrap();
    // This only flushes the acceptance. RabbitMQ answers a close in a way that the library calls an error.
    _ = receiver.close().await;
    assert!(delivery.message().header.as_ref().unwrap().durable);
    match delivery.body().try_as_value() {
        Ok(fe2o3_amqp::types::primitives::Value::String(text)) => text.clone().into_bytes(),
        _ => delivery.body().try_as_data().unwrap().flat_map(|part| part.to_vec()).collect(),
    }
}

#[test]
fn queue() {
    let broker = Partner::rabbitmq();
    let cfg = json!({"host": "127.0.0.1", "port": broker.port, "tls": false, "queue": "files"});
    let mut sink =
        json!({"sink": "s", "type": "JMS", "credentials": {"user_id": "guest", "password": "guest"}, "cfg": cfg});
    let home = Home::impatient(2).with("eaglegate.toml", toml::to_string(&json!({"endpoints": {"mq": sink}})).unwrap());
    suite(&home, &sink, false, |_| receive(&broker, "files"));

    let gateway = home.start();
    gateway
        .run(small_load("Q", &[("ReplyDeliveryMethod", "MQ"), ("CustomReplyLocation", "replies")]))
        .expect("SUCCESS");
    home.await_sql("SELECT count(*) FROM tasks WHERE finished_at IS NULL", "0");
    Answer::of_file(String::from_utf8(receive(&broker, "replies")).unwrap()).expect("SUCCESS");
    sink["credentials"]["password"] = "wrong".into();
    gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, "refused the sign-in");
}

#[test]
fn every_kind_of_ssh_key_signs_in() {
    let (sshd, gateway) = (Partner::sshd(), Home::impatient(2).start());
    gateway.home.trust(&sshd);
    let mut sink = gateway.home.sftp_sink(&sshd);
    for (index, options) in ["rsa", "rsa -m PEM", "dsa -m PEM", "dsa", "ecdsa", "ed25519"].into_iter().enumerate() {
        shell(
            &sshd.path(""),
            &format!("ssh-keygen -q -t {options} -N test123 -f k{index}; cat k{index}.pub >> authorized_keys"),
        );
        sink["credentials"]["private_key"] = gateway.home.adopt(&sshd, &format!("k{index}")).into();
        sink["credentials"]["passphrase"] = "test123".into();
        gateway.deliver(&sink, options, b"x").expect("SUCCESS");
    }
    sink["credentials"]["passphrase"] = "wrong".into();
    assert_eq!(gateway.deliver(&sink, "x", b"x").says(400, "passphrase").text("attempts"), "1");
}

#[test]
fn no_credential_goes_to_a_host_whose_key_is_unknown_or_changed() {
    let (sshd, gateway) = (Partner::sshd(), Home::impatient(2).start());
    let (home, sink) = (&gateway.home, gateway.home.sftp_sink(&sshd));
    let text = |script: &str| String::from_utf8(shell(&sshd.path(""), script)).unwrap().trim().to_owned();
    let fingerprint = |key: &str| sshd.fingerprint(key);
    let unknown = gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, &fingerprint("host_ed25519"));
    assert_eq!(unknown.says(400, &format!("eaglegate trust {}", sshd.address())).text("attempts"), "1");
    assert!(!home.run(&["trust", &sshd.address(), "--fingerprint", &fingerprint("id")]).0);

    let know = |key: &str| {
        let line = text(&format!(
            "echo \"[127.0.0.1]:{} $(cat {key}.pub)\" > known; ssh-keygen -qHf known >&2; cat known",
            sshd.port
        ));
        home.clone().with(
            &format!("{CERTIFICATES}/known_hosts"),
            format!("# partners\r\n@cert-authority * nonsense\r\n{line}\r\n"),
        );
    };
    know("id");
    gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, "has changed");
    assert_has(&home.run(&["trust", &sshd.address()]).1, "has changed");
    assert!(!sshd.log().contains("publickey"), "{}", sshd.log());

    for key in ["host_rsa", "host_ecdsa"] {
        know(key);
        gateway.deliver(&sink, key, b"x").expect("SUCCESS");
    }
    know("id");
    for (name, host_key) in [("pinned", fingerprint("host_rsa")), ("given", text("cat host_ecdsa.pub"))] {
        gateway.deliver(&with_cfg(&sink, json!({ "host_key": host_key })), name, b"x").expect("SUCCESS");
    }
}

#[test]
fn sftp_servers_with_habits_get_one_whole_file_or_a_clear_failure() {
    let (server, gateway) = (Partner::quirky_sftp(), Home::impatient(2).start());
    gateway.home.trust(&server);
    let (content, key) = (noise(200_000), gateway.home.adopt(&server, "id"));
    let sink = |user: &str, password: &str| {
        let mut credentials = json!({"user_id": user, "password": password});
        if ["two-factor", "password-first", "lists-password"].contains(&user) {
            credentials["private_key"] = key.as_str().into();
        }
        json!({"sink": "s", "type": "SFTP", "credentials": credentials, "cfg": {"host": "127.0.0.1", "port": server.port}})
    };
    let deliver = |user: &str, more: Value| gateway.deliver(&with_cfg(&sink(user, "sesame"), more), user, &content);
    let count = |line: &str| {
        String::from_utf8(server.read("files/log").unwrap()).unwrap().lines().filter(|each| *each == line).count()
    };

    for user in ["plain", "interactive", "lists-password", "two-factor", "password-first", "blind", "appends"] {
        deliver(user, json!({})).expect("SUCCESS");
        assert!(server.read(&format!("files/{user}")).unwrap() == content, "{user}");
    }
    deliver("takes", json!({"upload_mode": "direct"})).expect("SUCCESS");
    assert_eq!(
        (count("upload takes"), server.read("files/taken").unwrap().len(), count("upload appends")),
        (1, content.len(), 2)
    );
    // This server's rename overwrites.
    deliver("plain", json!({})).expect("FAILED").says(400, "exists already");

    deliver("full", json!({})).expect("FAILED").says(400, "did not take the file");
    deliver("full-at-close", json!({})).expect("FAILED").says(400, "cannot close the file");
    deliver("no-rename", json!({})).expect("FAILED").says(400, "set upload_mode to direct");
    assert!(
        !server.names("").iter().any(|name| name.contains("full") || name.contains("no-rename")),
        "{:?}",
        server.names("")
    );
    deliver("no-rename", json!({"upload_mode": "direct"})).expect("SUCCESS");
    deliver("no-rename", json!({"if_exists": "replace"})).expect("FAILED");
    assert!(server.read("files/no-rename").unwrap() == content, "what could not be replaced is still there");

    std::fs::write(server.path("files/read-only"), "the partner's").unwrap();
    deliver("read-only", json!({"upload_mode": "direct", "if_exists": "replace"})).expect("FAILED");
    assert_eq!(server.read("files/read-only").unwrap(), b"the partner's");
    let failed = deliver("full", json!({"upload_mode": "direct"})).expect("FAILED");
    std::fs::write(server.path("files/full"), "the partner's").unwrap();
    gateway.retry(&failed.text("correlationId")).expect("FAILED").says(400, "exists already");
    assert_eq!(server.read("files/full").unwrap(), b"the partner's");

    gateway.deliver(&sink("guesser", "wrong"), "x", b"x").expect("FAILED").says(400, "refused the sign-in");
    assert_eq!(count("sign-in guesser"), 1);
}

#[test]
fn a_key_that_is_corrected_between_upload_and_rename_takes_effect() {
    let (server, gpg, gateway) = (Partner::quirky_sftp(), Gpg::new(), Home::impatient(1).start());
    let stranger = Gpg::new();
    stranger.run("$G --quick-gen-key Stranger future-default default never; $G --export Stranger > key.gpg");
    gateway.home.trust(&server);
    gateway.home.must(&["key", "import", &gpg.path("acme.asc")]);
    gateway.home.must(&["key", "import", &stranger.path("key.gpg")]);
    let credentials = json!({"user_id": "hangs-up", "password": "sesame"});
    let sink = |recipient: &str| {
        let cfg = json!({"host": "127.0.0.1", "port": server.port, "encryption_policy": policy(recipient)});
        json!({"sink": "s", "type": "SFTP", "credentials": credentials, "cfg": cfg})
    };
    let failed = gateway.deliver(&sink("Stranger"), "f", b"for Acme").expect("FAILED");
    std::fs::write(server.path("files/mended"), "").unwrap();
    gateway.home.profile("one", &[sink("Acme")]);
    gateway.retry(&failed.text("correlationId")).expect("SUCCESS");
    assert_eq!(gpg.open("f.gpg", &server.read("files/f.gpg").unwrap()), b"for Acme");
    assert_eq!(server.names(""), ["f.gpg", "log", "mended"]);
}

#[test]
fn a_server_that_goes_silent_fails_in_time_and_holds_up_no_other_sink() {
    let (server, gateway) = (Partner::quirky_sftp(), Home::impatient(1).start());
    let home = &gateway.home;
    home.trust(&server);
    let credentials = json!({"user_id": "silent", "password": "sesame"});
    home.profile("silent", &[json!({"sink": "s", "type": "SFTP", "credentials": credentials, "cfg": {"host": "127.0.0.1", "port": server.port}})]);
    for index in 0..40 {
        gateway.send(distribute(&format!("S{index}"), &index.to_string(), b"x", named("silent"))).accepted();
    }
    gateway.deliver(&json!({"sink": "s", "type": "FILE", "cfg": {"location": "out"}}), "f", b"x").expect("SUCCESS");
    assert_eq!(home.sql("SELECT count(*) FROM tasks WHERE state = 'failed'"), "0");
    gateway.await_task("S0").expect("FAILED").says(400, "Timed out");
    gateway.end_with(nix::sys::signal::SIGKILL);
}

#[test]
fn a_load_that_never_reached_its_ftp_server_leaves_the_archive_name_free() {
    let ftp = json!({"type": "FTP", "cfg": {"host": "127.0.0.1", "port": free_port()}});
    let home = Home::new().with("eaglegate.toml", toml::to_string(&json!({"endpoints": {"ftp": ftp}})).unwrap());
    let gateway = home.with("streams/eagle_ml-2-0_default_cm_execwkfl.toml", "attempts = 1").start();
    gateway.run(staged_load("F", "a.xml", &[("DeliveryMethod", "FTP")])).expect("FAILED").says(200, "cannot connect");
    gateway.home.put("cmw/in/a.xml", RECORDS);
    gateway.run(staged_load("G", "a.xml", &[])).expect("SUCCESS");
}

#[test]
fn an_ftp_server_that_forbids_renames_is_no_success() {
    let (server, gateway) = (Partner::vsftpd(false, "anon_other_write_enable=NO"), Home::impatient(2).start());
    let sink = with_cfg(&ftp_sink(&server), json!({"tls": "no"}));
    gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, "550 Permission denied");
}

#[test]
fn loads_come_from_ftp_and_replies_go_to_ftp_and_to_callbacks() {
    let (server, web, home) = (Partner::vsftpd(false, ""), Partner::https(), Home::new());
    let ftp = with_cfg(&ftp_sink(&server), json!({"tls": false, "location": "replies"}));
    let cfg = json!({"url": format!("https://{}/", web.address()), "ca_file": home.adopt(&web, "cert.pem")});
    let endpoints =
        json!({"endpoints": {"ftp": ftp, "desk": {"type": "HTTP", "credentials": {"token": "sesame"}, "cfg": cfg}}});
    let gateway = home.with("eaglegate.toml", toml::to_string(&endpoints).unwrap()).start();

    let (archive, staged) = (zip(&[("r.xml", RECORDS)]), server.path("files/CMW/inbound/a.zip"));
    std::fs::create_dir_all(staged.parent().unwrap()).unwrap();
    std::fs::write(&staged, &archive[..300]).unwrap();
    let by_ftp = [
        ("DeliveryMethod", "FTP"),
        ("ACKDeliveryMethod", "FTP"),
        ("ReplyDeliveryMethod", "FTP"),
        ("CustomReplyLocation", "done"),
    ];
    gateway.send(staged_load("F", "a.zip", &by_ftp)).accepted();
    gateway.home.await_sql("SELECT progress LIKE '%300%' FROM tasks WHERE from_client", "t");
    std::fs::write(&staged, &archive).unwrap();
    assert_eq!(gateway.await_task("F").expect("SUCCESS").text("totalRecords"), "4");

    gateway.send(with_header(&small_load("W", &[]), "<replyTo>desk</replyTo>")).accepted();
    gateway
        .send(with_header(&small_load("ECHO", &[]), &format!("<replyTo>https://{}/</replyTo>", web.address())))
        .accepted();
    gateway.home.await_sql("SELECT count(*) FROM tasks WHERE state <> 'succeeded'", "0");
    assert_eq!(
        [server.names("replies"), server.names("done"), server.names("CMW/inbound")].concat(),
        ["F_ACK.xml", "F_TSR.xml"]
    );
    assert_eq!(web.names("posted"), ["W_ACK.xml", "W_TSR.xml"]);
    assert_has(
        &Answer::of_file(String::from_utf8(web.read("files/posted/W_TSR.xml").unwrap()).unwrap()).body,
        "<w:taskStatusResponse",
    );

    gateway.send(small_load("R", &[("ReplyDeliveryMethod", "WS")])).refused(105, "must name an endpoint");
    gateway.send(small_load("R", &[("ReplyDeliveryMethod", "JMS")])).refused(105, "no [endpoints.jms]");
    gateway
        .send(small_load("R", &[("ReplyDeliveryMethod", "FTP"), ("CustomReplyLocation", "../x")]))
        .refused(105, "parent folder");
}
