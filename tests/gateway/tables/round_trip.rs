use std::collections::BTreeSet;

use super::*;

/// Values that a CSV extract must guard, quote or write as JSON.
const AWKWARD: &str = "<formula>=SUM(A1)</formula><quoted>'=SUM(A1)</quoted><spaced> @x, \"y\"&#13;\nz </spaced>\
    <code>007</code><delta unit='+bp'>-1.50</delta><json>[\"a\"]</json><error>#N/A</error><action>mine</action>\
    <groups><group>=G</group></groups><tag>1</tag><tag>2</tag><deep><er k='é'><est>S&amp;P</est></er></deep><last>x&#13;</last>";

/// One transaction for each built-in feed, and one of a type that has no feed.
fn every_feed() -> String {
    let mut objects: Vec<String> = std::fs::read_dir("feeds")
        .unwrap()
        .map(|file| file.unwrap().path().file_stem().unwrap().to_str().unwrap().to_owned())
        .collect();
    objects.extend(["multilegSMF".into(), "deskNote".into()]);
    let transactions = objects.iter().map(|object| {
        let own_type = format!("<objectType>{}{}</objectType>", object[..1].to_uppercase(), &object[1..]);
        let id = primary_id(if object == "multilegSMF" { "LEGS" } else { "S1" });
        let fields =
            format!("{own_type}<userId>ann</userId><entityId>F1</entityId>{id}{DAY}<price>1.200</price>{AWKWARD}");
        match object.as_str() {
            "warehousePosition" | "warehouseOpenLot" => {
                transaction("<batchKey>OWN</batchKey>", object, &fields).repeat(2)
            }
            "accountingCash" => transaction("", object, &format!("{fields}<transactionId>C1</transactionId>")),
            "warehouseTrade" => trade("T1", &format!("{fields}</warehouseTrade><warehouseTrade>{fields}<leg>2</leg>")),
            _ => transaction("", object, &fields),
        }
    });
    transactions.collect()
}

/// Each record with its fields sorted, since the columns of a CSV have one order for all its rows.
fn stored(home: &Home) -> BTreeSet<String> {
    let rows = home.sql("SELECT json_agg(ARRAY[feed, key, seq::text, body]) FROM records WHERE NOT deleted");
    let rows = serde_json::from_str::<Vec<[String; 4]>>(&rows).unwrap().into_iter().map(|[feed, key, seq, body]| {
        let fields = eaglegate::formats::xml::Element::new(&body).children().map(|field| field.as_str());
        format!("{feed} {key} {seq} {:?}", fields.collect::<BTreeSet<_>>())
    });
    rows.collect()
}

#[test]
fn the_csv_and_json_extracts_of_every_feed_load_as_equal_records() {
    let source = Gateway::start();
    source.load(&every_feed());
    let records = stored(&source.home);
    assert!(records.len() > 25);
    for format in ["CSV", "JSON"] {
        let (options, replica) = ([("OutputFormat", format)], Gateway::start());
        let extract = source.extract_all(&options);
        load(&replica, "USERS", "users", source.extract("USEREXTRACT", &options)).expect("SUCCESS");
        replica.load_archive(&extract).expect("SUCCESS");
        let loaded = stored(&replica.home);
        assert_eq!(loaded.symmetric_difference(&records).collect::<Vec<_>>(), [""; 0], "{format}");
        source.load_archive(&extract).expect("SUCCESS");
        assert_eq!(stored(&source.home), records, "{format}");
    }
}

#[test]
fn a_csv_with_element_names_adds_and_deletes_records() {
    let gateway = Gateway::start();
    let file = "OBJECTTYPE; EntityID; primaryAssetId; primaryAssetType; couponRate; maturityDate; action\n\
                genericEntity; F1;;;;;\nGenericSMF;;S1;CUSIP;4,25;15.06.2031;\nGenericSMF;;S2;CUSIP;1.200;;\n\
                GenericSMF;;S3;CUSIP;;;\nGenericSMF;;S3;CUSIP;;;DELETE\nGenericSMF;;1,23E+08;CUSIP;;;\n";
    assert_eq!(
        load(&gateway, "NAMED", "any.csv", file).says(203, "a spreadsheet has rounded").all("eagleDetailId"),
        ["7"]
    );
    assert_eq!(
        (gateway.home.keys("genericEntity"), gateway.home.keys("genericSMF")),
        ("F1".into(), "S1^CUSIP S2^CUSIP".into())
    );
    assert_has(
        &gateway.home.records("genericSMF"),
        "<couponRate>4.25</couponRate><maturityDate>2031-06-15</maturityDate>",
    );
    assert_has(&gateway.home.records("genericSMF"), "<couponRate>1200</couponRate>");

    let json = r#"{"entityTransactionMessage":{"entityTransaction":[{"genericEntity":{"entityId":"F2"}},"#;
    load(&gateway, "CUT", "cut.json", json).expect("FAILED").says(201, "the JSON cannot be read");
    assert_eq!(gateway.home.keys("genericEntity"), "F1");
}
