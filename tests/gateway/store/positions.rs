use super::*;

#[test]
fn a_single_row_leaves_the_rest_of_the_day() {
    let gateway = with_book();
    let quantities = || gateway.values("positions", "quantity");
    gateway.load(&(batch_row("F", "A", 1) + &batch_row("F", "B", 2)));
    assert_eq!(gateway.changes(&gateway.load(&position("F", "A", 3))), "changed=1");
    assert_eq!(quantities(), "2 3");

    let twice = gateway.fails(&(position("F", "A", 4) + &position("F", "A", 5)), 203, "Send them as a batch");
    assert_eq!((twice.all("eagleDetailId"), quantities()), (vec!["2".into()], "2 4".into()));

    let side = |row: String, side: &str| {
        row.replace("<quantity>", &format!("<longShortIndicator>{side}</longShortIndicator><quantity>"))
    };
    let sides = side(batch_row("F", "A", 6), "L") + &side(batch_row("F", "A", 7), "S");
    gateway.load(&sides).says(213, "2 stored records were removed");
    gateway.fails(&position("F", "A", 8), 203, "It fits 2 stored rows");
    gateway.load(&side(position("F", "A", 9), "Short"));
    assert_eq!(quantities(), "6 9");
}

#[test]
fn funds_that_are_named_by_cross_reference_keep_their_own_batches() {
    let gateway = with_book();
    gateway.load(&(fund_with_account("F", "111") + &fund_with_account("G", "222")));
    let of_account = |account: &str, quantity: u32| {
        let named = fields(&format!("xrefAccountId={account} xrefAccountIdType=BANK"));
        batch_row("ANY", "A", quantity).replace("<entityId>ANY</entityId>", &named)
    };
    gateway.load(&of_account("111", 1));
    gateway.load(&of_account("222", 2));
    assert_eq!(gateway.values("positions", "batchKey"), "F^20260302^CUST G^20260302^CUST");
    assert_eq!(gateway.values("positions?entityid=G", "quantity"), "2");
    assert_eq!(gateway.values("entities", "entityId"), "F G", "the object entity is a genericEntity");

    gateway.fails(&of_account("333", 3), 204, "No entity has the xrefAccountId 333");
    let both = of_account("111", 4).replace("<quantity>", "<entityId>G</entityId><quantity>");
    gateway.fails(&both, 204, "its entityId is G, but xrefAccountId 111^BANK belongs to F");
}

#[test]
fn what_is_held_is_deleted_only_with_its_holdings() {
    let (gateway, replica) = (with_book(), Gateway::start());
    let follow = || replica.load_archive(&gateway.extract_all(&[("DeltaBased", "Y"), ("DeltaBasedUID", "R")]));
    follow().expect("SUCCESS");
    let holdings = position("F", "A", 1) + &price(&primary_id("A"), "9");
    gateway.load(&holdings);
    gateway.fails(&with_action(&security("A", ""), "DELETE"), 212, "2 live records refer to it");
    gateway.fails(&with_action(&entity("F"), "DELETE"), 212, "1 live record refers to it");
    follow().expect("SUCCESS");
    assert_eq!(replica.values("prices", "price"), "9");

    let all = gateway.load(&with_action(&(security("A", "") + &entity("F") + &holdings), "DELETE"));
    assert_eq!(gateway.changes(&all), "removed=4");
    follow().expect("SUCCESS");
    let left = [("securities", "primaryAssetId"), ("entities", "entityId"), ("prices", "price")];
    assert_eq!(left.map(|(resource, name)| replica.values(resource, name)), ["B", "G", ""]);
}

fn in_own_batch(rows: &str) -> String {
    rows.replace("<header>", "<header><batchKey>OWN</batchKey>")
}

#[test]
fn a_new_row_does_not_join_a_batch_that_its_load_has_emptied() {
    let gateway = with_book();
    gateway.load(&in_own_batch(&position("F", "A", 1)));
    gateway.load(&(with_action(&position("F", "A", 1), "DELETE") + &position("F", "B", 2)));
    assert_eq!(gateway.values("positions", "batchKey"), "F^20260302^CUST");
}

#[test]
fn a_retried_row_is_superseded_in_a_batch_with_a_key_of_its_own() {
    let gateway = with_book();
    gateway.load_as("L", &(position("F", "C", 1) + &position("F", "D", 2))).expect("FAILED");
    let long = |row: String| row.replace("<quantity>", "<longShortIndicator>L</longShortIndicator><quantity>");
    gateway.load(&[security("C", ""), security("D", ""), in_own_batch(&position("F", "A", 3))].concat());
    gateway.load(&long(position("F", "C", 4)));
    assert_eq!(gateway.changes(&gateway.retry("L").expect("SUCCESS")), "superseded=2");

    let without_side = position("F", "C", 5) + &position("F", "B", 6);
    gateway.load_as("M", &without_side.replace("<quantity>", "<price>N/A</price><quantity>")).expect("FAILED");
    gateway.load(&(long(position("F", "C", 7)) + &with_action(&in_own_batch(&position("F", "B", 0)), "DELETE")));
    assert_eq!(gateway.changes(&gateway.retry("M").expect("SUCCESS")), "superseded=2");
    assert_eq!(gateway.values("positions", "quantity"), "3 7");
}

#[test]
fn a_deletion_whose_ids_contradict_a_deleted_security_finds_nothing() {
    let gateway = with_book();
    let sold = security("C", "<isin>US3</isin><ticker>NEW</ticker>");
    gateway.load(&sold);
    gateway.load(&with_action(&sold, "DELETE"));
    let row = position("F", "C", 1).replace(&primary_id("C"), "<isin>US3</isin><ticker>OLD</ticker>");
    assert_eq!(gateway.changes(&gateway.load(&with_action(&row, "DELETE"))), "unchanged=1");
}

#[test]
fn a_row_loses_its_side_only_by_being_replaced() {
    let gateway = with_book();
    let with_side = |row: String, side: &str| row.replace("<quantity>", &format!("{side}<quantity>"));
    gateway.load(&with_side(batch_row("F", "A", 1), "<longShortIndicator>L</longShortIndicator>"));
    let cleared = with_side(position("F", "A", 2), &fields("preserveNull=Y longShortIndicator=NULL"));
    gateway.load_as("L", &cleared).expect("FAILED").says(203, "It would clear the longShortIndicator L");

    let replaced = gateway.load(&position("F", "A", 3).replace("<header>", REINSERT));
    assert_eq!(gateway.changes(&replaced), "added=1 removed=1");
    assert_eq!(gateway.changes(&gateway.retry("L").expect("SUCCESS")), "superseded=1");
    assert_eq!(gateway.values("positions", "quantity"), "3");
}

#[test]
fn a_single_row_between_the_rows_of_a_batch_comes_after_it_and_before_later_batches() {
    let gateway = with_book();
    gateway.load(&in_own_batch(&position("F", "A", 1)));
    let [first, last] = [("A", 2), ("B", 3)].map(|(id, quantity)| in_own_batch(&position("G", id, quantity)));
    gateway.load(&[first.as_str(), &position("F", "A", 4), &last].concat());
    assert_eq!(gateway.values("positions", "quantity"), "2 3 4");

    gateway.load(&[first, position("G", "A", 5), batch_row("G", "A", 6), last].concat());
    assert_eq!(gateway.values("positions", "quantity"), "3 4 5 6");
}
