//! A site's own workflows. Each is a TOML file in `workflows/`, which [`definition`] reads.
//!
//! When a request names one, the [`planner`] puts every step through the checks of an RTR, and stores the jobs that come out
//! in a [`Run`]. So a run keeps what it began with, and nothing in it can be refused later. The [run](run) is a task
//! that starts each step as a child task when its turn has come, and then waits for one of them to end.

mod check;
mod definition;
mod order;
mod parameters;
mod planner;
mod progress;
mod rehearsal;
mod run;
mod step;

use chrono::NaiveDate;

pub(super) use check::WORKFLOW;
pub use run::Run;

use super::Definitions;
use crate::platform::arrivals::decoded_name;
use crate::platform::calendar::Calendars;
use crate::platform::calendar::placeholders::{self, NamePattern};
use crate::platform::definitions::{Problems, document};
use crate::platform::home::Home;
use definition::SiteWorkflow;

/// The stream of the runs.
pub const STREAM: &str = "eaglegate_workflow";

pub struct SiteWorkflows(Vec<SiteWorkflow>);

impl SiteWorkflows {
    pub fn load(home: &Home, calendars: &Calendars, problems: &mut Problems) -> Self {
        let files = document::read_folder(&home.root().join("workflows"), problems).into_iter();
        Self(files.filter_map(|(name, file)| SiteWorkflow::read(name, &file, calendars, problems)).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> + Clone {
        self.0.iter().map(|workflow| workflow.name.as_str())
    }

    fn named(&self, name: &str) -> Option<&SiteWorkflow> {
        self.0.iter().find(|workflow| workflow.name.eq_ignore_ascii_case(name))
    }

    pub fn has(&self, name: &str) -> bool {
        self.named(name).is_some()
    }
}

impl Definitions {
    /// Returns the workflow whose `files` fit this name, if there is one, and the business date that the name holds.
    pub fn workflow_for_file(&self, name: &str) -> Result<Option<(String, Option<NaiveDate>)>, String> {
        let fitting = |workflow: &SiteWorkflow| -> Option<Option<NaiveDate>> {
            let (name, usual) = (decoded_name(name).unwrap_or(name), self.today().under(&workflow.rule).date());
            workflow.files.iter().find_map(|template| {
                let date = NamePattern::fitting_date(template, name, usual)?;
                Some(placeholders::has_date(template).then_some(date))
            })
        };
        let mut found = self.workflows.0.iter().filter_map(|workflow| Some((&workflow.name, fitting(workflow)?)));
        let Some((workflow, date)) = found.next() else { return Ok(None) };
        if let Some((other, _)) = found.next() {
            return Err(format!("it fits the files of two workflows, {workflow} and {other}"));
        }
        Ok(Some((workflow.clone(), date)))
    }
}
