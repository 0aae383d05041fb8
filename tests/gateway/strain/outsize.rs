//! Input at the edge of a limit, or shaped to cost far more than its size.

use std::io::{Cursor, Read, repeat};

use eaglegate::formats::archive::{self, Completeness, completeness};
use eaglegate::formats::limits::{Exceeded, Limits};
use eaglegate::formats::xml::Reader;
use nix::sys::signal::Signal;
use reqwest::Method;
use reqwest::blocking::Body;

use super::*;

#[test]
fn a_record_of_the_default_size_loads_and_one_byte_more_is_refused() {
    let gateway = Gateway::start();
    let message = |size: usize| {
        let record = |text: &str| format!("<genericEntity><entityId>E</entityId><note>{text}</note></genericEntity>");
        data(&format!("<entityTransaction>{}</entityTransaction>", record(&"x".repeat(size - record("").len()))))
    };
    gateway.run(message(16 * MIB)).expect("SUCCESS");
    gateway.send(message(16 * MIB + 1)).fault(413, "16.0 MiB (setting max_record_size)");
    gateway.assert_peak_below(400 * MIB);
}

#[test]
fn a_request_past_the_default_size_is_refused_by_its_length_alone() {
    let gateway = Gateway::start();
    let mut stream = std::net::TcpStream::connect(gateway.url.trim_start_matches("http://")).unwrap();
    let head = format!(
        "POST /EagleMLWebService20 HTTP/1.1\r\nHost: localhost\r\nAuthorization: Basic {}\r\nContent-Length: {}\r\n\r\n",
        base64(format!("{}:{}", ADMIN.0, ADMIN.1).as_bytes()),
        (1 << 30) + 1
    );
    std::io::Write::write_all(&mut stream, head.as_bytes()).unwrap();
    let mut status = [0; 12];
    stream.read_exact(&mut status).unwrap();
    assert_eq!(&status, b"HTTP/1.1 413");
}

#[test]
fn an_mtom_body_without_a_part_is_not_held() {
    let gateway = Gateway::start();
    for beginning in ["", "--b\r\nContent-ID: "] {
        let request = gateway.anonymous(Method::POST, "/EagleMLWebService20");
        let body = Body::new(Cursor::new(beginning).chain(repeat(b'x').take(3 * MIB as u64)));
        let answer = Answer::of(request.header("content-type", "multipart/related; boundary=b").body(body));
        assert_has(&answer.body, "no part begins at the boundary");
    }
}

#[test]
fn a_request_has_as_many_attachments_as_parameters() {
    let gateway = Gateway::with_settings("max_parameters = 5");
    let send = |attachments: usize| {
        let parts: String = (0..attachments).map(|id| format!("--b\r\nContent-ID: <{id}>\r\n\r\nx\r\n")).collect();
        let body =
            format!("--b\r\nContent-ID: <x>\r\n\r\n{}\r\n{parts}--b--\r\n", envelope(&small_load("{GUID}", &[])));
        Answer::of(gateway.soap(body).header("content-type", "multipart/related; boundary=b")).code
    };
    assert_eq!([5, 6].map(send), [200, 413]);
}

#[test]
fn the_directory_of_a_zip_with_far_too_many_members_is_not_read() {
    let names: Vec<String> = (0..20_000).map(|name| name.to_string()).collect();
    let members: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    let (zip, limits) = (zip_with(&members, stored), Limits { archive_members: 100, ..Limits::default() });
    let refusal = archive::for_each_member(Cursor::new(&zip), "a.zip", &limits, |_, _| Ok(()));
    assert!(matches!(refusal, Err(archive::Error::Exceeded(Exceeded::ArchiveMembers(100)))));
    assert_eq!(completeness(Cursor::new(&zip), &limits).unwrap(), Completeness::Unknown);
}

#[test]
fn the_directory_of_a_zip_is_not_held_in_memory() {
    let gateway = Gateway::start();
    gateway.load(&entity("FIRST"));
    let before = gateway.peak();
    let folders: Vec<String> = (0..1_000).map(|number| format!("{number:060000}/")).collect();
    let members: Vec<_> = folders.iter().map(|name| (name.as_str(), "")).chain([("r.xml", RECORDS)]).collect();
    gateway.home.put("cmw/in/long.zip", zip(&members));
    gateway.run(staged_load("LONG", "long.zip", &[])).expect("SUCCESS");
    gateway.assert_peak_below(before + 40 * MIB);
}

#[test]
fn a_folder_with_very_many_files_is_not_held_in_memory_and_the_oldest_goes_first() {
    let gateway = Gateway::start();
    gateway.load(&entity("FIRST"));
    let (home, before) = (&gateway.home, gateway.peak());
    gateway.signal(Signal::SIGSTOP);
    home.put("inbound/oldest.xml", small_load("OLDEST", &[]));
    let oldest = std::fs::File::open(home.center("inbound/oldest.xml")).unwrap();
    oldest.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
    for original in ["a", "b", "c", "d"] {
        home.put(original, data(&entity("E")));
        for number in 0..50_000 {
            let link = home.center(&format!("inbound/{original}{number:0200}.xml"));
            std::fs::hard_link(home.center(original), link).unwrap();
        }
    }
    gateway.signal(Signal::SIGCONT);
    home.await_sql("SELECT correlation_id FROM tasks WHERE from_client ORDER BY id OFFSET 1 LIMIT 1", "OLDEST");
    gateway.assert_peak_below(before + 30 * MIB);
}

#[test]
fn a_gzip_that_inflates_past_the_limit_is_refused_before_most_of_it_is_parsed() {
    let gateway = Gateway::with_settings("max_inflated_size = '200 MiB'");
    let (whole, record) = (data("|"), entity("E"));
    let (start, end) = whole.split_once('|').unwrap();
    let mebibyte = gzip(&(" ".repeat(MIB - record.len()) + &record));
    let archive = [gzip(start), mebibyte.repeat(300), gzip(end)].concat();
    let answer = gateway.load_archive(&archive).expect("FAILED").says(202, "max_inflated_size");
    assert!(answer.text("totalRecords").parse::<u32>().unwrap() < 20, "{}", answer.body);

    // One that begins alike but stays under the limit is read to its end.
    let noise = base64(&(0..MIB).map(|_| rand::random()).collect::<Vec<u8>>());
    let archive = [gzip(start), mebibyte.repeat(6), gzip(&format!("<!--{noise}-->{end}"))].concat();
    assert_eq!(gateway.load_archive(&archive).expect("SUCCESS").text("totalRecords"), "6");
}

#[test]
fn a_tag_with_very_many_attributes_is_read_in_one_pass() {
    let attributes = |prefix: &str| (0..100_000).map(|index| format!(" {prefix}a{index}=''")).collect::<String>();
    let document = format!("<a xmlns:p='urn:p'{}{}/>", attributes(""), attributes("p:"));
    let root = Reader::new(document.as_bytes(), None, &Limits::default()).root().unwrap();
    assert_eq!(root.element().attributes().count(), 200_001);
}

#[test]
fn a_namespace_has_a_thousand_bytes_at_most() {
    let read = |length: usize| {
        let document = format!("<p:a xmlns:p='{}'/>", "n".repeat(length));
        Reader::new(document.as_bytes(), None, &Limits::default()).root().map(drop).map_err(|error| error.to_string())
    };
    assert_eq!(read(1_000), Ok(()));
    assert_has(&read(1_001).unwrap_err(), "a namespace has more than 1000 bytes");
}

#[test]
fn an_id_has_a_thousand_bytes_at_most() {
    let gateway = Gateway::start();
    gateway.load(&entity(&"e".repeat(1_000)));
    gateway.run(data(&entity(&"e".repeat(1_001)))).expect("FAILED").says(203, "longer than 1000 bytes");
}
