//! `if_exists = fail` where the look-up is refused, and answers that get lost.

use super::*;

#[test]
fn sftp_servers_that_will_not_say_whether_a_file_exists() {
    let (server, gateway) = (Partner::quirky_sftp(), Home::impatient(2).start());
    gateway.home.trust(&server);
    std::fs::write(server.path("files/theirs"), "the partner's").unwrap();
    for (habit, mode, problem) in [
        ("blind", "rename", "may exist already"),
        ("blind", "direct", "may exist already"),
        ("blind-overwrites", "rename", "a rename may overwrite it"),
        ("blind-overwrites", "direct", "may exist already"),
    ] {
        let sink = with_cfg(&quirky_sink(&server, habit), json!({ "upload_mode": mode }));
        let failed = gateway.deliver(&sink, "theirs", b"ours").expect("FAILED").says(400, problem);
        gateway.retry(&failed.text("correlationId")).expect("FAILED").says(400, problem);
        assert_eq!(server.read("files/theirs").unwrap(), b"the partner's", "{habit} {mode}");
    }
    assert_eq!(server.names(""), ["log", "theirs"]);
}

#[test]
fn an_ftp_server_that_will_not_say_whether_a_file_exists() {
    let (server, gateway) = (Partner::vsftpd(false, "cmds_denied=SIZE,RNFR"), Home::impatient(2).start());
    std::fs::write(server.path("files/theirs"), "the partner's").unwrap();
    let sink = with_cfg(&ftp_sink(&server), json!({"tls": false, "upload_mode": "direct"}));
    gateway.deliver(&sink, "theirs", b"ours").expect("FAILED").says(400, "FTP would overwrite it");
    assert_eq!(server.read("files/theirs").unwrap(), b"the partner's");
    gateway.deliver(&with_cfg(&sink, json!({"if_exists": "replace"})), "theirs", b"ours").expect("SUCCESS");
}

#[test]
fn of_writers_that_race_for_a_name_one_succeeds() {
    let (sshd, gateway) = (Partner::sshd(), Home::impatient(1).start());
    gateway.home.trust(&sshd);
    for mut sink in [gateway.home.sftp_sink(&sshd), json!({"type": "FILE", "cfg": {"location": "out"}})] {
        for mode in ["rename", "direct"] {
            let rivals = ["a", "b", "c", "d"].map(|name| {
                sink["sink"] = name.into();
                with_cfg(&sink, json!({"upload_mode": mode, "if_exists": "skip"}))
            });
            gateway.home.profile("rivals", &rivals);
            let answer = gateway.run(distribute("R_{GUID}", mode, &noise(1 << 20), named("rivals"))).expect("SUCCESS");
            assert_eq!(answer.all("status").iter().filter(|status| *status == "SKIPPED").count(), 3, "{}", answer.body);
        }
    }
}

#[test]
fn s3_keys_that_cannot_read_and_stores_that_lose_answers() {
    let (server, gpg, gateway) = (Partner::quirky_s3(), Gpg::new(), Home::impatient(2).start());
    gateway.home.must(&["key", "import", &gpg.path("acme.asc")]);
    let endpoint = format!("https://{}", server.address());
    let curl = |arguments: &str| {
        shell(
            &server.path(""),
            &format!("curl -fsSk --noproxy '*' --aws-sigv4 aws:amz:us-east-1:s3 -u a:b {arguments}"),
        )
    };
    curl(&format!("-X PUT {endpoint}/files"));
    let fetch = |name: &str| curl(&format!("{endpoint}/files/in/{name}"));
    let sink = |habits: &str| {
        let ca_file = gateway.home.adopt(&server, "cert.pem");
        let cfg = json!({"endpoint": endpoint, "bucket": "files", "location": "s3://files/in/", "ca_file": ca_file});
        json!({"sink": "s", "type": "S3", "credentials": {"access_key_id": habits, "secret_access_key": "b"}, "cfg": cfg})
    };

    for (name, second) in [("small", vec![0]), ("in-parts", noise(9 << 20))] {
        gateway.deliver(&sink("write-only"), name, b"first").expect("SUCCESS");
        let failed = gateway.deliver(&sink("write-only"), name, &second).expect("FAILED").says(400, "exists already;");
        gateway.retry(&failed.text("correlationId")).expect("FAILED").says(400, "exists already");
        assert_eq!(fetch(name), b"first");
    }
    gateway.deliver(&sink("unconditional"), "new", b"x").expect("SUCCESS");
    gateway.deliver(&sink("unconditional-write-only"), "new", b"y").expect("FAILED").says(400, "no conditional writes");
    assert_eq!(fetch("new"), b"x");

    let sealed = with_cfg(&sink("forgetful"), json!({"encryption_policy": policy("Acme")}));
    let answer = gateway.deliver(&sealed, "lost", b"x").expect("SUCCESS");
    std::fs::write(gpg.path("stored"), fetch("lost.gpg")).unwrap();
    assert_eq!(answer.text("sha256").as_bytes(), &gpg.run("sha256sum stored")[..64]);
}

#[test]
fn a_put_whose_answer_was_lost_knows_its_own_file() {
    let (server, gpg, gateway) = (Partner::https(), Gpg::new(), Home::impatient(2).start());
    gateway.home.must(&["key", "import", &gpg.path("acme.asc")]);
    let ca_file = gateway.home.adopt(&server, "cert.pem");
    let cfg = json!({"url": format!("https://{}/in", server.address()), "ca_file": ca_file, "encryption_policy": policy("Acme")});
    let sink = json!({"sink": "s", "type": "HTTP", "credentials": {"token": "sesame"}, "cfg": cfg});

    let answer = gateway.deliver(&sink, "lost", b"x").expect("SUCCESS");
    assert_eq!(answer.text("attempts"), "2");
    assert_eq!(answer.text("sha256").as_bytes(), &shell(&server.path("files/in"), "sha256sum lost.gpg")[..64]);
    let failed = gateway.deliver(&sink, "lost", b"another").expect("FAILED").says(400, "exists already;");
    gateway.retry(&failed.text("correlationId")).expect("FAILED").says(400, "exists already;");
    gateway.deliver(&sink, "lost-secret", b"x").expect("FAILED").says(400, "may be from an attempt of ours");
}
