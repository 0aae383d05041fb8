//! Finds tasks: the unfinished ones, and then those that have ended, the latest first.

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, PgPool};

use super::{Search, StatusFilter, TaskView, entries};
use crate::platform::database::with_deadline;

/// Up to so many tasks whose ids begin alike are fetched by id and sorted.
const FEW: i64 = 2_000;

/// The ended tasks in one stretch of time. $5 is the earliest end, and $6 and $7 are where the last page stopped.
macro_rules! ended {
    ($rows:literal, $from:literal, $to:literal) => {
        concat!(
            "SELECT * FROM ",
            $rows,
            " finished_at BETWEEN ",
            $from,
            " AND ",
            $to,
            " AND (finished_at < $6 OR id < $7) AND\n",
            include_str!("../../queue/history/sql/filter.sql"),
            "ORDER BY finished_at DESC, id DESC LIMIT $8"
        )
    };
}

// The index is chosen here, since the plan is made before the filters are known.
const OPEN: &str = entries!(
    "SELECT * FROM open_tasks WHERE id < $7 AND\n",
    include_str!("../../queue/history/sql/filter.sql"),
    "ORDER BY id + 0 DESC LIMIT $8"
);
const BY_END: &str = entries!(ended!("tasks WHERE", "$5", "$6"));
const FAILED: &str = entries!(ended!("tasks WHERE state = 'failed' AND", "$5", "$6"));
const WITHOUT_DATA: &str = entries!(ended!("tasks WHERE state = 'no_data' AND", "$5", "$6"));
const REFUSED: &str = entries!(ended!("tasks WHERE follows_parent AND parent_id IS NULL AND", "$5", "$6"));
const BY_ID: &str = entries!(ended!(
    "(SELECT * FROM tasks WHERE from_client AND correlation_id BETWEEN $4 AND $4 || chr(1114111) OFFSET 0) named WHERE",
    "$5",
    "$6"
));
const BY_LABEL: &str = entries!(
    "SELECT task.* FROM (",
    include_str!("../../queue/history/sql/spans.sql"),
    ") span, LATERAL (",
    ended!("tasks WHERE", "greatest($5, first_end)", "least($6, last_end)"),
    ") task LIMIT $8"
);

pub struct Page {
    pub entries: Vec<TaskView>,
    pub next: Option<String>,
}

impl Search {
    pub async fn run(&self, pool: &PgPool) -> sqlx::Result<Page> {
        // Twice the timeout of one of its statements.
        with_deadline("search the tasks", std::time::Duration::from_secs(60), self.read_page(pool)).await
    }

    async fn read_page(&self, pool: &PgPool) -> sqlx::Result<Page> {
        // In one snapshot, a task that ends meanwhile is neither missed nor listed twice.
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; SET LOCAL statement_timeout = '30s'";
        let (mut db, mut entries) = (pool.begin_with(begin).await?, Vec::new());
        let only_open = matches!(self.status, Some(StatusFilter::InProgress | StatusFilter::Retrying));
        if self.after.0.is_none() && (only_open || self.status.is_none()) {
            entries = self.fetch(&mut db, OPEN).await?;
        }
        if entries.len() <= self.limit && !only_open {
            let statement = match self.status {
                Some(StatusFilter::Refused) => REFUSED,
                _ if self.names_few(&mut db).await? => BY_ID,
                Some(StatusFilter::Failed) => FAILED,
                Some(StatusFilter::NoData) => WITHOUT_DATA,
                _ if self.label().is_some() => BY_LABEL,
                _ => BY_END,
            };
            entries.extend(self.fetch(&mut db, statement).await?);
        }
        db.commit().await?;
        let has_more = entries.len() > self.limit;
        entries.truncate(self.limit);
        let next = entries.last().filter(|_| has_more).map(|last| {
            let end = last.finished_at.map_or_else(|| "open".into(), |end| end.timestamp_micros().to_string());
            format!("{end}.{}", last.status.id)
        });
        Ok(Page { entries, next })
    }

    async fn fetch(&self, db: &mut PgConnection, statement: &'static str) -> sqlx::Result<Vec<TaskView>> {
        let (end, number) = self.after;
        let state = match self.status {
            Some(StatusFilter::Success) => Some("succeeded"),
            Some(StatusFilter::Failed) => Some("failed"),
            Some(StatusFilter::NoData) => Some("no_data"),
            Some(StatusFilter::Refused) => Some("refused"),
            Some(StatusFilter::Retrying) => Some("retrying"),
            Some(StatusFilter::InProgress) | None => None,
        };
        let pruned = sqlx::query_scalar("SELECT reached FROM walks WHERE name = 'history'");
        let pruned_until: DateTime<Utc> = pruned.fetch_one(&mut *db).await?;
        let query = sqlx::query_as(statement).bind(state).bind(&self.stream).bind(&self.owner).bind(&self.id);
        let query = query.bind(self.since.max(Some(pruned_until))).bind(end.unwrap_or(DateTime::<Utc>::MAX_UTC));
        query.bind(number).bind(self.limit as i64 + 1).bind(self.label()).fetch_all(db).await
    }

    async fn names_few(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let Some(id) = &self.id else { return Ok(false) };
        let query = "SELECT count(*) < $2 FROM (
                         SELECT FROM tasks WHERE from_client AND correlation_id BETWEEN $1 AND $1 || chr(1114111)
                         LIMIT $2
                     ) named";
        sqlx::query_scalar(query).bind(id).bind(FEW).fetch_one(db).await
    }

    /// Under which the tally has noted when such tasks ended.
    fn label(&self) -> Option<String> {
        let by_owner = self.owner.as_ref().map(|owner| format!("owner {owner}"));
        self.stream.as_ref().map(|stream| format!("stream {stream}")).or(by_owner)
    }
}
