//! Large archives, beside a Python script of lxml's `iterparse` into COPY and one upsert.

use std::path::Path;
use std::process::Command;

use crate::rig::Rig;
use crate::{data, median, report, time};

const COUNT: u64 = 300_000;

pub fn securities() {
    let [(first, size), (changed, _)] =
        [0, 1].map(|version| data::archive((0..COUNT).map(|index| data::security(index, version))));
    let mut times: [Vec<f64>; 4] = Default::default();
    let mut memory = 0;
    for _ in 0..3 {
        let rig = Rig::start();
        for (archive, pair) in [&first, &changed].into_iter().zip(times.chunks_mut(2)) {
            pair[0].push(rig.load(archive.path()));
            rig.settle();
            pair[1].push(python(&rig, archive.path()));
            rig.settle();
        }
        let counts = rig.sql(
            "SELECT count(*), count(DISTINCT security_alias), (SELECT count(*) FROM peer_securities) FROM records",
        );
        assert_eq!(counts, format!("{COUNT}|{COUNT}|{COUNT}"));
        memory = memory.max(rig.peak_memory());
    }
    let [ours, peer, ours_again, peer_again] = times.map(median);
    let versus =
        |ours: f64, peer: f64| format!("{}, Python {}: {:.1}x", rate(COUNT, ours), rate(COUNT, peer), peer / ours);
    report(&format!("{COUNT} new securities ({} MB)", size / 1_000_000), versus(ours, peer));
    report("the same again, every record changed", versus(ours_again, peer_again));
    report("peak memory", format!("{memory} MB"));
}

pub fn dependents() {
    let rig = Rig::start();
    let load = |transactions: &mut dyn Iterator<Item = String>| rig.load(data::archive(transactions).0.path());
    load(&mut (0..COUNT).map(|index| data::security(index, 0)).chain((0..COUNT / 100).map(data::entity)));
    report("positions by ISIN, right after their securities", rate(COUNT, load(&mut (0..COUNT).map(data::position))));
    report("the same again, unchanged", rate(COUNT, load(&mut (0..COUNT).map(data::position))));
    report("prices by primary id", rate(COUNT, load(&mut (0..COUNT).map(data::price))));
    report("peak memory", format!("{} MB", rig.peak_memory()));
}

fn python(rig: &Rig, archive: &Path) -> f64 {
    time(|| _ = rig.client(Command::new("/usr/bin/python3").arg("benches/peers/lxml_copy.py").arg(archive)))
}

pub fn rate(count: u64, seconds: f64) -> String {
    format!("{seconds:.2} s ({:.0}/s)", count as f64 / seconds)
}
