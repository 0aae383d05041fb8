//! A concern is one cause of trouble, from its first finding until it has ended.

use std::collections::{BTreeMap, HashMap};

use chrono::{DateTime, TimeDelta, Utc};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use sqlx::{PgPool, Postgres, Transaction};

use super::alerts::Told;
use crate::platform::database::with_short_deadline;
use crate::workflows::alert::{Topic, Wording};

/// After this long without a finding, the same cause makes a new concern. Last night's failure that nobody has mended
/// then neither delays tonight's alert nor holds back the news of its recovery.
const EPISODE_GAP: TimeDelta = TimeDelta::hours(6);
/// An ended concern is kept this long, so that trouble which comes and goes is not told each time.
const KEPT_AFTER_END: TimeDelta = TimeDelta::hours(1);
const RESERVED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Something that is wrong now.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub topic: Topic,
    /// Findings with the same topic, streams and cause belong to one concern.
    pub(super) cause: String,
    pub streams: Vec<String>,
    pub wording: Wording,
    /// What people are told when all is well again.
    pub(super) recovery: String,
    pub(super) source: Source,
    pub(super) is_about_alerts: bool,
    /// The endpoint that this is about, if it takes no alerts now.
    pub(super) silent_endpoint: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Source {
    /// The task with this id, which is mended once it succeeds.
    Task(i64),
    /// Something has happened that cannot be mended, such as the refusal of a file.
    Event,
    /// A state that lasts. People are told again when its urgency, from 1 up, has risen.
    Condition(u64),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Concern {
    pub(super) id: i64,
    pub latest: Finding,
    /// The number of findings. For a condition it is 1.
    pub count: u64,
    pub since: DateTime<Utc>,
    pub(super) last_found_at: DateTime<Utc>,
    pub(super) end: Option<Ending>,
    /// What each endpoint has been told.
    pub(super) told: BTreeMap<String, Told>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Ending {
    pub at: DateTime<Utc>,
    /// False if the trouble has only changed its form, as when a task that kept failing has failed for good.
    pub is_recovery: bool,
}

impl Finding {
    pub(super) fn new(topic: Topic, source: Source, cause: String, wording: Wording) -> Self {
        // Postgres cannot store NUL, and one such finding would hold up all others.
        let (cause, streams, recovery) = (cause.replace('\0', " "), Vec::new(), String::new());
        Self { topic, cause, streams, wording, recovery, source, is_about_alerts: false, silent_endpoint: None }
    }
}

impl Concern {
    pub fn is_condition(&self) -> bool {
        matches!(self.latest.source, Source::Condition(_))
    }

    fn takes(&self, found: &Finding, now: DateTime<Utc>) -> bool {
        let Finding { topic, cause, streams, .. } = &self.latest;
        let goes_on = self.is_condition() || now - self.last_found_at < EPISODE_GAP;
        (topic, cause, streams) == (&found.topic, &found.cause, &found.streams) && goes_on
    }
}

/// Returns the concerns that have not ended, the latest first.
pub async fn open_concerns(pool: &PgPool) -> sqlx::Result<Vec<Concern>> {
    let query = sqlx::query_scalar("SELECT body FROM concerns").fetch_all(pool);
    let all: Vec<Json<Concern>> = with_short_deadline("read the concerns", query).await?;
    let mut open: Vec<Concern> = all.into_iter().map(|json| json.0).filter(|concern| concern.end.is_none()).collect();
    open.sort_by_key(|concern| std::cmp::Reverse(concern.since));
    Ok(open)
}

/// Makes a text part of the path or the query of a page.
pub(super) fn in_url(text: &str) -> String {
    utf8_percent_encode(text, RESERVED_IN_URL).to_string()
}

/// All concerns, in a transaction that keeps other nodes from changing them.
pub(super) struct Concerns {
    pub transaction: Transaction<'static, Postgres>,
    /// By the database's clock.
    pub now: DateTime<Utc>,
    pub all: Vec<Concern>,
    stored: HashMap<i64, Concern>,
}

impl Concerns {
    pub async fn lock(pool: &PgPool) -> sqlx::Result<Self> {
        let begin = "BEGIN; SELECT pg_advisory_xact_lock('concerns'::regclass::oid::bigint)";
        let mut transaction = pool.begin_with(begin).await?;
        let read = sqlx::query_as("SELECT clock_timestamp(), coalesce(jsonb_agg(body), '[]') FROM concerns");
        let (now, Json(all)): (_, Json<Vec<Concern>>) = read.fetch_one(&mut *transaction).await?;
        let stored = all.iter().map(|concern| (concern.id, concern.clone())).collect();
        Ok(Self { transaction, now, all, stored })
    }

    /// Adds each finding to the concern of its cause. A task leaves the concern that it has belonged to.
    pub async fn add(&mut self, findings: impl IntoIterator<Item = Finding>) -> sqlx::Result<()> {
        let (now, mut tasks) = (self.now, BTreeMap::new());
        for found in findings {
            let place = self.all.iter().position(|concern| concern.takes(&found, now)).unwrap_or_else(|| {
                let (id, latest, told) = (rand::random_range(0..i64::MAX), found.clone(), BTreeMap::new());
                self.all.push(Concern { id, latest, count: 0, since: now, last_found_at: now, end: None, told });
                self.all.len() - 1
            });
            let concern = &mut self.all[place];
            if let Source::Task(task_id) = found.source {
                tasks.insert(task_id, concern.id);
            }
            if concern.end.take().is_some() {
                (concern.count, concern.since) = (0, now);
                concern.told.values_mut().for_each(Told::forget_count);
            }
            concern.count = if concern.is_condition() { 1 } else { concern.count + 1 };
            (concern.latest, concern.last_found_at) = (found, now);
        }
        if !tasks.is_empty() {
            let (task_ids, concern_ids): (Vec<i64>, Vec<i64>) = tasks.into_iter().unzip();
            let attach = sqlx::query(include_str!("sql/attach_tasks.sql")).bind(task_ids).bind(concern_ids);
            attach.execute(&mut *self.transaction).await?;
        }
        Ok(())
    }

    /// Returns up to `limit` of the tasks that belong to no concern.
    pub async fn unknown_tasks(&mut self, ids: &[i64], limit: usize) -> sqlx::Result<Vec<i64>> {
        let query = sqlx::query_scalar(include_str!("sql/unknown_tasks.sql")).bind(ids).bind(limit as i64);
        query.fetch_all(&mut *self.transaction).await
    }

    /// Writes what has changed, and returns the transaction for the caller to commit.
    pub async fn save(mut self) -> sqlx::Result<Transaction<'static, Postgres>> {
        for concern in &self.all {
            let query = match concern.end {
                Some(end) if self.now - end.at > KEPT_AFTER_END => {
                    sqlx::query("DELETE FROM concerns WHERE id = $1").bind(concern.id)
                }
                _ if self.stored.get(&concern.id) == Some(concern) => continue,
                _ => sqlx::query(
                    "INSERT INTO concerns VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET body = excluded.body",
                )
                .bind(concern.id)
                .bind(Json(concern)),
            };
            query.execute(&mut *self.transaction).await?;
        }
        Ok(self.transaction)
    }
}
