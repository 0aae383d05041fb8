//! Finds the records that a retry must skip. A retry applies what its load left out, but never overwrites later work.

use super::single_rows;
use crate::records::journal::{LaterWrites, Target};
use crate::records::resolve::unresolved;
use crate::records::row::Columns;
use crate::records::{Action, InputPlace, KeyedBy, Record};

/// Bounds the work for a security or an entity that has very many ids.
const MOST_IDS: usize = 20;

/// The rows that a record writes or deletes, as the journal names them.
pub(super) fn target(record: &Record) -> Target {
    target_with(record, &record.key, &record.row.columns)
}

fn target_with(record: &Record, key: &str, columns: &Columns) -> Target {
    let (feed, is_deletion) = (&*record.feed, record.action == Action::Delete);
    match &columns.security {
        Some(security) if is_deletion && record.has_batch_key => {
            Target::holding(feed, key, security, columns.row_id.as_deref())
        }
        None if is_deletion && record.has_batch_key => Target::all(feed, key),
        _ if is_deletion && record.keyed_by == KeyedBy::Transaction && !record.deletes_only_itself => {
            Target::all(feed, key)
        }
        _ => Target::row(feed, key, record.seq, columns),
    }
}

/// Lists every target under which the journal may have a later write of this record.
///
/// A deletion may have come while the security or entity was still unknown. The journal then has it under the id that
/// it gave, which need not be one that this record gives. A security may also have been added and deleted since, and
/// its key was then its primary id.
fn targets(record: &Record) -> Vec<Target> {
    let (resolved, sent, stored) = (&record.row.columns, &record.sent_ids, record.stored_ids.as_deref());
    let primary_id = sent.security_ids.first().filter(|_| sent.begins_with_primary_id).cloned().map(Some);
    let securities = [resolved.security.clone()].into_iter().chain(primary_id);
    let securities = securities.chain(as_unresolved(&sent.security_ids, stored.map(|ids| &ids.security_ids)));
    let entities = || {
        let xrefs = as_unresolved(sent.entity_xref.as_slice(), stored.map(|ids| &ids.entity_xrefs));
        [resolved.entity_id.clone()].into_iter().chain(xrefs)
    };
    let mut targets = Vec::new();
    for (security, entity_id) in
        securities.flat_map(|security| entities().map(move |entity| (security.clone(), entity)))
    {
        let key = record.key_with(security.as_deref(), entity_id.as_deref());
        let columns = Columns { security, entity_id, ..resolved.clone() };
        targets.push(target_with(record, &key, &columns));
        if let Some(security) = columns.security.as_ref().filter(|_| record.keyed_by == KeyedBy::Batch) {
            targets.extend(
                [None, columns.row_id.as_deref()].map(|row_id| Target::holding(&record.feed, &key, security, row_id)),
            );
        }
    }
    targets
}

/// The placeholders for the first [`MOST_IDS`] of the sent and the stored ids.
fn as_unresolved<'a>(sent: &'a [String], stored: Option<&'a Vec<String>>) -> impl Iterator<Item = Option<String>> {
    let others = stored.into_iter().flatten().filter(|id| !sent.contains(id));
    sent.iter().chain(others).take(MOST_IDS).map(|id| Some(unresolved(id)))
}

pub(super) fn announce(record: &Record, later: &mut LaterWrites) {
    if !record.key_is_missing() {
        if single_rows::is_single_row(record) {
            later.want_all(&record.feed);
        }
        targets(record).into_iter().for_each(|target| later.want(&record.feed, target));
    }
}

/// Whether the record's key has been written or deleted by a later load, or by its own load after `place`.
pub(super) fn is_superseded(record: &Record, place: InputPlace, later: &LaterWrites) -> bool {
    !later.is_empty()
        && !record.key_is_missing()
        && targets(record).into_iter().any(|target| later.supersedes(target, place))
}
