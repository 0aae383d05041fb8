//! Records that wait for the end of their input, because they may refer to records that come later in it.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, BufReader, BufWriter, Seek};

use borsh::{BorshDeserialize, BorshSerialize};
use tempfile::SpooledTempFile;

use super::commands::CommandSender;
use super::read::{LoadInput, ReadSummary};
use super::repeats::RepeatFilter;
use crate::formats::eagleml::data::{Hints, Instructions, Object};
use crate::formats::eagleml::{Code, Reason};
use crate::formats::tables::MaxRemoved;
use crate::formats::xml::Element;
use crate::records::{Action, Feed, Feeds, InputPlace, InputRecord, KeyedBy, LoadStep, Record};

const IN_MEMORY: usize = 1 << 20;
/// Up to this many keys are all remembered. With more, the records are first read once to find the keys that repeat.
const FEW_KEYS: usize = 100_000;

#[derive(Default)]
pub(super) struct DeferredRecords {
    /// The feeds that others may refer to come first. Apart from that, the groups are in the order of their feeds.
    groups: BTreeMap<(bool, u32), Group>,
}

/// The deferred records of the feeds that have one place in the order.
struct Group {
    file: BufWriter<SpooledTempFile>,
    count: u64,
    has_batches: bool,
    /// How many of its records belong to feeds whose keys a load must remember.
    keys_to_remember: usize,
    repeats: Option<RepeatFilter>,
}

impl DeferredRecords {
    pub fn add(
        &mut self,
        feed: &Feed,
        place: InputPlace,
        transaction: InputPlace,
        object: &Object<'_>,
    ) -> io::Result<()> {
        let group = self.groups.entry((!feed.is_referred_to(), feed.order)).or_insert_with(|| Group {
            file: BufWriter::new(tempfile::spooled_tempfile(IN_MEMORY)),
            count: 0,
            has_batches: false,
            keys_to_remember: 0,
            repeats: None,
        });
        group.count += 1;
        group.keys_to_remember +=
            usize::from(feed.or_content || matches!(feed.keyed_by, KeyedBy::Transaction | KeyedBy::Content));
        group.has_batches |= feed.keyed_by == KeyedBy::Batch && object.instructions.batch_key.is_some();
        let Object { transaction_kind, instructions, hints, body, problem, .. } = object;
        (place, transaction, transaction_kind, instructions, hints, body, problem).serialize(&mut group.file)
    }

    /// Sends the records in feed order, leaving out those of damaged files.
    pub fn send_all(
        self,
        feeds: &Feeds,
        input: &LoadInput,
        summary: &ReadSummary,
        sender: &mut CommandSender,
    ) -> io::Result<()> {
        let damaged_file =
            |entry: &InputRecord| Some(&summary.files[entry.place.file as usize]).filter(|file| file.damaged);
        let mut groups: Vec<Group> = self.groups.into_values().collect();
        // A record is deleted before those that it refers to.
        if input.deletes {
            groups.reverse();
        }
        for mut group in groups {
            if group.keys_to_remember > FEW_KEYS {
                let mut repeats = RepeatFilter::for_keys(group.count as usize);
                group.read(feeds, |_, _, record| {
                    repeats.add(&record.key);
                    Ok(())
                })?;
                group.repeats = Some(repeats);
            }
            if input.run.is_retry {
                group.for_each(feeds, input, summary, |entry| {
                    if entry.is_applied { Ok(()) } else { sender.send(LoadStep::Announce(Box::new(entry))) }
                })?;
                sender.send(LoadStep::ReadJournal(input.run.clone()))?;
            }
            if group.has_batches {
                let vet = |mut entry: InputRecord| {
                    // Without its records from the damaged file, the rest would pass for the whole batch.
                    if let Some(file) = damaged_file(&entry) {
                        entry.record.problem =
                            Some(Reason::error(Code::DamagedFile, format!("{} is damaged.", file.file_name)));
                    }
                    if entry.record.has_batch_key && !entry.is_applied {
                        sender.send(LoadStep::Validate(Box::new(entry)))
                    } else {
                        Ok(())
                    }
                };
                group.for_each(feeds, input, summary, vet)?;
            }
            let apply = |entry: InputRecord| {
                let is_replacing_object =
                    entry.record.keyed_by == KeyedBy::Transaction && entry.record.action == Action::Replace;
                let is_needed = damaged_file(&entry).is_none() && (!entry.is_applied || is_replacing_object);
                if is_needed { sender.send(LoadStep::Apply(Box::new(entry))) } else { Ok(()) }
            };
            group.for_each(feeds, input, summary, apply)?;
        }
        Ok(())
    }
}

impl Group {
    fn for_each(
        &mut self,
        feeds: &Feeds,
        input: &LoadInput,
        summary: &ReadSummary,
        mut visit: impl FnMut(InputRecord) -> io::Result<()>,
    ) -> io::Result<()> {
        let (mut numbering, repeats) = (Numbering::default(), self.repeats.take());
        self.read(feeds, |place, transaction, mut record| {
            let may_repeat = repeats.as_ref().is_none_or(|repeats| repeats.may_repeat(&record.key));
            if may_repeat && !summary.files[place.file as usize].damaged {
                record.seq = numbering.seq_of(&record, transaction);
            }
            let (run, is_applied) = (input.run.clone(), input.applied.contains(place));
            let max_removed = summary.tables[place.file as usize]
                .map(|guard| guard.max_removed.or(record.feed.guard().max_removed).unwrap_or(MaxRemoved::FOR_TABLES));
            visit(InputRecord { run, place, transaction, record, is_applied, may_repeat, max_removed })
        })?;
        self.repeats = repeats;
        Ok(())
    }

    /// Calls `visit` with each record's place, the place of its transaction, and the record.
    fn read(
        &mut self,
        feeds: &Feeds,
        mut visit: impl FnMut(InputPlace, InputPlace, Record) -> io::Result<()>,
    ) -> io::Result<()> {
        self.file.rewind()?;
        let mut file = BufReader::new(self.file.get_mut());
        for _ in 0..self.count {
            let (place, transaction, kind, instructions, hints, body, problem) =
                <(InputPlace, InputPlace, String, Instructions, Hints, String, Option<String>)>::deserialize_reader(
                    &mut file,
                )?;
            let (feed, is_first) = (feeds.of(Element::new(&body).name()), place == transaction);
            let object = Object { hints, is_first, problem, ..Object::new(&kind, &instructions, body) };
            visit(place, transaction, Record::new(feed, object))?;
        }
        Ok(())
    }
}

/// Numbers the records that share a key. The input alone decides that, so a retry and a reload number them alike.
#[derive(Default)]
struct Numbering {
    transaction: InputPlace,
    /// How many objects of each feed and id this transaction has had.
    objects: HashMap<(String, String), i32>,
    /// For each record without an id, how many equal ones the load has added so far. To save memory, the key is only
    /// as much of the record's hash as is needed to tell records apart.
    added: HashMap<[u8; 12], i32>,
    /// How many of the equal records in the store the load has deleted.
    deleted: HashMap<[u8; 12], i32>,
}

impl Numbering {
    fn seq_of(&mut self, record: &Record, transaction: InputPlace) -> i32 {
        let next = |count: &mut i32| std::mem::replace(count, *count + 1);
        match record.keyed_by {
            KeyedBy::Transaction => {
                if std::mem::replace(&mut self.transaction, transaction) != transaction {
                    self.objects = HashMap::new();
                }
                next(self.objects.entry((record.feed.name.clone(), record.key_as_named())).or_default())
            }
            KeyedBy::Content if !record.key.is_empty() && record.action != Action::Update => {
                let hash = u128::from_str_radix(&record.key[1..], 16).unwrap_or_default().to_le_bytes();
                let hash: [u8; 12] = std::array::from_fn(|index| hash[index]);
                match (record.action, self.added.entry(hash).or_default()) {
                    (Action::Delete, 0) => next(self.deleted.entry(hash).or_default()),
                    // This deletes the last equal record that the load itself has added.
                    (Action::Delete, added) => {
                        *added -= 1;
                        *added
                    }
                    (_, added) => next(added),
                }
            }
            _ => 0,
        }
    }
}
