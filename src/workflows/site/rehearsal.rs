//! Tries the steps of every workflow without running them, to find today what would be refused at night.

use std::sync::Arc;

use super::planner::Planner;
use crate::formats::eagleml::Message;
use crate::platform::definitions::Problems;
use crate::platform::users::{Role, User};
use crate::workflows::input::Input;
use crate::workflows::request::{Denied, Dropped, Request, plan};
use crate::workflows::{Context, Definitions, streams};

impl Definitions {
    pub async fn rehearse_workflows(self: &Arc<Self>, context: &Arc<Context>, problems: &mut Problems) {
        for workflow in &self.workflows.0 {
            // Only the rights of a dropped file are known in advance.
            let role = if workflow.files.is_empty() { Role::Admin } else { self.streams.built_in(streams::NDFA).role };
            let sender = User { name: "check".into(), role };
            let message = Message { correlation_id: Some(workflow.name.clone()), ..Message::default() };
            let mut run = Request::new(context, self, None, &message, &sender);
            run.day = run.day.under(&workflow.rule);
            let values = workflow.parameters.iter().map(|declared| declared.value.as_str()).collect();
            let input = Some(Input { name: "file".into(), ..Input::default() });
            let mut planner = Planner { workflow, values, input, without_result: Vec::new() };
            for step in &workflow.steps {
                let found = match planner.plan(step, &run).await {
                    Ok(Err(reasons)) => reasons.into_iter().map(|reason| reason.description).collect(),
                    Err(Denied::Forbidden(problem)) => vec![format!("for a file in ndfa, {problem}")],
                    // A home that has never run has no master key yet, which the check of an inline profile needs.
                    Ok(Ok(_)) | Err(Denied::Unavailable(_)) => Vec::new(),
                };
                found.iter().for_each(|problem| problems.add(&step.place, format!("step {}: {problem}", step.name)));
            }
        }
        self.rehearse_collected_files(context, problems).await;
    }

    async fn rehearse_collected_files(self: &Arc<Self>, context: &Arc<Context>, problems: &mut Problems) {
        for stream in self.streams.collecting() {
            let Some(workflow) = stream.workflow.as_ref().filter(|name| self.workflows.has(name)) else { continue };
            let message = Message { correlation_id: Some(workflow.clone()), ..Message::for_file(workflow, "file") };
            let file = Dropped { stream: stream.name.clone(), token: String::new(), name: "file".into() };
            let sender = User { name: "check".into(), role: stream.role };
            let request = Request { dropped: Some(&file), ..Request::new(context, self, None, &message, &sender) };
            for refusal in plan::refusals(request).await {
                let place = format!("{}/{}.toml", context.home.streams().display(), stream.name);
                problems.add(place, format!("workflow: it would be refused. {refusal}"));
            }
        }
    }
}
