//! The batches of all backlogs, in Postgres.

use std::sync::Arc;

use anyhow::ensure;
use sqlx::{FromRow, PgConnection, PgPool};

use super::super::batch::Batch;
use super::super::config::Settings;
use super::window::{NumberedBatch, Offset};
use crate::platform::database::with_short_deadline;
use crate::queue::history::Position;

#[derive(FromRow)]
pub struct Bounds {
    pub id: String,
    #[sqlx(flatten)]
    pub head: Offset,
    pub floor: i64,
}

/// Gives a batch its positions, and returns its end. The batch is stored only if `keep` is set and the type has a job.
pub async fn append(
    pool: &PgPool,
    type_id: &str,
    head: Offset,
    batch: &Batch,
    keep: bool,
    last_task: Option<Position>,
) -> sqlx::Result<Offset> {
    let query = sqlx::query_as(include_str!("../sql/append.sql"))
        .bind(type_id)
        .bind(head.messages)
        .bind(head.bytes)
        .bind(batch.count() as i64)
        .bind(batch.body.len() as i64)
        .bind(keep.then(|| lz4_flex::block::compress_prepend_size(&batch.body)))
        .bind(last_task.map(|(end, _)| end))
        .bind(last_task.map(|(_, id)| id));
    with_short_deadline("store a batch", query.fetch_one(pool)).await
}

/// Returns the position of the last task whose TSR was appended to the backlog of this type.
pub async fn last_task(pool: &PgPool, type_id: &str) -> sqlx::Result<Position> {
    let query = sqlx::query_as("SELECT last_task_end, last_task_id FROM producer_types WHERE id = $1").bind(type_id);
    with_short_deadline("read ended tasks", query.fetch_one(pool)).await
}

/// Reads the first batch that ends after a position.
pub async fn after(pool: &PgPool, type_id: &str, position: i64) -> anyhow::Result<Option<NumberedBatch>> {
    let query = sqlx::query_as(
        "SELECT end_message, end_byte, body FROM producer_batches
         WHERE type_id = $1 AND end_message > $2 ORDER BY end_message LIMIT 1",
    );
    let row: Option<(i64, i64, Vec<u8>)> =
        with_short_deadline("read a batch", query.bind(type_id).bind(position).fetch_optional(pool)).await?;
    let Some((messages, bytes, body)) = row else { return Ok(None) };
    let (batch, damage) = Batch::parse_prefix(lz4_flex::block::decompress_size_prepended(&body)?);
    ensure!(damage.is_none(), "a stored batch is damaged");
    Ok(Some(NumberedBatch { batch: Arc::new(batch), end: Offset { messages, bytes } }))
}

/// Saves the heads of the backlogs that have advanced without storing their batches.
pub async fn save_heads(db: &mut PgConnection, heads: &[(&str, Offset)]) -> sqlx::Result<()> {
    sqlx::query(include_str!("../sql/save_heads.sql"))
        .bind(heads.iter().map(|(id, _)| *id).collect::<Vec<_>>())
        .bind(heads.iter().map(|(_, head)| head.messages).collect::<Vec<_>>())
        .bind(heads.iter().map(|(_, head)| head.bytes).collect::<Vec<_>>())
        .execute(db)
        .await
        .map(drop)
}

/// Deletes the batches that all jobs have passed, or that exceed the backlog's age or size. Returns the bounds of what
/// is left.
pub async fn trim(db: &mut PgConnection, settings: &Settings) -> sqlx::Result<Vec<Bounds>> {
    let query = sqlx::query_as(include_str!("../sql/trim.sql")).bind(settings.max_backlog_age.as_secs_f64());
    query.bind(settings.max_backlog_size.0 as i64).fetch_all(db).await
}
