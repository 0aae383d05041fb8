//! CSV, workbooks, STAR and JSON, loaded by the real gateway. `tests/quick/tables/` has the cases that need no server.

mod commands;
mod eagle;
mod guard;
mod retries;
mod round_trip;
mod ways_in;

use crate::support::*;

const MAPPING: &str = r#"
files = "positions_*"
object = "warehousePosition"
batch = true

[columns]
Fund = "entityId"
CUSIP = "cusip"
"As of" = "effectiveDate"
Quantity = "quantity"

[constants]
sourceName = "CUST"
"#;

/// A gateway with the mapping `custodian`, the funds F1 and F2, and the securities S0 to S9.
fn custodian_gateway(home: Home) -> Gateway {
    let gateway = home.with("mappings/custodian.toml", MAPPING).start();
    gateway.load(&(entity("F1") + &entity("F2") + &securities(10)));
    gateway
}

/// Each row is a fund, the number of a security and a quantity.
fn positions(rows: impl IntoIterator<Item = (&'static str, u32, u32)>) -> String {
    let rows = rows.into_iter().map(|(fund, security, quantity)| format!("{fund},S{security},2026-03-02,{quantity}\n"));
    "Fund,CUSIP,As of,Quantity\n".to_owned() + &rows.collect::<String>()
}

/// The stored positions, as `F1:S1=5`.
fn held(home: &Home) -> String {
    home.sql(
        "SELECT string_agg(entity_id || ':' || split_part(security, '^', 1) || '=' || substring(body FROM '<quantity>(.*?)<'),
                           ' ' ORDER BY entity_id, security)
         FROM records WHERE feed = 'warehousePosition' AND NOT deleted",
    )
}

#[track_caller]
fn load(gateway: &Gateway, id: &str, name: &str, content: impl AsRef<[u8]>) -> Answer {
    gateway.run(inline_load(id, name, content.as_ref(), &[]))
}

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("tests/fixtures/tables/{name}")).unwrap()
}
