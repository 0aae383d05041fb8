//! Writes records into files on another thread, so that Postgres can read while the files are compressed.

use std::io::{self, BufWriter, Seek, Write};

use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_blocking};
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

use crate::formats::eagleml::Reason;
use crate::formats::export::{Exporter, Format};
use crate::queue::Fault;
use crate::records::SelectedRecord;

/// Where the files of an extract go.
pub trait Output: Write + Send + 'static {
    /// An output that holds only one file has nothing to do.
    fn begin_file(&mut self, _name: &str) -> io::Result<()> {
        Ok(())
    }
}

impl Output for crate::platform::payloads::Spool {}

impl<W: Write + Seek + Send + 'static> Output for ZipWriter<W> {
    fn begin_file(&mut self, name: &str) -> io::Result<()> {
        let now = zip::DateTime::try_from(chrono::Utc::now().naive_utc()).unwrap_or_default();
        // The default level takes longer than all the rest of an extract, and saves little more.
        Ok(self.start_file(
            name,
            SimpleFileOptions::default().compression_level(Some(2)).large_file(true).last_modified_time(now),
        )?)
    }
}

enum Piece {
    /// A file begins with its first records.
    Records { file: String, records: Vec<SelectedRecord> },
    /// If no file has begun, `empty_of_kind` asks for an empty file for that kind of transaction.
    End { reasons: Vec<Reason>, empty_of_kind: Option<String> },
}

pub(super) struct Pipe<W> {
    pieces: mpsc::Sender<Piece>,
    writing: JoinHandle<io::Result<W>>,
}

impl<W: Output> Pipe<W> {
    pub fn new(output: W, format: Format) -> Self {
        let (pieces, receiver) = mpsc::channel(4);
        Self { pieces, writing: spawn_blocking(move || write(receiver, output, format)) }
    }

    /// Fails if the writing has failed. [`Self::finish`] then returns the cause.
    pub fn send(&self, file: &str, records: Vec<SelectedRecord>) -> impl Future<Output = Result<(), Fault>> + use<W> {
        let (pieces, piece) = (self.pieces.clone(), Piece::Records { file: file.to_owned(), records });
        async move { pieces.send(piece).await.map_err(|_| Fault::Transient("the result cannot be written".into())) }
    }

    /// `reading` is the result of reading the records. After an error, the last file is left unfinished.
    pub async fn finish(self, reading: Result<Vec<Reason>, Fault>, empty_of_kind: Option<&str>) -> Result<W, Fault> {
        match reading {
            Ok(reasons) => {
                _ = self.pieces.send(Piece::End { reasons, empty_of_kind: empty_of_kind.map(str::to_owned) }).await
            }
            Err(fault) if !self.pieces.is_closed() => return Err(fault),
            Err(_) => {}
        }
        self.writing.await?.map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => Fault::Permanent(error.to_string()),
            _ => Fault::Transient(format!("the result cannot be written: {error}")),
        })
    }
}

fn write<W: Output>(mut pieces: mpsc::Receiver<Piece>, output: W, format: Format) -> io::Result<W> {
    let mut out = BufWriter::with_capacity(128 << 10, output);
    let mut open: Option<(String, Box<dyn Exporter>)> = None;
    loop {
        match pieces.blocking_recv().ok_or(io::ErrorKind::Interrupted)? {
            Piece::Records { file, records } => {
                if let Some((_, exporter)) = open.take_if(|(name, _)| *name != file) {
                    exporter.finish(&[], &mut out)?;
                    out.flush()?;
                }
                for record in records.iter().map(SelectedRecord::exported) {
                    let (_, exporter) = match &mut open {
                        Some(open) => open,
                        None => {
                            out.get_mut().begin_file(&file)?;
                            open.insert((file.clone(), format.begin(record.transaction_kind, &mut out)?))
                        }
                    };
                    exporter.record(&record, &mut out)?;
                }
            }
            Piece::End { reasons, empty_of_kind } => {
                let empty = || empty_of_kind.map(|kind| format.begin(&kind, &mut out));
                if let Some(exporter) = open.map(|(_, exporter)| Ok(exporter)).or_else(empty) {
                    exporter?.finish(&reasons, &mut out)?;
                }
                return out.into_inner().map_err(io::IntoInnerError::into_error);
            }
        }
    }
}
