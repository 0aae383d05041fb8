use chrono::{SecondsFormat, Utc};

use super::*;

fn now() -> String {
    Utc::now().to_rfc3339_opts(SecondsFormat::Micros, true)
}

fn priced(amount: &str) -> String {
    price(&primary_id("A"), amount)
}

#[test]
fn a_version_knows_its_file_by_every_way_in() {
    let gateway = Gateway::start();
    let home = gateway
        .home
        .clone()
        .with("sent.xml", data(&entity("COMMAND")))
        .with("sent.zip", zip(&[("a.xml", &data(&entity("ZIP")))]));
    for file in ["sent.xml", "sent.zip"] {
        home.must(&["send", home.path(file).to_str().unwrap(), "--wait"]);
    }
    gateway.run(inline_load("I", "inline.xml", data(&entity("INLINE")).as_bytes(), &[])).expect("SUCCESS");
    home.put("cmw/in/staged.xml", data(&entity("STAGED")));
    gateway.run(staged_load("S", "staged.xml", &[])).expect("SUCCESS");
    let desk = gateway.add_user("desk", "load");
    for (path, id) in
        [("/EagleMLWebService20?fileName=out/soap.xml", "SOAP"), ("/eagle/v2/tasks?fileName=rest.xml", "REST")]
    {
        Answer::of(gateway.request(desk, Method::POST, path).body(data(&entity(id)))).accepted();
    }
    home.put("inbound/dropped.xml", data(&entity("DROPPED")));
    home.put("in/RAW/eagle_ml-2-0_default_cm_ndfa/incoming/raw.xml", data(&entity("RAW")));

    let versions = eventually("all loads", || Some(gateway.versions("entities", "")).filter(|all| all.len() == 8));
    let named = |version: &Value| format!("{} {}", version["record"]["genericEntity"]["entityId"], version["fileName"]);
    let mut names: Vec<_> = versions.iter().map(|version| named(version).replace('"', "")).collect();
    names.sort();
    let expected = "COMMAND sent.xml, DROPPED dropped.xml, INLINE inline.xml, RAW raw.xml, REST rest.xml, SOAP soap.xml, \
                    STAGED staged.xml, ZIP sent.zip";
    assert_eq!(names.join(", "), expected);
    assert_eq!(gateway.versions("entities", "entityid=SOAP")[0]["sender"], "desk");
}

#[test]
fn an_input_is_given_to_its_sender_and_to_admin() {
    let gateway = Gateway::start();
    let [sender, other, reader] =
        [("s", "load"), ("o", "submit"), ("r", "read")].map(|(name, role)| gateway.add_user(name, role));
    let large = data(&securities(300));
    for (id, content) in [("SMALL", gzip(&data(&entity("F")))), ("LARGE", large.into_bytes())] {
        Answer::of(gateway.soap_as(sender, inline_load(id, "sent", &content, &[]))).accepted();
        gateway.await_task(id).expect("SUCCESS");
        let fetch = |user| gateway.request(user, Method::GET, &format!("/eagle/v2/tasks/{id}/input")).send().unwrap();
        assert!([sender, ADMIN].into_iter().all(|user| fetch(user).bytes().unwrap() == content), "{id}");
        assert_eq!([other, reader].map(|user| fetch(user).status().as_u16()), [404, 403]);
    }

    let token = security_header(&format!("<e:Username>{}</e:Username><e:Password>{}</e:Password>", sender.0, sender.1));
    let message = envelope_with(SOAP_11, &token, &data(&entity("G")));
    let id = Answer::of(gateway.anonymous(Method::POST, "/EagleMLWebService20").body(message))
        .accepted()
        .text("correlationId");
    let input = gateway.get(&format!("/eagle/v2/tasks/{id}/input")).body;
    assert_has(&input, "<entityId>G</entityId>");
    assert!(!input.contains(sender.1));

    gateway.run(extract("X", "SMFEXTRACT", &[])).expect("SUCCESS");
    assert_has(&gateway.get("/eagle/v2/tasks/X/input").body, "only a load has one");
}

#[test]
fn an_undo_is_for_admin_and_is_audited_unless_it_is_a_dry_run() {
    let gateway = with_book();
    let desk = gateway.add_user("desk", "submit");
    gateway.load(&priced("1"));
    let wrong = data(&(priced("2") + &price(&primary_id("B"), "3")));
    Answer::of(gateway.soap_as(desk, inline_load("WRONG", "wrong.xml", wrong.as_bytes(), &[]))).accepted();
    gateway.await_task("WRONG").expect("SUCCESS");
    gateway.load(&price(&primary_id("B"), "4"));
    let post = |user, path: &str| Answer::of(gateway.request(user, Method::POST, &format!("/eagle/v2/tasks/{path}")));
    let audited = || gateway.home.sql("SELECT count(*) FROM audit WHERE audit::text LIKE '%admin%undid%WRONG%'");

    gateway.run(extract("X", "SMFEXTRACT", &[])).expect("SUCCESS");
    assert_eq!(post(desk, "WRONG/undo").code, 403);
    let refused = ["WRONG/undo?dryRun=perhaps", "WRONG/undo?trial=true", "NONE/undo", "X/undo"];
    assert_eq!(refused.map(|path| post(ADMIN, path).code), [400, 400, 404, 409]);
    let trial = gateway.await_task(&post(ADMIN, "WRONG/undo?dryRun=true").text("correlationId"));
    let trial = trial.says(218, "changed nothing. Undoing WRONG would give: 1 changed.").says(217, "B^CUSIP");
    assert_eq!((gateway.values("prices", "price"), audited()), ("2 4".into(), "0".into()));
    assert_eq!(gateway.versions("prices", "").len(), 4);

    let undo = gateway.undo("WRONG").says(218, "Undid WRONG: 1 changed.").says(217, "A later task has changed it");
    assert_eq!([gateway.changes(&trial), gateway.changes(&undo)], ["changed=1 superseded=1"; 2]);
    assert_eq!((gateway.values("prices", "price"), audited()), ("1 4".into(), "1".into()));
    assert_has(&gateway.home.must(&["audit"]), "undid");
}

#[test]
fn old_versions_are_pruned_and_their_moments_refused() {
    let gateway = with_book();
    gateway.load(&priced("1"));
    let first = now();
    gateway.load_as("SECOND", &priced("2")).expect("SUCCESS");
    assert_eq!(gateway.values(&format!("prices?asof={first}"), "price"), "1");
    assert_eq!(gateway.versions("prices", "").len(), 2);
    assert_has(&gateway.get("/eagle/v2/prices?asof=2001-01-01").body, "older versions are not kept");
    let in_a_delta = [("asof", first.as_str()), ("DeltaBased", "Y"), ("DeltaBasedUID", "U")];
    gateway.send(extract("X", "PRICEEXTRACT", &in_a_delta)).refused(105, "asof");

    let _pruning_node = gateway.home.clone().with("eaglegate.toml", "[retention]\nversions = '1s'").start();
    let kept =
        eventually("the first version to go", || Some(gateway.versions("prices", "")).filter(|all| all.len() == 1));
    assert_eq!([&kept[0]["correlationId"], &kept[0]["record"]["issuePrice"]["price"]], ["SECOND", "2"]);
    let too_early = gateway.get(&format!("/eagle/v2/prices?asof={first}"));
    assert_eq!(too_early.code, 400);
    assert_has(&too_early.body, "retention.versions");
    assert_has(&gateway.undo("SECOND").expect("FAILED").body, "the versions that SECOND replaced are not kept");
    assert_eq!(gateway.values(&format!("prices?asof={}", now()), "price"), "2");
}
