//! One task in an operator's words.

use bytesize::ByteSize;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use super::span;
use crate::formats::eagleml::{Reason, Report, Status};
use crate::queue::{End, Kept, Standing};
use crate::workflows::{Job, Receipt, status_response};

#[derive(sqlx::FromRow)]
pub struct Entry {
    #[sqlx(flatten)]
    pub standing: Standing,
    pub parent_id: Option<i64>,
    pub follows_parent: bool,
    pub stream: String,
    pub started_at: Option<DateTime<Utc>>,
    pub finished_at: Option<DateTime<Utc>>,
    due_at: Option<DateTime<Utc>>,
    awaits_others: bool,
    /// The last fault of a step that it waits for.
    step_error: Option<String>,
    is_paused: bool,
    is_held_back: bool,
    has_report: bool,
    activity: Option<String>,
    job: String,
}

/// An entry as the API, the commands and the console show it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Summary {
    /// What `retry` and `cancel` take.
    pub reference: String,
    pub correlation_id: String,
    pub status: Status,
    /// The status, `refused`, or for an unfinished task `queued`, `running`, `waiting`, `retrying` or `paused`.
    pub state: String,
    pub kind: String,
    /// What it works on.
    pub subject: String,
    /// Why it failed, what it waits for, how far it is, or what it did.
    pub detail: String,
    pub stream: String,
    pub owner: String,
    pub accepted_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
}

impl Entry {
    pub fn summary(&self) -> Summary {
        let (standing, response) = (&self.standing, status_response(self.standing.clone()));
        let job = self.job();
        // All that is stored of a refused message is the task that told its sender.
        let is_refusal = self.follows_parent && self.parent_id.is_none() && response.status == Status::Success;
        let (state, detail) = match standing.end() {
            _ if is_refusal => ("refused", job.as_ref().map(why_refused).unwrap_or_default()),
            Some(End::Failed) => ("failed", first_error(&response.report.reasons)),
            Some(End::NoData) => ("no_data", String::new()),
            Some(End::Succeeded) => ("success", self.achievement(&response.report)),
            None => self.doing(),
        };
        // A job is stored under the name of its kind.
        let kind = if is_refusal { "message" } else { self.job.split('"').nth(1).unwrap_or_default() };
        let (kind, subject) =
            (kind.replace('_', " "), job.filter(|_| !is_refusal).map(|job| job.subject()).unwrap_or_default());
        Summary {
            reference: standing.reference(),
            correlation_id: standing.identity.correlation_id.clone(),
            status: if is_refusal { Status::Failed } else { response.status },
            state: state.into(),
            kind,
            subject,
            detail,
            stream: self.stream.clone(),
            owner: standing.identity.owner.clone(),
            accepted_at: standing.accepted_at,
            finished_at: self.finished_at,
        }
    }

    /// What arrived, if this is a delivery.
    pub fn receipt(&self) -> Option<Receipt> {
        serde_json::from_str(self.standing.report.as_ref().filter(|_| self.standing.end().is_some())?).ok()
    }

    /// A step that its parent waits for is retried with that, or the parent's TSR would stay FAILED.
    pub fn is_a_step(&self) -> bool {
        self.parent_id.is_some() && !self.follows_parent
    }

    pub fn can_be_retried(&self) -> bool {
        match self.standing.end() {
            Some(end) => end == End::Failed && self.standing.kept == Kept::All && !self.is_a_step(),
            None => self.doing().0 == "retrying",
        }
    }

    /// The key of its archive's name, while nothing has been loaded under that.
    pub fn unused_name(&self) -> Option<String> {
        self.job().filter(|_| !self.has_report)?.input()?.name_key.clone()
    }

    /// The name of the file that it loads, if it is a load.
    pub fn loaded_file(&self) -> Option<String> {
        self.job()?.loaded_file(&status_response(self.standing.clone()).report)
    }

    fn job(&self) -> Option<Job> {
        serde_json::from_str(&self.job).ok()
    }

    fn doing(&self) -> (&'static str, String) {
        let Standing { state, error, .. } = &self.standing;
        match (state.as_str(), error, self.due_at) {
            ("running", ..) => ("running", self.activity.clone().unwrap_or_default()),
            _ if self.is_paused => ("paused", "Its stream is paused".into()),
            _ if self.awaits_others && self.follows_parent => ("waiting", "Waiting for the end of its task".into()),
            _ if self.awaits_others => match &self.step_error {
                Some(error) => ("waiting", format!("Waiting for a step, which is tried again after: {error}")),
                None => ("waiting", "Waiting for its steps".into()),
            },
            ("waiting", ..) => match self.job().as_ref().and_then(Job::input) {
                Some(input) => ("waiting", format!("Waiting for {} to arrive, or for its turn", input.name)),
                None => ("waiting", "Waiting for an answer or its turn".into()),
            },
            (_, Some(error), Some(due)) => {
                ("retrying", format!("Next attempt in {}, after: {error}", span(due - Utc::now())))
            }
            _ if self.is_held_back => ("queued", "Waiting for an earlier load of the same feeds".into()),
            _ => ("queued", String::new()),
        }
    }

    fn achievement(&self, report: &Report) -> String {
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

fn why_refused(job: &Job) -> String {
    job.ack_reasons().map_or_else(|| "The reason lies beside the file, in failed/.".into(), first_error)
}
