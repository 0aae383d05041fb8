//! Reads the file of a workflow.

use serde::Deserialize;

use super::order::in_order;
use super::parameters::Declared;
use super::step::{Source, StepDefinition, Work};
use crate::platform::calendar::{Calendars, DateRule, Shift, placeholders};
use crate::platform::definitions::document::Node;
use crate::platform::definitions::{self, Problems};
use crate::workflows::WORKFLOWS;

const MAX_STEPS: usize = 200;

pub(super) struct SiteWorkflow {
    pub name: String,
    pub rule: DateRule,
    /// The names of the files in ndfa that start it.
    pub files: Vec<String>,
    pub parameters: Vec<Declared>,
    /// Each step stands after those that it waits for.
    pub steps: Vec<StepDefinition>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Definition {
    calendar: Option<String>,
    #[serde(deserialize_with = "definitions::time_zone")]
    time_zone: Option<chrono_tz::Tz>,
    business_date: Option<Shift>,
    files: Vec<String>,
}

impl SiteWorkflow {
    /// Returns `None` if the file has a problem.
    pub fn read(name: String, file: &Node, calendars: &Calendars, problems: &mut Problems) -> Option<Self> {
        let known_problems = problems.0.len();
        let Definition { calendar, time_zone, business_date, files } =
            file.interpret(&["parameters", "steps"], problems);
        if WORKFLOWS.iter().any(|built_in| built_in.name.eq_ignore_ascii_case(&name)) {
            problems.add(file.place(), "a built-in workflow has this name. Rename the file");
        }
        let rule = calendars.rule(calendar.as_deref(), time_zone, business_date);
        let rule = rule.map_err(|problem| problems.add(file.place_of("calendar"), problem)).unwrap_or_default();
        for problem in files.iter().filter_map(|template| placeholders::check(template, std::iter::empty()).err()) {
            problems.add(file.place_of("files"), format!("files: {problem}"));
        }
        let parameters = Declared::read_all(file, problems);
        if let Some(required) = parameters.iter().find(|parameter| parameter.is_required && !files.is_empty()) {
            let problem =
                format!("files: a dropped file cannot give the parameter {}. Give it a default", required.name);
            problems.add(file.place_of("files"), problem);
        }

        let tables = file.table("steps", problems);
        if !(1..=MAX_STEPS).contains(&tables.len()) {
            problems.add(file.place_of("steps"), format!("a workflow has from 1 to {MAX_STEPS} tables [steps.<name>]"));
            return None;
        }
        let names: Vec<&str> = tables.iter().map(|(name, _)| name.as_str()).collect();
        let read = |(name, table): &(String, Node)| StepDefinition::read(name, table, &names, &parameters, problems);
        let steps: Option<Vec<_>> = tables.iter().map(read).collect::<Vec<_>>().into_iter().collect();
        let steps = in_order(steps?, problems)?;
        (problems.0.len() == known_problems).then_some(Self { name, rule, files, parameters, steps })
    }

    pub fn needs_file(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.work, Work::Request { input: Some(Source::Workflow), .. }))
    }
}
