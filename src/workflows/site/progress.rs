//! Works out how each step of a run stands, and what the TSR says of the steps and of the run.

use super::run::{PlannedStep, Run, StepInput, step_id};
use crate::formats::eagleml::{Code, Reason, Report, Status, StatusResponse, TaskIdentifier};
use crate::queue::{End, Identity, TaskStatus};
use crate::workflows::{expectation, status_response};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StepState {
    /// An earlier step has not ended yet.
    Waiting,
    Due,
    /// Holds the id of its task.
    Running(i64),
    /// The steps after it may run. It has no task if there was no file for it to take.
    Passed(Option<i64>),
    /// It has failed, or it needs data and had none.
    Stopped,
    /// An earlier step has stopped.
    NotRun,
}

pub(super) struct Overview<'a> {
    run: &'a Run,
    pub states: Vec<StepState>,
    items: Vec<StatusResponse>,
}

impl<'a> Overview<'a> {
    pub fn new(run: &'a Run, identity: &Identity, mut children: Vec<TaskStatus>, started: &[usize]) -> Self {
        let mut overview = Self { run, states: Vec::new(), items: Vec::new() };
        for (position, step) in run.steps.iter().enumerate() {
            let correlation_id = step_id(&identity.correlation_id, &step.name);
            let child = children.iter().position(|child| child.identity.correlation_id == correlation_id);
            let (state, item) = match child.map(|index| children.swap_remove(index)) {
                Some(child) => (state_of(step, &child), status_response(child)),
                None => {
                    let (state, status, reason) =
                        overview.without_task(step, &correlation_id, started.contains(&position));
                    let task = TaskIdentifier {
                        correlation_id,
                        business_task_id: identity.business_task_id.clone(),
                        send_to: None,
                    };
                    let report = Report { reasons: Vec::from_iter(reason), ..Report::default() };
                    (state, StatusResponse { task, status, report })
                }
            };
            overview.states.push(state);
            overview.items.push(item);
        }
        overview
    }

    fn without_task(&self, step: &PlannedStep, id: &str, was_started: bool) -> (StepState, Status, Option<Reason>) {
        let earlier = |fits: fn(StepState) -> bool| {
            step.after.iter().find(|earlier| fits(self.states[**earlier])).map(|earlier| &self.run.steps[*earlier].name)
        };
        if was_started {
            let text = format!("Another task has the correlationId {id}. Start the workflow again with a new id.");
            return (StepState::Stopped, Status::Failed, Some(Reason::error(Code::Duplicate, text)));
        }
        if let Some(name) = earlier(|state| matches!(state, StepState::Stopped | StepState::NotRun)) {
            let text = format!("It did not run, because the step {name} did not succeed.");
            return (StepState::NotRun, Status::Failed, Some(Reason::error(Code::StepNotRun, text)));
        }
        if earlier(|state| !matches!(state, StepState::Passed(_))).is_some() {
            return (
                StepState::Waiting,
                Status::InProgress,
                Some(Reason::info(Code::StepNotRun, "It waits for earlier steps.")),
            );
        }
        match step.input {
            Some(StepInput::ResultOf { step: source, .. }) if self.items[source].status == Status::NoData => {
                let text = format!("It did not run, because the step {} had no data.", self.run.steps[source].name);
                (StepState::Passed(None), Status::NoData, Some(Reason::info(Code::StepNotRun, text)))
            }
            _ => (StepState::Due, Status::InProgress, None),
        }
    }

    /// The task that holds the result of a step, and the name of that file.
    pub fn result_of(&self, step: usize) -> Option<(i64, &str)> {
        let StepState::Passed(id) = self.states[step] else { return None };
        Some((id?, &self.items[step].report.extract_details.as_ref()?.extract_file_name))
    }

    /// The end of a run that has nothing left to wait for. It has no data if none of its steps had any to work on.
    pub fn conclude(self) -> (End, Report) {
        let (mut reasons, mut statuses) = (Vec::new(), Vec::new());
        for ((step, state), item) in self.run.steps.iter().zip(&self.states).zip(&self.items) {
            let name = &step.name;
            reasons.extend(match (state, item.status) {
                (StepState::Stopped, Status::NoData) => {
                    Some(Reason::error(Code::StepWithoutData, format!("The step {name} had no data, and needs some.")))
                }
                (StepState::Stopped, _) => {
                    let cause = item.report.reasons.iter().find(|reason| reason.is_error());
                    let text = format!("The step {name} failed. {}", cause.map_or("", |reason| &reason.description));
                    // A step whose id is taken has no task that could tell of its failure.
                    let is_untold = cause.is_some_and(|reason| reason.has(Code::Duplicate));
                    Some(Reason::error(if is_untold { Code::TaskFailed } else { Code::StepFailed }, text))
                }
                (_, Status::NoData) => {
                    Some(Reason::warning(Code::StepWithoutData, format!("The step {name} had no data.")))
                }
                _ => None,
            });
            statuses.extend((step.stream != expectation::STREAM).then_some(item.status));
        }
        let end = match statuses.iter().all(|status| *status == Status::NoData) && !statuses.is_empty() {
            _ if self.states.contains(&StepState::Stopped) => End::Failed,
            true => End::NoData,
            false => End::Succeeded,
        };
        reasons.extend(self.run.notes.iter().cloned());
        (end, Report { reasons, steps: self.into_items(), ..Report::default() })
    }

    /// The items of the TSR. A step that is a workflow itself is followed by its own steps.
    pub fn into_items(self) -> Vec<StatusResponse> {
        let with_inner = |mut item: StatusResponse| {
            let inner = std::mem::take(&mut item.report.steps);
            std::iter::once(item).chain(inner)
        };
        self.items.into_iter().flat_map(with_inner).collect()
    }
}

fn state_of(step: &PlannedStep, task: &TaskStatus) -> StepState {
    match task.end() {
        None => StepState::Running(task.id),
        Some(End::Failed) => StepState::Stopped,
        Some(End::NoData) if step.needs_data => StepState::Stopped,
        Some(_) => StepState::Passed(Some(task.id)),
    }
}
