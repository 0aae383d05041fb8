//! Self-signed certificates, and servers that ask for a pause.

use super::*;

#[test]
fn a_self_signed_certificate_is_trusted_by_its_file_or_its_fingerprint() {
    let (mut server, gateway) = (Partner::https(), Home::impatient(1).start());
    let cfg = json!({"url": format!("https://{}/in", server.address()), "if_exists": "replace"});
    let sink = json!({"sink": "s", "type": "HTTP", "credentials": {"token": "sesame"}, "cfg": cfg});
    let mut renew = |script: &str| {
        server.stop();
        let fingerprint =
            shell(&server.path(""), &format!("{script}; openssl x509 -noout -fingerprint -sha256 -in cert.pem"));
        server.resume();
        let by_file = with_cfg(&sink, json!({"ca_file": gateway.home.adopt(&server, "cert.pem")}));
        (by_file, with_cfg(&sink, json!({"tls_fingerprint": String::from_utf8(fingerprint).unwrap().trim()})))
    };
    let (by_file, by_fingerprint) = renew(MAKE_PLAIN_CERTIFICATE);
    gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, "ca_file");
    gateway.deliver(&by_file, "x", b"x").expect("SUCCESS");
    gateway.deliver(&by_fingerprint, "x", b"x").expect("SUCCESS");
    let profile = json!({ "data_sinks": [by_fingerprint] }).to_string();
    gateway.send(distribute("I", "x", b"x", inline(&profile))).refused(110, "only in a profile on disk");

    let (expired, _) = renew("openssl x509 -in cert.pem -signkey key.pem -days -1 -out old.pem; mv old.pem cert.pem");
    gateway.deliver(&expired, "x", b"x").expect("FAILED").says(400, "xpired");
    gateway.deliver(&by_fingerprint, "x", b"x").expect("FAILED").says(400, "not the one of tls_fingerprint");

    // Another key under the same name.
    let (other, _) = renew(MAKE_PLAIN_CERTIFICATE);
    let stranger = Partner::https();
    let other = with_cfg(&other, json!({"url": format!("https://{}/in", stranger.address())}));
    gateway.deliver(&other, "x", b"x").expect("FAILED").says(400, "invalid peer certificate");
}

#[test]
fn a_server_that_asks_for_a_pause_gets_it() {
    let gateway = Home::impatient(2).start();
    let in_an_hour = (chrono::Utc::now() + Duration::from_secs(3_600)).format("%a, %d %b %Y %H:%M:%S GMT").to_string();
    for (id, pause) in [("SECONDS", "3000".to_owned()), ("DATE", in_an_hour)] {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let cfg = json!({"url": format!("http://{}", listener.local_addr().unwrap())});
        gateway.home.profile(id, &[json!({"sink": "s", "type": "HTTP", "cfg": cfg})]);
        gateway.send(distribute(id, "x", b"\0", named(id))).accepted();
        let mut connection = BufReader::new(listener.accept().unwrap().0);
        connection.skip_until(0).unwrap();
        write!(connection.get_mut(), "HTTP/1.1 429 Slow down\r\nRetry-After: {pause}\r\nContent-Length: 0\r\n\r\n")
            .unwrap();
        let waiting = "stream = 'eaglegate_deliver' AND failures = 1 AND due_at > now() + interval '40 minutes'";
        gateway.home.await_sql(&format!("SELECT count(*) FROM tasks WHERE correlation_id = '{id}' AND {waiting}"), "1");
    }
}
