//! A full sync beside our own extract plus load, and small deltas, over the web service.

use std::fs;

use crate::rig::{PASSWORD, Rig};
use crate::{data, median, report, time};

const SECURITIES: u64 = 200_000;
const PRICES: u64 = 50_000;
const POSITIONS: u64 = 50_000;

pub fn run() {
    let hub = Rig::start();
    let records = (0..POSITIONS / 100).map(data::entity).chain((0..SECURITIES).map(|index| data::security(index, 0)));
    let records = records.chain((0..PRICES).map(data::price)).chain((0..POSITIONS).map(data::position));
    hub.load(data::archive(records).0.path());

    let alone = || {
        let spoke = Rig::start();
        hub.settle();
        let request = data::request("X_{GUID}", &[("WorkflowName", "eagle_wrf_generic_extract")]);
        let extracting = time(|| _ = hub.run(&request));
        let archive = fs::read_dir(hub.path("data/msgcenter/cmw/extracts")).unwrap().next().unwrap().unwrap().path();
        extracting + spoke.load(&archive)
    };
    let plain = median(vec![alone(), alone(), alone()]);
    report(&format!("extract plus load of {} records", SECURITIES + PRICES + POSITIONS), format!("{plain:.2} s"));

    for (round, (by_push, mixed)) in
        [(true, "NO"), (false, "NO"), (true, "YES"), (false, "YES")].into_iter().enumerate()
    {
        let sid = format!("S{round}");
        let spoke = Rig::with_files(&[("eaglegate.toml", format!("region = '{sid}'"))]);
        link(&hub, "hub", "HUB", &format!("<SPOKE SID='{sid}'>{}</SPOKE>", service_of(&spoke, mixed)));
        link(&spoke, "spoke", "SPOKE", &service_of(&hub, mixed));
        let run = |profile: &str| {
            let request = data::request("I_{GUID}", &[("ProfileName", profile), ("SpokeSID", &sid)]);
            time(|| _ = if by_push { &hub } else { &spoke }.run(&request))
        };
        hub.settle();
        let (full, way) = (run("eagle_wrf_i2i_full"), if by_push { "push" } else { "pull" });
        let what = format!("full {way}{}", if mixed == "YES" { ", mixed delivery" } else { "" });
        report(&what, format!("{full:.2} s, {:.2}x, spoke {} MB", full / plain, spoke.peak_memory()));
        if mixed == "NO" {
            let tiny = (0..9).map(|index| {
                hub.load(data::archive([data::security(index, 1 + round as u64)].into_iter()).0.path());
                run("eagle_wrf_i2i_delta")
            });
            let (tiny, empty) = (median(tiny.collect()), median((0..9).map(|_| run("eagle_wrf_i2i_delta")).collect()));
            report(
                &format!("  delta {way} of one record; of none"),
                format!("{:.0} ms; {:.0} ms", tiny * 1e3, empty * 1e3),
            );
        }
        let content = "SELECT count(*), sum(hashtext(body)::bigint) FROM records WHERE NOT deleted";
        assert_eq!(spoke.sql(content), hub.sql(content));
    }
    report("the hub's peak memory, its first load included", format!("{} MB", hub.peak_memory()));
}

fn link(rig: &Rig, side: &str, flag: &str, settings: &str) {
    let file = rig.path(&format!("dynamic/msgcenter/customer/i2i_config_{side}.inc"));
    fs::write(file, format!("<CODE>:W_I2I_IS_{flag}: := 'YES';</CODE>{settings}")).unwrap();
}

fn service_of(other: &Rig, mixed: &str) -> String {
    format!(
        "<CODE>:w_i2i_web_service_url: := 'http://{}/EagleMLWebService20'; :w_i2i_web_service_user: := 'admin';
         :w_i2i_web_service_pass: := '{PASSWORD}'; :w_i2i_mixed_delivery: := '{mixed}';</CODE>",
        other.address
    )
}
