//! A full extract beside `psql` COPY into `gzip`, and small reads in a small and in a large store.

use std::process::Command;

use crate::rig::Rig;
use crate::{data, http, median, rate, report, time};

const COUNT: u64 = 300_000;

pub fn full() {
    let rig = Rig::start();
    rig.load(data::archive((0..COUNT).map(|index| data::security(index, 0))).0.path());
    rig.settle();
    let peer_file = rig.path("peer.gz");
    let pipeline = format!("psql -Xc 'COPY (SELECT body FROM records) TO STDOUT' | gzip > '{}'", peer_file.display());
    let (mut ours, mut peer, mut size) = (Vec::new(), Vec::new(), 0);
    for _ in 0..3 {
        ours.push(time(|| size = extract(&rig, COUNT, &[("FeedType", "SMFEXTRACT"), ("Compress", "ZIP")])));
        peer.push(time(|| _ = rig.client(Command::new("bash").args(["-o", "pipefail", "-c", &pipeline]))));
    }
    let (ours, peer, peer_size) = (median(ours), median(peer), peer_file.metadata().unwrap().len());
    report(&format!("{COUNT} securities to zip"), format!("{}, {:.1} MB", rate(COUNT, ours), size as f64 / 1e6));
    report("psql COPY into gzip", format!("{}, {:.1} MB", rate(COUNT, peer), peer_size as f64 / 1e6));
    report("ratio", format!("{:.1}x", peer / ours));
    for format in ["EagleML", "JSON", "CSV"] {
        let seconds = time(|| _ = extract(&rig, COUNT, &[("FeedType", "SMFEXTRACT"), ("OutputFormat", format)]));
        report(&format!("to a file of {format}"), rate(COUNT, seconds));
    }
    let seconds = time(|| http::send_all(rig.address, 1, &[http::get("/eagle/v2/securities")], http::expect("]}}\n")));
    report("over REST, as JSON", rate(COUNT, seconds));
    report("peak memory", format!("{} MB", rig.peak_memory()));
}

pub fn large_store() {
    for count in [30_000, 3_000_000] {
        let rig = Rig::start();
        let (archive, size) = data::archive((0..count).map(|index| data::security(index, 0)));
        println!("  a store of {count} securities");
        report(&format!("  their load ({} MB)", size / 1_000_000), rate(count, rig.load(archive.path())));
        let by_primary_id =
            |index: u64| data::position(index).replace("<isin>US", "<cusip>").replace("1</isin>", "</cusip>");
        rig.load(
            data::archive((0..count / 1_000).map(data::entity).chain((0..count / 10).map(by_primary_id))).0.path(),
        );
        let delta = [("FeedType", "SMFEXTRACT"), ("DeltaBased", "Y"), ("DeltaBasedUID", "U"), ("Compress", "ZIP")];
        report("  a first delta of all of them, to zip", rate(count, time(|| _ = extract(&rig, count, &delta))));
        rig.settle();

        let key = |index: u64| {
            http::get(&format!("/eagle/v2/securities?primaryassetid={}", data::cusip(index * 7_919 % count)))
        };
        let lookups: Vec<String> = (0..2_000).map(key).collect();
        let seconds = time(|| http::send_all(rig.address, 1, &lookups, http::expect("issueName")));
        report("  a look-up by key", format!("{:.2} ms", seconds / 2.0));
        let of_entity = |entity: u64| {
            time(|| {
                _ = extract(
                    &rig,
                    100,
                    &[("FeedType", "POSITIONEXTRACT"), ("entityselectionvalue", &format!("F{entity}"))],
                )
            })
        };
        report(
            "  an extract of one entity's 100 positions",
            format!("{:.1} ms", 1e3 * median((0..21).map(of_entity).collect())),
        );
        let of_changes = |version: u64| {
            rig.load(data::archive((0..100).map(|index| data::security(index * 293, version))).0.path());
            time(|| _ = extract(&rig, 100, &delta))
        };
        report("  a delta of 100 changes", format!("{:.1} ms", 1e3 * median((1..22).map(of_changes).collect())));
        report("  peak memory", format!("{} MB", rig.peak_memory()));
    }
}

/// Runs an extract that must give `records`, and returns the size of its file.
fn extract(rig: &Rig, records: u64, parameters: &[(&str, &str)]) -> u64 {
    let status = rig.run(&data::request("X_{GUID}", &[&[("ActionType", "EXTRACT")], parameters].concat()));
    assert!(status.contains(&format!("totalRecords>{records}<")), "{status}");
    let name = status.split("</m:extractFileName>").next().unwrap().rsplit('>').next().unwrap();
    rig.path("data/msgcenter/cmw/extracts").join(name).metadata().unwrap().len()
}
