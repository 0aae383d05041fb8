//! Records that wait for the end of their input, because they may refer to records that come later in it.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufReader, BufWriter, Seek};
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tempfile::SpooledTempFile;

use super::read::Source;
use super::step::{Entry, Origin, Sender, Step};
use crate::eagleml::data::{Instructions, Object};
use crate::eagleml::{Code, FileSummary, Reason};
use crate::records::{Action, BatchCut, Feed, Feeds, KeyedBy, Record};
use crate::xml::Element;

const IN_MEMORY: usize = 1 << 20;

#[derive(Default)]
pub(super) struct Held {
    /// By feed order.
    piles: BTreeMap<u32, Pile>,
}

struct Pile {
    file: BufWriter<SpooledTempFile>,
    count: u64,
    has_batches: bool,
}

impl Held {
    pub fn add(&mut self, feed: &Feed, origin: Origin, object: &Object<'_>) -> io::Result<()> {
        let pile = self.piles.entry(feed.order).or_insert_with(|| Pile {
            file: BufWriter::new(tempfile::spooled_tempfile(IN_MEMORY)),
            count: 0,
            has_batches: false,
        });
        pile.count += 1;
        pile.has_batches |= feed.keyed_by == KeyedBy::Batch;
        let Object { transaction_kind, instructions, index, body } = object;
        (origin.file, origin.number, transaction_kind, instructions, index, body).serialize(&mut pile.file)
    }

    /// Sends the records in feed order, leaving out those of damaged files.
    pub fn release(self, feeds: &Feeds, source: &Source, files: &[FileSummary], sender: &mut Sender) -> io::Result<()> {
        let damaged_file = |entry: &Entry| Some(&files[entry.origin.file as usize]).filter(|file| file.damaged);
        for mut pile in self.piles.into_values() {
            if pile.has_batches {
                pile.for_each(feeds, source.task_id, |mut entry| {
                    if entry.record.keyed_by != KeyedBy::Batch || source.applied.contains(entry.origin) {
                        return Ok(());
                    }
                    // Without its records from the damaged file, the rest would pass for the whole batch.
                    if let Some(file) = damaged_file(&entry) {
                        entry.record.problem =
                            Some(Reason::error(Code::DamagedFile, format!("{} is damaged.", file.file_name)));
                    }
                    sender.send(Step::Vet(entry))
                })?;
            }
            let mut numbering = Numbering::default();
            pile.for_each(feeds, source.task_id, |mut entry| {
                if damaged_file(&entry).is_some() {
                    return Ok(());
                }
                let is_applied = source.applied.contains(entry.origin);
                numbering.number(&mut entry.record, is_applied);
                if is_applied { Ok(()) } else { sender.send(Step::Apply(entry)) }
            })?;
            for ((_, key), (feed, length)) in numbering.batches {
                sender.send(Step::CloseBatch(source.task_id, BatchCut { feed, key, first: length, security: None }))?;
            }
        }
        Ok(())
    }
}

impl Pile {
    fn for_each(
        &mut self,
        feeds: &Feeds,
        task_id: i64,
        mut visit: impl FnMut(Entry) -> io::Result<()>,
    ) -> io::Result<()> {
        self.file.rewind()?;
        let mut file = BufReader::new(self.file.get_mut());
        for _ in 0..self.count {
            let (file, number, kind, instructions, index, body) =
                <(i32, i64, String, Instructions, u32, String)>::deserialize_reader(&mut file)?;
            let feed = feeds.of(Element::new(&body).name());
            let record =
                Record::new(feed, Object { transaction_kind: &kind, instructions: &instructions, index, body });
            visit(Entry { origin: Origin { task_id, file, number }, record })?;
        }
        Ok(())
    }
}

/// Numbers the records that share a key within one load.
#[derive(Default)]
struct Numbering {
    /// By feed name and key.
    batches: HashMap<(String, String), (Arc<Feed>, i32)>,
    /// There is an entry for each record without an id, so it holds only as much of the hash as tells them apart.
    equal_contents: HashMap<[u8; 12], i32>,
}

impl Numbering {
    fn number(&mut self, record: &mut Record, is_applied: bool) {
        let count = match record.keyed_by {
            _ if record.key.is_empty() => return,
            KeyedBy::Batch if !is_applied && record.action != Action::Delete => {
                let batch = (record.feed.name.clone(), record.key.clone());
                &mut self.batches.entry(batch).or_insert_with(|| (record.feed.clone(), 0)).1
            }
            KeyedBy::Content => {
                let hash = u128::from_str_radix(&record.key[1..], 16).unwrap_or_default().to_le_bytes();
                self.equal_contents.entry(std::array::from_fn(|index| hash[index])).or_default()
            }
            _ => return,
        };
        record.seq = *count;
        *count += 1;
    }
}
