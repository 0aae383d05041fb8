//! Submits a file to a gateway.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read};
use std::path::PathBuf;

use anyhow::{Context, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::{ProgressBar, ProgressStyle};

use super::client::{Client, ConnectionArgs};
use super::status::{await_end, show};
use super::{print, table};
use crate::formats::data_file::Format;
use crate::formats::eagleml::{Code, Reply, outgoing};
use crate::platform::arrivals::decoded_name;
use crate::platform::home::Home;
use crate::workflows::load;

/// A dry run prints at most this many failed records.
const FAILURES_SHOWN: usize = 20;

#[derive(clap::Args)]
pub(super) struct Send {
    /// EagleML, with or without a SOAP envelope, a CSV, Excel, JSON or STAR file, or a zip or gzip of such files
    file: PathBuf,
    /// Read tables by this mapping [default: the one whose `files` has the name of the file]
    #[arg(long, value_name = "NAME")]
    mapping: Option<String>,
    /// Store nothing, and print the first records, the failures and what would change
    #[arg(long)]
    dry_run: bool,
    /// Wait for the task to end, and print its TSR in place of the ACK
    #[arg(long)]
    wait: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connection: ConnectionArgs,
}

impl Send {
    pub fn run(self, home: &Home) -> anyhow::Result<bool> {
        let opened =
            File::open(&self.file).map(BufReader::new).and_then(|mut file| Ok((Format::of(file.fill_buf()?), file)));
        let (format, file) = opened.with_context(|| format!("cannot read {}", self.file.display()))?;
        ensure!(!file.buffer().is_empty(), "{} is empty", self.file.display());
        let client = Client::connect(home, &self.connection)?;
        // The bar is drawn only if standard error is a terminal.
        let progress =
            ProgressBar::new(file.get_ref().metadata()?.len()).with_finish(indicatif::ProgressFinish::AndClear);
        progress.set_style(ProgressStyle::with_template("sending {bar:30} {bytes}/{total_bytes}")?);
        let (file, name) = (progress.wrap_read(file), self.file.file_name().unwrap_or_default().to_string_lossy());
        let mapping = self.mapping.as_deref().map(|mapping| (load::MAPPING_NAME, mapping));
        let options: Vec<_> = mapping.into_iter().chain(self.dry_run.then_some((load::DRY_RUN, "Y"))).collect();
        let mut reply = match format {
            _ if decoded_name(&name).is_some() => client.submit(&name, request_around(&name, &options, file)),
            Format::Xml if !self.dry_run => client.submit(&name, file),
            _ => client.submit(&name, load_request(&name, &options, file)),
        }?;
        progress.finish_and_clear();
        if (self.wait || self.dry_run) && !reply.is_final() {
            let id = reply.task().correlation_id.clone();
            reply = await_end(&client, &id)
                .with_context(|| format!("{id} was accepted; `eaglegate status` gives its TSR later"))?;
        }
        if self.dry_run && !self.json {
            print_dry_run(&reply);
            return Ok(!reply.is_failure());
        }
        show(&reply, self.json)
    }
}

/// Prints the first records, then the failures, and last what the load would do.
fn print_dry_run(reply: &Reply) {
    let (reasons, details) = match reply {
        Reply::Acknowledgement(refusal) => (&refusal.reasons, None),
        Reply::Status(response) => (&response.report.reasons, response.report.load_details.as_ref()),
    };
    let (mut records, others): (Vec<_>, Vec<_>) = reasons.iter().partition(|reason| reason.has(Code::DryRun));
    let summary = records.pop();
    records.iter().for_each(|record| print(table::printable(&record.description)));
    let files = details.iter().flat_map(|details| &details.files);
    let failures = files.flat_map(|file| file.records.iter().map(move |record| (file, record)));
    let (bad, of_batches): (Vec<_>, Vec<_>) = failures.partition(|(_, record)| !record.reason.has(Code::BatchKept));
    for (file, record) in bad.iter().take(FAILURES_SHOWN).chain(of_batches.first()) {
        let (place, cause) = (record.eagle_detail_id, &record.reason.description);
        print(table::printable(&format!("Fails: {}:{place}: {cause}", file.file_name)));
    }
    let others = others.into_iter().filter(|reason| !reason.has(Code::Replaced));
    others.chain(summary).for_each(|reason| print(table::printable(&reason.description)));
}

/// Streams an RTR that loads `content`.
pub(super) fn load_request<R: Read>(name: &str, options: &[(&str, &str)], content: R) -> impl Read + use<R> {
    request_around(name, options, Base64Encoder { content, encoded: Cursor::default() })
}

fn request_around<R: Read>(name: &str, options: &[(&str, &str)], base64: R) -> impl Read + use<R> {
    let parameters = [("ActionType", "EXECUTE"), ("WorkflowName", "eagle_wrf_generic_load"), ("WorkflowData", name)];
    let [before, after] =
        outgoing::around_data(&outgoing::run_task("LOAD_{GUID}", &[&parameters, options].concat())).map(Cursor::new);
    before.chain(base64).chain(after)
}

/// The base64 crate encodes into a writer, but a request's body is a reader.
struct Base64Encoder<R> {
    content: R,
    encoded: Cursor<String>,
}

impl<R: Read> Read for Base64Encoder<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.encoded.position() == self.encoded.get_ref().len() as u64 {
            let mut block = Vec::new();
            (&mut self.content).take(3 << 16).read_to_end(&mut block)?;
            self.encoded = Cursor::new(BASE64_STANDARD.encode(block));
        }
        self.encoded.read(into)
    }
}
