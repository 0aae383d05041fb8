//! All that befell one task and the tasks under it.

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use super::{Entry, entries};
use crate::queue::End;

pub struct Timeline {
    /// The task, and then those under it in the order in which they were made.
    pub family: Vec<Entry>,
    pub events: Vec<Event>,
    /// What was asked, as JSON without secrets.
    pub request: Option<String>,
    pub has_payload: bool,
}

#[derive(sqlx::FromRow)]
pub struct Event {
    pub task_id: i64,
    pub at: DateTime<Utc>,
    pub is_fault: bool,
    pub text: String,
}

impl Entry {
    /// `None` once its history is pruned.
    pub async fn numbered(pool: &PgPool, number: i64) -> sqlx::Result<Option<Self>> {
        sqlx::query_as(entries!("SELECT * FROM tasks WHERE id = $1")).bind(number).fetch_optional(pool).await
    }

    /// What its own row tells.
    fn events(&self) -> impl Iterator<Item = Event> {
        let (standing, summary) = (&self.standing, self.summary());
        let is_fault = standing.end() == Some(End::Failed);
        let accepted = match standing.identity.from_client {
            true => format!("Accepted from {}", standing.identity.owner),
            false => "Queued".into(),
        };
        let ended = match (standing.end(), summary.detail.as_str()) {
            (Some(End::Failed), why) => why.to_owned(),
            (Some(End::NoData), _) => "Ended with no data".into(),
            (_, "") => "Succeeded".into(),
            (_, detail) => format!("Succeeded: {detail}"),
        };
        let events = [
            (Some(standing.accepted_at), false, accepted),
            // A load's transaction may have begun a moment before the load came.
            (self.started_at.map(|at| at.max(standing.accepted_at)), false, "Started".into()),
            (self.finished_at, is_fault, ended),
        ];
        let task_id = standing.id;
        events.into_iter().filter_map(move |(at, is_fault, text)| Some(Event { task_id, at: at?, is_fault, text }))
    }
}

impl Timeline {
    pub async fn of(pool: &PgPool, number: i64) -> sqlx::Result<Self> {
        let family = sqlx::query_as(entries!(include_str!("sql/family.sql"))).bind(number);
        let mut family: Vec<Entry> = family.fetch_all(pool).await?;
        family.sort_by_key(|entry| entry.standing.id);
        let numbers: Vec<i64> = family.iter().map(|entry| entry.standing.id).collect();
        let noted = sqlx::query_as("SELECT * FROM task_events WHERE task_id = ANY ($1)").bind(numbers);
        let mut events: Vec<Event> = family.iter().flat_map(Entry::events).collect();
        events.extend(noted.fetch_all(pool).await?);
        events.sort_by_key(|event| event.at);
        let input = "SELECT request, num_nulls(payload, payload_file) < 2 FROM task_inputs WHERE task_id = $1";
        let (request, has_payload) = sqlx::query_as(input).bind(number).fetch_optional(pool).await?.unwrap_or_default();
        Ok(Self { family, events, request, has_payload })
    }
}
