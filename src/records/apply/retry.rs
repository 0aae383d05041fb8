//! A retry fills the gaps that its load left, and undoes no later work.

use super::single_rows;
use crate::records::journal::{LaterWrites, Target};
use crate::records::resolve::unresolved;
use crate::records::row::Columns;
use crate::records::{Action, KeyedBy, Place, Record};

/// What a record writes or deletes.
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

/// Each way in which a later record may have meant this one.
///
/// A deletion may have come while the security or entity was still unknown, and then it is noted under the id as sent.
/// A security may also have come and gone since, and then its primary id was its key.
fn targets(record: &Record) -> Vec<Target> {
    let (resolved, names) = (&record.row.columns, &record.names);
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

/// Whether its key has been written or deleted by a later load, or after `place` in its own.
pub(super) fn is_superseded(record: &Record, place: Place, later: &LaterWrites) -> bool {
    !later.is_empty()
        && !record.key_is_missing()
        && targets(record).into_iter().any(|target| later.supersede(target, place))
}
