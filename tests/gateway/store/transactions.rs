use super::*;

/// The transaction T of the fund F, with an object for each security and amount.
pub(super) fn legs(legs: &[(&str, u32)]) -> String {
    let leg = |(id, amount): &(&str, u32)| format!("<entityId>F</entityId>{}<amount>{amount}</amount>", primary_id(id));
    trade("T", &legs.iter().map(leg).collect::<Vec<_>>().join("</warehouseTrade><warehouseTrade>"))
}

#[test]
fn two_trades_with_one_id_are_not_blended_in_silence() {
    let gateway = with_book();
    let of = |fund: &str, id: &str, amount: u32| trade(id, &fields(&format!("entityId={fund} amount={amount}")));
    gateway.fails(&(of("F", "1", 1) + &of("G", "1", 2)), 203, "stored for another entity");
    gateway.fails(&of("G", "1", 3), 203, "add entityId to the feed's key");
    assert_eq!(gateway.values("trades", "amount"), "1");
    gateway.load(&(of("F", "2", 4) + &of("F", "2", 5))).says(216, "The first: warehouseTrade 2");

    let by_fund = Home::new().with("feeds/warehouseTrade.toml", "key = ['entityId']").start();
    by_fund.load(&[entity("F"), entity("G"), of("F", "1", 1), of("G", "1", 2)].concat());
    assert_eq!(by_fund.values("trades?transactionid=1", "amount"), "1 2");
}

#[test]
fn objects_stay_apart_wherever_their_id_stands() {
    let gateway = with_book();
    let own_ids = legs(&[("A", 1), ("B", 2)])
        .replace("<identifier><transactionId>T</transactionId></identifier>", "")
        .replace("<amount>", "<transactionId>T</transactionId><amount>");
    let common = "<commonTransactionsInformation><sourceName>CUST</sourceName></commonTransactionsInformation>";
    assert!(gateway.load(&format!("{common}{own_ids}")).all("reason").is_empty());
    gateway.fails(&with_action(&legs(&[("B", 3)]), "UPDATE"), 203, "a stored object of another security");
    assert_eq!(gateway.values("trades?transactionid=T", "amount"), "1 2");
}

#[test]
fn a_reinsert_and_an_update_give_the_same_however_they_are_sent() {
    let gateway = with_book();
    let reinsert = |objects: &[(&str, u32)]| legs(objects).replace("<header>", REINSERT);
    let steps = [reinsert(&[("A", 3)]), with_action(&legs(&[("A", 4)]), "UPDATE")];
    for (loads, shares_a_commit) in [(steps.to_vec(), false), (vec![steps.concat()], false), (steps.to_vec(), true)] {
        gateway.load(&reinsert(&[("A", 1), ("A", 2)]));
        let lane = shares_a_commit.then(|| gateway.home.block_lane());
        let ids: Vec<_> = loads.iter().map(|load| gateway.send(data(load)).accepted().text("correlationId")).collect();
        drop(lane);
        ids.iter().for_each(|id| _ = gateway.await_task(id).expect("SUCCESS"));
        assert_eq!(gateway.values("trades", "amount"), "4");
    }
}
