//! A zip's directory, read one entry at a time, so that memory does not grow with the members.

use std::io::{self, Read, Seek, SeekFrom};

use zip::read::{ArchiveOffset, Config};
use zip::result::ZipResult;
use zip::unstable::read::ZipIterable;

pub(super) type Directory<R> = ZipIterable<RelativeSeeks<R>>;

/// Fails if the zip has no whole directory of its own. The directory of a zip that is stored inside a truncated one
/// does not count.
pub(super) fn open<R: Read + Seek>(mut input: R) -> ZipResult<Directory<R>> {
    let position = input.stream_position()?;
    let config = Config { archive_offset: ArchiveOffset::Known(0) };
    ZipIterable::try_new(RelativeSeeks { input, position }, config)
}

/// Turns absolute seeks into relative ones. The zip crate seeks to each entry, even when it is there already, and a
/// `BufReader` drops its buffer at every absolute seek.
pub(super) struct RelativeSeeks<R> {
    input: R,
    position: u64,
}

impl<R: Read> Read for RelativeSeeks<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.input.read(into).inspect(|&length| self.position += length as u64)
    }
}

impl<R: Seek> Seek for RelativeSeeks<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.position = match to {
            SeekFrom::Start(target) => {
                // A damaged zip may name any offset. Report that as damage, so that it is not mistaken for an error of
                // the system.
                let target = i64::try_from(target).map_err(|_| io::ErrorKind::UnexpectedEof)?;
                self.input.seek_relative(target - self.position.cast_signed())?;
                target.cast_unsigned()
            }
            SeekFrom::Current(0) => self.position,
            other => self.input.seek(other)?,
        };
        Ok(self.position)
    }
}
