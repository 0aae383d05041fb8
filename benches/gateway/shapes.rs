//! Loads of other shapes than a file of new securities, each at one size and at ten times that.

use crate::rig::Rig;
use crate::{data, rate, report};

pub fn run() {
    for count in [30_000, 300_000] {
        println!("  {count} records that refer to as many securities");
        dependents(count);
    }
    for count in [10_000, 100_000] {
        let (rig, archive) = (Rig::start(), data::archive_of_members((0..count).map(|index| data::security(index, 0))));
        let seconds = rig.load(archive.path());
        assert_eq!(rig.count("genericSMF"), count);
        report(&format!("a zip of {count} members"), format!("{}, {} MB", rate(count, seconds), rig.peak_memory()));
    }
    for fields in [200, 2_000] {
        const COUNT: u64 = 3_000;
        let rig = Rig::start();
        let [new, changed] = [0, 1].map(|version| {
            rig.load(data::archive((0..COUNT).map(|index| data::wide_security(index, fields, version))).0.path())
        });
        assert_eq!(rig.count("genericSMF"), COUNT);
        report(
            &format!("{COUNT} securities of {fields} fields"),
            format!("new {new:.2} s, changed {changed:.2} s, {} MB", rig.peak_memory()),
        );
    }
}

fn dependents(count: u64) {
    let rig = Rig::start();
    let load = |what: &str, transaction: &dyn Fn(u64) -> String, status: &str| {
        let archive = data::archive((0..count).map(transaction)).0;
        report(&format!("  {what}"), rate(count, rig.load_to(archive.path(), status)));
    };
    load("prices that all fail, since no security is there", &data::price, "FAILED");
    let referents = (0..count).map(|index| data::security(index, 0)).chain((0..count / 100).map(data::entity));
    rig.load(data::archive(referents).0.path());
    load("positions by ISIN, right after their securities", &data::position, "SUCCESS");
    load("the same again, unchanged", &data::position, "SUCCESS");
    let next_position = |index: u64| {
        data::position(index)
            .replace("03-02", "03-03")
            .replace("0302^", "0303^")
            .replace(&data::cusip(index), &data::cusip(index % (count / 10)))
    };
    load("positions of the next day, in a tenth of the securities", &next_position, "SUCCESS");
    load("prices by primary id", &data::price, "SUCCESS");
    load("trades without an id, by CUSIP", &data::trade, "SUCCESS");
    assert_eq!(
        ["warehousePosition", "issuePrice", "warehouseTrade"].map(|feed| rig.count(feed)),
        [2 * count, count, count]
    );
    report("  peak memory", format!("{} MB", rig.peak_memory()));
}
