//! The rows of a CSV or TSV file.

use std::cell::Cell;
use std::io::{self, BufRead, Read, Seek, Write};

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tempfile::SpooledTempFile;

use super::source::{IN_MEMORY, Row, VisitRow};
use crate::formats::data_file::Error;
use crate::formats::limits::{Limits, RecordBudget};

/// The detector is slow, so it sees only this much after the first byte that is not ASCII.
const DETECTED_BYTES: usize = 64 << 10;
const HEAD_BYTES: u64 = 8 << 10;
/// This line is added after the file. The parser accepts a quote that is never closed, and puts the rest of the file
/// into one cell. This line is then in that cell too.
const LAST_LINE: &str = "\n\0\0\n";

pub(super) struct Text {
    file: SpooledTempFile,
    encoding: &'static Encoding,
    /// The beginning of the text.
    pub head: String,
    pub limits: Limits,
}

impl Text {
    /// A byte-order mark overrides `encoding`, which is detected if it is not given.
    pub fn copy(
        content: &mut dyn BufRead,
        encoding: Option<&'static Encoding>,
        limits: &Limits,
    ) -> Result<Self, Error> {
        let mut file = tempfile::spooled_tempfile(IN_MEMORY);
        let (mut detector, mut detected) = (EncodingDetector::new(Iso2022JpDetection::Deny), 0);
        while let bytes @ [_, ..] = content.fill_buf()? {
            let length = bytes.len();
            file.write_all(bytes)?;
            if detected < DETECTED_BYTES && detector.feed(bytes, false) {
                detected += length;
            }
            content.consume(length);
        }
        let encoding = encoding.unwrap_or_else(|| detector.guess(None, Utf8Detection::Allow));
        let mut text = Self { file, encoding, head: String::new(), limits: *limits };
        let mut head = Vec::new();
        text.decoded()?.take(HEAD_BYTES).read_to_end(&mut head)?;
        text.head = String::from_utf8_lossy_owned(head);
        if text.head.lines().next().is_some_and(|line| line.contains('\0')) {
            let problem = "it is neither EagleML nor a table. If it is text in UTF-16, save it with a byte-order mark";
            return Err(problem.to_owned().into());
        }
        Ok(text)
    }

    /// The text from its beginning, in UTF-8.
    pub fn decoded(&mut self) -> io::Result<impl Read> {
        self.file.rewind()?;
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(Some(self.encoding)).bom_override(true).strip_bom(true);
        let text = decoder.build_with_buffer(&mut self.file, vec![0; 64 << 10])?;
        Ok(LineFeeds { text, replaces_returns: self.head.contains('\r') && !self.head.contains('\n') })
    }

    pub fn for_each_row(&mut self, separator: u8, visit: VisitRow<'_>) -> Result<(), Error> {
        let (used, limits) = (Cell::new(0), self.limits);
        let text = RecordBudget::new(self.decoded()?.chain(LAST_LINE.as_bytes()), &used, &limits);
        // With its usual terminator, the parser's line numbers depend on how the lines end.
        let mut parser = csv::ReaderBuilder::new()
            .delimiter(separator)
            .terminator(csv::Terminator::Any(b'\n'))
            .has_headers(false)
            .flexible(true)
            .buffer_capacity(64 << 10)
            .from_reader(text);
        let mut row = Row::default();
        loop {
            used.set(0);
            match parser.read_record(&mut row.cells).map_err(csv::Error::into_kind) {
                Ok(true) => {}
                Ok(false) => return Ok(()),
                Err(csv::ErrorKind::Io(error)) => return Err(error.into()),
                Err(other) => return Err(format!("it cannot be read after line {} ({other:?})", row.line).into()),
            }
            let text = row.cells.as_slice();
            let inner_lines = memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64;
            row.line = parser.position().line() - inner_lines - 1;
            if text.ends_with(LAST_LINE) {
                return Err(format!("a quote in the row on line {} is never closed", row.line + 1).into());
            }
            if text != LAST_LINE.trim() && !visit(&row)? {
                return Ok(());
            }
        }
    }
}

/// Excel for Mac once ended lines with a carriage return alone.
struct LineFeeds<R> {
    text: R,
    replaces_returns: bool,
}

impl<R: Read> Read for LineFeeds<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.text.read(into)?;
        if self.replaces_returns {
            into[..length].iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
        }
        Ok(length)
    }
}
