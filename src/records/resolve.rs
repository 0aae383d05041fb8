//! Finds the entities and securities that records refer to.

use std::collections::{HashMap, HashSet};

use sqlx::PgConnection;

use super::feed::{ENTITIES, Reference, SECURITIES};
use super::{Action, Record, key};
use crate::eagleml::{Code, Reason};

/// For each id, the keys of the securities that have it, and whether they are deleted.
type Matches = HashMap<String, Vec<(String, bool)>>;

/// Completes each record's key and security, or gives it a problem.
pub async fn resolve(db: &mut PgConnection, records: &mut [&mut Record]) -> sqlx::Result<()> {
    resolve_entities(db, records).await?;
    let needs_security = |record: &Record| {
        record.problem.is_none()
            && record.feed.refers_to(Reference::Security)
            && !record.columns.security_ids.is_empty()
    };
    let mut open: Vec<&mut Record> =
        records.iter_mut().map(|record| &mut **record).filter(|each| needs_security(each)).collect();

    // Most records give the primary id, which the primary key answers.
    let first_ids = open.iter().map(|record| record.columns.security_ids[0].as_str()).collect();
    let by_key = find(db, include_str!("sql/securities_by_key.sql"), first_ids).await?;
    open.retain_mut(|record| match by_key.get(&record.columns.security_ids[0]).map(Vec::as_slice) {
        Some([(key, false)]) => {
            record.set_security(key.clone());
            false
        }
        _ => true,
    });
    if open.is_empty() {
        return Ok(());
    }

    let index_more = || sqlx::query(include_str!("sql/index_security_ids.sql")).bind(SECURITIES);
    while index_more().execute(&mut *db).await?.rows_affected() > 0 {}
    let all_ids = open.iter().flat_map(|record| &record.columns.security_ids).map(String::as_str).collect();
    let by_any_id = find(db, include_str!("sql/securities_by_any_id.sql"), all_ids).await?;
    open.into_iter().for_each(|record| record.choose_security(&by_any_id));
    Ok(())
}

async fn resolve_entities(db: &mut PgConnection, records: &mut [&mut Record]) -> sqlx::Result<()> {
    let entity_key = |record: &Record| {
        let must_exist = record.problem.is_none() && record.feed.refers_to(Reference::Entity) && record.must_resolve();
        record.columns.entity_id.as_deref().filter(|_| must_exist).map(key::escaped)
    };
    let wanted: HashSet<String> = records.iter().filter_map(|record| entity_key(record)).collect();
    if wanted.is_empty() {
        return Ok(());
    }
    let query = sqlx::query_scalar("SELECT key FROM records WHERE key = ANY ($1) AND feed = $2 AND NOT deleted");
    let known: HashSet<String> =
        query.bind(Vec::from_iter(wanted)).bind(ENTITIES).fetch_all(db).await?.into_iter().collect();
    for record in records {
        if let Some(key) = entity_key(record).filter(|key| !known.contains(key)) {
            let problem = format!("No entity has the entityId {key}. Load the entity first.");
            record.problem = Some(Reason::error(Code::UnresolvedEntity, problem));
        }
    }
    Ok(())
}

async fn find(db: &mut PgConnection, query: &'static str, ids: HashSet<&str>) -> sqlx::Result<Matches> {
    let mut matches = Matches::with_capacity(ids.len());
    if !ids.is_empty() {
        let rows: Vec<(String, String, bool)> =
            sqlx::query_as(query).bind(Vec::from_iter(ids)).bind(SECURITIES).fetch_all(db).await?;
        rows.into_iter().for_each(|(id, key, deleted)| matches.entry(id).or_default().push((key, deleted)));
    }
    Ok(matches)
}

impl Record {
    fn must_resolve(&self) -> bool {
        self.action != Action::Delete && !self.feed.keep_unresolved
    }

    fn choose_security(&mut self, matches: &Matches) {
        let mut found = self.candidates(matches, false);
        // What hangs on a security can still be deleted after the security itself.
        if found.is_empty() && self.action == Action::Delete {
            found = self.candidates(matches, true);
        }
        let ids = || self.columns.security_ids.iter().map(|id| id.trim_end_matches('^')).collect::<Vec<_>>().join(", ");
        let problem = match found.as_slice() {
            [key] => return self.set_security((*key).to_owned()),
            [] if !self.must_resolve() => return self.set_security(self.columns.security_ids[0].clone()),
            _ if self.feed.keep_unresolved => return self.set_security(self.columns.security_ids[0].clone()),
            [] => format!("No security has the id {}. Load the security first.", ids()),
            several => {
                format!("The id {} fits several securities: {}. Give the primary id.", ids(), several.join(", "))
            }
        };
        self.problem = Some(Reason::error(Code::UnresolvedSecurity, problem));
    }

    /// The securities that the first known id fits. If there are several, later ids narrow them down.
    fn candidates<'a>(&self, matches: &'a Matches, deleted: bool) -> Vec<&'a str> {
        let mut found: Vec<&str> = Vec::new();
        for id in &self.columns.security_ids {
            let fitting = matches.get(id).into_iter().flatten().filter(|(_, is_deleted)| *is_deleted == deleted);
            let mut fitting: Vec<&str> = fitting.map(|(key, _)| key.as_str()).collect();
            fitting.sort_unstable();
            fitting.dedup();
            fitting.retain(|key| found.is_empty() || found.contains(key));
            // A security's own key outranks another's cross-reference to it.
            if fitting.contains(&id.as_str()) {
                fitting.retain(|key| key == id);
            }
            if !fitting.is_empty() {
                found = fitting;
            }
        }
        found
    }

    fn set_security(&mut self, key: String) {
        if let Some(place) = self.security_in_key.take() {
            self.key.insert_str(place, &key);
        }
        self.security = Some(key);
    }
}
