//! Replays the fuzzers' seeds, among which is every input that has ever broken a parser.

#[path = "../../../fuzz/targets/mod.rs"]
mod targets;

use std::fs;

#[test]
fn every_seed_passes_its_target() {
    for name in ["messages", "records", "tables", "inc", "profiles"] {
        let target = targets::named(name);
        for seed in fs::read_dir(format!("fuzz/seeds/{name}")).unwrap().map(|entry| entry.unwrap().path()) {
            println!("{}", seed.display());
            target(&fs::read(seed).unwrap());
        }
    }
}
