use std::os::unix::fs::symlink;

use crate::support::*;

#[test]
fn a_staged_archive_is_taken_at_acceptance_and_its_name_is_used_once() {
    let gateway = Gateway::with_settings(r"w_staging_in_folder = 'cmw\staged'");
    let (home, archive) = (&gateway.home, zip(&[("r.xml", RECORDS)]));
    let lane = home.block_lane();
    home.put("cmw/staged/a.zip", &archive);
    gateway.send(staged_load("A", "a.zip", &[])).accepted();
    assert!(home.names("cmw/staged").is_empty());
    drop(lane);
    gateway.await_task("A").expect("SUCCESS");

    home.put("cmw/staged/a.zip", &archive);
    gateway.send(staged_load("B", "a.zip", &[])).refused(107, "already used by A");
    assert_eq!(home.names("cmw/staged"), ["a.zip"]);
    home.start_with(&[("EAGLEGATE_REUSE_ARCHIVE_NAMES", "yes")]).run(staged_load("B", "a.zip", &[])).expect("SUCCESS");

    home.put("cmw/staged/b.zip.B64", format!("\u{feff}{}\r\n", base64(&archive)));
    gateway.run(staged_load("C", "b.zip.B64", &[])).expect("SUCCESS");
    home.put("cmw/staged/c.zip", zip(&[("r.xml", "<EagleML>")]));
    gateway.run(staged_load("D", "c.zip", &[])).expect("FAILED");
    home.put("cmw/staged/c.zip", &archive);
    gateway.run(staged_load("E", "c.zip", &[])).expect("SUCCESS");
}

#[test]
fn a_task_waits_for_its_archive_without_holding_up_others() {
    let home = Home::new().with("eaglegate.toml", "archive_grace = '1s'");
    let gateway = home.with("streams/eagle_ml-2-0_default_cm_execwkfl.toml", "concurrency = 1").start();
    let (home, archive) = (&gateway.home, zip(&[("r.xml", RECORDS)]));
    let patient = with_header(
        &staged_load("PATIENT", "late.zip", &[]),
        "<expiryTimestamp>2999-01-01T00:00:00Z</expiryTimestamp>",
    );
    gateway.send(patient).accepted();
    home.put("cmw/in/slow.zip", &archive[..300]);
    gateway.send(staged_load("SLOW", "slow.zip", &[])).accepted();
    gateway.run(small_load("OTHER", &[])).expect("SUCCESS");

    let folder = home.center("cmw/in").display().to_string();
    gateway
        .run(staged_load("NEVER", "never.zip", &[]))
        .expect("FAILED")
        .says(200, &format!("never.zip did not arrive in {folder}"));
    for (id, name) in [("PATIENT", "late.zip"), ("SLOW", "slow.zip")] {
        gateway.get(&format!("/eagle/v2/tasks/{id}")).expect("IN_PROGRESS");
        home.put(&format!("cmw/in/{name}"), &archive);
        assert_eq!(gateway.await_task(id).expect("SUCCESS").text("totalRecords"), "4");
    }
    home.put("cmw/in/never.zip", &archive);
    gateway.retry("NEVER").expect("SUCCESS");
    assert!(home.names("cmw/in").is_empty());
}

#[test]
fn a_retry_takes_the_name_of_its_archive_again() {
    let gateway = Gateway::with_settings("archive_grace = '1s'");
    let (home, archive) = (&gateway.home, zip(&[("r.xml", RECORDS)]));
    gateway.run(staged_load("A", "a.zip", &[])).expect("FAILED");
    gateway.send(staged_load("A", "a.zip", &[])).refused(1, "already accepted");
    home.put("cmw/in/a.zip", &archive);
    gateway.retry("A").expect("SUCCESS");
    gateway.send(staged_load("B", "a.zip", &[])).refused(107, "already used by A");

    gateway.run(staged_load("C", "c.zip", &[])).expect("FAILED");
    home.put("cmw/in/c.zip", &archive);
    gateway.run(staged_load("D", "c.zip", &[])).expect("SUCCESS");
    home.put("cmw/in/c.zip", &archive);
    gateway.retry("C").expect("FAILED").says(200, "a later task has used the archive name c.zip");
    assert_eq!(home.names("cmw/in"), ["c.zip"]);

    home.put("cmw/in/e.zip", zip(&[("p.xml", &data(&position("F", "S", 1)))]));
    gateway.run(staged_load("E", "e.zip", &[])).expect("FAILED").says(203, "The first: No entity has the entityId F");
    gateway.load(&(entity("F") + &security("S", "")));
    gateway.retry("E").expect("SUCCESS");
    gateway.send(staged_load("F", "e.zip", &[])).refused(107, "already used by E");
}

#[test]
fn a_small_late_archive_does_not_overtake_a_large_one() {
    let gateway = Gateway::start();
    for (round, positions_wait) in [(1, true), (2, false)] {
        let [first, second] = ["S", "P"].map(|kind| format!("{kind}{round}"));
        let send = |id: &str| gateway.send(staged_load(id, &format!("{id}.xml"), &[])).accepted();
        send(&first);
        if positions_wait {
            send(&second);
        }
        gateway
            .home
            .put(&format!("cmw/in/{first}.xml"), data(&(securities(3_000) + &entity("F") + &security(&first, ""))));
        gateway.home.put(&format!("cmw/in/{second}.xml"), data(&position("F", &first, 1)));
        if !positions_wait {
            send(&second);
        }
        gateway.await_task(&second).expect("SUCCESS");
    }
}

#[test]
fn many_waiting_loads_run_twice_each_and_line_up_in_their_order() {
    const LOADS: usize = 150;
    let gateway = Gateway::with_settings("archive_grace = '1h'");
    let home = &gateway.home;
    for number in 0..LOADS {
        gateway.soap(staged_load(&format!("W{number}"), &format!("day/{number}.xml"), &[])).send().unwrap();
        home.put(&format!("prepared/{number}.xml"), data(&entity(&format!("E{number}"))));
    }
    home.await_sql("SELECT count(*) FROM tasks WHERE state = 'waiting'", &LOADS.to_string());
    std::fs::rename(home.center("prepared"), home.center("cmw/in/day")).unwrap();
    home.await_sql("SELECT count(*) FROM tasks WHERE state = 'succeeded'", &LOADS.to_string());
    assert_eq!(home.sql("SELECT array_agg(id ORDER BY turn) = array_agg(id ORDER BY id) FROM tasks"), "t");
    // Once to find the file missing, and once to take it. A task that has waited a minute looks again by itself.
    assert_eq!(home.sql("SELECT max(attempt) <= 3 FROM tasks"), "t");
}

#[test]
fn an_archive_that_stays_cut_short_fails_after_the_quiet_period() {
    let gateway = Gateway::with_settings("quiet_period = '1s'");
    gateway.home.put("cmw/in/cut.zip", &zip(&[("r.xml", RECORDS)])[..300]);
    gateway.run(staged_load("CUT", "cut.zip", &[])).expect("FAILED").says(201, "truncated");
}

#[test]
fn no_path_in_a_message_leads_out_of_its_folder() {
    let gateway = Gateway::start();
    let home = &gateway.home;
    symlink(home.path("config/home-id"), home.center("cmw/in/link.xml")).unwrap();
    symlink(home.path("config"), home.center("door")).unwrap();
    for name in ["../../../../config/home-id", "..\\x.zip", "/etc/hostname", "C:\\x.zip", "link.xml"] {
        gateway.send(staged_load("P", name, &[])).refused(105, name);
    }
    for parameter in ["LocalFileFolder", "CustomReplyLocation", "CustomAckLocation"] {
        for folder in ["../../config", "a/../../..", "/tmp", "door", "door/below", "inbound/.claimed"] {
            let more = [(parameter, folder), ("ReplyDeliveryMethod", "FILE"), ("ACKDeliveryMethod", "FILE")];
            gateway.send(small_load("P", &more)).refused(105, &format!("{parameter} \"{folder}\""));
        }
    }
}

#[test]
fn local_file_folder_places_the_decoded_file_and_overwrites_nothing() {
    let gateway = Home::new()
        .with("streams/eagle_ml-2-0_default_cm_execwkfl.toml", "attempts = 2\nfirst_retry_delay = '10ms'")
        .start();
    let place = |content: &str| {
        gateway.run(inline_load("P{GUID}", "notes.csv.base64", content.as_bytes(), &[("LocalFileFolder", "out\\a")]))
    };
    place("first").expect("SUCCESS");
    place("second").expect("FAILED").says(200, "exists already, and is not overwritten (after 2 attempts)");
    assert_eq!(std::fs::read_dir(gateway.home.center("out/a")).unwrap().count(), 1);
    assert_eq!(gateway.home.await_file("out/a/notes.csv"), "first");

    let to_ndfa = [("LocalFileFolder", "in/RAW/eagle_ml-2-0_default_cm_ndfa/incoming/")];
    let answer =
        gateway.run(inline_load("N", "EAGLE_ML_1.zip.base64", &zip(&[("r.xml", RECORDS)]), &to_ndfa)).expect("SUCCESS");
    assert!(answer.all("loadDetails").is_empty());
    gateway.home.await_sql("SELECT count(*) FROM records", "4");
}

#[test]
fn only_an_admin_writes_where_a_file_would_pass_for_that_of_another_task() {
    let gateway = Gateway::start();
    let user = gateway.add_user("user", "submit");
    let send = |message: String| Answer::of(gateway.soap_as(user, message));
    let place = |name: &str, folder: &str| inline_load("P{GUID}", name, b"forged", &[("LocalFileFolder", folder)]);
    for folder in ["cmw/reply", "cmw\\in\\today", "cmw/extracts"] {
        send(place("a.csv", folder)).refused(109, "takes the role admin");
        let sink = serde_json::json!({"data_sinks": [{"sink": "s", "type": "FILE", "cfg": {"location": folder.replace('\\', "/")}}]});
        send(distribute("D{GUID}", "a.csv", b"forged", inline(&sink.to_string()))).refused(109, "takes the role admin");
        gateway.send(place("a.csv", folder)).accepted();
    }
    send(place("NIGHT_TSR.xml.base64", "replies")).refused(109, "named like a reply");
    let extract_to = |folder: &str| send(extract("X{GUID}", "SMFEXTRACT", &[("CustomExtractLocation", folder)]));
    extract_to("cmw/reply").refused(109, "takes the role admin");
    extract_to("cmw/extracts/mine").accepted();
    send(small_load("OWN", &[("ReplyDeliveryMethod", "FILE"), ("CustomReplyLocation", "cmw/reply/mine")])).accepted();
    send(place("a.csv", "cmw/inside")).accepted();
}
