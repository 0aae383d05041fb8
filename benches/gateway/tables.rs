//! A CSV file and a workbook through a mapping, beside pandas or openpyxl into COPY and one upsert.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::Command;

use crate::rig::Rig;
use crate::{data, median, rate, report, time};

const CSV_ROWS: u64 = 300_000;
const WORKBOOK_ROWS: u64 = 100_000;
const HEADER: &str = "CUSIP,Name,ISIN,Currency,Country,Coupon,Maturity,Type,As of,House id";
/// `benches/peers/table_copy.py` builds the same records.
const MAPPING: &str = r#"
files = "securities_*"
object = "genericSMF"

[columns]
CUSIP = "primaryAssetId"
Name = "issueName"
ISIN = "isin"
Currency = "assetCurrency"
Country = "issueCountry"
Coupon = "couponRate"
Maturity = "maturityDate"
Type = "processingSecurityType"
"As of" = "effectiveDate"
"House id" = { xref = "HOUSE" }

[constants]
primaryAssetType = "CUSIP"
sourceName = "VENDOR"
"#;

pub fn run() {
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let csv = |rows: u64, version: u64| {
        let path = folder.path().join(format!("securities_{rows}_{version}.csv"));
        write_csv(&path, rows, version);
        path
    };
    let workbook = |version| {
        let path = folder.path().join(format!("securities_{version}.xlsx"));
        assert!(peer("workbook", &csv(WORKBOOK_ROWS, version)).arg(&path).status().unwrap().success());
        path
    };
    compare("CSV", "pandas", CSV_ROWS, [&csv(CSV_ROWS, 0), &csv(CSV_ROWS, 1)]);
    compare("workbook", "openpyxl", WORKBOOK_ROWS, [&workbook(0), &workbook(1)]);

    let rig = start();
    load(&rig, &csv(10 * CSV_ROWS, 0));
    report(&format!("peak memory for {} rows of CSV", 10 * CSV_ROWS), format!("{} MB", rig.peak_memory()));
}

/// The second of the `files` changes every record of the first.
fn compare(format: &str, library: &str, rows: u64, files: [&Path; 2]) {
    let (mut times, mut memory): ([Vec<f64>; 4], _) = Default::default();
    for _ in 0..3 {
        let rig = start();
        for (file, pair) in files.into_iter().zip(times.chunks_mut(2)) {
            pair[0].push(load(&rig, file));
            rig.settle();
            pair[1].push(time(|| _ = rig.client(&mut peer(library, file))));
            rig.settle();
        }
        let equal = rig.sql("SELECT count(*) FROM records JOIN peer_securities USING (key, body)");
        assert_eq!(equal, rows.to_string(), "both have stored the same records");
        memory = rig.peak_memory().max(memory);
    }
    let [ours, peer, ours_again, peer_again] = times.map(median);
    let versus =
        |ours: f64, peer: f64| format!("{}, {library} {}: {:.1}x", rate(rows, ours), rate(rows, peer), peer / ours);
    report(&format!("{rows} new securities, {format}"), versus(ours, peer));
    report("the same again, every record changed", versus(ours_again, peer_again));
    report("peak memory", format!("{memory} MB"));
}

fn start() -> Rig {
    Rig::with_files(&[("mappings/vendor.toml", MAPPING.into())])
}

/// Returns the seconds that the command takes, from its start to the TSR.
fn load(rig: &Rig, file: &Path) -> f64 {
    time(|| rig.command(&["send", file.to_str().unwrap(), "--wait"]))
}

fn peer(mode: &str, file: &Path) -> Command {
    let mut command = Command::new("target/python/bin/python");
    command.args(["benches/peers/table_copy.py", mode]).arg(file);
    command
}

fn write_csv(path: &Path, rows: u64, version: u64) {
    let mut out = BufWriter::new(File::create(path).unwrap());
    writeln!(out, "{HEADER}").unwrap();
    for index in 0..rows {
        let (cusip, noise) = (data::cusip(index), (index + 1).wrapping_mul(0xD6E8_FEB8_6659_FD93) >> 16);
        // An odd number of thousandths has no zero at its end, which a workbook would drop.
        let (coupon, year, issuer) = ((noise % 4_000 + version) * 2 + 1, 2027 + noise % 30, noise % 9_973);
        let (currency, country) = [("USD", "US"), ("EUR", "DE"), ("GBP", "GB"), ("JPY", "JP")][(noise % 4) as usize];
        let (name, coupon) =
            (format!("Issuer {issuer} & Co {year}"), format!("{}.{:03}", coupon / 1_000, coupon % 1_000));
        writeln!(
            out,
            "{cusip},{name},US{cusip}1,{currency},{country},{coupon},{year}-06-15,DBIBFD,2026-03-02,H-{index}"
        )
        .unwrap();
    }
    out.flush().unwrap();
}
