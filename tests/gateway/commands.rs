use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::support::*;

#[test]
fn send_takes_messages_data_and_archives_and_status_follows_them() {
    let archive = zip(&[("r.xml", RECORDS), ("s.xml", &data(&securities(3_000)))]);
    let home =
        Home::new().with("a & b.zip", &archive).with("a.zip.base64", base64(&archive)).with("r.gz", gzip(RECORDS));
    let home = home
        .with("r.xml", RECORDS)
        .with("c.xml", envelope(&small_load("C 1", &[])))
        .with("bad.xml", "<EagleML><a></b>");
    let send = |name: &str, more: &[&str]| home.run(&[&["send", home.path(name).to_str().unwrap()], more].concat());
    assert_has(&send("r.xml", &[]).1, "no gateway runs from");

    let _gateway = home.start();
    for name in ["a & b.zip", "a.zip.base64", "r.gz", "r.xml"] {
        let (succeeded, output) = send(name, &["--wait"]);
        assert!(succeeded && output.contains("<status>SUCCESS</status>"), "{name}: {output}");
    }
    let (succeeded, output) = send("c.xml", &["--json"]);
    assert!(succeeded);
    assert_eq!(serde_json::from_str::<serde_json::Value>(&output).unwrap()["isNegative"], false);
    assert_has(&home.run(&["status", "C 1", "--wait", "--json"]).1, "\"status\": \"SUCCESS\"");

    let failures = [
        (send("c.xml", &["--wait"]), "already accepted"),
        (send("bad.xml", &[]), "line 1, column 17"),
        (send("missing.xml", &[]), "cannot read"),
        (home.run(&["status", "UNKNOWN"]), "<status>FAILED</status>"),
        (home.run_as(("admin", "wrong"), &["status", "C 1"]), "401"),
    ];
    for ((succeeded, output), cause) in failures {
        assert!(!succeeded);
        assert_has(&output, cause);
    }
}

#[test]
fn result_prints_the_file_of_an_extract() {
    let gateway = Gateway::start();
    gateway.load(&securities(3_000));
    let extracted = gateway.run(extract("X 1", "genericSMF", &[]));
    assert!(gateway.home.must(&["result", "X 1"]).into_bytes() == gateway.result(&extracted));
    let (succeeded, output) = gateway.home.run(&["result", "X 2"]);
    assert!(!succeeded);
    assert_has(&output, "no task that you may see");
}

#[test]
fn a_mistake_at_the_command_line_is_answered_with_its_remedy() {
    let (home, taken) = (Home::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let (typo, taken) = (home.path("typo"), taken.local_addr().unwrap().to_string());
    let (mistyped, closed) = (typo.to_str().unwrap(), format!("http://127.0.0.1:{}", partners::free_port()));
    assert_has(&home.run_as(("a", "b"), &["tasks", "--url", &closed]).1, "Check that it runs");
    let mistakes: [(&[&str], &str); 8] = [
        (&["serve", "--listen", &taken, "--admin-listen", "127.0.0.1:0"], "Stop what listens there"),
        (&["user", "list", "--home", mistyped], "there is no home"),
        (&["credentials", "rotate-key", "--home", mistyped], "there is no home"),
        (&["tasks", "--url", "localhost:1"], "write it like https://"),
        (&["tasks", "--user", "admin"], "EAGLEGATE_PASSWORD"),
        (&["tasks", "--limit", "0"], "--limit"),
        (&["audit", "--limit", "0"], "--limit"),
        (&["trust", "sftp://127.0.0.1:1"], "give only the host and the port"),
    ];
    for (arguments, remedy) in mistakes {
        let (succeeded, output) = home.run(arguments);
        assert!(!succeeded, "{arguments:?}");
        assert_has(&output, remedy);
    }
    assert!(!typo.exists());
}

#[test]
fn root_writes_only_into_a_home_of_its_own() {
    let home = Home::new();
    // Only root can give a folder away. For anyone else, this shows that the owner is let in.
    let is_foreign = std::os::unix::fs::chown(home.path(""), Some(1), None).is_ok();
    let (succeeded, output) = home.run_with_input(&["credentials", "set", "partners/acme"], r#"{"password": "p"}"#);
    assert_has(&output, if is_foreign { "Run this as `sudo -u " } else { "Saved partners/acme." });
    assert_eq!([succeeded, home.path("config").exists()], [!is_foreign; 2]);
}

#[test]
fn users_are_managed_with_or_without_a_running_gateway() {
    let home = Home::new();
    let add =
        |more: &[&str], input: &str| home.run_with_input(&[&["user", "add", "--password-stdin"], more].concat(), input);
    assert!(add(&["feeder", "--role", "load"], "first\r\n").0);
    let gateway = home.start();
    Answer::of(gateway.soap_as(("feeder", "first"), small_load("A", &[]))).accepted();
    assert_has(&add(&["feeder", "--role", "read"], "second").1, "--replace");
    assert_has(&add(&["a:b", "--role", "read"], "x").1, "no colon");
    assert_has(&add(&["other", "--role", "read"], "\n").1, "password is empty");
    assert!(add(&["feeder", "--role", "read", "--replace"], "second").0);
    assert_eq!(home.run(&["user", "list"]), (true, "admin   admin\nread    feeder\n".into()));
    assert_has(&home.sql("SELECT password_hash FROM users"), "$argon2id$");
    assert!(!home.run(&["user", "remove", "nobody"]).0);
}

#[test]
fn check_reports_every_problem_at_once() {
    let home = Home::new().with("eaglegate.toml", "\u{feff}region = 'test'\r\n");
    assert_has(&home.run(&["check"]).1, "No problems");
    let home = home
        .with("eaglegate.toml", "sync_wiat = '5s'\nlease = 'soon'\ntls_key = 'k.pem'\nadmin_listen = '0.0.0.0:1'")
        .with("streams/a.toml", "handler = 'pigeon'\nfolder = '../config'")
        .with("streams/b.toml", "handler = 'load'\nfolder = 'inbound'")
        .with("streams/c.toml", "\nhandler = load")
        .with("feeds/issuer.toml", "order = 1");
    let (succeeded, output) = home.run(&["check"]);
    assert!(!succeeded);
    let expected = [
        "sync_wiat is unknown. Did you mean sync_wait?",
        "eaglegate.toml: lease: ",
        "tls_certificate and tls_key go together",
        "admin_listen is 0.0.0.0:1",
        "a.toml: handler: unknown variant `pigeon`",
        "a.toml: folder must lie under data/msgcenter",
        "its folder is already that of b",
        "c.toml: line 2: ",
        "issuer.toml: key is missing",
    ];
    expected.iter().for_each(|problem| assert_has(&output, problem));
    assert_has(&home.run(&["serve"]).1, expected[0]);
    assert!(home.run(&["check", "--json"]).1.starts_with("{\"problems\":["));
}

#[test]
fn check_finds_an_i2i_link_that_leads_nowhere() {
    let closed = partners::free_port().to_string();
    let rules = include_str!("../../examples/i2i/spoke/dynamic/msgcenter/customer/i2i_config_spoke.inc");
    let home = Home::new().with("dynamic/msgcenter/customer/i2i_config_spoke.inc", rules.replace("20421", &closed));
    home.must(&["check"]);
    let (succeeded, output) = home.run(&["check", "--connect"]);
    assert!(!succeeded);
    assert_has(&output, "the i2i link of local");
}

#[test]
fn the_demo_runs_with_no_configuration_in_a_home_with_a_long_path() {
    let outer = Home::new();
    let home = outer.path(&"deep/".repeat(30));
    let mut serve = outer.command(&["serve", "--demo", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0", "--home"]);
    let mut serve = serve.arg(&home).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let lines = std::io::BufRead::lines(std::io::BufReader::new(serve.stdout.take().unwrap()));
    let output: String = lines.map(Result::unwrap).take_while(|line| !line.contains("goes on serving")).collect();
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(serve.id() as i32), nix::sys::signal::SIGINT).unwrap();
    assert!(serve.wait().unwrap().success());
    assert_has(&output, "<isNegative>false</isNegative>");
    assert_has(&output, "<status>SUCCESS</status>");
    assert_eq!(std::fs::metadata(home.join("config/admin-password")).unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn every_command_has_help_with_an_example() {
    let commands = ",serve,send,status,result,home,check,user,user add,user list,user remove,trust,key,key import,key list,\
                    credentials,credentials set,credentials list,credentials rotate-key,tasks,retry,cancel,\
                    streams,pause,resume,audit,completions";
    for command in commands.split(',') {
        let arguments: Vec<&str> = command.split_whitespace().chain(["--help"]).collect();
        assert_has(&Home::new().run(&arguments).1, "Example:\n  eaglegate ");
    }
}
