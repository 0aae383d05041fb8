//! Stores the jobs, and how far each has come.

use serde_json::Value;
use sqlx::{FromRow, PgConnection, PgExecutor, PgPool};

use super::job::Request;
use crate::platform::database::with_short_deadline;

#[derive(FromRow)]
pub(super) struct StoredJob {
    pub number: i64,
    #[sqlx(json)]
    pub request: Request,
    #[sqlx(flatten)]
    pub progress: Progress,
}

#[derive(Clone, Copy, FromRow)]
pub(super) struct Progress {
    /// Every message up to here has been sent, filtered out or dropped.
    pub position: i64,
    pub sent: i64,
    pub sent_bytes: i64,
    pub dropped: i64,
}

pub(super) async fn add_type(db: impl PgExecutor<'_>, id: &str) -> sqlx::Result<()> {
    let query = sqlx::query("INSERT INTO producer_types (id) VALUES ($1) ON CONFLICT DO NOTHING");
    with_short_deadline("add a type", query.bind(id).execute(db)).await.map(drop)
}

pub(super) async fn save_job(pool: &PgPool, request: &Request) -> sqlx::Result<()> {
    let (id, type_id) = (request.info_job_identity.as_str(), request.info_type_identity.as_str());
    add_type(pool, type_id).await?;
    // A job that moves to another type is removed first, because its position would mean nothing there.
    let remove = sqlx::query(include_str!("sql/remove_job.sql")).bind(id).bind(type_id);
    with_short_deadline("save a job", remove.execute(pool)).await?;
    let query = sqlx::query(include_str!("sql/save_job.sql")).bind(id).bind(type_id);
    let query = query.bind(serde_json::json!(request).to_string());
    if with_short_deadline("save a job", query.execute(pool)).await?.rows_affected() > 0 {
        tracing::info!(job = id, r#type = type_id, "saved a job");
    }
    Ok(())
}

pub(super) async fn remove_job(pool: &PgPool, id: &str) -> sqlx::Result<()> {
    let query = sqlx::query(include_str!("sql/remove_job.sql")).bind(id).bind(None::<&str>);
    if with_short_deadline("remove a job", query.execute(pool)).await?.rows_affected() > 0 {
        tracing::info!(job = id, "removed a job");
    }
    Ok(())
}

pub(super) async fn jobs(db: impl PgExecutor<'_>) -> sqlx::Result<Vec<StoredJob>> {
    let query = "SELECT number, request::json, position, sent, sent_bytes, dropped FROM producer_jobs ORDER BY id";
    with_short_deadline("read the jobs", sqlx::query_as(query).fetch_all(db)).await
}

/// Saves the progress of jobs, each of which is given by its number.
pub(super) async fn save_progress(db: &mut PgConnection, jobs: &[(i64, Progress)]) -> sqlx::Result<()> {
    let column = |value: fn(&Progress) -> i64| jobs.iter().map(|(_, progress)| value(progress)).collect::<Vec<_>>();
    sqlx::query(include_str!("sql/save_progress.sql"))
        .bind(jobs.iter().map(|(number, _)| *number).collect::<Vec<_>>())
        .bind(column(|progress| progress.position))
        .bind(column(|progress| progress.sent))
        .bind(column(|progress| progress.sent_bytes))
        .bind(column(|progress| progress.dropped))
        .execute(db)
        .await
        .map(drop)
}

pub(super) async fn count_broken_reply(pool: &PgPool, type_id: &str) -> sqlx::Result<()> {
    let query = sqlx::query("UPDATE producer_types SET broken_replies = broken_replies + 1 WHERE id = $1");
    with_short_deadline("count a broken reply", query.bind(type_id).execute(pool)).await.map(drop)
}

pub(super) async fn statistics(pool: &PgPool) -> sqlx::Result<Value> {
    let query = sqlx::query_scalar(include_str!("sql/statistics.sql"));
    with_short_deadline("read the statistics", query.fetch_one(pool)).await
}
