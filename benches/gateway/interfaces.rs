//! The same loads through each way in.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::partners::{MAKE_CERTIFICATE, shell};
use crate::rig::{PASSWORD, Rig};
use crate::{data, http, median, rate, report, time};

const LOADS: u64 = 20_000;
const ACCEPTED: &str = "isNegative>false<";

/// Makes an HTTP request of a SOAP 1.1 message.
type Wrapping = fn(String) -> String;

const WAYS: [(&str, Wrapping); 5] = [
    ("SOAP 1.1", soap_11),
    ("SOAP 1.2", soap_12),
    ("WS-Security in place of HTTP Basic", ws_security),
    ("MTOM", mtom),
    ("REST", |message| http::post_to("/eagle/v2/tasks", "Content-Type: text/xml\r\nAccept: text/xml", &message)),
];

pub fn run() {
    for (name, wrap) in WAYS {
        let rig = Rig::start();
        small_loads(&rig, name, wrap, |requests| http::send_all(rig.address, 64, requests, http::expect(ACCEPTED)));
    }
    over_tls();
    for megabytes in [50, 500] {
        large_request(megabytes);
    }
    commands();
}

fn small_loads(rig: &Rig, name: &str, wrap: Wrapping, send: impl Fn(&[String])) {
    let message = |index: u64| data::small_load(&format!("L{}", data::cusip(index)), data::security(index, 0));
    let requests: Vec<String> = (0..LOADS).map(message).map(wrap).collect();
    let seconds = time(|| {
        send(&requests);
        rig.await_loads();
    });
    assert_eq!(rig.count("genericSMF"), LOADS);
    report(&format!("{LOADS} small loads, {name}"), rate(LOADS, seconds));
}

fn soap_11(message: String) -> String {
    http::post("RunTaskRequest", &message)
}

fn soap_12(message: String) -> String {
    let message = message.replace("schemas.xmlsoap.org/soap/envelope/", "www.w3.org/2003/05/soap-envelope");
    http::post_to(http::SOAP, "Content-Type: application/soap+xml; action=\"RunTaskRequest\"", &message)
}

fn ws_security(message: String) -> String {
    let header = format!(
        "<Header><Security xmlns=\"http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-secext-1.0.xsd\">\
         <UsernameToken><Username>admin</Username><Password>{PASSWORD}</Password></UsernameToken></Security></Header><Body>"
    );
    soap_11(message.replace("<Body>", &header)).replace("Authorization:", "X-Unused:")
}

fn mtom(message: String) -> String {
    let body =
        format!("--part\r\nContent-Type: application/xop+xml; type=\"text/xml\"\r\n\r\n{message}\r\n--part--\r\n");
    http::post_to(http::SOAP, "Content-Type: multipart/related; type=\"application/xop+xml\"; boundary=part", &body)
}

fn over_tls() {
    let folder = tempfile::tempdir().unwrap();
    shell(folder.path(), MAKE_CERTIFICATE);
    let (certificate, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
    let rig = Rig::with_files(&[("eaglegate.toml", format!("tls_certificate = {certificate:?}\ntls_key = {key:?}"))]);
    let mut roots = rustls::RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(certificate).unwrap()).unwrap();
    let config = rustls::ClientConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into());
    let config =
        config.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots).with_no_client_auth();
    let tls = tokio_rustls::TlsConnector::from(Arc::new(config));
    let connect = async || tls.connect(rig.address.ip().into(), http::connect(rig.address).await).await.unwrap();
    let send = |requests: &[String]| http::send_over(connect, 64, requests, http::expect(ACCEPTED));
    small_loads(&rig, "SOAP 1.1 over TLS", soap_11, send);
}

fn large_request(megabytes: u64) {
    let (rig, count) = (Rig::start(), megabytes * 955);
    let text = BASE64_STANDARD.encode(data::document((0..count).map(|index| data::security(index, 0))));
    let lines: Vec<&str> = text.as_bytes().chunks(76).map(|line| str::from_utf8(line).unwrap()).collect();
    let request = soap_11(data::load_request("LARGE", &[("WorkflowData", "large.xml"), ("Data", &lines.join("\r\n"))]));
    let until_ack = time(|| http::send_all(rig.address, 1, &[&request], http::expect(ACCEPTED)));
    let until_stored = until_ack + time(|| rig.await_loads());
    assert_eq!(rig.count("genericSMF"), count);
    report(
        &format!("a request of {} MB, in base64", request.len() / 1_000_000),
        format!("ACK after {until_ack:.2} s, stored after {until_stored:.2} s, {} MB of memory", rig.peak_memory()),
    );
}

fn commands() {
    let rig = Rig::start();
    let path = rig.path("load.xml");
    fs::write(&path, data::small_load("C_{GUID}", data::security(0, 0))).unwrap();
    rig.run(&data::small_load("FIRST", data::entity(0)));
    for command in [&["send", "--wait", path.to_str().unwrap()][..], &["status", "FIRST"], &["tasks"], &["check"]] {
        let seconds = median((0..21).map(|_| time(|| rig.command(command))).collect());
        report(&format!("eaglegate {}", command[0]), format!("{:.1} ms", 1e3 * seconds));
    }
}

pub fn folder() {
    for count in [1_000, 10_000] {
        let rig = Rig::start();
        let (prepared, center) = (rig.path("prepared"), rig.path("data/msgcenter"));
        fs::create_dir(&prepared).unwrap();
        let names: Vec<String> = (0..count).map(|index| format!("{index}.xml")).collect();
        for (index, name) in (0..).zip(&names) {
            fs::write(prepared.join(name), data::small_load(&format!("F{index}"), data::security(index, 0))).unwrap();
        }
        let seconds = time(|| {
            names.iter().for_each(|name| fs::rename(prepared.join(name), center.join("inbound").join(name)).unwrap());
            for reply in (0..count).flat_map(|index| ["ACK", "TSR"].map(|kind| format!("F{index}_{kind}.xml"))) {
                while !center.join("cmw/reply").join(&reply).exists() {
                    std::thread::sleep(Duration::from_millis(10));
                }
            }
        });
        assert_eq!(rig.count("genericSMF"), count);
        report(
            &format!("{count} control files, from the drop to their ACK and TSR files"),
            format!("{}, {} MB of memory", rate(count, seconds), rig.peak_memory()),
        );
    }
}
