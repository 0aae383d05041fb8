use super::*;

#[test]
fn a_bad_or_empty_value_leaves_the_stored_one() {
    let gateway = with_book();
    let of = |amount: &str| price(&primary_id("A"), amount);
    gateway.load(&of("100.10"));
    for bad in ["N/A", "1,200", "NaN"] {
        gateway.fails(&of(bad), 203, &format!("price \"{bad}\" is not a number"));
    }
    gateway.fails(&of("1").replace("price>", "Price>"), 203, "write price, not Price");
    assert_eq!(gateway.changes(&gateway.load(&of(""))), "unchanged=1");
    assert_eq!(gateway.values("prices", "price"), "100.10");

    for day in ["05/04/2026", "2026/05/04", "04-MAY-26", "2026-5-4", "20260504000000"] {
        let records = [trade("T", DAY), batch_row("F", "A", 1), security("C", DAY)].concat().replace("2026-03-02", day);
        let answer = gateway.fails(&records, 203, &format!("effectiveDate \"{day}\" is not a date"));
        assert_eq!(answer.text("failedRecords"), "3");
    }
}

#[test]
fn a_feed_can_require_and_bound_fields_and_have_flags() {
    let definition = "key = ['id']\nresource = 'levels'\nrequired = ['level']\nflags = ['final']\ndates = ['day']\n\
                      bounds = [{ field = 'level', min = 0, max = 100 }]";
    let gateway = Home::new().with("feeds/level.toml", definition).start();
    let level = |pairs: &str| transaction("", "level", &fields(&format!("id=1 {pairs}")));
    gateway.fails(&level("final=Y"), 203, "level is missing, and level requires it");
    gateway.load(&(level("level=0") + &level("level=100") + &level("final=Y day=20260302")));
    let cleared = level("preserveNull=Y level=NULL");
    for (record, cause) in [
        (level("level=-0.01"), "level \"-0.01\" is below 0"),
        (level("level=100.5"), "level \"100.5\" is above 100"),
        (level("final=maybe"), "final \"maybe\" is not a flag"),
        (level("day=2026-02-30"), "day \"2026-02-30\" is not a date"),
        (level("final=N").replace("<header>", REINSERT), "level is missing"),
        (cleared, "level is missing"),
    ] {
        gateway.fails(&record, 203, cause);
    }
    assert_eq!(
        gateway.home.records("level"),
        format!("<level>{}</level>", fields("id=1 level=100 final=Y day=20260302"))
    );
}

#[test]
fn null_values_clear_fields_only_with_preserve_null() {
    let gateway = Gateway::start();
    let stored = || gateway.home.records("genericSMF").replace(&primary_id("A"), "");
    let nulls = fields("issueName=NULL couponRate=-2147483648 maturityDate=0001-01-01");
    gateway.load(&security("A", &(fields("note=kept") + &nulls)));
    assert_eq!(stored(), format!("<genericSMF><note>kept</note>{nulls}</genericSMF>"));
    gateway.load(&security("A", &(fields("preserveNull=Y") + &nulls)));
    assert_eq!(stored(), "<genericSMF><note>kept</note></genericSMF>");
    gateway.fails(&security("A", &fields("preserveNull=perhaps")), 203, "preserveNull \"perhaps\" is not a flag");
}

#[test]
fn old_data_does_not_win_and_lists_are_replaced() {
    let gateway = Gateway::start();
    let sent = |day: &str, ticker: &str, calls: &str| {
        let more = fields(&format!("effectiveDate={day} sourceName=V")) + &xref(ticker, "TICKER");
        security("A", &format!("{more}<schedules>{}</schedules>", fields(calls)))
    };
    let stored = || ["xIdType", "schedule"].map(|name| gateway.values("securities", name));
    gateway.load(&(security("A", &xref("H1", "HOUSE")) + &sent("2026-03-01", "OLD", "schedule=1 schedule=2")));
    gateway.load(&sent("2026-03-09", "NEW", "schedule=3"));
    let late = gateway.load(&sent("2026-03-02", "OLD", "schedule=4")).says(214, "1 records were older");
    assert_eq!(gateway.changes(&late), "older=1");
    assert_eq!(stored(), ["HOUSE TICKER", "3"]);
    assert_eq!(gateway.values("securities", "xId"), "H1 NEW");
    let actions: Vec<_> = gateway.versions("securities", "").iter().map(|version| version["action"].clone()).collect();
    assert_eq!(actions, ["ADD", "UPDATE", "OLDER"]);
}

#[test]
fn a_merge_never_outgrows_what_an_extract_can_load() {
    let [gateway, replica] = [(); 2].map(|()| Gateway::with_settings("max_record_size = '64 KiB'"));
    let with = |name: &str| security("A", &fields(&format!("{name}={}", "x".repeat(40_000))));
    gateway.load(&with("first"));
    gateway.fails(&with("second"), 203, "Merged into the stored record, it is larger than 64");
    replica.load_archive(&gateway.extract_all(&[])).expect("SUCCESS");
    assert_eq!(["first", "second"].map(|name| replica.values("securities", name).len()), [40_000, 0]);
}

#[test]
fn a_filter_is_read_whole_or_refused() {
    let gateway = with_book();
    for (name, value) in [
        ("effectivedate", "2026-03-02,2026-03-03"),
        ("effectivedate", "2026-03-02 2026-03-03"),
        ("effectivedate", "2026-03-02-2026-03-03"),
        ("effectivedate", "20260302-20260303"),
        ("fromdate", "2026-03-02,2026-03-03"),
        ("todate", "2026-03-02T10:00 or so"),
        ("asof", "2026-03-02 noon"),
        ("maxrows", "1,000"),
    ] {
        let cause = format!("{name} is \"{value}\", but must be");
        gateway.send(extract("X", "POSITIONEXTRACT", &[(name, value)])).refused(105, &cause);
        let answer = gateway.get(&format!("/eagle/v2/positions?{name}={value}"));
        assert_eq!(answer.code, 400, "{value}");
        assert_has(&answer.body, value);
    }
}
