//! Describes one task in an operator's words.

use std::fmt;
use std::ops::Deref;

use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

use super::span;
use crate::formats::eagleml::{Code, Reason, Report, Status};
use crate::queue::history::TaskDetails;
use crate::queue::{End, Kept, State, TaskStatus};
use crate::workflows::{Job, Receipt, status_response};

/// A task's row, with the methods that know what its job and its report mean.
pub struct TaskView(pub(super) TaskDetails);

impl Deref for TaskView {
    type Target = TaskDetails;

    fn deref(&self) -> &TaskDetails {
        &self.0
    }
}

/// The state that operators see. It tells more cases apart than the queue's [`State`].
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SummaryState {
    Queued,
    Running,
    Waiting,
    Retrying,
    Paused,
    Success,
    NoData,
    Failed,
    Refused,
}

/// Writes the name that the state has in JSON.
impl fmt::Display for SummaryState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A task as the API, the commands and the console show it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// The name that `retry` and `cancel` take.
    pub reference: String,
    pub correlation_id: String,
    pub status: Status,
    pub state: SummaryState,
    pub kind: String,
    /// What the task works on, such as a file or a sink.
    pub subject: String,
    /// Why the task failed, what it waits for, how far it has come, or what it did.
    pub detail: String,
    pub stream: String,
    pub owner: String,
    pub accepted_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
}

impl TaskView {
    /// Returns `None` once the task's history has been pruned.
    pub async fn by_id(pool: &PgPool, task_id: i64) -> sqlx::Result<Option<Self>> {
        Ok(TaskDetails::read(pool, task_id).await?.map(Self))
    }

    pub fn summary(&self) -> Summary {
        let (status, response) = (&self.status, status_response(self.status.clone()));
        let job = self.job();
        // A refused message has no task. It leaves only the notification that told its sender.
        let is_refusal = self.follows_parent && self.parent_id.is_none() && response.status == Status::Success;
        let (state, detail) = match status.end() {
            _ if is_refusal => (SummaryState::Refused, job.as_ref().map(refusal_reason).unwrap_or_default()),
            Some(End::Failed) => (SummaryState::Failed, first_error(&response.report.reasons)),
            Some(End::NoData) => {
                let undelivered = response.report.reasons.iter().find(|reason| reason.has(Code::NothingDelivered));
                (SummaryState::NoData, undelivered.map(|reason| reason.description.clone()).unwrap_or_default())
            }
            Some(End::Succeeded) => (SummaryState::Success, self.result_text(&response.report)),
            None => self.progress(),
        };
        let kind = if is_refusal { "message".into() } else { Job::kind_in(&self.job) };
        let subject = job.filter(|_| !is_refusal).map(|job| job.subject()).unwrap_or_default();
        Summary {
            reference: status.reference(),
            correlation_id: status.identity.correlation_id.clone(),
            status: if is_refusal { Status::Failed } else { response.status },
            state,
            kind,
            subject,
            detail,
            stream: self.stream.clone(),
            owner: status.identity.owner.clone(),
            accepted_at: status.accepted_at,
            finished_at: self.finished_at,
        }
    }

    /// Returns the receipt, if this is a finished delivery.
    pub fn receipt(&self) -> Option<Receipt> {
        serde_json::from_str(self.status.report.as_ref().filter(|_| self.status.end().is_some())?).ok()
    }

    /// Whether the task's parent waits for it. A step can be retried only through its parent, whose TSR would otherwise
    /// stay FAILED.
    pub fn is_step(&self) -> bool {
        self.parent_id.is_some() && !self.follows_parent
    }

    pub fn can_be_retried(&self) -> bool {
        match self.status.end() {
            Some(end) => end == End::Failed && self.status.kept == Kept::All && !self.is_step(),
            None => self.progress().0 == SummaryState::Retrying,
        }
    }

    /// Returns the key that reserves the name of the task's archive, as long as nothing has been loaded under that
    /// name.
    pub fn unused_name_key(&self) -> Option<String> {
        self.job().filter(|_| !self.has_report)?.input()?.name_key.clone()
    }

    /// Returns the name of the file that the task loads, if it is a load or a pull.
    pub fn loaded_file(&self) -> Option<String> {
        self.job()?.loaded_file(&status_response(self.status.clone()).report)
    }

    fn job(&self) -> Option<Job> {
        serde_json::from_str(&self.job).ok()
    }

    fn progress(&self) -> (SummaryState, String) {
        let TaskStatus { state, error, .. } = &self.status;
        match (state, error, self.due_at) {
            (State::Running, ..) => (SummaryState::Running, self.activity.clone().unwrap_or_default()),
            _ if self.is_paused => (SummaryState::Paused, "Its stream is paused".into()),
            _ if self.awaits_others && self.follows_parent => {
                (SummaryState::Waiting, "Waiting for the end of its task".into())
            }
            _ if self.awaits_others
                && let Some(Job::Expect(expected)) = self.job() =>
            {
                let time_left = span(expected.due - Utc::now());
                (SummaryState::Waiting, format!("Waiting for a load named {}, for another {time_left}", expected.name))
            }
            _ if self.awaits_others => match &self.step_error {
                Some(error) => {
                    (SummaryState::Waiting, format!("Waiting for a step, which is tried again after: {error}"))
                }
                None => (SummaryState::Waiting, "Waiting for its steps".into()),
            },
            (State::Waiting, ..) => match self.job().as_ref().and_then(Job::input) {
                Some(input) => {
                    (SummaryState::Waiting, format!("Waiting for {} to arrive, or for its turn", input.name))
                }
                None => (SummaryState::Waiting, "Waiting for an answer or its turn".into()),
            },
            (_, Some(error), Some(due)) => {
                (SummaryState::Retrying, format!("Next attempt in {}, after: {error}", span(due - Utc::now())))
            }
            _ if self.is_held_back => (SummaryState::Queued, "Waiting for an earlier load of the same feeds".into()),
            _ => (SummaryState::Queued, String::new()),
        }
    }

    fn result_text(&self, report: &Report) -> String {
        let loaded = report.load_details.as_ref().map(|load| load.files.iter().map(|file| file.total_records).sum());
        let records = loaded.or(report.extract_details.as_ref().map(|extract| extract.total_records));
        let sinks: Vec<&str> = report.delivery_details.iter().map(|sink| sink.name.as_str()).collect();
        let parts = [
            records.map(|count| format!("{count} record{}", if count == 1 { "" } else { "s" })),
            report.changes.map(|changes| if records.is_some() { format!("({changes})") } else { changes.to_string() }),
            (!sinks.is_empty()).then(|| format!("to {}", sinks.join(", "))),
            self.receipt().map(|receipt| match receipt.is_skipped() {
                true => format!("Skipped, since {} exists", receipt.location),
                false => format!("{} to {}", ByteSize(receipt.bytes), receipt.location),
            }),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
    }
}

fn first_error(reasons: &[Reason]) -> String {
    reasons.iter().find(|reason| reason.is_error()).map(|reason| reason.description.clone()).unwrap_or_default()
}

fn refusal_reason(job: &Job) -> String {
    job.ack_reasons().map_or_else(|| "The reason lies beside the file, in failed/.".into(), first_error)
}
