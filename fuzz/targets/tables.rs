//! CSV, STAR, JSON and workbooks, with and without a mapping.

use std::collections::HashSet;
use std::path::Path;
use std::{fs, io};

use eaglegate::formats::data_file::DataFile;
use eaglegate::formats::eagleml::data::{Object, Visitor};
use eaglegate::formats::limits::Limits;
use eaglegate::formats::xml::Element;
use eaglegate::platform::definitions::Problems;
use eaglegate::records::{Feeds, Record};
use eaglegate::workflows::mappings;

use super::{Target, assert_well_formed_element};

const PLAIN: &str = "object = 'warehousePosition'\noptional_columns = true\n[constants]\nsourceName = 'C'\n[columns]\n\
    Fund = 'entityId'\nCUSIP = { xref = 'CUSIP' }\n'As of' = 'effectiveDate'\nQuantity = 'quantity'\nNote = 'notes/note'\n\
    Side = { field = 'action', codes = { D = 'DELETE' } }";
const STRICT: &str = "extends = 'plain'\nbatch = true\ndate_format = '%d/%m/%y'\n\
    [trailer]\nlabel = 'Total'\ncount_cell = 2\ntotal_of = 'Quantity'";

pub fn target() -> Target {
    let (folder, mut problems) = (tempfile::tempdir().unwrap(), Problems::default());
    fs::write(folder.path().join("plain.toml"), PLAIN).unwrap();
    fs::write(folder.path().join("strict.toml"), STRICT).unwrap();
    let feeds = Feeds::load(Path::new(""), &mut problems);
    let mappings = mappings::load(folder.path(), &feeds, &mut problems);
    assert!(problems.0.is_empty(), "{problems}");
    let limits = Limits { workbook_size: 4 << 20, ..Limits::default() };
    Box::new(move |input| {
        for mapping in [None, Some("plain"), Some("strict"), Some("eagle_trades")] {
            let file = DataFile { name: "file", mapping, object_type: None, mappings: &mappings, limits: &limits };
            let mut checker = Checker { feeds: &feeds, line: 0, names: HashSet::new() };
            let (mut foreseen, is_whole) = (HashSet::new(), file.read(&mut &*input, &mut checker).is_ok());
            let note = |name: &str| {
                foreseen.insert(name.to_owned());
                Ok(())
            };
            if file.for_each_object_name(&mut &*input, note).is_ok() && is_whole {
                assert!(checker.names.is_subset(&foreseen), "the lane knows each feed that a load writes");
            }
        }
    })
}

struct Checker<'a> {
    feeds: &'a Feeds,
    line: u64,
    /// The types of the objects that could be read.
    names: HashSet<String>,
}

impl Visitor for Checker<'_> {
    fn object(&mut self, object: Object<'_>) -> io::Result<()> {
        assert_well_formed_element(&object.body);
        if let Some(line) = object.line {
            assert!(std::mem::replace(&mut self.line, line) < line, "a failure names its row by the line");
        }
        let name = Element::new(&object.body).name().to_owned();
        let (is_bad, feed) = (object.problem.is_some(), self.feeds.of(&name));
        assert!(Record::new(feed, object).problem.is_some() || !is_bad);
        self.names.extend((!is_bad).then_some(name));
        Ok(())
    }

    fn passed_over(&mut self, element: Element<'_>) {
        assert!(!element.name().is_empty());
    }
}
