//! The parameters of a request for a site's workflow.

use super::planner::Planner;
use super::run::Run;
use crate::formats::eagleml::{Code, Content, Kind, Reason};
use crate::workflows::input::Input;
use crate::workflows::request::{Checked, Denied, Request, Workflow};
use crate::workflows::{Job, streams};

/// Stands for all of a site's workflows. The check finds the one that `WorkflowName` names.
pub static WORKFLOW: Workflow = Workflow { name: "", check: |request| Box::pin(check(request)) };

async fn check(request: &mut Request<'_>) -> Checked {
    let (definitions, message) = (request.definitions, request.message);
    let Some(workflow) = definitions.workflows.named(message.parameter("WorkflowName").unwrap_or_default()) else {
        request.parameters.refuse(Code::UnknownWorkflow, "WorkflowName is given more than once.");
        return Ok(None);
    };
    if request.enclosing_workflows.contains(&workflow.name) {
        request.parameters.refuse(Code::BadParameter, format!("The workflow {} would start itself.", workflow.name));
        return Ok(None);
    }
    request.day = request.day.clone().under(&workflow.rule);
    request.take_business_date();
    let values = workflow.parameters.iter().map(|declared| declared.take(&mut request.parameters)).collect();
    let names_file = ["WorkflowData", "FileName"].iter().any(|name| message.parameter(name).is_some());
    let has_file = names_file || message.content != Content::None || message.kind() == Kind::Data;
    let input = if workflow.needs_file() || has_file { Input::take(request).await } else { None };
    if has_file && !workflow.needs_file() && workflow.files.is_empty() {
        let text = format!("The workflow {} takes no file: none of its steps has input = \"workflow\".", workflow.name);
        request.parameters.refuse(Code::BadParameter, text);
    }
    request.refuse_unknown_parameters();
    if request.parameters.is_refused() {
        return Ok(None);
    }

    let mut planner = Planner { workflow, values, input, without_result: Vec::new() };
    let mut steps = Vec::with_capacity(workflow.steps.len());
    for step in &workflow.steps {
        let in_step = |text: &str| format!("Step {}: {text}", step.name);
        match planner.plan(step, request).await {
            Ok(Ok(planned)) => steps.push(planned),
            Ok(Err(reasons)) => request.parameters.reasons.extend(
                reasons
                    .into_iter()
                    .map(|reason| Reason::new(reason.severity, reason.code, in_step(&reason.description))),
            ),
            Err(Denied::Forbidden(problem)) => {
                return Err(Denied::Forbidden(format!("{problem} (step {})", step.name)));
            }
            Err(denied) => return Err(denied),
        }
    }
    // If every first step checks the file's signature, nothing can happen without it, and the run need not check it.
    let mut first_steps = steps.iter().filter(|step| step.after.is_empty());
    if let Some(input) = planner.input.as_mut().filter(|_| first_steps.all(|step| step.input.is_some())) {
        input.signed_by = None;
    }
    let business_date = request.day.date();
    request.parameters.reasons.push(Reason::info(Code::BusinessDate, format!("The business date is {business_date}.")));
    Ok(Some(Job::Workflow(Box::new(Run {
        workflow: workflow.name.clone(),
        business_date,
        entry_stream: request.entry_stream.unwrap_or(streams::CONTROL).into(),
        input: planner.input,
        steps,
        notes: request.notes(),
    }))))
}
