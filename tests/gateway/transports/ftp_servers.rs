//! FTP servers that are set up in less common ways.

use std::net::{TcpListener, TcpStream};

use super::*;

fn proftpd_sink(home: &Home, server: &Partner) -> Value {
    let cfg = json!({"host": "127.0.0.1", "port": server.port, "ca_file": home.adopt(server, "cert.pem")});
    json!({"sink": "s", "type": "FTP", "credentials": {"user_id": "partner", "password": "sesame"}, "cfg": cfg})
}

#[test]
fn implicit_ftps_with_only_epsv_and_no_size() {
    let more = "TLSOptions UseImplicitSSL\nTLSRequired on\n<Limit PASV SIZE>\nDenyAll\n</Limit>";
    let (home, server) = (Home::impatient(2), Partner::proftpd(more));
    folder_suite(&home, &with_cfg(&proftpd_sink(&home, &server), json!({"tls": "implicit"})), &server);
}

#[test]
fn a_server_that_demands_session_reuse_but_renews_no_ticket_takes_many_files() {
    let (server, gateway) = (Partner::proftpd("TLSRequired on"), Home::impatient(1).start());
    let sink = proftpd_sink(&gateway.home, &server);
    for name in ["1", "2", "3", "4", "5"] {
        gateway.deliver(&sink, name, b"x").expect("SUCCESS");
    }
    assert_eq!(server.names("").len(), 5);
}

#[test]
fn a_limit_on_logins_is_waited_out_and_max_connections_keeps_within_it() {
    let (server, gateway) = (Partner::proftpd("MaxClientsPerUser 1"), Home::impatient(10).start());
    let mut sink = with_cfg(&proftpd_sink(&gateway.home, &server), json!({"max_connections": 1}));
    let mut other_client = BufReader::new(TcpStream::connect(server.address()).unwrap());
    other_client.get_mut().write_all(b"USER partner\r\nPASS sesame\r\n").unwrap();
    assert!((&mut other_client).lines().any(|line| line.unwrap().starts_with("230")));
    let refused = gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, "530").says(400, "max_connections");
    refused.says(400, "after 10 attempts");
    drop(other_client);

    // Each folder has a connection of its own, so the idle one must make way.
    for folder in ["a", "b", "c"] {
        gateway.deliver(&with_cfg(&sink, json!({ "location": folder })), "x", b"x").expect("SUCCESS");
    }
    sink["credentials"]["password"] = "wrong".into();
    let refused = gateway.deliver(&sink, "x", b"x").expect("FAILED").says(400, "Login incorrect");
    assert!(!refused.body.contains("after 10 attempts"), "{}", refused.body);
}

#[test]
fn a_server_that_is_closing_down_is_not_taken_for_one_without_tls() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let cfg = json!({"host": "127.0.0.1", "port": listener.local_addr().unwrap().port()});
    std::thread::spawn(move || {
        for mut client in listener.incoming().map(|client| BufReader::new(client.unwrap())) {
            client.get_mut().write_all(b"220 Hello\r\n").unwrap();
            client.skip_until(b'\n').unwrap();
            client.get_mut().write_all(b"421 Back soon\r\n").unwrap();
        }
    });
    let failed = Home::impatient(2).start().deliver(&json!({"sink": "s", "type": "FTP", "cfg": cfg}), "x", b"x");
    assert!(!failed.body.contains("set tls to false"), "{}", failed.body);
    failed.says(400, "421 Back soon (after 2 attempts)");
}
