//! The task of one run. Each time it runs, it reads how its steps stand, starts those whose turn has come, and waits.
//!
//! Its steps are committed together with its wait, so each is started once. A retry needs nothing of its own: the
//! queue runs the failed steps again, and the run then goes on from what it finds.

use std::sync::Arc;

use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::progress::{Overview, StepState};
use crate::formats::eagleml::{Reason, Report};
use crate::platform::payloads::Payload;
use crate::queue::{self, Fault, Identity, Lease, NewTask, Step, Until, Wait};
use crate::workflows::input::{Arrival, Input};
use crate::workflows::job::JobKind;
use crate::workflows::{Context, status};

#[derive(Debug, Serialize, Deserialize)]
pub struct Run {
    pub(super) workflow: String,
    pub(super) business_date: NaiveDate,
    /// The steps enter by the stream of the run, so that pausing it holds them too.
    pub(super) entry_stream: String,
    pub(super) input: Option<Input>,
    /// Each step stands after those that it waits for.
    pub(super) steps: Vec<PlannedStep>,
    /// The reasons of the ACK, which the TSR repeats.
    pub(super) notes: Vec<Reason>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct PlannedStep {
    pub name: String,
    /// The positions of the steps that it waits for.
    pub after: Vec<usize>,
    pub needs_data: bool,
    pub input: Option<StepInput>,
    pub stream: String,
    pub job: String,
    /// It can go straight to the lane, if it is given its file.
    pub goes_to_lane: bool,
    #[serde(skip)]
    pub has_result: bool,
    /// The stream and the job of each task that delivers the step's own ACK or TSR.
    pub notifications: Vec<(String, String)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) enum StepInput {
    OfRun,
    /// The result's name is not known in advance. Until then, the job holds a random text in its place.
    ResultOf {
        step: usize,
        stand_in: String,
    },
}

#[derive(Default, Serialize, Deserialize)]
struct Progress {
    /// The positions of the steps that the run has started.
    #[serde(default)]
    started: Vec<usize>,
}

/// A step is polled, undone and shown under an id of its own, like a client's task.
pub(super) fn step_id(run_id: &str, name: &str) -> String {
    format!("{run_id}.{name}")
}

impl JobKind for Run {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let (task, mut own_file) = (&lease.task, lease.task.payload.clone());
        let (mut progress, children) = (lease.progress::<Progress>()?, queue::children(lease.pool(), task.id).await?);
        if let Some(input) = self.input.as_ref().filter(|_| children.is_empty()) {
            match input.arrival(context, lease).await? {
                Arrival::Here(payload) => own_file = Some(payload),
                Arrival::LookAgainIn(delay) => return Ok(Step::Sleep(delay)),
            }
        }
        let overview = Overview::new(&self, &task.identity, children, &progress.started);
        let (mut unfinished, mut new) = (Vec::new(), Vec::new());
        for (position, (step, state)) in self.steps.iter().zip(&overview.states).enumerate() {
            match state {
                StepState::Running(id) => unfinished.push(*id),
                StepState::Due => {
                    let mut child = self.task_of(step, &task.identity, own_file.as_ref(), context).await?;
                    if let Some(StepInput::ResultOf { step: source, stand_in }) = &step.input {
                        let gone =
                            || Fault::Permanent(format!("the file for the step {} is no longer kept", step.name));
                        let (id, name) = overview.result_of(*source).ok_or_else(gone)?;
                        let result = queue::payload(lease.pool(), id).await?.ok_or_else(gone)?;
                        let quoted = serde_json::to_string(name)?;
                        child.job = child.job.replace(stand_in, &quoted[1..quoted.len() - 1]);
                        (child.payload, child.in_lane) = (Some(copy(context, &result).await?), step.goes_to_lane);
                    }
                    new.push(child);
                    progress.started.push(position);
                }
                _ => {}
            }
        }
        if unfinished.is_empty() && new.is_empty() {
            let (end, report) = overview.conclude();
            return Ok(Step::Finish(status::outcome(end, &report)?));
        }
        let report = serde_json::to_string(&Report { steps: overview.into_items(), ..Report::default() })?;
        let (until, progress) = (Until::AnyChildEnds { unfinished, new }, serde_json::to_string(&progress)?);
        Ok(Step::Wait(Wait { until, progress, report: Some(report) }))
    }

    fn subject(&self) -> String {
        format!("{} for {}", self.workflow, self.business_date)
    }

    fn input(&self) -> Option<&Input> {
        self.input.as_ref()
    }
}

impl Run {
    /// The steps that can be committed together with the run. Their loads so take their turns in the order in which
    /// the runs were accepted, and a correction cannot be overtaken by the file that it corrects.
    pub async fn first_steps(
        &self,
        identity: &Identity,
        own_file: Option<&Payload>,
        context: &Context,
    ) -> std::io::Result<Vec<NewTask>> {
        let (mut tasks, has_its_file) =
            (Vec::new(), self.input.as_ref().is_none_or(|input| own_file.is_some() && input.signed_by.is_none()));
        for step in self.steps.iter().filter(|step| has_its_file && step.after.is_empty()) {
            tasks.push(self.task_of(step, identity, own_file, context).await?);
        }
        Ok(tasks)
    }

    async fn task_of(
        &self,
        step: &PlannedStep,
        run: &Identity,
        own_file: Option<&Payload>,
        context: &Context,
    ) -> std::io::Result<NewTask> {
        let payload = match own_file.filter(|_| matches!(step.input, Some(StepInput::OfRun))) {
            Some(file) => Some(copy(context, file).await?),
            None => None,
        };
        let identity =
            Identity { correlation_id: step_id(&run.correlation_id, &step.name), reply_to: None, ..run.clone() };
        let notification = |(stream, job): &(String, String)| NewTask {
            identity: Identity { from_client: false, ..identity.clone() },
            entry_stream: stream.clone(),
            stream: stream.clone(),
            follows_parent: true,
            job: job.clone(),
            ..NewTask::default()
        };
        Ok(NewTask {
            children: step.notifications.iter().map(notification).collect(),
            identity,
            entry_stream: self.entry_stream.clone(),
            stream: step.stream.clone(),
            in_lane: step.goes_to_lane && payload.is_some(),
            needs_data: step.needs_data,
            job: step.job.clone(),
            payload,
            ..NewTask::default()
        })
    }
}

/// A payload file belongs to one task.
async fn copy(context: &Context, payload: &Payload) -> std::io::Result<Payload> {
    match payload {
        Payload::Inline(_) => Ok(payload.clone()),
        Payload::File(_) => context.arrivals.payloads.copy(payload).await?.keep().await,
    }
}
