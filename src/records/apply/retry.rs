//! Finds the records that a retry must skip. A retry applies what its load left out, but never overwrites later work.

use super::single_rows;
use crate::records::journal::{LaterWrites, Target};
use crate::records::resolve::unresolved;
use crate::records::row::Columns;
use crate::records::{Action, InputPlace, KeyedBy, Record};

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
/// was sent. A security may also have been added and deleted since, and its key was then its primary id.
fn targets(record: &Record) -> Vec<Target> {
    let (resolved, names) = (&record.row.columns, &record.sent_ids);
    let primary_id = names.security_ids.first().filter(|_| names.begins_with_primary_id).cloned().map(Some);
    let securities = [resolved.security.clone()].into_iter().chain(primary_id);
    let securities = securities.chain(names.security_ids.iter().map(|id| Some(unresolved(id))));
    let entities = || {
        [resolved.entity_id.clone()].into_iter().chain(names.entity_xref.as_deref().map(|xref| Some(unresolved(xref))))
    };
    let mut targets = Vec::new();
    for (security, entity_id) in
        securities.take(20).flat_map(|security| entities().map(move |entity| (security.clone(), entity)))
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
