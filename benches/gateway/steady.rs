//! Twenty minutes of loads that keep changing the same securities, to see whether anything wears out.

use std::time::Duration;

use crate::rig::Rig;
use crate::{data, http, median, report, time};

const PER_SECOND: u64 = 4_000;
const SECURITIES: u64 = 100_000;
const PERIOD: u64 = 240;

pub fn run() {
    let rig = Rig::start();
    // Three versions, so that each load changes its record.
    let request = |index: u64| data::small_load("S_{GUID}", data::security(index % SECURITIES, index / SECURITIES));
    let requests: Vec<String> =
        (0..3 * SECURITIES).map(|index| http::post("RunTaskRequest", &request(index))).collect();
    let mut bursts = requests.chunks(PER_SECOND as usize).cycle();
    for period in 1..=5 {
        let times = bursts.by_ref().take(PERIOD as usize).map(|burst| {
            let seconds = time(|| {
                http::send_all(rig.address, 64, burst, http::expect("isNegative>false<"));
                rig.await_loads();
            });
            std::thread::sleep(Duration::from_secs_f64((1.0 - seconds).max(0.0)));
            seconds
        });
        let times: Vec<f64> = times.collect();
        let (slowest, size) =
            (times.iter().copied().fold(0.0, f64::max), rig.sql("SELECT pg_table_size('records') >> 20"));
        report(
            &format!("until minute {}: a burst of {PER_SECOND} loads each second", period * PERIOD / 60),
            format!(
                "median {:.2} s, slowest {slowest:.2} s; {} MB of memory, records {size} MiB",
                median(times),
                rig.peak_memory()
            ),
        );
    }
    let succeeded = rig.sql("SELECT count(*) FROM tasks WHERE state = 'succeeded'");
    assert_eq!((succeeded, rig.count("genericSMF")), ((5 * PERIOD * (PER_SECOND + 1)).to_string(), SECURITIES));
}
