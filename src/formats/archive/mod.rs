//! Reads zip, gzip and plain files, which it tells apart by their content, and writes gzip.

mod completeness;
mod directory;
mod gunzip;
mod gzip;
mod openpgp;

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Seek};

use zip::result::ZipError;
use zip::{CompressionMethod, ZipReadOptions};

pub use completeness::{Completeness, GapFinder, completeness, completeness_given};
pub use gzip::gzip;
pub use openpgp::is_armored;

use crate::formats::limits::{Exceeded, Limits};
use crate::formats::xml::Cause;
use gunzip::Gunzip;

const ENTRIES_AT_A_TIME: usize = 128;
const MAX_WORKBOOK_PARTS: usize = 10_000;
const METHODS: [CompressionMethod; 3] =
    [CompressionMethod::STORE, CompressionMethod::DEFLATE, CompressionMethod::DEFLATE64];

/// The reason why a whole archive cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unusable(String),
    #[error(transparent)]
    Exceeded(#[from] Exceeded),
    #[error(transparent)]
    Io(#[from] io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Zip,
    Gzip,
    /// An encrypted or signed message. It is passed on as it is, since opening it takes keys.
    OpenPgp,
    Plain,
}

impl Format {
    pub fn of(input: &mut impl BufRead) -> io::Result<Self> {
        Ok(match input.fill_buf()? {
            [b'P', b'K', 3 | 5 | 7, ..] => Self::Zip,
            [0x1f, 0x8b, ..] => Self::Gzip,
            head if openpgp::begins_message(head) => Self::OpenPgp,
            _ => Self::Plain,
        })
    }
}

/// A member's content, or why it cannot be read.
pub type Content<'a> = Result<&'a mut dyn BufRead, String>;

/// Calls `visit` with the name and content of each file in the input. A workbook is one file, although it is a zip.
///
/// Reading a member to its end checks its checksum. Past the limit on inflated bytes, reads fail with [`Exceeded`].
pub fn for_each_member(
    mut input: impl BufRead + Seek,
    name: &str,
    limits: &Limits,
    mut visit: impl FnMut(&str, Content<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let (mut inflated, format) = (0, Format::of(&mut input)?);
    let is_workbook = format == Format::Zip && is_workbook(&mut input)?;
    let mut visit_inflated = |name: &str, content: Result<&mut dyn Read, String>| match content {
        Ok(content) => {
            let is_checked = is_workbook || has_workbook_name(name);
            let counted = LimitedReader { content, inflated: &mut inflated, limit: limits.inflated_size, is_checked };
            visit(name, Ok(&mut BufReader::with_capacity(32 << 10, counted)))
        }
        Err(problem) => visit(name, Err(problem)),
    };
    match format {
        Format::Plain | Format::OpenPgp => visit_inflated(name, Ok(&mut input)),
        Format::Zip if is_workbook => visit_inflated(name, Ok(&mut input)),
        Format::Gzip => {
            visit_inflated(name.strip_suffix(".gz").unwrap_or(name), Ok(&mut Gunzip::new(input, limits.inflated_size)?))
        }
        Format::Zip => for_each_in_zip(input, limits, visit_inflated),
    }
}

/// Whether the zip is a spreadsheet program's own file. The input is left at its beginning.
pub fn is_workbook(input: &mut (impl Read + Seek)) -> io::Result<bool> {
    const MARKS: [&[u8]; 3] = [b"xl/workbook.xml", b"xl/workbook.bin", b"META-INF/manifest.xml"];
    let has_mark = directory::open(&mut *input).is_ok_and(|mut zip| {
        let is_few = zip.len() <= MAX_WORKBOOK_PARTS;
        is_few
            && zip
                .files()
                .is_ok_and(|entries| entries.map_while(Result::ok).any(|entry| MARKS.contains(&entry.name_raw())))
    });
    input.rewind().map(|()| has_mark)
}

/// Inside an archive, only its name tells a workbook from another zip.
fn has_workbook_name(name: &str) -> bool {
    let extension = name.rsplit('.').next().unwrap_or_default();
    ["xlsx", "xlsm", "xlsb", "xls", "ods"].iter().any(|each| each.eq_ignore_ascii_case(extension))
}

/// Reads every member of a zip to its end, which checks its checksum. `visit` gets the member's name and real size.
pub fn check_members(input: impl Read + Seek, limits: &Limits, mut visit: impl FnMut(&str, u64)) -> Result<(), Error> {
    let mut inflated = 0;
    for_each_in_zip(input, limits, |name, content| {
        let (content, limit) = (content.map_err(Error::Unusable)?, limits.inflated_size);
        let mut counted = LimitedReader { content, inflated: &mut inflated, limit, is_checked: true };
        visit(name, io::copy(&mut counted, &mut io::sink())?);
        Ok(())
    })
}

fn for_each_in_zip(
    input: impl Read + Seek,
    limits: &Limits,
    mut visit: impl FnMut(&str, Result<&mut dyn Read, String>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut zip = directory::open(input).map_err(unusable)?;
    check_directory(&mut zip, limits)?;
    let entries = zip.files().map_err(unusable)?;
    while !entries.is_empty() {
        // Entries are read in groups. Going back to the directory for each member would refill the read buffer twice
        // for each.
        let next: Vec<_> = entries.by_ref().take(ENTRIES_AT_A_TIME).collect::<Result<_, _>>().map_err(unusable)?;
        for entry in next {
            let name = entry.name().map_err(unusable)?.replace('\\', "/");
            if name.ends_with('/') || is_desktop_metadata(&name) {
                continue;
            }
            let problem = if entry.encrypted() {
                Some("it is password-protected; send the zip without a password")
            } else if entry.is_symlink() {
                Some("it is a link, not a file")
            } else if !METHODS.contains(&entry.compression()) {
                Some("it is compressed by a method other than Deflate, such as bzip2 or LZMA; zip it with Deflate")
            } else if name.starts_with('/') || name.get(1..3) == Some(":/") || name.split('/').any(|part| part == "..")
            {
                Some("its path leads out of the archive")
            } else {
                None
            };
            let member = match problem {
                Some(problem) => Err(problem.into()),
                None => {
                    entry.with_reader(entries.reader_mut(), ZipReadOptions::new()).map_err(|error| error.to_string())
                }
            };
            match member {
                Ok(mut member) => visit(&name, Ok(&mut member))?,
                Err(problem) => visit(&name, Err(problem))?,
            }
        }
    }
    Ok(())
}

/// Checks the limits and the names in a zip's directory, before any member is loaded.
fn check_directory(zip: &mut directory::Directory<impl Read + Seek>, limits: &Limits) -> Result<(), Error> {
    if zip.len() as u64 > limits.archive_members {
        return Err(Exceeded::ArchiveMembers(limits.archive_members).into());
    }
    // The set holds hashes, because a name may be 64 KiB long.
    let (mut names, mut size) = (HashSet::with_capacity(zip.len()), 0_u64);
    for entry in zip.files().map_err(unusable)? {
        let entry = entry.map_err(unusable)?;
        size = size.saturating_add(entry.size());
        if size > limits.inflated_size {
            return Err(Exceeded::InflatedSize(limits.inflated_size).into());
        }
        if !names.insert(blake3::hash(entry.name_raw()).as_bytes().first_chunk::<16>().copied()) {
            return Err(Error::Unusable("the zip has two members of one name, and one would hide the other".into()));
        }
    }
    Ok(())
}

fn is_desktop_metadata(path: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or(path);
    path.starts_with("__MACOSX/") || file.starts_with("._") || matches!(file, ".DS_Store" | "Thumbs.db" | "desktop.ini")
}

/// Recognises packed formats, which the XML reader would report as text in a wrong encoding.
fn packed_format(head: &[u8]) -> Option<&'static str> {
    Some(match head {
        [b'P', b'K', 3, 4, ..] => "a zip inside another archive",
        [0x1f, 0x8b, ..] => "a gzip inside another archive",
        [0x1f, 0x9d, ..] => "packed by `compress`",
        [b'B', b'Z', b'h', ..] => "a bzip2 file",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "an xz file",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "a zstd file",
        [b'7', b'z', 0xbc, 0xaf, ..] => "a 7z archive",
        [b'M', b'Z', ..] => "a program, such as a self-extracting zip",
        _ if head.get(257..263).is_some_and(|mark| mark == b"ustar\0" || mark == b"ustar ") && head.contains(&0) => {
            "a tar archive"
        }
        _ => return None,
    })
}

fn unusable(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) if error.raw_os_error().is_some() => Error::Io(error),
        other => Error::Unusable(format!("the zip is truncated or damaged ({other}); send a whole one as a new task")),
    }
}

/// Counts the inflated bytes. Ordinary XML can compress 200 to 1, so the limit is on these bytes and not on a ratio.
struct LimitedReader<'a> {
    content: &'a mut dyn Read,
    inflated: &'a mut u64,
    limit: u64,
    /// Whether the beginning needs no more check for a packed format.
    is_checked: bool,
}

impl Read for LimitedReader<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.content.read(into)?;
        if !std::mem::replace(&mut self.is_checked, true)
            && let Some(format) = packed_format(&into[..length])
        {
            let problem = format!("it is {format}; send the file as it is, or in one zip or gzip");
            return Err(io::Error::other(Cause::Unexpected(problem)));
        }
        *self.inflated += length as u64;
        if *self.inflated > self.limit {
            return Err(io::Error::other(Exceeded::InflatedSize(self.limit)));
        }
        Ok(length)
    }
}
