//! What each transport allows an inline profile. These tests only read profiles, and connect to nothing.

use eaglegate::app::Configuration;
use eaglegate::delivery::profiles::Profile;
use serde_json::{Value, json};

use crate::support::*;

/// Builds a sink from a message, which includes `on_disk` and overrides it.
fn read_inline(on_disk: &Value, mut overrides: Value) -> Result<(), String> {
    let mut on_disk = on_disk.clone();
    on_disk["credentials"] = json!({"user_id": "acme", "password": "sesame"});
    let folder = Home::new().with(&format!("{DISTRIBUTIONS}/sinks.json"), json!({"sinks": {"s": on_disk}}).to_string());
    let authority = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let folder = folder.with(&format!("{CERTIFICATES}/other.pem"), authority);
    let home = eaglegate::platform::home::Home::at(Some(folder.path(""))).unwrap();
    home.create().unwrap();
    let profiles = &Configuration::load(home.clone(), &[]).unwrap().definitions.profiles;
    profiles.credentials.create_key(&home).unwrap();

    overrides["sink"] = "s".into();
    let text = json!({"include": "sinks.json", "data_sinks": [overrides]}).to_string();
    let definitions = profiles.sink_definitions(&Profile::Inline(profiles.credentials.seal(&text).unwrap())).unwrap();
    profiles.sink(&definitions[0]).map(drop).map_err(|problem| format!("{problem:#}"))
}

#[test]
fn a_message_cannot_weaken_the_connection_of_a_sink_on_disk() {
    let (secure, clear) = ("https://127.0.0.1:9/", "http://127.0.0.1:9/");
    let cases = [
        ("FTP", json!({"host": "127.0.0.1", "port": 9}), json!({"tls": false})),
        ("JMS", json!({"host": "127.0.0.1", "port": 9, "queue": "q"}), json!({"tls": false})),
        (
            "MAIL",
            json!({"host": "127.0.0.1", "port": 9, "from": "a@example.com", "to": "b@example.com"}),
            json!({"tls": false}),
        ),
        ("HTTP", json!({"url": secure}), json!({"url": clear})),
        ("S3", json!({"endpoint": secure, "bucket": "b"}), json!({"endpoint": clear})),
    ];
    for (kind, cfg, weaker) in cases {
        let on_disk = json!({"type": kind, "cfg": cfg});
        let with = |cfg: Value| read_inline(&on_disk, json!({ "cfg": cfg }));
        assert_eq!(with(json!({"file_name": "other"})), Ok(()), "{kind}");
        assert_has(&with(weaker).unwrap_err(), "cannot reach 127.0.0.1:9");
        assert_has(&with(json!({"ca_file": "other.pem"})).unwrap_err(), "cannot reach 127.0.0.1:9");
        assert_has(&with(json!({"tls_fingerprint": "00".repeat(32)})).unwrap_err(), "only in a profile on disk");
        assert_has(&with(json!({"max_connections": 100})).unwrap_err(), "only in a profile on disk");
    }
}

#[test]
fn a_message_cannot_take_an_sftp_password_to_weaker_algorithms_or_another_protocol() {
    let on_disk = json!({"type": "SFTP", "cfg": {"host": "127.0.0.1", "port": 9}});
    let refusal = |overrides: Value| read_inline(&on_disk, overrides).unwrap_err();
    assert_eq!(read_inline(&on_disk, json!({"cfg": {"location": "other"}})), Ok(()));
    assert_has(&refusal(json!({"cfg": {"legacy_algorithms": true}})), "only in a profile on disk");
    assert_has(&refusal(json!({"type": "FTP"})), "cannot reach 127.0.0.1:9");
}
