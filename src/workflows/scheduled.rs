//! The tasks of a schedule. One checks whether an expected load has come, and the other reports that a scheduled
//! request was refused.

use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use regex::Regex;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;

use super::job::JobKind;
use super::{Context, Job, status, undo};
use crate::formats::eagleml::{Code, Reason, Report};
use crate::platform::database::with_deadline;
use crate::queue::history::{FinishedJob, finished_in_lane};
use crate::queue::{End, Fault, Lease, State, Step};

pub const STREAM: &str = "eaglegate_schedule";

/// The search for an expected load may read through much history.
const SEARCH_DEADLINE: Duration = Duration::from_secs(600);
const SUCCEEDED: State = State::Finished(End::Succeeded);

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scheduled {
    Expectation(Expectation),
    /// Holds the reasons for the refusal.
    Refusal(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Expectation {
    /// A file name or a correlation id, in which `*` stands for any text.
    pub name: String,
    pub from: DateTime<Utc>,
    pub due: DateTime<Utc>,
}

impl JobKind for Scheduled {
    async fn run(self, context: &Arc<Context>, lease: &Lease) -> Result<Step, Fault> {
        match self {
            Self::Expectation(expectation) => expectation.check(context, lease).await,
            Self::Refusal(reasons) => {
                Err(Fault::Permanent(format!("the scheduled request was refused: {}", reasons.trim_end_matches('.'))))
            }
        }
    }

    fn subject(&self) -> String {
        match self {
            Self::Expectation(expectation) => expectation.name.clone(),
            Self::Refusal(_) => String::new(),
        }
    }
}

impl Expectation {
    async fn check(self, context: &Context, lease: &Lease) -> Result<Step, Fault> {
        let (_slot, search) = (context.read_slots.any().await, self.best_load(&context.readers));
        let found = with_deadline("look for an expected load", SEARCH_DEADLINE, search).await?;
        // Only a missed expectation leaves a report behind. An operator who retries it accepts a late load.
        let is_retry = lease.task.earlier_report.is_some();
        let Self { name, from, due } = self;
        let zone = context.definitions().time_zone;
        let local = |at: DateTime<Utc>| at.with_timezone(&zone).format("%Y-%m-%d %H:%M:%S %Z");
        let missed = format!("No load named {name} succeeded between {} and {}.", local(from), local(due));
        let (end, reason) = match found.map(|load| (load.correlation_id, load.state, load.finished_at)) {
            Some((id, state, at)) if state == SUCCEEDED && (at <= due || is_retry) => {
                (End::Succeeded, Reason::info(Code::Expected, format!("{id} loaded {name} at {}.", local(at))))
            }
            Some((id, state, at)) => {
                let nearest = format!("{missed} {id} ended as {state} at {}.", local(at));
                (End::Failed, Reason::error(Code::Expected, nearest))
            }
            None => (End::Failed, Reason::error(Code::Expected, missed)),
        };
        Ok(Step::Finish(status::outcome(end, &Report { reasons: vec![reason], ..Report::default() })?))
    }

    /// Finds the matching load that comes closest to meeting the expectation. Success counts most, then being in time,
    /// and among equals the latest load wins.
    async fn best_load(&self, pool: &PgPool) -> Result<Option<FinishedJob>, Fault> {
        let matcher = NameMatcher::new(&self.name).map_err(|error| Fault::Permanent(error.to_string()))?;
        let rank = |load: &FinishedJob| (load.state == SUCCEEDED, load.finished_at <= self.due);
        let (mut best, mut before) = (None::<FinishedJob>, None);
        // The pages go back in time, so no further load can beat one that succeeded in time.
        while best.as_ref().map(rank) != Some((true, true)) {
            let page = finished_in_lane(pool, self.from, before).await?;
            let Some(last) = page.last() else { break };
            before = Some((last.finished_at, last.id));
            for load in page.into_iter().filter(|task| task.stream != undo::STREAM) {
                if Some(rank(&load)) > best.as_ref().map(rank) && matcher.matches(&load) {
                    best = Some(load);
                }
            }
        }
        Ok(best)
    }
}

/// Compares loads with the name in an expectation, in any letter case.
struct NameMatcher {
    correlation_id: Regex,
    /// The file may also lie in a folder, or have been sent as base64.
    file_name: Regex,
}

impl NameMatcher {
    fn new(name: &str) -> Result<Self, regex::Error> {
        let name = name.split('*').map(regex::escape).collect::<Vec<_>>().join(".*");
        Ok(Self {
            correlation_id: Regex::new(&format!("(?is)^{name}$"))?,
            file_name: Regex::new(&format!(r"(?is)^(?:(?:.*/)?{name}|{name}\.base64)$"))?,
        })
    }

    fn matches(&self, task: &FinishedJob) -> bool {
        let has_file = |job| matches!(job, Job::Load(load) if self.file_name.is_match(&load.input.name));
        self.correlation_id.is_match(&task.correlation_id) || serde_json::from_str(&task.job).is_ok_and(has_file)
    }
}
