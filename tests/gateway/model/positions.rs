//! The rules for batches and single rows of positions and lots.

use std::collections::BTreeSet;

use super::load::{Fails, Run, check};
use super::record::{Action, Record};
use super::store::{ENTITIES, Key, Origin, Row};

/// The security, the fund's day, and the side and the lot's id, which may be missing.
fn identity(row: &Row) -> [Option<&str>; 6] {
    let field = |name| row.object.get(name);
    let [day, source, side, lot] = ["effectiveDate", "sourceName", "longShortIndicator", "lotId"].map(field);
    [row.security.as_deref(), row.entity.as_deref(), day, source, side, lot]
}

fn slot(parts: &[Option<&str>]) -> String {
    parts.iter().map(|part| format!("{} ", part.unwrap_or_default())).collect()
}

fn row_key(batch: &str, row: &Row) -> Key {
    Key::new(&row.object.name, batch, &slot(&identity(row)))
}

/// The key that Eagle would give the row's batch.
fn usual_batch(row: &Row) -> String {
    let [_, entity, day, source, ..] = identity(row).map(Option::unwrap_or_default);
    format!("{entity}^{}^{source}", day.replace('-', ""))
}

impl Run<'_> {
    fn batch_of(&self, record: &Record) -> Option<Key> {
        let written = record.batch_key.as_ref()?;
        let entity = self.find(record, ENTITIES).ok();
        let id = match (record.object.get("xrefAccountId"), written.split_once('^'), entity) {
            (Some(_), Some((_, rest)), Some(entity)) => format!("{entity}^{rest}"),
            _ => written.clone(),
        };
        Some(Key::new(record.feed(), &id, ""))
    }

    /// Where this load has stored the batch or the single row, unless it then deleted it.
    fn stored_by_load(&self, key: &Key) -> Option<Origin> {
        let own = self.store.sent.iter().filter(|sent| sent.task == self.task && sent.key == *key);
        own.max_by_key(|sent| sent.origin).filter(|sent| !sent.is_deletion).map(|sent| sent.origin)
    }

    pub fn batch(&mut self, first: &Record, all: &[Record]) -> Result<(), Fails> {
        let batch = self.batch_of(first).unwrap();
        if first.is_deletion() && self.is_due(first) && !self.is_damaged(first) {
            return self.delete_from_batch(&batch, first);
        }
        if first.is_deletion() || !self.is_due(first) || !self.batches.insert(batch.clone()) {
            return Ok(());
        }
        // Rows whose fund an earlier run did not know join the batch that it stored without them.
        let joined = self.stored_by_load(&batch);
        let origin = joined.unwrap_or(first.origin);
        let is_member =
            |each: &&Record| !each.is_deletion() && self.is_due(each) && self.batch_of(each).as_ref() == Some(&batch);
        let (damaged, members): (Vec<_>, Vec<_>) = all.iter().filter(is_member).partition(|each| self.is_damaged(each));
        let is_sent_later = |member: &&Record| {
            self.namings(member).iter().any(|row| self.is_sent_later(&row_key(&batch.id, row), origin))
        };
        let (superseded, members): (Vec<_>, Vec<_>) = members.into_iter().partition(is_sent_later);
        superseded.iter().for_each(|_| self.count("superseded"));
        if !damaged.is_empty() || members.iter().any(|member| check(member, self.resolve(member).1).is_err()) {
            self.failed.extend(members.iter().map(|member| member.origin));
            return Ok(());
        }
        if self.is_sent_later(&batch, origin) {
            return Ok(());
        }
        let mut kept = BTreeSet::new();
        if joined.is_some() {
            kept.extend(self.store.rows.keys().chain(self.store.removed.keys()).cloned());
        }
        for member in members {
            let row = self.resolve(member).0;
            let own = row_key(&batch.id, &row);
            let mut copies =
                self.store.keys_under(&own).into_iter().chain((0..).map(|copy| Key { copy, ..own.clone() }));
            let key = copies.find(|key| !kept.contains(key)).unwrap();
            self.put(&key, Some(row));
            kept.insert(key);
        }
        self.remove_under(&batch, origin, |key| kept.contains(key));
        self.note_sent(batch, origin, false);
        Ok(())
    }

    fn delete_from_batch(&mut self, batch: &Key, record: &Record) -> Result<(), Fails> {
        let (row, miss) = self.resolve(record);
        let key = |row: &Row| Key { slot: row.security.iter().map(|id| slot(&[Some(id)])).collect(), ..batch.clone() };
        if !self.is_superseded(self.namings(record).iter().map(key), record) {
            check(record, miss)?;
            self.delete_under(key(&row), record);
        }
        Ok(())
    }

    pub fn single_row(&mut self, record: &Record) -> Result<(), Fails> {
        let (row, miss) = self.resolve(record);
        let stored = |fits: &dyn Fn(&Row) -> bool| -> Vec<Key> {
            let of_feed = self.store.rows.iter().filter(|(key, _)| key.feed == record.feed());
            of_feed.filter(|(_, stored)| fits(stored)).map(|(key, _)| key.clone()).collect()
        };
        let mut fitting = stored(&|stored| identity(stored) == identity(&row));
        if fitting.is_empty() {
            let fits = |(given, its): (Option<&str>, Option<&str>)| given.is_none() || given == its;
            fitting = stored(&|stored| identity(&row).into_iter().zip(identity(stored)).all(fits));
        }
        let of_the_day = stored(&|stored| identity(stored)[1..4] == identity(&row)[1..4]);
        let batches = Vec::from_iter(of_the_day.into_iter().map(|key| key.id).collect::<BTreeSet<_>>());
        let usual = usual_batch(&row);
        let has_usual = !self.store.keys_under(&Key::new(record.feed(), &usual, "")).is_empty();
        let key = match (&fitting[..], &batches[..]) {
            ([only], _) => only.clone(),
            (_, [only]) if !has_usual => row_key(only, &row),
            _ => row_key(&usual, &row),
        };
        // A REINSERT without the side or the lot's id of the row that it finds puts another row in its place.
        let own = row_key(&key.id, &row);
        let is_other_row = record.action == Action::Reinsert && own.slot != key.slot;
        let new_key = if is_other_row { own } else { key.clone() };
        let keys = self.namings(record).into_iter().map(|row| row_key(&usual_batch(&row), &row));
        if self.is_superseded(keys.chain([key.clone(), new_key.clone()]), record) {
            return Ok(());
        }
        check(record, miss)?;
        let in_any_batch = |key: &Key| Key::new(record.feed(), "", &key.slot);
        let is_repeated = [&key, &new_key].iter().any(|key| self.stored_by_load(&in_any_batch(key)).is_some());
        if fitting.len() > 1 || !record.is_deletion() && is_repeated {
            return Err(Fails);
        }
        if is_other_row {
            self.put(&key, None);
            self.note_sent(in_any_batch(&key), record.origin, true);
        }
        self.write(&new_key, record, row);
        self.note_sent(in_any_batch(&new_key), record.origin, record.is_deletion());
        Ok(())
    }
}
