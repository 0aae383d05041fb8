//! The gateway beside its peers, in one run on one durable Postgres. `scripts/bench [NAME…]` runs it.

mod bulk_load;
mod collect;
mod data;
mod distribution;
mod extracts;
mod history;
mod http;
mod i2i;
mod interfaces;
#[expect(dead_code, reason = "the tests start more kinds of server")]
#[path = "../../tests/gateway/support/partners.rs"]
mod partners;
mod producer;
mod rig;
mod shapes;
mod side_by_side;
mod small_loads;
mod steady;
mod tables;
mod transports;
mod versions;
mod workflows;

type Benchmark = fn();

const BENCHMARKS: [(&str, Benchmark); 18] = [
    ("small-loads", small_loads::run),
    ("interfaces", interfaces::run),
    ("folder", interfaces::folder),
    ("bulk-load", bulk_load::securities),
    ("tables", tables::run),
    ("shapes", shapes::run),
    ("versions", versions::run),
    ("side-by-side", side_by_side::run),
    ("extract", extracts::full),
    ("distribution", distribution::run),
    ("transports", transports::run),
    ("collect", collect::run),
    ("large-store", extracts::large_store),
    ("i2i", i2i::run),
    ("producer", producer::run),
    ("history", history::run),
    ("workflows", workflows::run),
    ("steady", steady::run),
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

fn rate(count: u64, seconds: f64) -> String {
    format!("{seconds:.2} s ({:.0}/s)", count as f64 / seconds)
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
