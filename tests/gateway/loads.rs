use crate::support::*;

const CHANGES: &str = "SELECT string_agg(key || seq || changed_at, ' ' ORDER BY key, feed, seq) FROM records";

fn quantities(gateway: &Gateway) -> String {
    let query = "SELECT string_agg(substring(body FROM '<quantity>(.*)</quantity>'), ' ' ORDER BY key, seq)
                 FROM records WHERE feed = 'warehousePosition' AND NOT deleted";
    gateway.home.sql(query)
}

fn xref(id: &str, kind: &str) -> String {
    format!("<xrefIdentifiers><xId><xId>{id}</xId><xIdType>{kind}</xIdType></xId></xrefIdentifiers>")
}

fn price(security: &str) -> String {
    transaction("", "issuePrice", &format!("{DAY}{security}<price>100.10</price>"))
}

#[test]
fn updates_merge_reinserts_replace_and_deletes_remove() {
    let gateway = Gateway::start();
    let stored = || gateway.home.records("genericSMF").replace(&primary_id("A"), "");
    let alias = || gateway.home.sql("SELECT security_alias FROM records WHERE key = 'A^CUSIP'");
    let fields =
        format!("<code a='1'>007</code>{}<terms b='2'><rate>1.0</rate><basis>30</basis></terms>", xref("1", "H"));
    gateway.load(&security("A", &fields));
    let first_alias = alias();

    gateway.load(&with_action(
        &security("A", &format!("<new/><terms><rate>1.50</rate></terms>{}", xref("2", "K"))),
        "UPDATE",
    ));
    let both = xref("1", "H").replace("</xrefIdentifiers>", "") + &xref("2", "K").replace("<xrefIdentifiers>", "");
    let terms = "<terms b=\"2\"><rate>1.50</rate><basis>30</basis></terms>";
    assert_eq!(stored(), format!("<genericSMF><code a=\"1\">007</code>{both}{terms}<new></new></genericSMF>"));

    gateway.load(
        &security("A", "<only/>").replace("</header>", "</header><processingOptions>REINSERT</processingOptions>"),
    );
    assert_eq!(stored(), "<genericSMF><only></only></genericSMF>");
    for _ in 0..2 {
        gateway.load(&with_action(&security("A", ""), "DELETE"));
        assert_eq!(stored(), "");
    }
    gateway.load(&security("A", "<again/>"));
    assert_eq!((stored().as_str(), alias()), ("<genericSMF><again></again></genericSMF>", first_alias));
}

#[test]
fn loading_the_same_data_again_changes_nothing() {
    let gateway = Gateway::start();
    let keyless = transaction("", "warehouseTrade", "<amount>5</amount>").repeat(2)
        + &transaction("", "issuer", "<name>X</name>");
    let archive = zip(&[("a.xml", RECORDS), ("b.xml", &data(&keyless))]);
    gateway.load_archive(&archive).expect("SUCCESS").says(206, "issuer has no feed definition");
    assert_eq!(gateway.home.records("warehouseTrade").lines().count(), 2);
    let before = gateway.home.sql(CHANGES);
    gateway.load_archive(&archive).expect("SUCCESS").says(207, "3 records without an id were already stored");
    assert_eq!(gateway.home.sql(CHANGES), before);

    gateway.load(&transaction("", "warehouseTrade", "<amount>6</amount>"));
    assert_eq!(gateway.home.records("warehouseTrade").lines().count(), 3, "trades add up");
    let update = with_action(&transaction("", "warehouseTrade", "<amount>5</amount>"), "UPDATE");
    gateway.run(data(&update)).expect("FAILED").says(203, "give it a transactionId");
}

#[test]
fn a_large_load_of_new_records_still_merges_into_the_few_that_are_stored() {
    let gateway = Gateway::start();
    gateway.load(&(security("S9000", "<kept/>") + &security("GONE", "")));
    let load = securities(20_000) + &with_action(&security("GONE", ""), "DELETE") + &security("S1", "<again/>");
    gateway.load_archive(&gzip(&data(&load))).expect("SUCCESS");
    let counts =
        "SELECT count(*), count(DISTINCT security_alias), count(*) FILTER (WHERE body ~ 'kept.*Issue|Issue.*again')
                  FROM records WHERE NOT deleted";
    assert_eq!(gateway.home.sql(counts), "20000|20000|2");
}

#[test]
fn objects_of_one_transaction_are_all_kept() {
    let gateway = Gateway::start();
    let legs = "<amount>1</amount></accountingCash><accountingCash><amount>2</amount>";
    gateway.load(&transaction("<identifier><transactionId>T</transactionId></identifier>", "accountingCash", legs));
    assert_eq!(gateway.home.keys("accountingCash"), "T T");
    let header =
        "<identifier><transactionId>T</transactionId></identifier><processingOptions>REINSERT</processingOptions>";
    gateway.load(&transaction(header, "accountingCash", "<amount>3</amount>"));
    assert_eq!(gateway.home.records("accountingCash"), "<accountingCash><amount>3</amount></accountingCash>");
    gateway.load(&transaction(header, "accountingCash", legs));
    gateway.load(&with_action(&transaction(header, "accountingCash", ""), "DELETE"));
    assert_eq!(gateway.home.keys("accountingCash"), "");
}

#[test]
fn records_load_in_feed_order_whatever_their_place() {
    let gateway = Gateway::start();
    let (positions, rest) =
        (data(&position("F", "A", 1)), data(&(price(&primary_id("A")) + &security("A", "") + &entity("F"))));
    let answer = gateway.load_archive(&zip(&[("1.xml", &positions), ("2.xml", &rest)])).expect("SUCCESS");
    assert_eq!(answer.all("totalRecords"), ["1", "3"]);
    assert_eq!(gateway.home.keys("issuePrice"), "A^CUSIP^20260302^CUST^");
    assert_eq!(gateway.home.keys("warehousePosition"), "F^20260302^CUST");
}

#[test]
fn loads_that_share_a_commit_apply_in_their_order() {
    let gateway = Gateway::start();
    let lane = gateway.home.block_lane();
    let loads = [
        batch_row("F", "A", 0),
        entity("F") + &security("A", "<v>1</v>"),
        batch_row("F", "A", 1) + &batch_row("F", "A", 2),
        batch_row("F", "A", 3),
        security("A", "<v>2</v>") + &security("B", "") + &security("C", ""),
        batch_row("F", "B", 4) + &batch_row("F", "B", 5),
        with_action(&security("C", ""), "DELETE"),
        batch_row("F", "C", 6),
    ];
    let ids = loads.map(|load| gateway.send(data(&load)).accepted().text("correlationId"));
    drop(lane);
    let statuses = ids.map(|id| gateway.await_task(&id).text("status"));
    assert_eq!(statuses, ["FAILED", "SUCCESS", "SUCCESS", "SUCCESS", "SUCCESS", "SUCCESS", "SUCCESS", "FAILED"]);
    assert_eq!(quantities(&gateway), "4 5");
    assert_has(&gateway.home.records("genericSMF"), "<v>2</v>");
}

#[test]
fn a_security_is_found_by_any_of_its_ids() {
    let gateway = Gateway::start();
    let ids = format!("<isin>US1</isin><sedol>B1</sedol>{}", xref("H1", "House"));
    gateway.load(
        &(security("A", &ids)
            + &security("B", "<isin>US2</isin><sedol>B2</sedol>")
            + &security("C", "<isin>US2</isin>")),
    );
    let by_primary_alone = "<primaryAssetId>A</primaryAssetId>";
    for id in [
        &primary_id("A"),
        "<cusip>A</cusip>",
        "<isin> US1 </isin>",
        "<sedol>B1</sedol>",
        &xref("H1", "HOUSE"),
        by_primary_alone,
    ] {
        gateway.load(&price(id));
        assert_eq!(gateway.home.keys("issuePrice"), "A^CUSIP^20260302^CUST^", "{id}");
    }
    gateway.run(data(&price("<isin>US2</isin>"))).expect("FAILED").says(-21, "fits several securities");
    gateway.load(&price("<isin>US2</isin><sedol>B2</sedol>"));

    // The security goes first, and its price must still be found.
    gateway
        .load(&with_action(&(price("<isin>US1</isin>") + &security("A", "") + &price("<isin>US0</isin>")), "DELETE"));
    assert_eq!(gateway.home.keys("issuePrice"), "B^CUSIP^20260302^CUST^");
    gateway.run(data(&price("<isin>US1</isin>"))).expect("FAILED").says(-21, "No security has the id US1^ISIN");
}

#[test]
fn an_id_that_moves_between_loads_of_one_commit_is_found_anew() {
    let gateway = Gateway::start();
    gateway.load(&(security("A", "<isin>US1</isin>") + &security("B", "")));
    let lane = gateway.home.block_lane();
    let by_isin = price("<isin>US1</isin>");
    let loads = [&by_isin, &(security("A", "<isin>US9</isin>") + &security("B", "<isin>US1</isin>")), &by_isin];
    let ids = loads.map(|load| gateway.send(data(load)).accepted().text("correlationId"));
    drop(lane);
    ids.iter().for_each(|id| _ = gateway.await_task(id).expect("SUCCESS"));
    assert_eq!(gateway.home.keys("issuePrice"), "A^CUSIP^20260302^CUST^ B^CUSIP^20260302^CUST^");
}

#[test]
fn a_bad_record_fails_alone_and_is_named() {
    let gateway = Gateway::start();
    let records = [
        security("A", ""),
        transaction("", "genericSMF", "<primaryAssetId>NOTYPE</primaryAssetId>"),
        price(&primary_id("UNKNOWN")),
        price(&primary_id("A")).replace("2026-03-02", "03/02/2026"),
        position("NOFUND", "A", 1),
        with_action(&entity("E"), "CANCEL"),
        entity(&"long".repeat(900)),
        price(&primary_id("A")),
    ];
    let answer = gateway.run(data(&records.concat())).expect("FAILED");
    assert_eq!(
        [answer.text("severityCode"), answer.text("failedRecords"), answer.text("totalRecords")],
        ["1", "6", "8"]
    );
    assert_eq!(answer.all("eagleDetailId"), ["2", "3", "4", "5", "6", "7"]);
    assert_eq!(answer.all("identifierValue")[..3], ["NOTYPE", "UNKNOWN", "A"]);
    assert_eq!(answer.all("reasonCode")[1..], ["203", "-21", "203", "204", "203", "203"]);
    assert_eq!(gateway.home.sql("SELECT count(*) FROM records"), "2");
}

#[test]
fn a_batch_is_replaced_whole_or_not_at_all() {
    let gateway = Gateway::start();
    gateway.load(&[entity("F"), entity("G"), security("A", ""), security("B", "")].concat());
    let file = |positions: &[(&str, &str, u32)]| {
        data(&positions.iter().map(|(fund, id, size)| batch_row(fund, id, *size)).collect::<String>())
    };
    let (first, second) = (file(&[("F", "A", 1), ("G", "A", 9), ("F", "A", 2)]), file(&[("F", "B", 3)]));
    gateway.load_archive(&zip(&[("1.xml", &first), ("2.xml", &second)])).expect("SUCCESS");
    assert_eq!(quantities(&gateway), "1 2 3 9");

    let answer = gateway.run(file(&[("F", "A", 4), ("G", "A", 8), ("F", "UNKNOWN", 5)])).expect("FAILED");
    assert_eq!(answer.says(205, "F^20260302^CUST stays as it was").all("reasonCode")[1..], ["-21", "205"]);
    assert_eq!(quantities(&gateway), "1 2 3 8");

    let cut = file(&[("F", "B", 7), ("F", "B", 7)]);
    let damaged = zip(&[("1.xml", &file(&[("F", "A", 6)])), ("2.xml", &cut[..cut.len() - 40])]);
    gateway.load_archive(&damaged).expect("FAILED").says(205, "2.xml is damaged");
    assert_eq!(quantities(&gateway), "1 2 3 8");

    gateway.load(&with_action(&batch_row("F", "A", 0), "DELETE"));
    assert_eq!(quantities(&gateway), "3 8");
    gateway.load(
        &position("G", "B", 5)
            .replace("</warehousePosition>", "</warehousePosition><batchKey>F^20260302^CUST</batchKey>"),
    );
    assert_eq!(quantities(&gateway), "5 8");
    gateway.load(&with_action(&transaction("<batchKey>G^20260302^CUST</batchKey>", "warehousePosition", ""), "DELETE"));
    assert_eq!(quantities(&gateway), "5");
}

#[test]
fn a_retry_applies_only_what_failed() {
    let gateway = Gateway::start();
    let records =
        [entity("F"), security("A", "<v>old</v>"), batch_row("F", "A", 1), batch_row("F", "LATE", 2)].concat();
    let notify = [("ReplyDeliveryMethod", "FILE"), ("SendNotification", "ONFAILURE")];
    gateway.run(inline_load("R", "r.xml", data(&records).as_bytes(), &notify)).expect("FAILED");
    gateway.home.reply("R_TSR").expect("FAILED");
    gateway.home.await_sql("SELECT count(*) FROM tasks WHERE finished_at IS NULL", "0");
    gateway.load(&(security("A", "<v>new</v>") + &security("LATE", "")));

    let answer = gateway.retry("R").expect("SUCCESS");
    assert_eq!([answer.text("failedRecords"), answer.text("totalRecords")], ["0", "4"]);
    assert_eq!(quantities(&gateway), "1 2");
    assert_has(&gateway.home.records("genericSMF"), "<v>new</v>");
    eventually("the new TSR file", || (gateway.home.reply("R_TSR").text("status") == "SUCCESS").then_some(()));
    assert_eq!(Answer::of(gateway.request(ADMIN, reqwest::Method::POST, "/eagle/v2/tasks/R/retry")).code, 409);
}

#[test]
fn a_tsr_lists_a_thousand_failures_and_the_rest_can_be_fetched() {
    let gateway = Gateway::start();
    let prices: String = (0..4_500).map(|index| price(&primary_id(&format!("U{index}")))).collect();
    let answer = gateway.run(inline_load("MANY", "p.xml", data(&prices).as_bytes(), &[])).expect("FAILED");
    assert_eq!((answer.text("failedRecords"), answer.all("record").len()), ("4500".into(), 1_000));
    answer.says(209, "/eagle/v2/tasks/MANY/failures");
    let lines = gateway.get("/eagle/v2/tasks/MANY/failures").body;
    assert_eq!(lines.lines().count(), 4_500);
    assert_has(
        lines.lines().last().unwrap(),
        r#""fileName":"p.xml","eagleDetailId":4500,"identifierName":"primaryAssetId""#,
    );
}

#[test]
fn feeds_can_be_added_and_changed_in_the_home() {
    let home = Home::new()
        .with("feeds/issuer.toml", "key = ['issuerId']")
        .with("feeds/issuePrice.toml", "keep_unresolved = true");
    let gateway = home.start();
    let issuer = |fields: &str| transaction("", "issuer", &format!("<issuerId>I</issuerId>{fields}"));
    assert!(gateway.load(&[issuer("<a/>"), issuer("<b/>"), price("<isin>X</isin>")].concat()).all("reason").is_empty());
    assert_eq!(home.records("issuer"), "<issuer><issuerId>I</issuerId><a></a><b></b></issuer>");
    assert_eq!(home.keys("issuePrice"), "X^ISIN^20260302^CUST^");
}

#[test]
fn nothing_is_passed_over_in_silence() {
    let gateway = Gateway::start();
    let wrapped = data(&format!("<records>{}</records>", entity("E")));
    gateway.load_archive(wrapped.as_bytes()).expect("NO_DATA").says(208, "<records>");
    gateway.load(&format!("{}<records>{}</records>", entity("D"), entity("E"))).says(208, "<records>");
    assert_eq!(gateway.load_archive(&zip(&[])).expect("NO_DATA").text("severityCode"), "0");
    gateway
        .run(data("").replace("eaglemlVersion", "eaglemlType='EntityTransactionMessage' eaglemlVersion"))
        .expect("NO_DATA");
}
