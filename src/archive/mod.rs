//! Zip, gzip and plain files, told apart by content.

mod completeness;
mod directory;
mod gzip;

use std::io::{self, BufRead, BufReader, Read, Seek};

use flate2::bufread::MultiGzDecoder;
use zip::ZipArchive;
use zip::result::ZipError;

pub use completeness::{Completeness, completeness};
pub use gzip::gzip;

use crate::limits::{Exceeded, Limits};

/// Why a whole archive is of no use.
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
    Plain,
}

impl Format {
    pub fn of(input: &mut impl BufRead) -> io::Result<Self> {
        Ok(match input.fill_buf()? {
            [b'P', b'K', ..] => Self::Zip,
            [0x1f, 0x8b, ..] => Self::Gzip,
            _ => Self::Plain,
        })
    }
}

/// A member's content, or why it cannot be read.
pub type Content<'a> = Result<&'a mut dyn BufRead, String>;

/// Calls `visit` with the name and content of each file in the input.
///
/// Reading a member to its end checks its checksum. Past the limit on inflated bytes, reads fail with [`Exceeded`].
pub fn for_each_member(
    mut input: impl BufRead + Seek,
    name: &str,
    limits: &Limits,
    mut visit: impl FnMut(&str, Content<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut inflated = 0;
    let mut visit_inflated = |name: &str, content: Result<&mut dyn Read, String>| match content {
        Ok(content) => {
            let counted = Counted { content, inflated: &mut inflated, limit: limits.inflated_size };
            visit(name, Ok(&mut BufReader::with_capacity(32 << 10, counted)))
        }
        Err(problem) => visit(name, Err(problem)),
    };
    match Format::of(&mut input)? {
        Format::Plain => visit_inflated(name, Ok(&mut input)),
        Format::Gzip => visit_inflated(name.strip_suffix(".gz").unwrap_or(name), Ok(&mut MultiGzDecoder::new(input))),
        Format::Zip if directory::is_outsize(&mut input, limits)? => {
            Err(Exceeded::ArchiveMembers(limits.archive_members).into())
        }
        Format::Zip => for_each_in_zip(input, limits, visit_inflated),
    }
}

fn for_each_in_zip(
    input: impl Read + Seek,
    limits: &Limits,
    mut visit: impl FnMut(&str, Result<&mut dyn Read, String>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut zip = ZipArchive::new(input).map_err(unusable)?;
    // An offset means that this directory belongs to a zip inside a truncated one.
    if zip.offset() > 0 {
        return Err(Error::Unusable("the zip is truncated: its directory is missing".into()));
    }
    if zip.len() as u64 > limits.archive_members {
        return Err(Exceeded::ArchiveMembers(limits.archive_members).into());
    }
    if zip.decompressed_size().is_some_and(|size| size > u128::from(limits.inflated_size)) {
        return Err(Exceeded::InflatedSize(limits.inflated_size).into());
    }
    if zip.has_duplicate_names() {
        return Err(Error::Unusable("the zip has two members of one name, and one would hide the other".into()));
    }
    for index in 0..zip.len() {
        let entry = zip.by_index_data(index).map_err(unusable)?;
        let name = entry.name().map_err(unusable)?.replace('\\', "/");
        if name.ends_with('/') || is_desktop_litter(&name) {
            continue;
        }
        let problem = if entry.encrypted() {
            Some("it is password-protected; send the zip without a password")
        } else if entry.is_symlink() {
            Some("it is a link, not a file")
        } else if name.starts_with('/') || name.get(1..3) == Some(":/") || name.split('/').any(|part| part == "..") {
            Some("its path leads out of the archive")
        } else {
            None
        };
        match problem.map_or_else(|| zip.by_index(index).map_err(|error| error.to_string()), |text| Err(text.into())) {
            Ok(mut member) => visit(&name, Ok(&mut member))?,
            Err(problem) => visit(&name, Err(problem))?,
        }
    }
    Ok(())
}

fn is_desktop_litter(path: &str) -> bool {
    let file = path.rsplit('/').next().unwrap_or(path);
    path.starts_with("__MACOSX/") || file.starts_with("._") || matches!(file, ".DS_Store" | "Thumbs.db" | "desktop.ini")
}

fn unusable(error: ZipError) -> Error {
    match error {
        ZipError::Io(error) if error.raw_os_error().is_some() => Error::Io(error),
        other => Error::Unusable(format!("the zip is truncated or damaged ({other}); send a whole one as a new task")),
    }
}

/// Honest XML compresses 200 to 1, so the limit is on the bytes that really come out and not on a ratio.
struct Counted<'a> {
    content: &'a mut dyn Read,
    inflated: &'a mut u64,
    limit: u64,
}

impl Read for Counted<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let length = self.content.read(into)?;
        *self.inflated += length as u64;
        if *self.inflated > self.limit {
            return Err(io::Error::other(Exceeded::InflatedSize(self.limit)));
        }
        Ok(length)
    }
}
