//! Reads one step of a workflow.

use std::time::Duration;

use chrono::{DateTime, NaiveTime, Utc};
use chrono_tz::Tz;
use serde::Deserialize;

use super::parameters::{Declared, NAME_RULE, RUN_ID, is_name, text_of};
use crate::formats::eagleml::{Parameter, value};
use crate::platform::calendar::placeholders;
use crate::platform::definitions::document::{Node, Place};
use crate::platform::definitions::{self, Problems, pick, suggestion};
use crate::workflows::expectation::ExpectedLoad;

/// As a step's `input`, this word stands for the workflow's own file.
const OWN_FILE: &str = "workflow";

pub(super) struct StepDefinition {
    pub name: String,
    pub place: Place,
    /// The names of the steps that it waits for. The one whose result it takes is among them.
    pub after: Vec<String>,
    pub needs_data: bool,
    pub work: Work,
}

pub(super) enum Work {
    Expect { load: ExpectedLoad, until: Deadline },
    Request { parameters: Vec<Parameter>, input: Option<Source> },
}

pub(super) enum Source {
    Workflow,
    Step(String),
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) enum Deadline {
    At(NaiveTime),
    After(Duration),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Definition {
    after: Vec<String>,
    needs_data: bool,
    input: Option<String>,
    expect: Option<String>,
    until: Option<Deadline>,
    #[serde(deserialize_with = "definitions::period")]
    within: Option<Duration>,
}

impl StepDefinition {
    /// `steps` are the names of all steps of the workflow.
    pub fn read(
        name: &str,
        table: &Node,
        steps: &[&str],
        declared: &[Declared],
        problems: &mut Problems,
    ) -> Option<Self> {
        let known_problems = problems.0.len();
        let Definition { after, needs_data, input, expect, until, within } = table.interpret(&["parameters"], problems);
        let given = table.table("parameters", problems);
        let has_bad_key = problems.0.len() > known_problems;
        let mut report =
            |place: Place, problem: &dyn std::fmt::Display| problems.add(place, format!("step {name:.100}: {problem}"));
        if !is_name(name) || name.eq_ignore_ascii_case(OWN_FILE) {
            report(table.place(), &format!("{NAME_RULE}, and is not {OWN_FILE}"));
        }
        let mut step_named = |key: &str, given: &str| {
            let found = pick(given, steps.iter().copied()).map(str::to_owned);
            if found.is_none() {
                let hint = suggestion(given, steps.iter().copied().chain((key == "input").then_some(OWN_FILE)));
                report(table.place_of(key), &format!("{key}: there is no step {given:.100}.{hint}"));
            }
            found
        };
        let mut after: Vec<String> = after.iter().filter_map(|other| step_named("after", other)).collect();
        let input = input.and_then(|source| match source.eq_ignore_ascii_case(OWN_FILE) {
            true => Some(Source::Workflow),
            false => step_named("input", &source).inspect(|step| after.push(step.clone())).map(Source::Step),
        });

        let known = declared.iter().map(|parameter| parameter.name.as_str()).chain([RUN_ID]);
        let work = match (expect, until) {
            (Some(template), Some(until)) if given.is_empty() && input.is_none() => {
                let load =
                    placeholders::check(&template, known).and_then(|()| Ok(ExpectedLoad::new(template, within)?));
                Work::Expect { load: load.map_err(|problem| report(table.place_of("expect"), &problem)).ok()?, until }
            }
            (None, None) if !given.is_empty() && within.is_none() => {
                let read = |(name, node): &(String, Node)| {
                    let parameter = Parameter { name: name.clone(), value: text_of(&node.value) };
                    if let Err(problem) = check_parameter(&parameter, known.clone()) {
                        report(node.place(), &format!("{name:.100}: {problem}"));
                    }
                    parameter
                };
                Work::Request { parameters: given.iter().map(read).collect(), input }
            }
            _ if has_bad_key => return None,
            _ => {
                report(
                    table.place(),
                    &"a step has either parameters, perhaps with input, or expect and until, perhaps with within",
                );
                return None;
            }
        };
        Some(Self { name: name.into(), place: table.place(), after, needs_data, work })
    }
}

fn check_parameter<'a>(parameter: &Parameter, known: impl Iterator<Item = &'a str> + Clone) -> Result<(), String> {
    if parameter.name.eq_ignore_ascii_case("Data") {
        return Err("a step gets its file through input".into());
    }
    if !parameter.is_secret() {
        return placeholders::check(&parameter.value, known);
    }
    // JSON is passed on as it is. A message's text in it could add keys, or stand in a sink's own placeholders.
    let is_declared = |name: &&str| *name != RUN_ID && known.clone().any(|each| each.eq_ignore_ascii_case(name));
    match placeholders::names(&parameter.value).find(is_declared) {
        Some(name) => {
            Err(format!("{{{name}}} cannot stand in JSON. Let the parameter choose a DistributionProfileName"))
        }
        None => Ok(()),
    }
}

impl TryFrom<String> for Deadline {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let time = ["%H:%M", "%H:%M:%S"].iter().find_map(|format| NaiveTime::parse_from_str(&text, format).ok());
        let period =
            || definitions::parse_period(&text).ok().filter(|period| (1..=400 * 86_400).contains(&period.as_secs()));
        time.map(Self::At)
            .or_else(|| period().map(Self::After))
            .ok_or("write a time such as 06:00, or a period such as 2h")
    }
}

impl Deadline {
    /// A time of day is the first such time from `start` on.
    pub fn after(self, start: DateTime<Utc>, zone: Tz) -> DateTime<Utc> {
        match self {
            Self::After(period) => start + period,
            Self::At(time) => {
                let days = start.with_timezone(&zone).date_naive().iter_days().take(3);
                days.filter_map(|day| value::in_zone(day.and_time(time), &zone))
                    .find(|due| *due >= start)
                    .unwrap_or(start)
            }
        }
    }
}
