//! A record names its security by any of its [ids](crate::records::ids), which must agree.

use std::collections::HashMap;

use sqlx::{PgConnection, PgPool};

use super::{IsGoing, Surroundings, Unresolved, unresolved};
use crate::formats::eagleml::Code;
use crate::platform::database::with_short_deadline;
use crate::records::feed::{Reference, SECURITIES};
use crate::records::record::Names;
use crate::records::{Action, Record, ids};

const BY_KEY: &str = include_str!("../sql/securities_by_key.sql");
const BY_ANY_ID: &str = concat!(
    include_str!("../sql/securities_by_key.sql"),
    "UNION ALL\n",
    include_str!("../sql/securities_by_other_id.sql")
);
/// So many ids are remembered at most, which takes about 20 MB.
const MOST_REMEMBERED: usize = 120_000;

/// For each id that was looked up, the keys of the securities that have it, and whether they are live.
type Matches = HashMap<Box<str>, Box<[(Box<str>, bool)]>>;

#[derive(Default)]
pub(super) struct Known {
    by_key: Matches,
    by_any_id: Matches,
}

/// The one security that a record's ids find.
struct Found {
    key: String,
    /// The ids that found nothing. The security must not have other values for them.
    unmatched: Vec<String>,
}

impl Known {
    pub async fn resolve(
        &mut self,
        db: &mut PgConnection,
        records: &mut [&mut Record],
        &Surroundings { is_going, pool }: &Surroundings<'_>,
    ) -> sqlx::Result<()> {
        let refers = |record: &Record| {
            record.feed.refers_to(Reference::Security) && record.names_a_security() && !record.key_is_missing()
        };
        let mut open: Vec<&mut Record> =
            records.iter_mut().map(|each| &mut **each).filter(|each| refers(each)).collect();
        if self.by_key.len() + self.by_any_id.len() > MOST_REMEMBERED {
            *self = Self::default();
        }

        // Most records give the primary id, which the primary key answers.
        let keys: Vec<String> = open.iter().flat_map(|record| deciding_keys(record)).collect();
        look_up(db, BY_KEY, keys.iter(), &mut self.by_key, is_going).await?;
        open.retain_mut(|record| {
            let key = self.by_deciding_key(record, true);
            record.row.columns.security = key;
            record.row.columns.security.is_none()
        });

        let all_ids = || open.iter().flat_map(|record| &record.names.security_ids);
        if all_ids().any(|id| !self.by_any_id.contains_key(id.as_str())) {
            index_ids(db, pool).await?;
            look_up(db, BY_ANY_ID, all_ids(), &mut self.by_any_id, is_going).await?;
        }
        let found: Vec<_> = open.iter().map(|record| self.choose(record)).collect();
        let doubtful = found.iter().flatten().filter(|found| !found.unmatched.is_empty());
        let own_ids = ids_of(db, doubtful.map(|found| found.key.as_str()).collect()).await?;
        for (record, found) in open.into_iter().zip(found) {
            let key = found.and_then(|found| found.unless_contradicted(&own_ids)).unwrap_or_else(|problem| {
                let is_stored = record.settle(Code::UnresolvedSecurity, problem);
                let named = record.names.hints.security_key.iter().chain(&record.names.security_ids).next();
                let named = named.map(|id| ids::folded(id)).unwrap_or_default();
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
            // What hangs on a security can still be deleted after the security itself.
            Err(Unresolved::Unknown(_)) if record.action == Action::Delete => match self.by_deciding_key(record, false)
            {
                Some(key) => Ok(Found { key, unmatched: Vec::new() }),
                None => self.choose_among(record, false).map_err(|_| Unresolved::Unknown(String::new())),
            },
            chosen => chosen,
        }
    }

    /// Each id narrows the choice of those before it. With a `battingOrder`, the first that leaves one decides.
    fn choose_among(&self, record: &Record, live: bool) -> Result<Found, Unresolved> {
        let (given, decides) = (&record.names.security_ids, record.names.has_batting_order);
        let (mut found, mut unmatched): (Option<(&String, Vec<&str>)>, _) = (None, Vec::new());
        for id in given {
            let mut fitting = keys(&self.by_any_id, id, live);
            // A security's own key outranks another's cross-reference to it.
            if fitting.contains(&id.as_str()) && found.as_ref().is_none_or(|(_, keys)| keys.contains(&id.as_str())) {
                fitting = vec![id];
            }
            match &mut found {
                _ if fitting.is_empty() => unmatched.extend((!decides).then(|| id.clone())),
                None => found = Some((id, fitting)),
                Some((_, keys)) if keys.iter().any(|key| fitting.binary_search(key).is_ok()) => {
                    keys.retain(|key| fitting.binary_search(key).is_ok());
                }
                Some(_) if decides => {}
                Some((first, keys)) => {
                    let side = |id: &String, keys: &[&str]| {
                        format!("{} is the security {}", ids::listed([id]), ids::listed(keys))
                    };
                    return Err(disagreement(&side(first, keys), &side(id, &fitting)));
                }
            }
        }
        match found.map(|(_, keys)| keys).unwrap_or_default()[..] {
            [key] => Ok(Found { key: key.to_owned(), unmatched }),
            [] => Err(Unresolved::Unknown(format!(
                "No security has the id {}. Load the security first.",
                ids::listed(given.iter().chain(&record.names.hints.security_key))
            ))),
            ref several => Err(Unresolved::Unclear(format!(
                "The id {} fits several securities: {}. Give the primary id.",
                ids::listed(given),
                ids::listed(several)
            ))),
        }
    }
}

impl Found {
    fn unless_contradicted(self, own_ids: &HashMap<String, Vec<String>>) -> Result<String, Unresolved> {
        for id in &self.unmatched {
            let own = || own_ids.get(&self.key).into_iter().flatten().chain([&self.key]);
            let (value, kind) = ids::split(id);
            let other = match kind {
                // Without a type, it must be one of the security's ids.
                "" => own().all(|own| !ids::split(own).0.eq_ignore_ascii_case(value)).then_some(&self.key),
                _ => own().find(|own| ids::split(own).1 == kind),
            };
            if let Some(other) = other {
                let found =
                    format!("its other ids find {}, which has {}", ids::listed([&self.key]), ids::listed([other]));
                return Err(disagreement(&format!("it gives {}", ids::listed([id])), &found));
            }
        }
        Ok(self.key)
    }
}

fn disagreement(one_side: &str, other_side: &str) -> Unresolved {
    Unresolved::Unclear(format!("Its ids disagree: {one_side}, but {other_side}. Correct one, or give a battingOrder."))
}

/// The keys that settle the matter if a security has them: that of an extract's hint, and the first id if that decides.
fn deciding_keys(record: &Record) -> impl Iterator<Item = String> {
    let Names { hints, security_ids, begins_with_primary_id, has_batting_order, .. } = &record.names;
    // Without a type, another id may fit more than a key.
    let decides =
        |id: &&String| *begins_with_primary_id || (*has_batting_order || security_ids.len() == 1) && !id.ends_with('^');
    let first = security_ids.first().filter(decides).filter(|_| !record.is_pinned());
    hints.security_key.as_deref().map(ids::folded).into_iter().chain(first.cloned())
}

impl Record {
    /// An unchecked record stays with the security that it had, even if that is gone and another has its ids.
    fn is_pinned(&self) -> bool {
        self.names.hints.is_unchecked && self.names.hints.security_key.is_some()
    }
}

/// In order.
fn keys<'a>(matches: &'a Matches, id: &str, live: bool) -> Vec<&'a str> {
    matches[id].iter().filter(|(_, is_live)| *is_live == live).map(|(key, _)| &**key).collect()
}

async fn look_up<'a>(
    db: &mut PgConnection,
    query: &'static str,
    ids: impl Iterator<Item = &'a String>,
    matches: &mut Matches,
    is_going: IsGoing<'_>,
) -> sqlx::Result<()> {
    let mut unknown: Vec<&str> = ids.map(String::as_str).filter(|id| !matches.contains_key(*id)).collect();
    if unknown.is_empty() {
        return Ok(());
    }
    // The order of the index keeps its pages in the cache.
    unknown.sort_unstable();
    unknown.dedup();
    let mut rows: Vec<(String, String, bool)> =
        sqlx::query_as(query).bind(&unknown).bind(SECURITIES).fetch_all(db).await?;
    rows.sort_unstable();
    rows.dedup();
    matches.extend(unknown.into_iter().map(|id| (id.into(), Box::default())));
    for rows in rows.chunk_by(|a, b| a.0 == b.0) {
        let found = rows.iter().map(|(_, key, deleted)| (key.as_str().into(), !deleted && !is_going(SECURITIES, key)));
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
        // Postgres ends a transaction that it does not hear from.
        sqlx::query("SELECT").execute(&mut *db).await?;
    }
}

async fn ids_of(db: &mut PgConnection, keys: Vec<&str>) -> sqlx::Result<HashMap<String, Vec<String>>> {
    if keys.is_empty() {
        return Ok(HashMap::new());
    }
    let query = "SELECT key, coalesce(identifiers, '{}') FROM records WHERE key = ANY ($1) AND feed = $2";
    Ok(sqlx::query_as(query).bind(keys).bind(SECURITIES).fetch_all(db).await?.into_iter().collect())
}
