//! What versions cost in space, and how long it takes to read and to undo them.

use crate::rig::Rig;
use crate::{data, http, median, rate, report, time};

const COUNT: u64 = 300_000;

pub fn run() {
    let rig = Rig::start();
    let [first, changed] =
        [0, 1].map(|version| data::archive((0..COUNT).map(|index| data::security(index, version))).0);
    let size =
        |table: &str| rig.sql(&format!("SELECT pg_total_relation_size('{table}')")).parse::<f64>().unwrap() / 1e6;
    let growth = |what: &str, archive: &std::path::Path, store: f64| {
        let before = ["version_blocks", "journal"].map(size);
        let seconds = rig.load(archive);
        let (versions, journal) = (size("version_blocks") - before[0], size("journal") - before[1]);
        let share = 100.0 * versions / store;
        report(what, format!("{seconds:.2} s, versions +{versions:.1} MB ({share:.1}%), journal +{journal:.1} MB"));
    };
    rig.load(first.path());
    let (store, moment) = (size("records"), chrono::Utc::now().format("%FT%T%.6fZ"));
    report(&format!("the store of {COUNT} securities"), format!("{store:.0} MB"));
    growth("the same again, unchanged", first.path(), store);
    growth("every record changed", changed.path(), store);
    let load = rig.sql("SELECT correlation_id FROM tasks WHERE from_client ORDER BY id DESC LIMIT 1");
    rig.settle();

    let get = |path: String, expected: &str| {
        let request = http::get(&format!("/eagle/v2/{path}"));
        let once = |_| time(|| assert!(http::once(rig.address, &request).contains(expected)));
        format!("{:.1} ms", 1e3 * median((0..5).map(once).collect()))
    };
    let id = data::cusip(7);
    report("the versions of one security", get(format!("securities/versions?primaryassetid={id}"), "UPDATE"));
    report("one security as of before the change", get(format!("securities?primaryassetid={id}&asof={moment}"), &id));
    let moment = moment.to_string();
    let extract = data::request("X_{GUID}", &[("WorkflowName", "eagle_wrf_generic_extract"), ("asof", &moment)]);
    let extracted = format!("totalRecords>{COUNT}<");
    report("all of them as of then, to a zip", rate(COUNT, time(|| assert!(rig.run(&extract).contains(&extracted)))));

    report("the undo of the change", rate(COUNT, time(|| rig.command(&["undo", &load, "--wait"]))));
    assert_eq!(rig.sql("SELECT count(restores) FROM records"), COUNT.to_string());
    report("peak memory", format!("{} MB", rig.peak_memory()));
}
