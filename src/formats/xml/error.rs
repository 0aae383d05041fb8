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
    /// Well-formed, but not what the reader's caller takes.
    #[error("{0}")]
    Unexpected(String),
    #[error(transparent)]
    Exceeded(Exceeded),
    #[error(transparent)]
    Io(io::Error),
}

impl From<io::Error> for Cause {
    fn from(error: io::Error) -> Self {
        // Readers below this one can only report through `io::Error`, so they wrap what they know.
        error.downcast::<Self>().unwrap_or_else(|error| error.downcast().map_or_else(Self::Io, Self::Exceeded))
    }
}
