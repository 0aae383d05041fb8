//! Finds the entities and securities that records refer to.

mod entities;
mod securities;

use sqlx::{PgConnection, PgPool};

use super::record::StoredIds;
use super::{Action, Record};
use crate::formats::eagleml::Code;

/// Takes a feed and a key, and says whether the load has a deferred deletion of that record.
type IsBeingDeleted<'a> = &'a (dyn Fn(&str, &str) -> bool + Sync);

pub(super) struct ResolveContext<'a> {
    pub is_being_deleted: IsBeingDeleted<'a>,
    /// With a pool, the index of security ids is updated in a commit of its own, so that other loads need not wait for
    /// this one. It is `None` if the transaction has changed securities, since no other connection can see those
    /// changes.
    pub pool: Option<&'a PgPool>,
}

/// Caches what it has found, since many funds hold the same securities. Make a new resolver when securities change.
#[derive(Default)]
pub(super) struct Resolver {
    securities: securities::SecurityCache,
}

/// Why a record's ids lead to no single entity or security.
enum Unresolved {
    Unknown(String),
    /// The ids match several, or contradict each other.
    Ambiguous(String),
}

impl Resolver {
    /// Completes each record's columns and key, or gives it a problem.
    ///
    /// A record that has a problem already is resolved too, since a later record with its key supersedes it.
    pub async fn resolve(
        &mut self,
        db: &mut PgConnection,
        records: &mut [&mut Record],
        context: &ResolveContext<'_>,
    ) -> sqlx::Result<()> {
        entities::resolve(db, records, context.is_being_deleted).await?;
        self.securities.resolve(db, records, context).await?;
        records.iter_mut().for_each(|record| record.complete_key());
        Ok(())
    }
}

/// Gives resolved records their [`StoredIds`].
pub(super) async fn read_stored_ids(db: &mut PgConnection, records: Vec<&mut Record>) -> sqlx::Result<()> {
    let columns = || records.iter().map(|record| &record.row.columns);
    let of_securities = securities::ids_of(db, columns().filter_map(|each| each.security.as_deref()).collect()).await?;
    let of_entities = entities::xrefs_of(db, columns().filter_map(|each| each.entity_id.as_deref()).collect()).await?;
    for record in records {
        let columns = &record.row.columns;
        let [security_ids, entity_xrefs] = [(&of_securities, &columns.security), (&of_entities, &columns.entity_id)]
            .map(|(stored, key)| key.as_ref().and_then(|key| stored.get(key)).cloned().unwrap_or_default());
        record.stored_ids = Some(Box::new(StoredIds { security_ids, entity_xrefs }));
    }
    Ok(())
}

impl Record {
    /// Fails a record whose reference is unresolved, unless it may be stored anyway, and returns whether it may. A
    /// deletion with an unknown reference does not fail, since there is nothing to delete.
    fn handle_unresolved(&mut self, code: Code, unresolved: Unresolved) -> bool {
        if self.feed.keep_unresolved || self.sent_ids.hints.is_unchecked {
            self.row.is_unchecked |= !self.feed.keep_unresolved;
            return true;
        }
        match unresolved {
            Unresolved::Unknown(_) if self.action == Action::Delete => {}
            Unresolved::Unknown(problem) | Unresolved::Ambiguous(problem) => self.fail(code, problem),
        }
        false
    }
}

/// Returns a placeholder for an id that found nothing, for the key of a record that is not stored. No security has such
/// a key.
pub(super) fn unresolved(id: &str) -> String {
    format!("#{id}")
}
