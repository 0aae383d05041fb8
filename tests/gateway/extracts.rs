use proptest::prelude::*;
use reqwest::Method;

use crate::support::trees::{content, meaning, seeded};
use crate::support::*;

fn with_funds() -> Gateway {
    let gateway = Gateway::with_settings("time_zone = 'Pacific/Kiritimati'");
    let later = batch_row("F", "A", 3)
        .replace("2026-03-02", "20260303")
        .replace("20260302", "20260303")
        .replace("CUST<", "OTHER<");
    let user = transaction("", "user", "<userId>U</userId>");
    gateway.load(
        &[
            entity("F"),
            entity("G"),
            entity("H"),
            security("A", ""),
            batch_row("F", "A", 1),
            batch_row("F", "A", 2),
            later,
        ]
        .concat(),
    );
    gateway.load(
        &[batch_row("G", "A", 4), batch_row("H", "A", 5), user, transaction("", "issuer", "<entityId>G</entityId>")]
            .concat(),
    );
    gateway
}

#[test]
fn an_extract_writes_a_named_file_that_can_be_fetched() {
    let gateway = with_funds();
    let (home, today) =
        (&gateway.home, chrono::Utc::now().with_timezone(&chrono_tz::Pacific::Kiritimati).format("%Y%m%d"));
    for stream in ["eagle_ml-2-0_default_out_q", "eagle_ml-2-0_default_out_extract_service"] {
        let answer = gateway.run(extract(stream, "entityextract", &[("StreamName", stream)])).expect("SUCCESS");
        let name = format!("{stream}_ENTITYEXTRACT_3_{today}.xml");
        assert_eq!((answer.text("extractFileName"), answer.text("totalRecords")), (name.clone(), "3".into()));
        let file = home.await_file(&format!("cmw/extracts/{name}"));
        std::fs::remove_file(home.center(&format!("cmw/extracts/{name}"))).unwrap();
        assert_eq!((texts(&file, "entityId").as_str(), file.as_bytes()), ("F G H", gateway.result(&answer).as_slice()));
    }

    let more = [
        ("ExtractNamePattern", "funds é"),
        ("CustomExtractLocation", "out\\x"),
        ("Compress", "zip"),
        ("OutputFormat", "json"),
    ];
    let answer = gateway.run(extract("Z", "ENTITYEXTRACT", &more));
    assert_eq!(home.names("out/x"), [format!("Z_funds é_3_{today}.zip")]);
    assert_eq!(unzip(&gateway.result(&answer))[0].0, "ENTITYEXTRACT.json");

    gateway.load_archive(RECORDS.as_bytes()).expect("SUCCESS");
    let example = gateway.run(include_str!("../../examples/extract.request.xml"));
    assert_has(&String::from_utf8(gateway.result(&example)).unwrap(), ",F001,000123AB4,CUSIP,250000.00\r\n");
    std::fs::remove_file(home.center("cmw/extracts").join(example.text("extractFileName"))).unwrap();

    let nothing = gateway.run(extract("EMPTY", "PRICEEXTRACT", &[])).expect("NO_DATA");
    assert_eq!([nothing.text("extractFileName"), nothing.text("severityCode")], ["NO_DATA", "0"]);
    assert!(home.names("cmw/extracts").is_empty());
    gateway.run(small_load("LOAD", &[])).expect("SUCCESS");
    assert_eq!(["EMPTY", "LOAD"].map(|id| gateway.get(&format!("/eagle/v2/tasks/{id}/result")).code), [404, 404]);
    assert_eq!(texts(&gateway.extract("issuer", &[]), "entityId"), "G");
}

#[test]
fn filters_select_what_they_say() {
    let gateway = with_funds();
    let quantities = |filters: &[(&str, &str)]| texts(&gateway.extract("POSITIONEXTRACT", filters), "quantity");
    assert_eq!(quantities(&[("EntitySelectionType", "entityid"), ("ENTITYSELECTIONVALUE", " H , F,")]), "1 2 3 5");
    assert_eq!(quantities(&[("entityid", "H,F")]), "1 2 3 5");
    assert_eq!(quantities(&[("effectivedate", "2026-03-03")]), "3");
    assert_eq!(
        quantities(&[("sourcename", "CUST"), ("effectivedate", "20260302"), ("entityselectionvalue", "F,G")]),
        "1 2 4"
    );
    assert_eq!(quantities(&[("sourcename", "'; --")]), "");

    // 23:59:59.5 on 2 March in the gateway's zone.
    gateway.home.sql("UPDATE records SET changed_at = '2026-03-02 09:59:59.5Z' WHERE entity_id = 'G'");
    for (from, to) in [
        ("20260302", "2026-03-02"),
        ("2026-03-02 23-59-59", "2026-03-02 23-59-59"),
        ("2026-03-02T09:59Z", "2026-03-02T10:59+01:00"),
    ] {
        assert_eq!(quantities(&[("fromdate", from), ("todate", to)]), "4", "{from}");
    }
    assert_eq!(quantities(&[("todate", "2026-03-02T23:59:58")]), "");
    assert_eq!(quantities(&[("fromdate", "20260303")]), "1 2 3 5");

    let cut = gateway.run(extract("CUT", "POSITIONEXTRACT", &[("maxrows", "1")])).says(300, "cut at 2 records");
    assert_eq!(texts(&String::from_utf8(gateway.result(&cut)).unwrap(), "quantity"), "1 2", "a batch stays whole");
    gateway.run(extract("CUT2", "ENTITYEXTRACT", &[("maxrows", "2")])).says(300, "cut at 2 records");
    assert!(gateway.run(extract("ALL", "ENTITYEXTRACT", &[("maxrows", "3")])).all("reason").is_empty());

    let shared =
        (position("F", "A", 6) + &position("G", "A", 7)).replace("<header>", "<header><batchKey>BOTH</batchKey>");
    gateway.load(&shared);
    let answer = gateway
        .run(extract("PART", "POSITIONEXTRACT", &[("entityselectionvalue", "G")]))
        .says(302, "left 1 records out");
    assert_eq!(texts(&String::from_utf8(gateway.result(&answer)).unwrap(), "quantity"), "4 7");
}

#[test]
fn a_generic_extract_is_one_zip_of_every_feed_but_users() {
    let gateway = with_funds();
    let names = |archive: &[u8]| unzip(archive).into_iter().map(|(name, _)| name).collect::<Vec<_>>();
    assert_eq!(
        names(&gateway.extract_all(&[])),
        ["ENTITYEXTRACT.xml", "SMFEXTRACT.xml", "POSITIONEXTRACT.xml", "issuer.xml"]
    );
    assert_eq!(
        names(&gateway.extract_all(&[("FeedType", "SMFEXTRACT, USEREXTRACT")])),
        ["USEREXTRACT.xml", "SMFEXTRACT.xml"]
    );

    let answer =
        gateway.run(rtr("ONE", &[("WorkflowName", "eagle_wrf_generic_extract"), ("entityselectionvalue", "H")]));
    let archive = gateway.result(&answer.says(301, "does not apply to SMFEXTRACT"));
    let other = Gateway::start();
    other.home.put(
        &format!("in/RAW/eagle_ml-2-0_default_cm_ndfa/incoming/{}", gateway.await_task("ONE").text("extractFileName")),
        archive,
    );
    other.home.await_sql("SELECT string_agg(key, ' ' ORDER BY key) FROM records", "A^CUSIP H H^20260302^CUST");
}

#[test]
fn a_bad_extract_is_refused_with_the_valid_choices() {
    let gateway = with_funds();
    let smf = |more: &[(&str, &str)]| extract("R", "SMFEXTRACT", more);
    let refusals = [
        (extract("R", "SMFEXTRCT", &[]), 105, "Did you mean SMFEXTRACT? The feed types are USEREXTRACT, ENTITYEXTRACT"),
        (extract("R", "nothing", &[]), 105, "ACCOUNTINGEXTRACT, issuer."),
        (rtr("R", &[("ActionType", "EXTRACT")]), 104, "FeedType is missing"),
        (rtr("R", &[("WorkflowName", "eagle_wrf_generic_extract"), ("FeedType", "")]), 105, "FeedType is empty"),
        (extract("R", "SMFEXTRACT,PRICEEXTRACT", &[]), 105, "eagle_wrf_generic_extract"),
        (smf(&[("OutputFormat", "PDF")]), 105, "EagleML, CSV, JSON"),
        (smf(&[("OutputFormat", "TagValue")]), 103, "TagValue"),
        (smf(&[("outputformat", "CSV")]), 105, "write OutputFormat"),
        (smf(&[("Compress", "RAR")]), 105, "N, ZIP"),
        (smf(&[("sourcenam", "X")]), 106, "Did you mean sourcename?"),
        (smf(&[("securitytype", "X")]), 106, "securitytype"),
        (smf(&[("sourcename", " , ")]), 105, "sourcename is empty"),
        (smf(&[("fromdate", "03/02/2026")]), 105, "ISO 8601, YYYYMMDD or YYYY-MM-DD HH-MI-SS"),
        (smf(&[("effectivedate", "2026-02-30")]), 105, "YYYY-MM-DD"),
        (smf(&[("fromdate", "20260303"), ("todate", "20260302")]), 105, "after todate"),
        (smf(&[("maxrows", "0")]), 105, "whole number"),
        (smf(&[("entityselectionvalue", "F")]), 105, "SMFEXTRACT cannot be filtered by entityId"),
        (
            extract("R", "POSITIONEXTRACT", &[("entityselectiontype", "EntityName"), ("entityselectionvalue", "F")]),
            105,
            "EntityID",
        ),
        (extract("R", "POSITIONEXTRACT", &[("entityselectiontype", "EntityID")]), 104, "entityselectionvalue"),
        (smf(&[("DeltaBased", "Y")]), 104, "DeltaBasedUID"),
        (smf(&[("DeltaBased", "Y"), ("DeltaBasedUID", "U"), ("maxrows", "5")]), 105, "cannot have maxrows"),
        (smf(&[("ExtractNamePattern", "../x")]), 105, "ExtractNamePattern"),
        (smf(&[("CustomExtractLocation", "../../config")]), 105, "parent folder"),
        (smf(&[("StreamName", "eagle_ml-2-0_default_cm_ndfa")]), 105, "only loads"),
    ];
    for (message, code, cause) in refusals {
        gateway.send(message).refused(code, cause);
    }
}

#[test]
fn only_submitters_get_records() {
    let gateway = with_funds();
    let [loader, reader, owner, stranger] = [("l", "load"), ("r", "read"), ("o", "submit"), ("s", "submit")]
        .map(|(name, role)| gateway.add_user(name, role));
    Answer::of(gateway.soap_as(loader, extract("X", "SMFEXTRACT", &[]))).fault(403, "may not extract");
    Answer::of(gateway.soap_as(owner, extract("X", "SMFEXTRACT", &[]))).accepted();
    gateway.await_task("X").expect("SUCCESS");
    let codes = |path: &str| {
        [loader, reader, owner, stranger].map(|user| Answer::of(gateway.request(user, Method::GET, path)).code)
    };
    assert_eq!(codes("/eagle/v2/tasks/X/result"), [403, 403, 200, 404]);
    assert_eq!(codes("/eagle/v2/securities"), [403, 403, 200, 200]);
}

#[test]
fn csv_and_json_keep_every_value_and_run_no_formula() {
    let gateway = Gateway::start();
    let fields = "<name>=SUM(A1)</name><note> @x, \"y\"\nz</note><code>007</code><delta unit='+bp'>-1.50</delta><sum>-1+1</sum>\
                  <groups><group>G</group></groups><action>mine</action>";
    gateway
        .load(&(security("A", fields) + &security("B", "<objectType>GenericSMF</objectType><tag>1</tag><tag>2</tag>")));
    let expected = "action,objectType,securityAlias,primaryAssetId,primaryAssetType,name,note,code,delta,delta@unit,sum,groups,record.action,record.objectType,tag\r\n\
        ADD,GenericSMF,1,A,CUSIP,'=SUM(A1),\"' @x, \"\"y\"\"\nz\",007,-1.50,'+bp,'-1+1,\"{\"\"group\"\":[\"\"G\"\"]}\",mine,,\r\n\
        ADD,GenericSMF,2,B,CUSIP,,,,,,,,,GenericSMF,\"[\"\"1\"\",\"\"2\"\"]\"\r\n";
    assert_eq!(gateway.extract("SMFEXTRACT", &[("OutputFormat", "CSV")]), expected);

    let json: serde_json::Value =
        serde_json::from_str(&gateway.extract("SMFEXTRACT", &[("OutputFormat", "JSON")])).unwrap();
    let expected = serde_json::json!({
        "header": {"securityAlias": "1"},
        "genericSMF": {
            "primaryAssetId": "A", "primaryAssetType": "CUSIP", "name": "=SUM(A1)", "note": " @x, \"y\"\nz", "code": "007",
            "delta": {"@unit": "+bp", "#text": "-1.50"}, "sum": "-1+1", "groups": {"group": ["G"]}, "action": "mine",
        },
    });
    assert_eq!(json["referenceTransactionMessage"]["referenceTransaction"][0], expected);
}

#[test]
fn csv_leaves_signed_amounts_as_they_are() {
    let gateway = Gateway::start();
    let amounts = ["-1,234.56", "-12,5", "-1.234,56", "-0.25%", "-1'234.50", "-1 234,50", "+1,000", "-$1,200", "-1e-3"];
    let formulas = ["-1,2+A1", "-$A$1", "-1-2", "-,"];
    let values = amounts.iter().chain(&formulas).enumerate();
    gateway.load(&security(
        "A",
        &values.map(|(index, value)| format!("<v{index}>{value}</v{index}>")).collect::<String>(),
    ));
    let text = gateway.extract("SMFEXTRACT", &[("OutputFormat", "CSV")]);
    let row = csv::Reader::from_reader(text.as_bytes()).into_records().next().unwrap().unwrap();
    let expected = [&amounts.map(String::from)[..], &formulas.map(|formula| format!("'{formula}"))].concat();
    assert_eq!(row.iter().skip(5).collect::<Vec<_>>(), expected);
}

/// What the objects of data files mean, in no order.
fn objects(files: &[(String, String)]) -> Vec<String> {
    let mut objects = Vec::new();
    for (_, text) in files {
        let document = roxmltree::Document::parse(text).unwrap();
        let children = document.root_element().children().flat_map(|transaction| transaction.children());
        let is_object = |name: &str| !["header", "securityKey"].contains(&name);
        objects.extend(children.filter(|node| node.is_element() && is_object(node.tag_name().name())).map(meaning));
    }
    objects.sort();
    objects
}

#[test]
fn any_records_survive_a_load_an_extract_and_both_again() {
    let gateways = [Gateway::start(), Gateway::start()];
    let id = "[a-c^#\\\\é]{1,3}";
    let records = prop::collection::vec((0..7, id, content(), 1..3_usize), 1..25);
    proptest!(seeded(25), |(records in records)| {
        let mut transactions = entity("F") + &security("S", "");
        for (index, (kind, id, content, copies)) in records.into_iter().enumerate() {
            let (unique, references) = (format!("{id}{index}"), format!("<entityId>F</entityId><cusip>S</cusip>{DAY}"));
            transactions += &match kind {
                0 => transaction("", "genericEntity", &format!("<entityId>{unique}</entityId>{content}")),
                1 => transaction("", "multilegSMF", &(primary_id(&unique) + &content)),
                2 => transaction("", "issuePrice", &format!("{references}<priceExchangeCode>{unique}</priceExchangeCode>{content}")),
                3 => transaction(&format!("<batchKey>{id}</batchKey>"), "warehouseOpenLot", &(references + &content)).repeat(copies),
                4 => trade(&unique, &vec![references + &content; copies].join("</warehouseTrade><warehouseTrade>")),
                5 => transaction("", "accountingCash", &(references + &content)).repeat(copies),
                _ => transaction("", "somethingNew", &format!("<id/>{content}")).repeat(copies),
            };
        }
        let input = vec![("in.xml".to_owned(), data(&transactions).replace("<EagleML", "<EagleML xmlns:x='urn:x'"))];
        let mut archive = input[0].1.clone().into_bytes();
        for gateway in &gateways {
            gateway.home.sql("TRUNCATE records");
            gateway.load_archive(&archive).expect("SUCCESS");
            archive = gateway.extract_all(&[]);
            prop_assert_eq!(objects(&unzip(&archive)), objects(&input));
        }
        let keys = "SELECT string_agg(feed || key || seq, ' ' ORDER BY feed, key, seq) FROM records";
        prop_assert_eq!(gateways[0].home.sql(keys), gateways[1].home.sql(keys));
        for (_, json) in unzip(&gateways[0].extract_all(&[("OutputFormat", "JSON")])) {
            prop_assert!(serde_json::from_str::<serde_json::Value>(&json).is_ok());
        }
    });
}
