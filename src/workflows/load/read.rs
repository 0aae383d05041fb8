//! Turns a load's input into commands for the lane. Nothing here touches the database.

use std::collections::BTreeSet;
use std::io::{self, BufRead};
use std::sync::Arc;

use super::commands::CommandSender;
use super::deferred::DeferredRecords;
use super::dry_run::Preview;
use super::failures::Applied;
use super::row_sums::RowSums;
use super::unpack;
use crate::delivery::profiles::Profiles;
use crate::formats::archive;
use crate::formats::data_file::{self, DataFile};
use crate::formats::eagleml::data::{Object, Visitor};
use crate::formats::eagleml::{Code, FileSummary, Reason};
use crate::formats::tables::{Guard, Mappings};
use crate::formats::xml::Element;
use crate::platform::arrivals::{Arrivals, decoded_name};
use crate::platform::payloads::Payload;
use crate::records::{Feeds, InputPlace, InputRecord, KeyedBy, LoadStep, Record, Run};
use crate::workflows::Definitions;

/// A TSR warns about at most this many undefined types, and as many elements that were passed over.
const MOST_NAMES: usize = 100;

pub(super) struct LoadInput {
    pub run: Arc<Run>,
    pub name: String,
    pub payload: Payload,
    pub signed_by: Option<String>,
    pub deletes: bool,
    pub mapping: Option<String>,
    pub object_type: Option<String>,
    pub is_dry_run: bool,
    pub applied: Applied,
    /// If this is set, the input is not read and the load fails for this reason.
    pub refusal: Option<Reason>,
}

/// What was found while one input was read.
#[derive(Default)]
pub(super) struct ReadSummary {
    pub files: Vec<FileSummary>,
    /// For each file that is a table, the bounds that its mapping has set.
    pub tables: Vec<Option<Guard>>,
    pub row_sums: RowSums,
    pub preview: Preview,
    /// In a retry, a table whose stored rows now read differently. The retry then has no effect.
    pub changed_table: Option<String>,
    /// Why the archive or some of its files could not be read.
    pub damage: Vec<Reason>,
    pub undefined_types: BTreeSet<String>,
    pub passed_over: BTreeSet<String>,
}

/// An error means a fault of the gateway, such as a full disk. What is wrong with an input is in its [`ReadSummary`].
pub(super) fn read_all(
    arrivals: &Arrivals,
    definitions: &Definitions,
    inputs: Vec<LoadInput>,
    mut sender: CommandSender,
) -> io::Result<Vec<ReadSummary>> {
    let summaries = inputs.iter().map(|input| {
        InputReader {
            arrivals,
            feeds: &definitions.feeds,
            mappings: &definitions.mappings,
            input,
            sender: &mut sender,
            deferred: DeferredRecords::default(),
            summary: ReadSummary::default(),
            transaction: InputPlace::default(),
            min_rows: None,
        }
        .read(&definitions.profiles)
    });
    let summaries = summaries.collect::<io::Result<_>>()?;
    sender.flush()?;
    Ok(summaries)
}

struct InputReader<'a> {
    arrivals: &'a Arrivals,
    feeds: &'a Feeds,
    mappings: &'a Mappings,
    input: &'a LoadInput,
    sender: &'a mut CommandSender,
    deferred: DeferredRecords,
    summary: ReadSummary,
    /// The place of the first object of the transaction that is being read.
    transaction: InputPlace,
    /// The most rows that a feed of this file asks of a table. A feed of batches asks that of each batch instead.
    min_rows: Option<u64>,
}

impl InputReader<'_> {
    fn read(mut self, profiles: &Profiles) -> io::Result<ReadSummary> {
        let (arrivals, input) = (self.arrivals, self.input);
        if let Some(refusal) = &input.refusal {
            return Ok(ReadSummary { damage: vec![refusal.clone()], ..self.summary });
        }
        let name = decoded_name(&input.name).unwrap_or(&input.name);
        let file = arrivals.payloads.open(&input.payload)?;
        let read = unpack::for_each_file(
            file,
            name,
            &arrivals.limits,
            profiles,
            input.signed_by.as_deref(),
            |name, content| Ok(self.read_file(name, content)?),
        );
        match read {
            Ok(()) => {}
            Err(archive::Error::Io(error)) => return Err(error),
            Err(error) => {
                let code =
                    if matches!(error, archive::Error::Exceeded(_)) { Code::LimitExceeded } else { Code::DamagedFile };
                self.summary.damage.push(Reason::error(code, format!("{name} cannot be loaded: {error}.")));
            }
        }
        if let Some(file) = self.summary.row_sums.first_changed(&input.applied.row_sums, &self.summary.files) {
            self.summary.changed_table = Some(file.file_name.clone());
            return Ok(self.summary);
        }
        self.deferred.send_all(self.feeds, input, &self.summary, self.sender)?;
        self.sender.send(LoadStep::EndLoad(input.run.clone()))?;
        Ok(self.summary)
    }

    fn read_file(&mut self, name: &str, content: archive::Content<'_>) -> io::Result<()> {
        self.summary.files.push(FileSummary { file_name: format!("{name:.500}"), ..FileSummary::default() });
        self.summary.tables.push(None);
        self.min_rows = None;
        self.sender.begin_file();
        let damage = match content {
            Ok(content) => self.read_records(name, content)?,
            Err(problem) => Some((Code::DamagedFile, problem)),
        };
        self.sender.end_file(damage.is_none(), self.input.run.task_id, self.summary.files.len() as i32 - 1);
        if let Some((code, problem)) = damage {
            self.file().damaged = true;
            self.summary.damage.push(Reason::error(code, format!("Nothing of {name:.500} was loaded: {problem}.")));
        }
        Ok(())
    }

    /// Returns why nothing of the file may be loaded, if that is so.
    fn read_records(&mut self, name: &str, content: &mut dyn BufRead) -> io::Result<Option<(Code, String)>> {
        let object_type = self.input.object_type.as_deref();
        let (mapping, limits) = (self.input.mapping.as_deref(), &self.arrivals.limits);
        let guard = match (DataFile { name, mapping, object_type, mappings: self.mappings, limits }).read(content, self)
        {
            Ok(None) => return Ok(None),
            Ok(Some(guard)) => guard,
            Err(data_file::Error::Io(error)) => return Err(error),
            Err(data_file::Error::Exceeded(problem)) => return Ok(Some((Code::LimitExceeded, problem))),
            Err(data_file::Error::Unreadable(problem)) => return Ok(Some((Code::DamagedFile, problem))),
        };
        let (index, rows) = (self.summary.files.len() - 1, self.file().total_records);
        self.summary.tables[index] = Some(guard);
        // A table of which rows are stored has passed before, perhaps by force.
        let is_waived = self.input.run.is_forced || self.input.applied.row_sums.get(index).is_some_and(Option::is_some);
        Ok(guard.min_rows.or(self.min_rows).filter(|least| rows < *least && !is_waived).map(|least| {
            let remedy = "If it is whole, `eaglegate retry --force` loads it";
            (
                Code::TooFewRows,
                format!("it may be cut short, since it has {rows} rows and min_rows is {least}. {remedy}"),
            )
        }))
    }

    fn file(&mut self) -> &mut FileSummary {
        self.summary.files.last_mut().expect("records come from a file")
    }
}

impl Visitor for InputReader<'_> {
    fn object(&mut self, object: Object<'_>) -> io::Result<()> {
        self.sender.check()?;
        let deleting = self.input.deletes.then(|| object.instructions.deleting());
        let object = Object { instructions: deleting.as_ref().unwrap_or(object.instructions), ..object };
        let file = self.file();
        file.total_records += 1;
        let kind = object.transaction_kind;
        if file.r#type.len() < 200 && !file.r#type.split(',').any(|each| each.eq_ignore_ascii_case(kind)) {
            file.r#type.extend([if file.r#type.is_empty() { "" } else { "," }, &kind.to_ascii_uppercase()]);
        }
        let number = object.line.unwrap_or(file.total_records).cast_signed();
        let place = InputPlace { file: self.summary.files.len() as i32 - 1, number };
        if object.is_first {
            self.transaction = place;
        }

        let (feed, LoadInput { run, applied, .. }) = (self.feeds.of(Element::new(&object.body).name()), self.input);
        if !feed.is_defined {
            note(&mut self.summary.undefined_types, &feed.name);
        }
        if object.line.is_some() {
            self.summary.row_sums.add(place, &object, applied.contains(place))?;
            self.min_rows = self.min_rows.max(feed.guard().min_rows.filter(|_| feed.keyed_by != KeyedBy::Batch));
        }
        if self.input.is_dry_run {
            self.summary.preview.add(&object);
        }
        match feed.stands_alone() {
            true if applied.contains(place) => Ok(()),
            // A retry must first learn what later loads have written.
            true if !run.is_retry && !self.input.deletes => {
                let (run, record) = (run.clone(), Record::new(feed, object));
                self.sender.send(LoadStep::Apply(Box::new(InputRecord {
                    run,
                    place,
                    transaction: self.transaction,
                    record,
                    is_applied: false,
                    may_repeat: true,
                    max_removed: None,
                })))
            }
            _ => self.deferred.add(&feed, place, self.transaction, &object),
        }
    }

    fn passed_over(&mut self, element: Element<'_>) {
        note(&mut self.summary.passed_over, element.name());
    }
}

fn note(names: &mut BTreeSet<String>, name: &str) {
    if names.len() < MOST_NAMES && !names.contains(name) {
        names.insert(format!("{name:.200}"));
    }
}
