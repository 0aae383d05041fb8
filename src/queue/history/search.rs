//! Finds tasks: first the unfinished ones, and then the finished ones, the latest first.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool};

use super::TaskDetails;
use super::cursor::Cursor;
use super::details::with_details;
use crate::platform::database::with_deadline;
use crate::queue::{End, State};

/// If fewer correlation ids than this have the prefix, their tasks are read by the index of the ids and then sorted.
const FEW_IDS: i64 = 2_000;
/// Twice the timeout of one statement of a search.
const DEADLINE: Duration = Duration::from_secs(60);

/// Builds the query for the tasks that finished between two times. $6 and $7 are the `finished_at` and the id at which
/// the last page stopped. The earliest time to list is $5, and the limit is $8.
macro_rules! finished {
    ($rows:literal, $from:literal, $to:literal) => {
        concat!(
            "SELECT * FROM ",
            $rows,
            " finished_at BETWEEN ",
            $from,
            " AND ",
            $to,
            " AND (finished_at < $6 OR id < $7) AND\n",
            include_str!("sql/filter.sql"),
            "ORDER BY finished_at DESC, id DESC LIMIT $8"
        )
    };
}

// Each index has a statement of its own, because a plan is made before the filters are known.
const OPEN: &str = with_details!(
    "SELECT * FROM open_tasks WHERE id < $7 AND\n",
    include_str!("sql/filter.sql"),
    "ORDER BY id DESC LIMIT $8"
);
const BY_END: &str = with_details!(finished!("tasks WHERE", "$5", "$6"));
const FAILED: &str = with_details!(finished!("tasks WHERE state = 'failed' AND", "$5", "$6"));
const WITHOUT_DATA: &str = with_details!(finished!("tasks WHERE state = 'no_data' AND", "$5", "$6"));
const WITHOUT_PARENT: &str =
    with_details!(finished!("tasks WHERE follows_parent AND parent_id IS NULL AND", "$5", "$6"));
// OFFSET 0 keeps the planner from reading `tasks_by_end` for its order. chr(1114111) is the last character of Unicode.
const BY_ID: &str = with_details!(finished!(
    "(SELECT * FROM tasks WHERE from_client AND correlation_id BETWEEN $4 AND $4 || chr(1114111) OFFSET 0) named WHERE",
    "$5",
    "$6"
));
const BY_LABEL: &str = with_details!(
    "SELECT task.* FROM (",
    include_str!("sql/spans.sql"),
    ") span, LATERAL (",
    finished!("tasks WHERE", "greatest($5, first_end)", "least($6, last_end)"),
    ") task LIMIT $8"
);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum StateFilter {
    Unfinished,
    /// Unfinished tasks whose last attempt failed.
    Retrying,
    Finished(End),
    /// Finished tasks that [follow a parent](crate::queue::NewTask::follows_parent), but have none.
    WithoutParent,
}

/// A filter that is `None` matches every task.
pub struct Search {
    /// The beginning of the correlation id.
    pub id_prefix: Option<String>,
    pub state: Option<StateFilter>,
    pub stream: Option<String>,
    pub owner: Option<String>,
    /// The earliest `finished_at`.
    pub since: Option<DateTime<Utc>>,
    /// The search goes on behind the task with this `finished_at` and id. An unfinished task has no `finished_at`.
    pub after: (Option<DateTime<Utc>>, i64),
    pub limit: usize,
}

impl Search {
    /// Returns up to `limit` tasks, and whether there are more.
    pub async fn run(&self, pool: &PgPool) -> sqlx::Result<(Vec<TaskDetails>, bool)> {
        let mut tasks = with_deadline("search the tasks", DEADLINE, self.read(pool)).await?;
        let has_more = tasks.len() > self.limit;
        tasks.truncate(self.limit);
        Ok((tasks, has_more))
    }

    async fn read(&self, pool: &PgPool) -> sqlx::Result<Vec<TaskDetails>> {
        // In one snapshot, a task that finishes meanwhile is neither missed nor listed twice.
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = '30s'";
        let (mut db, mut tasks) = (pool.begin_with(begin).await?, Vec::new());
        let only_open = matches!(self.state, Some(StateFilter::Unfinished | StateFilter::Retrying));
        if self.after.0.is_none() && (only_open || self.state.is_none()) {
            tasks = self.fetch(&mut db, OPEN).await?;
        }
        if tasks.len() <= self.limit && !only_open {
            let statement = match self.state {
                Some(StateFilter::WithoutParent) => WITHOUT_PARENT,
                _ if self.matches_few_ids(&mut db).await? => BY_ID,
                Some(StateFilter::Finished(End::Failed)) => FAILED,
                Some(StateFilter::Finished(End::NoData)) => WITHOUT_DATA,
                _ if self.label().is_some() => BY_LABEL,
                _ => BY_END,
            };
            tasks.extend(self.fetch(&mut db, statement).await?);
        }
        db.commit().await.map(|()| tasks)
    }

    async fn fetch(&self, db: &mut PgConnection, statement: &'static str) -> sqlx::Result<Vec<TaskDetails>> {
        let state = match self.state {
            Some(StateFilter::Finished(end)) => Some(State::Finished(end).as_str()),
            Some(StateFilter::WithoutParent) => Some("without parent"),
            Some(StateFilter::Retrying) => Some("retrying"),
            Some(StateFilter::Unfinished) | None => None,
        };
        let pruned_until = Cursor::History.reached(&mut *db).await?;
        sqlx::query_as(statement)
            .bind(state)
            .bind(&self.stream)
            .bind(&self.owner)
            .bind(&self.id_prefix)
            .bind(self.since.max(Some(pruned_until)))
            .bind(self.after.0.unwrap_or(DateTime::<Utc>::MAX_UTC))
            .bind(self.after.1)
            .bind(self.limit as i64 + 1)
            .bind(self.label())
            .fetch_all(db)
            .await
    }

    async fn matches_few_ids(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let Some(prefix) = &self.id_prefix else { return Ok(false) };
        sqlx::query_scalar(include_str!("sql/matches_few_ids.sql")).bind(prefix).bind(FEW_IDS).fetch_one(db).await
    }

    /// The label under which `task_spans` has the times of this search's stream or owner.
    fn label(&self) -> Option<String> {
        let by_owner = self.owner.as_ref().map(|owner| format!("owner {owner}"));
        self.stream.as_ref().map(|stream| format!("stream {stream}")).or(by_owner)
    }
}
