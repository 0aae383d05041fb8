//! Files that are still being copied.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::time::SystemTime;

use serde_json::json;

use crate::support::partners::shell;
use crate::support::*;

fn with_sink() -> Gateway {
    let gateway = Gateway::start();
    gateway.home.profile("p", &[json!({"sink": "s", "type": "FILE", "cfg": {"location": "out"}})]);
    gateway
}

/// Says whether the task got its file at acceptance, which takes it out of staging.
fn is_taken_at_once(gateway: &Gateway, name: &str) -> bool {
    gateway.send(staged_load(name, name, &[named("p")]).replace("generic_load", "distribute")).accepted();
    !gateway.home.center("cmw/in").join(name).exists()
}

/// XML that compresses badly.
fn random_xml(count: usize) -> String {
    data(&(0..count).map(|_| entity(&format!("{:x}", rand::random::<u128>()))).collect::<String>())
}

#[test]
fn a_staged_file_is_waited_for_while_it_is_written_out_of_order_or_with_an_old_date() {
    let (gateway, xml) = (with_sink(), random_xml(9_000));
    let csv = "PK_ID,100.25\r\n".repeat(9_000);
    let files: [(&str, Vec<u8>, &[usize]); 7] = [
        ("dated.csv", csv.clone().into(), &[0, 1]),
        ("page.html", format!("<!DOCTYPE html>{csv}").into(), &[0, 1]),
        ("large.xml", xml.clone().into(), &[0, 3]),
        ("small.xml", random_xml(20).into(), &[0, 3]),
        ("a.zip", zip(&[("a.xml", &xml)]), &[0, 3]),
        ("a.xml.gz", gzip(&xml), &[0, 3]),
        ("b.zip", zip(&[("a.xml", &xml)]), &[3]),
    ];
    let writers = files.map(|(name, content, first_quarters)| {
        let (file, step) = (File::create(gateway.home.center("cmw/in").join(name)).unwrap(), content.len() / 4 + 1);
        for &quarter in first_quarters {
            file.write_all_at(content.chunks(step).nth(quarter).unwrap(), (quarter * step) as u64).unwrap();
        }
        file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        assert!(!is_taken_at_once(&gateway, name), "{name}");
        (name, content, file)
    });
    let written =
        writers.map(|(name, content, file)| file.write_all_at(&content, 0).map(|()| (name, content)).unwrap());
    for (name, content) in written {
        gateway.await_task(name).expect("SUCCESS");
        assert!(fs::read(gateway.home.center("out").join(name)).unwrap() == content, "{name}");
    }
}

#[test]
fn a_file_that_is_still_open_outlasts_the_settle_time_and_a_tiny_one_does_not() {
    let gateway = with_sink();
    let open = File::create(gateway.home.center("cmw/in/open.csv")).unwrap();
    open.write_all_at(b"first,", 0).unwrap();
    assert!(!is_taken_at_once(&gateway, "open.csv"));
    let tiny = [("empty.done", ""), ("ok.txt", "OK\n")];
    for (name, content) in tiny {
        gateway.home.put(&format!("cmw/in/{name}"), content);
        is_taken_at_once(&gateway, name);
    }
    tiny.iter().for_each(|(name, _)| _ = gateway.await_task(name).expect("SUCCESS"));
    assert_eq!(gateway.home.names("cmw/in"), ["open.csv"]);

    // A rename settles it, although the file is still open and has only just changed.
    open.write_all_at(b"second", 6).unwrap();
    for (from, to) in [("open.csv", "open.tmp"), ("open.tmp", "open.csv")] {
        fs::rename(gateway.home.center("cmw/in").join(from), gateway.home.center("cmw/in").join(to)).unwrap();
    }
    gateway.await_task("open.csv").expect("SUCCESS");
    assert_eq!(gateway.home.await_file("out/open.csv"), "first,second");
}

#[test]
fn a_whole_zip_with_many_zeros_in_it_is_taken_at_once() {
    let gateway = with_sink();
    let stored = zip::write::SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored);
    gateway.home.put("cmw/in/zeros.zip", zip_with(&[("zeros", &"\0".repeat(9_000))], stored));
    assert!(is_taken_at_once(&gateway, "zeros.zip"));
}

#[test]
fn each_file_that_rclone_copies_is_one_task_with_all_its_records() {
    let gateway = Gateway::start();
    let home = &gateway.home;
    (0..60).for_each(|number| home.put(&format!("control/{number}.xml"), small_load("R_{GUID}", &[])));
    home.put(
        "control/staged.xml",
        with_header(&staged_load("S", "large.xml", &[]), "<expiryTimestamp>2999-01-01T00:00:00Z</expiryTimestamp>"),
    );
    home.put("staged/large.xml", random_xml(9_000));
    let script = "copy='rclone --config /dev/null copy --multi-thread-cutoff 64k --multi-thread-streams 4 --bwlimit 1M'
                  $copy control inbound; $copy staged cmw/in";
    shell(&home.center(""), script);
    eventually("an empty folder", || home.names("inbound").is_empty().then_some(()));
    home.await_sql("SELECT count(*), bool_and(state = 'succeeded') FROM tasks WHERE from_client", "61|t");
    assert_eq!(gateway.await_task("S").text("totalRecords"), "9000");
}
