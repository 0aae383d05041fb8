//! A record names its security by any of its [ids](crate::records::ids), which must agree.

use std::collections::HashMap;

use sqlx::{PgConnection, PgPool};

use super::{IsBeingDeleted, ResolveContext, Unresolved, unresolved};
use crate::formats::eagleml::Code;
use crate::platform::database::with_short_deadline;
use crate::records::feed::{Reference, SECURITIES};
use crate::records::record::SentIds;
use crate::records::{Action, Record, ids};

const BY_KEY: &str = include_str!("../sql/securities_by_key.sql");
const BY_ANY_ID: &str = concat!(
    include_str!("../sql/securities_by_key.sql"),
    "UNION ALL\n",
    include_str!("../sql/securities_by_other_id.sql")
);
/// The cache holds at most this many ids, which take about 20 MB.
const MAX_REMEMBERED: usize = 120_000;

/// For each id that was looked up, the keys of the securities that have it, and whether they are live.
type Matches = HashMap<Box<str>, Box<[(Box<str>, bool)]>>;

#[derive(Default)]
pub(super) struct SecurityCache {
    by_key: Matches,
    by_any_id: Matches,
}

/// The one security that a record's ids find.
struct Found {
    key: String,
    is_live: bool,
    /// The ids that matched no security. The found security must not have another id of the same type.
    unmatched: Vec<String>,
}

impl SecurityCache {
    pub async fn resolve(
        &mut self,
        db: &mut PgConnection,
        records: &mut [&mut Record],
        &ResolveContext { is_being_deleted, pool }: &ResolveContext<'_>,
    ) -> sqlx::Result<()> {
        let refers = |record: &Record| {
            record.feed.refers_to(Reference::Security) && record.names_a_security() && !record.key_is_missing()
        };
        let mut remaining: Vec<&mut Record> =
            records.iter_mut().map(|each| &mut **each).filter(|each| refers(each)).collect();
        if self.by_key.len() + self.by_any_id.len() > MAX_REMEMBERED {
            *self = Self::default();
        }

        // Most records give the primary id, so try the primary key first.
        let keys: Vec<String> = remaining.iter().flat_map(|record| deciding_keys(record)).collect();
        look_up(db, BY_KEY, keys.iter(), &mut self.by_key, is_being_deleted).await?;
        remaining.retain_mut(|record| {
            let key = self.by_deciding_key(record, true);
            record.row.columns.security = key;
            record.row.columns.security.is_none()
        });

        let all_ids = || remaining.iter().flat_map(|record| &record.sent_ids.security_ids);
        if all_ids().any(|id| !self.by_any_id.contains_key(id.as_str())) {
            index_ids(db, pool).await?;
            look_up(db, BY_ANY_ID, all_ids(), &mut self.by_any_id, is_being_deleted).await?;
        }
        let found: Vec<_> = remaining.iter().map(|record| self.choose(record)).collect();
        let unconfirmed = found.iter().flatten().filter(|found| !found.unmatched.is_empty());
        let own_ids = ids_of(db, unconfirmed.map(|found| found.key.as_str()).collect()).await?;
        for (record, found) in remaining.into_iter().zip(found) {
            let key = found.and_then(|found| found.unless_contradicted(&own_ids)).unwrap_or_else(|problem| {
                let is_stored = record.handle_unresolved(Code::UnresolvedSecurity, problem);
                let named = record.sent_ids.hints.security_key.iter().chain(&record.sent_ids.security_ids).next();
                let named = named.map(|id| ids::normalized(id)).unwrap_or_default();
                if is_stored { named } else { unresolved(&named) }
            });
            record.row.columns.security = Some(key);
        }
        Ok(())
    }

    fn by_deciding_key(&self, record: &Record, live: bool) -> Option<String> {
        deciding_keys(record).find_map(|key| match keys(&self.by_key, &key, live)[..] {
            [key] => Some(key.to_owned()),
            _ => None,
        })
    }

    fn choose(&self, record: &Record) -> Result<Found, Unresolved> {
        match self.choose_among(record, true) {
            _ if record.is_pinned() => Err(Unresolved::Unknown(String::new())),
            // A record can still be deleted after its security has been deleted.
            Err(Unresolved::Unknown(_)) if record.action == Action::Delete => match self.by_deciding_key(record, false)
            {
                Some(key) => Ok(Found { key, is_live: false, unmatched: Vec::new() }),
                None => self.choose_among(record, false).map_err(|_| Unresolved::Unknown(String::new())),
            },
            chosen => chosen,
        }
    }

    /// Each id narrows down the securities that the earlier ids found. With a `battingOrder`, the first id that leaves
    /// only one decides.
    fn choose_among(&self, record: &Record, live: bool) -> Result<Found, Unresolved> {
        let (given, decides) = (&record.sent_ids.security_ids, record.sent_ids.has_batting_order);
        let (mut found, mut unmatched): (Option<(&String, Vec<&str>)>, _) = (None, Vec::new());
        for id in given {
            let mut matching = keys(&self.by_any_id, id, live);
            // A security with this id as its key wins over one that has it as a cross-reference.
            if matching.contains(&id.as_str()) && found.as_ref().is_none_or(|(_, keys)| keys.contains(&id.as_str())) {
                matching = vec![id];
            }
            match &mut found {
                _ if matching.is_empty() => unmatched.extend((!decides).then(|| id.clone())),
                None => found = Some((id, matching)),
                Some((_, keys)) if keys.iter().any(|key| matching.binary_search(key).is_ok()) => {
                    keys.retain(|key| matching.binary_search(key).is_ok());
                }
                Some(_) if decides => {}
                Some((first, keys)) => {
                    let side = |id: &String, keys: &[&str]| {
                        format!("{} is the security {}", ids::list_for_message([id]), ids::list_for_message(keys))
                    };
                    return Err(disagreement(&side(first, keys), &side(id, &matching)));
                }
            }
        }
        match found.map(|(_, keys)| keys).unwrap_or_default()[..] {
            [key] => Ok(Found { key: key.to_owned(), is_live: live, unmatched }),
            [] => Err(Unresolved::Unknown(format!(
                "No security has the id {}. Load the security first.",
                ids::list_for_message(given.iter().chain(&record.sent_ids.hints.security_key))
            ))),
            ref several => Err(Unresolved::Ambiguous(format!(
                "The id {} fits several securities: {}. Give the primary id.",
                ids::list_for_message(given),
                ids::list_for_message(several)
            ))),
        }
    }
}

impl Found {
    fn unless_contradicted(self, own_ids: &HashMap<String, Vec<String>>) -> Result<String, Unresolved> {
        for id in &self.unmatched {
            let own = || own_ids.get(&self.key).into_iter().flatten();
            let (value, kind) = ids::split(id);
            let other = match kind {
                // An id without a type must equal one of the security's ids.
                "" => own().all(|own| !ids::split(own).0.eq_ignore_ascii_case(value)).then_some(&self.key),
                _ => own().find(|own| ids::split(own).1 == kind),
            };
            if let Some(other) = other {
                // Only a deletion looks at deleted securities, and it does not fail if its ids fit none of them.
                if !self.is_live {
                    return Err(Unresolved::Unknown(String::new()));
                }
                let found = format!(
                    "its other ids find {}, which has {}",
                    ids::list_for_message([&self.key]),
                    ids::list_for_message([other])
                );
                return Err(disagreement(&format!("it gives {}", ids::list_for_message([id])), &found));
            }
        }
        Ok(self.key)
    }
}

fn disagreement(one_side: &str, other_side: &str) -> Unresolved {
    Unresolved::Ambiguous(format!(
        "Its ids disagree: {one_side}, but {other_side}. Correct one, or give a battingOrder."
    ))
}

/// Returns the keys that identify the security without a look at the other ids: an extract's hint, and the first id if
/// that is decisive.
fn deciding_keys(record: &Record) -> impl Iterator<Item = String> {
    let SentIds { hints, security_ids, begins_with_primary_id, has_batting_order, .. } = &record.sent_ids;
    // An id without a type is not decisive, since it may also match another id of some other security.
    let decides =
        |id: &&String| *begins_with_primary_id || (*has_batting_order || security_ids.len() == 1) && !id.ends_with('^');
    let first = security_ids.first().filter(decides).filter(|_| !record.is_pinned());
    hints.security_key.as_deref().map(ids::normalized).into_iter().chain(first.cloned())
}

impl Record {
    /// An unchecked record keeps the security that it had, even if that has been deleted and another security has its
    /// ids.
    fn is_pinned(&self) -> bool {
        self.sent_ids.hints.is_unchecked && self.sent_ids.hints.security_key.is_some()
    }
}

/// Returns the sorted keys of the live securities with this id, or of the deleted ones.
fn keys<'a>(matches: &'a Matches, id: &str, live: bool) -> Vec<&'a str> {
    matches[id].iter().filter(|(_, is_live)| *is_live == live).map(|(key, _)| &**key).collect()
}

async fn look_up<'a>(
    db: &mut PgConnection,
    query: &'static str,
    ids: impl Iterator<Item = &'a String>,
    matches: &mut Matches,
    is_being_deleted: IsBeingDeleted<'_>,
) -> sqlx::Result<()> {
    let mut unknown: Vec<&str> = ids.map(String::as_str).filter(|id| !matches.contains_key(*id)).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    // Looking the ids up in the order of the index keeps its pages in the cache.
    unknown.sort_unstable();
    unknown.dedup();
    let mut rows: Vec<(String, String, bool)> =
        sqlx::query_as(query).bind(&unknown).bind(SECURITIES).fetch_all(db).await?;
    rows.sort_unstable();
    rows.dedup();
    matches.extend(unknown.into_iter().map(|id| (id.into(), Box::default())));
    for rows in rows.chunk_by(|a, b| a.0 == b.0) {
        let found =
            rows.iter().map(|(_, key, deleted)| (key.as_str().into(), !deleted && !is_being_deleted(SECURITIES, key)));
        matches.insert(rows[0].0.as_str().into(), found.collect());
    }
    Ok(())
}

async fn index_ids(db: &mut PgConnection, pool: Option<&PgPool>) -> sqlx::Result<()> {
    loop {
        let slice = sqlx::query(include_str!("../sql/index_security_ids.sql")).bind(SECURITIES);
        let indexed = match pool {
            Some(pool) => with_short_deadline("index the ids of securities", slice.execute(pool)).await?,
            None => slice.execute(&mut *db).await?,
        };
        if indexed.rows_affected() == 0 {
            return Ok(());
        }
        // Keep the load's own transaction alive, since Postgres ends one that stays idle.
        sqlx::query("SELECT").execute(&mut *db).await?;
    }
}

/// Reads all ids of the securities with these keys.
pub(super) async fn ids_of(db: &mut PgConnection, keys: Vec<&str>) -> sqlx::Result<HashMap<String, Vec<String>>> {
    if keys.is_empty() {
        return Ok(HashMap::new());
    }
    let query = "SELECT key, array_append(identifiers, key::text) FROM records WHERE key = ANY ($1) AND feed = $2";
    Ok(sqlx::query_as(query).bind(keys).bind(SECURITIES).fetch_all(db).await?.into_iter().collect())
}
