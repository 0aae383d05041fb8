//! Says why a task failed, without a record's values.
//!
//! An alert leaves the gateway, and its readers may have no right to see records. So it repeats only those reasons that
//! are known to quote nothing from a file. For any other, it says what the reason's code means.

use crate::formats::eagleml::{Code, Reason, Report};
use crate::workflows::alert::quoted;

/// The codes whose descriptions hold only names, ids of tasks and times.
const REPEATED: [Code; 12] = [
    Code::Duplicate,
    Code::UnknownStream,
    Code::UnknownWorkflow,
    Code::MissingParameter,
    Code::UnknownParameter,
    Code::ArchiveNameUsed,
    Code::NotAllowed,
    Code::NotOffered,
    Code::BadLink,
    Code::Expected,
    Code::StepWithoutData,
    Code::TicksMissed,
];

const MEANINGS: [(Code, &str); 13] = [
    (Code::UnresolvedSecurity, "a record names a security that is not known"),
    (Code::UnresolvedEntity, "a record names an entity that is not known"),
    (Code::BadRecord, "a record is not valid"),
    (Code::RepeatedKey, "two records have the same key"),
    (Code::StillReferredTo, "other records still refer to a record that was to be deleted"),
    (Code::BatchKept, "a batch was left as it was"),
    (Code::TooFewRows, "a table has too few rows, so it may be cut short"),
    (Code::DamagedFile, "a file is damaged, or cannot be read to its end"),
    (Code::LimitExceeded, "it goes past one of the gateway's limits"),
    (Code::BadMessage, "it is not a message that this folder takes"),
    (Code::BadParameter, "a parameter has a value that cannot be used"),
    (Code::BadProfile, "its distribution profile cannot be used"),
    (Code::OtherSide, "the other gateway has reported a failure"),
];

/// Returns the code that stands for the cause of a failure, and a sentence about it.
pub(super) fn of_report(report: &Report) -> (i32, String) {
    let files = report.load_details.iter().flat_map(|load| &load.files);
    let (failed, total) =
        files.clone().fold((0, 0), |sum, file| (sum.0 + file.failed_records, sum.1 + file.total_records));
    let of_records = files.flat_map(|file| &file.records).map(|record| &record.reason);
    let reason = of_records.chain(&report.reasons).find(|reason| reason.is_error());
    let why = reason.map_or_else(|| "The console has the reason.".into(), of_reason);
    let counted = if failed > 0 { format!("{failed} of {total} records failed. {why}") } else { why };
    (reason.map_or(0, |reason| reason.code), counted)
}

pub(super) fn of_reason(reason: &Reason) -> String {
    if REPEATED.iter().any(|code| reason.has(*code)) {
        return quoted(&reason.description);
    }
    match MEANINGS.iter().find(|(code, _)| reason.has(*code)) {
        Some((_, meaning)) => format!("{}{} (reason {}).", meaning[..1].to_uppercase(), &meaning[1..], reason.code),
        None => format!("The reason has the code {}, and the console has its text.", reason.code),
    }
}

/// Describes the fault of an attempt. It leaves out the body of a web server's answer and the words of Postgres, both
/// of which may repeat what they were sent.
pub(super) fn of_fault(fault: &str) -> String {
    let cut_at = |start: &str| fault.find(start).and_then(|at| Some(at + fault[at..].find(':')?));
    let end = ["the server answered", "error returned from database"].into_iter().filter_map(cut_at).min();
    quoted(&fault[..end.unwrap_or(fault.len())])
}
