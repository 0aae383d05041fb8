//! RTRs with a zip of one record, beside pgbench on the bare SQL and beside Node with graphile-worker.

use std::io::{BufRead, BufReader};
use std::ops::Range;
use std::process::{Command, Stdio};

use crate::rig::Rig;
use crate::{data, http, median, report, time};

const ROUNDS: u64 = 3;
const LOADS: u64 = 60_000;
const FILL: &str = "INSERT INTO peer_tasks (correlation_id, payload, result) SELECT 'L' || id, '', 'SUCCESS'";

pub fn run() {
    let rig = Rig::start();
    rig.sql(include_str!("../peers/task_tables.sql"));
    let (mut ours, mut crowded, mut best) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let requests = requests(round * LOADS..(round + 1) * LOADS, "RunTaskRequest");
        rig.settle();
        let seconds = time(|| {
            http::send_all(rig.address, 64, &requests, http::expect("isNegative>false<"));
            rig.await_loads();
        });
        ours.push(LOADS as f64 / seconds);
        let rates = [64, 16, 4].map(|clients| life_cycles(&rig, clients));
        crowded.push(rates[0]);
        best.push(rates.into_iter().fold(0.0, f64::max));
    }
    assert_eq!(rig.count("genericSMF"), ROUNDS * LOADS);
    let (ours, best) = (median(ours), median(best));
    report("request to stored record, 64 connections", format!("{ours:.0}/s"));
    report("pgbench, 64 connections", format!("{:.0}/s", median(crowded)));
    report("pgbench, best of 4, 16 and 64 connections", format!("{best:.0}/s"));
    report("ratio to pgbench's best", format!("{:.1}x", ours / best));
    let node = node(&rig);
    report("Node, fast-xml-parser and graphile-worker", format!("{node:.0}/s: {:.1}x", ours / node));

    let one_by_one = requests(ROUNDS * LOADS..ROUNDS * LOADS + 3_000, "RunTaskRequestSync");
    let seconds = time(|| http::send_all(rig.address, 1, &one_by_one, http::expect(">SUCCESS<")));
    report("one synchronous load at a time", format!("{:.2} ms", seconds / 3.0));
    report("pgbench, one connection", format!("{:.2} ms", 1_000.0 / life_cycles(&rig, 1)));

    let polls: Vec<_> =
        (0..LOADS).map(|index| http::get(&format!("/eagle/v2/tasks/L{}", data::cusip(index)))).collect();
    let seconds = time(|| http::send_all(rig.address, 64, &polls, http::expect(">SUCCESS<")));
    rig.sql(&format!("TRUNCATE peer_tasks RESTART IDENTITY; {FILL} FROM generate_series(1, {LOADS}) id"));
    let (ours, peer) = (LOADS as f64 / seconds, [64, 16, 4].map(|clients| pgbench(&rig, clients, "point_select")));
    let peer = peer.into_iter().fold(0.0, f64::max);
    report("status polls, 64 connections", format!("{ours:.0}/s"));
    report("pgbench's point SELECT, best of 4, 16 and 64 connections", format!("{peer:.0}/s: {:.2}x", ours / peer));
    report("peak memory", format!("{} MB", rig.peak_memory()));
}

fn requests(indexes: Range<u64>, action: &str) -> Vec<String> {
    let request = |index: u64| data::small_load(&format!("L{}", data::cusip(index)), data::security(index, 0));
    indexes.map(|index| http::post(action, &request(index))).collect()
}

/// Loads a second, after as many again to warm it up.
fn node(rig: &Rig) -> f64 {
    const COUNT: u64 = 10_000;
    rig.sql("TRUNCATE peer_records");
    let mut node = Command::new("node");
    node.arg("benches/peers/graphile.js").env("NODE_PATH", "target/peers/node_modules").stdout(Stdio::piped());
    let mut node = rig.connect(&mut node).spawn().unwrap();
    let port = BufReader::new(node.stdout.take().unwrap()).lines().next().expect("the peer starts").unwrap();
    let [_, seconds] = [1, 2].map(|round| {
        let requests = requests((round - 1) * COUNT..round * COUNT, "RunTaskRequest");
        time(|| {
            http::send_all(
                format!("127.0.0.1:{port}").parse().unwrap(),
                64,
                &requests,
                http::expect("isNegative>false<"),
            );
            while rig.sql("SELECT count(*) FROM peer_records") != (round * COUNT).to_string() {
                std::thread::sleep(std::time::Duration::from_millis(50));
            }
        })
    });
    node.kill().and_then(|()| node.wait()).unwrap();
    COUNT as f64 / seconds
}

fn life_cycles(rig: &Rig, clients: u32) -> f64 {
    rig.sql("TRUNCATE peer_tasks, peer_records");
    rig.sql("CHECKPOINT");
    pgbench(rig, clients, "task_life_cycle")
}

/// Runs of the script a second.
fn pgbench(rig: &Rig, clients: u32, script: &str) -> f64 {
    let mut pgbench = Command::new("pgbench");
    // Without this, the claim keeps the plan that it got on the empty table, and the peer is far slower.
    pgbench.env("PGOPTIONS", "-c enable_seqscan=off");
    pgbench.args([
        "-n",
        "-Mprepared",
        "-T4",
        "-j2",
        &format!("-c{clients}"),
        "-f",
        &format!("benches/peers/{script}.sql"),
    ]);
    let output = rig.client(&mut pgbench);
    output
        .split("tps = ")
        .nth(1)
        .and_then(|rest| rest.split(' ').next()?.parse().ok())
        .expect("pgbench prints its rate")
}
