use std::io::{Cursor, Write};
use std::process::Command;

use zip::write::SimpleFileOptions;

use crate::support::*;

fn stored() -> SimpleFileOptions {
    SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored)
}

fn replace_bytes(bytes: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for index in memchr::memmem::find_iter(&bytes.clone(), from) {
        bytes[index..index + to.len()].copy_from_slice(to);
    }
    bytes
}

/// What a shell command writes to `out.zip`, given `r.xml`.
fn made_by(command: &str) -> Vec<u8> {
    let home = Home::new().with("r.xml", RECORDS.replace("<!--", &format!("<!--{}", "far match ".repeat(9_000))));
    assert!(
        Command::new("sh").args(["-c", command]).current_dir(home.path("")).output().unwrap().status.success(),
        "{command}"
    );
    std::fs::read(home.path("out.zip")).unwrap()
}

#[test]
fn archives_load_as_real_tools_write_them() {
    let gateway = Gateway::start();
    let (half, rest) = RECORDS.split_at(500);
    let archives = [
        made_by("zip -q - r.xml | cat > out.zip"),
        made_by("zip -q -fz out.zip r.xml"),
        made_by("7z a -tzip -mm=Deflate64 out.zip r.xml"),
        made_by(
            "mkdir -p d __MACOSX && mv r.xml d && echo x > .DS_Store && echo x > __MACOSX/._r.xml && zip -qr out.zip .",
        ),
        gzip(RECORDS),
        [gzip(half), gzip(rest)].concat(),
        RECORDS.into(),
    ];
    for archive in archives {
        assert_eq!(gateway.load_archive(&archive).expect("SUCCESS").all("totalRecords"), ["4"]);
    }
    let odd_names =
        replace_bytes(&zip(&[("dir\\cafX.XML", RECORDS), ("bell\u{7}\0.xml", RECORDS)]), b"cafX", b"caf\x82");
    assert_eq!(
        gateway.load_archive(&odd_names).expect("SUCCESS").all("fileName"),
        ["dir/café.XML", "bell\u{fffd}\u{fffd}.xml"]
    );
    let padded = data(&(entity("E") + &" ".repeat(1 << 20)).repeat(20));
    gateway.load_archive(&zip(&[("compresses-1000-to-1.xml", &padded)])).expect("SUCCESS");
}

#[test]
fn a_damaged_member_loads_nothing_and_the_others_load() {
    let gateway = Gateway::start();
    // The long one has reached the database by the time that its damage shows.
    for count in [3, 8_000] {
        let (good, bad) = (data(&entity(&format!("GOOD{count}"))), data(&(securities(count) + &entity("LAST"))));
        let flipped = replace_bytes(&zip_with(&[("bad.xml", &bad), ("good.xml", &good)], stored()), b"LAST", b"LOST");
        let answer = gateway.load_archive(&flipped).expect("FAILED").says(201, "Nothing of bad.xml was loaded");
        assert_eq!(answer.all("failedRecords"), [(count + 1).to_string(), "0".into()]);
        let unclosed = bad.replace("LAST</entityId>", "LAST");
        gateway
            .load_archive(&zip(&[("good.xml", &good), ("bad.xml", &unclosed)]))
            .expect("FAILED")
            .says(201, "line 1, column");
        let whole = gzip(&bad);
        gateway.load_archive(&whole[..whole.len() - 4]).expect("FAILED").says(201, "truncated or damaged");
    }
    assert_eq!(gateway.home.sql("SELECT string_agg(key, ' ' ORDER BY key) FROM records"), "GOOD3 GOOD8000");
}

#[test]
fn unsafe_archives_are_refused_by_name() {
    let gateway = Gateway::start();
    let mut with_link = zip::ZipWriter::new(Cursor::new(Vec::new()));
    with_link.add_symlink("link.xml", "../eaglegate.toml", stored()).unwrap();
    let whole = zip(&[("r.xml", RECORDS)]);
    let mut nested = zip::ZipWriter::new(Cursor::new(Vec::new()));
    nested.start_file("inner.zip", stored()).unwrap();
    nested.write_all(&whole).unwrap();
    let nested = nested.finish().unwrap().into_inner();
    let cases = [
        (replace_bytes(&zip(&[("a.xml", RECORDS), ("b.xml", RECORDS)]), b"b.xml", b"a.xml"), "two members of one name"),
        (zip(&[("../up.xml", RECORDS)]), "../up.xml was loaded: its path leads out"),
        (zip(&[("/root.xml", RECORDS)]), "/root.xml was loaded: its path leads out"),
        (with_link.finish().unwrap().into_inner(), "link.xml was loaded: it is a link"),
        (made_by("zip -q -P secret out.zip r.xml"), "r.xml was loaded: it is password-protected"),
        (made_by("7z a -tzip -mem=AES256 -psecret out.zip r.xml"), "password-protected"),
        (whole[..whole.len() - 30].to_vec(), "truncated"),
        (nested[..nested.len() - 77].to_vec(), "truncated"),
        (zip(&[("notes.txt", "hello")]), "Nothing of notes.txt"),
    ];
    for (archive, cause) in cases {
        gateway.load_archive(&archive).expect("FAILED").says(201, cause);
    }
    assert_eq!(gateway.home.sql("SELECT count(*) FROM records"), "0");
}

#[test]
fn what_unzip_and_gzip_read_loads_or_is_refused_with_its_real_cause() {
    let gateway = Gateway::start();
    let load = |command: &str| gateway.load_archive(&made_by(command));
    for command in [
        "(gzip < r.xml; head -c 99000 /dev/zero) > out.zip",
        "(head -c 500 r.xml | gzip; tail -c +501 r.xml | gzip; head -c 1 /dev/zero) > out.zip",
        "zip -q out.zip r.xml; head -c 9000 /dev/zero >> out.zip",
    ] {
        assert_eq!(load(command).expect("SUCCESS").text("totalRecords"), "4", "{command}");
    }
    for (command, cause) in [
        ("zip -q -Z bzip2 out.zip r.xml", "a method other than Deflate"),
        ("7z a -mm=LZMA out.zip r.xml", "a method other than Deflate"),
        ("zip -q in.zip r.xml; zip -q out.zip in.zip", "a zip inside another archive"),
        ("gzip r.xml; zip -q out.zip r.xml.gz", "a gzip inside another archive"),
        ("tar czf out.zip r.xml", "a tar archive"),
        ("7z a in.7z r.xml; mv in.7z out.zip", "a 7z archive"),
        ("(gzip < r.xml; echo more) > out.zip", "other bytes follow the end of the gzip"),
    ] {
        load(command).expect("FAILED").says(201, cause);
    }
}
