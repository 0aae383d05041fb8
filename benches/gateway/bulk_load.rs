//! Large archives, beside a Python script of lxml's `iterparse` into COPY and one upsert.

use std::path::Path;
use std::process::Command;

use crate::rig::Rig;
use crate::{data, median, rate, report, time};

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

fn python(rig: &Rig, archive: &Path) -> f64 {
    time(|| _ = rig.client(Command::new("target/python/bin/python").arg("benches/peers/lxml_copy.py").arg(archive)))
}
