//! A load's status and the details of its TSR.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sqlx::PgConnection;

use super::read::ReadSummary;
use super::{Load, failures};
use crate::formats::eagleml::{Changes, Code, LoadDetails, Reason, Report};
use crate::queue::{self, End, Fault, Outcome, Task};
use crate::records::LoadCounts;
use crate::workflows::hooks::LoadHook;
use crate::workflows::status;

const MOST_LISTED: usize = 1_000;
const UNSAFE_IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'/');

pub(super) async fn outcome(
    db: &mut PgConnection,
    task: &Task,
    load: Load,
    summary: ReadSummary,
    tally: LoadCounts,
) -> Result<Outcome, Fault> {
    let ReadSummary { mut files, tables, row_sums, preview, damage: mut reasons, undefined_types, passed_over, .. } =
        summary;
    if let Some(file) = summary.changed_table {
        let (id, cause) = (&task.identity.correlation_id, reasons.first().map_or("", |reason| &reason.description));
        return Err(Fault::Permanent(
            format!(
                "its mapping has changed, and no longer gives the rows of {file} that are already stored. If those are \
             wrong, run `eaglegate undo {id}` and send the file anew. If not, correct the mapping. {cause}"
            )
            .trim_end_matches([' ', '.'])
            .into(),
        ));
    }
    reasons.truncate(MOST_LISTED);
    let (mut bad_records, mut first_cause) = (0, None);
    if tally.has_failures {
        for (file, count) in failures::count(db, task.id).await? {
            files[file as usize].failed_records = count.unsigned_abs();
            bad_records += count.unsigned_abs();
        }
        for failure in failures::list_for_report(db, task.id, MOST_LISTED as i64).await? {
            first_cause.get_or_insert_with(|| match tables[failure.file as usize] {
                Some(_) => format!(
                    ", on line {} of {}: {}",
                    failure.number, files[failure.file as usize].file_name, failure.description
                ),
                None => format!(": {}", failure.description),
            });
            files[failure.file as usize].records.push(failure.into());
        }
    }
    files.iter_mut().filter(|file| file.damaged).for_each(|file| file.failed_records = file.total_records);
    let total: u64 = files.iter().map(|file| file.total_records).sum();
    let failed: u64 = files.iter().map(|file| file.failed_records).sum();
    if let Some(cause) = first_cause {
        reasons.push(Reason::error(
            Code::BadRecord,
            format!("{failed} of {total} records were not loaded. The first{cause}"),
        ));
    }
    if bad_records > MOST_LISTED as u64 && !load.is_dry_run {
        let all = failures_route(task);
        reasons.push(Reason::info(
            Code::ListCut,
            format!("Only {MOST_LISTED} failed records are listed. GET {all} gives all."),
        ));
    }

    let end = match (reasons.is_empty(), total) {
        (false, _) => End::Failed,
        (true, 0) => End::NoData,
        (true, _) => End::Succeeded,
    };
    if end == End::Failed && tables.iter().any(Option::is_some) {
        let failed = failures::places(db, task.id).await?;
        files = tokio::task::spawn_blocking(move || row_sums.store(&failed, &mut files).map(|()| files)).await??;
    }
    match &load.input.name_key {
        // Nothing was loaded under this name, so a corrected archive may use it.
        Some(key) if end == End::Failed && failed == total => queue::release_key(&mut *db, task.id, key).await?,
        Some(key) if task.earlier_report.is_some() => _ = queue::regain_key(&mut *db, task.id, key).await?,
        _ => {}
    }

    reasons.extend(load.notes);
    reasons.extend(undefined_types.iter().map(|name| {
        let text = format!("{name} has no feed definition. Its records are stored, and keyed by their content.");
        Reason::warning(Code::UnknownObjectType, text)
    }));
    reasons.extend(passed_over.iter().map(|name| {
        Reason::warning(
            Code::PassedOver,
            format!("<{name}> is neither a transaction nor an object, and was passed over."),
        )
    }));
    let earlier =
        task.earlier_report.as_deref().filter(|_| !load.is_dry_run).map(serde_json::from_str::<Report>).transpose()?;
    let changes = earlier.and_then(|report| report.changes).unwrap_or_default() + tally.changes;
    reasons.extend(tally_reasons(&tally, changes));
    if load.is_dry_run {
        reasons.extend(preview.reasons(end == End::Failed, changes));
    }
    let uri = format!("file://{}", utf8_percent_encode(&load.input.name, UNSAFE_IN_URI));
    let details = LoadDetails { uri, eagle_stat_id: task.id, task_name: task.stream.clone(), files };
    let mut report = Report { reasons, load_details: Some(details), changes: Some(changes), ..Report::default() };
    if let Some(hook) = load.hook {
        hook.after_load(db, end, &mut report).await?;
    }
    status::outcome(end, &report)
}

pub(in crate::workflows) fn failures_route(task: &Task) -> String {
    format!("/eagle/v2/tasks/{}/failures", utf8_percent_encode(&task.identity.correlation_id, UNSAFE_IN_URI))
}

/// Reports the counts that the sender may not expect. The XML of a TSR has no fields for them, so they become reasons.
fn tally_reasons(tally: &LoadCounts, changes: Changes) -> impl Iterator<Item = Reason> {
    let repeated = format!(
        "ADDs had the key of an earlier, different ADD of this load, and were merged into it. The first: {}.",
        tally.first_repeated_key.as_deref().unwrap_or_default()
    );
    let warnings = [
        (
            tally.already_stored,
            Code::AlreadyStored,
            "records without an id were already stored, and were not added again.",
        ),
        (tally.repeated_keys, Code::RepeatedKey, &repeated),
        (changes.older, Code::Older, "records were older than the stored ones, which stay. They are kept as versions."),
        (
            changes.superseded,
            Code::Superseded,
            "failed records were not applied, since their keys have been written or deleted later.",
        ),
    ];
    let warnings =
        warnings.map(|(count, code, text)| (count > 0).then(|| Reason::warning(code, format!("{count} {text}"))));
    let replaced = format!(
        "{} stored records were removed, since the batch or transaction that replaced them does not have them.",
        tally.replaced
    );
    warnings.into_iter().flatten().chain((tally.replaced > 0).then(|| Reason::info(Code::Replaced, replaced)))
}
