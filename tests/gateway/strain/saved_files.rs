//! Files as people save and type them give the result of a clean one, or an error that names the cause.

use std::time::Duration;

use eaglegate::app::Configuration;
use eaglegate::platform::users::Role;
use eaglegate::workflows::i2i::links;
use eaglegate::workflows::streams::Handler;

use super::*;

const RULES: &str = "dynamic/msgcenter";

/// The same text from several editors.
fn saved(text: &str) -> Vec<Vec<u8>> {
    let utf_16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let texts = [
        text.to_owned(),
        format!("\u{feff}{}", text.replace('\n', "\r\n")),
        format!("\n \n{}\n\n", text.replace('\n', " \t\n")),
    ];
    texts.map(String::into_bytes).into_iter().chain([utf_16(u16::to_le_bytes), utf_16(u16::to_be_bytes)]).collect()
}

fn windows_1252(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(text).0.into()
}

fn configuration(home: &Home) -> Result<Configuration, String> {
    let root = eaglegate::platform::home::Home::at(Some(home.path(""))).unwrap();
    Configuration::load(root, &[]).map_err(|problems| problems.to_string())
}

#[test]
fn settings_are_read_as_they_are_meant() {
    let text = "# Société\nRegion = 2027\nMAX_XML_DEPTH = ' 64'\nreuse_archive_names = 'Yes'\nlog_format = 'JSON'\n\
                time_zone = 'europe/paris'\nsync_wait = '2 Minutes '\nmax_record_size = '1 mib '\n\
                allowed_hosts = 'a.example, b.example'\n\
                [Endpoints.Desk]\nType = 'http'\nCredentials = { Token = ' T ' }\nCFG = { URL = 'https://desk.example' }\n";
    for file in saved(text).into_iter().chain([windows_1252(text)]) {
        let home = Home::new().with("Eaglegate.TOML", file);
        let Configuration { settings, definitions, .. } = configuration(&home).unwrap();
        let profiles = &definitions.profiles;
        assert_eq!((settings.region.as_str(), settings.time_zone), ("2027", chrono_tz::Europe::Paris));
        assert_eq!((settings.limits().xml_depth, settings.limits().record_size), (64, 1 << 20));
        assert_eq!((settings.reuse_archive_names, settings.sync_wait), (true, Duration::from_secs(120)));
        assert!(matches!(settings.log_format, eaglegate::platform::logging::Format::Json));
        assert_eq!(settings.allowed_hosts, ["a.example", "b.example"]);
        assert_eq!(settings.endpoints["Desk"]["credentials"]["token"], " T ");
        assert!(profiles.is_callback("Desk") && profiles.endpoint("Desk", None).is_ok());
    }
}

#[test]
fn a_setting_that_could_mean_two_things_is_refused() {
    let cases = [
        ("quiet_period = '5M'".into(), "quiet_period: M could be minutes or months"),
        ("lease = 20".into(), "lease: time unit needed"),
        ("lease = '1s'\nLease = '2s'".into(), "the key \"lease\" is given twice"),
        ("w_staging_in_folder = \"cmw\\ready\"".into(), "write a path with backslashes in single quotes"),
        ("max_parameters = '1,000'".into(), "max_parameters: invalid type"),
        ("max_recrod_size = 1".into(), "Did you mean max_record_size?"),
        ("max_xml_depth = 7".into(), "max_xml_depth must be from 8 to 1024"),
        ("max_slow_requests = 0".into(), "max_slow_requests must be at least 1"),
        ("time_zone = 'Europe/Pari'".into(), "Did you mean Europe/Paris?"),
        ("log = 'suppaftp=trace'".into(), "it would log passwords"),
        ("log = 'a=loud'".into(), "log: it must be a level"),
        (windows_1252("region = 'Société'"), "region is not UTF-8"),
    ];
    for (file, problem) in cases {
        assert_has(&configuration(&Home::new().with("eaglegate.toml", file)).err().unwrap(), problem);
    }
}

#[test]
fn streams_and_feeds_are_read_as_they_are_meant() {
    let home = Home::new()
        .with(
            "streams/mine.toml",
            "Handler = 'LOAD'\nRole = 'Load '\nstrict_ids = 1\nconcurrency = '2'\naliases = 'other'",
        )
        .with("feeds/GenericEntity.TOML", "Keep_Unresolved = 'Y'")
        .with("feeds/issuer.toml", "Keyed_By = 'Fields'\nkey = 'issuerId'\nreferences = ['Entity']");
    let definitions = configuration(&home).unwrap().definitions;
    let (streams, feeds) = (&definitions.streams, &definitions.feeds);
    let stream = streams.named("other").unwrap();
    assert_eq!((stream.handler(), stream.role, stream.strict_ids), (Handler::Load, Role::Load, true));
    assert_eq!(streams.policies()["mine"].concurrency, 2);
    assert!(feeds.of("genericEntity").keep_unresolved);
    assert_eq!(feeds.of("issuer").key.iter().map(|field| &field.name).collect::<Vec<_>>(), ["issuerId"]);
}

#[test]
fn inc_files_and_i2i_profiles_are_found_and_read_however_they_were_saved() {
    let text = "<!-- Société -->\n<CODE>\n// One fund\n:EntityList: := ' F001 ';\n</CODE>\n<Include File='..\\Customer\\MORE.inc'/>\n";
    let old_mac = text.replace('\n', "\r").into_bytes();
    for file in saved(text).into_iter().chain([windows_1252(text), old_mac]) {
        let home = Home::new()
            .with(&format!("{RULES}/Profiles/Funds.PROFILE"), file)
            .with(&format!("{RULES}/customer/more.INC"), "<col tag='DeltaBased' expression=\"'Y'\"/>")
            .with(&format!("{RULES}/customer/I2I_CONFIG_HUB.INC"), "<COL TAG='w_i2i_is_hub' EXPRESSION=\"'yes '\"/>");
        let home = &configuration(&home).unwrap().home;
        let parameters = links::profiles::read(home, "funds", &|_| false).unwrap();
        let parameters: Vec<_> = parameters.iter().map(|each| (each.name.as_str(), each.value.as_str())).collect();
        assert_eq!(parameters, [("DeltaBased", "Y"), ("EntityList", "F001")]);
        assert!(links::flag_in_files(home, links::Side::Hub).unwrap());
    }
}

#[test]
fn an_empty_i2i_profile_does_not_select_everything() {
    let home = Home::new().with(&format!("{RULES}/profiles/funds.profile"), "");
    let problem = links::profiles::read(&configuration(&home).unwrap().home, "funds", &|_| false).unwrap_err();
    assert_eq!(problem.to_string(), "profiles/funds.profile sets no parameter");
}

#[test]
fn utf_16_without_its_mark_does_not_pass_for_an_empty_inc_file() {
    let file: Vec<u8> =
        "<CODE>:w_staging_in_folder: := 'a';</CODE>".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let home = Home::new().with(&format!("{RULES}/w_config.inc"), file);
    assert_has(&configuration(&home).err().unwrap(), "w_config.inc, line 1: it is not UTF-8");
}

#[test]
fn a_distribution_profile_is_found_and_read_however_it_was_saved() {
    let gateway = Gateway::start();
    let text = "{\"Data_Sinks\": [{\n\"Sink\": \"s\", \"TYPE \": \" file\",\n\"Cfg\": {\"Location\": \"Société \", \"Make_Dir\": \"Yes\"}}]}";
    let save = |file: Vec<u8>| gateway.home.clone().with(&format!("{DISTRIBUTIONS}/Acme_Profile.JSON"), file);
    for (index, file) in saved(text).into_iter().enumerate() {
        save(file);
        gateway.run(distribute("D{GUID}", &format!("{index}.txt"), b"a", named("acme"))).expect("SUCCESS");
    }
    assert_eq!(gateway.home.names("Société").len(), 5);

    let refused = |profile, problem| gateway.send(distribute("D{GUID}", "a", b"a", profile)).refused(110, problem);
    save(windows_1252(text));
    refused(named("acme"), "save it as UTF-8");
    refused(inline(r#"{"data_sinks": {"encryption_policy": "a/b", "Encryption_Policy": null}}"#), "given twice");
    let with_key = r#"{"data_sinks": {"sink": "s", "type": "SFTP", "cfg": {"host": "127.0.0.1", "Host_Key": "k"}}}"#;
    refused(inline(with_key), "host_key counts only in a profile on disk");
}

#[test]
fn control_and_data_files_are_read_however_they_were_saved() {
    let gateway = Gateway::start();
    let text = data(&transaction("", "genericEntity", "\n<entityId>É#</entityId>\n")) + "\n";
    let declared = windows_1252(&format!("{:200}<?xml version='1.0' encoding='Windows-1252'?>{text}", ""));
    for (index, file) in saved(&text).into_iter().chain([declared]).enumerate() {
        let place = file.iter().position(|&byte| byte == b'#').unwrap();
        let file = [&file[..place], index.to_string().as_bytes(), &file[place + 1..]].concat();
        gateway.run(inline_load("L{GUID}", "a.xml", &file, &[])).expect("SUCCESS");
    }
    assert_eq!(gateway.home.keys("genericEntity"), "É0 É1 É2 É3 É4 É5");
    for (index, file) in saved(&small_load("É{GUID}", &[])).into_iter().enumerate() {
        gateway.home.put(&format!("inbound/{index}.xml"), file);
    }
    gateway.home.await_sql("SELECT count(*) FROM tasks WHERE correlation_id LIKE 'É%' AND from_client", "5");
}

#[test]
fn an_instruction_in_another_letter_case_is_not_passed_over() {
    let gateway = Gateway::start();
    gateway.load(&(entity("A") + &entity("B") + &entity("C")));
    gateway.load(&entity("A").replace("<header>", "<header><Action>delete</Action>"));
    gateway.load(&with_action(&entity("B"), "DELETE").replace("header>", "Header>"));
    assert_eq!(gateway.home.keys("genericEntity"), "C");

    let changes = [("correlationId>", "correlationID>"), ("task", "Task"), ("name>", "Name>"), ("value>", "VALUE>")];
    let message = changes.iter().fold(small_load("MINE", &[]), |message, (from, to)| message.replace(from, to));
    assert_eq!(gateway.run(message).expect("SUCCESS").text("correlationId"), "MINE");
}

#[test]
fn a_folder_of_definitions_that_cannot_be_listed_does_not_pass_for_an_empty_one() {
    assert_has(&configuration(&Home::new().with("schedules", "")).err().unwrap(), "schedules: Not a directory");
}

#[test]
fn credentials_that_cannot_be_read_just_now_are_not_given_up() {
    let home = Home::new();
    let set = |name: &str| home.run_with_input(&["credentials", "set", name], r#"{"password": "hush"}"#);
    assert!(set("other/a").0);
    // Unlike a file without permissions, a folder cannot be read by root either.
    let group = home.path("dynamic/dataservices/configs/partners.json");
    std::fs::create_dir(&group).unwrap();
    let key = std::fs::read(home.path("config/master.key")).unwrap();
    for (succeeded, output) in [set("partners/a"), home.run(&["credentials", "rotate-key"])] {
        assert!(!succeeded && output.contains("cannot read") && output.contains("partners.json"), "{output}");
    }
    assert!(group.is_dir() && std::fs::read(home.path("config/master.key")).unwrap() == key);
}

#[test]
fn a_profile_in_the_wrong_file_or_with_a_binary_certificate_gets_the_remedy() {
    let sink =
        serde_json::json!({"sink": "s", "type": "HTTP", "cfg": {"url": "https://127.0.0.1", "ca_file": "ca.der"}});
    let home = Home::new()
        .with(&format!("{CERTIFICATES}/ca.der"), b"\x30\x82\x01")
        .with(&format!("{DISTRIBUTIONS}/acme.json"), serde_json::json!({"data_sinks": sink}).to_string());
    assert_has(&home.run(&["check"]).1, "ca_file: it holds no PEM certificate");
    home.start().send(distribute("D", "f", b"x", named("acme"))).refused(110, "Rename acme.json to acme_profile.json");
}

#[test]
fn a_database_url_that_does_not_work_is_explained_once_and_without_its_password() {
    let away = format!("127.0.0.1:{}", partners::free_port());
    let cases = [
        (format!("postgres://ops:hush@{away}/db"), format!("at {away} as ops"), "Connection refused"),
        ("hush".into(), "such as postgres://".into(), "relative URL"),
    ];
    for (url, told, cause) in cases {
        let (_, output) = Home::new().with("eaglegate.toml", format!("database_url = '{url}'")).run(&["user", "list"]);
        assert!(output.contains(&told) && output.matches(cause).count() == 1 && !output.contains("hush"), "{output}");
    }
}
