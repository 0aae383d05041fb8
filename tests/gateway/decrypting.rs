//! Loads of files that GnuPG has encrypted or signed.

use std::io::{Cursor, Write};

use eaglegate::formats::archive::{Completeness, Format, completeness};
use eaglegate::formats::limits::Limits;

use crate::support::partners::Gpg;
use crate::support::*;

const TO_US: &str = "--encrypt -r Fund";
const SIGNED_TO_US: &str = "--encrypt -r Fund --sign -u Acme";

fn with_keys(gpg: &Gpg, settings: &str) -> Gateway {
    let gateway = Gateway::with_settings(settings);
    for key in ["fund.asc", "acme.asc"] {
        gateway.home.must(&["key", "import", &gpg.path(key)]);
    }
    gateway
}

fn zip_of_bytes(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, content) in members {
        writer.start_file(*name, zip::write::SimpleFileOptions::default()).unwrap();
        writer.write_all(content).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

fn file(entity_id: &str) -> String {
    data(&entity(entity_id))
}

#[test]
fn each_form_of_message_loads_alone_and_in_an_archive() {
    let gpg = Gpg::with_our_key();
    let gateway = with_keys(&gpg, "");
    let forms = [
        TO_US,
        SIGNED_TO_US,
        "--encrypt -r Acme -r Fund --armor --textmode",
        "--encrypt -r Fund --compress-algo none",
        "--encrypt -r Fund --compress-algo bzip2",
        "--encrypt -R Acme -R Fund",
        "--sign -u Acme",
        "--sign -u Acme --compress-algo none --armor",
        "--clearsign -u Acme",
    ];
    for (number, options) in forms.iter().enumerate() {
        let message = gpg.seal(options, file(&format!("E{number}")));
        let answer = gateway.run(inline_load("A_{GUID}", "funds.xml.PGP", &message, &[])).expect("SUCCESS");
        assert_eq!(answer.text("fileName"), "funds.xml");
    }
    let armored = String::from_utf8(gpg.seal("--encrypt -r Fund --armor", file("WIDE"))).unwrap();
    let as_powershell_saves = format!("\u{feff}{}", armored.replace('\n', "\r\n"));
    let wrapped = [
        as_powershell_saves.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gpg.seal(TO_US, zip(&[("a.xml", &file("ZIP1")), ("b.xml", &file("ZIP2"))])),
        gpg.seal(TO_US, gzip(&file("GZIP"))),
        gpg.seal(TO_US, gpg.seal("--sign -u Acme", file("TWICE"))),
        zip_of_bytes(&[("a.xml.gpg", &gpg.seal(TO_US, file("MEMBER"))), ("b.xml", file("PLAIN").as_bytes())]),
        gpg.seal(TO_US, "objectType,entityId\ngenericEntity,TABLE\n"),
    ];
    wrapped.iter().for_each(|input| _ = gateway.load_archive(input).expect("SUCCESS"));

    gateway.home.put("in/RAW/eagle_ml-2-0_default_cm_ndfa/incoming/f.xml.gpg", gpg.seal(TO_US, file("DROPPED")));
    let sent = gateway.home.clone().with("f.xml.gpg", gpg.seal(TO_US, file("SENT"))).path("f.xml.gpg");
    gateway.home.must(&["send", sent.to_str().unwrap(), "--wait"]);
    let all = "DROPPED E0 E1 E2 E3 E4 E5 E6 E7 E8 GZIP MEMBER PLAIN SENT TABLE TWICE WIDE ZIP1 ZIP2";
    eventually("all entities", || (gateway.home.keys("genericEntity") == all).then_some(()));
}

#[test]
fn a_message_that_cannot_be_trusted_loads_nothing_and_says_why() {
    let gpg = Gpg::with_our_key();
    let gateway = with_keys(&gpg, "max_inflated_size = '8 MiB'");
    let large = data(&securities(5_000));
    let whole = gpg.seal("--encrypt -r Fund --compress-algo none", &large);
    let changed = |mut message: Vec<u8>, from_end: usize| {
        let at = message.len() - from_end;
        message[at] ^= 1;
        message
    };
    let armored = gpg.seal("--encrypt -r Fund --armor", &large);
    let cases = [
        (whole[..whole.len() - 30].to_vec(), "truncated or damaged"),
        (changed(whole.clone(), 5), "truncated or damaged"),
        (changed(whole.clone(), 3_000), "truncated or damaged"),
        (whole.repeat(2), "truncated or damaged"),
        (armored[..armored.len() - 200].to_vec(), "truncated or damaged"),
        (armored.repeat(2), "several OpenPGP messages"),
        (gpg.seal("--clearsign -u Acme", file("E")).repeat(2), "several OpenPGP messages"),
        (changed(gpg.seal("--sign -u Acme --compress-algo none", &large), 3_000), "files@acme.example> is bad"),
        (gpg.seal("--encrypt -r Acme", &large), "encrypted to the key Acme <files@acme.example>"),
        (gpg.seal("--encrypt -r Fund --rfc2440 --cipher-algo AES", &large), "without an integrity check"),
        (gpg.run("echo x | gpg --batch --passphrase x --symmetric --s2k-count 1024"), "with a passphrase"),
        (gpg.seal(TO_US, gpg.seal(TO_US, gpg.seal(TO_US, &large))), "more than twice"),
    ];
    for (message, cause) in cases {
        gateway.load_archive(&message).expect("FAILED").says(201, cause);
    }
    let bomb = gpg.run("head -c 40M /dev/zero | $G --encrypt -r Fund");
    gateway.load_archive(&bomb).expect("FAILED").says(202, "max_inflated_size");
    assert_eq!(gateway.home.sql("SELECT count(*) FROM records"), "0");
}

#[test]
fn a_load_is_retried_once_the_key_and_its_passphrase_are_there() {
    let (gpg, gateway) = (Gpg::new(), Gateway::start());
    let home = &gateway.home;
    gpg.run(
        "echo s2k-count 65536 > gpg-agent.conf; gpgconf --reload gpg-agent
         P='gpg --batch -q --pinentry-mode loopback --passphrase sésame'
         $P --quick-gen-key 'Fund <ops@fund.example>' rsa2048 sign,encr never; $P --export-secret-keys Fund > fund.gpg",
    );
    let input = zip_of_bytes(&[("a.xml.gpg", &gpg.seal(SIGNED_TO_US, file("A"))), ("b.xml", file("B").as_bytes())]);
    gateway.run(inline_load("L", "l.zip", &input, &[])).expect("FAILED").says(201, "encrypted to the unknown key");
    assert_has(&home.must(&["key", "import", &gpg.path("fund.gpg")]), "needs its passphrase");
    gateway.retry("L").expect("FAILED").says(201, "Fund <ops@fund.example> needs its passphrase");

    let import = ["key", "import", &gpg.path("fund.gpg"), "--passphrase"];
    let (is_saved, output) = home.run_with_input(&import, "wrong\n");
    assert!(!is_saved && output.contains("is wrong"), "{output}");
    assert_has(&home.run_with_input(&import, "sésame\n").1, "Saved its passphrase");
    assert_eq!(home.keys("genericEntity"), "B");
    gateway.retry("L").expect("SUCCESS");
    assert_eq!(home.keys("genericEntity"), "A B");

    home.must(&["key", "remove", "Fund"]);
    assert_eq!(home.must(&["credentials", "list"]), "");
}

#[test]
fn a_signature_with_sha_1_counts_only_once_it_is_allowed() {
    let (gpg, gateway) = (Gpg::new(), Gateway::start());
    gpg.run("$G --quick-gen-key 'Old <old@acme.example>' rsa2048 sign never; $G --export Old > old.gpg");
    gateway.home.must(&["key", "import", &gpg.path("old.gpg")]);
    gateway.home.must(&["check"]);
    let message = gpg.seal("--sign -u Old --digest-algo SHA1", file("A"));
    gateway.run(inline_load("L", "a.xml.gpg", &message, &[])).expect("FAILED").says(201, "uses SHA-1");
    gateway.home.must(&["key", "import", "--allow-weak", &gpg.path("old.gpg")]);
    gateway.retry("L").expect("SUCCESS");
}

#[test]
fn no_beginning_of_a_message_passes_for_a_whole_one_and_no_text_for_a_message() {
    let gpg = Gpg::with_our_key();
    let judge = |bytes: &[u8]| completeness(Cursor::new(bytes), &Limits::default()).unwrap();
    for options in [SIGNED_TO_US, "--encrypt -r Fund -r Acme --compress-algo none", "--encrypt -r Fund --armor"] {
        let message = gpg.seal(options, securities(20));
        let message = if options.ends_with("armor") { message.trim_ascii_end() } else { &message };
        assert_eq!(judge(message), Completeness::Complete, "{options}");
        for length in 0..message.len() {
            assert_ne!(judge(&message[..length]), Completeness::Complete, "{length} bytes of {options}");
        }
    }
    for first in ['…', '„', '£', '¨', 'Á', 'Ä', 'È', 'Œ', 'Č', 'ā'] {
        let text = format!("{first}\tFund;ISIN\r\n");
        for bytes in [text.as_bytes(), &encoding_rs::WINDOWS_1252.encode(&text).0] {
            assert_eq!(Format::of(&mut &*bytes).unwrap(), Format::Plain, "{text}");
        }
    }
}
