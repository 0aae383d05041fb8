//! Makes the TSR of a stored task, and the outcome that stores a task's report.

use crate::formats::eagleml::{Code, Reason, Report, Status, StatusResponse, TaskIdentifier};
use crate::queue::{End, Fault, Identity, Kept, Outcome, TaskStatus};

pub fn status_response(task_status: TaskStatus) -> StatusResponse {
    let end = task_status.end();
    let stored = task_status.report.filter(|_| end.is_some());
    let mut report: Report = stored.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    let fault = task_status.error.map(|error| match end {
        Some(_) => Reason::error(Code::TaskFailed, format!("The task failed: {error}.")),
        None => Reason::info(Code::TaskFailed, format!("The last attempt failed, and there will be another: {error}.")),
    });
    report.reasons.splice(0..0, fault);
    if task_status.kept == Kept::Ids {
        report.reasons.push(Reason::info(Code::Pruned, "Its details are no longer kept (setting retention.history)."));
    }
    let status = match end {
        Some(End::Succeeded) => Status::Success,
        Some(End::NoData) => Status::NoData,
        Some(End::Failed) => Status::Failed,
        None => Status::InProgress,
    };
    StatusResponse { task: task_status.identity.into(), status, report }
}

impl From<Identity> for TaskIdentifier {
    fn from(Identity { correlation_id, business_task_id, reply_to, .. }: Identity) -> Self {
        Self { correlation_id, business_task_id, send_to: reply_to }
    }
}

pub(super) fn outcome(end: End, report: &Report) -> Result<Outcome, Fault> {
    Ok(Outcome::new(end, Some(serde_json::to_string(report)?)))
}
