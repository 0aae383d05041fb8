//! Data files, through keys and merging to the three formats of an extract.

use std::io;
use std::path::Path;

use eaglegate::formats::eagleml::data::{self, Object, Visitor};
use eaglegate::formats::export::{Exported, Format};
use eaglegate::formats::limits::Limits;
use eaglegate::formats::xml::{Element, Reader};
use eaglegate::platform::definitions::Problems;
use eaglegate::records::{Feeds, Record, merge};

use super::{Target, assert_well_formed, assert_well_formed_element};

pub fn target() -> Target {
    let feeds = Feeds::load(Path::new(""), &mut Problems::default());
    Box::new(move |input| {
        let records = read(input, &feeds);
        for record in &records {
            assert_well_formed_element(record.body());
            assert!(!record.identifier().0.is_empty());
            assert!(!record.key_is_missing() || record.problem.is_some());
        }
        records.windows(2).for_each(|pair| check_merge(&pair[0], &pair[1], &feeds));
        check_exports(&records, &feeds);
    })
}

fn check_merge(stored: &Record, update: &Record, feeds: &Feeds) {
    if Element::new(stored.body()).name() == Element::new(update.body()).name() {
        let merged = merge(stored.body(), update.body(), &update.feed);
        assert_well_formed_element(&merged);
        assert_eq!(merge(&merged, update.body(), &update.feed), merged, "an update is applied once");
        let file = format!("<EagleML><referenceTransaction>{merged}</referenceTransaction></EagleML>");
        assert_eq!(read(file.as_bytes(), feeds).len(), 1, "a merged record can be loaded: {merged}");
    }
}

fn check_exports(records: &[Record], feeds: &Feeds) {
    let bodies = |records: &[Record]| records.iter().map(|record| record.body().to_owned()).collect::<Vec<_>>();
    let xml = export(records, Format::EagleML);
    assert_well_formed(&xml);
    assert_eq!(bodies(&read(xml.as_bytes(), feeds)), bodies(records), "an extract loads as what was stored");

    serde_json::from_str::<serde::de::IgnoredAny>(&export(records, Format::Json)).unwrap();

    let csv = export(records, Format::Csv);
    assert_eq!(csv::Reader::from_reader(csv.as_bytes()).records().map(Result::unwrap).count(), records.len());
}

fn export(records: &[Record], format: Format) -> String {
    let mut out = Vec::new();
    let mut exporter = format.begin("reference", &mut out).unwrap();
    for record in records {
        let exported = Exported {
            transaction_kind: "reference",
            batch_key: Some(&record.key),
            body: record.body().into(),
            lists: &record.feed.lists,
            ..Exported::default()
        };
        exporter.record(&exported, &mut out).unwrap();
    }
    exporter.finish(&[], &mut out).unwrap();
    String::from_utf8(out).unwrap()
}

/// Also the records before any damage, which are as good a test.
fn read(input: &[u8], feeds: &Feeds) -> Vec<Record> {
    struct Collector<'a>(&'a Feeds, Vec<Record>);

    impl Visitor for Collector<'_> {
        fn object(&mut self, object: Object<'_>) -> io::Result<()> {
            self.1.push(Record::new(self.0.of(Element::new(&object.body).name()), object));
            Ok(())
        }

        fn passed_over(&mut self, element: Element<'_>) {
            assert!(!element.name().is_empty());
        }
    }

    let mut collector = Collector(feeds, Vec::new());
    _ = data::read(&mut Reader::new(input, None, &Limits::default()), &mut collector);
    collector.1
}
