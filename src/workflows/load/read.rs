//! Turns a load's input into commands for the lane. Nothing here touches the database.

use std::collections::BTreeSet;
use std::io::{self, BufRead};
use std::sync::Arc;

use super::commands::CommandSender;
use super::deferred::DeferredRecords;
use super::failures::Applied;
use super::unpack;
use crate::delivery::profiles::Profiles;
use crate::formats::archive;
use crate::formats::eagleml::data::{self, Object, Visitor};
use crate::formats::eagleml::{Code, FileSummary, Reason};
use crate::formats::xml::{Cause, Element, Reader};
use crate::platform::arrivals::{Arrivals, decoded_name};
use crate::platform::payloads::Payload;
use crate::records::{Feeds, InputPlace, InputRecord, LoadStep, Record, Run};

/// A TSR warns about at most this many undefined types, and as many elements that were passed over.
const MOST_NAMES: usize = 100;

pub(super) struct LoadInput {
    pub run: Arc<Run>,
    pub name: String,
    pub payload: Payload,
    pub signed_by: Option<String>,
    pub deletes: bool,
    pub applied: Applied,
    /// If this is set, the input is not read and the load fails for this reason.
    pub refusal: Option<Reason>,
}

/// What was found while one input was read.
#[derive(Default)]
pub(super) struct ReadSummary {
    pub files: Vec<FileSummary>,
    /// Why the archive or some of its files could not be read.
    pub damage: Vec<Reason>,
    pub undefined_types: BTreeSet<String>,
    pub passed_over: BTreeSet<String>,
}

/// An error means a fault of the gateway, such as a full disk. What is wrong with an input is in its [`ReadSummary`].
pub(super) fn read_all(
    arrivals: &Arrivals,
    feeds: &Feeds,
    profiles: &Profiles,
    inputs: Vec<LoadInput>,
    mut sender: CommandSender,
) -> io::Result<Vec<ReadSummary>> {
    let summaries = inputs.iter().map(|input| {
        InputReader {
            arrivals,
            feeds,
            input,
            sender: &mut sender,
            deferred: DeferredRecords::default(),
            summary: ReadSummary::default(),
            transaction: InputPlace::default(),
        }
        .read(profiles)
    });
    let summaries = summaries.collect::<io::Result<_>>()?;
    sender.flush()?;
    Ok(summaries)
}

struct InputReader<'a> {
    arrivals: &'a Arrivals,
    feeds: &'a Feeds,
    input: &'a LoadInput,
    sender: &'a mut CommandSender,
    deferred: DeferredRecords,
    summary: ReadSummary,
    /// The place of the first object of the transaction that is being read.
    transaction: InputPlace,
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
        self.deferred.send_all(self.feeds, input, &self.summary.files, self.sender)?;
        self.sender.send(LoadStep::EndLoad(input.run.clone()))?;
        Ok(self.summary)
    }

    fn read_file(&mut self, name: &str, content: archive::Content<'_>) -> io::Result<()> {
        self.summary.files.push(FileSummary { file_name: format!("{name:.500}"), ..FileSummary::default() });
        self.sender.begin_file();
        let damage = match content {
            Ok(content) => self.read_records(content)?,
            Err(problem) => Some((Code::DamagedFile, problem)),
        };
        self.sender.end_file(damage.is_none(), self.input.run.task_id, self.summary.files.len() as i32 - 1);
        if let Some((code, problem)) = damage {
            self.file().damaged = true;
            self.summary.damage.push(Reason::error(code, format!("Nothing of {name:.500} was loaded: {problem}.")));
        }
        Ok(())
    }

    fn read_records(&mut self, content: &mut dyn BufRead) -> io::Result<Option<(Code, String)>> {
        let mut reader = Reader::new(content, None, &self.arrivals.limits);
        let Err(error) = data::read(&mut reader, self) else { return Ok(None) };
        Ok(Some(match error.cause {
            Cause::Io(error) if error.raw_os_error().is_some() => return Err(error),
            Cause::Io(error) => (Code::DamagedFile, format!("the archive is truncated or damaged ({error})")),
            Cause::Exceeded(_) => (Code::LimitExceeded, error.to_string()),
            _ => (Code::DamagedFile, error.to_string()),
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
        let number = file.total_records.cast_signed();
        let place = InputPlace { file: self.summary.files.len() as i32 - 1, number };
        if object.is_first {
            self.transaction = place;
        }

        let (feed, LoadInput { run, applied, .. }) = (self.feeds.of(Element::new(&object.body).name()), self.input);
        if !feed.is_defined {
            note(&mut self.summary.undefined_types, &feed.name);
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
