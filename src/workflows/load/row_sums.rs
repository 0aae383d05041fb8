//! Notices that a mapping has changed the meaning of rows that are already stored.
//!
//! A retry reads its tables by the mappings of today, and applies only the rows that failed. If a corrected mapping
//! also reads the other rows differently, such as with day and month swapped, the retry would end as a success and
//! leave wrong records. So a failed load keeps a sum of checksums over the stored rows of each table.

use std::collections::HashMap;
use std::io::{self, BufReader, BufWriter, Seek};

use borsh::{BorshDeserialize, BorshSerialize};
use tempfile::SpooledTempFile;

use crate::formats::eagleml::FileSummary;
use crate::formats::eagleml::data::Object;
use crate::records::InputPlace;

#[derive(Default)]
pub(super) struct RowSums {
    /// The place and the checksum of each row. Which rows fail is known only after the load.
    rows: Option<BufWriter<SpooledTempFile>>,
    count: u64,
    /// By file, the sum over the rows that earlier runs have stored.
    of_applied: HashMap<usize, u32>,
}

impl RowSums {
    pub fn add(&mut self, place: InputPlace, object: &Object<'_>, is_applied: bool) -> io::Result<()> {
        let (mut checksum, instructions) = (flate2::Crc::new(), object.instructions);
        checksum.update(&place.number.to_le_bytes());
        let texts = [&instructions.action, &instructions.batch_key, &object.problem].into_iter().flatten();
        texts.chain([&object.body]).for_each(|text| checksum.update(text.as_bytes()));
        if is_applied {
            let sum = self.of_applied.entry(place.file as usize).or_default();
            *sum = sum.wrapping_add(checksum.sum());
        }
        self.count += 1;
        let rows = self.rows.get_or_insert_with(|| BufWriter::new(tempfile::spooled_tempfile(1 << 20)));
        (place, checksum.sum()).serialize(rows)
    }

    /// Finds a table whose stored rows no longer have their `earlier` sum.
    pub fn first_changed<'a>(&self, earlier: &[Option<u32>], files: &'a [FileSummary]) -> Option<&'a FileSummary> {
        let is_changed = |(index, (file, earlier)): &(usize, (&FileSummary, &Option<u32>))| {
            earlier.is_some_and(|earlier| file.damaged || self.of_applied.get(index) != Some(&earlier))
        };
        files.iter().zip(earlier).enumerate().find(is_changed).map(|(_, (file, _))| file)
    }

    /// Gives each table its sum. `failed` has the file and the number of each failed record, sorted.
    pub fn store(self, failed: &[(i32, i64)], files: &mut [FileSummary]) -> io::Result<()> {
        let Some(mut rows) = self.rows else { return Ok(()) };
        rows.rewind()?;
        let mut rows = BufReader::new(rows.get_mut());
        for _ in 0..self.count {
            let (place, checksum) = <(InputPlace, u32)>::deserialize_reader(&mut rows)?;
            let file = &mut files[place.file as usize];
            if !file.damaged && failed.binary_search(&(place.file, place.number)).is_err() {
                file.stored_rows_sum = Some(file.stored_rows_sum.unwrap_or_default().wrapping_add(checksum));
            }
        }
        Ok(())
    }
}
