//! The decoded text that the parser reads. This layer refuses illegal characters, enforces the size budget, and tracks
//! the line and column.

use std::io::{self, BufRead, Read, Write};
use std::ops::Range;

use encoding_rs::{Encoding, UTF_8};
use quick_xml::encoding::{DecodingReader, EncodingError};

use super::{Cause, Reader};
use crate::formats::limits::{Exceeded, Limits};

pub(super) struct Source<R> {
    decoded: DecodingReader<R>,
    buffer: Vec<u8>,
    consumed: usize,
    /// Where `buffer` begins.
    start: Position,
    /// An illegal character that follows `buffer`.
    illegal: Option<char>,
    record_size: u64,
    budget_end: u64,
    /// Whether the XML declaration can no longer change the encoding. A byte-order mark or the transport's charset
    /// takes precedence over it.
    encoding_is_settled: bool,
    /// Why the last read failed. The parser's own error would hide it.
    pub failure: Option<Cause>,
    pub at_end: bool,
    /// Whether a `]` has been read. Until then, no text needs to be searched for `]]>`.
    pub has_bracket: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Position {
    pub offset: u64,
    pub line: u64,
    pub column: u64,
}

impl Position {
    fn after(self, text: &[u8]) -> Self {
        let characters = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte & 0xC0 != 0x80).count() as u64;
        Self {
            offset: self.offset + text.len() as u64,
            line: self.line + memchr::memchr_iter(b'\n', text).count() as u64,
            column: match memchr::memrchr(b'\n', text) {
                Some(newline) => 1 + characters(&text[newline + 1..]),
                None => self.column + characters(text),
            },
        }
    }
}

impl<R: BufRead> Source<R> {
    pub fn new(mut input: R, charset: Option<&'static Encoding>, record_size: u64) -> Self {
        let (marked, failure) = match input.fill_buf() {
            Ok(head) => (Encoding::for_bom(head).is_some(), None),
            Err(error) => (false, Some(error.into())),
        };
        // Many clients say UTF-8 whatever they send, so that charset does not override the XML declaration.
        let charset = charset.filter(|&charset| charset != UTF_8 && !marked);
        let mut decoded = DecodingReader::new(input);
        if let Some(charset) = charset {
            decoded.set_encoding(charset);
        }
        Self {
            decoded,
            buffer: Vec::new(),
            consumed: 0,
            start: Position { offset: 0, line: 1, column: 1 },
            illegal: None,
            record_size,
            budget_end: record_size,
            encoding_is_settled: marked || charset.is_some(),
            failure,
            at_end: false,
            has_bracket: false,
        }
    }

    /// Switches to the encoding of the XML declaration that has just been read.
    pub fn declare(&mut self, encoding: &'static Encoding) {
        // A declaration that could be read as ASCII is wrong if it says UTF-16, as .NET's string writers do.
        if !self.encoding_is_settled && encoding.is_ascii_compatible() {
            self.decoded.set_encoding(encoding);
        }
        self.encoding_is_settled = true;
    }

    pub fn offset(&self) -> u64 {
        self.start.offset + self.consumed as u64
    }

    pub fn position(&self) -> Position {
        self.start.after(&self.buffer[..self.consumed])
    }

    pub fn renew_budget(&mut self) {
        self.budget_end = self.offset().saturating_add(self.record_size);
    }

    /// Consumes text without counting it against the budget, because it is streamed and not held in memory.
    pub fn consume_outside_budget(&mut self, amount: usize) {
        self.consume(amount);
        self.budget_end = self.budget_end.saturating_add(amount as u64);
    }

    pub fn check_budget(&self) -> Result<(), Cause> {
        if self.offset() > self.budget_end {
            return Err(Cause::Exceeded(Exceeded::RecordSize(self.record_size)));
        }
        Ok(())
    }

    /// Returns the unread text. It has at least `length` bytes, unless the input ends first.
    pub fn peek(&mut self, length: usize) -> Result<&[u8], Cause> {
        while self.buffer.len() - self.consumed < length && !self.at_end {
            self.refill()?;
        }
        Ok(&self.buffer[self.consumed..])
    }

    #[cold]
    fn refill(&mut self) -> Result<(), Cause> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        if let Some(illegal) = self.illegal {
            self.consumed = self.buffer.len();
            return Err(Cause::Malformed(format!("the character U+{:04X} is not allowed", u32::from(illegal))));
        }
        self.check_budget()?;
        // The decoder can change its encoding only right after the first tag.
        self.encoding_is_settled = self.encoding_is_settled || self.buffer.contains(&b'>');
        self.start = self.position();
        self.buffer.drain(..self.consumed);
        self.consumed = 0;

        let text = match self.decoded.fill_buf() {
            Ok(text) => text,
            Err(error) => return Err(self.explain(error)),
        };
        let illegal = first_illegal(text);
        let length = text.len();
        self.has_bracket = self.has_bracket || memchr::memchr(b']', text).is_some();
        self.buffer.extend_from_slice(&text[..illegal.map_or(length, |(index, _)| index)]);
        self.illegal = illegal.map(|(_, character)| character);
        self.at_end = length == 0;
        self.decoded.consume(length);
        Ok(())
    }

    fn explain(&mut self, error: io::Error) -> Cause {
        if !error.get_ref().is_some_and(|inner| inner.is::<EncodingError>()) {
            return error.into();
        }
        // A file may be cut in the middle of a character.
        if self.decoded.get_mut().fill_buf().is_ok_and(<[u8]>::is_empty) {
            return Cause::EndsEarly;
        }
        Cause::Malformed(format!(
            "the bytes that follow are not all {}; save the file as UTF-8, or name its encoding in the XML declaration",
            self.decoded.encoding().name()
        ))
    }
}

/// Looks up an encoding, and reads ASCII as UTF-8. encoding_rs follows browsers and reads it as Windows-1252, which
/// would garble UTF-8 that is labelled as ASCII.
pub fn encoding_named(label: &str) -> Option<&'static Encoding> {
    let is_ascii = ["us-ascii", "ascii", "ansi_x3.4-1968"].iter().any(|name| name.eq_ignore_ascii_case(label.trim()));
    if is_ascii { Some(UTF_8) } else { Encoding::for_label(label.as_bytes()) }
}

fn first_illegal(text: &[u8]) -> Option<(usize, char)> {
    // A fold has no early exit, so it is vectorised. 0xEF begins U+FFFE and U+FFFF.
    let may_be_illegal =
        |byte: u8| (byte < 0x20) & (byte != b'\n') & (byte != b'\t') & (byte != b'\r') | (byte == 0xEF);
    if !text.iter().fold(false, |found, &byte| found | may_be_illegal(byte)) {
        return None;
    }
    String::from_utf8_lossy(text).char_indices().find(|&(_, character)| !super::is_legal(character))
}

impl<R: BufRead> BufRead for Source<R> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.consumed == self.buffer.len() && !self.at_end {
            if let Err(cause) = self.refill() {
                let error = io::Error::other(cause.to_string());
                self.failure = Some(cause);
                return Err(error);
            }
        }
        Ok(&self.buffer[self.consumed..])
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.consumed += amount;
    }
}

impl<R: BufRead> Read for Source<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.fill_buf()?.read(into)?;
        self.consume(length);
        Ok(length)
    }
}

/// Copies a document as UTF-8, with a comment in place of each of the `holes`. They are ascending ranges of
/// [`Reader::offset`].
pub fn copy_without(input: impl BufRead, holes: &[Range<u64>], output: &mut impl Write) -> io::Result<()> {
    let mut reader = Reader::new(input, None, &Limits { record_size: u64::MAX, ..Limits::default() });
    let source = reader.skip_declaration().map_err(io::Error::other)?;
    for hole in holes {
        let before = hole.start.saturating_sub(source.offset());
        io::copy(&mut source.take(before), output)?;
        io::copy(&mut source.take(hole.end - hole.start), &mut io::sink())?;
        output.write_all(b"<!-- a secret was removed here -->")?;
    }
    io::copy(source, output).map(drop)
}
