//! Which records a spoke gets, and which it never does.

use reqwest::Method;

use super::*;

fn xrefs(kinds: &[&str]) -> String {
    let items: String =
        kinds.iter().map(|kind| format!("<xId><xId>{kind}1</xId><xIdType>{kind}</xIdType></xId>")).collect();
    format!("<xrefIdentifiers>{items}</xrefIdentifiers>")
}

#[test]
fn each_spoke_gets_its_own_data_and_no_other() {
    let (hub, first, second) = (environment("HUB").start(), environment("S1").start(), environment("S2").start());
    let (one, two) = (hub.add_user("s1", "spoke"), hub.add_user("s2", "spoke"));
    let own = |user: &str, fund: &str, spoke: &Gateway| {
        code(&[("w_i2i_spoke_user", user), ("w_i2i_spoke_entity_list", fund)]) + &service_of(spoke, ADMIN)
    };
    let blocks = [block("SID='S1'", &own("s1", "F", &first)), block("SID='S2' LINKID='2'", &own("s2", "G", &second))];
    hub.home.be_hub(&blocks.concat());
    first.home.be_spoke(&service_of(&hub, one));
    second.home.be_spoke(&service_of(&hub, two));
    hub.load(&book());
    first
        .pull(&[("entityselectionvalue", "F,G")])
        .expect("SUCCESS")
        .says(109, "has G, which w_i2i_spoke_entity_list leaves out");
    let pushed = hub.run(i2i("BY_LINK", &[("LinkId", "2")])).expect("SUCCESS");
    first.assert_follows(&hub, &[("entityselectionvalue", "F")]);
    second.assert_follows(&hub, &[("entityselectionvalue", "G")]);
    second.pull(&[DELTA]).expect("NO_DATA");

    let as_first = |message: String| Answer::of(hub.soap_as(one, message));
    for workflow in ["eagle_wrf_generic_extract", "eagle_wrf_i2i"] {
        let ask = |more: &[(&str, &str)]| as_first(rtr("X", &[&[("WorkflowName", workflow)], more].concat()));
        ask(&[("SpokeSID", "s2")]).fault(403, "may not use SpokeSID S2");
        ask(&[("LinkId", "2")]).fault(403, "may not use SpokeSID S2");
        ask(&[("SpokeSID", "S1"), ("LinkId", "2")]).refused(111, "LinkId 2 of SpokeSID S1 has no <SPOKE> block");
        ask(&[("SpokeSID", "S1"), ("entityselectionvalue", "G")]).refused(109, "leaves out");
        ask(&[("SpokeSID", "S1"), ("FeedType", "USEREXTRACT")]).refused(109, "users");
        for parameter in
            ["w_i2i_spoke_entity_list", "DistributionProfileName", "CustomExtractLocation", "ReplyDeliveryMethod"]
        {
            ask(&[("SpokeSID", "S1"), (parameter, "G")]).refused(106, parameter);
        }
    }
    as_first(rtr("X", &[("WorkflowName", "eagle_wrf_generic_extract")])).fault(403, "may not extract");
    as_first(extract("X", "POSITIONEXTRACT", &[("SpokeSID", "S1")])).fault(403, "may not extract");
    as_first(small_load("X", &[])).fault(403, "may not load");
    as_first(small_load("X", &[("SpokeSID", "S1")])).fault(403, "may not load");
    let task = format!("/eagle/v2/tasks/{}", pushed.text("correlationId"));
    for (path, code) in [("/eagle/v2/positions".into(), 403), (format!("{task}/result"), 404), (task, 404)] {
        assert_eq!(Answer::of(hub.request(one, Method::GET, &path)).code, code, "{path}");
    }
    let as_submitter = hub.soap_as(
        hub.add_user("desk", "submit"),
        rtr("X", &[("WorkflowName", "eagle_wrf_generic_extract"), ("SpokeSID", "S1")]),
    );
    Answer::of(as_submitter).fault(403, "w_i2i_spoke_user");

    hub.home.be_hub(&block("SID='S1'", &own("s1", "F", &second)));
    hub.push("S1", &[]).expect("FAILED").says(111, "is for SpokeSID S1, but the region in eaglegate.toml is S2");
}

#[test]
fn an_environment_with_both_roles_passes_changes_on() {
    let Pair { hub, spoke: middle } = Pair::start();
    let last = environment("S2").start();
    middle.home.be_hub(&block("SID='S2' LINKID='7'", &service_of(&last, ADMIN)));
    for (change, start) in
        [(security("C", ""), ("SpokeSID", "S2")), (with_action(&security("C", ""), "DELETE"), ("LinkId", "7"))]
    {
        hub.load(&change);
        middle.pull(&[DELTA]).expect("SUCCESS");
        middle.run(i2i("ON_{GUID}", &[start, DELTA])).expect("SUCCESS");
        last.assert_follows(&hub, &[]);
    }
    middle.run(i2i("X", &[("SpokeSID", "S1"), ("W_I2I_IS_SPOKE", "yes"), DELTA])).expect("NO_DATA");
    middle.run(i2i("Y", &[("W_I2I_IS_SPOKE", "NO")])).says(111, "needs SpokeSID or LinkId");
    middle.home.rules("customer/i2i_config_hub.inc", "<CODE>");
    middle.pull(&[]).expect("SUCCESS");
}

#[test]
fn the_hubs_records_and_deletions_win_and_the_spokes_own_stay() {
    for by_push in [true, false] {
        let pair = Pair::start();
        let Pair { hub, spoke } = &pair;
        hub.load(
            &(security("OWN", "")
                + &with_action(&security("OWN", ""), "DELETE")
                + &security("C", "")
                + &security("D", "")),
        );
        spoke.load(&(security("OWN", "") + &security("B", "<local/>")));
        pair.run(by_push, &[]).expect("SUCCESS");
        assert!(!spoke.home.records("genericSMF").contains("local"));

        // A changed id leaves a price that names a security which the spoke cannot find so. B goes with its holdings.
        let changes = [
            security("A", "<isin>US2</isin>"),
            with_action(&security("C", ""), "DELETE"),
            with_action(&(security("B", "") + &position("F", "B", 2) + &trade("T2", "")), "DELETE"),
        ];
        hub.load(&changes.concat());
        pair.run(by_push, &[]).expect("SUCCESS");
        assert_eq!(spoke.home.keys("genericSMF"), "A^CUSIP D^CUSIP OWN^CUSIP");
        assert_eq!(spoke.home.records("issuePrice"), hub.home.records("issuePrice"));

        spoke.load(&security("C", ""));
        hub.load(&with_action(&security("D", ""), "DELETE"));
        pair.link(&code(&[("w_i2i_spoke_entity_list", "F")]), "");
        pair.run(by_push, &[]).expect("SUCCESS");
        assert_eq!(
            spoke.home.keys("genericSMF"),
            "A^CUSIP C^CUSIP OWN^CUSIP",
            "new filters miss no deletion, and repeat none"
        );
    }
}

#[test]
fn cross_references_choose_securities_and_what_hangs_on_them() {
    let pair = Pair::start();
    let Pair { hub, spoke } = &pair;
    let by_xref = code(&[("w_i2i_spoke_xref_id_type_list", "bb, RIC"), ("w_i2i_spoke_xref_id_type_output", "RIC")]);
    pair.link(&by_xref, &code(&[("w_i2i_spoke_entity_list", "F")]));
    hub.load(
        &(security("A", &xrefs(&["BB", "SECRET", "RIC"]))
            + &security("B", &xrefs(&["BBG"]))
            + &price(&primary_id("B"), 5)),
    );
    let held =
        || ["genericSMF", "issuePrice", "warehousePosition"].map(|feed| spoke.home.records(feed).lines().count());
    spoke.pull(&[DELTA]).expect("SUCCESS").says(302, "left 1 records out");
    assert_eq!((held(), spoke.home.keys("genericEntity")), ([1, 1, 1], "F".into()));
    assert_has(&spoke.home.records("genericSMF"), &xrefs(&["RIC"]));

    hub.load(&security("B", &xrefs(&["BB"])));
    spoke.pull(&[DELTA]).expect("SUCCESS");
    assert_eq!(held(), [2, 2, 2]);
    spoke.pull(&[DELTA]).expect("NO_DATA");
    hub.load(&security("B", "").replace("<header>", "<header><processingOptions>REINSERT</processingOptions>"));
    spoke.pull(&[DELTA]).expect("SUCCESS");
    assert_eq!(held(), [1, 1, 1]);
}

#[test]
fn profiles_choose_forwards_sources_and_feeds() {
    let pair = Pair::start();
    let Pair { hub, spoke } = &pair;
    hub.load(&security("FWD", &format!("<processingSecurityType>FWXXXX</processingSecurityType>{}", xrefs(&["RIC"]))));
    hub.push("S1", &[("ProfileName", "eagle_wrf_i2i_sec_alias_sync_fwd")]).expect("SUCCESS");
    let alias =
        |number: u32| format!("<xId><xId>{number}</xId><xIdType>HUB_SECURITY_ALIAS</xIdType></xId></xrefIdentifiers>");
    assert_eq!((spoke.home.keys("genericSMF"), spoke.home.keys("genericEntity")), ("FWD^CUSIP".into(), String::new()));
    assert_has(&spoke.home.records("genericSMF"), &format!("RIC</xIdType></xId>{}", alias(3)));
    let others =
        spoke.run(rtr("ALIASES", &[("ProfileName", "eagle_wrf_i2i_sec_alias_sync_non_fwd.profile")])).expect("SUCCESS");
    assert_eq!(others.text("totalRecords"), "2");
    assert_has(&spoke.home.records("genericSMF"), &format!("<xrefIdentifiers>{}", alias(2)));

    hub.load(&price(&primary_id("B"), 2).replace("CUST", "VENDOR"));
    pair.link(&code(&[("w_i2i_spoke_data_sources", "VENDOR")]), "");
    hub.home.rules(
        "profiles/prices.profile",
        &code(&[("SpokeSID", "S1"), ("FeedType", "SMFEXTRACT"), ("FeedType", "PRICEEXTRACT"), ("DeltaBased", "Y")]),
    );
    let prices = |more: &[(&str, &str)]| {
        hub.run(i2i("P_{GUID}", &[&[("ProfileName", "prices"), ("FeedType", "")], more].concat()))
    };
    prices(&[]).expect("SUCCESS");
    assert_eq!(spoke.home.keys("issuePrice"), "B^CUSIP^20260302^VENDOR^");
    prices(&[]).expect("NO_DATA");
    prices(&[("DeltaBased", "N")]).expect("SUCCESS");
    hub.push("S1", &[("ProfileName", "price")]).says(110, "Did you mean prices?");
    hub.home.rules("profiles/prices.profile", &code(&[("SpokeSID", "S1"), ("sourcenames", "X")]));
    prices(&[]).says(106, "Did you mean sourcename?");
}

#[test]
fn a_filtered_push_takes_along_the_securities_that_its_records_name() {
    let pair = Pair::start();
    let Pair { hub, spoke } = &pair;
    let dated = |source: &str, day: &str| DAY.replace("CUST", source).replace("2026-03-02", day);
    let quote = |id: &str, source: &str, day: &str| price(&primary_id(id), 9).replace(DAY, &dated(source, day));
    hub.load(&["S1", "S2", "S3", "S4", "S5"].map(|id| security(id, &dated("MASTER", "2026-01-05"))).concat());
    let push = |filters: &[(&str, &str)]| {
        hub.push("S1", filters).expect("SUCCESS");
        assert_eq!(spoke.home.records("issuePrice").lines().count(), spoke.home.records("genericSMF").lines().count());
        spoke.home.keys("genericSMF").replace("^CUSIP", "")
    };
    let (by_source, by_day) = (("sourcename", "VENDOR"), ("effectivedate", "2026-04-01"));
    hub.load(&quote("S1", "VENDOR", "2026-03-02"));
    assert_eq!(push(&[by_source]), "S1");
    hub.load(&quote("S2", "VENDOR", "2026-03-02"));
    assert_eq!(push(&[by_source, DELTA]), "S1 S2", "a later price brings a security that has not changed");
    hub.push("S1", &[by_source, DELTA]).expect("NO_DATA");
    hub.load(&quote("S3", "OTHER", "2026-04-01"));
    assert_eq!(push(&[by_day, DELTA]), "S1 S2 S3");
    hub.load(&quote("S4", "OTHER", "2026-04-01"));
    assert_eq!(push(&[by_day]), "S1 S2 S3 S4");

    hub.load(&security("S2", "<issueName>Renamed</issueName>"));
    push(&[by_source, DELTA]);
    assert_has(&spoke.home.records("genericSMF"), "Renamed");
}
