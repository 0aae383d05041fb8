//! Several nodes under faults, against a ledger of what was acknowledged. `docs/reliability.md` describes it.

mod cases;
mod clients;
mod cluster;
mod collecting;
mod fault;
mod http;
mod link;
mod stalls;
mod verdict;
mod work;
mod workflows;

use std::time::Instant;

use rand::SeedableRng;
use rand::rngs::StdRng;

use clients::Clients;
use cluster::Cluster;
use fault::Fault;

#[test]
fn nothing_is_lost_in_one_round_of_faults() {
    run(1, 2_000, Fault::IN_A_ROUND);
}

#[test]
#[ignore = "scripts/faults runs it"]
fn long_run() {
    let given = |name: &str| std::env::var(name).expect(name).parse::<usize>().expect(name);
    run(given("SEED") as u64, given("TASKS"), given("FAULTS"));
}

/// The seed fixes the faults and their order. What each of them hits is up to the scheduler.
fn run(seed: u64, tasks: usize, faults: usize) {
    let (mut random, started) = (StdRng::seed_from_u64(seed), Instant::now());
    let plan: Vec<Fault> = std::iter::repeat_with(|| Fault::round(&mut random)).flatten().take(faults).collect();
    let mut cluster = Cluster::start(3);
    let clients = Clients::start(&cluster, seed);
    let custodian = collecting::Custodian::start(&cluster);
    let runs = workflows::Runs::start(&cluster);
    for (number, fault) in (1..).zip(plan) {
        clients.allow(tasks * number / faults);
        clients.await_acknowledged(tasks * (number - 1) / faults);
        println!("{:5.0?} {:8} tasks, fault {number}: {fault:?}", started.elapsed(), clients.acknowledged());
        fault.strike(&mut cluster, &clients, &mut random);
    }
    clients.await_acknowledged(tasks);
    let findings =
        [custodian.findings(&cluster), runs.findings(&cluster), verdict::findings(&cluster, clients)].concat();
    println!("Seed {seed}, {faults} faults, {:.0?}", started.elapsed());
    assert!(
        findings.is_empty(),
        "{} findings, the first of them: {:#?}",
        findings.len(),
        &findings[..findings.len().min(20)]
    );
}
