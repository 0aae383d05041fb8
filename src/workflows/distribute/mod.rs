//! `eagle_wrf_distribute` sends a task's payload to the sinks of a profile. Each sink has a child task, which is
//! retried on its own.

mod check;
mod deliver;

use std::sync::Arc;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

pub(super) use check::{WORKFLOW, take_profile};
pub use deliver::Deliver;

use super::delivery::Receipt;
use super::input::{Arrival, Input};
use super::job::JobKind;
use super::{Context, Job, status};
use crate::delivery::profiles::Profile;
use crate::formats::eagleml::{Code, Reason, Report, SinkOutcome};
use crate::queue::{self, End, Fault, Lease, Step};

/// The stream of the child tasks.
pub const STREAM: &str = "eaglegate_deliver";

#[derive(Debug, Serialize, Deserialize)]
pub struct Distribute {
    input: Input,
    profile: Profile,
    business_date: Option<NaiveDate>,
    /// The reasons of the ACK, which the TSR repeats.
    notes: Vec<Reason>,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The names of the sinks, in the order of the child tasks.
    sinks: Option<Vec<String>>,
}

pub(super) enum Distribution {
    /// The task must return this step, and call [`to_sinks`] again when it next runs.
    Pending(Step),
    /// It has succeeded only if every sink has.
    Ended(End),
}

impl JobKind for Distribute {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        if let Arrival::LookAgainIn(delay) = self.input.arrival(context, lease).await? {
            return Ok(Step::Sleep(delay));
        }
        let mut report = Report { reasons: self.notes, ..Report::default() };
        Ok(
            match to_sinks(context, lease, &self.profile, self.input.file_name(), self.business_date, &mut report)
                .await?
            {
                Distribution::Pending(step) => step,
                Distribution::Ended(end) => Step::Finish(status::outcome(end, &report)?),
            },
        )
    }

    fn subject(&self) -> String {
        self.input.name.clone()
    }

    fn input(&self) -> Option<&Input> {
        Some(&self.input)
    }
}

/// Starts the deliveries, or adds their outcomes to `report` once all have ended.
pub(super) async fn to_sinks(
    context: &Arc<Context>,
    lease: &Lease,
    profile: &Profile,
    file_name: &str,
    business_date: Option<NaiveDate>,
    report: &mut Report,
) -> Result<Distribution, Fault> {
    let Some(sinks) = lease.progress::<Progress>()?.sinks else {
        let wanted = profile.clone();
        let entries = context.with_profiles(move |profiles| profiles.sink_definitions(&wanted)).await?;
        let sinks: Vec<String> = entries.into_iter().map(|entry| entry.name).collect();
        let job = |sink: &String| Deliver {
            profile: profile.clone(),
            sink: sink.clone(),
            file_name: file_name.into(),
            business_date,
        };
        let children =
            sinks.iter().map(|sink| Job::Deliver(job(sink)).task_for(&lease.task.identity, STREAM)).collect();
        return Ok(Distribution::Pending(Step::AwaitChildren(
            children,
            serde_json::to_string(&Progress { sinks: Some(sinks) })?,
        )));
    };
    let children = queue::children(lease.pool(), lease.task.id).await?;
    if children.iter().any(|child| child.end().is_none()) {
        return Ok(Distribution::Pending(Step::AwaitChildren(Vec::new(), "{}".into())));
    }
    let succeeded = children.iter().all(|child| child.end() == Some(End::Succeeded));
    for (name, child) in sinks.into_iter().zip(children) {
        let receipt: Option<Receipt> = child.report.as_deref().map(serde_json::from_str).transpose()?;
        report.reasons.extend(
            child.error.as_ref().map(|error| Reason::error(Code::SinkFailed, format!("Sink {name}: {error}."))),
        );
        let status = match &receipt {
            _ if child.error.is_some() => "FAILED",
            Some(receipt) if receipt.is_skipped() => "SKIPPED",
            _ => "SUCCESS",
        };
        let delivered = receipt.clone().filter(|receipt| !receipt.is_skipped());
        report.delivery_details.push(SinkOutcome {
            name,
            status: status.into(),
            location: receipt.map(|receipt| receipt.location),
            bytes: delivered.as_ref().map(|receipt| receipt.bytes),
            sha256: delivered.map(|receipt| receipt.sha256),
            attempts: child.failures + 1,
        });
    }
    Ok(Distribution::Ended(if succeeded { End::Succeeded } else { End::Failed }))
}
