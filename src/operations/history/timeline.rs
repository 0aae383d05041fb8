//! Everything that has happened to one task and to the tasks under it.

use sqlx::PgPool;

use super::{Summary, SummaryState, TaskView};
use crate::formats::eagleml::Status;
use crate::queue::history::{Event, Family};

pub struct Timeline {
    /// The task comes first, and those under it follow in the order in which they were made.
    pub family: Vec<TaskView>,
    pub events: Vec<Event>,
    /// The request, as JSON without secrets.
    pub request: Option<String>,
    pub has_payload: bool,
}

impl Timeline {
    pub async fn of(pool: &PgPool, task_id: i64) -> sqlx::Result<Self> {
        let Family { tasks, events: stored, request, has_payload } = Family::read(pool, task_id).await?;
        let family: Vec<TaskView> = tasks.into_iter().map(TaskView).collect();
        let mut events: Vec<Event> = family.iter().flat_map(implied_events).chain(stored).collect();
        events.sort_by_key(|event| event.at);
        Ok(Self { family, events, request, has_payload })
    }
}

/// The acceptance, the start and the end of a task are not stored as events, because its row has their times.
fn implied_events(task: &TaskView) -> impl Iterator<Item = Event> {
    let Summary { state, status, detail, owner, accepted_at, .. } = task.summary();
    let end = match (state, detail.trim_start_matches("The task failed: ")) {
        (SummaryState::Failed, why) => format!("Failed: {why}"),
        (SummaryState::Refused, why) => format!("Refused: {why}"),
        (SummaryState::NoData, _) => "Ended with no data".into(),
        (_, "") => "Succeeded".into(),
        (_, detail) => format!("Succeeded: {detail}"),
    };
    let events = [
        (task.status.identity.from_client.then_some(accepted_at), false, format!("Accepted from {owner}")),
        // A load's transaction may have begun a moment before the load was accepted.
        (task.started_at.map(|at| at.max(accepted_at)), false, "Started".into()),
        (task.finished_at, status == Status::Failed, end),
    ];
    let task_id = task.status.id;
    events.into_iter().filter_map(move |(at, is_fault, text)| Some(Event { task_id, at: at?, is_fault, text }))
}
