use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use reqwest::Method;

use crate::support::*;

#[test]
fn a_client_generated_by_zeep_runs_all_operations() {
    let gateway = Gateway::start();
    // Debian's packages are installed for Debian's Python.
    let output = Command::new("target/python/bin/python")
        .args(["tests/clients/zeep_client.py", &gateway.url, ADMIN.0, ADMIN.1])
        .output()
        .unwrap();
    let expected =
        ["11", "12"].map(|version| format!("EagleMLSoap{version}Port False\nSUCCESS 4\nSUCCESS\n1\n")).concat();
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected, "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_client_generated_by_cxf_runs_all_operations_also_with_addressing_mtom_and_gzip() {
    let gateway = Gateway::start();
    let (project, url, (user, password)) = (env!("CARGO_MANIFEST_DIR"), &gateway.url, ADMIN);
    let script = format!(
        r#"export CLASSPATH='{project}/target/cxf/*:.' JAVA_TOOL_OPTIONS=-XX:TieredStopAtLevel=1
        wsdl='{url}/EagleMLWebService20?wsdl'
        java org.apache.cxf.tools.wsdlto.WSDLToJava -p eagle "$wsdl" >&2
        javac -proc:none -d . eagle/*.java '{project}/tests/clients/cxf/Client.java' >&2
        java Client "$wsdl" {user} '{password}' '{project}/examples/records.xml'"#
    );
    let output = partners::shell(&Home::new().path(""), &script);
    let expected = ["PLAIN", "DEMANDING"].map(|id| format!("{id} false\nSUCCESS\nSUCCESS\n1\n")).concat();
    assert_eq!(String::from_utf8_lossy(&output), expected);
}

#[test]
fn a_client_that_waits_for_a_401_can_finish_a_slow_request() {
    let gateway = Gateway::start();
    let piece = vec![b' '; 256 << 10];
    let cases = [
        ("/EagleMLWebService20", "text/xml", ""),
        ("/EagleMLWebService20", "multipart/related; boundary=b", "--b\r\nContent-ID: <root>\r\n\r\n"),
        ("/eagle/v2/tasks", "text/xml", ""),
    ];
    let send = |(path, media, start): (&str, &str, &str)| {
        let mut stream = TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
        let length = start.len() + 40 * piece.len();
        let headers = format!("Host: x\r\nContent-Type: {media}\r\nContent-Length: {length}");
        write!(stream, "POST {path} HTTP/1.1\r\n{headers}\r\n\r\n{start}").unwrap();
        for _ in 0..40 {
            stream.write_all(&piece).unwrap();
            std::thread::sleep(Duration::from_millis(100));
        }
        let mut status = [0; 12];
        stream.read_exact(&mut status).unwrap();
        assert_eq!(&status, b"HTTP/1.1 401");
    };
    std::thread::scope(|scope| cases.into_iter().for_each(|case| _ = scope.spawn(move || send(case))));
}

const ADDRESSING: &str = "http://www.w3.org/2005/08/addressing";

/// The headers of WCF's wsHttpBinding with TransportWithMessageCredential, and without a security context.
fn as_wcf_sends(id: &str, expires: DateTime<Utc>, reply_to: &str) -> String {
    let utility = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss-wssecurity-utility-1.0.xsd";
    let timestamp = format!(
        "<u:Timestamp xmlns:u='{utility}' u:Id='_0'><u:Expires>{}</u:Expires></u:Timestamp><e:UsernameToken>",
        expires.format("%Y-%m-%dT%H:%M:%S%.3fZ")
    );
    let security = security_header(&format!("<e:Username>admin</e:Username><e:Password>{}</e:Password>", ADMIN.1));
    let headers = format!(
        "<a:Action s:mustUnderstand='1'>RunTaskRequestSync</a:Action><a:MessageID>urn:uuid:1&amp;2</a:MessageID>\
         <a:ReplyTo s:mustUnderstand='1'><a:Address>{reply_to}</a:Address></a:ReplyTo>\
         <a:To s:mustUnderstand='1'>https://gateway.example/EagleMLWebService20</a:To>{}",
        security.replace("<e:UsernameToken>", &timestamp)
    );
    envelope_with(SOAP_12, &headers, &small_load(id, &[])).replacen(' ', &format!(" xmlns:a='{ADDRESSING}' "), 1)
}

#[test]
fn a_timestamp_and_addressing_are_checked_and_answered() {
    let gateway = Gateway::start();
    let call = |body: String| Answer::of(gateway.anonymous(Method::POST, "/EagleMLWebService20").body(body));
    let (anonymous, now) = (format!("{ADDRESSING}/anonymous"), Utc::now());

    // The sender's clock is a minute behind.
    let answer = call(as_wcf_sends("WCF", now - TimeDelta::minutes(1), &anonymous)).expect("SUCCESS");
    assert_eq!(answer.text("Action"), format!("{WSDL}/EagleMLPortType/RunTaskRequestSyncResponse"));
    assert_eq!(answer.text("RelatesTo"), "urn:uuid:1&2");
    let [created, expires] = ["Created", "Expires"].map(|name| answer.text(name).parse::<DateTime<Utc>>().unwrap());
    assert_eq!(expires - created, TimeDelta::minutes(5));

    let late = call(as_wcf_sends("LATE", now - TimeDelta::hours(1), &anonymous)).fault(400, "Timestamp expired");
    assert_eq!(late.text("Action"), format!("{ADDRESSING}/soap/fault"));
    assert_eq!((late.all("RelatesTo").len(), late.all("Timestamp").len()), (1, 1));
    call(as_wcf_sends("ELSEWHERE", now, "http://127.0.0.1:1/")).fault(500, "ReplyTo is marked mustUnderstand");
    assert_eq!(gateway.home.keys("genericEntity"), "WCF");
    assert!(gateway.send(envelope(&small_load("PLAIN", &[]))).accepted().all("Header").is_empty());
}

#[test]
fn a_compressed_request_is_read_within_the_limit_on_its_inflated_size() {
    let gateway = Gateway::with_settings("max_request_size = '4 MiB'");
    let send = |encoding: &str, body: Vec<u8>| Answer::of(gateway.soap(body).header("Content-Encoding", encoding));
    let large = |id: &str| inline_load(id, "s.xml", data(&securities(3_000)).as_bytes(), &[]);
    let mut deflated = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::best());
    deflated.write_all(large("DEFLATE").as_bytes()).unwrap();
    for (encoding, body) in [("GZIP", gzip(&large("GZIP"))), ("DEFLATE", deflated.finish().unwrap())] {
        send(encoding, body).accepted();
        assert_eq!(gateway.await_task(encoding).expect("SUCCESS").text("totalRecords"), "3000");
    }
    let mut spoilt = gzip(&small_load("SPOILT", &[]));
    *spoilt.iter_mut().nth_back(6).unwrap() ^= 1;
    send("gzip", spoilt).fault(500, "does not fit its Content-Encoding");
    send("gzip", gzip(&" ".repeat(5 << 20))).fault(413, "max_request_size");
    send("br", b"any".into()).fault(415, "Content-Encoding br");
    send("UTF-8", small_load("CHARSET", &[]).into()).accepted();
}

#[test]
fn a_basic_password_may_be_in_latin_1() {
    let gateway = Gateway::start();
    gateway.add_user("feeder", "submit");
    let sign_in = |given: &[u8]| {
        let request = gateway.anonymous(Method::GET, "/eagle/v2/entities");
        Answer::of(request.header("Authorization", format!("Basic {}", base64(given)))).code
    };
    assert_eq!([sign_in(b"feeder:s\xe9same"), sign_in(b"feeder:s\xe8same")], [200, 401]);
}

#[test]
fn the_transfer_encoding_of_a_mime_part_is_undone_or_refused() {
    let gateway = Gateway::start();
    let include = "<xop:Include xmlns:xop='http://www.w3.org/2004/08/xop/include' href='cid:file'/>";
    let content = securities(500);
    let send = |name: &str, encoding: &str, encoded: &str| {
        let root = staged_load("M{GUID}", name, &[("Data", include), ("LocalFileFolder", "out")]);
        let body = format!(
            "--b\r\nContent-Transfer-Encoding: base64\r\n\r\n{}\r\n\
             --b\r\nContent-ID: <file>\r\nContent-Transfer-Encoding: {encoding}\r\n\r\n{encoded}\r\n--b--\r\n",
            base64(envelope(&root).as_bytes())
        );
        Answer::of(gateway.soap(body).header("Content-Type", "multipart/related; boundary=b")).body
    };
    for (name, encoding, encoded) in [("a", "BASE64", &base64(content.as_bytes())), ("b", "8bit", &content)] {
        assert_has(&send(name, encoding, encoded), "isNegative>false<");
        assert!(gateway.home.await_file(&format!("out/{name}")) == content);
    }
    assert_has(&send("c", "base64", "not: base64"), "a MIME part cannot be decoded");
    assert_has(&send("d", "quoted-printable", "a=3Db"), "Content-Transfer-Encoding quoted-printable");
}
