use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::partners::*;
use crate::support::*;

fn folder_sink(name: &str) -> Value {
    json!({"sink": name, "type": "FILE", "cfg": {"location": name}})
}

fn save_request(id: &str, name: &str, body: &str) -> String {
    let call = format!("POST /eagle/v2/configurations/{name}");
    let message = rtr(id, &[("ActionType", "EXECUTE"), ("REST", &call), ("rest_body", body)]);
    with_header(&message, "<sendTo>http://www.eagleinvsys.com/eagle_default_ruleservice</sendTo>")
}

#[test]
fn eagles_forms_of_profile_deliver_an_extract() {
    let (sshd, gpg, gateway) = (Partner::sshd(), Gpg::new(), Gateway::start());
    let (home, sink) = (&gateway.home, gateway.home.sftp_sink(&sshd));
    home.trust(&sshd);
    home.must(&["key", "import", &gpg.path("acme.asc")]);
    gateway.run(save_request("S{GUID}", "partners/sftp", &sink["credentials"].to_string())).expect("SUCCESS");
    gateway
        .run(save_request("S{GUID}", "certificates/gpg", r#"{"client_id": "files@acme.example"}"#))
        .expect("SUCCESS");
    let policies = json!({"encryption_policies": {"armoured": {"codec": "GPG", "armor": "gpgarmor", "credentials": "certificates/gpg"}}});
    let cfg = json!({"location": "a", "encryption_policy": "policies/armoured", "compression_codec": "GZIP"});
    let mut included = with_cfg(&sink, cfg);
    included["credentials"] = "partners/sftp".into();
    let entries = json!([
        {"sink": "as_is"},
        {"sink": "overridden", "encryption_policy": policy("Acme"), "cfg": {"location": "b", "compression_codec": "none"}},
        sink,
    ]);
    let profile =
        format!("\u{feff}{:#}", json!({"include": ["sinks.json"], "data_sinks": entries})).replace('\n', "\r\n");
    home.clone()
        .with("dynamic/metadata/encryptions/policies.json", policies.to_string())
        .with(
            &format!("{DISTRIBUTIONS}/sinks.json"),
            json!({"sinks": {"as_is": included, "overridden": included}}).to_string(),
        )
        .with(&format!("{DISTRIBUTIONS}/all_profile.json"), profile);

    gateway.load(&entity("F"));
    let answer = gateway.run(extract("X", "ENTITYEXTRACT", &[named("all")]));
    let (result, name) = (gateway.result(&answer), answer.text("extractFileName"));
    assert_eq!(answer.all("name"), ["as_is", "overridden", "s"]);
    assert_eq!(answer.text("location"), format!("sftp://{}/a/{name}.gz.asc", sshd.address()));
    assert!(sshd.read(&format!("files/a/{name}.gz.asc")).unwrap().starts_with(b"-----BEGIN PGP MESSAGE"));
    for path in [format!("files/a/{name}.gz.asc"), format!("files/b/{name}.gpg")] {
        assert_eq!(gpg.open(&path, &sshd.read(&path).unwrap()), result);
    }
    assert_eq!(sshd.read(&format!("files/{name}")).unwrap(), result);
    assert!(gateway.run(extract("EMPTY", "SMFEXTRACT", &[named("all")])).expect("NO_DATA").all("sink").is_empty());
}

#[test]
fn an_id_that_looks_like_a_placeholder_stays_text_in_a_file_name() {
    let gateway = Gateway::start();
    gateway.home.profile("p", &[with_cfg(&folder_sink("out"), json!({"file_name": "{correlationId}-{name}"}))]);
    gateway.run(distribute("A{name}", "{date}.txt", b"x", named("p"))).expect("SUCCESS");
    assert_eq!(gateway.home.names("out"), ["A{name}-{date}.txt"]);
}

#[test]
fn a_sink_that_is_down_holds_up_no_other_and_gets_its_file_when_it_returns() {
    let (mut sshd, gateway) = (Partner::sshd(), Home::impatient(1_000).start());
    let home = &gateway.home;
    home.trust(&sshd);
    home.profile("three", &[folder_sink("a"), home.sftp_sink(&sshd), folder_sink("b")]);
    sshd.stop();
    gateway.send(distribute("D", "f.txt", b"content", named("three"))).accepted();
    home.await_sql("SELECT count(*) FILTER (WHERE state = 'succeeded'), max(failures) > 2 FROM tasks", "2|t");
    ["a", "b"].into_iter().for_each(|folder| std::fs::remove_file(home.center(folder).join("f.txt")).unwrap());
    gateway.get("/eagle/v2/tasks/D").expect("IN_PROGRESS");

    sshd.resume();
    let attempts = gateway.await_task("D").expect("SUCCESS").all("attempts");
    assert!(attempts[0] == "1" && attempts[1] != "1" && attempts[2] == "1", "{attempts:?}");
    assert_eq!([home.names("a"), sshd.names(""), home.names("b")].concat(), ["f.txt"]);
}

#[test]
fn a_retry_takes_the_corrected_profile_and_only_then_moves_the_delta() {
    let gateway = Home::impatient(1).start();
    let home = &gateway.home;
    gateway.load(&entity("F"));
    home.put("bad", "a file where the folder should be");
    home.profile("two", &[folder_sink("good"), folder_sink("bad")]);
    let delta = [("DeltaBased", "Y"), ("DeltaBasedUID", "U"), named("two")];
    let answer = gateway.run(extract("X", "ENTITYEXTRACT", &delta)).says(400, "Sink bad: cannot write");
    assert_eq!(answer.all("status"), ["FAILED", "SUCCESS", "FAILED"]);
    assert_eq!(home.sql("SELECT confirmed IS NULL FROM delta_marks"), "t");

    home.profile("two", &[folder_sink("good"), with_cfg(&folder_sink("bad"), json!({"location": "better"}))]);
    assert_eq!(gateway.retry("X").all("status"), ["SUCCESS"; 3]);
    assert_eq!([home.names("good").len(), home.names("better").len()], [1, 1]);
    gateway.run(extract("Y", "ENTITYEXTRACT", &delta)).expect("NO_DATA");
}

#[test]
fn a_bad_profile_is_refused_with_file_key_and_remedy_and_nothing_is_sent() {
    let gateway = Gateway::start();
    let home = &gateway.home;
    home.run_with_input(&["credentials", "set", "client/sftpcredentials"], r#"{"user_id": "u", "password": "p"}"#);
    let entry = |more: &str| format!(r#"{{"data_sinks": [{{"sink": "s", "type": "FILE", {more}}}]}}"#);
    let in_cfg = |more: &str| entry(&format!(r#""cfg": {{"location": "out", {more}}}"#));
    let cases = [
        ("{\n\"data_sinks\": [{\"sink\": \"s\"}\n}".to_owned(), "line 3 column 1"),
        (r#"{"data_sinks": []}"#.into(), "no data_sinks"),
        (r#"{"include": ["bad_profile.json"]}"#.into(), "cycle"),
        (r#"{"include": ["../../../eaglegate.toml"]}"#.into(), "parent folder"),
        (r#"{"data_sinks": [{"sink": "nowhere"}]}"#.into(), "no include defines it"),
        (entry(r#""encrypton_policy": "a/b""#), "Did you mean encryption_policy?"),
        (in_cfg(r#""encryption-policy": "a/b""#), "Did you mean encryption_policy?"),
        (in_cfg(r#""encryption_policy": null"#), "empty"),
        (in_cfg(r#""encryption_policy": """#), "empty"),
        (in_cfg(r#""encryption_policy": {}"#), "client_id is missing"),
        (in_cfg(r#""encryption_policy": "missing/p""#), "missing.json"),
        (in_cfg(r#""encryption_policy": {"codec": "AES"}"#), "codec must be GPG"),
        (in_cfg(r#""encryption_policy": {"credentials": {"client_id": "nobody"}}"#), "eaglegate key import"),
        (entry(r#""encryption_policy": "a/b", "cfg": {"encryption_policy": "a/b"}"#), "both beside and inside"),
        (entry(r#""cfg": {"encryption_policy": "a/b"}, "cfg": {"location": "out"}"#), "\"cfg\" is given twice"),
        (in_cfg(r#""compression_codec": "zstd""#), "GZIP"),
        (in_cfg(r#""file_name": "../{name}""#), "file_name"),
        (entry(r#""cfg": {"location": "/etc"}"#), "file_sink_root"),
        (entry(r#""credentials": "client/sftpcrendentials""#), "Did you mean client/sftpcredentials?"),
        (entry(r#""cfg": {"hots": "h"}"#).replace("FILE", "SFTP"), "host is missing"),
        (entry(r#""cfg": {"host": "h"}"#).replace("FILE", "SFTP"), "needs user_id"),
        (entry(r#""cfg": {"host": "h", "location": "a\r\nDELE b"}"#).replace("FILE", "FTP"), "control character"),
    ];
    for (profile, problem) in cases {
        home.clone().with(&format!("{DISTRIBUTIONS}/bad_profile.json"), profile);
        gateway.send(distribute("R", "f", b"x", named("bad"))).refused(110, problem).says(110, "bad_profile.json");
    }
    assert_has(&home.run(&["check"]).1, "bad_profile.json: sink s: location must not hold a control character");
    gateway.send(extract("R", "SMFEXTRACT", &[named("bda")])).refused(110, "there is no bda_profile.json");
    gateway
        .send(distribute("R", "f", b"x", ("Profile", "bad")))
        .refused(104, "DistributionProfileName")
        .says(106, "Profile");
    assert!(home.names("out").is_empty());
}

#[test]
fn an_inline_profile_gets_no_secret_sent_to_a_host_of_its_choosing() {
    let (partner, other) = (Partner::sshd(), Partner::sshd());
    let (gpg, gateway) = (Gpg::new(), Home::impatient(1).start());
    let (home, own) = (&gateway.home, gateway.home.sftp_sink(&partner));
    home.must(&["key", "import", &gpg.path("acme.asc")]);
    let send = |entry: &Value| {
        let profile = json!({"include": "sinks.json", "data_sinks": [entry]}).to_string();
        gateway.run(distribute("I{GUID}", &format!("{}", rand::random::<u64>()), b"x", inline(&profile)))
    };
    let sinks = json!({"sinks": {"s": with_cfg(&own, json!({"encryption_policy": policy("Acme")}))}});
    home.clone().with(&format!("{DISTRIBUTIONS}/sinks.json"), sinks.to_string());
    home.trust(&partner);
    send(&json!({"sink": "s", "cfg": {"location": "elsewhere"}})).expect("SUCCESS");

    let mut stranger = home.sftp_sink(&other);
    stranger["sink"] = "new".into();
    send(&stranger).says(110, "cannot reach");
    send(&json!({"sink": "web", "type": "HTTP", "cfg": {"url": format!("http://{}/", other.address())}}))
        .says(110, "allowed_hosts");
    send(&with_cfg(&stranger, json!({"host_key": "SHA256:x"}))).says(110, "only in a profile on disk");
    home.trust(&other);
    send(&stranger).says(110, "cannot use this private_key");
    send(&json!({"sink": "s", "cfg": {"port": other.port}})).says(110, "cannot use this credentials");
    send(&json!({"sink": "s", "encryption_policy": policy("files@acme.example")}))
        .says(110, "cannot change the encryption_policy");

    let mut stored = std::mem::replace(&mut stranger["credentials"], "g/other".into());
    gateway.run(save_request("S{GUID}", "g/other", &stored.to_string())).expect("SUCCESS");
    send(&stranger).says(110, "cannot use this credentials");
    assert!(!other.log().contains("publickey"));
    stored["hosts"] = json!([other.address()]);
    gateway.run(save_request("S{GUID}", "g/other", &stored.to_string())).expect("SUCCESS");
    send(&stranger).expect("SUCCESS");
}

#[test]
fn credentials_are_sealed_bound_to_their_region_and_survive_a_rotation() {
    let (server, gateway) = (Partner::quirky_sftp(), Home::impatient(1).start());
    let (home, secret) = (&gateway.home, r#"{"user_id": "plain", "password": "sesame"}"#);
    let rest = |user, method: Method, path: &str| {
        Answer::of(gateway.request(user, method, &format!("/eagle/v2/configurations{path}")).body(secret))
    };
    let submitter = gateway.add_user("s", "submit");
    assert_eq!([rest(submitter, Method::POST, "/g/a").code, rest(submitter, Method::GET, "").code], [403, 403]);
    Answer::of(gateway.soap_as(submitter, save_request("NO", "g/a", secret))).fault(403, "admin");
    assert_eq!([rest(ADMIN, Method::POST, "/g/rest").code, rest(ADMIN, Method::POST, "/..%2Fg/a").code], [200, 400]);
    gateway.run(save_request("SAVE", "g/rtr", secret)).expect("SUCCESS").says(401, "Saved g/rtr");
    gateway.send(save_request("BROKEN", "g/x", "{\"password\": sesame}")).refused(105, "line 1 column 14");
    home.put("inbound/save.xml", save_request("FILE", "g/file", secret));
    home.reply(&eventually("the refusal", || home.names("cmw/reply").pop()).replace(".xml", "")).refused(109, "admin");
    assert_eq!(rest(ADMIN, Method::GET, "/g").json(), json!({"credentials": ["g/rest", "g/rtr"]}));

    let sink = |credentials: Value| json!({"sink": "s", "type": "SFTP", "credentials": credentials, "cfg": {"host": "127.0.0.1", "port": server.port}});
    home.profile("stored", &[sink("g/rtr".into())]);
    let embedded = json!({"data_sinks": [sink(serde_json::from_str(secret).unwrap())]}).to_string();
    gateway.run(distribute("INLINE", "inline", b"x", inline(&embedded))).expect("FAILED").says(400, "not trusted");
    let old_key = std::fs::read_to_string(home.path("config/master.key")).unwrap();
    assert_has(&home.must(&["credentials", "rotate-key"]), "Sealed 2 credentials");
    assert!(!std::fs::read_to_string(home.path("config/master.key")).unwrap().contains(old_key.trim()));
    home.trust(&server);
    gateway.retry("INLINE").expect("SUCCESS");
    gateway.run(distribute("STORED", "stored", b"x", named("stored"))).expect("SUCCESS");

    home.sql("CHECKPOINT");
    let found = Command::new("grep").args(["-rlaF", "-Dskip", "sesame"]).arg(home.path("")).output().unwrap();
    assert_eq!((String::from_utf8_lossy(&found.stdout).as_ref(), gateway.log().contains("sesame")), ("", false));

    let elsewhere = home.start_with(&[("EAGLEGATE_REGION", "other")]);
    elsewhere.send(distribute("R", "f", b"x", named("stored"))).refused(110, "belongs to the region local");
    assert_eq!([rest(ADMIN, Method::DELETE, "/g/rest").code, rest(ADMIN, Method::DELETE, "/g/rest").code], [204, 404]);
    assert_eq!(home.must(&["credentials", "list"]), "g/rtr\n");
    home.clone().with("dynamic/dataservices/configs/g.json", r#"{"region": "ORCL", "rtr": {"password": "ENC(abc)"}}"#);
    gateway.send(distribute("R", "f", b"x", named("stored"))).refused(110, "save its credentials again");
}

#[test]
fn only_a_key_that_is_valid_now_is_encrypted_to() {
    let (gpg, gateway) = (Gpg::new(), Gateway::start());
    let home = &gateway.home;
    gpg.run(
        r#"OLD="$G --faked-system-time 20200101T000000"
        make() { $OLD ${4:-} --quick-gen-key "$1" $2 cert never; F=$($G -K --with-colons "$1" | awk -F: '/^fpr/ {print $10; exit}')
                 $OLD ${4:-} --quick-add-key $F $3; }
        make Renewed ed25519 "cv25519 encr 1y"; $G --quick-add-key $F cv25519 encr never
        make Lapsed ed25519 "cv25519 encr 1y"
        make Weak rsa2048 "rsa2048 encr never" "--cert-digest-algo SHA1 --allow-weak-key-signatures"
        make Elgamal rsa2048 "elg1024 encr never"
        $G --quick-gen-key 'Acme <other@acme.example>' future-default default never
        gpg --batch -q --pinentry-mode loopback --passphrase secret --quick-gen-key Us ed25519 sign 2099-06-15
        gpg --batch --pinentry-mode loopback --passphrase secret --export-secret-keys Us > us.gpg
        for name in Renewed Lapsed Weak Elgamal other@; do $G --export $name > $name.gpg; done"#,
    );
    for (file, problem) in [
        ("Lapsed.gpg", "no valid encryption subkey"),
        ("Weak.gpg", "SHA-1"),
        ("Elgamal.gpg", "ElGamal"),
        ("pubring.kbx", "no OpenPGP key"),
    ] {
        let (imported, output) = home.run(&["key", "import", &gpg.path(file)]);
        assert!(!imported && output.contains(problem), "{file}: {output}");
    }
    ["acme.asc", "other@.gpg", "Renewed.gpg", "us.gpg"]
        .into_iter()
        .for_each(|file| _ = home.must(&["key", "import", &gpg.path(file)]));
    let keys: Value = serde_json::from_str(&home.must(&["key", "list", "--json"])).unwrap();
    let renewed = keys.as_array().unwrap().iter().find(|key| key["userIds"][0] == "Renewed").unwrap()["fingerprint"]
        .as_str()
        .unwrap();

    assert_has(&keys.to_string(), r#""hasSecret":true,"expires":"2099-06-1"#);

    let deliver = |policy: Value| {
        gateway.deliver(
            &with_cfg(&folder_sink("out"), json!({"encryption_policy": policy, "if_exists": "replace"})),
            "f",
            b"text",
        )
    };
    let delivered = || std::fs::read(home.center("out/f.gpg")).unwrap();
    for id in ["renewed", renewed, &renewed[24..], "Acme <files@acme.example>"] {
        deliver(policy(id)).expect("SUCCESS");
        assert_eq!(gpg.open("f.gpg", &delivered()), b"text");
    }
    deliver(policy("Acme")).says(110, "several OpenPGP keys");

    let signed = |passphrase: &str| json!({"credentials": {"client_id": "Renewed"}, "armor": "no", "sign_with": {"client_id": "Us", "passphrase": passphrase}});
    deliver(signed("wrong")).says(110, "passphrase of Us is wrong");
    deliver(signed("secret")).expect("SUCCESS");
    gpg.open("f.gpg", &delivered());
    let status = String::from_utf8_lossy(&gpg.run("$G --status-fd 1 -o /dev/null --decrypt delivered")).into_owned();
    assert!(status.contains("GOODSIG") && status.contains("GOODMDC"), "{status}");

    home.clone().with(&format!("{CERTIFICATES}/lapsed.gpg"), std::fs::read(gpg.path("Lapsed.gpg")).unwrap());
    deliver(policy("Lapsed")).says(110, "no valid encryption subkey");
    assert_has(&home.run(&["check"]).1, "the key Lapsed has no valid encryption subkey");
    assert_eq!(home.names("out"), ["f.gpg"]);
}

#[test]
fn a_key_that_advertises_the_newer_packet_still_gets_what_gnupg_reads() {
    use sequoia_openpgp::serialize::SerializeInto;
    let features = sequoia_openpgp::types::Features::empty().set_seipdv1().set_seipdv2();
    let builder = sequoia_openpgp::cert::CertBuilder::general_purpose(["Modern"]).set_features(features).unwrap();
    let (gpg, gateway, (cert, _)) = (Gpg::new(), Gateway::start(), builder.generate().unwrap());
    std::fs::write(gpg.path("modern.gpg"), cert.as_tsk().to_vec().unwrap()).unwrap();
    gpg.run("$G --import modern.gpg");
    gateway.home.must(&["key", "import", &gpg.path("modern.gpg")]);
    gateway
        .deliver(&with_cfg(&folder_sink("out"), json!({"encryption_policy": policy("Modern")})), "f", b"text")
        .expect("SUCCESS");
    assert_eq!(gpg.open("f.gpg", &std::fs::read(gateway.home.center("out/f.gpg")).unwrap()), b"text");
}
