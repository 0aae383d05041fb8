use std::fs::{self, File};
use std::io::{Cursor, Write};

use reqwest::Method;

use super::*;

const NDFA: &str = "in/RAW/eagle_ml-2-0_default_cm_ndfa/incoming";
const OF_WORKBOOK: &str = "F1:S1=1200.5 F1:S2=0.3 F2:S1=-12.125";

fn stream_home() -> Home {
    Home::new().with("streams/bank.toml", "handler = 'load'\nfolder = 'bank'\nmapping = 'Custodian'")
}

/// Moves a whole file into a folder under `data/msgcenter`.
fn drop_file(home: &Home, path: &str, content: impl AsRef<[u8]>) {
    home.put("unseen", content);
    fs::rename(home.center("unseen"), home.center(path)).unwrap();
}

#[test]
fn a_table_loads_by_every_way_in() {
    let gateway = custodian_gateway(stream_home());
    let (home, file) = (&gateway.home, |quantity| positions([("F1", 1, quantity)]));
    let expect =
        |quantity: u32| eventually("the position", || (held(home) == format!("F1:S1={quantity}")).then_some(()));

    load(&gateway, "INLINE", "Positions_1.CSV", file(1)).expect("SUCCESS");
    expect(1);
    drop_file(home, "cmw/in/any.tsv", file(2).replace(',', "\t"));
    gateway.run(staged_load("STAGED", "any.tsv", &[("MappingName", "custodian")])).expect("SUCCESS");
    expect(2);
    Answer::of(gateway.request(ADMIN, Method::POST, "/eagle/v2/tasks?fileName=positions_3.csv").body(file(3)))
        .accepted();
    expect(3);
    Answer::of(gateway.request(ADMIN, Method::POST, "/eagle/v2/tasks?mapping=custodian").body(gzip(&file(4))))
        .accepted();
    expect(4);
    drop_file(home, &format!("{NDFA}/positions_5.csv"), file(5));
    expect(5);
    drop_file(home, &format!("{NDFA}/positions_6.csv.gz"), gzip(&file(6)));
    expect(6);
    drop_file(home, "bank/any.zip", zip(&[("folder/any.txt", &file(7))]));
    expect(7);
    gateway.run(inline_load("STREAM", "any.csv", file(8).as_bytes(), &[("StreamName", "bank")])).expect("SUCCESS");
    expect(8);
    fs::write(home.path("any.csv"), file(9)).unwrap();
    home.must(&["send", home.path("any.csv").to_str().unwrap(), "--mapping", "custodian", "--wait"]);
    expect(9);

    gateway
        .send(inline_load("TYPO", "any.csv", b"x", &[("MappingName", "custodain")]))
        .refused(105, "Did you mean custodian?");
    load(&gateway, "NONE", "any.csv", file(1))
        .expect("FAILED")
        .says(201, r#"Its columns are "Fund", "CUSIP", "As of""#);
}

#[test]
fn a_workbook_is_one_file_alone_or_in_an_archive_beside_eagleml() {
    let gateway = custodian_gateway(Home::new());
    drop_file(&gateway.home, &format!("{NDFA}/positions_1.xlsx"), fixture("openpyxl.xlsx"));
    eventually("the positions", || (held(&gateway.home) == OF_WORKBOOK).then_some(()));

    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let members = [
        ("positions_1.xlsx", fixture("libreoffice.xlsx")),
        ("positions_2.csv", positions([("F3", 1, 5)]).into_bytes()),
        ("fund.xml", data(&entity("F3")).into_bytes()),
    ];
    for (name, content) in members {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(&content).unwrap();
    }
    let status = gateway.load_archive(&archive.finish().unwrap().into_inner()).expect("SUCCESS");
    assert_eq!(status.all("fileName"), ["positions_1.xlsx", "positions_2.csv", "fund.xml"]);
    assert_eq!(held(&gateway.home), format!("{OF_WORKBOOK} F3:S1=5"));
}

#[test]
fn a_table_waits_for_its_writer_however_long_that_pauses() {
    let gateway = custodian_gateway(stream_home());
    let (home, content) = (&gateway.home, positions([("F1", 1, 5), ("F1", 2, 6)]));
    let (first_rows, rest) = content.split_at(content.rfind("F1").unwrap());
    let mut writer = File::create(home.center("bank/slow.csv")).unwrap();
    writer.write_all(first_rows.as_bytes()).unwrap();
    // This file is taken once it has settled, and the older one would have been taken before it.
    home.put("bank/closed.csv", positions([("F2", 1, 1)]));
    eventually("the closed file", || (!held(home).is_empty()).then_some(()));
    assert_eq!((held(home).as_str(), home.names("bank")), ("F2:S1=1", vec!["slow.csv".to_owned()]));
    writer.write_all(rest.as_bytes()).unwrap();
    drop(writer);
    fs::rename(home.center("bank/slow.csv"), home.center("bank/done.csv")).unwrap();
    eventually("the whole file", || (held(home) == "F1:S1=5 F1:S2=6 F2:S1=1").then_some(()));
}

#[test]
fn a_table_holds_back_only_the_loads_of_its_feeds() {
    let gateway = custodian_gateway(stream_home());
    gateway.home.must(&["pause", "bank"]);
    let file = positions([("F1", 1, 5)]);
    gateway.send(inline_load("PAUSED", "any.csv", file.as_bytes(), &[("StreamName", "bank")])).accepted();
    gateway.send(inline_load("LATER", "positions_2.csv", positions([("F1", 1, 6)]).as_bytes(), &[])).accepted();
    load(&gateway, "USERS", "users.csv", "objectType,userId\nUser,ann\n").expect("SUCCESS");
    assert_eq!(held(&gateway.home), "");
    gateway.home.must(&["resume", "bank"]);
    gateway.await_task("LATER").expect("SUCCESS");
    assert_eq!(held(&gateway.home), "F1:S1=6");
}
