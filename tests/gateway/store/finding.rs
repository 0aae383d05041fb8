use super::*;

const ID_FIELDS: [&str; 13] = [
    "cusip",
    "isin",
    "sedol",
    "reuters",
    "bloombergId",
    "sicovmId",
    "valorenId",
    "cedel",
    "internalId",
    "cinsId",
    "ticker",
    "uniqueProductId",
    "uniqueSwapId",
];

fn internal(id: &str, more: &str) -> String {
    security(id, more).replace("CUSIP", "HOUSE")
}

#[test]
fn every_kind_of_id_finds_its_security() {
    let gateway = Gateway::start();
    let own =
        ID_FIELDS.map(|name| (internal(name, &fields(&format!("{name}=X1"))), name, fields(&format!("{name}=X1"))));
    let others = [
        (internal("listed", &xref("X1", "DESK")), "listed", xref("X1", "desk")),
        (internal("first", &xref("X2", "DESK")), "first", fields("xId1=X2 xIdType1=DESK")),
        (internal("tenth", &fields("xId10=X3 xIdType10=DESK")), "tenth", xref("X3", "DESK")),
    ];
    let cases = [&own[..], &others].concat();
    gateway.load(&cases.iter().map(|(security, ..)| security.as_str()).collect::<String>());
    gateway
        .load(&cases.iter().enumerate().map(|(index, (.., ids))| price(ids, &index.to_string())).collect::<String>());
    for (index, (_, id, _)) in cases.iter().enumerate() {
        assert_eq!(gateway.values(&format!("prices?primaryassetid={id}"), "price"), index.to_string(), "{id}");
    }

    for name in ["cusip", "isin", "sedol"] {
        gateway.load(&price(&fields(&format!("{name}=x1")), "99"));
        assert_eq!(gateway.values(&format!("prices?primaryassetid={name}"), "price"), "99");
    }
    gateway.fails(&price(&fields("ticker=x1"), "99"), -21, "No security has the id x1^TICKER");
}

#[test]
fn ids_that_disagree_overwrite_no_other_price() {
    let gateway = Gateway::start();
    let old = internal("OLD", &(fields("isin=US1 cusip=C1") + &xref("ABC", "TICKER")));
    gateway.load(&[old, internal("BOND", &fields("isin=XS2")), internal("LOAN", &fields("cusip=N/A"))].concat());
    let by_primary = |id: &str| fields(&format!("primaryAssetId={id} primaryAssetType=HOUSE"));
    let prices = || ["OLD", "BOND", "LOAN"].map(|id| gateway.values(&format!("prices?primaryassetid={id}"), "price"));
    gateway.load(&["OLD", "BOND", "LOAN"].map(|id| price(&by_primary(id), "50")).concat());

    let refusals = [
        (by_primary("NEW") + &xref("ABC", "TICKER"), "it gives NEW^HOUSE, but its other ids find OLD^HOUSE"),
        (fields("isin=CA9 ticker=ABC"), "it gives CA9^ISIN, but its other ids find OLD^HOUSE, which has US1^ISIN"),
        (fields("cusip=C1 isin=XS2"), "C1^CUSIP is the security OLD^HOUSE, but XS2^ISIN is the security BOND^HOUSE"),
    ];
    refusals.iter().for_each(|(ids, cause)| _ = gateway.fails(&price(ids, "3"), -21, cause));
    gateway.fails(&price(&fields("isin=XS2 battingOrder=isni"), "3"), 203, "battingOrder has \"isni\"");
    assert_eq!(prices(), ["50"; 3]);

    gateway.load(&price(&fields("cusip=N/A isin=XS2"), "1"));
    gateway.load(&price(&(by_primary("LOAN") + &fields("isin=XS2")), "2"));
    assert_eq!(prices(), ["50", "1", "2"]);
    gateway.load(&price(&fields("cusip=C1 isin=XS2 battingOrder=sedol,isin,cusip"), "3"));
    gateway.load(&price(&fields("cusip=C1 isin=XS2 battingOrder=cusip,isin"), "4"));
    assert_eq!(prices(), ["4", "3", "2"]);
}

#[test]
fn an_ambiguous_id_names_only_a_few_candidates() {
    let gateway = Gateway::start();
    gateway
        .load(&(1_000..2_000).map(|number| security(&format!("S{number}"), "<ticker>T</ticker>")).collect::<String>());
    let few = "fits several securities: S1000^CUSIP, S1001^CUSIP, S1002^CUSIP, S1003^CUSIP, S1004^CUSIP and more.";
    assert!(!gateway.fails(&price("<ticker>T</ticker>", "1"), -21, few).body.contains("S1005"));
}

#[test]
fn a_multi_leg_security_has_its_ids_in_its_contract_leg() {
    let gateway = Gateway::start();
    let swap = |contract: &str, legs: &str| {
        transaction("", "multilegSMF", &format!("<contractLeg>{}{contract}</contractLeg>{legs}", primary_id("SWAP")))
    };
    let legs = format!("<payLeg>{}</payLeg><receiveLeg>{}</receiveLeg>", primary_id("PAY"), primary_id("RECEIVE"));
    gateway.load(&swap("<uniqueSwapId>USI1</uniqueSwapId>", &legs));
    assert_eq!(gateway.changes(&gateway.load(&swap("<issueName>Swap</issueName>", ""))), "changed=1");
    gateway.load(&price("<uniqueSwapId>USI1</uniqueSwapId>", "7"));
    assert_eq!(gateway.values("prices?primaryassetid=SWAP", "price"), "7");
    assert_eq!(gateway.values("securities?primaryassetid=SWAP", "primaryAssetId"), "PAY RECEIVE SWAP");
    assert_eq!(gateway.values("securities", "issueName"), "Swap");
}
