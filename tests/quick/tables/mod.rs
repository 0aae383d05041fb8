//! How tables are read, with no server.

mod mappings;
mod properties;
mod saved_files;
mod workbooks;

use std::path::Path;
use std::{fs, io};

use eaglegate::formats::data_file::DataFile;
use eaglegate::formats::eagleml::data::{Object, Visitor};
use eaglegate::formats::limits::Limits;
use eaglegate::formats::tables::Mappings;
use eaglegate::formats::xml::Element;
use eaglegate::platform::definitions::Problems;
use eaglegate::records::Feeds;

const HOLDINGS: &str = "object = 'warehousePosition'\n[columns]\n\
    Fund = 'entityId'\nCUSIP = 'cusip'\n'As of' = 'effectiveDate'\nQuantity = 'quantity'\nNote = 'note'\n";

struct Reader {
    mappings: Mappings,
    limits: Limits,
}

#[derive(Debug)]
struct Read {
    line: u64,
    body: String,
    batch_key: Option<String>,
    problem: Option<String>,
}

impl Reader {
    /// The mapping is for files of any name. An empty text means that there is none.
    fn new(mapping: &str) -> Self {
        let (folder, mut problems) = (tempfile::tempdir().unwrap(), Problems::default());
        if !mapping.is_empty() {
            fs::write(folder.path().join("own.toml"), format!("files = '*'\n{mapping}")).unwrap();
        }
        let feeds = Feeds::load(Path::new(""), &mut problems);
        let mappings = eaglegate::workflows::mappings::load(folder.path(), &feeds, &mut problems);
        assert!(problems.0.is_empty(), "{problems}");
        Self { mappings, limits: Limits::default() }
    }

    fn objects(&self, name: &str, mut content: &[u8]) -> Result<Vec<Read>, String> {
        struct Collector(Vec<Read>);

        impl Visitor for Collector {
            fn object(&mut self, Object { line, body, problem, instructions, .. }: Object<'_>) -> io::Result<()> {
                self.0.push(Read { line: line.unwrap_or(0), body, batch_key: instructions.batch_key.clone(), problem });
                Ok(())
            }

            fn passed_over(&mut self, element: Element<'_>) {
                panic!("{element:?} was passed over");
            }
        }

        let mut collector = Collector(Vec::new());
        let file = DataFile { name, mapping: None, object_type: None, mappings: &self.mappings, limits: &self.limits };
        file.read(&mut content, &mut collector).map(|_| collector.0).map_err(|error| error.to_string())
    }

    /// The values of each row with `|` between them, or its line and its problem. A refused file gives the cause.
    fn values(&self, content: impl AsRef<[u8]>) -> String {
        let row = |Read { line, body, problem, .. }: Read| match problem {
            Some(problem) => format!("line {line}: {problem}"),
            None => Element::new(&body).children().map(Element::text).collect::<Vec<_>>().join("|"),
        };
        let rows = self.objects("file", content.as_ref()).map(|rows| rows.into_iter().map(row).collect::<Vec<_>>());
        rows.map_or_else(|problem| format!("refused: {problem}"), |rows| rows.join("\n"))
    }

    #[track_caller]
    fn says(&self, content: impl AsRef<[u8]>, part: &str) {
        let values = self.values(content);
        assert!(values.contains(part), "expected {part:?} in {values:.1000}");
    }
}

fn fixture(name: &str) -> Vec<u8> {
    fs::read(format!("tests/fixtures/tables/{name}")).unwrap()
}
