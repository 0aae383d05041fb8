use std::io::{Cursor, Read, Write};

use reqwest::Method;
use reqwest::blocking::Body;

use crate::support::*;

#[test]
fn the_example_requests_succeed_and_a_resend_is_refused() {
    let gateway = Gateway::start();
    let acknowledgement = gateway.send(include_str!("../../examples/load.request.xml")).accepted();
    let id = acknowledgement.text("correlationId");
    assert_eq!((&id[..11], id.len()), ("DAILY_LOAD_", 27));
    assert_has(&acknowledgement.body, "<w:taskAcknowledgement");
    assert_eq!(gateway.await_task(&id).expect("SUCCESS").text("totalRecords"), "4");
    assert_has(&gateway.home.records("genericSMF"), "<issueName>Société Exemple 4.25% 2031</issueName>");

    let message = include_str!("../../examples/data-message.request.xml");
    let status = gateway.send(message).expect("SUCCESS");
    let details =
        ["URI", "fileName", "type", "failedRecords", "taskName", "businessTaskId"].map(|name| status.text(name));
    let stream = "eagle_ml-2-0_default_cm_control_message";
    assert_eq!(details, ["file://FUND_SETUP_0001.xml", "FUND_SETUP_0001.xml", "ENTITY", "0", stream, "FUND_SETUP"]);

    let changed = message.replace("PORT", "COMP");
    gateway.send(changed.as_str()).expect("FAILED").says(1, "correlationId FUND_SETUP_0001 was already accepted");
    gateway.send(changed.replace(">yes<", ">no<")).refused(1, "FUND_SETUP_0001");
    gateway.await_task("FUND_SETUP_0001").expect("SUCCESS");
    assert_has(&gateway.home.records("genericEntity"), "<entityType>PORT</entityType>");
    assert_has(&gateway.log(), "finished correlationId=\"FUND_SETUP_0001\"");
}

#[test]
fn the_message_or_the_action_makes_a_call_synchronous() {
    let gateway = Gateway::start();
    let is_synchronous = |answer: Answer| answer.body.contains("<w:taskStatusResponse");
    let request = || envelope(&small_load("S{GUID}", &[]));
    for (action, expected) in
        [("\"RunTaskRequestSync\"", true), ("RunTaskRequestSync", true), ("\"\"", false), ("", false)]
    {
        assert_eq!(
            is_synchronous(Answer::of(gateway.soap(request()).header("SOAPAction", action))),
            expected,
            "{action}"
        );
    }
    let saying = |text: &str| {
        request().replace(
            "<taskParameters>",
            &format!("<synchronousExecution>{text}</synchronousExecution><taskParameters>"),
        )
    };
    for yes in ["yes", "YES", "Y", "true", "1", "\n  yes \t"] {
        assert!(is_synchronous(gateway.send(saying(yes))), "{yes}");
    }
    assert!(!is_synchronous(gateway.run(saying("no"))));
    gateway.send(saying("perhaps")).refused(100, "synchronousExecution");
    let typed = "xmlns:i=\"http://www.w3.org/2001/XMLSchema-instance\" i:type=\"w:RunTaskRequestSync\" eaglemlVersion";
    assert!(is_synchronous(gateway.send(request().replace("eaglemlVersion", typed))));

    let soap_12 = gateway.soap(envelope_with(SOAP_12, "", &small_load("TWELVE", &[])));
    let answer = Answer::of(
        soap_12.header("Content-Type", "application/soap+xml;charset=UTF-8;action=\"urn:RunTaskRequestSync\""),
    );
    assert_eq!(answer.header("content-type"), "application/soap+xml; charset=utf-8");
    assert_has(&answer.expect("SUCCESS").body, SOAP_12);
}

#[test]
fn a_slow_task_is_in_progress_and_can_be_polled() {
    let gateway = Gateway::with_settings("sync_wait = '200ms'");
    let lane = gateway.home.block_lane();
    assert!(gateway.run(small_load("SLOW é?", &[])).expect("IN_PROGRESS").all("severityCode").is_empty());
    let poll = |id: &str| gateway.send(envelope(&rtr(id, &[])).replace("runTaskRequest", "taskStatusRequest"));
    poll("SLOW é?").expect("IN_PROGRESS");
    gateway.get("/eagle/v2/tasks/SLOW%20é%3F?wait=1").expect("IN_PROGRESS");
    drop(lane);
    assert_eq!(gateway.await_task("SLOW%20é%3F").expect("SUCCESS").text("severityCode"), "0");
    poll("SLOW é?").expect("SUCCESS");

    let json = gateway.request(ADMIN, Method::GET, "/eagle/v2/tasks/SLOW%20é%3F").header("Accept", "application/json");
    let json = Answer::of(json).json();
    assert_eq!((&json["status"], &json["loadDetails"]["files"][0]["totalRecords"]), (&"SUCCESS".into(), &1.into()));
    assert_eq!(poll("NOBODY").expect("FAILED").says(108, "NOBODY").code, 200);
    assert_eq!(gateway.get("/eagle/v2/tasks/NO%00BODY").expect("FAILED").code, 404);
    assert_eq!(gateway.get("/eagle/v2/tasks/X?wait=soon").code, 400);
}

#[test]
fn irregular_messages_are_taken() {
    let gateway = Gateway::start();
    let message = || small_load("I{GUID}", &[]);
    let header = "<sentTo>x</sentTo><creationTimestamp>soon</creationTimestamp><replyTo>a &lt; b</replyTo><extra/>";
    assert_eq!(gateway.run(with_header(&message(), header)).expect("SUCCESS").text("sendTo"), "a < b");
    for namespace in [WSDL, "", &format!(" {EML} ")] {
        gateway.run(envelope(&message().replace(EML, namespace))).expect("SUCCESS");
    }
    let prefixed = message().replace('<', "<e:").replace("<e:/", "</e:").replace("xmlns=", "xmlns:e=");
    gateway.run(prefixed).expect("SUCCESS");
    gateway.run(message().replace("<value>", "<value>\n\t ").replace("</name>", " \n</name>")).expect("SUCCESS");
    let value_first = format!(
        "<taskParameter><value>{}</value><name>Data</name></taskParameter></taskParameters>",
        base64(RECORDS.as_bytes())
    );
    gateway.run(staged_load("LATE_NAME", "a.xml", &[]).replace("</taskParameters>", &value_first)).expect("SUCCESS");
    // An element of another namespace is not ours, whatever its name.
    let foreign = "<taskIdentifier xmlns='urn:other'><correlationId>THEIRS</correlationId></taskIdentifier></EagleML>";
    assert_eq!(gateway.send(small_load("OURS", &[]).replace("</EagleML>", foreign)).text("correlationId"), "OURS");
    let other_path = gateway.request(ADMIN, Method::POST, "/services/eagle/v2/EagleMLWebService20");
    Answer::of(other_path.body(message())).accepted();
}

#[test]
fn text_arrives_whole_in_every_encoding() {
    let gateway = Gateway::start();
    let name = "<name> S&amp;P <![CDATA[<500>]]> caf&#xE9; é&#13; </name>";
    let message = |id: &str| data(&transaction("", "genericEntity", &format!("<entityId>{id}</entityId>{name}")));
    let declared =
        |encoding: &str, id: &str| format!("<?xml version=\"1.0\" encoding=\"{encoding}\"?>\r\n{}", message(id));
    let latin_1 = |text: String| text.chars().map(|each| each as u8).collect::<Vec<u8>>();
    let utf_16 =
        |text: String, bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{text}").encode_utf16().flat_map(bytes).collect();
    let bodies: [(Vec<u8>, &str); 7] = [
        (format!("\u{feff}{}", message("1")).into(), "text/xml"),
        (utf_16(declared("UTF-16", "2"), u16::to_le_bytes), "text/xml; charset=utf-16"),
        (utf_16(message("3"), u16::to_be_bytes), "text/xml"),
        (latin_1(declared("ISO-8859-1", "4")), "text/xml; charset=utf-8"),
        (latin_1(message("5")), "text/xml; CHARSET=\"Iso-8859-1\""),
        (declared("utf-16", "6").into(), "text/xml"),
        (format!("\u{feff}{}", declared("windows-1252", "7")).into(), "text/xml"),
    ];
    for (body, content_type) in bodies {
        let answer = Answer::of(
            gateway.soap(body).header("Content-Type", content_type).header("SOAPAction", "RunTaskRequestSync"),
        );
        assert!(answer.body.starts_with("<?xml") && answer.header("content-length") == answer.body.len().to_string());
        answer.expect("SUCCESS");
    }
    assert_eq!(
        gateway.home.records("genericEntity").matches("<name> S&amp;P &lt;500&gt; café é&#13; </name>").count(),
        7
    );
    gateway.send(latin_1(message("8"))).fault(400, "not all UTF-8");
}

#[test]
fn a_prefix_declared_on_the_envelope_stays_bound_in_the_record() {
    let gateway = Gateway::start();
    let record = "<entityTransaction><genericEntity i:type='x:Fund'><entityId>F</entityId><x:note x:a='1'>n</x:note></genericEntity></entityTransaction>";
    let declarations = "<s:Envelope xmlns:x='urn:x' xmlns:i='http://www.w3.org/2001/XMLSchema-instance'";
    gateway.run(envelope(&data(record)).replace("<s:Envelope", declarations)).expect("SUCCESS");
    assert_eq!(
        gateway.home.records("genericEntity"),
        "<genericEntity xmlns:i=\"http://www.w3.org/2001/XMLSchema-instance\" xmlns:x=\"urn:x\" i:type=\"x:Fund\">\
         <entityId>F</entityId><x:note xmlns:x=\"urn:x\" x:a=\"1\">n</x:note></genericEntity>"
    );
}

#[test]
fn what_is_not_eagleml_gets_a_fault_with_its_place() {
    let gateway = Gateway::start();
    let good = envelope(&small_load("F", &[]));
    let faults = [
        ("hello".to_owned(), "this is not XML"),
        ("<!-- -->hello".to_owned(), "text stands outside any element (line 1, column 14)"),
        (String::new(), "the request has no body"),
        (good.replace("</taskIdentifier>", "</taskIdentifer>"), "</taskIdentifer>` was found (line 3, column 65)"),
        (good.replace(">F<", ">A\0B<"), "U+0000 is not allowed (line 3, column 33)"),
        (good.replace(">F<", ">&#1;<"), "&#1; is not an entity or character that XML allows"),
        (good.replace(">F<", ">S&P 500<"), "a literal & is written &amp;"),
        (good.replace("<header></header>", "<q:header/>"), "the prefix q is not declared"),
        (format!("<!DOCTYPE a [<!ENTITY x 'y'>]>{good}"), "DTD"),
        (envelope("<Order/>"), "found <Order>"),
        (good.replace(EML, "urn:other"), "expected an EagleML element"),
        (good.replace(SOAP_11, "urn:soap"), "neither the SOAP 1.1 nor"),
        (good[..good.len() - 5].to_owned(), "ends before its root"),
        (envelope(&(small_load("F", &[]) + &small_load("G", &[]))), "one EagleML message"),
    ];
    for (body, cause) in faults {
        assert_eq!(gateway.send(body).fault(500, cause).text("faultcode"), "soapenv:Client");
    }
    let header = "<t:Trace xmlns:t='urn:t' s:mustUnderstand='1'/>";
    let answer = gateway.send(envelope_with(SOAP_11, header, &small_load("F", &[]))).fault(500, "Trace");
    assert_eq!(answer.text("faultcode"), "soapenv:MustUnderstand");
    assert_eq!(
        gateway.send(envelope_with(SOAP_12, "", "<Order/>")).fault(400, "Order").text("Value"),
        "soapenv:Sender"
    );
    gateway.send(envelope_with(SOAP_11, &header.replace("'1'", "'0'"), &small_load("F", &[]))).accepted();
}

#[test]
fn base64_may_be_wrapped_in_any_way_and_be_of_any_size() {
    let gateway = Gateway::with_settings("max_record_size = '10 KiB'");
    let encoded = base64(data(&securities(600)).as_bytes());
    let lines = || encoded.as_bytes().chunks(76).map(|line| std::str::from_utf8(line).unwrap()).collect::<Vec<_>>();
    let wrapped = ["\n", "\r\n", "\t", "&#13;\n"].map(|separator| lines().join(separator));
    for text in wrapped.into_iter().chain([format!("\n<![CDATA[{encoded}]]>\n"), encoded.trim_end_matches('=').into()])
    {
        let answer = gateway.run(staged_load("B{GUID}", "s.xml.base64", &[("Data", &text)])).expect("SUCCESS");
        assert_eq!((answer.text("totalRecords"), answer.text("fileName")), ("600".into(), "s.xml".into()));
    }
    gateway.send(staged_load("BAD", "s.zip", &[("Data", "UEsD*BQA")])).refused(105, "character 5 is '*'");

    let chunked = Body::new(Cursor::new(staged_load("CHUNKED", "s.xml", &[("Data", &encoded)])));
    Answer::of(gateway.soap("").body(chunked)).accepted();
    gateway.await_task("CHUNKED").expect("SUCCESS");
    gateway.send(staged_load("CHUNKED", "s.xml", &[("Data", &encoded)])).refused(1, "CHUNKED");
    assert_eq!(std::fs::read_dir(gateway.home.path("data/payloads")).unwrap().count(), 7);
}

#[test]
fn mtom_is_answered_in_kind() {
    let gateway = Gateway::start();
    let include = "<xop:Include xmlns:xop='http://www.w3.org/2004/08/xop/include' href='cid:data%40client'/>";
    let token = security_header(&format!("<e:Username>admin</e:Username><e:Password>{}</e:Password>", ADMIN.1));
    let root = envelope_with(SOAP_12, &token, &staged_load("M{GUID}", "a.zip", &[("Data", include)]));
    let send = |id: &str| {
        let head = format!(
            "--uuid:1\r\nContent-Type: application/xop+xml; charset=UTF-8\r\nContent-ID: <root>\r\n\r\n{root}\r\n\
             --uuid:1\r\nContent-Type: application/octet-stream\r\nContent-ID: <{id}>\r\n\r\n"
        );
        let body = [head.as_bytes(), &zip(&[("r.xml", RECORDS)]), b"\r\n--uuid:1--\r\n"].concat();
        let content_type = r#"multipart/related; type="application/xop+xml"; boundary="uuid:1"; start="<root>"; start-info="application/soap+xml; action=\"RunTaskRequestSync\"""#;
        Answer::of(
            gateway.anonymous(Method::POST, "/EagleMLWebService20").header("Content-Type", content_type).body(body),
        )
    };
    let answer = send("data@client");
    assert_has(answer.header("content-type"), "multipart/related");
    assert_has(&answer.body, "<m:status>SUCCESS</m:status>");
    assert_has(&answer.body, "<m:totalRecords>4</m:totalRecords>");
    assert_has(&send("other").body, "which the request does not have");
}

#[test]
fn expect_continue_works_with_good_and_bad_credentials() {
    let gateway = Gateway::start();
    let body = inline_load("EXPECT", "s.xml", data(&securities(3_000)).as_bytes(), &[]);
    for (password, status) in [("wrong", "HTTP/1.1 401"), (ADMIN.1, "HTTP/1.1 200")] {
        let mut stream = std::net::TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
        let authorization = base64(format!("admin:{password}").as_bytes());
        write!(
            stream,
            "POST /EagleMLWebService20 HTTP/1.1\r\nHost: x\r\nAuthorization: Basic {authorization}\r\n\
             Expect: 100-continue\r\nConnection: close\r\nContent-Length: {}\r\n\r\n",
            body.len()
        )
        .unwrap();
        let mut interim = [0; 25];
        stream.read_exact(&mut interim).unwrap();
        assert_eq!(&interim, b"HTTP/1.1 100 Continue\r\n\r\n");
        stream.write_all(body.as_bytes()).unwrap();
        assert!(std::io::read_to_string(stream).unwrap().starts_with(status));
    }
}

#[test]
fn the_wsdl_names_the_address_that_clients_use() {
    let wsdl = |gateway: &Gateway| Answer::of(gateway.anonymous(Method::GET, "/EagleMLWebService20?WSDL")).body;
    let direct = Gateway::start();
    assert_has(&wsdl(&direct), &format!("location=\"{}/EagleMLWebService20\"", direct.url));
    let proxied = direct.home.start_with(&[("EAGLEGATE_PUBLIC_URL", "https://gate.example/a&b/")]);
    assert_has(&wsdl(&proxied), "location=\"https://gate.example/a&amp;b/EagleMLWebService20\"");
}
