use super::*;

const PRICES: &str = "files = 'prices*'\nobject = 'issuePrice'\n[constants]\nsourceName = 'V'\n\
                      [columns]\nId = 'cusip'\nDay = 'effectiveDate'\nPrice = 'price'\n";

fn correct(gateway: &Gateway, mapping: &str) {
    gateway.home.clone().with("mappings/prices.toml", mapping).must(&["reload"]);
}

#[test]
fn a_retry_follows_the_corrected_mapping_unless_that_changes_what_is_stored() {
    let side = |codes: &str| format!("{PRICES}Side = {{ field = 'side', optional = true, codes = {{ {codes} }} }}");
    let month_first = |mapping: String| format!("date_format = '%m/%d/%Y'\n{mapping}");
    let gateway = custodian_gateway(Home::new().with("mappings/prices.toml", side("B = 'BID'")));
    load(&gateway, "AMBIGUOUS", "prices1.csv", "Id,Day,Price\nS1,03/04/2026,1\n").says(201, "set date_format");
    let file = "Prices\n\nId,Day,Price,Side\nS2,2026-03-02,1,B\n\nS3,2026-03-02,1,A\nS4,2026-03-02,1,X\n";
    let status =
        load(&gateway, "CODES", "prices2.csv", file).expect("FAILED").says(203, r#"Side "A" is not among the codes"#);
    assert_eq!(
        (status.all("eagleDetailId"), status.all("identifierValue")),
        (vec!["6".into(), "7".into()], vec!["S3".into(), "S4".into()])
    );

    correct(&gateway, &month_first(side("B = 'BID', A = 'ASK'")));
    gateway.retry("AMBIGUOUS").expect("SUCCESS");
    assert_eq!(gateway.retry("CODES").expect("FAILED").all("eagleDetailId"), ["7"]);
    load(&gateway, "SWAPPED", "prices3.csv", "Id,Day,Price\nS5,01/02/2026,1\nS6,25/02/2026,1\n").expect("FAILED");
    let stored = gateway.home.keys("issuePrice");
    assert_eq!(stored, "S1^CUSIP^20260304^V^ S2^CUSIP^20260302^V^ S3^CUSIP^20260302^V^ S5^CUSIP^20260102^V^");

    correct(&gateway, &format!("date_format = '%d/%m/%Y'\n{}", side("B = 'BID', A = 'OFFER', X = 'MID'")));
    for id in ["SWAPPED", "CODES"] {
        gateway.retry(id).expect("FAILED").says(200, &format!("run `eaglegate undo {id}` and send the file anew"));
    }
    assert_eq!(gateway.home.keys("issuePrice"), stored);

    correct(&gateway, &side("B = 'BID', A = 'ASK', X = 'MID'"));
    gateway.retry("CODES").expect("SUCCESS");
    assert_has(&gateway.home.records("issuePrice"), "<side>MID</side>");
}

#[test]
fn a_waiting_table_keeps_its_turn_when_its_mapping_changes_its_type() {
    let as_users = "files = 'prices*'\nobject = 'user'\n[columns]\nId = 'userId'";
    let home = Home::new().with("mappings/prices.toml", as_users).with("streams/vendor.toml", "handler = 'load'");
    let gateway = custodian_gateway(home);
    gateway.home.must(&["pause", "vendor"]);
    let file = |price: u32| format!("Id,Day,Price\nS1,2026-03-02,{price}\n");
    gateway.send(inline_load("EARLIER", "prices.csv", file(1).as_bytes(), &[("StreamName", "vendor")])).accepted();
    gateway.load(&entity("F3"));
    correct(&gateway, PRICES);
    gateway.send(inline_load("LATER", "prices.csv", file(2).as_bytes(), &[])).accepted();
    gateway.home.await_sql("SELECT count(*) FROM tasks WHERE finished_at IS NULL AND footprint IS NOT NULL", "2");
    gateway.home.must(&["resume", "vendor"]);
    ["EARLIER", "LATER"].into_iter().for_each(|id| _ = gateway.await_task(id).expect("SUCCESS"));
    assert_has(&gateway.home.records("issuePrice"), "<price>2</price>");
}
