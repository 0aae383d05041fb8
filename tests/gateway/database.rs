//! What is asked of an outside Postgres at the start.

use std::io::{Read, Write};
use std::net::TcpListener;

use crate::support::partners::Partner;
use crate::support::*;

/// The private Postgres of one gateway is the outside one of others.
fn url_of(server: &Gateway, database: &str) -> String {
    format!("postgres://eaglegate@localhost/{database}?host={}", server.home.path("postgres").display())
}

/// What a gateway says that does not start.
#[track_caller]
fn refusal(home: &Home, url: &str) -> String {
    let mut command = home.command(&["serve", "--listen=127.0.0.1:0", "--admin-listen=127.0.0.1:0"]);
    let mut gateway = command.env("DATABASE_URL", url).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let lines = std::io::BufRead::lines(std::io::BufReader::new(gateway.stderr.take().unwrap()));
    let said = lines.map(Result::unwrap).find(|line| line.starts_with("eaglegate:") || line.contains(" serving "));
    _ = gateway.kill();
    gateway.wait().unwrap();
    said.unwrap()
}

#[test]
fn a_postgres_that_is_unfit_is_refused_with_the_cause() {
    let server = Gateway::start();
    let admin = &server.home;
    admin.sql("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
    assert_has(&refusal(&Home::new(), &url_of(&server, "latin")), "has the encoding LATIN1");

    // Functions that stand before Postgres's own make it pass for another server.
    let pretend = |name: &str, function: &str| {
        admin.sql(&format!("CREATE DATABASE {name}"));
        admin.sql(&format!("ALTER DATABASE {name} SET search_path = public, pg_catalog"));
        assert!(
            admin.psql().args(["-d", name, "-c", &format!("CREATE FUNCTION {function}")]).status().unwrap().success()
        );
        url_of(&server, name)
    };
    let of_version = |version: u32| {
        let body =
            format!("CASE $1 WHEN 'server_version_num' THEN '{version}0005' ELSE pg_catalog.current_setting($1) END");
        pretend(
            &format!("v{version}"),
            &format!("current_setting(text) RETURNS text LANGUAGE sql AS $$SELECT {body}$$"),
        )
    };
    let standby = pretend("standby", "pg_is_in_recovery() RETURNS bool LANGUAGE sql AS 'SELECT true'");
    assert_has(&refusal(&Home::new(), &standby), "is a standby");
    assert_has(&refusal(&Home::new(), &of_version(12)), "the gateway needs Postgres 13 or later, and this is 12");
    let producer = Home::new()
        .with("config/application.yaml", include_str!("../../examples/producer/application.yaml"))
        .with("config/application_configuration.json", r#"{"types": []}"#);
    assert_has(&refusal(&producer, &of_version(13)), "the producer needs Postgres 14 or later");

    admin.sql("CREATE DATABASE hasty");
    admin.configure_postgres("fsync", "off");
    let (home, url) = (Home::new(), url_of(&server, "hasty"));
    assert_has(&refusal(&home, &url), "fsync off");
    home.start_with(&[("DATABASE_URL", &url), ("EAGLEGATE_REQUIRE_FSYNC", "false")]).load(&entity("E"));
}

#[test]
fn pgbouncer_serves_in_session_mode_only_and_another_host_must_prove_its_name() {
    let (server, home) = (Gateway::start(), Home::new());
    server.home.sql("CREATE DATABASE pooled");
    let pooler = Partner::pgbouncer(&server.home.path("postgres"));
    let url = |host: &str, rest: &str| format!("postgres://eaglegate@{host}:{}/{rest}", pooler.port);
    assert_has(&refusal(&home, &url("127.0.0.1", "transaction")), "PgBouncer in transaction mode");

    let remote = |host: &str, more: &str| url(host, &format!("session?hostaddr=127.0.0.1{more}"));
    let trusting = format!("&sslrootcert={}", pooler.path("cert.pem").display());
    assert_has(&refusal(&home, &remote("db.example", "")), "add sslrootcert=FILE");
    assert_has(&refusal(&home, &remote("other.example", &trusting)), "not valid for name");
    for url in [remote("db.example", &trusting), remote("other.example", "&sslmode=require")] {
        home.start_with(&[("DATABASE_URL", &url)]).load(&entity("E"));
    }
}

#[test]
fn another_host_without_tls_is_sent_nothing() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://u:hush@db.example:{}/d?hostaddr=127.0.0.1", listener.local_addr().unwrap().port());
    let server = std::thread::spawn(move || {
        let (mut stream, mut rest) = (listener.accept().unwrap().0, Vec::new());
        stream.read_exact(&mut [0; 8]).and_then(|()| stream.write_all(b"N")).unwrap();
        stream.take(1).read_to_end(&mut rest).unwrap();
        rest
    });
    assert_has(&refusal(&Home::new(), &url), "add sslmode=disable");
    assert!(server.join().unwrap().is_empty());
}
