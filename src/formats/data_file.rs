//! Tells the formats of a data file apart by its content. Each format gives the same objects to the same visitor.

use std::io::{self, BufRead};

use encoding_rs::Encoding;

use super::eagleml::data::{self, Object, Visitor};
use super::json;
use super::limits::{Exceeded, Limits};
use super::tables::{self, Guard, Mappings};
use super::xml::{self, Cause, Element, Reader};

/// Why nothing of a file can be loaded.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unreadable(String),
    #[error("{0}")]
    Exceeded(String),
    /// A fault of the gateway, such as a full disk.
    #[error(transparent)]
    Io(io::Error),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Xml,
    Json,
    Workbook,
    /// CSV with any separator, or STAR.
    Text,
}

impl Format {
    /// `head` is the beginning of a file that is not an archive, so a zip is a workbook.
    pub fn of(head: &[u8]) -> Self {
        let text = &head[Encoding::for_bom(head).map_or(0, |(_, length)| length)..];
        match text.iter().find(|&&byte| byte != 0 && !byte.is_ascii_whitespace()) {
            _ if head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0") => Self::Workbook,
            None | Some(b'<') => Self::Xml,
            Some(b'{') => Self::Json,
            Some(_) => Self::Text,
        }
    }
}

/// What it takes to read one file of a load.
#[derive(Clone, Copy)]
pub struct DataFile<'a> {
    pub name: &'a str,
    /// The mapping that the sender or the stream has named. It applies only to a table.
    pub mapping: Option<&'a str>,
    /// The type of the rows of a table that has neither a mapping nor a column for the type.
    pub object_type: Option<&'a str>,
    pub mappings: &'a Mappings,
    pub limits: &'a Limits,
}

impl DataFile<'_> {
    /// Reads the file to its end. If it is a table, this returns the bounds that show whether it was cut short.
    pub fn read(self, content: &mut dyn BufRead, visitor: &mut impl Visitor) -> Result<Option<Guard>, Error> {
        match Format::of(content.fill_buf()?) {
            Format::Xml => data::read(&mut Reader::new(content, None, self.limits), visitor)?,
            Format::Json => json::read(content, self.limits, visitor)?,
            Format::Workbook | Format::Text => return tables::read(self, content, visitor).map(Some),
        }
        Ok(None)
    }

    /// Visits every type of object that [`Self::read`] may give, at a fraction of its cost.
    pub fn for_each_object_name(
        self,
        content: &mut dyn BufRead,
        visit: impl FnMut(&str) -> io::Result<()>,
    ) -> Result<(), Error> {
        struct Names<F>(F);

        impl<F: FnMut(&str) -> io::Result<()>> Visitor for Names<F> {
            fn object(&mut self, object: Object<'_>) -> io::Result<()> {
                self.0(Element::new(&object.body).name())
            }

            fn passed_over(&mut self, _: Element<'_>) {}
        }

        match Format::of(content.fill_buf()?) {
            Format::Xml => Ok(data::for_each_object_name(&mut Reader::new(content, None, self.limits), visit)?),
            Format::Json => json::read(content, self.limits, &mut Names(visit)),
            Format::Workbook | Format::Text => tables::for_each_object_name(self, content, visit),
        }
    }
}

impl Error {
    /// `text` describes the cause, with its place in the file if that is known.
    fn of(cause: Cause, text: String) -> Self {
        match cause {
            Cause::Io(error) if error.raw_os_error().is_some() => Self::Io(error),
            Cause::Io(error) => Self::Unreadable(format!("the archive is truncated or damaged ({error})")),
            Cause::Exceeded(_) => Self::Exceeded(text),
            _ => Self::Unreadable(text),
        }
    }
}

impl From<xml::Error> for Error {
    fn from(error: xml::Error) -> Self {
        let text = error.to_string();
        Self::of(error.cause, text)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        let cause = Cause::from(error);
        let text = cause.to_string();
        Self::of(cause, text)
    }
}

impl From<Exceeded> for Error {
    fn from(limit: Exceeded) -> Self {
        Self::Exceeded(limit.to_string())
    }
}

impl From<String> for Error {
    fn from(problem: String) -> Self {
        Self::Unreadable(problem)
    }
}
