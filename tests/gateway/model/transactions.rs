//! The rules for the objects of a transaction.

use super::load::{Fails, Run, check, differ};
use super::record::{Action, Record};
use super::store::Key;

/// What has happened to the earlier objects of the transaction that is being applied.
#[derive(Default)]
pub struct Open {
    has_failure: bool,
    has_written: bool,
    is_of_another_entity: bool,
}

impl Run<'_> {
    pub fn object_of_transaction(&mut self, record: &Record) -> Result<(), Fails> {
        if record.place == 0 {
            self.transaction = Open::default();
        }
        let whole = Key::new(record.feed(), record.transaction_id.as_ref().unwrap(), "");
        let result = if self.is_due(record) { self.object(&whole, record) } else { Ok(()) };
        self.transaction.has_failure |= result.is_err();
        let has_loaded =
            record.place + 1 == record.objects && self.transaction.has_written && !self.transaction.has_failure;
        if record.action == Action::Reinsert && has_loaded {
            let first = (record.origin.0, record.origin.1 - record.place);
            self.remove_under(&whole, first, |key| key.slot < record.objects.to_string());
            self.note_sent(whole, first, false);
        }
        result
    }

    fn object(&mut self, whole: &Key, record: &Record) -> Result<(), Fails> {
        let slot = if record.action == Action::Delete { String::new() } else { record.place.to_string() };
        let (key, (row, miss)) = (Key { slot, ..whole.clone() }, self.resolve(record));
        if self.is_superseded([key.clone()], record) {
            return Ok(());
        }
        check(record, miss)?;
        if record.is_deletion() {
            self.delete_under(key, record);
            return Ok(());
        }
        let (rows, is_add) = (&self.store.rows, record.action == Action::Add);
        let stored = rows.get(&key).filter(|_| record.action != Action::Reinsert);
        self.transaction.is_of_another_entity |=
            is_add && stored.is_some_and(|stored| differ(&row.entity, &stored.entity));
        let belongs_elsewhere = stored.is_some_and(|stored| differ(&row.security, &stored.security))
            && self.store.keys_under(whole).iter().any(|key| rows[key].security == row.security);
        if is_add && self.transaction.is_of_another_entity || belongs_elsewhere {
            return Err(Fails);
        }
        self.write(&key, record, row);
        self.note_sent(key, record.origin, false);
        self.transaction.has_written = true;
        Ok(())
    }
}
