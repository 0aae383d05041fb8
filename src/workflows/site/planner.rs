//! Makes the job of each step of a run. A step with parameters is checked as if the sender had sent it as an RTR.

use super::definition::SiteWorkflow;
use super::parameters::RUN_ID;
use super::run::{PlannedStep, StepInput, step_id};
use super::step::{Source, StepDefinition, Work};
use crate::formats::eagleml::{Acknowledgement, Code, Content, Message, Parameter, Reason, TaskIdentifier, value};
use crate::platform::calendar::placeholders;
use crate::queue::Identity;
use crate::workflows::input::Input;
use crate::workflows::request::plan::{self, CheckedRequest};
use crate::workflows::request::{Denied, Request, ids};
use crate::workflows::{Job, default_parameters, expectation};

pub(super) struct Planner<'a> {
    pub workflow: &'a SiteWorkflow,
    /// The value of each declared parameter.
    pub values: Vec<&'a str>,
    pub input: Option<Input>,
    /// The positions of the steps so far that make no file.
    pub without_result: Vec<usize>,
}

/// The inner error refuses the step.
type Planned = Result<Result<PlannedStep, Vec<Reason>>, Denied>;

impl Planner<'_> {
    /// Call this for each step in order. `run` is the request for the workflow.
    pub async fn plan(&mut self, step: &StepDefinition, run: &Request<'_>) -> Planned {
        let planned = self.plan_alone(step, run).await?;
        if planned.as_ref().is_ok_and(|planned| !planned.has_result) {
            self.without_result.extend(self.position(&step.name));
        }
        Ok(planned)
    }

    async fn plan_alone(&self, step: &StepDefinition, run: &Request<'_>) -> Planned {
        let refuse = |code, text: String| Ok(Err(vec![Reason::error(code, text)]));
        let run_id = run.message.correlation_id.as_deref().unwrap_or_default();
        let id = step_id(run_id, &step.name);
        if let Some(problem) = ids::problem(&id) {
            return refuse(
                Code::BadMessage,
                format!("Its id is the run's correlationId and its name, and that {problem}."),
            );
        }
        let value = |name: &str| {
            let mut values = self.workflow.parameters.iter().zip(&self.values);
            let declared = values.find(|(declared, _)| declared.name.eq_ignore_ascii_case(name));
            declared.map(|(_, value)| *value).or(name.eq_ignore_ascii_case(RUN_ID).then_some(run_id)).map(str::to_owned)
        };
        let mut planned = PlannedStep {
            name: step.name.clone(),
            after: step.after.iter().filter_map(|name| self.position(name)).collect(),
            needs_data: step.needs_data,
            ..PlannedStep::default()
        };
        let (parameters, source) = match &step.work {
            Work::Request { parameters, input } => (parameters, input),
            Work::Expect { load, until } => {
                let due = until.after(run.day.started_at, self.workflow.rule.zone.unwrap_or(run.day.zone));
                let Some(expectation) = load.on(&run.day, due, value) else {
                    let text = format!(
                        "{} has no {{businessDate}}, so the load for {} cannot be told from that of another day.",
                        load.template,
                        run.day.date()
                    );
                    return refuse(Code::BadParameter, text);
                };
                (planned.stream, planned.job) = (expectation::STREAM.into(), Job::Expect(expectation).to_json());
                return Ok(Ok(planned));
            }
        };

        let mut message = Message { correlation_id: Some(id), ..Message::default() };
        for parameter @ Parameter { name, value: template } in parameters {
            let filled = match parameter.is_secret() {
                true => template.clone(),
                false => placeholders::fill(template, run.day.date(), value),
            };
            // A parameter whose default is empty is optional.
            if !filled.is_empty() || template.is_empty() {
                message.parameters.push(Parameter { name: name.clone(), value: filled });
            }
        }
        if let Some(source) = source {
            match self.give_file(source, &mut message) {
                Ok(input) => planned.input = Some(input),
                Err(problem) => return refuse(Code::BadParameter, problem),
            }
        }
        self.check_as_request(planned, &message, run).await
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.workflow.steps.iter().position(|step| step.name == name)
    }

    /// Makes the message look as if it held the file. The step's own `WorkflowData` renames that file.
    fn give_file(&self, source: &Source, message: &mut Message) -> Result<StepInput, String> {
        let (name, input) = match source {
            Source::Workflow => {
                (self.input.as_ref().map(|input| input.name.clone()).unwrap_or_default(), StepInput::OfRun)
            }
            Source::Step(name) => {
                let step = self.position(name).unwrap_or_default();
                if self.without_result.contains(&step) {
                    return Err(format!("input: the step {name} has no result. Only an extract has one."));
                }
                let stand_in = format!("result-{}", value::token());
                (stand_in.clone(), StepInput::ResultOf { step, stand_in })
            }
        };
        message.content = Content::Data;
        if message.parameter("WorkflowData").or(message.parameter("FileName")).is_none() {
            message.parameters.push(Parameter { name: "WorkflowData".into(), value: name });
        }
        Ok(input)
    }

    async fn check_as_request(&self, planned: PlannedStep, message: &Message, run: &Request<'_>) -> Planned {
        let defaults = default_parameters(run.definitions, message).await;
        let mut request = Request::new(run.context, run.definitions, run.pool, message, run.sender);
        (request.day, request.entry_stream) = (run.day.clone().settled(), run.entry_stream);
        // A collected file takes the rules of its stream with it, such as the signature that it must have.
        if matches!(planned.input, Some(StepInput::OfRun)) && run.collected_by().is_some() {
            request.dropped = run.dropped;
        }
        request.enclosing_workflows =
            [&run.enclosing_workflows[..], std::slice::from_ref(&self.workflow.name)].concat();
        let CheckedRequest { mut reasons, notifications, plan } = plan::check(request, &defaults).await?;
        // A load only warns of a parameter that it does not know. In a step, nobody would read that warning in time.
        let is_problem = |reason: &Reason| reason.is_error() || reason.has(Code::UnknownParameter);
        let Some(plan) = plan.filter(|_| !reasons.iter().any(is_problem)) else {
            reasons.retain(is_problem);
            return Ok(Err(reasons.into_iter().map(Reason::into_error).collect()));
        };
        let identity =
            Identity { correlation_id: message.correlation_id.clone().unwrap_or_default(), ..Identity::default() };
        let acknowledgement = Acknowledgement::new(TaskIdentifier::from(identity.clone()), reasons);
        let notifications = notifications.tasks(&identity, &acknowledgement).into_iter();
        Ok(Ok(PlannedStep {
            stream: plan.stream.name.clone(),
            job: plan.job.to_json(),
            goes_to_lane: plan.job.can_begin_in_lane(),
            has_result: matches!(plan.job, Job::Extract(_)),
            notifications: notifications.map(|task| (task.stream, task.job)).collect(),
            ..planned
        }))
    }
}
