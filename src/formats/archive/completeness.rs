//! Decides from a file's content whether it has been written to its end. Unlike a timer, this is not fooled when the
//! writer pauses.

use std::io::{self, BufRead, Read, Seek, Write};

use encoding_rs::Encoding;

use super::gunzip::{Gunzip, Skipped};
use super::{Error, Format, check_members, directory, openpgp};
use crate::formats::data_file;
use crate::formats::limits::Limits;
use crate::formats::xml::{self, Cause, Reader};

/// A gap is a run of zeros where the writer has not written yet. XML never holds such a run, and an archive seldom
/// does.
const GAP: [u8; 64] = [0; 64];
/// At most this many bytes are inflated to check a zip that seems to have a gap.
const MAX_CHECKED_BYTES: u64 = 1 << 30;
/// The first bytes of a zip, of a gzip, and of text with a byte-order mark.
const MAGIC_BYTES: [&[u8]; 5] = [b"PK\x03", b"\x1f\x8b\x08", b"\xef\xbb\xbf", b"\xff\xfe<", b"\xfe\xff\0"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    Complete,
    /// The file ends early, or has a gap that is still to be filled.
    EndsEarly,
    /// The file is text whose last line has no line break. Some whole tables end so, and nearly all unfinished ones.
    EndsInLine,
    /// No further bytes could make the file valid, although its writer may still be writing.
    Damaged,
    /// The content cannot tell at a reasonable cost. The file is neither XML nor an archive, or it seems to pass a
    /// limit.
    Unknown,
}

/// Looks for a gap in what is written through it, so that a file that is copied anyway need not be read again.
pub struct GapFinder<W> {
    pub out: W,
    pub has_gap: bool,
}

impl<W: Write> Write for GapFinder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.has_gap = self.has_gap || memchr::memmem::find(bytes, &GAP).is_some();
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub fn completeness(mut input: impl BufRead + Seek, limits: &Limits) -> io::Result<Completeness> {
    let mut finder = GapFinder { out: io::sink(), has_gap: false };
    io::copy(&mut input, &mut finder)?;
    input.rewind()?;
    completeness_given(input, finder.has_gap, limits)
}

/// Like [`completeness`], for a caller that has already looked for a gap. A proper ending alone proves nothing, because
/// some writers set the length first, or write several parts at once.
pub fn completeness_given(mut input: impl BufRead + Seek, has_gap: bool, limits: &Limits) -> io::Result<Completeness> {
    use Completeness::{Complete, Damaged, EndsEarly, EndsInLine, Unknown};
    let format = Format::of(&mut input)?;
    let head = input.fill_buf()?;
    let is_xml = data_file::Format::of(head) == data_file::Format::Xml;
    let is_text = Encoding::for_bom(head).is_some()
        || head.iter().take(256).all(|byte| *byte >= b' ' || byte.is_ascii_whitespace());
    Ok(match format {
        _ if head.len() < 4 && (is_xml || MAGIC_BYTES.iter().any(|each| each.starts_with(head))) => EndsEarly,
        Format::Zip => match check_zip_directory(&mut input, limits) {
            Complete if has_gap => check_zip_members(input, limits)?,
            completeness => completeness,
        },
        Format::Gzip => match Gunzip::new(input, limits.inflated_size)?.skip() {
            Ok(Skipped::All) => Complete,
            // Zeros after the last member may be space that the writer has reserved for more members.
            Ok(Skipped::AllButPadding | Skipped::UntilLikelyOverLimit) => Unknown,
            Err(error) if has_gap || error.kind() == io::ErrorKind::UnexpectedEof => EndsEarly,
            Err(_) => Damaged,
        },
        Format::OpenPgp => openpgp::completeness(input, has_gap)?,
        Format::Plain if head.starts_with(&[0; 4]) => EndsEarly,
        Format::Plain if !is_xml && is_text && has_gap => EndsEarly,
        Format::Plain if !is_xml && is_text && !ends_a_line(&mut input)? => EndsInLine,
        Format::Plain if !is_xml => Unknown,
        Format::Plain if has_gap => EndsEarly,
        Format::Plain if ends_with_its_root(&mut input, limits)? => Complete,
        Format::Plain => match read_through(&mut input, limits).map_err(|error| error.cause) {
            Ok(()) => Complete,
            Err(Cause::EndsEarly) => EndsEarly,
            Err(Cause::Io(error)) => return Err(error),
            Err(Cause::Malformed(_)) if ends_in_zeros(&mut input)? => EndsEarly,
            Err(_) => Damaged,
        },
    })
}

fn check_zip_directory(input: impl Read + Seek, limits: &Limits) -> Completeness {
    let Ok(mut zip) = directory::open(input) else { return Completeness::EndsEarly };
    if zip.len() as u64 > limits.archive_members {
        return Completeness::Unknown;
    }
    let is_whole = zip.files().is_ok_and(|entries| entries.all(|entry| entry.is_ok()));
    if is_whole { Completeness::Complete } else { Completeness::EndsEarly }
}

/// Reads all members, because their checksums tell a gap from zeros that belong in the zip.
fn check_zip_members(mut input: impl BufRead + Seek, limits: &Limits) -> io::Result<Completeness> {
    input.rewind()?;
    let limits = Limits { inflated_size: limits.inflated_size.min(MAX_CHECKED_BYTES), ..*limits };
    Ok(match check_members(input, &limits, |_, _| {}) {
        Ok(()) => Completeness::Complete,
        // An error of our own, such as a limit, says nothing about the bytes.
        Err(Error::Io(error)) if error.kind() != io::ErrorKind::Other => Completeness::EndsEarly,
        Err(_) => Completeness::Unknown,
    })
}

/// A writer that pauses has seldom stopped at the end of a line, because it writes in blocks.
fn ends_a_line(input: &mut (impl Read + Seek)) -> io::Result<bool> {
    let (length, mut tail) = (input.seek(io::SeekFrom::End(0))?, Vec::new());
    input.seek(io::SeekFrom::Start(length.saturating_sub(2)))?;
    input.read_to_end(&mut tail)?;
    // The second form is UTF-16. A STAR record ends with `~`, and JSON with a bracket.
    Ok(matches!(tail[..], [.., b'\n' | b'\r' | b'~' | b']' | b'}'] | [b'\n', 0]))
}

/// Checks only the end tag of a large file, to avoid parsing it. This is safe only for an EagleML root, since no
/// element inside has that name.
fn ends_with_its_root(input: &mut (impl BufRead + Seek), limits: &Limits) -> io::Result<bool> {
    let is_eagleml = Reader::new(&mut *input, None, limits).root().is_ok_and(|root| root.name() == "EagleML");
    let mut tail = Vec::new();
    if is_eagleml && input.seek(io::SeekFrom::End(0))? > 1 << 20 {
        input.seek(io::SeekFrom::End(-64))?;
        input.read_to_end(&mut tail)?;
    }
    input.rewind()?;
    Ok(tail.trim_ascii_end().ends_with(b"</EagleML>"))
}

fn ends_in_zeros(input: &mut (impl Read + Seek)) -> io::Result<bool> {
    let mut tail = [0; 4];
    input.seek(io::SeekFrom::End(-4))?;
    input.read_exact(&mut tail)?;
    Ok(tail == [0; 4])
}

fn read_through(input: impl BufRead, limits: &Limits) -> Result<(), xml::Error> {
    let mut reader = Reader::new(input, None, limits);
    reader.root()?;
    let mut depth = 1;
    while depth > 0 {
        reader.renew_budget();
        depth += if reader.stream_text(&mut io::sink())?.is_some() { 1 } else { -1 };
    }
    reader.finish()
}
