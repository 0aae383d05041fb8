use super::transactions::legs;
use super::*;

#[test]
fn a_retry_keeps_the_leg_that_had_loaded() {
    let gateway = with_book();
    gateway.load_as("L", &legs(&[("LATE", 1), ("A", 2)]).replace("<header>", REINSERT)).expect("FAILED");
    gateway.load(&security("LATE", ""));
    assert_eq!(gateway.changes(&gateway.retry("L").expect("SUCCESS")), "added=2");
    assert_eq!(gateway.values("trades", "amount"), "1 2");
}

#[test]
fn a_retry_undoes_no_later_work() {
    let gateway = with_book();
    let of = |id: &str, amount: &str| price(&primary_id(id), amount);
    let records = [of("WRITTEN", "1"), of("DELETED", "2"), of("MISSING", "3"), of("A", "N/A"), of("A", "4")];
    assert_eq!(gateway.load_as("L", &records.concat()).expect("FAILED").text("failedRecords"), "4");
    gateway.load(&["WRITTEN", "DELETED", "MISSING"].map(|id| security(id, "")).concat());
    gateway.load(&(of("WRITTEN", "5") + &with_action(&of("DELETED", ""), "DELETE")));

    let retried = gateway.retry("L").expect("SUCCESS").says(215, "3 failed records were not applied");
    assert_eq!(gateway.changes(&retried), "added=2 superseded=3");
    assert_eq!(gateway.values("prices", "price"), "3 4 5");
}

#[test]
fn an_undone_load_is_not_retried_until_its_undo_is_undone() {
    let gateway = with_book();
    let of = |id: &str, amount: &str| price(&primary_id(id), amount);
    gateway.load_as("L", &(of("A", "1") + &of("LATE", "2"))).expect("FAILED");
    let undo = gateway.undo("L").expect("SUCCESS").text("correlationId");
    gateway.load(&security("LATE", ""));
    assert_has(&gateway.retry("L").expect("FAILED").body, "has been undone");
    assert_eq!(gateway.values("prices", "price"), "");

    gateway.undo(&undo).expect("SUCCESS");
    assert_eq!(gateway.changes(&gateway.retry("L").expect("SUCCESS")), "added=2");
    assert_eq!(gateway.values("prices", "price"), "1 2");
}

#[test]
fn a_deletion_supersedes_under_any_id_that_was_unknown_when_it_came() {
    let gateway = with_book();
    let by_account =
        |row: String| row.replace("<entityId>H</entityId>", &fields("xrefAccountId=7 xrefAccountIdType=BANK"));
    let prices = price(&xref("3", "HOUSE"), "9") + &price("<ticker>D</ticker>", "9");
    gateway.load_as("L", &(prices + &position("H", "C", 1))).expect("FAILED");
    let deletions = price("<isin>US3</isin>", "9") + &price(&primary_id("D"), "9") + &by_account(position("H", "C", 1));
    gateway.load(&with_action(&deletions, "DELETE"));
    gateway.load(&security("D", "<ticker>D</ticker>"));
    gateway.load(&(security("C", &format!("<isin>US3</isin>{}", xref("3", "HOUSE"))) + &fund_with_account("H", "7")));
    assert_eq!(gateway.changes(&gateway.retry("L").expect("SUCCESS")), "superseded=3");
}
