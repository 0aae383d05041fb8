//! The failed records of a load, and those that an undo has left. All are kept, to be fetched and to be retried.

use sqlx::{PgConnection, PgExecutor};

use crate::formats::eagleml::{Code, FailedRecord, Reason, Report, Severity};
use crate::platform::database::with_short_deadline;
use crate::queue::{Fault, Task};
use crate::records::{self, InputPlace};

/// What earlier runs of a task have applied, which a retry must not apply again.
#[derive(Default)]
pub(super) struct Applied {
    /// For each file of the input, whether it was read to its end and any of its records was applied.
    whole_files: Vec<bool>,
    /// The file and the number of each failed record, sorted.
    failed: Vec<(i32, i64)>,
    /// For each table of which rows were stored, the [sum](super::row_sums) over those rows.
    pub row_sums: Vec<Option<u32>>,
}

impl Applied {
    pub fn contains(&self, place: InputPlace) -> bool {
        self.whole_files.get(place.file as usize) == Some(&true)
            && self.failed.binary_search(&(place.file, place.number)).is_err()
    }
}

/// Returns what earlier runs have applied, and deletes their failures, because this run tries those records again.
pub(super) async fn begin_run(db: &mut PgConnection, task: &Task) -> Result<Applied, Fault> {
    let Some(report) = &task.earlier_report else { return Ok(Applied::default()) };
    let files = serde_json::from_str::<Report>(report)?.load_details.map(|details| details.files).unwrap_or_default();
    let query = sqlx::query_as("DELETE FROM failed_records WHERE task_id = $1 RETURNING file, number");
    let mut failed: Vec<(i32, i64)> = query.bind(task.id).fetch_all(db).await?;
    failed.sort_unstable();
    // If nothing of a table was stored, a corrected mapping may find its rows on other lines.
    let whole_files = files.iter().map(|file| !file.damaged && file.failed_records < file.total_records).collect();
    Ok(Applied { whole_files, failed, row_sums: files.iter().map(|file| file.stored_rows_sum).collect() })
}

pub(in crate::workflows) async fn store(db: &mut PgConnection, failed: &[records::FailedRecord]) -> sqlx::Result<()> {
    if failed.is_empty() {
        return Ok(());
    }
    let query = "INSERT INTO failed_records SELECT * FROM
                 unnest($1::bigint[], $2::integer[], $3::bigint[], $4::text[], $5::text[], $6::integer[], $7::text[])";
    sqlx::query(query)
        .bind(failed.iter().map(|failure| failure.task_id).collect::<Vec<_>>())
        .bind(failed.iter().map(|failure| failure.place.file).collect::<Vec<_>>())
        .bind(failed.iter().map(|failure| failure.place.number).collect::<Vec<_>>())
        .bind(failed.iter().map(|failure| failure.identifier.0.as_str()).collect::<Vec<_>>())
        .bind(failed.iter().map(|failure| format!("{:.200}", failure.identifier.1)).collect::<Vec<_>>())
        .bind(failed.iter().map(|failure| failure.reason.code).collect::<Vec<_>>())
        .bind(failed.iter().map(|failure| failure.reason.description.as_str()).collect::<Vec<_>>())
        .execute(db)
        .await
        .map(drop)
}

/// Returns the index of each file that has failures, with their number.
pub(super) async fn count(db: &mut PgConnection, task_id: i64) -> sqlx::Result<Vec<(i32, i64)>> {
    let query = sqlx::query_as("SELECT file, count(*) FROM failed_records WHERE task_id = $1 GROUP BY file");
    query.bind(task_id).fetch_all(db).await
}

/// The file and the number of each failed record, sorted.
pub(super) async fn places(db: &mut PgConnection, task_id: i64) -> sqlx::Result<Vec<(i32, i64)>> {
    let query = sqlx::query_as("SELECT file, number FROM failed_records WHERE task_id = $1 ORDER BY file, number");
    query.bind(task_id).fetch_all(db).await
}

/// The bad records come first, before those that only shared a batch with one.
pub(super) async fn list_for_report(db: &mut PgConnection, task_id: i64, limit: i64) -> sqlx::Result<Vec<Failure>> {
    let query = "SELECT * FROM failed_records WHERE task_id = $1 ORDER BY reason_code = $2, file, number LIMIT $3";
    sqlx::query_as(query).bind(task_id).bind(Code::BatchKept as i32).bind(limit).fetch_all(db).await
}

/// Returns the next page of failures, which begins after this file and number.
pub async fn page(db: impl PgExecutor<'_>, task_id: i64, after: (i32, i64)) -> sqlx::Result<Vec<Failure>> {
    let query = "SELECT * FROM failed_records WHERE task_id = $1 AND (task_id, file, number) > ($1, $2, $3)
                 ORDER BY task_id, file, number LIMIT 2000";
    with_short_deadline(
        "read failed records",
        sqlx::query_as(query).bind(task_id).bind(after.0).bind(after.1).fetch_all(db),
    )
    .await
}

#[derive(sqlx::FromRow)]
pub struct Failure {
    /// An index into the files of the report.
    pub file: i32,
    pub number: i64,
    identifier_name: String,
    identifier_value: String,
    reason_code: i32,
    pub description: String,
}

impl From<Failure> for FailedRecord {
    fn from(failure: Failure) -> Self {
        let severity = if failure.reason_code == Code::LeftByUndo as i32 { Severity::Warning } else { Severity::Error };
        Self {
            eagle_detail_id: failure.number.unsigned_abs(),
            identifier_name: failure.identifier_name,
            identifier_value: failure.identifier_value,
            reason: Reason { severity, code: failure.reason_code, description: failure.description },
        }
    }
}
