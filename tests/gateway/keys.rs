//! OpenPGP keys as partners really send them.

use std::fs;

use sequoia_openpgp::packet::key::{Key4, PrimaryRole, SecretParts};
use sequoia_openpgp::packet::signature::SignatureBuilder;
use sequoia_openpgp::packet::{Key, Packet, UserID};
use sequoia_openpgp::serialize::SerializeInto;
use sequoia_openpgp::{Cert, types::SignatureType};
use serde_json::json;

use crate::support::partners::Gpg;
use crate::support::*;

#[track_caller]
fn deliver_to(gateway: &Gateway, id: &str) -> Answer {
    let cfg = json!({"location": "out", "if_exists": "replace", "encryption_policy": policy(id)});
    gateway.deliver(&json!({"sink": "s", "type": "FILE", "cfg": cfg}), "f", b"text")
}

#[track_caller]
fn assert_reaches(gateway: &Gateway, id: &str, gpg: &Gpg) {
    deliver_to(gateway, id).expect("SUCCESS");
    assert_eq!(gpg.open("f.gpg", &fs::read(gateway.home.center("out/f.gpg")).unwrap()), b"text");
}

#[test]
fn an_expired_key_gives_way_to_its_replacement_and_can_be_removed() {
    let (gpg, old, gateway) = (Gpg::new(), Gpg::new(), Gateway::start());
    let home = &gateway.home;
    let expired = old.run(
        "$G --faked-system-time 20200101T000000 --quick-gen-key 'Old <files@acme.example>' future-default default 1y
         $G --export Old | tee old.gpg",
    );
    gpg.run(&format!("cat {} <($G --export Acme) > both.gpg", old.path("old.gpg")));
    let output = home.must(&["key", "import", &gpg.path("both.gpg")]);
    assert!(output.contains("not imported: the key Old <files@acme.example> has expired") && output.contains("Acme <"));

    home.clone().with(&format!("{CERTIFICATES}/old.gpg"), expired);
    assert_reaches(&gateway, "files@acme.example", &gpg);
    assert_has(&home.run(&["key", "remove", "files@acme.example"]).1, "several OpenPGP keys");
    fs::copy(gpg.path("both.gpg"), home.path(CERTIFICATES).join("both.gpg")).unwrap();
    assert_has(&home.run(&["key", "remove", "Old"]).1, "both.gpg holds other keys too");
    fs::remove_file(home.path(CERTIFICATES).join("both.gpg")).unwrap();
    assert_has(&home.must(&["key", "remove", "Old"]), "Removed");
    home.must(&["check"]);
    home.must(&["key", "remove", "Acme"]);
    deliver_to(&gateway, "Acme").says(110, "no OpenPGP key is called");
}

#[test]
fn a_key_file_is_read_however_it_was_saved() {
    let gpg = Gpg::new();
    let text = fs::read_to_string(gpg.path("acme.asc")).unwrap();
    let (windows, other) = (text.replace('\n', "\r\n"), fs::read_to_string(Gpg::new().path("acme.asc")).unwrap());
    let files: [(Vec<u8>, usize); 5] = [
        (format!("\u{feff}{windows}").into(), 1),
        (format!("\u{feff}{windows}").encode_utf16().flat_map(u16::to_le_bytes).collect(), 1),
        (format!("Dear colleague,\n\nhere is our key:\n\n{text}\nRegards\n").into(), 1),
        (text.lines().map(|line| format!("    {line}\n")).collect::<String>().into(), 1),
        (format!("{text}\nAnd the other:\n{other}").into(), 2),
    ];
    for (index, (content, count)) in files.into_iter().enumerate() {
        let home = Home::new().with("key", content);
        let (imported, output) = home.run(&["key", "import", home.path("key").to_str().unwrap()]);
        assert!(imported && output.lines().count() == count && !output.contains("not imported"), "{index}: {output}");
    }
}

#[test]
fn a_key_without_flags_is_encrypted_to() {
    let key: Key<SecretParts, PrimaryRole> = Key4::generate_rsa(2048).unwrap().into();
    let (mut signer, user) = (key.clone().into_keypair().unwrap(), UserID::from("Bank"));
    let cert = Cert::try_from(Packet::from(key)).unwrap();
    let binding = user.bind(&mut signer, &cert, SignatureBuilder::new(SignatureType::PositiveCertification)).unwrap();
    let (cert, _) = cert.insert_packets([Packet::from(user), binding.into()]).unwrap();

    let (gpg, gateway) = (Gpg::new(), Gateway::start());
    fs::write(gpg.path("secret.gpg"), cert.as_tsk().to_vec().unwrap()).unwrap();
    gpg.run("$G --import secret.gpg; $G --export Bank > bank.gpg");
    gateway.home.must(&["key", "import", &gpg.path("bank.gpg")]);
    assert_reaches(&gateway, "Bank", &gpg);
}

#[test]
fn a_sha_1_key_is_taken_when_it_is_allowed_or_its_owner_has_followed_the_advice() {
    let (gpg, gateway) = (Gpg::new(), Gateway::start());
    gpg.run(
        r#"OLD="$G --faked-system-time 20200101T000000 --cert-digest-algo SHA1 --allow-weak-key-signatures"
        $OLD --quick-gen-key Weak rsa2048 cert never
        $OLD --quick-add-key $($G -K --with-colons Weak | awk -F: '/^fpr/ {print $10; exit}') rsa2048 encr never
        $G --export Weak > weak.gpg"#,
    );
    let import = |home: &Home, more: &[&str]| home.run(&[&["key", "import", &gpg.path("weak.gpg")], more].concat());
    let (imported, advice) = import(&gateway.home, &[]);
    assert!(!imported && advice.contains("--allow-weak"), "{advice}");
    assert!(import(&gateway.home, &["--allow-weak"]).0);
    assert_reaches(&gateway, "Weak", &gpg);
    gateway.home.must(&["key", "remove", "Weak"]);

    let commands: Vec<_> = advice.split('`').filter_map(|part| part.strip_prefix("gpg ")).collect();
    assert_eq!(commands.len(), 2);
    for command in commands {
        assert_has(&import(&gateway.home, &[]).1, "SHA-1");
        gpg.run(&format!("$G {command}; $G --export Weak > weak.gpg"));
    }
    assert!(import(&gateway.home, &[]).0);
    assert_reaches(&gateway, "Weak", &gpg);
}

#[test]
fn an_encrypted_file_carries_its_name() {
    let (gpg, gateway) = (Gpg::new(), Gateway::start());
    gateway.home.must(&["key", "import", &gpg.path("acme.asc")]);
    for (codec, delivered, inside) in [("NONE", "é.csv.gpg", "é.csv"), ("GZIP", "é.csv.gz.gpg", "é.csv.gz")] {
        let cfg =
            json!({"location": "out", "compression_codec": codec, "encryption_policy": policy("files@acme.example")});
        gateway.deliver(&json!({"sink": "s", "type": "FILE", "cfg": cfg}), "é.csv", b"text").expect("SUCCESS");
        fs::copy(gateway.home.center(&format!("out/{delivered}")), gpg.path("delivered")).unwrap();
        gpg.run("$G --use-embedded-filename delivered");
        assert!(fs::exists(gpg.path(inside)).unwrap(), "{inside}");
    }
}
