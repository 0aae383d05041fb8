//! The same story on each kind of server.

use super::*;
use crate::support::partners::{Gpg, Partner, shell};

/// `put` uploads a file into the endpoint's folder, and `has` tells whether a path under it exists.
fn suite(home: &Home, endpoint: &Value, put: impl Fn(&str, &str), has: impl Fn(&str) -> bool) {
    define(home, "keeps", endpoint, json!({"files": "keep *.XML"}));
    define(home, "deletes", endpoint, json!({"files": "delete*", "after": "delete"}));
    define(home, "moves", endpoint, json!({"files": "move*", "after": "move:done/2026"}));
    put("keep é 1.xml", &fund("K", "first"));
    put("other.xml", &fund("OTHER", "first"));
    let gateway = home.start();
    put("delete.xml", &fund("D", "first"));
    put("move.xml", &fund("M", "first"));
    home.await_sql(&tasks("keeps"), "keep é 1.xml:succeeded");
    eventually("the files to be cleared", || (!has("delete.xml") && !has("move.xml")).then_some(()));
    assert!(has("keep é 1.xml") && has("done/2026/move.xml"));

    drop(gateway);
    let _gateway = home.start();
    put("keep é 1.xml", &fund("K", "corrected"));
    put("delete.xml", &fund("D", "first"));
    put("move.xml", &fund("M", "corrected"));
    eventually("the files to be cleared again", || (!has("delete.xml") && !has("move.xml")).then_some(()));
    home.await_sql(&tasks("keeps"), "keep é 1.xml:succeeded keep é 1.xml:succeeded");
    home.await_sql(&tasks("moves"), "move.xml:succeeded move.xml:succeeded");
    assert_eq!(home.sql(&tasks("deletes")), "delete.xml:succeeded");
    assert_eq!(home.keys("genericEntity"), "D K M");
    assert_eq!(home.records("genericEntity").matches("corrected").count(), 2);
    assert_eq!(home.sql("SELECT count(*) FROM tasks"), "5");
}

fn suite_on_disk(home: &Home, endpoint: &Value, folder: &Path) {
    let put = |name: &str, content: &str| upload(&folder.join(name), content, Duration::ZERO);
    suite(home, endpoint, put, |name| folder.join(name).exists());
    let moved = std::fs::read_dir(folder.join("done/2026")).unwrap().count();
    assert_eq!(moved, 2, "a correction does not overwrite the moved file");
}

#[test]
fn a_folder() {
    let home = Home::new();
    suite_on_disk(&home, &json!({"type": "FILE", "cfg": {"location": "out"}}), &home.center("out"));
}

#[test]
fn openssh() {
    let (home, sshd) = (Home::new(), Partner::sshd());
    home.trust(&sshd);
    suite_on_disk(&home, &with_cfg(&home.sftp_sink(&sshd), json!({"location": "out"})), &sshd.path("files/out"));
}

#[test]
fn vsftpd_which_has_only_list() {
    let (home, server) = (Home::new(), Partner::vsftpd(false, ""));
    let cfg = json!({"host": "127.0.0.1", "port": server.port, "tls": false, "location": "out"});
    suite_on_disk(&home, &json!({"type": "FTP", "cfg": cfg}), &server.path("files/out"));
}

#[test]
fn proftpd_with_mlsd_and_tls() {
    let (home, server) = (Home::new(), Partner::proftpd("TLSRequired on"));
    let cfg = json!({"host": "127.0.0.1", "port": server.port, "ca_file": home.adopt(&server, "cert.pem")});
    let credentials = json!({"user_id": "partner", "password": "sesame"});
    suite_on_disk(&home, &json!({"type": "FTP", "credentials": credentials, "cfg": cfg}), &server.path("files"));
}

#[test]
fn s3() {
    let server = Partner::s3();
    let url = format!("http://{}", server.address());
    let curl = |options: &str, key: &str| {
        let key = key.replace(' ', "%20").replace('é', "%C3%A9");
        let sign = "--aws-sigv4 aws:amz:us-east-1:s3 --user a:b -H 'Content-Type: text/xml'";
        let script =
            format!("curl -sS --noproxy '*' -o /dev/null -w '%{{http_code}}' {sign} {options} {url}/files{key}");
        shell(&server.path(""), &script) == b"200"
    };
    assert!(curl("-X PUT", "") && curl("-X PUT", "/out/") && curl("-X PUT -d x", "/outer/keep%202.xml"));
    let credentials = json!({"access_key_id": "a", "secret_access_key": "b"});
    let cfg = json!({"endpoint": url, "bucket": "files", "location": "out"});
    let put = |name: &str, content: &str| assert!(curl(&format!("-X PUT -d '{content}'"), &format!("/out/{name}")));
    let has = |name: &str| curl("--head", &format!("/out/{name}"));
    suite(&Home::new(), &json!({"type": "S3", "credentials": credentials, "cfg": cfg}), put, has);
}

#[test]
fn only_files_with_the_partners_signature_load_and_an_outage_shows() {
    let (home, mut sshd, gpg, stranger) = (Home::new(), Partner::sshd(), Gpg::with_our_key(), Gpg::new());
    home.trust(&sshd);
    home.must(&["key", "import", &gpg.path("fund.asc")]);
    let endpoint = with_cfg(&home.sftp_sink(&sshd), json!({"location": "out"}));
    define(&home, "acme", &endpoint, json!({"signed_by": "files@acme.example"}));
    let gateway = home.start();
    await_problem(&home, "acme", "signed_by: no OpenPGP key is called");
    home.must(&["key", "import", &gpg.path("acme.asc")]);
    await_problem(&home, "acme", "cannot list \"out\"");

    let encrypted = |content: &[u8]| gpg.seal("--encrypt -r Fund", content);
    let bad = fund("BAD", "");
    let files = [
        (gpg.seal("--encrypt -r Fund --sign -u Acme", fund("A", "")), ""),
        (encrypted(&gpg.seal("--sign -u Acme", zip(&[("b.xml", &fund("B", ""))]))), ""),
        (bad.clone().into(), "it is not signed, and must be signed by files@acme.example"),
        (encrypted(bad.as_bytes()), "it is not signed"),
        (gpg.seal("--encrypt -r Fund --sign -u Fund", &bad), "it is signed by the key Fund"),
        (encrypted(&stranger.seal("--sign -u Acme", &bad)), "it is signed by the unknown key"),
    ];
    for (number, (content, problem)) in files.iter().enumerate() {
        upload(&sshd.path(&format!("files/out/{number}.gpg")), content, Duration::ZERO);
        let task = format!("SELECT correlation_id FROM tasks WHERE correlation_id LIKE '{number}%'");
        let answer = gateway.await_task(&eventually("a task", || Some(home.sql(&task)).filter(|id| !id.is_empty())));
        _ = if problem.is_empty() { answer.expect("SUCCESS") } else { answer.expect("FAILED").says(201, problem) };
    }
    assert_eq!(home.keys("genericEntity"), "A B");
    gateway.send(small_load("L", &[("StreamName", "acme")])).refused(109, "only the files that it collects");

    // The sessions of OpenSSH outlive its listener, so the gateway must connect anew.
    sshd.stop();
    drop(gateway);
    let gateway = home.start();
    await_problem(&home, "acme", &sshd.address());
    assert_has(&overview(&gateway), "<strong>acme</strong> began to fail");
    sshd.resume();
    await_poll(&home, "acme");
    assert!(!overview(&gateway).contains("began to fail"));
}

#[test]
fn a_file_that_cannot_be_deleted_loads_once_and_holds_up_no_other() {
    let (home, server) = (Home::new(), Partner::vsftpd(false, "write_enable=NO"));
    let cfg = json!({"host": "127.0.0.1", "port": server.port, "tls": false});
    define(&home, "acme", &json!({"type": "FTP", "cfg": cfg}), json!({"after": "delete"}));
    upload(&server.path("files/a.xml"), fund("A", ""), HOUR);
    let _gateway = home.start();
    await_problem(&home, "acme", "a.xml is collected: the server said: 550");
    upload(&server.path("files/b.xml"), fund("B", ""), Duration::ZERO);
    home.await_sql(&tasks("acme"), "a.xml:succeeded b.xml:succeeded");
}
