//! Turns a load's input into steps. Nothing here touches the database.

use std::collections::BTreeSet;
use std::io::{self, BufRead};
use std::sync::Arc;

use super::failures::Applied;
use super::held::Held;
use super::step::Sender;
use crate::formats::archive;
use crate::formats::eagleml::data::{self, Object, Visitor};
use crate::formats::eagleml::{Code, FileSummary, Reason};
use crate::formats::xml::{Cause, Element, Reader};
use crate::platform::arrivals::decoded_name;
use crate::platform::payloads::Payload;
use crate::records::{Entry, Place, Record, Run, Step};
use crate::workflows::Context;

/// Of each kind of name that a TSR warns about, it lists this many at most.
const MOST_NAMES: usize = 100;

pub(super) struct Source {
    pub run: Arc<Run>,
    pub name: String,
    pub payload: Payload,
    pub applied: Applied,
    /// Why it is not to be read at all.
    pub refusal: Option<Reason>,
}

/// What the reading of one input found.
#[derive(Default)]
pub(super) struct Reading {
    pub files: Vec<FileSummary>,
    /// Why the archive or some of its files could not be read.
    pub damage: Vec<Reason>,
    pub undefined_types: BTreeSet<String>,
    pub passed_over: BTreeSet<String>,
}

/// An error is the gateway's own, such as a full disk. What is wrong with an input is in its [`Reading`].
pub(super) fn read_all(context: &Context, sources: Vec<Source>, mut sender: Sender) -> io::Result<Vec<Reading>> {
    let readings = sources.iter().map(|source| {
        InputReader {
            context,
            source,
            sender: &mut sender,
            held: Held::default(),
            reading: Reading::default(),
            transaction: Place::default(),
        }
        .read()
    });
    let readings = readings.collect::<io::Result<_>>()?;
    sender.flush()?;
    Ok(readings)
}

struct InputReader<'a> {
    context: &'a Context,
    source: &'a Source,
    sender: &'a mut Sender,
    held: Held,
    reading: Reading,
    /// The place of the first object of the transaction that is being read.
    transaction: Place,
}

impl InputReader<'_> {
    fn read(mut self) -> io::Result<Reading> {
        let (arrivals, source) = (&self.context.arrivals, self.source);
        if let Some(refusal) = &source.refusal {
            return Ok(Reading { damage: vec![refusal.clone()], ..self.reading });
        }
        let name = decoded_name(&source.name).unwrap_or(&source.name);
        let input = arrivals.payloads.open(&source.payload)?;
        let read =
            archive::for_each_member(input, name, &arrivals.limits, |name, content| Ok(self.read_file(name, content)?));
        match read {
            Ok(()) => {}
            Err(archive::Error::Io(error)) => return Err(error),
            Err(error) => {
                let code =
                    if matches!(error, archive::Error::Exceeded(_)) { Code::LimitExceeded } else { Code::DamagedFile };
                self.reading.damage.push(Reason::error(code, format!("{name} cannot be loaded: {error}.")));
            }
        }
        self.held.release(&self.context.feeds, source, &self.reading.files, self.sender)?;
        self.sender.send(Step::EndLoad(source.run.clone()))?;
        Ok(self.reading)
    }

    fn read_file(&mut self, name: &str, content: archive::Content<'_>) -> io::Result<()> {
        self.reading.files.push(FileSummary { file_name: format!("{name:.500}"), ..FileSummary::default() });
        self.sender.begin_file();
        let damage = match content {
            Ok(content) => self.read_records(content)?,
            Err(problem) => Some((Code::DamagedFile, problem)),
        };
        self.sender.end_file(damage.is_none(), self.source.run.task_id, self.reading.files.len() as i32 - 1);
        if let Some((code, problem)) = damage {
            self.file().damaged = true;
            self.reading.damage.push(Reason::error(code, format!("Nothing of {name:.500} was loaded: {problem}.")));
        }
        Ok(())
    }

    fn read_records(&mut self, content: &mut dyn BufRead) -> io::Result<Option<(Code, String)>> {
        let mut reader = Reader::new(content, None, &self.context.arrivals.limits);
        let Err(error) = data::read(&mut reader, self) else { return Ok(None) };
        Ok(Some(match error.cause {
            Cause::Io(error) if error.raw_os_error().is_some() => return Err(error),
            Cause::Io(error) => (Code::DamagedFile, format!("the archive is truncated or damaged ({error})")),
            Cause::Exceeded(_) => (Code::LimitExceeded, error.to_string()),
            _ => (Code::DamagedFile, error.to_string()),
        }))
    }

    fn file(&mut self) -> &mut FileSummary {
        self.reading.files.last_mut().expect("records come from a file")
    }
}

impl Visitor for InputReader<'_> {
    fn object(&mut self, object: Object<'_>) -> io::Result<()> {
        self.sender.check()?;
        let file = self.file();
        file.total_records += 1;
        let kind = object.transaction_kind;
        if file.r#type.len() < 200 && !file.r#type.split(',').any(|each| each.eq_ignore_ascii_case(kind)) {
            file.r#type.extend([if file.r#type.is_empty() { "" } else { "," }, &kind.to_ascii_uppercase()]);
        }
        let number = file.total_records.cast_signed();
        let place = Place { file: self.reading.files.len() as i32 - 1, number };
        if object.is_first {
            self.transaction = place;
        }

        let (feed, Source { run, applied, .. }) =
            (self.context.feeds.of(Element::new(&object.body).name()), self.source);
        if !feed.is_defined {
            note(&mut self.reading.undefined_types, &feed.name);
        }
        match feed.stands_alone() {
            true if applied.contains(place) => Ok(()),
            // A retry must first learn what later loads have written.
            true if !run.is_retry => {
                let (run, record) = (run.clone(), Record::new(feed, object));
                self.sender.send(Step::Apply(Box::new(Entry {
                    run,
                    place,
                    transaction: self.transaction,
                    record,
                    is_applied: false,
                    may_repeat: true,
                })))
            }
            _ => self.held.add(&feed, place, self.transaction, &object),
        }
    }

    fn passed_over(&mut self, element: Element<'_>) {
        note(&mut self.reading.passed_over, element.name());
    }
}

fn note(names: &mut BTreeSet<String>, name: &str) {
    if names.len() < MOST_NAMES && !names.contains(name) {
        names.insert(format!("{name:.200}"));
    }
}
