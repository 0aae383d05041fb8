//! The zip library holds a whole directory in memory before it tells how many members that has.

use std::io::{self, Read, Seek, SeekFrom};

use zip::ZipArchive;

use crate::limits::Limits;

/// Begins each entry of the directory.
const SIGNATURE: &[u8] = b"PK\x01\x02";
const SHORTEST_ENTRY: u64 = 46;

/// Whether the zip has so many more members than the limit that it must not be opened to count them.
pub(super) fn is_outsize(input: &mut (impl Read + Seek), limits: &Limits) -> io::Result<bool> {
    // The library may read an entry more than once.
    let most_entries = limits.archive_members.saturating_mul(4).saturating_add(1_000);
    let may_be = input.seek(SeekFrom::End(0))? / SHORTEST_ENTRY > most_entries;
    let mut metered = Metered { input, entries: 0, most_entries };
    if may_be {
        _ = ZipArchive::new(&mut metered);
    }
    metered.input.rewind()?;
    Ok(metered.entries > most_entries)
}

/// Stops reading when too many entries have passed.
struct Metered<R> {
    input: R,
    entries: u64,
    most_entries: u64,
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.entries > self.most_entries {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let length = self.input.read(into)?;
        self.entries += memchr::memmem::find_iter(&into[..length], SIGNATURE).count() as u64;
        Ok(length)
    }
}

impl<R: Seek> Seek for Metered<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.input.seek(to)
    }
}
