//! Turns the tasks that have ended badly, or that keep failing, into findings.

use super::concern::{Finding, Source, in_url};
use super::why;
use crate::formats::eagleml::{Code, Report};
use crate::queue::history::TroubledTask;
use crate::queue::{End, Identity};
use crate::workflows::Job;
use crate::workflows::alert::{Topic, Wording, quoted};
use crate::workflows::scheduled::Scheduled;

const RETRY: &str = "Correct the cause, and then retry the task in the console or with `eaglegate retry`.";

/// A refused file whose ACK could not be delivered gives two findings.
pub(super) fn of_finished(task: &TroubledTask) -> impl Iterator<Item = Finding> + use<> {
    let job = serde_json::from_str::<Job>(&task.job).ok();
    let ended = match task.status.end() {
        // Whoever cancels a task or starts a dry run sees the outcome, and needs no alert.
        Some(End::Failed) if !task.is_cancelled && !matches!(&job, Some(Job::Load(load)) if load.is_dry_run) => {
            failed(task, job.as_ref())
        }
        // A step that needs data fails its run, which is told instead.
        Some(End::NoData) if !task.needs_data => without_data(task, job.as_ref()),
        _ => None,
    };
    refused(task, job.as_ref()).into_iter().chain(ended)
}

/// A task that has had many failed attempts.
pub(super) fn of_unfinished(task: &TroubledTask) -> Option<Finding> {
    let job = serde_json::from_str::<Job>(&task.job).ok();
    let (work, fault) = (Work::of(task, job.as_ref())?, task.status.error.as_deref());
    let wording = Wording {
        what: format!("{} keeps failing", work.name),
        why: why::of_fault(fault.unwrap_or("its worker died or lost its lease")),
        advice: "Check the server and the settings that lead to it. The gateway goes on trying.".into(),
        ..pointing_to(task)
    };
    let recovery = format!("{} has succeeded", work.name);
    task.status.end().is_none().then(|| Finding { recovery, ..work.finding(Topic::Failing, task, "", wording) })
}

fn failed(task: &TroubledTask, job: Option<&Job>) -> Option<Finding> {
    let (work, status) = (Work::of(task, job)?, &task.status);
    let mut report: Report =
        status.report.as_deref().and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
    // A failed step is told of by itself. A workflow's run is told of too only if it has a further cause of its own.
    report.reasons.retain(|reason| reason.is_error() && !reason.has(Code::StepFailed));
    if task.has_failed_step && (!matches!(job, Some(Job::Workflow(_))) || report.reasons.is_empty()) {
        return None;
    }
    let (code, why) = match &status.error {
        Some(fault) => (0, why::of_fault(fault)),
        None => why::of_report(&report),
    };
    let (topic, what, advice) = match job {
        Some(Job::Scheduled(Scheduled::Expectation(expected)) | Job::Expect(expected)) if status.error.is_none() => (
            Topic::Expectation,
            format!(
                "The expected load {} has not come in time for {}",
                quoted(&expected.name.to_string()),
                quoted(&task.root_correlation_id)
            ),
            "Ask the sender for the file. Once it is loaded, retry the task in the console or with `eaglegate retry`.",
        ),
        Some(Job::Scheduled(Scheduled::Missed(_))) => (
            Topic::MissedTicks,
            format!("The schedule {} has missed ticks", quoted(status.identity.owner.trim_start_matches("schedule:"))),
            "Find out why no node ran, and send the requests that are still needed.",
        ),
        Some(Job::Load(_)) if status.error.is_none() => (
            Topic::Failed,
            format!("{} has failed", work.name),
            "See the failed records in the console. Load what they lack and retry, or have a corrected file sent.",
        ),
        _ => (Topic::Failed, format!("{} has failed", work.name), RETRY),
    };
    let wording = Wording { what, why, advice: advice.into(), ..pointing_to(task) };
    let recovery = format!("{} has succeeded at a retry", work.name);
    let found = Finding { recovery, ..work.finding(topic, task, &code.to_string(), wording) };
    // No retry brings back a tick.
    Some(if topic == Topic::MissedTicks { Finding { source: Source::Event, ..found } } else { found })
}

fn without_data(task: &TroubledTask, job: Option<&Job>) -> Option<Finding> {
    // A run is told of through its extracts, since it can succeed while one of them has no data.
    let is_told = match job {
        Some(Job::Workflow(_)) => false,
        Some(Job::Extract(_) | Job::Push(_)) => true,
        _ => task.parent_id.is_none(),
    };
    let schedule = task.status.identity.owner.strip_prefix("schedule:").filter(|_| is_told)?;
    let wording = Wording {
        what: format!("The schedule {} had no data, so nothing was delivered", quoted(schedule)),
        why: "No record matched the request.".into(),
        advice: "Check that the data was loaded, and then send the request again.".into(),
        ..pointing_to(task)
    };
    Some(Finding {
        streams: task.streams.clone(),
        ..Finding::new(Topic::NoData, Source::Event, schedule.into(), wording)
    })
}

/// A refused file leaves only the notification that has told its sender.
fn refused(task: &TroubledTask, job: Option<&Job>) -> Option<Finding> {
    let is_refusal = task.follows_parent && task.parent_id.is_none();
    let stream = task.status.identity.owner.strip_prefix("folder:").filter(|_| is_refusal)?;
    let reason = job.and_then(Job::ack_reasons).and_then(|reasons| reasons.iter().find(|reason| reason.is_error()));
    let named = reason.and_then(|reason| reason.description.split_once(" was not accepted: "));
    let file = named.map_or_else(
        || format!("The message {}", quoted(&task.root_correlation_id)),
        |(name, _)| format!("The file {}", quoted(name)),
    );
    let wording = Wording {
        what: format!("{file} was refused by the stream {}", quoted(stream)),
        why: reason.map_or_else(|| "The reason lies beside the file.".into(), why::of_reason),
        advice: "The file and its reason are in the folder `failed`. Correct the file, and drop it again.".into(),
        ..pointing_to(task)
    };
    let cause = reason.map_or(0, |reason| reason.code).to_string();
    Some(Finding { streams: vec![stream.into()], ..Finding::new(Topic::Refused, Source::Event, cause, wording) })
}

/// A wording that has only the page of the task. A step is shown, and retried, on the page of the task above it.
fn pointing_to(task: &TroubledTask) -> Wording {
    let reference = if task.follows_parent { task.status.reference() } else { task.root_correlation_id.clone() };
    let correlation_id = Some(task.status.identity.correlation_id.clone());
    Wording { page: format!("/console/tasks/{}", in_url(&reference)), correlation_id, ..Wording::default() }
}

/// What a task was doing.
struct Work {
    /// The subject of a sentence, such as "The delivery of `D1` to `acme/sftp`".
    name: String,
    /// What tasks of one cause have in common: the place that they send to, or else their kind, their sender
    /// and their step in a workflow.
    group: String,
    /// The endpoint of an alert.
    alerted: Option<String>,
}

impl Work {
    /// Returns `None` for an alert whose trouble must raise no further alert.
    fn of(task: &TroubledTask, job: Option<&Job>) -> Option<Self> {
        let Identity { correlation_id, owner, .. } = &task.status.identity;
        let id = quoted(correlation_id);
        let sending = |what: &str, place: String| (format!("{what} to {}", quoted(&place)), place);
        let (name, group) = match job {
            Some(Job::Alert(alert)) if alert.is_about_alerts => return None,
            Some(Job::Alert(alert)) => sending("An alert", alert.endpoint.clone()),
            // The sender of an inline profile may give its sink a new name each time.
            Some(Job::Deliver(deliver)) if deliver.is_inline() => {
                (sending(&format!("The delivery of {id}"), deliver.sink_name()).0, owner.clone())
            }
            Some(Job::Deliver(deliver)) => sending(&format!("The delivery of {id}"), deliver.sink_name()),
            Some(Job::Notify(notify)) => sending(&format!("The notification of {id}"), notify.places()),
            _ => {
                let subject = job.map(Job::subject).filter(|subject| !subject.is_empty());
                let kind = Job::kind_in(&task.job);
                let work = subject.map_or_else(|| kind.clone(), |subject| format!("{kind} {}", quoted(&subject)));
                let step = correlation_id.strip_prefix(&task.root_correlation_id).unwrap_or_default();
                (format!("The task {id} of {} ({work})", quoted(owner)), format!("{kind} {owner} {step}"))
            }
        };
        let alerted = matches!(job, Some(Job::Alert(_))).then(|| group.clone());
        Some(Self { name, group, alerted })
    }

    fn finding(self, topic: Topic, task: &TroubledTask, cause: &str, wording: Wording) -> Finding {
        let cause = format!("{} {} {cause}", task.stream, self.group);
        Finding {
            streams: task.streams.clone(),
            is_about_alerts: self.alerted.is_some(),
            silent_endpoint: self.alerted,
            ..Finding::new(topic, Source::Task(task.status.id), cause, wording)
        }
    }
}
