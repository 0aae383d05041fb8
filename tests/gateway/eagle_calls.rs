//! Eagle's generic delete, ACQUIRE, inflow, queries by POST, and the aliases of feed types.

use reqwest::Method;
use serde_json::json;

use crate::support::*;

const LIVE: &str = "SELECT count(*) FROM records WHERE NOT deleted";

fn delete(id: &str, content: &[u8]) -> String {
    inline_load(id, "gone.zip", content, &[]).replace("generic_load", "generic_delete")
}

fn acquire(id: &str, parts: &str) -> String {
    let described = [("REFERENCE", "CodeValue"), ("REFERENCE", "GenericEntity"), ("DeliveryMethod", "FILE")];
    rtr(id, &[&[("ActionType", "ACQUIRE"), ("TotalDataParts", parts)], &described[..]].concat())
}

#[test]
fn a_generic_delete_removes_all_that_its_input_holds_and_can_be_undone() {
    let gateway = Gateway::start();
    let by_isin = position("F2", "S", 5).replace(&primary_id("S"), "<isin>US0378331005</isin>");
    let transactions = [
        entity("F1") + &entity("F2") + &security("S", "<isin>US0378331005</isin>"),
        batch_row("F1", "S", 1) + &by_isin + &trade("T1", "<amount>1</amount>"),
        transaction("", "warehouseTrade", "<amount>2</amount>").repeat(2),
    ];
    let all = with_action(&transactions.concat(), "ADD");
    gateway.load(&(all.clone() + &entity("STAYS")));
    assert_eq!(gateway.home.sql(LIVE), "9");

    gateway.run(delete("D1", data(&entity("F1")).as_bytes())).expect("FAILED").says(212, "1 live record refers");
    gateway.run(delete("D2", &zip(&[("all.xml", &data(&all))]))).expect("SUCCESS");
    assert_eq!((gateway.home.sql(LIVE), gateway.home.keys("genericEntity")), ("1".into(), "STAYS".into()));
    gateway.home.must(&["undo", "D2"]);
    gateway.home.await_sql(LIVE, "9");

    let ndfa = "in/RAW/eagle_ml-2-0_default_cm_ndfa/incoming";
    gateway.home.put(&format!("{ndfa}/1_EagleML_Delete.xml"), data(&entity("STAYS")));
    gateway.home.await_sql(LIVE, "8");
    gateway.home.put(&format!("{ndfa}/2_EAGLEML_DELETE.zip"), gateway.extract_all(&[]));
    gateway.home.await_sql(LIVE, "0");
}

#[test]
fn acquire_waits_for_its_parts_and_loads_them_in_order_as_one_task() {
    let gateway = Gateway::start();
    let (home, named) = (&gateway.home, |name: &str| {
        transaction("", "genericEntity", &format!("<entityId>F</entityId><entityName>{name}</entityName>"))
    });
    home.put("cmw/in/RUN1_10.xml", data(&(named("last") + &position("F", "S", 1))));
    home.put("cmw/in/RUN1_2.xml", data(&named("first")));
    home.put("cmw/in/RUN12_1.xml", data(&entity("OTHER")));
    assert!(gateway.send(acquire("RUN1", "3")).accepted().all("reasonCode").is_empty());
    home.await_sql("SELECT state FROM tasks", "waiting");
    home.put(
        "cmw/in/smf.xml",
        data(&format!("<header><correlationId>RUN1</correlationId></header>{}", security("S", ""))),
    );
    let answer = gateway.await_task("RUN1").expect("SUCCESS");
    assert_eq!(answer.all("fileName"), ["RUN1_2.xml", "RUN1_10.xml", "smf.xml"]);
    assert_has(&home.records("genericEntity"), "last");
    assert_eq!((home.sql(LIVE), home.names("cmw/in")), ("3".into(), vec!["RUN12_1.xml".into()]));
}

#[test]
fn acquire_loads_nothing_from_too_few_or_too_many_parts() {
    let gateway = Gateway::with_settings("archive_grace = '1s'");
    gateway.send(acquire("A", "")).refused(104, "TotalDataParts is missing");
    gateway.send(acquire("A", "0")).refused(105, "is not from 1 to");
    gateway.home.put("cmw/in/A.1.xml", data(&entity("1")));
    gateway.run(acquire("A", "2")).expect("FAILED").says(200, "only 1 of its 2 parts");
    ["2", "3"].iter().for_each(|part| gateway.home.put(&format!("cmw/in/A.{part}.xml"), data(&entity(part))));
    gateway.retry("A").expect("FAILED").says(200, "3 staged files have its correlationId");
    std::fs::remove_file(gateway.home.center("cmw/in/A.3.xml")).unwrap();
    gateway.retry("A").expect("SUCCESS");
    assert_eq!(gateway.home.keys("genericEntity"), "1 2");
}

#[test]
fn a_query_by_post_gives_what_the_same_get_gives() {
    let gateway = Gateway::start();
    gateway.load(&[entity("F1"), entity("F2"), entity("F3")].concat());
    let post = |body: String| Answer::of(gateway.request(ADMIN, Method::POST, "/eagle/v2/entities").body(body));
    let by_get = gateway.get("/eagle/v2/entities?entityid=F1,F3&outputformat=csv&maxrows=5").body;
    assert!(by_get.contains("F3") && !by_get.contains("F2"), "{by_get}");
    for ids in [json!("F1,F3"), json!(["F3", "F1"])] {
        assert_eq!(post(json!({"entityId": ids, "outputFormat": "csv", "maxrows": 5}).to_string()).body, by_get);
    }
    assert_eq!(post(String::new()).body, gateway.get("/eagle/v2/entities").body);
    for (body, cause) in [
        (r#"{"entityidd": "F1"}"#, "is unknown"),
        (r#"{"entityid": null}"#, "must be a text"),
        (r#"{"entityid": {"in": "F1"}}"#, "must be a text"),
        (r#"{"entityid": []}"#, "empty"),
        (r#"{"entityid": "F1", "entityid": "F2"}"#, "twice"),
        ("entityid=F1", "flat JSON object"),
    ] {
        let answer = post(body.into());
        assert!(answer.code == 400 && answer.body.contains(cause), "{body}: {answer:?}");
    }
}

#[test]
fn a_feed_type_has_aliases() {
    let gateway = Home::new().with("feeds/genericEntity.toml", "feed_type = ['ENTITYEXTRACT', 'FUNDS']").start();
    gateway.load(&[entity("F"), security("S", ""), position("F", "S", 7)].concat());
    assert_eq!(texts(&gateway.extract("WRHSPOSITIONEXTRACT", &[]), "quantity"), "7");
    assert_eq!(texts(&gateway.extract("funds", &[]), "entityId"), "F");
}

fn inflow(gateway: &Gateway, headers: &[(&str, &str)], parts: &[(&str, &str)]) -> Answer {
    let part = |(name, content): &(&str, &str)| {
        format!("--b\r\nContent-Disposition: form-data; name=\"{name}\"; filename=\"in/f.dat\"\r\n\r\n{content}\r\n")
    };
    let request = gateway.request(ADMIN, Method::POST, "/eagle/v2/inflow");
    let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let body = parts.iter().map(part).collect::<String>() + "--b--\r\n";
    Answer::of(request.header("Content-Type", "multipart/form-data; boundary=b").body(body))
}

#[test]
fn inflow_loads_eagleml_csv_and_json() {
    let gateway = Gateway::start();
    let entities = ("instructions", r#"{"ResourceName": "genericentity"}"#);
    let ids = [("x-eagle-correlation-id", "IN1"), ("x-eagle-business-task-id", "B1")];
    let answer = inflow(&gateway, &ids, &[entities, ("file", &data(&entity("XML")))]).expect("SUCCESS");
    assert_eq!(["correlationId", "businessTaskId", "fileName"].map(|name| answer.text(name)), ["IN1", "B1", "f.dat"]);
    let json = gateway.get("/eagle/v2/entities").body.replace("XML", "JSON");
    inflow(&gateway, &[], &[("file", &json), entities]).expect("SUCCESS");
    let nested = ("instructions", r#"{"parameters": {"resourceName": "genericentity"}}"#);
    let table = ("file", "Funds\n\nEntityId;entityName\nCSV;A fund\n");
    let ticket = inflow(&gateway, &[("x-eagle-return-ticket", "Y")], &[nested, table]).accepted();
    gateway.await_task(&ticket.text("correlationId")).expect("SUCCESS");
    assert_eq!(gateway.home.keys("genericEntity"), "CSV JSON XML");

    inflow(&gateway, &ids, &[entities, table]).expect("FAILED").says(1, "already accepted");
    inflow(&gateway, &[], &[entities, ("file", "Fund,Name\nF,G\n")]).expect("FAILED").says(201, "no mapping");
    let misspelt = ("instructions", r#"{"ResourceName": "genericentty"}"#);
    inflow(&gateway, &[], &[misspelt, table]).expect("FAILED").says(105, "Did you mean genericEntity?");
    for (parts, cause) in [
        (&[entities][..], "one part `file`"),
        (&[entities, table, table], "one too many"),
        (&[("instructions", "{}"), table], "ResourceName"),
        (&[("instructions", "x"), table], "not valid JSON"),
    ] {
        let answer = inflow(&gateway, &[], parts);
        assert!(answer.code == 400 && answer.body.contains(cause), "{answer:?}");
    }
}
