//! The gateway beside its peers, in one run on one durable Postgres. `scripts/bench [NAME…]` runs it.

mod bulk_load;
mod data;
mod distribution;
mod extracts;
mod history;
mod http;
mod i2i;
#[expect(dead_code, reason = "the tests start more kinds of server")]
#[path = "../../tests/gateway/support/partners.rs"]
mod partners;
mod producer;
mod rig;
mod small_loads;

type Benchmark = fn();

const BENCHMARKS: [(&str, Benchmark); 10] = [
    ("small-loads", small_loads::run),
    ("folder", small_loads::dropped),
    ("bulk-load", bulk_load::securities),
    ("dependent-load", bulk_load::dependents),
    ("extract", extracts::full),
    ("distribution", distribution::run),
    ("large-store", extracts::large_store),
    ("i2i", i2i::run),
    ("producer", producer::run),
    ("history", history::run),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let names = BENCHMARKS.map(|(name, _)| name);
    assert!(wanted.iter().all(|name| names.contains(&name.as_str())), "the benchmarks are {names:?}");
    for (name, run) in BENCHMARKS.iter().filter(|(name, _)| wanted.is_empty() || wanted.iter().any(|each| each == name))
    {
        println!("\n{name}");
        run();
    }
}

fn report(what: &str, figure: impl std::fmt::Display) {
    println!("  {what:<66}{figure}");
}

fn median(mut figures: Vec<f64>) -> f64 {
    figures.sort_by(f64::total_cmp);
    figures[figures.len() / 2]
}

/// In seconds.
fn time(work: impl FnOnce()) -> f64 {
    let started = std::time::Instant::now();
    work();
    started.elapsed().as_secs_f64()
}
