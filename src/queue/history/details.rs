//! All that the task table knows about a task, and about the tasks under it.

use chrono::{DateTime, Utc};
use sqlx::{FromRow, PgPool};

use crate::platform::database::with_short_deadline;
use crate::queue::TaskStatus;

/// Extends a query for rows of `tasks` so that it returns [`TaskDetails`], the latest first.
macro_rules! with_details {
    ($($found:tt)+) => {
        concat!("WITH found AS (", $($found)+, ")\n", include_str!("sql/details.sql"))
    };
}
pub(super) use with_details;

#[derive(FromRow)]
pub struct TaskDetails {
    /// A long report is left out, unless the task has failed.
    #[sqlx(flatten)]
    pub status: TaskStatus,
    pub has_report: bool,
    pub parent_id: Option<i64>,
    pub follows_parent: bool,
    pub stream: String,
    pub job: String,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    /// Set only if the task is due at a known time in the future.
    pub due_at: Option<DateTime<Utc>>,
    pub awaits_others: bool,
    /// The last fault of an unfinished child that the task waits for.
    pub step_error: Option<String>,
    pub is_paused: bool,
    /// The lane holds the task back behind an earlier one.
    pub is_held_back: bool,
    /// How far the running task has come.
    pub activity: Option<String>,
}

/// Something that happened to a task, such as a failed attempt or a retry.
#[derive(FromRow)]
pub struct Event {
    pub task_id: i64,
    pub at: DateTime<Utc>,
    pub is_fault: bool,
    pub text: String,
}

/// A task and all tasks under it.
pub struct Family {
    /// The task comes first, and the others follow in the order in which they were made.
    pub tasks: Vec<TaskDetails>,
    /// The stored events of all these tasks, in no order.
    pub events: Vec<Event>,
    /// The first task's [`crate::queue::NewTask::request`].
    pub request: Option<String>,
    pub has_payload: bool,
}

impl TaskDetails {
    /// Returns `None` once the task's history has been pruned.
    pub async fn read(pool: &PgPool, task_id: i64) -> sqlx::Result<Option<Self>> {
        let query = sqlx::query_as(with_details!("SELECT * FROM tasks WHERE id = $1")).bind(task_id);
        with_short_deadline("read a task", query.fetch_optional(pool)).await
    }
}

impl Family {
    pub async fn read(pool: &PgPool, task_id: i64) -> sqlx::Result<Self> {
        let read = async {
            let query = sqlx::query_as(with_details!(include_str!("sql/family.sql"))).bind(task_id);
            let mut tasks: Vec<TaskDetails> = query.fetch_all(pool).await?;
            tasks.sort_by_key(|task| task.status.id);
            let ids: Vec<i64> = tasks.iter().map(|task| task.status.id).collect();
            let query = sqlx::query_as("SELECT * FROM task_events WHERE task_id = ANY ($1)").bind(ids);
            let events = query.fetch_all(pool).await?;
            let query = "SELECT request, num_nonnulls(payload, payload_file) > 0 FROM task_inputs WHERE task_id = $1";
            let input = sqlx::query_as(query).bind(task_id).fetch_optional(pool).await?;
            let (request, has_payload) = input.unwrap_or_default();
            Ok(Self { tasks, events, request, has_payload })
        };
        with_short_deadline("read a timeline", read).await
    }
}
