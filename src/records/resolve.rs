//! Finds the entities and securities that records refer to.

use std::collections::{HashMap, HashSet};

use sqlx::PgConnection;

use super::feed::{ENTITIES, Reference, SECURITIES};
use super::{Action, Record, key};
use crate::eagleml::{Code, Reason};

const BY_KEY: &str = include_str!("sql/securities_by_key.sql");
const BY_OTHER_ID: &str = include_str!("sql/securities_by_other_id.sql");
/// So many ids are remembered at most, which takes about 10 MB.
const MOST_REMEMBERED: usize = 60_000;

/// For each id that was looked up, the keys of the securities that have it, and whether they are deleted.
type Matches = HashMap<String, Vec<(String, bool)>>;

/// Remembers what it has found, since funds hold the same securities. Make a new one when securities change.
#[derive(Default)]
pub struct Resolver {
    by_key: Matches,
    by_other_id: Matches,
}

impl Resolver {
    /// Completes each record's key and security, or gives it a problem.
    pub async fn resolve(&mut self, db: &mut PgConnection, records: &mut [&mut Record]) -> sqlx::Result<()> {
        resolve_entities(db, records).await?;
        let needs_security = |record: &Record| {
            record.problem.is_none()
                && record.feed.refers_to(Reference::Security)
                && !record.columns.security_ids.is_empty()
        };
        let mut open: Vec<&mut Record> =
            records.iter_mut().map(|record| &mut **record).filter(|each| needs_security(each)).collect();
        if self.by_key.len() > MOST_REMEMBERED {
            *self = Self::default();
        }

        // Most records give the primary id, which the primary key answers.
        let first_ids = open.iter().map(|record| &record.columns.security_ids[0]);
        let unknown = not_in(&self.by_key, first_ids);
        look_up(db, BY_KEY, unknown, &mut self.by_key).await?;
        open.retain_mut(|record| match self.by_key[&record.columns.security_ids[0]].as_slice() {
            [(key, false)] if *key == record.columns.security_ids[0] => {
                record.set_security(key.clone());
                false
            }
            _ => true,
        });

        let all_ids = || open.iter().flat_map(|record| &record.columns.security_ids);
        let (unknown_keys, unknown_ids) = (not_in(&self.by_key, all_ids()), not_in(&self.by_other_id, all_ids()));
        let index_more = || sqlx::query(include_str!("sql/index_security_ids.sql")).bind(SECURITIES);
        while !unknown_ids.is_empty() && index_more().execute(&mut *db).await?.rows_affected() > 0 {}
        look_up(db, BY_KEY, unknown_keys, &mut self.by_key).await?;
        look_up(db, BY_OTHER_ID, unknown_ids, &mut self.by_other_id).await?;
        open.into_iter().for_each(|record| record.choose_security(self));
        Ok(())
    }

    fn matches(&self, id: &str) -> impl Iterator<Item = &(String, bool)> {
        self.by_key[id].iter().chain(&self.by_other_id[id])
    }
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

/// In the order of the index, which keeps its pages in the cache.
fn not_in<'a>(matches: &Matches, ids: impl Iterator<Item = &'a String>) -> Vec<&'a str> {
    let mut unknown: Vec<&str> = ids.filter(|id| !matches.contains_key(*id)).map(String::as_str).collect();
    unknown.sort_unstable();
    unknown.dedup();
    unknown
}

async fn look_up(
    db: &mut PgConnection,
    query: &'static str,
    ids: Vec<&str>,
    matches: &mut Matches,
) -> sqlx::Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let rows: Vec<(String, String, bool)> = sqlx::query_as(query).bind(&ids).bind(SECURITIES).fetch_all(db).await?;
    for (id, key, deleted) in rows {
        matches.entry(id).or_insert_with(|| Vec::with_capacity(1)).push((key, deleted));
    }
    for id in ids {
        if !matches.contains_key(id) {
            matches.insert(id.to_owned(), Vec::new());
        }
    }
    Ok(())
}

impl Record {
    fn must_resolve(&self) -> bool {
        self.action != Action::Delete && !self.feed.keep_unresolved
    }

    fn choose_security(&mut self, resolver: &Resolver) {
        let mut found = self.candidates(resolver, false);
        // What hangs on a security can still be deleted after the security itself.
        if found.is_empty() && self.action == Action::Delete {
            found = self.candidates(resolver, true);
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
    fn candidates<'a>(&self, resolver: &'a Resolver, deleted: bool) -> Vec<&'a str> {
        let mut found: Vec<&str> = Vec::new();
        for id in &self.columns.security_ids {
            let fitting = resolver.matches(id).filter(|(_, is_deleted)| *is_deleted == deleted);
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
