//! Why XML could not be read, and where.

use std::io;

use crate::formats::limits::Exceeded;

#[derive(Debug, thiserror::Error)]
#[error("{cause} (line {line}, column {column})")]
pub struct Error {
    pub cause: Cause,
    pub line: u64,
    pub column: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("the XML is not well-formed: {0}")]
    Malformed(String),
    /// What was read is the beginning of a document. A file that is still being written looks like this.
    #[error("the XML ends before its root element is closed")]
    EndsEarly,
    /// The XML is well-formed, but is not what the caller expects.
    #[error("{0}")]
    Unexpected(String),
    #[error(transparent)]
    Exceeded(Exceeded),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        // The underlying readers can only return an `io::Error`, so they wrap a more exact cause in it.
        error.downcast::<Self>().unwrap_or_else(|error| error.downcast().map_or_else(Self::Io, Self::Exceeded))
    }
}
