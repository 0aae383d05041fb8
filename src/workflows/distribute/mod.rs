//! Sends a task's payload to the sinks of a profile. Each sink is a child task with its own retries.

use std::sync::Arc;

use anyhow::Context as _;
use serde::{Deserialize, Serialize};

use super::delivery::{Delivery, Receipt};
use super::staging::{Arrival, Input};
use super::{Context, Job, status};
use crate::delivery::profiles::{OnClash, PLACEHOLDERS, Profile};
use crate::formats::eagleml::{Code, Reason, Report, SinkOutcome};
use crate::queue::{self, End, Fault, Lease, Outcome, Step};

pub const STREAM: &str = "eaglegate_deliver";

/// `eagle_wrf_distribute`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Distribute {
    pub input: Input,
    pub profile: Profile,
    pub notes: Vec<Reason>,
}

/// One sink's share. It reads the profile anew at each attempt, so a corrected one takes effect.
#[derive(Debug, Serialize, Deserialize)]
pub struct Deliver {
    pub profile: Profile,
    pub sink: String,
    pub file_name: String,
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// In the order of the children.
    sinks: Option<Vec<String>>,
}

pub(super) enum Distribution {
    Pending(Step),
    /// Whether every sink succeeded.
    Ended(bool),
}

impl Distribute {
    pub(super) async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        if let Arrival::LookAgainIn(delay) = self.input.arrival(context, lease).await? {
            return Ok(Step::Sleep(delay));
        }
        let mut report = Report { reasons: self.notes, ..Report::default() };
        Ok(match to_sinks(context, lease, &self.profile, self.input.file_name(), &mut report).await? {
            Distribution::Pending(step) => step,
            Distribution::Ended(succeeded) => {
                Step::Finish(status::outcome(if succeeded { End::Succeeded } else { End::Failed }, &report)?)
            }
        })
    }
}

/// Starts the deliveries, or adds their outcomes to `report` once all have ended.
pub(super) async fn to_sinks(
    context: &Arc<Context>,
    lease: &Lease,
    profile: &Profile,
    file_name: &str,
    report: &mut Report,
) -> Result<Distribution, Fault> {
    let Some(sinks) = lease.progress::<Progress>()?.sinks else {
        let wanted = profile.clone();
        let sinks: Vec<String> = context
            .configured(move |profiles| profiles.entries(&wanted))
            .await?
            .into_iter()
            .map(|entry| entry.name)
            .collect();
        let job = |sink: &String| Deliver { profile: profile.clone(), sink: sink.clone(), file_name: file_name.into() };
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
    Ok(Distribution::Ended(succeeded))
}

impl Deliver {
    pub(super) async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let Self { profile, sink, file_name } = self;
        let sink = context.configured(move |profiles| {
            let entry = profiles.entries(&profile)?.into_iter().find(|entry| entry.name == sink);
            profiles.sink(&entry.context("the profile no longer has this sink")?)
        });
        let (sink, task) = (sink.await?, &lease.task);
        let payload = queue::payload(lease.pool(), task.parent_id.unwrap_or_default()).await?;
        let payload = payload.ok_or_else(|| Fault::Permanent("the file is no longer kept".into()))?;

        // From the time of acceptance, so that the name is the same at every attempt.
        let accepted = task.accepted_at.with_timezone(&context.time_zone);
        let values = [
            file_name.clone(),
            task.identity.correlation_id.clone(),
            accepted.format("%Y%m%d").to_string(),
            accepted.format("%H%M%S").to_string(),
        ];
        // In one pass, since a value may look like a placeholder too.
        let fill_end = |piece: &str| {
            let filled = |(name, value): (&&str, &String)| Some(piece.strip_suffix(name)?.to_owned() + value);
            PLACEHOLDERS.iter().zip(&values).find_map(filled).unwrap_or_else(|| piece.to_owned())
        };
        let fill = |pattern: &String| pattern.split_inclusive('}').map(fill_end).collect();
        let name = sink.file_name.as_ref().map_or(file_name, fill);

        let location = sink.endpoint.location(&(name.clone() + &sink.endings()));
        let receipt = match (Delivery { context, sink: &sink, payload: &payload, lease: Some(lease) })
            .under(&name)
            .await?
        {
            Some(receipt) => receipt,
            None if sink.on_clash == OnClash::Skip => Receipt { location, ..Receipt::default() },
            None => {
                return Err(Fault::Permanent(format!("{location} exists already; if_exists can be replace or skip")));
            }
        };
        Ok(Step::Finish(Outcome::new(End::Succeeded, Some(serde_json::to_string(&receipt)?))))
    }
}
