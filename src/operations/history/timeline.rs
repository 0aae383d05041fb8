//! All that befell one task and the tasks under it.

use chrono::{DateTime, Utc};
use sqlx::PgPool;

use super::{Summary, TaskView, entries};
use crate::formats::eagleml::Status;
use crate::platform::database::with_short_deadline;

pub struct Timeline {
    /// The task, and then those under it in the order in which they were made.
    pub family: Vec<TaskView>,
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

impl TaskView {
    /// `None` once its history is pruned.
    pub async fn by_id(pool: &PgPool, number: i64) -> sqlx::Result<Option<Self>> {
        let query = sqlx::query_as(entries!("SELECT * FROM tasks WHERE id = $1")).bind(number);
        with_short_deadline("read a task", query.fetch_optional(pool)).await
    }

    /// What its own row tells.
    fn events(&self) -> impl Iterator<Item = Event> {
        let (status, Summary { state, status, detail, .. }) = (&self.status, self.summary());
        let ended = match (state.as_str(), detail.trim_start_matches("The task failed: ")) {
            ("failed", why) => format!("Failed: {why}"),
            ("refused", why) => format!("Refused: {why}"),
            ("no_data", _) => "Ended with no data".into(),
            (_, "") => "Succeeded".into(),
            (_, detail) => format!("Succeeded: {detail}"),
        };
        let accepted = status.identity.from_client.then_some(status.accepted_at);
        let events = [
            (accepted, false, format!("Accepted from {}", status.identity.owner)),
            // A load's transaction may have begun a moment before the load came.
            (self.started_at.map(|at| at.max(status.accepted_at)), false, "Started".into()),
            (self.finished_at, status == Status::Failed, ended),
        ];
        let task_id = status.id;
        events.into_iter().filter_map(move |(at, is_fault, text)| Some(Event { task_id, at: at?, is_fault, text }))
    }
}

impl Timeline {
    pub async fn of(pool: &PgPool, number: i64) -> sqlx::Result<Self> {
        with_short_deadline("read a timeline", Self::read(pool, number)).await
    }

    async fn read(pool: &PgPool, number: i64) -> sqlx::Result<Self> {
        let family = sqlx::query_as(entries!(include_str!("../../queue/history/sql/family.sql"))).bind(number);
        let mut family: Vec<TaskView> = family.fetch_all(pool).await?;
        family.sort_by_key(|entry| entry.status.id);
        let numbers: Vec<i64> = family.iter().map(|entry| entry.status.id).collect();
        let noted = sqlx::query_as("SELECT * FROM task_events WHERE task_id = ANY ($1)").bind(numbers);
        let mut events: Vec<Event> = family.iter().flat_map(TaskView::events).collect();
        events.extend(noted.fetch_all(pool).await?);
        events.sort_by_key(|event| event.at);
        let input = "SELECT request, num_nulls(payload, payload_file) < 2 FROM task_inputs WHERE task_id = $1";
        let (request, has_payload) = sqlx::query_as(input).bind(number).fetch_optional(pool).await?.unwrap_or_default();
        Ok(Self { family, events, request, has_payload })
    }
}
