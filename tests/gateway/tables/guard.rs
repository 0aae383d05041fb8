use reqwest::Method;

use super::*;

fn fund(name: &'static str, securities: std::ops::Range<u32>) -> impl Iterator<Item = (&'static str, u32, u32)> {
    securities.map(move |security| (name, security, 1))
}

fn count(home: &Home, fund: &str) -> usize {
    held(home).matches(fund).count()
}

#[test]
fn a_batch_that_would_remove_over_half_waits_for_an_operator() {
    let gateway = custodian_gateway(Home::new());
    let home = &gateway.home;
    load(&gateway, "WHOLE", "positions_1.csv", positions(fund("F1", 0..10).chain(fund("F2", 0..10)))).expect("SUCCESS");
    load(&gateway, "SHORT", "positions_2.csv", positions(fund("F1", 0..5).chain(fund("F2", 0..4))))
        .expect("FAILED")
        .says(205, "It has 4 rows, and would remove 6 of the 10 stored rows (S4^CUSIP, S5^CUSIP,")
        .says(205, "max_removed is 50%. If the file is whole, `eaglegate retry --force`");
    assert_eq!((count(home, "F1"), count(home, "F2")), (5, 10));
    gateway.retry("SHORT").expect("FAILED");
    assert_eq!(count(home, "F2"), 10);

    assert_has(&home.must(&["retry", "SHORT", "--force", "--wait"]), "11 removed");
    assert_eq!((count(home, "F1"), count(home, "F2")), (5, 4));
    assert_has(&home.must(&["audit"]), "retried by force");
    home.must(&["undo", "SHORT", "--wait"]);
    assert_eq!((count(home, "F1"), count(home, "F2")), (10, 10));

    // EagleML shows by its closing tag that it is whole.
    gateway.load(&batch_row("F1", "S0", 1));
    assert_eq!(count(home, "F1"), 1);
    // The rows that would be removed count, and not the length of the batch.
    load(&gateway, "OTHERS", "positions_3.csv", positions(fund("F1", 1..9))).says(205, "remove 1 of the 1 stored rows");
    // A forced retry still gives way to a later batch.
    load(&gateway, "LATER", "positions_4.csv", positions(fund("F1", 0..2))).expect("SUCCESS");
    home.must(&["retry", "OTHERS", "--force", "--wait"]);
    assert_eq!(count(home, "F1"), 2);
}

#[test]
fn a_mapping_or_a_feed_sets_the_bounds() {
    let strict = MAPPING.replace("files = \"positions_*\"", "files = 'strict_*'\nmax_removed = 1\nmin_rows = 4");
    let home = Home::new()
        .with("mappings/strict.toml", strict)
        .with("feeds/warehousePosition.toml", "max_removed = '70%'\nmin_rows = 2")
        .with("feeds/user.toml", "min_rows = 2");
    let gateway = custodian_gateway(home);
    let force = |id: &str, value: &str| {
        Answer::of(gateway.request(ADMIN, Method::POST, &format!("/eagle/v2/tasks/{id}/retry?force={value}"))).code
    };
    load(&gateway, "WHOLE", "strict_1.csv", positions(fund("F1", 0..10))).expect("SUCCESS");
    load(&gateway, "TWO_LESS", "strict_2.csv", positions(fund("F1", 0..8))).says(205, "max_removed is 1.");
    load(&gateway, "EMPTY", "strict_3.csv", positions([])).expect("FAILED").says(231, "0 rows and min_rows is 4");
    gateway.run(data(&(batch_row("F1", "S0", 1) + &batch_row("F1", "S1", 1)))).says(205, "max_removed is 70%");
    gateway.run(data(&batch_row("F2", "S0", 1))).expect("FAILED").says(205, "min_rows is 2");
    load(&gateway, "BY_FEED", "positions_1.csv", positions(fund("F1", 0..3))).expect("SUCCESS");

    load(&gateway, "FEW", "strict_4.csv", positions(fund("F2", 0..3))).expect("FAILED").says(231, "min_rows is 4");
    assert_eq!((count(&gateway.home, "F2"), force("FEW", "maybe"), force("FEW", "true")), (0, 400, 200));
    gateway.await_task("FEW").expect("SUCCESS");
    assert_eq!(count(&gateway.home, "F2"), 3);

    load(&gateway, "ONE_USER", "users.csv", "objectType,userId\nUser,ann\n").says(231, "min_rows is 2");
    assert_eq!(gateway.home.keys("user"), "");
    gateway.load(&transaction("", "user", "<userId>bob</userId>"));
}

#[test]
fn a_bad_row_never_lets_the_rest_pass_for_its_whole_batch() {
    let gateway = custodian_gateway(Home::new());
    let whole = positions(fund("F1", 0..3).chain(fund("F2", 0..1)));
    load(&gateway, "WHOLE", "positions_1.csv", &whole).expect("SUCCESS");
    let changed = whole.replace(",1\n", ",2\n");
    for (id, row) in [("DATE", "F1,S1,soon,2"), ("FUND", ",S1,2026-03-02,2"), ("CELLS", "F1,S1,2026-03-02")] {
        let status = load(&gateway, id, "positions_2.csv", changed.replace("F1,S1,2026-03-02,2", row));
        status.expect("FAILED").says(201, "the batch of the row on line 3 is unknown");
    }
    let status = load(&gateway, "NUMBER", "positions_2.csv", changed.replace("S1,2026-03-02,2", "S1,2026-03-02,two"));
    status.expect("FAILED").says(203, r#"on line 3 of positions_2.csv: Quantity "two" is not a number"#);
    assert_eq!(held(&gateway.home), "F1:S0=1 F1:S1=1 F1:S2=1 F2:S0=2");
}
