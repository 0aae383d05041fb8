//! Makes the TSR of a stored task, and the outcome that stores a task's report.

use crate::formats::eagleml::{Code, Reason, Report, Status, StatusResponse, TaskIdentifier};
use crate::queue::{End, Fault, Identity, Kept, Outcome, TaskStatus};

pub fn status_response(task_status: TaskStatus) -> StatusResponse {
    let end = task_status.end();
    let mut report: Report = task_status.report.and_then(|json| serde_json::from_str(&json).ok()).unwrap_or_default();
    if end.is_none() {
        // Only a run keeps its report up to date. Any other report is from before a retry.
        report = Report { steps: report.steps, ..Report::default() };
    }
    // A run that was cancelled still has the report from its last wait.
    for step in report.steps.iter_mut().filter(|step| end.is_some() && step.status == Status::InProgress) {
        step.status = Status::Failed;
        step.report.reasons =
            vec![Reason::error(Code::StepNotRun, "The run ended before it saw the end of this step.")];
    }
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
