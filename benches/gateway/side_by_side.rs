//! One-record loads of another feed, while large loads run.

use std::time::Duration;

use crate::rig::Rig;
use crate::{data, rate, report, time};

const COUNT: u64 = 600_000;

pub fn run() {
    let securities = data::archive((0..COUNT).map(|index| data::security(index, 0))).0;
    let issuers = data::archive((0..COUNT).map(data::issuer)).0;
    for (what, archives) in
        [("securities", vec![&securities]), ("securities and as many issuers", vec![&securities, &issuers])]
    {
        let (rig, mut waits) = (Rig::start(), Vec::new());
        let seconds = time(|| {
            std::thread::scope(|scope| {
                let large: Vec<_> = archives.iter().map(|archive| scope.spawn(|| rig.load(archive.path()))).collect();
                while !large.iter().all(|load| load.is_finished()) {
                    let small = data::small_load("SMALL_{GUID}", data::entity(waits.len() as u64));
                    waits.push(time(|| _ = rig.run(&small)));
                    std::thread::sleep(Duration::from_millis(20));
                }
            })
        });
        assert_eq!([rig.count("genericSMF"), rig.count("genericEntity")], [COUNT, waits.len() as u64]);
        waits.sort_by(f64::total_cmp);
        let [median, high, longest] = [50, 95, 100].map(|percent| 1e3 * waits[(waits.len() - 1) * percent / 100]);
        report(
            &format!("{COUNT} {what}"),
            format!("{}, {} MB", rate(COUNT * archives.len() as u64, seconds), rig.peak_memory()),
        );
        report(
            &format!("  {} one-record loads meanwhile", waits.len()),
            format!("median {median:.1} ms, 95th percentile {high:.1} ms, longest {longest:.0} ms"),
        );
    }
}
