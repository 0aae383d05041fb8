//! A record names its entity by `entityId`, by a cross-reference, or by both.

use std::collections::{BTreeSet, HashMap};

use sqlx::PgConnection;

use super::{IsBeingDeleted, Unresolved, unresolved};
use crate::formats::eagleml::Code;
use crate::records::feed::{ENTITIES, Reference};
use crate::records::{Action, Record, ids};

/// For each id or cross-reference, the entities that have it, and whether they are live.
type Matches = HashMap<String, Vec<(String, bool)>>;

pub(super) async fn resolve(
    db: &mut PgConnection,
    records: &mut [&mut Record],
    is_being_deleted: IsBeingDeleted<'_>,
) -> sqlx::Result<()> {
    let refers = |record: &Record| record.feed.refers_to(Reference::Entity) && !record.key_is_missing();
    let (mut ids, mut xrefs) = (BTreeSet::new(), BTreeSet::new());
    for record in records.iter().filter(|record| refers(record)) {
        ids.extend([&record.sent_ids.hints.entity_key, &record.row.columns.entity_id].into_iter().flatten());
        xrefs.extend(&record.sent_ids.entity_xref);
    }
    if ids.is_empty() && xrefs.is_empty() {
        return Ok(());
    }
    let query =
        sqlx::query_as(include_str!("../sql/entities.sql")).bind(Vec::from_iter(ids)).bind(Vec::from_iter(xrefs));
    let rows: Vec<(Option<String>, String, String, bool)> = query.fetch_all(db).await?;
    let (mut by_id, mut by_xref) = (Matches::new(), Matches::new());
    for (xref, id, key, deleted) in rows {
        let matches = match xref {
            Some(xref) => by_xref.entry(xref),
            None => by_id.entry(id.clone()),
        };
        matches.or_default().push((id, !deleted && !is_being_deleted(ENTITIES, &key)));
    }
    for record in records.iter_mut().filter(|record| refers(record)) {
        let mut found = choose(record, &by_id, &by_xref, true);
        // A record can still be deleted after its entity has been deleted.
        if record.action == Action::Delete && matches!(found, Err(Unresolved::Unknown(_))) {
            found = choose(record, &by_id, &by_xref, false).or(found);
        }
        match found {
            Ok(entity) => record.row.columns.entity_id = entity,
            Err(problem) => {
                let is_stored = record.handle_unresolved(Code::UnresolvedEntity, problem);
                let by_xref = record.sent_ids.entity_xref.as_deref().filter(|_| !is_stored).map(unresolved);
                let named = record.row.columns.entity_id.take();
                record.row.columns.entity_id = record.sent_ids.hints.entity_key.clone().or(named).or(by_xref);
                record.keep_key_as_written();
            }
        }
    }
    Ok(())
}

/// Chooses among the live entities, or among the deleted ones. Returns `None` if the record names no entity.
fn choose(record: &Record, by_id: &Matches, by_xref: &Matches, live: bool) -> Result<Option<String>, Unresolved> {
    let find = |matches: &Matches, id: &Option<String>| -> Vec<String> {
        let found = id.as_ref().and_then(|id| matches.get(id)).into_iter().flatten();
        found.filter(|(_, is_live)| *is_live == live).map(|(entity, _)| entity.clone()).collect()
    };
    let (hinted, id, xref) =
        (&record.sent_ids.hints.entity_key, &record.row.columns.entity_id, &record.sent_ids.entity_xref);
    if let Some(entity) = find(by_id, hinted).pop() {
        return Ok(Some(entity));
    }
    let (mut matching, xref_text) = (find(by_xref, xref), || ids::list_for_message(xref));
    match (id, find(by_id, id).pop()) {
        (None, _) if xref.is_none() && hinted.is_none() => Ok(None),
        (Some(id), known) if matching.contains(id) || matching.is_empty() && known.is_some() => Ok(known),
        (Some(id), _) if !matching.is_empty() => Err(Unresolved::Ambiguous(format!(
            "Its ids disagree: its entityId is {id:.60}, but xrefAccountId {} belongs to {}.",
            xref_text(),
            ids::list_for_message(&matching)
        ))),
        (None, _) if matching.len() == 1 => Ok(matching.pop()),
        (None, _) if matching.len() > 1 => Err(Unresolved::Ambiguous(format!(
            "xrefAccountId {} fits several entities: {}. Give the entityId.",
            xref_text(),
            ids::list_for_message(&matching)
        ))),
        _ => Err(Unresolved::Unknown(match id.as_ref().or(hinted.as_ref()) {
            Some(id) => format!("No entity has the entityId {id:.60}. Load the entity first."),
            None => format!("No entity has the xrefAccountId {}. Load the entity with it first.", xref_text()),
        })),
    }
}

/// Reads the cross-references of the entities with these ids.
pub(super) async fn xrefs_of(db: &mut PgConnection, ids: BTreeSet<&str>) -> sqlx::Result<HashMap<String, Vec<String>>> {
    if ids.is_empty() {
        return Ok(HashMap::new());
    }
    let query = sqlx::query_as(include_str!("../sql/entity_xrefs.sql")).bind(Vec::from_iter(ids));
    Ok(query.fetch_all(db).await?.into_iter().collect())
}
