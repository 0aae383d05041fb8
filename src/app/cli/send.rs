//! Submits a file to a gateway.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read};
use std::path::PathBuf;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine};
use indicatif::{ProgressBar, ProgressStyle};

use super::client::{Client, ConnectionArgs};
use super::status::{await_end, show};
use crate::formats::archive::Format;
use crate::formats::eagleml::outgoing;
use crate::platform::arrivals::decoded_name;
use crate::platform::home::Home;

#[derive(clap::Args)]
pub(super) struct Send {
    /// EagleML, with or without a SOAP envelope, or a zip or gzip to load
    file: PathBuf,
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
        let opened = File::open(&self.file).map(BufReader::new).and_then(|mut file| Ok((Format::of(&mut file)?, file)));
        let (format, file) = opened.with_context(|| format!("cannot read {}", self.file.display()))?;
        let client = Client::connect(home, &self.connection)?;
        // The bar is drawn only if standard error is a terminal.
        let progress =
            ProgressBar::new(file.get_ref().metadata()?.len()).with_finish(indicatif::ProgressFinish::AndClear);
        progress.set_style(ProgressStyle::with_template("sending {bar:30} {bytes}/{total_bytes}")?);
        let (file, name) = (progress.wrap_read(file), self.file.file_name().unwrap_or_default().to_string_lossy());
        let mut reply = match format {
            _ if decoded_name(&name).is_some() => client.submit(&name, request_around(&name, file)),
            Format::Plain => client.submit(&name, file),
            Format::Zip | Format::Gzip | Format::OpenPgp => client.submit(&name, load_request(&name, file)),
        }?;
        progress.finish_and_clear();
        if self.wait && !reply.is_final() {
            let id = reply.task().correlation_id.clone();
            reply = await_end(&client, &id)
                .with_context(|| format!("{id} was accepted; `eaglegate status` gives its TSR later"))?;
        }
        show(&reply, self.json)
    }
}

/// Streams an RTR that loads `content`.
pub(super) fn load_request<R: Read>(name: &str, content: R) -> impl Read + use<R> {
    request_around(name, Base64Encoder { content, encoded: Cursor::default() })
}

fn request_around<R: Read>(name: &str, base64: R) -> impl Read + use<R> {
    let parameters = [("ActionType", "EXECUTE"), ("WorkflowName", "eagle_wrf_generic_load"), ("WorkflowData", name)];
    let [before, after] = outgoing::around_data(&outgoing::run_task("LOAD_{GUID}", &parameters)).map(Cursor::new);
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
