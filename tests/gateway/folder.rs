use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use crate::support::*;

const NDFA: &str = "in/RAW/eagle_ml-2-0_default_cm_ndfa/incoming";
const CLIENT_TASKS: &str = "SELECT count(*) FROM tasks WHERE from_client";

fn await_count(home: &Home, folder: &str, count: usize) -> Vec<String> {
    eventually(&format!("{count} files in {folder}"), || Some(home.names(folder)).filter(|names| names.len() == count))
}

#[test]
fn a_control_file_gets_ack_and_tsr_files_and_a_resend_is_refused() {
    let gateway = Gateway::start();
    let (home, message) = (&gateway.home, include_str!("../../examples/control-message.xml"));
    home.put("cmw/in/records.zip", zip(&[("records.xml", RECORDS)]));
    home.put("inbound/Lädt heute.XML", message);
    assert_eq!(home.reply("FIRST_LOAD_TSR").expect("SUCCESS").text("totalRecords"), "4");
    assert_eq!(home.names("cmw/reply"), ["FIRST_LOAD_ACK.xml", "FIRST_LOAD_TSR.xml"]);
    assert_eq!(home.await_file("inbound/processed/Lädt heute.XML"), message);

    for repeat in 1..=2 {
        home.put("inbound/again.xml", message);
        home.reply(&format!("FIRST_LOAD_DUP{repeat}_ACK")).refused(1, "FIRST_LOAD");
    }
    home.put("inbound/broken.xml", message.replace("eagle_wrf_generic_load", "other"));
    home.reply("FIRST_LOAD_DUP3_ACK").refused(1, "FIRST_LOAD").says(102, "other");
    gateway.send(message).refused(1, "FIRST_LOAD");
    home.reply("FIRST_LOAD_ACK").accepted();
    await_count(home, "inbound/failed", 6);
    assert_has(&home.await_file("inbound/failed/again.xml.reason.txt"), "was already accepted");
}

#[test]
fn files_from_before_the_start_go_oldest_first_and_temporary_ones_stay() {
    let home = Home::new();
    for (age, name, transactions) in
        [(30, "c", entity("F")), (20, "b", security("A", "")), (10, "a", position("F", "A", 1))]
    {
        let path = format!("inbound/{name}.xml");
        home.put(&path, data(&transactions));
        File::open(home.center(&path)).unwrap().set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
    }
    let temporary = ["a.tmp", "b.xml.PART", "c.filepart", "d.xml.5f3a9c1e.partial", "e.xml._COPYING_", "f.xml.writing"];
    for name in temporary.iter().chain(&[".hidden.xml"]) {
        home.put(&format!("inbound/{name}"), small_load("TEMPORARY", &[]));
    }
    let _gateway = home.start();
    for name in await_count(&home, "cmw/reply", 6).iter().filter(|name| name.ends_with("_TSR.xml")) {
        home.reply(name.trim_end_matches(".xml")).expect("SUCCESS");
    }
    assert_eq!(home.names("inbound"), temporary);
    assert_eq!(home.sql("SELECT count(*), count(DISTINCT accepted_at) FROM tasks WHERE from_client"), "3|1");
}

#[test]
fn files_that_share_a_commit_get_the_answers_that_they_would_get_one_by_one() {
    let home = Home::new();
    let of_version = |id: &str, version: u32| {
        inline_load(id, "s.xml", data(&security("A", &format!("<v>{version}</v>"))).as_bytes(), &[])
    };
    home.put("cmw/in/s.zip", zip(&[("s.xml", &data(&security("A", "<v>3</v><staged>1</staged>")))]));
    let files = [
        of_version("ONE", 1),
        of_version("ONE", 9).replace("eagle_wrf_generic_load", "other"),
        of_version("TWO", 2),
        of_version("TWO", 9),
        "no XML".into(),
        staged_load("STAGED", "s.zip", &[]),
        staged_load("STAGED_AGAIN", "s.zip", &[]),
        of_version("LAST", 4),
    ];
    files.iter().enumerate().for_each(|(index, file)| home.put(&format!("inbound/{index}.xml"), file));
    let _gateway = home.start();
    for id in ["ONE", "TWO", "STAGED", "LAST"] {
        home.reply(&format!("{id}_TSR")).expect("SUCCESS");
        home.reply(&format!("{id}_ACK")).accepted();
    }
    home.reply("ONE_DUP1_ACK").refused(1, "ONE").says(102, "other");
    home.reply("TWO_DUP1_ACK").refused(1, "TWO");
    home.reply("STAGED_AGAIN_ACK").refused(107, "already used by STAGED");
    assert_has(&home.records("genericSMF"), "<v>4</v><staged>1</staged>");
    assert_eq!(await_count(&home, "inbound/processed", 4), ["0.xml", "2.xml", "5.xml", "7.xml"]);
}

#[test]
fn a_writer_may_pause_anywhere_for_longer_than_any_settle_time() {
    let gateway = Gateway::start();
    let (home, archive) = (&gateway.home, zip(&[("r.xml", RECORDS)]));
    let in_a_character = RECORDS.find('é').unwrap() + 1;
    let files = [
        ("inbound/empty.xml".to_owned(), small_load("EMPTY", &[]).into_bytes(), 0),
        ("inbound/half.xml".to_owned(), small_load("HALF", &[]).into_bytes(), 500),
        ("inbound/character.xml".to_owned(), RECORDS.into(), in_a_character),
        (format!("{NDFA}/EAGLE_ML.zip"), archive.clone(), archive.len() - 10),
        (format!("{NDFA}/EAGLE_ML.xml.gz"), gzip(RECORDS), gzip(RECORDS).len() - 2),
        (format!("{NDFA}/EAGLE_ML.zip.base64"), base64(&archive).into(), 400),
    ];
    let writers = files.map(|(name, content, pause_at)| {
        let mut file = File::create(home.center(&name)).unwrap();
        file.write_all(&content[..pause_at]).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(3_600)).unwrap();
        (file, content[pause_at..].to_vec())
    });
    for (folder, count) in [("inbound", 1), (NDFA, 2)] {
        home.put(&format!("{folder}/later.xml"), data(&entity("LATER")));
        home.await_sql(CLIENT_TASKS, &count.to_string());
    }
    assert_eq!((home.names("inbound").len(), home.names(NDFA).len()), (3, 3));
    writers.into_iter().for_each(|(mut file, rest)| file.write_all(&rest).unwrap());
    home.await_sql("SELECT count(*) FROM tasks WHERE from_client AND state = 'succeeded'", "8");
    assert!(home.names("inbound/failed").is_empty() && home.names(&format!("{NDFA}/failed")).is_empty());
}

#[test]
fn two_files_of_one_name_are_both_handled_and_kept() {
    let gateway = Gateway::start();
    for (count, id) in [(1, "ONE"), (2, "TWO")] {
        gateway.home.put("inbound/same.xml", small_load(id, &[]));
        await_count(&gateway.home, "inbound/processed", count);
        gateway.home.reply(&format!("{id}_TSR")).expect("SUCCESS");
    }
    assert_has(&gateway.home.await_file("inbound/processed/same.xml"), "ONE");
}

#[test]
fn a_crash_between_commit_and_move_still_gives_one_task() {
    let gateway = Gateway::start();
    let home = &gateway.home;
    let files = [("GUID", small_load("G_{GUID}", &[])), ("NOID", data(&entity("E"))), ("BAD", rtr("BAD", &[]))];
    // The second round puts each file back where a crash after its commit leaves it.
    for round in 1..=2 {
        for (token, content) in &files {
            home.put(&format!("prepared/{token}.xml"), content);
            fs::rename(home.center("prepared"), home.center(&format!("inbound/.claimed/1-{token}"))).unwrap();
        }
        await_count(home, "inbound/processed", 2 * round);
        await_count(home, "inbound/failed", 2 * round);
    }
    home.await_sql("SELECT count(*) FROM tasks WHERE finished_at IS NULL", "0");
    assert_eq!(home.sql(CLIENT_TASKS), "2");
    assert_eq!(
        home.names("cmw/reply"),
        ["BAD_ACK.xml", "G_GUID_ACK.xml", "G_GUID_TSR.xml", "NOID_NOID_ACK.xml", "NOID_NOID_TSR.xml"]
    );
}

#[test]
fn two_nodes_share_a_folder_without_doubling_up() {
    let home = Home::new();
    let _nodes = [home.start(), home.start()];
    (0..150).for_each(|index| home.put(&format!("inbound/{index}.xml"), small_load("N_{GUID}", &[])));
    await_count(&home, "inbound/processed", 150);
    await_count(&home, "cmw/reply", 300);
    assert_eq!(home.sql(CLIENT_TASKS), "150");
}

#[test]
fn a_refused_file_is_set_aside_with_its_reason_and_without_its_secrets() {
    let gateway = Gateway::with_settings("quiet_period = '1s'");
    let home = &gateway.home;
    let token = security_header("<e:Username>u</e:Username><e:Password>hunter2</e:Password>");
    let with_secrets =
        envelope_with(SOAP_11, &token, &rtr("SECRÈT", &[("rest_body", "{\"password\": \"hunter2\"}"), ("Kept", "é")]));
    let latin_1 = format!("<?xml version='1.0' encoding='ISO-8859-1'?>{with_secrets}");
    home.put("inbound/secret.xml", latin_1.chars().map(|each| each as u8).collect::<Vec<_>>());
    home.put("inbound/signed.xml", envelope_with(SOAP_11, &token, &small_load("SIGNED", &[])));
    home.put("inbound/cut.xml", &with_secrets[..with_secrets.len() - 20]);
    home.put("inbound/bad-id.xml", small_load("../x", &[]));
    home.put("inbound/data.zip", zip(&[("r.xml", RECORDS)]));
    home.put("inbound/notes.txt", "hello there");
    std::os::unix::fs::symlink(home.path("config/home-id"), home.center("inbound/link.xml")).unwrap();
    home.put(&format!("{NDFA}/unmarked.zip"), zip(&[("r.xml", RECORDS)]));
    home.put(&format!("{NDFA}/control.xml"), small_load("MISPLACED", &[]));

    let reasons = [
        ("inbound", "secret.xml", "WorkflowName is missing"),
        ("inbound", "cut.xml", "ends before its root element is closed"),
        ("inbound", "bad-id.xml", "must not hold /"),
        ("inbound", "data.zip", "an archive belongs in staging"),
        ("inbound", "notes.txt", "this is not XML"),
        ("inbound", "link.xml", "not a regular file"),
        (NDFA, "unmarked.zip", "must hold EAGLE_ML"),
        (NDFA, "control.xml", "control messages go to inbound"),
    ];
    for (folder, name, reason) in reasons {
        assert_has(&home.await_file(&format!("{folder}/failed/{name}.reason.txt")), reason);
    }
    for kept in ["inbound/failed/secret.xml", "inbound/processed/signed.xml"] {
        let kept = home.await_file(kept);
        assert!(!kept.contains("hunter2") && roxmltree::Document::parse(&kept).is_ok(), "{kept}");
    }
    assert_has(&home.await_file("inbound/failed/secret.xml"), "<value>é</value>");
    assert_eq!(fs::metadata(home.center("inbound/failed/cut.xml")).unwrap().permissions().mode() & 0o777, 0o600);
    home.reply("SECRÈT_ACK").refused(104, "WorkflowName");
    await_count(home, "cmw/reply", 10);
    assert_eq!(home.sql("SELECT count(*) FROM task_inputs WHERE task_inputs::text LIKE '%hunter2%'"), "0");
}

#[test]
fn notification_parameters_choose_what_is_written_where() {
    let gateway = Gateway::start();
    let home = &gateway.home;
    let failing = |id: &str, more: &[(&str, &str)]| inline_load(id, "a.xml", b"<Other/>", more);
    let on_failure = [("SendNotification", "OnFailure")];
    let files = [
        small_load("NEVER", &[("SendNotification", "0")]),
        small_load("QUIET", &on_failure),
        failing("LOUD", &on_failure),
        small_load("NOACK", &[("ACKDeliveryMethod", "NONE"), ("LoadSendNotification", "1")]),
        small_load("APART", &[("CustomAckLocation", "acks"), ("CustomReplyLocation", "a\\b")]),
    ];
    files.iter().enumerate().for_each(|(index, content)| home.put(&format!("inbound/{index}.xml"), content));
    gateway.send(small_load("SOAP", &[])).accepted();
    gateway.send(small_load("ASKED", &[("ReplyDeliveryMethod", "file")])).accepted();
    home.await_sql("SELECT count(*) FILTER (WHERE from_client), bool_and(finished_at IS NOT NULL) FROM tasks", "7|t");
    assert_eq!(home.names("cmw/reply"), ["ASKED_TSR.xml", "LOUD_TSR.xml", "NOACK_TSR.xml"]);
    assert_eq!([home.names("acks"), home.names("a/b")], [["APART_ACK.xml"], ["APART_TSR.xml"]]);
}

#[test]
fn a_notification_is_tried_until_it_is_delivered() {
    let gateway = Home::new().with("streams/eaglegate_notify.toml", "longest_retry_delay = '100ms'").start();
    let home = &gateway.home;
    home.put("blocked", "a file where the folder should be");
    gateway
        .run(small_load("N", &[("ReplyDeliveryMethod", "FILE"), ("CustomReplyLocation", "blocked")]))
        .expect("SUCCESS");
    home.await_sql("SELECT max(failures) > 1 FROM tasks", "t");
    fs::remove_file(home.center("blocked")).unwrap();
    Answer::of_file(home.await_file("blocked/N_TSR.xml")).expect("SUCCESS");
}
