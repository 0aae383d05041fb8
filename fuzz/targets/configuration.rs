//! The files that an operator writes, and the profiles that a message brings. Nothing here opens a connection.

use std::fs;

use eaglegate::delivery::credentials::Credentials;
use eaglegate::delivery::profiles::{Profile, Profiles};
use eaglegate::platform::home::Home;
use eaglegate::workflows::i2i::{inc, links};
use regex::Regex;
use tempfile::TempDir;

use super::Target;

const SECRET: &str = "hunter2";

fn scratch_home() -> (TempDir, Profiles) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(Some(folder.path().into())).unwrap();
    home.create().unwrap();
    let credentials = Credentials::new(&home, None, "local");
    credentials.create_key(&home).unwrap();
    let (file_root, allowed_hosts) = (home.message_center(), vec!["allowed.example".into()]);
    (folder, Profiles { home, credentials, allowed_hosts, file_root, endpoints: Default::default() })
}

pub fn inc_target() -> Target {
    let scratch = scratch_home();
    // An operator's include may name any file. The fuzzer's stay in the scratch folder.
    let include_elsewhere = Regex::new(r#"(?i)file\s*=\s*("[^"]*[/\\&]|'[^']*[/\\&])"#).unwrap();
    Box::new(move |input| {
        let ((_, profiles), text) = (&scratch, String::from_utf8_lossy(input));
        if include_elsewhere.is_match(&text) || encoding_rs::Encoding::for_bom(input).is_some() {
            return;
        }
        let rules = profiles.home.rules();
        fs::write(rules.join("customer/i2i_spokes_map.inc"), input).unwrap();
        let read = |text: &str| {
            let read = inc::Reader::new(&rules, &|word| word.starts_with("w_")).text("a.inc", text);
            read.map(|rules| format!("{rules:?}")).map_err(|problem| format!("{problem:#}"))
        };
        let unix = text.replace('\r', "");
        match (read(&unix), read(&unix.replace('\n', "\r\n"))) {
            (Ok(unix), Ok(windows)) => {
                assert_eq!(unix, windows, "line ends change nothing");
                assert!(links::problems(profiles).iter().all(|problem| !problem.is_empty()));
            }
            (Err(problem), Err(_)) => assert!(problem.starts_with("a.inc, line "), "{problem}"),
            (unix, windows) => panic!("line ends change nothing: {unix:?}, {windows:?}"),
        }
    })
}

pub fn profiles_target() -> Target {
    let scratch = scratch_home();
    let folder = scratch.1.home.distributions();
    let cfg = serde_json::json!({"host": "partner.example", "location": "in"});
    let sink = serde_json::json!({"type": "FTP", "credentials": {"user_id": "u", "password": SECRET}, "cfg": cfg});
    fs::write(folder.join("sinks.json"), serde_json::json!({"sinks": {"partner": sink}}).to_string()).unwrap();
    Box::new(move |input| {
        let ((_, profiles), text) = (&scratch, String::from_utf8_lossy(input));
        let file = folder.join("fuzzed_profile.json");
        fs::write(&file, input).unwrap();
        check_profile(profiles, &Profile::Named("fuzzed".into()), &text);
        fs::remove_file(file).unwrap();
        check_profile(profiles, &Profile::Inline(profiles.credentials.seal(&text).unwrap()), &text);
    })
}

fn check_profile(profiles: &Profiles, profile: &Profile, text: &str) {
    let sinks =
        profiles.sink_definitions(profile).map(|entries| entries.iter().map(|entry| profiles.sink(entry)).collect());
    for sink in sinks.unwrap_or_else(|problem| vec![Err(problem)]) {
        match sink.map(|sink| sink.endpoint) {
            Err(problem) => assert!(text.contains(SECRET) || !format!("{problem:#}").contains(SECRET), "{problem:#}"),
            Ok(ref endpoint) if let Some(folder) = endpoint.local_folder() => {
                assert!(folder.starts_with(&profiles.file_root) && !folder.iter().any(|part| part == ".."));
            }
            Ok(endpoint) if matches!(profile, Profile::Inline(_)) => {
                let host = endpoint.server().unwrap().host;
                assert!(host == "partner.example" || host == "allowed.example", "a message chose the host {host}");
            }
            Ok(_) => {}
        }
    }
}
