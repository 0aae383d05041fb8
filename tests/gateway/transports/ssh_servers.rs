//! Trusting an SFTP server, old algorithms, and uploads that vanish.

use super::*;

#[test]
fn a_script_trusts_a_host_only_by_the_fingerprint_of_one_of_its_keys() {
    let (sshd, gateway) = (Partner::sshd(), Home::impatient(1).start());
    let (home, sink) = (&gateway.home, gateway.home.sftp_sink(&sshd));
    let (is_trusted, output) = home.run_with_input(&["trust", &sshd.address()], "yes\n");
    assert!(!is_trusted && output.contains("--fingerprint"), "{output}");
    gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, "is not trusted");
    home.must(&["trust", &sshd.address(), "--fingerprint", &sshd.fingerprint("host_rsa")]);
    gateway.deliver(&sink, "x", b"x").expect("SUCCESS");
}

#[test]
fn an_upload_that_is_gone_counts_only_after_a_rename_whose_answer_was_lost() {
    let (server, gateway) = (Partner::quirky_sftp(), Home::impatient(3).start());
    gateway.home.trust(&server);
    let failed = gateway.deliver(&quirky_sink(&server, "sweeps"), "f", b"x").expect("FAILED");
    let failed = failed.says(400, "was gone before its rename");
    assert_eq!(failed.text("attempts"), "1");
    std::fs::write(server.path("files/mended"), "").unwrap();
    gateway.retry(&failed.text("correlationId")).expect("SUCCESS");
    assert_eq!(server.read("files/f").unwrap(), b"x");

    gateway.deliver(&quirky_sink(&server, "loses-answer"), "g", b"y").expect("SUCCESS");
    assert_eq!(server.read("files/collected").unwrap(), b"y");
    assert_eq!(String::from_utf8(server.read("files/log").unwrap()).unwrap().matches("upload loses-answer").count(), 1);

    // Each of its renames is seen to have failed, so none can explain why the upload is gone later.
    std::fs::remove_file(server.path("files/mended")).unwrap();
    let failed = gateway.deliver(&quirky_sink(&server, "hangs-up"), "h", b"z").expect("FAILED");
    shell(&server.path("files"), "rm .h.*.part; touch mended");
    gateway.retry(&failed.text("correlationId")).expect("FAILED").says(400, "was gone before its rename");
}

#[test]
fn weak_algorithms_are_used_only_for_a_sink_that_allows_them() {
    let gateway = Home::impatient(2).start();
    for (options, host_key) in [
        ("-o HostKeyAlgorithms=ssh-rsa", "host_rsa"),
        ("-o HostKeyAlgorithms=ssh-dss -h $PWD/host_dsa", "host_dsa"),
        ("-o KexAlgorithms=diffie-hellman-group14-sha1", "host_ed25519"),
        ("-o MACs=hmac-sha1 -o Ciphers=aes128-ctr", "host_ed25519"),
    ] {
        let sshd = Partner::sshd_with(options);
        let (sink, address, fingerprint) = (gateway.home.sftp_sink(&sshd), sshd.address(), sshd.fingerprint(host_key));
        let trust = ["trust", &address, "--fingerprint", &fingerprint, "--legacy-algorithms"];
        assert_has(&gateway.home.run(&trust[..4]).1, "--legacy-algorithms");
        gateway.home.must(&trust);
        let refused = gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, "set legacy_algorithms to true");
        assert_eq!(refused.text("attempts"), "1");
        let legacy = with_cfg(&sink, json!({"legacy_algorithms": true}));
        gateway.deliver(&legacy, "x", b"x").expect("SUCCESS");
        let profile = json!({ "data_sinks": [legacy] }).to_string();
        gateway.send(distribute("I", "x", b"x", inline(&profile))).refused(110, "only in a profile on disk");
    }
}

#[test]
fn a_server_that_takes_an_rsa_key_only_with_sha1() {
    let (sshd, gateway) = (Partner::sshd_with("-o PubkeyAcceptedAlgorithms=ssh-rsa"), Home::impatient(1).start());
    shell(&sshd.path(""), "rm id; ssh-keygen -q -t rsa -N '' -f id; cp id.pub authorized_keys");
    gateway.home.trust(&sshd);
    let sink = gateway.home.sftp_sink(&sshd);
    gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, "set legacy_algorithms to true");
    gateway.deliver(&with_cfg(&sink, json!({"legacy_algorithms": true})), "x", b"x").expect("SUCCESS");
}
