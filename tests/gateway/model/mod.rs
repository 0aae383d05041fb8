//! The record store against a model of its rules, over seeded random histories.
//!
//! The model is `record`, `finding`, `store`, `load`, `positions` and `transactions`. It applies one record at a time, in
//! memory, and shares no code with the gateway.

mod client;
mod finding;
mod history;
mod input;
mod load;
mod positions;
mod record;
mod store;
mod transactions;

use history::History;

const ROUNDS: usize = 60;

#[test]
fn the_store_equals_its_model() {
    (1..=4).for_each(|seed| History::run(seed, ROUNDS));
}

#[test]
#[ignore = "scripts/model runs it"]
fn long_run() {
    let given = |name: &str| std::env::var(name).expect(name).parse::<u64>().expect(name);
    (given("SEED")..).take(given("HISTORIES") as usize).for_each(|seed| History::run(seed, ROUNDS));
}
