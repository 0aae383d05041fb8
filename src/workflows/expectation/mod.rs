//! An expectation asks for a load of some name by some time. A schedule checks one at its tick, and a step of a
//! workflow waits for one.
//!
//! Only a load that has succeeded, with records, and has not been undone meets an expectation.

mod search;
mod watch;

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, NaiveTime, Utc};
use serde::{Deserialize, Serialize};

use super::job::JobKind;
use super::{Context, status};
use crate::formats::eagleml::{Code, Reason, Report, value};
use crate::platform::calendar::BusinessDay;
use crate::platform::calendar::placeholders::{self, NamePattern};
use crate::queue::history::settled_time;
use crate::queue::{End, Fault, Lease, Step, Until, Wait};
use search::Candidate;
use watch::Watched;

/// The stream of the steps that wait for a load.
pub const STREAM: &str = "eaglegate_expect";

/// The keys `expect` and `within`.
#[derive(Clone)]
pub struct ExpectedLoad {
    pub template: String,
    within: Option<Duration>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Expectation {
    /// A file name or a correlation id.
    #[serde(deserialize_with = "pattern_or_text")]
    pub name: NamePattern,
    pub from: DateTime<Utc>,
    pub due: DateTime<Utc>,
}

/// Tasks that earlier versions have stored hold the name as one text.
fn pattern_or_text<'de, D: serde::Deserializer<'de>>(stored: D) -> Result<NamePattern, D::Error> {
    match serde_json::Value::deserialize(stored)? {
        serde_json::Value::String(text) => Ok(NamePattern::filled(&text, Default::default(), |_| None)),
        other => NamePattern::deserialize(other).map_err(serde::de::Error::custom),
    }
}

impl ExpectedLoad {
    pub fn new(template: String, within: Option<Duration>) -> Result<Self, &'static str> {
        match within {
            _ if template.is_empty() => Err("expect is the file name or the correlationId of a load"),
            Some(within) if (1..=400 * 86_400).contains(&within.as_secs()) => {
                Ok(Self { template, within: Some(within) })
            }
            None if placeholders::has_date(&template) => Ok(Self { template, within }),
            _ => Err("within says how long before its time the load may come, from 1s to 400d. \
                      A name without {businessDate} needs it, or another day's file would count"),
        }
    }

    /// Returns `None` if the load of that day cannot be told from those of other days.
    pub fn on(
        &self,
        day: &BusinessDay,
        due: DateTime<Utc>,
        value: impl Fn(&str) -> Option<String>,
    ) -> Option<Expectation> {
        let from = match self.within {
            Some(within) if !day.is_for_another_day() => due - within,
            _ if !placeholders::has_date(&self.template) => return None,
            _ => value::in_zone(day.previous_date().and_time(NaiveTime::MIN), &day.zone)?.min(day.started_at),
        };
        Some(Expectation { name: NamePattern::filled(&self.template, day.date(), value), from, due })
    }
}

/// As a job, an expectation is a step that waits. It sleeps until the [watch] has seen a load that fits.
impl JobKind for Expectation {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        let Ok(time_left) = (self.due - lease.task.now).to_std() else {
            return self.finish(context, self.best_load(context, true).await?, true);
        };
        // The watch makes the first search, since one pass over the history serves all steps that begin together.
        let mut since = self.from;
        if lease.task.progress.is_some() {
            since = since.max(settled_time(lease.pool()).await?);
            if let Some(load) = self.best_load(context, true).await?.filter(Candidate::has_loaded) {
                return self.finish(context, Some(load), true);
            }
        }
        let progress = serde_json::to_string(&Watched { name: self.name, since })?;
        Ok(Step::Wait(Wait { until: Until::WokenOr(time_left), progress, report: None }))
    }

    fn subject(&self) -> String {
        self.name.to_string()
    }
}

impl Expectation {
    /// Decides the expectation now, without waiting.
    pub(super) async fn check(&self, context: &Context, may_be_late: bool) -> Result<Step, Fault> {
        self.finish(context, self.best_load(context, may_be_late).await?, may_be_late)
    }

    fn finish(&self, context: &Context, found: Option<Candidate>, may_be_late: bool) -> Result<Step, Fault> {
        let (Self { name, from, due }, zone) = (self, context.definitions().time_zone);
        let local = |at: DateTime<Utc>| at.with_timezone(&zone).format("%Y-%m-%d %H:%M:%S %Z");
        let (end, reason) = match found {
            Some(load) if load.has_loaded() && (load.finished_at <= *due || may_be_late) => {
                let text = format!("{} loaded {name} at {}.", load.correlation_id, local(load.finished_at));
                (End::Succeeded, Reason::info(Code::Expected, text))
            }
            nearest => {
                let nearest = nearest.map(|Candidate { correlation_id, state, finished_at, is_undone }| {
                    let undone = if is_undone { ", and has been undone" } else { "" };
                    format!(" {correlation_id} ended as {state} at {}{undone}.", local(finished_at))
                });
                let (from, due, nearest) = (local(*from), local(*due), nearest.unwrap_or_default());
                let text = format!("No load named {name} succeeded between {from} and {due}.{nearest}");
                (End::Failed, Reason::error(Code::Expected, text))
            }
        };
        Ok(Step::Finish(status::outcome(end, &Report { reasons: vec![reason], ..Report::default() })?))
    }
}
