//! Writes new tasks to the table.

use sqlx::{Connection, PgConnection, Postgres, Transaction};

use super::{NewTask, Queue};
use crate::platform::payloads::Payload;

impl Queue {
    /// Commits the caller's transaction together with tasks that have neither keys nor children.
    pub(crate) async fn commit_with(
        &self,
        mut transaction: Transaction<'_, Postgres>,
        tasks: &[NewTask],
    ) -> sqlx::Result<()> {
        insert(&mut transaction, &tasks.iter().map(|task| (None, task)).collect::<Vec<_>>()).await?;
        transaction.commit().await?;
        tasks.iter().for_each(|task| self.announce(task));
        Ok(())
    }
}

/// Inserts tasks with their keys and children, in one commit. A task whose correlation id is taken gets no id.
pub(super) async fn insert_with_keys(db: &mut PgConnection, tasks: &[&NewTask]) -> sqlx::Result<Vec<Option<i64>>> {
    let rows: Vec<_> = tasks.iter().map(|&task| (None, task)).collect();
    if tasks.iter().all(|task| task.keys.is_empty() && task.children.is_empty()) {
        return insert(db, &rows).await;
    }
    let mut transaction = db.begin().await?;
    let ids = insert_families(&mut transaction, &rows).await?;
    let stored = ids.iter().zip(tasks).filter_map(|(id, task)| Some(((*id)?, *task)));
    let keys = stored.flat_map(|(id, task)| task.keys.iter().map(move |key| (key.as_str(), id)));
    let (keys, holders): (Vec<_>, Vec<_>) = keys.unzip();
    let query = sqlx::query("INSERT INTO task_keys SELECT * FROM unnest($1::text[], $2::bigint[])");
    query.bind(keys).bind(holders).execute(&mut *transaction).await?;
    transaction.commit().await.map(|()| ids)
}

/// Inserts tasks with all tasks under them, with one statement for each generation. Returns the ids of `rows`.
pub(super) async fn insert_families(
    db: &mut PgConnection,
    rows: &[(Option<i64>, &NewTask)],
) -> sqlx::Result<Vec<Option<i64>>> {
    fn children<'a>(ids: &[Option<i64>], rows: &[(Option<i64>, &'a NewTask)]) -> Vec<(Option<i64>, &'a NewTask)> {
        let stored = ids.iter().zip(rows).filter(|(id, _)| id.is_some());
        stored.flat_map(|(&id, &(_, task))| task.children.iter().map(move |child| (id, child))).collect()
    }
    let ids = insert(db, rows).await?;
    let mut generation = children(&ids, rows);
    while !generation.is_empty() {
        generation = children(&insert(db, &generation).await?, &generation);
    }
    Ok(ids)
}

/// Inserts tasks, each under its parent if it has one, in one statement.
pub(super) async fn insert(db: &mut PgConnection, rows: &[(Option<i64>, &NewTask)]) -> sqlx::Result<Vec<Option<i64>>> {
    fn column<'a, T>(rows: &[(Option<i64>, &'a NewTask)], field: impl Fn(&'a NewTask) -> T) -> Vec<T> {
        rows.iter().map(|(_, task)| field(task)).collect()
    }
    if rows.is_empty() {
        return Ok(Vec::new());
    }
    sqlx::query_scalar(include_str!("sql/insert.sql"))
        .bind(rows.iter().map(|(parent, _)| *parent).collect::<Vec<_>>())
        .bind(column(rows, |task| task.identity.from_client))
        .bind(column(rows, |task| task.in_lane))
        .bind(column(rows, |task| task.identity.correlation_id.as_str()))
        .bind(column(rows, |task| task.identity.business_task_id.as_deref()))
        .bind(column(rows, |task| task.identity.reply_to.as_deref()))
        .bind(column(rows, |task| task.identity.owner.as_str()))
        .bind(column(rows, |task| task.entry_stream.as_str()))
        .bind(column(rows, |task| task.stream.as_str()))
        .bind(column(rows, |task| task.job.as_str()))
        .bind(column(rows, |task| task.request.as_deref()))
        .bind(column(rows, |task| task.payload.as_ref().and_then(Payload::inline)))
        .bind(column(rows, |task| task.payload.as_ref().and_then(Payload::file_name)))
        .bind(column(rows, |task| task.follows_parent))
        .bind(column(rows, |task| task.needs_data))
        .fetch_one(db)
        .await
}
