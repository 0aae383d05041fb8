//! Runs of three steps beside DBOS for Python, the delay between steps, and what 10,000 waiting runs cost.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use crate::rig::Rig;
use crate::{data, http, median, report, time};

const ROUNDS: u64 = 3;
const RUNS: u64 = 10_000;
const PEER_RUNS: u64 = 1_000;
const WAITING: u64 = 10_000;
const LOADS: u64 = 60_000;
const IDLE: Duration = Duration::from_secs(30);

/// Each step loads the run's file. The first adds its record, and the others find that unchanged.
const THREE_LOADS: &str = "
    steps.a = { input = 'workflow', parameters.ActionType = 'LOAD' }
    steps.b = { input = 'workflow', parameters.ActionType = 'LOAD', after = 'a' }
    steps.c = { input = 'workflow', parameters.ActionType = 'LOAD', after = 'b' }";
const WAIT: &str = "steps.wait = { expect = 'for_{correlationId}', until = '12h', within = '12h' }";

pub fn run() {
    let rig = Rig::with_files(&[("workflows/three.toml", THREE_LOADS.into()), ("workflows/wait.toml", WAIT.into())]);
    rig.sql(include_str!("../peers/task_tables.sql"));
    let (mut ours, mut peer) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let requests = runs(round * RUNS..(round + 1) * RUNS, "RunTaskRequest");
        rig.settle();
        let seconds = time(|| {
            http::send_all(rig.address, 64, &requests, http::expect("isNegative>false<"));
            await_sql(&rig, "SELECT NOT EXISTS (SELECT FROM open_tasks)");
        });
        ours.push(RUNS as f64 / seconds);
        let rates = [(1, 4), (2, 4), (2, 8)].map(|(processes, threads)| dbos(&rig, processes, threads).0);
        peer.push(rates.into_iter().fold(0.0, f64::max));
    }
    assert_eq!(rig.sql("SELECT count(*) FROM tasks WHERE state = 'succeeded'"), (ROUNDS * RUNS * 4).to_string());
    let (ours, peer) = (median(ours), median(peer));
    report("runs of three loads, from request to end, 64 connections", format!("{ours:.0}/s"));
    report("DBOS, best of 1 and 2 processes with 4 and 8 threads", format!("{peer:.0}/s: {:.1}x", ours / peer));

    let newest = rig.sql("SELECT max(id) FROM tasks");
    let one_by_one = runs(ROUNDS * RUNS..ROUNDS * RUNS + 1_000, "RunTaskRequestSync");
    let seconds = time(|| http::send_all(rig.address, 1, &one_by_one, http::expect(">SUCCESS<")));
    report("one synchronous run at a time", format!("{seconds:.2} ms"));
    let delays = format!(
        "SELECT started_at - lag(finished_at) OVER (PARTITION BY parent_id ORDER BY id) FROM tasks
         WHERE id > {newest} AND parent_id IS NOT NULL"
    );
    report("from the end of a step to the start of the next", percentiles(&rig, &delays));
    report("the same in DBOS, median", format!("{:.1} ms", dbos(&rig, 1, 1).1));
    waiting(&rig);
}

fn waiting(rig: &Rig) {
    let mut next = 100_000..;
    let mut measure = |when: &str| {
        let mut rate = |_| {
            let load = |index| data::small_load(&format!("L{index}"), data::security(index, 0));
            let requests: Vec<_> =
                next.by_ref().take(LOADS as usize).map(|index| http::post("RunTaskRequest", &load(index))).collect();
            rig.settle();
            LOADS as f64
                / time(|| {
                    http::send_all(rig.address, 64, &requests, http::expect("isNegative>false<"));
                    rig.await_loads();
                })
        };
        report(&format!("small loads {when}"), format!("{:.0}/s", median((0..ROUNDS).map(&mut rate).collect())));
        rig.settle();
        sleep(IDLE / 6);
        let before = rig.processor_seconds();
        sleep(IDLE);
        let share = (rig.processor_seconds() - before) / IDLE.as_secs_f64();
        report(&format!("gateway and Postgres idle {when}"), format!("{:.1}% of a core", share * 100.0));
    };
    measure("with no waiting run");
    let start = |index| http::post("RunTaskRequest", &data::request(&format!("W{index}"), &[("WorkflowName", "wait")]));
    let requests: Vec<_> = (0..WAITING).map(start).collect();
    let seconds = time(|| {
        http::send_all(rig.address, 64, &requests, http::expect("isNegative>false<"));
        await_sql(rig, &format!("SELECT count(*) = {} FROM open_tasks WHERE state = 'waiting'", 2 * WAITING));
    });
    report("starting 10,000 runs that wait", crate::rate(WAITING, seconds));
    measure("with 10,000 waiting runs");

    for index in 0..200 {
        rig.run(&data::small_load(&format!("for_W{index}"), data::security(index, 1)));
        http::send_all(
            rig.address,
            1,
            &[http::get(&format!("/eagle/v2/tasks/W{index}?wait=60"))],
            http::expect(">SUCCESS<"),
        );
    }
    let delays =
        "SELECT run.finished_at - load.finished_at FROM generate_series(0, 199) AS number, tasks run, tasks load
                  WHERE run.from_client AND run.correlation_id = 'W' || number
                    AND load.from_client AND load.correlation_id = 'for_W' || number";
    report("from the end of a load to the end of the run that waited for it", percentiles(rig, delays));
    report("peak memory", format!("{} MB", rig.peak_memory()));
}

fn runs(indexes: Range<u64>, action: &str) -> Vec<String> {
    let request = |index: u64| {
        let file = data::zipped(data::security(index, 0));
        data::request(&format!("R{index}"), &[("WorkflowName", "three"), ("WorkflowData", "load.zip"), ("Data", &file)])
    };
    indexes.map(|index| http::post(action, &request(index))).collect()
}

fn await_sql(rig: &Rig, condition: &str) {
    while rig.sql(condition) != "t" {
        sleep(Duration::from_millis(100));
    }
}

/// `delays` is a query for intervals.
fn percentiles(rig: &Rig, delays: &str) -> String {
    let at =
        |share| format!("round(extract(epoch FROM percentile_disc({share}) WITHIN GROUP (ORDER BY delay)) * 1000, 1)");
    rig.sql(&format!(
        "SELECT format('median %s ms, 99%% within %s ms', {}, {}) FROM ({delays}) all_of(delay)",
        at(0.5),
        at(0.99)
    ))
}

/// Returns the runs a second, and the median milliseconds between two steps.
fn dbos(rig: &Rig, processes: u64, threads: u32) -> (f64, f64) {
    rig.sql("TRUNCATE peer_records");
    rig.settle();
    let start = |number: u64| {
        let path = rig.path(&format!("requests{number}"));
        let files = (number..PEER_RUNS).step_by(processes as usize).map(|index| data::zipped(data::security(index, 0)));
        fs::write(&path, files.collect::<Vec<_>>().join("\n")).unwrap();
        let mut python = Command::new("target/python/bin/python");
        python.arg("benches/peers/dbos_steps.py").arg(path).arg(threads.to_string());
        let mut process = rig.connect(python.stdin(Stdio::piped()).stdout(Stdio::piped())).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines().map(Result::unwrap);
        assert!(lines.any(|line| line == "ready"), "the peer starts");
        (process, lines)
    };
    let mut peers: Vec<_> = (0..processes).map(start).collect();
    peers.iter_mut().for_each(|(process, _)| writeln!(process.stdin.take().unwrap()).unwrap());
    let (mut slowest, mut delay) = (0.0_f64, 0.0);
    for (mut process, mut lines) in peers {
        let figures: Vec<f64> = lines.next().unwrap().split(' ').map(|figure| figure.parse().unwrap()).collect();
        (slowest, delay) = (slowest.max(figures[0]), figures[1]);
        assert!(process.wait().unwrap().success());
    }
    assert_eq!(rig.sql("SELECT count(*) FROM peer_records"), PEER_RUNS.to_string());
    (PEER_RUNS as f64 / slowest, delay)
}
