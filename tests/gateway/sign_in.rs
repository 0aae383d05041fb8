use std::process::Command;

use reqwest::Method;

use crate::support::*;

#[test]
fn every_route_needs_a_sign_in_unless_it_is_open() {
    let gateway = Gateway::start();
    let source = include_str!("../../src/entrances/http/mod.rs");
    let paths = |source: &'static str| source.split('"').skip(1).step_by(2).filter(|text| text.starts_with('/'));
    let pages: Vec<_> =
        paths(include_str!("../../src/entrances/http/console/mod.rs")).map(|page| format!("/console{page}")).collect();
    let routes: Vec<&str> = paths(source).chain(pages.iter().map(String::as_str)).collect();
    assert!(routes.len() >= 30, "{routes:?}");
    for route in routes.into_iter().chain(["/", "/unknown"]) {
        for method in [Method::GET, Method::POST, Method::PUT, Method::DELETE] {
            let is_open = ["/healthz", "/readyz"].contains(&route) || route.ends_with("/EagleMLWebService20");
            let answer = Answer::of(
                gateway.anonymous(method.clone(), &route.replace(['{', '}'], "")).body(small_load("X", &[])),
            );
            match (is_open, answer.code) {
                (true, 200) => assert_eq!(method, Method::GET, "{route}"),
                (true, 405) => {}
                _ => assert_eq!(
                    (answer.code, &answer.header("www-authenticate")[..5]),
                    (401, "Basic"),
                    "{method} {route}"
                ),
            }
        }
    }
    let on_admin = |path: &str| Answer::of(gateway.on_admin_listener(Method::GET, path)).code;
    assert_eq!(["/healthz", "/readyz"].map(on_admin), [200; 2]);
    assert_eq!(["/eagle/v2/tasks/X", "/console/tasks", "/console/script.js", "/metrics"].map(on_admin), [401; 4]);
}

#[test]
fn a_page_of_another_site_changes_nothing_with_its_visitors_password() {
    let gateway = Gateway::start();
    for path in ["/eagle/v2/streams/eaglegate_deliver/pause", "/eagle/v2/tasks", "/EagleMLWebService20"] {
        let post = |name: &str, value: &str| {
            Answer::of(gateway.request(ADMIN, Method::POST, path).header(name, value).body(small_load("{GUID}", &[])))
                .code
        };
        let strangers = [("sec-fetch-site", "cross-site"), ("sec-fetch-site", "same-site"), ("origin", "null")];
        assert_eq!(strangers.map(|(name, value)| post(name, value)), [403; 3], "{path}");
        assert_eq!(post("origin", &gateway.admin_url), 403, "{path}");
        assert_eq!([post("sec-fetch-site", "same-origin"), post("origin", &gateway.url)], [200; 2], "{path}");
    }
    assert_eq!(gateway.home.sql("SELECT count(*) FROM tasks"), "4");
}

#[test]
fn ws_security_signs_in_and_its_password_is_kept_nowhere() {
    let gateway = Gateway::start();
    let (name, password) = ("<e:Username>admin</e:Username>", format!("<e:Password>{}</e:Password>", ADMIN.1));
    let send = |children: String| {
        let body = envelope_with(SOAP_11, &security_header(&children), &data(&securities(500)));
        Answer::of(gateway.anonymous(Method::POST, "/EagleMLWebService20").body(body))
    };
    send(format!("{name}{password}")).accepted();
    send(format!("{password}{name}")).accepted();
    send(format!("{name}<e:Password>guess</e:Password>")).fault(401, "wrong user name or password");
    send(format!("{name}{}", password.replace("<e:Password>", "<e:Password Type='x#PasswordDigest'>")))
        .fault(401, "text password");
    let found = Command::new("grep").args(["-rlaF", "-Dskip", ADMIN.1]).arg(gateway.home.path("")).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&found.stdout), "");
    assert!(!gateway.log().contains(ADMIN.1));
}

#[test]
fn roles_limit_what_a_user_does_and_sees() {
    let gateway = Gateway::start();
    let [loader, submitter, reader, spoke] =
        ["load", "submit", "read", "spoke"].map(|role| gateway.add_user(role, role));
    Answer::of(gateway.soap_as(loader, small_load("MINE", &[]))).accepted();
    for user in [reader, spoke] {
        Answer::of(gateway.soap_as(user, small_load("NO", &[]))).fault(403, "takes the role load");
    }
    let sees = |user| Answer::of(gateway.request(user, Method::GET, "/eagle/v2/tasks/MINE")).code;
    assert_eq!([loader, submitter, reader, spoke, ADMIN].map(sees), [200, 404, 200, 404, 200]);
    assert_eq!(Answer::of(gateway.request(loader, Method::POST, "/eagle/v2/tasks/MINE/retry")).code, 403);

    // A file in a watched folder would act with the role submit.
    for (parameter, folder) in [("LocalFileFolder", "inbound"), ("CustomReplyLocation", ".\\inbound/")] {
        let message = small_load("UP{GUID}", &[(parameter, folder), ("ReplyDeliveryMethod", "FILE")]);
        Answer::of(gateway.soap_as(loader, message.as_str())).refused(109, "takes the role submit");
        Answer::of(gateway.soap_as(submitter, message)).accepted();
    }

    assert!(gateway.home.run(&["user", "remove", "load"]).0);
    eventually("the removal to hold", || (sees(loader) == 401).then_some(()));
}

#[test]
fn guessing_does_not_lock_out_the_user_who_knows() {
    let gateway = Gateway::start();
    for guess in 0..6 {
        assert_eq!(Answer::of(gateway.soap_as(("admin", &guess.to_string()), small_load("G", &[]))).code, 401);
    }
    assert_eq!(Answer::of(gateway.soap_as(("no\0body", "x"), small_load("G", &[]))).code, 401);
    gateway.send(small_load("G", &[])).accepted();
}

#[test]
fn tls_is_served_and_needed_off_loopback() {
    let home = Home::new();
    let (started, output) = home.run(&["serve", "--listen", "0.0.0.0:0"]);
    assert!(!started);
    assert_has(&output, "Set tls_certificate and tls_key, or behind_tls_proxy = true");

    partners::shell(&home.path(""), partners::MAKE_CERTIFICATE);
    let home = home.with("eaglegate.toml", "tls_certificate = 'cert.pem'\ntls_key = 'key.pem'").with("r.xml", RECORDS);
    let gateway = home.start();
    let [certificate, records] = ["cert.pem", "r.xml"].map(|name| home.path(name).display().to_string());

    let wsdl = format!("{}/EagleMLWebService20?wsdl", gateway.url);
    let curl = Command::new("curl").args(["-sS", "--noproxy", "*", "--cacert", &certificate, &wsdl]).output().unwrap();
    assert_has(&String::from_utf8_lossy(&curl.stdout), &format!("location=\"https://{}", &gateway.url[8..]));
    let remote = ["send", &records, "--wait", "--url", &gateway.url];
    assert!(!home.run_as(ADMIN, &remote).0, "an unknown certificate is not trusted");
    assert_has(
        &home.run_as(ADMIN, &[&remote[..], &["--ca-file", &certificate]].concat()).1,
        "<status>SUCCESS</status>",
    );
    assert_has(&home.run(&["send", &records, "--wait"]).1, "<status>SUCCESS</status>");
}
