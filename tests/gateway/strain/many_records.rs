//! Loads whose size would otherwise show in memory or on the disk.

use crate::support::*;

fn price(security: &str, price: u32) -> String {
    transaction("", "issuePrice", &format!("{DAY}{}<price>{price}</price>", primary_id(security)))
}

#[test]
fn a_load_with_too_many_failed_records_is_refused_whole() {
    let gateway = Gateway::with_settings("max_failed_records = 3");
    let load =
        |failing: u32| security("A", "") + &(0..failing).map(|index| price("UNKNOWN", index)).collect::<String>();
    gateway.run(data(&load(4))).expect("FAILED").says(200, "more than 3 records failed (setting max_failed_records)");
    assert_eq!(gateway.home.sql("SELECT (SELECT count(*) FROM records) + (SELECT count(*) FROM failed_records)"), "0");
    assert_eq!(gateway.run(data(&load(3))).expect("FAILED").text("failedRecords"), "3");
    assert_eq!(gateway.home.keys("genericSMF"), "A^CUSIP");
}

/// So many that the load no longer remembers every key.
#[test]
fn repeats_are_found_among_very_many_records() {
    let gateway = Gateway::start();
    let cash = |amount: u32| transaction("", "warehouseCashActivity", &format!("<amount>{amount}</amount>"));
    let (first, last) = (trade("T", "<amount>1</amount>"), trade("T", "<amount>2</amount>"));
    let records =
        first + &(0..100_000).map(cash).collect::<String>() + &cash(7) + &with_action(&cash(8), "DELETE") + &last;
    let id = gateway.send(inline_load("MANY", "m.gz", &gzip(&data(&records)), &[])).accepted().text("correlationId");
    gateway.await_task(&id).expect("SUCCESS").says(216, "warehouseTrade T");
    let counts = "SELECT count(*), count(*) FILTER (WHERE body ~ '>7<'), count(*) FILTER (WHERE body ~ '>8<')
                  FROM records WHERE feed = 'warehouseCashActivity' AND NOT deleted";
    assert_eq!(gateway.home.sql(counts), "100000|2|0");
}
