//! Tells by its content whether a file has been written to its end. No pause of its writer can fool that.

use std::io::{self, BufRead, Read, Seek};

use encoding_rs::Encoding;

use super::gunzip::{Gunzip, Skipped};
use super::{Format, directory};
use crate::limits::Limits;
use crate::xml::{self, Cause, Reader};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    /// More bytes would change nothing: it is whole, or already damaged.
    Complete,
    EndsEarly,
    /// Its content cannot tell, or not at a fair cost: it is neither XML nor an archive, or seems to pass a limit.
    Unknown,
}

pub fn completeness(mut input: impl BufRead + Seek, limits: &Limits) -> io::Result<Completeness> {
    let format = Format::of(&mut input)?;
    let is_xml = begins_like_xml(input.fill_buf()?);
    let head = input.fill_buf()?;
    let ends_early = match format {
        _ if head.len() < 4 => true,
        Format::Zip => match directory::open(input) {
            Ok(zip) if zip.len() as u64 > limits.archive_members => return Ok(Completeness::Unknown),
            // Some writers fill in a file out of order, so the end alone proves nothing.
            Ok(mut zip) => !zip.files().is_ok_and(|entries| entries.all(|entry| entry.is_ok())),
            Err(_) => true,
        },
        Format::Gzip => match Gunzip::new(input, limits.inflated_size)?.skip() {
            Ok(Skipped::UntilOnCourseForLimit) => return Ok(Completeness::Unknown),
            skipped => skipped.is_err_and(|error| error.kind() == io::ErrorKind::UnexpectedEof),
        },
        // Some writers set the length first and fill the file afterwards.
        Format::Plain if head.starts_with(&[0; 4]) => true,
        Format::Plain if !is_xml => return Ok(Completeness::Unknown),
        Format::Plain if ends_with_its_root(&mut input, limits)? => false,
        Format::Plain => match read_through(&mut input, limits).map_err(|error| error.cause) {
            Err(Cause::EndsEarly) => true,
            Err(Cause::Io(error)) => return Err(error),
            Err(Cause::Malformed(_)) => ends_in_zeros(&mut input)?,
            _ => false,
        },
    };
    Ok(if ends_early { Completeness::EndsEarly } else { Completeness::Complete })
}

fn begins_like_xml(head: &[u8]) -> bool {
    let text = &head[Encoding::for_bom(head).map_or(0, |(_, length)| length)..];
    text.iter().find(|&&byte| byte != 0 && !byte.is_ascii_whitespace()).is_none_or(|&byte| byte == b'<')
}

/// Spares a large file the parsing. Only an EagleML root is trusted so, since no element inside has that name.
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
    Ok(())
}
